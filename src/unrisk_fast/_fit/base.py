"""The one question put to every estimator: the mean of g(row, class) at the unseen true class."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from .._core.arrays import Array
from .._core.numerics import critical
from .._core.rows import Rows

Columns: TypeAlias = Callable[[Rows], Array]
"""Gives some values for each row, as (values, rows)."""


@dataclass(frozen=True)
class Quantity:
    """The mean over rows of ``g(rows)[y]``, where g is (classes, rows) and y the true class.

    With ``by_class`` there is one mean for each class c: of ``g[c] * (y == c) + plus[c]``.
    """

    g: Columns
    by_class: bool = False
    plus: Columns | None = None

    def terms(self, rows: Rows, soft_labels: Array, g: Array | None = None) -> Array:
        """Each row's term: (rows,), or (classes, rows) by class. ``g`` saves computing it."""
        weighted = soft_labels * (self.g(rows) if g is None else g)
        if not self.by_class:
            return weighted.sum(0)
        return weighted + self.plus(rows) if self.plus else weighted


RISK = Quantity(Rows.loss)
ACCURACY = Quantity(Rows.credit)
PRIOR = Quantity(lambda rows: np.ones((rows.n_classes, len(rows))), by_class=True)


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
    """The (classes, rows) class probabilities of any rows."""
    soft_labels: Array
    """(classes, rows): each class's weight on each of ``rows``."""
    rectifier: tuple[Rows, Array] | None = None
    """Labelled rows, and signed weights on them that remove the soft labels' bias."""
    sensitivity: Sensitivity | None = None

    @abstractmethod
    def mean(self, quantity: Quantity) -> Mean: ...

    def table(self, columns: Columns) -> Array:
        """(classes, columns): `mean`'s value for each g = (class == c) * columns[j], at once."""
        parts = filter(None, [(self.rows, self.soft_labels), self.rectifier])
        return np.sum([weights @ columns(rows).T / len(rows) for rows, weights in parts], axis=0)

    def without_work(self) -> Self:
        """Drops working arrays that are many times the rows. They come back when needed."""
        return self

    @cached_property
    def risk(self) -> Mean:
        return self.mean(RISK)

    @cached_property
    def accuracy(self) -> Mean:
        return self.mean(ACCURACY)

    @cached_property
    def prior(self) -> Mean:
        return self.mean(PRIOR)

    @cached_property
    def class_scores(self) -> Array:
        """X of equation 18, (true class, scored class): each class's share times its mean score."""
        return self.table(Rows.total)
