"""The mixture's weights as a vector for L-BFGS, and the likelihood's rough curvature in them."""

import numpy as np

from ..._core.arrays import Array
from ..._core.lbfgs import Preconditioner
from ..._core.numerics import softmax, thinned
from ...kernels._lazy import Lazy, added, inner, kept, mean, on_rows, outer, stack, sweep
from .expansion import FULL_COVARIANCE_CLASSES
from .mixture import Likelihood, Mixture

RARE_BIAS = 1.3  # times a log share, as the slope spreads the logits and so raises a small share
START_SLOPE = 1.5  # on the whitened scores: about the slope of a view that is right 3 times in 4
CURVATURE_RIDGE = 0.01  # the statistics' variances are about 1
CURVATURE_ROWS = 2000  # or 40 for each class; only the solver's speed depends on them
RIDGE = 0.1  # nats in all, for weights of 1: it only keeps separable classes finite
MANY_CLASSES_RIDGE = 5  # nats for each weight: on few rows a class, free ones overfit the sample
DAMPING = 1.01  # of the curvature's diagonal, so that no step is long where it is nearly singular


def _few(statistics: list[Lazy], k: int) -> list[Lazy]:
    return kept(*on_rows(thinned(statistics[0].n_rows, max(CURVATURE_ROWS, 40 * k)), *statistics))


def _damped_inverse(blocks: Array) -> Array:
    eye = np.eye(blocks.shape[-1])
    return np.linalg.inv(blocks * (1 + (DAMPING - 1) * eye) + 1e-6 * eye)


class _BiasCurvature:
    """Of one class's biases and intercept. With m and d the means of p[v] and p[v] (1 - p[v]),
    and g = (d / m, 1), it is share g g' + diag(d - d^2 / m, 0). That leaves out the other classes,
    and the missing information, which L-BFGS learns in a few steps."""

    def __init__(self, mixture: Mixture, logits: list[Lazy]) -> None:
        own = stack([each.softmax()[0] for each in logits])
        posterior = (added(logits) + mixture.intercept).softmax()[0]
        mass, *sums = sweep(mean(posterior), mean(own), inner(own, 1 - own))
        m, self.unsure = np.reshape(sums, (2, len(logits), -1))
        shares = (mass + softmax(mixture.intercept + np.log(m).sum(0))) / 2
        g = np.vstack([self.unsure / m, np.ones_like(mass)]).T
        blocks = shares[:, None, None] * g[:, :, None] * g[:, None]
        blocks[:, range(len(m)), range(len(m))] += (self.unsure - self.unsure**2 / m).T
        self._inverses = _damped_inverse(blocks)

    def solve(self, gradient: Array) -> Array:
        by_class = gradient.reshape(-1, len(self._inverses))
        return np.einsum("cuv,vc->uc", self._inverses, by_class).ravel()


def _whiteners(covariances: Array) -> Array:
    ridge = CURVATURE_RIDGE * np.eye(covariances.shape[-1])
    return np.linalg.inv(np.linalg.cholesky(covariances + ridge))


def _mixture(columns: Array, weights: Array, biases: Array, intercept: Array) -> Mixture:
    return Mixture(columns, weights, biases, intercept, 0 * biases)


