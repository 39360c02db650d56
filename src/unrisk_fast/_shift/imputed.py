"""Beliefs for the rows that have a wrong or missing cell, one row at a time.

The beliefs follow formula (M3) in repair.py, with the true values drawn given the row's other
cells. `Repair` serves a column that is broken throughout a window. `Imputer` serves faults in a few
rows, and gaps that fall in different columns from one row to the next.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import scipy

from .._core.arrays import Array
from .._core.numerics import generator, thinned
from .._data.predictive import Predictive
from .baseline import Baseline
from .cells import Gaussian, Screen
from .surrogate import TREE_COLUMNS

DRAWS = 6
FITTED_ROWS = 5000
# A column's outliers, or its gaps, are real if the reference has so many rows with one, and
# imputing them makes the error there so many times as large.
TELLING_ROWS = 20
CLEARLY_WORSE = 1.3


@dataclass(frozen=True, eq=False)
class Imputer:
    baseline: Baseline
    screen: Screen
    present: Gaussian
    """The distribution from which cells are drawn."""

    @classmethod
    def of(cls, baseline: Baseline) -> "Imputer | None":
        """Returns the reference's imputer, if its rows need one and its columns allow one."""
        if baseline.scoring.has_bounded_errors or not len(baseline.columns):
            return None
        return baseline.rows.derived(Imputer, lambda: cls._fitted(baseline))

    @classmethod
    def _fitted(cls, baseline: Baseline) -> "Imputer | None":
        """A column is left alone if the labels side with the model on its outliers or its gaps."""
        columns = np.argsort(baseline.surrogate.parts)[-TREE_COLUMNS:]
        columns = np.setdiff1d(columns, baseline.logged_outputs)
        table = baseline.table[baseline.typical]
        screen = Screen.fitted(table, columns)
        if not screen:
            return None
        is_unused = np.array([not baseline.uses(j) for j in screen.columns.tolist()])
        imputer = cls(baseline, screen.without(is_unused, is_unused), screen.usual)

        as_given = baseline.beliefs[baseline.typical]
        outputs = baseline.outputs[baseline.typical]
        imputed = imputer.beliefs(as_given, outputs, table)
        rows = baseline.rows.without_features().take(baseline.typical)
        before, after = (_misses(baseline.scoring.predictive(rows, x)) for x in (as_given, imputed))
        are_real = (
            (marks.sum(0) >= TELLING_ROWS) & (after @ marks > CLEARLY_WORSE * before @ marks)
            for marks in (imputer.screen.wrong_values(table), imputer.screen.gaps(table))
        )
        return replace(imputer, screen=imputer.screen.without(*are_real))

    def moved_to(self, table: Array) -> "Imputer":
        """Returns the imputer for a window, with the distribution of its rows that have no bad
        cell."""
        table = table[thinned(len(table), FITTED_ROWS)]
        screen = self.screen.widened_for(table)
        cells, is_absent = screen.cells_of(table)
        is_whole = ~(is_absent | screen.wrong_values(table)).any(1)
        return Imputer(self.baseline, screen, screen.usual.updated(cells[is_whole]))

    def beliefs(self, given: Array, outputs: Array, table: Array) -> Array:
        """Returns the ``given`` beliefs, but new ones for the rows that have a bad cell."""
        is_bad = self.screen.wrong_values(table) | self.screen.gaps(table)
        rows = np.flatnonzero(is_bad.any(1))
        if not len(rows):
            return given
        columns = self.screen.columns
        cells, is_absent = self.screen.cells_of(table[rows])
        draws = self.present.draws(cells, is_bad[rows] | is_absent, _normals(len(columns)))
        tables = np.repeat(table[None, rows], DRAWS, axis=0)
        tables[:, :, columns] = np.where(is_bad[rows], draws, tables[:, :, columns])
        tables = tables.reshape(DRAWS * len(rows), -1)

        surrogate = self.baseline.surrogate
        healthy = surrogate(tables).reshape(DRAWS, len(rows), -1)
        # A miss that is no larger than the surrogate's usual one owes little to the bad cell.
        misses = outputs[rows] - healthy.mean(0)
        healthy += misses * surrogate.error / (surrogate.error + misses**2 + 1e-300)
        drawn = self.baseline.calibrator(healthy.reshape(len(tables), -1), tables)
        beliefs = given.copy()
        beliefs[rows] = drawn.reshape(DRAWS, len(rows), -1).mean(0)
        return beliefs


def _misses(predictive: Predictive) -> Array:
    """Returns how far each labelled row's value lies from the mean of its distribution."""
    means = predictive.expected_value().values()[0]
    return np.asarray(np.abs(predictive.rows.labels - means))


@cache
def _normals(n_columns: int) -> Array:
    """Returns (draws, columns). Each column has evenly spread quantiles, with the variance 1."""
    quantiles = scipy.special.ndtri((np.arange(DRAWS) + 0.5) / DRAWS)
    return generator(0).permuted(np.tile(quantiles / quantiles.std(), (n_columns, 1)), axis=1).T
