"""A classifier's outputs beside its reference's labels."""

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import log_softmax
from ..._data.rows import Rows
from ..._data.scoring import Scoring
from .calibration import Calibration
from .zeros import floor_of_zeros

SCORED_CLASSES = 10  # Without features, each class's score is compared if there are no more.
FLOOR_ROWS = 2000


class ClassScoring(Scoring):
    """The outputs are centred logits, and the strata are the classes."""

    def __init__(self, reference: Rows) -> None:
        self.strata = reference.labels
        self._floor = floor_of_zeros(reference.scores[reference.typical(FLOOR_ROWS), 0].T)

    def outputs(self, rows: Rows) -> Array:
        """A probability of 0 counts as half the least that occurs in the reference."""
        logits = rows.scores[:, 0].astype(np.float64)
        if self._floor is not None:
            logits = np.maximum(log_softmax(logits, 1), self._floor)
        return logits - logits.mean(1, keepdims=True)

    def summaries(self, outputs: Array, has_features: bool) -> Array:
        """Two classes have one score. More are summed up by the best one and its lead."""
        n_classes = outputs.shape[1]
        if n_classes == 2:
            return outputs[:, 1:]
        lead = np.diff(np.partition(outputs, -2)[:, -2:])
        if has_features or n_classes > SCORED_CLASSES:
            return np.c_[lead, outputs.argmax(1)]
        return np.c_[outputs, lead, outputs.argmax(1)]

    def calibrator(self, outputs: Array, strata: Array, weights: Array) -> Calibration:
        return Calibration.fitted(outputs, strata, weights)

    def as_outputs(self, chances: Array) -> Array:
        return np.log(chances)

    def effect(self, before: Array, after: Array, chances: Array) -> tuple[float, float]:
        rows = np.arange(len(before))
        old = before.argmax(1)
        new = after.argmax(1)
        return float(np.mean(new != old)), float(np.mean(chances[rows, new] - chances[rows, old]))
