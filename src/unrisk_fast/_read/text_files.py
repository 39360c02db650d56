"""CSV and JSON, in blocks of whole rows that are parsed on several threads. PyArrow parses a block
first; one that it refuses is parsed again in Python, which can say which cell is at fault."""

import codecs
import csv
import io
import json
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from itertools import chain, islice
from typing import IO, Any

import numpy as np

from .._core.arrays import Array
from .._core.errors import InputError, import_extra
from ..kernels._backend import thread_count
from .arrow_files import flattened, pa, to_numpy
from .cells import Chunk, Source, to_number
from .columns import fold

BLOCK_BYTES = 1 << 22
BOMS = {codecs.BOM_UTF32_LE: "utf-32", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
MAX_ROW_BYTES = 1 << 26


def text_source(stream: IO[bytes], start: bytes, encoding: str | None, gaps: bool) -> Source:
    encoding = next((name for bom, name in BOMS.items() if start.startswith(bom)), encoding)
    if encoding:
        stream = pa.transcoding_input_stream(pa.PythonFile(stream, "r"), encoding, "utf-8")
    first = stream.read(BLOCK_BYTES).removeprefix(codecs.BOM_UTF8)
    if b"\0" in first[:1000]:
        raise InputError("this is no format that unrisk reads; if it is text, give its --encoding")
    pieces = chain([first], iter(partial(stream.read, BLOCK_BYTES), b""))
    if re.match(rb"\s*\[\s*[{\]]", first):  # one JSON array, which cannot be streamed
        records = json.loads(b"".join(pieces))
        return JsonSource(iter([b"\n".join(json.dumps(each).encode() for each in records)]), False)
    if re.match(rb'\s*\{|(.*\n){1,3}\{\s*"[^"]+"\s*:', first):  # perhaps after a comment
        return JsonSource(whole_rows(pieces, quoted=False), True)
    return CsvSource(whole_rows(pieces, quoted=True), gaps)


def whole_rows(pieces: Iterator[bytes], quoted: bool) -> Iterator[bytes]:
    """Cut at a line's end that is not inside quotes."""
    rest = b""
    for piece in pieces:
        data = rest + piece
        newline = b"\n" if b"\n" in data else b"\r"
        cut = last = data.rfind(newline) + 1
        quotes = data.count(b'"', 0, cut) if quoted and b'"' in data else 0
        for _ in range(1000):
            if quotes % 2 == 0 or not cut:
                break
            earlier = data.rfind(newline, 0, cut - 1) + 1
            quotes, cut = quotes - data.count(b'"', earlier, cut), earlier
        cut = cut if cut and quotes % 2 == 0 else last  # a stray quote opens nothing
        if cut:
            yield data[:cut]
        if len(rest := data[cut:]) > MAX_ROW_BYTES:
            raise InputError(f"a row is longer than {MAX_ROW_BYTES >> 20} MB")
    if rest:
        yield rest


def parsed(
    blocks: Iterator[bytes], line: int, parse: Callable[[bytes, int], Chunk]
) -> Iterator[Chunk]:
    """``parse(block, its first line's number)`` in order, a few blocks ahead."""
    workers = min(thread_count(None), 8)
    pending: deque[Future[Chunk]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for block in blocks:
            pending.append(pool.submit(parse, block, line))
            line += int(np.count_nonzero(np.frombuffer(block, np.uint8) == 10)) or block.count(
                b"\r"
            )
            if len(pending) > workers:
                yield pending.popleft().result()
        yield from (each.result() for each in pending)


def as_objects(cells: list[Any]) -> Array:
    return np.fromiter((None if isinstance(x, str) and not x.strip() else x for x in cells), object)


def _records(text: str, delimiter: str, width: int = 0) -> Iterator[tuple[int, list[str]]]:
    """Each record with a value or ``width`` empty cells, after the number of lines to its end."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    real = (cells for cells in reader if any(map(str.strip, cells)) or 0 < width == len(cells))
    return ((reader.line_num, cells) for cells in real)


def _is_number(cell: str) -> bool:
    return not np.isnan([to_number(cell, "."), to_number(cell, ",")]).all()


class CsvSource:
    class_names: list[object] | None = None

    def __init__(self, blocks: Iterator[bytes], gaps: bool) -> None:
        """With ``gaps``, a row of empty cells is one on which every view is absent."""
        first, self._gaps = next(blocks, b""), gaps
        head = first[: 1 << 20].decode(errors="replace")
        self.names: list[str] = []
        self.whole_views: list[str] = []
        if not head.strip():
            return
        guesses = filter(None, (self._guess(head, each) for each in ",;\t|"))
        if (best := max(guesses, key=lambda guess: guess[0], default=None)) is None:
            raise InputError(
                "found no header: a row of column names, between commas, semicolons or tabs"
            )
        _, self._delimiter, self._header_lines, self._header, self._sample = best
        self.names = [name.strip() for name in self._header]
        if self._sample and min(map(len, self._sample)) == len(self.names) + 1:
            trailing = not any(cells[-1].strip() for cells in self._sample)
            self.names.insert(len(self.names) if trailing else 0, "")  # or R's unnamed index
        elif self._sample and not self.names[-1] and max(map(len, self._sample)) < len(self.names):
            self.names.pop()
        cells = zip(self.names, self._sample[0] if self._sample else ())
        self.whole_views = [name for name, cell in cells if cell.startswith("[")]
        lines = first.splitlines(keepends=True)[: self._header_lines]
        self._blocks = chain([first[sum(map(len, lines)) :]], blocks)

    @staticmethod
    def _guess(
        head: str, delimiter: str
    ) -> tuple[int, str, int, list[str], list[list[str]]] | None:
        """The header is the first row of names that is as wide as the rows below it."""
        try:
            records = list(islice(_records(head, delimiter), 60))
        except csv.Error:
            return None
        widths = Counter(len(cells) for _, cells in records if len(cells) > 1)
        width = max(widths, key=lambda each: widths[each] * each, default=0)
        for i, (line, cells) in enumerate(records):
            if len(cells) > 1 and abs(len(cells) - width) <= 1:
                filled = [cell for cell in cells if cell.strip()]
                if sum(map(_is_number, filled)) > len(filled) / 2:
                    return None
                if len(filled) >= max(2, 0.6 * width):
                    below = [cells for _, cells in records[i + 1 :] if len(cells) == width]
                    return widths[width] * width, delimiter, line, cells, below
        return None

    def chunks(self, numeric: list[str], other: list[str]) -> Iterator[Chunk]:
        places = {name: self.names.index(name) for name in numeric + other}
        if garbled := [name for name in places if "\ufffd" in name]:
            raise InputError(f"the column name {garbled[0]!r} is not UTF-8; give its --encoding")
        seen = {name: [cells[places[name]] for cells in self._sample] for name in numeric}
        marks = "".join(cell for cells in seen.values() for cell in cells if _is_number(cell))
        decimal = "," if marks.count(",") > marks.count(".") else "."
        floats = [name for name, cells in seen.items() if any(map(_is_number, cells))]
        parser = import_extra("pyarrow.csv", "files")
        types = {str(j): pa.float64() if x in floats else pa.string() for x, j in places.items()}
        empty = {"null_values": [""], "strings_can_be_null": True}
        columns = {"column_types": types, "include_columns": list(types)}
        convert = parser.ConvertOptions(decimal_point=decimal, **columns, **empty)
        dialect = parser.ParseOptions(delimiter=self._delimiter)

        def parse(block: bytes, line: int) -> Chunk:
            names = list(map(str, range(len(self.names))))
            read = parser.ReadOptions(
                use_threads=False, block_size=len(block) + 1, column_names=names
            )
            careful = cache(partial(self._carefully, block, line, places, decimal))
            try:
                table = parser.read_csv(pa.py_buffer(block), read, dialect, convert)
            except pa.ArrowInvalid:
                return careful()
            if any(table[str(places[name])].null_count for name in numeric):
                return careful()
            columns = {name: to_numpy(table[str(j)]) for name, j in places.items()}
            return Chunk(columns, lambda row: careful().place(row), decimal=decimal)  # type: ignore[misc]

        return parsed(self._blocks, self._header_lines + 1, parse)

    def _carefully(self, block: bytes, line: int, places: dict[str, int], decimal: str) -> Chunk:
        width, text = len(self.names), block.decode(errors="replace")
        records = [
            (number, cells)
            for number, cells in _records(text, self._delimiter, width * self._gaps)
            if [cells[0].lstrip("\ufeff"), *cells[1:]] != self._header
            and not cells[0].startswith("# ")
        ]
        broken = {
            row: f"the header has {width} cells, but this row {len(cells)}"
            for row, (_, cells) in enumerate(records)
            if len(cells) <= max(places.values()) or any(map(str.strip, cells[width:]))
        }
        columns = {
            name: as_objects([cells[j] if j < len(cells) else None for _, cells in records])
            for name, j in places.items()
        }
        return Chunk(columns, lambda row: f"line {line + records[row][0] - 1}", broken, decimal)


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
        lists = {name for each in records[:9] for name in each if isinstance(each[name], list)}
        self.whole_views = [name for name in self.names if name in lists]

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
        broken = {row: "it is not a JSON object" for row, x in enumerate(records) if x is None}
        rows = [{folded(name): value for name, value in (each or {}).items()} for each in records]
        columns = {name: as_objects([row.get(folded(name)) for row in rows]) for name in wanted}
        return Chunk(columns, lambda row: f"line {line + lines[row][0]}" * self._by_line, broken)
