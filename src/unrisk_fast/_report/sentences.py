"""Every reason and note in words: what was found, and then what the user can do about it."""

from collections.abc import Iterable
from dataclasses import replace

from .._core.errors import option
from .._core.names import brief
from .._data.schema import VALUES, view_title
from .._judge.findings import Finding, TheModel
from .shift_sentences import CAVEATS, CHANGES, SHIFT_ADVICE, wording_of

MOST_SWAPS = 12  # A sentence names no more pairs of swapped classes.
_TO_CHECK_IT = {"labels": "To check it, pass {labels} for a few rows."}
_MORE_ROWS = {
    "second_pass sample_size": "To use them all, add {second_pass}.",
    "sample_size": "A larger {sample_size} narrows the intervals.",
}
_A_GUESS = (
    " So the estimate is a guess from how the rows now cluster, and its interval is wide. Check "
    "the views' inputs."
)
_LABELS_DIFFER = (
    "The labels differ from the estimate without them by more than their own sampling noise. That "
    "estimate was "
)
_TRUST_THEM = (
    " on the rows that they cover. Trust the labels, unless rows were chosen for labelling by "
    "their outcome."
)
STATEMENTS = {
    "repeated_rows": "Rows repeat: {rows:,} rows carry the information of {effective:,.0f}, and "
    "the intervals are widened to match. Remove duplicates if they come from logging.",
    "too_few_rows": "Too few rows: {effective:,.0f} for {k} classes. Collect at least {needed:,}.",
    "unanimous_views": "All views agree on every row. The estimate assumes that the model is "
    "perfect, but the views may be copies of one another.",
    "duplicated_view": "Duplicated view: {1} repeats {0}. Replace it with an independent one.",
    "many_classes": "With {k} classes, the full method would be too noisy. The estimate assumes "
    "that the views are independent, and that each class resembles at most {confusions} others. "
    "Neither is tested, and the intervals do not allow for that.",
    "one_class": "No two views are correlated, so the rows are taken to be all of class {classes}. "
    "If they are not, the views carry no information.",
    "dependent_views": "Dependent views: {0} and {1} are correlated within a class (by "
    "{correlation:.2f}){among}, which makes the estimate optimistic.",
    "unreadable_rows": "Unreadable rows: the views are unsure on the same rows, as if about "
    "{share:.0%} of the rows held no information. The estimate counts those as random guesses.",
    "independence_untested": "The views' independence is assumed, because these votes are too few "
    "to test it.",
    "constant_view": "Uninformative view: {0} is constant. Repair or replace it.",
    "uninformative_view": "Uninformative view: the scores of {0} are unrelated to those of the "
    "other views. Repair or replace it.",
    "confused_classes": "Confused classes: {0} cannot tell {names[0]!r} from {names[1]!r}, so only "
    "the other views separate them. Improve that view, add another, or merge the two classes.",
    "rare_classes": "Absent or very rare classes: {classes}. Their own metrics mean little; use a "
    "longer window if they matter.",
    "faint_classes": "The views' agreement shows only {clear} of {k} classes clearly. The others, "
    "of which the rarest are {classes}, are assumed to be scored in the same way. More rows would "
    "help, with a sample large enough to hold them.",
    "not_converged": "The solver did not converge, which usually means that the views are weak. "
    "Add rows or a stronger view.",
    "ambiguous_naming": "Ambiguous matching: the scores do not settle which cluster of rows is "
    "{classes}.",
    "swapped_classes": "Swapped classes: the labels show that {swaps}. The figures count those "
    "rows as errors. Check the order of the classes in deployment.",
    "risks_disagree": "Two estimates of the risk disagree: {mixture:.3g} from the mixture and "
    "{moments:.3g} from the moments. The views may be slightly dependent, which would make both "
    "optimistic.",
    "negative_risk": "The moments imply a negative risk, shown as 0, so the views depend on each "
    "other.",
    "weak_views": "The views are too weak to give a precise accuracy from this many rows. Add "
    "rows.",
    "saturated_moments": "The scores are too extreme or too flat for the sketch's moments, so the "
    "risk comes from its sample alone.",
    "unstable_moments": "The moment equations have no stable solution, so the risk comes from the "
    "sample alone.",
    "moments_not_converged": 'The "{method}" solver did not converge. Use "auto", or add rows.',
    "optimistic_naming": "Without labels, the classes are named in the way that suits the model "
    "best. So this is the optimistic risk over permutations of the classes, and swapped classes "
    "would not be noticed.",
    "better_naming": "Renaming the classes would lower the risk by {lower_by:.3g}, through a swap "
    "or a constant bias in the scores. That more optimistic naming is not used.",
    "sensitivity": "A within-class correlation of {correlation} between the views, which may go "
    "undetected, would bias the risk by {risk:+.2g} and the accuracy by {accuracy:+.2g}.",
    "outlying_rows": "Outlying rows: {count:,} of {rows:,} have scores far beyond all others in "
    "{titles}{at}. Their classes are unknown and could move the risk by {reach:.2g}, which its "
    "interval allows for. Remove or clip them if they are totals or stand-ins for a missing value.",
    "sampled_rows": "The results come from a sample of {sample:,} of the {rows:,} rows.",
    "risk_alone_from_all_rows": "The risk comes from all {rows:,} rows, and the other metrics from "
    "a sample of {sample:,}.",
    "mape_without_zeros": "The MAPE leaves out the rows whose true value is 0, which are about "
    "{share_text} of all. The other metrics count them.",
    "probability_floor": "Probabilities under {floor:g} count as {floor:g}.",
    "reference_dependent": "On the reference, {0} and {1} make the same mistakes (correlation "
    "{correlation:.2f}), so their agreement does not show that they are right. The estimate uses "
    "the reference's labels instead.",
    "reference_contradicts": "On the reference, the views' agreement suggests an accuracy of "
    "{estimated:.3f}, but the labels show {true:.3f}. The estimate uses the reference's labels "
    "instead.",
    "class_mix": "Nothing but the class mix has changed since the reference, and the estimate "
    "allows for that. It assumes that the rows of each class look as they did.",
    "views_moved": "The scores of {titles} have changed since the reference, by more than a new "
    "class mix explains." + _A_GUESS,
    "agreement_changed": "Each view's scores look as before, but they no longer agree as they did, "
    "as after a bad join." + _A_GUESS,
    "labels_contradict": _LABELS_DIFFER + "an accuracy of {accuracy:.3f}" + _TRUST_THEM,
    "random_labels": "The intervals come from {labels:,} labels. They assume only that the "
    "labelled rows are a random sample.",
    "labels_reweighted": "The labelled rows are not a random sample, so they are reweighted to "
    "match the scores of all the rows. That corrects a choice by score, but not a choice by "
    "outcome, such as labelling only complaints. Label some random rows to be sure.",
    "labels_not_random": "The labels are not used, because they are not a random sample: "
    "{share:.0%} of the rows have scores unlike any labelled row's. Label some random rows.",
    "labels_cover_part": "The labels cover the scores of only {share:.0%} of the rows. They are "
    "used for those, and the rest is estimated without them. Label some random rows to check it.",
    "labels_unlike_rows": "The labelled rows are not a random sample, because the models' "
    "predictions on them differ from those on the rest. The results may be far off. Label some "
    "random rows, or make a plan.",
    "planned_labels": "The intervals come from {labels:,} planned labels, and hold even if the "
    "model's confidence is wrong.",
    "unlabelled_rows": "The plan has no label for {count:,} of its {planned:,} rows. They are "
    "assumed to be like similar labelled rows, which flatters the model if they were skipped for "
    "being hard.",
    "few_labels": "Few labels: with {labels:,}, the intervals are rough. Label {needed:,} or more.",
    "few_labelled_groups": "Few groups have labels: with {groups:,}, the intervals are rough. "
    "Label {needed:,} groups or more.",
    "agreement_alone": "Without labels, this only shows which models agree with the others. Models "
    "that share their errors then look good, and the best may rank last. Label 50 to 100 rows, "
    "preferably chosen by a plan.",
    "few_shared_votes": "Few rows have three votes, and two votes cannot show which voter is "
    "wrong.",
    "duplicated_voter": "Voters {views_and} nearly always agree, like copies, so both may look "
    "better than they are. Leave one out, or label some random rows.",
    "voters_agree": "Voters {views_and} agree {excess:.1%} more often than independent voters "
    "would, so the accuracies are optimistic, and may be out of order. Label some random rows.",
    "voters_assumed_independent": "The voters' errors are assumed to be independent. Votes cannot "
    "show errors that all the voters share, as models with one training set do. Such errors make "
    "the accuracies optimistic.",
    "voters_not_converged": "The fit did not converge; add rows or better voters.",
    "seed_not_estimable": "The seed model is kept: its risk cannot be estimated.",
    "adapted_not_estimable": "The seed model is kept: the new one cannot be checked.",
    "no_gain": "The seed model is kept: the held-out risk did not clearly fall (from {before:.3g} "
    "to {after:.3g}). More rows, or another radius, may help.",
    "adapt_not_converged": "The solver stopped before it converged; try a smaller radius.",
    "risk_unknown": "The risk estimate is unreliable.",
    "naming_open": "Another naming of the classes has a lower risk; settle it with labels.",
    "risk_above_r0": "The risk may be as high as {risk:.3g}, which is above r0 = {r0:.3g}.",
    "too_few_dimensions": "Theorem 4.4 certifies nothing at this size: the features have "
    '{dimensions:.3g} effective dimensions, and it needs {needed:.2g}. Use method="simulate".',
}
# Advice is looked up by the finding's code, and then by the remedies that are open.
ADVICE = {
    "unanimous_views": _TO_CHECK_IT,
    "views_moved": _TO_CHECK_IT,
    "agreement_changed": _TO_CHECK_IT,
    "one_class": _TO_CHECK_IT,
    "unreadable_rows": {"labels": "Check with {labels}."},
    "sampled_rows": _MORE_ROWS,
    "risk_alone_from_all_rows": _MORE_ROWS,
    "many_classes": {"labels": "Pass {labels} for an interval that holds."},
    "ambiguous_naming": {"labels": "Pass a few {labels} of each class."},
    "negative_risk": {"reference": "A labelled {reference} is needed."},
    "saturated_moments": {
        "pilot": "If one class's score has a large bias, give the sketch {pilot} rows."
    },
    "dependent_views": {
        "reference labels": "A labelled {reference} is needed, or {labels} for a few rows.",
        "reference": "A labelled {reference} is needed.",
        "labels": "Pass {labels} for a few rows.",
    },
    "risks_disagree": {
        "reference labels": "Check with a labelled {reference}, or with {labels}.",
        "reference": "Check with a labelled {reference}.",
        "labels": "Check with {labels}.",
    },
    "independence_untested": {
        "labels": "Pass scores instead of votes, a fourth view, or {labels}.",
        "": "Pass scores instead of votes, or a fourth view.",
    },
}


