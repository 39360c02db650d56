"""Workbooks in the .xlsx format, through openpyxl.

A sheet is handed to the reader of CSV, so a workbook gives what its export would, with the same
allowance for titles and empty rows, but with every digit of its numbers.
"""

import contextlib
import csv
import io
import warnings
import zipfile
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any

from .._core.errors import InputError, import_extra
from .._core.names import brief
from .csv_files import CsvSource
from .csv_header import SAMPLE_RECORDS

BLOCK_ROWS = 10_000
# This is about the size of a full sheet of 20 columns, which takes minutes to read.
MAX_UNPACKED_BYTES = 1 << 30


def workbook_source(stream: IO[bytes], gaps: bool) -> CsvSource:
    """Opens the one visible sheet that holds a table."""
    if sum(entry.file_size for entry in zipfile.ZipFile(stream).infolist()) > MAX_UNPACKED_BYTES:
        limit = f"{MAX_UNPACKED_BYTES >> 30} GB"
        raise InputError(f"this workbook unpacks to over {limit}; save it as Parquet or CSV")
    openpyxl = import_extra("openpyxl", "files")
    with _reading():
        workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
        sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
        widths = [_table_width(sheet) for sheet in sheets]
    # A sheet of one column, such as instructions or a list of the classes, gives way to a table.
    tables = [sheet for sheet, width in zip(sheets, widths) if width > 1]
    tables = tables or [sheet for sheet, width in zip(sheets, widths) if width]
    if len(tables) > 1:
        titles = brief(sheet.title for sheet in tables)
        raise InputError(f"the sheets {titles} each hold a table; hide or remove all but one")
    return CsvSource(chain.from_iterable(map(_blocks, tables)), gaps, quoted=True)


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    """openpyxl warns of each feature that it ignores, and has no error of its own for damage."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")
            yield
    except (LookupError, TypeError, AttributeError, SyntaxError) as error:
        raise InputError(f"this workbook is damaged: {error}") from None


def _rows(sheet: Any) -> Iterator[list[str]]:
    """Yields each row without its trailing empty cells."""
    sheet.reset_dimensions()  # Some programs store a wrong size, which would cut rows off.
    for row in sheet.iter_rows(values_only=True):
        cells = ["" if cell is None else str(cell) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        yield cells


def _table_width(sheet: Any) -> int:
    """Returns the most cells that are filled in one of the first rows."""
    first = islice(filter(None, _rows(sheet)), SAMPLE_RECORDS)
    return max((sum(map(bool, cells)) for cells in first), default=0)


def _blocks(sheet: Any) -> Iterator[bytes]:
    """Only the columns that the first block fills are kept, since any other has no name."""
    rows = _rows(sheet)
    places: list[int] = []
    while True:
        with _reading():
            block = list(islice(rows, BLOCK_ROWS))
        if not block:
            return
        places = places or sorted({j for cells in block for j, cell in enumerate(cells) if cell})
        text = io.StringIO()
        writer = csv.writer(text)
        for cells in block:
            writer.writerow(cells[j] if j < len(cells) else "" for j in places)
        yield text.getvalue().encode(errors="replace")
