"""A fit that some of the rows' labels correct, so that its intervals hold whatever it assumed."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._data.estimate import Mean
from ..._data.predictive import Predictive
from ..._data.quantity import Quantity
from ..._data.rows import Rows
from ...kernels._lazy import lazy, mean_and_variance, sweep
from ..base import Fit
from .estimator import LabelWeights, corrected_mean

# A small random sample may hold none of the few large residuals. As in Agresti and Coull's
# interval, pseudo-rows stand in for them. Those on which the guess is right keep the slope near 1
# where the labels hardly vary. Those on which it is wrong give a sample without errors about the
# width of Wilson's interval.
PSEUDO_ROWS = 2
PSEUDO_MISSES = 1.5
# The headline value of a plan leaves out at most this share of a correction that is within its own
# noise. That lowers its error by about a tenth. The interval still has the whole correction.
SHRINKAGE = 0.5


class _Terms(NamedTuple):
    """One quantity's terms. The first three are over all the rows, with one entry a figure."""

    guessed_mean: Array
    guessed_spread: Array
    """The variance of one row's guess."""
    guessed_noise: Array
    """The variance of ``guessed_mean``."""
    guessed: Array
    """(figures, labelled rows)"""
    true: Array


class Corrected(Fit):
    """`corrected_mean` for every quantity, with a working model's terms as the guesses.

    Planned labels come with their ``weights``. Random labels have none, and then the guess is the
    line a + lambda f through the working model's terms f that fits the labels best. That is PPI++
    (Angelopoulos, Duchi and Zrnic, 2023), which is never worse than counting the labels:

        lambda = cov(g(y), f) / var(f) / (1 + labelled rows / all rows)
    """

    def __init__(
        self,
        working_model: Fit,
        labelled: Rows,
        weights: LabelWeights | None = None,
        sharper: Mapping[Quantity, float] | None = None,
    ) -> None:
        """``sharper`` has values to show where they lie inside the labels' intervals."""
        self.take_sweep_of(working_model)
        self.n_fitted = working_model.n_fitted
        self.is_planned = weights is not None
        self.name = "planned" if self.is_planned else "prediction-powered"
        self.weights = weights or LabelWeights.random(labelled.mass, labelled.groups)
        self.sharper = sharper or {}
        labelled = labelled.unweighted()
        self.guess = self.predictor(labelled).computed().widened()
        self.truth = self.target.observed(labelled).widened()

    @property
    def _is_real_valued(self) -> bool:
        return self.truth.support is not None

    def corrections(self) -> tuple[float, list[Predictive]]:
        slope = 1.0
        if not self.is_planned:
            (terms,) = self._terms([self.target.headline_quantity])
            slope = float(self._slope(terms)[0])
        weights = lazy(self.weights.total * len(self.weights.total))
        return slope, [(self.truth - self.guess * slope) * weights]

    def means(self, quantities: list[Quantity]) -> list[Mean]:
        estimate = self._planned_mean if self.is_planned else self._random_mean
        means = []
        for quantity, terms in zip(quantities, self._terms(quantities)):
            by_figure = estimate(quantity, terms)
            means.append(by_figure if quantity.by_outcome else by_figure.of_outcome(0))
        return means

    def _terms(self, quantities: list[Quantity]) -> list[_Terms]:
        on_sample = self.on_sample.computed().widened()
        sample = self.population.subsample()
        all_terms = []
        for quantity in quantities:
            imputed = on_sample.terms(quantity)
            centre, spread = mean_and_variance(imputed)
            terms = _Terms(
                guessed_mean=self.totals.in_place_of([quantity], centre),
                guessed_spread=spread,
                guessed_noise=sweep(sample.variance(imputed - centre))[0],
                guessed=self.guess.terms(quantity).values(),
                true=self.truth.terms(quantity).values(),
            )
            all_terms.append(terms)
        return all_terms

    def _planned_mean(self, quantity: Quantity, terms: _Terms) -> Mean:
        """A plan estimates the figure of the very rows that it was drawn from. So the guesses' mean
        has noise only if it rests on a sample of them."""
        is_sample = self.population.n_rows < self.population.n_seen
        residuals = terms.true - terms.guessed
        mean = corrected_mean(
            terms.guessed_mean,
            residuals,
            self.weights,
            self.n_fitted,
            is_sample * terms.guessed_noise,
        )
        if self._is_real_valued:
            return mean._replace(allowance=self.weights.tail_allowance(residuals))
        allowance = self.weights.allowance(self.guess.surprises(quantity), residuals)
        mean = mean._replace(allowance=allowance)
        if quantity.by_outcome:
            counts = self.target.labels_by_outcome(self.guess.rows, self.totals.tables)
            return mean._replace(effective_rows=counts / self.weights.miss_size(residuals))
        if quantity != self.target.headline_quantity:
            return mean
        correction = corrected_mean(0.0, residuals[0], self.weights, self.n_fitted)
        within_noise = min(1, 2 * correction.error**2 / (correction.value**2 + 1e-300))
        return mean._replace(sharper=mean.value[0] - SHRINKAGE * correction.value * within_noise)

    def _random_mean(self, quantity: Quantity, terms: _Terms) -> Mean:
        slope = self._slope(terms)
        residuals = terms.true - slope[:, None] * terms.guessed
        intercept = residuals @ self.weights.total
        n_fitted = self.n_fitted + 1
        residuals -= intercept[:, None]

        squared_miss = self._squared_miss(quantity)
        n_units = self.weights.n_effective / self.weights.miss_size(residuals, squared_miss)
        pseudo_misses = PSEUDO_MISSES * squared_miss / n_units**2
        variance = pseudo_misses * self.weights.inflation(n_fitted)
        variance = variance + slope**2 * terms.guessed_noise
        variance += self.totals.outlying_variance([quantity], variance)
        guessed = intercept + slope * terms.guessed_mean
        mean = corrected_mean(guessed, residuals, self.weights, n_fitted, variance)
        if self._is_real_valued:
            mean = mean._replace(allowance=self.weights.tail_allowance(residuals))
        return mean._replace(sharper=self.sharper.get(quantity))

    def _slope(self, terms: _Terms) -> Array:
        shares = self.weights.total
        count = self.weights.n_effective
        centred = terms.guessed - (terms.guessed @ shares)[:, None]
        pseudo = PSEUDO_ROWS * terms.guessed_spread
        covariance = count * (centred * terms.true) @ shares + pseudo
        variance = count * centred**2 @ shares + pseudo
        return np.clip(covariance / (variance + 1e-300), 0, 1) / (1 + count / self.n_rows)

    def _squared_miss(self, quantity: Quantity) -> Array | float:
        """Returns the squared residual of a row whose likeliest outcome is not the true one."""
        if quantity.by_outcome:
            return (self.guess.values(quantity).values() ** 2).max(1) / 2
        chances = self.guess.weights.values()
        is_likeliest = np.arange(len(chances))[:, None] == chances.argmax(0)
        others = np.where(is_likeliest, 0, chances + 1e-300)
        squares = self.guess.surprises(quantity)[:, 0] ** 2
        return float((others / others.sum(0) * squares).sum(0).mean())
