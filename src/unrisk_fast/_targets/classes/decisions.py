"""What a file's other columns, and its labels, show about the meaning of two classes' scores."""

import numpy as np

from ..._core.arrays import Array
from ..._core.errors import InputError, option
from ..._core.names import factorize, positions
from ..._data.cut import NEAR_ROWS, NO_CUT, ROUNDING, Cut, are_clusters
from ..._data.rows import Rows
from .scores import classes_of, probabilities

# Decisions may have been overridden, as by a rule or by hand, in this share of each side's rows,
# and of those nearest to the cut.
OVERRIDDEN = 0.18
NEAREST = 0.15  # Most overrides lie outside this share of the rows that are nearest to the cut.
# With fewer rows on one side, or fewer distinct scores, a strong input often looks like a cut.
PLAIN_COUNT = 20
TELLING_ROWS = 50  # Fewer scores may all lie above one half by chance.
OVERSTATED = 0.1  # A probability's mean is hardly this far above the share of its class.
CHANCE_ERRORS = 4  # A difference must also be so many standard errors.
# A probability's correlation with its class is well above 0, so a smaller margin below 0 is safe.
WRONG_WAY_ERRORS = 2.5


def cut_of(rows: Rows, name: str, decisions: Array) -> Cut:
    """Returns the thresholds that give ``decisions``, which has two values and any gaps."""
    is_filled = np.array([decision is not None for decision in decisions], bool)
    rows = rows.take(np.flatnonzero(is_filled))
    decisions = decisions[is_filled]
    chances = _second_chances(rows)
    as_classes = positions(decisions, classes_of(rows.schema).names, name)
    if (as_classes < 0).any():
        as_classes = positions(decisions, (0, 1), name)
    names_classes = bool((as_classes >= 0).all())
    if names_classes and rows.y is not None:
        _check_not_confidence_in(name, as_classes, chances, rows.labels)

    codes = factorize(decisions, name)[1]
    is_upper = codes == np.argmax([chances[codes == code].mean() for code in (0, 1)])
    follows = ~_overridden(chances, is_upper)
    lower = chances[follows & ~is_upper]
    upper = chances[follows & is_upper]
    low = float(lower.max())
    high = float(upper.min())
    has_few_scores = len(np.unique(chances)) < PLAIN_COUNT
    if low == high and not has_few_scores:  # Scores that were rounded after the cut meet at it.
        low *= 1 - 2 * ROUNDING
    if low >= high:
        return NO_CUT
    is_unclear = has_few_scores or min(len(lower), len(upper)) < PLAIN_COUNT
    is_split = are_clusters(rows.scores[follows, -1, 1], codes[follows])
    return Cut(low, high, names_classes, is_unclear or is_split)


def _overridden(chances: Array, is_upper: Array) -> Array:
    """Returns the rows on the wrong side of the best cut if they are overrides, or else none.

    An input's two values also overlap, but mostly near the cut, where they are about equally
    common. Overrides lie anywhere.
    """
    order = np.argsort(chances, kind="stable")
    best = chances[order[np.argmin(np.cumsum(2 * is_upper[order] - 1))]]
    is_wrong = np.where(is_upper, chances < best, chances > best)
    for distances in best - chances, chances - best:
        side = np.flatnonzero(distances > 0)
        if len(side) < 2 * NEAR_ROWS:
            return np.zeros_like(is_wrong)
        near = side[distances[side] <= np.sort(distances[side])[NEAR_ROWS - 1]]
        if max(is_wrong[side].mean(), is_wrong[near].mean()) > OVERRIDDEN:
            return np.zeros_like(is_wrong)
    # An input's strays lie nearer to the cut than most rows do.
    distances = np.abs(chances - best)
    are_far = is_wrong.any() and np.median(distances[is_wrong]) > np.quantile(distances, NEAREST)
    return np.asarray(is_wrong & are_far)


def _second_chances(rows: Rows) -> Array:
    return np.asarray(probabilities(rows).widened().values()[1])


def _never_below_half(chances: Array) -> bool:
    return len(chances) >= TELLING_ROWS and 0.5 - ROUNDING <= chances.min() < chances.max()


def _check_not_confidence_in(name: str, predicted: Array, chances: Array, y: Array) -> None:
    """A confidence never falls below one half. Among the rows that are predicted to be of the
    first class, it is higher where they are, and the second class's probability would be lower."""
    scores = chances[predicted == 0]
    labels = y[predicted == 0]
    if not (_never_below_half(chances) and len(scores) and np.ptp(scores) and np.ptp(labels)):
        return
    if np.corrcoef(scores, labels)[0, 1] * np.sqrt(len(scores)) < -WRONG_WAY_ERRORS:
        raise InputError(
            f"no score is below 0.5, and where {name!r} is the first class they rise with that "
            "class, so they look like the confidence in the predicted class. Give the second "
            "class's probability, which is 1 - score where the first is predicted"
        )


def check_not_confidence(labelled: Rows) -> None:
    """Refuses scores that never fall below one half, and far overstate the second class."""
    chances = _second_chances(labelled)
    if not _never_below_half(chances):
        return
    excess = chances - labelled.labels
    if excess.mean() > max(OVERSTATED, CHANCE_ERRORS * excess.std() / np.sqrt(len(excess))):
        first, second = classes_of(labelled.schema).names
        raise InputError(
            f"no score is below 0.5, but {1 - labelled.labels.mean():.0%} of the labels are "
            f"{first!r}, so the scores may be the confidence in the predicted class. Give the "
            f"probability of {second!r} or, if they are that, the reference's {option('threshold')}"
        )
