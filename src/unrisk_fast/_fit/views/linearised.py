"""How estimates respond to the fit: their influence functions, measured on a sample."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import generator
from ..._data.predictive import Predictive
from ..._data.quantity import Quantity
from ..._summarise.extremes import beyond
from ..._summarise.population import Population, Sample
from ..._summarise.sampling import by_priority
from ..._targets.classes.scores import loss
from ...kernels._lazy import Lazy, inner, kept, lazy, mean, outer, stack, sweep
from .basis import Basis, Grouped, Information
from .dependence import shared_noise
from .unbiased import Unbiased

INFORMATION_WORK = 4 * 10**7  # products for the information, which needs far fewer rows than a mean
STEP_SHARE, STEP_ROWS = 0.1, 15_000  # of the population, up to so many: a Newton step needs more


def informative(population: Population, posterior: Lazy) -> Sample:
    """With many classes, fewer rows: above all of rare classes, and the unsure and costly ones.
    Outlying rows are left out, as the intervals span whatever they may be."""
    rows, k = population.sample, len(posterior)
    for_newton = min(int(STEP_SHARE * population.n_seen), STEP_ROWS)
    size = max(INFORMATION_WORK // (10 * k) ** 2, 100 * k, for_newton)
    outlying = beyond(rows, population.limits)
    outlying = None if outlying is None or outlying.any(0).all() else outlying
    ordinary: Any = np.ones(len(rows)) if outlying is None else 1.0 - outlying.any(0)
    if len(rows) < 1.5 * size:
        chosen = np.flatnonzero(ordinary)
        return (
            population.subsample()
            if outlying is None
            else population.subsample(chosen, ordinary[chosen])
        )
    losses = (posterior * loss(rows)).sum()
    (worth,) = kept(
        stack(
            [
                posterior,
                1 - posterior.squares(),
                (losses * losses).sqrt() * lazy(ordinary.astype(np.float32)),
            ]
        )
    )
    budgets = np.append(np.full(k, 1 / k), [1, 0.5]) / (sweep(mean(worth))[0].clip(0) + 1e-9)
    priorities = ordinary * rows.mass * worth.sum(budgets, 0.5).values()[0]
    return population.subsample(*by_priority(priorities.clip(0), size, generator(0)))


class Linearised(NamedTuple):
    """Of some quantities' terms, stacked. The variances are those of means over the population."""

    plug_in: Array
    """Their means under the posterior, on the sample."""
    stepped: Array
    """What the Newton step adds to those."""
    pull: Array
    """(basis, terms): how tilting the posterior along the basis would move them."""
    variance: Array
    """From the efficient influence function: a row's term plus its effect through the fit."""
    sample_variance: Array
    """What the fit adds to that by resting on the sample alone."""
    gap_variance: Array
    """Of the gap to the unbiased labels' estimate."""
    spread: Array
    """The mean variance of one row's term over its possible classes."""
    bias: Array
    """From a unit of correlation between all the views, to first order."""


@dataclass(frozen=True)
class Lineariser:
    sample: Sample
    basis: Basis
    information: Information
    unbiased: Unbiased | None

    def __call__(
        self, grouped: Grouped, statistics: list[Lazy], step: Lazy, quantities: list[Quantity]
    ) -> Linearised:
        """``step`` is the change that the Newton step makes in the posterior."""
        q, some, scores = grouped.posterior, self.sample, self.basis(grouped) * grouped.posterior
        predictive = Predictive(some.rows, q)
        pairs = [(each, predictive.values(each)) for each in quantities]

        def weighted(labels: Lazy) -> Lazy:
            return stack(
                [labels * g if each.by_outcome else (labels * g).sum() for each, g in pairs]
            )

        linear = weighted(q)
        terms = (
            stack([predictive.terms(each, g) for each, g in pairs])
            if any(x.plus for x in quantities)
            else linear
        )
        centre, mean_scores, pull = first_moments(terms, scores, q, pairs)
        slopes = self.information.through_fit(pull)
        fit = slopes @ scores - slopes @ mean_scores
        unbiased = self.unbiased
        gaps = self.information.by_tilt(pull) @ unbiased.gaps(grouped) if unbiased else 0 * fit
        spreads = stack([predictive.variance(each, g) for each, g in pairs])
        change = q * shared_noise(statistics, q) if grouped.own else 0 * q
        whole, through_fit, gap, on_sample, spread, labels, moved, truly, stepped = sweep(
            *map(some.variance, (terms - centre + fit, fit, gaps)),
            inner(fit, fit * some.fit_noise),
            mean(spreads),
            mean(spreads * some.label_noise),
            inner(linear + fit, change.sum()),
            mean(weighted(change)),
            mean(weighted(step)),
        )
        # The interval holds the mean over these very rows, as well as over their distribution.
        variances = (
            np.maximum(whole, through_fit + labels),
            np.maximum(on_sample - through_fit, 0),
            gap,
        )
        return Linearised(centre, stepped, pull, *variances, spread, moved - truly)


def first_moments(
    terms: Lazy, scores: Lazy, q: Lazy, pairs: list[tuple[Quantity, Lazy]]
) -> tuple[Array, Array, Array]:
    """The means of the terms and the scores, and the pull: the mean of Cov(basis, term | row)."""
    results = []
    for quantity, g in pairs:
        if quantity.by_outcome:
            results += [inner(scores, g), outer(scores, q * g)]
        else:
            results += [inner(scores, g - (q * g).sum())]
    centre, mean_scores, *found = sweep(mean(terms), mean(scores), *results)
    sums, own, pulls = iter(found), np.tile(np.eye(len(q)), (len(scores) // len(q), 1)), []
    for quantity, _ in pairs:
        first = next(sums)[:, None]
        pulls.append(own * first - next(sums) if quantity.by_outcome else first)
    return centre, mean_scores, np.hstack(pulls)
