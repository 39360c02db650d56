"""One model's findings in words."""

from collections.abc import Hashable

from .._judge.findings import Finding

CHANGES = {
    "no_shift": "Nothing has changed since the reference, as far as these rows show.",
    "new_class_mix": "The class mix has changed: {share_text} of rows are of class {classes}, "
    "usually {usual_text}.",
    "selection": "The rows are a subset of the usual population, selected by {columns}.",
    "selection_by_score": "The rows are a subset of the usual population, selected by their "
    "scores.",
    "drift": "The inputs have drifted in {changed:,} of {count:,} columns.",
    "diffuse_drift": "Many columns have changed a little.",
    "relations_changed": "Each column looks as it did, but the correlations between them have "
    "changed.",
    "scores_changed": "The scores have changed, and no change of class mix or of a column that was "
    "passed explains it. Check the model's version, its other inputs, and how "
    "its scores are logged and joined to their rows.",
    "scores_detached": "At least {share_text} of the scores do not follow from their rows' inputs. "
    "Check how scores are joined to their rows, and whether every replica runs the same model.",
    "column_missing": "{column} is missing in {share_text} of rows, usually {usual_text}{matters}.",
    "column_new_values": "{column} has values that the reference lacks in {share_text} of rows, "
    "such as {value}{matters}.",
    "column_type": "{column} usually holds {usual}, but {share_text} of rows now hold values such "
    "as {value}{matters}.",
    "column_rescaled": "{column} is about {times} its usual size{matters}.",
    "column_offset": "{column} is about {by} than usual{matters}.",
    "column_value": "{column} is {value} in {share_text} of rows, usually {usual_text}{matters}.",
    "column_range": "{column} runs mostly from {low:.4g} to {high:.4g}, instead of "
    "{usual_low:.4g} to {usual_high:.4g}{matters}.",
    "column_unrelated": "{column} has its usual values, but they do not fit their rows, as after a "
    "bad join: its correlation with {other} is {correlation:.2f}, usually "
    "{usual_correlation:.2f}{matters}.",
    "column_disordered": "{column} usually changes slowly from row to row, and now jumps about, as "
    "after a bad join or added noise{matters}.",
    "column_swapped": "The values of {column} are now in {other}{matters}.",
    "more_broken_columns": "These are broken too: {columns}.",
    "rest_unchanged": "The other columns are as they were.",
    "rest_selected": "The other columns show a subset of the usual population.",
    "rest_drifted": "Other columns have drifted, but show no sign of a fault.",
    "predictions_moved": "{share_text} of rows are predicted {predicted}, usually {usual_text}.",
}
CAVEATS = {
    "broken_or_real": "The change in {columns} may be a fault or a true change in the world, so "
    "the interval covers both. Check the source of the data.",
    "mix_or_slice": "A new class mix and a subset of the usual population explain these rows about "
    "equally well, so the interval covers both.",
    "slight_drift": "The drift is slight, so the estimate assumes that the scores are as "
    "trustworthy as before. The interval is widened in case they are not.",
    "ordinary_drift": "The inputs have drifted, but no column shows a sign of a fault. The "
    "estimate assumes that this drift affects the model as earlier drift did.",
    "unexplained_shift": "No simple cause explains the change, so the estimate is a guess from how "
    "the rows now cluster, and its interval is wide.",
    "mendable": "Repairing the predictions with report.predict_proba should win back about "
    "{gain:.2g} of accuracy.",
    "short_window": "Too few rows: with {rows:,.0f}, only gross faults can be seen. Collect "
    "{needed:,} or more.",
    "small_reference": "The reference is small: with {rows:,.0f} rows, only gross faults can be "
    "seen. Give it at least {needed:,}.",
    "unseen_classes": "The reference has no rows of the classes {classes}, so the model's scores "
    "for them are taken at face value.",
    "scores_alone": "Only the scores were compared, so no broken input can be named. A fault that "
    "leaves the scores looking normal, or like a new class mix, is missed.",
    "some_columns": "Of the {count:,} columns, only the {used:,} that are most correlated with the "
    "scores are compared.",
    "unused_columns": "These columns have changed, but the model does not use them: {columns}.",
    "logged_outputs": "These columns can be computed from the scores, so they are treated as the "
    "model's outputs and not as its inputs: {columns}.",
    "reference_too_good": "The model is right on {accuracy:.1%} of the reference, though it "
    "expects {confidence:.1%}. If it was trained on those rows, every estimate is too high: use "
    "rows that it has not seen.",
    "unchecked_columns": "The model relies on {columns}, which the other columns cannot predict. "
    "So a bad join there would not be noticed.",
    "same_concept": "If the same inputs now have other outcomes, as after a new rule for the "
    "label, only labels can show it.",
}
_TO_SETTLE_IT = {"labels": "To settle it, pass {labels} for a few hundred random rows."}
SHIFT_ADVICE = {
    "unexplained_shift": {"labels": "Label a few hundred random rows, and pass {labels}."},
    "ordinary_drift": {"labels": "To check that, pass {labels} for some random rows."},
    "slight_drift": _TO_SETTLE_IT,
    "broken_or_real": _TO_SETTLE_IT,
    "mix_or_slice": _TO_SETTLE_IT,
    "scores_alone": {"features": "Give the reference and this call the model's {features}."},
}
LISTED_COLUMNS = 12
FRACTIONS = {
    2: "half",
    3: "a third of",
    4: "a quarter of",
    10: "a tenth of",
    100: "a hundredth of",
    1000: "a thousandth of",
}


