"""Additive regressions on a table: a line for each column, and a step for each of its bins."""

from dataclasses import dataclass

import numpy as np

from .._core.arrays import Array
from .._data.features import are_numbers
from .bins import Bins

MOST_TERMS = 700  # beyond the lines; the work grows as their square
ROWS_PER_TERM = 8
STEP = 0.3  # a step's size beside a line's unit spread, so that the ridge prefers lines
RIDGES = 10.0 ** np.arange(-6, 1.1, 0.5)  # for each row


class Design:
    """Gaps and text stand at the mean of the numbers, which are clipped just past their range."""

    def __init__(self, table: Array, bins: Bins, shares: Array) -> None:
        self.bins, (n, d) = bins, table.shape
        real = are_numbers(table)
        counts, numbers = np.maximum(real.sum(0), 1), np.where(real, table, 0)
        self.centres = (numbers.sum(0, float) / counts).astype(np.float32)
        numbers = np.where(real, table - self.centres, 0)
        spreads = np.sqrt(np.einsum("ij,ij->j", numbers, numbers, dtype=float) / counts)
        self.units = np.divide(1, spreads, out=np.zeros(d), where=spreads > 1e-30).astype(
            np.float32
        )
        self.ends = numbers.min(0) * self.units - 1, numbers.max(0) * self.units + 1
        # Bins of text and gaps come first, as no line can stand for them.
        lasts = np.array([column.n_ranges - 1 for column in bins.columns[:d]])
        worded = np.arange(bins.count) > lasts[:, None]
        worth = shares * (1 - shares) * (n * shares >= 3)
        budget = min(MOST_TERMS, n // ROWS_PER_TERM)
        worth = worth * (worded | (np.count_nonzero(worth) <= budget))
        chosen = np.argsort(-worth, axis=None)[: min(budget, np.count_nonzero(worth))]
        self.stepped, self.steps = np.unravel_index(np.sort(chosen), shares.shape)
        self.owners = np.append(np.arange(d), self.stepped)
        """Each term's column."""

    def lines(self, table: Array) -> Array:
        return np.where(are_numbers(table), table - self.centres, 0).clip(-1e15, 1e15) * self.units

    def __call__(self, table: Array) -> Array:
        """(rows, terms)"""
        binned = {j: self.bins.columns[j](table[:, j]) for j in set(self.stepped.tolist())}
        steps = np.array([binned[j] == step for j, step in zip(self.stepped, self.steps)], bool)
        lines = self.lines(table).clip(*self.ends)
        return np.hstack([lines, np.float32(STEP) * steps.reshape(-1, len(table)).T])


@dataclass(frozen=True)
class Ridge:
    slopes: Array
    intercepts: Array
    left_out: Array
    """Each fitted row's prediction from all the others (Allen, 1974), which chose the ridge."""

    @classmethod
    def fitted(cls, terms: Array, targets: Array) -> "Ridge":
        n, centres, level = len(terms), terms.mean(0), targets.mean(0)
        terms, targets = terms - centres, (targets - level).astype(np.float32)
        values, vectors = np.linalg.eigh((terms.T @ terms).astype(float))
        turned = terms @ vectors.astype(np.float32)
        sums, best = turned.T @ targets, None
        gains = (1 / (values.clip(0)[:, None] + n * RIDGES)).astype(np.float32)
        for gain, leverage in zip(gains.T, (turned**2 @ gains).T + 1 / n):
            errors = (targets - turned @ (gain[:, None] * sums)) / (1 - leverage).clip(1e-3)[
                :, None
            ]
            if best is None or np.vdot(errors, errors) < np.vdot(best[1], best[1]):
                best = gain, errors
        assert best
        slopes = (vectors @ (best[0][:, None] * sums)).astype(np.float32)
        return cls(slopes, level - centres @ slopes, level + targets - best[1])

    def __call__(self, terms: Array) -> Array:
        return terms @ self.slopes + self.intercepts
