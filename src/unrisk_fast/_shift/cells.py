"""Single cells that are missing, or that the rest of their row contradicts.

A real feed fails for some hours, in one column and then in another. That touches too few rows to
change a window's profile, but a regression's error on each of them may be many times the usual.

The numeric columns are taken to be jointly normal, with the precision matrix P. A cell then lies

    (P d)[j] / sqrt(P[j, j])

standard deviations from where the others put it, where d is the row less the means. The cells are
judged one by one, as Rousseeuw and Van den Bossche (2018) do, but only in columns that the others
predict well.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._core.arrays import Array
from .._data.features import are_gaps, are_numbers

REDUNDANT = 0.8  # A column is judged if the others account for this share of its variance.
# A cell is wrong if it lies so many standard deviations from where the others put it. Real columns
# have heavy tails, so that is far more than a normal one would need.
WRONG = 7
NORMAL_MEDIAN = 0.6745  # This is the median size of a standard normal variable.
MOST_WRONG = 4  # So many cells of one row may be found wrong, beside its gaps.
# The reference may have wrong cells too. The fit starts from columns that are clipped at these
# quantiles, and then drops the rows with a cell beyond so many standard deviations, in rounds.
CLIPPED = (0.02, 0.98)
TRIMMED = 4.5
ROUNDS = 3
COMMON_VALUE = 0.2  # A column in which one value has this share is far from normal, and not judged.
LEAST_ROWS = 200
RIDGE = 1e-4  # This share of each variance is taken as noise, so that copies can be inverted.
PRIOR_ROWS = 30  # In a window's own distribution, the reference's counts as so many rows.


@dataclass(frozen=True, eq=False)
class Gaussian:
    means: Array
    covariance: Array

    @classmethod
    def of(cls, cells: Array) -> "Gaussian":
        means = cells.mean(0)
        return cls(means, (cells - means).T @ (cells - means) / len(cells))

    @cached_property
    def precision(self) -> Array:
        ridge = RIDGE * np.diag(self.covariance) + 1e-30
        spreads = np.sqrt(np.diag(self.covariance) + ridge)
        scales = np.outer(spreads, spreads)
        return np.linalg.inv((self.covariance + np.diag(ridge)) / scales) / scales

    def distances(self, cells: Array) -> Array:
        precision = self.precision
        return np.abs((cells - self.means) @ (precision / np.sqrt(np.diag(precision))))

    def updated(self, cells: Array) -> "Gaussian":
        """Returns the distribution of these complete rows, with this one as a prior."""
        count = len(cells) + PRIOR_ROWS
        means = (cells.sum(0) + PRIOR_ROWS * self.means) / count
        moved = self.means - means
        prior = PRIOR_ROWS * (self.covariance + np.outer(moved, moved))
        return Gaussian(means, ((cells - means).T @ (cells - means) + prior) / count)

    def draws(self, cells: Array, is_unknown: Array, normals: Array) -> Array:
        """Returns (draws, rows, columns): the cells, with the unknown ones drawn given the rest.
        ``normals`` is (draws, columns). Zeros give the conditional means."""
        precision = self.precision
        pulls = np.where(is_unknown, 0, cells - self.means) @ precision
        drawn = np.repeat(cells[None], len(normals), axis=0)
        counts = is_unknown.sum(1)
        for count in np.unique(counts[counts > 0]):
            rows = np.flatnonzero(counts == count)[:, None]
            columns = np.nonzero(is_unknown[rows[:, 0]])[1].reshape(-1, count)
            covariances = np.linalg.inv(precision[columns[:, :, None], columns[:, None]])
            means = self.means[columns] - np.einsum("rij,rj->ri", covariances, pulls[rows, columns])
            noise = np.einsum("rij,dj->dri", np.linalg.cholesky(covariances), normals[:, :count])
            drawn[:, rows, columns] = means + noise
        return drawn


@dataclass(frozen=True, eq=False)
class Screen:
    """Its arrays have one entry for each of its ``columns``."""

    columns: Array
    usual: Gaussian
    bounds: Array
    """A column that is not redundant is clipped to these bounds, so that its outliers do not make
    another column's cells look wrong."""
    is_redundant: Array
    judges_values: Array
    judges_gaps: Array
    limits: Array | float = WRONG

    @classmethod
    def fitted(cls, table: Array, columns: Array) -> "Screen | None":
        """Returns None if the other columns predict none of the given ``columns`` well."""
        columns = columns[are_numbers(table[:, columns]).mean(0) > 0.5]
        cells = table[are_numbers(table[:, columns]).all(1)][:, columns].astype(float)
        if len(cells) < LEAST_ROWS or len(columns) < 2:
            return None
        ordered = np.sort(cells, axis=0)
        run = int(COMMON_VALUE * len(cells))
        is_smooth = np.asarray((ordered[run:] > ordered[:-run]).all(0))
        bounds = np.quantile(cells, CLIPPED, axis=0)
        usual = Gaussian.of(cells.clip(*bounds))
        cells = np.where(is_smooth, cells, cells.clip(*bounds))
        for _ in range(ROUNDS):
            is_kept = (usual.distances(cells)[:, is_smooth] < TRIMMED).all(1)
            if is_kept.sum() < LEAST_ROWS / 2:
                return None
            usual = Gaussian.of(cells[is_kept])

        left = 1 / (np.diag(usual.precision) * np.diag(usual.covariance) + 1e-300)
        is_redundant = is_smooth & (left < 1 - REDUNDANT)
        if not is_redundant.any():
            return None
        bounds = np.where(is_redundant, [[-np.inf], [np.inf]], bounds)
        return cls(columns, usual, bounds, is_redundant, is_redundant, judges_gaps=is_smooth)

    def cells_of(self, table: Array) -> tuple[Array, Array]:
        """Returns the numbers of its columns, and which cells hold none."""
        own = table.take(self.columns, 1)
        is_number = are_numbers(own)
        return np.where(is_number, own.clip(*self.bounds), self.usual.means), ~is_number

    def widened_for(self, table: Array) -> "Screen":
        """A relation may loosen or drift in all the rows. A wrong cell must stand out from that."""
        cells, is_absent = self.cells_of(table)
        whole = cells[~is_absent.any(1)]
        if not len(whole):
            return self
        spreads = np.median(self.usual.distances(whole), axis=0) / NORMAL_MEDIAN
        return replace(self, limits=WRONG * np.maximum(spreads, 1))

    def wrong_values(self, table: Array) -> Array:
        """Marks the numbers that the rest of their row contradicts. One wrong cell makes its
        neighbours look wrong too, so the one furthest from its mean is taken first."""
        cells, is_absent = self.cells_of(table)
        is_wrong = np.zeros_like(is_absent)
        spreads = np.sqrt(np.diag(self.usual.covariance)) + 1e-300
        no_noise = np.zeros((1, len(self.columns)))
        rows = np.arange(len(cells))
        for _ in range(MOST_WRONG):
            is_unknown = is_absent[rows] | is_wrong[rows]
            (filled,) = self.usual.draws(cells[rows], is_unknown, no_noise)
            is_suspect = (
                (self.usual.distances(filled) > self.limits) & self.is_redundant & ~is_unknown
            )
            has_one = is_suspect.any(1)
            rows = rows[has_one]
            if not len(rows):
                break
            sizes = np.abs(filled[has_one] - self.usual.means) / spreads
            is_wrong[rows, np.where(is_suspect[has_one], sizes, -1).argmax(1)] = True
        return is_wrong & self.judges_values

    def gaps(self, table: Array) -> Array:
        return are_gaps(table.take(self.columns, 1)) & self.judges_gaps

    def without(self, values: Array, gaps: Array) -> "Screen":
        """Stops judging the values, and the gaps, of the marked columns."""
        judges_gaps = self.judges_gaps & ~gaps
        return replace(self, judges_values=self.judges_values & ~values, judges_gaps=judges_gaps)
