"""Several regressions' mean absolute errors on the same rows, from a few labels.

The models' median is a first guess of each row's true value, and their spread is a first guess of
its error. The labels refit both. Each model's expected error under that guess is then corrected by
the labels (M8), so the figures are unbiased however wrong the guess is.
"""

import numpy as np

from ..._core.arrays import Array
from ..._core.errors import InputError, option
from ..._core.numerics import generator
from ..._data.estimate import Mean
from ..._data.predictive import Predictive
from ..._data.rows import Rows
from ..._targets.allocation import mixed
from ..._targets.values.blend import refitted
from ...kernels._lazy import lazy
from .estimator import LabelWeights, corrected_mean
from .pooled import DRAWS


def _consensus(rows: Rows) -> Predictive:
    """Returns two equally likely values, one standard deviation of the models from their median."""
    predictions = rows.constants
    points = np.median(predictions, axis=1) + np.outer([-1, 1], predictions.std(1))
    support = lazy(points, rows.lazy_weights)
    return Predictive(rows, support.affine(0.0, 1 / 2), support)


def _expected_errors(believed: Predictive) -> Array:
    """Returns (models, rows). The points of these distributions are equally likely."""
    assert believed.support
    support = believed.support.values()
    return np.array([np.abs(support - own).mean(0) for own in believed.rows.constants.T])


class ValueModels:
    """Their predictions on a sample of the rows. Each model is one of the rows' views."""

    def __init__(self, rows: Rows, n_rows: int) -> None:
        self.rows = rows
        self.n_rows = n_rows
        self.shares = rows.mass / rows.mass.sum()

    def pooled(self, labelled: Rows | None, weights: LabelWeights | None = None) -> "PooledValues":
        if not (labelled and weights):
            raise InputError(
                "predicted values do not show which model is best. Label 50 to 100 rows, best by a "
                f"plan, and pass them as {option('labels')}"
            )
        return PooledValues(self, labelled, weights)

    def believed(self, labelled: Rows | None) -> Predictive:
        return (refitted(_consensus, labelled).predictor if labelled else _consensus)(self.rows)

    def priorities(self, labelled: Rows | None) -> tuple[Array, Array]:
        """Two absolute errors differ by at most the gap between the predictions. So a row's
        priority is the models' spread, and the rows are stratified by the best two models' gap."""
        predictions = self.rows.constants
        first, second = np.argsort(_expected_errors(self.believed(labelled)) @ self.shares)[:2]
        gaps = predictions[:, first] - predictions[:, second]
        return mixed(self.rows.mass, predictions.std(1)), gaps


class PooledValues:
    """Its attributes are those that a ranking reads of `Pooled`."""

    def __init__(self, models: ValueModels, labelled: Rows, weights: LabelWeights) -> None:
        self.models = models
        self.weights = weights
        predictor, self._n_fitted, _ = refitted(_consensus, labelled)
        self._guessed = _expected_errors(predictor(models.rows))
        true = np.abs(labelled.constants.T - labelled.labels)
        self._residuals = true - _expected_errors(predictor(labelled))

    @property
    def chances_best(self) -> Array:
        """The errors of the estimates are taken to be normal, with their measured covariance."""
        errors = self._guessed @ self.models.shares + self._residuals @ self.weights.total
        terms = self.weights.terms(self._residuals)
        values, vectors = np.linalg.eigh(terms @ terms.T * self.weights.inflation(self._n_fitted))
        noise = generator(0).normal(size=(DRAWS, len(errors))) * np.sqrt(values.clip(0))
        draws = errors + noise @ vectors.T
        # Copies of one model share a win.
        is_best = draws <= draws.min(1, keepdims=True) + 1e-6 * errors.max()
        return np.asarray((is_best / is_best.sum(1, keepdims=True)).mean(0))

    def disagreement(self, a: int, b: int) -> float:
        predictions = self.models.rows.constants
        return float(self.models.shares @ np.abs(predictions[:, a] - predictions[:, b]))

    def mean(self, contrast: Array) -> Mean:
        """Returns the mean of ``contrast @`` the models' absolute errors."""
        terms = contrast @ self._guessed
        guessed = terms @ self.models.shares
        noise = 0.0
        sample = self.models.rows
        if len(sample) < self.models.n_rows:
            noise = float(LabelWeights.random(sample.mass, sample.groups).variance(terms - guessed))
        residuals = contrast @ self._residuals
        mean = corrected_mean(guessed, residuals, self.weights, self._n_fitted, noise)
        return mean._replace(allowance=self.weights.tail_allowance(residuals))
