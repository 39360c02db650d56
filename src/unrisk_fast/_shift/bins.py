"""Each column's values in a few ordered bins, which treats numbers, text and gaps alike."""

from dataclasses import dataclass

import numpy as np

from .._check.features import EMPTY, MAX_NUMBER, is_text
from .._core.arrays import Array

LEVELS = np.array([0.01, 0.04, *np.arange(1, 10) / 10, 0.96, 0.99])  # tails show noise and units
MOST_LEVELS = 30  # a column with no more has a bin for each; and so many texts have bins
MARGIN = np.float32(0.03)  # of the range: a value just past it, as a new top code is, is not new
TEXT_STEP = np.float32(1e31)


def commonest(values: Array) -> tuple[Array, Array]:
    """The distinct values and their shares, the largest first."""
    found, counts = np.unique(values, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return found[order], counts[order] / max(1, len(values))


def on_line(values: Array, texts: Array) -> Array:
    """Numbers, then the ``texts`` in that order, then all other text as one value, then gaps."""
    if not (worded := is_text(values)).any():
        return values
    order, line = np.argsort(texts), values.copy()
    at = np.searchsorted(texts[order], values[worded])
    known = np.append(texts[order], np.nan)[at] == values[worded]
    ranks = np.where(known, np.append(order, 0)[at] + 1, 2 * MOST_LEVELS + 1)
    line[worded] = TEXT_STEP * ranks.astype(np.float32)
    return line


def cut_points(ordered: Array, levels: Array) -> Array:
    """Where bins start. A value that many rows share has a bin to itself."""
    places = (levels * len(ordered)).astype(np.intp).clip(0, len(ordered) - 1)
    starts = ordered[places]
    counts = np.searchsorted(ordered, starts, "right") - np.searchsorted(ordered, starts)
    shared = starts[(counts > max(1, len(ordered) / 50)) & (starts < EMPTY)]
    return np.append(starts, np.nextafter(shared, EMPTY))


@dataclass(frozen=True)
class Column:
    texts: Array
    """The commonest, in that order."""
    edges: Array

    @classmethod
    def fitted(cls, values: Array) -> "Column":
        texts = commonest(values[is_text(values)])[0][:MOST_LEVELS]
        numbers = np.sort(values[values <= MAX_NUMBER])
        edges: list[Array] = [
            TEXT_STEP * np.arange(1, len(texts) + 2, dtype=np.float32),
            np.array([EMPTY]),
        ]
        if len(numbers):
            few = np.count_nonzero(np.diff(numbers)) < MOST_LEVELS
            margin = MARGIN * (numbers[-1] - numbers[0])
            starts = numbers if few else cut_points(numbers, LEVELS)
            edges += [starts[(starts > numbers[0]) & (starts <= numbers[-1])], numbers[:1] - margin]
            edges += [np.nextafter(np.minimum(numbers[-1:] + margin, MAX_NUMBER), EMPTY)]
        return cls(texts, np.unique(np.concatenate(edges)))

    def __call__(self, values: Array) -> Array:
        return np.searchsorted(self.edges, on_line(values, self.texts), "right")


class Bins:
    """Values beyond the reference's range, text that is new or rare, and gaps have bins too."""

    def __init__(self, table: Array) -> None:
        self.columns = [Column.fitted(values) for values in np.ascontiguousarray(table.T)]
        self.count = 1 + max((len(each.edges) for each in self.columns), default=0)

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
