"""Times as people write them, in UTC seconds. What cannot be read becomes NaT.

Each distinct value is parsed by `datetime` if it can be, and by dateutil otherwise. This module
adds what they lack: they would guess the order of 01/02/2024, and fill in a missing date.
`pandas.to_datetime` guesses that order too, and cannot read 2025032913 or JavaScript's dates.
"""

import contextlib
import datetime
import re
import time
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.errors import InputError, check_choice, import_extra, option
from .._core.names import factorize, is_missing
from .cells import to_number

ORDERS = ("dmy", "mdy", "ymd")
TICKS_PER_SECOND = {np.dtype("M8[ms]"): 10**3, np.dtype("M8[us]"): 10**6, np.dtype("M8[ns]"): 10**9}
NOT_A_TIME = "is not a time; ISO 8601 always works"

# This finds three numbers whose order is open. After a space, 10.30.00 may be a time of day, so
# there it needs slashes or a year of four digits.
NUMERIC_DATE = re.compile(
    r"(?:^|(?<= )(?=\d+[./-] ?\d+[./-] ?\d{4}|\d+/))(\d{1,2})[./-] ?(\d{1,2})[./-] ?(\d{4}|\d{2})\b"
)
YEAR_FIRST = re.compile(r"(?<![\d+-])\d{4}[./ -]+\d\d?[./ -]+\d")
# Once its date is rewritten, a text of this form can skip dateutil, which is far slower. Other
# forms cannot: `datetime` would take the time of day 14.49 for 14:00.
PLAIN_ISO = re.compile(r"\d{4}-\d\d-\d\d( ([01]\d|2[0-3]):\d\d(:\d\d(\.\d+)?)?)?")
# These are a month and a quarter, as in 2025-03, 2025Q1 and 2025-Q1. Each counts as its start.
MONTH = re.compile(r"\d{4}-\d\d")
QUARTER = re.compile(r"(?P<year>\d{4})[- ]?[Qq](?P<quarter>[1-4])")
YEAR_ALONE = re.compile(r"(19|20)\d\d")
COMPACT = re.compile(r"(?P<date>(19|20)\d{6})(?P<clock>(\d\d){0,3})")
# dateutil would reverse the sign of GMT+0900, as POSIX does, so it is given only the offset.
ZONE = re.compile(r"(?:GMT|UTC)\s*([+-][\d:]+)( \(.*\))?$")
LONGEST_TIME = 200  # Only so many characters of a text are parsed.

# Digits such as 250329134500 may spell a date, so a Unix time must lie in a plausible year.
EARLIEST_SECONDS = 1e8  # This is in 1973.
EARLIEST_FINER = 4e11  # As milliseconds, this is in 1982.
YEARS_AHEAD = 10
YEAR = 365.25 * 86400
TELLING_NUMBERS = 50  # About so many numbers of a column show whether they spell dates.
DAYS_AHEAD = 366  # Logs are of the past, so an order that gives later dates is the less likely.


def from_iso(values: Array) -> Array:
    """Reads ISO 8601, and objects that are times already."""
    return np.array(list(map(_from_iso, values)), "M8[s]")


def _from_iso(value: Any) -> Any:
    with contextlib.suppress(ValueError, OverflowError):
        value = getattr(value, "start_time", value)  # A pandas period counts as its start.
        if isinstance(value, str) and not value.replace(".", "", 1).isdecimal():
            value = datetime.datetime.fromisoformat(_first_day(value))
        if isinstance(value, datetime.datetime) and value.tzinfo:
            return value.astimezone(datetime.UTC).replace(tzinfo=None)
        if isinstance(value, datetime.date | np.datetime64) and not is_missing(value):
            return value
    return None


def _first_day(text: str) -> str:
    if match := QUARTER.fullmatch(text):
        return f"{match['year']}-{3 * int(match['quarter']) - 2:02}-01"
    return f"{text}-01" if MONTH.fullmatch(text) else text


