"""Which fit an estimate rests on.

Views give their own fit, unless it is refuted and there is a reference to fall back on. One model's
fit always rests on its reference. Any labels then correct the fit, where they cover the rows.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from .._core.arrays import Array
from .._core.errors import InputError, check_between, check_choice, option
from .._core.names import Names
from .._data.estimate import Mean
from .._data.quantity import Quantity
from .._data.rows import Rows
from .._fit.base import Fit
from .._fit.labels.corrected import Corrected
from .._fit.labels.coverage import Coverage, are_of_one_outcome, coverage_of
from .._fit.labels.estimator import LabelWeights
from .._fit.labels.partly import PartlyCorrected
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
from .._shift.history import History
from .._summarise.population import Population
from .._summarise.summary import Summary
from . import rules
from .figures import Figure, default_figures
from .findings import SEVERITIES, Finding, Severity, verdict_of
from .one_model import about_one_model

METHODS = ("auto", "power", "lbfgs")
# These findings are doubts about an estimate without labels, so labels remove them.
ANSWERED_BY_LABELS = {
    "same_concept",
    "scores_alone",
    "unchecked_columns",
    "broken_or_real",
    "mix_or_slice",
    "slight_drift",
    "ordinary_drift",
    "reference_too_good",
    "unexplained_shift",
    "mendable",
}
# The moments' risk is taken even if its error is up to so many times the mixture's, because it does
# not depend on the order of the rows.
NEAR_TIE = 1.15


@dataclass(frozen=True)
class Request:
    """What the caller asked for and supplied, beside the rows."""

    method: str = "auto"
    level: float = 0.95
    reference: ReferenceFit | None = None
    labelled: Rows | None = None
    random_labels: bool = True
    remedies: tuple[str, ...] = ()
    """The arguments that this front end has, and that advice may therefore name."""
    threshold: float | None = None
    costs: Array | None = None
    history: History | None = None
    """What a monitor has learnt from the earlier windows."""
    watched: Figure | None = None
    """The figure in which a fault's cost is told, if not the default one."""

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        check_between("level", self.level, 0, 1)

    def with_open_remedies(self, finding: Finding) -> Finding:
        """Keeps only the remedies that this front end has, and that the caller has not used."""
        given = {"reference": self.reference, "labels": self.labelled}
        offered = (remedy for remedy in finding.remedies if remedy in self.remedies)
        unused = tuple(remedy for remedy in offered if given.get(remedy) is None)
        return replace(finding, remedies=unused)


@dataclass(frozen=True)
class Judgement:
    """A fit, and what was found on the way to it."""

    fit: Fit
    findings: list[Finding]
    dependence: Dependence
    moved: Names = ()
    """The views that have changed since the reference."""
    caveats: tuple[Finding, ...] = ()
    """What holds only while nothing but the three-view assumption supports the fit."""
    explained: OneModel | None = None
    """One model's fit to its reference, which explains the shift whatever labels then correct."""
    coverage: Coverage | None = None
    """The predictions that labels speak for, or None if no label has corrected the fit."""

    def shown(self, request: Request, n_rows: int) -> list[Finding]:
        """Returns all the findings, the gravest first, each with the remedies that are open."""
        findings = [*self.findings, *self.caveats]
        findings += rules.about_input(self.fit.rows.schema)
        findings += rules.about_zeros(self.fit)
        findings += rules.about_outliers(self.fit)
        findings += rules.about_sample(self.fit, n_rows)
        findings.sort(key=lambda finding: -SEVERITIES.index(finding.severity))
        return [request.with_open_remedies(finding) for finding in findings]


