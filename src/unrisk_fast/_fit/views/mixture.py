"""A mixture whose classes make the views independent, with no model of the scores.

View v's distribution in class c is its empirical one, tilted by p[v, c] = softmax(l[v])[c], where
the logits l[v] are linear in the view's statistics. With m[v, c] the mean of p[v, c] over the
rows, the log-likelihood measures how much of the views' dependence the classes explain:

    L = mean over rows of log sum_c share[c] prod_v p[v, c] / m[v, c]    (M5)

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
from ...kernels._lazy import (
    Lazy,
    added,
    effective_rows,
    inner,
    mean,
    outer,
    stack,
    sweep,
    sweep_groups,
)
from .expansion import Expansion

# A product within a full matrix is DENSE_SPEED times as fast as one with a chosen column, but
# using the matrix at all costs as much as DENSE_START more statistics would.
DENSE_SPEED = 4
DENSE_START = 24
# A class that has no rows gets this intercept.
ABSENT = -60.0


@dataclass(frozen=True)
class Mixture:
    columns: Array
    """(classes, terms): the statistics that each class's logit reads."""
    weights: Array
    """(views, classes, terms)"""
    biases: Array
    """(views, classes)"""
    intercept: Array
    """(classes,): a."""
    log_normalisers: Array
    """(views, classes): log m. They are 0 until a `Likelihood` has measured them on some rows."""
    converged: bool = True
    irregular: bool = False
    """Whether the rows showed that one set of slopes does not suit all the classes."""

    @classmethod
    def unnormalised(
        cls, columns: Array, weights: Array, biases: Array, intercept: Array
    ) -> "Mixture":
        return cls(columns, weights, biases, intercept, 0 * biases)

    @classmethod
    def of_one_class(cls, n_views: int, n_classes: int, present: int) -> "Mixture":
        columns = np.zeros((n_classes, 1), int)
        weights = np.zeros((n_views, n_classes, 1))
        intercept = np.where(np.arange(n_classes) == present, 0.0, ABSENT)
        return cls.unnormalised(columns, weights, np.zeros((n_views, n_classes)), intercept)

    @property
    def n_views(self) -> int:
        return len(self.biases)

    @property
    def n_classes(self) -> int:
        return len(self.columns)

    @property
    def log_shares(self) -> Array:
        return log_softmax(self.intercept + self.log_normalisers.sum(0))

    @property
    def shares(self) -> Array:
        return np.exp(self.log_shares)

    def dense(self, n_statistics: int) -> Array:
        """Returns the weights as (views, classes, statistics)."""
        matrices = np.zeros((*self.biases.shape, n_statistics))
        matrices[:, np.arange(self.n_classes)[:, None], self.columns] = self.weights
        return matrices

    def _is_faster_dense(self, n_statistics: int) -> bool:
        return DENSE_SPEED * self.columns.shape[1] > n_statistics + DENSE_START

    def logits(self, statistics: list[Lazy]) -> list[Lazy]:
        """Returns l for each of the mixture's views. Any further statistics are ignored."""
        n_statistics = len(statistics[0])
        if self._is_faster_dense(n_statistics):
            views = zip(self.dense(n_statistics), self.biases, statistics)
            return [weights @ x + biases for weights, biases, x in views]
        views = zip(self.weights, self.biases, statistics)
        return [x[self.columns.ravel()].combined(weights, biases) for weights, biases, x in views]

    def chain_rule(self, by_logits: list[Lazy], statistics: list[Lazy]) -> tuple[Array, Array]:
        """Returns the gradients of a mean over rows by the weights and by the biases, given each
        row's gradient by each view's logits."""
        k = self.n_classes
        is_dense = self._is_faster_dense(len(statistics[0]))
        views = zip(by_logits, statistics)
        if is_dense:
            products = [outer(gradient, x) for gradient, x in views]
        else:
            products = [inner(x[self.columns.T.ravel()], gradient) for gradient, x in views]
        sums, by_biases = map(np.array, sweep_groups(products, [mean(x) for x in by_logits]))
        if is_dense:
            return sums[:, np.arange(k)[:, None], self.columns], by_biases
        return sums.reshape(self.n_views, -1, k).transpose(0, 2, 1), by_biases

    def given(self, logits: list[Lazy], views: Sequence[int]) -> Lazy:
        """Returns the posterior from some of the views."""
        intercept = self.log_shares - self.log_normalisers[list(views)].sum(0)
        return (added([logits[v] for v in views]) + intercept).softmax()[0]

    def posterior(self, statistics: list[Lazy]) -> Lazy:
        return self.given(self.logits(statistics), range(self.n_views))

    def reordered(self, order: Array) -> "Mixture":
        return replace(
            self,
            columns=self.columns[order],
            weights=self.weights[:, order],
            biases=self.biases[:, order],
            intercept=self.intercept[order],
            log_normalisers=self.log_normalisers[:, order],
        )


