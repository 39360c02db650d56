"""What a plan is for: one model's metric, or the ranking of several.

A planner has a working model of each row's label. That gives the rows their sampling priorities,
and the labels then correct it.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias, cast

import numpy as np

from .._check.decisions import read_costs
from .._check.features import with_features
from .._core.arrays import Array
from .._core.errors import InputError, check_choice, option
from .._core.names import as_labels, encode
from .._core.numerics import generator
from .._data.estimate import Estimate
from .._data.predictive import Predictive
from .._data.rows import Rows
from .._data.schema import VALUES, Schema
from .._data.storage import Parts
from .._fit.labels.estimator import LabelWeights
from .._fit.labels.working_model import WorkingModel, recalibrated
from .._fit.reference.fitted import ReferenceFit
from .._judge import rules
from .._judge.choose import Judgement, Request, with_plan, working_model_for
from .._report.ranking import Ranking, ranking_of
from .._report.report import Report, assemble
from .._summarise.summary import Summary
from .._targets.classes.priorities import Goal
from .._targets.classes.scores import classes_of
from .._targets.known import schema_from_stored
from .._targets.values.priorities import ValueGoal
from .._targets.values.target import Values
from .compare import models_of
from .estimate import aligned

REFERENCE_PREFIX = "reference/"


def kind_for(metric: str | None, kind: str) -> str:
    """A metric that only values have shows that the predictions are values."""
    return VALUES if kind == "auto" and metric in tuple(Values.metrics) else kind


def read_goal(name: str | None, positive: Any, costs: Any, schema: Schema) -> Goal | ValueGoal:
    """Checks the arguments ``metric``, ``positive`` and ``costs`` of `plan_labels`."""
    name = schema.target.headline.name if name is None else name
    plannable = [metric.name for metric in schema.target.metrics.values() if metric.can_be_planned]
    check_choice("metric", name, plannable)
    metric = schema.target.metrics[name]
    if (costs is None) == (name == "cost"):
        raise InputError(
            f"the metric 'cost' needs {option('costs')}, and no other metric takes them"
        )
    if positive is not None and not metric.by_outcome:
        raise InputError(f"{option('positive')} is for a precision, recall or F1")
    if isinstance(schema.target, Values):
        return ValueGoal(schema.target.metrics[name], schema.target)
    target = classes_of(schema)
    if positive is None and metric.by_outcome and target.width > 2:
        raise InputError(f"say which class's {name} with {option('positive')}")
    position = 1
    if positive is not None:
        position = int(encode(as_labels([positive], "positive"), target.names, "positive")[0])
    return Goal(
        target.metrics[name], replace(target, costs=read_costs(costs, target.names)), position
    )


class ForOne:
    """Plans for one metric of one model, or of the sum of its views."""

    def __init__(self, summary: Summary, goal: Goal | ValueGoal, request: Request) -> None:
        self.summary, self.request = aligned(summary, request)
        self.goal = goal

    def alike(self, labelled: Rows) -> Rows:
        """Gives rows that were read apart from the sample its features and its threshold."""
        rows = with_features(labelled, self.summary.schema.features, "the reference")
        return rows.deciding(self.request.threshold)

    @cached_property
    def _without_labels(self) -> Judgement:
        """The judgement whose fit is the working model."""
        return working_model_for(self.summary, self.request, generator(0))

    def believed(self, labelled: Rows | None = None) -> Predictive:
        """Returns the working model's distributions for the sample, refitted to any labels."""
        fit = self._without_labels.fit
        return (recalibrated(fit, labelled) if labelled else fit).on_sample

    def priorities(self, labelled: Rows | None) -> tuple[Array, Array]:
        """Returns each sampled row's priority, and the key by which the rows are stratified."""
        is_claimed = isinstance(self._without_labels.fit, WorkingModel) and not labelled
        return self.goal.priorities(self.believed(labelled), is_claimed)

    def estimate(
        self, labelled: Rows, weights: LabelWeights, n_unlabelled: int, level: float
    ) -> Report:
        request = replace(self.request, level=level, labelled=labelled, costs=self.goal.costs)
        judgement = with_plan(self._without_labels, labelled, weights, n_unlabelled)
        return assemble(judgement, request, self.summary.n_rows)

    def figure(self, report: Any) -> Estimate:
        """Returns the goal's metric in a report that `estimate` gave."""
        metric = self.goal.metric
        figure = getattr(report if metric.in_report else report.metrics(), metric.name)
        title = metric.name
        if metric.by_outcome and self.goal.positive is not None:
            positive = self.summary.schema.target.names[self.goal.positive]
            figure = figure[positive]
            title += f" of {positive!r}"
        if figure is None:
            raise InputError(f"the {title} is undefined on these rows")
        return cast(Estimate, figure)

    def to_stored(self) -> Parts:
        meta, arrays = _summary_parts(self.summary)
        goal = self.goal
        costs = None if goal.costs is None else goal.costs.tolist()
        meta["goal"] = {"metric": goal.metric.name, "positive": goal.positive, "costs": costs}
        threshold = self.request.threshold
        meta["threshold"] = None if threshold is None else float(threshold)
        if self.request.reference:
            for name, array in self.request.reference.rows.to_stored().items():
                arrays[REFERENCE_PREFIX + name] = array
        return meta, arrays


