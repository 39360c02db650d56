"""The classes' shares in a window of a log that moves with the seasons.

When the predicted shares move, the true ones may follow or stay: a model's confidence assumes that
they follow, and COT (Lu et al., 2023) that they stay. The reference's blocks show which holds for
this log. So the true shares are taken to be

    usual + slope x move / sqrt(1 + |move|^2 / (REACH^2 x the blocks' mean |move|^2)),

where the move is that of the predicted shares, and the slope is that of the true shares' moves on
the predicted ones over the blocks. A move far beyond any that the blocks show counts for less.
"""

from dataclasses import dataclass

import numpy as np

from ..._core.arrays import Array
from ..._data.rows import Rows
from ..._shift.baseline import Baseline
from ..._shift.history import History
from ..._targets.classes.scoring import Tilt

# A few blocks give a rough slope, so it is shrunk to this value with this standard deviation. They
# and the reach were chosen on the logs that bench/logs.py tunes on.
PRIOR_SLOPE = 0.3
PRIOR_SPREAD = 0.3
REACH = 3
MEMORY = 0.9  # A block counts this much less in the usual shares with each later window.
LEAST_SHARE = 0.01  # A class keeps at least this part of its usual share.


@dataclass(frozen=True)
class Seasons:
    predicted: Array
    usual: Array
    """The true shares that go with those predicted ones."""
    slope: float
    mean_square: float
    """Of the predicted shares' move in a block."""

    @classmethod
    def fitted(cls, baseline: Baseline, history: History, n_blocks: int) -> "Seasons":
        """The healthy labelled windows count as later blocks. Once there are any, the usual shares
        are those of the latest blocks."""
        shares = baseline.rows.derived(
            (_of_blocks, n_blocks), lambda: _of_blocks(baseline, n_blocks)
        )
        checked = [each for each in history.checked if not each.broken]
        ages = np.arange(len(shares), 0, -1) * max(1, n_blocks // len(shares)) + history.n_windows
        ages = np.append(ages, [history.n_windows - each.window for each in checked])
        shares = [*shares, *(_shares(each.rows, each.beliefs) for each in checked)]
        predicted, true = np.swapaxes(shares, 0, 1)
        moves = predicted - predicted.mean(0)
        true_moves = true - true.mean(0)

        squares = np.vdot(moves, moves) + 1e-12
        products = np.vdot(moves, true_moves)
        left = true_moves - products / squares * moves
        noise = np.vdot(left, left) / max(1, len(moves) - 2) + 1e-12
        prior = noise / PRIOR_SPREAD**2
        slope = float(np.clip((products + prior * PRIOR_SLOPE) / (squares + prior), 0, 1))
        mean_square = squares / max(1, len(moves) - 1)
        if not checked:
            return cls(baseline.shares, baseline.shares, slope, mean_square)
        weights = MEMORY ** (ages - ages.min())
        usual = np.average(true, 0, weights) + LEAST_SHARE * baseline.shares
        return cls(np.average(predicted, 0, weights), usual / usual.sum(), slope, mean_square)

    def tilt(self, chances: Array) -> Tilt:
        """Returns the tilt that gives a window's classes the shares that they are taken to have."""
        move = chances.mean(0) - self.predicted
        damping = np.sqrt(1 + move @ move / (REACH**2 * self.mean_square))
        shares = np.maximum(self.usual + self.slope * move / damping, LEAST_SHARE * self.usual)
        return Tilt.towards(chances, shares / shares.sum())


def _of_blocks(baseline: Baseline, n_blocks: int) -> list[Array]:
    rows = baseline.rows.without_features()
    blocks = baseline.blocks.positions(n_blocks)
    return [_shares(rows.take(block), baseline.beliefs[block]) for block in blocks]


def _shares(rows: Rows, chances: Array) -> Array:
    """Returns the classes' predicted shares and their true ones."""
    weights = (rows.mass + 1e-300) / (rows.mass + 1e-300).sum()
    return np.array([weights @ chances, np.bincount(rows.labels, weights, rows.width)])
