"""A classifier's outputs beside its reference's labels."""

from dataclasses import dataclass, replace

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import log_softmax, softmax
from ..._data.predictive import Predictive
from ..._data.rows import Rows
from ..._data.scoring import Adjustment, Calibrator, Scoring
from ...kernels._lazy import lazy
from .calibration import Calibration
from .scores import credit
from .softmax_fit import balancing_shift
from .zeros import floor_of_zeros

SCORED_CLASSES = 10  # Without features, each class's score is compared if there are no more.
FLOOR_ROWS = 2000


class ClassScoring(Scoring):
    """The outputs are centred logits."""

    def __init__(self, reference: Rows) -> None:
        self.classes = reference.labels
        self._floor = floor_of_zeros(reference.scores[reference.typical(FLOOR_ROWS), 0].T)

    def outputs(self, rows: Rows) -> Array:
        """A probability of 0 counts as half the least that occurs in the reference."""
        logits = rows.scores[:, 0].astype(np.float64, order="F")
        if self._floor is None:
            return logits
        logits = np.maximum(log_softmax(logits, 1), self._floor)
        return logits - logits.mean(1, keepdims=True)

    def with_outputs(self, rows: Rows, outputs: Array) -> Rows:
        centred = outputs - outputs.mean(1, keepdims=True)
        return replace(rows, scores=centred[:, None].astype(np.float32))

    def summaries(self, outputs: Array, has_features: bool) -> Array:
        """Two classes have one score. More are summed up by the best one and its lead."""
        n_classes = outputs.shape[1]
        if n_classes == 2:
            return outputs[:, 1:]
        lead = np.diff(np.partition(outputs, -2)[:, -2:])
        if has_features or n_classes > SCORED_CLASSES:
            return np.c_[lead, outputs.argmax(1)]
        return np.c_[outputs, lead, outputs.argmax(1)]

    def calibrated(
        self, outputs: Array, table: Array, y: Array, weights: Array
    ) -> tuple[Calibrator, Array]:
        calibration = Calibration.fitted(outputs, y, weights)
        return calibration, calibration(outputs)

    def mixed(self, calibrator: Calibrator, outputs: Array, shares: Array, table: Array) -> Array:
        chances = calibrator(outputs.reshape(-1, outputs.shape[2]), table).T
        return np.asarray(shares @ chances.reshape(-1, *outputs.shape[:2])).T

    def recalibrated(self, beliefs: Array, y: Array, weights: Array) -> Adjustment:
        return _Recalibrated(Calibration.fitted(np.log(beliefs), y, weights))

    def predictive(self, rows: Rows, beliefs: Array) -> Predictive:
        return Predictive(rows, lazy(beliefs.T, rows.lazy_weights))

    def distances(self, outputs: Array, others: Array) -> Array:
        """This is the total variation between the probabilities, in which rounding hardly shows."""
        ours, theirs = (softmax(np.ascontiguousarray(each.T)) for each in (outputs, others))
        return np.abs(ours - theirs).sum(0) / 2

    def are_changed(self, rows: Rows, others: Rows) -> Array:
        return credit(rows).values().argmax(0) != credit(others).values().argmax(0)


@dataclass(frozen=True)
class _Recalibrated:
    calibration: Calibration

    def __call__(self, chances: Array) -> Array:
        return self.calibration(np.log(chances))


@dataclass(frozen=True)
class Tilt:
    """Adjusts the classes' chances for classes that are ``ratios`` times as common."""

    ratios: Array

    @classmethod
    def towards(cls, chances: Array, shares: Array) -> "Tilt":
        """Returns the tilt after which the classes have those shares of these rows."""
        shift = balancing_shift(np.log(chances).T, shares, np.ones(len(chances)))
        return cls(np.exp(shift))

    def __call__(self, chances: Array) -> Array:
        tilted = chances * self.ratios
        return tilted / tilted.sum(1, keepdims=True)
