"""The directions in which the fitted posterior may be wrong, and the information about them.

The posterior is tilted by exp(step . f), over functions f = (y == c) f_j(x_v): a few for each
class and each of three groups of views. Values come as (functions, classes), flattened.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._data.rows import Rows
from ...kernels._lazy import Lazy, added, inner, kept, mean, outer, stack, sweep
from .expansion import MAX_DENSE_CLASSES
from .mixture import Mixture

# Shares of the complete information that are added, as the functions are nearly collinear.
OBSERVED_RIDGE = 1e-5  # only float32's rounding: the errors must not be understated
MISSING_RIDGE = 1e-3  # more, as a step is taken by its inverse
FLAT = 1e-3  # of a function's overall spread, under which it does not vary within a class


@dataclass
class Grouped:
    """Of some rows: the posterior, and each group of views' own posterior and summed scores."""

    posterior: Lazy
    own: list[Lazy]
    scores: list[Lazy]
    functions: Lazy | None = None
    """The basis's values, once it has made them, so that a sweep computes them once."""

    @classmethod
    def of(cls, rows: Rows, mixture: Mixture, statistics: list[Lazy]) -> "Grouped":
        logits, views = mixture.logits(statistics), range(len(mixture.biases))
        groups = [views[g::3] for g in range(3)] if rows.width <= MAX_DENSE_CLASSES else []
        scores = [added([rows.sources[v] for v in group]) for group in groups]
        return cls(mixture.given(logits, views), [mixture.given(logits, g) for g in groups], scores)

    def kept(self) -> "Grouped":
        posterior, *own = kept(self.posterior, *self.own)
        return Grouped(posterior, own, self.scores)


class Basis:
    """The constant; then each group's scores, own posterior and its root, standardised within
    each class for the linear algebra's sake. With very many classes, the constant alone."""

    def __init__(self, grouped: Grouped, largest_score: float) -> None:
        q, k = grouped.posterior, len(grouped.posterior)
        self.size = k * (1 + 3 * len(grouped.own))
        self.scales = np.tile(np.repeat([1 / max(largest_score, 1e-30), 1, 1], k), len(grouped.own))
        self.shifts = 0 * self.scales
        if grouped.own:
            f = self._raw(grouped) * self.scales
            shares, within, overall = sweep(mean(q), inner(f, q), mean(f))
            shares = np.tile(shares, len(f) // k)
            centred, spread = f - within / shares, f - overall
            variances = sweep(inner(centred * centred, q), inner(spread, spread))
            units = np.sqrt(variances[0] / shares) + FLAT * np.sqrt(variances[1]) + 1e-7
            self.scales, self.shifts = self.scales / units, -within / shares / units

    @staticmethod
    def _raw(grouped: Grouped) -> Lazy:
        return stack([f for h, p in zip(grouped.scores, grouped.own) for f in (h, p, p.sqrt())])

    def __call__(self, grouped: Grouped) -> Lazy:
        if grouped.functions is None:
            own = [self._raw(grouped).affine(self.scales, self.shifts)] if grouped.own else []
            grouped.functions = stack([grouped.posterior.affine(0.0, 1.0), *own])
        return grouped.functions

    def by_group(self, grouped: Grouped) -> list[Lazy]:
        f, k = self(grouped), len(grouped.posterior)
        return [f[k + 3 * k * g :][: 3 * k] for g in range(3)]


class Information(NamedTuple):
    """Louis's (1982) matrices for one row: complete = observed + missing."""

    observed: Array
    complete: Array
    n_rows: int

    @classmethod
    def of(cls, posterior: Lazy, basis: Lazy) -> "Information":
        scores, k = basis * posterior, len(posterior)
        places = np.arange(len(basis)).reshape(-1, k)
        left = places.repeat(len(places), 0).ravel()
        observed, blocks = sweep(outer(scores, scores), inner(scores[left], basis))
        complete = np.zeros_like(observed)
        complete[left, np.tile(places.ravel(), len(places))] = blocks
        return cls(observed, complete, basis.n_rows)

    @property
    def missing(self) -> Array:
        return self.complete - self.observed

    def _solve(self, matrix: Array, ridge: float, rows: float, right: Array) -> Array:
        padding = ridge * self.complete + rows / self.n_rows * np.eye(len(matrix))
        return np.linalg.solve(matrix + padding, right).T

    def through_fit(self, pull: Array) -> Array:
        """pull' O^-1: the weights of a row's scores in its effect on an estimate."""
        return self._solve(self.observed, OBSERVED_RIDGE, 0.01, pull)

    def by_tilt(self, change: Array) -> Array:
        """change' M^-1: the tilt that changes the basis's means by so much."""
        return self._solve(self.missing, MISSING_RIDGE, 1, change)
