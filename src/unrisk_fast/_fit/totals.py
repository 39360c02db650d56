"""The final sweep: means over the whole population, with a prediction in place of each label."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Array
from .._data.predictive import Predictive
from .._data.quantity import Quantity, unstacked
from .._data.rows import Rows
from .._summarise.extremes import beyond
from .._summarise.population import Population
from ..kernels._lazy import Lazy, inner, sweep
from .outliers import Outliers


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
    def of(
        cls,
        population: Population,
        quantities: list[Quantity],
        predict: Callable[[Rows], tuple[Predictive, list[Lazy]]],
    ) -> "Totals":
        """``predict`` gives some rows' distributions, and any results that the fit wants summed."""
        target = population.sample.schema.target
        sums: list[Any] = []
        total_mass = 0.0
        n_seen = 0
        outliers = Outliers()
        for rows in population.chunks():
            first_row = n_seen
            n_seen += len(rows)
            mass = rows.mass.sum() if rows.lazy_weights else len(rows)
            if not mass:
                continue
            predictive, more = predict(rows)
            results = [inner(predictive.weights, predictive.values(each)) for each in quantities]
            results += target.tables(predictive)
            outlying = beyond(rows, population.limits)
            if outlying is None:
                means = sweep(*results, *more)
            else:
                outliers = outliers.with_those_of(predictive, first_row, outlying, quantities)
                # The fit's own results must not rest on outlying rows.
                rest = rows.take(np.flatnonzero(~outlying.any(0)))
                of_rest = sweep(*predict(rest)[1]) if more and rest.mass.any() else None
                means = sweep(*results) + (of_rest or [np.zeros(())] * len(more))
            sums = [total + mass * part for total, part in zip(sums or [0.0] * len(means), means)]
            total_mass += mass

        means = [total / total_mass for total in sums]
        by_quantity = {
            quantity: values if quantity.by_outcome else values.sum(keepdims=True)
            for quantity, values in zip(quantities, means)
        }
        stacked = np.zeros(sum(map(len, by_quantity.values()))) + outliers.reach / total_mass
        reaches = dict(zip(quantities, unstacked(quantities, stacked)))
        tables = means[len(quantities) : len(results)]
        return cls(by_quantity, tables, outliers, reaches, means[len(results) :])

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
