"""Probabilities that were rounded to 0, whose logarithms would otherwise dominate any fit."""

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import log_softmax, thinned

# At least this many nats, and twice the range of the real values, part them from those for 0.
ZERO_GAP = 10
# The values for 0 may differ by this many nats, because rounded probabilities do not sum to 1.
ZERO_SPREAD = 0.25
TELLING_ROWS = 500


def floor_of_zeros(scores: Array) -> float | None:
    """Returns the log of half the least real probability in (classes, rows) scores, if a wide gap
    lies under that one."""
    some = scores[:, thinned(scores.shape[1], TELLING_ROWS)]
    if np.ptp(some) < ZERO_GAP:
        return None
    logs = log_softmax(some.astype(np.float64))
    values = np.sort(logs, axis=None)
    zero, least = values[np.diff(values).argmax() :][:2]
    # A large bias opens a gap too, but it does so in whole classes, and leaves a spread below it.
    parts_a_class = ((logs > zero).any(1) & (logs <= zero).any(1)).any()
    is_one_value = zero - values[0] < ZERO_SPREAD
    is_wide = least - zero > max(ZERO_GAP, -2 * least)
    return least - np.log(2) if parts_a_class and is_one_value and is_wide else None
