"""The working model: classes that make the views independent, fitted without labels.

View v's distribution in class c is its empirical one tilted by p_v(c | x_v), a softmax in the
view's features. The likelihood then measures how much of the views' dependence the classes
explain, and needs no model of the scores themselves.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

from .._arrays import Array, inverse_root, softmax
from .._lbfgs import minimise
from .features import MAX_DENSE_CLASSES

CONFUSIONS = 4  # other classes that each class may resemble, where the classes are many
MAX_ITERATIONS = 120
PATIENCE = 8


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
    """Whether held-out rows showed that one set of slopes does not suit all the classes."""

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
    """First one slope per view and block, shared by all classes, so that a rare or absent class
    borrows from the others. Then each class's own weights, while held-out rows gain from them."""
    shared = _Shared(features, n_classes)
    start, converged = _minimise(shared, features, shared.start())
    if min(held_out.sum(), (~held_out).sum()) < 2 * n_classes:
        return _finish(shared, start, features, converged)
    dense = n_classes <= MAX_DENSE_CLASSES
    free = (_Dense if dense else _Sparse)(features, _finish(shared, start, features, converged))
    train, test = ([np.compress(rows, x, 1) for x in features] for rows in (~held_out, held_out))
    best = np.concatenate([np.zeros(free.size), start[shared.size :]])
    scores = [_likelihood(*free.logits(best, test))[0]]

    def recent_gain() -> float:
        return max(scores) - max(scores[:-PATIENCE], default=-np.inf)

    def keep_best(parameters: Array) -> bool:
        nonlocal best
        score = _likelihood(*free.logits(parameters, test))[0]
        if score > max(scores):
            best = parameters
        scores.append(score)
        return bool(recent_gain() < 1e-4 + 1 / held_out.sum())

    converged = _minimise(free, train, best, keep_best)[1] or recent_gain() < 0.02
    found = _finish(free, best, features, converged)
    return replace(found, irregular=bool((max(scores) - scores[0]) * held_out.sum() > 4))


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


class _Dense(_Family):
    """Any change to the shared fit, in whitened coordinates so that L-BFGS needs few steps."""

    def __init__(self, features: list[Array], shared: Mixture) -> None:
        self.base, self.n_classes = shared.weights, len(shared.log_prior)
        self.size = len(features) * self.n_classes * len(features[0])
        ridge = 0.01 * np.eye(len(features[0]))
        self.whiteners = [
            inverse_root(x @ x.T / x.shape[1] + ridge).astype(np.float32) for x in features
        ]

    def weights(self, parameters: Array) -> list[Any]:
        changes = parameters.reshape(len(self.base), self.n_classes, -1)
        return [w + d @ whitener for w, d, whitener in zip(self.base, changes, self.whiteners)]

    def gradient(self, view: int, residual: Array, features: Array) -> Array:
        return (residual @ features.T @ self.whiteners[view]).ravel()


class _Sparse(_Family):
    """Each class reads its own score and those of the few classes that rise most with it."""

    def __init__(self, features: list[Array], shared: Mixture) -> None:
        self.base, self.n_classes = shared.weights, len(shared.log_prior)
        k = self.n_classes
        means = shared.posterior(features) @ np.sum([x[:k] for x in features], axis=0).T
        np.fill_diagonal(means, np.inf)
        self.columns = np.argsort(-means, axis=1)[:, : 1 + CONFUSIONS]
        self.size = len(features) * self.columns.size

    def weights(self, parameters: Array) -> list[Any]:
        changes = parameters.reshape(len(self.base), *self.columns.shape)
        return [w + _matrix(d, self.columns, w.shape[1]) for w, d in zip(self.base, changes)]

    def gradient(self, view: int, residual: Array, features: Array) -> Array:
        return np.concatenate([features[j] @ row for row, j in zip(residual, self.columns)])


def _matrix(values: Array, columns: Array, width: int) -> Any:
    """Row c holds ``values[c]`` in ``columns[c]``; sparse where the classes are many."""
    k, per_row = columns.shape
    if k > MAX_DENSE_CLASSES:
        starts = np.arange(k + 1) * per_row
        return scipy.sparse.csr_array((values.ravel(), columns.ravel(), starts), (k, width))
    matrix = np.zeros((k, width), np.float32)
    np.put_along_axis(matrix, columns, values, 1)
    return matrix


def _minimise(
    family: _Family,
    features: list[Array],
    start: Array,
    enough: Callable[[Array], bool] | None = None,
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

    return minimise(objective, start, max(0.01 / n, 1e-6), MAX_ITERATIONS, enough)


def _finish(family: _Family, parameters: Array, features: list[Array], converged: bool) -> Mixture:
    mixture = family.unpack(parameters)
    means = _likelihood(mixture.logits(features), mixture.log_shares)[3]
    return replace(mixture, log_normalisers=np.log(means), converged=converged)
