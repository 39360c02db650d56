"""Which class each fitted component is. An ``order`` holds the component of each class."""

import numpy as np

from ..._core.arrays import Array
from ..._data.rows import Rows
from ..._targets.classes.scores import PRIOR, classes_of
from ..._targets.classes.tables import RARE_ROWS, Tables
from ...kernels._api import match, match_with_regrets, second_best_match
from ...kernels._lazy import mean, mean_and_variance, stack, sweep
from ..base import Fit

# A score, or a matching, must lead by so many standard errors.
CLEAR_LEAD = 3
# This chance is allowed for that a label, or its row's posterior, is simply wrong.
WRONG_LABELS = 0.02
# Renaming a class costs this share of what one plain label is worth. A swap renames two classes,
# so it takes two labels, and one wrong label cannot cause it.
RENAMING_COST = 0.6
# In a small sample, a class counts as present if the commonest has at most so many times its rows.
PRESENT_RATIO = 20


def present_classes(counts: Array) -> Array:
    """Returns the classes that have enough rows to be named."""
    return np.flatnonzero(counts >= min(RARE_ROWS, counts.max() / PRESENT_RATIO))


def only_class(rows: Rows) -> int | None:
    """Returns the class that every view scores plainly highest on average, if there is one."""
    k = rows.width
    scores = stack(rows.sources[: rows.n_views]).widened()
    top = int(sweep(mean(scores))[0].reshape(-1, k).sum(0).argmax())
    top_of_same_view = np.arange(len(scores)) // k * k + top
    leads, variances = mean_and_variance(scores[top_of_same_view] - scores)
    is_clear = leads > CLEAR_LEAD * np.sqrt(variances / rows.effective_rows)
    return top if np.delete(is_clear.reshape(-1, k), top, axis=1).all() else None


def by_scores(
    covariance: Array, shares: Array, counts: Array, spread: float
) -> tuple[Array, Array]:
    """Returns the order, and the classes that it leaves unsure.

    This is equation 17's matching, on scores less their means, so that a constant bias on one
    class's score cannot sway it. ``covariance`` is (components, classes), between the posterior
    and scores that have that ``spread``. ``counts`` are the components' effective rows.
    """
    k = len(counts)
    present = present_classes(counts)
    if len(present) < 2:
        return np.arange(k), np.arange(0)
    classes, regrets = match_with_regrets(covariance[present])
    order = np.full(k, -1)
    order[classes] = present
    order[order < 0] = np.setdiff1d(np.arange(k), present)

    noise = spread * shares[present] * np.sqrt(2 / counts[present])
    # The posteriors sum to 1, so a class with nearly all the rows is as sure as all the others.
    noise = np.minimum(noise, np.sqrt(np.abs(noise @ noise - noise**2)))
    return order, np.sort(classes[regrets < CLEAR_LEAD * noise])


def by_labels(posterior: Array, y: Array) -> Array:
    """Returns the order that maximises the labels' likelihood (Dan et al.'s MLE), less a cost for
    each class that it renames. ``posterior`` is (components, labelled rows)."""
    k = len(posterior)
    log_chances = np.log(posterior + WRONG_LABELS / k)
    weights = RENAMING_COST * np.log(k / WRONG_LABELS) * np.eye(k)
    np.add.at(weights, y, log_chances.T)
    order = match(weights)

    # A posterior that is simply wrong may gain by a renaming too. It then still predicts the
    # labels no better than their frequencies do.
    frequencies = (np.bincount(y, minlength=k) + 1) / (len(y) + k)
    likelihood = log_chances[order[y], np.arange(len(y))].sum()
    return order if likelihood > np.log(frequencies[y]).sum() else np.arange(k)


def gap(class_scores: Array, present: Array) -> float:
    """Returns the paper's gap(theta): how much more the risk is under the next best naming. It is
    negative if another naming has less risk than the model's."""
    matchings = second_best_match(class_scores[present])
    if np.array_equal(matchings.best, present):
        return matchings.gap
    return float((class_scores[present, present] - class_scores[present, matchings.best]).sum())


def gap_of(fit: Fit) -> float:
    present = present_classes(fit.mean_of(PRIOR).value * fit.population.n_rows)
    class_scores = Tables.of(fit.rows, fit.tables).class_scores
    return classes_of(fit.rows.schema).slope * gap(class_scores, present)
