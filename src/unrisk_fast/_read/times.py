"""Times as people write them, in UTC seconds. What cannot be read becomes NaT."""

import contextlib
import datetime
import re
import time
import warnings
from functools import partial
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.errors import InputError, check_choice, import_extra, option
from .._core.names import factorize, is_missing
from .cells import to_number

ORDERS = ("dmy", "mdy", "ymd")
NUMERIC_DATE = re.compile(
    r"(?:^|(?<= )(?=\d+[./-] ?\d+[./-] ?\d{4}|\d+/))(\d{1,2})[./-] ?(\d{1,2})[./-] ?(\d{4}|\d{2})\b"
)
YEAR_FIRST = re.compile(r"(?<![\d+-])\d{4}[./ -]+\d\d?[./ -]+\d")
ZONE = re.compile(r"(?:GMT|UTC)\s*([+-][\d:]+)( \(.*\))?$")  # dateutil would reverse its sign
YEAR = 365.25 * 86400
# Other digits spell dates too, as 250329134500 does: Unix times must be in plausible years.
EARLIEST_SECONDS, EARLIEST_FINER, YEARS_AHEAD = 1e8, 4e11, 10
NOT_A_TIME = "is not a time; ISO 8601 always works"


def from_iso(values: Array) -> Array:
    return np.array(list(map(_from_iso, values)), "M8[s]")


def _from_iso(value: Any) -> Any:
    with contextlib.suppress(ValueError, OverflowError):
        value = getattr(value, "start_time", value)  # of a pandas period
        if isinstance(value, str) and not value.replace(".", "", 1).isdecimal():
            is_month = len(value) == 7 and value[4] == "-"
            value = datetime.datetime.fromisoformat(value + "-01" * is_month)
        if isinstance(value, datetime.datetime) and value.tzinfo:
            return value.astimezone(datetime.UTC).replace(tzinfo=None)
        if isinstance(value, datetime.date | np.datetime64) and not is_missing(value):
            return value
    return None


def _from_numbers(numbers: Array) -> Array:
    """Digits such as 20240131 or 20240131134500, if most spell a date; or else Unix time, in
    seconds or a finer unit that its size shows."""
    times, some = (
        np.full(len(numbers), "NaT", "M8[s]"),
        np.unique(numbers[:: 1 + len(numbers) // 50]),
    )
    if 2 * sum(map(bool, map(_compact, some))) > len(some):
        distinct, codes = np.unique(numbers, return_inverse=True)
        return np.array(list(map(_compact, distinct)), "M8[s]")[codes]
    for _ in range(3):
        numbers = np.where(numbers >= EARLIEST_FINER, numbers / 1000, numbers)
    valid = (numbers >= EARLIEST_SECONDS) & (numbers < time.time() + YEARS_AHEAD * YEAR)
    times[valid] = numbers[valid].astype(np.int64)
    return times


def _compact(number: float) -> Any:
    found = re.fullmatch(r"((?:19|20)\d{6})((?:\d\d){0,3})", f"{number:.0f}")
    day = found and _from_iso(f"{found[1]}T{found[2] or '00'}")
    if day and found and len(found[2]) in (2, 4) and _from_iso(f"20{found[0][:6]}T{found[0][6:]}"):
        return "NaT"  # 2003011000 is in 2003, or on 1 March 2020
    return day


class TimeReader:
    """Remembers the order of day, month and year, once the dates have shown it. A time without a
    zone is taken as it is."""

    def __init__(self, order: str | None = None) -> None:
        check_choice(option("date_order"), order or ORDERS[0], ORDERS)
        self.orders = [order] if order else list(ORDERS)

    def __call__(self, column: Array, what: str = "times") -> Array:
        if column.dtype.kind in "Miuf" and column.ndim == 1:
            is_time = column.dtype.kind == "M"
            return column.astype("M8[s]") if is_time else _from_numbers(column.astype(float))
        values, codes = factorize(column, what)
        values = [x.decode(errors="replace") if isinstance(x, bytes) else x for x in values]
        cells = np.fromiter((x.strip() if isinstance(x, str) else x for x in values), object)
        times, numbers = from_iso(cells), np.full(len(cells), np.nan)
        numbers[np.isnat(times)] = [to_number(x, ".") for x in cells[np.isnat(times)]]
        known = np.isfinite(numbers)
        times[known] = _from_numbers(numbers[known])
        rest = [i for i in np.flatnonzero(np.isnat(times) & ~known) if isinstance(cells[i], str)]
        dates = self._as_iso({x[0]: x.groups() for x in map(NUMERIC_DATE.search, cells[rest]) if x})
        for i in rest:
            times[i] = self._written(NUMERIC_DATE.sub(lambda x: dates.get(x[0], x[0]), cells[i], 1))
        return times[codes]

    def _written(self, text: str) -> Any:
        orders = ["ymd"] if YEAR_FIRST.search(text) else self.orders
        times = {_parsed(text, x, orders == ["ymd"]) for x in {x == "dmy" for x in orders}}
        if len(times) > 1:
            raise self._ambiguity(text)
        return times.pop()

    def _ambiguity(self, text: str) -> InputError:
        return InputError(
            f"the date {text!r} may be in several orders; say which with "
            f"{option('date_order')}: {' or '.join(self.orders)}"
        )

    def _as_iso(self, dates: dict[str, tuple[str, ...]]) -> dict[str, str]:
        """By the order in which most of them are dates, and not years ahead."""
        read = {x: {text: _date(parts, x) for text, parts in dates.items()} for x in self.orders}
        latest = str(datetime.date.today() + datetime.timedelta(366))
        for is_good in bool, lambda day: bool(day) and day <= latest:
            counts = {x: sum(map(is_good, read[x].values())) for x in self.orders}
            self.orders = [x for x in self.orders if counts[x] == max(counts.values())]
        for text in dates:
            if len({read[order][text] for order in self.orders}) > 1:
                raise self._ambiguity(text)
        return {text: day or "no date" for text, day in read[self.orders[0]].items()}


def _date(parts: tuple[str, ...], order: str) -> str:
    year = "%Y" if len(parts[order.index("y")]) == 4 else "%y"
    with contextlib.suppress(ValueError):
        layout = " ".join(year if x == "y" else f"%{x}" for x in order)
        return str(datetime.datetime.strptime(" ".join(parts), layout).date())
    return ""


def _parsed(text: str, day_first: bool, year_first: bool) -> Any:
    parse = partial(import_extra("dateutil.parser", "files").parse, ZONE.sub(r"\1", text[:200]))
    parse = partial(parse, dayfirst=day_first, yearfirst=year_first)
    # Two defaults show a date that lacks its year or month; an unknown zone warns, and is refused.
    with contextlib.suppress(ValueError, ArithmeticError, Warning), warnings.catch_warnings():
        warnings.simplefilter("error")
        first, second = (parse(default=datetime.datetime(*x, 1)) for x in ((2000, 1), (2004, 3)))
        return _from_iso(first) if first == second else None
    return None
