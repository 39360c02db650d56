"""Estimates for views that depend on each other, calibrated on a labelled reference."""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ..._data.rows import Rows
from ..._core.arrays import Array
from ..._core.numerics import generator
from ..._summarise.population import Population
from ...kernels._lazy import Lazy, inner, lazy, mean, mean_and_variance, sweep
from ..base import Fit, Mean, as_means
from ..._data.quantity import ACCURACY, Columns, Quantity, stacked_terms
from .class_mix import Drift
from .moved_views import FITTING_ROWS, MAX_DIMENSIONS, Stacked, StudentMixture, balancing_shift

# These were set on the shifts of bench/dependent.py.
STRAY = 0.1  # the mixture is not used if EM on the reference itself moves the shares this far
DOUBT_OF_CHANGE = 0.1  # the error allowed on the estimated change since the reference
DOUBT_OF_LEVEL = 0.14  # and once anything has moved, in standard deviations of one row's value
WINDFALL = 0.02  # of accuracy, which is about the noise of a reference
LEAST_DOUBT = 0.02  # the share of that variance which stays when nothing has moved


class Member(NamedTuple):
    """One estimator: its posterior for any rows, and for the reference, where it is checked."""

    name: str
    predict: Columns
    on_reference: Array


class Shifted(Fit):
    """The first member's mean of g, less its error on the reference. Its variance is (M5)

        sampling + var(members) / 4 + (DOUBT_OF_CHANGE x change)^2 + (DOUBT_OF_LEVEL x sd)^2

    where the last term grows to that size with the squared misfit of a new class mix.
    """

    name = "reference"

    def __init__(
        self, population: Population, reference: Rows, drift: Drift, members: list[Member]
    ) -> None:
        self.population, self.reference, self.drift = population, reference, drift
        self.members, self.predict = members, members[0].predict
        ratios = drift.shares / _shares(reference)
        self._mix = lazy(ratios[reference.labels] if drift.calm else np.ones(len(reference)))

    def _errors(self, member: Member) -> Lazy:
        return (self.reference.one_hot() - lazy(member.on_reference)) * self._mix

    def rectifier(self) -> tuple[float, list[tuple[Rows, Lazy]]]:
        return 1, [(self.reference, self._errors(self.members[0]))]

    def by_member(self, quantities: list[Quantity]) -> list[tuple[Lazy, Lazy]]:
        """Each member's stacked terms on the rows, and their errors on the reference."""
        plain = [each._replace(plus=None) for each in quantities]
        return [
            (
                stacked_terms(quantities, self.rows, member.predict(self.rows).widened()),
                stacked_terms(plain, self.reference, self._errors(member)),
            )
            for member in self.members
        ]

    def means(self, quantities: list[Quantity]) -> list[Mean]:
        members, known = self.by_member(quantities), Population(self.reference)
        means = np.array([[sweep(mean(x))[0] for x in member] for member in members])
        value = self.totals.in_place_of(quantities, means[0, 0]) + means[0, 1]
        parts = zip((self.population, known), members[0], means[0])
        sampling = sum(sweep(x.subsample().variance(terms - m))[0] for x, terms, m in parts)
        true = stacked_terms(quantities, self.reference, self.reference.one_hot()).widened()
        change = (DOUBT_OF_CHANGE * (value - sweep(inner(true, self._mix))[0])) ** 2
        doubt = DOUBT_OF_LEVEL**2 * min(1, self.drift.misfit**2 + LEAST_DOUBT)
        variance = sampling + means.sum(1).var(0) / 4 + change + doubt * mean_and_variance(true)[1]
        variance += self.totals.outlying_variance(quantities, value)
        size = min(self.population.effective_rows, self.reference.effective_rows)
        return as_means(quantities, value, np.sqrt(variance), self.population.n_rows, size)

    def reordered(self, order: Array) -> "Shifted":
        members = [m._replace(predict=partial(_reordered, m.predict, order)) for m in self.members]
        return Shifted(self.population, self.reference, self.drift, members)


def _shares(labelled: Rows) -> Array:
    return np.bincount(labelled.labels, labelled.mass, labelled.n_classes) / labelled.mass.sum()


def _reordered(predict: Columns, order: Array, rows: Rows) -> Lazy:
    return predict(rows)[order]


def _subsample(rows: Rows) -> Rows:
    if len(rows) <= FITTING_ROWS:
        return rows
    return rows.take(generator(0).choice(len(rows), FITTING_ROWS, replace=False))


class Ensemble:
    """The members as fitted on the reference, ready to be moved to any rows."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.stacked = rows, Stacked.fitted(rows)
        self.shares = _shares(rows)

    @cached_property
    def _mixture(self) -> tuple[StudentMixture, Array] | None:
        """The mixture, and its posterior after EM on the reference; None if EM strays there."""
        if self.rows.scores[0].size > MAX_DIMENSIONS:
            return None
        mixture = StudentMixture.fitted(self.rows)
        posterior = mixture.moved(_subsample(self.rows))(self.rows).values()
        stray = np.abs(np.average(posterior, 1, self.rows.mass) - self.shares).sum() / 2
        return (mixture, posterior) if stray <= STRAY else None

    def applied(self, population: Population, drift: Drift) -> Shifted:
        """Of three members, the one whose accuracy is the median gives every figure; or the
        lowest, if the median would have a model gain from an unexplained change."""
        remixed = self.stacked.shifted(np.log(drift.shares / self.shares))
        if drift.calm:
            only = Member("remix", remixed, remixed(self.rows).values())
            return Shifted(population, self.rows, drift, [only])
        some, calibrated = _subsample(population.sample), self.stacked(self.rows).values()
        logits = self.stacked.logits(some).values()
        balanced = self.stacked.shifted(balancing_shift(logits, self.shares, some.mass))
        members = [Member("balanced_confidence", balanced, calibrated)]
        if self._mixture is None:
            members.append(Member("confidence", self.stacked, calibrated))
            members.append(Member("remixed_confidence", remixed, calibrated))
        else:
            mixture, posterior = self._mixture
            members.append(Member("em", mixture.moved(some), posterior))
            members.append(Member("matched_em", mixture.moved(some, self.rows), posterior))
        terms = Shifted(population, self.rows, drift, members).by_member([ACCURACY])
        accuracies = [sum(sweep(mean(x))[0][0] for x in member) for member in terms]
        low, median, high = (members[i] for i in np.argsort(accuracies))
        # A model that an outage made sure of itself carries the members that read it along.
        if self.rows.schema.model_kind and np.median(accuracies) > self.rows.accuracy() + WINDFALL:
            return Shifted(population, self.rows, drift, [low, median, high])
        return Shifted(population, self.rows, drift, [median, low, high])
