"""Each column's values in a few ordered bins, so that numbers, texts and gaps are treated alike."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .._core.arrays import Array
from .._data.features import are_gaps, are_numbers, are_texts, kind_edges
from ..kernels._tables import bin_cells, histograms

# Bins start at these quantiles. The narrow ones in the tails show added noise and other units.
LEVELS = np.array([0.01, 0.04, *np.arange(1, 10) / 10, 0.96, 0.99])
# A column with no more distinct numbers has a bin for each, and so many texts have their own bins.
MOST_VALUES = 30
# A number is new only if it lies this share of the range beyond it, which a new top code does not.
MARGIN = np.float32(0.03)
COMMON_VALUE = 0.02  # A value that this share of the rows have gets a bin to itself.
RARE_VALUE = 0.008  # A window of a few hundred rows may well lack a value with under this share.
MOSTLY = 0.9  # A polynomial rests on the bins that give this share of its variance.


def commonest(values: Array) -> tuple[Array, Array]:
    """Returns the distinct values and their shares, with the largest share first."""
    distinct, counts = np.unique(values, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return distinct[order], counts[order] / max(1, len(values))


def commonest_texts(cells: Array) -> Array:
    return commonest(cells[are_texts(cells)])[0][:MOST_VALUES]


def just_above(values: Array) -> Array:
    return np.nextafter(values, values.dtype.type(np.inf))


def cut_points(ordered: Array, levels: Array) -> Array:
    """Returns where bins start, for sorted values and the quantiles at those levels."""
    places = (levels * len(ordered)).astype(np.intp).clip(0, len(ordered) - 1)
    starts = ordered[places]
    counts = np.searchsorted(ordered, starts, "right") - np.searchsorted(ordered, starts)
    is_common = counts > max(1, COMMON_VALUE * len(ordered))
    return np.append(starts, just_above(starts[is_common & ~are_gaps(starts)]))


def range_edges(cells: Array) -> Array:
    """Returns where the ranges of one column's numbers start, all but the lowest."""
    numbers = np.sort(cells[are_numbers(cells)])
    if not len(numbers):
        return numbers
    has_few_values = np.count_nonzero(np.diff(numbers)) < MOST_VALUES
    starts = numbers if has_few_values else cut_points(numbers, LEVELS)
    inner = starts[(starts > numbers[0]) & (starts <= numbers[-1])]
    margin = MARGIN * (numbers[-1] - numbers[0])
    edges = np.unique(
        np.concatenate([numbers[:1] - margin, inner, just_above(numbers[-1:] + margin)])
    )
    return edges[are_numbers(edges)]


def _intervals(cells: Array) -> tuple[Array, Array, int]:
    """Returns the edges that cut all possible cells into intervals, each interval's bin, and how
    many of the bins are ranges. A common text is an interval that holds nothing else."""
    ranges = range_edges(cells)
    texts = commonest_texts(cells).astype(float)
    n_ranges = len(ranges) + 1
    other_text = n_ranges + len(texts)
    order = np.argsort(texts)
    around_texts = np.transpose([texts[order], just_above(texts[order])]).ravel()
    of_texts = np.transpose([n_ranges + order, np.full(len(texts), other_text)]).ravel()
    first_text, gap = kind_edges()
    edges = np.concatenate([ranges, [first_text], around_texts, [gap]])
    labels = np.concatenate([np.arange(n_ranges), [other_text], of_texts, [other_text + 1]])
    return edges, labels, n_ranges


@dataclass(frozen=True)
class Bins:
    """Each column's bins: ranges of numbers, the commonest texts, all other texts, and gaps."""

    edges: Array
    labels: Array
    """These two are as `bin_cells` takes them."""
    n_ranges: Array
    count: int
    """The most bins that any column has."""

    @classmethod
    def fitted(cls, table: Array) -> "Bins":
        columns = [_intervals(cells) for cells in np.ascontiguousarray(table.T)]
        most_edges = max((len(edges) for edges, _, _ in columns), default=0)
        all_edges = np.full((len(columns), most_edges), np.inf)
        all_labels = np.zeros((len(columns), most_edges + 1), np.uint8)
        for j, (edges, labels, _) in enumerate(columns):
            all_edges[j, : len(edges)] = edges
            all_labels[j, : len(labels)] = labels
        n_ranges = np.array([column[2] for column in columns], np.intp)
        return cls(all_edges, all_labels, n_ranges, int(all_labels.max(initial=0)) + 1)

    def of_columns(self, columns: list[int] | slice) -> "Bins":
        return Bins(self.edges[columns], self.labels[columns], self.n_ranges[columns], self.count)

    def has_texts(self, column: int) -> bool:
        return bool(self.labels[column].max() > self.n_ranges[column] + 1)

    def __call__(self, table: Array) -> Array:
        """Returns each cell's bin, as (columns, rows)."""
        return bin_cells(table, self.edges, self.labels)

    def shares(self, codes: Array, weights: Array) -> Array:
        """Returns the sums of the weights, as (columns, bins)."""
        return histograms(codes, weights, self.count)


def polynomials(shares: Array, degree: int) -> Array:
    """Returns (columns, degree, bins): orthonormal polynomials of each bin's middle rank, by Gram
    and Schmidt's process. They are 0 past the degree that a column's common values allow."""
    ranks = shares.cumsum(1) - shares / 2
    basis = [np.ones_like(ranks)]
    for power in range(degree):
        rest = basis[-1] * ranks
        for earlier in basis:
            rest = rest - earlier * (shares * rest * earlier).sum(1, keepdims=True)
        size = np.sqrt((shares * rest**2).sum(1, keepdims=True))
        # In rows that lack a rare value, a curve that rests on it would copy the lower ones.
        of_rare = (shares * rest**2 * (shares < RARE_VALUE)).sum(1, keepdims=True)
        is_sound = (size > 1e-4) & (power == 0 or of_rare < MOSTLY * size**2)
        basis.append(np.where(is_sound, rest / (size + 1e-300), 0))
    return np.stack(basis[1:], axis=1)


def without(mask: Array, columns: Iterable[int]) -> Array:
    """Returns a mask over the columns, with those ones switched off."""
    return mask & ~np.isin(np.arange(len(mask)), list(columns))
