"""Times as people write them, in UTC seconds. What cannot be read becomes NaT."""

import contextlib
import datetime
import re
import warnings
from functools import partial
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.errors import InputError, import_extra
from .._core.names import factorize, is_missing
from .cells import to_names, to_number

DEFAULT_DAYS = ((2000, 1, 1), (2004, 3, 3))
NUMERIC_DATE = re.compile(r"\s*(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{2})\b")


def as_times(values: Array) -> Array:
    """UTC seconds, NaT where a value is no time. Times without a zone are taken as they are."""
    if values.dtype.kind == "M":
        return values.astype("M8[s]")
    if values.dtype.kind in "iuf":
        return _from_epoch(values.astype(np.float64))
    distinct, codes = factorize(values, "times")
    return np.array([_as_time(value) for value in distinct], "M8[s]")[codes]


def _from_epoch(numbers: Array) -> Array:
    """Seconds, milliseconds, microseconds or nanoseconds since 1973, told apart by their size;
    or dates written as 20240131."""
    for _ in range(3):
        numbers = np.where(numbers >= 1e11, numbers / 1000, numbers)
    times, valid = np.full(len(numbers), "NaT", "M8[s]"), (numbers >= 1e8) & (numbers < 1e11)
    times[valid] = numbers[valid].astype(np.int64)
    for compact in np.unique(numbers[(numbers > 19e6) & (numbers < 22e6)].astype(np.int64)):
        times[numbers == compact] = _as_time(str(compact))
    return times


def _as_time(value: Any) -> Any:
    if isinstance(value, str):
        try:
            value = datetime.datetime.fromisoformat(value.strip())
        except ValueError:
            return None
    if is_missing(value) or not isinstance(value, datetime.date):
        return None
    if isinstance(value, datetime.datetime) and value.tzinfo:
        return value.astimezone(datetime.UTC).replace(tzinfo=None)
    return value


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
            parse = partial(parser.parse, text, dayfirst=bool(numeric and self.day_first))
            first, second = (parse(default=datetime.datetime(*day)) for day in DEFAULT_DAYS)
            if first == second:
                return as_times(np.array([first], object))[0]
        return None
