"""The target of a model that picks one of a fixed set of classes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..._core.arrays import Array
from ..._core.names import Names
from ..._core.numerics import quantiles
from ..._data.predictive import Predictive, Predictor
from ..._data.quantity import Quantity
from ..._data.rows import Rows
from ..._data.schema import as_tuples
from ..._data.target import Recalibration, Target
from ...kernels._lazy import Lazy
from .blend import refitted
from .curves import curves_of
from .metrics import METRICS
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
from .tables import Tables

LOSSES = ("log", "squared", "additive")
MAX_CLASSES = 2000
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
