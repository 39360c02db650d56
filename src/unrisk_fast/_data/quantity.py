"""The one question put to every estimator: the mean of g(row, class) at the unseen true class."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .rows import Rows
from .._core.arrays import Array
from ..kernels._lazy import Lazy, stack

Columns: TypeAlias = Callable[[Rows], Lazy]
"""Gives some values for each of any rows."""


class Quantity(NamedTuple):
    """The mean over rows of ``g(rows)[y]``, where g has a value for each class, and y is the true
    one. With ``by_class`` there is a mean for each class c: of ``g[c] * (y == c) + plus[c]``."""

    g: Columns
    by_class: bool = False
    plus: Columns | None = None

    @property
    def is_loss(self) -> bool:
        return getattr(self.g, "method", self.g) is Rows.loss

    def terms(self, rows: Rows, soft_labels: Lazy, g: Lazy | None = None) -> Lazy:
        """Each row's term, or one for each class. ``g`` saves computing it again."""
        weighted = soft_labels * (g or self.g(rows))
        if not self.by_class:
            return weighted.sum()
        return weighted + self.plus(rows) if self.plus else weighted

    def posterior_variance(self, posterior: Lazy, g: Lazy) -> Lazy:
        """Of each term, over the row's possible classes."""
        if self.by_class:
            return g * g * (posterior - posterior * posterior)
        residual = g - (posterior * g).sum()
        return (posterior * residual * residual).sum()

    def shaped(self, values: Array) -> Any:
        return values if self.by_class else values[0]


@dataclass(frozen=True)
class OfView:
    """One view's part in a method of `Rows`."""

    method: Callable[[Rows, int], Lazy]
    view: int

    def __call__(self, rows: Rows) -> Lazy:
        return self.method(rows, self.view)


def _ones(rows: Rows) -> Lazy:
    return rows.sources[0].affine(0.0, 1.0)


RISK, ACCURACY, PRIOR = Quantity(Rows.loss), Quantity(Rows.credit), Quantity(_ones, by_class=True)
BRIER = Quantity(Rows.brier)
RATIOS = {"precision": (0, 1), "recall": (1, 0), "f1": (0.5, 0.5)}
"""Each is a class's hits over a mix of its true and its predicted share, with these weights."""


def of_view(view: int) -> list[Quantity]:
    """Its risk and accuracy as a model by itself."""
    return [Quantity(OfView(method, view)) for method in (Rows.loss, Rows.credit)]


def reported(rows: Rows) -> list[Quantity]:
    """Those of every report, which a fit finds together."""
    return [RISK, ACCURACY, PRIOR, *chain(*map(of_view, range(rows.n_views)))]


def stacked_terms(quantities: list[Quantity], rows: Rows, soft_labels: Lazy) -> Lazy:
    return stack([each.terms(rows, soft_labels) for each in quantities])


def unstacked(quantities: list[Quantity], values: Array) -> list[Array]:
    """Each quantity's part of the values of `stacked_terms`."""
    by_class = np.array([each.by_class for each in quantities])
    k = (len(values) - (~by_class).sum()) // max(1, by_class.sum())
    return np.split(values, np.where(by_class, k, 1).cumsum()[:-1])
