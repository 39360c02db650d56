"""Rows whose scores lie far beyond all others', as a sentinel value's or a row of totals' do.

Nothing can be learnt about such a row's class, and its loss may outweigh all the rest.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.rows import Rows
from .._core.arrays import Array
from ..kernels._lazy import Lazy, on_rows
from .._data.quantity import Quantity

NAMED = 10  # rows


@dataclass(frozen=True)
class Outliers:
    count: int = 0
    rows: tuple[int, ...] = ()
    """The first few positions."""
    sources: frozenset[int] = frozenset()
    reach: Any = 0.0
    """For stacked terms: the weighted sum of the most that the true class could change them by."""

    def with_those_of(
        self, rows: Rows, first_row: int, beyond: Array, quantities: list[Quantity], posterior: Lazy
    ) -> "Outliers":
        """``beyond`` is (sources, rows)."""
        places = np.flatnonzero(beyond.any(0))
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