def choose(summary: Summary, request: Request, rng: Generator) -> Judgement:
    if request.method != "auto" and (obstacle := why_no_moments(summary)):
        raise InputError(f'the method "{request.method}" {obstacle}; use "auto"')
    has_views = bool(summary.schema.views)
    if not (has_views or request.labelled or request.reference):
        raise InputError(
            "one model's scores cannot show their own errors: pass a labelled "
            f"{option('reference')}, or {option('labels')} for a few rows"
        )
    judgement = working_model_for(summary, request, rng)
    # With views, labels that are no random sample only settle which class is which.
    if request.labelled is None or (has_views and not request.random_labels):
        return judgement
    return with_labels(judgement, request.labelled, reweigh=not request.random_labels)


def too_short(summary: Summary, request: Request) -> Judgement | None:
    """Spares the work of a fit if the rows are so few that any fit would be unreliable, and takes
    the model at its word. Predicted values claim no error at all, so they are fitted anyway."""
    finding = rules.far_too_few(summary.sample, bool(request.reference))
    if finding is None or not summary.schema.target.has_classes:
        return None
    fit = WorkingModel(summary.population(), systematic_error=1)
    return Judgement(fit, [finding], _no_dependence(summary))


def working_model_for(summary: Summary, request: Request, rng: Generator) -> Judgement:
    """Returns the fit before labels correct it. If they do, it serves as their working model."""
    if summary.schema.views:
        return _from_views(summary, request, rng)
    if not request.reference:
        return Judgement(WorkingModel(summary.population()), [], _no_dependence(summary))
    fit = fit_one_model(summary, request.reference, request.history or History())
    target = fit.target.with_costs(request.costs)
    watched = request.watched or default_figures(request.reference.rows, target)[-1]
    return Judgement(
        fit, list(about_one_model(fit, watched, target)), _no_dependence(summary), explained=fit
    )


def _no_dependence(summary: Summary) -> Dependence:
    n_views = summary.sample.n_views
    return Dependence(np.zeros((n_views, n_views)), [])


def _from_views(summary: Summary, request: Request, rng: Generator) -> Judgement:
    """Each stage may refute the three views, and so spare the work of the next."""
    population = summary.population()
    reference = request.reference
    # Whoever names one of the paper's methods gets it, refuted or not.
    fallback = reference if request.method == "auto" else None

    objections = rules.against_three_views(reference) if reference else []
    if fallback and objections:
        return _from_reference(population, fallback, objections, request.labelled)

    fitted = fit_unlabelled(population.sample, rng, request.labelled)
    refutations = _grave(rules.about_three_views(population.sample, fitted.diagnostics))
    if fallback and refutations:
        return _from_reference(population, fallback, refutations, request.labelled)

    judgement = three_views(summary, population, fitted, request, rng)
    refutations = _grave(judgement.findings)
    if fallback and refutations:
        return _from_reference(population, fallback, refutations, request.labelled)

    if not reference:
        return judgement
    return replace(
        judgement,
        findings=judgement.findings + objections,
        dependence=reference.dependence,
        moved=reference.gauge(population.sample).moved,
    )


def _grave(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "unreliable"]


def three_views(
    summary: Summary, population: Population, fitted: Unlabelled, request: Request, rng: Generator
) -> Judgement:
    """Judges the mixture that was fitted to the views, and may take the risk from their moments."""
    dependence = fitted.diagnostics.dependence
    mixture = ThreeView(population, fitted.predict, fitted.statistics, dependence)
    findings = list(rules.about_three_views(mixture.rows, fitted.diagnostics))
    are_independent = not dependence.pairs
    is_sound = (
        are_independent
        and verdict_of(findings) != "unreliable"
        and mixture.has_every_class
        and not fitted.unreadable
        and not any(rules.about_outliers(mixture))
    )

    fit: Fit = mixture
    if fitted.unreadable:
        fit = Unreadable(mixture, fitted.unreadable, dependence.difficulty)
        findings.append(rules.about_unreadable(fitted.unreadable.share))
    elif are_independent:
        risk = float(mixture.mean_of(mixture.target.risk).value)
        findings += rules.about_disagreement(risk, risk + mixture.disagreement)

    moments_know_more = summary.n_rows > population.n_rows and not why_no_moments(summary)
    if request.method != "auto" or (is_sound and moments_know_more):
        moments = MomentRisk(summary, population)
        fit, about_moments = _with_moments(mixture, moments, request.method, rng)
        findings += about_moments

    caveats = tuple(rules.without_labels(fit, request.level, are_independent))
    findings += rules.about_risk(fit)
    return Judgement(fit, findings, dependence, caveats=caveats)


