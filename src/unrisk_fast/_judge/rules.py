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
from .._fit.labels.estimator import LabelWeights
from .._fit.labels.partly import PartlyCorrected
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
from .._targets.classes.scores import PROBABILITY_FLOOR, classes_of
from .._targets.classes.tables import RARE_ROWS
from .._targets.values.errors import IS_ZERO
from .findings import Finding, Severity, TheModel, verdict_of
from .one_model import ENOUGH_ROWS

# With fewer rows for each class, the intervals' coverage falls. With under half, it fails.
ROWS_PER_CLASS = 50
# Two or three classes give fewer equations, and so need as many rows as four do.
LEAST_CLASSES = 4
# Rows repeat if under this share of their information is left. Rounded scores that agree by chance
# take less away.
DISTINCT_SHARE = 0.8

# On enough rows every difference is significant, so one must also be large enough to matter. For a
# risk that is a share of max(1, risk); for an accuracy or a rate of agreement, a share of the rows.
NEGLIGIBLE_RISK = 0.02
NEGLIGIBLE_SHARE = 0.01
# Two estimates of the risk disagree at so many standard errors. It is many, as neither is exact.
DISAGREEMENT_Z = 4
# Labels contradict an estimate at so many standard errors, which gives 0.3% false alarms.
CONTRADICTION_Z = 3
CONTRADICTION_CHANCE = 0.003
# The normal approximation is not to be trusted for an interval of the accuracy that is wider.
WIDEST_ACCURACY = 0.2
# Outlying rows do not matter if they move the risk by less than this share of its standard error.
OUTLYING_SHARE = 0.5

# Labelled rows are no random sample if scores such as theirs have a smaller chance than this.
NOT_RANDOM = 0.001
# Such labels can still be reweighted if the strata that they miss hold at most this share of rows.
MOST_UNCOVERED = 0.05
# With fewer labels, an interval rests more on its small-sample allowance than on the labels.
FEW_LABELS = 30
# Up to this share of a plan's rows may stay unlabelled without lowering the verdict.
FEW_UNLABELLED = 0.05

# Voters can be rated only if at least this share of the rows have three votes.
OVERLAP = 0.1
# Two voters are taken for copies if they disagree less than this share of what a usual pair does.
COPY_SHARE = 0.05
# A pair's agreement is near normal, and so can be tested, if both voted on so many rows.
PAIR_ROWS = 100
# This is the chance of a false alarm, over all the pairs of voters.
VOTER_ALARMS = 0.005

LABELS = ("labels",)
REFERENCE_OR_LABELS = ("reference", "labels")


def _sources(schema: Schema, positions: Iterable[int]) -> Names:
    names = (*schema.views, TheModel("model"))
    return tuple(names[position] for position in positions)


def _classes(schema: Schema, positions: Iterable[int]) -> Names:
    return tuple(schema.target.names[position] for position in positions)


def _rows_needed(n_classes: int) -> int:
    return ROWS_PER_CLASS * max(n_classes, LEAST_CLASSES)


def about_three_views(rows: Rows, diagnostics: Diagnostics) -> Iterator[Finding]:
    schema = rows.schema
    signal = diagnostics.signal
    of_weak_views = list(_about_weak_views(schema, signal)) if signal else []
    # On too few rows a sound view often shows no signal either, so the rows take the blame.
    is_short = rows.effective_rows < _rows_needed(rows.width)
    unproven = [each for each in of_weak_views if is_short and each.code == "uninformative_view"]
    yield from _about_row_count(rows, hides_signal=verdict_of(unproven) == "unreliable")
    if diagnostics.unanimous:
        yield Finding("unanimous_views", "approximate", remedies=LABELS)
    elif diagnostics.copies:
        yield Finding("duplicated_view", "unreliable", _sources(schema, diagnostics.copies[0]))
    if rows.width > MAX_DENSE_CLASSES:
        details = {"k": rows.width, "confusions": CONFUSIONS}
        yield Finding("many_classes", "approximate", details=details, remedies=LABELS)
    if diagnostics.only_class is not None:
        only_class = _classes(schema, [diagnostics.only_class])
        yield Finding("one_class", "approximate", classes=only_class, remedies=LABELS)

    dependence = diagnostics.dependence
    if dependence.pairs:
        severity: Severity = "approximate" if dependence.marginal else "unreliable"
        finding = _dependent("dependent_views", severity, schema, dependence)
        yield replace(finding, remedies=REFERENCE_OR_LABELS)
    elif not dependence.tested:
        yield Finding("independence_untested", "approximate", remedies=LABELS)

    yield from (each for each in of_weak_views if each not in unproven)
    if signal:
        yield from _about_weak_classes(schema, signal)
    if not diagnostics.converged:
        yield Finding("not_converged", "approximate")
    if diagnostics.unsure.size:
        unsure = _classes(schema, diagnostics.unsure)
        yield Finding("ambiguous_naming", "unreliable", classes=unsure, remedies=LABELS)
    yield from about_renaming(schema, diagnostics.renaming)


