"""Parquet and Arrow files, and Arrow's columns as NumPy's."""

from collections.abc import Iterator, Mapping
from itertools import chain, islice
from typing import IO, Any

import numpy as np

from .._core.arrays import Array
from .._core.errors import InputError, import_extra
from .._core.names import brief
from .cells import Chunk

pa = import_extra("pyarrow", "files")

BATCH_CELLS = 1 << 21
LEAST_BATCH_ROWS = 256
LIST_CELLS = 16  # A batch is sized before any list is read, so a list counts as so many more cells.
KEY_ROWS = 10_000  # A map's keys are those of a Parquet file's first so many rows.
TELLING_TEXTS = 2000  # So many first rows show whether a column holds categories or ids.
LIST_TYPES = (
    pa.ListType,
    pa.LargeListType,
    pa.FixedSizeListType,
    pa.ListViewType,
    pa.LargeListViewType,
)


def is_list(kind: Any) -> bool:
    return isinstance(kind, LIST_TYPES) and not pa.types.is_map(kind)


def flattened(
    names: list[str], parts: list[Any], keys: Mapping[str, list[Any]]
) -> list[tuple[str, Any]]:
    """Returns columns, or a schema's fields, with their names. A struct ``a`` with the field
    ``cat`` gives ``a_cat``, and so does a map for which ``keys`` lists that key."""
    flat = []
    for name, part in zip(names, parts):
        if pa.types.is_struct(part.type):
            flat += flattened([f"{name}_{field.name}" for field in part.type], part.flatten(), {})
        elif name in keys:
            flat += [(f"{name}_{key}", _values_at(part, key)) for key in keys[name]]
        else:
            flat.append((name, part))
    return flat


def _values_at(maps: Any, key: Any) -> Any:
    compute = import_extra("pyarrow.compute", "files")
    return compute.map_lookup(maps, pa.scalar(key, maps.type.key_type), "first")


def _keys_of(maps: Any) -> list[Any]:
    entries = maps.cast(pa.list_(maps.type.field(0))).flatten()
    return list(entries.field(0).unique().to_pylist())


def to_numpy(column: Any) -> Array:
    """Keeps every null and every digit of an integer. Lists of one length become a matrix."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_decimal(column.type) and column.type.scale:
        column = column.cast(pa.float64())
    if _are_repeated_texts(column):
        # The rows then share one Python object for each text, which saves time and memory.
        column = column.dictionary_encode(null_encoding="encode")
    if pa.types.is_dictionary(column.type):
        values = np.fromiter([*column.dictionary.to_pylist(), None], object)
        places = column.indices
        if places.null_count:
            places = places.cast(pa.int64()).fill_null(-1)
        return values.take(to_numpy(places))
    if pa.types.is_integer(column.type) and column.null_count:
        return np.fromiter(column.to_pylist(), object)
    if is_list(column.type):
        lengths = column.value_lengths().to_numpy(zero_copy_only=False)
        if not len(column) or not (lengths == lengths[0]).all():
            return np.fromiter(column.to_pylist(), object)
        items = to_numpy(column.flatten())
        return items.reshape(len(column), len(items) // len(column))
    dtype = _same_dtype(column.type)
    if dtype is not None and len(column) and not column.null_count:
        # Arrow's own conversion first imports pandas, which takes half a second.
        start = column.offset * dtype.itemsize
        return np.frombuffer(column.buffers()[1], dtype, len(column), start)
    return np.asarray(column.to_numpy(zero_copy_only=False))


def _are_repeated_texts(column: Any) -> bool:
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return False
    first = column.slice(0, TELLING_TEXTS)
    return bool(len(first.unique()) < len(first) / 2)


def _same_dtype(kind: Any) -> np.dtype[Any] | None:
    """Returns NumPy's type that has the same bytes, if there is one."""
    if pa.types.is_timestamp(kind):
        return np.dtype(f"M8[{kind.unit}]")
    if pa.types.is_floating(kind):
        return np.dtype(f"f{kind.byte_width}")
    if pa.types.is_integer(kind):
        return np.dtype(f"{'i' if pa.types.is_signed_integer(kind) else 'u'}{kind.byte_width}")
    return None


