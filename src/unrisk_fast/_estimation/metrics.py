"""Intervals, and the metrics that are computed on request."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from .._arrays import Array, softmax
from .._scores.rows import Rows
from .evidence import PRIOR, Evidence, Quantity, scalar


@dataclass(frozen=True)
class Estimate:
    """A value and its confidence interval."""

    value: float
    low: float
    high: float

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        width = self.high - self.low
        digits = int(np.clip(np.ceil(-np.log10(width or 1)) + 1, 3, 9))
        form = f".{digits}f" if abs(self.value) < 1e6 else ".4g"
        return f"{self.value:{form}} [{self.low:{form}}, {self.high:{form}}]"


def critical(chance: float) -> float:
    """The z that a standard normal exceeds with this chance."""
    return -NormalDist().inv_cdf(chance)


def interval(
    value: float, error: float, level: float, least: float, most: float, size: float
) -> Estimate:
    """A normal interval inside the possible range. A bounded quantity keeps Wilson's margin of
    z^2 / size, because ``size`` rows without an error do not show that there are none."""
    z = critical((1 - level) / 2)
    half = np.hypot(z * error, z * z / size * (most - least) if np.isfinite(most) else 0)
    value = np.clip(value, least, most)
    return Estimate(float(value), float(max(least, value - half)), float(min(most, value + half)))


@dataclass(frozen=True)
class Metrics:
    """A class's ratio is None where the class, or its prediction, has less than one row."""

    precision: dict[Hashable, Estimate | None]
    recall: dict[Hashable, Estimate | None]
    f1: dict[Hashable, Estimate | None]
    balanced_accuracy: Estimate
    """The mean recall of the classes that are present."""
    brier: Estimate
    """The squared distance from the model's probabilities to the one-hot label, from 0 to 2."""
    roc_auc: Estimate | None
    """For two classes that are both present."""


def more_metrics(evidence: Evidence, level: float) -> Metrics:
    """Ratios get their errors from their linearisation."""
    rows, size = evidence.rows, evidence.size
    predicted = rows.credit().mean(1)
    shares = np.maximum(evidence.mean(PRIOR)[0], 0)
    hits = np.clip(evidence.mean(Quantity(Rows.credit, by_class=True))[0], 0, None)

    def ratios(of_share: float, of_predicted: float) -> dict[Hashable, Estimate | None]:
        below = of_share * shares + of_predicted * predicted
        value = np.minimum(hits / np.maximum(below, 1e-300), 1)
        linear = Quantity(
            lambda r: r.credit() - of_share * value[:, None],
            by_class=True,
            plus=lambda r: -of_predicted * value[:, None] * r.credit(),
        )
        return {
            name: interval(v, error / b, level, 0, 1, size * b) if b * len(rows) >= 1 else None
            for name, v, error, b in zip(
                rows.schema.classes, value, evidence.mean(linear)[1], below
            )
        }

    def mean(gain: Callable[[Rows], Array], base: float, most: float) -> Estimate:
        value, error = scalar(evidence, Quantity(gain))
        return interval(base + value, error, level, 0, most, size)

    present = shares >= min(shares.max(), max(1 / len(rows), 0.01 / len(shares)))
    weights = present / np.maximum(shares, 1e-300) / present.sum()
    recall = np.minimum(hits / np.maximum(shares, 1e-300), 1)
    balanced = recall[present].mean()
    auc = None
    if len(shares) == 2 and present.all():
        area, influence = _auc(rows, evidence.labels)
        auc = mean(influence, area, 1)
    return Metrics(
        precision=ratios(0, 1),
        recall=ratios(1, 0),
        f1=ratios(0.5, 0.5),
        balanced_accuracy=mean(
            lambda r: (r.credit() - recall[:, None]) * weights[:, None], balanced, 1
        ),
        brier=mean(_brier, 0, 2),
        roc_auc=auc,
    )


def _brier(rows: Rows) -> Array:
    p = rows.credit() if rows.schema.judges_votes else softmax(rows.total())
    return (p**2).sum(0) + 1 - 2 * p


def _auc(rows: Rows, labels: Array) -> tuple[float, Callable[[Rows], Array]]:
    """The area under the soft labels' ROC curve, and its influence function."""
    margins = rows.total()[1]
    order = np.argsort(margins)
    shares = labels.mean(1).clip(1e-12)
    below = np.c_[[0, 0], labels[:, order].cumsum(1)] / (len(rows) * shares[:, None])

    def wins(some: Rows) -> Array:
        sides = [
            np.searchsorted(margins[order], some.total()[1], side) for side in ("left", "right")
        ]
        ranks = (below[:, sides[0]] + below[:, sides[1]]) / 2
        return np.array([1 - ranks[1], ranks[0]])

    area = float(np.mean(labels[1] * wins(rows)[1]) / shares[1])
    return area, lambda some: (wins(some) - area) / shares[:, None]
