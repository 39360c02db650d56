"""How far some rows are from the reference under some weights: by column, and by pair of columns.

Every distance is a squared Hellinger distance, less what the noise of independent rows would give.
For a normal column whose mean moves by d standard deviations, it is d^2 / 8.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.numerics import critical, effective_count, thinned
from ..kernels._tables import lookups
from .bins import Bins, polynomials

FALSE_ALARMS = 0.002  # This is the chance over all the columns, and again over all the pairs.
# On enough rows everything is significant, so a change must also have some size. A column must move
# as by 0.11 standard deviations or by gaps in 0.3% of the rows, and a pair as when a correlation
# goes from 0.08 to 0.
LEAST_CHANGE = 0.0015
LEAST_PAIR_CHANGE = 0.0008
# Up to so many columns, each has polynomials of this degree. Wider tables have ranks alone, because
# the work grows as the square of the columns times the degree.
DEGREES = {64: 3, 160: 2}
# Correlations are shrunk by this, which keeps Fisher's z steady for columns that are near copies.
SHRINK = 0.97
# Pairs are compared on so many new rows, which show the least change that counts, and on so many of
# the reference's.
PAIR_ROWS = 6000
REFERENCE_PAIR_ROWS = 20_000
PSEUDO_ROWS = 3  # A bin with few rows or none has the noise of so many rows of the usual weight.


def degree_for(n_columns: int) -> int:
    return next((degree for most, degree in DEGREES.items() if n_columns <= most), 1)


class Binned:
    """Some rows' bins, with the polynomials of the bins whose correlations are compared."""

    def __init__(
        self,
        bins: Bins,
        codes: Array,
        weights: Array,
        like: "Binned | None",
        design_effect: float = 1,
        pair_rows: int = PAIR_ROWS,
    ) -> None:
        """The polynomials are those of the rows that these are ``like``, or else their own. Groups
        of rows multiply every variance by the ``design_effect``."""
        self.design_effect = design_effect
        self._pair_rows = pair_rows
        self.bins = bins
        self.codes = codes
        self.weights = weights / weights.sum()
        self.effective_rows = effective_count(weights) / design_effect
        self.shares = bins.shares(codes, self.weights)
        degree = degree_for(len(codes))
        self.polynomials: Array = like.polynomials if like else polynomials(self.shares, degree)

    @property
    def degree(self) -> int:
        return self.polynomials.shape[1]

    def reweighted(self, factors: Array) -> "Binned":
        return Binned(
            self.bins, self.codes, self.weights * factors, self, self.design_effect, self._pair_rows
        )

    @cached_property
    def noise(self) -> Array:
        """(columns, bins): four times the variance of the root of each share."""
        if np.ptp(self.weights):
            squares = self.bins.shares(self.codes, self.design_effect * self.weights**2)
        else:
            squares = self.shares / self.effective_rows
        pseudo = PSEUDO_ROWS / self.effective_rows
        return (squares + pseudo / self.effective_rows) / (self.shares + pseudo)

    @cached_property
    def _terms(self) -> tuple[Array, float]:
        """The polynomials of some of the rows, standardised and times the root of their weights;
        and how many independent rows those are worth."""
        some = thinned(len(self.weights), self._pair_rows)
        codes = self.codes[:, some] if isinstance(some, slice) else self.codes.take(some, 1)
        weights = self.weights[some] + 1e-300
        weights /= weights.sum()
        shares = self.bins.shares(codes, weights)[:, None]
        tables = self.polynomials - (shares * self.polynomials).sum(2, keepdims=True)
        tables /= np.sqrt((shares * tables**2).sum(2, keepdims=True)) + 1e-3
        is_weighted = bool(np.ptp(weights))
        terms = lookups(codes, tables if is_weighted else tables * np.sqrt(weights[0]))
        if is_weighted:
            terms *= np.sqrt(weights).astype(np.float32)
        return terms.reshape(-1, len(weights)), effective_count(weights) / self.design_effect

    @property
    def paired_rows(self) -> float:
        return self._terms[1]

    @cached_property
    def correlations(self) -> Array:
        """Fisher's z for each pair of polynomials."""
        terms = self._terms[0]
        return np.arctanh(SHRINK * (terms @ terms.T).clip(-1, 1))

    def pair_noise(self, of_terms: Array | slice = slice(None)) -> Array:
        """Returns one row's variance of those terms' z with every term, from the fourth moments."""
        squares = np.square(self._terms[0])
        r = np.tanh(self.correlations[of_terms]) / SHRINK
        fourth = squares[of_terms] @ squares.T * self.design_effect * self.paired_rows
        return np.maximum(fourth / (1 + 2 * r * r), 1)

    @cached_property
    def all_pair_noise(self) -> Array:
        return self.pair_noise()

    def by_pair(self, values: Array) -> Array:
        """Returns the largest of the values for each pair of columns' polynomials."""
        n_columns = len(values) // self.degree
        blocks = values.reshape(n_columns, self.degree, n_columns, self.degree)
        return blocks.max((1, 3)) * (1 - np.eye(n_columns))


