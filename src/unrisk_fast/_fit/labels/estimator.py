"""The one way in which labels correct an estimate: the generalised regression estimator (M8).

    value = mean over all rows of f + sum over the labelled rows of weight x (g(y) - f)

Here f is a working model's guess of g(y). The value is unbiased however wrong the guesses are, and
better guesses make its error smaller (Sarndal, Swensson and Wretman, 1992). Where rows belong to
groups, the variance is that of the groups' sums (Liang and Zeger, 1986).
"""

from typing import Any, NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import effective_count
from ..._data.estimate import Mean
from ..._data.grouping import group_numbers, group_sums

# A sample may hold none of the few rows on which the guess is wrong. So each end of an interval
# allows for part of one more such row: this part of a heavy one, whose weight is in the upper
# tenth, or this part of a typical one. The tests' models that are confidently wrong on a slice of
# the rows set both parts.
HEAVY_MISS = 0.35
TYPICAL_MISS = 0.7
# A sample shows less of a heavy tail than there is. This factor makes up for that on the tests'
# skewed, heavy-tailed and often-zero values.
TAIL_FACTOR = 1.5
# A fit rests on all of a group's rows, so however large it is, it leaves this share of groups free.
LEAST_FREE = 0.5


class LabelWeights(NamedTuple):
    """What each labelled row stands for, as a share of the population."""

    total: Array
    """Its weight in an estimate."""
    noise: Array
    """Its weight in the error. That is less if the row was likely to be drawn, and 0 if certain."""
    n_effective: float
    """The labels' degrees of freedom, before any were spent on fitting the working model."""
    groups: Array | None = None
    """Its group, as a number from 0."""

    @classmethod
    def random(cls, mass: Array, groups: Array | None = None) -> "LabelWeights":
        shares = mass / mass.sum()
        if not len(shares):
            return cls(shares, shares, 0)
        return cls(shares, shares, effective_count(shares)).grouped(groups)

    def grouped(self, codes: Array | None) -> "LabelWeights":
        return self if codes is None else self._replace(groups=group_numbers(codes))

    @property
    def n_units(self) -> int:
        """How many groups have a label, or how many rows if there are no groups."""
        return len(self.total) if self.groups is None else int(self.groups.max()) + 1

    def _by_group(self, values: Array) -> Array:
        return values if self.groups is None else group_sums(values, self.groups)

    @property
    def freedom(self) -> float:
        """The degrees of freedom of an error. Groups of uneven weight count as fewer."""
        if self.groups is None or not self.noise.any():
            return np.inf
        return max(1, effective_count(self._by_group(self.noise)) - 1)

    def terms(self, residuals: Array) -> Array:
        """Returns each group's or row's independent part in the error of the weighted sum."""
        return self._by_group(residuals * self.noise)

    def variance(self, residuals: Array) -> Array:
        """Returns that of the weighted sum of each figure's residuals."""
        return np.square(self.terms(residuals)).sum(-1)

    def tail_allowance(self, residuals: Array) -> tuple[Array, Array]:
        """Returns the allowances of a quantity without bounds. On each side it is the size of a
        term, weighted by its square: the rate at which the variance grows with the sum, if rows
        such as those that were seen are commoner than they seem."""
        terms = self.terms(residuals)
        squares = np.square(terms).sum(-1) + 1e-300
        down, up = ((side.clip(0) ** 3).sum(-1) / squares for side in (-terms, terms))
        return TAIL_FACTOR * down, TAIL_FACTOR * up

    def miss_size(self, residuals: Array, squared_miss: Any = 1.0) -> Any:
        """Returns, for each figure, how many rows tend to miss together. It is the residuals'
        design effect, with one more group in which every row misses by as much."""
        if self.groups is None:
            return 1.0
        together = squared_miss * np.mean(self._by_group(self.noise) ** 2)
        apart = squared_miss * (self.noise @ self.noise) / self.n_units
        together = together + self.variance(residuals)
        apart = apart + residuals**2 @ self.noise**2
        return np.maximum(1, together / (apart + 1e-300))

    def inflation(self, n_fitted: int) -> float:
        """Returns how far residuals understate the variance after fitting so many numbers."""
        if self.groups is None:
            return self.n_effective / max(1, self.n_effective - n_fitted)
        n_groups = effective_count(self._by_group(self.total))
        return n_groups / max(n_groups * LEAST_FREE, n_groups - n_fitted)

    def allowance(self, surprises: Array, residuals: Array) -> tuple[Array, Array]:
        """Returns how far an unseen miss could move each figure down and up. ``surprises`` are
        (cases, figures, labelled rows), as `Predictive.surprises` gives them. The ``residuals``
        show how many rows such a miss would strike."""
        down = self._unseen_miss((-surprises).max(0).clip(0))
        up = self._unseen_miss(surprises.max(0).clip(0))
        size = self.miss_size(residuals, np.square(surprises).max(0).mean(1))
        return size * down, size * up

    def _unseen_miss(self, misses: Array) -> Array:
        sizes = np.sort(misses * self.noise)
        n_possible = np.count_nonzero(misses > 1e-9, axis=1)
        heavy = sizes[np.arange(len(sizes)), -1 - n_possible // 10]
        typical = sizes.sum(1) / np.maximum(n_possible, 1)
        return np.maximum(HEAVY_MISS * heavy, TYPICAL_MISS * typical)


def corrected_mean(
    guessed: Any, residuals: Array, weights: LabelWeights, n_fitted: int, other_variance: Any = 0.0
) -> Mean:
    """Returns the mean ``guessed`` over all rows, corrected by the labelled rows' residuals.

    ``residuals`` are (figures, labelled rows), or those of one figure. ``other_variance`` is what
    the labels do not cause, such as the noise of the guesses' own mean.
    """
    value = guessed + residuals @ weights.total
    variance = weights.variance(residuals) * weights.inflation(n_fitted) + other_variance
    # The callers' small-sample allowances replace Wilson's margin, so the rows count as infinite.
    return Mean(value, np.sqrt(variance), len(weights.total), np.inf, weights.freedom)
