"""Soft labels from third moments, at O(rows x k^2) and with no k^3 tensor.

Let z be a group's marginal, and M its means in each class. Then w = M^-1 z has
E[w | y] = onehot(y). With a, b and c the three groups' w, and products taken class by class,

    W = ab + ac + bc - 2abc  has  E[W | any one group, y] = onehot(y)    (M7)

whatever the scores' distributions are.
"""

from functools import cached_property

import numpy as np

from ..._core.arrays import Array
from ..._targets.classes.tables import RARE_ROWS
from ...kernels._lazy import Lazy, inner, mean, outer, stack, sweep, sweep_groups
from .basis import Basis, Grouped

# For each of the three groups, these are the other two.
OTHERS = ((1, 2), (0, 2), (0, 1))
# Under this share of 1 / k, a class's labels are 40 times as noisy as its posterior.
LEAST_SHARE = 0.01
# Labels whose bias may be more standard errors than this could show nothing.
MOST_BIAS = 10
# The iterations converge quadratically from a good start, so needing more means a singular view.
POWER_STEPS = 8
# They have settled when the class means move by this share of their noise, 1 / sqrt(rows).
SETTLED = 0.05
# If a group's class means have a larger condition number, the labels are all noise.
WORST_CONDITION = 1e3


def unmixing_bias(n_classes: int, n_rows: float) -> float:
    """Bounds the bias from estimating M on so many rows, in standard errors of a mean over them."""
    return float(2 * n_classes**1.5 / np.sqrt(n_rows))


def _unmixers(marginals: list[Lazy], start: Lazy, common: Array) -> Array | None:
    """Returns each group's M^-1 over the ``common`` classes, or None if the third moments do not
    determine the classes.

    These are tensor power iterations through the rows. The first class means come from the soft
    labels ``start``, and each later one from the product of the other two groups' w.
    """
    labels = [start] * 3
    previous = np.zeros(1)
    among_common = np.ix_(np.arange(3), common, common)
    inverses = np.zeros((3, len(start), len(start)))
    for _ in range(POWER_STEPS):
        sums, totals = sweep_groups(list(map(outer, marginals, labels)), list(map(mean, labels)))
        with np.errstate(all="ignore"):
            means = (np.array(sums) / np.array(totals)[:, None])[among_common]
        if not np.isfinite(means).all() or not (np.linalg.cond(means) < WORST_CONDITION).all():
            return None
        inverses[among_common] = np.linalg.inv(means)
        if np.abs(means - previous).max() < SETTLED / np.sqrt(start.n_rows):
            return inverses
        labels = _Unmixed(inverses, marginals).pairs
        previous = means
    return None


class _Unmixed:
    def __init__(self, inverses: Array, marginals: list[Lazy]) -> None:
        # A Lazy holds its matrix, and `_unmixers` overwrites the inverses, so they are copied.
        self.w = [inverse.copy() @ marginal for inverse, marginal in zip(inverses, marginals)]
        self.pairs = [self.w[u] * self.w[v] for u, v in OTHERS]
        """For each group, the product of the other two's w."""

    @cached_property
    def labels(self) -> Lazy:
        """W, as bc (1 - 2a) + ac + ab."""
        return self.pairs[0] * self.w[0].affine(-2.0, 1.0) + self.pairs[1] + self.pairs[2]

    @cached_property
    def control(self) -> Lazy:
        """1 - sum(W) has the mean zero, and marks the rows on which all the groups differ."""
        return self.labels.sum(-1.0, 1.0)


