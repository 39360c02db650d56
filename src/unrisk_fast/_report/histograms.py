"""One column before and after, in a few bins that a reader can take in."""

from typing import Any

import numpy as np

from .._core.arrays import Array
from .._data.features import FeatureTable, are_gaps, are_numbers, are_texts
from .._shift.bins import commonest

MOST_RANGES = 14
MOST_TEXTS = 6


def histogram(before: Array, now: Array, features: FeatureTable) -> dict[str, list[Any]]:
    """Returns the ``bins``, and their shares ``before`` and ``now``. A bin's title is its value, or
    where its range starts."""
    both = np.append(before, now)
    numbers = np.unique(both[are_numbers(both)])
    values = [*commonest(both[are_texts(both)])[0][:MOST_TEXTS], *both[are_gaps(both)][:1]]
    bars = []
    if len(numbers) > MOST_RANGES:
        bars = _ranges(before, now)
    else:
        values = [*numbers, *values]
    for value in values:
        bars.append((features.spelt(float(value)), np.mean(before == value), np.mean(now == value)))

    rest = 1 - np.sum([bar[1:] for bar in bars], axis=0)
    if max(rest) > 1e-3:
        bars.append(("other text", rest[0], rest[1]))
    titles, *shares = zip(*bars)
    shares_before, shares_now = np.round(shares, 4).clip(0).tolist()
    return {"bins": list(titles), "before": shares_before, "now": shares_now}


def _ranges(before: Array, now: Array) -> list[tuple[str, Any, Any]]:
    """The outer ranges also take the outer hundredths of the rows, which would stretch the axis."""
    old = before[are_numbers(before)].astype(float)
    new = now[are_numbers(now)].astype(float)
    both = np.append(old, new)
    low, high = np.quantile(both, [0.01, 0.99])
    if low == high:
        low, high = both.min(), both.max()
    edges = np.linspace(low, high, MOST_RANGES + 1)
    shares_before = np.histogram(old.clip(low, high), edges)[0] / len(before)
    shares_now = np.histogram(new.clip(low, high), edges)[0] / len(now)
    return list(zip(map(_short, edges), shares_before, shares_now))


def _short(number: float) -> str:
    """Writes a number such as 15,900 as 15.9k."""
    for size, suffix in (1e9, "B"), (1e6, "M"), (1e3, "k"):
        if size <= abs(number) < 1e12:
            return f"{number / size:.3g}{suffix}"
    return f"{number:.3g}"
