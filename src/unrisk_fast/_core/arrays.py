"""Arrays from what users pass, and passes over them in bounded memory."""

from collections.abc import Iterator
from decimal import Decimal
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .errors import InputError

Array: TypeAlias = NDArray[Any]
PASS_CELLS = 1 << 22  # 16 MB of float32: a pass over so many outlasts its cost in Python


def has_mask(values: Any) -> bool:
    """pandas' nullable arrays would pass NumPy's own test."""
    return np.ma.isMaskedArray(values) and np.ma.is_masked(values)


def as_numbers(values: Any, what: str) -> Array:
    """``values`` as a real array, without a copy where it already is one."""
    if has_mask(values):
        row = np.argwhere(np.atleast_1d(np.ma.getmaskarray(values)))[0, 0]
        raise InputError(f"{what}, row {row}: a value is masked; drop or fill it")
    array = as_rectangle(values, what)
    if array.dtype.kind in "biuf":
        return array
    numbers = np.full(array.shape, np.nan)
    for index, value in np.ndenumerate(array):
        if isinstance(value, Real | Decimal | np.bool_):
            numbers[index] = as_float(value)
        elif value is not None and type(value).__name__ != "NAType":
            shown = value.item() if isinstance(value, np.generic) else value
            place = f", row {index[0]}" if index else ""
            raise InputError(f"{what}{place}: {shown!r} is not a real number")
    return numbers


def as_float(number: Any) -> float:
    try:
        return float(number)
    except OverflowError:
        return np.inf if number > 0 else -np.inf


def on_host(values: Any) -> Any:
    """PyTorch's and CuPy's arrays, from any device, and of a type that NumPy has."""
    if type(values).__module__.startswith("cupy"):
        return values.get()
    if not hasattr(values, "detach"):
        return values
    values = values.detach().cpu()
    return values.float() if values.is_floating_point() and values.itemsize < 4 else values


def as_rectangle(values: Any, what: str) -> Array:
    if hasattr(values, "toarray"):
        raise InputError(f"{what} is a sparse matrix; make it dense with toarray()")
    try:
        return np.asarray(on_host(values))
    except ValueError:
        shapes = [np.shape(np.asarray(row, dtype=object)) for row in values]
        row = next((i for i, shape in enumerate(shapes) if shape != shapes[0]), 0)
        raise InputError(f"{what}, row {row}: its length differs from the first row's") from None


def as_cells(values: Any, what: str) -> Array:
    """`as_rectangle` for a column of labels or ids, which NumPy alone would alter: it drops a mask,
    gives an Arrow null some category, and rounds 64-bit numbers beside a null."""
    if has_mask(values):
        return np.where(values.mask, np.array(None), values.data.astype(object))
    if hasattr(getattr(values, "type", None), "index_type"):
        return np.fromiter(values.to_pylist(), object)
    cells = as_rectangle(values, what)
    listed = getattr(values, "to_pylist", None) or getattr(values, "to_list", None)
    listed = listed or (hasattr(values, "isna") and values.tolist)
    rounded = cells.dtype == float and cells.ndim == 1 and (np.abs(cells) >= 2**53).any()
    return np.fromiter(listed(), object) if listed and rounded else cells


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
