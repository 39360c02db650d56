"""The area under the ROC curve of two classes, as a mean over rows."""

from dataclasses import dataclass

import numpy as np

from .._check.rows import Rows
from .._core.arrays import Array
from ..kernels._lazy import Lazy, stored, sweep

STEPS = 24  # for each class; the influence function's steps only add a second-order error


@dataclass(frozen=True, eq=False)
class Ranking:
    """The area under a posterior on some rows. Called on any rows, it gives that area's influence
    function, (the chance to outrank a row of the other class - area) / share, in steps."""

    area: float
    knots: Array
    rises: Array
    """(2, knots): of each class's influence, where the second class's score reaches a knot."""

    @classmethod
    def of(cls, rows: Rows, posterior: Lazy) -> "Ranking":
        margins, q = sweep(stored(rows.total()[1:]), stored(posterior))
        values, codes = np.unique(margins[0], return_inverse=True)
        mass = np.array([np.bincount(codes, x * rows.mass) for x in q]) / rows.mass.sum() + 1e-300
        shares = mass.sum(1, keepdims=True)
        below = (mass.cumsum(1) - mass / 2) / shares
        wins = np.array([1 - below[1], below[0]])
        area = float(mass[1] @ wins[1] / shares[1, 0])
        levels = np.sin(np.linspace(0, np.pi / 2, STEPS, endpoint=False)) ** 2  # dense in the tails
        starts = np.unique([np.searchsorted(x, levels).clip(max=len(values) - 1) for x in below])
        heights = np.add.reduceat(mass * wins, starts, 1) / np.add.reduceat(mass, starts, 1)
        knots = np.append(-np.inf, values[starts[1:]])
        return cls(area, knots, np.diff((heights - area) / shares.clip(1e-12), prepend=0))

    def __call__(self, rows: Rows) -> Lazy:
        margins = rows.total()[np.ones(len(self.knots), int)]
        return self.rises @ margins.at_least(margins.affine(0.0, self.knots))