OF_ONE_CLASS = (
    "The labels are not used: all {of_one_class:,} are of one class, so the rows were chosen by "
    "their outcome. If the rows without a label are of another class, label them so."
)
# A regression has these in place of the statements that speak of classes.
OF_VALUES = {
    "outlying_rows": "Outlying rows: {count:,} of {rows:,} have predictions far beyond all "
    "others{at}. Their errors are unknown, and may outweigh all the rest. Remove or clip them if "
    "they are totals or stand-ins for a missing value.",
    "labels_contradict": _LABELS_DIFFER + "an MAE of {mae_text}" + _TRUST_THEM,
    "planned_labels": "The intervals come from {labels:,} planned labels, and hold even if the "
    "plan's guess of the model's errors was wrong.",
    "mendable": "Repairing the predictions with report.predict should lower the MAE by about "
    "{gain_text}.",
    "scores_alone": "Only the predictions were compared, so no broken input can be named. A fault "
    "that leaves the predictions looking normal is missed.",
    "scores_changed": "The predictions have changed, and no column that was passed explains it. "
    "Check the model's version, its other inputs, and how its predictions are logged and joined to "
    "their rows.",
}


def worded_for(kind: str, findings: Iterable[Finding]) -> list[Finding]:
    """Marks those of a regression's findings that have a statement of their own."""
    return [
        replace(finding, details={**finding.details, "kind": kind})
        if kind == VALUES and finding.code in OF_VALUES
        else finding
        for finding in findings
    ]