def _about_row_count(rows: Rows, hides_signal: bool) -> Iterator[Finding]:
    effective = rows.effective_rows
    counts = {"rows": len(rows), "effective": effective}
    if rows.groups is None and effective < DISTINCT_SHARE * effective_count(rows.mass):
        yield Finding("repeated_rows", "approximate", details=counts)
    needed = _rows_needed(rows.width)
    if effective < needed:
        is_grave = hides_signal or effective < needed / 2
        severity: Severity = "unreliable" if is_grave else "approximate"
        details = counts | {"k": rows.width, "needed": needed}
        yield Finding("too_few_rows", severity, details=details)


def _dependent(code: str, severity: Severity, schema: Schema, dependence: Dependence) -> Finding:
    pair = dependence.pairs[0]
    details = {"correlation": float(dependence.strength[pair]), "pairs": len(dependence.pairs)}
    return Finding(code, severity, _sources(schema, pair), details=details)


def _about_weak_views(schema: Schema, signal: Signal) -> Iterator[Finding]:
    """A weak view does no harm while three others are sound."""
    is_harmless = len(schema.views) - len(signal.weak) >= 3
    for view, confused in signal.weak.items():
        views = _sources(schema, [view])
        if confused:
            severity: Severity = "note" if is_harmless else "approximate"
            yield Finding("confused_classes", severity, views, _classes(schema, confused))
        else:
            code = "constant_view" if view in signal.constant else "uninformative_view"
            yield Finding(code, "note" if is_harmless else "unreliable", views)


def _about_weak_classes(schema: Schema, signal: Signal) -> Iterator[Finding]:
    n_classes = schema.target.width
    n_clear = signal.rank + 1
    rare = np.flatnonzero(signal.counts < RARE_ROWS)
    if rare.size and round(signal.counts.sum()) >= ROWS_PER_CLASS * n_classes:
        yield Finding("rare_classes", "approximate", classes=_classes(schema, rare))
    elif not signal.weak and n_clear < n_classes:
        faint = _classes(schema, np.argsort(signal.counts)[: n_classes - n_clear])
        details = {"clear": n_clear, "k": n_classes}
        yield Finding("faint_classes", "approximate", classes=faint, details=details)


def about_renaming(schema: Schema, order: Array) -> Iterator[Finding]:
    """The finding's classes come in pairs: the true one, and the one that it is scored as."""
    moved = np.flatnonzero(order != np.arange(len(order)))
    if moved.size:
        pairs = _classes(schema, np.column_stack([moved, order[moved]]).ravel())
        yield Finding("swapped_classes", "approximate", classes=pairs)


def are_apart(mixture: Mean, moments: Mean) -> bool:
    error = np.hypot(mixture.error, moments.error)
    return bool(abs(mixture.value - moments.value) > DISAGREEMENT_Z * error)


def about_disagreement(mixture: float, moments: float) -> Iterator[Finding]:
    """The mixture and the moments estimate the same risk if the views are independent."""
    if abs(moments - mixture) > NEGLIGIBLE_RISK * max(1, abs(mixture)):
        risks = {"mixture": mixture, "moments": moments}
        yield Finding("risks_disagree", "approximate", details=risks, remedies=REFERENCE_OR_LABELS)


def about_unreadable(share: float) -> Finding:
    return Finding("unreadable_rows", "approximate", details={"share": share}, remedies=LABELS)


def about_risk(fit: Fit) -> Iterator[Finding]:
    risk = fit.mean_of(fit.target.risk)
    can_be_negative = classes_of(fit.rows.schema).loss == "additive"
    if risk.value < -2 * risk.error and not can_be_negative:
        yield Finding("negative_risk", "unreliable", remedies=("reference",))


def without_labels(fit: Fit, level: float, are_independent: bool) -> Iterator[Finding]:
    """Yields what holds for as long as nothing but the three-view assumption supports the fit."""
    accuracy = fit.mean_of(fit.target.headline_quantity).interval(level)
    if are_independent and accuracy.high - accuracy.low > WIDEST_ACCURACY:
        yield Finding("weak_views", "approximate")
    gap = naming.gap_of(fit)
    code = "optimistic_naming" if gap >= 0 else "better_naming"
    yield Finding(code, "note", details={"lower_by": max(0, -gap)})
    if fit.sensitivity:
        yield Finding("sensitivity", "note", details=asdict(fit.sensitivity))


def about_input(schema: Schema) -> Iterator[Finding]:
    if "probabilities" in (schema.kind, schema.model_kind):
        yield Finding("probability_floor", "note", details={"floor": PROBABILITY_FLOOR})


