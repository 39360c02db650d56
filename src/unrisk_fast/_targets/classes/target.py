"""The target of a model that picks one of a fixed set of classes."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy

from ..._core.arrays import Array, check_finite
from ..._core.errors import InputError, check_between, check_choice, option
from ..._core.names import Names, as_labels
from ..._core.numerics import quantiles
from ..._data.column import Column, FaultLog
from ..._data.cut import Cut
from ..._data.predictive import Predictive, Predictor
from ..._data.quantity import Quantity
from ..._data.rows import Labels, Rows
from ..._data.schema import KINDS, as_tuples
from ..._data.target import Declared, QuickCheck, Recalibration, Settled, Target
from ...kernels._lazy import Lazy
from . import predictions as reading
from .blend import refitted
from .curves import curves_of
from .decisions import check_not_confidence, cut_of
from .few_rows import quick_scores, quick_votes
from .kinds import check_still_logits
from .labels import class_positions
from .metrics import METRICS
from .mix_up import check_no_mix_up
from .scores import (
    ACCURACY,
    BRIER,
    PRIOR,
    RISK,
    accuracy_of,
    credit,
    one_hot,
    probabilities,
    risk_of,
)
from .scoring import ClassScoring
from .settling import settle_classes, settle_kinds
from .tables import Tables

LOSSES = ("log", "squared", "additive")
MAX_CLASSES = 2000
KEYED_CLASSES = 20  # Among more classes, rows are seldom chosen by the probability of just one.
LOGGED_CLASSES = 100  # No log has a spare column for each of more classes.
RARE_SHARE = 0.3  # A class is rare if it has under this part of an equal share of the rows.
STRATIFYING_ROWS = 20_000  # So many rows place the edges of ten strata well enough.


@dataclass(frozen=True)
class Classes(Target):
    """A label is its class's position in ``names``."""

    names: Names
    loss: str = "log"
    threshold: float | None = None
    """The second class's probability from which it is predicted. It is not stored."""
    costs: Array | None = field(default=None, compare=False)
    """(true class, predicted class), for the metric ``cost``. It is not stored either."""

    kinds = KINDS
    metrics = METRICS
    headline = METRICS["accuracy"]
    headline_quantity = ACCURACY
    risk = RISK

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Classes":
        if stored["loss"] not in LOSSES:
            raise ValueError("the loss is unknown")
        return cls(as_tuples(stored["classes"]), stored["loss"])

    def to_stored(self) -> dict[str, Any]:
        return {"loss": self.loss, "classes": self.names}

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def slope(self) -> int:
        """The loss is ``A(x) - slope * score[y]``."""
        return 2 if self.loss == "squared" else 1

    def n_constants(self, n_sources: int) -> int:
        return 0 if self.loss == "log" else n_sources + 1

    def are_outcomes(self, y: Array) -> bool:
        return y.dtype.kind == "i" and bool(((y >= 0) & (y < self.width)).all())

    def deciding(self, threshold: float | None) -> "Classes":
        return replace(self, threshold=threshold)

    def observed(self, labelled: Rows) -> Predictive:
        return Predictive(labelled, one_hot(labelled))

    def as_claimed(self, rows: Rows) -> Predictive:
        return Predictive(rows, probabilities(rows))

    def recalibrated(
        self, predictor: Predictor, rows: Rows, labelled: Rows, with_scores: bool
    ) -> Recalibration:
        return refitted(predictor, rows, labelled, with_scores)

    def strata(self, rows: Rows, labelled: Rows, count: int) -> tuple[Array, Array]:
        """Two classes go by the second one's score, and each range is split by the decision. More
        classes go by the model's confidence."""

        def keys_of(some: Rows) -> Array:
            key = some.total()[1:] if self.width == 2 else probabilities(some).max()
            return np.ravel(key.values())

        def strata_of(some: Rows) -> Array:
            ranges = np.searchsorted(edges, keys_of(some))
            return 2 * ranges + (credit(some).values()[1] > 0.5) if self.width == 2 else ranges

        typical = keys_of(rows)[rows.typical(STRATIFYING_ROWS)]
        edges = np.unique(quantiles(typical, *np.arange(1, count) / count))
        return strata_of(rows), strata_of(labelled)

    def sort_keys(self, rows: Rows) -> Array:
        """Two classes have one score. More have the confidence, the same within each predicted
        class, and each class's probability."""
        if self.width == 2:
            return rows.total()[1:].values()
        chances = probabilities(rows).values().astype(float)
        confidence = chances.max(0)
        keys = np.array([confidence, chances.argmax(0) + confidence])
        return np.concatenate([keys, chances]) if self.width <= KEYED_CLASSES else keys

    def scoring(self, reference: Rows) -> ClassScoring:
        return ClassScoring(reference)

    def _best(self, advice: Predictive) -> Array:
        chances = advice.weights.values()
        best = chances.argmax(0) if self.threshold is None else chances[1] >= self.threshold
        return np.asarray(best, np.intp)

    def best_predictions(self, advice: Predictive) -> Array:
        return as_labels(self.names, "classes")[self._best(advice)]

    def gain(self, advice: Predictive, truth: Predictive) -> float:
        best = self._best(advice)
        change = (np.arange(self.width)[:, None] == best) - credit(truth.rows).values()
        return float((truth.weights.values() * change).sum(0).mean())

    def worth_watching(self, reference: Rows) -> list[tuple[str, Hashable]]:
        """A model that never finds a rare class is still nearly always right, and whoever sets a
        threshold cares about what it flags. So accuracy alone would not do for those."""
        shares = np.bincount(reference.labels, reference.mass, self.width) / reference.mass.sum()
        is_rare = shares * self.width < RARE_SHARE
        watched: list[tuple[str, Hashable]] = [("accuracy", None)]
        if self.width > 2 and is_rare.any():
            watched.append(("balanced_accuracy", None))
        elif self.width == 2 and is_rare[0]:
            watched.append(("f1", self.names[0]))
        elif self.width == 2 and (is_rare[1] or self.threshold is not None):
            watched.append(("f1", None))
        return watched if self.costs is None else [*watched, ("cost", None)]

    def with_costs(self, costs: Array | None) -> "Classes":
        return replace(self, costs=costs)

    def reported(self, rows: Rows) -> list[Quantity]:
        of_views = [of(view) for view in range(rows.n_views) for of in (risk_of, accuracy_of)]
        return [RISK, ACCURACY, PRIOR, *of_views]

    def also_swept(self, on_sample: Predictive) -> list[Quantity]:
        return [BRIER, Quantity(curves_of(on_sample).roc)] if self.width == 2 else [BRIER]

    def tables(self, predictive: Predictive) -> list[Lazy]:
        return Tables.results(predictive)

    def labels_by_outcome(self, labelled: Rows, tables: list[Array]) -> Array:
        """A class's figures rest on the labels of the rows that were predicted to be of it."""
        predicted = Tables.of(labelled, tables).confusion.sum(0)
        counts = np.maximum(credit(labelled).values().sum(1), 0.5)
        return np.where(predicted > 0, counts / (predicted + 1e-300), len(labelled))

    def of_predictions(self, rows: Rows) -> list[Array]:
        """These are the probabilities, the confidence, the margin, the entropy and the top class.
        Two classes' logit and its size order the rows as those do, and never round to 0 or 1."""
        if self.width == 2:
            logit = rows.scores[:, -1, 1]
            return [logit, np.abs(logit)]
        chances = probabilities(rows).widened().values()
        second, top = np.sort(chances, axis=0)[-2:]
        entropy = scipy.special.entr(chances).sum(0)
        return [*chances[:LOGGED_CLASSES], top, top - second, entropy, chances.argmax(0)]

    def of_labels(self, labelled: Rows) -> list[Array]:
        """These are the label, whether the decision was right, and the true class's probability,
        which orders the rows as the log loss does."""
        own = labelled.labels, np.arange(len(labelled))
        is_right = credit(labelled).values()[own] > 0.5
        return [labelled.labels, is_right, probabilities(labelled).widened().values()[own]]

    def check_meaning(self, labelled: Rows) -> None:
        if self.threshold is None and self._takes_threshold(labelled.schema.judged_kind):
            check_not_confidence(labelled)
        check_no_mix_up(labelled, self.names)

    def cut_of(self, rows: Rows, name: str, decisions: Array) -> Cut | None:
        takes_threshold = self._takes_threshold(rows.schema.judged_kind)
        return cut_of(rows, name, decisions) if takes_threshold else None

    def _takes_threshold(self, kind: str) -> bool:
        return self.width == 2 and kind != "votes" and self.loss == "log"

    @classmethod
    def check_options(cls, kind: str, loss: str) -> None:
        check_choice("loss", loss, LOSSES)
        if loss != "log" and kind not in ("auto", "logits"):
            raise InputError(
                f"the {loss} loss takes scores as they are, so leave kind out; "
                "report.metrics() has the Brier score of probabilities"
            )

    @classmethod
    def settle(cls, views: list[Column], model: Column | None, declared: Declared) -> Settled:
        kind, model_kind = settle_kinds(views, model, declared)
        sources = [(view, kind) for view in views]
        if model is not None and model_kind:
            sources.append((model, model_kind))
        names = settle_classes(sources, declared)
        first = sources[0][0]
        if not names and not len(first):
            raise InputError(f"{first.title} has no rows")
        if not 2 <= len(names) <= MAX_CLASSES:
            raise InputError(
                f"need at least two classes and at most {MAX_CLASSES}; "
                f"{first.title} has {len(names)}"
            )
        return Settled(cls(names, declared.loss), kind, model_kind)

    @property
    def needs_offset(self) -> bool:
        return self.loss == "additive"

    def read_predictions(self, column: Column, kind: str, faults: FaultLog) -> Array:
        return reading.read(column, kind, self.names, faults)

    def check_predictions(
        self, column: Column, predictions: Array, kind: str, faults: FaultLog
    ) -> None:
        reading.check(column, predictions, kind, faults)

    def check_kind(self, predictions: Array, kind: str, title: str) -> None:
        if kind == "logits" and self.loss == "log":
            check_still_logits(predictions, title)

    def as_matrix(self, predictions: Array, kind: str, may_be_absent: bool) -> Array:
        return reading.as_matrix(predictions, kind, self.width, may_be_absent)

    def from_matrix(self, matrix: Array, kind: str) -> Array:
        return reading.from_matrix(matrix, kind)

    def fill(self, rows: Rows, block: slice, matrices: list[Array], offset: Array | None) -> float:
        return reading.fill(rows, block, matrices, offset)

    def quick_check(self, kind: str) -> QuickCheck:
        return quick_votes(self.names) if kind == "votes" else quick_scores(self.width, kind)

    def read_labels(self, column: Column, faults: FaultLog) -> Labels:
        y = class_positions(column, self.names, faults, are_votes=False)
        return Labels(y, y >= 0)

    def check_threshold(self, threshold: float, kind: str) -> None:
        check_between(option("threshold").rstrip("="), threshold, 0, 1)
        if not self._takes_threshold(kind):
            raise InputError(f"{option('threshold')} needs two classes' probabilities or logits")

    def read_costs(self, costs: Array) -> Array:
        n_classes = self.width
        if costs.shape == (n_classes**2,):
            costs = costs.reshape(n_classes, n_classes)
        if costs.shape != (n_classes, n_classes):
            raise InputError(
                f"costs needs {n_classes} rows, one for each true class, of {n_classes} values, "
                f"one for each predicted class; its shape is {costs.shape}"
            )
        check_finite(costs, "costs")
        return costs
