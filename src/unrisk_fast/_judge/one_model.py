"""The findings about one model's shift: what changed, whether it matters, what cannot be seen."""

from collections.abc import Iterable, Iterator

import numpy as np

from .._core.arrays import Array
from .._core.names import Names
from .._fit.reference.one_model import OneModel
from .._shift.baseline import UNUSED
from .._shift.bins import without
from .._targets.classes.scores import PRIOR, credit
from ..kernels._lazy import mean, sweep
from .columns import Change, change_in
from .findings import Finding, Severity

# Fewer rows on either side show only gross faults, and under a quarter of them show next to none.
ENOUGH_ROWS = 200
NAMED_COLUMNS = 5  # After drift, so many of the changed columns are described.
DESCRIBED_FAULTS = 10
# A column matters if repairing it changes this share of the predictions, or gains this much.
CHANGED_PREDICTIONS = 0.04
GAINED = 0.002
# A class's share is worth a sentence if it changes by this much, or by a third.
NOTICED_SHARE = 0.03
WORTH_REPAIRING = 0.005  # A smaller gain of accuracy is not offered.
LABELS = ("labels",)


def about_one_model(fit: OneModel) -> Iterator[Finding]:
    yield from about_shift(fit)
    schema = fit.rows.schema
    baseline = fit.baseline
    for code, rows in ("short_window", fit.rows), ("small_reference", baseline.rows):
        n_rows = rows.effective_rows
        if n_rows < ENOUGH_ROWS:
            severity: Severity = "approximate" if 4 * n_rows >= ENOUGH_ROWS else "unreliable"
            yield Finding(code, severity, details={"rows": n_rows, "needed": ENOUGH_ROWS})
    shares = np.bincount(baseline.strata, baseline.weights, len(schema.target.names))
    if absent := tuple(name for name, share in zip(schema.target.names, shares) if not share):
        yield Finding("unseen_classes", "approximate", classes=absent)
    if not schema.features:
        yield Finding("scores_alone", "approximate", remedies=("features",))
    elif len(baseline.columns) < len(schema.features):
        details = {"used": len(baseline.columns), "count": len(schema.features)}
        yield Finding("some_columns", "note", details=details)
    if fit.explanation.left_out:
        yield Finding("ids_and_times", "note", columns=names_of(fit, fit.explanation.left_out))
    if schema.features and baseline.unchecked:
        yield Finding("unchecked_columns", "note", columns=names_of(fit, baseline.unchecked))
    yield Finding("same_concept", "note", remedies=LABELS)


def names_of(fit: OneModel, columns: Iterable[int]) -> Names:
    """The model's outputs are compared as columns are, but have no name and are left out."""
    used = fit.baseline.columns
    return tuple(fit.rows.schema.features[used[j]] for j in columns if j < len(used))


def named_columns(fit: OneModel) -> list[int]:
    """Returns the columns that are broken or selected by; after drift, those that changed most."""
    explanation = fit.explanation
    if explanation.broken:
        return sorted(explanation.broken, key=lambda j: -explanation.broken[j])
    if explanation.kind != "other":
        return [j for j in explanation.weighting.by if j < len(fit.baseline.columns)]
    if explanation.same_inputs:
        return []
    sizes = _changes(fit)
    return [int(j) for j in np.argsort(-sizes)[:NAMED_COLUMNS] if sizes[j]]


def _changes(fit: OneModel) -> Array:
    return fit.explanation.weighting.misfit.columns * _inputs(fit)


def _inputs(fit: OneModel) -> Array:
    is_feature = np.arange(len(fit.explanation.plain.columns)) < len(fit.baseline.columns)
    return without(is_feature, fit.explanation.left_out)


def about_shift(fit: OneModel) -> Iterator[Finding]:
    """Yields the findings in the order in which a person would tell them."""
    explanation = fit.explanation
    kind = explanation.kind
    if kind == "none":
        yield Finding("no_shift", "note")
        return
    severity: Severity = "approximate" if kind in ("broken columns", "other") else "note"
    columns = named_columns(fit)
    names = names_of(fit, columns)
    if kind == "selection":
        yield Finding("selection" if names else "selection_by_score", "note", columns=names)
    if kind == "other":
        yield _about_drift(fit)

    effects = fit.repair.effects(fit.compared) if fit.repair else {}
    for j in columns[:DESCRIBED_FAULTS]:
        yield _about_column(fit, j, severity, effects.get(j))
    if len(columns) > DESCRIBED_FAULTS:
        yield Finding("more_broken_columns", severity, columns=names[DESCRIBED_FAULTS:])
    if explanation.broken:
        yield _about_the_rest(fit)

    if explanation.weighting.kind == "class mix":
        shares = fit.mean_of(PRIOR).value
        yield _about_shares(fit, "new_class_mix", severity, shares, fit.baseline.shares)
    if kind != "class mix":
        yield from _about_predictions(fit, severity)
    yield from _about_the_estimate(fit, names)


