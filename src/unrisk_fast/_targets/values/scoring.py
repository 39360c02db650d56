"""A regression's predictions beside its reference's true values."""

from dataclasses import dataclass

import numpy as np

from ..._core.arrays import Array
from ..._data.predictive import Predictive
from ..._data.rows import Rows
from ..._data.scoring import Adjustment, Calibrator, Scoring
from .errors import predictions_of, with_predictions
from .lines import Line
from .scales import Scales
from .shape import Shape

FOLDS = 4
# Half of a line's coefficient is kept at so many standard errors. The reference's line needs more,
# because the next season may not share it.
REFERENCE_SURENESS = 4
LATER_SURENESS = 1
WHOLLY_DIFFERENT = 2  # Two predictions are so if they are this many standard deviations apart.


def _beliefs(means: Array, deviations: Array) -> Array:
    return np.column_stack([means, means**2 + deviations**2])


def _mean_and_deviation(beliefs: Array) -> tuple[Array, Array]:
    means = beliefs[:, 0]
    return means, np.sqrt((beliefs[:, 1] - means**2).clip(0))


class ValueScoring(Scoring):
    """The outputs are the predictions, and the beliefs are the first two moments of the true value.
    Both are measured from the reference's mean, which keeps their precision."""

    needs_only_outputs = False
    leaves_rows_out = True
    has_bounded_errors = False

    def __init__(self, reference: Rows) -> None:
        y = reference.labels
        weights = reference.mass
        predictions = predictions_of(reference)
        self._origin = float(np.average(y, weights=weights))
        middle = np.average(predictions, weights=weights)
        self._spread = np.sqrt(np.average((predictions - middle) ** 2, weights=weights))
        self._usual_error = np.average(np.abs(predictions - y), weights=weights)
        self._folds = _folds(reference)
        self._shape: Shape | None = None

    def outputs(self, rows: Rows) -> Array:
        return predictions_of(rows)[:, None] - self._origin

    def with_outputs(self, rows: Rows, outputs: Array) -> Rows:
        return with_predictions(rows, outputs[:, 0] + self._origin)

    def summaries(self, outputs: Array, has_features: bool) -> Array:
        return outputs

    def calibrated(
        self, outputs: Array, table: Array, y: Array, weights: Array
    ) -> tuple[Calibrator, Array]:
        """The rows' own beliefs come from trees that were fitted without them. The first call,
        which is for the reference as it is, also sets the shape of every later distribution."""
        predictions = outputs[:, 0]
        line = Line.fitted(predictions, y - self._origin, weights, REFERENCE_SURENESS)
        centres = line(predictions)
        sizes = np.abs(y - self._origin - centres)

        def fitted_on(rows: Array) -> Scales:
            return Scales.fitted(predictions[rows], table[rows], sizes[rows], weights[rows])

        scales = fitted_on(weights > 0)
        in_sample = scales(predictions, table)
        left_out = in_sample.copy()
        for fold in np.unique(self._folds) if scales.trees else ():
            rows = self._folds == fold
            others = ~rows & (weights > 0)
            without = fitted_on(others) if others.any() else scales
            left_out[rows] = without(predictions[rows], table[rows])
        # A few folds show the shape of the errors well, but not their mean size, so that is taken
        # from the fit on all the rows.
        left_out *= weights @ in_sample / (weights @ left_out)

        shape = Shape.fitted(y, centres + self._origin, left_out, weights)
        self._shape = self._shape or shape
        calibrator = _Calibrator(line, scales, shape.deviation)
        return calibrator, _beliefs(centres, shape.deviation * left_out)

    def mixed(self, calibrator: Calibrator, outputs: Array, shares: Array, table: Array) -> Array:
        """The draws' variance adds to that at their mean, so the trees are evaluated only once."""
        middles = np.tensordot(shares, outputs, 1)
        variances = shares @ (outputs - middles)[:, :, 0] ** 2
        means, deviations = _mean_and_deviation(calibrator(middles, table))
        return _beliefs(means, np.sqrt(deviations**2 + variances))

    def recalibrated(self, beliefs: Array, y: Array, weights: Array) -> Adjustment:
        """Fits a line to the means, and a factor that gives the errors their mean size."""
        line = Line.fitted(beliefs[:, 0], y - self._origin, weights, LATER_SURENESS)
        return self._rescaled(line, beliefs, y, weights)

    def recalibrated_repair(self, beliefs: Array, y: Array, weights: Array) -> Adjustment:
        """Rescales the errors, and leaves the means alone. A line fitted to uncertain means would
        pull every value towards the level that the reference's period had."""
        return self._rescaled(Line(0, 0, 0), beliefs, y, weights)

    def _rescaled(self, line: Line, beliefs: Array, y: Array, weights: Array) -> Adjustment:
        assert self._shape
        means, deviations = _mean_and_deviation(beliefs)
        seen = weights @ np.abs(y - self._origin - line(means))
        expected = weights @ deviations * np.abs(self._shape.points).mean()
        return _Recalibrated(line, seen / expected if expected else 1.0)

    def predictive(self, rows: Rows, beliefs: Array) -> Predictive:
        assert self._shape
        means, deviations = _mean_and_deviation(beliefs)
        return self._shape.predictive(rows, means + self._origin, deviations)

    def distances(self, outputs: Array, others: Array) -> Array:
        gaps = np.abs(outputs - others)[:, 0]
        return np.minimum(gaps / (WHOLLY_DIFFERENT * self._spread + 1e-100), 1)

    def are_changed(self, rows: Rows, others: Rows) -> Array:
        """Two predictions differ if they are further apart than the model's usual error."""
        return np.asarray(np.abs(predictions_of(rows) - predictions_of(others)) > self._usual_error)


def _folds(reference: Rows) -> Array:
    """Returns each row's fold. Neighbours in time err alike, and so do the rows of a group, so
    each fold is a span of time, or else some whole groups."""
    if reference.grouping:
        return reference.units % FOLDS
    places = np.arange(len(reference))
    if reference.times is not None:
        places[np.argsort(reference.times, kind="stable")] = places.copy()
    return places * FOLDS // len(places)


@dataclass(frozen=True, eq=False)
class _Calibrator:
    line: Line
    scales: Scales
    deviation: float

    def __call__(self, outputs: Array, table: Array) -> Array:
        predictions = outputs[:, 0]
        return _beliefs(self.line(predictions), self.deviation * self.scales(predictions, table))


@dataclass(frozen=True)
class _Recalibrated:
    line: Line
    factor: float

    def __call__(self, beliefs: Array) -> Array:
        means, deviations = _mean_and_deviation(beliefs)
        return _beliefs(self.line(means), self.factor * deviations)
