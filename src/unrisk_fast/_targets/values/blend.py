"""Distributions of the true values that a few labels have refitted."""

from dataclasses import dataclass

import numpy as np
import scipy

from ..._core.arrays import Array
from ..._data.predictive import Predictive, Predictor
from ..._data.rows import Rows
from ..._data.target import Recalibration
from .lines import Line
from .shape import Shape, mean_and_deviation

SURENESS = 1  # Half of the line's coefficient is kept at so many standard errors.
N_FITTED = 4  # The line has two numbers, and seldom more than two terms of the scale are above 0.
LABELS_PER_PARAMETER = 8
EVEN_SHARE = 0.1  # This share of the mean scale goes to all rows alike, so that none is 0.


@dataclass(frozen=True, eq=False)
class Blend:
    """The mean is a line through the earlier one. The scale is a sum, with slopes of at least 0, of
    a constant, the earlier deviation, and the size of the earlier mean."""

    earlier: Predictor
    line: Line
    slopes: Array
    shape: Shape

    def __call__(self, rows: Rows) -> Predictive:
        means, deviations = mean_and_deviation(self.earlier(rows))
        scales = _terms(means, deviations) @ self.slopes
        return self.shape.predictive(rows, self.line(means), self.shape.deviation * scales)


def _terms(means: Array, deviations: Array) -> Array:
    return np.column_stack([np.ones(len(means)), deviations, np.abs(means)])


def _log_likelihood(misses: Array, scales: Array) -> float:
    """Returns that of Laplace's distribution with these mean sizes, less a constant."""
    return float(-(np.log(scales) + np.abs(misses) / scales).sum())


def refitted(earlier: Predictor, labelled: Rows) -> Recalibration:
    """Labelled rows that were chosen by their predictions need no weights for this."""
    y = labelled.labels
    weights = np.ones(len(y))
    before = earlier(labelled)
    means, deviations = mean_and_deviation(before)
    line = Line.fitted(means, y, weights, SURENESS)
    centres = line(means)
    sizes = np.abs(y - centres)

    terms = _terms(means, deviations)
    units = terms.mean(0) + 1e-100
    unit = sizes.mean() + 1e-100
    slopes = (1 - EVEN_SHARE) * scipy.optimize.nnls(terms / units, sizes / unit)[0] * unit / units
    slopes[0] += EVEN_SHARE * unit
    scales = terms @ slopes

    assert before.support
    expected = (before.weights.values() * np.abs(before.support.values() - means)).sum(0)
    gain = _log_likelihood(sizes, scales) - _log_likelihood(y - means, expected + 1e-100)
    blend = Blend(earlier, line, slopes, Shape.fitted(y, centres, scales, weights))
    return Recalibration(blend, min(N_FITTED, len(y) // LABELS_PER_PARAMETER), gain)
