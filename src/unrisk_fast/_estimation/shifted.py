"""Estimates for views that depend on each other, calibrated on a labelled reference."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np

from .._arrays import Array, generator
from .._scores.rows import Rows
from .drift import Drift
from .evidence import ACCURACY, Quantity
from .transfer import FITTING_ROWS, MAX_DIMENSIONS, Stacked, StudentMixture, balancing_shift

STRAY = 0.1  # the mixture is not used if EM on the reference itself moves the shares this far
DOUBT_OF_CHANGE = 0.1  # the error allowed on the estimated change since the reference
DOUBT_OF_LEVEL = 0.14  # and once anything has moved, in standard deviations of one row's value

Predictor: TypeAlias = Callable[[Rows], Array]


@dataclass(frozen=True)
class Member:
    """One estimator: its soft labels for the rows, and for the reference, where it is checked."""

    name: str
    predict: Predictor
    labels: Array
    on_reference: Array


@dataclass(frozen=True)
class Shifted:
    rows: Rows
    reference: Rows
    y: Array
    drift: Drift
    members: list[Member]
    """The one that gives the estimate comes first; the others widen its interval."""

    @property
    def labels(self) -> Array:
        return self.members[0].labels

    @property
    def size(self) -> float:
        return float(min(len(self.rows), len(self.y)))

    def predict(self, rows: Rows) -> Array:
        return self.members[0].predict(rows)

    def values(self, quantity: Quantity) -> tuple[Array, Array, Array, Array]:
        """Each member's estimate less its error on the reference; the first one's sampling
        variance; and the quantity's mean and variance on the reference."""
        gain, known = quantity.gain(self.rows), quantity.gain(self.reference)
        k, n = known.shape
        true = quantity.terms(self.reference, np.eye(k)[self.y].T, known)
        mix = self.drift.shares / np.bincount(self.y) * n if self.drift.size <= 1 else np.ones(k)
        values, variances = [], []
        for member in self.members:
            terms = quantity.terms(self.rows, member.labels, gain)
            errors = (true - quantity.terms(self.reference, member.on_reference, known)) * mix[
                self.y
            ]
            values.append(terms.mean(1) + errors.mean(1))
            variances.append(terms.var(1) / len(self.rows) + errors.var(1) / n)
        return np.array(values), variances[0], (true * mix[self.y]).mean(1), true.var(1)

    def mean(self, quantity: Quantity) -> tuple[Array, Array]:
        values, sampling, before, spread = self.values(quantity)
        change = (DOUBT_OF_CHANGE * (values[0] - before)) ** 2
        level = DOUBT_OF_LEVEL**2 * spread * min(1, self.drift.size**2 + 0.02)
        return values[0], np.sqrt(sampling + values.var(0) / 4 + change + level)

    def by_class(self, columns: Callable[[Rows], Array]) -> Array:
        k, n = self.members[0].on_reference.shape
        mix = self.drift.shares / np.bincount(self.y) * n if self.drift.size <= 1 else np.ones(k)
        errors = (np.eye(k)[self.y].T - self.members[0].on_reference) * mix[self.y]
        own = self.labels @ columns(self.rows).T / len(self.rows)
        return own + errors @ columns(self.reference).T / n

    def reordered(self, order: Array) -> "Shifted":
        members = [
            replace(m, predict=partial(_reordered, m.predict, order), labels=m.labels[order])
            for m in self.members
        ]
        return replace(self, members=members)


def _reordered(predict: Predictor, order: Array, rows: Rows) -> Array:
    return predict(rows)[order]


def thinned(rows: Rows) -> Rows:
    if len(rows) <= FITTING_ROWS:
        return rows
    return rows.take(generator(0).choice(len(rows), FITTING_ROWS, replace=False))


class Calibration:
    """What is fitted once on the reference."""

    def __init__(self, rows: Rows, y: Array) -> None:
        self.rows, self.y = rows, y
        self.shares = np.bincount(y) / len(y)
        self.stacked = Stacked.fitted(rows, y)

    @cached_property
    def _mixture(self) -> tuple[StudentMixture, Array] | None:
        """The mixture, and its labels after EM on the reference; None if that leads it astray."""
        if self.rows.scores[0].size > MAX_DIMENSIONS:
            return None
        mixture = StudentMixture.fitted(self.rows, self.y)
        labels = mixture.moved(thinned(self.rows))(self.rows)
        stray = np.abs(labels.mean(1) - self.shares).sum() / 2
        return (mixture, labels) if stray <= STRAY else None

    def applied(self, rows: Rows, drift: Drift) -> Shifted:
        def member(name: str, predict: Predictor, on_reference: Array) -> Member:
            return Member(name, predict, predict(rows), on_reference)

        remixed = self.stacked.shifted(np.log(drift.shares / self.shares))
        if drift.size <= 1:
            only = member("the reference in a new class mix", remixed, remixed(self.rows))
            return Shifted(rows, self.rows, self.y, drift, [only])
        some, calibrated = thinned(rows), self.stacked(self.rows)
        balanced = self.stacked.shifted(balancing_shift(self.stacked.logits(some), self.shares))
        members = [member("confidence at the reference's class mix", balanced, calibrated)]
        if self._mixture is None:
            members.append(member("calibrated confidence", self.stacked, calibrated))
            members.append(member("confidence at a new class mix", remixed, calibrated))
        else:
            mixture, labels = self._mixture
            members.append(member("a mixture moved by EM", mixture.moved(some), labels))
            members.append(member("a mixture moved by EM", mixture.moved(some, self.rows), labels))
        found = Shifted(rows, self.rows, self.y, drift, members)
        low, median, high = np.argsort(found.values(ACCURACY)[0][:, 0])
        return replace(found, members=[members[median], members[low], members[high]])
