"""Estimates from labels that were drawn with known, unequal chances."""

from dataclasses import replace

import numpy as np

from ..._data.rows import Rows
from ..._summarise.population import Sample
from ...kernels._lazy import Lazy, lazy, mean, sweep
from ..base import Fit, Mean
from ..._data.quantity import ACCURACY, Quantity
from .design import Weights

SHRINKAGE = 0.5  # the most that the value leaves out of a correction which is within its noise


class Planned(Fit):
    """value = mean of f + sum over the labelled rows of weight (g[y] - f), with f the guide's mean
    of g: the generalised regression estimator (M8) (Sarndal, Swensson and Wretman, 1992).

    The accuracy that is shown leans towards the guide's, which lowers its error by about a tenth.
    Its interval does not.
    """

    name = "planned"

    def __init__(self, guide: Fit, labelled: Rows, weights: Weights) -> None:
        self.take_sweep_of(guide)
        self.weights, self.fitted = weights, guide.fitted
        self.labelled = replace(labelled, weights=None, stands_for=None)
        self.guess = guide.predict(self.labelled).values().astype(float)
        self.truth = np.eye(labelled.n_classes)[labelled.labels].T
        # Wilson's margin for a class comes from the labels on rows that were predicted to be it.
        flagged, counts = (
            self.totals.tables.confusion.sum(0),
            self.labelled.credit().values().sum(1),
        )
        self.class_rows = np.where(
            flagged > 0, np.maximum(counts, 0.5) / (flagged + 1e-300), len(labelled)
        )

    def rectifier(self) -> tuple[float, list[tuple[Rows, Lazy]]]:
        residuals = (self.truth - self.guess) * self.weights.total * len(self.labelled)
        return 1, [(self.labelled, lazy(residuals))]

    def means(self, quantities: list[Quantity]) -> list[Mean]:
        posterior, sample = (
            lazy(self.predict(self.rows).values(), self.rows.lazy_weights).widened(),
            self.population.subsample(),
        )
        return [self._mean(each, each.terms(self.rows, posterior), sample) for each in quantities]

    def _mean(self, quantity: Quantity, imputed: Lazy, sample: Sample) -> Mean:
        g, guess = quantity.g(self.labelled).values().astype(float), self.guess
        if quantity.by_class:
            residuals, ends = g * (self.truth - guess), np.array([g * (1 - guess), -g * guess])
        else:
            ends = (g - (guess * g).sum(0))[:, None]
            residuals = (self.truth[:, None] * ends).sum(0)
        centre = sweep(mean(imputed))[0]
        correction, variance = (
            residuals @ self.weights.total,
            self.weights.variance(residuals, self.fitted),
        )
        value, sharper = self.totals.in_place_of([quantity], centre) + correction, None
        if quantity == ACCURACY:
            sharper = (
                value
                - SHRINKAGE * correction * np.minimum(1, 2 * variance / (correction**2 + 1e-300))
            )[0]
        if self.population.n_rows < self.population.n_seen:
            variance += sweep(sample.variance(imputed - centre))[0]
        jumps = (
            quantity.shaped(self.weights.jumps((sign * ends).max(0).clip(0))) for sign in (-1, 1)
        )
        found = Mean(
            quantity.shaped(value), quantity.shaped(np.sqrt(variance)), len(self.labelled), np.inf
        )
        return found._replace(sharper=sharper, jumps=tuple(jumps))
