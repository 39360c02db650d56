"""What a row's true value is worth to a metric: the spread of the row's term over its possible
values. This is Neyman's allocation, with a floor in case the distributions are wrong."""

from dataclasses import dataclass

import numpy as np

from ..._core.arrays import Array
from ..._data.predictive import Predictive
from ..allocation import mixed
from .errors import RELATIVE_ERROR, predictions_of
from .metrics import ValueMetric
from .target import Values


@dataclass(frozen=True)
class ValueGoal:
    """The metric that a plan's labels should tell most about."""

    metric: ValueMetric
    target: Values

    positive = None
    costs = None

    def priorities(self, believed: Predictive, is_claimed: bool) -> tuple[Array, Array]:
        """Returns each row's priority, and the key by which the rows are stratified."""
        mass = believed.rows.mass
        quantity = self.metric.quantity
        if is_claimed:
            predictions = predictions_of(believed.rows)
            spreads = np.ones(len(mass)) if quantity == RELATIVE_ERROR else _guessed(predictions)
            return mixed(mass, spreads), predictions
        variances = believed.variance(quantity, believed.values(quantity))
        return mixed(mass, variances.sqrt().values()[0]), believed.terms(quantity).values()[0]


def _guessed(predictions: Array) -> Array:
    """Nothing shows the errors' sizes yet. Large amounts mostly have errors in proportion, but
    small ones need not have small errors."""
    return np.maximum(np.abs(predictions), np.median(np.abs(predictions)))
