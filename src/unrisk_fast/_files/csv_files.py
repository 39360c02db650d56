"""CSV and TSV, as people and spreadsheets save them."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from functools import cache, partial
from itertools import chain, islice

import numpy as np

from .._errors import InputError, import_extra
from .arrow_files import pa, to_numpy
from .cells import to_number
from .source import Chunk
from .text_blocks import as_objects, parsed


def _records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each record that has a value, after the number of lines up to its end."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    return ((reader.line_num, cells) for cells in reader if any(map(str.strip, cells)))


def _is_number(cell: str) -> bool:
    return not np.isnan([to_number(cell, "."), to_number(cell, ",")]).all()


class CsvSource:
    class_names: list[object] | None = None

    def __init__(self, blocks: Iterator[bytes]) -> None:
        first = next(blocks, b"")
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
        types = {
            str(j): pa.float64() if name in floats else pa.string() for name, j in places.items()
        }
        convert = parser.ConvertOptions(
            column_types=types,
            include_columns=list(types),
            decimal_point=decimal,
            null_values=[""],
            strings_can_be_null=True,
        )

        def parse(block: bytes, line: int) -> Chunk:
            names = list(map(str, range(len(self.names))))
            read = parser.ReadOptions(
                use_threads=False, block_size=len(block) + 1, column_names=names
            )
            careful = cache(partial(self._carefully, block, line, places, decimal))
            try:
                table = parser.read_csv(
                    pa.py_buffer(block),
                    read,
                    parser.ParseOptions(delimiter=self._delimiter),
                    convert,
                )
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
            for number, cells in _records(text, self._delimiter)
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
