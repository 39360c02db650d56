"""The metrics that are computed on request."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from .._check.rows import Rows
from .._core.arrays import Array
from .._fit.base import Columns, Estimate, Fit, Mean, Quantity
from ..kernels._lazy import Lazy, lazy, mean, sweep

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
    predicted, n = sweep(mean(rows.credit()))[0], len(rows)
    hits = np.maximum(fit.means([Quantity(Rows.credit, by_class=True)])[0].value, 0)
    # Precision, recall and F1 are hits / (a shares + b predicted).
    mixes = [(0, 1), (1, 0), (0.5, 0.5)]
    belows = [a * shares + b * predicted for a, b in mixes]
    values = [np.minimum(hits / np.maximum(below, 1e-300), 1) for below in belows]
    present = shares >= min(shares.max(), max(1 / n, ABSENT_SHARE / len(shares)))
    weights, recall = present / np.maximum(shares, 1e-300) / present.sum(), values[1]
    scalars: list[tuple[Columns, float, float]] = [
        (lambda r: (r.credit() - recall) * weights, recall[present].mean(), 1),
        (_brier, 0, 2),
    ]
    if len(shares) == 2 and present.all():
        scalars.append((*_auc(rows, fit.predict(rows).values().astype(np.float64)), 1))
    linear = [_ratio_terms(a * value, b * value) for (a, b), value in zip(mixes, values)]
    found = fit.means(linear + [Quantity(g) for g, _, _ in scalars])

    def ratios(value: Array, below: Array, linear: Mean) -> dict[Hashable, Estimate | None]:
        parts = zip(rows.schema.classes, value, linear.error, below)
        means = ((x, Mean(v, e / b, n, size * b)) for x, v, e, b in parts if b * n >= 1)
        return dict.fromkeys(rows.schema.classes) | {x: mean.interval(level) for x, mean in means}

    precision, recalls, f1 = map(ratios, values, belows, found)
    balanced, brier, *auc = (
        each._replace(value=base + each.value).interval(level, 0, most)
        for each, (_, base, most) in zip(found[len(mixes) :], scalars)
    )
    return Metrics(precision, recalls, f1, balanced, brier, auc[0] if auc else None)


def _ratio_terms(of_share: Array, of_predicted: Array) -> Quantity:
    return Quantity(lambda r: r.credit() - of_share, True, lambda r: r.credit() * -of_predicted)


def _brier(rows: Rows) -> Lazy:
    p = rows.credit() if rows.schema.judges_votes else rows.total().softmax()[0]
    return p.squares() + p.affine(-2.0, 1.0)


def _auc(rows: Rows, posterior: Array) -> tuple[Columns, float]:
    """The influence function of the area under the posterior's ROC curve, and that area."""
    margins = rows.total().values()[1]
    order = np.argsort(margins)
    shares = posterior.mean(1).clip(1e-12)
    below = np.c_[[0, 0], posterior[:, order].cumsum(1)] / (len(rows) * shares[:, None])

    def wins(some: Rows) -> Array:
        own = some.total().values()[1]
        sides = [np.searchsorted(margins[order], own, side) for side in ("left", "right")]
        ranks = (below[:, sides[0]] + below[:, sides[1]]) / 2
        return np.array([1 - ranks[1], ranks[0]])

    area = float(np.mean(posterior[1] * wins(rows)[1]) / shares[1])
    return lambda some: lazy((wins(some) - area) / shares[:, None]), area
