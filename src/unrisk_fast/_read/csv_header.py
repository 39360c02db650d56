"""The guesses that the start of a CSV file needs: its delimiter, its header and its decimal mark.

This set of guesses is closed. A form that they miss gets a flag or a refusal, not another guess.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from .._core.errors import InputError
from .cells import to_number
from .columns import fold

DELIMITERS = ",;\t|"
SAMPLE_RECORDS = 60  # The guesses rest on so many first records.
NAMED_SHARE = 0.6  # A header names at least this share of the columns, where a title fills few.
ID = re.compile(r"(.*id|row|index)?")


class CsvRecord(NamedTuple):
    line: int
    """The number of the record's last line, from 1."""
    cells: list[str]


def records_in(
    text: str, delimiter: str, quoted: bool, blank_width: int = 0
) -> Iterator[CsvRecord]:
    """Yields the records that hold a value, and those of exactly ``blank_width`` empty cells."""
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, quoting=quoting)
    for cells in reader:
        if any(map(str.strip, cells)) or 0 < blank_width == len(cells):
            yield CsvRecord(reader.line_num, cells)


def is_number(cell: str) -> bool:
    """Whether the cell is a number with either decimal mark."""
    return any(not np.isnan(to_number(cell, mark, whole_groups=True)) for mark in ".,")


@dataclass(frozen=True)
class Header:
    delimiter: str
    line: int
    """The number of the header's last line, from 1."""
    cells: list[str]
    """The header as it was written."""
    sample: list[list[str]]
    """The first rows below it."""
    merit: tuple[int, ...] = ()
    """Of the headers that the delimiters find, the one with the highest merit is taken."""

    def names(self) -> list[str]:
        """Returns a name for each cell of a row. The header itself may have one more or fewer."""
        names = [cell.strip() for cell in self.cells]
        widths = list(map(len, self.sample))
        if widths and min(widths) == len(names) + 1:
            return self._with_unnamed_column(names)
        if widths and max(widths) < len(names) and not names[-1]:
            return names[:-1]
        return names

    def _with_unnamed_column(self, names: list[str]) -> list[str]:
        """R writes an index before each row, and a delimiter at each row's end makes a last
        column. Rows that fit neither, or both, are refused."""
        firsts = [cells[0].strip() for cells in self.sample]
        are_distinct = len(set(firsts)) == len(firsts)
        may_be_index = are_distinct and all(
            cell.isdecimal() or not is_number(cell) for cell in firsts
        )
        if any(cells[-1].strip() for cells in self.sample):
            if may_be_index:
                return ["", *names]
        else:
            counts_rows = may_be_index and len(firsts) > 2 and all(map(str.isdecimal, firsts))
            if not counts_rows or ID.fullmatch(fold(names[0])):
                return [*names, ""]
        raise InputError("the rows have one cell more than the header; name every column")

    def sampled(self, place: int) -> list[str]:
        """Returns the sample's cells in one column."""
        return [cells[place] for cells in self.sample if place < len(cells)]

    def decimal_mark(self, numeric: Sequence[int], other: Sequence[int]) -> str:
        """Returns the commoner mark in the ``numeric`` columns or, if they show none, in the
        ``other`` ones. A number such as 1,500 shows nothing."""
        scores = self._numbers_in(numeric)
        mark = self._commoner_mark(scores) or self._commoner_mark(self._numbers_in(other))
        if mark:
            return mark
        for number in scores:
            if "," in number or "." in number:
                name = "comma" if "," in number else "point"
                raise InputError(
                    f"the {name} in {number!r} may mark decimals or thousands; save the numbers "
                    "without marks of thousands, or with another number of decimals"
                )
        return "."

    def _numbers_in(self, places: Sequence[int]) -> list[str]:
        return [cell for place in places for cell in self.sampled(place) if is_number(cell)]

    def _commoner_mark(self, numbers: list[str]) -> str | None:
        marks = Counter(map(self._mark_shown_by, numbers))
        if marks[","] > marks["."]:
            return ","
        return "." if marks["."] else None

    def _mark_shown_by(self, number: str) -> str | None:
        """Returns the only decimal mark with which it is a number. Files whose points mark
        thousands have semicolons between their cells, so in any other a point is taken as it is."""
        marks = [mark for mark in ".," if not np.isnan(to_number(number, mark, whole_groups=True))]
        if len(marks) == 1:
            return marks[0]
        return "." if "." in number and self.delimiter != ";" else None


def find_header(head: str, quoted: bool) -> Header:
    """``head`` is the start of the file."""
    guesses = filter(None, (_header_with(head, delimiter, quoted) for delimiter in DELIMITERS))
    header = max(guesses, key=lambda guess: guess.merit, default=None)
    header = header or _header_of_one_column(head, quoted)
    if header is None:
        raise InputError(
            "found no header: a row of names, not numbers, between commas, semicolons or tabs"
        )
    return header


def _header_with(head: str, delimiter: str, quoted: bool) -> Header | None:
    """The header is the first row of names that is about as wide as most rows. A wrong delimiter
    may find one too, but further down, or above rows of which it splits few."""
    records = list(islice(records_in(head, delimiter, quoted), SAMPLE_RECORDS))
    counts = Counter(len(cells) for _, cells in records if len(cells) > 1)
    width = max(counts, key=lambda n_cells: counts[n_cells] * n_cells, default=0)
    for i, (line, cells) in enumerate(records):
        if len(cells) < 2 or abs(len(cells) - width) > 1:
            continue
        filled = [cell for cell in cells if cell.strip()]
        if sum(map(is_number, filled)) > len(filled) / 2:
            return None
        is_index_and_one = width == 2 and not cells[0]
        if len(filled) >= max(2, NAMED_SHARE * width) or is_index_and_one:
            below = [record.cells for record in records[i + 1 :]]
            splits_most = 2 * sum(len(row) > 1 for row in below) >= len(below)
            sample = [row for row in below if len(row) == width]
            return Header(delimiter, line, cells, sample, merit=(splits_most, -line, width))
    return None


def _header_of_one_column(head: str, quoted: bool) -> Header | None:
    records = list(islice(records_in(head, "\t", quoted), SAMPLE_RECORDS))
    if not records:
        return None
    line, cells = records[0]
    if len(cells) != 1 or _has_delimiter(cells[0]) or is_number(cells[0]):
        return None
    sample = [record.cells for record in records[1:]]
    if any(_has_delimiter(row[0]) and not is_number(row[0]) for row in sample):
        return None
    return Header("\t", line, cells, sample)


def _has_delimiter(cell: str) -> bool:
    return bool(re.search("[,;|]", cell))
