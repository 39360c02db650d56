"""Fitting the mixture by its likelihood, without labels."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count

import numpy as np

from ..._core.arrays import Array
from ..._core.lbfgs import minimise
from ..._core.numerics import inverse_root
from ...kernels._api import third_moment
from .mixture import FEW_CLASSES, Family, Mixture, PerClass, Shared
from .moments import by_power_method

CONFUSIONS = 4  # other classes that each class may resemble, where the rows cannot show more
MAX_ITERATIONS = 120
PATIENCE = 8
CLEAR_GAIN = 3  # nats, on all the rows together


def fit_mixture(statistics: list[Array], n_classes: int, held_out: Array) -> Mixture:
    """Three families, each freer than the last, and each kept only if it plainly gains.

    One slope per view and block serves all classes, so that a rare or absent class borrows from
    the others. Linear weights for each class then learn which classes resemble which. Last, every
    weight is freed.
    """
    shared = Shared(statistics, n_classes)
    fit = _finish(shared, *_minimise(shared, statistics), statistics)
    if min(held_out.sum(), (~held_out).sum()) < 2 * n_classes:
        return fit
    train, test = ([np.compress(rows, x, 1) for x in statistics] for rows in (~held_out, held_out))
    fit = _with_linear(fit, statistics, train)
    affordable = n_classes <= FEW_CLASSES and n_classes * len(statistics[0]) <= len(held_out) / 4
    # With few classes, a view can be irregular in ways that linear weights do not show.
    promising = fit.irregular or n_classes <= 4
    if affordable and promising:
        fit = _with_dense(fit, statistics, train, test)
    # A class can die whose own score does not single it out, as in the middle of an ordinal scale.
    alive = int((np.exp(fit.log_shares) > 0.1 / n_classes).sum())
    if affordable and alive < n_classes and (start := _from_moments(train, n_classes, alive)):
        rival = _with_dense(start, statistics, train, test)
        gain = _likelihood(rival, test)[0] - _likelihood(fit, test)[0]
        return rival if gain * held_out.sum() > 3 * CLEAR_GAIN else fit
    return fit


def _from_moments(statistics: list[Array], k: int, alive: int) -> Mixture | None:
    """A start from the tensor power method, if the views agree on more classes than are alive."""
    n = statistics[0].shape[1]
    whiteners = [inverse_root(x @ x.T / n, 1e-4) for x in statistics[:3]]
    white = [w @ x for w, x in zip(whiteners, statistics)]
    bases, strengths, _ = zip(*(np.linalg.svd(white[v] @ white[v - 1].T / n) for v in range(3)))
    if min(each[alive - 1] for each in strengths) < 4 * np.sqrt(len(white[0]) / n):
        return None
    reduced = [np.c_[x.T @ basis[:, : k - 1], np.ones(n)] for x, basis in zip(white, bases)]
    found = by_power_method(third_moment(reduced[0], reduced[1], reduced[2]), k, 0)
    weights = [np.zeros((k, len(x)), np.float32) for x in statistics]
    biases = np.zeros((len(statistics), k), np.float32)
    for v, means in enumerate(found.means):
        unmix = 3 * np.linalg.pinv(means, 1e-3)
        weights[v][:] = unmix[:, :-1] @ bases[v][:, : k - 1].T @ whiteners[v]
        biases[v] = unmix[:, -1]
    start = Mixture(weights, biases, np.full(k, -np.log(k)), 0 * biases, irregular=True)
    return replace(start, log_normalisers=np.log(_likelihood(start, statistics)[3]))


def _with_linear(fit: Mixture, statistics: list[Array], train: list[Array]) -> Mixture:
    """Run to convergence: what the classes' overlap hides is fitted last, and matters most."""
    k, (width, n) = len(fit.log_shares), train[0].shape
    # Each class reads its own statistics, and the scores that rise most with it.
    means = fit.posterior(train) @ np.sum([x[:k] for x in train], axis=0).T
    np.fill_diagonal(means, np.inf)
    scores = np.argsort(-means, axis=1)[:, : k if n >= 40 * k * k else 1 + CONFUSIONS]
    own = np.arange(k)[:, None] + np.arange(k, width - 1, k)
    family = PerClass(train, fit, np.c_[scores, own])
    freedom = len(train) * (min(scores.size, (k - 1) ** 2) + own.size)
    before, steps = _likelihood(fit, train)[0], count(1)

    def gains(value: float) -> bool:  # Akaike's test
        return (-value - before) * n > freedom + CLEAR_GAIN

    found, converged = _minimise(
        family, train, lambda _, value: next(steps) >= PATIENCE / 2 and not gains(value)
    )
    if not gains(-_likelihood(family.unpack(found), train)[0]):
        return fit
    return _finish(family, found, converged, statistics)


