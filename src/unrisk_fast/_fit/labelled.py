"""A few random labels correct any fit, so that its intervals hold whatever it assumed."""

import numpy as np

from .._core.arrays import Array
from .._core.rows import Rows
from .base import ACCURACY, Fit, Mean, Quantity

# A small sample may hold none of the few large residuals. As in Agresti and Coull's interval,
# pseudo-rows stand in for them.
PSEUDO_ROWS = 2  # on which the guess is right; they keep lambda near 1 where the labels hardly vary
PSEUDO_MISSES = 1.5  # on which it is wrong; a sample without errors then has about Wilson's width


class PredictionPowered(Fit):
    """PPI++ (Angelopoulos, Duchi and Zrnic, 2023). With f the guide's mean of g for a row:

    value = mean_labelled(g[y] - lambda f) + lambda mean_all(f)
    lambda = cov(g[y], f) / var(f) / (1 + labelled / all)
    """

    name = "prediction-powered"

    def __init__(self, guide: Fit, labelled: Rows, sharper: dict[Quantity, float]) -> None:
        self.rows, self.predict, self.labelled = guide.rows, guide.predict, labelled
        self.guess, self.posterior = self.predict(labelled), self.predict(self.rows)
        self.sharper = sharper
        weight = self._tuned(ACCURACY)[1]
        self.soft_labels = weight * self.posterior
        self.rectifier = labelled, labelled.one_hot() - weight * self.guess

    def mean(self, quantity: Quantity) -> Mean:
        return self._tuned(quantity)[0]._replace(sharper=self.sharper.get(quantity))

    def _tuned(self, quantity: Quantity) -> tuple[Mean, Array]:
        labelled, n = self.labelled, len(self.labelled)
        g, imputed = quantity.g(labelled), quantity.terms(self.rows, self.posterior)
        true, guessed = (quantity.terms(labelled, x, g) for x in (labelled.one_hot(), self.guess))
        centred, spread = guessed - guessed.mean(-1, keepdims=True), imputed.var(-1)
        covariance = (centred * true).sum(-1) + PSEUDO_ROWS * spread
        variance = (centred**2).sum(-1) + PSEUDO_ROWS * spread
        weight = np.clip(covariance / (variance + 1e-300), 0, 1) / (1 + n / len(self.rows))
        residual = true - weight[..., None] * guessed
        value = residual.mean(-1) + weight * imputed.mean(-1)
        squares = n * residual.var(-1) + PSEUDO_MISSES * self._squared_miss(quantity, g, guessed)
        error = np.sqrt(squares / max(1, n - 1) / n + weight**2 * spread / len(self.rows))
        return Mean(value, error, n, np.inf), weight  # the pseudo-rows replace Wilson's margin

    def _squared_miss(self, quantity: Quantity, g: Array, guessed: Array) -> Array:
        """The squared residual of a row whose likeliest class is not the true one."""
        if quantity.by_class:
            return (g**2).max(1) / 2
        likeliest = np.arange(len(g))[:, None] == self.guess.argmax(0)
        others = np.where(likeliest, 0, self.guess.astype(np.float64) + 1e-300)
        return (others / others.sum(0) * (g - guessed) ** 2).sum(0).mean()