class _Distances(NamedTuple):
    rough: Array
    """Whether or not they are significant."""
    counted: Array
    """With 0 for those that are not significant, or are too small to count."""


@dataclass(frozen=True)
class Misfit:
    """Masks called ``among`` say which columns a question is about."""

    old: Binned
    new: Binned

    @cached_property
    def _column_tests(self) -> tuple[_Distances, Array]:
        """The distances, and each column's chi-square test as a normal z."""
        old = self.old
        new = self.new
        noise = old.noise + new.noise
        # Anscombe's offset steadies the roots of small counts.
        offset = 0.4 * np.maximum(old.noise, new.noise)
        squares = (np.sqrt(old.shares + offset) - np.sqrt(new.shares + offset)) ** 2
        is_used = old.shares + new.shares > 0
        distances = (squares - is_used * noise / 4).sum(1).clip(0) / 2

        # Wilson and Hilferty's cube root makes a chi-square nearly normal.
        statistics = 4 * squares / noise
        freedom = np.maximum(is_used.sum(1) - 1, 1)
        variance = 2 / (9 * freedom)
        z = (np.cbrt(statistics.sum(1) / freedom) - 1 + variance) / np.sqrt(variance)
        chance = FALSE_ALARMS / 2 / len(freedom)
        in_one_bin = np.sqrt(statistics.max(1)) > critical(chance / 2 / is_used.shape[1])
        counts = ((z > critical(chance)) | in_one_bin) & (distances > LEAST_CHANGE)
        return _Distances(distances, distances * counts), z

    @cached_property
    def pairs(self) -> Array:
        """(columns, columns): the distances that count, as for `columns`."""
        old = self.old
        new = self.new
        squares = (new.correlations - old.correlations) ** 2
        scale = 1 / old.paired_rows + 1 / new.paired_rows
        limit = critical(FALSE_ALARMS / max(2, squares.size)) ** 2 * scale
        # One row's noise is at least 1, so only the pairs that pass with that need a closer look.
        counts = squares > max(limit, 8 * LEAST_PAIR_CHANGE)
        if counts.any():
            counts &= squares > limit * old.all_pair_noise
        if not counts.any():
            return np.zeros((len(old.codes), len(old.codes)))

        # If one side lacks a rare pair of values, its noise goes unmeasured, so take the larger.
        noise = old.all_pair_noise.copy()
        busier = counts.sum(1) >= counts.sum(1)[:, None]
        terms = np.flatnonzero((counts & busier).any(0))
        noise[terms] = np.maximum(noise[terms], new.pair_noise(terms))
        noise = np.maximum(noise, noise.T)
        counts &= squares > limit * noise
        return old.by_pair((squares - 2 * scale * noise).clip(0) / 8 * counts)

    @property
    def columns(self) -> Array:
        return self._column_tests[0].counted

    @property
    def rough_columns(self) -> Array:
        return self._column_tests[0].rough

    def is_diffuse(self, among: Array) -> bool:
        """Returns whether many columns changed, though none may show it alone."""
        if among.sum() < 2 or self.rough_columns[among].mean() < LEAST_CHANGE:
            return False
        total_z = self._column_tests[1][among].sum()
        limit = critical(FALSE_ALARMS)
        if total_z < limit * np.sqrt(among.sum()):
            return False
        # Two columns' tests correlate by at most about the square of the columns' own correlation.
        ranks = np.flatnonzero(among) * self.old.degree
        r = np.tanh(self.old.correlations[np.ix_(ranks, ranks)]) / SHRINK
        return bool(total_z > limit * np.sqrt(np.sum(r * r)))

    def fits(self, among: Array) -> bool:
        """Returns whether these columns cannot be told from the reference's."""
        if self.columns[among].any() or self.is_diffuse(among):
            return False
        return not self.pairs[np.ix_(among, among)].any()
