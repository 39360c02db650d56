"""Additive regressions on a table: a line for each column, and a step for each of its bins."""

from dataclasses import dataclass

import numpy as np

from .._core.arrays import Array
from .._data.features import are_numbers
from .bins import Bins

MOST_STEPS = 700  # The work grows as the square of the number of terms.
ROWS_PER_STEP = 8
LEAST_ROWS = 3  # A bin with fewer rows gets no step.
STEP_HEIGHT = 0.3  # Lines have a spread of 1, so the ridge prefers them to steps of this height.
RIDGES = 10.0 ** np.arange(-6, 1.1, 0.5)  # These penalties, for each row, are tried.


class AdditiveTerms:
    """Turns a table into the terms of a regression. On a column's line, gaps and texts stand at the
    mean of its numbers, and the numbers are clipped one standard deviation past their range."""

    def __init__(self, table: Array, bins: Bins, shares: Array, is_read: Array) -> None:
        """A column for which ``is_read`` is false has no steps, and a line that is always 0."""
        n_rows, n_columns = table.shape
        self.bins = bins
        self.is_read = is_read
        is_number = are_numbers(table)
        counts = np.maximum(is_number.sum(0), 1)
        self.centres = (np.where(is_number, table, 0).sum(0, float) / counts).astype(np.float32)
        centred = np.where(is_number, table - self.centres, 0)
        spreads = np.sqrt(np.einsum("ij,ij->j", centred, centred, dtype=float) / counts)
        units = np.divide(1, spreads, out=np.zeros(n_columns), where=is_read & (spreads > 1e-30))
        self.units = units.astype(np.float32)
        self.lowest = (centred.min(0) * self.units - 1).astype(np.float32)
        self.highest = (centred.max(0) * self.units + 1).astype(np.float32)

        # If not every bin can have a step, only texts and gaps do, because no line stands for them.
        worth = shares * (1 - shares) * (n_rows * shares >= LEAST_ROWS) * is_read[:, None]
        budget = min(MOST_STEPS, n_rows // ROWS_PER_STEP)
        if np.count_nonzero(worth) > budget:
            n_ranges = np.array([column.n_ranges for column in bins.columns[:n_columns]])
            worth *= np.arange(bins.count) >= n_ranges[:, None]
        chosen = np.argsort(-worth, axis=None)[: min(budget, np.count_nonzero(worth))]
        self.step_columns, self.step_bins = np.unravel_index(np.sort(chosen), shares.shape)
        self.owners = np.append(np.arange(n_columns), self.step_columns)
        """The column of each term."""

    def lines(self, table: Array, columns: Array | slice = slice(None)) -> Array:
        """Returns the standardised numbers, which are not yet clipped to their usual range."""
        table = table[:, columns]
        centred = np.where(are_numbers(table), table - self.centres[columns], 0).clip(-1e15, 1e15)
        return centred.astype(np.float32, copy=False) * self.units[columns]

    def predicted(self, ridge: "Ridge", table: Array, columns: Array | None = None) -> Array:
        """Returns ``ridge(self(table))`` without forming the terms: each column's steps are one
        lookup. With ``columns``, the other columns' terms count as 0."""
        n_columns = table.shape[1]
        columns = np.arange(n_columns) if columns is None else columns
        lines = self.lines(table, columns).clip(self.lowest[columns], self.highest[columns])
        predicted = lines @ ridge.slopes[columns] + ridge.intercepts.astype(float)
        steps = np.zeros((n_columns, self.bins.count, ridge.slopes.shape[1]), np.float32)
        steps[self.step_columns, self.step_bins] = STEP_HEIGHT * ridge.slopes[n_columns:]
        for j in np.intersect1d(columns, self.step_columns):
            predicted += steps[j].take(self.bins.columns[j](table[:, j]), 0)
        return predicted

    def __call__(self, table: Array) -> Array:
        """Returns (rows, terms)."""
        codes = {j: self.bins.columns[j](table[:, j]) for j in set(self.step_columns.tolist())}
        steps = np.array([codes[j] == b for j, b in zip(self.step_columns, self.step_bins)], bool)
        lines = self.lines(table).clip(self.lowest, self.highest)
        return np.hstack([lines, np.float32(STEP_HEIGHT) * steps.reshape(-1, len(table)).T])


@dataclass(frozen=True)
class Ridge:
    """Ridge regression, whose penalty is chosen by leaving out one row at a time (Allen, 1974).

    It gives the fit of scikit-learn's RidgeCV, in about a tenth of the time.
    """

    slopes: Array
    intercepts: Array
    left_out: Array
    """Each fitted row's prediction from all the other rows."""

    @classmethod
    def fitted(cls, terms: Array, targets: Array) -> "Ridge":
        n_rows = len(terms)
        term_means = terms.mean(0)
        target_means = targets.mean(0)
        terms = terms - term_means
        targets = (targets - target_means).astype(np.float32)

        # On the principal axes, each penalty only rescales the coefficients.
        variances, axes = np.linalg.eigh((terms.T @ terms).astype(float))
        turned = terms @ axes.astype(np.float32)
        sums = turned.T @ targets
        gains = (1 / (variances.clip(0)[:, None] + n_rows * RIDGES)).astype(np.float32)
        leverages = turned**2 @ gains + 1 / n_rows

        def left_out_errors(i: int) -> Array:
            errors = targets - turned @ (gains[:, i, None] * sums)
            return errors / (1 - leverages[:, i, None]).clip(1e-3)

        best = int(np.argmin([np.square(left_out_errors(i)).sum() for i in range(len(RIDGES))]))
        slopes = (axes @ (gains[:, best, None] * sums)).astype(np.float32)
        left_out = target_means + targets - left_out_errors(best)
        return cls(slopes, target_means - term_means @ slopes, left_out)

    def __call__(self, terms: Array) -> Array:
        return terms @ self.slopes + self.intercepts
