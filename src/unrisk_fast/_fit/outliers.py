"""Rows whose scores lie far beyond all others', as a sentinel value's or a row of totals' do.

Nothing can be learnt about such a row's outcome, and its loss may outweigh all the rest.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._data.predictive import Predictive
from .._data.quantity import Quantity

NAMED_ROWS = 10  # A finding lists no more rows than this.


@dataclass(frozen=True)
class Outliers:
    count: int = 0
    rows: tuple[int, ...] = ()
    """The first few positions."""
    sources: frozenset[int] = frozenset()
    reach: Any = 0.0
    """For each stacked term: the weighted sum of the most that the true outcome could change it."""

    @classmethod
    def of(cls, predictive: Predictive, beyond: Array, quantities: list[Quantity]) -> "Outliers":
        """Describes the rows that the (sources, rows) mask ``beyond`` marks."""
        places = np.flatnonzero(beyond.any(0))
        outlying = predictive.take(places)
        reaches = []
        for quantity in quantities:
            if quantity.by_outcome:
                changes = np.abs(outlying.values(quantity).values())
            else:
                changes = np.abs(outlying.surprises(quantity)).max(0)
            reaches.append(changes @ outlying.rows.mass)
        sources = frozenset(np.flatnonzero(beyond.any(1)).tolist())
        named = tuple(places[:NAMED_ROWS].tolist())
        return cls(len(places), named, sources, np.concatenate(reaches))

    def followed_by(self, later: "Outliers", first_row: int) -> "Outliers":
        """Adds those of the rows that start at that position."""
        rows = (*self.rows, *(first_row + row for row in later.rows))
        return Outliers(
            self.count + later.count,
            rows[:NAMED_ROWS],
            self.sources | later.sources,
            self.reach + later.reach,
        )
