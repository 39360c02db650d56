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
from .columns import change_in
from .findings import Finding, Severity

ENOUGH_ROWS = 200  # on either side: fewer show only gross faults; under a quarter, next to none
NAMED_COLUMNS = 5  # of those that changed, are described
MATTERS = 0.04, 0.002  # a column does if mending it changes so many predictions, or gains so much
NOTICED_SHARE = 0.03  # the change in a class's share, or a third of it, that is worth a sentence
WORTH_MENDING = 0.005  # of accuracy
LABELS = ("labels",)


def about_one_model(fit: OneModel) -> Iterator[Finding]:
    yield from about_shift(fit)
    schema, baseline = fit.rows.schema, fit.baseline
    for code, rows in ("short_window", fit.rows), ("small_reference", baseline.rows):
        if (n := rows.effective_rows) < ENOUGH_ROWS:
            severity: Severity = "approximate" if 4 * n >= ENOUGH_ROWS else "unreliable"
            yield Finding(code, severity, details={"rows": n, "needed": ENOUGH_ROWS})
    shares = np.bincount(baseline.strata, baseline.weights, schema.target.width)
    if absent := tuple(name for name, share in zip(schema.target.names, shares) if not share):
        yield Finding("unseen_classes", "approximate", classes=absent)
    if not schema.features:
        yield Finding("scores_alone", "approximate", remedies=("features",))
    elif len(baseline.columns) < len(schema.features):
        details = {"used": len(baseline.columns), "count": len(schema.features)}
        yield Finding("some_columns", "note", details=details)
    if left_out := fit.explanation.left_out:
        yield Finding("ids_and_times", "note", columns=names_of(fit, left_out))
    if schema.features and (alone := baseline.unchecked):
        yield Finding("unchecked_columns", "note", columns=names_of(fit, alone))
    yield Finding("same_concept", "note", remedies=LABELS)


def names_of(fit: OneModel, columns: Iterable[int]) -> Names:
    """The scores, which are compared as columns are, have no name."""
    used = fit.baseline.columns
    return tuple(fit.rows.schema.features[used[j]] for j in columns if j < len(used))


def named_columns(fit: OneModel) -> list[int]:
    """Those that are broken or selected by; after drift, the few that changed most."""
    found, d = fit.explanation, len(fit.baseline.columns)
    if found.kind != "other":
        selected_by = [j for j in found.weighting.by if j < d]
        return sorted(found.broken, key=lambda j: -found.broken[j]) or selected_by
    sizes = _changes(fit) * (not found.same_inputs)
    return [int(j) for j in np.argsort(-sizes)[:NAMED_COLUMNS] if sizes[j]]


def _changes(fit: OneModel) -> Array:
    return fit.explanation.weighting.misfit.columns * _inputs(fit)


def _inputs(fit: OneModel) -> Array:
    found = fit.explanation
    return without(np.arange(len(found.plain.columns)) < len(fit.baseline.columns), found.left_out)


def about_shift(fit: OneModel) -> Iterator[Finding]:
    """In the order in which a person would tell it."""
    found, columns = fit.explanation, named_columns(fit)
    severity: Severity = "approximate" if found.kind in ("broken columns", "other") else "note"
    names, weighting = names_of(fit, columns), found.weighting
    if found.kind == "none":
        yield Finding("no_shift", "note")
        return
    if found.kind == "selection":
        yield Finding("selection" if names else "selection_by_score", "note", columns=names)
    if found.kind == "other":
        yield _about_drift(fit)
    effects = fit.repair.effects(fit.compared) if fit.repair else {}
    for j in columns[: 2 * NAMED_COLUMNS]:
        yield _about_column(fit, j, severity, effects.get(j))
    if len(columns) > 2 * NAMED_COLUMNS:
        yield Finding("more_broken_columns", severity, columns=names[2 * NAMED_COLUMNS :])
    if found.broken:
        code = (
            "rest_drifted" if found.drift else "rest_selected" if weighting.by else "rest_unchanged"
        )
        yield Finding(code, severity, columns=names_of(fit, weighting.by))
    if weighting.kind == "class mix":
        yield _about_shares(
            fit, "new_class_mix", severity, fit.mean_of(PRIOR).value, fit.baseline.shares
        )
    if found.kind != "class mix":
        predicted = (sweep(mean(credit(x)))[0] for x in (fit.rows, fit.baseline.rows))
        finding = _about_shares(fit, "predictions_moved", severity, *predicted)
        share, usual = (float(finding.details[key]) for key in ("share", "usual"))
        if abs(share - usual) > min(NOTICED_SHARE, max(share, usual) / 3):
            yield finding
    yield from _about_the_estimate(fit, names)


