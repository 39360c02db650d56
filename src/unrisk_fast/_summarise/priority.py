"""Sampling priorities: which rows a sample needs most, judged before anything is fitted.

A uniform sample holds too few rows of a rare class, and too few errors of views that nearly always
agree. Such rows form strata. A row's priority is

    weight * (1 + the sum of budget / share over the strata that it is in),

where a stratum's share is of all the rows, and its budget is how many rows it should gain for each
row that is drawn uniformly.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core.arrays import Array
from .._core.numerics import thinned
from .._data.rows import Rows
from ..kernels._lazy import Lazy, added, mean, mean_and_variance, stack, sweep
from .extremes import beyond, limits_of

# So many rows in all, or for each class if that is more, show a share or a correlation well enough.
JUDGING_ROWS = 5000
JUDGING_ROWS_PER_CLASS = 100
# A class may be rare if the scores pick it less often than this part of an equal share.
RARE_VOTES = 0.2
# It may also be rare if its scores hardly move together between the views, whatever their bias.
# Divided by the number of classes, this is the correlation of a class that has 1% of two classes.
RARE_CORRELATION = 0.15
# A rare class has a stratum for each of these shares of the rows that score highest for it. They
# run from 1/8 to 1/8192.
TAIL_SHARES = 4.0 ** -np.arange(1.5, 7)
# All the tails share this budget. It is less if fewer than half of the classes are rare.
TAILS_BUDGET = 3
# Where the views disagree on less than this share of the rows, those rows hold most of the errors.
RARE_DISPUTES = 1 / 16
DISPUTES_BUDGET = 0.25
CERTAIN = 1e12  # A priority that is multiplied by this keeps its row in any sample.


@dataclass(frozen=True)
class SamplingPriority:
    """The strata that some rows call for, and the boost of each, which is budget / share."""

    rows: Rows
    """The rows that it was fitted on. A row that lies far beyond them is always kept."""
    tail_columns: Array
    """For each tail, its column in `_stacked_scores`."""
    tail_starts: Array
    """A tail holds the rows on which its column is at least this."""
    tail_boosts: Array
    dispute_boost: float
    """It is 0 unless disputes are rare."""

    @classmethod
    def fitted(cls, rows: Rows) -> "SamplingPriority":
        if not rows.mass.any():
            return cls(rows, np.arange(0), np.zeros(0), np.zeros(0), 0.0)
        judged = rows
        if not rows.lazy_weights:
            count = max(JUDGING_ROWS, JUDGING_ROWS_PER_CLASS * rows.width)
            judged = rows.take(thinned(len(rows), count))
        columns, starts, boosts = _tails(rows, _rare_classes(judged))
        return cls(rows, columns, starts, boosts, _dispute_boost(judged))

    @property
    def has_strata(self) -> bool:
        return bool(len(self.tail_columns) or self.dispute_boost)

    def of(self, rows: Rows) -> Array:
        """Returns each row's priority."""
        priorities = rows.mass
        if self.has_strata and rows.mass.any():
            priorities = priorities * self._factors(rows)
        is_outlying = beyond(rows, self._limits)
        if is_outlying is None:
            return priorities
        return np.where(is_outlying.any(0), CERTAIN * priorities, priorities)

    @cached_property
    def _limits(self) -> Array:
        return limits_of(self.rows)

    def _factors(self, rows: Rows) -> Array:
        boosts = []
        if self.dispute_boost:
            boosts.append(_is_disputed(rows) * self.dispute_boost)
        if len(self.tail_columns):
            scores = _stacked_scores(rows)[self.tail_columns]
            is_in_tail = scores.at_least(scores.affine(0.0, self.tail_starts))
            boosts.append(is_in_tail.sum(self.tail_boosts))
        return np.ravel((added(boosts) + 1).values())


def _stacked_scores(rows: Rows) -> Lazy:
    """Returns the views' sum followed by each view's scores, or else the one model's scores."""
    views = rows.sources[: rows.n_views]
    return stack([added(views), *views]) if views else rows.total()


def _rare_classes(rows: Rows) -> Array:
    """Returns the positions of the classes that may be rare. One model's prediction of a single
    number is always its own largest, so it has none."""
    width = rows.width
    scores = _stacked_scores(rows)
    total = scores[:width]
    (picked_shares,) = sweep(mean(total.at_least(total.max())))
    is_rare = width * picked_shares < RARE_VOTES
    if rows.n_views:
        total_variance, *view_variances = mean_and_variance(scores.widened())[1].reshape(-1, width)
        within_views = sum(view_variances)
        between_views = (total_variance - within_views) / (rows.n_views - 1)
        correlations = between_views / (within_views + 1e-300)
        # Two classes have one correlation between them, which cannot say which of them is rare.
        if width > 2 or not is_rare.any():
            is_rare |= width * correlations < RARE_CORRELATION
    return np.flatnonzero(is_rare)


def _tails(rows: Rows, rare: Array) -> tuple[Array, Array, Array]:
    """Returns the column, the start and the boost of each upper tail of the rare classes."""
    if not len(rare):
        return np.arange(0), np.zeros(0), np.zeros(0)
    columns = (rows.width * np.arange(rows.n_views + 1)[:, None] + rare).ravel()
    starts, shares = np.zeros((2, len(columns), len(TAIL_SHARES)))
    for i, scores in enumerate(_stacked_scores(rows)[columns].values()):
        starts[i], shares[i] = _upper_tails(scores, rows.mass)

    # Half of the budget goes to the tails of the views' sum, and half to those of the views.
    by_source = [max(1, rows.n_views)] + [1] * rows.n_views
    parts = np.repeat(by_source, len(rare) * len(TAIL_SHARES))
    budgets = TAILS_BUDGET * min(1, 2 * len(rare) / rows.width) * parts / parts.sum()
    return columns.repeat(len(TAIL_SHARES)), starts.ravel(), budgets / shares.ravel()


def _upper_tails(scores: Array, mass: Array) -> tuple[Array, Array]:
    """Returns where each tail starts, and its share. Ties at a tail's edge stay out of it."""
    order = np.argsort(-scores)
    descending = scores[order]
    shares_so_far = mass[order].cumsum() / mass.sum()
    edges = descending[np.searchsorted(shares_so_far, TAIL_SHARES)]
    n_above = np.searchsorted(-descending, -edges)
    shares = np.append(0, shares_so_far)[n_above]
    return np.nextafter(edges, np.inf), np.maximum(shares, TAIL_SHARES)


def _is_disputed(rows: Rows) -> Lazy:
    """Returns 1 for a row on which no class has every view's vote, and 0 for the others."""
    votes = added([view.at_least(view.max()) for view in rows.sources[: rows.n_views]])
    all_votes = votes[:1].affine(0.0, rows.n_views)
    return 1 - votes.max().at_least(all_votes)


def _dispute_boost(rows: Rows) -> float:
    if not rows.n_views:
        return 0.0
    share = sweep(mean(_is_disputed(rows)))[0][0]
    return DISPUTES_BUDGET / max(share, TAIL_SHARES[-1]) if share < RARE_DISPUTES else 0.0
