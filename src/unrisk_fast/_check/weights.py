"""Sampling weights: how many rows of the whole each logged row stands for."""

from typing import Any

import numpy as np

from .._core.arrays import Array, row_chunks
from .._core.errors import InputError
from .._data.column import Column, FaultLog
from .._data.rows import Rows
from .arrays import number_column

# Within this range, the weights' squares and ratios stay finite.
LEAST_WEIGHT = 1e-30
MOST_WEIGHT = 1e30
NOT_A_WEIGHT = f"is not a weight: that is 0, or a number from {LEAST_WEIGHT:g} to {MOST_WEIGHT:g}"


def checked_weights(column: Column, faults: FaultLog) -> Array:
    weights = column.one_number_a_row()
    is_valid = np.empty(len(weights), bool)
    for rows in row_chunks(len(weights), 1):
        part = weights[rows].astype(np.float64)
        is_valid[rows] = (part == 0) | ((part >= LEAST_WEIGHT) & (part <= MOST_WEIGHT))
    faults.note_cells(column, ~is_valid, NOT_A_WEIGHT)
    return weights


def read_weights(weights: Any, n_rows: int) -> Array | None:
    """For weights that come without scores."""
    if weights is None:
        return None
    faults = FaultLog()
    weights = checked_weights(number_column(weights, "weights", n_rows), faults)
    faults.raise_first()
    return weights


def check_some_weight(rows: Rows, n_rows: int) -> None:
    if not rows.mass.any():
        raise InputError(
            f"weights: each of the {n_rows:,} rows has the weight 0, from the first to the last"
        )
