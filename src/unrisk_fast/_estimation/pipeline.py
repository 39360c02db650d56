"""From a summary of the rows to a report: choose the evidence, then ask it."""

import warnings
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from .._arrays import Array
from .._errors import InputError, ReliabilityWarning
from .._scores.labels import brief
from .._scores.rows import Rows
from .._scores.schema import PROBABILITY_FLOOR, Names
from .._scores.summary import MAX_TENSOR_CLASSES, Summary
from . import naming
from .dependence import shared_noise
from .evidence import ACCURACY, PRIOR, RISK, Evidence, Quantity
from .features import MAX_DENSE_CLASSES
from .labelled import PredictionPowered
from .metrics import Estimate, interval
from .reference import ReferenceFit
from .report import Basis, Conditioning, Report, Sensitivity, ViewReport
from .shifted import Shifted
from .spectral import MomentRisk
from .three_view import RARE_ROWS, Posterior, ThreeView
from .unlabelled import Fit, fit_unlabelled
from .verdict import NEEDS_REFERENCE, VERDICTS, Finding, about_disagreement, worst

METHODS = ("auto", "power", "lbfgs")
CORRELATION = 0.02  # the undetected dependence for which a report states its sensitivity


@dataclass(frozen=True)
class Labelled:
    rows: Rows
    y: Array
    random: bool


@dataclass
class _Draft:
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


def make_report(
    summary: Summary,
    method: str,
    reference: ReferenceFit | None,
    labelled: Labelled | None,
    level: float,
    rng: np.random.Generator,
) -> Report:
    rows = summary.sample.take(slice(None))  # so that a sketch does not keep the working arrays
    summary = replace(summary, sample=rows)
    if method != "auto" and (fault := _why_no_moments(summary)):
        raise InputError(f'method="{method}" {fault}; use method="auto"')
    draft = None
    if method != "auto" or reference is None or not reference.objection:
        fit = fit_unlabelled(rows, rng, (labelled.rows, labelled.y) if labelled else None)
        draft = _three_view(summary, fit, method, rng)
    if reference is not None:
        drift = reference.gauge(rows)
        moved = tuple(v for v, size in zip(rows.schema.views, drift.by_view) if size > 1)
        if draft is None or (method == "auto" and worst(draft.findings) == "unreliable"):
            evidence = reference.calibration.applied(rows, drift)
            draft = _from_reference(evidence, reference, moved, draft, labelled)
        else:
            draft.findings += reference.findings("unreliable")
        draft.dependence, draft.moved_views = reference.dependence.strength, moved
    assert draft is not None
    if labelled is not None and labelled.random:
        draft = _with_labels(draft, labelled)
    return _finish(draft, summary.n_rows, level)


def warn_unless_reliable(verdict: str, reasons: tuple[str, ...], stacklevel: int = 3) -> None:
    if verdict != "reliable":
        warnings.warn(f"{verdict}: {' '.join(reasons)}", ReliabilityWarning, stacklevel=stacklevel)


def _why_no_moments(summary: Summary) -> str | None:
    schema = summary.sample.schema
    if summary.moments is None:
        return f"forms a k^3 tensor, and takes at most {MAX_TENSOR_CLASSES} classes"
    if schema.model_kind or schema.judges_votes:
        return "needs a loss that adds up over the views, which votes and model= lack"
    return None


def _scalar(evidence: Evidence, quantity: Quantity) -> tuple[float, float]:
    (value,), (error,) = evidence.mean(quantity)
    return float(value), float(error)


def _three_view(summary: Summary, fit: Fit, method: str, rng: np.random.Generator) -> _Draft:
    evidence, n = fit.evidence, len(summary.sample)
    risk, strength = _scalar(evidence, RISK), fit.dependence.strength
    draft = _Draft(evidence, "three-view", list(fit.findings), strength, risk, n)
    if not fit.dependence.pairs:
        draft.findings += about_disagreement(risk[0], risk[0] + evidence.disagreement)
    if len(evidence.shares) > MAX_DENSE_CLASSES:
        return replace(draft, method="structured")
    density = CORRELATION * shared_noise(fit.features, evidence.posterior)
    shifts = (evidence.bias(quantity, density) for quantity in (RISK, ACCURACY))
    draft.sensitivity = Sensitivity(CORRELATION, *shifts)
    every_class = evidence.shares.min() * n >= RARE_ROWS
    more_rows = summary.n_rows > n and every_class and worst(fit.findings) != "unreliable"
    if method != "auto" or (more_rows and not _why_no_moments(summary)):
        _use_all_rows(draft, evidence, summary, method, density, rng)
    return draft


