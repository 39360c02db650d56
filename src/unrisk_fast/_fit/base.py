"""What every estimator gives: a mean and its error for any quantity (M1)."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._data.rows import Rows
from .._core.arrays import Array
from .._core.numerics import critical
from .._summarise.population import Population
from ..kernels._lazy import Lazy
from .._targets.classes.curves import Curves
from .._data.quantity import ACCURACY, BRIER, PRIOR, RISK, Columns, Quantity, reported, unstacked
from .totals import Tables, Totals


@dataclass(frozen=True)
class Estimate:
    """A value and its confidence interval.

    Examples
    --------
    >>> print(ur.Estimate(0.9, 0.85, 0.95))
    0.900 [0.850, 0.950]
    """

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
    effective_rows: Any
    """As many independent rows would tell as much."""
    freedom: float = np.inf
    """The degrees of freedom of ``error``, where that is itself measured on a few replicates."""
    sharper: float | None = None
    """A value that needs more assumptions, to be shown if it lies inside the interval."""
    jumps: tuple[Any, ...] = (0.0, 0.0)
    """How far down and up one miss that the labels did not show would move it."""

    def interval(self, level: float, least: float = 0, most: float = 1) -> Estimate:
        """value +- t error, inside the possible range. A bounded quantity keeps Wilson's margin
        of t^2 / rows, because rows without an error do not show that there are none."""
        t = critical((1 - level) / 2, self.freedom)
        margin = t * t / self.effective_rows * (most - least) if most < np.inf else 0
        half, value = math.hypot(t * self.error, margin), min(max(self.value, least), most)
        # The score interval's end, where the variance grows by a jump for each unit of distance.
        down, up = (math.hypot(half, t * t * x / 2) + t * t * x / 2 for x in self.jumps)
        low, high = max(least, value - down), min(most, value + up)
        if self.sharper is not None and low <= self.sharper <= high:
            value = self.sharper
        return Estimate(float(value), float(low), float(high))


def as_means(
    quantities: list[Quantity], values: Array, errors: Array, n_rows: int, effective_rows: float
) -> list[Mean]:
    """From the values and errors of `stacked_terms`."""
    parts = zip(quantities, unstacked(quantities, values), unstacked(quantities, errors))
    return [
        Mean(x.shaped(value), x.shaped(error), n_rows, effective_rows) for x, value, error in parts
    ]


@dataclass(frozen=True)
class Sensitivity:
    """The bias from a within-class correlation between all the views that could go undetected.

    Examples
    --------
    >>> ur.estimate_risk(views).sensitivity.correlation < 0.2
    True
    """

    correlation: float
    risk: float
    accuracy: float


class Fit(ABC):
    """What is known of the unseen classes of a population."""

    name: str
    population: Population
    predict: Columns
    """The class probabilities of any rows."""
    sensitivity: Sensitivity | None = None
    fitted = 0
    """The numbers in ``predict`` that were fitted to some of these rows' own labels."""

    @abstractmethod
    def means(self, quantities: list[Quantity]) -> list[Mean]:
        """The errors are those of a mean over the population, and so are the values of the
        quantities that are `swept`. Other values are the sample's."""

    @abstractmethod
    def rectifier(self) -> tuple[float, list[tuple[Rows, Lazy]]]:
        """A factor on the posterior, and signed weights on rows' classes that remove its bias."""

    def take_sweep_of(self, other: "Fit") -> None:
        """For a fit that corrects another: the rows need not be read again."""
        self.population, self.predict, self.totals = other.population, other.predict, other.totals
        if "curves" in vars(other):  # the totals hold these very ones' means
            self.curves = other.curves

    @property
    def rows(self) -> Rows:
        return self.population.sample

    @cached_property
    def curves(self) -> Curves:
        return Curves(self.rows, self.predict(self.rows))

    def swept(self) -> list[Quantity]:
        """All that a report or its metrics will need of rows that cannot be kept."""
        if self.population.is_sample:
            return reported(self.rows)
        ranks = [Quantity(self.curves.roc)] if self.rows.n_classes == 2 else []
        return [*reported(self.rows), BRIER, *ranks]

    @cached_property
    def totals(self) -> Totals:
        return Totals.of(self.population, self.swept(), lambda rows: (self.predict(rows), []))

    @cached_property
    def reported(self) -> dict[Quantity, Mean]:
        quantities = reported(self.rows)
        return dict(zip(quantities, self.means(quantities)))

    @cached_property
    def tables(self) -> Tables:
        return self.totals.tables.rectified(*self.rectifier())

    @cached_property
    def class_rows(self) -> Array:
        """The effective rows for a mean within each class, over the class's share."""
        return np.full(self.rows.n_classes, self.accuracy.effective_rows)

    @property
    def risk(self) -> Mean:
        return self.reported[RISK]

    @property
    def accuracy(self) -> Mean:
        return self.reported[ACCURACY]

    @property
    def prior(self) -> Mean:
        return self.reported[PRIOR]
