"""The working model: classes that make the views independent, fitted without labels.

View v's distribution in class c is its empirical one tilted by p_v(c | x_v), a softmax in the
view's statistics. The likelihood then measures how much of the views' dependence the classes
explain, and needs no model of the scores themselves.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

from ..._core.arrays import Array
from ..._core.numerics import softmax
from ..._core.rows import Rows
from ..expansion import Expansion

FEW_CLASSES = 32  # past this, products with a few weights a class are quicker sparse


@dataclass(frozen=True)
class Mixture:
    weights: list[Any]
    """For each view, a dense or sparse (classes, statistics) matrix."""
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

    def logits(self, statistics: list[Array]) -> list[Array]:
        products = (w @ x for w, x in zip(self.weights, statistics))
        return [np.add(each, b[:, None], out=each) for each, b in zip(products, self.biases)]

    def posterior(self, statistics: list[Array]) -> Array:
        return softmax(sum(self.logits(statistics), self.log_prior[:, None]))

    def reordered(self, order: Array) -> "Mixture":
        weights = [w[order] for w in self.weights]
        parts = self.biases[:, order], self.log_shares[order], self.log_normalisers[:, order]
        return Mixture(weights, *parts, self.converged, self.irregular)


def one_class(statistics: list[Array], n_classes: int, present: int) -> Mixture:
    weights = [np.zeros((n_classes, len(x)), np.float32) for x in statistics]
    zeros = np.zeros((len(statistics), n_classes), np.float32)
    return Mixture(weights, zeros, np.where(np.arange(n_classes) == present, 0.0, -60.0), zeros)


@dataclass(frozen=True)
class Posterior:
    """Class probabilities from the sources at the first positions of any rows."""

    expansions: list[Expansion]
    mixture: Mixture

    def statistics(self, rows: Rows) -> list[Array]:
        return [expand(rows.source(v)) for v, expand in enumerate(self.expansions)]

    def __call__(self, rows: Rows) -> Array:
        return self.mixture.posterior(self.statistics(rows))

    def reordered(self, order: Array) -> "Posterior":
        return replace(self, mixture=self.mixture.reordered(order))


class Shared:
    """One slope for each view and block of statistics, the same for every class."""

    def __init__(self, statistics: list[Array], n_classes: int) -> None:
        self.n_classes, self.n_views = n_classes, len(statistics)
        self.blocks = len(statistics[0]) // n_classes
        self.size = self.n_views * self.blocks
        # The blocks are nearly collinear, and a slope moves every class's logit where a bias
        # moves one. These units even out the curvature.
        flat = [x[:-1, :: 1 + x.shape[1] // 2000].reshape(self.blocks, -1) for x in statistics]
        grams = np.array([x @ x.T / x.shape[1] + 0.01 * np.eye(self.blocks) for x in flat])
        self.units = np.linalg.inv(np.linalg.cholesky(grams * n_classes / 2))

    def start(self) -> Array:
        slopes = 1.5 * np.linalg.inv(self.units)[:, 0]
        return np.r_[slopes.ravel(), np.zeros((self.n_views + 1) * self.n_classes)]

    def unpack(self, parameters: Array) -> Mixture:
        k = self.n_classes
        columns = np.arange(self.blocks) * k + np.arange(k)[:, None]
        slopes = (parameters[: self.size].reshape(self.n_views, 1, -1) @ self.units).repeat(k, 1)
        weights = [_matrix(each, columns, self.blocks * k + 1) for each in slopes]
        return _mixture(weights, parameters[self.size :])

    def gradient(self, view: int, residual: Array, statistics: Array, by_bias: Array) -> Array:
        sums = statistics[:-1].reshape(self.blocks, -1) @ residual.ravel()
        return self.units[view] @ sums / residual.shape[1]


class PerClass:
    """An addition to an earlier fit, in which class c reads the statistics ``columns[c]``.

    Those are centred and whitened over the rows on which the view is unsure of c, which is the
    curvature that L-BFGS would otherwise spend most of its steps learning.
    """

    def __init__(self, statistics: list[Array], base: Mixture, columns: Array) -> None:
        self.base, self.columns, self.n_classes = base, columns, len(columns)
        self.size = len(statistics) * columns.size
        some = [x[:, :: 1 + x.shape[1] // max(5000, 100 * len(columns))] for x in statistics]
        some = [np.ascontiguousarray(x) for x in some]
        self.centres = np.empty((len(statistics), *columns.shape))
        covariances = np.empty((*self.centres.shape, columns.shape[1]))
        for v, (x, logits) in enumerate(zip(some, base.logits(some))):
            for c, p in enumerate(softmax(logits)):
                weights = p * (1 - p) + 1 / len(p)
                weights /= weights.sum()
                centre = self.centres[v, c] = x[columns[c]] @ weights
                spread = x[columns[c]] - centre[:, None]
                covariances[v, c] = (spread * weights) @ spread.T
        self.whiteners = np.linalg.inv(
            np.linalg.cholesky(covariances + 0.01 * np.eye(columns.shape[1]))
        )

    def start(self) -> Array:
        return np.concatenate([np.zeros(self.size), *self.base.biases, self.base.log_shares])

    def unpack(self, parameters: Array) -> Mixture:
        whitened = parameters[: self.size].reshape(self.centres.shape)
        changes = np.einsum("vcij,vci->vcj", self.whiteners, whitened)
        weights = [
            w + _matrix(d, self.columns, w.shape[1]) for w, d in zip(self.base.weights, changes)
        ]
        rest = parameters[self.size :].copy()
        rest[: -self.n_classes] -= (changes * self.centres).sum(2).ravel()
        return _mixture(weights, rest)

    def gradient(self, view: int, residual: Array, statistics: Array, by_bias: Array) -> Array:
        if self.n_classes <= FEW_CLASSES:
            sums = np.take_along_axis((statistics @ residual.T).T, self.columns, 1)
        else:
            sums = np.array([statistics[j] @ row for row, j in zip(residual, self.columns)])
        centred = sums / residual.shape[1] - by_bias[:, None] * self.centres[view]
        return np.einsum("cij,cj->ci", self.whiteners[view], centred).ravel()


Family = Shared | PerClass


def _mixture(weights: list[Any], rest: Array) -> Mixture:
    biases, log_shares = np.split(rest.reshape(len(weights) + 1, -1), [len(weights)])
    log_shares = log_shares[0] - np.logaddexp.reduce(log_shares[0])
    return Mixture(weights, biases.astype(np.float32), log_shares, 0 * biases)


def _matrix(values: Array, columns: Array, width: int) -> Any:
    """Row c holds ``values[c]`` in ``columns[c]``."""
    (k, per_row), values = columns.shape, values.astype(np.float32)
    if k > FEW_CLASSES:
        starts = np.arange(k + 1) * per_row
        return scipy.sparse.csr_array((values.ravel(), columns.ravel(), starts), (k, width))
    matrix = np.zeros((k, width), np.float32)
    np.put_along_axis(matrix, columns, values, 1)
    return matrix
