"""Rows whose scores lie far beyond all others', as a sentinel value's or a row of totals' do.

Nothing can be learnt about such a row's class, and its loss may outweigh all the rest.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._check.rows import Rows
from .._core.arrays import Array
from ..kernels._lazy import Lazy, on_rows, stack
from .quantities import Quantity

GAP = 8  # times the next largest score; Student's t with 3 degrees does that once in 500 samples
MOST_OUTLYING = 0.01  # of the rows: more are a part of the distribution, which the fit can learn
NAMED = 10  # rows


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


@dataclass(frozen=True)
class Outliers:
    count: int = 0
    rows: tuple[int, ...] = ()
    """The first few positions."""
    sources: frozenset[int] = frozenset()
    reach: Any = 0.0
    """For stacked terms: the weighted sum of the most that the true class could change them by."""

    def with_those_of(
        self, rows: Rows, first_row: int, limits: Array, quantities: list[Quantity], posterior: Lazy
    ) -> "Outliers":
        if rows.largest_score < limits.min():
            return self
        beyond = (_sizes(rows) >= limits[:, None]) & (rows.mass > 0)
        if not (places := np.flatnonzero(beyond.any(0))).size:
            return self
        some, q, reaches = rows.take(places), on_rows(places, posterior)[0].values(), []
        for quantity in quantities:
            g = quantity.g(some).values()
            change = (
                np.abs(g) if quantity.by_class else np.abs(g - (q * g).sum(0)).max(0, keepdims=True)
            )
            reaches.append(change @ some.mass)
        named = (*self.rows, *(first_row + places[:NAMED]).tolist())[:NAMED]
        sources = self.sources | set(np.flatnonzero(beyond.any(1)).tolist())
        return Outliers(
            self.count + len(places), named, sources, self.reach + np.concatenate(reaches)
        )
