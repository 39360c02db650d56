"""How far some rows are from the reference under some weights: by column, and by pair of columns.

Every distance is a squared Hellinger distance, less what the noise of independent rows would give.
For a normal column whose mean moves by d standard deviations, it is d^2 / 8.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.numerics import critical, effective_count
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
    ) -> None:
        """The polynomials are those of the rows that these are ``like``, or else their own. Groups
        of rows multiply every variance by the ``design_effect``."""
        self.design_effect = design_effect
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
        return Binned(self.bins, self.codes, self.weights * factors, self, self.design_effect)

    @cached_property
    def noise(self) -> Array:
        """(columns, bins): four times the variance of the root of each share."""
        squares = self.bins.shares(self.codes, self.design_effect * self.weights**2)
        pseudo = PSEUDO_ROWS / self.effective_rows
        return (squares + pseudo / self.effective_rows) / (self.shares + pseudo)

    @cached_property
    def correlations(self) -> tuple[Array, Array]:
        """Fisher's z for each pair of polynomials, and its variance from the fourth moments."""
        tables = self.polynomials.astype(np.float32)
        terms = np.concatenate([table.take(codes, 1) for table, codes in zip(tables, self.codes)])
        weights = self.weights.astype(np.float32)
        terms -= (terms @ weights)[:, None]
        terms *= np.sqrt(weights)
        terms /= np.sqrt(np.einsum("ji,ji->j", terms, terms))[:, None] + 1e-3
        r = terms @ terms.T
        terms *= terms
        variance = self.design_effect * (terms @ terms.T) / (1 + 2 * r * r)
        variance = np.maximum(variance, 1 / self.effective_rows)
        return np.arctanh(SHRINK * r.clip(-1, 1)), variance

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
    def _pair_tests(self) -> _Distances:
        before, old_noise = self.old.correlations
        now, new_noise = self.new.correlations
        n_old = self.old.effective_rows
        n_new = self.new.effective_rows
        # If one side lacks a rare pair of values, its noise goes unmeasured, so take the larger.
        noise = np.maximum(old_noise * n_old, new_noise * n_new) * (1 / n_old + 1 / n_new)
        squares = (now - before) ** 2
        limit = critical(FALSE_ALARMS / max(2, squares.size)) ** 2
        counts = (squares > limit * noise) & (squares > 8 * LEAST_PAIR_CHANGE)
        rough = (squares - 2 * noise).clip(0) / 8
        return _Distances(self.old.by_pair(rough), self.old.by_pair(rough * counts))

    @property
    def columns(self) -> Array:
        return self._column_tests[0].counted

    @property
    def rough_columns(self) -> Array:
        return self._column_tests[0].rough

    @property
    def pairs(self) -> Array:
        return self._pair_tests.counted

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
        r = np.tanh(self.old.correlations[0][np.ix_(ranks, ranks)]) / SHRINK
        return bool(total_z > limit * np.sqrt(np.sum(r * r)))

    def fits(self, among: Array) -> bool:
        """Returns whether these columns cannot be told from the reference's."""
        if self.columns[among].any() or self.is_diffuse(among):
            return False
        return not self.pairs[np.ix_(among, among)].any()
