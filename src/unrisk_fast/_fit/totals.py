"""The final sweep: means over the whole population, with a prediction in place of each label."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from .._core.arrays import Array
from .._data.predictive import Predictive
from .._data.quantity import Quantity, unstacked
from .._data.rows import Rows
from .._summarise.extremes import beyond
from .._summarise.population import Population
from ..kernels._lazy import Lazy, inner, sweep, sweep_groups
from .outliers import Outliers

Predict: TypeAlias = Callable[[Rows], tuple[Predictive, list[Lazy]]]
"""Gives some rows' distributions, and any results that the fit wants summed."""


class _Chunk(NamedTuple):
    n_rows: int
    mass: float
    means: list[Array]
    """The means of the quantities, followed by the target's tables."""
    more: list[Array]
    """The results that the fit asked for."""
    outliers: Outliers = Outliers()


def _swept(rows: Rows, quantities: list[Quantity], predict: Predict, limits: Array) -> _Chunk:
    mass = rows.mass.sum() if rows.lazy_weights else len(rows)
    if not mass:
        return _Chunk(len(rows), 0, [], [])
    predictive, more = predict(rows)
    results = [inner(predictive.weights, predictive.values(each)) for each in quantities]
    results += rows.schema.target.tables(predictive)
    outlying = beyond(rows, limits)
    if outlying is None:
        means, of_more = sweep_groups(results, more)
        return _Chunk(len(rows), mass, means, of_more)

    # The fit's own results must not rest on outlying rows.
    rest = rows.take(np.flatnonzero(~outlying.any(0)))
    of_rest = sweep(*predict(rest)[1]) if more and rest.mass.any() else None
    of_more = of_rest or [np.zeros(())] * len(more)
    outliers = Outliers.of(predictive, outlying, quantities)
    return _Chunk(len(rows), mass, sweep(*results), of_more, outliers)


def _added(sums: list[Array], means: list[Array], mass: float) -> list[Array]:
    """Adds a chunk's means to the weighted sums, which are empty before the first chunk."""
    sums = sums or [np.zeros(())] * len(means)
    return [total + mass * part for total, part in zip(sums, means)]


class Totals(NamedTuple):
    means: dict[Quantity, Array]
    tables: list[Array]
    """Those that the target asked for."""
    outliers: Outliers
    reaches: dict[Quantity, Array]
    """How far the outlying rows' true outcomes could move each mean."""
    more: list[Array]
    """The results that the fit asked for."""

    @classmethod
    def of(cls, population: Population, quantities: list[Quantity], predict: Predict) -> "Totals":
        limits = population.limits
        sums: list[Array] = []
        more_sums: list[Array] = []
        total_mass = 0.0
        n_seen = 0
        outliers = Outliers()
        for chunk in population.of_chunks(lambda rows: _swept(rows, quantities, predict, limits)):
            outliers = outliers.followed_by(chunk.outliers, n_seen)
            n_seen += chunk.n_rows
            if chunk.mass:
                sums = _added(sums, chunk.means, chunk.mass)
                more_sums = _added(more_sums, chunk.more, chunk.mass)
                total_mass += chunk.mass

        means = [total / total_mass for total in sums]
        by_quantity = {
            quantity: values if quantity.by_outcome else values.sum(keepdims=True)
            for quantity, values in zip(quantities, means)
        }
        stacked = np.zeros(sum(map(len, by_quantity.values()))) + outliers.reach / total_mass
        reaches = dict(zip(quantities, unstacked(quantities, stacked)))
        more = [total / total_mass for total in more_sums]
        return cls(by_quantity, means[len(quantities) :], outliers, reaches, more)

    def in_place_of(self, quantities: list[Quantity], of_sample: Array) -> Array:
        """Returns the sample's stacked means, with the population's wherever they were swept."""
        parts = zip(quantities, unstacked(quantities, of_sample))
        return np.concatenate([self.means.get(quantity, own) for quantity, own in parts])

    def outlying_variance(self, quantities: list[Quantity], like: Array) -> Array:
        """Returns stacked variances, shaped as ``like``, whose two standard errors span the
        outlying rows' reach."""
        parts = zip(quantities, unstacked(quantities, 0 * like))
        reaches = np.concatenate([self.reaches.get(quantity, zero) for quantity, zero in parts])
        return reaches**2 / 4
