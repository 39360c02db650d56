""".npy and .npz, read in pieces and never unpickled. These need no optional package."""

import math
import sys
import tokenize
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from .._core.arrays import Array, row_chunks
from .._core.errors import InputError
from .._data.schema import MAX_VIEWS
from .cells import Chunk
from .discovery import has_classes

NOT_VIEWS = {"y", "label", "labels", "classes", "time", "times", "segment", "offset", "model"}
CHUNK_CELLS = 1 << 21


class StoredArray:
    """One array in a stream of the .npy format."""

    def __init__(
        self, stream: IO[bytes], name: str, reopen: Callable[[], IO[bytes]] | None = None
    ) -> None:
        major, _ = np.lib.format.read_magic(stream)
        read = getattr(np.lib.format, f"read_array_header_{1 if major == 1 else 2}_0")
        try:
            self.shape, self.column_major, self.dtype = read(stream, max_header_size=1 << 20)
        except (SyntaxError, TypeError, LookupError, RecursionError, tokenize.TokenError) as error:
            raise InputError(f"the header of {name!r} is damaged: {error}") from None
        if major == 3 and self.dtype.names:  # its UTF-8 was read as Latin-1
            self.dtype.names = [x.encode("latin-1").decode() for x in self.dtype.names]
        if min(self.shape, default=0) < 0 or math.prod(self.shape) * self.dtype.itemsize > 2**60:
            raise InputError(f"the header of {name!r} is damaged: its shape is {self.shape}")
        self.start, self.name = stream.tell(), name
        self._whole: Array | None = None
        # To go back in an archive is to start again, so there each part reads on by itself.
        self._streams: dict[object, IO[bytes]] = defaultdict(reopen or (lambda: stream))

    def _cells(self, first: int, count: int, part: object = None) -> Array:
        if self.dtype.hasobject:
            raise InputError(f"{self.name!r} holds pickled objects; save it as numbers or text")
        (stream := self._streams[part]).seek(self.start + first * self.dtype.itemsize)
        data = stream.read(count * self.dtype.itemsize)
        if len(data) < count * self.dtype.itemsize:
            raise InputError(f"{self.name!r} is cut short")
        cells = np.frombuffer(data, self.dtype)
        for part in [cells[name] for name in self.dtype.names or ()] or [cells]:
            letters = part.astype(part.dtype.newbyteorder("=")) if part.dtype.kind == "U" else None
            if letters is not None and letters.view("u4").max(initial=0) > sys.maxunicode:
                raise InputError(f"{self.name!r} holds damaged text")
        return cells

    def parts(self, rows: slice, parts: Iterable[int | str | None]) -> list[Array]:
        """Of the array, its fields, or its views, whose rows are the longer of two first axes."""
        if len(self.shape) == 3 and self.shape[0] < self.shape[1] and not self.dtype.names:
            return [self.rows(rows, view) for view in parts]
        block = self.rows(rows)
        return [
            block if x is None else block[x] if isinstance(x, str) else block[:, x] for x in parts
        ]

    def rows(self, rows: slice, view: Any = None) -> Array:
        if self.column_major:
            if self._whole is None:
                self._whole = self._cells(0, math.prod(self.shape)).reshape(self.shape, order="F")
            return self._whole[rows] if view is None else self._whole[view, rows]
        shape, n = self.shape[1 if view is None else 2 :], rows.stop - rows.start
        first = rows.start + (view * self.shape[1] if view else 0)
        return self._cells(first * math.prod(shape), n * math.prod(shape), view).reshape(n, *shape)


class NumpySource:
    """Each array is a column; a 3-D array is one a view, and a structured one is a table."""

    has_all_names = True

    def __init__(self, arrays: dict[str, StoredArray]) -> None:
        self.class_names: list[object] | None = None
        if (named := arrays.get("classes")) and len(named.shape) == 1:
            self.class_names = named.rows(slice(0, named.shape[0])).tolist()
        self._columns: dict[str, tuple[StoredArray, int | str | None, tuple[int, ...]]] = {}
        for name, array in arrays.items():
            if array.dtype.names:
                for key in array.dtype.names:
                    self._columns[key] = array, key, array.shape + array.dtype[key].shape
            elif len(array.shape) == 3:
                count, n = sorted(array.shape[:2])
                for v in range(min(count, MAX_VIEWS + 1)):
                    self._columns[f"{name}{v}"] = array, v, (n, array.shape[2])
            elif array.shape and array is not named:
                self._columns[name] = array, None, array.shape
        self.names = list(self._columns)
        candidates = [name for name in self.names if name not in NOT_VIEWS]
        wide = [name for name in candidates if len(self._columns[name][2]) > 1]
        self.whole_views = wide or ([] if has_classes(candidates) else candidates)

    def chunks(self, numeric: list[str], other: list[str]) -> Iterator[Chunk]:
        wanted = {name: self._columns[name] for name in numeric + other}
        n = wanted[first := (numeric + other)[0]][2][0]
        by_array: dict[StoredArray, dict[str, int | str | None]] = defaultdict(dict)
        for name, (array, part, shape) in wanted.items():
            by_array[array][name] = part
            if shape[0] != n:
                raise InputError(f"{name!r} has {shape[0]} rows, but {first!r} has {n}")
        width = sum(math.prod(shape[1:]) for _, _, shape in wanted.values())
        for rows in row_chunks(n, width, CHUNK_CELLS):
            found: dict[str, Array] = {}
            for array, parts in by_array.items():
                found |= zip(parts, array.parts(rows, parts.values()))
            yield Chunk(found)


def npz_source(stream: IO[bytes]) -> NumpySource:
    archive = zipfile.ZipFile(stream)
    names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    if not names:
        raise InputError("this archive is not an .npz; unpack it, or export the sheet as CSV")
    if {"data", "format", "shape"} <= {*names}:
        raise InputError("this is a SciPy sparse matrix; save dense arrays with numpy.savez")
    if any(each.flag_bits & 1 for each in archive.infolist()):
        raise InputError("this archive is encrypted")
    openers = {name: partial(archive.open, f"{name}.npy") for name in names}
    return NumpySource({name: StoredArray(x(), name, x) for name, x in openers.items()})


def holds_one_view(path: Path) -> bool:
    if path.suffix != ".npy":
        return False
    try:
        with open(path, "rb") as stream:
            array = StoredArray(stream, path.name)
    except (ValueError, EOFError):
        return False
    return len(array.shape) < 3 and not array.dtype.names
