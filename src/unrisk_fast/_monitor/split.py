"""Which window each row belongs to: by time, by row count, by segment, or by segment and either.
Each version of a model has windows of its own."""

import re
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from .._check.batches import By
from .._check.indexes import common_index
from .._check.scores import Scores
from .._core.arrays import Array
from .._core.errors import InputError, check_count
from .._core.names import as_labels, brief, factorize, plain
from .._data.schema import as_tuples
from .._read.cells import as_keys
from .._read.times import NOT_A_TIME, TimeReader

# One run holds the rows of at most so many windows. Empty ones are listed only up to that number
# too, or `EMPTY_PER_FILLED` for each that has rows: segments that come and go could make millions.
MAX_WINDOWS = 20_000
EMPTY_PER_FILLED = 10
MAX_SEGMENTS = 1000
MINUTE = 60
DAY = 86_400
SECONDS = {"s": 1, "min": MINUTE, "h": 60 * MINUTE, "d": DAY, "w": 7 * DAY}
MONTHS = {"mo": 1, "q": 3, "y": 12}
FIRST_MONDAY = 4 * DAY  # 1970 began on a Thursday.
LARGEST_PERIOD = 2**40  # A stored period beyond this is damage.

Index: TypeAlias = Array | slice


class Key(NamedTuple):
    """What a window is known by."""

    period: int = 0
    """The number of its span of time or run of rows."""
    segment: Hashable = None
    version: Hashable = None

    @classmethod
    def from_stored(cls, stored: Any) -> "Key":
        """Checks a key from a checkpoint, and spells its names as a file's would be."""
        period, segment, version = as_tuples(stored)
        if type(period) is not int or abs(period) > LARGEST_PERIOD:
            raise ValueError(f"{stored!r} is no window")
        return cls(period, spelt(segment), spelt(version))

    @property
    def series(self) -> tuple[Hashable, Hashable]:
        """The windows that share this hand on one history."""
        return self.segment, self.version


UNSPLIT = Key()


class Span(NamedTuple):
    """A period of time, in one of NumPy's units: ``"M"`` for months, or ``"s"``."""

    length: int
    unit: str
    origin: int
    """Where period 0 starts."""
    named_by: str = ""
    """The user's unit, which decides whether a period's title is a month, a quarter or a year."""

    @classmethod
    def parsed(cls, every: Any, name: str = "every") -> "Span":
        match = re.fullmatch(r"([1-9][0-9]{0,5})?\s*(s|min|h|d|w|mo|q|y)", str(every).lower())
        if not match:
            raise InputError(
                f"{name} must be like 30s, 15min, 6h, 1d, 1w, 1mo, 1q, 1y; got {every!r}"
            )
        count = int(match[1] or 1)
        unit = match[2]
        if unit in MONTHS:
            return cls(count * MONTHS[unit], "M", 0, unit)
        return cls(count * SECONDS[unit], "s", FIRST_MONDAY if unit == "w" else 0)

    @property
    def seconds(self) -> int:
        """For months, this is their mean."""
        return int(np.timedelta64(self.length, cast(Any, self.unit)).astype("m8[s]").astype(int))

    def periods(self, times: Array) -> Array:
        return (times.astype(f"M8[{self.unit}]").astype(np.int64) - self.origin) // self.length

    def title(self, period: int) -> str:
        """Returns the period's start, as precisely as the length needs."""
        start = np.array(period * self.length + self.origin).astype(f"M8[{self.unit}]")
        if self.named_by == "y":
            return str(start.astype("M8[Y]"))
        if self.named_by == "q":
            return f"{start.astype('M8[Y]')}-Q{period * self.length % 12 // 3 + 1}"
        if self.unit == "M" or self.length % MINUTE:
            return str(start)
        return str(start.astype("M8[m]" if self.length % DAY else "M8[D]"))


