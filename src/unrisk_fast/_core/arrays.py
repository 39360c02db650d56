"""Arrays from what users pass, and passes over them in bounded memory."""

from collections.abc import Iterator
from decimal import Decimal
from itertools import chain
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .errors import InputError
from .series import as_series, collected, is_altered_by_numpy

Array: TypeAlias = NDArray[Any]
# This is 16 MB of float32. A step over so many cells takes far longer than its overhead in Python.
PASS_CELLS = 1 << 22


def has_mask(values: Any) -> bool:
    """Whether a value is masked. `numpy.ma.is_masked` alone takes pandas' nullable arrays too."""
    return np.ma.isMaskedArray(values) and np.ma.is_masked(values)


def as_numbers(values: Any, what: str) -> Array:
    """Returns an array of real numbers, without a copy if it is one already. A gap becomes NaN."""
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
    """Brings an array of PyTorch or CuPy from its device, in a type that NumPy has."""
    if type(values).__module__.startswith("cupy"):
        return values.get()
    if not hasattr(values, "detach"):
        return values
    values = values.detach().cpu()
    return values.float() if values.is_floating_point() and values.itemsize < 4 else values


def as_rectangle(values: Any, what: str) -> Array:
    """Is `numpy.asarray`, with an error that names the first row of another length."""
    if hasattr(values, "toarray"):
        raise InputError(f"{what} is a sparse matrix; make it dense with toarray()")
    if _holds_text(values):
        return _as_objects(values, what)
    values = collected(values, what)
    try:
        return np.asarray(on_host(values))
    except ValueError:
        raise _ragged(values, what) from None


def _holds_text(values: Any) -> bool:
    """Whether it is a list, or a list of lists, with some text in it."""
    if not isinstance(values, list | tuple):
        return False
    types = set(map(type, values))
    if not types.isdisjoint((list, tuple)):
        rows = (row for row in values if isinstance(row, list | tuple))
        types.update(map(type, chain.from_iterable(rows)))
    return any(issubclass(kind, str | bytes) for kind in types)


def _as_objects(values: Any, what: str) -> Array:
    """NumPy's own text type would give every cell the room of the longest, and would turn the
    numbers beside a text into text."""
    cells = np.array(values, object)
    if cells.ndim == 1 and not set(map(type, values)).isdisjoint((list, tuple, np.ndarray)):
        raise _ragged(values, what)
    return cells


def _ragged(values: Any, what: str) -> InputError:
    shapes = [np.shape(np.asarray(row, dtype=object)) for row in values]
    row = next((i for i, shape in enumerate(shapes) if shape != shapes[0]), 0)
    return InputError(f"{what}, row {row}: its length differs from the first row's")


def as_cells(values: Any, what: str) -> Array:
    """Is `as_rectangle` for labels, ids and features, whose gaps and digits must all be kept."""
    if has_mask(values):
        return np.where(values.mask, np.array(None), values.data.astype(object))
    values = collected(values, what)
    if getattr(values, "num_columns", None) == 1:  # A query gives even one column as a table.
        values = values.column(0)
    series = as_series(values)
    if series is not None and is_altered_by_numpy(series):
        return np.fromiter(series.to_list(), object)
    return as_rectangle(values, what)


def as_matrix(rows: Any, what: str) -> Array:
    """Is `as_rectangle`, except that a row that is None becomes a row of NaN."""
    if isinstance(rows, list) and any(row is None for row in rows):
        width = next((len(row) for row in rows if isinstance(row, list | tuple | np.ndarray)), 0)
        rows = [[np.nan] * width if row is None and width else row for row in rows]
    return as_rectangle(rows, what)


def check_finite(array: Array, what: str) -> None:
    for rows in row_chunks(len(array), array[:1].size):
        block = array[rows]
        is_finite = np.isfinite(block)
        if is_finite.all():
            continue
        index = tuple(np.argwhere(~is_finite)[0])
        place = f"row {rows.start + index[0]}"
        if len(index) > 1:
            place += f", column {index[1]}"
        raise InputError(f"{what}, {place}: {block[index]} is not finite")


def rows_of(array: Array, rows: Array | slice) -> Array:
    if isinstance(rows, np.ndarray) and rows.dtype != bool and array.flags.c_contiguous:
        return array.take(rows, 0)  # This is three times as quick as indexing.
    return array[rows]


def row_chunks(n_rows: int, width: int, cells: int = PASS_CELLS) -> Iterator[slice]:
    """Returns slices that bound the memory of a pass over an array that may be mapped from disk."""
    step = max(1, cells // max(1, width))
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))
