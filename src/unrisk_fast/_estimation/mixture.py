"""The working model: classes that make the views independent, fitted without labels.

View v's distribution in class c is its empirical one tilted by p_v(c | x_v), a softmax in the
view's features. The likelihood then measures how much of the views' dependence the classes
explain, and needs no model of the scores themselves.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np
import scipy

from .._arrays import Array, inverse_root, softmax
from .._lbfgs import minimise

CONFUSIONS = 4  # other classes that each class may resemble, where the classes are many
MAX_ITERATIONS = 120
PATIENCE = 8
CLEAR_GAIN = 3  # nats, on all the rows together
SPARSE_CLASSES = 32  # past this, products with a few weights a class are quicker sparse


@dataclass(frozen=True)
class Mixture:
    weights: list[Any]
    """For each view, a dense or sparse (classes, features) matrix."""
    biases: Array
    log_shares: Array
    log_normalisers: Array
    """(views, classes): the log of the mean of p_v(c | x_v)."""
    converged: bool = True
    irregular: bool = False
    """Whether the rows showed that one set of slopes does not suit all the classes."""

    @property
    def log_prior(self) -> Array:
        """What the views' logits lack to make the posterior's."""
        return (self.log_shares - self.log_normalisers.sum(0)).astype(np.float32)

    def logits(self, features: list[Array]) -> list[Array]:
        return [w @ x + b[:, None] for w, x, b in zip(self.weights, features, self.biases)]

    def posterior(self, features: list[Array]) -> Array:
        return softmax(sum(self.logits(features), self.log_prior[:, None]))

    def reordered(self, order: Array) -> "Mixture":
        weights = [w[order] for w in self.weights]
        return replace(
            self,
            weights=weights,
            biases=self.biases[:, order],
            log_shares=self.log_shares[order],
            log_normalisers=self.log_normalisers[:, order],
        )


def one_class(features: list[Array], n_classes: int, present: int) -> Mixture:
    weights = [np.zeros((n_classes, len(x)), np.float32) for x in features]
    zeros = np.zeros((len(features), n_classes), np.float32)
    return Mixture(weights, zeros, np.where(np.arange(n_classes) == present, 0.0, -60.0), zeros)


def fit_mixture(features: list[Array], n_classes: int, held_out: Array) -> Mixture:
    """Three families, each freer than the last, and each kept only if it plainly gains.

    One slope per view and block serves all classes, so that a rare or absent class borrows from
    the others. Linear weights for each class then learn which classes resemble which. Last, every
    weight is freed.
    """
    shared = _Shared(features, n_classes)
    fit = _finish(shared, *_minimise(shared, features), features)
    if min(held_out.sum(), (~held_out).sum()) < 2 * n_classes:
        return fit
    train, test = ([np.compress(rows, x, 1) for x in features] for rows in (~held_out, held_out))
    fit = _with_linear(fit, features, train)
    affordable = n_classes <= SPARSE_CLASSES and n_classes * len(features[0]) <= len(held_out) / 4
    return _with_dense(fit, features, train, test) if affordable else fit


def _with_linear(fit: Mixture, features: list[Array], train: list[Array]) -> Mixture:
    """Run to convergence: what the classes' overlap hides is fitted last, and matters most."""
    family, n = _Linear(features, fit), train[0].shape[1]
    before, steps = _likelihood(*family.logits(family.start(), train))[0], count(1)

    def gains(value: float) -> bool:  # Akaike's test
        return (-value - before) * n > family.freedom + CLEAR_GAIN

    found, converged = _minimise(
        family, train, lambda _, value: next(steps) >= PATIENCE and not gains(value)
    )
    if not gains(-_likelihood(*family.logits(found, train))[0]):
        return fit
    return replace(_finish(family, found, converged, features), irregular=True)


