"""The one way in which labels correct an estimate: the generalised regression estimator (M8).

    value = mean over all rows of f + sum over the labelled rows of weight x (g(y) - f)

Here f is a working model's guess of g(y). The value is unbiased however wrong the guesses are, and
better guesses make its error smaller (Sarndal, Swensson and Wretman, 1992).
"""

from typing import Any, NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import effective_count
from ..._data.estimate import Mean

# A sample may hold none of the few rows on which the guess is wrong. So each end of an interval
# allows for part of one more such row: this part of a heavy one, whose weight is in the upper
# tenth, or this part of a typical one. The tests' models that are confidently wrong on a slice of
# the rows set both parts.
HEAVY_MISS = 0.35
TYPICAL_MISS = 0.7


class LabelWeights(NamedTuple):
    """What each labelled row stands for, as a share of the population."""

    total: Array
    """Its weight in an estimate."""
    noise: Array
    """Its weight in the error. That is less if the row was likely to be drawn, and 0 if certain."""
    n_effective: float
    """The labels' degrees of freedom, before any were spent on fitting the working model."""

    @classmethod
    def random(cls, mass: Array) -> "LabelWeights":
        shares = mass / mass.sum()
        return cls(shares, shares, effective_count(shares) if len(shares) else 0)

    def inflation(self, n_fitted: int) -> float:
        """Returns how far residuals understate the variance after fitting so many numbers."""
        return self.n_effective / max(1, self.n_effective - n_fitted)

    def allowance(self, surprises: Array) -> tuple[Array, Array]:
        """Returns how far an unseen miss could move each figure down and up. ``surprises`` are
        (cases, figures, labelled rows), as `Predictive.surprises` gives them."""
        down = self._unseen_miss((-surprises).max(0).clip(0))
        up = self._unseen_miss(surprises.max(0).clip(0))
        return down, up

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
    variance = residuals**2 @ weights.noise**2 * weights.inflation(n_fitted) + other_variance
    # The callers' small-sample allowances replace Wilson's margin, so the rows count as infinite.
    return Mean(value, np.sqrt(variance), len(weights.total), np.inf)
