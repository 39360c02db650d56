""".npy and .npz, read in pieces and never unpickled. These need no optional package."""

import math
import sys
import tokenize
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np

from .._core.arrays import Array, row_chunks
from .._core.errors import InputError
from .._data.schema import MAX_VIEWS
from .cells import Chunk
from .discovery import has_classes

NOT_VIEWS = {"y", "label", "labels", "classes", "time", "times", "segment", "offset", "model"}
CHUNK_CELLS = 1 << 21
MAX_HEADER_BYTES = 1 << 20  # NumPy's default is too small for a structured array of many fields.
MAX_ARRAY_BYTES = 2**60  # A header that claims more is damaged.
ENCRYPTED = 1  # This bit of a zip entry's flags says that it is encrypted.

Part: TypeAlias = int | str | None
"""A view of a 3-D array, a field of a structured one, or None for the whole array."""


class StoredArray:
    """One array in a stream of the .npy format. ``reopen`` gives another stream of it."""

    def __init__(
        self, stream: IO[bytes], name: str, reopen: Callable[[], IO[bytes]] | None = None
    ) -> None:
        self.name = name
        self.shape, self.column_major, self.dtype = _read_header(stream, name)
        self.start = stream.tell()
        # To seek backwards in an archive is to start again, so each view gets its own stream.
        self._streams: dict[int | None, IO[bytes]] = defaultdict(reopen or (lambda: stream))

    def parts(self, rows: slice, parts: Iterable[Any]) -> list[Array]:
        """Returns those rows of each `Part`. Of a 3-D array's first two axes, the longer one is
        that of the rows."""
        if len(self.shape) == 3 and self.shape[0] < self.shape[1] and not self.dtype.names:
            return [self.rows(rows, view) for view in parts]
        block = self.rows(rows)
        if self.dtype.names:
            return [block[field] for field in parts]
        return [block if view is None else block[:, view] for view in parts]

    def rows(self, rows: slice, view: int | None = None) -> Array:
        """Returns ``array[rows]``, or ``array[view, rows]``."""
        if self.column_major:
            return self._whole[rows] if view is None else self._whole[view, rows]
        if view is None:
            row_shape = self.shape[1:]
            first_row = rows.start
        else:
            row_shape = self.shape[2:]
            first_row = view * self.shape[1] + rows.start
        width = math.prod(row_shape)
        n_rows = rows.stop - rows.start
        return self._cells(first_row * width, n_rows * width, view).reshape(n_rows, *row_shape)

    @cached_property
    def _whole(self) -> Array:
        """An array in Fortran order has each row spread over the file, so it is read at once."""
        return self._cells(0, math.prod(self.shape)).reshape(self.shape, order="F")

    def _cells(self, first: int, count: int, view: int | None = None) -> Array:
        if self.dtype.hasobject:
            raise InputError(f"{self.name!r} holds pickled objects; save it as numbers or text")
        stream = self._streams[view]
        stream.seek(self.start + first * self.dtype.itemsize)
        data = stream.read(count * self.dtype.itemsize)
        if len(data) < count * self.dtype.itemsize:
            raise InputError(f"{self.name!r} is cut short")
        cells = np.frombuffer(data, self.dtype)
        fields = [cells[name] for name in self.dtype.names] if self.dtype.names else [cells]
        if any(map(_has_damaged_text, fields)):
            raise InputError(f"{self.name!r} holds damaged text")
        return cells


def _read_header(stream: IO[bytes], name: str) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Returns the shape, whether the order is Fortran's, and the type."""
    version, _ = np.lib.format.read_magic(stream)
    npy: Any = np.lib.format
    read = npy.read_array_header_1_0 if version == 1 else npy.read_array_header_2_0
    try:
        shape, column_major, dtype = read(stream, max_header_size=MAX_HEADER_BYTES)
    except (SyntaxError, TypeError, LookupError, RecursionError, tokenize.TokenError) as error:
        raise InputError(f"the header of {name!r} is damaged: {error}") from None
    if version == 3 and dtype.names:  # The reader of version 2 took its UTF-8 for Latin-1.
        dtype.names = [field.encode("latin-1").decode() for field in dtype.names]
    if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize > MAX_ARRAY_BYTES:
        raise InputError(f"the header of {name!r} is damaged: its shape is {shape}")
    return shape, column_major, dtype


