"""Which class each fitted component is."""

import numpy as np

from .._arrays import Array
from .._scores.labels import brief
from .._scores.rows import Rows
from .._scores.schema import Names
from ..kernels import match, second_best_match
from ..kernels._matching import match_with_regrets
from .three_view import RARE_ROWS
from .verdict import Finding

WRONG_LABELS = 0.02  # the chance allowed for that a label, or its row's posterior, is just wrong
RENAMING_COST = 0.6  # for each class, in plain labels: a swap takes two, so one odd label cannot


def present_classes(labels: Array) -> Array:
    counts = labels.sum(1)
    return np.flatnonzero(counts >= min(RARE_ROWS, counts.max() / 20))


def only_class(rows: Rows) -> int | None:
    """The class that every view scores plainly highest on average, if there is one."""
    views = rows.scores[:, : rows.n_views].astype(np.float64)
    top = int(views.sum((0, 1)).argmax())
    leads = np.delete(views[:, :, [top]] - views, top, axis=2)
    return top if (leads.mean(0) > 3 * leads.std(0) / np.sqrt(len(rows))).all() else None


def by_scores(posterior: Array, scores: Array, classes: Names) -> tuple[Array, list[Finding]]:
    """The component of each class, by which scores rise with it.

    This is equation 17's matching on scores less their means, which a constant bias on one
    class's score cannot sway. ``scores`` are (classes, rows) and have mean zero.
    """
    (k, n), present = posterior.shape, present_classes(posterior)
    if len(present) < 2:
        return np.arange(k), []
    names, regrets = match_with_regrets(posterior[present] @ scores.T / n)
    order = np.full(k, -1)
    order[names] = present
    order[order < 0] = np.setdiff1d(np.arange(k), present)
    noise = scores.std() * np.sqrt(2 * posterior[present].mean(1) / n)
    if not (unsure := names[regrets < 3 * noise]).size:
        return order, []
    text = (
        f"Ambiguous matching: the scores do not settle which group of rows is "
        f"{brief(classes[c] for c in sorted(unsure))}. Pass a few labels= of each class."
    )
    return order, [Finding("unreliable", text)]


def by_labels(posterior: Array, y: Array, classes: Names) -> tuple[Array, list[Finding]]:
    """The component of each class, from the posterior of a few labelled rows."""
    k = len(classes)
    weights = RENAMING_COST * np.log(k / WRONG_LABELS) * np.eye(k)
    np.add.at(weights, y, np.log(posterior.T + WRONG_LABELS / k))
    order = match(weights)
    if not (moved := np.flatnonzero(order != np.arange(k))).size:
        return order, []
    swaps = "; ".join(f"{classes[c]!r} is scored as {classes[order[c]]!r}" for c in moved[:12])
    text = (
        f"Swapped classes: the labels show that {swaps}. The figures count those rows as errors. "
        "Check the order of the classes in deployment."
    )
    return order, [Finding("approximate", text)]


def gap(gains: Array, present: Array) -> float:
    """gap(theta): how much more the risk is under the next best naming. Negative if it is less."""
    found = second_best_match(gains[present])
    if np.array_equal(found.best, present):
        return found.gap
    return float((gains[present, present] - gains[present, found.best]).sum())
