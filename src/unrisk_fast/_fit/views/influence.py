"""Estimates under the three-view assumption: efficient from the mixture, checked without it.

Averaging the mixture's posterior is efficient when its tilts are right, and biased when they are
not. Soft labels made from third moments are unbiased whatever the scores' distribution, and
noisier, and far more upset by slight dependence. The posterior is moved towards them as far as
their precision warrants, and a plain disagreement widens the intervals.
"""

import math

import numpy as np

from ..._core.arrays import Array
from ..._data.estimate import Mean, as_means
from ..._data.predictive import Predictive
from ..._data.quantity import Quantity, unstacked
from ..._data.rows import Rows
from ..._summarise.population import Population
from ..._targets.classes.scores import FromPosterior
from ..._targets.classes.tables import RARE_ROWS
from ...kernels._lazy import Lazy, kept, mean, sweep
from ..base import Fit, Sensitivity
from ..totals import Totals
from .basis import Basis, Grouped, Information
from .dependence import Dependence
from .expansion import MAX_DENSE_CLASSES
from .linearised import Linearised, Lineariser, informative
from .mixture import Posterior
from .newton import NewtonStep
from .unbiased import Unbiased, own_bias

MISFIT = {False: 0.008, True: 0.025}
"""The bias allowed for where the unbiased labels are too noisy to show it, in posterior standard
deviations of the loss, for regular and irregular mixtures. The skewed and heavy-tailed views in
bench/intervals.py set its size."""
LASTING = {False: 0.15, True: 0.45}
"""The same, for what no number of rows removes, as a share of the misfit that a Newton step finds
or could miss: for bounded quantities, and for losses, which weigh the tails. The nearly normal
views in bench/many_rows.py set these, and the next."""
# A misfit is the root of a score statistic for one row. The noise of the sample's fit hides the
# first; the second, for each class, is as much as Student's t with 8 degrees of freedom gives.
LEAST_MISFIT, USUAL_MISFIT = 0.005, 0.0035
MOST_MISFIT = 0.15  # a larger score comes of a few extreme rows, on which the fit does not rest
NEWTON_ROWS = 20_000  # and 50 for each function: on fewer, noise hides the misfit that it mends
REMAINDER = 0.2  # of the error of the sample's fit, which one Newton step leaves
SECOND_ORDER = 8  # times the functions for each sampled row is added to that
LONGEST_TILT = 3  # nats: a linear tilt is not to be followed far into the tails
PLAIN_GAP = 3.3  # standard errors between the two estimates: one false alarm in a thousand


def _chance(freedom: float, n_rows: float) -> float:
    """A score statistic for one row that chance seldom passes."""
    return (freedom + 3 * math.sqrt(2 * freedom)) / n_rows


