"""JSON Lines, an array of records, or a table by columns."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import chain, islice
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.errors import InputError, import_extra
from .arrow_files import flattened, pa, to_numpy
from .blocks import as_objects, parsed
from .cells import Chunk
from .columns import fold
from .discovery import has_classes


def _loaded(data: bytes) -> Any:
    try:
        return json.loads(data)
    except RecursionError:
        raise InputError("its JSON is nested too deeply") from None


def array_source(data: bytes) -> "JsonSource":
    return JsonSource(iter([_as_lines(_loaded(data))]), False)


def _as_lines(records: Iterable[Any]) -> bytes:
    return b"\n".join(json.dumps(each).encode() for each in records)


def _by_rows(block: bytes) -> bytes:
    """A file that is one object of objects is one row, or a table by columns as pandas writes
    it."""
    try:
        whole = _loaded(block)
    except ValueError:
        return block
    if not isinstance(whole, dict) or not all(isinstance(x, dict | list) for x in whole.values()):
        return block
    keys = {tuple(x) if isinstance(x, dict) else len(x) for x in whole.values()}
    columns = [list(x.values() if isinstance(x, dict) else x) for x in whole.values()]
    is_nested = any(isinstance(x, str | list | dict) for each in columns for x in each[:1])
    if len(keys) != 1 or not (is_nested or has_classes(list(whole))):
        raise InputError(
            "it is one JSON object, which may be one row or a table by columns; write it with "
            "orient='records'"
        )
    return _as_lines(dict(zip(whole, row)) for row in zip(*columns))


def _flat_record(line: bytes) -> dict[str, Any] | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    if not isinstance(record, dict):
        return None
    flat: dict[str, Any] = {}
    for name, value in record.items():
        nested = isinstance(value, dict)
        flat |= {f"{name}_{key}": item for key, item in value.items()} if nested else {name: value}
    return flat


def _is_altered(cells: Array) -> bool:
    """PyArrow takes some text for times, and rounds long whole numbers."""
    kind = cells.dtype.kind
    return kind == "M" or (kind == "f" and bool((np.abs(cells) >= 2**53).any()))


class JsonSource:
    class_names: list[object] | None = None
    has_all_names = False

    def __init__(self, blocks: Iterator[bytes], by_line: bool) -> None:
        first, more = next(blocks, b""), list(islice(blocks, 1))
        if re.match(rb"\s*\{\s*\n", first):  # indented, so it is not one object a line
            first, more = b"".join([first, *more, *blocks]), []
        first = _by_rows(first) if by_line and not more else first
        self._blocks, self._by_line = chain([first], more, blocks), by_line
        records = [each for each in map(_flat_record, first.splitlines()[:2000]) if each]
        if first and not records:
            raise InputError("no line is a JSON object; JSON Lines has one object on each line")
        self.names = list({fold(name): name for each in records for name in each}.values())
        lists = {name for each in records[:9] for name in each if isinstance(each[name], list)}
        self.whole_views = [name for name in self.names if name in lists]
        self._texts = {name for each in records[:9] for name in each if isinstance(each[name], str)}

    def chunks(self, numeric: list[str], other: list[str]) -> Iterator[Chunk]:
        parser, wanted = import_extra("pyarrow.json", "files"), numeric + other
        texts = [(name, pa.string()) for name in other if name in self._texts]
        as_written = parser.ParseOptions(explicit_schema=pa.schema(texts))

        def parse(block: bytes, line: int) -> Chunk:
            careful = cache(partial(self._carefully, block, line, wanted))
            options = parser.ReadOptions(use_threads=False, block_size=len(block) + 1)
            try:
                read = parser.read_json(pa.BufferReader(block), options, as_written)
                read.validate(full=True)
            except (pa.ArrowException, UnicodeError):
                return careful()
            table = {fold(x): own for x, own in flattened(read.column_names, read.columns, {})}
            found = {name: table.get(fold(name), pa.nulls(len(read))) for name in wanted}
            columns = {name: to_numpy(x) for name, x in found.items()}
            is_altered = any(_is_altered(columns[name]) for name in other)
            if (
                is_altered
                or len(table) < len(read.column_names)
                or any(found[name].null_count for name in numeric)
            ):
                return careful()
            return Chunk(columns, lambda row: careful().place(row))  # type: ignore[misc]

        return parsed(self._blocks, 1, parse)

    def _carefully(self, block: bytes, line: int, wanted: list[str]) -> Chunk:
        lines = [(i, text) for i, text in enumerate(block.splitlines()) if text.strip()]
        records, folded = [_flat_record(text) for _, text in lines], cache(fold)
        broken = {row: "it is not a JSON object" for row, x in enumerate(records) if x is None}
        rows = [{folded(name): value for name, value in (each or {}).items()} for each in records]
        columns = {name: as_objects([row.get(folded(name)) for row in rows]) for name in wanted}
        return Chunk(columns, lambda row: f"line {line + lines[row][0]}" * self._by_line, broken)
