"""From a summary of the rows to a report: which evidence the estimate should rest on."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from .._arrays import Array
from .._errors import InputError, ReliabilityWarning
from .._scores.labels import brief
from .._scores.rows import Rows
from .._scores.schema import Names
from .._scores.summary import MAX_TENSOR_CLASSES, Summary
from . import naming
from .assembly import Draft, assemble
from .dependence import shared_noise
from .evidence import ACCURACY, RISK, scalar
from .features import MAX_DENSE_CLASSES
from .labelled import PredictionPowered
from .reference import ReferenceFit
from .report import Report, Sensitivity
from .shifted import Shifted
from .spectral import MomentRisk
from .three_view import RARE_ROWS, ThreeView
from .unlabelled import Fit, fit_unlabelled
from .verdict import NEEDS_REFERENCE, Finding, about_disagreement, worst

METHODS = ("auto", "power", "lbfgs")
CORRELATION = 0.02  # the undetected dependence for which a report states its sensitivity


@dataclass(frozen=True)
class Labelled:
    rows: Rows
    y: Array
    random: bool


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
    return assemble(draft, summary.n_rows, level)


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


def _three_view(summary: Summary, fit: Fit, method: str, rng: np.random.Generator) -> Draft:
    evidence, n = fit.evidence, len(summary.sample)
    risk, strength = scalar(evidence, RISK), fit.dependence.strength
    draft = Draft(evidence, "three-view", list(fit.findings), strength, risk, n)
    if not fit.dependence.pairs:
        draft.findings += about_disagreement(risk[0], risk[0] + evidence.disagreement)
    if len(evidence.shares) > MAX_DENSE_CLASSES:
        return replace(draft, method="structured")
    density = CORRELATION * shared_noise(fit.features, evidence.posterior)
    shifts = (evidence.bias(quantity, density) for quantity in (RISK, ACCURACY))
    draft.sensitivity = Sensitivity(CORRELATION, *shifts)
    every_class = evidence.shares.min() * n >= RARE_ROWS
    more_rows = (
        summary.n_rows > n
        and every_class
        and worst(fit.findings) != "unreliable"
        and not fit.dependence.pairs
    )
    if method != "auto" or (more_rows and not _why_no_moments(summary)):
        _use_all_rows(draft, evidence, summary, method, density, rng)
    return draft


def _use_all_rows(
    draft: Draft,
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
    failed: Draft | None,
    labelled: Labelled | None,
) -> Draft:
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
    risk, strength = scalar(evidence, RISK), reference.dependence.strength
    return Draft(evidence, "reference", findings, strength, risk, len(rows))


def _with_labels(draft: Draft, labelled: Labelled) -> Draft:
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
        values = {"risk": draft.risk[0], "accuracy": scalar(draft.evidence, ACCURACY)[0]}
        value, error = scalar(evidence, ACCURACY)
        if abs(values["accuracy"] - value) > 3 * error:
            doubt = (
                f"The labels contradict the accuracy of {values['accuracy']:.3f} that the views "
                "suggest. Trust the labels if they are a random sample."
            )
            findings.append(Finding("approximate", doubt))
            values, verdict = {}, "approximate"
    findings.append(Finding(verdict, text))
    risk, n = scalar(evidence, RISK), len(labelled.y)
    draft = replace(draft, evidence=evidence, findings=findings, risk=risk, risk_rows=n)
    return replace(draft, method="prediction-powered", values=values, sensitivity=None)
