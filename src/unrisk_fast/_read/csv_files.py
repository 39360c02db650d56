"""Delimited text, as spreadsheets and people write it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache, partial
from itertools import chain, islice
from typing import Any, TypeAlias

import numpy as np

from .._core.errors import InputError, import_extra
from .arrow_files import pa, to_numpy
from .blocks import MAX_ROW_BYTES, as_objects, count_lines, parsed
from .cells import THOUSANDS, Chunk, to_names, to_number
from .columns import fold

Guess: TypeAlias = tuple[tuple[int, ...], str, int, list[str], list[list[str]]]
"""Its merit, the delimiter, the lines up to the header's end, the header, and some rows."""
ID = re.compile(r"(.*id|row|index)?")


def _is_number(cell: str) -> bool:
    return not np.isnan([to_number(cell, "."), to_number(cell, ",")]).all()


class CsvSource:
    class_names: list[object] | None = None
    has_all_names = True

    def __init__(self, blocks: Iterator[bytes], gaps: bool, quoted: bool) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
        first, self._gaps, self._quoted = next(blocks, b""), gaps, quoted
        head = first[: 1 << 20].decode(errors="replace")
        self.names: list[str] = []
        self.whole_views: list[str] = []
        if not head.strip():
            return
        guesses = filter(None, (self._guess(head, each) for each in ",;\t|"))
        if (
            best := max(guesses, key=lambda guess: guess[0], default=None) or self._one_column(head)
        ) is None:
            raise InputError(
                "found no header: a row of names, not numbers, between commas, semicolons or tabs"
            )
        _, self._delimiter, self._header_lines, self._header, self._sample = best
        self.names = [name.strip() for name in self._header]
        if self._sample and min(map(len, self._sample)) == len(self.names) + 1:
            self.names.insert(self._unnamed_column(), "")
        elif self._sample and not self.names[-1] and max(map(len, self._sample)) < len(self.names):
            self.names.pop()
        cells = zip(self.names, self._sample[0] if self._sample else ())
        self.whole_views = [name for name, cell in cells if cell.startswith("[")]
        lines = first.splitlines(keepends=True)[: self._header_lines]
        self._is_spaced = f"{self._delimiter} ".encode() in lines[-1]
        self._blocks = chain([first[sum(map(len, lines)) :]], blocks)

    def _unnamed_column(self) -> int:
        """R's index comes first, and a delimiter at each row's end makes a last one."""
        firsts = [cells[0].strip() for cells in self._sample]
        is_index = len({*firsts}) == len(firsts) and all(
            x.isdecimal() or not _is_number(x) for x in firsts
        )
        is_spare = not any(cells[-1].strip() for cells in self._sample)
        counts = is_index and all(map(str.isdecimal, firsts)) and len(firsts) > 2
        if (counts and not ID.fullmatch(fold(self.names[0]))) if is_spare else not is_index:
            raise InputError("the rows have one cell more than the header; name every column")
        return len(self.names) * is_spare

    def _records(
        self, text: str, delimiter: str, width: int = 0
    ) -> Iterator[tuple[int, list[str]]]:
        """Each record with a value or ``width`` empty cells, after the lines up to its end."""
        quoting: Any = csv.QUOTE_MINIMAL if self._quoted else csv.QUOTE_NONE
        lines = io.StringIO(text, newline="")
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, quoting=quoting)
        real = (cells for cells in reader if any(map(str.strip, cells)) or 0 < width == len(cells))
        return ((reader.line_num, cells) for cells in real)

    def _guess(self, head: str, delimiter: str) -> Guess | None:
        """The header is the first row of names that is as wide as the rows below it. The wrong
        delimiter finds one too, but further down."""
        records = list(islice(self._records(head, delimiter), 60))
        widths = Counter(len(cells) for _, cells in records if len(cells) > 1)
        width = max(widths, key=lambda each: widths[each] * each, default=0)
        for i, (line, cells) in enumerate(records):
            if len(cells) > 1 and abs(len(cells) - width) <= 1:
                filled = [cell for cell in cells if cell.strip()]
                if sum(map(_is_number, filled)) > len(filled) / 2:
                    return None
                if len(filled) >= max(2, 0.6 * width) or (width == 2 and not cells[0]):
                    below = [cells for _, cells in records[i + 1 :] if len(cells) > 1]
                    merit = 2 * len(below) >= len(records) - i - 1, -line, width
                    return merit, delimiter, line, cells, [x for x in below if len(x) == width]
        return None

    def _one_column(self, head: str) -> Guess | None:
        records = list(islice(self._records(head, "\t"), 60)) or [(0, [])]
        (line, names), below = records[0], [cells for _, cells in records[1:]]
        is_one = len(names) == 1 and not re.search("[,;|]", names[0]) and not _is_number(names[0])
        are_cells = all(_is_number(x[0]) or not re.search("[,;|]", x[0]) for x in below)
        return ((), "\t", line, names, below) if is_one and are_cells else None

    def _decimal(self, numeric: list[str], other: list[str]) -> str:
        """The commoner mark in the scores or, if they have none that is plain, in the rest."""
        found = {
            name: [x for cells in self._sample for x in cells[self.names.index(name) :][:1]]
            for name in numeric + other
        }
        for names in numeric, other:
            cells = (x for name in names for x in found[name] if _is_number(x))
            marks = "".join(x for x in cells if "," not in x or not THOUSANDS.fullmatch(x))
            if "," in marks or "." in marks:
                return "," if marks.count(",") > marks.count(".") else "."
        if odd := [x for name in numeric for x in found[name] if "," in x and _is_number(x)]:
            raise InputError(f"the comma in {odd[0]!r} may mark decimals or thousands; remove it")
        return "."

    def chunks(self, numeric: list[str], other: list[str]) -> Iterator[Chunk]:
        places = {name: self.names.index(name) for name in numeric + other}
        if garbled := [name for name in places if "\ufffd" in name]:
            raise InputError(f"the column name {garbled[0]!r} is not UTF-8; give its --encoding")
        seen = {name: ["".join(x[places[name] :][:1]) for x in self._sample] for name in numeric}
        decimal = self._decimal(numeric, other)
        floats = [name for name, cells in seen.items() if any(map(_is_number, cells))]
        parser = import_extra("pyarrow.csv", "files")
        types = {str(j): pa.float64() if x in floats else pa.string() for x, j in places.items()}
        empty = {"null_values": [""], "strings_can_be_null": True}
        columns = {"column_types": types, "include_columns": list(types)}
        convert = parser.ConvertOptions(decimal_point=decimal, **columns, **empty)
        dialect = parser.ParseOptions(delimiter=self._delimiter, quote_char=self._quoted and '"')

        def parse(block: bytes, line: int) -> Chunk:
            names = list(map(str, range(len(self.names))))
            read = parser.ReadOptions(
                use_threads=False, block_size=len(block) + 1, column_names=names
            )
            careful = cache(partial(self._carefully, block, line, places, numeric, decimal))
            try:
                table = parser.read_csv(pa.py_buffer(block), read, dialect, convert)
            except pa.ArrowInvalid:
                return careful()
            if any(table[str(places[name])].null_count for name in numeric):
                return careful()
            if self._quoted and b'"' in block and len(table) < count_lines(block):
                careful()  # it refuses a quote that has taken rows in
            columns = {name: to_numpy(table[str(j)]) for name, j in places.items()}
            columns |= {name: to_names(columns[name]) for name in other if self._is_spaced}
            return Chunk(columns, lambda row: careful().place(row), decimal=decimal)  # type: ignore[misc]

        return parsed(self._blocks, self._header_lines + 1, parse)

    def _carefully(
        self, block: bytes, line: int, places: dict[str, int], numeric: list[str], decimal: str
    ) -> Chunk:
        width, text = len(self.names), block.decode(errors="replace")
        records = [
            (number, cells)
            for number, cells in self._records(
                text, self._delimiter, width * (self._gaps or width == 1)
            )
            if self._is_row(cells, line + number - 1, len(numeric))
        ]
        # Spare empty cells hide a shifted row, unless it would have ended in a score.
        is_padded = self.names[-1] in numeric
        broken = {
            row: f"the header has {width} cells, but this row {len(cells)}"
            for row, (_, cells) in enumerate(records)
            if len(cells) < width - (not self.names[-1])
            or (len(cells) > width and (not is_padded or any(map(str.strip, cells[width:]))))
        }
        columns = {
            name: as_objects([cells[j] if j < len(cells) else None for _, cells in records])
            for name, j in places.items()
        }
        for name, column in (
            columns.items() if "\ufffd" in text and "\ufffd".encode() not in block else ()
        ):
            garbled = (row for row, cell in enumerate(column) if cell and "\ufffd" in cell)
            broken |= dict.fromkeys(garbled, f"column {name!r} is not UTF-8; give its --encoding")
        return Chunk(columns, lambda row: f"line {line + records[row][0] - 1}", broken, decimal)

    def _is_row(self, cells: list[str], line: int, n_scores: int) -> bool:
        """Rather than a comment, or the header again."""
        for cell in cells:
            if ("\n" in cell or "\r" in cell) and self._holds_rows(cell, n_scores):
                opening = line - (cell.count("\n") or cell.count("\r"))
                raise InputError(
                    f"line {opening}: a quote opens, and takes in the rows up to line {line}; "
                    "close it, or read quotes as text with --no-quoting"
                )
        own = [cells[0].lstrip("\ufeff"), *cells[1:]]
        if own != self._header and own[0] in self._header and sorted(own) == sorted(self._header):
            raise InputError(f"line {line} is the header in another order; split the file there")
        is_comment = (
            own[0].startswith("#")
            and len(own) < len(self.names)
            and not any(map(_is_number, own))
            and (own[0].startswith("# ") or not any(x[0].startswith("#") for x in self._sample))
        )
        return own != self._header and not is_comment

    def _holds_rows(self, cell: str, n_scores: int) -> bool:
        """It has a row's scores; or each line has its delimiters, which prose follows by spaces."""
        gaps, lines = len(self.names) - 1, sum(map(bool, cell.splitlines()))
        numbers = sum(map(_is_number, re.split(f"[{self._delimiter}\r\n]", cell)))
        tight = len(re.findall(f"[{self._delimiter}]" + "(?! )" * (not self._is_spaced), cell))
        has_scores = cell.count(self._delimiter) >= gaps and numbers >= max(n_scores, 1)
        return has_scores or tight >= gaps * max(1, lines - 2)
