"""Multinomial logistic regression on a few kinds of score, with one slope each for all classes."""

import numpy as np

from ..._core.arrays import Array
from ..._core.lbfgs import minimise
from ..._core.numerics import effective_count, log_softmax, softmax


def shapes_of(logits: Array) -> Array:
    """(3, rows, classes): they suit scores that are too sure throughout, or only in the tails."""
    gaps = logits - logits.max(1, keepdims=True)
    return np.stack([gaps, -np.log1p(-gaps), softmax(logits, 1)])


def fit_softmax(shapes: Array, y: Array, weights: Array, start: Array, ridges: Array) -> Array:
    """The slopes, then the biases, that maximise the labels' likelihood under softmax(slopes .
    shapes + biases), less ridges . (them - start)^2 / 2 in nats."""
    n, weights, true = effective_count(weights), weights / weights.sum(), (np.arange(len(y)), y)
    count = len(shapes)

    def objective(flat: Array) -> tuple[float, Array]:
        log_p = log_softmax(np.tensordot(flat[:count], shapes, 1) + flat[count:], 1)
        residual = np.exp(log_p) * weights[:, None]
        residual[true] -= weights
        gradient = np.append(np.tensordot(shapes, residual, 2), residual.sum(0))
        pull = ridges * (flat - start) / n
        return pull @ (flat - start) / 2 - weights @ log_p[true], gradient + pull

    return minimise(objective, start, 0.01 / n, 60).x
