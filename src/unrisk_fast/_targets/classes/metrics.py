"""A classifier's metrics. Ratios and areas get their errors from their linearisation."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, cast

import numpy as np

from ..._core.arrays import Array
from ..._core.errors import option
from ..._data.estimate import Estimate, Mean
from ..._data.metric import Estimator, Formula, Metric
from ..._data.quantity import Quantity
from ..._data.rows import Rows
from ..._data.target import Target
from ...kernels._lazy import Lazy
from .curves import curves_of
from .scores import ACCURACY, BRIER, PRIOR, RISK, classes_of, credit, loss, probabilities
from .tables import RARE_ROWS, Tables

if TYPE_CHECKING:
    from .target import Classes

# A class with few rows is left out of averages if it also has under this part of an equal share.
ABSENT_SHARE = 0.01
CONFIDENCE_BINS = 10


@dataclass(frozen=True)
class ClassMetric(Metric):
    def influence(self, rows: Rows, chances: Array, target: "Classes", positive: int) -> Array:
        """Returns (rows, classes): a row's influence on the metric if each class were the true
        one, up to a factor. Only a metric that can be planned has it."""
        raise NotImplementedError


def _credits(rows: Rows) -> Array:
    return credit(rows).values().T.astype(float)


def _class_shares(fit: Estimator) -> Array:
    return np.maximum(fit.mean_of(PRIOR).value, 0)


def are_present(fit: Estimator) -> Array:
    """Returns which classes have enough rows to count in an average."""
    shares = _class_shares(fit)
    least = np.clip(ABSENT_SHARE / len(shares), 1 / fit.n_rows, RARE_ROWS / fit.n_rows)
    return shares >= min(shares.max(), least)


class Accuracy(ClassMetric):
    def formula(self, fit: Estimator, target: Target) -> Formula:
        return Formula([], lambda _, level: fit.mean_of(ACCURACY).interval(level))

    def influence(self, rows: Rows, chances: Array, target: "Classes", positive: int) -> Array:
        return _credits(rows)


class Risk(ClassMetric):
    def formula(self, fit: Estimator, target: Target) -> Formula:
        ends = loss_range(fit.rows, fit.rows.schema.judged_kind)
        return Formula([], lambda _, level: fit.mean_of(RISK).interval(level, *ends))

    def influence(self, rows: Rows, chances: Array, target: "Classes", positive: int) -> Array:
        return loss(rows).values().T.astype(float)


def loss_range(rows: Rows, kind: str) -> tuple[float, float]:
    """Returns the range of the loss of one kind of scores. That of votes is their error rate."""
    least = -np.inf if classes_of(rows.schema).loss == "additive" else 0
    return least, 1 if kind == "votes" else np.inf


@dataclass(frozen=True)
class Ratio(ClassMetric):
    """A class's hits over a mix of its true share and its predicted share."""

    of_true: float = 0
    of_predicted: float = 0

    def parts(self, fit: Estimator) -> tuple[Array, Array]:
        """Returns each class's ratio and its denominator."""
        predicted = Tables.of(fit.rows, fit.uncorrected_tables).confusion.sum(0)
        hits = np.diag(Tables.of(fit.rows, fit.tables).confusion).clip(0)
        denominators = self.of_true * _class_shares(fit) + self.of_predicted * predicted
        return np.minimum(hits / np.maximum(denominators, 1e-300), 1), denominators

    def formula(self, fit: Estimator, target: Target) -> Formula:
        """The error is that of hits - ratio x denominator, over the denominator."""
        ratios, denominators = self.parts(fit)
        linearised = Quantity(
            lambda rows, _: credit(rows) - self.of_true * ratios,
            by_outcome=True,
            plus=lambda rows: credit(rows) * -(self.of_predicted * ratios),
        )

        def of_class(linear: Mean, c: int, level: float) -> Estimate | None:
            size = denominators[c]
            if size * fit.n_rows < 1:
                return None
            own = linear.of_outcome(c)
            effective_rows = fit.mean_of(PRIOR).of_outcome(c).effective_rows * size
            allowance = tuple(side / size for side in own.allowance)
            ratio = Mean(ratios[c], own.error / size, own.n_rows, effective_rows, own.freedom)
            return ratio._replace(allowance=allowance).interval(level)

        def combine(means: list[Mean], level: float) -> dict[Hashable, Estimate | None]:
            return {name: of_class(means[0], c, level) for c, name in enumerate(target.names)}

        return Formula([linearised], combine)

    def influence(self, rows: Rows, chances: Array, target: "Classes", positive: int) -> Array:
        flagged = _credits(rows)[:, positive]
        chance = chances[:, positive]
        denominator = rows.mass @ (self.of_true * chance + self.of_predicted * flagged)
        ratio = rows.mass @ (chance * flagged) / (denominator + 1e-300)
        influence = np.repeat(-ratio * self.of_predicted * flagged[:, None], rows.width, axis=1)
        influence[:, positive] += flagged - ratio * self.of_true
        return influence


