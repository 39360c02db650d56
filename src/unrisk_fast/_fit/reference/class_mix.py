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

# A squared shift of the statistics' means up to this size, in within-class variances for each
# class, counts as none. Held-out rows of one real data set already differ by about half of it.
NEGLIGIBLE_SHIFT = 0.05
# Agreement is measured between the pairs of at most so many sources.
AGREEING_SOURCES = 8
# The equation that the shares sum to 1 gets this weight in the least squares, which all but
# enforces it.
SUM_WEIGHT = 1e3


@dataclass(frozen=True)
class Drift:
    shares: Array
    """The class mix that explains the rows best."""
    misfit: float
    """What that mix leaves unexplained beyond noise, scaled so that up to 1 is negligible."""
    moved: Names
    """The views whose misfit, taken alone, is not negligible."""

    @property
    def calm(self) -> bool:
        """Whether only the class mix has changed."""
        return self.misfit <= 1


class DriftGauge:
    """Finds the shares >= 0 whose mix of the reference's class means is nearest to the rows' mean,
    in the within-class Mahalanobis distance of the views' statistics."""

    def __init__(self, rows: Rows) -> None:
        self.expansions = Expansion.of_sources(rows)
        blocks = kept(*self._blocks(rows))
        labels = one_hot(rows)
        n_rows = rows.effective_rows
        self.views = [_ClassMeans(block, labels, n_rows) for block in blocks[: rows.n_views]]
        self.whole = _ClassMeans(stack(blocks), labels, n_rows)

    def statistics(self, rows: Rows) -> list[Lazy]:
        return [expand(scores) for expand, scores in zip(self.expansions, rows.sources)]

    def _blocks(self, rows: Rows) -> list[Lazy]:
        """Returns each source's statistics, and then a block for how the sources agree. A bad join
        moves only that last block."""
        k = rows.width
        statistics = self.statistics(rows)
        pairs = combinations(statistics[:AGREEING_SOURCES], 2)
        products = [(a[:k] * b[:k]).sum() for a, b in pairs]
        joint = added([x[:k] for x in statistics]).softmax()[0]
        if k > FULL_COVARIANCE_CLASSES:  # This keeps the covariance small enough to estimate.
            statistics = [x[k : 2 * k] for x in statistics]
        return [*statistics, stack([*products, joint, joint.max()])]

    def __call__(self, rows: Rows) -> Drift:
        n_rows = rows.effective_rows
        by_block = sweep(*map(mean, self._blocks(rows)))
        means = np.concatenate(by_block)
        shares = self.whole.best_shares(means)
        misfit = self.whole.misfit(means, shares, n_rows)

        # A view that moved would pass its shift off as a class mix. Each view therefore proposes
        # a mix too, and the one that suits the median view best decides which views moved.
        views = list(zip(self.views, by_block))
        proposals = [shares]
        if misfit > 1:
            proposals += [view.best_shares(seen) for view, seen in views]
        misfits = [[view.misfit(seen, mix, n_rows) for view, seen in views] for mix in proposals]
        best = misfits[np.median(misfits, axis=1).argmin()]
        moved = tuple(name for name, of_view in zip(rows.schema.views, best) if of_view > 1)
        return Drift(shares, misfit, moved)


class _ClassMeans:
    """The reference's class means of some statistics, whitened within the classes."""

    def __init__(self, statistics: Lazy, labels: Lazy, n_rows: float) -> None:
        shares, sums = sweep(mean(labels), outer(statistics, labels))
        means = sums / shares
        residuals = statistics - means @ labels
        # The covariance is shrunk more as its side nears the number of rows.
        shrinkage = 0.01 + (len(statistics) / n_rows) ** 2
        ridge = shrinkage * mean_and_variance(statistics)[1] + 1e-4
        self.whitener = inverse_root(sweep(outer(residuals, residuals))[0] + np.diag(ridge))
        self.means = self.whitener @ means
        self.counts = n_rows * shares
        squares = sweep(inner(labels, (self.whitener @ residuals).squares()))[0]
        self.variances = n_rows * squares / np.maximum(self.counts - 1, 1)
        """Each class's total variance, after whitening."""

    def best_shares(self, seen: Array) -> Array:
        """Returns the class mix whose mean is nearest to the ``seen`` one."""
        k = len(self.counts)
        system = np.vstack([self.means, np.full(k, SUM_WEIGHT)])
        wanted = np.r_[self.whitener @ seen, SUM_WEIGHT]
        shares = scipy.optimize.nnls(system, wanted, maxiter=100 * k)[0] + 1e-9
        return shares / shares.sum()

    def misfit(self, seen: Array, shares: Array, n_rows: float) -> float:
        """Returns the squared distance from that mix to the mean ``seen`` on so many rows, scaled
        as `Drift.misfit` is."""
        noise = self.variances @ (shares**2 / self.counts + shares / n_rows)
        distance = ((self.whitener @ seen - self.means @ shares) ** 2).sum()
        negligible = NEGLIGIBLE_SHIFT * (len(shares) - 1) + 2 * noise
        return float(max(0, distance - noise) / negligible)