def _with_dense(fit: Mixture, features: list[Array], train: list[Array], test: list[Array]) -> Mixture:
    """Stopped early: these weights are too many to converge without overfitting."""
    family, n = _Dense(features, fit), test[0].shape[1]
    best = family.start()
    scores = [_likelihood(*family.logits(best, test))[0]]

    def recent_gain() -> float:
        return max(scores) - max(scores[:-PATIENCE], default=-np.inf)

    def enough(parameters: Array, _: float) -> bool:
        nonlocal best
        score = _likelihood(*family.logits(parameters, test))[0]
        best = parameters if score > max(scores) else best
        scores.append(score)
        return bool(recent_gain() < 1e-4 + 1 / n)

    converged = _minimise(family, train, enough)[1] or recent_gain() < 0.02
    if (max(scores) - scores[0]) * n < CLEAR_GAIN:
        return fit
    return replace(_finish(family, best, converged, features), irregular=True)


def _likelihood(logits: list[Array], log_shares: Array) -> tuple[float, Array, list[Array], Array]:
    """The mean log-likelihood, the posterior, each view's own posterior, and its mean."""
    joint, value = sum(logits[1:], logits[0].copy()), 0.0
    for own in logits:
        value -= _normalise(own)
    means = np.array([own.mean(1) for own in logits])
    joint += (log_shares - np.log(means).sum(0)).astype(np.float32)[:, None]
    return value + _normalise(joint), joint, logits, means


def _normalise(logits: Array) -> float:
    """Softmax in place; returns the mean log-partition."""
    top = logits.max(0)
    logits -= top
    np.exp(np.maximum(logits, -40, out=logits), out=logits)
    total = logits.sum(0)
    logits *= 1 / total
    return float(np.mean(top + np.log(total), dtype=np.float64))


class _Family:
    """A parameter vector: ``size`` for the weights, then the biases, then the log shares."""

    size: int
    n_classes: int

    def start(self) -> Array:
        raise NotImplementedError

    def weights(self, parameters: Array) -> list[Any]:
        raise NotImplementedError

    def gradient(self, view: int, residual: Array, features: Array) -> Array:
        raise NotImplementedError

    def unpack(self, parameters: Array) -> Mixture:
        rest = parameters[self.size :].reshape(-1, self.n_classes)
        log_shares = rest[-1] - np.logaddexp.reduce(rest[-1])
        weights = self.weights(parameters[: self.size].astype(np.float32))
        return Mixture(weights, rest[:-1].astype(np.float32), log_shares, 0 * rest[:-1])

    def logits(self, parameters: Array, features: list[Array]) -> tuple[list[Array], Array]:
        mixture = self.unpack(parameters)
        return mixture.logits(features), mixture.log_shares


class _Shared(_Family):
    def __init__(self, features: list[Array], n_classes: int) -> None:
        self.n_classes, self.n_views = n_classes, len(features)
        self.blocks = len(features[0]) // n_classes
        self.size = self.n_views * self.blocks
        # A slope moves every class's logit, a bias only one: this evens out their curvature.
        self.unit = np.float32(n_classes**-0.5)

    def start(self) -> Array:
        parameters = np.zeros(self.size + (self.n_views + 1) * self.n_classes)
        parameters[: self.size : self.blocks] = 1.5 / self.unit
        return parameters

    def weights(self, parameters: Array) -> list[Any]:
        k, blocks = self.n_classes, np.arange(self.blocks)
        columns = blocks * k + np.arange(k)[:, None]
        slopes = (parameters * self.unit).reshape(self.n_views, 1, self.blocks)
        return [_matrix(np.repeat(s, k, 0), columns, self.blocks * k + 1) for s in slopes]

    def gradient(self, view: int, residual: Array, features: Array) -> Array:
        return features[:-1].reshape(self.blocks, -1) @ residual.ravel() * self.unit


class _Change(_Family):
    """An addition to an earlier fit's weights."""

    def __init__(self, features: list[Array], base: Mixture) -> None:
        self.base, self.n_classes = base, len(base.log_shares)

    def start(self) -> Array:
        return np.concatenate([np.zeros(self.size), *self.base.biases, self.base.log_shares])


