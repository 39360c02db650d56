"""The one question put to every estimator: the mean of g(row, class) at the unseen true class."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._check.rows import Rows
from .._core.arrays import Array
from .._core.numerics import critical
from ..kernels._lazy import Lazy, outer, stack, sweep

Columns: TypeAlias = Callable[[Rows], Lazy]
"""Gives some values for each of any rows."""


class Quantity(NamedTuple):
    """The mean over rows of ``g(rows)[y]``, where g has a value for each class, and y is the true
    one. With ``by_class`` there is a mean for each class c: of ``g[c] * (y == c) + plus[c]``."""

    g: Columns
    by_class: bool = False
    plus: Columns | None = None

    def terms(self, rows: Rows, soft_labels: Lazy, g: Lazy | None = None) -> Lazy:
        """Each row's term, or one for each class. ``g`` saves computing it again."""
        weighted = soft_labels * (g or self.g(rows))
        if not self.by_class:
            return weighted.sum()
        return weighted + self.plus(rows) if self.plus else weighted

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


def of_view(view: int) -> list[Quantity]:
    """Its risk and accuracy as a model by itself."""
    return [Quantity(OfView(method, view)) for method in (Rows.loss, Rows.credit)]


def reported(rows: Rows) -> list[Quantity]:
    """Those of every report, which a fit finds together."""
    return [RISK, ACCURACY, PRIOR, *chain(*map(of_view, range(rows.n_views)))]


class Tables(NamedTuple):
    """(true class, column): each class's share times its mean of some columns."""

    confusion: Array
    class_scores: Array
    """X of equation 18."""
    views: list[Array]
    """Of each view's scores, and last their squared length."""

    @classmethod
    def of(cls, parts: list[tuple[Rows, Lazy]]) -> "Tables":
        found = [sweep(*cls.results(*part)) for part in parts]
        confusion, class_scores, *views = (np.sum(each, axis=0) for each in zip(*found))
        return cls(confusion, class_scores, views)

    @staticmethod
    def results(rows: Rows, soft_labels: Lazy) -> list[Lazy]:
        views = (stack([x, x.squares()]) for x in rows.sources[: rows.n_views])
        return [outer(soft_labels, x) for x in (rows.credit(), rows.total(), *views)]


@dataclass(frozen=True)
class Estimate:
    """A value and its confidence interval."""

    value: float
    low: float
    high: float

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        digits = int(np.clip(np.ceil(-np.log10(self.high - self.low or 1)) + 1, 3, 9))
        form = f".{digits}f" if abs(self.value) < 1e6 else ".4g"
        return f"{self.value:{form}} [{self.low:{form}}, {self.high:{form}}]"


class Mean(NamedTuple):
    """A fit's answer. ``value`` and ``error`` are floats, or arrays for a quantity by class."""

    value: Any
    error: Any
    """The standard error."""
    n_rows: int
    """The rows that it rests on."""
    effective_rows: float
    """As many independent rows would tell as much."""
    freedom: float = np.inf
    """The degrees of freedom of ``error``, where that is itself measured on a few replicates."""
    sharper: float | None = None
    """A value that needs more assumptions, to be shown if it lies inside the interval."""

    def interval(self, level: float, least: float = 0, most: float = 1) -> Estimate:
        """value +- t error, inside the possible range. A bounded quantity keeps Wilson's margin
        of t^2 / rows, because rows without an error do not show that there are none."""
        t = critical((1 - level) / 2, self.freedom)
        margin = t * t / self.effective_rows * (most - least) if most < np.inf else 0
        half, value = math.hypot(t * self.error, margin), min(max(self.value, least), most)
        low, high = max(least, value - half), min(most, value + half)
        if self.sharper is not None and low <= self.sharper <= high:
            value = self.sharper
        return Estimate(float(value), float(low), float(high))


def stacked_terms(quantities: list[Quantity], rows: Rows, soft_labels: Lazy) -> Lazy:
    return stack([each.terms(rows, soft_labels) for each in quantities])


def unstacked(
    quantities: list[Quantity], values: Array, errors: Array, n_rows: int, effective_rows: float
) -> list[Mean]:
    """From the values and errors of `stacked_terms`."""
    by_class = np.array([each.by_class for each in quantities])
    k = (len(values) - (~by_class).sum()) // max(1, by_class.sum())
    pairs = np.split(np.array([values, errors]), np.where(by_class, k, 1).cumsum(), axis=1)
    counts = n_rows, effective_rows
    return [Mean(x.shaped(v), x.shaped(e), *counts) for x, (v, e) in zip(quantities, pairs)]


@dataclass(frozen=True)
class Sensitivity:
    """The bias, to first order, from this within-class correlation between all the views."""

    correlation: float
    risk: float
    accuracy: float


class Fit(ABC):
    """What is known of the unseen classes of ``rows``."""

    name: str
    rows: Rows
    predict: Columns
    """The class probabilities of any rows."""
    sensitivity: Sensitivity | None = None

    @abstractmethod
    def means(self, quantities: list[Quantity]) -> list[Mean]: ...

    @abstractmethod
    def soft_labels(self) -> list[tuple[Rows, Lazy]]:
        """Each class's weight on ``rows``; then any signed weights that remove their bias."""

    @cached_property
    def reported(self) -> dict[Quantity, Mean]:
        quantities = reported(self.rows)
        return dict(zip(quantities, self.means(quantities)))

    @cached_property
    def tables(self) -> Tables:
        return Tables.of(self.soft_labels())

    @property
    def risk(self) -> Mean:
        return self.reported[RISK]

    @property
    def accuracy(self) -> Mean:
        return self.reported[ACCURACY]

    @property
    def prior(self) -> Mean:
        return self.reported[PRIOR]
