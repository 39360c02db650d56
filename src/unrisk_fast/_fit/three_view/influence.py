"""Estimates under the three-view assumption: efficient from the mixture, checked without it.

Averaging the mixture's posterior is efficient when its tilts are right, and biased when they are
not. Soft labels made from third moments are unbiased whatever the scores' distribution, and
noisier, and far more upset by slight dependence. The posterior is moved towards them as far as
their precision warrants, and a plain disagreement widens the intervals.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._check.rows import Rows
from ..._core.arrays import Array
from ..._core.numerics import generator
from ..._summarise.population import Population, Sample
from ..._summarise.sampling import by_priority
from ...kernels._lazy import Lazy, inner, kept, mean, outer, stack, sweep
from ..base import Fit, Mean, Sensitivity, as_means
from ..expansion import MAX_DENSE_CLASSES
from ..naming import RARE_ROWS
from ..quantities import Quantity, reported
from ..totals import Totals
from .basis import Basis, Grouped, Information
from .dependence import Dependence, shared_noise
from .mixture import Posterior
from .newton import NewtonStep
from .unbiased import Unbiased

MISFIT = {False: 0.008, True: 0.025}
"""The bias allowed for where the unbiased labels are too noisy to show it, in posterior standard
deviations of the loss, for regular and irregular mixtures. The skewed and heavy-tailed views in
bench/intervals.py set its size."""


PLAIN_GAP = 3.3  # standard errors between the two estimates: one false alarm in a thousand
REMAINDER = 0.1  # of the error of the sample's fit, which one Newton step leaves
INFORMATION_ROWS = 10_000  # or 100 for each class, or as many as take so many
INFORMATION_WORK = 2 * 10**8  # products for the information, which needs far fewer rows than a mean


class Linearised(NamedTuple):
    """Of some quantities' terms, stacked. The variances are of their means."""

    plug_in: Array
    """Their means under the posterior."""
    pull: Array
    """(basis, terms): how tilting the posterior along the basis would move those means."""
    variance: Array
    """From the efficient influence function: a row's term plus its effect through the fit."""
    gap_variance: Array
    """Of the gap to the unbiased labels' estimate."""
    bias: Array
    """From a unit of correlation between all the views, to first order."""


