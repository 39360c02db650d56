"""JSON Lines, an array of records, or a table by columns.

`pyarrow.json` parses the usual block. Python's parser takes over for what it refuses or alters: a
bad line, a column that mixes numbers and text such as "NA", and integers that int64 cannot hold.
PyArrow reads only lines of objects, so the other two shapes are first rewritten as such lines.
"""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import chain, islice
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.errors import InputError, import_extra
from .._core.series import EXACT_FLOATS
from .arrow_files import flattened, pa, to_numpy
from .blocks import as_objects, parsed
from .cells import Chunk
from .columns import fold
from .discovery import has_classes

NAMING_LINES = 2000  # The columns are those that occur in so many first lines.
TYPING_RECORDS = 9  # So many first records show which columns hold text.
INDENTED = re.compile(rb"\s*\{\s*\n")


def array_source(text: bytes) -> "JsonSource":
    """Opens one array of records, which cannot be streamed."""
    return JsonSource(iter([_as_lines(_loaded(text))]), has_lines=False)


def lines_source(blocks: Iterator[bytes]) -> "JsonSource":
    """Opens text that starts with an object: either the first of many lines, or a whole table."""
    head = list(islice(blocks, 2))
    if len(head) < 2 or INDENTED.match(head[0]):
        head = [_by_rows(b"".join(chain(head, blocks)))]
    return JsonSource(chain(head, blocks), has_lines=True)


def _loaded(text: bytes) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise InputError("its JSON is nested too deeply") from None


def _as_lines(records: Iterable[Any]) -> bytes:
    return b"\n".join(json.dumps(record).encode() for record in records)


def _by_rows(text: bytes) -> bytes:
    """Rewrites a table by columns, as pandas saves one by default. Other text stays as it is."""
    try:
        table = _loaded(text)
    except ValueError:
        return text
    if not isinstance(table, dict):
        return text
    if not all(isinstance(column, dict | list) for column in table.values()):
        return text

    # One row whose views are lists or objects has this shape too, but holds only numbers.
    indexes = {tuple(cells) if isinstance(cells, dict) else len(cells) for cells in table.values()}
    columns = [
        list(cells.values()) if isinstance(cells, dict) else cells for cells in table.values()
    ]
    has_more = any(isinstance(cells[0], str | list | dict) for cells in columns if cells)
    if len(indexes) != 1 or not (has_more or has_classes(list(table))):
        raise InputError(
            "it is one JSON object, which may be one row or a table by columns; write it with "
            "orient='records'"
        )
    return _as_lines(dict(zip(table, row)) for row in zip(*columns))


def _flat_record(line: bytes) -> dict[str, Any] | None:
    """Returns a line's object, with names as `flattened` gives them, or None if it is no object."""
    try:
        record = json.loads(line)
        return _flat(record) if isinstance(record, dict) else None
    except (ValueError, RecursionError):
        return None


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    flat = {}
    for name, value in record.items():
        if isinstance(value, dict):
            flat.update({f"{name}_{key}": item for key, item in _flat(value).items()})
        else:
            flat[name] = value
    return flat


def _is_altered(cells: Array) -> bool:
    """PyArrow takes some text for times, and rounds long integers that it holds as floats."""
    if cells.dtype.kind == "f":
        return bool((np.abs(cells) >= EXACT_FLOATS).any())
    return cells.dtype.kind == "M"


class JsonSource:
    """Reads one object from each line. If the file itself ``has_lines``, errors name them."""

    class_names: list[object] | None = None
    has_all_names = False

    def __init__(self, blocks: Iterator[bytes], has_lines: bool) -> None:
        first = next(blocks, b"")
        self._blocks = chain([first], blocks)
        self._has_lines = has_lines
        records = list(filter(None, map(_flat_record, first.splitlines()[:NAMING_LINES])))
        if first and not records:
            raise InputError("no line is a JSON object; JSON Lines has one object on each line")
        self.names = list({fold(name): name for record in records for name in record}.values())

        cells = [cell for record in records[:TYPING_RECORDS] for cell in record.items()]
        lists = {name for row in records for name, value in row.items() if isinstance(value, list)}
        self.whole_views = [name for name in self.names if name in lists]
        self._texts = {name for name, value in cells if isinstance(value, str)}

    def chunks(self, numeric: list[str], other: list[str]) -> Iterator[Chunk]:
        def parse(block: bytes, line: int) -> Chunk:
            in_python = cache(partial(self._parse_in_python, block, line, numeric + other))
            columns = self._parse_with_arrow(block, numeric, other)
            if columns is None:
                return in_python()
            return Chunk(columns, lambda row: in_python().place(row))  # type: ignore[misc]

        return parsed(self._blocks, 1, parse)

    def _parse_with_arrow(
        self, block: bytes, numeric: list[str], other: list[str]
    ) -> dict[str, Array] | None:
        """Returns None if PyArrow refuses the block, or may not give it as it was written."""
        parser = import_extra("pyarrow.json", "files")
        texts = pa.schema([(name, pa.string()) for name in other if name in self._texts])
        reading = parser.ReadOptions(use_threads=False, block_size=len(block) + 1)
        parsing = parser.ParseOptions(explicit_schema=texts)
        try:
            table = parser.read_json(pa.BufferReader(block), reading, parsing)
            table.validate(full=True)
        except (pa.ArrowException, UnicodeError):
            return None

        flat = flattened(table.column_names, table.columns, {})
        by_fold = {fold(name): cells for name, cells in flat}
        if len(by_fold) < len(flat):  # The rows spell one name in several ways.
            return None
        wanted = {name: by_fold.get(fold(name), pa.nulls(len(table))) for name in numeric + other}
        if any(wanted[name].null_count for name in numeric):
            return None
        columns = {name: to_numpy(cells) for name, cells in wanted.items()}
        return None if any(_is_altered(columns[name]) for name in other) else columns

    def _parse_in_python(self, block: bytes, first_line: int, wanted: list[str]) -> Chunk:
        folded = cache(fold)
        lines = []
        records: list[dict[str, Any]] = []
        broken = {}
        for line, text in enumerate(block.splitlines(), first_line):
            if not text.strip():
                continue
            record = _flat_record(text)
            if record is None:
                broken[len(records)] = "it is not a JSON object"
            lines.append(line)
            records.append({folded(name): value for name, value in (record or {}).items()})
        columns = {
            name: as_objects([record.get(folded(name)) for record in records]) for name in wanted
        }
        return Chunk(columns, lambda row: f"line {lines[row]}" if self._has_lines else "", broken)
