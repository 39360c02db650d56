"""Maximising the mixture's likelihood, without labels."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from ..._core.arrays import Array
from ..._core.lbfgs import Minimum, minimise
from ...kernels._api import third_moment
from ...kernels._lazy import Lazy, added, effective_rows, on_rows, outer, stack, sweep
from .canonical import canonical, whitened
from .decomposition import by_power_method
from .families import Family, PerClass, Shared
from .mixture import Likelihood, Mixture

CONFUSIONS = 4  # other classes that each class may resemble, where the rows cannot show more
ROWS_PER_CONFUSION = 40  # with so many for each pair of classes, any class may resemble any other
ROWS_PER_WEIGHT = 4  # of one view, for every weight to be freed
MOST_FREE_CLASSES = 32  # past this, freeing every weight is slow, and has not been seen to gain
FEW_CLASSES = 4  # with so few, a view can be irregular in ways that linear weights do not show
DEAD = 0.1  # of an equal share: a class under this may have died in the fit
CLEAR_GAIN = 3  # nats, on all the rows together: a likelihood ratio of 20
CLEAR_CLASS = 12  # nats of evidence for a rare class; chance gives up to 8, and two for each class
RARE_START = 0.003  # of the commonest class; from here the solver reaches 0.0001 and 0.03 alike
STRAYED = 0.5  # of the most evidence so far
MAX_ITERATIONS = 120
PATIENCE = 8  # steps without a gain on the held-out rows
TRIAL_STEPS = 3  # bring a family nine tenths of its gain
STALLED = 1e-4  # nats a row in that many steps, beside one nat in all
STILL_CLIMBING = 0.02  # the same, from which a fit that ran out of steps has not converged
TOLERANCE = 0.04  # nats in all: under a third of a standard error in any direction
FINEST_TOLERANCE = 2e-6  # nats a row, which float32 can still show
RIDGE = 0.1  # nats in all, for whitened weights of 1: it only keeps separable classes finite
START_SHARPNESS = 3  # turns the moments' unmixed indicators, 0 or 1, into logits


def fit_shared(statistics: list[Lazy], k: int, shares: Array | None = None) -> Mixture:
    """One slope per view and block serves all classes, so that a rare or absent class borrows from
    the others. It starts from equal shares, or from these."""
    family = Shared(statistics, k)
    found = Minimum(family.start(shares), "converged")
    if not statistics[0].weights:
        found = _maximise(family, found.x, statistics, statistics[0].n_rows)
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
        found, n = _maximise(family, best[1], statistics, now, strays), now
    return _finish(family, best[1], found.converged, statistics)


def fit_rare(statistics: list[Lazy], k: int, common: Iterable[int]) -> Mixture | None:
    """The best fit that starts with nearly all rows in one of the ``common`` classes; None if it
    does not clearly show any other. Correlations between the views miss classes so rare."""
    starts = (np.where(np.arange(k) == c, 1, RARE_START) for c in common)
    fits = {
        Likelihood(x, statistics).evidence: x
        for x in (fit_shared(statistics, k, s) for s in starts)
    }
    return fits[max(fits)] if max(fits, default=0) > CLEAR_CLASS + 2 * k else None


def with_freer_weights(fit: Mixture, statistics: list[Lazy], held_out: Array) -> Mixture:
    """Two families, each freer than the last, and each kept only if it plainly gains. Linear
    weights for each class learn which classes resemble which. Then every weight is freed."""
    k = len(fit.columns)
    mass = (
        np.ones(len(held_out))
        if statistics[0].weights is None
        else statistics[0].weights.values()[0]
    )
    if min(np.count_nonzero(mass[held_out]), np.count_nonzero(mass[~held_out])) < 2 * k:
        return fit
    train = on_rows(slice(None), *statistics, factors=~held_out)
    n = _kish(train)
    fit = _with_linear(fit, statistics, train, n)
    if k > MOST_FREE_CLASSES or ROWS_PER_WEIGHT * k * len(statistics[0]) > len(held_out):
        return fit
    test = on_rows(held_out, *statistics)
    if fit.irregular or k <= FEW_CLASSES:
        fit = _with_dense(fit, statistics, train, test, n)
    # A class can die whose own score does not single it out, as in the middle of an ordinal scale.
    alive = int((np.exp(fit.log_shares) > DEAD / k).sum())
    if alive < k and (start := _from_moments(on_rows(~held_out, *statistics), k, alive)):
        rival = _with_dense(start, statistics, train, test, n)
        gain = Likelihood(rival, test).value - Likelihood(fit, test).value
        return rival if gain * _kish(test) > 3 * CLEAR_GAIN else fit
    return fit


def _kish(statistics: list[Lazy]) -> float:
    return float(effective_rows(statistics[0][:1].affine(0.0, 1.0))[0])


def _from_moments(statistics: list[Lazy], k: int, alive: int) -> Mixture | None:
    """A start from the tensor power method, if the views agree on more classes than are alive."""
    (width, n), white = (len(statistics[0]), _kish(statistics)), whitened(statistics[:3])
    bases, strengths, _ = zip(*(canonical(white[v], white[v - 1]) for v in range(3)))
    if min(each[alive - 1] for each in strengths) < 4 * np.sqrt(width / n):  # twice the noise's
        return None
    maps = [basis[:, : k - 1].T @ x.whitener for basis, x in zip(bases, white)]
    a, b, c = (stack([m @ x, x[:1].affine(0.0, 1.0)]) for m, x in zip(maps, statistics))
    found = by_power_method(
        third_moment(a.by_weight().values().T, b.values().T, c.values().T), k, 0
    )
    weights, biases = np.zeros((len(statistics), k, width)), np.zeros((len(statistics), k))
    for v, means in enumerate(found.means):
        unmix = START_SHARPNESS * np.linalg.pinv(means, 1e-3)
        weights[v], biases[v] = unmix[:, :-1] @ maps[v], unmix[:, -1]
    start = Mixture(np.tile(np.arange(width), (k, 1)), weights, biases, np.zeros(k), 0 * biases)
    start = Likelihood(start, statistics).mixture
    return replace(start, intercept=-start.log_normalisers.sum(0), irregular=True)


def _with_linear(fit: Mixture, statistics: list[Lazy], train: list[Lazy], n: float) -> Mixture:
    """Run to convergence: what the classes' overlap hides is fitted last, and matters most."""
    k, width = len(fit.columns), len(train[0])
    # Each class reads its own statistics, and the scores that rise most with it.
    means = sweep(outer(fit.posterior(train), added([x[:k] for x in train])))[0]
    np.fill_diagonal(means, np.inf)
    read = k if n >= ROWS_PER_CONFUSION * k * k else 1 + CONFUSIONS
    scores = np.argsort(-means, axis=1)[:, :read]
    own = np.arange(k)[:, None] + np.arange(k, width - 1, k)
    own = np.c_[own, np.full(k, width - 1)]
    family = PerClass(train, fit, np.c_[scores, own])
    freedom = len(train) * (min(scores.size, (k - 1) ** 2) + own.size)
    needed, values = Likelihood(fit, train).value + (freedom + CLEAR_GAIN) / n, []  # Akaike's test

    def hopeless(_: Array, loss: float) -> bool:
        values.append(-loss)
        return len(values) >= TRIAL_STEPS and -loss <= needed

    found = _maximise(family, family.start(), train, n, hopeless)
    gains = max(values, default=-np.inf) > needed
    return _finish(family, found.x, found.converged, statistics) if gains else fit