class Shared:
    """One slope for each view and block of statistics, the same for every class."""

    def __init__(self, statistics: list[Lazy], k: int) -> None:
        self.n_classes, self.n_views, blocks = k, len(statistics), len(statistics[0]) // k
        self.columns = np.arange(blocks) * k + np.arange(k)[:, None]
        self.size, self.ridge = self.n_views * blocks, RIDGE / 2
        self._few = _few(statistics, k)

    def start(self, shares: Array | None = None) -> Array:
        """With equal shares, or about these."""
        slopes = np.tile(START_SLOPE * np.eye(self.columns.shape[1])[0], self.n_views)
        if shares is None:
            return np.r_[slopes, np.zeros((self.n_views + 1) * self.n_classes)]
        logs = np.log(shares)
        found = np.r_[slopes, np.tile(RARE_BIAS * logs, self.n_views), logs]
        found[-len(logs) :] -= Likelihood(
            self.unpack(found), self._few
        ).mixture.log_normalisers.sum(0)
        return found

    def unpack(self, parameters: Array) -> Mixture:
        slopes = parameters[: self.size].reshape(self.n_views, 1, -1)
        rest = parameters[self.size :].reshape(-1, self.n_classes)
        return _mixture(self.columns, slopes.repeat(self.n_classes, 1), rest[:-1], rest[-1])

    def gradient(self, by_weights: Array, by_biases: Array) -> Array:
        return by_weights.sum(1).ravel()

    def preconditioner(self, parameters: Array) -> Preconditioner:
        """A view's slopes have the covariance of its blocks under its own posterior."""
        mixture, (k, blocks) = self.unpack(parameters), self.columns.shape
        logits, results = mixture.logits(self._few), []
        for x, each in zip(self._few, logits):
            weighted = x[: blocks * k] * each.softmax()[0]
            means = weighted.combined(np.ones((blocks, k)), 0.0)
            products = inner(weighted[self.columns.T.repeat(blocks, 0).ravel()], x[: blocks * k])
            results += [products, outer(means, means)]
        sums, biases = sweep(*results), _BiasCurvature(mixture, logits)
        inverses = _damped_inverse(
            np.reshape(sums[::2], (-1, blocks, blocks, k)).sum(3) - sums[1::2]
        )

        def solve(gradient: Array) -> Array:
            slopes = inverses @ gradient[: self.size].reshape(-1, blocks, 1)
            return np.append(slopes, biases.solve(gradient[self.size :]))

        return solve


class PerClass:
    """An addition to an earlier fit, in which class c reads the statistics ``columns[c]``.

    Those are centred and whitened over the rows on which the view is unsure of c, which is the
    curvature that L-BFGS would otherwise spend most of its steps learning.
    """

    def __init__(self, statistics: list[Lazy], base: Mixture, columns: Array) -> None:
        self.base, self.columns, k = base, columns, len(columns)
        self.n_classes, self.size = k, len(statistics) * columns.size
        self.ridge = RIDGE / k if k <= FULL_COVARIANCE_CLASSES else MANY_CLASSES_RIDGE
        self.weights = base.dense(len(statistics[0]))[:, np.arange(k)[:, None], columns]
        self._few = some = _few(statistics, k)
        results = []
        for x, logits in zip(some, base.logits(some)):
            p, with_one = logits.softmax()[0], stack([x, x[:1].affine(0.0, 1.0)])
            roots = (p * (1 - p) + 1 / x.n_rows).sqrt()
            parts = (
                with_one[np.append(j, len(x))] * roots[c : c + 1] for c, j in enumerate(columns)
            )
            results += [outer(part, part) for part in parts]
        sums = np.reshape(sweep(*results), (len(some), k, columns.shape[1] + 1, -1))
        sums /= sums[..., -1:, -1:]
        self.centres = sums[..., -1, :-1]
        self.whiteners = _whiteners(sums[..., :-1, :-1] - sums[..., :-1, -1:] * sums[..., -1:, :-1])

    def start(self) -> Array:
        return np.concatenate([np.zeros(self.size), *self.base.biases, self.base.intercept])

    def unpack(self, parameters: Array) -> Mixture:
        whitened = parameters[: self.size].reshape(self.centres.shape)
        changes = (whitened[:, :, None] @ self.whiteners)[:, :, 0]
        rest = parameters[self.size :].reshape(-1, self.n_classes)
        biases = rest[:-1] - (changes * self.centres).sum(2)
        return _mixture(self.columns, self.weights + changes, biases, rest[-1])

    def gradient(self, by_weights: Array, by_biases: Array) -> Array:
        centred = by_weights - by_biases[:, :, None] * self.centres
        return (self.whiteners @ centred[..., None]).ravel()

    def preconditioner(self, parameters: Array) -> Preconditioner:
        mixture = self.unpack(parameters)
        biases = _BiasCurvature(mixture, mixture.logits(self._few))
        # A rare class's weights move no faster than an average one's: they would only overfit.
        unsure = np.maximum(biases.unsure, biases.unsure.mean(1, keepdims=True)) + 1e-6
        scales = 1 / unsure.repeat(self.columns.shape[1])
        return lambda g: np.append(scales * g[: self.size], biases.solve(g[self.size :]))


Family = Shared | PerClass
