"""Whether one model with one number a row predicts classes or values, as its labels show."""

import numpy as np

from .._core.arrays import Array
from .._core.errors import NOT_SUPPORTED, InputError, option
from .._data.schema import VALUES

FEW_VALUES = 20  # Up to so many whole numbers may well be classes, such as stars or grades.
# Labels are those of two classes, with some bad cells, if this share of them are 0 or 1.
TWO_CLASSES = 0.95
# Predicted classes often equal their labels, and otherwise say little about them. Predicted values
# have a correlation of at least this much with their labels even where they miss.
NEAR_MISSES = 0.5
SELDOM_EQUAL = 0.05
OFTEN_EQUAL = 0.5


def are_values(predictions: Array, labels: Array) -> bool:
    """Both hold NaN for what is no number. There may be fewer ``labels``, which are then of unknown
    rows. Whole numbers that could be either raise an error that asks."""
    y = labels[np.isfinite(labels)].astype(float)
    predicted = predictions[np.isfinite(predictions)].astype(float)
    n_distinct = len(np.unique(y))
    if n_distinct <= 2 or not len(predicted) or _are_two_classes(y):
        return False
    if np.isin(predicted, (0, 1)).all() and y.min() >= 0 and y.max() <= 1:
        raise InputError(
            "the predictions are all 0 or 1 and the labels look like probabilities, so the two may "
            f"be swapped. If they are right, say {option('kind', repr(VALUES))}"
        )
    if np.count_nonzero(y % 1) > np.count_nonzero(y) * (1 - TWO_CLASSES):
        return True
    if not (predicted % 1).any():
        return n_distinct > FEW_VALUES and _are_rounded_values(predictions, labels)
    may_be_confidence = predicted.min() >= 0 and predicted.max() <= 1 < y.mean()
    if n_distinct <= FEW_VALUES or may_be_confidence:
        raise _undecided(n_distinct)
    return True


def _are_two_classes(y: Array) -> bool:
    """Amounts that are nearly always 0 differ in that 1 is no commoner than all the others."""
    n_others = np.count_nonzero((y != 0) & (y != 1))
    are_few = n_others <= max(1, (1 - TWO_CLASSES) * len(y))
    return bool(are_few and np.count_nonzero(y == 1) > n_others)


def _are_rounded_values(predictions: Array, labels: Array) -> bool:
    if len(labels) != len(predictions):
        return False
    are_known = np.isfinite(predictions) & np.isfinite(labels)
    pairs = np.array([predictions[are_known], labels[are_known]], float)
    misses = pairs[:, pairs[0] != pairs[1]]
    share_equal = 1 - misses.shape[1] / max(1, pairs.shape[1])
    if share_equal > OFTEN_EQUAL or misses.shape[1] < FEW_VALUES or not misses.std(1).all():
        return False
    if np.corrcoef(misses)[0, 1] < NEAR_MISSES and share_equal > SELDOM_EQUAL:
        return False
    if share_equal > SELDOM_EQUAL:
        raise _undecided(len(np.unique(pairs[1])))
    return True


def _undecided(n_distinct: int) -> InputError:
    values = option("kind", repr(VALUES))
    votes = option("kind", repr("votes"))
    return InputError(
        f"the labels are {n_distinct:,} distinct whole numbers, which may be amounts or classes. "
        f"If the model predicts an amount, a count or a grade, say {values}. If they are classes, "
        f"give a score for each class, or the predicted class with {votes}. {NOT_SUPPORTED}"
    )
