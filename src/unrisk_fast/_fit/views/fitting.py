"""Maximising the mixture's likelihood, without labels, in families of more and more weights."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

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
HOPE = 5  # times the promise of the second step bounds all that the later ones gain
MAX_ITERATIONS = 120
PATIENCE = 8  # steps without a gain on the held-out rows
STALLED = 1e-4  # nats a row in that many steps, beside one nat in all
STILL_CLIMBING = 0.02  # the same, from which a fit that ran out of steps has not converged
TOLERANCE = 0.04  # nats in all: under a third of a standard error in any direction
FINEST_TOLERANCE = 2e-6  # nats a row, which float32 can still show


class Objective:
    """ridge |weights|^2 / 2 - L, and its gradient, for ``n`` effective rows."""

    def __init__(self, family: Family, statistics: list[Lazy], n: float, evenness: float) -> None:
        self.family, self.statistics, self.n, self.evenness = family, statistics, n, evenness
        self.values: list[float] = []
        """Of L, at each call."""

    def __call__(self, parameters: Array) -> tuple[float, Array]:
        family, ridge = self.family, self.family.ridge / self.n
        likelihood = Likelihood(family.unpack(parameters), self.statistics, self.evenness)
        self.values.append(likelihood.value)
        self._latest, weights = (parameters, likelihood.mixture), parameters[: family.size]
        by_weights, by_biases, by_intercept = likelihood.gradient()
        by_family = family.gradient(by_weights, by_biases) - ridge * weights
        gradient = -np.concatenate([by_family, *by_biases, by_intercept])
        return float(ridge / 2 * weights @ weights) - likelihood.value, gradient

    def minimum(
        self, start: Array, enough: Callable[[Array, float], bool] | None = None
    ) -> Minimum:
        nats = max(TOLERANCE, FINEST_TOLERANCE * min(self.n, self.statistics[0].n_rows))
        nats *= max(1, self.family.n_classes / 10)  # what is left is spread over every class
        return minimise(
            self, start, nats / self.n, MAX_ITERATIONS, enough, self.family.preconditioner
        )

    def falls_short(self, freedom: int) -> bool:
        """Whether the gain so far fails Akaike's test for so many more weights."""
        return (max(self.values) - self.values[0]) * self.n <= freedom + CLEAR_GAIN

    def is_hopeless(self, freedom: int, promised: float) -> bool:
        """Whether it would fail even with several times what the next step promises."""
        gain = max(self.values) - self.values[0] + HOPE * promised
        return gain * self.n <= freedom + CLEAR_GAIN

    def mixture(self, parameters: Array, converged: bool, statistics: list[Lazy]) -> Mixture:
        """With the normalisers of these rows."""
        at, found = self._latest
        if statistics is not self.statistics or not np.array_equal(at, parameters):
            found = Likelihood(self.family.unpack(parameters), statistics).mixture
        return replace(found, converged=converged, irregular=isinstance(self.family, PerClass))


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
        objective = Objective(family, statistics, statistics[0].n_rows, evenness)
        found = objective.minimum(found.x)
        return objective.mixture(found.x, found.converged, statistics)
    # A few heavy rows that agree by chance look like a rare class, but give little evidence.
    best, n = (-np.inf, found.x), 0.0

    def strays(parameters: Array, _: float) -> bool:
        nonlocal best
        evidence = Likelihood(family.unpack(parameters), statistics).evidence
        if not (lost := evidence < STRAYED * best[0] and best[0] > CLEAR_CLASS):
            best = max(best[0], evidence), parameters
        return lost

    while (now := Likelihood(family.unpack(best[1]), statistics).effective_rows) > 2 * n:
        objective, n = Objective(family, statistics, now, evenness), now
        found = objective.minimum(best[1], strays)
        if not found.converged:  # so many effective rows can ask for more than float32 shows
            objective = Objective(family, [x.widened() for x in statistics], now, evenness)
            found = objective.minimum(best[1], strays)
    return objective.mixture(best[1], found.converged, statistics)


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
        # Two classes read everything already.
        worthwhile = fit.irregular or 2 < self.k <= FEW_CLASSES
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
        objective = Objective(family, train, n, evenness)
        found = objective.minimum(family.start(), lambda _, x: objective.is_hopeless(freedom, x))
        if objective.falls_short(freedom):
            return fit
        return objective.mixture(found.x, found.converged, self.statistics)

    def dense(self, fit: Mixture, evenness: float = 0) -> Mixture:
        """Stopped early: these weights are too many to converge without overfitting."""
        family = PerClass(self.train, fit, np.tile(np.arange(len(self.train[0])), (self.k, 1)))
        objective = Objective(family, self.train, kish(self.train), evenness)
        freedom = 0 if fit.irregular else family.size * (self.k - 1) // self.k
        steps, scores = [family.start()], list[float]()

        def recent_gain() -> float:
            """In nats a row, on the held-out rows."""
            for parameters in steps[len(scores) :]:
                scores.append(Likelihood(family.unpack(parameters), self.test, evenness).value)
            return max(scores) - max(scores[:-PATIENCE], default=-np.inf)

        def enough(parameters: Array, promised: float) -> bool:
            steps.append(parameters)
            if objective.falls_short(freedom):
                return objective.is_hopeless(freedom, promised)
            return recent_gain() < STALLED + 1 / kish(self.test)

        found = objective.minimum(steps[0], enough)
        if objective.falls_short(freedom):
            return fit
        converged = recent_gain() < STILL_CLIMBING or found.converged
        if (max(scores) - scores[0]) * kish(self.test) < CLEAR_GAIN:
            return fit
        return objective.mixture(steps[np.argmax(scores)], converged, self.statistics)
