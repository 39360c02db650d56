"""How estimates respond to the fit: their influence functions, measured on a sample.

The basis, its observed scores and the information are those of basis.py. A row's term is what it
adds to a quantity's mean under the posterior.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import generator
from ..._data.predictive import Predictive
from ..._data.quantity import Quantity
from ..._data.rows import Rows
from ..._summarise.extremes import beyond
from ..._summarise.population import Population, Sample
from ..._summarise.sampling import by_priority
from ..._targets.classes.scores import loss
from ...kernels._lazy import Lazy, inner, kept, lazy, mean, outer, stack, sweep
from .basis import Basis, Grouped, Information
from .few_unreadable import FewUnreadable
from .shared_noise import density_change
from .unbiased import Unbiased

# The information needs far fewer rows than a mean does. It gets about so many products, but at
# least ROWS_PER_CLASS rows for each class.
INFORMATION_WORK = 4 * 10**7
ROWS_PER_CLASS = 100
# A Newton step needs more rows, so it gets this share of the population, up to STEP_ROWS.
STEP_SHARE = 0.1
STEP_ROWS = 15_000


def informative_sample(population: Population, posterior: Lazy) -> Sample:
    """Returns the rows on which the influence functions are measured.

    That is the population's sample or, if it would be too costly, a draw from it. Outlying rows are
    left out, because the intervals already span whatever class they may have.
    """
    rows = population.sample
    k = len(posterior)
    n_functions = 10 * k
    for_newton = min(int(STEP_SHARE * population.n_seen), STEP_ROWS)
    size = max(INFORMATION_WORK // n_functions**2, ROWS_PER_CLASS * k, for_newton)

    ordinary = np.ones(len(rows))
    outlying = beyond(rows, population.limits)
    if outlying is not None and not outlying.any(0).all():
        ordinary[outlying.any(0)] = 0

    if len(rows) >= 1.5 * size:
        priorities = _priorities(rows, posterior, ordinary)
        return population.subsample(*by_priority(priorities, size, generator(0)))
    if ordinary.all():
        return population.subsample()
    chosen = np.flatnonzero(ordinary)
    return population.subsample(chosen, ordinary[chosen])


def _priorities(rows: Rows, posterior: Lazy, ordinary: Array) -> Array:
    """Returns sampling priorities. A third of their total goes to the classes in equal parts, a
    third to unsure rows, a sixth to rows of large loss, and a sixth to all rows alike."""
    k = len(posterior)
    unsureness = 1 - posterior.squares()
    losses = (posterior * loss(rows)).sum()
    sizes = abs(losses) * lazy(ordinary.astype(np.float32))
    (claims,) = kept(stack([posterior, unsureness, sizes]))
    budgets = np.append(np.full(k, 1 / k), [1, 0.5])
    factors = budgets / (sweep(mean(claims))[0].clip(0) + 1e-9)
    return (ordinary * rows.mass * claims.sum(factors, 0.5).values()[0]).clip(0)


class Linearised(NamedTuple):
    """Each array has an entry for each of some quantities' stacked terms. The variances are those
    of means over the population."""

    plug_in: Array
    """The mean under the posterior, on the sample."""
    newton_change: Array
    """What the Newton step adds to that."""
    pull: Array
    """(basis, terms): how tilting the posterior along the basis would move the mean."""
    variance: Array
    """From the efficient influence function, which is a row's term plus its effect on the fit."""
    sample_variance: Array
    """What the fit adds to that variance by resting on the sample alone."""
    gap_variance: Array
    """The variance of the gap to the unbiased labels' estimate."""
    row_variance: Array
    """The variance of one row's term over its possible classes, averaged over the rows."""
    bias: Array
    """The bias from a unit of correlation between all the views, to first order."""
    unreadable_bias: Array
    """The bias from the unreadable rows that are suspected, to first order."""


