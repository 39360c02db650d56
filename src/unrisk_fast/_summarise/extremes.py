"""The size of score from which a row lies far beyond all others."""

import numpy as np

from .._core.arrays import Array
from .._data.rows import Rows
from ..kernels._lazy import stack

GAP = 8  # times the next largest score; Student's t with 3 degrees does that once in 500 samples
MOST_OUTLYING = 0.01  # of the rows: more are a part of the distribution, which the fit can learn


def _sizes(rows: Rows) -> Array:
    """(sources, rows)"""
    return stack([(x * x).max().sqrt() for x in rows.sources]).values()


def limits_of(sample: Rows) -> Array:
    """For each source, the size of score from which a row is outlying."""
    count, found = min(len(sample), 2 + int(MOST_OUTLYING * len(sample))), []
    for sizes in _sizes(sample):
        top = np.sort(np.partition(sizes, -count)[-count:])
        gaps = np.flatnonzero((top[1:] >= GAP * top[:-1]) & (top[:-1] > 0))
        found.append(GAP * top[gaps[0] if gaps.size else -1] or np.inf)
    return np.array(found)


def beyond(rows: Rows, limits: Array) -> Array | None:
    """(sources, rows): which scores reach their limit. None if none does."""
    if rows.largest_score < limits.min():
        return None
    found = (_sizes(rows) >= limits[:, None]) & (rows.mass > 0)
    return found if found.any() else None
