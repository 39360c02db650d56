"""The metrics that are computed on request."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from .._core.arrays import Array
from .._fit.base import Estimate, Fit, Mean
from .._fit.naming import RARE_ROWS
from .._fit.quantities import BRIER, Quantity

ABSENT_SHARE = 0.01  # of an equal share: a rarer class with few rows is left out of the averages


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
    n_rows: int | None = None
    """The rows that each of these rests on."""


def more_metrics(fit: Fit, level: float) -> Metrics:
    """Ratios get their errors from their linearisation."""
    rows, shares, n = fit.rows, np.maximum(fit.prior.value, 0), fit.population.n_rows
    predicted, hits = fit.totals.tables.confusion.sum(0), np.diag(fit.tables.confusion).clip(0)
    # Precision, recall and F1 are hits / (a shares + b predicted).
    mixes = [(0, 1), (1, 0), (0.5, 0.5)]
    belows = [a * shares + b * predicted for a, b in mixes]
    values = [np.minimum(hits / np.maximum(below, 1e-300), 1) for below in belows]
    least = np.clip(ABSENT_SHARE / len(shares), 1 / n, RARE_ROWS / n)
    present = shares >= min(shares.max(), least)
    weights, recall = present / np.maximum(shares, 1e-300) / present.sum(), values[1]
    asked = [_ratio_terms(a * value, b * value) for (a, b), value in zip(mixes, values)]
    asked += [Quantity(lambda r: (r.credit() - recall) * weights), BRIER]
    asked += [Quantity(fit.ranking)] if len(shares) == 2 and present.all() else []
    found = fit.means(asked)

    def ratios(value: Array, below: Array, linear: Mean) -> dict[Hashable, Estimate | None]:
        parts = zip(rows.schema.classes, value, linear.error, below, fit.class_rows)
        means = (
            (x, Mean(v, e / b, linear.n_rows, size * b)) for x, v, e, b, size in parts if b * n >= 1
        )
        return dict.fromkeys(rows.schema.classes) | {x: mean.interval(level) for x, mean in means}

    precision, recalls, f1 = map(ratios, values, belows, found)
    balanced, brier, *ranks = found[len(mixes) :]
    overall = balanced._replace(value=recall[present].mean()).interval(level)
    auc = [x._replace(value=fit.ranking.area + x.value).interval(level) for x in ranks]
    return Metrics(
        precision,
        recalls,
        f1,
        overall,
        brier.interval(level, 0, 2),
        next(iter(auc), None),
        brier.n_rows,
    )


def _ratio_terms(of_share: Array, of_predicted: Array) -> Quantity:
    return Quantity(lambda r: r.credit() - of_share, True, lambda r: r.credit() * -of_predicted)
