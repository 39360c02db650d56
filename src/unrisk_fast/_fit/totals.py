"""The final sweep: means over the whole population, with a prediction in place of each label."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._core.arrays import Array
from .._data.predictive import Predictive
from .._data.quantity import Quantity, unstacked
from .._data.rows import Rows
from .._summarise.extremes import beyond
from .._summarise.population import Population
from ..kernels._lazy import Lazy, inner, sweep
from .outliers import Outliers

Predict: TypeAlias = Callable[[Rows], tuple[Predictive, list[Lazy]]]
"""Gives some rows' distributions, and any results that the fit wants summed."""


class _Chunk(NamedTuple):
    n_rows: int
    mass: float
    means: list[Array]
    """Of the quantities, of the target's tables, and last of the fit's ``n_more`` results."""
    n_more: int = 0
    outliers: Outliers = Outliers()


def _swept(rows: Rows, quantities: list[Quantity], predict: Predict, limits: Array) -> _Chunk:
    mass = rows.mass.sum() if rows.lazy_weights else len(rows)
    if not mass:
        return _Chunk(len(rows), 0, [])
    predictive, more = predict(rows)
    results = [inner(predictive.weights, predictive.values(each)) for each in quantities]
    results += rows.schema.target.tables(predictive)
    outlying = beyond(rows, limits)
    if outlying is None:
        return _Chunk(len(rows), mass, sweep(*results, *more), len(more))

    # The fit's own results must not rest on outlying rows.
    rest = rows.take(np.flatnonzero(~outlying.any(0)))
    of_rest = sweep(*predict(rest)[1]) if more and rest.mass.any() else None
    means = sweep(*results) + (of_rest or [np.zeros(())] * len(more))
    return _Chunk(len(rows), mass, means, len(more), Outliers.of(predictive, outlying, quantities))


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
        sums: list[Any] = []
        total_mass = 0.0
        n_seen = 0
        outliers = Outliers()
        for chunk in population.of_chunks(lambda rows: _swept(rows, quantities, predict, limits)):
            outliers = outliers.followed_by(chunk.outliers, n_seen)
            n_seen += chunk.n_rows
            if chunk.mass:
                sums = sums or [0.0] * len(chunk.means)
                sums = [total + chunk.mass * part for total, part in zip(sums, chunk.means)]
                total_mass += chunk.mass
                first_of_more = len(sums) - chunk.n_more

        means = [total / total_mass for total in sums]
        by_quantity = {
            quantity: values if quantity.by_outcome else values.sum(keepdims=True)
            for quantity, values in zip(quantities, means)
        }
        stacked = np.zeros(sum(map(len, by_quantity.values()))) + outliers.reach / total_mass
        reaches = dict(zip(quantities, unstacked(quantities, stacked)))
        tables = means[len(quantities) : first_of_more]
        return cls(by_quantity, tables, outliers, reaches, means[first_of_more:])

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
