"""Guesses of each row's outcome, for labels to correct. Better guesses need fewer labels."""

import numpy as np

from ..._data.estimate import Mean, as_means
from ..._data.predictive import Predictor
from ..._data.quantity import Quantity
from ..._data.rows import Rows
from ..._summarise.population import Population
from ...kernels._lazy import mean_and_variance
from ..base import Fit

# A fit is replaced if refitting gains this many nats, and one more for each number that is fitted.
CLEAR_GAIN = 3


class WorkingModel(Fit):
    """A predictor that is taken at its word. By default it is the judged model's own."""

    name = "confidence"

    def __init__(
        self,
        population: Population,
        predictor: Predictor | None = None,
        n_fitted: int = 0,
        systematic_error: float = 0,
    ) -> None:
        """``systematic_error`` times one more than a value's size is added to its error."""
        self.population = population
        self.predictor = predictor or self.target.as_claimed
        self.n_fitted = n_fitted
        self.systematic_error = systematic_error

    def means(self, quantities: list[Quantity]) -> list[Mean]:
        values, variances = mean_and_variance(self.on_sample.stacked_terms(quantities))
        effective_rows = self.population.effective_rows
        errors = np.sqrt(variances / effective_rows) + self.systematic_error * (1 + np.abs(values))
        return as_means(quantities, values, errors, self.n_rows, effective_rows)


def recalibrated(fit: Fit, labelled: Rows) -> Fit:
    """Returns the fit, refitted to the labels if they plainly show it to be wrong. A model's own
    confidence is always refitted, because nothing has checked it yet."""
    is_unchecked = isinstance(fit, WorkingModel)
    refitted = fit.target.recalibrated(fit.predict, fit.rows, labelled, not is_unchecked)
    if not is_unchecked and refitted.gain < CLEAR_GAIN + refitted.n_fitted:
        return fit
    population = Population(fit.rows, fit.population.n_seen)
    return WorkingModel(population, refitted.predictor, refitted.n_fitted)