def _with_dense(
    fit: Mixture, statistics: list[Lazy], train: list[Lazy], test: list[Lazy], n: float
) -> Mixture:
    """Stopped early: these weights are too many to converge without overfitting."""
    family = PerClass(train, fit, np.tile(np.arange(len(test[0])), (len(fit.columns), 1)))
    best, scores, n_test = family.start(), [Likelihood(fit, test).value], _kish(test)

    def recent_gain() -> float:
        return max(scores) - max(scores[:-PATIENCE], default=-np.inf)

    def enough(parameters: Array, _: float) -> bool:
        nonlocal best
        score = Likelihood(family.unpack(parameters), test).value
        best = parameters if score > max(scores) else best
        scores.append(score)
        return bool(recent_gain() < STALLED + 1 / n_test)

    converged = (
        _maximise(family, family.start(), train, n, enough).converged
        or recent_gain() < STILL_CLIMBING
    )
    if (max(scores) - scores[0]) * n_test < CLEAR_GAIN:
        return fit
    return _finish(family, best, converged, statistics)


def penalised_loss(
    family: Family, statistics: list[Lazy], ridge: float, parameters: Array
) -> tuple[float, Array]:
    """ridge |weights|^2 / 2 - L, and its gradient."""
    likelihood, weights = (
        Likelihood(family.unpack(parameters), statistics),
        parameters[: family.size],
    )
    by_weights, by_biases, by_intercept = likelihood.gradient()
    by_family = family.gradient(by_weights, by_biases) - ridge * weights
    gradient = -np.concatenate([by_family, *by_biases, by_intercept])
    return float(ridge / 2 * weights @ weights) - likelihood.value, gradient


def _maximise(
    family: Family,
    start: Array,
    statistics: list[Lazy],
    n: float,
    enough: Callable[[Array, float], bool] | None = None,
) -> Minimum:
    objective = partial(penalised_loss, family, statistics, RIDGE / n * family.ridge)
    tolerance = max(TOLERANCE, FINEST_TOLERANCE * min(n, statistics[0].n_rows)) / n
    return minimise(objective, start, tolerance, MAX_ITERATIONS, enough, family.preconditioner)


def _finish(family: Family, parameters: Array, converged: bool, statistics: list[Lazy]) -> Mixture:
    mixture = Likelihood(family.unpack(parameters), statistics).mixture
    return replace(mixture, converged=converged, irregular=isinstance(family, PerClass))
