"""JSON Lines."""

import json
from collections.abc import Iterator
from functools import cache, partial
from itertools import chain
from typing import Any

from .._errors import InputError, import_extra
from .._scores.columns import fold
from .arrow_files import flattened, pa, to_numpy
from .source import Chunk
from .text_blocks import as_objects, parsed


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


class JsonSource:
    class_names: list[object] | None = None

    def __init__(self, blocks: Iterator[bytes], by_line: bool) -> None:
        first = next(blocks, b"")
        self._blocks, self._by_line = chain([first], blocks), by_line
        # A partly filled label is a key that the first rows may lack.
        records = [each for each in map(_flat_record, first.splitlines()[:2000]) if each]
        if first and not records:
            raise InputError("no line is a JSON object; JSON Lines has one object on each line")
        self.names = list({fold(name): name for each in records for name in each}.values())
        self.whole_views = [
            name
            for name in self.names
            if any(isinstance(each.get(name), list) for each in records[:9])
        ]

    def chunks(self, numeric: list[str], other: list[str]) -> Iterator[Chunk]:
        parser, wanted = import_extra("pyarrow.json", "files"), numeric + other

        def parse(block: bytes, line: int) -> Chunk:
            careful = cache(partial(self._carefully, block, line, wanted))
            options = parser.ReadOptions(use_threads=False, block_size=len(block) + 1)
            try:
                read = parser.read_json(pa.BufferReader(block), options)
                table = dict(flattened(read.column_names, read.columns))
                columns = {name: to_numpy(table[name]) for name in wanted}
            except (pa.ArrowException, KeyError):
                return careful()
            if any(table[name].null_count for name in numeric):
                return careful()
            return Chunk(columns, lambda row: careful().place(row))  # type: ignore[misc]

        return parsed(self._blocks, 1, parse)

    def _carefully(self, block: bytes, line: int, wanted: list[str]) -> Chunk:
        lines = [(i, text) for i, text in enumerate(block.splitlines()) if text.strip()]
        records, folded = [_flat_record(text) for _, text in lines], cache(fold)
        broken = {
            row: "it is not a JSON object" for row, each in enumerate(records) if each is None
        }
        rows = [{folded(name): value for name, value in (each or {}).items()} for each in records]
        columns = {name: as_objects([row.get(folded(name)) for row in rows]) for name in wanted}
        return Chunk(columns, lambda row: f"line {line + lines[row][0]}" * self._by_line, broken)