class Likelihood:
    """L and its gradient. With r[v] = share / m[v], the gradients are the means over the rows of

        dL / dl[v] = q - p[v] (1 + r[v] - r[v] . p[v])
        dL / da = q - share

    ``evenness`` adds that many times the mean log share to L, which holds the shares nearly equal.
    """

    def __init__(self, mixture: Mixture, statistics: list[Lazy], evenness: float = 0) -> None:
        logits = mixture.logits(statistics)
        self._statistics = statistics
        self._tilts, view_partitions = zip(*(of_view.softmax() for of_view in logits))
        self._posterior, joint_partition = (added(logits) + mixture.intercept).softmax()
        terms = joint_partition - added(view_partitions)
        mean_term, self._mean_posterior, normalisers = sweep(
            mean(terms), mean(self._posterior), mean(stack(self._tilts))
        )
        log_normalisers = np.log(normalisers).reshape(len(logits), -1)
        self.mixture = replace(mixture, log_normalisers=log_normalisers)
        """The same mixture, with the normalisers of these rows."""

        # The masses that the intercept implies need not sum to 1, so L is less their log total.
        log_masses = mixture.intercept + log_normalisers.sum(0)
        log_total = np.logaddexp.reduce(log_masses)
        log_shares = log_masses - log_total
        self.value = float(mean_term[0] - log_total + evenness * np.mean(log_shares))
        self._terms = terms - log_total
        # With evenness, these take the shares' place in the gradient.
        shares = np.exp(log_shares)
        self._effective_shares = shares + evenness * (shares - 1 / len(shares))

    @cached_property
    def effective_rows(self) -> float:
        """This is far more than Kish's count if the informative rows have small weights."""
        return float(effective_rows(self._terms * self._terms)[0])

    @property
    def evidence(self) -> float:
        """The log-likelihood ratio of all the rows, against views that have nothing in common."""
        return self.value * self.effective_rows

    def gradient(self) -> tuple[Array, Array, Array]:
        """Returns the gradients by the weights, the biases and the intercept."""
        ratios = self._effective_shares / np.exp(self.mixture.log_normalisers)
        q = self._posterior
        by_logits = [q + p * p.sum(r) - p * (1 + r) for p, r in zip(self._tilts, ratios)]
        by_weights, by_biases = self.mixture.chain_rule(by_logits, self._statistics)
        return by_weights, by_biases, self._mean_posterior - self._effective_shares


@dataclass(frozen=True)
class Posterior:
    """Gives any rows' class probabilities, from as many of their sources as it has expansions."""

    expansions: list[Expansion]
    mixture: Mixture

    def statistics(self, rows: Rows) -> list[Lazy]:
        return [expand(scores) for expand, scores in zip(self.expansions, rows.sources)]

    def __call__(self, rows: Rows) -> Lazy:
        return self.mixture.posterior(self.statistics(rows))

    def reordered(self, order: Array) -> "Posterior":
        return replace(self, mixture=self.mixture.reordered(order))
