"""CSV tables that are safe to open in a spreadsheet, and that survive being saved by one."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..._data.storage import write_atomically
from ..._read.cells import as_keys
from ..._report.render import flat_records
from ..._report.timeline import Timeline

FORMULA_STARTS = ("=", "+", "-", "@")
# A spreadsheet would drop such a number's leading zeros, or round it, or evaluate it.
ALTERED_NUMBER = re.compile(r"0\d+|\d{12,}|\d+[eE]\d+")


def as_csv(table: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([_without_formula(cell) for cell in row] for row in table)
    return text.getvalue().encode(errors="replace")


def _without_formula(cell: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running the cell."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell


def protected(cell: Any) -> str:
    """Returns the cell as a text that a spreadsheet will give back unchanged."""
    text = "" if cell is None else str(cell)
    return f"'{text}" if ALTERED_NUMBER.fullmatch(text) else text


def unprotected(key: Any) -> Any:
    """Returns an id without any apostrophe that this module gave it."""
    if isinstance(key, str) and key == _without_formula(protected(key[1:])):
        return as_keys(np.array([key[1:]], object))[0]
    return key


def save_windows_table(timeline: Timeline, path: str) -> None:
    """Writes one row for each window. A figure that a window lacks is an empty cell."""
    records = flat_records(timeline._records())
    rows = [["" if _is_nan(cell) else cell for cell in record.values()] for record in records]
    write_atomically(path, as_csv([list(records[0]), *rows]))


def _is_nan(cell: Any) -> bool:
    return isinstance(cell, float | np.floating) and bool(np.isnan(cell))