def _about_drift(fit: OneModel) -> Finding:
    found, d = fit.explanation, len(fit.baseline.columns)
    if not found.same_inputs and (count := int(np.count_nonzero(_changes(fit)))):
        return Finding("drift", "approximate", details={"changed": count, "count": d})
    if found.same_inputs or not d:
        return Finding("scores_changed", "approximate")
    if found.plain.is_diffuse(_inputs(fit)):
        return Finding("diffuse_drift", "approximate")
    return Finding("relations_changed", "approximate")


def _about_the_estimate(fit: OneModel, names: Names) -> Iterator[Finding]:
    found, rivals = fit.explanation, {each.name for each in fit.rivals}
    if rivals & {"world", "broken"}:
        yield Finding("broken_or_real", "approximate", columns=names, remedies=LABELS)
    if "runner-up" in rivals:
        yield Finding("mix_or_slice", "approximate", remedies=LABELS)
    if found.kind == "other" and not found.same_inputs:
        code = "slight_drift" if fit.chosen.name == "calibrated" else "unexplained_shift"
        yield Finding(code, "approximate", remedies=LABELS)
    if fit.gain > WORTH_MENDING and found.kind != "selection" and "runner-up" not in rivals:
        yield Finding("mendable", "note", details={"gain": fit.gain})


def _about_column(
    fit: OneModel, j: int, severity: Severity, effect: tuple[float, float] | None
) -> Finding:
    found, baseline = fit.explanation, fit.baseline
    misfit, other = found.weighting.misfit if found.broken else found.plain, list[int]()
    details: dict[str, float | str]
    if j in found.sources:
        code, details, other = "column_swapped", {}, [found.sources[j]]
    elif found.plain.columns[j] or misfit.columns[j] or not found.broken:
        before, now = baseline.table[baseline.typical, j], baseline.table_of(fit.compared)[:, j]
        code, details = change_in(before, now, fit.rows.features.knowing(baseline.rows.features))
    else:
        intact = without(_inputs(fit), found.broken)
        other = [int(np.argmax(intact * (misfit.rough_pairs[j] + 1e-12)))]
        usual, correlation = misfit.correlations(j, *other)
        code, details = "column_unrelated", {"correlation": correlation, "usual_correlation": usual}
    if effect is not None:
        details |= {"effect": effect[0], "matters": any(np.greater(effect, MATTERS).tolist())}
    elif found.kind == "other":
        least = UNUSED * min(1, 4 / np.sqrt(len(baseline.columns)))  # each of many gives little
        details |= {"matters": bool(baseline.importances[j] > least)}
    return Finding(code, severity, details=details, columns=names_of(fit, [j, *other]))


def _about_shares(
    fit: OneModel, code: str, severity: Severity, now: Array, usual: Array
) -> Finding:
    """The class that changed most; of two, the second, which is the positive one."""
    c = 1 if len(now) == 2 else int(np.argmax(np.abs(np.sqrt(now.clip(0)) - np.sqrt(usual))))
    details = {"share": max(0.0, float(now[c])), "usual": float(usual[c])}
    details |= {"positive": True} if fit.rows.schema.target.names == (0, 1) else {}
    return Finding(code, severity, classes=(fit.rows.schema.target.names[c],), details=details)
