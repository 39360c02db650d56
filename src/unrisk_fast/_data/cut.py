"""Columns that were cut from a model's predictions, as decisions and bands of risk are."""

from typing import NamedTuple

import numpy as np

from .._core.arrays import Array

# Scores are held as float32, so a probability comes back this much off, relative to its size.
ROUNDING = 2e-6
MOST_DECIMALS = 12
# The density at a cut is judged from this share of the rows on each side, or at least so many.
NEAR_SHARE = 0.025
NEAR_ROWS = 25
THINNER = 2  # Between two clusters, the rows lie over this many times as far apart as beside them.


class Cut(NamedTuple):
    """Any threshold above ``low``, and up to ``high``, gives those decisions."""

    low: float
    high: float
    names_classes: bool = False
    """Whether the decisions are spelt as the classes, which shows that they are predictions."""
    may_be_input: bool = False
    """Whether a strong input of the model could split the scores in this way too."""

    def __bool__(self) -> bool:
        return self.low < self.high

    def allows(self, threshold: float) -> bool:
        return self.low < threshold / (1 + ROUNDING) <= self.high

    def within(self, other: "Cut") -> "Cut":
        """Returns the thresholds that both allow."""
        return self._replace(low=max(self.low, other.low), high=min(self.high, other.high))

    def roundest(self) -> float:
        """People choose round thresholds, so this is the one with the fewest decimals."""
        middle = (self.low + self.high) / 2
        rounded = (round(middle, decimals) for decimals in range(1, MOST_DECIMALS))
        return next((value for value in rounded if self.allows(value) and value < 1), middle)


NO_CUT = Cut(1, 0)


def are_clusters(values: Array, codes: Array) -> bool:
    """Whether the values thin out between two neighbours among the groups that ``codes`` number
    from 0. A strong input splits the predictions so, while a cut goes through the thick of them."""
    counts = np.bincount(codes)
    counts = counts[np.argsort(np.bincount(codes, values) / counts)]
    ordered = np.sort(values)
    steps = np.diff(np.unique(ordered))
    step = np.median(steps) if len(steps) > 1 else 0  # Rounded values are so far apart at least.
    for edge, below, above in zip(counts.cumsum(), counts, counts[1:]):
        k = min(max(NEAR_ROWS, int(NEAR_SHARE * len(values))), below // 2, above // 2)
        if not k:
            continue
        around = ordered[edge - 2 * k : edge + 2 * k]
        inner = around[3 * k - 1] - around[k]
        outer = np.ptp(around) - inner
        if inner > THINNER * (outer + step):
            return True
    return False
