"""Estimates under the three-view assumption: efficient from the mixture, and checked without it.

Averaging the mixture's posterior is efficient when its tilts are right, and biased when they are
not. Soft labels made from third moments are unbiased whatever the scores' distribution, but they
are noisier, and slight dependence upsets them far more. The posterior is moved towards them as far
as their precision warrants, and a plain disagreement widens the intervals.
"""

import math
from typing import NamedTuple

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
from .few_unreadable import FewUnreadable
from .linearised import Linearised, Lineariser, informative_sample
from .mixture import Posterior
from .newton import NewtonStep, Step
from .unbiased import Unbiased, unmixing_bias

# A regular and an irregular mixture are allowed these biases, where the unbiased labels are too
# noisy to show them. The unit is the posterior standard deviation of one row's loss. They were set
# on the skewed and heavy-tailed views of bench/intervals.py.
REGULAR_BIAS = 0.008
IRREGULAR_BIAS = 0.025
# The two estimates plainly disagree from so many standard errors: one false alarm in a thousand.
PLAIN_GAP = 3.3
# This share of a suspected bias is its allowance. A 95% interval then reaches further by a little
# more than that bias.
UNREADABLE_ALLOWANCE = 0.35

# A misfit is the root of a score statistic for one row. The next four constants were set on the
# nearly normal views of bench/many_rows.py.
#
# These shares of a misfit last as a bias, however many rows there are. The first is for a bounded
# quantity, and the second for a loss, which weighs the tails.
LASTING_BOUNDED = 0.15
LASTING_LOSS = 0.45
# The noise of the sample's fit hides this much misfit.
LEAST_MISFIT = 0.005
# Student's t with 8 degrees of freedom gives this much for each class, up to MISFIT_CLASSES.
USUAL_MISFIT = 0.0035
MISFIT_CLASSES = 15
# A larger misfit comes from a few extreme rows, on which the fit does not rest.
MOST_MISFIT = 0.15

# A Newton step needs the larger of these counts of rows. On fewer, noise hides the misfit.
NEWTON_ROWS = 20_000
NEWTON_ROWS_PER_FUNCTION = 50
# One step leaves this share of the error of the sample's fit, plus SECOND_ORDER times the number
# of functions for each sampled row.
REMAINDER = 0.2
SECOND_ORDER = 8
# A step changes no log-probability by more nats, because a linear tilt is wrong far in the tails.
LONGEST_TILT = 3


class _Newton(NamedTuple):
    """What the Newton step did."""

    tilt: Array
    """One weight for each function of the basis. They are all 0 if no step was taken."""
    remainder: float
    """The share of the error of the sample's fit that is left."""
    misfit: float
    """The misfit that the step found or could have missed."""


class _Check(NamedTuple):
    """What the unbiased labels showed."""

    trust: float = 0.0
    """The share of the way to their estimate that a value is moved."""
    gap_weight: float = 0.0
    """The multiple of the gap's variance that joins a value's."""
    disagreement: float = 0.0


