"""Figures of two classes that depend on the order of the scores: ROC AUC, average precision, and
the best threshold."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._data.rows import Rows
from ..._core.arrays import Array
from ...kernels._lazy import Lazy, stored, sweep

STEPS = 24  # for each class; the influence function's steps only add a second-order error


@dataclass(frozen=True, eq=False)
class Area:
    """An area under a posterior. Called on any rows, it gives its influence function, in steps, so
    that it can be corrected and given an error as any mean can."""

    value: float
    knots: Array
    rises: Array
    """(2, knots): of each class's influence, where the second class's score reaches a knot."""

    def __call__(self, rows: Rows) -> Lazy:
        margins = rows.total()[np.ones(len(self.knots), int)]
        return self.rises @ margins.at_least(margins.affine(0.0, self.knots))


class Curves:
    """Each class's mass at each distinct score, in rising order."""

    def __init__(self, rows: Rows, posterior: Lazy) -> None:
        margins, q = sweep(stored(rows.total()[1:]), stored(posterior))
        self.margins, codes = np.unique(margins[0], return_inverse=True)
        self.mass = (
            np.array([np.bincount(codes, x * rows.mass) for x in q]) / rows.mass.sum() + 1e-300
        )
        self.shares = self.mass.sum(1, keepdims=True)
        self.below = (self.mass.cumsum(1) - self.mass / 2) / self.shares
        self.above = self.mass[:, ::-1].cumsum(1)[:, ::-1]
        """With the score itself."""

    def _in_steps(self, value: float, influence: Array) -> Area:
        levels = np.sin(np.linspace(0, np.pi / 2, STEPS, endpoint=False)) ** 2  # dense in the tails
        starts = np.unique([np.searchsorted(x, levels).clip(max=len(x) - 1) for x in self.below])
        heights = np.add.reduceat(self.mass * influence, starts, 1) / np.add.reduceat(
            self.mass, starts, 1
        )
        return Area(
            value, np.append(-np.inf, self.margins[starts[1:]]), np.diff(heights, prepend=0)
        )

    @cached_property
    def roc(self) -> Area:
        """Its influence is (the chance to outrank a row of the other class - area) / share."""
        wins = np.array([1 - self.below[1], self.below[0]])
        area = float(self.mass[1] @ wins[1] / self.shares[1, 0])
        return self._in_steps(area, (wins - area) / self.shares.clip(1e-12))

    @cached_property
    def average_precision(self) -> Area:
        """The mean, over the second class's rows, of the precision from their score up. A row moves
        the precision at every score that it reaches, and if positive adds its own."""
        flagged, share = self.above.sum(0), max(self.shares[1, 0], 1e-12)
        precision, weights = self.above[1] / flagged, self.mass[1] / flagged
        area = float(self.mass[1] @ precision / share)
        through = [
            -(weights * precision).cumsum(),
            (weights * (1 - precision)).cumsum() + precision - area,
        ]
        return self._in_steps(area, np.array(through) / share)

    def best_thresholds(self, costs: Array | None) -> dict[str, float]:
        """The second class's probability from which predicting it is best, for each metric."""
        false, hits = np.pad(self.above, ((0, 0), (0, 1)))
        gains = {"accuracy": hits - false, "f1": hits / (hits + false + self.shares[1, 0])}
        if costs is not None:
            gains["cost"] = hits * (costs[1, 0] - costs[1, 1]) - false * (costs[0, 1] - costs[0, 0])
        chances = (1 + np.tanh(self.margins.astype(float))) / 2  # as the two scores sum to 0
        between = np.concatenate(
            [chances[:1] / 2, (chances[1:] + chances[:-1]) / 2, (1 + chances[-1:]) / 2]
        )
        return {name: float(between[each.argmax()]) for name, each in gains.items()}
