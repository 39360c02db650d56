"""Cutting rows into windows, by time, by count or by segment, with a summary of each."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._check.scores import Scores
from .._core.arrays import Array
from .._core.errors import InputError, check_count
from .._core.names import as_labels, factorize, is_missing
from .._read.times import as_times
from .memory import check_memory
from .summary import MAX_TENSOR_CLASSES, Squashing, Summary, sample_size_for

MAX_WINDOWS = 1000
SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
FIRST_MONDAY = 4 * 86400


@dataclass(frozen=True)
class Split:
    """By a span of time such as ``"1d"``, by a number of rows, or, given neither, by segment."""

    every: str | None = None
    rows: int | None = None

    def __post_init__(self) -> None:
        if self.rows is not None:
            check_count("rows", self.rows)
        if self.every is not None:
            self._span()

    @property
    def ordered(self) -> bool:
        return bool(self.every or self.rows)

    def _span(self) -> tuple[int, str, int]:
        """A window's length, in NumPy's unit of months or seconds; and where the first starts."""
        found = re.fullmatch(r"([1-9][0-9]{0,5})?\s*(s|min|h|d|w|mo)", str(self.every).lower())
        if not found:
            raise InputError(f"every must be like 30s, 15min, 6h, 1d, 1w, 1mo; got {self.every!r}")
        count, unit = int(found[1] or 1), found[2]
        if unit == "mo":
            return count, "M", 0
        return count * SECONDS[unit], "s", FIRST_MONDAY if unit == "w" else 0

    def groups(
        self, n: int, n_before: int, by: Array | None
    ) -> Iterator[tuple[Any, Array | slice]]:
        """Each window's key and rows. ``by`` holds the times or the segments."""
        if self.rows:
            starts = range(-(n_before % self.rows), n, self.rows)
            check_window_count(len(starts))
            for start in starts:
                yield (n_before + start) // self.rows, slice(max(start, 0), start + self.rows)
            return
        if by is None:
            yield None, slice(None)
            return
        if self.every:
            length, unit, origin = self._span()
            by = (by.astype(f"M8[{unit}]").astype(np.int64) - origin) // length
        keys, codes = factorize(by, "segments")
        check_window_count(len(keys))
        order = np.argsort(codes, kind="stable")
        for key, rows in zip(keys, np.split(order, np.bincount(codes).cumsum()[:-1])):
            yield None if is_missing(key) else key, slice(None) if len(keys) == 1 else rows

    def in_order(self, keys: list[Any]) -> list[Any]:
        """With the empty windows between them."""
        if self.ordered:
            check_window_count(max(keys) - min(keys) + 1)
            return list(range(min(keys), max(keys) + 1))
        return sorted(keys, key=lambda key: (0, key) if type(key) is int else (1, str(key)))

    def title(self, key: Any, n_rows: int) -> str:
        if self.rows:
            return f"rows {key * self.rows + 1}-{key * self.rows + n_rows}"
        if not self.every:
            return "(missing)" if key is None else str(key)
        length, unit, origin = self._span()
        start = np.array(key * length + origin).astype(f"M8[{unit}]")
        shown = "M" if unit == "M" else "s" if length % 60 else "m" if length % 86400 else "D"
        return str(start.astype(f"M8[{shown}]"))


def check_window_count(count: int) -> None:
    if count > MAX_WINDOWS:
        raise InputError(
            f"that makes {count:,} windows, and the limit is {MAX_WINDOWS:,}; "
            "use longer windows, or look for a stray time"
        )


def read_split(
    n_rows: int, times: Any, every: str | None, rows: int | None, segments: Any
) -> tuple[Split, Array | None]:
    chosen = sum(each is not None for each in (times, rows, segments))
    if chosen != 1 or (times is None) != (every is None):
        raise InputError("choose the windows by one of: times= with every=, rows=, segments=")
    if rows is not None:
        return Split(rows=rows), None
    split, what = Split(every), "segments" if times is None else "times"
    by = as_labels(segments if times is None else times, what)
    if len(by) != n_rows:
        raise InputError(f"{what} has {len(by)} values for {n_rows} rows")
    if times is not None and np.isnat(by := as_times(by)).any():
        raise InputError(f"times, row {np.isnat(by).argmax()}: not a time, or not in ISO 8601")
    dates_as_segments = times is None and by.dtype.kind == "M"
    return split, np.datetime_as_string(by, "auto") if dates_as_segments else by


class Windows:
    """One summary for each window."""

    def __init__(self, split: Split, sample_size: int) -> None:
        self.split, self.sample_size = split, sample_size
        self.summaries: dict[Hashable, Summary] = {}

    @property
    def n_rows(self) -> int:
        return sum(each.n_rows for each in self.summaries.values())

    def add(self, scores: Scores, by: Array | None) -> None:
        k = len(scores.schema.classes)
        squashing, moments = Squashing.standard(k), k <= MAX_TENSOR_CLASSES
        size = sample_size_for(scores.schema, self.sample_size)
        empty = Summary.empty(scores.schema, squashing, size, moments)
        parts = {
            key: scores.subset(rows)
            for key, rows in self.split.groups(len(scores), self.n_rows, by)
        }
        counts = Counter({key: each.n_rows for key, each in self.summaries.items()})
        counts.update({key: len(part) for key, part in parts.items()})
        check_window_count(len(counts))
        check_memory(scores.schema, [min(count, size) for count in counts.values()])
        for key, part in parts.items():
            self.summaries[key] = self.summaries.get(key, empty).added(part)
