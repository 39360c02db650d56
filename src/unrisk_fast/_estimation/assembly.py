"""Asks the chosen evidence for every figure of a report."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from .._arrays import Array
from .._scores.rows import Rows
from .._scores.schema import PROBABILITY_FLOOR, Names
from . import naming
from .evidence import ACCURACY, PRIOR, Evidence, Quantity, scalar
from .metrics import Estimate, interval
from .report import Basis, Conditioning, Report, Sensitivity, ViewReport
from .three_view import Posterior, ThreeView
from .verdict import VERDICTS, Finding, worst


@dataclass
class Draft:
    evidence: Evidence
    method: str
    findings: list[Finding]
    dependence: Array
    risk: tuple[float, float]
    """The value and its standard error."""
    risk_rows: int
    sensitivity: Sensitivity | None = None
    moved_views: Names = ()
    values: dict[str, float] = field(default_factory=dict)
    """Sharper point estimates, to be used where they lie inside the evidence's interval."""


def assemble(draft: Draft, n_rows: int, level: float) -> Report:
    evidence, rows = draft.evidence, draft.evidence.rows
    schema = rows.schema

    def share(value: float, error: float) -> Estimate:
        return interval(value, error, level, 0, 1, evidence.size)

    def loss(value: float, error: float, votes: bool) -> Estimate:
        least = -np.inf if schema.loss == "additive" else 0
        return share(value, error) if votes else interval(value, error, level, least, np.inf, 1)

    def sharpened(name: str, wide: Estimate) -> Estimate:
        value = draft.values.get(name, wide.value)
        return replace(wide, value=value) if wide.low <= value <= wide.high else wide

    risk = sharpened("risk", loss(*draft.risk, schema.judges_votes))
    accuracy = sharpened("accuracy", share(*scalar(evidence, ACCURACY)))
    findings = draft.findings + _about_figures(draft, accuracy)
    views = {
        name: ViewReport(
            loss(*scalar(evidence, Quantity(partial(Rows.loss, view=v))), schema.kind == "votes"),
            share(*scalar(evidence, Quantity(partial(Rows.credit, view=v)))),
        )
        for v, name in enumerate(schema.views)
    }
    values, errors = evidence.mean(PRIOR)
    prior = np.maximum(values, 0) / np.maximum(values, 0).sum()
    ends = [share(*each) for each in zip(prior, errors)]
    confusion = _consistent(evidence.by_class(Rows.credit), prior, accuracy.value)

    labels = np.maximum(evidence.labels, 0)
    present = naming.present_classes(labels)
    gains = evidence.by_class(Rows.total)
    leads = (np.diag(gains)[:, None] - gains + np.diag(np.full(len(gains), np.inf)))[present]
    gap = schema.slope * naming.gap(gains, present)
    findings += _notes(draft, gap)
    findings.sort(key=lambda each: -VERDICTS.index(each.verdict))
    behind = draft.risk_rows if draft.method == "prediction-powered" else len(rows)
    # A three-view fit's working arrays are many times the rows, so it is rebuilt when needed.
    rebuild = (
        partial(_rebuilt, rows.take(slice(None)), evidence.predict)
        if isinstance(evidence, ThreeView)
        else partial(_kept, evidence)
    )
    return Report(
        risk=risk,
        accuracy=accuracy,
        verdict=worst(findings),
        reasons=tuple(each.text for each in findings if each.verdict != "reliable"),
        notes=tuple(each.text for each in findings if each.verdict == "reliable"),
        classes=schema.classes,
        class_prior=prior,
        class_prior_interval=np.array([(each.low, each.high) for each in ends]),
        confusion=confusion,
        views=views,
        gap=gap,
        separation=float((leads.min(1) / np.maximum(prior[present], 1 / len(rows))).min()),
        dependence=draft.dependence[: rows.n_views, : rows.n_views],
        moved_views=draft.moved_views,
        sensitivity=draft.sensitivity,
        conditioning=_conditioning(rows, labels[present], float(prior.min())),
        n_rows=n_rows,
        method=draft.method,
        kind=schema.kind,
        loss="error rate" if schema.judges_votes else schema.loss,
        level=level,
        _basis=Basis(
            schema, rebuild, evidence.predict, {"risk": draft.risk_rows, "accuracy": behind}
        ),
    )


def _consistent(confusion: Array, prior: Array, accuracy: float) -> Array:
    """Without negative entries, with rows that sum to the prior, and with the accuracy as trace."""
    rates = np.maximum(confusion, 0) + 1e-300
    recall = np.diag(rates) / rates.sum(1)
    trace = prior @ recall
    if trace > accuracy:
        recall *= accuracy / trace
    elif trace < 1:
        recall = 1 - (1 - recall) * (1 - accuracy) / (1 - trace)
    np.fill_diagonal(rates, 0)
    rates *= ((1 - recall) / rates.sum(1))[:, None]
    return prior[:, None] * (rates + np.diag(recall))


def _rebuilt(rows: Rows, predict: Posterior) -> Evidence:
    return ThreeView(rows, predict, predict.features(rows))


def _kept(evidence: Evidence) -> Evidence:
    return evidence


def _about_figures(draft: Draft, accuracy: Estimate) -> list[Finding]:
    value, error = draft.risk
    if value < -2 * error and draft.evidence.rows.schema.loss != "additive":
        text = (
            "The moments imply a negative risk, shown as 0, so the views depend on each other. "
            "A labelled reference= is needed."
        )
        return [Finding("unreliable", text)]
    if accuracy.high - accuracy.low > 0.2 and isinstance(draft.evidence, ThreeView):
        text = "The views are too weak for this many rows to pin the accuracy down. Add rows."
        return [Finding("approximate", text)]
    return []


def _notes(draft: Draft, gap: float) -> list[Finding]:
    schema, texts = draft.evidence.rows.schema, []
    if isinstance(draft.evidence, ThreeView):
        texts.append(
            "Without labels, classes are named as best suits the model: this is the optimistic "
            "risk over permutations of the classes, and a consistent swap would not show."
            if gap >= 0
            else f"Renaming the classes would lower the risk by {-gap:.3g}, through a swap or a "
            "constant bias in the scores. That more optimistic naming is not used."
        )
    if found := draft.sensitivity:
        texts.append(
            f"A within-class correlation of {found.correlation} between the views, which may go "
            f"undetected, would bias the risk by {found.risk:+.2g} and the accuracy by "
            f"{found.accuracy:+.2g}."
        )
    if "probabilities" in (schema.kind, schema.model_kind):
        texts.append(f"Probabilities under {PROBABILITY_FLOOR:g} count as {PROBABILITY_FLOOR:g}.")
    return [Finding("reliable", text) for text in texts]


def _conditioning(rows: Rows, labels: Array, pi_min: float) -> Conditioning:
    weights = (labels / labels.sum(1, keepdims=True)).T
    partition = rows.loss()[0] + rows.schema.slope * rows.total()[0]
    least, most = np.inf, np.mean(partition**2)
    for v in range(rows.n_views):
        scores = rows.source(v).astype(np.float64)
        means = np.vstack([scores @ weights, np.ones(len(labels))])
        least = min(least, np.linalg.svd(means, compute_uv=False)[-1])
        most = max(most, ((scores**2).sum(0) @ weights).max())
    return Conditioning(float(least), pi_min, float(np.sqrt(most)))
