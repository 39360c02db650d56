"""Class means from third moments, through the rows: O(rows x k^2), with no k^3 tensor.

With M a view's class means, w = M^-1 z has E[w | y] = onehot(y). From three views' a, b and c,
W = ab + ac + bc - 2abc has E[W | any one view, y] = onehot(y), whatever their distributions (M4).
"""

from functools import cached_property

import numpy as np

from ..._core.arrays import Array
from ..._targets.classes.tables import RARE_ROWS
from ...kernels._lazy import Lazy, inner, mean, outer, stack, sweep
from .basis import Basis, Grouped

OTHERS = ((1, 2), (0, 2), (0, 1))
LEAST_SHARE = 0.01  # of an equal share: a rarer class's labels are 40 times its posterior's noise
MOST_BIAS = 10  # standard errors: labels with more could show nothing
POWER_STEPS = 8  # they converge quadratically from a good start, so more means a singular view
SETTLED = 0.05  # of 1 / sqrt(rows), the noise of a class mean
WORST_CONDITION = 1e3  # of a view's class means; past it the labels are all noise


def own_bias(n_classes: int, n_rows: float) -> float:
    """A bound on the bias from unmixing on so many rows, in standard errors of a mean over them."""
    return float(2 * n_classes**1.5 / np.sqrt(n_rows))


def unmixers(views: list[Lazy], start: Lazy, common: Array) -> Array | None:
    """Each view's M^-1 over the ``common`` classes, by tensor power iterations from soft labels.
    None if the third moments do not determine the classes."""
    labels, last, square = [start] * 3, np.zeros(1), np.ix_(np.arange(3), common, common)
    inverses = np.zeros((3, len(start), len(start)))
    for _ in range(POWER_STEPS):
        sums = sweep(*map(outer, views, labels), *map(mean, labels))
        with np.errstate(all="ignore"):
            means = (np.array(sums[:3]) / np.array(sums[3:])[:, None])[square]
        if not np.isfinite(means).all() or not (np.linalg.cond(means) < WORST_CONDITION).all():
            return None
        inverses[square] = np.linalg.inv(means)
        if np.abs(means - last).max() < SETTLED / np.sqrt(start.n_rows):
            return inverses
        labels, last = _Unmixed(inverses, views).pairs, means
    return None


class _Unmixed:
    def __init__(self, inverses: Array, views: list[Lazy]) -> None:
        self.w = w = [inverse.copy() @ x for inverse, x in zip(inverses, views)]
        self.pairs = [w[u] * w[v] for u, v in OTHERS]
        """For each view, the other two's product."""

    @cached_property
    def labels(self) -> Lazy:
        """W"""
        return self.pairs[0] * self.w[0].affine(-2.0, 1.0) + self.pairs[1] + self.pairs[2]

    @cached_property
    def control(self) -> Lazy:
        """1 - sum(W) has mean zero, and marks the rows on which all views differ."""
        return self.labels.sum(-1.0, 1.0)


class Unbiased:
    """Estimates E[(y == c) f] for each function f of the basis, as the mean of

        W[c] f - sum_{v, d} effect[f, d] (w[v, c] - [c = d]) pairs[v, d]

    The sum, over the other views and all classes, is the influence of their M being estimates: its
    mean is near zero, but it gives the terms the estimate's variance. `control` is regressed out.
    """

    @classmethod
    def fitted(
        cls, grouped: Grouped, basis: Basis, shares: Array, counts: Array
    ) -> "Unbiased | None":
        """``counts`` are the classes' effective rows. Rare classes are left out."""
        common = counts >= RARE_ROWS
        if (len(shares) * shares[common] < LEAST_SHARE).any():
            return None  # left out, its many rows would bias the other classes' labels
        if (
            not grouped.own
            or common.sum() < 2
            or own_bias(len(shares), grouped.posterior.n_rows) > MOST_BIAS
        ):
            return None
        inverses = unmixers(grouped.own, grouped.posterior, np.flatnonzero(common))
        controlled = len(counts) > 2 and counts[~common].sum() < 1
        return None if inverses is None else cls(inverses, grouped, basis, controlled)

    def __init__(self, inverses: Array, grouped: Grouped, basis: Basis, controlled: bool) -> None:
        self.inverses, self.basis, k = inverses, basis, len(grouped.posterior)
        self.common = np.resize(inverses[0].any(1), basis.size).astype(float)
        q, functions = grouped.posterior, basis.by_group(grouped)
        unmixed = _Unmixed(inverses, grouped.own)
        crossed = [outer(f * w, q) for f, w in zip(functions, unmixed.w)]
        shares, *sums = sweep(mean(q), *crossed, *(inner(f, q) for f in functions))
        self.effects = np.reshape(sums[:3], (3, -1, k, k)) / shares
        own, c = np.reshape(sums[3:], (3, -1, k)) / shares, np.arange(k)
        self.effects[..., c, c] = own - self.effects[..., c, c]
        self.slopes = np.zeros(basis.size)
        if controlled:
            control = unmixed.control
            products, squares = sweep(inner(self.terms(grouped), control), inner(control, control))
            self.slopes = products / (squares + 1e-6)

    def terms(self, grouped: Grouped) -> Lazy:
        """For each row, one for each function of the basis."""
        unmixed, k = _Unmixed(self.inverses, grouped.own), len(self.inverses[0])
        w, pairs, terms = unmixed.w, unmixed.pairs, [unmixed.labels]
        for f, effect, (u, v) in zip(self.basis.by_group(grouped), self.effects, OTHERS):
            flat, diagonal = effect.reshape(-1, k), np.einsum("jcc->jc", effect).ravel()
            influence = (flat @ pairs[u]) * w[u] + (flat @ pairs[v]) * w[v]
            both = stack([pairs[u] + pairs[v]] * len(effect))
            terms.append(f * unmixed.labels - influence + both * diagonal)
        return stack(terms) - self.slopes[:, None] @ unmixed.control

    def gaps(self, grouped: Grouped) -> Lazy:
        """`terms`, less the posterior's own."""
        return (self.terms(grouped) - self.basis(grouped) * grouped.posterior) * self.common

    def moments(self, grouped: Grouped) -> list[Lazy]:
        """The results from which `mean_gaps` gives the mean of `gaps`, in a sixth of the work."""
        unmixed = _Unmixed(self.inverses, grouped.own)
        first = (
            inner(self.basis(grouped), unmixed.labels - grouped.posterior),
            mean(unmixed.control),
        )
        return [*first, *map(outer, unmixed.w, unmixed.pairs), *map(mean, unmixed.pairs)]

    def mean_gaps(self, sums: list[Array]) -> Array:
        plain, control, k = sums[0], sums[1], len(self.inverses[0])
        errors = [products - np.diag(total) for products, total in zip(sums[2:5], sums[5:])]
        influence = [
            (e * (errors[u] + errors[v])).sum(2) for e, (u, v) in zip(self.effects, OTHERS)
        ]
        return (
            plain - np.r_[np.zeros(k), np.ravel(influence)] - self.slopes * control
        ) * self.common
