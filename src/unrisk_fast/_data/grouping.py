"""How rows that belong together add to the noise of a mean.

With shares a that sum to 1, the variance of the mean of a centred x is

    sum over rows of a_i^2 x_i^2  +  sum over pairs i != j in one group of a_i a_j x_i x_j

(Liang and Zeger, 1986). If the rows are a sample that was drawn row by row, its pairs estimate the
second sum of all the rows without bias, so no group needs to be kept whole.
"""

import numpy as np
import scipy

from .._core.arrays import Array
from .._core.numerics import generator, thinned

# A correlation is measured on at most so many columns, each ranked among so many of its values.
RANKED_COLUMNS = 64
RANKING_ROWS = 128
# Beside a group that leaves under this share of the rows, nothing shows how groups differ.
LEAST_REST = 0.1


def group_numbers(codes: Array) -> Array:
    """Returns each row's group as a number from 0."""
    return np.unique(codes, return_inverse=True)[1]


def group_sums(values: Array, numbers: Array) -> Array:
    """Returns (..., groups) from (rows,) or (figures, rows)."""
    n_rows = len(numbers)
    shape = numbers.max(initial=-1) + 1, n_rows
    members = scipy.sparse.csc_array((np.ones(n_rows), numbers, np.arange(n_rows + 1)), shape)
    return np.asarray(members @ values.T).T


class Grouping:
    """Some rows' groups, and the rows' shares in a mean."""

    def __init__(self, codes: Array, mass: Array) -> None:
        self.numbers = group_numbers(codes)
        self.shares = mass / (mass.sum() or 1)
        self.of_groups = group_sums(self.shares, self.numbers)
        self.fellows = np.maximum(self.of_groups[self.numbers] - self.shares, 0)
        """For each row, the share of the other rows in its group."""
        self.pairs = float(self.shares @ self.fellows)
        """The sum of a_i a_j over the pairs."""

    def fellow_terms(self, centred: Array) -> Array:
        """Returns (figures, rows) whose weighted mean product with ``centred`` is the pairs' part
        of the variance. That part is never negative, since groups are not trusted to cancel."""
        weighted = centred * self.shares
        # A large group pulls the centre towards itself (Bell and McCaffrey, 2002).
        sums = group_sums(weighted, self.numbers) / np.maximum(1 - self.of_groups, LEAST_REST)
        terms = sums[:, self.numbers] - weighted
        return terms * ((terms * weighted).sum(1, keepdims=True) > 0)

    def correlation(self, values: Array) -> float:
        """Returns the largest correlation that any of these (figures, rows) has within a group,
        plus its standard error. It is 1 if the rows cannot show it."""
        n_pairs = self.pairs * len(self.shares) / (2 * self.shares @ self.shares + 1e-300)
        if n_pairs < 1 or self.of_groups.max() > 1 - LEAST_REST:
            return 1.0
        centred = values - (values @ self.shares)[:, None]
        covariances = (centred * self.fellow_terms(centred)) @ self.shares / self.pairs
        variances = centred**2 @ self.shares
        # A constant column is left with rounding errors, which are the same in every row.
        varies = np.ptp(values, axis=1) > 0
        largest = (covariances[varies] / (variances[varies] + 1e-300)).max(initial=0)
        return float(min(1, largest + n_pairs**-0.5))

    def a_few_of_each(self, count: int) -> Array:
        """Returns a mask of up to ``count`` random rows of each group."""
        shuffled = generator(0).permutation(len(self.numbers))
        order = shuffled[np.argsort(self.numbers[shuffled], kind="stable")]
        ordered = self.numbers[order]
        is_chosen = np.zeros(len(order), bool)
        is_chosen[order] = np.arange(len(order)) - np.searchsorted(ordered, ordered) < count
        return is_chosen


def rough_ranks(columns: Array) -> Array:
    """Returns (figures, rows) for some evenly spaced ones of the (rows, columns). Ranks give texts,
    gaps and outliers no more say than any other value."""
    n_rows, n_columns = columns.shape
    ranks = np.empty((min(n_columns, RANKED_COLUMNS), n_rows))
    for row, position in zip(ranks, np.linspace(0, n_columns - 1, len(ranks)).astype(int)):
        column = columns[:, position]
        row[:] = np.searchsorted(np.sort(column[thinned(n_rows, RANKING_ROWS)]), column)
    return ranks
