"""Whether rows are the reference's classes in another mix, and if not, which views moved."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import scipy

from ..._core.arrays import Array
from ..._core.names import Names
from ..._core.numerics import inverse_root
from ..._data.rows import Rows
from ..._targets.classes.scores import one_hot
from ...kernels._lazy import Lazy, added, inner, kept, mean, mean_and_variance, outer, stack, sweep
from ..views.expansion import FULL_COVARIANCE_CLASSES, Expansion

CALM = 0.05
"""The squared shift of the statistics' means, in within-class variances per class, that counts as
no shift. Held-out rows of one real data set already differ by about half of it."""


@dataclass(frozen=True)
class Drift:
    shares: Array
    """The class mix that explains the rows best."""
    misfit: float
    """What it leaves unexplained, beyond noise, in units of what counts as nothing."""
    moved: Names
    """The views whose own misfit counts."""

    @property
    def calm(self) -> bool:
        return self.misfit <= 1


class DriftGauge:
    """Finds the shares >= 0 whose mix of the reference's class means is nearest to the rows' mean,
    in the within-class Mahalanobis distance of the views' statistics."""

    def __init__(self, rows: Rows) -> None:
        self.k, labels, n = rows.width, one_hot(rows), rows.effective_rows
        self.expansions = Expansion.of_sources(rows)
        blocks = kept(*self._blocks(rows))
        self.parts = [_Part(x, labels, n) for x in blocks[: rows.n_views]]
        self.whole = _Part(stack(blocks), labels, n)

    def statistics(self, rows: Rows) -> list[Lazy]:
        return [expand(scores) for expand, scores in zip(self.expansions, rows.sources)]

    def _blocks(self, rows: Rows) -> list[Lazy]:
        """Each view's statistics, then how the views agree: a bad join moves only that."""
        statistics, k = self.statistics(rows), self.k
        agreement = [(a[:k] * b[:k]).sum() for a, b in combinations(statistics[:8], 2)]
        summed = added([x[:k] for x in statistics]).softmax()[0]
        if k > FULL_COVARIANCE_CLASSES:  # keeps the covariance small enough to estimate
            statistics = [x[k : 2 * k] for x in statistics]
        return [*statistics, stack([*agreement, summed, summed.max()])]

    def __call__(self, rows: Rows) -> Drift:
        means = sweep(*map(mean, self._blocks(rows)))
        seen = np.concatenate(means)
        shares, n = self.whole.best_shares(seen), rows.effective_rows
        misfit = self.whole.misfit(seen, shares, n)
        # A view that moved would pass its shift off as a class mix, so let each view propose one.
        proposals = [shares, *map(_Part.best_shares, self.parts, means if misfit > 1 else ())]
        by_view = [[part.misfit(m, p, n) for part, m in zip(self.parts, means)] for p in proposals]
        own = zip(rows.schema.views, by_view[np.median(by_view, axis=1).argmin()])
        return Drift(shares, misfit, tuple(name for name, each in own if each > 1))


class _Part:
    """Some statistics' class means, in coordinates that are white within the classes."""

    def __init__(self, statistics: Lazy, labels: Lazy, n: float) -> None:
        shares, sums = sweep(mean(labels), outer(statistics, labels))
        means = sums / shares
        residual, self.counts = statistics - means @ labels, n * shares
        # Shrinks the covariance, the more as its size nears the number of rows.
        ridge = (0.01 + (len(statistics) / n) ** 2) * mean_and_variance(statistics)[1] + 1e-4
        self.whitener = inverse_root(sweep(outer(residual, residual))[0] + np.diag(ridge))
        self.means = self.whitener @ means
        squares = sweep(inner(labels, (self.whitener @ residual).squares()))[0]
        self.spread = n * squares / np.maximum(self.counts - 1, 1)

    def best_shares(self, seen: Array) -> Array:
        k = len(self.counts)
        system, wanted = np.vstack([self.means, np.full(k, 1e3)]), np.r_[self.whitener @ seen, 1e3]
        shares = scipy.optimize.nnls(system, wanted, maxiter=100 * k)[0] + 1e-9
        return shares / shares.sum()

    def misfit(self, seen: Array, shares: Array, n: float) -> float:
        noise = self.spread @ (shares**2 / self.counts + shares / n)
        distance = ((self.whitener @ seen - self.means @ shares) ** 2).sum()
        return float(max(0, distance - noise) / (CALM * (len(shares) - 1) + 2 * noise))