class ThreeView(Fit):
    """Means under the mixture's posterior, with two corrections.

    Let s be the basis's observed scores, and O and M its observed and missing information. Let
    pull be a mean's slope along the basis, and bias the mixture's systematic error. Then

        gap = M^-1 (the basis's unbiased means - mean s) - the Newton step
        trust = bias^2 / (bias^2 + var(pull' gap)), for the risk
        value = mean terms + the Newton step's change + trust pull' gap
        variance = var mean(terms + pull' O^-1 s) + trust^2 var(pull' gap) + (1 - trust)^2 bias^2

    The means are over the population, and all else is measured on a sample of it.
    """

    def __init__(
        self,
        population: Population,
        posterior: Posterior,
        statistics: list[Lazy],
        dependence: Dependence,
    ) -> None:
        """``statistics`` are the posterior's, on the population's sample."""
        self.population = population
        self.posterior = posterior
        self.predictor = FromPosterior(posterior)
        self.dependence = dependence
        self.name = "three-view" if self.rows.width <= MAX_DENSE_CLASSES else "structured"

        mixture = posterior.mixture
        informative = informative_sample(population, mixture.posterior(statistics))
        if informative.rows is self.rows:
            statistics = kept(*statistics)
            grouped = Grouped.of(self.rows, mixture, statistics).kept()
            of_whole_sample = grouped
        else:
            of_whole_sample = Grouped.of(self.rows, mixture, statistics)
            statistics = kept(*posterior.statistics(informative.rows))
            grouped = Grouped.of(informative.rows, mixture, statistics).kept()

        q = grouped.posterior
        basis = Basis(grouped, informative.rows.largest_score)
        shares, noise, fit_noise = sweep(
            mean(q), mean(q * informative.noise), mean(q * informative.fit_noise)
        )
        self._class_rows = shares / noise
        counts = shares**2 / fit_noise
        self.has_every_class = bool(counts.min() >= RARE_ROWS)
        # If unreadable rows are modelled, the unbiased labels would only find them again.
        unbiased = None if dependence.modelled else Unbiased.fitted(grouped, basis, shares, counts)
        information = Information.of(q, basis(grouped))
        unreadable = self._suspected_unreadable(of_whole_sample)
        self._lineariser = Lineariser(informative, basis, information, unbiased, unreadable)

        step, mean_gaps = self._sweep_population(grouped, of_whole_sample)
        self._newton = self._judged(step)
        self._gap = np.zeros(basis.size)
        if mean_gaps is not None:
            self._gap = information.by_tilt(mean_gaps) - self._newton.tilt

        quantities = self.target.reported(self.rows)
        linearised = self._lineariser(grouped, statistics, self._newton_change(grouped), quantities)
        self._check = self._checked(linearised) if unbiased else _Check()
        self.reported = dict(zip(quantities, self._means(quantities, linearised)))
        self.tables = self.corrected_tables(1, self._corrections(grouped))
        if grouped.marginals:
            # The reported quantities begin with the risk and the accuracy.
            of_risk, of_accuracy = (dependence.hidden_bias_factor * linearised.bias[:2]).tolist()
            self.sensitivity = Sensitivity(dependence.hidden, of_risk, of_accuracy)

    @property
    def disagreement(self) -> float:
        """The risk from the unbiased labels less the posterior's, or 0 if that is within noise."""
        return self._check.disagreement

    def means(self, quantities: list[Quantity]) -> list[Mean]:
        rows = self._lineariser.sample.rows
        statistics = kept(*self.posterior.statistics(rows))
        grouped = Grouped.of(rows, self.posterior.mixture, statistics).kept()
        linearised = self._lineariser(grouped, statistics, self._newton_change(grouped), quantities)
        return self._means(quantities, linearised)

    def corrections(self) -> tuple[float, list[Predictive]]:
        return 1, self._corrections(self._grouped(self._lineariser.sample.rows))

    def _suspected_unreadable(self, grouped: Grouped) -> FewUnreadable | None:
        """Irregular or coarse scores look like unreadable rows to this estimate. Dependence that
        was found is allowed for in its own way, whatever its cause."""
        is_coarse = any(expansion.floor is not None for expansion in self.posterior.expansions)
        is_regular = self.has_every_class and not (self.posterior.mixture.irregular or is_coarse)
        is_independent = not (self.dependence.pairs or self.dependence.modelled)
        if not (grouped.marginals and is_regular and is_independent):
            return None
        unreadable = FewUnreadable.fitted(grouped, self.population.is_sample)
        return unreadable if unreadable.share else None

    def _grouped(self, rows: Rows) -> Grouped:
        return Grouped.of(rows, self.posterior.mixture, self.posterior.statistics(rows))

    @property
    def _was_drawn_by_priority(self) -> bool:
        """Such a sample tells as much as a far larger uniform one."""
        return self.rows.stands_for is not None

    def _wants_newton_step(self) -> bool:
        if self._was_drawn_by_priority or not self.population.is_sample:
            return True
        needed = max(NEWTON_ROWS, NEWTON_ROWS_PER_FUNCTION * self._lineariser.basis.size)
        return len(self.rows) >= needed and not self.posterior.mixture.irregular

    def _sweep_population(
        self, of_informative: Grouped, of_whole_sample: Grouped
    ) -> tuple[Step | None, Array | None]:
        """Makes the one pass over every row, and sets ``totals``. It returns the Newton step and
        the unbiased labels' mean gaps, if there are any."""
        lineariser = self._lineariser
        unbiased = lineariser.unbiased
        newton = None
        if of_informative.marginals and self._wants_newton_step():
            shares = self.posterior.mixture.shares
            newton = NewtonStep(of_informative, lineariser.basis, lineariser.information, shares)

        def results(rows: Rows) -> tuple[Predictive, list[Lazy]]:
            grouped = of_whole_sample if rows is self.rows else self._grouped(rows)
            equations = newton.equations(grouped) if newton else []
            moments = unbiased.moments(grouped) if unbiased else []
            return Predictive(rows, grouped.posterior), equations + moments

        self.totals = Totals.of(self.population, self.swept(), results)
        n_equations = newton.n_equations if newton else 0
        step = newton.solve(self.totals.more[:n_equations]) if newton else None
        mean_gaps = unbiased.mean_gaps(self.totals.more[n_equations:]) if unbiased else None
        return step, mean_gaps

    def _judged(self, step: Step | None) -> _Newton:
        """Decides whether to take the step, and how much misfit to allow for."""
        k = self.rows.width
        n_functions = self._lineariser.basis.size
        n_shapes = n_functions - k  # These are the functions other than the constants.
        n_rows = self.population.effective_rows
        n_sampled = self.rows.effective_rows
        is_irregular = self.posterior.mixture.irregular
        usual = (USUAL_MISFIT * min(k, MISFIT_CLASSES)) ** 2
        unseen = max(min(usual, math.sqrt(2 * n_shapes) / n_rows), LEAST_MISFIT**2)
        if step is None:
            return _Newton(np.zeros(n_functions), 1.0, 0.0 if is_irregular else math.sqrt(unseen))

        # A regular fit shares its weights between the classes, so it holds less noise.
        of_fit = _chance_level(n_shapes if is_irregular else n_shapes / k, n_sampled)
        inside = step.misfit_inside - of_fit - _chance_level(n_shapes, n_rows)
        outside = step.misfit_outside - REMAINDER * of_fit - _chance_level(3 * k, n_rows)
        seen = min(max(0, inside, outside), MOST_MISFIT**2)
        # If the fit is of these very rows and shows no misfit, the step is only noise.
        is_noise = self.population.is_sample and not self._was_drawn_by_priority and not seen
        return _Newton(
            tilt=np.zeros(n_functions) if is_noise else step.tilt,
            remainder=min(1, REMAINDER + SECOND_ORDER * n_functions / n_sampled),
            misfit=math.sqrt(seen + unseen),
        )

    def _checked(self, linearised: Linearised) -> _Check:
        """Weighs the unbiased labels against the posterior. The risk, which is the first of the
        ``linearised`` terms, settles that for every quantity."""
        is_irregular = self.posterior.mixture.irregular
        row_variance = linearised.row_variance[0]
        squared_bias = (IRREGULAR_BIAS if is_irregular else REGULAR_BIAS) ** 2 * row_variance
        lasting = (LASTING_LOSS * self._newton.misfit) ** 2 * row_variance
        gap = self._gap @ linearised.pull[:, 0]
        noise = linearised.gap_variance[0]

        # The labels have a bias too, from the fewer rows on which they were unmixed.
        n_unmixed = self._lineariser.sample.rows.effective_rows
        times_more_rows = max(1, self.population.effective_rows / n_unmixed)
        label_bias = unmixing_bias(self.rows.width, n_unmixed) * np.sqrt(noise * times_more_rows)
        of_labels = PLAIN_GAP * np.sqrt(noise) + label_bias
        of_posterior = 2 * np.sqrt(squared_bias + lasting)
        disagreement = 0.0
        if abs(gap) > math.hypot(of_labels, of_posterior):
            disagreement = float(gap)
        elif self._newton.tilt.any() and not is_irregular:
            # The step has measured the bias, and the better for having more rows than the fit.
            squared_bias *= (len(self.rows) / self.population.n_seen) ** 2
        if not noise > 0:
            return _Check(disagreement=disagreement)

        label_error = noise + (label_bias / 2) ** 2 * (1 - 1 / times_more_rows)
        trust = float((squared_bias + lasting) / (squared_bias + lasting + label_error))
        gap_weight = (trust**2 * label_error + (1 - trust) ** 2 * squared_bias) / noise
        return _Check(trust, gap_weight, disagreement)

    def _tilt(self, grouped: Grouped, weights: Array) -> Lazy:
        """Returns, for each class, the sum of its functions with these weights."""
        by_class = np.arange(len(weights)).reshape(-1, len(grouped.posterior)).T
        return self._lineariser.basis(grouped)[by_class.ravel()].combined(weights[by_class], 0.0)

    def _newton_change(self, grouped: Grouped) -> Lazy:
        """Returns the Newton step's change in the posterior."""
        q = grouped.posterior
        if not self._newton.tilt.any():
            return 0 * q
        tilt = self._tilt(grouped, self._newton.tilt)
        tilt -= (q * tilt).sum()
        bounded = tilt / (tilt * tilt).affine(1 / LONGEST_TILT**2, 1.0).sqrt()
        return (q.log(1e-30) + bounded).softmax()[0] - q

    def _corrections(self, grouped: Grouped) -> list[Predictive]:
        """Returns the change in the posterior from the Newton step and the unbiased labels."""
        if not (self._check.trust or self._newton.tilt.any()):
            return []
        q = grouped.posterior
        tilt = self._tilt(grouped, self._check.trust * self._gap)
        change = self._newton_change(grouped) + q * (tilt - (q * tilt).sum())
        return [Predictive(self._lineariser.sample.rows, change)]

    def _means(self, quantities: list[Quantity], linearised: Linearised) -> list[Mean]:
        gaps = self._gap @ linearised.pull
        values = self.totals.in_place_of(quantities, linearised.plug_in)
        values += linearised.newton_change + self._check.trust * gaps
        errors = np.sqrt(self._variances(quantities, linearised, gaps))
        population = self.population
        means = as_means(quantities, values, errors, population.n_rows, population.effective_rows)
        biases = unstacked(quantities, UNREADABLE_ALLOWANCE * linearised.unreadable_bias)
        for i, (quantity, bias) in enumerate(zip(quantities, biases)):
            down_and_up = quantity.shaped(bias.clip(0)), quantity.shaped((-bias).clip(0))
            means[i] = means[i]._replace(allowance=down_and_up)
            if quantity.by_outcome:
                means[i] = means[i]._replace(effective_rows=self._class_rows)
        return means

    def _variances(self, quantities: list[Quantity], linearised: Linearised, gaps: Array) -> Array:
        """A bias that must be spanned joins as the variance whose two standard errors reach it."""
        variances = linearised.variance + self._newton.remainder**2 * linearised.sample_variance
        variances += self._check.gap_weight * linearised.gap_variance

        lasting = [
            (LASTING_LOSS if quantity.is_loss else LASTING_BOUNDED) ** 2 * of_row
            for quantity, of_row in zip(quantities, unstacked(quantities, linearised.row_variance))
        ]
        variances += ((1 - self._check.trust) * self._newton.misfit) ** 2 * np.concatenate(lasting)
        if self.disagreement:  # Either estimate may be the wrong one, so the interval spans both.
            variances += (gaps / 2) ** 2
        variances += (self.dependence.bias_factor * linearised.bias / 2) ** 2
        variances += self._class_bias(quantities, linearised, gaps)
        variances += self.totals.outlying_variance(quantities, variances)
        return variances

    def _class_bias(self, quantities: list[Quantity], linearised: Linearised, gaps: Array) -> Array:
        """Returns the squared bias that each figure of one class shows in its own gap.

        Skewed views move the border between two classes. That hardly moves the risk, by which the
        trust is set. The estimate gap^2 - var(gap) counts only if the figure is the noisier.
        """
        by_outcome = [
            np.full(len(of_quantity), quantity.by_outcome)
            for quantity, of_quantity in zip(quantities, unstacked(quantities, gaps))
        ]
        squared = (1 - self._check.trust) ** 2 * np.maximum(gaps**2 - linearised.gap_variance, 0)
        is_telling = np.concatenate(by_outcome) & (linearised.gap_variance < linearised.variance)
        return np.where(is_telling, squared, 0)


def _chance_level(freedom: float, n_rows: float) -> float:
    """Returns a score statistic for one row that chance seldom passes: a chi-square's mean and
    three standard deviations."""
    return (freedom + 3 * math.sqrt(2 * freedom)) / n_rows
