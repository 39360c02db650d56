"""A few random labels correct any fit, so that its intervals hold whatever it assumed (M8)."""

import numpy as np

from ..._data.rows import Rows
from ..._core.arrays import Array
from ..._core.numerics import effective_count
from ..._summarise.population import Sample
from ...kernels._lazy import Lazy, kept, mean_and_variance, stored, sweep
from ..base import Fit, Mean
from ..._data.quantity import ACCURACY, Quantity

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
        self.take_sweep_of(guide)
        self.labelled, self.sharper, self.fitted = labelled, sharper, guide.fitted

    def rectifier(self) -> tuple[float, list[tuple[Rows, Lazy]]]:
        posterior, guess = self._posteriors()
        weight = float(self._tuned(ACCURACY, self.population.subsample(), posterior, guess)[1][0])
        return weight, [(self.labelled, self.labelled.one_hot() - weight * guess)]

    def means(self, quantities: list[Quantity]) -> list[Mean]:
        sample, posteriors = self.population.subsample(), self._posteriors()
        return [self._tuned(each, sample, *posteriors)[0] for each in quantities]

    def _posteriors(self) -> list[Lazy]:
        return [kept(self.predict(rows))[0].widened() for rows in (self.rows, self.labelled)]

    def _tuned(
        self, quantity: Quantity, sample: Sample, posterior: Lazy, guess: Lazy
    ) -> tuple[Mean, Array]:
        labelled, g = self.labelled, quantity.g(self.labelled)
        imputed = quantity.terms(self.rows, posterior)
        centre, spread = mean_and_variance(imputed)
        noise = sweep(sample.variance(imputed - centre))[0]
        terms = (quantity.terms(labelled, x, g) for x in (labelled.one_hot(), guess))
        true, guessed, gains, chances = sweep(*map(stored, (*terms, g, guess)))
        shares = labelled.mass / labelled.mass.sum()
        n, centred = effective_count(shares), guessed - (guessed @ shares)[:, None]
        covariance = n * (centred * true) @ shares + PSEUDO_ROWS * spread
        variance = n * centred**2 @ shares + PSEUDO_ROWS * spread
        weight = np.clip(covariance / (variance + 1e-300), 0, 1) / (1 + n / self.population.n_rows)
        residual = true - weight[:, None] * guessed
        value = residual @ shares + weight * self.totals.in_place_of([quantity], centre)
        miss = (
            (gains**2).max(1) / 2 if quantity.by_class else _squared_miss(gains - guessed, chances)
        )
        squares = (residual - (residual @ shares)[:, None]) ** 2 @ (n * shares) ** 2
        error = np.sqrt(
            (squares + PSEUDO_MISSES * miss) / max(1, n - 1 - self.fitted) / n + weight**2 * noise
        )
        error = np.sqrt(error**2 + self.totals.outlying_variance([quantity], error))
        # The pseudo-rows replace Wilson's margin, so the effective rows are infinite.
        found = Mean(quantity.shaped(value), quantity.shaped(error), len(labelled), np.inf)
        return found._replace(sharper=self.sharper.get(quantity)), weight


def _squared_miss(residuals: Array, guess: Array) -> float:
    """The squared residual of a row whose likeliest class is not the true one."""
    likeliest = np.arange(len(guess))[:, None] == guess.argmax(0)
    others = np.where(likeliest, 0, guess.astype(np.float64) + 1e-300)
    return float((others / others.sum(0) * residuals**2).sum(0).mean())
