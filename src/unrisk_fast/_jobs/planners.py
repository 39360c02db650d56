"""What a plan is for: one model's metric, or the ranking of several."""

from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias, cast

from .._check.decisions import read_costs
from .._check.features import with_features
from .._core.arrays import Array
from .._core.errors import InputError, check_choice, option
from .._core.names import as_labels, encode
from .._core.numerics import generator
from .._data.estimate import Estimate
from .._data.rows import Rows
from .._data.schema import Schema
from .._fit.labels.estimator import LabelWeights
from .._fit.labels.pooled import Models, Pooled
from .._fit.labels.working_model import WorkingModel, recalibrated
from .._fit.reference.fitted import ReferenceFit
from .._judge import rules
from .._judge.choose import Judgement, Request, guide_for, with_plan
from .._report.ranking import Ranking, ranking_of
from .._report.report import Report, assemble
from .._summarise.stored import Parts
from .._summarise.summary import Squashing, Summary
from .._targets.classes.priorities import Goal
from .._targets.classes.scores import classes_of
from .._targets.known import schema_from_stored
from .compare import no_labels
from .estimate import aligned

# Models are mostly too sure, and a plan loses less by too much doubt than by too little.
TEMPERATURE = {"own": 2.0, "fitted": 1.25}


def read_goal(name: str, positive: Any, costs: Any, schema: Schema) -> Goal:
    target = classes_of(schema)
    plannable = [each.name for each in target.metrics.values() if each.can_be_planned]
    check_choice("metric", name, plannable)
    metric = target.metrics[name]
    if (costs is None) == (name == "cost"):
        raise InputError(f"the metric 'cost' and {option('costs')} go together")
    if positive is not None and not metric.by_outcome:
        raise InputError(f"{option('positive')} is for a precision, recall or F1")
    if positive is None and metric.by_outcome and target.width > 2:
        raise InputError(f"say which class's {name} with {option('positive')}")
    place = 1
    if positive is not None:
        place = int(encode(as_labels([positive], "positive"), target.names, "positive")[0])
    return Goal(metric, replace(target, costs=read_costs(costs, target.names)), place)


class ForOne:
    def __init__(self, summary: Summary, goal: Goal, request: Request) -> None:
        self.summary, self.request = aligned(summary, request)
        self.goal = goal

    def alike(self, labelled: Rows) -> Rows:
        """For rows that were read apart from the sample."""
        schema = self.summary.schema
        return with_features(labelled, schema.features, "the reference").deciding(
            classes_of(schema).threshold
        )

    @cached_property
    def guide(self) -> Judgement:
        return guide_for(self.summary, self.request, generator(0))

    def chances(self, labelled: Rows | None = None) -> Array:
        fit = recalibrated(self.guide.fit, labelled) if labelled else self.guide.fit
        return fit.on_sample.weights.values().T.astype(float)

    def priorities(self, labelled: Rows | None) -> tuple[Array, Array]:
        is_own = isinstance(self.guide.fit, WorkingModel) and not labelled
        return self.goal.priorities(
            self.summary.sample, self.chances(labelled), TEMPERATURE["own" if is_own else "fitted"]
        )

    def estimate(
        self, labelled: Rows, weights: LabelWeights, unlabelled: int, level: float
    ) -> Report:
        request = replace(
            self.request, level=level, labelled=labelled, costs=self.goal.target.costs
        )
        return assemble(
            with_plan(self.guide, labelled, weights, unlabelled), request, self.summary.n_rows
        )

    def figure(self, report: Any) -> Estimate:
        metric, name = self.goal.metric, self.summary.schema.target.names[self.goal.positive]
        found = getattr(report if metric.in_report else report.metrics(), metric.name)
        if (found := found[name] if metric.by_outcome else found) is None:
            raise InputError(f"the {metric.name} of {name!r} is undefined on these rows")
        return cast(Estimate, found)

    def to_stored(self) -> Parts:
        (meta, arrays), goal, reference = _stored(self.summary), self.goal, self.request.reference
        costs = None if goal.target.costs is None else goal.target.costs.tolist()
        meta["goal"] = {"metric": goal.metric.name, "positive": goal.positive, "costs": costs}
        meta["threshold"] = self.request.threshold
        known = reference.rows.to_stored() if reference else {}
        return meta, arrays | {f"reference/{name}": x for name, x in known.items()}


class ForModels:
    def __init__(self, summary: Summary) -> None:
        self.summary, self.models = summary, Models(summary.population().sample, summary.n_rows)

    def chances(self, labelled: Rows | None = None) -> Array:
        known = labelled or no_labels(self.summary.sample)
        return Pooled(self.models, known, LabelWeights.random(known.mass)).chances

    def priorities(self, labelled: Rows | None) -> tuple[Array, Array]:
        return self.models.priorities(self.chances(labelled))

    def estimate(
        self, labelled: Rows, weights: LabelWeights, unlabelled: int, level: float
    ) -> Ranking:
        findings = list(rules.about_plan(len(labelled), unlabelled))
        return ranking_of(Pooled(self.models, labelled, weights), findings, level)

    def figure(self, ranking: Any) -> Estimate:
        first, second = (each["model"] for each in ranking._records()[:2])
        return cast(Estimate, ranking.difference(first, second))

    def to_stored(self) -> Parts:
        return _stored(self.summary)


Planner: TypeAlias = ForOne | ForModels


def _stored(summary: Summary) -> Parts:
    return {
        "schema": summary.schema.to_stored(),
        "n_rows": summary.n_rows,
    }, summary.sample.to_stored()


def planner_from(meta: dict[str, Any], arrays: dict[str, Array]) -> Planner:
    sample = Rows.from_stored(schema := schema_from_stored(meta["schema"]), arrays)
    summary = Summary(
        int(meta["n_rows"]), sample, None, Squashing.standard(sample.width), len(sample)
    )
    if "goal" not in meta:
        return ForModels(summary)
    stored, prefix = meta["goal"], "reference/"
    positive = (
        schema.target.names[stored["positive"]]
        if schema.target.metrics[stored["metric"]].by_outcome
        else None
    )
    known = {name.removeprefix(prefix): x for name, x in arrays.items() if name.startswith(prefix)}
    reference = ReferenceFit(Rows.from_stored(schema, known)) if known else None
    goal = read_goal(stored["metric"], positive, stored["costs"], schema)
    return ForOne(summary, goal, Request(reference=reference, threshold=meta["threshold"]))
