"""Every rule that turns a fit's numbers into a finding, and so into the verdict."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace

import numpy as np

from .._core.arrays import Array
from .._core.names import Names
from .._core.numerics import critical, effective_count
from .._data.estimate import Mean
from .._data.rows import Rows
from .._data.schema import Schema
from .._fit.base import Fit
from .._fit.labels.representative import Representation
from .._fit.reference.class_mix import Drift
from .._fit.reference.fitted import ReferenceFit
from .._fit.reference.shifted import Shifted
from .._fit.views import naming
from .._fit.views.canonical import Signal
from .._fit.views.dependence import Dependence
from .._fit.views.expansion import MAX_DENSE_CLASSES
from .._fit.views.fitting import CONFUSIONS
from .._fit.views.unlabelled import Diagnostics
from .._fit.votes import VoteModel, excess_agreement
from .._targets.classes.scores import ACCURACY, PROBABILITY_FLOOR, RISK, classes_of
from .._targets.classes.tables import RARE_ROWS
from .findings import Finding, Severity, TheModel, verdict_of
from .one_model import ENOUGH_ROWS

ROWS_PER_CLASS = 50  # under this many the intervals' coverage falls; under half, it fails
LEAST_CLASSES = 4  # two or three classes need as many rows as four: they give fewer equations
DISTINCT_SHARE = 0.8  # of the rows' information; chance repeats of rounded scores take less
NEGLIGIBLE_RISK = 0.02  # of max(1, risk), as on enough rows every difference is significant
NEGLIGIBLE_SHARE = 0.01  # the same, for an accuracy or a rate of agreement
DISAGREEMENT_Z = 4  # standard errors between two estimates of the risk; neither error is exact
CONTRADICTION_Z = 3  # standard errors between an accuracy and the labels: 0.3% false alarms
WIDEST_ACCURACY = 0.2  # past this an interval's normal approximation is not to be trusted
OUTLYING_SHARE = 0.5  # of the risk's standard error: outlying rows that weigh less do not matter
OVERLAP = 0.1  # of the rows must have three votes
COPY_SHARE = 0.05  # of a usual pair's disagreement: two voters with less are taken for copies
PAIR_ROWS = 100  # on which both voted, for a pair's agreement to be near normal
VOTER_ALARMS = 0.005  # the chance of a false alarm, over all pairs of voters
NOT_RANDOM = 0.001  # the chance of such scores, under which labelled rows are no random sample
MOST_UNCOVERED = 0.05  # of the rows may lie in strata that such labels miss
FEW_LABELS = 30  # with fewer, an interval rests more on its allowances than on the labels
FEW_UNLABELLED = 0.05  # of a plan's rows
HELP = ("reference", "labels")


def _sources(schema: Schema, *positions: int) -> Names:
    return tuple((*schema.views, TheModel("model"))[v] for v in positions)


def _classes(schema: Schema, positions: Iterable[int]) -> Names:
    return tuple(schema.target.names[c] for c in positions)


def about_three_views(rows: Rows, found: Diagnostics) -> Iterator[Finding]:
    schema, k, effective_rows = rows.schema, rows.width, rows.effective_rows
    counts = {"rows": len(rows), "effective": effective_rows}
    if effective_rows < DISTINCT_SHARE * effective_count(rows.mass):
        yield Finding("repeated_rows", "approximate", details=counts)
    if effective_rows < (needed := ROWS_PER_CLASS * max(k, LEAST_CLASSES)):
        severity: Severity = "unreliable" if effective_rows < needed / 2 else "approximate"
        yield Finding("too_few_rows", severity, details=counts | {"k": k, "needed": needed})
    if found.unanimous:
        yield Finding("unanimous_views", "approximate", remedies=("labels",))
    elif found.copies:
        yield Finding("duplicated_view", "unreliable", _sources(schema, *found.copies[0]))
    if k > MAX_DENSE_CLASSES:
        details = {"k": k, "confusions": CONFUSIONS}
        yield Finding("many_classes", "approximate", details=details, remedies=("labels",))
    if found.only_class is not None:
        name = _classes(schema, [found.only_class])
        yield Finding("one_class", "approximate", classes=name, remedies=("labels",))
    if found.dependence.pairs:
        severity = "approximate" if found.dependence.marginal else "unreliable"
        finding = _dependent("dependent_views", severity, rows, found.dependence)
        yield replace(finding, remedies=HELP)
    elif not found.dependence.tested:
        yield Finding("independence_untested", "approximate", remedies=("labels",))
    if found.signal:
        yield from _about_signal(schema, found.signal)
    if not found.converged:
        yield Finding("not_converged", "approximate")
    if found.unsure.size:
        unsure = _classes(schema, found.unsure)
        yield Finding("ambiguous_naming", "unreliable", classes=unsure, remedies=("labels",))
    yield from about_renaming(schema, found.renaming)


def _dependent(code: str, severity: Severity, rows: Rows, found: Dependence) -> Finding:
    details = {"correlation": float(found.strength[found.pairs[0]]), "pairs": len(found.pairs)}
    return Finding(code, severity, _sources(rows.schema, *found.pairs[0]), details=details)


def _about_signal(schema: Schema, signal: Signal) -> Iterator[Finding]:
    spare, k = len(schema.views) - len(signal.weak) >= 3, schema.target.width
    for v, confused in signal.weak.items():
        if confused:
            views, classes = _sources(schema, v), _classes(schema, confused)
            yield Finding("confused_classes", "note" if spare else "approximate", views, classes)
        else:
            code = "constant_view" if v in signal.constant else "uninformative_view"
            yield Finding(code, "note" if spare else "unreliable", _sources(schema, v))
    rare = np.flatnonzero(signal.counts < RARE_ROWS)
    if rare.size and round(signal.counts.sum()) >= ROWS_PER_CLASS * k:
        yield Finding("rare_classes", "approximate", classes=_classes(schema, rare))
    elif not signal.weak and (clear := signal.rank + 1) < k:
        faint = _classes(schema, np.argsort(signal.counts)[: k - clear])
        yield Finding("faint_classes", "approximate", (), faint, {"clear": clear, "k": k})


def about_renaming(schema: Schema, order: Array) -> Iterator[Finding]:
    """The classes come in pairs: the true one, and the one that it is scored as."""
    if (moved := np.flatnonzero(order != np.arange(len(order)))).size:
        pairs = _classes(schema, np.c_[moved, order[moved]].ravel())
        yield Finding("swapped_classes", "approximate", classes=pairs)


def are_apart(mixture: Mean, moments: Mean) -> bool:
    error = np.hypot(mixture.error, moments.error)
    return bool(abs(mixture.value - moments.value) > DISAGREEMENT_Z * error)


def about_disagreement(mixture: float, moments: float) -> Iterator[Finding]:
    """Both estimate one risk if the views are independent."""
    if abs(moments - mixture) > NEGLIGIBLE_RISK * max(1, abs(mixture)):
        details = {"mixture": mixture, "moments": moments}
        yield Finding("risks_disagree", "approximate", details=details, remedies=HELP)


def about_unreadable(share: float) -> Finding:
    return Finding("unreadable_rows", "approximate", details={"share": share}, remedies=("labels",))


def about_risk(fit: Fit) -> Iterator[Finding]:
    if (
        fit.mean_of(RISK).value < -2 * fit.mean_of(RISK).error
        and classes_of(fit.rows.schema).loss != "additive"
    ):
        yield Finding("negative_risk", "unreliable", remedies=("reference",))


def without_labels(fit: Fit, level: float, independent: bool) -> Iterator[Finding]:
    """What holds for as long as nothing but the three-view assumption supports the fit."""
    accuracy, gap = fit.mean_of(ACCURACY).interval(level), naming.gap_of(fit)
    if independent and accuracy.high - accuracy.low > WIDEST_ACCURACY:
        yield Finding("weak_views", "approximate")
    code = "optimistic_naming" if gap >= 0 else "better_naming"
    yield Finding(code, "note", details={"lower_by": max(0, -gap)})
    if fit.sensitivity:
        yield Finding("sensitivity", "note", details=asdict(fit.sensitivity))


def about_input(schema: Schema) -> Iterator[Finding]:
    if "probabilities" in (schema.kind, schema.model_kind):
        yield Finding("probability_floor", "note", details={"floor": PROBABILITY_FLOOR})


def about_outliers(fit: Fit) -> Iterator[Finding]:
    found, reach = fit.totals.outliers, float(fit.totals.reaches[RISK][0])
    population = fit.population
    if found.count and reach > OUTLYING_SHARE * fit.mean_of(RISK).error:
        views = _sources(fit.rows.schema, *sorted(found.sources))
        rows = found.rows if population.n_rows == population.n_seen else ()
        details = {"count": found.count, "reach": reach, "rows": population.n_rows}
        yield Finding("outlying_rows", "approximate", views, details=details, rows=rows)


def about_sample(fit: Fit, n_rows: int) -> Iterator[Finding]:
    if (used := fit.population.n_rows) < n_rows and fit.mean_of(ACCURACY).n_rows >= used:
        code = "risk_alone_from_all_rows" if fit.mean_of(RISK).n_rows == n_rows else "sampled_rows"
        remedies = ("second_pass", "sample_size")
        yield Finding(code, "note", details={"sample": used, "rows": n_rows}, remedies=remedies)


def against_three_views(reference: ReferenceFit) -> list[Finding]:
    """Why the reference shows that the three-view estimate is not to be used, if it does."""
    rows, true = reference.rows, reference.accuracy.value
    if reference.dependence.pairs:
        return [_dependent("reference_dependent", "unreliable", rows, reference.dependence)]
    if rows.width > MAX_DENSE_CLASSES:
        return []
    blind, diagnostics = reference.blind_trial
    usable = verdict_of(about_three_views(rows, diagnostics)) != "unreliable"
    if usable and abs(blind.value - true) > CONTRADICTION_Z * blind.error + NEGLIGIBLE_SHARE:
        details = {"estimated": float(blind.value), "true": true}
        return [Finding("reference_contradicts", "unreliable", details=details)]
    return []


def about_shift(fit: Shifted, drift: Drift) -> Finding:
    moved = drift.moved
    code = "class_mix" if drift.calm else "views_moved" if moved else "agreement_changed"
    details = {"estimator": fit.chosen.name}
    return Finding(
        code, "approximate", () if drift.calm else moved, details=details, remedies=("labels",)
    )


def about_labels(guide: Fit, corrected: Fit) -> Iterator[Finding]:
    suggested = float(guide.mean_of(ACCURACY).value)
    if (
        abs(suggested - corrected.mean_of(ACCURACY).value)
        > CONTRADICTION_Z * corrected.mean_of(ACCURACY).error
    ):
        yield Finding("labels_contradict", "approximate", details={"accuracy": suggested})


def about_sampling(strata: Representation, reweigh: bool, can_do_without: bool) -> Finding | None:
    """For labels that are not a random sample."""
    if strata.chance > NOT_RANDOM and not reweigh:
        return None
    if strata.uncovered > MOST_UNCOVERED:
        severity: Severity = "approximate" if can_do_without else "unreliable"
        return Finding("labels_not_random", severity, details={"share": strata.uncovered})
    return Finding("labels_reweighted", "approximate")


def far_too_few(rows: Rows, has_reference: bool) -> Finding | None:
    k, n = rows.width, len(rows)
    if has_reference or not rows.n_views:
        details = {"rows": n, "needed": ENOUGH_ROWS}
        return (
            Finding("short_window", "unreliable", details=details) if 4 * n < ENOUGH_ROWS else None
        )
    details = {"rows": n, "effective": n, "k": k, "needed": ROWS_PER_CLASS * max(k, LEAST_CLASSES)}
    return (
        Finding("too_few_rows", "unreliable", details=details)
        if 2 * n < details["needed"]
        else None
    )


def about_plan(labelled: int, unlabelled: int) -> Iterator[Finding]:
    yield from _about_few(labelled)
    if unlabelled:
        severity: Severity = (
            "note" if unlabelled <= FEW_UNLABELLED * (labelled + unlabelled) else "approximate"
        )
        yield Finding(
            "unlabelled_rows",
            severity,
            details={"count": unlabelled, "planned": labelled + unlabelled},
        )
    yield Finding("planned_labels", "note", details={"labels": labelled})


def about_ranking(labelled: int, chance_random: float) -> Iterator[Finding]:
    if chance_random < NOT_RANDOM:
        yield Finding("labels_unlike_rows", "unreliable")
        return
    if not labelled:
        yield Finding("agreement_alone", "unreliable")
        return
    yield from _about_few(labelled)
    yield Finding("random_labels", "note", details={"labels": labelled})


def _about_few(labelled: int) -> Iterator[Finding]:
    if labelled < FEW_LABELS:
        yield Finding(
            "few_labels", "approximate", details={"labels": labelled, "needed": FEW_LABELS}
        )


def about_voters(votes: Array, model: VoteModel, names: Names) -> Iterator[Finding]:
    if np.mean((votes >= 0).sum(1) >= 3) < OVERLAP:
        yield Finding("few_shared_votes", "unreliable")
        return
    agreement, excess, z, shared = excess_agreement(votes, model)
    testable = np.triu(shared >= PAIR_ROWS, 1)
    # The fit takes two copies for the truth, and so finds the excess among the others.
    u, v = np.unravel_index(np.where(testable, agreement, -1).argmax(), z.shape)
    if testable.any() and 1 - agreement[u, v] < COPY_SHARE * np.median(1 - agreement[testable]):
        yield Finding("duplicated_voter", "unreliable", (names[u], names[v]))
        return
    u, v = np.unravel_index(np.where(testable, z, -np.inf).argmax(), z.shape)
    limit = critical(VOTER_ALARMS / max(1, testable.sum()))
    if testable[u, v] and z[u, v] > limit and excess[u, v] > NEGLIGIBLE_SHARE:
        details = {"excess": float(excess[u, v])}
        yield Finding("voters_agree", "unreliable", (names[u], names[v]), details=details)
        return
    yield Finding("voters_assumed_independent", "approximate")
    if not model.converged:
        yield Finding("voters_not_converged", "approximate")


def against_certificate(
    estimate: Sequence[Finding], risk: float, r0: float, gamma: float | None, needed: float | None
) -> list[Finding]:
    found = [Finding("naming_open", "unreliable") for x in estimate if x.code == "better_naming"]
    if verdict_of(estimate) == "unreliable":
        reasons = [each for each in estimate if each.severity != "note"]
        found = [Finding("risk_unknown", "unreliable"), *reasons, *found]
    if risk > r0:
        found.append(Finding("risk_above_r0", "unreliable", details={"risk": risk, "r0": r0}))
    if risk > r0 and gamma and needed and needed < np.inf:
        details = {"dimensions": 1 / gamma, "needed": needed}
        found.append(Finding("too_few_dimensions", "unreliable", details=details))
    return found
