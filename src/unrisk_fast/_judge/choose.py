"""Which fit an estimate rests on: the three views', unless it is refuted and there is a reference;
and either one corrected by random labels, if there are any."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.random import Generator

from .._core.arrays import Array
from .._core.errors import InputError, check_between, check_choice, option
from .._core.names import Names
from .._data.estimate import Mean
from .._data.rows import Rows
from .._fit.base import Fit
from .._fit.labels.corrected import Corrected
from .._fit.labels.estimator import LabelWeights
from .._fit.labels.representative import representation
from .._fit.labels.working_model import WorkingModel, recalibrated
from .._fit.reference.ensemble import renamed
from .._fit.reference.fitted import ReferenceFit
from .._fit.reference.one_model import OneModel, fit_one_model
from .._fit.views import naming
from .._fit.views.dependence import Dependence
from .._fit.views.influence import ThreeView
from .._fit.views.moments import MomentRisk, WithRisk, why_no_moments
from .._fit.views.unlabelled import Unlabelled, fit_unlabelled
from .._fit.views.unreadable import Unreadable
from .._summarise.population import Population
from .._summarise.summary import Summary
from .._targets.classes.scores import RISK
from . import rules
from .findings import SEVERITIES, Finding, Severity, verdict_of
from .one_model import about_one_model

METHODS = ("auto", "power", "lbfgs")
ANSWERED_BY_LABELS = {
    "same_concept",
    "scores_alone",
    "unchecked_columns",
    "broken_or_real",
    "mix_or_slice",
    "slight_drift",
    "unexplained_shift",
    "mendable",
}
NEAR_TIE = 1.15  # the moments win up to this times the mixture's error: they ignore the rows' order


@dataclass(frozen=True)
class Request:
    """What the caller asked for and supplied, beside the rows."""

    method: str = "auto"
    level: float = 0.95
    reference: ReferenceFit | None = None
    labelled: Rows | None = None
    random_labels: bool = True
    remedies: tuple[str, ...] = ()
    """The arguments that this front end has."""
    threshold: float | None = None
    costs: Array | None = None

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        check_between("level", self.level, 0, 1)

    def with_open_remedies(self, finding: Finding) -> Finding:
        given = {"reference": self.reference, "labels": self.labelled}
        remedies = (x for x in finding.remedies if x in self.remedies and given.get(x) is None)
        return replace(finding, remedies=tuple(remedies))


@dataclass(frozen=True)
class Judgement:
    fit: Fit
    findings: list[Finding]
    dependence: Dependence
    moved: Names = ()
    caveats: tuple[Finding, ...] = ()
    """Those of a fit that only the three-view assumption supports; other fits have none."""
    explained: OneModel | None = None

    def shown(self, request: Request, n_rows: int) -> list[Finding]:
        """The gravest first, each with only the remedies that are open."""
        findings = [*self.findings, *self.caveats, *rules.about_input(self.fit.rows.schema)]
        findings += [*rules.about_outliers(self.fit), *rules.about_sample(self.fit, n_rows)]
        findings.sort(key=lambda each: -SEVERITIES.index(each.severity))
        return list(map(request.with_open_remedies, findings))


def choose(summary: Summary, request: Request, rng: Generator) -> Judgement:
    if request.method != "auto" and (fault := why_no_moments(summary)):
        raise InputError(f'the method "{request.method}" {fault}; use "auto"')
    labelled, views = request.labelled, summary.schema.views
    if not (views or labelled or request.reference):
        raise InputError(
            "one model's scores cannot show their own errors: pass a labelled "
            f"{option('reference')}, or {option('labels')} for a few rows"
        )
    found = guide_for(summary, request, rng)
    if labelled is None or (views and not request.random_labels):
        return found
    return with_labels(found, labelled, reweigh=not request.random_labels)


def too_short(summary: Summary, request: Request) -> Judgement | None:
    """For rows so few that any fit would be unreliable, and so is not worth its time."""
    if finding := rules.far_too_few(summary.sample, bool(request.reference)):
        n = summary.sample.n_views
        return Judgement(
            WorkingModel(summary.population(), systematic_error=1),
            [finding],
            Dependence(np.zeros((n, n)), []),
        )
    return None


def guide_for(summary: Summary, request: Request, rng: Generator) -> Judgement:
    """The fit before any labels correct it."""
    if summary.schema.views:
        return _from_views(summary, request, rng)
    independent = Dependence(np.zeros((0, 0)), [])
    if not request.reference:
        return Judgement(WorkingModel(summary.population()), [], independent)
    fit = fit_one_model(summary, request.reference)
    return Judgement(fit, list(about_one_model(fit)), independent, explained=fit)


def _from_views(summary: Summary, request: Request, rng: Generator) -> Judgement:
    """Each stage may refute the three views, and so spare the work of the next."""
    population, reference = summary.population(), request.reference
    fallback = reference if request.method == "auto" else None
    objections = rules.against_three_views(reference) if reference else []
    if fallback and objections:
        return _from_reference(population, fallback, objections, request.labelled)
    fitted = fit_unlabelled(population.sample, rng, request.labelled)
    tests = rules.about_three_views(population.sample, fitted.diagnostics)
    if fallback and (refutations := _grave(tests)):
        return _from_reference(population, fallback, refutations, request.labelled)
    found = three_views(summary, population, fitted, request, rng)
    if fallback and (refutations := _grave(found.findings)):
        return _from_reference(population, fallback, refutations, request.labelled)
    if not reference:
        return found
    moved, findings = reference.gauge(population.sample).moved, found.findings + objections
    return replace(found, findings=findings, dependence=reference.dependence, moved=moved)


def _grave(findings: Iterable[Finding]) -> list[Finding]:
    return [each for each in findings if each.severity == "unreliable"]


def three_views(
    summary: Summary, population: Population, fitted: Unlabelled, request: Request, rng: Generator
) -> Judgement:
    diagnostics = fitted.diagnostics
    mixture = ThreeView(population, fitted.predict, fitted.statistics, diagnostics.dependence)
    findings = list(rules.about_three_views(mixture.rows, diagnostics))
    independent, risk = not diagnostics.dependence.pairs, float(mixture.mean_of(RISK).value)
    sound = independent and verdict_of(findings) != "unreliable" and mixture.has_every_class
    sound &= not (fitted.unreadable or any(rules.about_outliers(mixture)))
    if independent and not fitted.unreadable:
        findings += rules.about_disagreement(risk, risk + mixture.disagreement)
    fit: Fit = mixture
    more_rows = summary.n_rows > population.n_rows and not why_no_moments(summary)
    if fitted.unreadable:
        fit = Unreadable(mixture, fitted.unreadable, diagnostics.dependence.difficulty)
        findings.append(rules.about_unreadable(fitted.unreadable.share))
    if request.method != "auto" or (sound and more_rows):
        fit = _with_moments(mixture, MomentRisk(summary, population), request.method, findings, rng)
    caveats = tuple(rules.without_labels(fit, request.level, independent))
    return Judgement(fit, [*findings, *rules.about_risk(fit)], diagnostics.dependence, (), caveats)


def _with_moments(
    mixture: ThreeView, risks: MomentRisk, method: str, findings: list[Finding], rng: Generator
) -> Fit:
    """The risk from every row's moments: for the paper's methods, or if it is the more precise."""
    automatic, own = method == "auto", mixture.mean_of(RISK)
    if automatic and risks.saturated:
        pilot = () if risks.piloted else ("pilot",)
        findings.append(Finding("saturated_moments", "note", remedies=pilot))
        return mixture
    fit, converged = risks.fit(mixture, method, rng) or (None, False)
    if fit is None or (automatic and not converged):
        findings.append(Finding("unstable_moments", "note" if automatic else "unreliable"))
        return mixture
    if (apart := rules.are_apart(own, fit.mean_of(RISK))) and not mixture.disagreement:
        findings += rules.about_disagreement(float(own.value), fit.mean_of(RISK).value)
    if not converged:
        findings.append(Finding("moments_not_converged", "approximate", details={"method": method}))
    if automatic and apart:  # the moments are the first to suffer from slight dependence
        error = max(own.error, abs(fit.mean_of(RISK).value - own.value) / 2)
        return WithRisk(mixture, own._replace(error=error), mixture.name, mixture.sensitivity)
    return fit if not automatic or fit.mean_of(RISK).error < NEAR_TIE * own.error else mixture


def _overruled(findings: list[Finding]) -> list[Finding]:
    """What refutes the three views only qualifies an estimate that no longer assumes them."""
    milder = partial(replace, severity="approximate", remedies=())
    return [milder(each) if each.severity == "unreliable" else each for each in findings]


def _from_reference(
    population: Population,
    reference: ReferenceFit,
    refutations: list[Finding],
    labelled: Rows | None,
) -> Judgement:
    drift = reference.gauge(population.sample)
    fit = reference.ensemble.applied(population, drift)
    findings = [*_overruled(refutations), rules.about_shift(fit, drift)]
    if labelled is not None:
        order = naming.by_labels(fit.predict(labelled).weights.values(), labelled.labels)
        fit = renamed(fit, order)
        findings += rules.about_renaming(fit.rows.schema, order)
    return Judgement(fit, findings, reference.dependence, drift.moved)


def with_labels(found: Judgement, labelled: Rows, reweigh: bool, sharpen: bool = True) -> Judgement:
    """``reweigh`` says that the labels are no random sample. ``sharpen`` shows the guide's values,
    or a mean of both, where the labels do not contradict them."""
    findings, strata = _superseded(found.findings), representation(found.fit.rows, labelled)
    if doubt := rules.about_sampling(
        strata, reweigh, can_do_without=not isinstance(found.fit, WorkingModel)
    ):
        if doubt.code == "labels_not_random":
            return replace(found, findings=[*found.findings, doubt])
        labelled, findings = labelled.standing_for(strata.factors), [*findings, doubt]
    trusted = (found.caveats or found.explained) and verdict_of(found.findings) != "unreliable"
    fit = Corrected(guide := recalibrated(found.fit, labelled), labelled)
    if trusted and (contradictions := list(rules.about_labels(found.fit, fit))):
        findings += contradictions
    elif trusted and sharpen:
        pairs = {
            x: (found.fit.reported[x], fit.reported[x])
            for x in (fit.target.risk, fit.target.headline_quantity)
        }
        sharper = {
            x: _pooled(*pair) if found.explained else pair[0].value for x, pair in pairs.items()
        }
        fit = Corrected(guide, labelled, sharper=sharper)
    if not doubt:
        severity: Severity = "note" if verdict_of(findings) == "reliable" else "approximate"
        findings.append(Finding("random_labels", severity, details={"labels": len(labelled)}))
    return replace(found, fit=fit, findings=findings, caveats=())


def _pooled(a: Mean, b: Mean) -> float:
    return float(np.average([a.value, b.value], weights=np.square([b.error, a.error]) + 1e-300))


def with_plan(
    found: Judgement, labelled: Rows, weights: LabelWeights, unlabelled: int
) -> Judgement:
    """The guide's faults only widen the intervals, so of its findings just the shift is told."""
    fit = Corrected(recalibrated(found.fit, labelled), labelled, weights)
    told = [replace(x, severity="note") for x in _superseded(found.findings) if found.explained]
    return replace(
        found, fit=fit, findings=[*rules.about_plan(len(labelled), unlabelled), *told], caveats=()
    )


def _superseded(findings: list[Finding]) -> list[Finding]:
    return [each for each in _overruled(findings) if each.code not in ANSWERED_BY_LABELS]