class ThreeView(Fit):
    """With s the observed scores of the basis, and O and M the observed and missing information:

    value = mean terms + the Newton step's change + trust pull' gap
    gap = M^-1 (the basis's unbiased means - mean s) - the Newton step
    variance = var mean(terms + pull' O^-1 s) + trust^2 var(pull' gap) + (1 - trust)^2 doubt
    trust = doubt / (doubt + var(pull' gap)), for the risk

    Means are over the population, and all else is measured on a sample of it.
    """

    def __init__(
        self,
        population: Population,
        predict: Posterior,
        statistics: list[Lazy],
        dependence: Dependence,
    ) -> None:
        self.population = population
        self.posterior = predict
        self.predictor = FromPosterior(predict)
        self.dependence = dependence
        self.name = "three-view" if self.rows.width <= MAX_DENSE_CLASSES else "structured"
        some = informative(population, predict.mixture.posterior(statistics))
        whole = Grouped.of(self.rows, predict.mixture, statistics)
        statistics = kept(
            *(statistics if some.rows is self.rows else predict.statistics(some.rows))
        )
        grouped = Grouped.of(some.rows, predict.mixture, statistics).kept()
        q, basis = grouped.posterior, Basis(grouped, some.rows.largest_score)
        shares, noise, fit_noise = sweep(mean(q), mean(q * some.noise), mean(q * some.fit_noise))
        self._class_rows, counts = shares / noise, shares**2 / fit_noise
        self.has_every_class = bool(counts.min() >= RARE_ROWS)
        # The unbiased labels would only find unreadable rows again.
        unbiased = None if dependence.modelled else Unbiased.fitted(grouped, basis, shares, counts)
        self._local = Lineariser(some, basis, Information.of(q, basis(grouped)), unbiased)
        self._newton, self._gap = np.zeros((2, basis.size))
        self._misfit, self._remainder, self._trust, self._gap_weight = 0.0, 1.0, 0.0, 0.0
        self.disagreement = 0.0
        """The risk from the unbiased labels less the posterior's, if that is beyond noise."""
        self._sweep(grouped, grouped if some.rows is self.rows else whole)
        quantities = self.target.reported(self.rows)
        found = self._local(grouped, statistics, self._stepped(grouped), quantities)
        if unbiased:
            self._correct(found)
        self.reported = dict(zip(quantities, self._means(quantities, found)))
        self.tables = self.corrected_tables(*self._corrections(grouped))
        if grouped.own:
            biases = dependence.hidden_reach * found.bias[:2]
            self.sensitivity = Sensitivity(dependence.hidden, *biases.tolist())

    def _grouped(self, rows: Rows) -> Grouped:
        return Grouped.of(rows, self.posterior.mixture, self.posterior.statistics(rows))

    def _sweep(self, of_some: Grouped, of_sample: Grouped) -> None:
        """The pass over the population."""
        local, unbiased, mixture = self._local, self._local.unbiased, self.posterior.mixture
        newton = None
        ample = len(self.rows) >= max(NEWTON_ROWS, 50 * local.basis.size) and not mixture.irregular
        weighted = self.rows.stands_for is not None  # it then tells as much as many more rows
        if of_some.own and (ample or weighted or not self.population.is_sample):
            newton = NewtonStep(of_some, local.basis, local.information, np.exp(mixture.log_shares))

        def results(rows: Rows) -> tuple[Predictive, list[Lazy]]:
            grouped = of_sample if rows is self.rows else self._grouped(rows)
            equations = newton.equations(grouped) if newton else []
            moments = unbiased.moments(grouped) if unbiased else []
            return Predictive(rows, grouped.posterior), equations + moments

        self.totals = Totals.of(self.population, self.swept(), results)
        sums, k, n = self.totals.more, self.rows.width, self.population.effective_rows
        shapes, seen = local.basis.size - k, 0.0
        if newton:
            step, sums, size = newton.solve(sums[:4]), sums[4:], self.rows.effective_rows
            self._remainder = min(1, REMAINDER + SECOND_ORDER * local.basis.size / size)
            of_fit = _chance(shapes if mixture.irregular else shapes / k, self.rows.effective_rows)
            inside = step.inside - of_fit - _chance(shapes, n)
            outside = step.outside - REMAINDER * of_fit - _chance(3 * k, n)
            self._newton, seen = step.tilt, min(max(0, inside, outside), MOST_MISFIT**2)
        if not (seen or weighted) and self.population.is_sample:
            self._newton *= 0  # the fit is of these very rows, so the step is only noise
        if newton or not mixture.irregular:
            unseen = min((USUAL_MISFIT * min(k, 15)) ** 2, math.sqrt(2 * shapes) / n)
            self._misfit = math.sqrt(seen + max(unseen, LEAST_MISFIT**2))
        if unbiased:
            self._gap = local.information.by_tilt(unbiased.mean_gaps(sums)) - self._newton

    def _correct(self, found: Linearised) -> None:
        """The risk, which is the first of ``found``, settles the trust for every quantity."""
        irregular, n = self.posterior.mixture.irregular, self._local.sample.rows.effective_rows
        doubt = MISFIT[irregular] ** 2 * found.spread[0]
        lasting = (LASTING[True] * self._misfit) ** 2 * found.spread[0]
        gap, noise = self._gap @ found.pull[:, 0], found.gap_variance[0]
        # The labels have a bias of their own, from the rows that unmixed them.
        more = max(1, self.population.effective_rows / n)
        bias = own_bias(self.rows.width, n) * np.sqrt(noise * more)
        if abs(gap) > math.hypot(PLAIN_GAP * np.sqrt(noise) + bias, 2 * np.sqrt(doubt + lasting)):
            self.disagreement = float(gap)
        elif self._newton.any() and not irregular:  # the step measured it, the better for more rows
            doubt *= (len(self.rows) / self.population.n_seen) ** 2
        if noise > 0:
            error = noise + (bias / 2) ** 2 * (1 - 1 / more)
            self._trust = float((doubt + lasting) / (doubt + lasting + error))
            self._gap_weight = (self._trust**2 * error + (1 - self._trust) ** 2 * doubt) / noise

    def _tilt(self, grouped: Grouped, step: Array) -> Lazy:
        by_class = np.arange(len(step)).reshape(-1, len(grouped.posterior)).T
        return self._local.basis(grouped)[by_class.ravel()].combined(step[by_class], 0.0)

    def _stepped(self, grouped: Grouped) -> Lazy:
        """The Newton step's change in the posterior."""
        q = grouped.posterior
        if not self._newton.any():
            return 0 * q
        tilt = self._tilt(grouped, self._newton)
        tilt -= (q * tilt).sum()
        bounded = tilt / (tilt * tilt).affine(1 / LONGEST_TILT**2, 1.0).sqrt()
        return (q.log(1e-30) + bounded).softmax()[0] - q

    def corrections(self) -> tuple[float, list[Predictive]]:
        return self._corrections(self._grouped(self._local.sample.rows))

    def _corrections(self, grouped: Grouped) -> tuple[float, list[Predictive]]:
        q, tilt = grouped.posterior, self._tilt(grouped, self._trust * self._gap)
        change = self._stepped(grouped) + q * (tilt - (q * tilt).sum())
        return 1, [
            Predictive(self._local.sample.rows, change)
        ] if self._trust or self._newton.any() else []

    def means(self, quantities: list[Quantity]) -> list[Mean]:
        rows = self._local.sample.rows
        statistics = kept(*self.posterior.statistics(rows))
        grouped = Grouped.of(rows, self.posterior.mixture, statistics).kept()
        found = self._local(grouped, statistics, self._stepped(grouped), quantities)
        return self._means(quantities, found)

    def _means(self, quantities: list[Quantity], found: Linearised) -> list[Mean]:
        gaps, spreads = self._gap @ found.pull, zip(quantities, unstacked(quantities, found.spread))
        lasting = np.concatenate([LASTING[each.is_loss] ** 2 * spread for each, spread in spreads])
        variance = found.variance + self._remainder**2 * found.sample_variance
        variance += self._gap_weight * found.gap_variance
        variance += ((1 - self._trust) * self._misfit) ** 2 * lasting
        if self.disagreement:  # either may be the one that is wrong, so reach to both
            variance += (gaps / 2) ** 2
        variance += (self.dependence.reach * found.bias / 2) ** 2
        variance += self.totals.outlying_variance(quantities, variance)
        values = self.totals.in_place_of(quantities, found.plug_in)
        values += found.stepped + self._trust * gaps
        counts = self.population.n_rows, self.population.effective_rows
        means = as_means(quantities, values, np.sqrt(variance), *counts)
        return [
            each._replace(effective_rows=self._class_rows) if quantity.by_outcome else each
            for quantity, each in zip(quantities, means)
        ]