def _has_damaged_text(cells: Array) -> bool:
    if cells.dtype.kind != "U":
        return False
    code_points = cells.astype(cells.dtype.newbyteorder("=")).view("u4")
    return bool(code_points.max(initial=0) > sys.maxunicode)


class ArrayPart(NamedTuple):
    array: StoredArray
    part: Part
    shape: tuple[int, ...]


def _columns_of(name: str, array: StoredArray) -> dict[str, ArrayPart]:
    if array.dtype.names:
        return {
            field: ArrayPart(array, field, array.shape + array.dtype[field].shape)
            for field in array.dtype.names
        }
    if len(array.shape) == 3:
        n_views, n_rows = sorted(array.shape[:2])
        # One view more than the limit is enough to have the array refused.
        views = range(min(n_views, MAX_VIEWS + 1))
        return {f"{name}{view}": ArrayPart(array, view, (n_rows, array.shape[2])) for view in views}
    return {name: ArrayPart(array, None, array.shape)} if array.shape else {}


class NumpySource:
    """Each array is a column, but a 3-D array gives one for each view, and a structured array one
    for each field."""

    has_all_names = True

    def __init__(self, arrays: dict[str, StoredArray]) -> None:
        self.class_names: list[object] | None = None
        self._columns: dict[str, ArrayPart] = {}
        for name, array in arrays.items():
            if name == "classes" and len(array.shape) == 1:
                self.class_names = array.rows(slice(0, array.shape[0])).tolist()
            elif name != "classes":
                self._columns |= _columns_of(name, array)
        self.names = list(self._columns)

        candidates = [name for name in self.names if name not in NOT_VIEWS]
        self.whole_views = [name for name in candidates if len(self._columns[name].shape) > 1]
        if not self.whole_views and not has_classes(candidates):
            self.whole_views = candidates

    def chunks(self, numeric: list[str], other: list[str]) -> Iterator[Chunk]:
        wanted = {name: self._columns[name] for name in numeric + other}
        first = next(iter(wanted))
        n_rows = wanted[first].shape[0]
        parts_by_array: dict[StoredArray, dict[str, Part]] = defaultdict(dict)
        for name, column in wanted.items():
            if column.shape[0] != n_rows:
                raise InputError(f"{name!r} has {column.shape[0]} rows, but {first!r} has {n_rows}")
            parts_by_array[column.array][name] = column.part

        width = sum(math.prod(column.shape[1:]) for column in wanted.values())
        for rows in row_chunks(n_rows, width, CHUNK_CELLS):
            columns: dict[str, Array] = {}
            for array, parts in parts_by_array.items():
                columns.update(zip(parts, array.parts(rows, parts.values())))
            yield Chunk(columns, has_types=True)


def npz_source(stream: IO[bytes]) -> NumpySource:
    archive = zipfile.ZipFile(stream)
    names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    if not names:
        raise InputError("this archive is neither .npz nor .xlsx; unpack it, or save it as .xlsx")
    if {"data", "format", "shape"} <= set(names):
        raise InputError("this is a SciPy sparse matrix; save dense arrays with numpy.savez")
    if any(entry.flag_bits & ENCRYPTED for entry in archive.infolist()):
        raise InputError("this archive is encrypted")
    arrays = {}
    for name in names:
        reopen = partial(archive.open, f"{name}.npy")
        arrays[name] = StoredArray(reopen(), name, reopen)
    return NumpySource(arrays)


def holds_one_view(path: Path) -> bool:
    if path.suffix != ".npy":
        return False
    try:
        with open(path, "rb") as stream:
            array = StoredArray(stream, path.name)
    except (ValueError, EOFError):
        return False
    return len(array.shape) < 3 and not array.dtype.names
