"""From the model's scores to the chance of each class, as the reference's labels show it."""

from dataclasses import dataclass, replace

import numpy as np

from ..._core.arrays import Array
from ..._core.lbfgs import minimise
from ..._core.numerics import effective_count, log_softmax, softmax, thinned
from ..shift.moved_views import fit_temperature

CALIBRATION_CELLS = 1 << 20  # rows times classes: three slopes need no more
SLOPE_RIDGE, BIAS_RIDGE = 0.5, 1.0  # nats for a change of 1; so a class with few rows moves little
MIX_STEPS = 200  # of EM, which is slow only where the classes overlap and the mix matters little


def _shapes(logits: Array) -> Array:
    """(3, rows, classes): they suit scores that are too sure throughout, or only in the tails."""
    gaps = logits - logits.max(1, keepdims=True)
    return np.stack([gaps, -np.log1p(-gaps), softmax(logits, 1)])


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
        n, weights, true = effective_count(weights), weights / weights.sum(), (np.arange(len(y)), y)
        temperature = fit_temperature(logits.T, y, weights)
        shapes = _shapes(temperature * logits)
        start = np.append([1, 0, 0], np.zeros(logits.shape[1]))
        ridges = np.append([SLOPE_RIDGE] * 3, np.full(logits.shape[1], BIAS_RIDGE)) / n

        def objective(flat: Array) -> tuple[float, Array]:
            log_p = log_softmax(np.tensordot(flat[:3], shapes, 1) + flat[3:], 1)
            residual = np.exp(log_p) * weights[:, None]
            residual[true] -= weights
            gradient = np.append(np.tensordot(shapes, residual, 2), residual.sum(0))
            pull = ridges * (flat - start)
            return pull @ (flat - start) / 2 - weights @ log_p[true], gradient + pull

        flat = minimise(objective, start, 0.01 / n, 60).x
        return cls(temperature, flat[:3], flat[3:])

    def logits(self, logits: Array) -> Array:
        return np.tensordot(self.slopes, _shapes(self.temperature * logits), 1) + self.biases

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
