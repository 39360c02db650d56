"""What a metric is. A target lists its own, and alerts, plans and reports know only this class."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from .._core.arrays import Array
from .estimate import Mean
from .predictive import Predictive
from .quantity import Quantity
from .rows import Rows

if TYPE_CHECKING:
    from .target import Target


class Estimator(Protocol):
    """What a metric may ask of a fit. `Fit` describes each part."""

    @property
    def rows(self) -> Rows: ...
    @property
    def n_rows(self) -> int: ...
    @property
    def on_sample(self) -> Predictive: ...
    @property
    def tables(self) -> list[Array]: ...
    @property
    def uncorrected_tables(self) -> list[Array]: ...
    def mean_of(self, quantity: Quantity) -> Mean: ...
    def means(self, quantities: list[Quantity]) -> list[Mean]: ...


class Formula(NamedTuple):
    """The means that a metric needs, and how they combine."""

    quantities: list[Quantity]
    combine: Callable[[list[Mean], float], Any]
    """Takes their means and a level. It gives an `Estimate`, one for each outcome, or None where
    the metric is undefined on these rows."""


@dataclass(frozen=True)
class Metric(ABC):
    name: str
    """As an alert spells it, and as `Report` or `Metrics` names it."""
    title: str
    """As a table shows it."""
    higher_is_better: bool = True
    least: float = 0
    most: float = 1
    """No target takes it outside this range, so a limit outside it is a mistake."""
    by_outcome: bool = False
    """Whether there is a figure for each of the target's outcomes, as for a precision."""
    in_report: bool = False
    """Whether every report has it. The others are computed on request."""
    can_be_planned: bool = False
    """Whether the target can choose the rows whose labels tell most about it."""

    def why_not(self, target: "Target") -> str | None:
        """Returns why the metric cannot be had for this target, or None if it can."""
        return None

    @abstractmethod
    def formula(self, fit: Estimator, target: "Target") -> Formula: ...


def evaluate(
    metrics: Iterable[Metric], fit: Estimator, target: "Target", level: float
) -> dict[str, Any]:
    """Returns each metric's figure by name, or None if it does not apply. The fit is asked for all
    the means at once, because each request costs it a pass over its sample."""
    figures: dict[str, Any] = {}
    formulas = {}
    for metric in metrics:
        figures[metric.name] = None
        if not metric.why_not(target):
            formulas[metric.name] = metric.formula(fit, target)

    wanted = [quantity for formula in formulas.values() for quantity in formula.quantities]
    means = iter(fit.means(wanted) if wanted else ())
    for name, formula in formulas.items():
        figures[name] = formula.combine(list(islice(means, len(formula.quantities))), level)
    return figures
