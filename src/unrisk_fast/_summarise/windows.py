"""Cutting rows into windows, by time, by count or by segment, with a summary of each."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, cast

import numpy as np

from .._check.batches import By
from .._check.indexes import common_index
from .._check.scores import Scores
from .._core.arrays import Array
from .._core.errors import InputError, check_count
from .._core.names import as_labels, brief, factorize, plain
from .._read.cells import as_keys
from .._read.times import NOT_A_TIME, TimeReader
from .spill import Spilled
from .summary import Squashing, Summary, sample_size_for

MAX_WINDOWS = 1000
MAX_PAIRS = 20_000  # of a window and a segment
SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
FIRST_MONDAY = 4 * 86400


@dataclass(frozen=True)
class Split:
    """By a span of time such as ``"1d"``, by a number of rows, or, given neither, by segment."""

    every: str | None = None
    rows: int | None = None
    segmented: bool = False
    """Whether one of the first two goes by segment too. A key is then a pair."""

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

    def groups(self, n: int, n_before: int, by: By) -> Iterator[tuple[Any, Array | slice]]:
        """Each window's key and rows."""
        if not self.segmented:
            yield from self._groups(n, n_before, by.times if self.ordered else by.segments)
            return
        for key, rows in self._groups(n, n_before, by.times):
            places = np.arange(*rows.indices(n)) if isinstance(rows, slice) else rows
            for segment, own in Split().groups(len(places), 0, by.at(rows)):
                yield (key, segment), places[own]

    def _groups(
        self, n: int, n_before: int, by: Array | None
    ) -> Iterator[tuple[Any, Array | slice]]:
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
        parts = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
        yield from zip(keys, parts if len(keys) > 1 else [slice(None)])

    def stored_key(self, key: Any) -> Hashable:
        """Checked, and with its segment spelt as it now would be."""
        if not self.ordered:
            return cast(Hashable, as_keys(np.fromiter([key], object))[0])
        number, segment = key if self.segmented else (key, None)
        if type(number) is not int or abs(number) > 2**40:
            raise ValueError(f"{key!r} is no window")
        return (number, Split().stored_key(segment)) if self.segmented else number

    def in_order(self, keys: list[Any]) -> list[Any]:
        """With the empty windows between them."""
        if self.segmented:
            times, segments = ({key[i]: None for key in keys} for i in range(2))
            axes = (
                replace(self, segmented=False).in_order(list(times)),
                Split().in_order(list(segments)),
            )
            check_window_count(len(axes[0]) * len(axes[1]), MAX_PAIRS)
            return list(product(*axes))
        if self.ordered:
            check_window_count(max(keys) - min(keys) + 1)
            return list(range(min(keys), max(keys) + 1))
        return sorted(keys, key=lambda key: (0, key) if type(key) is int else (1, str(key)))

    def segment(self, key: Any) -> str | None:
        """Its title, if there are segments."""
        return (
            None
            if self.ordered and not self.segmented
            else Split().title(key[1] if self.segmented else key, 0)
        )

    def title(self, key: Any, n_rows: int) -> str:
        if self.segmented:
            return replace(self, segmented=False).title(key[0], self.rows or 0)
        if self.rows:
            return f"rows {key * self.rows + 1}-{key * self.rows + n_rows}"
        if not self.every:
            return "(missing)" if key is None else str(key)
        length, unit, origin = self._span()
        start = np.array(key * length + origin).astype(f"M8[{unit}]")
        shown = "M" if unit == "M" else "s" if length % 60 else "m" if length % 86400 else "D"
        return str(start.astype(f"M8[{shown}]"))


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
    order: str | None,
) -> tuple[Split, By]:
    ordered = (times is not None) + (rows is not None)
    if ordered > 1 or not (ordered or segments is not None) or (times is None) != (every is None):
        raise InputError(
            "choose the windows by times= with every=, or by rows=; by segments=; or by both"
        )
    split = Split(every, rows, bool(ordered) and segments is not None)
    common_index(given := {"times": times, "segments": segments}, scores.index)
    cells, segments = (None if x is None else as_labels(x, what) for what, x in given.items())
    for what, values in ("times", cells), ("segments", segments):
        if values is not None and len(values) != len(scores):
            raise InputError(f"{what} has {len(values)} values for {len(scores)} rows")
    if cells is not None and (bad := np.isnat(times := TimeReader(order)(cells))).any():
        raise InputError(f"times, row {bad.argmax()}: {brief([plain(cells[bad][0])])} {NOT_A_TIME}")
    return split, By(times, None if segments is None else as_keys(segments))


class Windows:
    """One summary for each window."""

    def __init__(self, split: Split, sample_size: int) -> None:
        self.split, self.sample_size = split, sample_size
        self.summaries, self.counts = Spilled(), Counter[Hashable]()

    @property
    def n_rows(self) -> int:
        return self.counts.total()

    def put(self, key: Hashable, summary: Summary) -> None:
        self.summaries[key], self.counts[key] = summary, summary.n_rows

    def add(self, scores: Scores, by: By) -> None:
        schema, k = scores.schema, scores.schema.target.width
        size, groups = (
            sample_size_for(schema, self.sample_size),
            dict(self.split.groups(len(scores), self.n_rows, by)),
        )
        check_window_count(
            len(self.counts.keys() | groups.keys()),
            MAX_PAIRS if self.split.segmented else MAX_WINDOWS,
        )
        empty = Summary.empty(schema, Squashing.standard(k), size, moments=False)
        for key, rows in groups.items():
            summary, part = self.summaries.get(key, empty), scores.subset(rows)
            # A window's k^3 moments are of no use while its sample holds every row.
            is_whole = not (self.split.ordered or by.segments is not None)
            if is_whole or summary.n_rows + len(part) > size:
                summary = summary.with_moments()
            self.put(key, summary.added(part))
