"""The straight line that corrects predicted values."""

from dataclasses import dataclass

import numpy as np

from ..._core.arrays import Array


@dataclass(frozen=True)
class Line:
    """x + shift + slope (x - middle)"""

    middle: float
    shift: float
    slope: float

    @classmethod
    def fitted(cls, x: Array, y: Array, weights: Array, sureness: float) -> "Line":
        """Each least-squares coefficient is shrunk by t² / (t² + sureness²), where t is its size in
        standard errors (White, 1980). So half of it is kept at t = ``sureness``."""
        shares = weights / weights.sum()
        middle = shares @ x
        centred = x - middle
        residuals = y - x
        spread = shares @ centred**2 + 1e-300
        shift = shares @ residuals
        slope = shares @ (centred * (residuals - shift)) / spread
        misses = shares * (residuals - shift - slope * centred)

        def shrunk(value: float, influence: Array) -> float:
            noise = sureness**2 * (influence @ influence)
            return float(value * (value**2 / (value**2 + noise + 1e-300)))

        return cls(float(middle), shrunk(shift, misses), shrunk(slope, misses * centred / spread))

    def __call__(self, x: Array) -> Array:
        return np.asarray(x + self.shift + self.slope * (x - self.middle))
