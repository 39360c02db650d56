"""Whether rows are the reference's classes in another mix, and if not, which views moved."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import scipy

from .._arrays import Array, inverse_root, softmax
from .._scores.rows import Rows
from .features import MAX_DENSE_CLASSES, Expansion

CALM = 0.05
"""The squared shift of the features' means, in within-class variances per class, that counts as
no shift. Held-out rows of one real data set already differ by about half of it."""


@dataclass(frozen=True)
class Drift:
    shares: Array
    """The class mix that explains the rows best."""
    size: float
    """What it leaves unexplained, beyond noise; up to 1 counts as nothing."""
    by_view: Array


class DriftGauge:
    def __init__(self, rows: Rows, y: Array) -> None:
        self.k = len(rows.schema.classes)
        self.expansions = [Expansion.fitted(rows.source(v)) for v in range(rows.scores.shape[1])]
        blocks = self._blocks(rows)
        self.parts = [_Part(x, y, self.k) for x in blocks[: rows.n_views]]
        self.whole = _Part(np.vstack(blocks), y, self.k)

    def features(self, rows: Rows) -> list[Array]:
        return [expand(rows.source(v)) for v, expand in enumerate(self.expansions)]

    def _blocks(self, rows: Rows) -> list[Array]:
        """Each view's features, then how the views agree: a bad join moves only that."""
        features, k = self.features(rows), self.k
        pairs = combinations(features[:8], 2)
        agreement = [np.einsum("kn,kn->n", a[:k], b[:k]) for a, b in pairs]
        summed = softmax(np.sum([x[:k] for x in features], axis=0))
        if k > MAX_DENSE_CLASSES // 4:  # keeps the covariance small enough to estimate
            features = [x[k : 2 * k] for x in features]
        return [*features, np.vstack([*agreement, summed, summed.max(0)])]

    def __call__(self, rows: Rows) -> Drift:
        means = [x.mean(1, np.float64) for x in self._blocks(rows)]
        seen = np.concatenate(means)
        shares, n = self.whole.best_shares(seen), len(rows)
        size = self.whole.excess(seen, shares, n)
        # A view that moved would pass its shift off as a class mix, so let each view propose one.
        proposals = [shares] + [
            part.best_shares(m) for part, m in zip(self.parts, means) if size > 1
        ]
        by_view = [[part.excess(m, p, n) for part, m in zip(self.parts, means)] for p in proposals]
        return Drift(shares, size, np.array(min(by_view, key=np.median)))


class _Part:
    """Some features' class means, in coordinates that are white within the classes."""

    def __init__(self, features: Array, y: Array, k: int) -> None:
        self.counts = np.bincount(y, minlength=k)
        means = features @ np.eye(k, dtype=np.float32)[y] / self.counts
        residual = features - means[:, y]
        ridge = (0.01 + (len(features) / len(y)) ** 2) * features.var(1) + 1e-4
        self.whitener = inverse_root(residual @ residual.T / len(y) + np.diag(ridge))
        self.means = self.whitener @ means
        self.spread = np.bincount(y, ((self.whitener @ residual) ** 2).sum(0)) / (self.counts - 1)

    def best_shares(self, seen: Array) -> Array:
        k = len(self.counts)
        system, wanted = np.vstack([self.means, np.full(k, 1e3)]), np.r_[self.whitener @ seen, 1e3]
        shares = scipy.optimize.nnls(system, wanted, maxiter=100 * k)[0] + 1e-9
        return shares / shares.sum()

    def excess(self, seen: Array, shares: Array, n: int) -> float:
        noise = self.spread @ (shares**2 / self.counts + shares / n)
        distance = ((self.whitener @ seen - self.means @ shares) ** 2).sum()
        return float(max(0, distance - noise) / (CALM * (len(shares) - 1) + 2 * noise))
