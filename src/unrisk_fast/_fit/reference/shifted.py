"""One model's figures and their errors, from one or more readings of its rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._data.rows import Rows
from ..._core.arrays import Array, row_chunks
from ..._summarise.population import Population
from ...kernels._lazy import Lazy, lazy, mean, mean_and_variance, outer, stack, sweep
from ..base import Fit, Mean, as_means
from ..._data.quantity import Quantity, stacked_terms
from ..views.linearised import first_moments
from ..._shift.baseline import Baseline
from .drift import Chances, Reading
from ..._shift.explain import Explanation

# The doubts were set so that the intervals hold on the cases that bench/one_model.py tunes on.
# They are in standard deviations of one row's value, and grow as the root of a distance up to:
FULL_DRIFT, FULL_DISORDER = 0.02, 0.05
DOUBT_OF_DRIFT = {True: 0.14, False: 0.25}  # with features, and with scores alone
DOUBT_OF_DISORDER = 0.4  # which no reading can see
DOUBT_OF_MENDING = 0.03
DOUBT_OF_CHANGE = {"broken columns": 0.04, "other": 0.1}  # shares of the change since the reference
DISSENT = 0.3  # of the range of the three readings of a drift
CHECKED_ROWS = 3000  # on which the other readings are compared with the first


class Remembered:
    """Keeps the sample's, which every figure needs."""

    def __init__(self, chances: Chances, sample: Rows) -> None:
        self.chances, self.sample, self.of_sample = chances, sample, _by_chunks(chances, sample)

    def __call__(self, rows: Rows) -> Lazy:
        found = self.of_sample if rows is self.sample else _by_chunks(self.chances, rows)
        return lazy(found.T, rows.lazy_weights)


def _by_chunks(chances: Chances, rows: Rows) -> Array:
    width = max(100, rows.n_classes, rows.inputs.shape[1])
    return np.concatenate([chances(rows.take(x)) for x in row_chunks(len(rows), width)])


class OneModel(Fit):
    """The first reading's mean of g, less its error on the weighted reference. The variance is

        sampling of the rows, of their labels and of the reference
        + (DOUBT_OF_CHANGE x change)^2 + (doubt x sd)^2 + what the other readings say

    ``rivals`` are as likely as the first, so two standard errors reach each of them. ``others`` are
    the first's equals under drift, and a share of their range counts.
    """

    name = "one-model"
    predict: Remembered

    def __init__(
        self,
        population: Population,
        baseline: Baseline,
        explanation: Explanation,
        first: Reading,
        others: Sequence[Reading] = (),
        rivals: Sequence[Reading] = (),
    ) -> None:
        self.population, self.baseline, self.explanation = population, baseline, explanation
        self.first, self.others, self.rivals = first, others, rivals
        self.predict = Remembered(first.predict, self.rows)
        self.reference = baseline.rows.standing_for(explanation.weighting.factors)
        self.checked = self.rows.take(typical := self.rows.typical(CHECKED_ROWS))
        self.checked = replace(self.checked, weights=None, stands_for=None)
        self._chances = [self.predict.of_sample[typical]]
        self._chances += [each.predict(self.checked) for each in (*others, *rivals)]

    def _errors(self, reading: Reading) -> Lazy:
        return self.reference.one_hot() - lazy(reading.on_reference.T)

    def rectifier(self) -> tuple[float, list[tuple[Rows, Lazy]]]:
        return 1, [(self.reference, self._errors(self.first))]

    def means(self, quantities: list[Quantity]) -> list[Mean]:
        plain, known = [each._replace(plus=None) for each in quantities], Population(self.reference)
        errors = [
            stacked_terms(plain, self.reference, self._errors(x))
            for x in (self.first, *self.others)
        ]
        biases = sweep(*map(mean, errors))
        centre, variance, through_mix = self._sampling(quantities)
        value = self.totals.in_place_of(quantities, centre) + biases[0]
        variance += sweep(known.subsample().variance(errors[0] - biases[0]))[0]
        variance += through_mix / known.effective_rows

        terms = (stacked_terms(quantities, self.checked, lazy(x.T)) for x in self._chances)
        readings = np.add(sweep(*map(mean, terms)), biases + biases[:1] * len(self.rivals))
        equals, rivals = np.split(readings - readings[0], [1 + len(self.others)])
        variance += (DISSENT * np.ptp(equals, axis=0)) ** 2 + (rivals**2).max(0, initial=0) / 4
        usual, spread = mean_and_variance(
            stacked_terms(quantities, self.reference, self.reference.one_hot()).widened()
        )
        found = self.explanation
        variance += (DOUBT_OF_CHANGE.get(found.kind, 0) * (value - usual)) ** 2
        doubt = DOUBT_OF_DRIFT[bool(self.rows.schema.features)] ** 2 * min(
            1, found.drift / FULL_DRIFT
        )
        doubt += DOUBT_OF_DISORDER**2 * min(1, found.disorder / FULL_DISORDER)
        doubt += DOUBT_OF_MENDING**2 * bool(found.broken)
        variance += doubt * spread + self.totals.outlying_variance(quantities, value)
        size = min(self.population.effective_rows, known.effective_rows)
        return as_means(quantities, value, np.sqrt(variance), self.population.n_rows, size)

    def _sampling(self, quantities: list[Quantity]) -> tuple[Array, Array, Array]:
        """The terms' mean, its variance, and one row's variance through a fitted class mix, which
        is pull' Cov(q)^-1 pull. The variance includes that of these rows' own labels."""
        sample, q = self.population.subsample(), self.predict(self.rows)
        pairs = [(each, each.g(self.rows)) for each in quantities]
        terms = stack([each.terms(self.rows, q, g) for each, g in pairs])
        spreads = stack([each.posterior_variance(q, g) for each, g in pairs])
        centre, labels = sweep(mean(terms), mean(spreads * sample.label_noise))
        through_mix = 0 * centre
        if self.explanation.weighting.kind == "class mix":
            _, shares, pull = first_moments(terms, q, q, pairs)
            information = sweep(outer(q, q))[0] - np.outer(shares, shares)
            ridge = np.diag(shares + 1e-9) / self.rows.effective_rows
            through_mix = (pull * np.linalg.solve(information + ridge, pull)).sum(0)
        own = sweep(sample.variance(terms - centre))[0]
        return centre, own + labels + through_mix / self.rows.effective_rows, through_mix

    @property
    def gain(self) -> float:
        """The accuracy that the first reading's classes add to the model's. After drift the other
        readings judge that, as each thinks too well of itself."""
        best, credit = self._chances[0].argmax(1), self.checked.credit().values().T
        if (threshold := self.rows.schema.threshold) is not None:
            best = (self._chances[0][:, 1] >= threshold).astype(np.intp)
        judges = self._chances[1 : 1 + len(self.others)] or self._chances[:1]
        gains = [np.mean(x[np.arange(len(x)), best] - (x * credit).sum(1)) for x in judges]
        return float(np.mean(gains))
