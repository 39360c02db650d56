"""The statistics of a block of rows that a fault changes, and that the world seldom does."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.numerics import thinned
from .._data.features import are_gaps, are_numbers, are_texts, kind_edges
from .._data.rows import Rows
from ..kernels._tables import bin_cells, histograms, lookups
from .bins import just_above, polynomials
from .compare import degree_for

PROFILE_ROWS = 4000  # The statistics' noise on so many rows is far under any limit on them.
LEVELS = np.array([0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95])
RANK_BINS = 16  # Ranks in so many bins keep 99.6% of their variance.
# A value that this share of a block's rows have always stands at one of the probed quantiles.
PROBES = (np.arange(64) + 0.5) / 64


class Vocabulary:
    """The values that each column takes in the reference."""

    def __init__(self, table: Array) -> None:
        self.ordered = np.sort(table.T)
        is_number = are_numbers(self.ordered)
        self.has_numbers: Any = is_number.any(1)
        self.has_fractions: Any = (is_number & (self.ordered != np.round(self.ordered))).any(1)
        self.lowest = self.ordered[:, 0].astype(float)
        self.highest = self.ordered.max(1, where=is_number, initial=-np.inf).astype(float)
        differs = np.ones((len(self.ordered), len(table) + 1), bool)
        differs[:, 1:-1] = self.ordered[:, 1:] != self.ordered[:, :-1]
        self.n_values = differs[:, 1:].sum(1)
        is_single = differs[:, 1:] & differs[:, :-1]
        self.unseen = (is_single & are_texts(self.ordered)).mean(1)
        """The share of later rows that will have a new text, by Good and Turing's estimate."""

    def shares(self, column: int, values: Array) -> Array:
        return shares_of(self.ordered[column], values)


def shares_of(ordered: Array, values: Array) -> Array:
    counts = np.searchsorted(ordered, values, "right") - np.searchsorted(ordered, values)
    return counts / len(ordered)


class Statistics(NamedTuple):
    """What is remembered of a block. `Profile` defines each; it has one entry for each column, and
    is NaN where it is undefined. For several blocks, each is (blocks, columns)."""

    gaps: Array
    rise: Array
    foreign: Array
    low: Array
    high: Array
    centre: Array
    spread: Array
    order: Array


def in_time_order(rows: Rows) -> Array:
    """Returns the rows' positions by their times, or else as they came."""
    return np.arange(len(rows)) if rows.times is None else np.argsort(rows.times, kind="stable")


@dataclass(frozen=True, eq=False)
class Profile:
    """One block of rows. Each statistic is computed when it is first needed."""

    columns: Array
    """The cells as (columns, rows), with the rows in time order."""
    vocabulary: Vocabulary
    is_consecutive: bool = True
    """Whether the rows followed one another in the log, which those of a sample do not."""

    @classmethod
    def of(cls, table: Array, vocabulary: Vocabulary, is_consecutive: bool = True) -> "Profile":
        some = table[thinned(len(table), PROFILE_ROWS)]
        return cls(np.ascontiguousarray(some.T), vocabulary, is_consecutive)

    @property
    def n_rows(self) -> int:
        return self.columns.shape[1]

    @cached_property
    def ordered(self) -> Array:
        return np.sort(self.columns)

    @cached_property
    def n_numbers(self) -> Array:
        return np.count_nonzero(are_numbers(self.ordered), axis=1)

    @cached_property
    def gaps(self) -> Array:
        return are_gaps(self.ordered).mean(1)

    @cached_property
    def quantiles(self) -> Array:
        """(levels, columns), of the numbers."""
        places = (LEVELS * self.n_numbers[:, None]).astype(np.intp)
        quantiles = np.take_along_axis(self.ordered, places, 1).T.astype(float)
        return np.where(self.n_numbers > 0, quantiles, np.nan)

    @property
    def low(self) -> Array:
        return self.quantiles[0]

    @property
    def high(self) -> Array:
        return self.quantiles[-1]

    @property
    def centre(self) -> Array:
        return self.quantiles[1:-1].mean(0)

    @property
    def spread(self) -> Array:
        return self.quantiles[-2] - self.quantiles[1]

    @cached_property
    def spikes(self) -> tuple[Array, Array]:
        """The value whose share has risen most above the reference's, and that rise."""
        probed = self.ordered[:, (PROBES * self.n_rows).astype(np.intp)]
        rises = np.array(
            [
                shares_of(self.ordered[j], values) - self.vocabulary.shares(j, values)
                for j, values in enumerate(probed)
            ]
        )
        rises[are_gaps(probed)] = 0
        return probed[np.arange(len(probed)), rises.argmax(1)], rises.max(1)

    @property
    def rise(self) -> Array:
        return self.spikes[1]

    @cached_property
    def foreign(self) -> Array:
        """The share of values of a kind that the reference lacks: a new text, a number among
        texts, or a fraction among whole numbers."""
        vocabulary = self.vocabulary
        is_number = are_numbers(self.ordered)
        is_fraction = self.ordered != np.round(self.ordered)
        is_foreign = is_fraction & ~vocabulary.has_fractions[:, None]
        is_foreign |= ~vocabulary.has_numbers[:, None]
        is_foreign &= is_number
        is_text = are_texts(self.ordered)
        for j in np.flatnonzero(is_text.any(1)).tolist():
            is_foreign[j, is_text[j]] = vocabulary.shares(j, self.ordered[j, is_text[j]]) == 0
        return is_foreign.mean(1)

    @cached_property
    def terms(self) -> Array:
        """(columns, degree, rows): orthonormal polynomials of each cell's rank within this block.
        They are 0 for a gap. A change of level or of unit leaves them as they were."""
        # A value at an edge may be common, so it gets a bin apart from the next values.
        starts = self.ordered[:, np.arange(1, RANK_BINS) * self.n_rows // RANK_BINS].astype(float)
        gap = kind_edges()[1]
        edges = np.sort(np.c_[starts, just_above(starts)].clip(max=gap))
        edges = np.c_[edges, np.full(len(edges), gap)]
        n_bins = edges.shape[1] + 1
        labels = np.tile(np.arange(n_bins, dtype=np.uint8), (len(edges), 1))
        codes = bin_cells(self.columns.T, edges, labels)

        counts = histograms(codes, np.ones(self.n_rows), n_bins)
        counts[:, -1] = 0
        shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
        tables = polynomials(shares, degree_for(len(codes)))
        tables[:, :, -1] = 0
        return lookups(codes, tables)

    @cached_property
    def correlations(self) -> Array:
        """Of each pair of terms. Those of a constant column are NaN."""
        terms = self.terms.reshape(-1, self.n_rows)
        products = terms @ terms.T
        sizes = np.sqrt(np.diag(products))
        sizes = np.where(sizes > 0, sizes, np.nan)
        return products / sizes / sizes[:, None]

    @cached_property
    def order(self) -> Array:
        """The correlation of each row's rank with the next row's."""
        ranks = self.terms[:, 0]
        squares = np.einsum("ji,ji->j", ranks, ranks)
        is_defined = (squares > 0) & self.is_consecutive
        products = np.einsum("ji,ji->j", ranks[:, 1:], ranks[:, :-1])
        return products / np.where(is_defined, squares, np.nan)

    @cached_property
    def statistics(self) -> Statistics:
        return Statistics(*(getattr(self, name) for name in Statistics._fields))

    def share_outside(self, low: Array, high: Array) -> Array:
        """Returns the share of the rows with a number beyond these bounds."""
        is_beyond = (self.ordered < low[:, None]) | (self.ordered > high[:, None])
        return (is_beyond & are_numbers(self.ordered)).mean(1)
