"""Parquet and Arrow files, and Arrow's columns as NumPy's."""

from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from .._core.arrays import Array
from .._core.errors import import_extra
from .cells import Chunk

pa = import_extra("pyarrow", "files")
BATCH_CELLS = 1 << 21


def is_list(kind: Any) -> bool:
    listed = isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    return listed and not pa.types.is_map(kind)


def flattened(names: list[str], parts: list[Any]) -> list[tuple[str, Any]]:
    """Columns or fields by name. A struct ``a`` with the field ``cat`` becomes ``a_cat``."""
    found = []
    for name, part in zip(names, parts):
        if pa.types.is_struct(part.type):
            found += [(f"{name}_{field.name}", x) for field, x in zip(part.type, part.flatten())]
        else:
            found.append((name, part))
    return found


def to_numpy(column: Any) -> Array:
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_decimal(column.type):
        column = column.cast(pa.float64())
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if is_list(column.type) and len(column) and not column.null_count:
        lengths = column.value_lengths().to_numpy()
        if (lengths == lengths[0]).all():
            return to_numpy(column.flatten()).reshape(len(column), lengths[0])
    if pa.types.is_floating(column.type) and len(column) and not column.null_count:
        # Arrow's own conversion first imports pandas, which takes half a second.
        size = column.type.bit_width // 8
        return np.frombuffer(column.buffers()[1], f"f{size}", len(column), column.offset * size)
    return np.asarray(column.to_numpy(zero_copy_only=False))


class ArrowSource:
    class_names: list[object] | None = None

    def __init__(self, stream: IO[bytes], layout: str) -> None:
        self._layout = layout
        # PyArrow reads a file of its own without the GIL.
        native = pa.OSFile(stream.name) if layout != "stream" else stream
        if layout == "parquet":
            parquet = import_extra("pyarrow.parquet", "files")
            self._file = parquet.ParquetFile(native, buffer_size=1 << 20, pre_buffer=False)
            self._schema = self._file.schema_arrow
        else:
            self._file = (pa.ipc.open_file if layout == "file" else pa.ipc.open_stream)(native)
            self._schema = self._file.schema
        flat = flattened(self._schema.names, list(self._schema))
        self.names = [name for name, _ in flat]
        self.whole_views = [name for name, field in flat if is_list(field.type)]

    def chunks(self, numeric: list[str], other: list[str]) -> Iterator[Chunk]:
        wanted = numeric + other
        size = max(256, BATCH_CELLS // (len(wanted) + 16 * len(set(wanted) & {*self.whole_views})))
        if self._layout == "parquet":
            roots = [x.name for x in self._schema if x.name in wanted or pa.types.is_struct(x.type)]
            batches = (
                batch
                for group in range(self._file.num_row_groups)  # or it holds on to all that it read
                for batch in self._file.iter_batches(size, [group], roots, use_threads=False)
            )
        elif self._layout == "file":
            batches = (self._file.get_batch(i) for i in range(self._file.num_record_batches))
        else:
            batches = self._file
        for batch in batches:
            columns = dict(flattened(batch.schema.names, batch.columns))
            for start in range(0, len(batch), size):
                yield Chunk({name: to_numpy(columns[name].slice(start, size)) for name in wanted})
