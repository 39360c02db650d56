"""Canonical correlations between views, and the number of classes that they show."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import inverse_root, thinned
from ...kernels._lazy import (
    Lazy,
    effective_rows,
    kept,
    mean,
    on_rows,
    outer,
    stack,
    sweep,
    sweep_groups,
)

# A direction with under this share of the largest variance is dropped. Whitening it would only
# enlarge float32's rounding.
COLLINEAR = 1e-4
# Statistics of about unit size count as constant if their variances sum to less than this.
CONSTANT = 1e-9


class Whitened(NamedTuple):
    """``whitener @ centred`` has unit variance in ``rank`` directions, and none in the others."""

    values: Lazy
    centre: Array
    whitener: Array
    rank: int

    @property
    def centred(self) -> Lazy:
        return self.values - self.centre


class Canonical(NamedTuple):
    """The singular value decomposition of two whitened views' correlations."""

    left: Array
    """The first view's directions, as columns."""
    correlations: Array
    """The largest comes first."""
    right: Array
    """The second view's directions, as rows."""


def whitened(views: list[Lazy]) -> list[Whitened]:
    centres, scatters = sweep_groups([mean(x) for x in views], [outer(x, x) for x in views])
    results = []
    for values, centre, scatter in zip(views, centres, scatters):
        covariance = scatter - centre[:, None] * centre
        varies = np.trace(covariance) > CONSTANT + 1e-6 * centre @ centre
        whitener = inverse_root(covariance, COLLINEAR) if varies else 0 * covariance
        rank = round(np.vdot(whitener @ covariance, whitener))
        results.append(Whitened(values, centre, whitener, rank))
    return results


def correlations(a: Whitened, b: Whitened) -> Array:
    covariance = sweep(outer(a.values, b.values))[0] - a.centre[:, None] * b.centre
    return a.whitener @ covariance @ b.whitener


def canonical(a: Whitened, b: Whitened) -> Canonical:
    return Canonical(*np.linalg.svd(correlations(a, b)))


def on_fewer_rows(views: list[Whitened], at_most: int) -> list[Whitened]:
    """The centres and whiteners stay those of all the rows."""
    rows = thinned(views[0].values.n_rows, at_most)
    fewer = kept(*on_rows(rows, *(view.values for view in views)))
    return [view._replace(values=values) for view, values in zip(views, fewer)]


class Signal(NamedTuple):
    """How many classes the views' agreement shows. A rare class lowers every pair's rank, and a
    weak view lowers only the rank of the pairs that it is in."""

    rank: int
    """The most correlations that any pair shows. It is k - 1 if every class can be seen."""
    weak: dict[int, tuple[int, ...]]
    """For each weak view, two classes that it confuses; none if it shows no class at all."""
    constant: list[int]
    """The views that do not vary."""
    counts: Array
    """Each class's effective rows."""


class Agreement:
    """Every pair of views' canonical correlations, on one statistic for each class."""

    def __init__(self, statistics: list[Lazy]) -> None:
        k = len(statistics[0])
        pairs = list(combinations(range(len(statistics)), 2))
        self.views = whitened(statistics)
        self.pairs = {(u, v): canonical(self.views[u], self.views[v]) for u, v in pairs}

        sizes = [(view.whitener @ view.centred).squares() + 1e-6 for view in self.views]
        n_rows = effective_rows(stack([sizes[u] * sizes[v] for u, v in pairs]))
        # The largest singular value of a d x d matrix of noise is about 2 sqrt(d / rows). Each
        # correlation that is real leaves one dimension fewer for the noise.
        dimensions = np.arange(k - 1, 0, -1)
        self.noise = dict(zip(pairs, (2 * np.sqrt(dimensions) + 2) / np.sqrt(n_rows)[:, None]))

    def rank(self, view: int | None = None, margin: float = 1.0) -> int:
        """Returns the most leading correlations that are above ``margin`` times the noise, in any
        pair or in any pair with that ``view``."""
        pairs = [pair for pair in self.pairs if view is None or view in pair]
        is_clear = [
            self.pairs[pair].correlations[:-1] > margin * self.noise[pair] for pair in pairs
        ]
        return int(np.cumprod(is_clear, axis=1).sum(1).max())

    def signal(self, posterior: Lazy) -> Signal:
        shares = sweep(mean(posterior))[0]
        ranks = [self.rank(v) for v in range(len(self.views))]
        strongest = self.views[int(np.argmax(ranks))]

        def confused_classes(v: int) -> tuple[int, ...]:
            """Returns the two classes that lie furthest apart in the directions that the strongest
            view has and that view v does not share."""
            directions = canonical(self.views[v], strongest).right[ranks[v] : max(ranks)]
            class_sums = sweep(outer(strongest.centred, posterior))[0]
            unshared = directions @ strongest.whitener @ class_sums
            contrast = np.linalg.svd(unshared / np.sqrt(shares))[2][0]
            return tuple(sorted([int(contrast.argmin()), int(contrast.argmax())]))

        # A view is only weak if it misses what other views show at twice the noise.
        plain_rank = max(1, self.rank(margin=2))
        weak = {
            v: confused_classes(v) if rank else ()
            for v, rank in enumerate(ranks)
            if rank < plain_rank
        }
        constant = [v for v, view in enumerate(self.views) if not view.rank]
        return Signal(max(ranks), weak, constant, shares * effective_rows(posterior))