class BalancedAccuracy(ClassMetric):
    """The mean recall of the classes that are present."""

    def formula(self, fit: Estimator, target: Target) -> Formula:
        recalls, shares = RECALL.parts(fit)
        present = are_present(fit)
        weights = present / np.maximum(shares, 1e-300) / present.sum()
        value = recalls[present].mean()
        linearised = Quantity(lambda rows, _: (credit(rows) - recalls) * weights)
        return Formula(
            [linearised], lambda means, level: means[0]._replace(value=value).interval(level)
        )


class Brier(ClassMetric):
    def formula(self, fit: Estimator, target: Target) -> Formula:
        return Formula([BRIER], lambda means, level: means[0].interval(level, most=self.most))


@dataclass(frozen=True)
class AreaUnder(ClassMetric):
    curve: str = ""
    """The attribute of `Curves` that holds the area."""

    def why_not(self, target: Target) -> str | None:
        return f"{self.name} needs two classes" if target.width > 2 else None

    def formula(self, fit: Estimator, target: Target) -> Formula:
        if not are_present(fit).all():
            return Formula([], lambda *_: None)
        area = getattr(curves_of(fit.on_sample), self.curve)

        def combine(means: list[Mean], level: float) -> Estimate:
            return means[0]._replace(value=area.value + means[0].value).interval(level)

        return Formula([Quantity(area)], combine)


class CalibrationError(ClassMetric):
    """The sum, over equal bins of confidence, of |share x (frequency - confidence)|."""

    def formula(self, fit: Estimator, target: Target) -> Formula:
        edges = np.append(np.arange(CONFIDENCE_BINS) / CONFIDENCE_BINS - 1e-6, 2)
        gaps = [Quantity(partial(self._gap, low, high)) for low, high in pairwise(edges)]
        return Formula(gaps, self._combine)

    @staticmethod
    def _gap(low: float, high: float, rows: Rows, support: Lazy | None) -> Lazy:
        claimed = probabilities(rows)
        if rows.width == 2:
            confidence = claimed[1:]
            hit = claimed.affine(0.0, np.arange(2.0))
        else:
            confidence = claimed.max()
            hit = credit(rows)
        from_low = confidence.at_least(confidence.affine(0.0, low))
        from_high = confidence.at_least(confidence.affine(0.0, high))
        return (hit - confidence) * (from_low - from_high)

    @staticmethod
    def _combine(gaps: list[Mean], level: float) -> Estimate:
        sizes = np.abs([gap.value for gap in gaps])
        errors = np.array([gap.error for gap in gaps])
        # Noise adds to the size of a gap that is within it, so the error includes that bias.
        bias = np.minimum(sizes, errors)[sizes < 2 * errors].sum()
        error = np.hypot(np.linalg.norm(errors), bias / 2)
        allowance = tuple(np.max([gap.allowance for gap in gaps], axis=0))
        return gaps[0]._replace(value=sizes.sum(), error=error, allowance=allowance).interval(level)


class Cost(ClassMetric):
    def why_not(self, target: Target) -> str | None:
        if cast("Classes", target).costs is None:
            return f"the metric cost needs {option('costs')}"
        return None

    def formula(self, fit: Estimator, target: Target) -> Formula:
        costs = cast("Classes", target).costs
        assert costs is not None
        value = np.vdot(costs, Tables.of(fit.rows, fit.tables).confusion)

        def combine(means: list[Mean], level: float) -> Estimate:
            return means[0]._replace(value=value).interval(level, costs.min(), costs.max())

        return Formula([Quantity(lambda rows, _: costs @ credit(rows))], combine)

    def influence(self, rows: Rows, chances: Array, target: "Classes", positive: int) -> Array:
        assert target.costs is not None
        return _credits(rows) @ target.costs.T


_ratio = partial(Ratio, by_outcome=True, can_be_planned=True)
RECALL = _ratio("recall", "recall", of_true=1)
_ALL = [
    Accuracy("accuracy", "accuracy", in_report=True, can_be_planned=True),
    Risk("risk", "risk", False, -np.inf, np.inf, in_report=True, can_be_planned=True),
    _ratio("precision", "precision", of_predicted=1),
    RECALL,
    _ratio("f1", "F1", of_true=0.5, of_predicted=0.5),
    BalancedAccuracy("balanced_accuracy", "balanced accuracy"),
    Brier("brier", "Brier score", higher_is_better=False, most=2),
    AreaUnder("roc_auc", "ROC AUC", curve="roc"),
    AreaUnder("average_precision", "average precision", curve="average_precision"),
    CalibrationError("calibration_error", "calibration error", higher_is_better=False),
    Cost("cost", "cost", False, -np.inf, np.inf, can_be_planned=True),
]
METRICS = {metric.name: metric for metric in _ALL}
