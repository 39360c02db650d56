"""What is believed of each row's true outcome."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from .._core.arrays import Array
from ..kernels._lazy import Lazy, lazy, on_rows, stack
from .quantity import Quantity
from .rows import Rows


@dataclass(frozen=True, eq=False)
class Predictive:
    """A distribution for each row, as weights on a few support points: the classes, some quantiles
    of a real value, or one known label. A row's term of a quantity is sum_j weights[j] g(row,
    support[j]), and the quantity's estimate is the mean of those terms (M1).

    The difference of two is signed, and its terms are the first one's less the second one's.
    """

    rows: Rows
    weights: Lazy
    """(points, rows)"""
    support: Lazy | None = None
    """(points, rows), or None where the points are the target's fixed outcomes, in their order."""

    def expected_value(self) -> Lazy:
        """Returns the mean of each row's distribution, which must be over real values."""
        assert self.support
        return (self.weights * self.support).sum()

    def values(self, quantity: Quantity) -> Lazy:
        """Returns g at each support point."""
        return quantity.g(self.rows, self.support)

    def terms(self, quantity: Quantity, values: Lazy | None = None) -> Lazy:
        """Returns each row's term, or one for each outcome. ``values`` saves computing g again."""
        weighted = self.weights * (values or self.values(quantity))
        if not quantity.by_outcome:
            return weighted.sum()
        return weighted + quantity.plus(self.rows) if quantity.plus else weighted

    def stacked_terms(self, quantities: list[Quantity]) -> Lazy:
        return stack([self.terms(quantity) for quantity in quantities])

    def variance(self, quantity: Quantity, values: Lazy) -> Lazy:
        """Returns the variance of each row's term over its possible outcomes."""
        weights = self.weights
        if quantity.by_outcome:
            return values * values * (weights - weights * weights)
        residuals = values - (weights * values).sum()
        return (weights * residuals * residuals).sum()

    def surprises(self, quantity: Quantity) -> Array:
        """Returns (cases, figures, rows): how far the true term may turn out to lie from the
        expected one. The cases are the support points; by outcome, they are that it is and that it
        is not the true one."""
        values = self.values(quantity).values().astype(float)
        weights = self.weights.values().astype(float)
        if quantity.by_outcome:
            return np.array([values * (1 - weights), -values * weights])
        return (values - (weights * values).sum(0))[:, None]

    def computed(self, rows: Rows | None = None) -> "Predictive":
        """Returns the same, computed once now. ``rows`` are the same rows with other weights."""
        rows = self.rows if rows is None else rows
        support = self.support and lazy(self.support.values())
        return Predictive(rows, lazy(self.weights.values(), rows.lazy_weights), support)

    def take(self, index: Array | slice) -> "Predictive":
        support = self.support and on_rows(index, self.support)[0]
        return Predictive(self.rows.take(index), on_rows(index, self.weights)[0], support)

    def widened(self) -> "Predictive":
        """Makes any sweep that reads it compute in float64."""
        return replace(self, weights=self.weights.widened())

    def __mul__(self, factor: Lazy | float) -> "Predictive":
        return replace(self, weights=self.weights * factor)

    def __sub__(self, other: "Predictive") -> "Predictive":
        if self.support is None or other.support is None:
            return replace(self, weights=self.weights - other.weights)
        weights = stack([self.weights, -1.0 * other.weights])
        return Predictive(self.rows, weights, stack([self.support, other.support]))


Predictor: TypeAlias = Callable[[Rows], Predictive]
