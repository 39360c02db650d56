"""Figures of two classes that depend on the order of the scores: ROC AUC, average precision, and
the best threshold."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._core.arrays import Array
from ..._data.predictive import Predictive
from ..._data.rows import Rows
from ...kernels._lazy import Lazy, stored, sweep

# An influence function has this many steps for each class. They add only a second-order error.
STEPS = 24


@dataclass(frozen=True, eq=False)
class Area:
    """An area under a curve. As the g of a quantity, it gives its influence function, so that it
    can be corrected and given an error as any mean can."""

    value: float
    knots: Array
    rises: Array
    """(2, knots): how each class's influence rises where the second class's score passes a knot."""

    def __call__(self, rows: Rows, support: Lazy | None) -> Lazy:
        scores = rows.total()[np.ones(len(self.knots), int)]
        return self.rises @ scores.at_least(scores.affine(0.0, self.knots))


class Curves:
    """Each class's share of the rows at each distinct score, in rising order."""

    def __init__(self, predictive: Predictive) -> None:
        rows = predictive.rows
        scores, chances = sweep(stored(rows.total()[1:]), stored(predictive.weights))
        self.scores, codes = np.unique(scores[0], return_inverse=True)
        sums = np.array([np.bincount(codes, of_class * rows.mass) for of_class in chances])
        self.mass = sums / rows.mass.sum() + 1e-300
        self.shares = self.mass.sum(1, keepdims=True)
        self.ranks = (self.mass.cumsum(1) - self.mass / 2) / self.shares
        """The share of each class that scores lower, with half of the ties."""
        self.flagged = self.mass[:, ::-1].cumsum(1)[:, ::-1]
        """Each class's mass at or above the score."""

    def _in_steps(self, value: float, influence: Array) -> Area:
        # These levels are dense in the tails, where the influence changes most.
        levels = np.sin(np.linspace(0, np.pi / 2, STEPS, endpoint=False)) ** 2
        starts = np.unique([np.searchsorted(ranks, levels) for ranks in self.ranks])
        starts = np.unique(starts.clip(max=len(self.scores) - 1))
        sums = np.add.reduceat(self.mass * influence, starts, 1)
        heights = sums / np.add.reduceat(self.mass, starts, 1)
        knots = np.append(-np.inf, self.scores[starts[1:]])
        return Area(value, knots, np.diff(heights, prepend=0))

    @cached_property
    def roc(self) -> Area:
        """A row's influence is (its chance to be ranked rightly against a row of the other class -
        the area) / its class's share."""
        wins = np.array([1 - self.ranks[1], self.ranks[0]])
        area = float(self.mass[1] @ wins[1] / self.shares[1, 0])
        return self._in_steps(area, (wins - area) / self.shares.clip(1e-12))

    @cached_property
    def average_precision(self) -> Area:
        """The mean, over the second class's rows, of the precision from their score up. A row moves
        the precision at every score that it reaches, and a positive row also adds its own."""
        flagged = self.flagged.sum(0)
        positives = max(self.shares[1, 0], 1e-12)
        precision = self.flagged[1] / flagged
        area = float(self.mass[1] @ precision / positives)
        leverage = self.mass[1] / flagged
        of_negative = -(leverage * precision).cumsum()
        of_positive = (leverage * (1 - precision)).cumsum() + precision - area
        return self._in_steps(area, np.array([of_negative, of_positive]) / positives)

    def best_thresholds(self, costs: Array | None) -> dict[str, float]:
        """Returns, for each metric, the second class's probability from which to predict it."""
        false_alarms, hits = np.pad(self.flagged, ((0, 0), (0, 1)))
        gains = {
            "accuracy": hits - false_alarms,
            "f1": hits / (hits + false_alarms + self.shares[1, 0]),
        }
        if costs is not None:
            saved = hits * (costs[1, 0] - costs[1, 1])
            gains["cost"] = saved - false_alarms * (costs[0, 1] - costs[0, 0])
        # The two scores sum to 0, so the second is half the log odds.
        chances = np.concatenate([[0], (1 + np.tanh(self.scores.astype(float))) / 2, [1]])
        between = (chances[1:] + chances[:-1]) / 2
        return {name: float(between[gain.argmax()]) for name, gain in gains.items()}


def curves_of(predictive: Predictive) -> Curves:
    """Returns the same curves each time, because a fit knows a swept area by its identity."""
    if "_curves" not in vars(predictive):
        vars(predictive)["_curves"] = Curves(predictive)
    curves: Curves = vars(predictive)["_curves"]
    return curves
