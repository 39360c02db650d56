"""Multinomial logistic regression on a few kinds of score, with one slope each for all classes."""

from dataclasses import dataclass

import numpy as np

from ..._core.arrays import Array
from ..._core.lbfgs import minimise
from ..._core.numerics import effective_count, softmax
from ...kernels._lazy import added, inner, lazy, mean, sweep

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
        # With each class's rows side by side, a sweep reads them many times as fast.
        by_class = np.ascontiguousarray(inputs.swapaxes(1, 2))
        row_weights = lazy(n_rows * shares)
        each_input = [lazy(each, row_weights) for each in by_class]
        of_labels = by_class[:, y, np.arange(n_rows)] @ shares
        observed = np.append(of_labels, np.bincount(y, shares, n_classes))

        def objective(flat: Array) -> tuple[float, Array]:
            """The log loss is the mean log normaliser, less the mean logit of the true class."""
            terms = [each * slope for each, slope in zip(each_input, flat)]
            chances, log_normaliser = (added(terms) + flat[n_slopes:]).softmax()
            products = (inner(each, chances) for each in each_input)
            *by_input, of_classes, normaliser = sweep(
                *products, mean(chances), mean(log_normaliser)
            )
            expected = np.append(np.sum(by_input, axis=1), of_classes)
            pull = ridges * (flat - start) / count
            log_loss = normaliser[0] - flat @ observed
            return log_loss + pull @ (flat - start) / 2, expected - observed + pull

        best = minimise(objective, start, TOLERANCE / count, MAX_STEPS).x
        return cls(best[:n_slopes], best[n_slopes:])

    def logits(self, inputs: Array) -> Array:
        return np.tensordot(self.slopes, inputs, 1) + self.biases


def fit_temperature(logits: Array, y: Array, weights: Array | None = None) -> float:
    """Returns the factor on (classes, rows) logits that gives the least log loss."""
    unit = 1 / (logits.std() or 1.0)
    shares = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    # Measured from the true class's logit, a row's log normaliser is its log loss.
    gaps = lazy(logits - logits[y, np.arange(len(y))], lazy(len(y) * shares))

    def objective(exponent: Array) -> tuple[float, Array]:
        scaled = gaps * (unit * np.exp(exponent[0].clip(*TEMPERATURE_RANGE)))
        chances, log_losses = scaled.softmax()
        log_loss, slopes = sweep(mean(log_losses), inner(chances, scaled))
        return log_loss[0], slopes.sum(keepdims=True)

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
