"""Predicted and true values, from the caller's cells to numbers."""

import numpy as np

from ..._core.arrays import Array
from ..._core.errors import InputError
from ..._data.column import Column, FaultLog, Problem
from ..._data.rows import Labels
from ..._data.schema import MAX_SCORE


def one_value_a_row(column: Column) -> Array:
    numbers = column.numbers
    if numbers.ndim > 1:
        raise InputError(
            f"{column.title} has {numbers.shape[1]} numbers a row, but a regression has one. Judge "
            "each output of a multi-output model by itself, with a reference of its own. A "
            "classifier's scores need a classifier's reference"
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


def true_values(column: Column, faults: FaultLog) -> Labels:
    y = one_value_a_row(column).astype(np.float64)
    is_gap = np.isnan(y)
    excused = is_gap & ~column.hold_text(is_gap) if column.may_be_absent else None
    note_invalid(column, y, faults, excused)
    known = np.abs(y) <= MAX_SCORE
    return Labels(np.where(known, y, 0), known)