def _with_dense(
    fit: Mixture, statistics: list[Array], train: list[Array], test: list[Array]
) -> Mixture:
    """Stopped early: these weights are too many to converge without overfitting."""
    width, n = test[0].shape
    family = PerClass(train, fit, np.tile(np.arange(width), (len(fit.log_shares), 1)))
    best = family.start()
    scores = [_likelihood(fit, test)[0]]

    def recent_gain() -> float:
        return max(scores) - max(scores[:-PATIENCE], default=-np.inf)

    def enough(parameters: Array, _: float) -> bool:
        nonlocal best
        score = _likelihood(family.unpack(parameters), test)[0]
        best = parameters if score > max(scores) else best
        scores.append(score)
        return bool(recent_gain() < 1e-4 + 1 / n)

    converged = _minimise(family, train, enough)[1] or recent_gain() < 0.02
    if (max(scores) - scores[0]) * n < CLEAR_GAIN:
        return fit
    return _finish(family, best, converged, statistics)


def _likelihood(
    mixture: Mixture, statistics: list[Array]
) -> tuple[float, Array, list[Array], Array]:
    """The mean log-likelihood, the posterior, each view's own posterior, and its mean."""
    logits = mixture.logits(statistics)
    joint, value = sum(logits[1:], logits[0].copy()), 0.0
    for own in logits:
        value -= _normalise(own)
    means = np.array([own.mean(1) for own in logits])
    joint += (mixture.log_shares - np.log(means).sum(0)).astype(np.float32)[:, None]
    return value + _normalise(joint), joint, logits, means


def _normalise(logits: Array) -> float:
    """Softmax in place; returns the mean log-partition."""
    top = logits.max(0)
    logits -= top
    if logits.min() < -40:  # subnormal numbers are slow
        np.maximum(logits, -40, out=logits)
    np.exp(logits, out=logits)
    total = logits.sum(0)
    logits *= 1 / total
    return float(np.mean(top + np.log(total), dtype=np.float64))


def _minimise(
    family: Family, statistics: list[Array], enough: Callable[[Array, float], bool] | None = None
) -> tuple[Array, bool]:
    n = statistics[0].shape[1]
    ridge = 0.1 / n / family.n_classes  # only keeps separable classes' weights finite

    def objective(parameters: Array) -> tuple[float, Array]:
        mixture = family.unpack(parameters)
        value, posterior, own, means = _likelihood(mixture, statistics)
        shares = posterior.mean(1)
        by_weights, by_biases = [], []
        for view, (residual, ratio) in enumerate(zip(own, shares / means)):
            residual *= (ratio @ residual - 1) - ratio[:, None]
            residual += posterior
            by_biases.append(residual.mean(1))
            by_weights.append(family.gradient(view, residual, statistics[view], by_biases[-1]))
        gradient = -np.concatenate([*by_weights, *by_biases, shares - np.exp(mixture.log_shares)])
        weights = parameters[: family.size]
        gradient[: family.size] += ridge * weights
        return ridge / 2 * weights @ weights - value, gradient

    found = minimise(objective, family.start(), max(0.04 / n, 2e-6), MAX_ITERATIONS, enough)
    return found.x, found.converged


def _finish(family: Family, parameters: Array, converged: bool, statistics: list[Array]) -> Mixture:
    mixture = family.unpack(parameters)
    normalisers = np.log(_likelihood(mixture, statistics)[3])
    irregular = isinstance(family, PerClass)
    return replace(mixture, log_normalisers=normalisers, converged=converged, irregular=irregular)
