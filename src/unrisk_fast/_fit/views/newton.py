"""One Newton step from the sample's fit to the population's, along the basis.

Let p[g] be the marginal of group g, and q the posterior. If they are right, then for any function
f of that group the mean of f (q - p[g]) is zero (M6), and the mean of q is the shares. Tilting each
p[g] by exp(step[g] . f), and the shares by exp(-t / 2), tilts q by the sum of the steps and t. The
equations' Jacobian is then each group's missing information, less that of the posterior.

The parameters are each group's step, over the constant and its functions, and then t.
"""

from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ...kernels._lazy import Lazy, inner, mean, stack
from .basis import FUNCTIONS_PER_GROUP, Basis, Grouped, Information

# With weak views the Jacobian is a small difference, and its noise would throw the step far. A
# share of each group's information is therefore added to it: RIDGE, plus NOISE_RIDGE times the
# parameters for each row. The sample measures the information no better than that.
RIDGE = 0.003
NOISE_RIDGE = 3
# The constant needs a ridge too, because the same constant for every class changes nothing.
LEAST_RIDGE = 1e-4


class Step(NamedTuple):
    """The two misfits are Rao's score statistics, for one row."""

    tilt: Array
    """One weight for each function of the basis."""
    misfit_inside: float
    """The misfit that the step repairs, beyond the constants. It holds the sample's noise too."""
    misfit_outside: float
    """The misfit of the squared scores beyond the basis. They probe what the step cannot repair."""


class NewtonStep:
    """The Jacobian comes from a sample, and the equations are then summed over the population."""

    n_equations = 4
    """How many results `equations` gives."""

    def __init__(self, grouped: Grouped, basis: Basis, joint: Information, shares: Array) -> None:
        k = len(shares)
        self.basis = basis
        self.shares = shares
        n_functions = FUNCTIONS_PER_GROUP * k
        constant = np.arange(k)
        by_group = [np.r_[constant, k + n_functions * g + np.arange(n_functions)] for g in range(3)]
        self.positions = np.concatenate([*by_group, constant])
        """Where each parameter's function is in the basis."""

        self.jacobian = -joint.missing[np.ix_(self.positions, self.positions)]
        self.jacobian[-k:, -k:] -= np.diag(shares / 2 + 1e-12)
        ridge = RIDGE + NOISE_RIDGE * len(self.positions) / joint.n_rows
        ridges = np.repeat([0, ridge], [k, n_functions])
        self.group_information = [
            _missing_information(marginal, functions)
            for marginal, functions in zip(grouped.marginals, self._functions(grouped))
        ]
        size = k + n_functions
        for g, missing in enumerate(self.group_information):
            block = slice(size * g, size * (g + 1))
            self.jacobian[block, block] += missing[:size, :size] * (1 + np.diag(ridges))

    def _functions(self, grouped: Grouped) -> list[Lazy]:
        """Returns, for each group, the constant, its part of the basis, and its squared scores."""
        k = len(self.shares)
        constant = self.basis(grouped)[:k]
        return [stack([constant, f, f[:k] * f[:k]]) for f in self.basis.by_group(grouped)]

    def equations(self, grouped: Grouped) -> list[Lazy]:
        q = grouped.posterior
        by_group = [inner(f, q - p) for f, p in zip(self._functions(grouped), grouped.marginals)]
        return [*by_group, mean(q)]

    def solve(self, equations: list[Array]) -> Step:
        """Takes the results of `equations` over the population."""
        k = len(self.shares)
        *by_group, mean_posterior = equations
        # The last k of a group's equations are the probe's, which has no parameters.
        residuals = np.concatenate(
            [*(sums[:-k] for sums in by_group), mean_posterior - self.shares]
        )
        step = np.linalg.solve(self.jacobian, residuals)

        is_constant = self.positions < k
        of_constants = _score_statistic(
            self.jacobian[np.ix_(is_constant, is_constant)], residuals[is_constant]
        )
        inside = float(residuals @ step - of_constants)
        outside = sum(
            _score_statistic(missing, sums) - _score_statistic(missing[:-k, :-k], sums[:-k])
            for missing, sums in zip(self.group_information, by_group)
        )
        return Step(np.bincount(self.positions, step), inside, outside)


def _missing_information(marginal: Lazy, functions: Lazy) -> Array:
    information = Information.of(marginal, functions)
    missing = information.missing
    least = LEAST_RIDGE * np.diag(missing) + 1e-5 * np.diag(information.complete) + 1e-12
    return missing + np.diag(least)


def _score_statistic(information: Array, gradient: Array) -> float:
    return float(gradient @ np.linalg.solve(information, gradient))
