"""A mean with its error, and the interval that follows from it."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.numerics import critical
from .quantity import Quantity, unstacked


@dataclass(frozen=True)
class Estimate:
    """A value and its confidence interval.

    Examples
    --------
    >>> print(ur.Estimate(0.9, 0.85, 0.95))
    0.900 [0.850, 0.950]
    """

    value: float
    low: float
    high: float

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        width = self.high - self.low or 1
        digits = int(np.clip(np.ceil(-np.log10(width)) + 1, 3, 9))
        if width >= 10:  # Prices and demands would otherwise show many digits of noise.
            digits = int(width < 100)
        form = f".{digits}f" if abs(self.value) < 1e12 else ".4g"
        return f"{self.value:{form}} [{self.low:{form}}, {self.high:{form}}]"


class Mean(NamedTuple):
    """A fit's answer. For a quantity by outcome, the fields are arrays."""

    value: Any
    error: Any
    """The standard error."""
    n_rows: int
    """The rows that it rests on."""
    effective_rows: Any
    """As many independent rows would tell as much."""
    freedom: float = np.inf
    """The degrees of freedom of ``error``, where that is itself measured on a few replicates."""
    sharper: float | None = None
    """A value that needs more assumptions, to be shown if it lies inside the interval."""
    allowance: tuple[Any, ...] = (0.0, 0.0)
    """The small-sample allowance: how far down and up the value would move if the labels had shown
    one more row on which the estimate is wrong. Without labels it spans a bias of known sign."""

    def of_outcome(self, outcome: int) -> "Mean":
        """Returns one of the means of a quantity by outcome."""

        def pick(values: Any) -> Any:
            return np.broadcast_to(values, len(self.value))[outcome]

        return self._replace(
            value=pick(self.value),
            error=pick(self.error),
            effective_rows=pick(self.effective_rows),
            allowance=tuple(map(pick, self.allowance)),
        )

    def interval(self, level: float, least: float = 0, most: float = 1) -> Estimate:
        """Returns value +- t error, inside the possible range.

        A bounded quantity keeps Wilson's margin of t^2 / rows, because rows without an error do
        not show that there are none. With an allowance, each end is that of a score interval whose
        variance grows by the allowance for each unit of distance from the value.
        """
        t = critical((1 - level) / 2, self.freedom)
        margin = t * t / self.effective_rows * (most - least) if most < np.inf else 0
        half_width = math.hypot(t * self.error, margin)
        reaches = [t * t * allowance / 2 for allowance in self.allowance]
        down, up = (math.hypot(half_width, reach) + reach for reach in reaches)

        value = min(max(self.value, least), most)
        low = max(least, value - down)
        high = min(most, value + up)
        if self.sharper is not None and low <= self.sharper <= high:
            value = self.sharper
        return Estimate(float(value), float(low), float(high))


def as_means(
    quantities: list[Quantity], values: Array, errors: Array, n_rows: int, effective_rows: float
) -> list[Mean]:
    """Splits the values and errors of `Predictive.stacked_terms` by quantity."""
    parts = zip(quantities, unstacked(quantities, values), unstacked(quantities, errors))
    return [
        Mean(quantity.shaped(value), quantity.shaped(error), n_rows, effective_rows)
        for quantity, value, error in parts
    ]