def _range_indexes(schema: Any) -> dict[str, range]:
    """pandas stores an index of evenly spaced integers in the metadata, and not as a column."""
    try:
        indexes = (schema.pandas_metadata or {}).get("index_columns", ())
        return {
            str(index["name"]): range(index["start"], index["stop"], index["step"])
            for index in indexes
            if isinstance(index, dict) and index["name"] not in (None, *schema.names)
        }
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}  # The columns themselves do not depend on the metadata.


class ArrowSource:
    """``layout`` is "parquet", or "file" or "stream" for the two forms of Arrow's own format."""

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
            open_reader = pa.ipc.open_file if layout == "file" else pa.ipc.open_stream
            self._file = open_reader(native)
            self._schema = self._file.schema

        self._peeked: list[Any] = []
        self._keys = self._first_keys()
        # A table that was cut after it left pandas keeps the metadata of the whole, so only a file
        # that says how many rows it has can show that the index is still its own.
        n_rows = self._file.metadata.num_rows if layout == "parquet" else None
        indexes = _range_indexes(self._schema).items()
        self._ranges = {name: index for name, index in indexes if len(index) == n_rows}
        self.names = [name for field in self._schema for name in self._names_in(field)]
        self.names += self._ranges
        fields = flattened(self._schema.names, list(self._schema), {})
        self.whole_views = [name for name, field in fields if is_list(field.type)]

    def _first_keys(self) -> dict[str, list[Any]]:
        """Returns each map's keys in the first batch, since the schema does not list them."""
        maps = [field.name for field in self._schema if pa.types.is_map(field.type)]
        if not maps:
            return {}
        first = list(islice(self._batches(KEY_ROWS, maps), 1))
        if self._layout == "stream":  # A stream cannot go back to its start.
            self._peeked = first
        return {name: _keys_of(batch[name]) for batch in first for name in maps}

    def _names_in(self, field: Any) -> list[str]:
        if field.name in self._keys:
            return [f"{field.name}_{key}" for key in self._keys[field.name]]
        return [name for name, _ in flattened([field.name], [field], {})]

    def _batches(self, size: int, fields: list[str]) -> Iterator[Any]:
        """Only Parquet heeds the size and the fields. Arrow's batches come as they were stored."""
        if self._layout == "parquet":
            # Asked for all the row groups at once, the reader holds on to all that it has read.
            batches = (
                batch
                for group in range(self._file.num_row_groups)
                for batch in self._file.iter_batches(size, [group], fields, use_threads=False)
            )
        elif self._layout == "file":
            batches = (self._file.get_batch(i) for i in range(self._file.num_record_batches))
        else:
            batches = self._file
        for batch in chain(self._peeked, batches):
            batch.validate(full=True)  # Damaged offsets would crash the process.
            yield batch

    def chunks(self, numeric: list[str], other: list[str]) -> Iterator[Chunk]:
        wanted = dict.fromkeys(numeric + other).keys()
        row_cells = len(wanted) + LIST_CELLS * len(wanted & self.whole_views)
        size = max(LEAST_BATCH_ROWS, BATCH_CELLS // row_cells)
        fields = [field.name for field in self._schema if wanted & self._names_in(field)]
        keys = {name: self._keys[name] for name in fields if name in self._keys}
        n_before = 0
        for batch in self._batches(size, fields):
            for name, known in keys.items():
                if new := set(_keys_of(batch[name])) - set(known):
                    raise InputError(
                        f"{name!r} has the keys {brief(new)}, which its first rows lack"
                    )
            columns = dict(flattened(batch.schema.names, batch.columns, keys))
            for name in wanted & self._ranges.keys():
                index = self._ranges[name][n_before : n_before + len(batch)]
                columns[name] = pa.array(np.arange(index.start, index.stop, index.step))
            n_before += len(batch)
            for start in range(0, len(batch), size):
                cells = {name: to_numpy(columns[name].slice(start, size)) for name in wanted}
                yield Chunk(cells, has_types=True)
        if n_before > size:
            # Arrow would keep its buffers, of about 100 MB, while the rows are judged.
            pa.default_memory_pool().release_unused()
