"""The working model: classes that make the views independent, with no model of the scores.

View v's distribution in class c is its empirical one, tilted by p[v, c] = softmax(l[v])[c], where
the logits l[v] are linear in the view's statistics. With m[v, c] the mean of p[v, c] over the
rows, the log-likelihood measures how much of the views' dependence the classes explain:

    L = mean over rows of log sum_c share[c] prod_v p[v, c] / m[v, c]    (M2)

The posterior is q = softmax(sum_v l[v] + a), with a = log share - sum_v log m[v]. The intercept a
stands in for the shares as a parameter, so that L takes one sweep and its gradient a second.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import log_softmax
from ..._data.rows import Rows
from ...kernels._lazy import Lazy, added, effective_rows, inner, mean, outer, stack, sweep
from .expansion import Expansion

DENSE_SPEED = 4  # a product in a matrix takes this many times less than one with a chosen column
DENSE_START = 24  # statistics' worth of time that a matrix costs before it gains
ABSENT = -60.0  # the intercept of a class that has no rows


@dataclass(frozen=True)
class Mixture:
    columns: Array
    """(classes, terms): the statistics that each class's logit reads."""
    weights: Array
    """(views, classes, terms)"""
    biases: Array
    """(views, classes)"""
    intercept: Array
    log_normalisers: Array
    """(views, classes): log m."""
    converged: bool = True
    irregular: bool = False
    """Whether the rows showed that one set of slopes does not suit all the classes."""

    @property
    def log_shares(self) -> Array:
        return log_softmax(self.intercept + self.log_normalisers.sum(0))

    def dense(self, width: int) -> Array:
        """The weights as (views, classes, statistics)."""
        matrices = np.zeros((*self.biases.shape, width))
        matrices[:, np.arange(len(self.columns))[:, None], self.columns] = self.weights
        return matrices

    def _is_dense(self, statistics: Lazy) -> bool:
        return DENSE_SPEED * self.columns.shape[1] > len(statistics) + DENSE_START

    def logits(self, statistics: list[Lazy]) -> list[Lazy]:
        if self._is_dense(statistics[0]):
            parts = zip(self.dense(len(statistics[0])), self.biases, statistics)
            return [w @ x + b for w, b, x in parts]
        parts = zip(self.weights, self.biases, statistics)
        return [x[self.columns.ravel()].combined(w, b) for w, b, x in parts]

    def by_weights(self, by_logits: list[Lazy], statistics: list[Lazy]) -> tuple[Array, Array]:
        """The gradients of a mean over rows by the weights and biases, from its terms' by logit."""
        (n_views, k), dense = self.biases.shape, self._is_dense(statistics[0])
        pairs = zip(by_logits, statistics)
        products = [outer(r, x) if dense else inner(x[self.columns.T.ravel()], r) for r, x in pairs]
        found = sweep(*products, *map(mean, by_logits))
        sums, by_biases = np.array(found[:n_views]), np.array(found[n_views:])
        if dense:
            return sums[:, np.arange(k)[:, None], self.columns], by_biases
        return sums.reshape(n_views, -1, k).transpose(0, 2, 1), by_biases

    def given(self, logits: list[Lazy], views: Sequence[int]) -> Lazy:
        """The posterior from some of the views."""
        intercept = self.log_shares - self.log_normalisers[list(views)].sum(0)
        return (added([logits[v] for v in views]) + intercept).softmax()[0]

    def posterior(self, statistics: list[Lazy]) -> Lazy:
        return self.given(self.logits(statistics), range(len(self.biases)))

    def reordered(self, order: Array) -> "Mixture":
        by_view = (x[:, order] for x in (self.weights, self.biases, self.log_normalisers))
        weights, biases, normalisers = by_view
        arrays = self.columns[order], weights, biases, self.intercept[order], normalisers
        return Mixture(*arrays, self.converged, self.irregular)


class Likelihood:
    """L and its gradient. With r[v] = share / m[v], and each a mean over the rows:

    dL / dl[v] = q - p[v] (1 + r[v] - r[v] . p[v])
    dL / da = q - share

    ``evenness`` adds that many times the mean log share, which holds the shares nearly equal.
    """

    def __init__(self, mixture: Mixture, statistics: list[Lazy], evenness: float = 0) -> None:
        logits, self._statistics = mixture.logits(statistics), statistics
        self._own, partitions = zip(*(each.softmax() for each in logits))
        self._posterior, partition = (added(logits) + mixture.intercept).softmax()
        results = partition - added(partitions), self._posterior, stack(self._own)
        value, self._mass, means = sweep(*map(mean, results))
        self.mixture = replace(mixture, log_normalisers=np.log(means).reshape(len(logits), -1))
        """With the normalisers of these rows."""
        unnormalised = mixture.intercept + self.mixture.log_normalisers.sum(0)
        total = np.logaddexp.reduce(unnormalised)
        self.value = float(value[0] - total + evenness * np.mean(unnormalised - total))
        shares = np.exp(unnormalised - total)
        self._pull = shares + evenness * (shares - 1 / len(shares))
        self._terms = results[0] - total

    @cached_property
    def effective_rows(self) -> float:
        """For weighted rows, that is far more than Kish's if the rows that tell are light."""
        return float(effective_rows(self._terms * self._terms)[0])

    @property
    def evidence(self) -> float:
        """In nats, against views that have nothing in common."""
        return self.value * self.effective_rows

    def gradient(self) -> tuple[Array, Array, Array]:
        """By the weights, the biases and the intercept."""
        ratios = self._pull / np.exp(self.mixture.log_normalisers)
        residuals = [
            self._posterior + p * p.sum(r) - p * (1 + r) for p, r in zip(self._own, ratios)
        ]
        by_intercept = self._mass - self._pull
        return *self.mixture.by_weights(residuals, self._statistics), by_intercept


def one_class(n_views: int, n_classes: int, present: int) -> Mixture:
    zeros, columns = np.zeros((n_views, n_classes)), np.zeros((n_classes, 1), int)
    intercept = np.where(np.arange(n_classes) == present, 0.0, ABSENT)
    return Mixture(columns, zeros[:, :, None], zeros, intercept, zeros)


@dataclass(frozen=True)
class Posterior:
    """Class probabilities from the sources at the first positions of any rows."""

    expansions: list[Expansion]
    mixture: Mixture

    def statistics(self, rows: Rows) -> list[Lazy]:
        return [expand(scores) for expand, scores in zip(self.expansions, rows.sources)]

    def __call__(self, rows: Rows) -> Lazy:
        return self.mixture.posterior(self.statistics(rows))

    def reordered(self, order: Array) -> "Posterior":
        return replace(self, mixture=self.mixture.reordered(order))
