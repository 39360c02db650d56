"""Predicted and true values, from the caller's cells to numbers."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._core.arrays import Array, as_float
from ..._core.errors import NOT_SUPPORTED, InputError
from ..._data.column import Column, FaultLog, Problem
from ..._data.rows import Labels
from ..._data.schema import MAX_SCORE
from ..._data.target import QUICK_ROWS

# True values that follow the predictions this closely, by a slope beyond this factor from 1, are on
# another scale. So few rows as the third may do so by chance.
CLOSELY = 0.5
MOST_SLOPE = 8
TELLING_ROWS = 50
# A last row is a total if it is the others' sum to this precision, and so many times the largest.
ROUNDED_TOTAL = 1e-3
LEAST_SUMMED = 5


def one_value_a_row(column: Column) -> Array:
    numbers = column.numbers
    if numbers.ndim > 1:
        raise InputError(
            f"{column.title} has {numbers.shape[1]} numbers a row, but a regression has one, and "
            f"a classifier's scores need a classifier's reference. {NOT_SUPPORTED}"
        )
    return numbers


def note_invalid(
    column: Column, numbers: Array, faults: FaultLog, excused: Array | None = None
) -> None:
    """Notes each row that is not a number of an allowed size, unless it is ``excused``."""
    is_bad = ~(np.abs(numbers.astype(np.float64, copy=False)) <= MAX_SCORE)
    if excused is not None:
        is_bad &= ~excused

    def explain(row: int) -> Problem:
        if np.isinf(numbers[row]):
            return Problem(f"{numbers[row]:g} is not a finite number")
        too_large = (
            f"{numbers[row]:g} is past the limit of {MAX_SCORE:g} in size; use a larger unit"
        )
        return column.unreadable(row) or Problem(too_large)

    faults.note(column, is_bad, explain)


def check_no_total(y: Array) -> None:
    """A spreadsheet often ends in a row of totals, which would outweigh all the others."""
    others = y[:-1]
    last = y[-1]
    is_sum = np.isclose(others.sum(), last, rtol=ROUNDED_TOTAL, atol=0)
    if is_sum and abs(last) > LEAST_SUMMED * np.abs(others).max():
        raise InputError(
            f"the last row's true value, {last:.12g}, is the total of the others; remove that row"
        )


def quick_values(sources: Sequence[Any]) -> bytes | None:
    """Serves as the `QuickCheck` of one model's predicted values."""
    values, *others = sources
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "iuf":
        values = values[: QUICK_ROWS + 1].tolist()
    if others or type(values) is not list or not 0 < len(values) <= QUICK_ROWS:
        return None
    for value in values:
        is_number = type(value) in (float, int, np.float64, np.float32)
        if not (is_number and abs(as_float(value)) <= MAX_SCORE):
            return None
    return struct.pack(f"{len(values)}d", *values)


def check_same_scale(predictions: Array, y: Array) -> None:
    """A model that was trained on logarithms, or in thousands, often logs those."""
    (of_predictions, shared), (_, of_labels) = np.cov(predictions, y)
    if len(y) < TELLING_ROWS or shared <= CLOSELY * np.sqrt(of_predictions * of_labels):
        return
    slope = shared / of_predictions
    if not 1 / MOST_SLOPE < slope < MOST_SLOPE:
        raise InputError(
            f"the predictions seem to be on another scale than the true values, which move "
            f"{slope:.3g} times as far. Undo any logarithm or scaling, and give both in one unit"
        )


def true_values(column: Column, faults: FaultLog) -> Labels:
    y = one_value_a_row(column).astype(np.float64)
    is_gap = np.isnan(y)
    excused = is_gap & ~column.hold_text(is_gap) if column.may_be_absent else None
    note_invalid(column, y, faults, excused)
    known = np.abs(y) <= MAX_SCORE
    return Labels(np.where(known, y, 0), known)