class _Linear(_Change):
    """Each class reads its own features, and the scores that rise most with it: all of them, if
    the rows allow."""

    def __init__(self, features: list[Array], base: Mixture) -> None:
        super().__init__(features, base)
        k, n = self.n_classes, features[0].shape[1]
        means = base.posterior(features) @ np.sum([x[:k] for x in features], axis=0).T
        np.fill_diagonal(means, np.inf)
        affordable = k if n >= 50 * k * k else 1 + CONFUSIONS
        own_others = np.arange(k)[:, None] + np.arange(k, len(features[0]) - 1, k)
        self.columns = np.c_[np.argsort(-means, axis=1)[:, :affordable], own_others]
        self.size = len(features) * self.columns.size
        self.freedom = len(features) * (min(k * affordable, (k - 1) ** 2) + own_others.size)

    def weights(self, parameters: Array) -> list[Any]:
        changes = parameters.reshape(-1, *self.columns.shape)
        return [w + _matrix(d, self.columns, w.shape[1]) for w, d in zip(self.base.weights, changes)]

    def gradient(self, view: int, residual: Array, features: Array) -> Array:
        if self.n_classes <= SPARSE_CLASSES:
            return np.take_along_axis(residual @ features.T, self.columns, 1).ravel()
        return np.concatenate([features[j] @ row for row, j in zip(residual, self.columns)])


class _Dense(_Change):
    """Any change, in whitened coordinates so that L-BFGS needs few steps."""

    def __init__(self, features: list[Array], base: Mixture) -> None:
        super().__init__(features, base)
        self.size = len(features) * self.n_classes * len(features[0])
        ridge = 0.01 * np.eye(len(features[0]))
        self.whiteners = [
            inverse_root(x @ x.T / x.shape[1] + ridge).astype(np.float32) for x in features
        ]

    def weights(self, parameters: Array) -> list[Any]:
        changes = parameters.reshape(len(self.whiteners), self.n_classes, -1)
        return [w + d @ white for w, d, white in zip(self.base.weights, changes, self.whiteners)]

    def gradient(self, view: int, residual: Array, features: Array) -> Array:
        return (residual @ features.T @ self.whiteners[view]).ravel()


def _matrix(values: Array, columns: Array, width: int) -> Any:
    """Row c holds ``values[c]`` in ``columns[c]``; sparse where the classes are many."""
    k, per_row = columns.shape
    if k > SPARSE_CLASSES:
        starts = np.arange(k + 1) * per_row
        return scipy.sparse.csr_array((values.ravel(), columns.ravel(), starts), (k, width))
    matrix = np.zeros((k, width), np.float32)
    np.put_along_axis(matrix, columns, values, 1)
    return matrix


def _minimise(
    family: _Family,
    features: list[Array],
    enough: Callable[[Array, float], bool] | None = None,
) -> tuple[Array, bool]:
    n = features[0].shape[1]
    ridge = 0.1 / n / family.n_classes  # only keeps separable classes' weights finite

    def objective(parameters: Array) -> tuple[float, Array]:
        logits, log_shares = family.logits(parameters, features)
        value, posterior, own, means = _likelihood(logits, log_shares)
        shares = posterior.mean(1)
        by_weights, by_biases = [], []
        for view, (p, ratio) in enumerate(zip(own, shares / means)):
            p *= (ratio @ p - 1) - ratio[:, None]
            p += posterior
            by_weights.append(family.gradient(view, p, features[view]) / n)
            by_biases.append(p.mean(1))
        gradient = -np.concatenate([*by_weights, *by_biases, shares - np.exp(log_shares)])
        weights = parameters[: family.size]
        gradient[: family.size] += ridge * weights
        return ridge / 2 * weights @ weights - value, gradient

    return minimise(objective, family.start(), max(0.04 / n, 2e-6), MAX_ITERATIONS, enough)


def _finish(family: _Family, parameters: Array, converged: bool, features: list[Array]) -> Mixture:
    mixture = family.unpack(parameters)
    means = _likelihood(mixture.logits(features), mixture.log_shares)[3]
    return replace(mixture, log_normalisers=np.log(means), converged=converged)
