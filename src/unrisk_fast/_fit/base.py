"""What every estimator gives: a mean and its error for any quantity (M1)."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

from .._core.arrays import Array
from .._data.estimate import Mean
from .._data.predictive import Predictive, Predictor
from .._data.quantity import Quantity
from .._data.rows import Rows
from .._data.target import Target
from .._summarise.population import Population
from ..kernels._lazy import sweep
from .totals import Totals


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
    """What is known of the unseen outcomes of a population."""

    name: str
    population: Population
    predictor: Predictor
    sensitivity: Sensitivity | None = None
    n_fitted = 0
    """How many numbers in the predictor were fitted to some of these rows' own labels."""

    @abstractmethod
    def means(self, quantities: list[Quantity]) -> list[Mean]:
        """The errors are those of a mean over the population, and so are the values of the
        quantities that are `swept`. Other values are the sample's."""

    def corrections(self) -> tuple[float, list[Predictive]]:
        """Returns a factor on the predictor's weights, and signed distributions whose means remove
        its bias when they are added."""
        return 1, []

    def take_sweep_of(self, other: "Fit") -> None:
        """Lets a fit that corrects another do without reading the rows again."""
        self.population = other.population
        self.predictor = other.predictor
        self.on_sample = other.on_sample
        self.totals = other.totals

    @property
    def rows(self) -> Rows:
        """The population's sample."""
        return self.population.sample

    @property
    def n_rows(self) -> int:
        return self.population.n_rows

    @property
    def target(self) -> Target:
        return self.rows.schema.target

    @cached_property
    def on_sample(self) -> Predictive:
        return self.predictor(self.rows)

    def predict(self, rows: Rows) -> Predictive:
        return self.on_sample if rows is self.rows else self.predictor(rows)

    def swept(self) -> list[Quantity]:
        """Returns all that a report or its metrics will need of rows that cannot be kept."""
        reported = self.target.reported(self.rows)
        if self.population.is_sample:
            return reported
        return reported + self.target.also_swept(self.on_sample)

    @cached_property
    def totals(self) -> Totals:
        return Totals.of(self.population, self.swept(), lambda rows: (self.predict(rows), []))

    @cached_property
    def reported(self) -> dict[Quantity, Mean]:
        quantities = self.target.reported(self.rows)
        return dict(zip(quantities, self.means(quantities)))

    def mean_of(self, quantity: Quantity) -> Mean:
        """Returns the mean of one of the quantities that every report needs."""
        return self.reported[quantity]

    @property
    def uncorrected_tables(self) -> list[Array]:
        """The target's tables under the predictor alone."""
        return self.totals.tables

    @cached_property
    def tables(self) -> list[Array]:
        return self.corrected_tables(*self.corrections())

    def corrected_tables(self, factor: float, corrections: list[Predictive]) -> list[Array]:
        tables = [factor * table for table in self.totals.tables]
        for correction in corrections:
            changes = sweep(*self.target.tables(correction))
            tables = [table + change for table, change in zip(tables, changes)]
        return tables
