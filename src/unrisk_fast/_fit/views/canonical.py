"""Canonical correlations between views, and the number of classes that they show."""

from itertools import combinations
from typing import NamedTuple, TypeAlias

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import inverse_root, thinned
from ...kernels._lazy import Lazy, effective_rows, kept, mean, on_rows, outer, stack, sweep

COLLINEAR = 1e-4  # of the largest variance: a direction with less is float32's rounding, enlarged
CONSTANT = 1e-9  # statistics of about unit size, whose variances sum to less, do not vary
Canonical: TypeAlias = tuple[Array, Array, Array]
"""One view's directions as columns, the correlations, and the other's directions as rows."""


class White(NamedTuple):
    """``whitener @ centred`` has unit variance in ``rank`` directions, and none in the others."""

    values: Lazy
    centre: Array
    whitener: Array
    rank: int

    @property
    def centred(self) -> Lazy:
        return self.values - self.centre


def whitened(views: list[Lazy]) -> list[White]:
    sums, found = sweep(*map(mean, views), *(outer(x, x) for x in views)), []
    for x, centre, scatter in zip(views, sums, sums[len(views) :]):
        covariance = scatter - centre[:, None] * centre
        varies = np.trace(covariance) > CONSTANT + 1e-6 * centre @ centre
        whitener = inverse_root(covariance, COLLINEAR) if varies else 0 * covariance
        found.append(White(x, centre, whitener, round(np.vdot(whitener @ covariance, whitener))))
    return found


def correlations(a: White, b: White) -> Array:
    covariance = sweep(outer(a.values, b.values))[0] - a.centre[:, None] * b.centre
    return a.whitener @ covariance @ b.whitener


def canonical(a: White, b: White) -> Canonical:
    return np.linalg.svd(correlations(a, b))


def on_fewer_rows(views: list[White], at_most: int) -> list[White]:
    some = kept(*on_rows(thinned(views[0].values.n_rows, at_most), *(x.values for x in views)))
    return [x._replace(values=values) for x, values in zip(views, some)]


class Signal(NamedTuple):
    """How many classes the views' agreement shows. A rare class lowers every pair's rank, and a
    weak view only its own pairs'."""

    rank: int
    weak: dict[int, tuple[int, ...]]
    """For each weak view, two classes that it confuses; none if it shows no class at all."""
    constant: list[int]
    counts: Array
    """Each class's effective rows."""


class Agreement:
    """Every pair of views' canonical correlations, on one statistic for each class."""

    def __init__(self, statistics: list[Lazy]) -> None:
        self.views, k = whitened(statistics), len(statistics[0])
        pairs = list(combinations(range(len(statistics)), 2))
        self.pairs = {(u, v): canonical(self.views[u], self.views[v]) for u, v in pairs}
        sizes = [(x.whitener @ x.centred).squares() + 1e-6 for x in self.views]
        n = effective_rows(stack([sizes[u] * sizes[v] for u, v in pairs]))
        # The largest singular value of a d x d matrix of noise is 2 sqrt(d / rows).
        self.noise = dict(
            zip(pairs, (2 * np.sqrt(np.arange(k - 1, 0, -1)) + 2) / np.sqrt(n)[:, None])
        )

    def rank(self, view: int | None = None, margin: float = 1.0) -> int:
        """The most correlations that stand clear of the noise, in any pair or in one view's."""
        pairs = (pair for pair in self.pairs if view in (None, *pair))
        clear = [self.pairs[pair][1][:-1] > margin * self.noise[pair] for pair in pairs]
        return int(np.cumprod(clear, axis=1).sum(1).max())

    def signal(self, posterior: Lazy) -> Signal:
        shares = sweep(mean(posterior))[0]
        ranks = [self.rank(v) for v in range(len(self.views))]
        best, plain = self.views[int(np.argmax(ranks))], max(1, self.rank(margin=2))

        def confused(v: int) -> tuple[int, ...]:
            blind = canonical(self.views[v], best)[2][ranks[v] : max(ranks)] @ best.whitener
            means = blind @ sweep(outer(best.centred, posterior))[0]
            contrast = np.linalg.svd(means / np.sqrt(shares))[2][0]
            return tuple(sorted([int(contrast.argmin()), int(contrast.argmax())]))

        weak = {v: confused(v) if rank else () for v, rank in enumerate(ranks) if rank < plain}
        constant = [v for v, x in enumerate(self.views) if not x.rank]
        return Signal(max(ranks), weak, constant, shares * effective_rows(posterior))
