"""The metrics that are computed on request."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from .._data.rows import Rows
from .._core.arrays import Array
from .._fit.base import Estimate, Fit, Mean
from .._fit.views.naming import RARE_ROWS
from .._data.quantity import BRIER, RATIOS, Quantity
from ..kernels._lazy import Lazy

ABSENT_SHARE = 0.01  # of an equal share: a rarer class with few rows is left out of the averages
CONFIDENCE_BINS = 10


@dataclass(frozen=True)
class Metrics:
    """What `Report.metrics` gives. A class's ratio is None where the class, or its prediction, has
    less than one row.

    Examples
    --------
    >>> ur.estimate_risk(views).metrics().recall[2].low > 0.95
    True
    """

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
    """The rows that each of those rests on. The next two rest on no more than the sample."""
    average_precision: Estimate | None = None
    """Of the second of two classes."""
    calibration_error: Estimate | None = None
    """The mean gap between confidence and frequency, over ten equal bins of the second class's
    probability or, with more classes, of the top one."""
    cost: Estimate | None = None
    """The mean for one row, if there are ``costs``."""
    best_threshold: dict[str, float] | None = None
    """For two classes: the threshold that would now give the best ``"accuracy"``, ``"f1"``, and any
    ``"cost"``. It is only as right as the estimate."""


def more_metrics(fit: Fit, level: float, costs: Array | None = None) -> Metrics:
    """Ratios and areas get their errors from their linearisation."""
    rows, shares, n = fit.rows, np.maximum(fit.prior.value, 0), fit.population.n_rows
    predicted, hits = fit.totals.tables.confusion.sum(0), np.diag(fit.tables.confusion).clip(0)
    belows = [a * shares + b * predicted for a, b in RATIOS.values()]
    values = [np.minimum(hits / np.maximum(below, 1e-300), 1) for below in belows]
    least = np.clip(ABSENT_SHARE / len(shares), 1 / n, RARE_ROWS / n)
    present = shares >= min(shares.max(), least)
    weights, recall = present / np.maximum(shares, 1e-300) / present.sum(), values[1]
    areas = (
        [fit.curves.roc, fit.curves.average_precision] if len(shares) == 2 and present.all() else []
    )
    asked = [_ratio_terms(a * value, b * value) for (a, b), value in zip(RATIOS.values(), values)]
    asked += [Quantity(lambda r: (r.credit() - recall) * weights), BRIER, *map(Quantity, areas)]
    asked += [] if costs is None else [Quantity(lambda r: costs @ r.credit())]
    found = iter(fit.means(asked + _calibration_terms(rows.n_classes)))

    def ratios(value: Array, below: Array, linear: Mean) -> dict[Hashable, Estimate | None]:
        def one(c: int) -> Estimate:
            jumps = tuple(np.broadcast_to(x, len(below))[c] / below[c] for x in linear.jumps)
            size = fit.class_rows[c] * below[c]
            return Mean(
                value[c], linear.error[c] / below[c], linear.n_rows, size, jumps=jumps
            ).interval(level)

        return {x: one(c) if below[c] * n >= 1 else None for c, x in enumerate(rows.schema.classes)}

    precision, recalls, f1 = map(ratios, values, belows, found)
    balanced, brier = next(found)._replace(value=recall[present].mean()), next(found)
    auc, average = [
        x._replace(value=area.value + x.value).interval(level) for area, x in zip(areas, found)
    ] or (None, None)
    cost = None
    if costs is not None:
        cost = (
            next(found)
            ._replace(value=np.vdot(costs, fit.tables.confusion))
            .interval(level, costs.min(), costs.max())
        )
    best = fit.curves.best_thresholds(costs) if areas and not rows.schema.judges_votes else None
    overall = balanced.interval(level), brier.interval(level, 0, 2), auc, brier.n_rows
    return Metrics(
        precision,
        recalls,
        f1,
        *overall,
        average,
        _calibration_error(list(found), level),
        cost,
        best,
    )


def _ratio_terms(of_share: Array, of_predicted: Array) -> Quantity:
    return Quantity(lambda r: r.credit() - of_share, True, lambda r: r.credit() * -of_predicted)


def _calibration_terms(k: int) -> list[Quantity]:
    """For each bin: its share times its frequency less its confidence."""

    def gap(rows: Rows, low: float, high: float) -> Lazy:
        p = rows.probabilities()
        confidence, hit = (
            (p[1:], p.affine(0.0, np.arange(2.0))) if k == 2 else (p.max(), rows.credit())
        )
        above = [confidence.at_least(confidence.affine(0.0, edge)) for edge in (low, high)]
        return (hit - confidence) * (above[0] - above[1])

    edges = np.append(np.arange(CONFIDENCE_BINS) / CONFIDENCE_BINS - 1e-6, 2)
    return [Quantity(partial(gap, low=low, high=high)) for low, high in pairwise(edges)]


def _calibration_error(gaps: list[Mean], level: float) -> Estimate:
    """Noise adds to the size of a small gap, so the error includes that too."""
    sizes, errors = np.abs([x.value for x in gaps]), np.array([x.error for x in gaps])
    error = np.hypot(
        np.linalg.norm(errors), np.minimum(sizes, errors)[sizes < 2 * errors].sum() / 2
    )
    jumps = tuple(np.max([x.jumps for x in gaps], axis=0))
    return gaps[0]._replace(value=sizes.sum(), error=error, jumps=jumps).interval(level)
