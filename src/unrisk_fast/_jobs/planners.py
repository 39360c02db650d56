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
from .._data.rows import Rows
from .._data.schema import Schema
from .._data.storage import Parts
from .._fit.labels.estimator import LabelWeights
from .._fit.labels.pooled import Models, Pooled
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
from .compare import no_labels
from .estimate import aligned

# These soften the working model's probabilities. Models are mostly too sure of themselves, and a
# plan loses less by too much uncertainty than by too little.
CLAIMED_TEMPERATURE = 2.0  # This is for a model's own probabilities, which nothing has calibrated.
FITTED_TEMPERATURE = 1.25
REFERENCE_PREFIX = "reference/"


def read_goal(name: str, positive: Any, costs: Any, schema: Schema) -> Goal:
    """Checks the arguments ``metric``, ``positive`` and ``costs`` of `plan_labels`."""
    target = classes_of(schema)
    plannable = [metric.name for metric in target.metrics.values() if metric.can_be_planned]
    check_choice("metric", name, plannable)
    metric = target.metrics[name]
    if (costs is None) == (name == "cost"):
        raise InputError(f"the metric 'cost' and {option('costs')} go together")
    if positive is not None and not metric.by_outcome:
        raise InputError(f"{option('positive')} is for a precision, recall or F1")
    if positive is None and metric.by_outcome and target.width > 2:
        raise InputError(f"say which class's {name} with {option('positive')}")
    position = 1
    if positive is not None:
        position = int(encode(as_labels([positive], "positive"), target.names, "positive")[0])
    return Goal(metric, replace(target, costs=read_costs(costs, target.names)), position)


class ForOne:
    """Plans for one metric of one model, or of the sum of its views."""

    def __init__(self, summary: Summary, goal: Goal, request: Request) -> None:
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

    def probabilities(self, labelled: Rows | None = None) -> Array:
        """Returns the working model's (rows, classes) for the sample, refitted to any labels."""
        fit = self._without_labels.fit
        if labelled:
            fit = recalibrated(fit, labelled)
        return fit.on_sample.weights.values().T.astype(float)

    def priorities(self, labelled: Rows | None) -> tuple[Array, Array]:
        """Returns each sampled row's priority, and the key by which the rows are stratified."""
        is_claimed = isinstance(self._without_labels.fit, WorkingModel) and not labelled
        temperature = CLAIMED_TEMPERATURE if is_claimed else FITTED_TEMPERATURE
        return self.goal.priorities(self.summary.sample, self.probabilities(labelled), temperature)

    def estimate(
        self, labelled: Rows, weights: LabelWeights, n_unlabelled: int, level: float
    ) -> Report:
        costs = self.goal.target.costs
        request = replace(self.request, level=level, labelled=labelled, costs=costs)
        judgement = with_plan(self._without_labels, labelled, weights, n_unlabelled)
        return assemble(judgement, request, self.summary.n_rows)

    def figure(self, report: Any) -> Estimate:
        """Returns the goal's metric in a report that `estimate` gave."""
        metric = self.goal.metric
        positive = self.summary.schema.target.names[self.goal.positive]
        figure = getattr(report if metric.in_report else report.metrics(), metric.name)
        if metric.by_outcome:
            figure = figure[positive]
        if figure is None:
            raise InputError(f"the {metric.name} of {positive!r} is undefined on these rows")
        return cast(Estimate, figure)

    def to_stored(self) -> Parts:
        meta, arrays = _summary_parts(self.summary)
        goal = self.goal
        costs = None if goal.target.costs is None else goal.target.costs.tolist()
        meta["goal"] = {"metric": goal.metric.name, "positive": goal.positive, "costs": costs}
        threshold = self.request.threshold
        meta["threshold"] = None if threshold is None else float(threshold)
        if self.request.reference:
            for name, array in self.request.reference.rows.to_stored().items():
                arrays[REFERENCE_PREFIX + name] = array
        return meta, arrays


class ForModels:
    """Plans for the ranking of several models by accuracy. Its methods are those of `ForOne`."""

    def __init__(self, summary: Summary) -> None:
        self.summary = summary
        self.models = Models(summary.population().sample, summary.n_rows)

    def probabilities(self, labelled: Rows | None = None) -> Array:
        labelled = labelled or no_labels(self.summary.sample)
        return Pooled(self.models, labelled, LabelWeights.random(labelled.mass)).chances

    def priorities(self, labelled: Rows | None) -> tuple[Array, Array]:
        return self.models.priorities(self.probabilities(labelled))

    def estimate(
        self, labelled: Rows, weights: LabelWeights, n_unlabelled: int, level: float
    ) -> Ranking:
        findings = [*rules.about_plan(len(labelled), n_unlabelled), *rules.about_groups(weights)]
        return ranking_of(Pooled(self.models, labelled, weights), findings, level)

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
    edges = planner.probabilities()[chosen].cumsum(1)[:, :-1]
    return [(rng.random((len(edges), 1)) > edges).sum(1) for _ in range(count)]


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
