"""Which window each row belongs to: by time, by row count, by segment, or by segment and either.

A window is known by its key. That is the number of its period (a span of time or a run of rows),
or its segment, or the pair of both. Rows that are not split at all have the key None.
"""

import re
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from .._check.batches import By
from .._check.indexes import common_index
from .._check.scores import Scores
from .._core.arrays import Array
from .._core.errors import InputError, check_count
from .._core.names import as_labels, brief, factorize, plain
from .._read.cells import as_keys
from .._read.times import NOT_A_TIME, TimeReader

# Every empty period between two rows is listed too, so one stray time could make millions.
MAX_WINDOWS = 1000
MAX_PAIRS = 20_000  # This limits the pairs of a period and a segment.
MINUTE = 60
DAY = 86_400
SECONDS = {"s": 1, "min": MINUTE, "h": 60 * MINUTE, "d": DAY, "w": 7 * DAY}
MONTHS = {"mo": 1, "q": 3, "y": 12}
FIRST_MONDAY = 4 * DAY  # 1970 began on a Thursday.
LARGEST_PERIOD = 2**40  # A stored period beyond this is damage.

Index: TypeAlias = Array | slice


class Span(NamedTuple):
    """A period of time, in one of NumPy's units: ``"M"`` for months, or ``"s"``."""

    length: int
    unit: str
    origin: int
    """Where period 0 starts."""
    named_by: str = ""
    """The user's unit, which decides whether a period's title is a month, a quarter or a year."""

    @classmethod
    def parsed(cls, every: Any) -> "Span":
        match = re.fullmatch(r"([1-9][0-9]{0,5})?\s*(s|min|h|d|w|mo|q|y)", str(every).lower())
        if not match:
            raise InputError(
                f"every must be like 30s, 15min, 6h, 1d, 1w, 1mo, 1q, 1y; got {every!r}"
            )
        count = int(match[1] or 1)
        unit = match[2]
        if unit in MONTHS:
            return cls(count * MONTHS[unit], "M", 0, unit)
        return cls(count * SECONDS[unit], "s", FIRST_MONDAY if unit == "w" else 0)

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

    @property
    def most_windows(self) -> int:
        return MAX_PAIRS if self.segmented else MAX_WINDOWS

    def cut(self, n_rows: int, n_before: int, by: By) -> Iterator[tuple[Hashable, Index]]:
        """Yields each window's key and rows, for a batch that follows ``n_before`` other rows."""
        if not self.ordered:
            yield from _by_value(by.segments)
            return
        for period, rows in self._by_period(n_rows, n_before, by.times):
            if not self.segmented:
                yield period, rows
                continue
            places = np.arange(*rows.indices(n_rows)) if isinstance(rows, slice) else rows
            for segment, of_segment in _by_value(by.at(rows).segments):
                yield (period, segment), places[of_segment]

    def _by_period(
        self, n_rows: int, n_before: int, times: Array | None
    ) -> Iterator[tuple[Hashable, Index]]:
        if not self.rows:
            assert times is not None
            yield from _by_value(Span.parsed(self.every).periods(times))
            return
        starts = range(-(n_before % self.rows), n_rows, self.rows)
        check_window_count(len(starts))
        for start in starts:
            yield (n_before + start) // self.rows, slice(max(start, 0), start + self.rows)

    def in_order(self, keys: Collection[Any]) -> list[Hashable]:
        """Returns the keys by period and then by segment, with the empty windows between them."""
        if not self.ordered:
            return _sorted_segments(keys)
        if not self.segmented:
            return _period_range(keys)
        periods = _period_range([period for period, _ in keys])
        segments = _sorted_segments(dict.fromkeys(segment for _, segment in keys))
        check_window_count(len(periods) * len(segments), MAX_PAIRS)
        return list(product(periods, segments))

    def series(self, keys: Collection[Any]) -> list[list[Hashable]]:
        """Returns one list for each segment, which holds its keys in time order."""
        by_segment: dict[Hashable, list[Hashable]] = {}
        for key in self.in_order(keys):
            if key in keys:
                by_segment.setdefault(self._segment_of(key), []).append(key)
        return list(by_segment.values())

    def _segment_of(self, key: Any) -> Hashable:
        if self.segmented:
            return cast(Hashable, key[1])
        return None if self.ordered else cast(Hashable, key)

    def title(self, key: Any, n_rows: int) -> str:
        """Returns the title of the window's period or, without periods, of its segment."""
        if not self.ordered:
            return _segment_title(key)
        period = key[0] if self.segmented else key
        if not self.rows:
            return Span.parsed(self.every).title(period)
        start = period * self.rows
        return f"rows {start + 1}-{start + (self.rows if self.segmented else n_rows)}"

    def subtitle(self, key: Any) -> str | None:
        """Returns the segment's title, where that is not the window's own."""
        return _segment_title(key[1]) if self.segmented else None

    def stored_key(self, key: Any) -> Hashable:
        """Checks a key from a checkpoint, and spells its segment as a file's would be."""
        if not self.ordered:
            return _spelt_segment(key)
        period, segment = key if self.segmented else (key, None)
        if type(period) is not int or abs(period) > LARGEST_PERIOD:
            raise ValueError(f"{key!r} is no window")
        return (period, _spelt_segment(segment)) if self.segmented else period


def _by_value(values: Array | None) -> Iterator[tuple[Hashable, Index]]:
    if values is None:
        yield None, slice(None)
        return
    keys, codes = factorize(values, "segments")
    check_window_count(len(keys))
    if len(keys) == 1:
        yield keys[0], slice(None)
        return
    order = np.argsort(codes, kind="stable")
    yield from zip(keys, np.split(order, np.bincount(codes).cumsum()[:-1]))


def _period_range(periods: Collection[int]) -> list[Hashable]:
    every_period = range(min(periods), max(periods) + 1)
    check_window_count(len(every_period))
    return list(every_period)


def _sorted_segments(segments: Collection[Hashable]) -> list[Hashable]:
    """Whole numbers come first and by size, so that 2 stands before 10."""
    return sorted(segments, key=lambda name: (0, name) if type(name) is int else (1, str(name)))


def _segment_title(segment: Hashable) -> str:
    return "(missing)" if segment is None else str(segment)


def _spelt_segment(segment: Any) -> Hashable:
    return cast(Hashable, as_keys(np.fromiter([segment], object))[0])


def check_window_count(count: int, most: int = MAX_WINDOWS) -> None:
    if count > most:
        raise InputError(
            f"that makes {count:,} windows, and the limit is {most:,}; "
            "use longer windows, or look for a stray time"
        )


def read_split(
    scores: Scores,
    times: Any,
    every: str | None,
    rows: int | None,
    segments: Any,
    date_order: str | None,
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

    common_index({"times": times, "segments": segments}, scores.index)
    if by_segment:
        segments = as_keys(_one_for_each_row(segments, "segments", len(scores)))
    if by_time:
        times = _read_times(_one_for_each_row(times, "times", len(scores)), date_order)
    return split, By(times, segments)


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