def wording_of(finding: Finding) -> dict[str, str]:
    """Returns the parts of these sentences that are not plain details."""
    numbers = {key: value for key, value in finding.details.items() if not isinstance(value, str)}
    titles = [column_title(name) for name in finding.columns]
    parts = dict(zip(("column", "other"), titles))
    parts["columns"] = ", ".join(titles[:LISTED_COLUMNS])
    if len(titles) > LISTED_COLUMNS:
        parts["columns"] += f" and {len(titles) - LISTED_COLUMNS:,} more"
    for key in numbers.keys() & {"share", "usual"}:
        parts[f"{key}_text"] = percent(numbers[key])
    for key in numbers.keys() & {"gain", "mae"}:
        parts[f"{key}_text"] = _rounded(numbers[key])
    if offset := numbers.get("offset"):
        parts["by"] = f"{_rounded(abs(offset))} {'higher' if offset > 0 else 'lower'}"
    if factor := numbers.get("factor"):
        fractions = (text for n, text in FRACTIONS.items() if abs(factor * n - 1) < 0.06)
        parts["times"] = next(fractions, f"{_rounded(factor)} times")
    if finding.classes:
        name = finding.classes[0]
        parts["predicted"] = "positive" if numbers.get("positive") else f"to be {name!r}"
    parts["matters"] = _matters(numbers, finding.details.get("metric"))
    return parts


def _matters(numbers: dict[str, float], metric: object) -> str:
    if "matters" not in numbers:
        return ""
    if not numbers["matters"]:
        return ". That hardly matters to the model"
    if "effect" in numbers:
        changes = f". That changes about {percent(numbers['effect'])} of the predictions"
        if numbers["cost"] <= 0:
            return changes
        return f"{changes} and costs about {_rounded(numbers['cost'])} in {metric}"
    return ". The model relies on it"


def column_title(name: Hashable) -> str:
    return name if isinstance(name, str) and name.strip() else f"column {name!r}"


def percent(share: float) -> str:
    """Never writes 0% or 100% for a share that is not quite that."""
    from_an_end = min(share, 1 - share)
    if from_an_end <= 0 or from_an_end >= 0.01:
        return f"{share:.0%}"
    if from_an_end >= 1e-4:
        return f"{share:.1%}" if from_an_end >= 1e-3 else f"{share:.2%}"
    return "under 0.01%" if share < 0.5 else "over 99.99%"


def _rounded(number: float) -> str:
    return f"{float(f'{number:.2g}'):,.12g}"
