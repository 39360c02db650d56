"""What a row's label is worth to a metric: the spread of its influence over the row's classes
(Neyman's allocation, as in Zrnic and Candes, 2024), with a floor in case the guide is wrong."""

from dataclasses import dataclass

import numpy as np

from ..._data.rows import Rows
from ..._core.arrays import Array
from ..._core.numerics import softmax
from ..._data.quantity import RATIOS

# The shares of the labels below were set on the sets that bench/labels.py tunes on.
UNIFORM = 0.2  # go to all rows alike, so that no label stands for more than five times its share
BY_PREDICTION = 0.1  # go to each predicted class alike
# For a class's ratios, these go to the rows predicted to be it, whose false alarms decide them; and
# by the guide's own word, since softened chances would scatter them over a rare class's many
# others.
FLAGGED, UNSOFTENED = 0.35, 0.3


@dataclass(frozen=True)
class Goal:
    metric: str
    positive: int
    """The class of a precision, recall or F1."""
    costs: Array | None

    def influence(self, rows: Rows, chances: Array) -> Array:
        """(rows, classes): on the metric, if each class were the true one, up to a factor."""
        credit = rows.credit().values().T.astype(float)
        if self.metric == "risk":
            return rows.loss().values().T.astype(float)
        if self.metric not in RATIOS:
            return credit if self.costs is None else credit @ self.costs.T
        (of_true, of_predicted), c = RATIOS[self.metric], self.positive
        below = rows.mass @ (of_true * chances[:, c] + of_predicted * credit[:, c])
        value = rows.mass @ (chances[:, c] * credit[:, c]) / (below + 1e-300)
        found = np.repeat(-value * of_predicted * credit[:, c, None], rows.n_classes, axis=1)
        found[:, c] += credit[:, c] - value * of_true
        return found

    def priorities(self, rows: Rows, chances: Array, temperature: float) -> tuple[Array, Array]:
        """Each row's priority, and its expected influence. ``temperature`` softens the chances."""
        softened = softmax(np.log(chances + 1e-30) / temperature, 1)
        (spreads, expected), credit = self._spreads(rows, softened), rows.credit().values().T
        if self.metric in RATIOS:
            own = self._spreads(rows, chances)[0]
            more = [(FLAGGED, credit[:, self.positive]), (UNSOFTENED, own)]
        else:
            shares = rows.mass @ credit
            more = [(BY_PREDICTION, credit @ ((shares > 0) / (shares + 1e-30)))]
        return mixed(rows.mass, spreads, *more), expected

    def _spreads(self, rows: Rows, chances: Array) -> tuple[Array, Array]:
        influence = self.influence(rows, chances)
        expected = (chances * influence).sum(1)
        return np.sqrt((chances * (influence - expected[:, None]) ** 2).sum(1)), expected


def mixed(mass: Array, spreads: Array, *more: tuple[float, Array]) -> Array:
    """Each part gets its share of the labels, and the spreads what is left."""
    parts = [
        (1 - UNIFORM - sum(share for share, _ in more), spreads),
        (UNIFORM, np.ones(len(mass))),
        *more,
    ]
    return mass * np.sum([share * x / (mass @ x + 1e-300) for share, x in parts], axis=0)
