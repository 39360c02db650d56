"""Class probabilities that a few labels have refitted."""

from dataclasses import dataclass

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import log_softmax, softmax
from ..._data.predictive import Predictive, Predictor
from ..._data.rows import Rows
from ..._data.target import Recalibration
from ...kernels._lazy import lazy
from .scores import PROBABILITY_FLOOR
from .softmax_fit import N_SHAPES, SoftmaxFit, shapes_of

MOST_SOURCES = 8  # Each source has a slope of its own, and a few labels cannot set more.
# A change of 1 costs half of these in nats: in a slope of the earlier probabilities, in that of a
# source's scores, and in a class's bias.
SHAPE_RIDGE = 1.0
SOURCE_RIDGE = 4.0
BIAS_RIDGE = 2.0
LABELS_PER_PARAMETER = 8  # With fewer labels, the ridges set a parameter more than the labels do.
SCALING_ROWS = 2000


@dataclass(frozen=True)
class Blend:
    """softmax(slopes . (the earlier predictor's shapes, each source's bounded scores) + biases)"""

    earlier: Predictor
    units: Array
    """One over the spread of each source that is used."""
    softmax_fit: SoftmaxFit

    def __call__(self, rows: Rows) -> Predictive:
        logits = self.softmax_fit.logits(_inputs(self.earlier, self.units, rows))
        return Predictive(rows, lazy(softmax(logits, 1).T, rows.lazy_weights))


def _inputs(earlier: Predictor, units: Array, rows: Rows) -> Array:
    log_chances = np.log(earlier(rows).weights.values().T.astype(float) + PROBABILITY_FLOOR)
    sources = rows.scores[:, : len(units)].swapaxes(0, 1)
    return np.concatenate([shapes_of(log_chances), np.arcsinh(sources * units[:, None, None])])


def refitted(earlier: Predictor, rows: Rows, labelled: Rows, with_scores: bool) -> Recalibration:
    """Labelled rows that were chosen by their scores need no weights for this."""
    units = np.zeros(0)
    if with_scores and rows.scores.shape[1] <= MOST_SOURCES:
        typical = rows.scores[rows.typical(SCALING_ROWS)].astype(float)
        units = 1 / (typical.std((0, 2)) + 1e-30)

    y = labelled.labels
    inputs = _inputs(earlier, units, labelled)
    ridges = np.repeat([SHAPE_RIDGE, SOURCE_RIDGE], [N_SHAPES, len(units)])
    fit = SoftmaxFit.fitted(inputs, y, np.ones(len(y)), ridges, BIAS_RIDGE)
    gains = log_softmax(fit.logits(inputs), 1) - log_softmax(inputs[0], 1)
    n_fitted = min(len(units) + labelled.width + 1, len(y) // LABELS_PER_PARAMETER)
    return Recalibration(Blend(earlier, units, fit), n_fitted, gains[np.arange(len(y)), y].sum())
