"""One Newton step from the sample's fit to the population's, along the basis.

If each group of views' own posterior p[v] is right, and so the joint one q, then for any function
f of that group the mean of f (q - p[v]) is zero, and the mean of q is the shares. Tilting each
p[v] by exp(step[v] . f) and the shares by exp(-t / 2) tilts q by the sum of the steps and t. The
equations' Jacobian is then each group's own missing information, less the joint posterior's.
"""

import numpy as np

from ..._core.arrays import Array
from ...kernels._lazy import Lazy, inner, mean, stack
from .basis import Basis, Grouped, Information

# Shares of a group's own information that are added to it, as the sample measures it no better:
# with weak views the Jacobian is a small difference, and its noise would throw the step far.
RIDGE, NOISE_RIDGE = 0.003, 3  # the second is times the parameters for each row
CONSTANT_RIDGE = 1e-4  # a constant for all classes together changes nothing


class NewtonStep:
    def __init__(self, grouped: Grouped, basis: Basis, joint: Information, shares: Array) -> None:
        self.basis, self.shares, k = basis, shares, len(shares)
        own = [np.r_[:k, k + 3 * k * g : 4 * k + 3 * k * g] for g in range(3)]
        self.places = np.concatenate([*own, np.arange(k)])
        """Of each parameter's function in the basis."""
        self.jacobian = -joint.missing[np.ix_(self.places, self.places)]
        self.jacobian[-k:, -k:] -= np.diag(shares / 2 + 1e-12)
        shapes_ridge = RIDGE + NOISE_RIDGE * len(self.places) / joint.n_rows
        for g, (p, f) in enumerate(zip(grouped.own, self._functions(grouped))):
            found, block = Information.of(p, f), slice(4 * k * g, 4 * k * (g + 1))
            ridge = np.diag(found.missing) * np.repeat([CONSTANT_RIDGE, shapes_ridge], [k, 3 * k])
            self.jacobian[block, block] += found.missing + np.diag(
                ridge + 1e-5 * np.diag(found.complete) + 1e-12
            )

    def _functions(self, grouped: Grouped) -> list[Lazy]:
        one = grouped.posterior.affine(0.0, 1.0)
        return [stack([one, f]) for f in self.basis.by_group(grouped)]

    def equations(self, grouped: Grouped) -> list[Lazy]:
        q, parts = grouped.posterior, zip(self._functions(grouped), grouped.own)
        return [*(inner(f, q - p) for f, p in parts), mean(q)]

    def solve(self, sums: list[Array]) -> tuple[Array, float]:
        """From the population's results of `equations`: the tilt; and Rao's score statistic, for
        one row, of all but the constants, which measures how far the fit's shapes were off."""
        right, plain = (
            np.concatenate([*sums[:3], sums[3] - self.shares]),
            self.places < len(self.shares),
        )
        step = np.linalg.solve(self.jacobian, right)
        constants = np.linalg.solve(self.jacobian[np.ix_(plain, plain)], right[plain])
        return np.bincount(self.places, step), float(right @ step - right[plain] @ constants)
