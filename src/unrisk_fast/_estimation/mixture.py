"""The working model: classes that make the views independent, fitted without labels.

View v's distribution in class c is its empirical one tilted by p_v(c | x_v), a softmax in the
view's features. The likelihood then measures how much of the views' dependence the classes
explain, and needs no model of the scores themselves.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._arrays import Array, softmax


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
        products = (w @ x for w, x in zip(self.weights, features))
        return [np.add(each, b[:, None], out=each) for each, b in zip(products, self.biases)]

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
