"""The mixture's weights as a vector for L-BFGS, in units that even out the curvature."""

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import thinned
from ...kernels._lazy import Lazy, inner, on_rows, outer, stack, sweep
from .mixture import Mixture

START_SLOPE = 1.5  # on the whitened scores: about the slope of a view that is right 3 times in 4
CURVATURE_RIDGE = 0.01  # the statistics' variances are about 1
CURVATURE_ROWS = 5000  # or 100 for each class; only the solver's speed depends on them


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
        self.size = self.n_views * blocks
        # The blocks are nearly collinear, and a slope moves every logit where a bias moves one.
        some = on_rows(thinned(statistics[0].n_rows, CURVATURE_ROWS), *statistics)
        repeated = self.columns.T.repeat(blocks, 0).ravel()
        products = sweep(*(inner(x[repeated], x[: blocks * k]) for x in some))
        grams = np.reshape(products, (self.n_views, blocks, blocks, k)).mean(3)
        self.units = _whiteners(grams) / np.sqrt(k / 2)

    def start(self) -> Array:
        slopes = START_SLOPE * np.linalg.inv(self.units)[:, 0]
        return np.r_[slopes.ravel(), np.zeros((self.n_views + 1) * self.n_classes)]

    def unpack(self, parameters: Array) -> Mixture:
        slopes = parameters[: self.size].reshape(self.n_views, 1, -1) @ self.units
        rest = parameters[self.size :].reshape(-1, self.n_classes)
        return _mixture(self.columns, slopes.repeat(self.n_classes, 1), rest[:-1], rest[-1])

    def gradient(self, by_weights: Array, by_biases: Array) -> Array:
        return (self.units @ by_weights.sum(1)[:, :, None]).ravel()


class PerClass:
    """An addition to an earlier fit, in which class c reads the statistics ``columns[c]``.

    Those are centred and whitened over the rows on which the view is unsure of c, which is the
    curvature that L-BFGS would otherwise spend most of its steps learning.
    """

    def __init__(self, statistics: list[Lazy], base: Mixture, columns: Array) -> None:
        self.base, self.columns, k = base, columns, len(columns)
        self.n_classes, self.size = k, len(statistics) * columns.size
        self.weights = base.dense(len(statistics[0]))[:, np.arange(k)[:, None], columns]
        some = on_rows(thinned(statistics[0].n_rows, max(CURVATURE_ROWS, 100 * k)), *statistics)
        results = []
        for x, logits in zip(some, base.logits(some)):
            p, with_one = logits.softmax()[0], stack([x, x[:1].affine(0.0, 1.0)])
            roots = (p * (1 - p) + 1 / x.n_rows).sqrt()
            parts = (with_one[np.append(j, -1)] * roots[c : c + 1] for c, j in enumerate(columns))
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


Family = Shared | PerClass
