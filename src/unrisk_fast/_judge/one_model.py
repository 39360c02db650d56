"""The findings about one model's shift: what changed, whether it matters, what cannot be seen."""

from collections.abc import Iterable, Iterator

import numpy as np

from .._core.arrays import Array
from .._core.names import Names
from .._data.target import Target
from .._fit.reference.one_model import OneModel
from .._shift.bins import without
from .._targets.classes.scores import PRIOR, credit, probabilities
from ..kernels._lazy import mean, sweep
from .columns import Change, change_in
from .figures import Figure
from .findings import Finding, Severity
from .harm import Harm, harms

# Fewer rows on either side show only gross faults, and under a quarter of them show next to none.
ENOUGH_ROWS = 200
NAMED_COLUMNS = 5  # After drift, so many of the changed columns are described.
DESCRIBED_FAULTS = 10
# A class's share is worth a sentence if it changes by this much, or by a third.
NOTICED_SHARE = 0.03
WORTH_REPAIRING = 0.005  # A smaller gain of accuracy is not offered.
WORTH_REPAIRING_MAE = 0.02  # Nor is a smaller share of the MAE.
# The reference may have trained the model if it has under this share of the errors that the model's
# own confidence expects, and this much more accuracy, by so many standard errors.
FEWER_ERRORS = 0.55
MORE_ACCURACY = 0.02
SURELY = 4
DRIFTS = {"calibrated": "slight_drift", "in season": "ordinary_drift"}
LABELS = ("labels",)


def about_one_model(fit: OneModel, watched: Figure, target: Target) -> Iterator[Finding]:
    """A fault's cost is told in the ``watched`` figure. The ``target`` has any costs."""
    yield from _about_shift(fit, harms(fit, watched, target), watched)
    schema = fit.rows.schema
    baseline = fit.baseline
    for code, rows in ("short_window", fit.rows), ("small_reference", baseline.rows):
        n_rows = rows.effective_rows
        if n_rows < ENOUGH_ROWS:
            severity: Severity = "approximate" if 4 * n_rows >= ENOUGH_ROWS else "unreliable"
            yield Finding(code, severity, details={"rows": n_rows, "needed": ENOUGH_ROWS})
    if baseline.scoring.classes is not None:
        yield from baseline.rows.derived(_about_classes, lambda: list(_about_classes(fit)))
    if not schema.features:
        yield Finding("scores_alone", "approximate", remedies=("features",))
    elif len(baseline.columns) < len(schema.features):
        details = {"used": len(baseline.columns), "count": len(schema.features)}
        yield Finding("some_columns", "note", details=details)
    if fit.explanation.left_out:
        yield Finding("unused_columns", "note", columns=names_of(fit, fit.explanation.left_out))
    if schema.features and baseline.logged_outputs:
        yield Finding("logged_outputs", "note", columns=names_of(fit, baseline.logged_outputs))
    if schema.features and baseline.unchecked:
        yield Finding("unchecked_columns", "note", columns=names_of(fit, baseline.unchecked))
    yield Finding("same_concept", "note", remedies=LABELS)


def _about_classes(fit: OneModel) -> Iterator[Finding]:
    rows = fit.baseline.rows
    weights = fit.baseline.weights
    shares = np.bincount(rows.labels, weights, rows.width)
    if absent := tuple(name for name, share in zip(fit.target.names, shares) if not share):
        yield Finding("unseen_classes", "approximate", classes=absent)

    claimed = probabilities(rows).values()
    confidence = float(claimed.max(0) @ weights)
    accuracy = float((claimed.argmax(0) == rows.labels) @ weights)
    noise = np.sqrt(max(0, confidence * (1 - confidence)) / rows.effective_rows)
    is_too_good = accuracy - confidence > max(MORE_ACCURACY, SURELY * noise)
    # Logits may be on any scale, so only probabilities make a claim.
    makes_a_claim = rows.schema.judged_kind == "probabilities"
    if makes_a_claim and is_too_good and 1 - accuracy < FEWER_ERRORS * (1 - confidence):
        details = {"accuracy": accuracy, "confidence": confidence}
        yield Finding("reference_too_good", "approximate", details=details)


def names_of(fit: OneModel, columns: Iterable[int]) -> Names:
    """The model's outputs are compared as columns are, but have no name and are left out."""
    used = fit.baseline.columns
    return tuple(fit.rows.schema.features[used[j]] for j in columns if j < len(used))


