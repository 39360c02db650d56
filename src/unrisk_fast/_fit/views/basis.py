"""The directions in which the fitted posterior may be wrong, and the information about them.

A tilt multiplies the posterior of class c by exp(step . f), where each function f of the basis is
an indicator of c times a function of one group of views. The views are put in three groups. A
row's values are a (functions, classes) array, flattened.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._data.rows import Rows
from ...kernels._lazy import Lazy, added, inner, kept, mean, outer, stack, sweep
from .expansion import MAX_DENSE_CLASSES
from .mixture import Mixture

# A group gives three functions for each class: its score, its marginal, and the marginal's root.
FUNCTIONS_PER_GROUP = 3
# The functions are nearly collinear, so a share of the complete information is added before each
# solution. The first share only covers float32's rounding, because errors must not be understated.
# The second is larger, because a step is taken by that inverse.
OBSERVED_RIDGE = 1e-5
MISSING_RIDGE = 1e-3
# A function whose spread within a class is under this share of its whole spread is flat there.
FLAT = 1e-3


@dataclass
class Grouped:
    """Some rows, as the three groups of views see them. With very many classes there are no
    groups, and both lists are empty."""

    posterior: Lazy
    marginals: list[Lazy]
    """The posterior from each group alone."""
    scores: list[Lazy]
    """Each group's summed scores."""
    functions: Lazy | None = None
    """The basis keeps its values here, so that a sweep computes them only once."""

    @classmethod
    def of(cls, rows: Rows, mixture: Mixture, statistics: list[Lazy]) -> "Grouped":
        logits = mixture.logits(statistics)
        views = range(mixture.n_views)
        groups = [views[g::3] for g in range(3)] if rows.width <= MAX_DENSE_CLASSES else []
        return cls(
            posterior=mixture.given(logits, views),
            marginals=[mixture.given(logits, group) for group in groups],
            scores=[added([rows.sources[v] for v in group]) for group in groups],
        )

    def kept(self) -> "Grouped":
        posterior, *marginals = kept(self.posterior, *self.marginals)
        return Grouped(posterior, marginals, self.scores)


class Basis:
    """The constant function comes first, and then each group's three. Those are standardised
    within each class, which keeps the linear algebra well conditioned."""

    def __init__(self, grouped: Grouped, largest_score: float) -> None:
        k = len(grouped.posterior)
        n_groups = len(grouped.marginals)
        self.size = k * (1 + FUNCTIONS_PER_GROUP * n_groups)
        # The scores are first brought to about 1, so that their squares cannot overflow.
        self.scales = np.tile(np.repeat([1 / max(largest_score, 1e-30), 1, 1], k), n_groups)
        self.shifts = 0 * self.scales
        if n_groups:
            class_means, units = _class_means_and_units(
                _raw_functions(grouped) * self.scales, grouped.posterior
            )
            self.scales = self.scales / units
            self.shifts = -class_means / units

    def __call__(self, grouped: Grouped) -> Lazy:
        if grouped.functions is None:
            parts = [grouped.posterior.affine(0.0, 1.0)]
            if grouped.marginals:
                parts.append(_raw_functions(grouped).affine(self.scales, self.shifts))
            grouped.functions = stack(parts)
        return grouped.functions

    def by_group(self, grouped: Grouped) -> list[Lazy]:
        """Returns each group's functions, without the constant."""
        functions = self(grouped)
        k = len(grouped.posterior)
        size = FUNCTIONS_PER_GROUP * k
        return [functions[k + size * g :][:size] for g in range(3)]


def _raw_functions(grouped: Grouped) -> Lazy:
    parts = []
    for scores, marginal in zip(grouped.scores, grouped.marginals):
        parts += [scores, marginal, marginal.sqrt()]
    return stack(parts)


def _class_means_and_units(functions: Lazy, posterior: Lazy) -> tuple[Array, Array]:
    """Returns each function's mean in its class, and its spread there with a floor."""
    shares, class_sums, means = sweep(mean(posterior), inner(functions, posterior), mean(functions))
    shares = np.tile(shares, len(functions) // len(posterior))
    class_means = class_sums / shares

    within = functions - class_means
    overall = functions - means
    class_squares, variances = sweep(inner(within * within, posterior), inner(overall, overall))
    return class_means, np.sqrt(class_squares / shares) + FLAT * np.sqrt(variances) + 1e-7


class Information(NamedTuple):
    """One row's information about a tilt (Louis, 1982).

    With f the basis, the complete information E[f f'] is what a labelled row would give. The
    observed one, O, is the mean of s s', where s = E[f | row] is the row's observed score. The
    missing one, M, is their difference.
    """

    observed: Array
    complete: Array
    n_rows: int

    @classmethod
    def of(cls, posterior: Lazy, basis: Lazy) -> "Information":
        observed_scores = basis * posterior
        # Functions of different classes have the product 0, so only pairs in one class are summed.
        positions = np.arange(len(basis)).reshape(-1, len(posterior))
        firsts = positions.repeat(len(positions), 0).ravel()
        seconds = np.tile(positions.ravel(), len(positions))
        observed, products = sweep(
            outer(observed_scores, observed_scores), inner(observed_scores[firsts], basis)
        )
        complete = np.zeros_like(observed)
        complete[firsts, seconds] = products
        return cls(observed, complete, basis.n_rows)

    @property
    def missing(self) -> Array:
        return self.complete - self.observed

    def through_fit(self, pull: Array) -> Array:
        """Returns pull' O^-1, the weights of a row's observed scores in its effect on a mean."""
        return self._solve(self.observed, pull, OBSERVED_RIDGE, prior_rows=0.01)

    def by_tilt(self, change: Array) -> Array:
        """Returns change' M^-1, the tilt that changes the basis's means by so much."""
        return self._solve(self.missing, change, MISSING_RIDGE, prior_rows=1)

    def _solve(self, matrix: Array, right_side: Array, ridge: float, prior_rows: float) -> Array:
        """The ``prior_rows`` keep the matrix invertible where a class has no rows."""
        padding = ridge * self.complete + prior_rows / self.n_rows * np.eye(len(matrix))
        return np.linalg.solve(matrix + padding, right_side).T