def sentence(finding: Finding) -> str:
    return f"{_statement(finding)} {_advice(finding)}".rstrip()


def reasons_of(findings: Iterable[Finding]) -> tuple[str, ...]:
    return tuple(sentence(finding) for finding in findings if finding.severity != "note")


def notes_of(findings: Iterable[Finding]) -> tuple[str, ...]:
    return tuple(sentence(finding) for finding in findings if finding.severity == "note")


def _statement(finding: Finding) -> str:
    """Fills in the template. Its numbered fields are the titles of the finding's views."""
    titles = [name if isinstance(name, TheModel) else view_title(name) for name in finding.views]
    n_pairs = finding.details.get("pairs", 1)
    template = (STATEMENTS | CHANGES | CAVEATS)[finding.code]
    if finding.details.get("kind") == VALUES:
        template = OF_VALUES[finding.code]
    if "of_one_class" in finding.details:
        template = OF_ONE_CLASS
    statement = template.format(
        *titles,
        **{**finding.details, **wording_of(finding)},
        views=brief(finding.views),
        views_and=" and ".join(map(repr, finding.views)),
        classes=brief(finding.classes),
        names=finding.classes,
        swaps=_swaps(finding),
        titles=", ".join(titles),
        at=_places(finding),
        among="" if n_pairs == 1 else f", one of {n_pairs} such pairs",
    )
    # A column's own name keeps its case, but "column 3" takes a capital at the start.
    if statement.startswith("column "):
        return statement[0].upper() + statement[1:]
    return statement


def _advice(finding: Finding) -> str:
    """Spells each remedy as the running front end does: as an argument, or as a flag."""
    by_remedies = (ADVICE | SHIFT_ADVICE).get(finding.code, {})
    template = by_remedies.get(" ".join(finding.remedies), "")
    return template.format(**{remedy: option(remedy) for remedy in finding.remedies})


def _swaps(finding: Finding) -> str:
    pairs = list(zip(finding.classes[::2], finding.classes[1::2]))
    return "; ".join(f"{true!r} is scored as {scored!r}" for true, scored in pairs[:MOST_SWAPS])


def _places(finding: Finding) -> str:
    if not finding.rows:
        return ""
    if finding.rows == (int(finding.details["rows"]) - 1,):
        return ", and it is the last row"
    others = " and others" if int(finding.details["count"]) > len(finding.rows) else ""
    return f" (row {', '.join(map(str, finding.rows))}{others}, counting from 0)"
