""".npy and .npz, read in pieces and never unpickled. These need no optional package."""

import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from .._core.arrays import Array, row_chunks
from .._core.errors import InputError
from .cells import Chunk
from .columns import discover_views

NOT_VIEWS = {"y", "label", "labels", "classes", "time", "times", "segment", "offset", "model"}
CHUNK_CELLS = 1 << 21


class StoredArray:
    """One array in a stream of the .npy format."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        major, _ = np.lib.format.read_magic(stream)
        read = getattr(np.lib.format, f"read_array_header_{1 if major == 1 else 2}_0")
        self.shape, self.column_major, self.dtype = read(stream)
        self.stream, self.start, self.name = stream, stream.tell(), name
        self._whole: Array | None = None

    def _cells(self, first: int, count: int) -> Array:
        if self.dtype.hasobject:
            raise InputError(f"{self.name!r} holds pickled objects; save it as numbers or text")
        self.stream.seek(self.start + first * self.dtype.itemsize)
        data = self.stream.read(count * self.dtype.itemsize)
        if len(data) < count * self.dtype.itemsize:
            raise InputError(f"{self.name!r} is cut short")
        return np.frombuffer(data, self.dtype)

    def part(self, rows: slice, part: int | str | None) -> Array:
        return self.rows(rows)[part] if isinstance(part, str) else self.rows(rows, part)

    def rows(self, rows: slice, view: int | None = None) -> Array:
        """Of the array; or of one view of it, whose rows are the longer of its first two axes."""
        views_first = view is not None and self.shape[0] < self.shape[1]
        if self.column_major:
            if self._whole is None:
                self._whole = self._cells(0, math.prod(self.shape)).reshape(self.shape, order="F")
            block = self._whole[view, rows] if views_first else self._whole[rows]
        else:
            row_shape = self.shape[2 if views_first else 1 :]
            first = rows.start + (view * self.shape[1] if view and views_first else 0)
            size = math.prod(row_shape)
            block = self._cells(first * size, (rows.stop - rows.start) * size)
            block = block.reshape(-1, *row_shape)
        return block if view is None or views_first else block[:, view]


class NumpySource:
    """Each array is a column; a 3-D array is one a view, and a structured one is a table."""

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
                for v in range(count):
                    self._columns[f"{name}{v}"] = array, v, (n, array.shape[2])
            elif array.shape and array is not named:
                self._columns[name] = array, None, array.shape
        self.names = list(self._columns)
        candidates = [name for name in self.names if name not in NOT_VIEWS]
        wide = [name for name in candidates if len(self._columns[name][2]) > 1]
        self.whole_views = wide or ([] if discover_views(candidates, None, []) else candidates)

    def chunks(self, numeric: list[str], other: list[str]) -> Iterator[Chunk]:
        wanted = {name: self._columns[name] for name in numeric + other}
        n = wanted[first := (numeric + other)[0]][2][0]
        for name, (_, _, shape) in wanted.items():
            if shape[0] != n:
                raise InputError(f"{name!r} has {shape[0]} rows, but {first!r} has {n}")
        width = sum(math.prod(shape[1:]) for _, _, shape in wanted.values())
        for rows in row_chunks(n, width, CHUNK_CELLS):
            yield Chunk({name: x.part(rows, part) for name, (x, part, _) in wanted.items()})


def npz_source(stream: IO[bytes]) -> NumpySource:
    archive = zipfile.ZipFile(stream)
    names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    if not names:
        raise InputError("this archive is not an .npz; unpack it, or export the sheet as CSV")
    return NumpySource({name: StoredArray(archive.open(f"{name}.npy"), name) for name in names})


def holds_one_view(path: Path) -> bool:
    if path.suffix != ".npy":
        return False
    try:
        with open(path, "rb") as stream:
            array = StoredArray(stream, path.name)
    except (ValueError, EOFError):
        return False
    return len(array.shape) < 3 and not array.dtype.names
