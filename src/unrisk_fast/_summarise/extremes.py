"""Outlying rows, whose scores lie far beyond those of all the others."""

import numpy as np

from .._core.arrays import Array
from .._data.rows import Rows
from ..kernels._lazy import stack

# A score is outlying if it is this many times the next largest. Student's t with 3 degrees of
# freedom shows such a gap in one of 500 samples.
GAP = 8
# A larger share of the rows than this is a part of the distribution, which the fit can learn.
MOST_OUTLYING = 0.01


def _sizes(rows: Rows) -> Array:
    """Returns the largest absolute score, as (sources, rows)."""
    return stack([abs(scores).max() for scores in rows.sources]).values()


def limits_of(sample: Rows) -> Array:
    """Returns, for each source, the size of score from which a row is outlying."""
    count = min(len(sample), 2 + int(MOST_OUTLYING * len(sample)))
    limits = []
    for sizes in _sizes(sample):
        largest = np.sort(np.partition(sizes, -count)[-count:])
        gaps = np.flatnonzero((largest[1:] >= GAP * largest[:-1]) & (largest[:-1] > 0))
        last_ordinary = largest[gaps[0] if gaps.size else -1]
        limits.append(GAP * last_ordinary if last_ordinary else np.inf)
    return np.array(limits)


def beyond(rows: Rows, limits: Array) -> Array | None:
    """Returns which scores reach their limit, as (sources, rows), or None if none does."""
    if rows.largest_score < limits.min():
        return None
    is_outlying = (_sizes(rows) >= limits[:, None]) & (rows.mass > 0)
    return is_outlying if is_outlying.any() else None
