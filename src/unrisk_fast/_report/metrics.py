"""The metrics that are computed on request."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from .._core.arrays import Array
from .._core.numerics import softmax
from .._core.rows import Rows
from .._fit.base import Columns, Estimate, Fit, Mean, Quantity

ABSENT_SHARE = 0.01  # of an equal share: a rarer class is left out of the balanced accuracy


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


def more_metrics(fit: Fit, level: float) -> Metrics:
    """Ratios get their errors from their linearisation."""
    rows, shares, size = fit.rows, np.maximum(fit.prior.value, 0), fit.prior.effective_rows
    predicted, n = rows.credit().mean(1), len(rows)
    hits = np.maximum(fit.mean(Quantity(Rows.credit, by_class=True)).value, 0)

    def ratios(of_share: float, of_predicted: float) -> dict[Hashable, Estimate | None]:
        below = of_share * shares + of_predicted * predicted
        value = np.minimum(hits / np.maximum(below, 1e-300), 1)
        a, b = of_share * value[:, None], of_predicted * value[:, None]
        linear = Quantity(lambda r: r.credit() - a, by_class=True, plus=lambda r: -b * r.credit())
        parts = zip(rows.schema.classes, value, fit.mean(linear).error, below)
        means = ((x, Mean(v, e / b, n, size * b)) for x, v, e, b in parts if b * n >= 1)
        return dict.fromkeys(rows.schema.classes) | {x: mean.interval(level) for x, mean in means}

    def mean(g: Columns, base: float, most: float) -> Estimate:
        found = fit.mean(Quantity(g))
        return found._replace(value=base + found.value).interval(level, 0, most)

    present = shares >= min(shares.max(), max(1 / len(rows), ABSENT_SHARE / len(shares)))
    weights = present / np.maximum(shares, 1e-300) / present.sum()
    recall = np.minimum(hits / np.maximum(shares, 1e-300), 1)
    balanced = recall[present].mean()
    auc = None
    if len(shares) == 2 and present.all():
        area, influence = _auc(rows, fit.predict(rows).astype(np.float64))
        auc = mean(influence, area, 1)
    overall = mean(lambda r: (r.credit() - recall[:, None]) * weights[:, None], balanced, 1)
    return Metrics(ratios(0, 1), ratios(1, 0), ratios(0.5, 0.5), overall, mean(_brier, 0, 2), auc)


def _brier(rows: Rows) -> Array:
    p = rows.credit() if rows.schema.judges_votes else softmax(rows.total())
    return (p**2).sum(0) + 1 - 2 * p


def _auc(rows: Rows, posterior: Array) -> tuple[float, Columns]:
    """The area under the posterior's ROC curve, and its influence function."""
    margins = rows.total()[1]
    order = np.argsort(margins)
    shares = posterior.mean(1).clip(1e-12)
    below = np.c_[[0, 0], posterior[:, order].cumsum(1)] / (len(rows) * shares[:, None])

    def wins(some: Rows) -> Array:
        own = some.total()[1]
        sides = [np.searchsorted(margins[order], own, side) for side in ("left", "right")]
        ranks = (below[:, sides[0]] + below[:, sides[1]]) / 2
        return np.array([1 - ranks[1], ranks[0]])

    area = float(np.mean(posterior[1] * wins(rows)[1]) / shares[1])
    return area, lambda some: (wins(some) - area) / shares[:, None]
