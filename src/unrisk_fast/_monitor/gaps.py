"""What a gap in the rows' times means: a stray time, or a feed that has stopped."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable
from itertools import pairwise

import numpy as np

from .._core.names import brief
from .split import DAY, MAX_WINDOWS, Key, Span
from .windows import Windows

YEAR = 365 * DAY
MOST_STRAYS = 0.1  # A larger share of the rows is a part of the logs, however far from the rest.
# A segment's silence is no chance once its usual share would have given it so many rows.
MISSED_ROWS = 20
RECENT_PERIODS = 7  # Its usual share is that of so many of its last periods.
# The other segments must have sent this share of a period's usual rows since, because a region may
# be asleep while a period begins.
UNDER_WAY = 0.5
# After so many periods of silence, and so many days, a segment is taken to have been closed. With
# short periods alone, a job that runs once a day would never notice it.
FORGOTTEN_AFTER = 14


def strays(windows: Windows) -> set[Key]:
    """Returns the windows that lie a year or more from the others, and have fewer rows than the
    empty windows that they would add."""
    if not windows.split.every:
        return set()
    long_gap = min(YEAR / Span.parsed(windows.split.every).seconds, MAX_WINDOWS)
    counts = _by_period(windows, windows.counts)
    periods = sorted(counts)
    n_rows = counts.total()
    stray_periods: set[int] = set()
    n_before = 0
    for position, (earlier, later) in enumerate(pairwise(periods), 1):
        n_before += counts[earlier]
        n_empty = later - earlier - 1
        most = min(n_empty, MOST_STRAYS * n_rows) if n_empty >= long_gap else 0
        if n_before < most:
            stray_periods.update(periods[:position])
        elif n_rows - n_before < most:
            stray_periods.update(periods[position:])
    return {key for key in windows.counts if key.period in stray_periods}


def about_strays(windows: Windows, keys: Collection[Key]) -> str:
    key = min(keys, key=lambda key: key.period)
    n_rows = sum(windows.counts[key] for key in keys)
    rows = "1 row has" if n_rows == 1 else f"{n_rows:,} rows have"
    where = f" in {windows.origins[key]}" if windows.origins.get(key) else ""
    return f"{rows} a stray time, far from all the others: {windows.split.title(key, 0)}{where}"


def stopped_feed(windows: Windows, keys: Collection[Key], max_age: int | None) -> str | None:
    """Says since when no row has come, if that is over ``max_age`` seconds ago."""
    if max_age is None or not _is_too_old(windows, keys, max_age):
        return None
    times = _past_times(windows, keys)
    if not times:
        return "no row has a known time before tomorrow"
    return f"no row has come since {np.datetime64(max(times), 's').astype('M8[m]')} UTC"


def silent_segments(windows: Windows, keys: Collection[Key], max_age: int | None) -> str | None:
    """Names the segments that have sent nothing for longer than ever before, or than ``max_age``
    seconds, while the others went on."""
    split = windows.split
    if not split.segmented:
        return None
    totals = _by_period(windows, keys)
    # A few rows with times in the future do not make the present long ago.
    busy = (period for period, n_rows in totals.items() if n_rows >= MISSED_ROWS)
    latest = max(busy, default=max(totals))
    length = Span.parsed(split.every).seconds if split.every else DAY
    longest_silence = (FORGOTTEN_AFTER * max(length, DAY) + (max_age or 0)) // length
    by_segment: dict[Hashable, list[Key]] = defaultdict(list)
    for key in keys:
        by_segment[key.segment].append(key)

    names = []
    for own_keys in by_segment.values():
        counts = _by_period(windows, own_keys)
        periods = sorted(counts)
        n_silent = latest - periods[-1]
        if not 0 < n_silent <= longest_silence:
            continue
        recent = range(max(min(totals), periods[-1] + 1 - RECENT_PERIODS), periods[-1] + 1)
        usual = sum(totals[period] for period in recent)
        share = sum(counts[period] for period in recent) / usual
        n_since = sum(n_rows for period, n_rows in totals.items() if period > periods[-1])
        longest_pause = max(
            (later - earlier - 1 for earlier, later in pairwise(periods)), default=0
        )
        is_unusual = n_silent > longest_pause and n_since >= UNDER_WAY * usual / len(recent)
        is_too_old = max_age is not None and _is_too_old(windows, own_keys, max_age)
        if share * n_since >= MISSED_ROWS and (is_unusual or is_too_old):
            names.append(str(split.subtitle(own_keys[0])))
    return f"these segments have fallen silent: {brief(sorted(names))}" if names else None


def _by_period(windows: Windows, keys: Collection[Key]) -> Counter[int]:
    counts = Counter[int]()
    for key in keys:
        counts[key.period] += windows.counts[key]
    return counts


def _is_too_old(windows: Windows, keys: Collection[Key], max_age: int) -> bool:
    return max(_past_times(windows, keys), default=0) < time.time() - max_age


def _past_times(windows: Windows, keys: Collection[Key]) -> list[int]:
    """A row from the future must not hide a feed that has stopped. A day allows for time zones."""
    tomorrow = time.time() + DAY
    return [windows.newest[key] for key in keys if windows.newest.get(key, np.inf) < tomorrow]
