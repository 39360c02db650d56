"""Prediction-powered inference (Angelopoulos et al., 2023): a few random labels correct any
posterior, so the intervals hold whatever the dependence between the views."""

from collections.abc import Callable

import numpy as np

from .._arrays import Array
from .._scores.rows import Rows
from .evidence import ACCURACY, Evidence, Quantity

PSEUDO_ROWS = 2
PSEUDO_MISSES = 1.5


class PredictionPowered:
    def __init__(self, guide: Evidence, labelled: Rows, y: Array) -> None:
        self.rows, self.predict, self.labelled = guide.rows, guide.predict, labelled
        self.size = np.inf  # the pseudo-rows below already allow for a sample without errors
        self.truth = np.eye(len(labelled.schema.classes))[y].T
        self.guess, self.labels = self.predict(labelled), self.predict(self.rows)

    def mean(self, quantity: Quantity) -> tuple[Array, Array]:
        return self._tuned(quantity)[:2]

    def by_class(self, columns: Callable[[Rows], Array]) -> Array:
        weight = self._tuned(ACCURACY)[2]
        rectifier = (self.truth - weight * self.guess) @ columns(self.labelled).T
        imputed = weight * self.labels @ columns(self.rows).T
        return rectifier / len(self.labelled) + imputed / len(self.rows)

    def _tuned(self, quantity: Quantity) -> tuple[Array, Array, Array]:
        gain, n = quantity.gain(self.labelled), len(self.labelled)
        true, guessed = (quantity.terms(self.labelled, x, gain) for x in (self.truth, self.guess))
        everywhere = quantity.terms(self.rows, self.labels)
        # The weight that minimises the variance; 0 gives the labels' own mean. Pseudo-rows on
        # which the guess is right keep it near 1 where the labelled rows hardly vary.
        centred = guessed - guessed.mean(1, keepdims=True)
        spread = everywhere.var(1)
        covariance = (centred * true).sum(1) + PSEUDO_ROWS * spread
        variance = (centred**2).sum(1) + PSEUDO_ROWS * spread
        weight = np.clip(covariance / (variance + 1e-300), 0, 1) / (1 + n / len(self.rows))
        residual = true - weight[:, None] * guessed
        value = residual.mean(1) + weight * everywhere.mean(1)

        # Residuals are mostly near zero with a few large ones, and a small sample may hold none.
        # As in Agresti and Coull's interval, pseudo-rows stand in: rows whose guess is wrong.
        squares = n * residual.var(1) + PSEUDO_MISSES * self._typical_miss(quantity, gain, guessed)
        error = squares / max(1, n - 1) / n + weight**2 * spread / len(self.rows)
        return value, np.sqrt(error), weight

    def _typical_miss(self, quantity: Quantity, gain: Array, guessed: Array) -> Array:
        if quantity.by_class:
            return (gain**2).max(1) / 2
        likeliest = np.arange(len(gain))[:, None] == self.guess.argmax(0)
        others = np.where(likeliest, 0, self.guess.astype(np.float64) + 1e-300)
        return np.mean((others / others.sum(0) * (gain - guessed) ** 2).sum(0), keepdims=True)