class Unbiased:
    """Estimates E[(y == c) f], for each function f of the basis and its class c, as the mean of

        W[c] f - sum_{v, d} effect[f, d] (w[v, c] - [c = d]) pairs[v, d]

    The sum runs over the two groups v that f does not read, and over all classes d. It is the
    influence of their M being estimates. Its mean is near zero, but it gives the terms the variance
    that the estimate truly has. The control variate `_Unmixed.control` is regressed out.
    """

    @classmethod
    def fitted(
        cls, grouped: Grouped, basis: Basis, shares: Array, counts: Array
    ) -> "Unbiased | None":
        """Returns None if the labels could show nothing. ``counts`` are the classes' effective
        rows, and a class with few is left out."""
        k = len(shares)
        is_common = counts >= RARE_ROWS
        # Such a class is too noisy to keep, and leaving out its many rows would bias the others.
        if (k * shares[is_common] < LEAST_SHARE).any():
            return None
        if not grouped.marginals or is_common.sum() < 2:
            return None
        if unmixing_bias(k, grouped.posterior.n_rows) > MOST_BIAS:
            return None
        inverses = _unmixers(grouped.marginals, grouped.posterior, np.flatnonzero(is_common))
        if inverses is None:
            return None
        # Three groups cannot all differ on two classes, and rows of a class that is left out would
        # move the control's mean from zero.
        use_control = k > 2 and counts[~is_common].sum() < 1
        return cls(inverses, grouped, basis, use_control)

    def __init__(self, inverses: Array, grouped: Grouped, basis: Basis, use_control: bool) -> None:
        self.inverses = inverses
        self.basis = basis
        self.n_classes = len(grouped.posterior)
        self.is_common = np.resize(inverses[0].any(1), basis.size).astype(float)
        """For each function of the basis, 0 if its class is left out, and otherwise 1."""
        unmixed = _Unmixed(inverses, grouped.marginals)
        self.effects = self._effects(grouped, unmixed)
        self.control_slopes = np.zeros(basis.size)
        if use_control:
            control = unmixed.control
            products, squares = sweep(inner(self.terms(grouped), control), inner(control, control))
            self.control_slopes = products / (squares + 1e-6)

    def _effects(self, grouped: Grouped, unmixed: _Unmixed) -> Array:
        """Returns (groups, functions, c, d). An entry is E[f w[c] | y = d], where w is that of the
        function's group, but on the diagonal it is E[f (1 - w[c]) | y = c]."""
        k = self.n_classes
        q = grouped.posterior
        functions = self.basis.by_group(grouped)
        (shares,), crossed, plain = sweep_groups(
            [mean(q)],
            [outer(f * w, q) for f, w in zip(functions, unmixed.w)],
            [inner(f, q) for f in functions],
        )
        effects = np.reshape(crossed, (3, -1, k, k)) / shares
        class_means = np.reshape(plain, (3, -1, k)) / shares
        c = np.arange(k)
        effects[..., c, c] = class_means - effects[..., c, c]
        return effects

    def terms(self, grouped: Grouped) -> Lazy:
        """Returns each row's term for each function of the basis."""
        unmixed = _Unmixed(self.inverses, grouped.marginals)
        w = unmixed.w
        pairs = unmixed.pairs
        terms = [unmixed.labels]
        for f, effect, (u, v) in zip(self.basis.by_group(grouped), self.effects, OTHERS):
            matrix = effect.reshape(-1, self.n_classes)
            influence = (matrix @ pairs[u]) * w[u] + (matrix @ pairs[v]) * w[v]
            diagonal = np.einsum("jcc->jc", effect).ravel()
            of_same_class = stack([pairs[u] + pairs[v]] * len(effect)) * diagonal
            terms.append(f * unmixed.labels - influence + of_same_class)
        return stack(terms) - self.control_slopes[:, None] @ unmixed.control

    def gaps(self, grouped: Grouped) -> Lazy:
        """Returns the `terms` less what the posterior expects of them."""
        return (self.terms(grouped) - self.basis(grouped) * grouped.posterior) * self.is_common

    def moments(self, grouped: Grouped) -> list[Lazy]:
        """Returns results from which `mean_gaps` gets the mean of `gaps` in a sixth of the work."""
        unmixed = _Unmixed(self.inverses, grouped.marginals)
        return [
            inner(self.basis(grouped), unmixed.labels - grouped.posterior),
            mean(unmixed.control),
            *map(outer, unmixed.w, unmixed.pairs),
            *map(mean, unmixed.pairs),
        ]

    def mean_gaps(self, moments: list[Array]) -> Array:
        plain_gaps, control = moments[:2]
        # Each of these is 0 if its group's M is right for these rows.
        errors = [products - np.diag(total) for products, total in zip(moments[2:5], moments[5:])]
        by_group = [
            (effect * (errors[u] + errors[v])).sum(2)
            for effect, (u, v) in zip(self.effects, OTHERS)
        ]
        influence = np.r_[np.zeros(self.n_classes), np.ravel(by_group)]
        return (plain_gaps - influence - self.control_slopes * control) * self.is_common
