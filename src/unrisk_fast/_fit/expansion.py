"""Bounded statistics of one view's scores. Any function of a view keeps its independence."""

from dataclasses import dataclass, replace

import numpy as np

from .._core.arrays import Array
from .._core.numerics import inverse_root, quantiles, thinned
from ..kernels._lazy import Lazy, as_weights, lazy, mean, mean_and_variance, outer, stack, sweep

MAX_DENSE_CLASSES = 128
"""Past this, a k x k matrix estimated from the rows is mostly noise."""
FULL_COVARIANCE_CLASSES = 32
"""Past this, a reference has too few rows for the covariance of every block of statistics."""
WHITENING_ROWS = 5000  # or 40 for each class: any rough whitening serves
WHITENING_STEPS = 4
MOST_GAIN = 1e20  # of a whitener, so that the largest valid score stays finite in float32


@dataclass(frozen=True)
class Expansion:
    """With z the robustly whitened scores and d = |z|^2 / max(k - 1, 4), the statistics are

        linear = z / sqrt(1 + d / 4)    k values, nearly z itself but bounded
        3 softmax(2 linear)             k values, which suit votes and sharp scores
        2 z / (1 + d)                   k values, which vanish on outlying rows; for few classes
        4 / (1 + d)                     one value: how outlying the row is

    less their means. The factors give each a spread of about 1. Offsets, scales and heavy tails
    of the scores therefore do not matter.
    """

    centre: Array
    whitener: Array
    """A symmetric matrix, which keeps each score in its class's place; or one scale a class."""
    means: Array | float = 0.0

    @classmethod
    def fitted(cls, scores: Array) -> "Expansion":
        """A few steps of EM towards a multivariate t fit; ``scores`` is (rows, classes)."""
        k = scores.shape[1]
        some = np.ascontiguousarray(scores[thinned(len(scores), max(WHITENING_ROWS, 40 * k))].T)
        h, found = lazy(some).widened(), cls(quantiles(some, 0.5)[0].astype(float), np.ones(k))
        for _ in range(WHITENING_STEPS):
            distance = found.whiten(h).squares().values()[0]
            weights = as_weights(1 / (_radius(k) + distance * (k - 1) / _typical(distance)))
            move, whitener = _mean_and_whitener(lazy(some, weights).widened() - found.centre)
            found = cls(found.centre + move, whitener)
        gain = np.sqrt((k - 1) / _typical(found.whiten(h).squares().values()[0]))
        gain = min(gain, MOST_GAIN / (np.abs(found.whitener).max() or 1))
        found = cls(found.centre, gain * found.whitener)
        return replace(found, means=sweep(mean(found(lazy(some))))[0])

    def whiten(self, scores: Lazy) -> Lazy:
        spread = scores - self.centre
        return spread * self.whitener if self.whitener.ndim == 1 else self.whitener @ spread

    def __call__(self, scores: Lazy) -> Lazy:
        k, z = len(scores), self.whiten(scores)
        spread = (z * z).sum(1 / _radius(k), 1.0)  # 1 + d
        linear, nearness = z * (1 / spread.affine(0.25, 0.75).sqrt()), 1 / spread
        blocks = [linear, (2 * linear).softmax()[0]]
        blocks += [z * nearness] if k <= MAX_DENSE_CLASSES else []
        factors = np.append(np.repeat([1.0, 3, 2][: len(blocks)], k), 4)
        return stack([*blocks, nearness]).affine(factors, -self.means)


def _mean_and_whitener(x: Lazy) -> tuple[Array, Array]:
    if len(x) > MAX_DENSE_CLASSES:
        centre, variance = mean_and_variance(x)
        return centre, np.divide(1, np.sqrt(variance), where=variance > 0, out=0 * variance)
    centre, scatter = sweep(mean(x), outer(x, x))
    centring = np.eye(len(x)) - 1 / len(x)  # a row's scores sum to zero, but for rounding
    return centre, inverse_root(centring @ (scatter - np.outer(centre, centre)) @ centring, 1e-10)


def _radius(n_classes: int) -> int:
    return max(n_classes - 1, 4)


def _typical(distance: Array) -> float:
    """The median, unless most rows are one and the same."""
    median, large = quantiles(distance, 0.5, 0.99)
    return float(max(median, 1e-4 * large) or 1.0)
