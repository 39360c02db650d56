"""The final sweep: means over the whole population, with a posterior in place of the labels."""

from collections.abc import Callable
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from .._data.rows import Rows
from .._core.arrays import Array
from .._summarise.extremes import beyond
from .._summarise.population import Population
from ..kernels._lazy import Lazy, inner, outer, stack, sweep
from .outliers import Outliers
from .._data.quantity import Quantity, unstacked


class Tables(NamedTuple):
    """(true class, column): each class's share times its mean of some columns."""

    confusion: Array
    class_scores: Array
    """X of equation 18."""
    views: Array
    """For each view: of its scores, and last their squared length."""

    @staticmethod
    def results(rows: Rows, soft_labels: Lazy) -> list[Lazy]:
        views = [stack([x, x.squares()]) for x in rows.sources[: rows.n_views]]
        model = rows.sources[rows.n_views :]
        return [outer(soft_labels, x) for x in (rows.credit(), *views, *model)]

    @classmethod
    def of(cls, rows: Rows, sums: list[Array]) -> "Tables":
        views = np.array(sums[1 : 1 + rows.n_views])
        return cls(sums[0], sums[-1] if rows.schema.model_kind else views[..., :-1].sum(0), views)

    def rectified(self, factor: float, corrections: list[tuple[Rows, Lazy]]) -> "Tables":
        found = [self.of(x, sweep(*self.results(x, w))) for x, w in corrections]
        return Tables(*(sum(more, factor * own) for own, *more in zip(self, *found)))


class Totals(NamedTuple):
    means: dict[Quantity, Array]
    tables: Tables
    outliers: Outliers
    reaches: dict[Quantity, Array]
    """How far the outlying rows' classes could move each mean."""
    more: list[Array]
    """The results that the fit asked for."""

    @classmethod
    def of(
        cls,
        population: Population,
        quantities: list[Quantity],
        posterior_and_more: Callable[[Rows], tuple[Lazy, list[Lazy]]],
    ) -> "Totals":
        sums: list[Any] = []
        weight, done, outliers = 0.0, 0, Outliers()
        for rows in population.chunks():
            done += len(rows)
            if not (mass := rows.mass.sum() if rows.lazy_weights else len(rows)):
                continue
            q, more = posterior_and_more(rows)
            results = [*(inner(q, x.g(rows)) for x in quantities), *Tables.results(rows, q)]
            if (outlying := beyond(rows, population.limits)) is None:
                found = sweep(*results, *more)
            else:  # the fit must not rest on such rows
                outliers = outliers.with_those_of(rows, done - len(rows), outlying, quantities, q)
                rest = rows.take(np.flatnonzero(~outlying.any(0)))
                others = sweep(*posterior_and_more(rest)[1]) if more and rest.mass.any() else None
                found = sweep(*results) + (others or [np.zeros(())] * len(more))
            sums = [total + mass * x for total, x in zip(sums or [0.0] * len(found), found)]
            weight += mass
        totals = iter(total / weight for total in sums)
        means = {x: m if x.by_class else m.sum(keepdims=True) for x, m in zip(quantities, totals)}
        tables = Tables.of(population.sample, list(islice(totals, len(results) - len(means))))
        reaches = np.zeros(sum(map(len, means.values()))) + outliers.reach / weight
        by_quantity = dict(zip(quantities, unstacked(quantities, reaches)))
        return cls(means, tables, outliers, by_quantity, list(totals))

    def in_place_of(self, quantities: list[Quantity], of_sample: Array) -> Array:
        """The stacked means, with the population's where they were swept."""
        parts = zip(quantities, unstacked(quantities, of_sample))
        return np.concatenate([self.means.get(quantity, own) for quantity, own in parts])

    def outlying_variance(self, quantities: list[Quantity], like: Array) -> Array:
        """Stacked: so much that two standard errors span the reach."""
        parts = zip(quantities, unstacked(quantities, 0 * like))
        return np.concatenate([self.reaches.get(x, zero) for x, zero in parts]) ** 2 / 4
