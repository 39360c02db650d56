"""Sampling weights: how many rows of the whole each logged row stands for."""

from typing import Any

import numpy as np

from .._core.arrays import Array, as_numbers, row_chunks
from .._core.errors import InputError
from .._data.rows import Rows

WEIGHT_RANGE = 1e-30, 1e30  # other than 0; their squares and ratios then stay finite


def invalid_weights(weights: Array) -> Array:
    return ~((weights == 0) | ((weights >= WEIGHT_RANGE[0]) & (weights <= WEIGHT_RANGE[1])))


WEIGHT_FAULT = "is not a weight: that is 0, or a number from {:g} to {:g}".format(*WEIGHT_RANGE)


def read_weights(weights: Any, n_rows: int) -> Array | None:
    if weights is None:
        return None
    values = as_numbers(weights, "weights")
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.shape != (n_rows,):
        raise InputError(f"weights needs one value for each of {n_rows} rows; got {values.shape}")
    for rows in row_chunks(n_rows, 1):
        if (bad := invalid_weights(values[rows].astype(np.float64))).any():
            row = rows.start + int(bad.argmax())
            raise InputError(f"weights, row {row}: {values[row]} {WEIGHT_FAULT}")
    return values


def check_some_weight(rows: Rows, n_rows: int) -> None:
    if not rows.mass.any():
        raise InputError(
            f"weights: each of the {n_rows:,} rows has the weight 0, from the first to the last"
        )
