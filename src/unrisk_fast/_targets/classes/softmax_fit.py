"""Multinomial logistic regression on a few kinds of score, with one slope each for all classes."""

from dataclasses import dataclass, replace

import numpy as np

from ..._core.arrays import Array
from ..._core.lbfgs import minimise
from ..._core.numerics import effective_count, log_softmax, softmax

N_SHAPES = 3
TOLERANCE = 0.01  # A fit stops when its steps gain fewer nats in all.
MAX_STEPS = 60
# A temperature stays between these powers of e over the logits' spread, even for separable classes.
TEMPERATURE_RANGE = (-9, 5)


def shapes_of(logits: Array) -> Array:
    """Returns (3, rows, classes): the gaps to the top logit, their logarithms, and the
    probabilities. Between them they suit scores that are too sure throughout, or only in the tails.
    """
    gaps = logits - logits.max(1, keepdims=True)
    return np.stack([gaps, -np.log1p(-gaps), softmax(logits, 1)])


@dataclass(frozen=True)
class SoftmaxFit:
    """softmax(slopes . inputs + biases), where the inputs are (slopes, rows, classes)."""

    slopes: Array
    biases: Array

    @classmethod
    def fitted(
        cls, inputs: Array, y: Array, weights: Array, slope_ridges: Array, bias_ridge: float
    ) -> "SoftmaxFit":
        """Maximises the labels' likelihood, less ridge x change^2 / 2 nats for each parameter. The
        changes are from the fit that passes the first input on as it is."""
        n_slopes, n_rows, n_classes = inputs.shape
        start = np.eye(n_slopes + n_classes)[0]
        ridges = np.append(slope_ridges, np.full(n_classes, bias_ridge))
        count = effective_count(weights)
        shares = weights / weights.sum()
        true = np.arange(n_rows), y

        def objective(flat: Array) -> tuple[float, Array]:
            log_chances = log_softmax(cls(flat[:n_slopes], flat[n_slopes:]).logits(inputs), 1)
            residuals = np.exp(log_chances) * shares[:, None]
            residuals[true] -= shares
            gradient = np.append(np.tensordot(inputs, residuals, 2), residuals.sum(0))
            pull = ridges * (flat - start) / count
            return pull @ (flat - start) / 2 - shares @ log_chances[true], gradient + pull

        best = minimise(objective, start, TOLERANCE / count, MAX_STEPS).x
        return cls(best[:n_slopes], best[n_slopes:])

    def logits(self, inputs: Array) -> Array:
        return np.tensordot(self.slopes, inputs, 1) + self.biases

    def tilted(self, ratios: Array) -> "SoftmaxFit":
        """Returns the fit for classes that are so many times as common."""
        return replace(self, biases=self.biases + np.log(ratios))


def fit_temperature(logits: Array, y: Array, weights: Array | None = None) -> float:
    """Returns the factor on (classes, rows) logits that gives the least log loss."""
    unit = 1 / (logits.std() or 1.0)
    true = y, np.arange(len(y))

    def objective(exponent: Array) -> tuple[float, Array]:
        scaled = logits * (unit * np.exp(exponent.clip(*TEMPERATURE_RANGE)))
        log_chances = log_softmax(scaled)
        slopes = (np.exp(log_chances) * scaled).sum(0) - scaled[true]
        log_loss = -np.average(log_chances[true], None, weights)
        return log_loss, np.array([np.average(slopes, None, weights)])

    exponent = minimise(objective, np.zeros(1), 1e-9, 50).x[0]
    return float(unit * np.exp(exponent.clip(*TEMPERATURE_RANGE)))


def balancing_shift(logits: Array, shares: Array, weights: Array, steps: int = 100) -> Array:
    """Returns what to add to each class's row of (classes, rows) logits, so that the classes get
    those shares. This is Sinkhorn's scaling."""
    chances = softmax(logits)
    scale = np.ones(len(logits))
    for _ in range(steps):
        scale = shares / (chances @ (weights / (scale @ chances)))
        scale = np.maximum(scale / scale.max(), 1e-100)
    return np.log(scale)