@dataclass(frozen=True)
class Lineariser:
    sample: Sample
    basis: Basis
    information: Information
    unbiased: Unbiased | None
    unreadable: FewUnreadable | None = None

    def __call__(
        self, grouped: Grouped, statistics: list[Lazy], step: Lazy, quantities: list[Quantity]
    ) -> Linearised:
        """All three are of the sample's rows. ``step`` is the Newton step's change in the
        posterior."""
        sample = self.sample
        q = grouped.posterior
        observed_scores = self.basis(grouped) * q
        predictive = Predictive(sample.rows, q)
        values = [(quantity, predictive.values(quantity)) for quantity in quantities]
        linear_terms = _terms_under(q, values)
        terms = linear_terms
        if any(quantity.plus for quantity in quantities):
            terms = stack([predictive.terms(quantity, g) for quantity, g in values])

        plug_in, mean_scores, pull = first_moments(terms, observed_scores, q, values)
        slopes = self.information.through_fit(pull)
        through_fit = slopes @ observed_scores - slopes @ mean_scores
        if self.unbiased:
            gaps = self.information.by_tilt(pull) @ self.unbiased.gaps(grouped)
        else:
            gaps = 0 * through_fit
        row_variances = stack([predictive.variance(quantity, g) for quantity, g in values])
        # This is how shared noise would change the joint density of each row and class.
        change = q * density_change(statistics, q) if grouped.marginals else 0 * q

        results = {
            "of influence": sample.variance(terms - plug_in + through_fit),
            "of fit": sample.variance(through_fit),
            "of gaps": sample.variance(gaps),
            "of fit on sample": inner(through_fit, through_fit * sample.fit_noise),
            "of one row": mean(row_variances),
            "of labels": mean(row_variances * sample.label_noise),
            "estimate moves": inner(linear_terms + through_fit, change.sum()),
            "truth moves": mean(_terms_under(change, values)),
            "newton change": mean(_terms_under(step, values)),
        }
        if self.unreadable:
            by_unreadable = self.unreadable.share * self.unreadable.density_change(grouped)
            influence = linear_terms + through_fit
            results["unreadable: estimate moves"] = inner(influence, by_unreadable.sum())
            results["unreadable: truth moves"] = mean(_terms_under(by_unreadable, values))
        swept = dict(zip(results, sweep(*results.values())))
        unreadable_bias = np.zeros(len(plug_in))
        if self.unreadable:
            unreadable_bias = swept["unreadable: estimate moves"] - swept["unreadable: truth moves"]
        return Linearised(
            plug_in=plug_in,
            newton_change=swept["newton change"],
            pull=pull,
            # The interval must hold the mean over the rows' distribution, and over these very rows.
            variance=np.maximum(swept["of influence"], swept["of fit"] + swept["of labels"]),
            sample_variance=np.maximum(swept["of fit on sample"] - swept["of fit"], 0),
            gap_variance=swept["of gaps"],
            row_variance=swept["of one row"],
            bias=swept["estimate moves"] - swept["truth moves"],
            unreadable_bias=unreadable_bias,
        )


def _terms_under(weights: Lazy, values: list[tuple[Quantity, Lazy]]) -> Lazy:
    """Returns the part of the stacked terms that is linear in these weights on the classes."""
    return stack(
        [weights * g if quantity.by_outcome else (weights * g).sum() for quantity, g in values]
    )


def first_moments(
    terms: Lazy, scores: Lazy, q: Lazy, values: list[tuple[Quantity, Lazy]]
) -> tuple[Array, Array, Array]:
    """Returns the mean of the terms, the mean of the observed ``scores``, and the pull, which is
    the mean of Cov(basis, term | row). ``values`` pairs each quantity with its g."""
    results = []
    for quantity, g in values:
        if quantity.by_outcome:
            results += [inner(scores, g), outer(scores, q * g)]
        else:
            results += [inner(scores, g - (q * g).sum())]
    mean_terms, mean_scores, *products = sweep(mean(terms), mean(scores), *results)

    k = len(q)
    is_same_class = np.tile(np.eye(k), (len(scores) // k, 1))
    pulls = []
    for quantity, _ in values:
        pull = products.pop(0)[:, None]
        if quantity.by_outcome:
            pull = is_same_class * pull - products.pop(0)
        pulls.append(pull)
    return mean_terms, mean_scores, np.hstack(pulls)