def _with_moments(
    mixture: ThreeView, moments: MomentRisk, method: str, rng: Generator
) -> tuple[Fit, list[Finding]]:
    """Takes the risk from every row's moments, if the method says so or if it is more precise."""
    is_automatic = method == "auto"
    if is_automatic and moments.saturated:
        remedies = () if moments.piloted else ("pilot",)
        return mixture, [Finding("saturated_moments", "note", remedies=remedies)]
    fit, converged = moments.fit(mixture, method, rng) or (None, False)
    if fit is None or (is_automatic and not converged):
        return mixture, [Finding("unstable_moments", "note" if is_automatic else "unreliable")]

    by_mixture = mixture.mean_of(mixture.target.risk)
    by_moments = fit.mean_of(mixture.target.risk)
    are_apart = rules.are_apart(by_mixture, by_moments)
    findings: list[Finding] = []
    if are_apart and not mixture.disagreement:
        findings += rules.about_disagreement(float(by_mixture.value), by_moments.value)
    if not converged:
        findings.append(Finding("moments_not_converged", "approximate", details={"method": method}))

    if not is_automatic:
        return fit, findings
    if are_apart:
        # The moments are the first to suffer from slight dependence, so the mixture's risk is kept,
        # with an interval that reaches theirs.
        error = max(by_mixture.error, abs(by_moments.value - by_mixture.value) / 2)
        risk = by_mixture._replace(error=error)
        return WithRisk(mixture, risk, mixture.name, mixture.sensitivity), findings
    if by_moments.error < NEAR_TIE * by_mixture.error:
        return fit, findings
    return mixture, findings


def _from_reference(
    population: Population,
    reference: ReferenceFit,
    refutations: list[Finding],
    labelled: Rows | None,
) -> Judgement:
    drift = reference.gauge(population.sample)
    fit = reference.ensemble.applied(population, drift)
    findings = [*map(_softened, refutations), rules.about_shift(fit, drift)]
    if labelled is not None:
        order = naming.by_labels(fit.predict(labelled).weights.values(), labelled.labels)
        fit = renamed(fit, order)
        findings += rules.about_renaming(fit.rows.schema, order)
    return Judgement(fit, findings, reference.dependence, drift.moved)


def _softened(finding: Finding) -> Finding:
    """What refutes an assumption only qualifies an estimate that no longer makes it."""
    if finding.severity != "unreliable":
        return finding
    return replace(finding, severity="approximate", remedies=())


def _left_after_labels(findings: list[Finding]) -> list[Finding]:
    return [_softened(finding) for finding in findings if finding.code not in ANSWERED_BY_LABELS]


def with_labels(blind: Judgement, labelled: Rows, reweigh: bool, sharpen: bool = True) -> Judgement:
    """Corrects a fit that was made without labels, on the rows that the labels cover.

    ``reweigh`` says that the labels are no random sample. With ``sharpen``, the blind fit also has
    a say in the values that are shown, unless the labels contradict it.
    """
    fit = blind.fit
    can_do_without = not isinstance(fit, WorkingModel)
    coverage = coverage_of(fit.rows, labelled)
    if not coverage.share:
        return _without(blind, rules.about_unused_labels(1, can_do_without))
    covered = fit.population if coverage.is_whole else fit.population.part(coverage(fit.rows))
    if are_of_one_outcome(fit, labelled, covered.n_seen):
        return _without(blind, rules.about_one_outcome(labelled, can_do_without))

    strata = representation(covered.sample, labelled)
    not_random = rules.about_sampling(strata, reweigh, can_do_without)
    if not_random and not_random.code == "labels_not_random":
        return _without(blind, not_random)
    if not_random:
        labelled = labelled.standing_for(strata.factors)
    if coverage.share < 1:
        working_model = recalibrated(WorkingModel(covered, fit.predictor), labelled)
        return _partly_corrected(blind, Corrected(working_model, labelled), coverage, not_random)
    return _wholly_corrected(blind, labelled, not_random, sharpen)


