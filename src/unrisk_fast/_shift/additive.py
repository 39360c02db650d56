"""Additive models of a table: a line for each column, and a step for each of its bins."""

from dataclasses import dataclass

import numpy as np

from .._core.arrays import Array
from .._data.features import are_numbers
from ..kernels._tables import additive, padded_pieces
from .bins import Bins
from .ridge import Ridge

MOST_STEPS = 700  # The work grows as the square of the number of terms.
ROWS_PER_STEP = 8
LEAST_ROWS = 3  # A bin with fewer rows gets no step.
STEP_HEIGHT = 0.3  # Lines have a spread of 1, so the ridge prefers them to steps of this height.


@dataclass(frozen=True, eq=False)
class Additive:
    """A fitted model, laid out for the kernel."""

    bins: Bins
    lines: Array
    pieces: Array
    intercepts: Array

    def __call__(self, table: Array, codes: Array | None = None) -> Array:
        """``codes`` saves binning the table again."""
        codes = self.bins(table) if codes is None else codes
        sums = additive(table, codes, self.lines, self.pieces)
        return sums[:, : len(self.intercepts)] + self.intercepts

    def of_columns(self, columns: list[int]) -> "Additive":
        """Returns those columns' part, as a model of a table that has only them."""
        bins = self.bins.of_columns(columns)
        return Additive(bins, self.lines[columns], self.pieces[columns], 0 * self.intercepts)


class AdditiveTerms:
    """Turns a table into the terms of a regression. On a column's line, gaps and texts stand at the
    mean of its numbers, and the numbers are clipped one standard deviation past their range."""

    def __init__(self, table: Array, bins: Bins, shares: Array) -> None:
        n_rows, n_columns = table.shape
        self.bins = bins
        is_number = are_numbers(table)
        counts = np.maximum(is_number.sum(0), 1)
        self.centres = (np.where(is_number, table, 0).sum(0, float) / counts).astype(np.float32)
        centred = np.where(is_number, table - self.centres, 0)
        spreads = np.sqrt(np.einsum("ij,ij->j", centred, centred, dtype=float) / counts)
        units = np.divide(1, spreads, out=np.zeros(n_columns), where=spreads > 1e-30)
        self.units = units.astype(np.float32)
        self.lowest = (centred.min(0) * self.units - 1).astype(np.float32)
        self.highest = (centred.max(0) * self.units + 1).astype(np.float32)

        # If not every bin can have a step, only texts and gaps do, because no line stands for them.
        self._is_range = np.arange(bins.count) < bins.n_ranges[:, None]
        worth = shares * (1 - shares) * (n_rows * shares >= LEAST_ROWS)
        budget = min(MOST_STEPS, n_rows // ROWS_PER_STEP)
        if np.count_nonzero(worth) > budget:
            worth *= ~self._is_range
        chosen = np.argsort(-worth, axis=None)[: min(budget, np.count_nonzero(worth))]
        self.step_columns, self.step_bins = np.unravel_index(np.sort(chosen), shares.shape)
        self.owners = np.append(np.arange(n_columns), self.step_columns)
        """The column of each term."""

    def lines(self, table: Array) -> Array:
        """Returns the standardised numbers, which are not yet clipped to their usual range."""
        centred = np.where(are_numbers(table), table - self.centres, 0).clip(-1e15, 1e15)
        return centred.astype(np.float32, copy=False) * self.units

    def __call__(self, table: Array) -> Array:
        """Returns (rows, terms)."""
        n_columns = table.shape[1]
        terms = np.empty((len(self.owners), len(table)), np.float32)
        terms[:n_columns] = self.lines(table).clip(self.lowest, self.highest).T
        is_in_bin = self.bins(table)[self.step_columns] == self.step_bins[:, None].astype(np.uint8)
        np.multiply(is_in_bin, np.float32(STEP_HEIGHT), out=terms[n_columns:])
        return terms.T

    def model(self, ridge: Ridge) -> Additive:
        """Returns the regression as a model that needs no terms: a column's part is one lookup."""
        n_columns = len(self.centres)
        slopes = self._is_range[:, :, None] * ridge.slopes[:n_columns, None]
        steps = np.zeros_like(slopes)
        steps[self.step_columns, self.step_bins] = STEP_HEIGHT * ridge.slopes[n_columns:]
        lines = np.array([self.centres, self.units, self.lowest, self.highest], float).T.copy()
        return Additive(self.bins, lines, padded_pieces(steps, slopes), ridge.intercepts)