def about_zeros(fit: Fit) -> Iterator[Finding]:
    if IS_ZERO in fit.reported and (share := float(fit.mean_of(IS_ZERO).value)) * fit.n_rows > 0.5:
        yield Finding("mape_without_zeros", "note", details={"share": min(1, share)})


def about_outliers(fit: Fit) -> Iterator[Finding]:
    outliers = fit.totals.outliers
    reach = float(fit.totals.reaches[fit.target.risk][0])
    # A class bounds a row's loss, but nothing bounds the error of a value so far from all others.
    matters = (
        not fit.target.has_classes or reach > OUTLYING_SHARE * fit.mean_of(fit.target.risk).error
    )
    if outliers.count and matters:
        views = _sources(fit.rows.schema, sorted(outliers.sources))
        # Positions within a sample would mean nothing to the user.
        rows = outliers.rows if fit.n_rows == fit.population.n_seen else ()
        details = {"count": outliers.count, "reach": reach, "rows": fit.n_rows}
        yield Finding("outlying_rows", "approximate", views, details=details, rows=rows)


def about_sample(fit: Fit, n_rows: int) -> Iterator[Finding]:
    """Yields a note if the figures rest on a sample of the ``n_rows``, and not on fewer labels."""
    target = fit.target
    if fit.n_rows < n_rows and fit.mean_of(target.headline_quantity).n_rows >= fit.n_rows:
        risk_has_all = fit.mean_of(target.risk).n_rows == n_rows
        code = "risk_alone_from_all_rows" if risk_has_all else "sampled_rows"
        details = {"sample": fit.n_rows, "rows": n_rows}
        yield Finding(code, "note", details=details, remedies=("second_pass", "sample_size"))


def against_three_views(reference: ReferenceFit) -> list[Finding]:
    """Returns why the reference shows that the three-view estimate is not to be used, if so."""
    rows = reference.rows
    if reference.dependence.pairs:
        return [_dependent("reference_dependent", "unreliable", rows.schema, reference.dependence)]
    if rows.width > MAX_DENSE_CLASSES:
        return []
    estimated, diagnostics = reference.blind_trial
    if verdict_of(about_three_views(rows, diagnostics)) == "unreliable":
        return []
    true = reference.accuracy.value
    if abs(estimated.value - true) > CONTRADICTION_Z * estimated.error + NEGLIGIBLE_SHARE:
        details = {"estimated": float(estimated.value), "true": true}
        return [Finding("reference_contradicts", "unreliable", details=details)]
    return []


def about_shift(fit: Shifted, drift: Drift) -> Finding:
    details = {"estimator": fit.chosen.name}
    if drift.calm:
        return Finding("class_mix", "approximate", details=details, remedies=LABELS)
    code = "views_moved" if drift.moved else "agreement_changed"
    return Finding(code, "approximate", drift.moved, details=details, remedies=LABELS)


def about_labels(blind: Fit, corrected: Fit) -> Iterator[Finding]:
    headline = blind.target.headline_quantity
    estimated = float(blind.mean_of(headline).value)
    measured = corrected.mean_of(headline)
    if abs(estimated - measured.value) > CONTRADICTION_Z * measured.error:
        details = {blind.target.headline.name: estimated}
        yield Finding("labels_contradict", "approximate", details=details)


def about_covered_labels(fit: PartlyCorrected) -> Iterator[Finding]:
    """Tests every figure of the covered rows. In a narrow range of scores the outcomes can change
    and leave the headline figure as it was, though they would not leave the other rows' so."""
    if fit.distances.max() > critical(CONTRADICTION_CHANCE / 2 / len(fit.distances)):
        estimated = float(fit.expected[fit.target.headline_quantity].value)
        details = {fit.target.headline.name: estimated}
        yield Finding("labels_contradict", "approximate", details=details)


def about_sampling(strata: Representation, reweigh: bool, can_do_without: bool) -> Finding | None:
    """Returns None for a random sample of labels, and otherwise says what is done with them."""
    if strata.chance > NOT_RANDOM and not reweigh:
        return None
    if strata.uncovered > MOST_UNCOVERED:
        return about_unused_labels(strata.uncovered, can_do_without)
    return Finding("labels_reweighted", "approximate")


def _lacking_labels(can_do_without: bool) -> Severity:
    return "approximate" if can_do_without else "unreliable"


def about_unused_labels(uncovered: float, can_do_without: bool) -> Finding:
    severity = _lacking_labels(can_do_without)
    return Finding("labels_not_random", severity, details={"share": uncovered})


def about_one_outcome(labelled: Rows, can_do_without: bool) -> Finding:
    severity = _lacking_labels(can_do_without)
    return Finding("labels_not_random", severity, details={"of_one_class": len(labelled)})