def _in_seconds(times: Array) -> Array:
    """NumPy's own conversion takes five times as long as dividing the ticks."""
    per_second = TICKS_PER_SECOND.get(times.dtype)
    if per_second is None or np.isnat(times).any():
        return times.astype("M8[s]")
    return (times.view(np.int64) // per_second).view("M8[s]")


def _from_numbers(numbers: Array) -> Array:
    """Reads digits such as 2024, 20240131 or 20240131134500 if most spell a date, or else Unix
    time."""
    sample = np.unique(numbers[:: 1 + len(numbers) // TELLING_NUMBERS])
    n_dates = sum(_from_digits(number) is not None for number in sample)
    if 2 * n_dates <= len(sample):
        return _from_unix(numbers)
    distinct, codes = np.unique(numbers, return_inverse=True)
    return np.array(list(map(_from_digits, distinct)), "M8[s]")[codes]


def _from_unix(numbers: Array) -> Array:
    """A number's size shows whether it counts seconds, or milli-, micro- or nanoseconds."""
    for _ in range(3):
        numbers = np.where(numbers >= EARLIEST_FINER, numbers / 1000, numbers)
    is_plausible = (numbers >= EARLIEST_SECONDS) & (numbers < time.time() + YEARS_AHEAD * YEAR)
    times = np.full(len(numbers), "NaT", "M8[s]")
    times[is_plausible] = numbers[is_plausible].astype(np.int64)
    return times


def _from_digits(number: float) -> Any:
    """Returns the time that the digits spell, None if they spell none, or NaT if they spell two."""
    digits = f"{number:.0f}"
    if YEAR_ALONE.fullmatch(digits) and number % 1 == 0:
        return np.datetime64(digits, "s")
    match = COMPACT.fullmatch(digits)
    if not match:
        return None
    moment = _from_iso(f"{match['date']}T{match['clock'] or '00'}")
    # With a year of two digits, 2003011000 is on 1 March 2020 and not in 2003.
    has_rival = len(match["clock"]) in (2, 4) and _from_iso(f"20{digits[:6]}T{digits[6:]}")
    return np.datetime64("NaT", "s") if moment and has_rival else moment


class TimeReader:
    """Remembers the order of day, month and year, once the dates have shown it. A time without a
    zone is taken as it is."""

    def __init__(self, order: str | None = None) -> None:
        check_choice(option("date_order"), order or ORDERS[0], ORDERS)
        self.orders = [order] if order else list(ORDERS)

    def __call__(self, column: Array, what: str = "times") -> Array:
        if column.ndim == 1 and column.dtype.kind == "M":
            return _in_seconds(column)
        if column.ndim == 1 and column.dtype.kind in "iuf":
            return _from_numbers(column.astype(float))
        values, codes = factorize(column, what)
        cells = np.fromiter(map(_stripped, values), object)
        times = from_iso(cells)

        unread = np.flatnonzero(np.isnat(times))
        numbers = np.array([to_number(cell, ".") for cell in cells[unread]])
        is_number = np.isfinite(numbers)
        times[unread[is_number]] = _from_numbers(numbers[is_number])

        written = [i for i in unread[~is_number] if isinstance(cells[i], str)]
        times[written] = self._from_texts(cells[written].tolist())
        return times[codes]

    def _from_texts(self, texts: list[str]) -> Array:
        matches = filter(None, map(NUMERIC_DATE.search, texts))
        iso_dates = self._as_iso({match[0]: match.groups() for match in matches})
        times = []
        for text in texts:
            text = NUMERIC_DATE.sub(lambda match: iso_dates[match[0]], text, count=1)
            times.append(_from_iso(text) if PLAIN_ISO.fullmatch(text) else self._from_text(text))
        return np.array(times, "M8[s]")

    def _from_text(self, text: str) -> Any:
        orders = ["ymd"] if YEAR_FIRST.search(text) else self.orders
        year_first = orders == ["ymd"]
        day_firsts = {order == "dmy" for order in orders}
        times = {_from_dateutil(text, day_first, year_first) for day_first in day_firsts}
        if len(times) > 1:
            raise self._ambiguity(text)
        return times.pop()

    def _as_iso(self, dates: dict[str, tuple[str, ...]]) -> dict[str, str]:
        """Rewrites dates, which are given by their three numbers. It keeps the orders in which
        the most of them are dates, and of those the ones in which the most are not far ahead."""
        days = {
            order: {text: _day(numbers, order) for text, numbers in dates.items()}
            for order in self.orders
        }
        for latest in datetime.date.max, datetime.date.today() + datetime.timedelta(DAYS_AHEAD):
            counts = {
                order: sum(day <= latest for day in days[order].values() if day)
                for order in self.orders
            }
            self.orders = [order for order in counts if counts[order] == max(counts.values())]
        for text in dates:
            if len({days[order][text] for order in self.orders}) > 1:
                raise self._ambiguity(text)
        # No parser takes "no date", so an impossible date is not tried in another order.
        return {text: str(day or "no date") for text, day in days[self.orders[0]].items()}

    def _ambiguity(self, text: str) -> InputError:
        return InputError(
            f"the date {text!r} may be in several orders; say which with "
            f"{option('date_order')}: {' or '.join(self.orders)}"
        )


def _stripped(value: Any) -> Any:
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    return value.strip() if isinstance(value, str) else value


def _day(numbers: Sequence[str], order: str) -> datetime.date | None:
    has_century = len(numbers[order.index("y")]) == 4
    directives = {"d": "%d", "m": "%m", "y": "%Y" if has_century else "%y"}
    layout = " ".join(directives[letter] for letter in order)
    try:
        return datetime.datetime.strptime(" ".join(numbers), layout).date()
    except ValueError:
        return None


def _from_dateutil(text: str, day_first: bool, year_first: bool) -> Any:
    parse = import_extra("dateutil.parser", "files").parse
    text = ZONE.sub(r"\1", text[:LONGEST_TIME])
    # A text that lacks its year or month gives another time with each of these defaults.
    defaults = datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 1)
    with contextlib.suppress(ValueError, ArithmeticError, Warning), warnings.catch_warnings():
        warnings.simplefilter("error")  # dateutil only warns of a zone that it does not know.
        first, second = (
            parse(text, default=default, dayfirst=day_first, yearfirst=year_first)
            for default in defaults
        )
        return _from_iso(first) if first == second else None
    return None