def _use_all_rows(
    draft: _Draft,
    evidence: ThreeView,
    summary: Summary,
    method: str,
    density: Array,
    rng: np.random.Generator,
) -> None:
    """The risk from every row's moments: for the paper's methods, or if it is the more precise."""
    assert summary.moments and draft.sensitivity
    solver = MomentRisk(summary, summary.moments)
    if solver.saturated and method == "auto":
        text = (
            "The features are saturated or flat, so the risk rests on the sample alone. "
            "If one class's score has a large bias, give the sketch pilot= rows."
        )
        draft.findings.append(Finding("reliable", text))
        return
    start = solver.start_from(evidence.posterior) if method == "auto" else None
    by_row = evidence.posterior * density
    try:
        with np.errstate(all="ignore"):
            value, error, shift, converged = solver.estimate(
                start, method != "power", by_row.sum(0), rng
            )
    except (np.linalg.LinAlgError, InputError):
        value, error, shift, converged = np.nan, np.nan, np.nan, False
    if not np.isfinite(value + error + shift) or (method == "auto" and not converged):
        text = "The moment equations have no stable solution, so the risk rests on the sample."
        draft.findings.append(Finding("reliable" if method == "auto" else "unreliable", text))
        return
    own, own_error = draft.risk
    if apart := abs(value - own) > 4 * np.hypot(error, own_error):
        draft.findings += about_disagreement(own, value) if not evidence.disagreement else []
    if method == "auto" and apart:  # the moments are the first to suffer from slight dependence
        draft.risk = own, max(own_error, abs(value - own) / 2)
    elif method != "auto" or error < 1.25 * own_error:  # a near tie goes to the order-free one
        shift -= float((by_row * summary.sample.loss()).sum(0).mean())
        draft.risk, draft.risk_rows = (value, error), summary.n_rows
        draft.sensitivity = replace(draft.sensitivity, risk=shift)
    if method != "auto":
        draft.method = method
    if not converged:
        text = f'The "{method}" solver did not converge. Use method="auto", or add rows.'
        draft.findings.append(Finding("approximate", text))


def _from_reference(
    evidence: Shifted,
    reference: ReferenceFit,
    moved: Names,
    failed: _Draft | None,
    labelled: Labelled | None,
) -> _Draft:
    rows, calm = evidence.rows, evidence.drift.size <= 1
    change = "At most the class mix has changed since the reference."
    if not calm:
        change = f"Views that moved: {brief(moved)}." if moved else "The views agree differently."
    text = f"{change} The estimate rests on {evidence.members[0].name}" + (
        "." if calm else ", the median of three methods, and the interval on their disagreement."
    )
    findings = [*reference.findings("approximate"), Finding("approximate", text)]
    findings += [
        Finding("approximate", each.text.removesuffix(NEEDS_REFERENCE))
        for each in (failed.findings if failed else [])
        if each.verdict == "unreliable"
    ]
    if labelled is not None:
        guess = evidence.predict(labelled.rows)
        order, swaps = naming.by_labels(guess, labelled.y, rows.schema.classes)
        evidence, findings = evidence.reordered(order), findings + swaps
    risk, strength = _scalar(evidence, RISK), reference.dependence.strength
    return _Draft(evidence, "reference", findings, strength, risk, len(rows))


def _with_labels(draft: _Draft, labelled: Labelled) -> _Draft:
    evidence = PredictionPowered(draft.evidence, labelled.rows, labelled.y)
    findings = [
        replace(each, verdict="approximate") if each.verdict == "unreliable" else each
        for each in draft.findings
    ]
    text = (
        f"The intervals rest on {len(labelled.y):,} labels, which must be a random sample, "
        "and hold whatever the dependence between the views."
    )
    values, verdict = {}, worst(findings)
    if draft.method != "reference" and worst(draft.findings) != "unreliable":
        values = {"risk": draft.risk[0], "accuracy": _scalar(draft.evidence, ACCURACY)[0]}
        value, error = _scalar(evidence, ACCURACY)
        if abs(values["accuracy"] - value) > 3 * error:
            doubt = (
                f"The labels contradict the accuracy of {values['accuracy']:.3f} that the views "
                "suggest. Trust the labels if they are a random sample."
            )
            findings.append(Finding("approximate", doubt))
            values, verdict = {}, "approximate"
    findings.append(Finding(verdict, text))
    risk, n = _scalar(evidence, RISK), len(labelled.y)
    draft = replace(draft, evidence=evidence, findings=findings, risk=risk, risk_rows=n)
    return replace(draft, method="prediction-powered", values=values, sensitivity=None)


def _finish(draft: _Draft, n_rows: int, level: float) -> Report:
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
    accuracy = sharpened("accuracy", share(*_scalar(evidence, ACCURACY)))
    findings = draft.findings + _about_figures(draft, accuracy)
    views = {
        name: ViewReport(
            loss(*_scalar(evidence, Quantity(partial(Rows.loss, view=v))), schema.kind == "votes"),
            share(*_scalar(evidence, Quantity(partial(Rows.credit, view=v)))),
        )
        for v, name in enumerate(schema.views)
    }
    values, errors = evidence.mean(PRIOR)
    prior = np.maximum(values, 0) / np.maximum(values, 0).sum()
    ends = [share(*each) for each in zip(prior, errors)]
    confusion = np.maximum(evidence.labels @ rows.credit().T, 0) + 1e-300
    confusion *= (prior / confusion.sum(1))[:, None]

    labels = np.maximum(evidence.labels, 0)
    present = naming.present_classes(labels)
    gains = labels @ rows.total().T / len(rows)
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
        separation=float((leads.min(1) / labels[present].mean(1)).min()),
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


def _rebuilt(rows: Rows, predict: Posterior) -> Evidence:
    return ThreeView(rows, predict, predict.features(rows))


def _kept(evidence: Evidence) -> Evidence:
    return evidence


def _about_figures(draft: _Draft, accuracy: Estimate) -> list[Finding]:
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


def _notes(draft: _Draft, gap: float) -> list[Finding]:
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