def about_coverage(share: float, can_do_without: bool) -> Finding:
    severity = _lacking_labels(can_do_without or 1 - share <= MOST_UNCOVERED)
    return Finding("labels_cover_part", severity, details={"share": share})


def far_too_few(rows: Rows, has_reference: bool) -> Finding | None:
    """Returns the finding that any fit to so few rows would end with, if there is one."""
    n_rows = len(rows)
    if has_reference or not rows.n_views:
        if n_rows >= ENOUGH_ROWS / 4:
            return None
        details = {"rows": n_rows, "needed": ENOUGH_ROWS}
        return Finding("short_window", "unreliable", details=details)

    needed = _rows_needed(rows.width)
    if n_rows >= needed / 2:
        return None
    details = {"rows": n_rows, "effective": n_rows, "k": rows.width, "needed": needed}
    return Finding("too_few_rows", "unreliable", details=details)


def about_plan(n_labelled: int, n_unlabelled: int) -> Iterator[Finding]:
    yield from _about_label_count(n_labelled)
    if n_unlabelled:
        n_planned = n_labelled + n_unlabelled
        severity: Severity = "note" if n_unlabelled <= FEW_UNLABELLED * n_planned else "approximate"
        details = {"count": n_unlabelled, "planned": n_planned}
        yield Finding("unlabelled_rows", severity, details=details)
    yield Finding("planned_labels", "note", details={"labels": n_labelled})


def about_groups(weights: LabelWeights) -> Iterator[Finding]:
    if weights.groups is not None and weights.n_units < FEW_LABELS:
        details = {"groups": weights.n_units, "needed": FEW_LABELS}
        yield Finding("few_labelled_groups", "approximate", details=details)


def about_ranking(n_labelled: int, chance_random: float) -> Iterator[Finding]:
    if chance_random < NOT_RANDOM:
        yield Finding("labels_unlike_rows", "unreliable")
    elif not n_labelled:
        yield Finding("agreement_alone", "unreliable")
    else:
        yield from _about_label_count(n_labelled)
        yield Finding("random_labels", "note", details={"labels": n_labelled})


def _about_label_count(n_labelled: int) -> Iterator[Finding]:
    if n_labelled < FEW_LABELS:
        details = {"labels": n_labelled, "needed": FEW_LABELS}
        yield Finding("few_labels", "approximate", details=details)


def about_voters(votes: Array, model: VoteModel, names: Names) -> Iterator[Finding]:
    """``votes`` is (rows, voters), and is negative where a voter abstained."""
    if np.mean((votes >= 0).sum(1) >= 3) < OVERLAP:
        yield Finding("few_shared_votes", "unreliable")
    elif refutation := _dependent_voters(votes, model, names):
        yield refutation
    else:
        yield Finding("voters_assumed_independent", "approximate")
        if not model.converged:
            yield Finding("voters_not_converged", "approximate")


def _dependent_voters(votes: Array, model: VoteModel, names: Names) -> Finding | None:
    agreement, excess, z_scores, shared_rows = excess_agreement(votes, model)
    testable = np.triu(shared_rows >= PAIR_ROWS, 1)
    if not testable.any():
        return None

    # Copies are sought first, because the fit takes them for the truth and blames the others.
    a, b = _largest_pair(agreement, testable)
    if 1 - agreement[a, b] < COPY_SHARE * np.median(1 - agreement[testable]):
        return Finding("duplicated_voter", "unreliable", (names[a], names[b]))

    a, b = _largest_pair(z_scores, testable)
    is_significant = z_scores[a, b] > critical(VOTER_ALARMS / testable.sum())
    if is_significant and excess[a, b] > NEGLIGIBLE_SHARE:
        details = {"excess": float(excess[a, b])}
        return Finding("voters_agree", "unreliable", (names[a], names[b]), details=details)
    return None


def _largest_pair(values: Array, among: Array) -> tuple[int, int]:
    return divmod(int(np.where(among, values, -np.inf).argmax()), len(values))


def against_certificate(
    findings: Sequence[Finding], risk: float, r0: float, gamma: float | None, needed: float | None
) -> list[Finding]:
    """Returns why Theorem 4.4 certifies nothing here. ``findings`` are those of the estimate."""
    objections = []
    if verdict_of(findings) == "unreliable":
        objections.append(Finding("risk_unknown", "unreliable"))
        objections += [finding for finding in findings if finding.severity != "note"]
    if any(finding.code == "better_naming" for finding in findings):
        objections.append(Finding("naming_open", "unreliable"))
    if risk > r0:
        objections.append(Finding("risk_above_r0", "unreliable", details={"risk": risk, "r0": r0}))
        if gamma and needed and needed < np.inf:
            details = {"dimensions": 1 / gamma, "needed": needed}
            objections.append(Finding("too_few_dimensions", "unreliable", details=details))
    return objections
