"""Which rows are worth more than others in a sample, judged before anything is fitted."""

from dataclasses import dataclass

import numpy as np

from .._check.rows import Rows
from .._core.arrays import Array
from .._core.numerics import thinned
from ..kernels._lazy import Lazy, added, mean, mean_and_variance, stack, sweep

JUDGING_ROWS = 5000  # or 100 for each class, show a share or a correlation well enough
RARE_VOTES = 0.2  # of an equal share: a class that the scores pick less often may be rare
# So may one whose scores hardly move together between the views, whatever their bias. Over the
# number of classes, this is the correlation that a class with a hundredth of two classes gives.
RARE_CORRELATION = 0.15
TAILS = 1 / np.array([16, 128, 1024, 8192])  # shares of the rows that score highest for a class
RARE_DISPUTES = 1 / 16  # of the rows: where the views differ less often, those rows hold the errors
DISPUTES_BUDGET = 0.25  # of the rows that are drawn uniformly


def _summed(rows: Rows) -> Lazy:
    return added(rows.sources[: rows.n_views])


def _disputed(rows: Rows) -> Lazy:
    votes = added([x.at_least(x.max()) for x in rows.sources[: rows.n_views]])
    return 1 - votes.max().at_least(votes[:1].affine(0.0, rows.n_views))


@dataclass(frozen=True)
class Favour:
    """A row's priority is its weight times 1 + the boosts of the strata that it is in: the upper
    tails of a rare class's summed scores, and the disputed rows if those are rare. A boost is a
    stratum's budget over its share. It is false if there is no stratum."""

    classes: Array
    knots: Array
    """A stratum is the rows on which the class's score is at least this."""
    boosts: Array
    disputed: float

    def __bool__(self) -> bool:
        return bool(len(self.classes) or self.disputed)

    @classmethod
    def fitted(cls, rows: Rows) -> "Favour":
        if not rows.mass.any():
            return cls(np.arange(0), np.zeros(0), np.zeros(0), 0.0)
        k, n_views = rows.n_classes, rows.n_views
        even = not rows.lazy_weights
        some = rows.take(thinned(len(rows), max(JUDGING_ROWS, 100 * k))) if even else rows
        total, views = _summed(some), some.sources[:n_views]
        votes, disputes = sweep(mean(total.at_least(total.max())), mean(_disputed(some)))
        whole, *own = mean_and_variance(stack([total, *views]).widened())[1].reshape(-1, k)
        correlations = (whole - sum(own)) / (n_views - 1) / (sum(own) + 1e-300)
        rare = np.flatnonzero((k * votes < RARE_VOTES) | (k * correlations < RARE_CORRELATION))
        disputed = (
            DISPUTES_BUDGET / max(disputes[0], TAILS[-1]) if disputes < RARE_DISPUTES else 0.0
        )
        knots, shares = np.zeros((2, len(rare), len(TAILS)))
        for i, scores in enumerate(_summed(rows)[rare].values() if len(rare) else ()):
            order = np.argsort(-scores)
            above, falling = rows.mass[order].cumsum() / rows.mass.sum(), -scores[order]
            # The first value above the tail's lowest, so that a mass of ties stays out of it.
            first = np.searchsorted(falling, falling[np.searchsorted(above, TAILS)])
            knots[i] = np.nextafter(-falling[first], np.float32(np.inf))
            shares[i] = np.maximum(np.append(0, above)[first], TAILS)
        budget = 1 / max(len(rare), 2) / len(TAILS) * min(1, 3 * len(rare) / k + 0.25)
        return cls(rare.repeat(len(TAILS)), knots.ravel(), budget / shares.ravel(), disputed)

    def priorities(self, rows: Rows) -> Array:
        if not self or not rows.mass.any():
            return rows.mass
        boosts = [_disputed(rows) * self.disputed] if self.disputed else []
        if len(self.classes):
            scores = _summed(rows)[self.classes]
            boosts.append(scores.at_least(scores.affine(0.0, self.knots)).sum(self.boosts))
        return rows.mass * (added(boosts) + 1).values()[0]
