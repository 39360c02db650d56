"""A classifier's predictions, from the caller's cells to `Rows`.

On the way they are one of three arrays: a matrix with a column for each class, the second of two
classes' scores, or votes as class positions.
"""

import numpy as np

from ..._core.arrays import Array
from ..._core.errors import InputError
from ..._core.names import MISSING, Names
from ..._data.column import Column, FaultLog
from ..._data.rows import Rows
from ...kernels._lazy import lazy, stack, stored, sweep
from .kinds import invalid_rows, why_invalid
from .labels import class_positions
from .scores import PROBABILITY_FLOOR


def are_names(column: Column, kind: str) -> bool:
    """Returns whether each row names its class, and does not score them all."""
    return kind == "votes" and column.values.ndim == 1


def n_scored(column: Column) -> int:
    return 2 if column.numbers.ndim == 1 else column.numbers.shape[1]


def check_width(column: Column, n_classes: int, whose: str = "there are") -> None:
    if n_scored(column) != n_classes:
        raise InputError(
            f"{column.title} scores {n_scored(column)} classes, but {whose} {n_classes}"
        )


def read(column: Column, kind: str, classes: Names, faults: FaultLog) -> Array:
    if are_names(column, kind):
        return class_positions(column, classes, faults, are_votes=True)
    numbers = column.numbers
    # A view that is absent from every row cannot show how many classes it scores.
    if column.may_be_absent and np.isnan(numbers[:1]).all() and np.isnan(numbers).all():
        return np.broadcast_to(np.float32(np.nan), (len(numbers), len(classes)))
    check_width(column, len(classes))
    return numbers


def check(column: Column, predictions: Array, kind: str, faults: FaultLog) -> None:
    if kind == "votes" and predictions.ndim == 1:
        return  # These were checked as they were read.
    is_one_probability = kind == "probabilities" and predictions.ndim == 1
    # Two quick passes clear the usual column, in which nothing is wrong.
    if is_one_probability and 0 <= predictions.min(initial=0) <= predictions.max(initial=0) <= 1:
        return
    matrix = _two_or_more_columns(_as_floats(predictions), kind)
    is_bad = invalid_rows(matrix, kind)
    if column.may_be_absent and is_bad.any():
        gaps = _gaps(predictions, kind)
        is_bad = (is_bad & ~gaps) | column.hold_text(gaps)
    faults.note(
        column, is_bad, lambda row: column.unreadable(row) or why_invalid(matrix[row], kind)
    )


def as_matrix(predictions: Array, kind: str, n_classes: int, may_be_absent: bool) -> Array:
    """A view that is absent from a row scores every class alike there."""
    if kind == "votes" and predictions.ndim == 1:
        # The last row, which `MISSING` picks, is all zeros.
        return np.eye(n_classes + 1, n_classes, dtype=np.float32)[predictions]
    scores = _as_floats(predictions)
    if may_be_absent:
        neutral = 1 / n_classes if kind == "probabilities" else 0
        scores = np.where(_gaps(scores, kind), neutral, scores.T).T
    return _two_or_more_columns(scores, kind)


def from_matrix(matrix: Array, kind: str) -> Array:
    if kind != "votes":
        return matrix
    return np.where(matrix.any(1), matrix.argmax(1), MISSING)


def _as_floats(scores: Array) -> Array:
    if scores.dtype in (np.float32, np.float64):
        return scores
    return scores.astype(np.float32 if scores.dtype == np.float16 else np.float64)


def _two_or_more_columns(scores: Array, kind: str) -> Array:
    if scores.ndim == 2:
        return scores
    first = 1 - scores if kind == "probabilities" else np.zeros_like(scores)
    return np.stack([first, scores]).T


def _gaps(scores: Array, kind: str) -> Array:
    if scores.ndim == 1:
        return np.asarray(np.isnan(scores))
    gaps = np.asarray(np.isnan(scores).all(1))
    return gaps if kind == "logits" else gaps | ~scores.any(1)


def fill(rows: Rows, block: slice, matrices: list[Array], offset: Array | None) -> float:
    """Writes logits less each row's mean, and those means if the loss needs them."""
    has_constants = bool(rows.constants.size)
    results = []
    sizes = []
    for position, (_, kind) in enumerate(rows.schema.sources):
        scores = lazy(matrices[position].T)
        if kind == "probabilities" or has_constants:
            scores = scores.widened()
        if kind == "probabilities":
            scores = scores.log(PROBABILITY_FLOOR)
        # With the first score taken off beforehand, equal scores become exact zeros.
        leads = scores - scores[:1]
        centre = leads.sum(1 / len(leads))
        centred = leads - centre
        results.append(stored(centred, rows.scores[block, position].T))
        sizes += [centred, -1.0 * centred]
        if has_constants:
            results.append(stored(scores[:1] + centre, rows.constants[None, block, position]))
    if offset is not None:
        rows.constants[block, -1] = offset
    largest = sweep(stored(stack(sizes).max()), *results)[0]
    return float(np.float32(largest.max()))