def _moved_columns(fit: OneModel) -> list[int]:
    """Returns the columns that are selected by or, after drift, those that changed most."""
    explanation = fit.explanation
    if explanation.kind != "other":
        return [j for j in explanation.weighting.by if j < len(fit.baseline.columns)]
    if explanation.detached:
        return []
    sizes = _changes(fit)
    return [int(j) for j in np.argsort(-sizes)[:NAMED_COLUMNS] if sizes[j]]


def _changes(fit: OneModel) -> Array:
    return fit.explanation.weighting.misfit.columns * _inputs(fit)


def _inputs(fit: OneModel) -> Array:
    return fit.search.inputs


def _about_shift(fit: OneModel, harm: dict[int, Harm], watched: Figure) -> Iterator[Finding]:
    """Yields the findings in the order in which a person would tell them."""
    explanation = fit.explanation
    kind = explanation.kind
    if kind == "none":
        yield Finding("no_shift", "note")
        return
    severity: Severity = "approximate" if kind in ("broken columns", "other") else "note"
    columns = sorted(harm, key=lambda j: -harm[j].cost) or _moved_columns(fit)
    names = names_of(fit, columns)
    if kind == "selection":
        yield Finding("selection" if names else "selection_by_score", "note", columns=names)
    if kind == "other":
        yield _about_drift(fit)

    for j in columns[:DESCRIBED_FAULTS]:
        yield _about_column(fit, j, severity, harm.get(j), watched)
    if len(columns) > DESCRIBED_FAULTS:
        yield Finding("more_broken_columns", severity, columns=names[DESCRIBED_FAULTS:])
    if explanation.broken:
        yield _about_the_rest(fit)

    if explanation.weighting.kind == "class mix":
        shares = fit.mean_of(PRIOR).value
        yield _about_shares(fit, "new_class_mix", severity, shares, fit.baseline.shares)
    if kind != "class mix" and fit.baseline.scoring.classes is not None:
        yield from _about_predictions(fit, severity)
    yield from _about_the_estimate(fit, names)


def _about_drift(fit: OneModel) -> Finding:
    n_columns = len(fit.baseline.columns)
    if fit.explanation.detached and not fit.explanation.is_another_model:
        return Finding(
            "scores_detached", "approximate", details={"share": fit.explanation.detached}
        )
    if fit.explanation.detached or not n_columns:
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
    if rivals & {"world", "broken"} and explanation.kind != "other":
        yield Finding("broken_or_real", "approximate", columns=names, remedies=LABELS)
    if "runner-up" in rivals:
        yield Finding("mix_or_slice", "approximate", remedies=LABELS)
    if explanation.kind == "other" and not explanation.detached:
        code = DRIFTS.get(fit.chosen.name, "unexplained_shift")
        yield Finding(code, "approximate", remedies=LABELS)
    if _is_worth_repairing(fit) and explanation.kind != "selection" and "runner-up" not in rivals:
        yield Finding("mendable", "note", details={"gain": fit.gain})


def _is_worth_repairing(fit: OneModel) -> bool:
    if fit.target.has_classes:
        return fit.gain > WORTH_REPAIRING
    return bool(fit.gain > WORTH_REPAIRING_MAE * fit.mean_of(fit.target.headline_quantity).value)


def _about_column(
    fit: OneModel, j: int, severity: Severity, harm: Harm | None, watched: Figure
) -> Finding:
    explanation = fit.explanation
    baseline = fit.baseline
    columns = [j]
    signature = explanation.broken.get(j)
    misfit = explanation.weighting.misfit
    # Values that have changed say more to a person than relations that are lost.
    has_usual_values = explanation.drift or not misfit.columns[j]
    if signature == "swap":
        change = Change("column_swapped", {})
        columns.append(explanation.sources[j])
    elif signature == "order":
        change = Change("column_disordered", {})
    elif signature == "relations" and has_usual_values and explanation.relations:
        intact = without(_inputs(fit)[: len(baseline.columns)], explanation.broken)
        other, usual, correlation = explanation.relations.example(j, intact)
        columns.append(other)
        details = {"correlation": correlation, "usual_correlation": usual}
        change = Change("column_unrelated", dict(details))
    else:
        before = fit.search.usual_table(explanation)[:, j]
        now = baseline.table_of(fit.compared)[:, j]
        change = change_in(before, now, fit.rows.features.knowing(baseline.rows.features))

    told = change.details
    if harm:
        told |= {"effect": harm.changed, "cost": harm.cost, "metric": str(watched)}
        told |= {"matters": harm.matters}
    elif explanation.kind == "other":
        told |= {"matters": baseline.leans_on(j)}
    return Finding(change.code, severity, details=told, columns=names_of(fit, columns))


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
