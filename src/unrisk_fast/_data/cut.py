"""The thresholds that would give a column of logged decisions."""

from typing import NamedTuple

# Scores are held as float32, so a probability comes back this much off, relative to its size.
ROUNDING = 2e-6
MOST_DECIMALS = 12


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
