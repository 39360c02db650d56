"""Arrays from what users pass, and passes over them in bounded memory."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .errors import InputError

Array: TypeAlias = NDArray[Any]
PASS_CELLS = 1 << 22  # 16 MB of float32: a pass over so many outlasts its cost in Python


def as_numbers(values: Any, what: str) -> Array:
    """``values`` as a real array, without a copy where it already is one."""
    if np.ma.is_masked(values):
        row = np.argwhere(np.atleast_1d(np.ma.getmaskarray(values)))[0, 0]
        raise InputError(f"{what}, row {row}: a value is masked; drop or fill it")
    array = as_rectangle(values, what)
    if array.dtype.kind in "biuf":
        return array
    for index in np.ndindex(array.shape):
        value = array[index]
        if not isinstance(value, int | float | np.integer | np.floating):
            shown = value.item() if isinstance(value, np.generic) else value
            place = f", row {index[0]}" if index else ""
            raise InputError(f"{what}{place}: {shown!r} is not a real number")
    return array.astype(np.float64)


def as_rectangle(values: Any, what: str) -> Array:
    try:
        return np.asarray(values)
    except ValueError:
        shapes = [np.shape(np.asarray(row, dtype=object)) for row in values]
        row = next((i for i, shape in enumerate(shapes) if shape != shapes[0]), 0)
        raise InputError(f"{what}, row {row}: its length differs from the first row's") from None


def as_matrix(rows: Any, what: str) -> Array:
    """`as_rectangle`, where a row that is None becomes a row of NaN."""
    if isinstance(rows, list) and any(row is None for row in rows):
        width = next((len(row) for row in rows if isinstance(row, list | tuple | np.ndarray)), 0)
        rows = [[np.nan] * width if row is None and width else row for row in rows]
    return as_rectangle(rows, what)


def check_finite(array: Array, what: str) -> None:
    for rows in row_chunks(len(array), array[:1].size):
        if not (finite := np.isfinite(array[rows])).all():
            row, *rest = np.argwhere(~finite)[0]
            place = f"row {rows.start + row}" + "".join(f", column {j}" for j in rest[:1])
            raise InputError(f"{what}, {place}: {array[rows][(row, *rest)]} is not finite")


def row_chunks(n_rows: int, width: int, cells: int = PASS_CELLS) -> Iterator[slice]:
    """Slices that bound the memory of a pass over an array that may be mapped from disk."""
    step = max(1, cells // max(1, width))
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))
