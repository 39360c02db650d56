"""What a row's label is worth to a metric: the spread of the row's influence over its classes.

This is Neyman's allocation, as in Zrnic and Candes (2024), with a floor in case the class
probabilities are wrong. The shares of the labels below were set on the sets that bench/labels.py
tunes on.
"""

from dataclasses import dataclass

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import softmax
from ..._data.predictive import Predictive
from ..._data.rows import Rows
from ..allocation import mixed
from .metrics import ClassMetric
from .scores import credit
from .target import Classes

# This share goes to each predicted class alike.
BY_PREDICTION = 0.1
# For one class's ratio, this share goes to the rows that are predicted to be of it, because their
# false alarms decide the ratio.
FLAGGED = 0.35
# And this share goes by the probabilities as they are, because softened ones would scatter the
# labels over the many rows that are not of a rare class.
UNSOFTENED = 0.3
# These soften the working model's probabilities. Models are mostly too sure of themselves, and a
# plan loses less by too much uncertainty than by too little.
CLAIMED_TEMPERATURE = 2.0  # This is for a model's own probabilities, which nothing has calibrated.
FITTED_TEMPERATURE = 1.25


@dataclass(frozen=True)
class Goal:
    """The metric that a plan's labels should tell most about."""

    metric: ClassMetric
    target: Classes
    """With any costs."""
    positive: int = 1
    """The class of a precision, recall or F1."""

    @property
    def costs(self) -> Array | None:
        return self.target.costs

    def priorities(self, believed: Predictive, is_claimed: bool) -> tuple[Array, Array]:
        """Returns each row's priority, and its expected influence."""
        rows = believed.rows
        chances = believed.weights.values().T.astype(float)
        temperature = CLAIMED_TEMPERATURE if is_claimed else FITTED_TEMPERATURE
        softened = softmax(np.log(chances + 1e-30) / temperature, 1)
        spreads, expected = self._spreads(rows, softened)
        predicted = credit(rows).values().T
        if self.metric.by_outcome:
            unsoftened = self._spreads(rows, chances)[0]
            floors = [(FLAGGED, predicted[:, self.positive]), (UNSOFTENED, unsoftened)]
        else:
            shares = rows.mass @ predicted
            floors = [(BY_PREDICTION, predicted @ ((shares > 0) / (shares + 1e-30)))]
        return mixed(rows.mass, spreads, *floors), expected

    def _spreads(self, rows: Rows, chances: Array) -> tuple[Array, Array]:
        influence = self.metric.influence(rows, chances, self.target, self.positive)
        expected = (chances * influence).sum(1)
        return np.sqrt((chances * (influence - expected[:, None]) ** 2).sum(1)), expected