def _about_drift(fit: OneModel) -> Finding:
    n_columns = len(fit.baseline.columns)
    if fit.explanation.same_inputs or not n_columns:
        return Finding("scores_changed", "approximate")
    if n_changed := int(np.count_nonzero(_changes(fit))):
        return Finding("drift", "approximate", details={"changed": n_changed, "count": n_columns})
    if fit.explanation.plain.is_diffuse(_inputs(fit)):
        return Finding("diffuse_drift", "approximate")
    return Finding("relations_changed", "approximate")


def _about_the_rest(fit: OneModel) -> Finding:
    selected_by = fit.explanation.weighting.by
    code = "rest_selected" if selected_by else "rest_unchanged"
    if fit.explanation.drift:
        code = "rest_drifted"
    return Finding(code, "approximate", columns=names_of(fit, selected_by))


def _about_predictions(fit: OneModel, severity: Severity) -> Iterator[Finding]:
    now = sweep(mean(credit(fit.rows)))[0]
    before = sweep(mean(credit(fit.baseline.rows)))[0]
    finding = _about_shares(fit, "predictions_moved", severity, now, before)
    share = float(finding.details["share"])
    usual = float(finding.details["usual"])
    if abs(share - usual) > min(NOTICED_SHARE, max(share, usual) / 3):
        yield finding


def _about_the_estimate(fit: OneModel, names: Names) -> Iterator[Finding]:
    explanation = fit.explanation
    rivals = {rival.name for rival in fit.rivals}
    if rivals & {"world", "broken"}:
        yield Finding("broken_or_real", "approximate", columns=names, remedies=LABELS)
    if "runner-up" in rivals:
        yield Finding("mix_or_slice", "approximate", remedies=LABELS)
    if explanation.kind == "other" and not explanation.same_inputs:
        code = "slight_drift" if fit.chosen.name == "calibrated" else "unexplained_shift"
        yield Finding(code, "approximate", remedies=LABELS)
    if fit.gain > WORTH_REPAIRING and explanation.kind != "selection" and "runner-up" not in rivals:
        yield Finding("mendable", "note", details={"gain": fit.gain})


def _about_column(
    fit: OneModel, j: int, severity: Severity, effect: tuple[float, float] | None
) -> Finding:
    explanation = fit.explanation
    baseline = fit.baseline
    misfit = explanation.weighting.misfit if explanation.broken else explanation.plain
    columns = [j]
    if j in explanation.sources:
        change = Change("column_swapped", {})
        columns.append(explanation.sources[j])
    elif explanation.plain.columns[j] or misfit.columns[j] or not explanation.broken:
        before = baseline.table[baseline.typical, j]
        now = baseline.table_of(fit.compared)[:, j]
        change = change_in(before, now, fit.rows.features.knowing(baseline.rows.features))
    else:
        intact = without(_inputs(fit), explanation.broken)
        columns.append(int(np.argmax(intact * (misfit.rough_pairs[j] + 1e-12))))
        usual, correlation = misfit.correlations(*columns)
        change = Change(
            "column_unrelated", {"correlation": correlation, "usual_correlation": usual}
        )

    details = change.details
    if effect is not None:
        changed, gained = effect
        details |= {"effect": changed, "matters": changed > CHANGED_PREDICTIONS or gained > GAINED}
    elif explanation.kind == "other":
        # Each of many columns gives little, so the bar falls for a wide table.
        least = UNUSED * min(1, 4 / np.sqrt(len(baseline.columns)))
        details |= {"matters": bool(baseline.importances[j] > least)}
    return Finding(change.code, severity, details=details, columns=names_of(fit, columns))


def _about_shares(
    fit: OneModel, code: str, severity: Severity, now: Array, usual: Array
) -> Finding:
    """Describes the class that changed most or, of two classes, the positive one."""
    names = fit.target.names
    changes = np.abs(np.sqrt(now.clip(0)) - np.sqrt(usual))
    c = 1 if len(names) == 2 else int(changes.argmax())
    details = {"share": max(0.0, float(now[c])), "usual": float(usual[c])}
    if names == (0, 1):
        details["positive"] = True
    return Finding(code, severity, classes=(names[c],), details=details)
