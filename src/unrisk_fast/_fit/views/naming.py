"""Which class each fitted component is. An ``order`` holds the component of each class."""

import numpy as np

from ..._core.arrays import Array
from ..._data.rows import Rows
from ..._targets.classes.scores import PRIOR, classes_of
from ..._targets.classes.tables import RARE_ROWS, Tables
from ...kernels._api import match, match_with_regrets, second_best_match
from ...kernels._lazy import mean, mean_and_variance, stack, sweep
from ..base import Fit

CLEAR_LEAD = 3  # standard errors by which a score, or a matching, must lead
WRONG_LABELS = 0.02  # the chance allowed for that a label, or its row's posterior, is just wrong
RENAMING_COST = 0.6  # for each class, in plain labels: a swap takes two, so one odd label cannot


def present_classes(counts: Array) -> Array:
    """Those with enough rows or, in a small sample, with a twentieth of the commonest's."""
    return np.flatnonzero(counts >= min(RARE_ROWS, counts.max() / 20))


def only_class(rows: Rows) -> int | None:
    """The class that every view scores plainly highest on average, if there is one."""
    views, k = stack(rows.sources[: rows.n_views]).widened(), rows.width
    top = int(sweep(mean(views))[0].reshape(-1, k).sum(0).argmax())
    leads, variances = mean_and_variance(views[np.arange(len(views)) // k * k + top] - views)
    clear = leads > CLEAR_LEAD * np.sqrt(variances / rows.effective_rows)
    return top if np.delete(clear.reshape(-1, k), top, axis=1).all() else None


def by_scores(
    covariance: Array, shares: Array, counts: Array, spread: float
) -> tuple[Array, Array]:
    """The order, and the classes that it leaves unsure. This is equation 17's matching on scores
    less their means, which a constant bias on one class's score cannot sway.

    ``covariance`` is (components, classes), of the posterior and scores of that ``spread``.
    ``counts`` are the components' effective rows.
    """
    k, present = len(counts), present_classes(counts)
    if len(present) < 2:
        return np.arange(k), np.arange(0)
    names, regrets = match_with_regrets(covariance[present])
    order = np.full(k, -1)
    order[names] = present
    order[order < 0] = np.setdiff1d(np.arange(k), present)
    noise = spread * shares[present] * np.sqrt(2 / counts[present])
    # The posteriors sum to 1, so a class with nearly all the rows is as sure as all the others.
    noise = np.minimum(noise, np.sqrt(np.abs(noise @ noise - noise**2)))
    return order, np.sort(names[regrets < CLEAR_LEAD * noise])


def by_labels(posterior: Array, y: Array) -> Array:
    """The order that maximises the labels' likelihood (Dan et al.'s MLE), at a cost for renaming.

    ``posterior`` is the labelled rows', (components, rows).
    """
    k = len(posterior)
    weights = RENAMING_COST * np.log(k / WRONG_LABELS) * np.eye(k)
    np.add.at(weights, y, np.log(posterior.T + WRONG_LABELS / k))
    order, usual = match(weights), (np.bincount(y, minlength=k) + 1) / (len(y) + k)
    # A posterior that is simply wrong may gain by a renaming too, but then explains nothing.
    explains = (
        np.log(posterior[order[y], np.arange(len(y))] + WRONG_LABELS / k).sum()
        > np.log(usual[y]).sum()
    )
    return order if explains else np.arange(k)


def gap(class_scores: Array, present: Array) -> float:
    """gap(theta): how much more the risk is under the next best naming. Negative if it is less."""
    found = second_best_match(class_scores[present])
    if np.array_equal(found.best, present):
        return found.gap
    return float((class_scores[present, present] - class_scores[present, found.best]).sum())


def gap_of(fit: Fit) -> float:
    present = present_classes(fit.mean_of(PRIOR).value * fit.population.n_rows)
    return classes_of(fit.rows.schema).slope * gap(
        Tables.of(fit.rows, fit.tables).class_scores, present
    )
