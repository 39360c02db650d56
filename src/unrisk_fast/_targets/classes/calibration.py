"""From the model's scores to the chance of each class, as the reference's labels show it."""

from dataclasses import dataclass, replace

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import softmax, thinned
from ..._fit.reference.moved_views import fit_temperature
from .softmax_fit import fit_softmax, shapes_of

CALIBRATION_CELLS = 1 << 20  # rows times classes: three slopes need no more
SLOPE_RIDGE, BIAS_RIDGE = 0.5, 1.0  # nats for a change of 1; so a class with few rows moves little
MIX_STEPS = 200  # of EM, which is slow only where the classes overlap and the mix matters little


@dataclass(frozen=True)
class Calibration:
    """softmax(slopes . shapes(temperature x logits) + biases), by maximum likelihood. It extends
    bias-corrected temperature scaling (Alexandari, Kundaje and Shrikumar, 2020)."""

    temperature: float
    slopes: Array
    biases: Array

    @classmethod
    def fitted(cls, logits: Array, y: Array, weights: Array) -> "Calibration":
        some = thinned(len(y), max(CALIBRATION_CELLS // logits.shape[1], 5000))
        logits, y, weights = logits[some], y[some], weights[some] + 1e-300
        temperature, k = fit_temperature(logits.T, y, weights), logits.shape[1]
        start, ridges = (
            np.append(1.0, np.zeros(2 + k)),
            np.repeat([SLOPE_RIDGE, BIAS_RIDGE], [3, k]),
        )
        flat = fit_softmax(shapes_of(temperature * logits), y, weights, start, ridges)
        return cls(temperature, flat[:3], flat[3:])

    def logits(self, logits: Array) -> Array:
        return np.tensordot(self.slopes, shapes_of(self.temperature * logits), 1) + self.biases

    def __call__(self, logits: Array) -> Array:
        return softmax(self.logits(logits), 1)

    def tilted(self, ratios: Array) -> "Calibration":
        """For classes that are so many times as common."""
        return replace(self, biases=self.biases + np.log(ratios))


def class_ratios(chances: Array, weights: Array, usual: Array) -> Array:
    """Each class's share over its ``usual`` one, by EM (Saerens, Latinne and Decaestecker, 2002):
    share = mean(chances ratio / (chances . ratio))."""
    ratios, weights = np.ones(len(usual)), weights / weights.sum()
    for _ in range(MIX_STEPS):
        step = (weights / (chances @ ratios)) @ chances / usual
        ratios = np.maximum(ratios * step, 1e-6)
        if np.abs(ratios * (step - 1)).max() < 1e-4:
            break
    return ratios
