"""Each column's values in a few ordered bins, which treats numbers, text and gaps alike."""

from dataclasses import dataclass

import numpy as np

from .._core.arrays import Array
from .._data.features import are_gaps, are_numbers, are_texts, text_ranks

LEVELS = np.array([0.01, 0.04, *np.arange(1, 10) / 10, 0.96, 0.99])  # tails show noise and units
MOST_LEVELS = 30  # a column with no more has a bin for each; and so many texts have bins
MARGIN = np.float32(0.03)  # of the range: a value just past it, as a new top code is, is not new


def commonest(values: Array) -> tuple[Array, Array]:
    """The distinct values and their shares, the largest first."""
    found, counts = np.unique(values, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return found[order], counts[order] / max(1, len(values))


def cut_points(ordered: Array, levels: Array) -> Array:
    """Where bins start. A value that many rows share has a bin to itself."""
    places = (levels * len(ordered)).astype(np.intp).clip(0, len(ordered) - 1)
    starts = ordered[places]
    counts = np.searchsorted(ordered, starts, "right") - np.searchsorted(ordered, starts)
    shared = starts[(counts > max(1, len(ordered) / 50)) & (~are_gaps(starts))]
    return np.append(starts, np.nextafter(shared, shared.dtype.type(np.inf)))


@dataclass(frozen=True)
class Column:
    """One column's bins: ranges of numbers, the commonest texts, all other texts, and gaps."""

    texts: Array
    edges: Array

    @classmethod
    def fitted(cls, cells: Array) -> "Column":
        texts = commonest(cells[are_texts(cells)])[0][:MOST_LEVELS]
        numbers = np.sort(cells[are_numbers(cells)])
        if not len(numbers):
            return cls(texts, numbers)
        has_few_values = np.count_nonzero(np.diff(numbers)) < MOST_LEVELS
        starts = numbers if has_few_values else cut_points(numbers, LEVELS)
        inner = starts[(starts > numbers[0]) & (starts <= numbers[-1])]
        margin = MARGIN * (numbers[-1] - numbers[0])
        lowest = numbers[:1] - margin
        past_highest = np.nextafter(numbers[-1:] + margin, numbers.dtype.type(np.inf))
        return cls(texts, np.unique(np.concatenate([lowest, inner, past_highest])))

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
    """Values beyond the reference's range, text that is new or rare, and gaps have bins too."""

    def __init__(self, table: Array) -> None:
        self.columns = [Column.fitted(values) for values in np.ascontiguousarray(table.T)]
        self.count = max((column.n_bins for column in self.columns), default=1)

    def __call__(self, table: Array) -> Array:
        """(columns, rows)"""
        found = np.empty(table.shape[::-1], np.uint8)
        for out, column, values in zip(found, self.columns, np.ascontiguousarray(table.T)):
            out[:] = column(values)
        return found

    def shares(self, binned: Array, weights: Array) -> Array:
        """(columns, bins): the weights' sums."""
        sums = [np.bincount(each, weights, self.count) for each in binned]
        return np.reshape(sums, (len(binned), self.count))


def polynomials(shares: Array, degree: int) -> Array:
    """(columns, degree, bins): orthonormal polynomials of each bin's middle rank; 0 past the
    degree that a column's values allow."""
    ranks = shares.cumsum(1) - shares / 2
    found = [np.ones_like(ranks)]
    for _ in range(degree):
        rest = found[-1] * ranks
        for earlier in found:
            rest = rest - earlier * (shares * rest * earlier).sum(1, keepdims=True)
        size = np.sqrt((shares * rest**2).sum(1, keepdims=True))
        found.append(np.where(size > 1e-4, rest / (size + 1e-300), 0))
    return np.stack(found[1:], axis=1)
