"""The figures that are watched, and the range in which the reference puts them."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from .._core.arrays import Array
from .._core.errors import InputError
from .._core.names import as_labels, brief, positions
from .._core.numerics import critical
from .._data.estimate import Estimate
from .._data.metric import Metric, evaluate
from .._data.predictive import Predictive
from .._data.rows import Rows
from .._data.target import Target
from .._fit.labels.working_model import WorkingModel
from .._summarise.population import Population
from .._targets.known import METRICS


class HasFigures(Protocol):
    """What a `Figure` reads of a `Report`."""

    @property
    def _target(self) -> Target: ...
    def _figure(self, metric: Metric) -> Any: ...


@dataclass(frozen=True)
class Figure:
    """Names one number of a report: a metric, and an outcome if the metric has one for each."""

    name: str
    outcome: Hashable = None
    """As the user wrote it. With two outcomes, None stands for the second."""

    def __str__(self) -> str:
        return self.name if self.outcome is None else f"{self.name}[{self.outcome}]"

    @classmethod
    def named(cls, text: str) -> "Figure":
        """Reads a name such as ``"ROC AUC"`` or ``"f1[fraud]"``, before the target is known."""
        name, bracket, outcome = text.partition("[")
        name = "_".join(name.lower().split())
        if name not in METRICS:
            raise InputError(
                f"there is no metric {text.strip()!r}; the metrics are {', '.join(METRICS)}"
            )
        if not bracket:
            return cls(name)
        if not METRICS[name].by_outcome:
            by_outcome = ", ".join(metric.name for metric in METRICS.values() if metric.by_outcome)
            raise InputError(f"{name} covers all the classes; only {by_outcome} can name one")
        return cls(name, outcome.removesuffix("]").strip(" '\""))

    @classmethod
    def headline(cls, target: Target) -> "Figure":
        return cls(target.headline.name)

    def metric(self, target: Target) -> Metric:
        if self.name not in target.metrics:
            raise InputError(
                f"this model has no metric {self.name}; its metrics are {', '.join(target.metrics)}"
            )
        return target.metrics[self.name]

    def check(self, target: Target) -> None:
        """Raises an error unless the target's reports have this figure."""
        metric = self.metric(target)
        if metric.by_outcome:
            self._outcome_of(target)
        if reason := metric.why_not(target):
            raise InputError(reason)

    def of(self, report: HasFigures) -> Estimate | None:
        """Returns None where the figure is undefined, as a precision is when nothing is flagged."""
        metric = self.metric(report._target)
        figure = report._figure(metric)
        return figure[self._outcome_of(report._target)] if metric.by_outcome else figure

    def under(self, truth: Predictive, target: Target, level: float = 0.95) -> Estimate | None:
        """Returns the figure of those rows, if their outcomes follow that distribution."""
        metric = self.metric(target)
        fit = WorkingModel(Population(truth.rows), lambda _: truth)
        figure = evaluate([metric], fit, target, level)[metric.name]
        return figure[self._outcome_of(target)] if metric.by_outcome else figure

    def _outcome_of(self, target: Target) -> Hashable:
        names = target.names
        if self.outcome is None:
            if len(names) > 2:
                raise InputError(f"say which class is meant, as in {self.name}[{names[0]}]")
            return names[1]
        if self.outcome in names:
            return self.outcome
        position = positions(as_labels([self.outcome], "class"), names, "class")[0]
        if position < 0:
            raise InputError(f"{self}: the classes are {brief(names)}")
        return names[position]


def default_figures(reference: Rows, target: Target) -> list[Figure]:
    """Returns what is watched when the user sets no limit. The last matters most for the job."""
    return [Figure(*named) for named in target.worth_watching(reference)]


def usual_figures(
    reference: Rows, blocks: list[Array], target: Target, level: float
) -> dict[Figure, Estimate]:
    """Returns the reference's default figures. If its ``blocks`` are consecutive in time, each
    interval is widened to hold an ordinary block's figure too, whatever that block's own noise."""
    rows = reference.without_features()
    parts = [target.observed(rows.take(block)) for block in blocks if rows.mass[block].any()]
    t = critical((1 - level) / 2)
    usual = {}
    for figure in default_figures(reference, target):
        whole = figure.under(target.observed(rows), target, level)
        if whole is None:
            continue
        of_blocks = [each for part in parts if (each := figure.under(part, target, level))]
        if len(of_blocks) > 1:
            noise = np.mean([((each.high - each.low) / 2) ** 2 for each in of_blocks])
            between = max(0, t * t * np.var([each.value for each in of_blocks], ddof=1) - noise)
            down = np.sqrt((whole.value - whole.low) ** 2 + between)
            up = np.sqrt((whole.high - whole.value) ** 2 + between)
            whole = Estimate(whole.value, float(whole.value - down), float(whole.value + up))
        usual[figure] = whole
    return usual
