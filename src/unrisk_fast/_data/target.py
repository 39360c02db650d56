"""What a model predicts. Estimators ask the target whatever depends on the kind of outcome."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

from .._core.arrays import Array
from .._core.names import Names
from ..kernels._lazy import Lazy
from .metric import Metric
from .predictive import Predictive, Predictor
from .quantity import Quantity
from .rows import Rows


class Recalibration(NamedTuple):
    """A predictor that was refitted to some rows' labels."""

    predictor: Predictor
    n_fitted: int
    """How many numbers the labels set. An error that is measured on them must allow for that."""
    gain: float
    """By how many nats it raised the labels' log-likelihood."""


class Target(ABC):
    """Each subclass is immutable, and compares by value."""

    names: Names
    """Those of its outcomes, if they have names."""
    metrics: Mapping[str, Metric]
    headline: Metric
    """The metric that is watched and compared when the user names none."""
    headline_quantity: Quantity
    """The headline metric is the mean of this."""
    risk: Quantity

    @property
    @abstractmethod
    def width(self) -> int:
        """How many numbers a prediction has."""

    @abstractmethod
    def n_constants(self, n_sources: int) -> int:
        """Returns how many columns `Rows.constants` has."""

    @abstractmethod
    def to_stored(self) -> dict[str, Any]:
        """Returns its keys in a stored schema."""

    @abstractmethod
    def are_outcomes(self, y: Array) -> bool:
        """Returns whether these stored labels are all possible."""

    @abstractmethod
    def deciding(self, threshold: float | None) -> "Target":
        """Returns the target of a model whose decisions are cut at this threshold."""

    @abstractmethod
    def observed(self, labelled: Rows) -> Predictive:
        """Returns the distribution that puts all the weight on each row's label."""

    @abstractmethod
    def as_claimed(self, rows: Rows) -> Predictive:
        """Returns the distribution that takes the model at its word."""

    @abstractmethod
    def recalibrated(
        self, predictor: Predictor, rows: Rows, labelled: Rows, with_scores: bool
    ) -> Recalibration:
        """Refits a predictor to a few labels; ``with_scores``, also on each source's scores."""

    @abstractmethod
    def strata(self, rows: Rows, labelled: Rows, count: int) -> tuple[Array, Array]:
        """Returns each row's and each labelled row's stratum. The strata are about ``count``
        ranges of the prediction with equal shares of the rows."""

    @abstractmethod
    def reported(self, rows: Rows) -> list[Quantity]:
        """Returns the quantities that every report needs."""

    @abstractmethod
    def also_swept(self, on_sample: Predictive) -> list[Quantity]:
        """Returns the other quantities whose means should rest on every row, because a metric may
        ask for them when the rows are gone."""

    @abstractmethod
    def tables(self, predictive: Predictive) -> list[Lazy]:
        """Returns the results of a sweep that a report needs beside the means, such as a confusion
        matrix. Each must be linear in the predictive's weights."""

    @abstractmethod
    def labels_by_outcome(self, labelled: Rows, tables: list[Array]) -> Array | float:
        """Returns, for labels that were drawn unevenly, how many bear on each outcome's own
        figures, divided by the outcome's share of the rows."""