def _without(blind: Judgement, why: Finding) -> Judgement:
    return replace(blind, findings=[*blind.findings, why])


def _partly_corrected(
    blind: Judgement, corrected: Corrected, coverage: Coverage, not_random: Finding | None
) -> Judgement:
    """The blind fit's findings still hold for the other rows, unless those are very few."""
    is_trusted = verdict_of(blind.findings) != "unreliable"
    can_do_without = not isinstance(blind.fit, WorkingModel)
    fit = PartlyCorrected(blind.fit, corrected, coverage, is_trusted and can_do_without)
    findings = [rules.about_coverage(coverage.share, can_do_without), *filter(None, [not_random])]
    findings += rules.about_groups(corrected.weights)
    if _stands_alone(blind):
        findings += rules.about_covered_labels(fit)
    if 1 - coverage.share <= rules.MOST_UNCOVERED:
        blind = replace(blind, findings=_left_after_labels(blind.findings), caveats=())
    return replace(blind, fit=fit, findings=blind.findings + findings, coverage=coverage)


def _wholly_corrected(
    blind: Judgement, labelled: Rows, not_random: Finding | None, sharpen: bool
) -> Judgement:
    findings = [*_left_after_labels(blind.findings), *filter(None, [not_random])]
    working_model = recalibrated(blind.fit, labelled)
    fit = Corrected(working_model, labelled)
    if _stands_alone(blind):
        contradictions = list(rules.about_labels(blind.fit, fit))
        findings += contradictions
        if sharpen and not contradictions:
            fit = Corrected(working_model, labelled, sharper=_sharper_values(blind, fit))

    findings += rules.about_groups(fit.weights)
    if not not_random:
        severity: Severity = "note" if verdict_of(findings) == "reliable" else "approximate"
        findings.append(Finding("random_labels", severity, details={"labels": len(labelled)}))
    return replace(blind, fit=fit, findings=findings, caveats=(), coverage=Coverage())


def _stands_alone(blind: Judgement) -> bool:
    """Returns whether three views, or one model's reference, give a usable estimate unaided."""
    return bool(blind.caveats or blind.explained) and verdict_of(blind.findings) != "unreliable"


def _sharper_values(blind: Judgement, corrected: Fit) -> dict[Quantity, float]:
    """Three views' values are kept as they are, and one model's are pooled with the labels'."""
    values = {}
    for quantity in corrected.target.risk, corrected.target.headline_quantity:
        estimated = blind.fit.mean_of(quantity)
        measured = corrected.mean_of(quantity)
        values[quantity] = _pooled(estimated, measured) if blind.explained else estimated.value
    return values


def _pooled(a: Mean, b: Mean) -> float:
    """Returns the mean of two estimates, each weighted by one over its variance."""
    weights = np.square([b.error, a.error]) + 1e-300
    return float(np.average([a.value, b.value], weights=weights))


def with_plan(
    blind: Judgement, labelled: Rows, weights: LabelWeights, unlabelled: int
) -> Judgement:
    """Corrects a fit by a plan's labels.

    The working model's faults then only widen the intervals. So its findings are dropped, except
    that one model's become notes, because they tell what has changed.
    """
    fit = Corrected(recalibrated(blind.fit, labelled), labelled, weights)
    findings = [*rules.about_plan(len(labelled), unlabelled), *rules.about_groups(weights)]
    if blind.explained:
        about_shift = _left_after_labels(blind.findings)
        findings += [replace(finding, severity="note") for finding in about_shift]
    return replace(blind, fit=fit, findings=findings, caveats=(), coverage=Coverage())
