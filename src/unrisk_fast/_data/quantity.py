"""The one question put to every estimator: the mean of g(row, y) at the unseen outcome y (M1)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Array
from ..kernels._lazy import Lazy
from .rows import Rows


class Quantity(NamedTuple):
    g: Callable[[Rows, Lazy | None], Lazy]
    """Takes rows and a `Predictive`'s support, and gives a value at each point of the support."""
    by_outcome: bool = False
    """Whether there is a mean for each of a fixed set of outcomes c. It is then the mean of
    ``g[c] * (y == c) + plus[c]``."""
    plus: Callable[[Rows], Lazy] | None = None
    is_loss: bool = False
    """Whether g is unbounded, so that its mean weighs the tails."""

    def shaped(self, values: Array) -> Any:
        """Returns an array for a quantity by outcome, and a number for any other."""
        return values if self.by_outcome else values[0]


def unstacked(quantities: list[Quantity], values: Array) -> list[Array]:
    """Returns each quantity's part of the values of `Predictive.stacked_terms`."""
    by_outcome = np.array([quantity.by_outcome for quantity in quantities])
    n_outcomes = (len(values) - (~by_outcome).sum()) // max(1, by_outcome.sum())
    return np.split(values, np.where(by_outcome, n_outcomes, 1).cumsum()[:-1])
