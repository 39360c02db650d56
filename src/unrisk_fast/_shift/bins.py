"""Each column's values in a few ordered bins, so that numbers, texts and gaps are treated alike."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .._core.arrays import Array
from .._data.features import are_gaps, are_numbers, are_texts, text_ranks

# Bins start at these quantiles. The narrow ones in the tails show added noise and other units.
LEVELS = np.array([0.01, 0.04, *np.arange(1, 10) / 10, 0.96, 0.99])
# A column with no more distinct numbers has a bin for each, and so many texts have their own bins.
MOST_VALUES = 30
# A number is new only if it lies this share of the range beyond it, which a new top code does not.
MARGIN = np.float32(0.03)
COMMON_VALUE = 0.02  # A value that this share of the rows have gets a bin to itself.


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


@dataclass(frozen=True)
class Column:
    """One column's bins: ranges of numbers, the commonest texts, all other texts, and gaps."""

    texts: Array
    edges: Array

    @classmethod
    def fitted(cls, cells: Array) -> "Column":
        texts = commonest_texts(cells)
        numbers = np.sort(cells[are_numbers(cells)])
        if not len(numbers):
            return cls(texts, numbers)
        has_few_values = np.count_nonzero(np.diff(numbers)) < MOST_VALUES
        starts = numbers if has_few_values else cut_points(numbers, LEVELS)
        inner = starts[(starts > numbers[0]) & (starts <= numbers[-1])]
        margin = MARGIN * (numbers[-1] - numbers[0])
        edges = [numbers[:1] - margin, inner, just_above(numbers[-1:] + margin)]
        return cls(texts, np.unique(np.concatenate(edges)))

    @property
    def n_ranges(self) -> int:
        return len(self.edges) + 1

    @property
    def n_bins(self) -> int:
        return self.n_ranges + len(self.texts) + 2

    def __call__(self, cells: Array) -> Array:
        bins = np.searchsorted(self.edges, cells, "right")
        if not are_numbers(cells).all():
            is_text = are_texts(cells)
            bins[is_text] = self.n_ranges + text_ranks(cells[is_text], self.texts)
            bins[are_gaps(cells)] = self.n_bins - 1
        return bins


class Bins:
    """The bins of every column of a reference's table."""

    def __init__(self, table: Array) -> None:
        self.columns = [Column.fitted(cells) for cells in np.ascontiguousarray(table.T)]
        self.count = max((column.n_bins for column in self.columns), default=1)

    def __call__(self, table: Array) -> Array:
        """Returns each cell's bin, as (columns, rows)."""
        codes = np.empty(table.shape[::-1], np.uint8)
        for j, cells in enumerate(np.ascontiguousarray(table.T)):
            codes[j] = self.columns[j](cells)
        return codes

    def shares(self, codes: Array, weights: Array) -> Array:
        """Returns the sums of the weights, as (columns, bins)."""
        sums = [np.bincount(column, weights, self.count) for column in codes]
        return np.reshape(sums, (len(codes), self.count))


def polynomials(shares: Array, degree: int) -> Array:
    """Returns (columns, degree, bins): orthonormal polynomials of each bin's middle rank, by Gram
    and Schmidt's process. They are 0 past the degree that a column's distinct values allow."""
    ranks = shares.cumsum(1) - shares / 2
    basis = [np.ones_like(ranks)]
    for _ in range(degree):
        rest = basis[-1] * ranks
        for earlier in basis:
            rest = rest - earlier * (shares * rest * earlier).sum(1, keepdims=True)
        size = np.sqrt((shares * rest**2).sum(1, keepdims=True))
        basis.append(np.where(size > 1e-4, rest / (size + 1e-300), 0))
    return np.stack(basis[1:], axis=1)


def without(mask: Array, columns: Iterable[int]) -> Array:
    """Returns a mask over the columns, with those ones switched off."""
    return mask & ~np.isin(np.arange(len(mask)), list(columns))