class ForModels:
    """Plans for the ranking of several models. Its methods are those of `ForOne`."""

    def __init__(self, summary: Summary) -> None:
        self.summary = summary
        self.models = models_of(summary)

    def believed(self, labelled: Rows | None = None) -> Predictive:
        return self.models.believed(labelled)

    def priorities(self, labelled: Rows | None) -> tuple[Array, Array]:
        return self.models.priorities(labelled)

    def estimate(
        self, labelled: Rows, weights: LabelWeights, n_unlabelled: int, level: float
    ) -> Ranking:
        findings = [*rules.about_plan(len(labelled), n_unlabelled), *rules.about_groups(weights)]
        return ranking_of(self.models.pooled(labelled, weights), findings, level)

    def figure(self, ranking: Any) -> Estimate:
        """Returns the difference between the best two models."""
        first, second = (record["model"] for record in ranking._records()[:2])
        return cast(Estimate, ranking.difference(first, second))

    def to_stored(self) -> Parts:
        return _summary_parts(self.summary)


Planner: TypeAlias = ForOne | ForModels


def simulated_labels(
    planner: Planner, chosen: Array, count: int, rng: np.random.Generator
) -> list[Array]:
    """Draws ``count`` sets of labels for the sample's chosen rows from the working model."""
    has_reference = isinstance(planner, ForOne) and planner.request.reference
    if planner.summary.schema.kind == VALUES and not has_reference:
        raise InputError("predicted values do not show their own errors; pass the labels so far")
    believed = planner.believed().take(chosen)
    edges = believed.weights.values().T.astype(float).cumsum(1)[:, :-1]
    points = [(rng.random((len(edges), 1)) > edges).sum(1) for _ in range(count)]
    if believed.support is None:
        return points
    return list(np.take_along_axis(believed.support.values(), np.array(points), 0))


def _summary_parts(summary: Summary) -> Parts:
    meta = {"schema": summary.schema.to_stored(), "n_rows": summary.n_rows}
    return meta, summary.sample.to_stored()


def planner_from(meta: dict[str, Any], arrays: dict[str, Array]) -> Planner:
    """Reads what a planner's ``to_stored`` gave."""
    schema = schema_from_stored(meta["schema"])
    sample = Rows.from_stored(schema, arrays)
    summary = Summary(int(meta["n_rows"]), sample, None, None, len(sample))
    if "goal" not in meta:
        return ForModels(summary)

    stored_goal = meta["goal"]
    positive = None
    if schema.target.metrics[stored_goal["metric"]].by_outcome:
        positive = schema.target.names[stored_goal["positive"]]
    goal = read_goal(stored_goal["metric"], positive, stored_goal["costs"], schema)
    of_reference = {
        name.removeprefix(REFERENCE_PREFIX): array
        for name, array in arrays.items()
        if name.startswith(REFERENCE_PREFIX)
    }
    reference = ReferenceFit(Rows.from_stored(schema, of_reference)) if of_reference else None
    return ForOne(summary, goal, Request(reference=reference, threshold=meta["threshold"]))
