"""Parquet and Arrow files, and Arrow's columns as NumPy's."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain, islice
from typing import IO, Any

import numpy as np

from .._core.arrays import Array
from .._core.errors import InputError, import_extra
from .._core.names import brief
from .cells import Chunk

pa = import_extra("pyarrow", "files")
BATCH_CELLS = 1 << 21


def is_list(kind: Any) -> bool:
    listed = isinstance(
        kind,
        pa.ListType
        | pa.LargeListType
        | pa.FixedSizeListType
        | pa.ListViewType
        | pa.LargeListViewType,
    )
    return listed and not pa.types.is_map(kind)


def flattened(
    names: list[str], parts: list[Any], keys: Mapping[str, list[Any]]
) -> list[tuple[str, Any]]:
    """Columns by name. A struct ``a`` with the field ``cat`` becomes ``a_cat``, and so does a map
    with these ``keys``."""
    found = []
    for name, part in zip(names, parts):
        if pa.types.is_struct(part.type):
            found += [(f"{name}_{field.name}", x) for field, x in zip(part.type, part.flatten())]
        elif name in keys:
            look_up = partial(import_extra("pyarrow.compute", "files").map_lookup, part)
            scalar = partial(pa.scalar, type=part.type.key_type)
            found += [(f"{name}_{key}", look_up(scalar(key), "first")) for key in keys[name]]
        else:
            found.append((name, part))
    return found


def _keys_of(maps: Any) -> list[Any]:
    entries = maps.cast(pa.list_(maps.type.field(0))).flatten()
    return list(entries.field(0).unique().to_pylist())


def to_numpy(column: Any) -> Array:
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_decimal(column.type) and column.type.scale:
        column = column.cast(pa.float64())
    if pa.types.is_dictionary(column.type):
        values = np.fromiter([*column.dictionary.to_pylist(), None], object)
        return values[to_numpy(column.indices.cast(pa.int64()).fill_null(-1))]
    if pa.types.is_integer(column.type) and column.null_count:  # floats would round an id
        return np.fromiter(column.to_pylist(), object)
    if is_list(column.type):
        lengths = column.value_lengths().to_numpy(zero_copy_only=False)
        if len(column) and (lengths == lengths[0]).all():
            return to_numpy(items := column.flatten()).reshape(
                len(column), len(items) // len(column)
            )
        return np.fromiter(column.to_pylist(), object)
    if pa.types.is_floating(column.type) and len(column) and not column.null_count:
        # Arrow's own conversion first imports pandas, which takes half a second.
        size = column.type.bit_width // 8
        return np.frombuffer(column.buffers()[1], f"f{size}", len(column), column.offset * size)
    return np.asarray(column.to_numpy(zero_copy_only=False))


class ArrowSource:
    class_names: list[object] | None = None
    has_all_names = True

    def __init__(self, file: str | IO[bytes], layout: str) -> None:
        self._layout = layout
        # PyArrow reads a file of its own without the GIL.
        native = pa.OSFile(file) if isinstance(file, str) else file
        if layout == "parquet":
            parquet = import_extra("pyarrow.parquet", "files")
            self._file = parquet.ParquetFile(native, buffer_size=1 << 20, pre_buffer=False)
            self._schema = self._file.schema_arrow
        else:
            self._file = (pa.ipc.open_file if layout == "file" else pa.ipc.open_stream)(native)
            self._schema = self._file.schema
        self._read: list[Any] = []
        self._keys: dict[str, list[Any]] = {}
        if maps := [x.name for x in self._schema if pa.types.is_map(x.type)]:
            first = list(islice(self._batches(10_000, maps), 1))
            self._keys = {name: _keys_of(x[name]) for x in first for name in maps}
            self._read = first if layout == "stream" else []
        fields = flattened(self._schema.names, list(self._schema), {})
        self.names = [name for x in self._schema for name in self._names_in(x)]
        self.whole_views = [name for name, x in fields if is_list(x.type)]

    def _names_in(self, field: Any) -> list[str]:
        is_struct = pa.types.is_struct(field.type)
        keys = [x.name for x in field.type] if is_struct else self._keys.get(field.name)
        return [field.name] if keys is None else [f"{field.name}_{key}" for key in keys]

    def _batches(self, size: int, roots: list[str]) -> Iterator[Any]:
        if self._layout == "parquet":
            batches = (
                batch
                for group in range(self._file.num_row_groups)  # or it holds on to all that it read
                for batch in self._file.iter_batches(size, [group], roots, use_threads=False)
            )
        elif self._layout == "file":
            batches = (self._file.get_batch(i) for i in range(self._file.num_record_batches))
        else:
            batches = self._file
        for batch in chain(self._read, batches):
            batch.validate(full=True)  # damaged offsets would crash the process
            yield batch

    def chunks(self, numeric: list[str], other: list[str]) -> Iterator[Chunk]:
        wanted = dict.fromkeys(numeric + other)
        size = max(256, BATCH_CELLS // (len(wanted) + 16 * len(wanted.keys() & self.whole_views)))
        roots = [x.name for x in self._schema if wanted.keys() & self._names_in(x)]
        keys = {name: self._keys[name] for name in roots if name in self._keys}
        for batch in self._batches(size, roots):
            for name, known in keys.items():
                if new := {*_keys_of(batch[name])} - {*known}:
                    raise InputError(
                        f"{name!r} has the keys {brief(new)}, which its first rows lack"
                    )
            columns = dict(flattened(batch.schema.names, batch.columns, keys))
            for start in range(0, len(batch), size):
                yield Chunk({name: to_numpy(columns[name].slice(start, size)) for name in wanted})
