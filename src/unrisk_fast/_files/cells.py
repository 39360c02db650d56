"""Numbers and times as people write them. What cannot be read becomes NaN or NaT."""

import contextlib
import datetime
import re
import warnings
from typing import Any

import numpy as np

from .._arrays import Array
from .._errors import InputError, import_extra
from .._monitoring.windows import as_times
from .._scores.labels import factorize, is_missing

NUMERIC_DATE = re.compile(r"\s*(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{2})\b")


def to_number(cell: Any, decimal: str) -> float:
    if not isinstance(cell, str):
        usable = isinstance(cell, float | np.number) or (
            isinstance(cell, int) and abs(cell) < 1e308
        )
        return float(cell) if usable else np.nan
    text = cell.strip().lstrip("'").replace("\u2212", "-")
    if text.endswith("%"):
        return to_number(text[:-1], decimal) / 100
    if text.startswith("(") and text.endswith(")"):
        return -to_number(text[1:-1], decimal)
    thousands = "," if decimal == "." else "."
    if re.fullmatch(rf"[+-]?\d{{1,3}}([{thousands}'\s]\d{{3}})+[{decimal}]\d*", text):
        text = re.sub(rf"[{thousands}'\s]", "", text)
    try:
        return np.nan if thousands in text or "_" in text else float(text.replace(decimal, "."))
    except ValueError:
        return np.nan


def to_numbers(column: Array, decimal: str) -> Array:
    """A column of numbers, or a matrix from a column of lists."""
    if column.dtype.kind in "biuf":
        return column
    cells = [_items(cell) for cell in column.tolist()]
    widths = [len(cell) for cell in cells if isinstance(cell, list)]
    if len(widths) <= len(cells) / 2:
        return np.array([to_number(cell, decimal) for cell in cells])
    matrix = np.full((len(cells), np.bincount(widths).argmax()), np.nan)
    for row, cell in zip(matrix, cells):
        if isinstance(cell, list) and len(cell) == len(row):
            row[:] = [to_number(item, ".") for item in cell]
    return matrix


def _items(cell: Any) -> Any:
    if isinstance(cell, str) and cell.lstrip().startswith("["):
        return re.findall(r"[^\s,;\[\]]+", cell)
    return cell.tolist() if isinstance(cell, np.ndarray) else cell


def to_names(column: Array) -> Array:
    """Votes, labels or segments: text is trimmed, and is missing if nothing is left."""
    if column.dtype.kind not in "OUS":
        return column
    values, codes = factorize(column, "a column")
    values = [
        value.decode(errors="replace") if isinstance(value, bytes) else value for value in values
    ]
    return np.fromiter((x.strip() or None if isinstance(x, str) else x for x in values), object)[
        codes
    ]


def are_missing(column: Array) -> Array:
    values, codes = factorize(column, "a column")
    return np.array(list(map(is_missing, values)), bool)[codes]


class TimeReader:
    """Remembers whether the day or the month comes first, once a date has shown it."""

    def __init__(self, order: str | None) -> None:
        self.day_first = None if order is None else order == "dmy"

    def __call__(self, column: Array) -> Array:
        if column.dtype.kind in "Miuf":
            return as_times(column)
        values, codes = factorize(to_names(column), "times")
        texts = np.fromiter(values, object)
        times = as_times(texts)
        rest = [i for i in np.flatnonzero(np.isnat(times)) if not is_missing(values[i])]
        self._settle_order([str(values[i]) for i in rest])
        for i in rest:
            times[i] = self._parse(str(values[i]))
        return times[codes]

    def _settle_order(self, texts: list[str]) -> None:
        dates = [(int(m[1]), int(m[2]), m.string) for m in map(NUMERIC_DATE.match, texts) if m]
        if self.day_first is None:
            self.day_first = next((a > 12 for a, b, _ in dates if max(a, b) > 12), None)
        if self.day_first is None and (open_ones := [text for a, b, text in dates if a != b]):
            raise InputError(
                f"the date {open_ones[0]!r} may have its day or its month first; "
                "say which with --date-order dmy or mdy"
            )

    def _parse(self, text: str) -> Any:
        if not np.isnan(number := to_number(text, ".")):
            return as_times(np.array([number]))[0]
        parser, numeric = import_extra("dateutil.parser", "files"), NUMERIC_DATE.match(text)
        if numeric and int(numeric[2 if self.day_first else 1]) > 12:
            return None  # the parser would swap them in silence
        # Two defaults show a date that lacks a part; an unknown zone warns, and is refused.
        with contextlib.suppress(ValueError, OverflowError, Warning), warnings.catch_warnings():
            warnings.simplefilter("error")
            first, second = (
                parser.parse(
                    text,
                    default=datetime.datetime(year, n, n),
                    dayfirst=bool(numeric and self.day_first),
                )
                for year, n in ((2000, 1), (2004, 3))
            )
            if first == second:
                return as_times(np.array([first], object))[0]
        return None
