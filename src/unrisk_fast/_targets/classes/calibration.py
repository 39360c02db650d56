"""From the model's scores to the chance of each class, as the reference's labels show it."""

from dataclasses import dataclass

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import thinned
from ...kernels._lazy import lazy
from .softmax_fit import N_SHAPES, SoftmaxFit, fit_temperature, shapes_of

CALIBRATION_CELLS = 1 << 20  # Three slopes need no more rows times classes than this.
LEAST_ROWS = 5000  # With many classes, their biases still need this many rows.
# A change of 1 costs half of these in nats, so that a class with few rows moves little.
SLOPE_RIDGE = 0.5
BIAS_RIDGE = 1.0


@dataclass(frozen=True)
class Calibration:
    """softmax(slopes . shapes(temperature x logits) + biases), by maximum likelihood. It extends
    bias-corrected temperature scaling (Alexandari, Kundaje and Shrikumar, 2020)."""

    temperature: float
    softmax_fit: SoftmaxFit

    @classmethod
    def fitted(cls, logits: Array, y: Array, weights: Array) -> "Calibration":
        some = thinned(len(y), max(CALIBRATION_CELLS // logits.shape[1], LEAST_ROWS))
        logits = logits[some]
        y = y[some]
        weights = weights[some] + 1e-300
        temperature = fit_temperature(np.ascontiguousarray(logits.T), y, weights)
        shapes = shapes_of(temperature * logits)
        ridges = np.full(N_SHAPES, SLOPE_RIDGE)
        return cls(temperature, SoftmaxFit.fitted(shapes, y, weights, ridges, BIAS_RIDGE))

    def logits(self, logits: Array) -> Array:
        return self.softmax_fit.logits(shapes_of(self.temperature * logits))

    def __call__(self, outputs: Array, table: Array | None = None) -> Array:
        """A classifier's scores are calibrated alone, so the ``table`` of features is not read."""
        # This is `logits` again as one fused sweep, because a repair calls it for every draw.
        logits = lazy(outputs.T)
        gaps = (logits - logits.max()) * self.temperature
        of_gaps, of_logs, of_chances = self.softmax_fit.slopes
        mixed = gaps.affine(of_gaps, self.softmax_fit.biases) - of_logs * (1 - gaps).log(1)
        return (mixed + of_chances * gaps.softmax()[0]).softmax()[0].values().T
