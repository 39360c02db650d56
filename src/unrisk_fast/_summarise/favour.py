"""Which rows are worth more than others in a sample, judged before anything is fitted."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core.arrays import Array
from .._core.numerics import thinned
from .._data.rows import Rows
from ..kernels._lazy import Lazy, added, mean, mean_and_variance, stack, sweep
from .extremes import beyond, limits_of

JUDGING_ROWS = 5000  # or 100 for each class, show a share or a correlation well enough
RARE_VOTES = 0.2  # of an equal share: a class that the scores pick less often may be rare
# So may one whose scores hardly move together between the views, whatever their bias. Over the
# number of classes, this is the correlation that a class with a hundredth of two classes gives.
RARE_CORRELATION = 0.15
TAILS = 4.0 ** -np.arange(1.5, 7)  # shares of the rows that score highest, from 1/8 to 1/8192
TAILS_BUDGET = 3  # times the rows that are drawn uniformly; less if few of many classes are rare
RARE_DISPUTES = 1 / 16  # of the rows: where the views differ less often, those rows hold the errors
CERTAIN = 1e12  # times the priority keeps a row in any sample
DISPUTES_BUDGET = 0.25  # of the rows that are drawn uniformly


def _scores(rows: Rows) -> Lazy:
    """The views' sum, then each view's; or one model's scores."""
    views = rows.sources[: rows.n_views]
    return stack([added(views), *views]) if views else rows.total()


def _disputed(rows: Rows) -> Lazy:
    votes = added([x.at_least(x.max()) for x in rows.sources[: rows.n_views]])
    return 1 - votes.max().at_least(votes[:1].affine(0.0, rows.n_views))


def _tails(scores: Array, mass: Array) -> tuple[Array, Array]:
    """Where each of the upper tails starts, and its share. A mass of ties stays out of a tail."""
    order = np.argsort(-scores)
    above, falling = mass[order].cumsum() / mass.sum(), scores[order]
    first = np.searchsorted(-falling, -falling[np.searchsorted(above, TAILS)])
    return np.nextafter(falling[first], np.inf), np.maximum(np.append(0, above)[first], TAILS)


@dataclass(frozen=True)
class Favour:
    """A row's priority is its weight times 1 + the boosts of the strata that it is in: the upper
    tails of a rare class's scores, and the disputed rows if those are rare. A boost is a
    stratum's budget over its share. It is false if there is no stratum."""

    columns: Array
    knots: Array
    """A stratum is the rows on which that column of the scores is at least this."""
    boosts: Array
    disputed: float
    rows: Rows
    """Those that it was fitted on. A row far beyond them is always kept."""

    def __bool__(self) -> bool:
        return bool(len(self.columns) or self.disputed)

    @classmethod
    def fitted(cls, rows: Rows) -> "Favour":
        if not rows.mass.any():
            return cls(np.arange(0), np.zeros(0), np.zeros(0), 0.0, rows)
        k, n_views = rows.width, rows.n_views
        even = not rows.lazy_weights
        some = rows.take(thinned(len(rows), max(JUDGING_ROWS, 100 * k))) if even else rows
        scores = _scores(some)
        few = k * sweep(mean(scores[:k].at_least(scores[:k].max())))[0] < RARE_VOTES
        disputed = 0.0
        if n_views:
            whole, *own = mean_and_variance(scores.widened())[1].reshape(-1, k)
            correlations = (whole - sum(own)) / (n_views - 1) / (sum(own) + 1e-300)
            few |= (k * correlations < RARE_CORRELATION) & (k > 2 or not few.any())
            if (disputes := sweep(mean(_disputed(some)))[0][0]) < RARE_DISPUTES:
                disputed = DISPUTES_BUDGET / max(disputes, TAILS[-1])
        rare = np.flatnonzero(few)
        columns = (k * np.arange(n_views + 1)[:, None] + rare).ravel()
        knots, shares = np.zeros((2, len(columns), len(TAILS)))
        for i, column in enumerate(_scores(rows)[columns].values() if len(rare) else ()):
            knots[i], shares[i] = _tails(column, rows.mass)
        # Half goes to the sum's tails, and half to the views'.
        budgets = np.repeat([max(1, n_views)] + [1] * n_views, len(rare) * len(TAILS))
        budgets = TAILS_BUDGET * min(1, 2 * len(rare) / k) * budgets / max(1, budgets.sum())
        return cls(
            columns.repeat(len(TAILS)), knots.ravel(), budgets / shares.ravel(), disputed, rows
        )

    @cached_property
    def _limits(self) -> Array:
        return limits_of(self.rows)

    def priorities(self, rows: Rows) -> Array:
        found = rows.mass * self._boosts(rows) if self and rows.mass.any() else rows.mass
        outlying = beyond(rows, self._limits)
        return found if outlying is None else np.where(outlying.any(0), CERTAIN * found, found)

    def _boosts(self, rows: Rows) -> Array:
        boosts = [_disputed(rows) * self.disputed] if self.disputed else []
        if len(self.columns):
            scores = _scores(rows)[self.columns]
            boosts.append(scores.at_least(scores.affine(0.0, self.knots)).sum(self.boosts))
        return np.ravel((added(boosts) + 1).values())
