"""Maximising the mixture's likelihood, without labels, in families of more and more weights."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ..._core.arrays import Array
from ..._core.lbfgs import Minimum, minimise
from ...kernels._lazy import Lazy, added, effective_rows, on_rows, outer, sweep
from .families import Family, PerClass, Shared
from .mixture import Likelihood, Mixture

CONFUSIONS = 4  # other classes that each class may resemble, where the rows cannot show more
ROWS_PER_CONFUSION = 40  # with so many for each pair of classes, any class may resemble any other
ROWS_PER_WEIGHT = 4  # of one view, for every weight to be freed
MOST_FREE_CLASSES = 32  # past this, freeing every weight is slow, and has not been seen to gain
FEW_CLASSES = 4  # with so few, a view can be irregular in ways that linear weights do not show
CLEAR_GAIN = 3  # nats, on all the rows together: a likelihood ratio of 20
CLEAR_CLASS = 12  # nats of evidence for a rare class; chance gives up to 8, and two for each class
STRAYED = 0.5  # of the most evidence so far
MAX_ITERATIONS = 120
PATIENCE = 8  # steps without a gain on the held-out rows
TRIAL_STEPS = 3  # bring a family nine tenths of its gain
STALLED = 1e-4  # nats a row in that many steps, beside one nat in all
STILL_CLIMBING = 0.02  # the same, from which a fit that ran out of steps has not converged
TOLERANCE = 0.04  # nats in all: under a third of a standard error in any direction
FINEST_TOLERANCE = 2e-6  # nats a row, which float32 can still show
RIDGE = 0.1  # nats in all, for whitened weights of 1: it only keeps separable classes finite


def penalised_loss(
    family: Family, statistics: list[Lazy], ridge: float, evenness: float, parameters: Array
) -> tuple[float, Array]:
    """ridge |weights|^2 / 2 - L, and its gradient."""
    weights = parameters[: family.size]
    likelihood = Likelihood(family.unpack(parameters), statistics, evenness)
    by_weights, by_biases, by_intercept = likelihood.gradient()
    by_family = family.gradient(by_weights, by_biases) - ridge * weights
    gradient = -np.concatenate([by_family, *by_biases, by_intercept])
    return float(ridge / 2 * weights @ weights) - likelihood.value, gradient


def _maximise(
    family: Family,
    start: Array,
    statistics: list[Lazy],
    n: float,
    evenness: float,
    enough: Callable[[Array, float], bool] | None = None,
) -> Minimum:
    objective = partial(penalised_loss, family, statistics, RIDGE / n * family.ridge, evenness)
    tolerance = max(TOLERANCE, FINEST_TOLERANCE * min(n, statistics[0].n_rows)) / n
    return minimise(objective, start, tolerance, MAX_ITERATIONS, enough, family.preconditioner)


def _finish(family: Family, parameters: Array, converged: bool, statistics: list[Lazy]) -> Mixture:
    mixture = Likelihood(family.unpack(parameters), statistics).mixture
    return replace(mixture, converged=converged, irregular=isinstance(family, PerClass))


def kish(statistics: list[Lazy]) -> float:
    return float(effective_rows(statistics[0][:1].affine(0.0, 1.0))[0])


def fit_shared(
    statistics: list[Lazy], k: int, shares: Array | None = None, evenness: float = 0
) -> Mixture:
    """One slope per view and block serves all classes, so that a rare or absent class borrows from
    the others. It starts from equal shares, or from these."""
    family = Shared(statistics, k)
    found = Minimum(family.start(shares), "converged")
    if not statistics[0].weights:
        found = _maximise(family, found.x, statistics, statistics[0].n_rows, evenness)
        return _finish(family, found.x, found.converged, statistics)
    # A few heavy rows that agree by chance look like a rare class, but give little evidence.
    best, n = (-np.inf, found.x), 0.0

    def strays(parameters: Array, _: float) -> bool:
        nonlocal best
        evidence = Likelihood(family.unpack(parameters), statistics).evidence
        if not (lost := evidence < STRAYED * best[0] and best[0] > CLEAR_CLASS):
            best = max(best[0], evidence), parameters
        return lost

    while (now := Likelihood(family.unpack(best[1]), statistics).effective_rows) > 2 * n:
        found, n = _maximise(family, best[1], statistics, now, evenness, strays), now
    return _finish(family, best[1], found.converged, statistics)


@dataclass(frozen=True)
class Freer:
    """Two families, each freer than the last, and each kept only if it plainly gains. Linear
    weights for each class learn which classes resemble which. Then every weight is freed."""

    statistics: list[Lazy]
    held_out: Array
    k: int

    @cached_property
    def train(self) -> list[Lazy]:
        return on_rows(slice(None), *self.statistics, factors=~self.held_out)

    @cached_property
    def test(self) -> list[Lazy]:
        return on_rows(self.held_out, *self.statistics)

    @cached_property
    def has_rows(self) -> bool:
        weights = self.statistics[0].weights
        counted = weights.values()[0] > 0 if weights else np.ones(len(self.held_out), bool)
        return bool(np.bincount(self.held_out[counted], minlength=2).min() >= 2 * self.k)

    @property
    def allows_dense(self) -> bool:
        needed = ROWS_PER_WEIGHT * self.k * len(self.statistics[0])
        return self.has_rows and self.k <= MOST_FREE_CLASSES and len(self.held_out) >= needed

    def __call__(self, fit: Mixture, evenness: float = 0) -> Mixture:
        fit = self.linear(fit, evenness) if self.has_rows else fit
        worthwhile = fit.irregular or self.k <= FEW_CLASSES
        return self.dense(fit, evenness) if worthwhile and self.allows_dense else fit

    def gain(self, fit: Mixture, over: Mixture) -> float:
        """In nats, on the held-out rows."""
        test = self.test
        return (Likelihood(fit, test).value - Likelihood(over, test).value) * kish(test)

    def linear(self, fit: Mixture, evenness: float) -> Mixture:
        """Run to convergence: what the classes' overlap hides is fitted last, and matters most."""
        k, train, width, n = self.k, self.train, len(self.train[0]), kish(self.train)
        # Each class reads its own statistics, the last one, and the scores that rise most with it.
        means = sweep(outer(fit.posterior(train), added([x[:k] for x in train])))[0]
        np.fill_diagonal(means, np.inf)
        read = k if n >= ROWS_PER_CONFUSION * k * k else 1 + CONFUSIONS
        scores = np.argsort(-means, axis=1)[:, :read]
        own = np.minimum(np.arange(k)[:, None] + np.arange(k, width, k), width - 1)
        family = PerClass(train, fit, np.c_[scores, own])
        freedom = len(train) * (min(scores.size, (k - 1) ** 2) + own.size)
        needed = (
            Likelihood(fit, train, evenness).value + (freedom + CLEAR_GAIN) / n
        )  # Akaike's test
        values = [-np.inf]

        def hopeless(_: Array, loss: float) -> bool:
            values.append(-loss)
            return len(values) > TRIAL_STEPS and -loss <= needed

        found = _maximise(family, family.start(), train, n, evenness, hopeless)
        gains = values[-1] > needed
        return _finish(family, found.x, found.converged, self.statistics) if gains else fit

    def dense(self, fit: Mixture, evenness: float = 0) -> Mixture:
        """Stopped early: these weights are too many to converge without overfitting."""
        train, test, n_test = self.train, self.test, kish(self.test)
        family = PerClass(train, fit, np.tile(np.arange(len(test[0])), (self.k, 1)))
        best, scores = family.start(), [Likelihood(fit, test, evenness).value]

        def recent_gain() -> float:
            return max(scores) - max(scores[:-PATIENCE], default=-np.inf)

        def enough(parameters: Array, _: float) -> bool:
            nonlocal best
            score = Likelihood(family.unpack(parameters), test, evenness).value
            best = parameters if score > max(scores) else best
            scores.append(score)
            return bool(recent_gain() < STALLED + 1 / n_test)

        found = _maximise(family, family.start(), train, kish(train), evenness, enough)
        if (max(scores) - scores[0]) * n_test < CLEAR_GAIN:
            return fit
        converged = found.converged or recent_gain() < STILL_CLIMBING
        return _finish(family, best, converged, self.statistics)