class ThreeView(Fit):
    """With s the observed scores of the basis, and O and M the observed and missing information:

    value = mean terms + pull' (newton + trust gap)
    gap = M^-1 (the basis's unbiased means - mean s) - newton
    variance = var mean(terms + pull' O^-1 s) + trust var(pull' gap)
    trust = doubt / (doubt + var(pull' gap)), for the risk

    Means are over the population, and all else is measured on a sample of it.
    """

    predict: Posterior

    def __init__(
        self,
        population: Population,
        predict: Posterior,
        statistics: list[Lazy],
        dependence: Dependence,
    ) -> None:
        self.dependence = dependence
        self.population, self.predict, k = population, predict, population.sample.n_classes
        self.name = "three-view" if k <= MAX_DENSE_CLASSES else "structured"
        self._some = some = _informative(population, predict.mixture.posterior(statistics))
        statistics = kept(
            *(statistics if some.rows is self.rows else predict.statistics(some.rows))
        )
        grouped = Grouped.of(some.rows, predict.mixture, statistics).kept()
        q, self._basis = grouped.posterior, Basis(grouped, some.rows.largest_score)
        self._information = Information.of(q, self._basis(grouped))
        shares, noise, fit_noise = sweep(mean(q), mean(q * some.noise), mean(q * some.fit_noise))
        self.class_rows, counts = shares / noise, shares**2 / fit_noise
        self.has_every_class = bool(counts.min() >= RARE_ROWS)
        self._unbiased = Unbiased.fitted(grouped, self._basis, shares, counts)
        self._tilt, self._gap, self._trust = *np.zeros((2, self._basis.size)), 0.0
        self._remainder = 0.0 if population.is_sample else 1.0
        self.disagreement = 0.0
        """The risk from the unbiased labels less the posterior's, if that is beyond noise."""
        self._sweep(grouped)
        quantities = reported(self.rows)
        found = self._linearised(grouped, statistics, quantities)
        if self._unbiased:
            self._correct(grouped, found)
        self.reported = dict(zip(quantities, self._means(quantities, found)))
        self.tables = self.totals.tables.rectified(*self._rectifier(grouped))
        if grouped.own:
            hidden = dependence.hidden
            self.sensitivity = Sensitivity(
                hidden, *(hidden / (1 - hidden) * found.bias[:2]).tolist()
            )

    def _grouped(self, rows: Rows) -> Grouped:
        return Grouped.of(rows, self.predict.mixture, self.predict.statistics(rows))

    def _sweep(self, of_sample: Grouped) -> None:
        """The pass over the population."""
        newton, unbiased = None, self._unbiased
        weighted = self.rows.stands_for is not None  # it then tells as much as many more rows
        if of_sample.own and (weighted or not self.population.is_sample):
            shares = np.exp(self.predict.mixture.log_shares)
            newton = NewtonStep(of_sample, self._basis, self._information, shares)

        def results(rows: Rows) -> tuple[Lazy, list[Lazy]]:
            grouped = of_sample if rows is self._some.rows else self._grouped(rows)
            equations = newton.equations(grouped) if newton else []
            return grouped.posterior, equations + (unbiased.moments(grouped) if unbiased else [])

        self.totals = Totals.of(self.population, self.swept(), results)
        sums = self.totals.more
        if newton:
            self._tilt, self._remainder, sums = newton.tilt(sums[:4]), REMAINDER, sums[4:]
        if unbiased:
            self._gap = self._information.by_tilt(unbiased.mean_gaps(sums)) - self._tilt

    def rectifier(self) -> tuple[float, list[tuple[Rows, Lazy]]]:
        return self._rectifier(self._grouped(self._some.rows))

    def _rectifier(self, grouped: Grouped) -> tuple[float, list[tuple[Rows, Lazy]]]:
        q, step = grouped.posterior, self._tilt + self._trust * self._gap
        by_class = np.arange(self._basis.size).reshape(-1, len(q)).T
        tilt = self._basis(grouped)[by_class.ravel()].combined(step[by_class], 0.0)
        return 1, [(self._some.rows, q * (tilt - (q * tilt).sum()))] if step.any() else []

    def means(self, quantities: list[Quantity]) -> list[Mean]:
        statistics = kept(*self.predict.statistics(self._some.rows))
        grouped = Grouped.of(self._some.rows, self.predict.mixture, statistics).kept()
        return self._means(quantities, self._linearised(grouped, statistics, quantities))

    def _linearised(
        self, grouped: Grouped, statistics: list[Lazy], quantities: list[Quantity]
    ) -> Linearised:
        q, some = grouped.posterior, self._some
        scores, gains = self._basis(grouped) * q, [each.g(some.rows) for each in quantities]
        each = [x.terms(some.rows, q, g) for x, g in zip(quantities, gains)]
        terms, results = stack(each), []
        for quantity, g, term in zip(quantities, gains, each):
            results += [inner(scores, g), outer(scores, q * g)] if quantity.by_class else []
            results += [] if quantity.by_class else [inner(scores, g - term)]
        centre, mean_scores, *found = sweep(mean(terms), mean(scores), *results)
        sums, own, pulls = iter(found), np.tile(np.eye(len(q)), (len(scores) // len(q), 1)), []
        for quantity in quantities:
            first = next(sums)[:, None]
            pulls.append(own * first - next(sums) if quantity.by_class else first)
        slopes = self._information.through_fit(pull := np.hstack(pulls))
        terms, fit = terms - centre, slopes @ scores - slopes @ mean_scores
        gaps = (
            self._information.by_tilt(pull) @ self._unbiased.gaps(grouped)
            if self._unbiased
            else 0 * fit
        )
        unsure = stack([x.posterior_variance(q, g) for x, g in zip(quantities, gains)])
        change = q * shared_noise(statistics, q) if grouped.own else 0 * q
        true = stack(
            [x._replace(plus=None).terms(some.rows, change, g) for x, g in zip(quantities, gains)]
        )
        plus = stack(
            [x.plus(some.rows) if x.plus else 0 * term for x, term in zip(quantities, each)]
        )
        whole, through_fit, gap, on_sample, labels, moved, truly = sweep(
            *map(some.variance, (terms + fit, fit, gaps)),
            inner(fit, fit * some.fit_noise),
            mean(unsure * some.label_noise),
            inner(terms + fit - plus, change.sum()),
            mean(true),
        )
        # The interval holds the mean over these very rows, as well as over their distribution.
        variance = np.maximum(whole, through_fit + labels)
        variance += self._remainder**2 * np.maximum(on_sample - through_fit, 0)
        return Linearised(
            self.totals.in_place_of(quantities, centre), pull, variance, gap, moved - truly
        )

    def _correct(self, grouped: Grouped, found: Linearised) -> None:
        """The risk, which is the first of ``found``, settles the trust for every quantity."""
        q, rows, irregular = grouped.posterior, self._some.rows, self.predict.mixture.irregular
        residual = (loss := rows.loss()) - (q * loss).sum()
        spread = (q * residual * residual).sum()
        variance, its_noise = np.ravel(sweep(mean(spread), mean(spread * self._some.noise)))
        doubt = MISFIT[irregular] ** 2 * variance
        gap, noise = self._gap @ found.pull[:, 0], found.gap_variance[0]
        # The labels' own bias comes from the rows that unmixed them, however many are averaged.
        more = max(1, self.population.effective_rows / rows.effective_rows)
        bias = 2 * len(q) ** 1.5 * np.sqrt(noise * more / rows.effective_rows)
        if abs(gap) > math.hypot(PLAIN_GAP * np.sqrt(noise) + bias, 2 * np.sqrt(doubt)):
            self.disagreement = float(gap)
        elif not irregular:  # the misfit that so many more rows would not show is smaller
            doubt *= min(1, len(self.rows) * its_noise / (variance + 1e-300))
        noise += bias**2 * (1 - 1 / more)
        self._trust = float(doubt / (doubt + noise)) if noise > 0 else 0.0

    def _means(self, quantities: list[Quantity], found: Linearised) -> list[Mean]:
        gaps = self._gap @ found.pull
        variance = found.variance + self._trust * found.gap_variance
        if self.disagreement:  # either may be the one that is wrong, so reach to both
            variance += (gaps / 2) ** 2
        variance += (self.dependence.reach * found.bias / 2) ** 2
        variance += self.totals.outlying_variance(quantities, variance)
        values = found.plug_in + self._tilt @ found.pull + self._trust * gaps
        counts = self.population.n_rows, self.population.effective_rows
        return as_means(quantities, values, np.sqrt(variance), *counts)


def _informative(population: Population, posterior: Lazy) -> Sample:
    """With many classes, fewer rows: above all of rare classes, and the unsure and costly ones."""
    rows, k = population.sample, len(posterior)
    size = max(INFORMATION_WORK // (10 * k) ** 2, INFORMATION_ROWS, 100 * k)
    if len(rows) < 1.5 * size:
        return population.subsample()
    loss = (posterior * rows.loss()).sum()
    (worth,) = kept(stack([posterior, 1 - posterior.squares(), (loss * loss).sqrt()]))
    budgets = np.append(np.full(k, 1 / k), [1, 0.5]) / (sweep(mean(worth))[0].clip(0) + 1e-9)
    priorities = rows.mass * worth.sum(budgets, 0.5).values()[0]
    return population.subsample(*by_priority(priorities.clip(0), size, generator(0)))
