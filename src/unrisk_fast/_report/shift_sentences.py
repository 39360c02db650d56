"""One model's findings in words."""

from collections.abc import Hashable

from .._judge.findings import Finding

CHANGES = {
    "no_shift": "Nothing has changed since the reference, as far as these rows show.",
    "new_class_mix": "The class mix has changed: {share_text} of rows are of class {classes}, "
    "usually {usual_text}.",
    "selection": "The rows are a slice of the usual population, chosen by {columns}.",
    "selection_by_score": "The rows are a slice of the usual population, chosen by score.",
    "drift": "Columns that have changed: {changed:,} of {count:,}.",
    "diffuse_drift": "Many columns have changed a little.",
    "relations_changed": "Each column looks as it did, but they go together differently.",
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
    "column_range": "{column} runs mostly from {low:.4g} to {high:.4g}, usually from "
    "{usual_low:.4g} to {usual_high:.4g}{matters}.",
    "column_unrelated": "{column} has its usual values, but they do not fit their rows, as after a "
    "bad join: its correlation with {other} is {correlation:.2f}, usually "
    "{usual_correlation:.2f}{matters}.",
    "column_disordered": "{column} usually changes slowly from row to row, and now jumps about, as "
    "after a bad join or added noise{matters}.",
    "column_swapped": "The values of {column} are now in {other}{matters}.",
    "more_broken_columns": "These are broken too: {columns}.",
    "rest_unchanged": "The other columns are as they were.",
    "rest_selected": "The other columns are those of a slice of the usual population.",
    "rest_drifted": "Other columns have drifted, which is no fault.",
    "predictions_moved": "{share_text} of rows are predicted {predicted}, usually {usual_text}.",
}
CAVEATS = {
    "broken_or_real": "The other columns say too little about {columns} to tell a fault from a "
    "true change in the world, so the interval spans both. Check where it comes from.",
    "mix_or_slice": "A new class mix and a slice of the usual population fit these rows about as "
    "well, so the interval spans both.",
    "slight_drift": "The change is slight, so the reference's calibration is kept, with a wider "
    "interval.",
    "ordinary_drift": "No column shows the signature of a fault. The estimate allows for the drift "
    "as far as the reference's own seasons suggest.",
    "unexplained_shift": "No simple cause fits, so the estimate is a guess from how the rows now "
    "group, and the interval is wide.",
    "mendable": "The report's predict_proba should win back about {gain:.2g} of accuracy.",
    "short_window": "Too few rows: {rows:,.0f} show only gross faults. Collect {needed:,} or more.",
    "small_reference": "The reference is small: {rows:,.0f} rows show only gross faults. Give it "
    "at least {needed:,}.",
    "unseen_classes": "The reference has no rows of the classes {classes}, so their figures rest "
    "on the model's own word.",
    "scores_alone": "Scores alone cannot show which input changed, nor a fault that leaves them "
    "looking as usual, as a bad join often does, or like a new class mix.",
    "some_columns": "Of the {count:,} columns, the {used:,} that move most with the scores are "
    "compared.",
    "unused_columns": "These columns have changed, but the model does not use them: {columns}.",
    "logged_outputs": "These columns follow from the scores, so they are not taken for inputs: "
    "{columns}.",
    "reference_too_good": "The model is right on {accuracy:.1%} of the reference, though it "
    "expects {confidence:.1%}. If it was trained on those rows, every estimate is too high: use "
    "rows that it has not seen.",
    "unchecked_columns": "The model leans on {columns}, of which the other columns say next to "
    "nothing: a bad join there would not show.",
    "same_concept": "A change in what the same inputs mean, such as a new rule for the label, "
    "cannot be seen without labels.",
}
SHIFT_ADVICE = {
    "unexplained_shift": {"labels": "Label a few hundred random rows, and pass {labels}."},
    "ordinary_drift": {"labels": "Late {labels} for some windows would correct later ones too."},
    "slight_drift": {"labels": "A few hundred {labels} would tell."},
    "broken_or_real": {"labels": "A few hundred {labels} would tell."},
    "mix_or_slice": {"labels": "A few hundred {labels} would tell."},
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
        return ", which hardly matters to the model"
    if "effect" in numbers:
        changes = f", which changes about {percent(numbers['effect'])} of the predictions"
        if numbers["cost"] <= 0:
            return changes
        return f"{changes} and costs about {_rounded(numbers['cost'])} in {metric}"
    return ", and the model leans on it"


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
