"""The one estimator for rows that have shifted since a labelled reference."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._data.estimate import Mean, as_means
from ..._data.predictive import Predictive, Predictor
from ..._data.quantity import Quantity, unstacked
from ..._data.rows import Rows
from ..._summarise.population import Population
from ...kernels._lazy import Lazy, kept, mean, mean_and_variance, outer, stack, sweep
from ..base import Fit
from ..views.linearised import first_moments

# The candidates are compared on so many rows. Their differences need no more precision.
COMPARED_ROWS = 2000


class Candidate(NamedTuple):
    """One way to predict the rows' outcomes, and what it predicts on the reference, where the
    labels can check it."""

    name: str
    predictor: Predictor
    on_reference: Predictive
    is_shared: bool = False
    """Whether ``on_reference`` holds the reference's own calibrated predictions, which are the same
    for every window without a shift."""


class Rival(NamedTuple):
    """Another explanation that fits the rows as well as the chosen one."""

    name: str
    predictor: Predictor


class SystematicError(NamedTuple):
    """The standard error that more rows would not remove, as shares of four sizes."""

    of_change: float = 0
    """Of the estimated change since the reference."""
    of_spread: float = 0
    """Of the standard deviation of one row's value on the reference."""
    of_range: float = 0
    """Of the range of the estimates that the chosen candidate and its peers give."""
    of_deviation: float = 0
    """Of the mean deviation of one row's value, which a few gross errors do not swamp."""


class Assumption(NamedTuple):
    """How the rows are taken to relate to the reference."""

    reference: Rows
    """Weighted to be like the rows."""
    systematic: SystematicError
    before: Rows | None = None
    """The reference as it was, if the one above has been given the rows' fault."""
    fitted_mix: bool = False
    """Whether the outcomes' shares were fitted to these rows' own predictions."""
    past_variance: Callable[[list[Quantity]], Array | float] | None = None
    """Gives the variance that past errors show, beyond the noise of their labels."""


