"""Bounded statistics of one view's scores. Any function of a view keeps its independence."""

from dataclasses import dataclass

import numpy as np

from .._core.arrays import Array
from .._core.numerics import inverse_root, softmax

MAX_DENSE_CLASSES = 128
"""Past this, a k x k matrix estimated from the rows is mostly noise."""
FULL_COVARIANCE_CLASSES = 32
"""Past this, a reference has too few rows for the covariance of every block of statistics."""


@dataclass(frozen=True)
class Expansion:
    """Robustly whitens scores, so that offsets, scales and heavy tails do not matter."""

    centre: Array
    whitener: Array
    """A symmetric matrix, which keeps each score in its class's place; or one scale a class."""
    means: Array | float = 0.0

    @classmethod
    def fitted(cls, scores: Array) -> "Expansion":
        """A few steps towards a multivariate t fit; ``scores`` is (classes, rows)."""
        h = scores[:, :: 1 + scores.shape[1] // max(5000, 40 * len(scores))].astype(np.float64)
        k = len(h)
        centre = np.median(h, axis=1, keepdims=True)
        distance = ((h - centre) ** 2).sum(0)
        for _ in range(4):
            weights = 1 / (_radius(k) + distance * (k - 1) / _typical(distance))
            weights /= weights.sum()
            centre = centre + ((h - centre) @ weights)[:, None]
            spread = h - centre
            if k <= MAX_DENSE_CLASSES:
                spread -= spread.mean(0)
                whitener = inverse_root((spread * weights) @ spread.T, 1e-10)
            else:
                variance = (spread**2 @ weights)[:, None]
                whitener = np.divide(1, np.sqrt(variance), where=variance > 0, out=0 * variance)
            distance = (cls(centre, whitener).whiten(h) ** 2).sum(0)
        found = cls(centre, whitener * np.sqrt((k - 1) / _typical(distance)))
        return cls(centre, found.whitener, found(h).mean(1, keepdims=True))

    def whiten(self, scores: Array) -> Array:
        spread = scores - self.centre
        return self.whitener * spread if self.whitener.shape[1] == 1 else self.whitener @ spread

    def __call__(self, scores: Array) -> Array:
        """Blocks of one statistic a class, then one row: (blocks x classes + 1, rows), float32.

        The blocks are nearly linear, sharp, and (for few classes) falling back to zero for
        outlying rows; the last row says how outlying a row is.
        """
        k, z = len(scores), self.whiten(scores)
        distance = np.einsum("kn,kn->n", z, z) / _radius(k)
        linear = (z / np.sqrt(1 + distance / 4)).astype(np.float32)
        blocks = [linear, 3 * softmax(2 * linear)]
        if k <= MAX_DENSE_CLASSES:
            blocks.append(2 * z / (1 + distance))
        statistics = np.concatenate([*blocks, [4 / (1 + distance)]], dtype=np.float32)
        statistics -= self.means
        return statistics


def _radius(n_classes: int) -> int:
    return max(n_classes - 1, 4)


def _typical(distance: Array) -> float:
    """The median, unless most rows are one and the same."""
    return float(max(np.median(distance), 1e-4 * np.quantile(distance, 0.99)) or 1.0)