@dataclass(frozen=True)
class Split:
    """Periods go by a span of time such as ``"1d"``, or by a number of rows. Given neither, the
    windows are the segments. A checkpoint stores these fields by name."""

    every: str | None = None
    rows: int | None = None
    segmented: bool = False
    """Whether each period is divided by segment too."""

    def __post_init__(self) -> None:
        if self.rows is not None:
            check_count("rows", self.rows)
        if self.every is not None:
            Span.parsed(self.every)

    @property
    def ordered(self) -> bool:
        """Whether there are periods."""
        return bool(self.every or self.rows)

    def cut(self, n_rows: int, n_before: int, by: By) -> Iterator[tuple[Key, Index]]:
        """Yields each window's key and rows, for a batch that follows ``n_before`` other rows."""
        if not n_rows:
            return
        for period, in_period in self._by_period(n_rows, n_before, by):
            for segment, in_segment in _divided(in_period, by.segments, n_rows, "segments"):
                for version, rows in _divided(in_segment, by.versions, n_rows, "versions"):
                    yield Key(period, segment, version), rows

    def _by_period(self, n_rows: int, n_before: int, by: By) -> Iterator[tuple[Any, Index]]:
        if self.every:
            assert by.times is not None
            span = Span.parsed(self.every)
            # Most batches lie within one period, which their extremes show at far less cost.
            ticks = by.times.view(np.int64)
            first, last = span.periods(by.times[[ticks.argmin(), ticks.argmax()]]).tolist()
            yield from (
                [(first, slice(None))] if first == last else _by_value(span.periods(by.times))
            )
        elif not self.rows:
            yield 0, slice(None)
        elif by.places is not None:
            yield from _by_value(by.places // self.rows)
        else:
            starts = range(-(n_before % self.rows), n_rows, self.rows)
            check_window_count(len(starts))
            for start in starts:
                yield (n_before + start) // self.rows, slice(max(start, 0), start + self.rows)

    def title(self, key: Key, n_rows: int) -> str:
        """Returns the title of the window's period or, without periods, of its segment."""
        if not self.ordered:
            return _segment_title(key.segment)
        if not self.rows:
            return Span.parsed(self.every).title(key.period)
        start = key.period * self.rows
        is_divided = self.segmented or key.version is not None
        return f"rows {start + 1}-{start + (self.rows if is_divided else n_rows)}"

    def subtitle(self, key: Key) -> str | None:
        """Returns the segment's title, where that is not the window's own."""
        return _segment_title(key.segment) if self.segmented else None


def in_order(keys: Collection[Key]) -> list[Key]:
    """Returns the keys by period and then by segment, with any empty windows between them.
    Versions that share a period come in the order in which they first appeared."""
    first_periods: dict[Hashable, int] = {}
    for key in sorted(keys, key=lambda key: (key.period, _name_order(key.version))):
        first_periods.setdefault(key.version, key.period)
    ranks = {version: rank for rank, version in enumerate(first_periods)}
    filled: dict[Key, list[Key]] = {}
    for key in sorted(keys, key=lambda key: ranks[key.version]):
        filled.setdefault(Key(key.period, key.segment), []).append(key)

    periods = range(min(first_periods.values()), max(key.period for key in keys) + 1)
    segments = sorted({key.segment for key in keys}, key=_name_order)
    n_windows = len(periods) * len(segments)
    if n_windows <= max(MAX_WINDOWS, (1 + EMPTY_PER_FILLED) * len(filled)):
        slots = [Key(period, segment) for period in periods for segment in segments]
    else:
        slots = sorted(filled, key=lambda slot: (slot.period, _name_order(slot.segment)))
    return [key for slot in slots for key in filled.get(slot, [slot])]


def series_of(keys: Collection[Key]) -> list[list[Key]]:
    """Returns one list for each segment and version, which holds its keys in time order."""
    series: dict[Hashable, list[Key]] = {}
    for key in in_order(keys):
        if key in keys:
            series.setdefault(key.series, []).append(key)
    return list(series.values())


def n_segments(keys: Collection[Key]) -> int:
    return len({key.segment for key in keys})


def _by_value(values: Array, what: str = "periods") -> Iterator[tuple[Hashable, Index]]:
    keys, codes = factorize(values, what)
    check_window_count(len(keys))
    if len(keys) == 1:
        yield keys[0], slice(None)
        return
    order = np.argsort(codes, kind="stable")
    yield from zip(keys, np.split(order, np.bincount(codes).cumsum()[:-1]))


def _divided(
    rows: Index, values: Array | None, n_rows: int, what: str
) -> Iterator[tuple[Hashable, Index]]:
    """Divides some ``rows`` of a batch by the values that all its rows have."""
    if values is None:
        yield None, rows
        return
    places = np.arange(*rows.indices(n_rows)) if isinstance(rows, slice) else rows
    for value, part in _by_value(values[rows], what):
        yield value, rows if isinstance(part, slice) else places[part]


def _name_order(name: Hashable) -> tuple[int, int, str]:
    """Whole numbers come first and by size, so that 2 stands before 10."""
    return (0, name, "") if type(name) is int else (1, 0, str(name))


def _segment_title(segment: Hashable) -> str:
    return "(missing)" if segment is None else str(segment)


def spelt(name: Any) -> Hashable:
    """Spells a segment or a version as it would be read from a column."""
    return None if name is None else cast(Hashable, as_keys(np.fromiter([name], object))[0])


def check_window_count(count: int) -> None:
    if count > MAX_WINDOWS:
        raise InputError(
            f"that makes {count:,} windows, and the limit is {MAX_WINDOWS:,}; "
            "use longer windows, or look for a stray time"
        )


def check_segment_count(count: int) -> None:
    if count > MAX_SEGMENTS:
        raise InputError(f"that makes {count:,} segments, and the limit is {MAX_SEGMENTS:,}")


def read_split(
    scores: Scores,
    times: Any,
    every: str | None,
    rows: int | None,
    segments: Any,
    date_order: str | None,
    versions: Any = None,
) -> tuple[Split, By]:
    """Reads the arguments with which a Python call chooses its windows."""
    by_time = times is not None
    by_count = rows is not None
    by_segment = segments is not None
    is_chosen = by_time or by_count or by_segment
    if not is_chosen or (by_time and by_count) or by_time != (every is not None):
        raise InputError(
            "choose the windows by times= with every=, or by rows=; by segments=; or by both"
        )
    split = Split(every, rows, segmented=by_segment and (by_time or by_count))

    common_index({"times": times, "segments": segments, "versions": versions}, scores.index)
    if by_segment:
        segments = as_keys(_one_for_each_row(segments, "segments", len(scores)))
    if by_time:
        times = _read_times(_one_for_each_row(times, "times", len(scores)), date_order)
    if versions is not None:
        versions = as_keys(_one_for_each_row(versions, "versions", len(scores)), "versions")
    return split, By(times, segments, versions)


def _one_for_each_row(values: Any, title: str, n_rows: int) -> Array:
    cells = as_labels(values, title)
    if len(cells) != n_rows:
        raise InputError(f"{title} has {len(cells)} values for {n_rows} rows")
    return cells


def _read_times(cells: Array, date_order: str | None) -> Array:
    times = TimeReader(date_order)(cells)
    if (is_bad := np.isnat(times)).any():
        row = is_bad.argmax()
        raise InputError(f"times, row {row}: {brief([plain(cells[row])])} {NOT_A_TIME}")
    return times