class Shifted(Fit):
    """The chosen candidate's mean of g, less its error on the reference. The variance (M4) is

        sampling of the rows, of their unseen labels, and of the reference
        + (of_change x change)^2 + (of_spread x sd)^2 + (of_range x range of the peers)^2
        + (of_deviation x mean deviation)^2 + the mean square of past errors

    Peers make other assumptions about a change that nothing explains. Rivals are other
    explanations that fit the rows as well, so the interval reaches each of them on its own side.
    """

    name = "reference"

    def __init__(
        self,
        population: Population,
        assumption: Assumption,
        chosen: Candidate,
        peers: Sequence[Candidate] = (),
        rivals: Sequence[Rival] = (),
    ) -> None:
        self.population = population
        self.assumption = assumption
        self.chosen = chosen
        self.peers = peers
        self.rivals = rivals
        self.predictor = chosen.predictor
        self.compared = self.rows.typical_rows(COMPARED_ROWS)
        predictors = [each.predictor for each in (chosen, *peers)] + [x.predictor for x in rivals]
        self.on_compared = [predictor(self.compared).computed() for predictor in predictors]

    def corrections(self) -> tuple[float, list[Predictive]]:
        return 1, [_misses(self.chosen, self.assumption.reference)]

    def means(self, quantities: list[Quantity]) -> list[Mean]:
        reference = self.assumption.reference
        known = reference.derived(Population, lambda: Population(reference))
        without_plus = [quantity._replace(plus=None) for quantity in quantities]
        bias, noise = self._bias(known, without_plus)
        misses = [_misses(peer, reference).stacked_terms(without_plus) for peer in self.peers]
        biases = [bias, *(sweep(*map(mean, misses)) if misses else ())]
        centre, of_sampling, through_mix = self._sampling(quantities)
        value = self.totals.in_place_of(quantities, centre) + bias
        noise = noise + of_sampling
        noise += through_mix / known.effective_rows

        variance = noise + self._systematic_variance(quantities, value)
        variance += self.totals.outlying_variance(quantities, value)
        if self.assumption.past_variance:
            variance += self.assumption.past_variance(without_plus)
        of_peers, of_rivals = self._differences(quantities, biases)
        variance += (self.assumption.systematic.of_range * np.ptp(of_peers, axis=0)) ** 2
        effective_rows = min(self.population.effective_rows, known.effective_rows)
        means = as_means(quantities, value, np.sqrt(variance), self.n_rows, effective_rows)
        if not self.rivals:
            return means

        reaches = (side.max(0).clip(0) + 2 * np.sqrt(noise) for side in (-of_rivals, of_rivals))
        sides = (_allowance(reach, 2 * np.sqrt(variance)) for reach in reaches)
        allowances = zip(*(unstacked(quantities, side) for side in sides))
        return [
            each._replace(allowance=tuple(map(quantity.shaped, allowance)))
            for each, quantity, allowance in zip(means, quantities, allowances)
        ]

    def _bias(self, known: Population, quantities: list[Quantity]) -> tuple[Array, Array]:
        """Returns the chosen candidate's error on the reference, and the variance of that. Calm
        windows share their candidate there, so its reported figures are computed once."""
        reference = self.assumption.reference

        def compute() -> tuple[Array, Array]:
            (misses,) = kept(_misses(self.chosen, reference).stacked_terms(quantities))
            (bias,) = sweep(mean(misses))
            return bias, sweep(known.subsample().variance(misses - bias))[0]

        is_shared = self.chosen.is_shared and quantities == self.target.reported(self.rows)
        return reference.derived(tuple(quantities), compute) if is_shared else compute()

    def _systematic_variance(self, quantities: list[Quantity], value: Array) -> Array | float:
        reference, systematic, before, *_ = self.assumption
        if not (systematic.of_change or systematic.of_spread or systematic.of_deviation):
            return 0.0
        observed = self.target.observed(reference).stacked_terms(quantities)
        usual, spread = mean_and_variance(observed.widened())
        variance = systematic.of_spread**2 * spread
        if systematic.of_deviation:
            variance += (systematic.of_deviation * sweep(mean(abs(observed - usual)))[0]) ** 2
        if before:
            usual = sweep(mean(self.target.observed(before).stacked_terms(quantities)))[0]
        return (systematic.of_change * (value - usual)) ** 2 + variance

    def _differences(self, quantities: list[Quantity], biases: list[Array]) -> list[Array]:
        """Returns how far from the chosen candidate's estimates its own and its peers' lie, and how
        far the rivals'. Both are (candidates, figures)."""
        estimates = np.array(biases + biases[:1] * len(self.rivals))
        if len(estimates) > 1:
            terms = (predictive.stacked_terms(quantities) for predictive in self.on_compared)
            estimates += sweep(*map(mean, terms))
        return np.split(estimates - estimates[0], [1 + len(self.peers)])

    def _sampling(self, quantities: list[Quantity]) -> tuple[Array, Array, Array]:
        """Returns the terms' mean on the sample, its variance, and one row's variance through a
        fitted mix. The variance includes that of these rows' own unseen labels."""
        sample = self.population.subsample()
        predictive = self.on_sample
        pairs = [(quantity, predictive.values(quantity)) for quantity in quantities]
        terms, spreads = kept(
            stack([predictive.terms(*pair) for pair in pairs]),
            stack([predictive.variance(*pair) for pair in pairs]),
        )
        centre, of_labels = sweep(mean(terms), mean(spreads * sample.label_noise))
        of_rows = sweep(sample.variance(terms - centre))[0]
        through_mix = 0 * centre
        if self.assumption.fitted_mix:
            through_mix = self._through_mix(terms, pairs)
        return centre, of_rows + of_labels + through_mix / self.rows.effective_rows, through_mix

    def _through_mix(self, terms: Lazy, pairs: list[tuple[Quantity, Lazy]]) -> Array:
        """Returns pull' Cov(q)^-1 pull. Here q are a row's probabilities, and the pull is the slope
        of the terms' mean in the outcomes' log shares."""
        chances = self.on_sample.weights
        _, shares, pull = first_moments(terms, chances, chances, pairs)
        information = sweep(outer(chances, chances))[0] - np.outer(shares, shares)
        ridge = np.diag(shares + 1e-9) / self.rows.effective_rows
        return (pull * np.linalg.solve(information + ridge, pull)).sum(0)


def _allowance(reach: Array, half_width: Array) -> Array:
    """Returns the allowance that takes an end of the 95% interval as far as ``reach``."""
    return (reach**2 - half_width**2).clip(0) / (4 * reach + 1e-300)


def _misses(candidate: Candidate, reference: Rows) -> Predictive:
    """Returns the reference's labels less the candidate's predictions of them."""
    predicted = replace(candidate.on_reference, rows=reference)
    return reference.schema.target.observed(reference) - predicted


def median_first(candidates: list[Candidate], rows: Rows, reference: Rows) -> list[Candidate]:
    """Returns three candidates with the one in front whose headline estimate is the median. Any
    one of the assumptions may fail badly, but two seldom fail in the same direction."""
    headline = rows.schema.target.headline_quantity
    some = rows.typical_rows(COMPARED_ROWS)

    def estimate(candidate: Candidate) -> float:
        guessed = sweep(mean(candidate.predictor(some).terms(headline)))[0][0]
        return float(guessed + sweep(mean(_misses(candidate, reference).terms(headline)))[0][0])

    low, median, high = sorted(candidates, key=estimate)
    return [median, low, high]
