"""Tables that are safe to open in a spreadsheet, and that survive being saved by one."""

import codecs
import contextlib
import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..._core.errors import InputError, import_extra
from ..._data.storage import write_atomically
from ..._read.cells import as_keys
from ..._read.inputs import Dialect, Input
from ..._report.render import flat_records
from ..._report.timeline import Timeline

Table = Sequence[Sequence[Any]]

FORMULA_STARTS = ("=", "+", "-", "@")
# A spreadsheet would drop such a number's leading zeros, or round it, or evaluate it.
ALTERED_NUMBER = re.compile(r"0\d+|\d{12,}|\d+[eE]\d+")
# XML cannot hold these characters.
UNWRITABLE = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
TEXT_FORMAT = "@"  # A cell in this format stays text when someone edits it.
SHEET_ROWS = 1 << 20  # A sheet has no more.


def is_workbook(path: str) -> bool:
    return Path(path).suffix.lower() == ".xlsx"


def save_table(table: Table, path: str, sources: Iterable[Path] = (), marked: bool = False) -> None:
    """Writes the format that the path's suffix names, which is CSV unless it is .xlsx or .tsv.
    Text that is ``marked`` starts with the byte order mark, without which a spreadsheet would not
    take it for UTF-8. ``sources`` are as for `write_atomically`."""
    if is_workbook(path):
        return write_atomically(path, _as_workbook(table), sources)
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t" if Path(path).suffix.lower() == ".tsv" else ",")
    writer.writerows([_without_formula(cell) for cell in row] for row in table)
    mark = codecs.BOM_UTF8 if marked else b""
    write_atomically(path, mark + text.getvalue().encode(errors="replace"), sources)


def _as_workbook(table: Table) -> bytes:
    if len(table) > SHEET_ROWS:
        raise InputError(f"a sheet holds at most {SHEET_ROWS:,} rows; write CSV")
    openpyxl = import_extra("openpyxl", "files")
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()
    sheet.freeze_panes = "A2"

    def as_cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        text = UNWRITABLE.sub("\N{REPLACEMENT CHARACTER}", value)
        cell = openpyxl.cell.WriteOnlyCell(sheet, text)
        cell.data_type = "s"  # openpyxl would take a text that starts with = for a formula.
        cell.number_format = TEXT_FORMAT
        return cell

    for row in table:
        sheet.append(list(map(as_cell, row)))
    data = io.BytesIO()
    workbook.save(data)
    return data.getvalue()


def header_of(path: str) -> list[str]:
    """Returns a table's column names, or none if the file is no table."""
    with contextlib.suppress(InputError), Input((Path(path),)).open(Dialect()) as source:
        return source.names
    return []


def _without_formula(cell: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running the cell."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell


def protected(text: str) -> str:
    """Returns a text that a spreadsheet will give back unchanged from a CSV file."""
    return f"'{text}" if ALTERED_NUMBER.fullmatch(text) else text


def unprotected(key: Any) -> Any:
    """Returns an id without any apostrophe that this module gave it."""
    if isinstance(key, str) and key == _without_formula(protected(key[1:])):
        return as_keys(np.array([key[1:]], object))[0]
    return key


def save_windows_table(timeline: Timeline, path: str) -> None:
    """Writes one row for each window. A figure that a window lacks is an empty cell."""
    records = flat_records(timeline._records())
    rows = [[None if _is_nan(cell) else cell for cell in record.values()] for record in records]
    save_table([list(records[0]), *rows], path)


def _is_nan(cell: Any) -> bool:
    return isinstance(cell, float | np.floating) and bool(np.isnan(cell))
