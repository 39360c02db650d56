"""One Newton step from the sample's fit to the population's, along the basis.

If each group of views' own posterior p[v] is right, and so the joint one q, then for any function
f of that group the mean of f (q - p[v]) is zero (M3), and the mean of q is the shares. Tilting each
p[v] by exp(step[v] . f) and the shares by exp(-t / 2) tilts q by the sum of the steps and t. The
equations' Jacobian is then each group's own missing information, less the joint posterior's.
"""

from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ...kernels._lazy import Lazy, inner, mean, stack
from .basis import Basis, Grouped, Information

# Shares of a group's own information that are added to it, as the sample measures it no better:
# with weak views the Jacobian is a small difference, and its noise would throw the step far.
RIDGE, NOISE_RIDGE = 0.003, 3  # the second is times the parameters for each row
LEAST_RIDGE = 1e-4  # as a constant for all classes together changes nothing


class Step(NamedTuple):
    """The misfits are Rao's score statistics, for one row."""

    tilt: Array
    inside: float
    """Of the basis's shapes, which the step mends. It holds the noise of the sample's fit too."""
    outside: float
    """Of the squared scores, beyond the basis: a probe for what the step cannot mend."""


class NewtonStep:
    def __init__(self, grouped: Grouped, basis: Basis, joint: Information, shares: Array) -> None:
        self.basis, self.shares, k = basis, shares, len(shares)
        own = [np.r_[:k, k + 3 * k * g : 4 * k + 3 * k * g] for g in range(3)]
        self.places = np.concatenate([*own, np.arange(k)])
        """Of each parameter's function in the basis."""
        self.jacobian = -joint.missing[np.ix_(self.places, self.places)]
        self.jacobian[-k:, -k:] -= np.diag(shares / 2 + 1e-12)
        ridges = np.repeat([0, RIDGE + NOISE_RIDGE * len(self.places) / joint.n_rows], [k, 3 * k])
        self.own_information = []
        for g, (p, f) in enumerate(zip(grouped.own, self._functions(grouped))):
            found, block = Information.of(p, f), slice(4 * k * g, 4 * k * (g + 1))
            least = LEAST_RIDGE * np.diag(found.missing) + 1e-5 * np.diag(found.complete) + 1e-12
            self.own_information.append(missing := found.missing + np.diag(least))
            self.jacobian[block, block] += missing[:-k, :-k] * (1 + np.diag(ridges))

    def _functions(self, grouped: Grouped) -> list[Lazy]:
        """For each group: the constant, its part of the basis, and the probe."""
        one, k = self.basis(grouped)[: len(self.shares)], len(self.shares)
        return [stack([one, f, f[:k] * f[:k]]) for f in self.basis.by_group(grouped)]

    def equations(self, grouped: Grouped) -> list[Lazy]:
        q, parts = grouped.posterior, zip(self._functions(grouped), grouped.own)
        return [*(inner(f, q - p) for f, p in parts), mean(q)]

    def solve(self, sums: list[Array]) -> Step:
        """From the population's results of `equations`."""
        k, groups = len(self.shares), list(zip(self.own_information, sums))
        right = np.concatenate([*(x[:-k] for _, x in groups), sums[3] - self.shares])
        step, plain = np.linalg.solve(self.jacobian, right), self.places < k
        inside = right @ step - _score(self.jacobian[np.ix_(plain, plain)], right[plain])
        outside = sum(_score(matrix, x) - _score(matrix[:-k, :-k], x[:-k]) for matrix, x in groups)
        return Step(np.bincount(self.places, step), float(inside), outside)


def _score(information: Array, gradient: Array) -> float:
    return float(gradient @ np.linalg.solve(information, gradient))
