"""Delimited text, as spreadsheets and people write it."""

import contextlib
import csv
import re
from collections.abc import Iterator
from functools import cache, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.errors import InputError, import_extra
from .._core.series import EXACT_FLOATS
from .._data.column import is_absent
from .arrow_files import pa, to_numpy
from .blocks import MAX_ROW_BYTES, as_objects, count_lines, parsed
from .cells import Chunk, to_names
from .columns import fold
from .csv_header import find_header, is_number, records_in

HEAD_BYTES = 1 << 20  # The header is sought in so many first bytes.
UNDECODED = "\N{REPLACEMENT CHARACTER}"


class Wanted(NamedTuple):
    """The columns to be read, and how."""

    places: dict[str, int]
    """Each column's position in a row."""
    numeric: list[str]
    floats: list[str]
    """The numeric columns that PyArrow is to convert. The others hold votes or lists."""
    decimal: str


class CsvSource:
    class_names: list[object] | None = None
    has_all_names = True

    def __init__(
        self,
        blocks: Iterator[bytes],
        gaps: bool,
        quoted: bool,
        numbers: frozenset[str] = frozenset(),
    ) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
        self._gaps = gaps
        self._quoted = quoted
        self._numbers = numbers
        self.names: list[str] = []
        self.whole_views: list[str] = []
        first = next(blocks, b"")
        head = first[:HEAD_BYTES].decode(errors="replace")
        if not head.strip():
            return

        self._header = find_header(head, quoted)
        self.names = self._header.names()
        for place, name in enumerate(self.names):
            filled = (cell for cell in self._header.sampled(place) if not is_absent(cell))
            if next(filled, "").startswith("["):
                self.whole_views.append(name)
        header_lines = first.splitlines(keepends=True)[: self._header.line]
        # If the header has a space after a delimiter, such spaces are no part of the cells.
        self._is_spaced = f"{self._header.delimiter} ".encode() in header_lines[-1]
        self._blocks = chain([first[sum(map(len, header_lines)) :]], blocks)

    def chunks(self, numeric: list[str], other: list[str]) -> Iterator[Chunk]:
        header = self._header
        places = {name: self.names.index(name) for name in numeric + other}
        for name in places:
            if UNDECODED in name:
                raise InputError(f"the column name {name!r} is not UTF-8; give its --encoding")
        floats = [name for name in numeric if any(map(is_number, header.sampled(places[name])))]
        decimal = header.decimal_mark(
            [places[name] for name in numeric], [places[name] for name in other]
        )
        wanted = Wanted(places, numeric, floats, decimal)
        return parsed(self._blocks, header.line + 1, partial(self._parse, wanted))

    def _parse(self, wanted: Wanted, block: bytes, line: int) -> Chunk:
        in_python = cache(partial(self._parse_in_python, wanted, block, line))
        columns = self._parse_with_arrow(wanted, block)
        if columns is None:
            return in_python()
        chunk = Chunk(columns, lambda row: in_python().place(row), decimal=wanted.decimal)  # type: ignore[misc]
        if self._quoted and b'"' in block and len(chunk) < count_lines(block):
            in_python()  # This raises an error if a stray quote has taken in other rows.
        return chunk

    def _parse_with_arrow(self, wanted: Wanted, block: bytes) -> dict[str, Array] | None:
        """Returns None if PyArrow refuses the block, or if a number is missing from it."""
        parser = import_extra("pyarrow.csv", "files")
        # PyArrow gets positions for names, because the real names may be repeated.
        keys = {name: str(place) for name, place in wanted.places.items()}
        types = dict.fromkeys(keys.values(), pa.string())
        types.update({keys[name]: pa.float64() for name in wanted.floats})
        reading = parser.ReadOptions(
            use_threads=False,
            block_size=len(block) + 1,
            column_names=list(map(str, range(len(self.names)))),
        )
        parsing = parser.ParseOptions(
            delimiter=self._header.delimiter, quote_char='"' if self._quoted else False
        )
        converting = parser.ConvertOptions(
            column_types=types,
            include_columns=list(types),
            decimal_point=wanted.decimal,
            null_values=[""],
            strings_can_be_null=True,
        )
        try:
            table = parser.read_csv(pa.py_buffer(block), reading, parsing, converting)
        except pa.ArrowInvalid:
            return None
        if any(table[keys[name]].null_count for name in wanted.numeric):
            return None
        columns = {}
        for name, key in keys.items():
            may_be_floats = wanted.decimal == "." and fold(name) in self._numbers
            columns[name] = _as_floats(table[key]) if may_be_floats else to_numpy(table[key])
        if self._is_spaced:
            for name in columns.keys() - wanted.numeric:
                columns[name] = to_names(columns[name])
        return columns

    def _parse_in_python(self, wanted: Wanted, block: bytes, first_line: int) -> Chunk:
        width = len(self.names)
        text = block.decode(errors="replace")
        # In a file of one column, an empty cell is always a gap, and never padding.
        blank_width = width if self._gaps or width == 1 else 0
        lines = []
        rows = []
        for record in records_in(text, self._header.delimiter, self._quoted, blank_width):
            line = first_line + record.line - 1
            self._check_quotes(record.cells, line, len(wanted.numeric))
            if self._is_row(record.cells, line):
                lines.append(line)
                rows.append(record.cells)

        ends_in_number = self.names[-1] in wanted.numeric
        broken = {
            row: f"the header has {width} cells, but this row {len(cells)}"
            for row, cells in enumerate(rows)
            if not self._fits(cells, ends_in_number)
        }
        columns = {
            name: as_objects([cells[place] if place < len(cells) else None for cells in rows])
            for name, place in wanted.places.items()
        }
        if UNDECODED in text and UNDECODED.encode() not in block:
            broken |= _undecoded_rows(columns)
        return Chunk(columns, lambda row: f"line {lines[row]}", broken, wanted.decimal)

    def _fits(self, cells: list[str], ends_in_number: bool) -> bool:
        """Whether a row is as wide as the header. Spare empty cells may hide a row that has
        shifted, so they pass only if the last column must hold a number."""
        width = len(self.names)
        if len(cells) > width:
            return ends_in_number and not any(map(str.strip, cells[width:]))
        return len(cells) == width or (len(cells) == width - 1 and not self.names[-1])

    def _is_row(self, cells: list[str], line: int) -> bool:
        """Whether a record is a row, rather than a comment or the header again."""
        header = self._header.cells
        # Files that were joined end to end may each bring a byte order mark.
        cells = [cells[0].lstrip("\ufeff"), *cells[1:]]
        if cells == header:
            return False
        if cells[0] in header and sorted(cells) == sorted(header):
            raise InputError(f"line {line} is the header in another order; split the file there")
        return not self._is_comment(cells)

    def _is_comment(self, cells: list[str]) -> bool:
        if not cells[0].startswith("#"):
            return False
        if len(cells) >= len(self.names) or any(map(is_number, cells)):
            return False
        rows_start_alike = any(row[0].startswith("#") for row in self._header.sample)
        return cells[0].startswith("# ") or not rows_start_alike

    def _check_quotes(self, cells: list[str], line: int, n_numbers: int) -> None:
        for cell in cells:
            if ("\n" in cell or "\r" in cell) and self._holds_rows(cell, n_numbers):
                opening = line - (cell.count("\n") or cell.count("\r"))
                raise InputError(
                    f"line {opening}: a quote opens, and takes in the rows up to line {line}; "
                    "close it, or read quotes as text with --no-quoting"
                )

    def _holds_rows(self, cell: str, n_numbers: int) -> bool:
        """Whether a cell of several lines is rows rather than prose. It is if it has a row's
        delimiters and numbers, or if each of its inner lines has a row's delimiters."""
        delimiter = self._header.delimiter
        per_row = len(self.names) - 1
        n_delimiters = cell.count(delimiter)
        parts = re.split(f"[{delimiter}\r\n]", cell)
        if n_delimiters >= per_row and sum(map(is_number, parts)) >= max(n_numbers, 1):
            return True
        if not self._is_spaced:  # Prose has a space after its commas.
            n_delimiters -= cell.count(f"{delimiter} ")
        n_inner_lines = sum(map(bool, cell.splitlines())) - 2
        return n_delimiters >= per_row * max(1, n_inner_lines)


def _as_floats(texts: Any) -> Array:
    """Returns floats if the column can be so without loss, which spares an object for each cell."""
    with contextlib.suppress(pa.ArrowInvalid):
        numbers = to_numpy(texts.cast(pa.float64()))
        if not (np.abs(numbers) >= EXACT_FLOATS).any():
            return numbers
    return to_numpy(texts)


def _undecoded_rows(columns: dict[str, Array]) -> dict[int, str]:
    return {
        row: f"column {name!r} is not UTF-8; give its --encoding"
        for name, cells in columns.items()
        for row, cell in enumerate(cells)
        if cell and UNDECODED in cell
    }
