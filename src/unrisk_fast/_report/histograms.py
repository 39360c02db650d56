"""One column before and after, in a few bins that a reader can take in."""

from typing import Any

import numpy as np

from .._core.arrays import Array
from .._data.features import FeatureTable, are_gaps, are_numbers, are_texts
from .._shift.bins import commonest

BINS, TEXTS = 14, 6


def histogram(before: Array, now: Array, features: FeatureTable) -> dict[str, list[Any]]:
    """``bins`` has each one's title: a value, or where a range starts. The outer ranges take the
    outer hundredths of the rows too."""
    both = np.append(before, now)
    distinct = np.unique(numbers := both[are_numbers(both)])
    single = [*commonest(both[are_texts(both)])[0][:TEXTS], *both[are_gaps(both)][:1]]
    if len(distinct) > BINS:
        ends = np.quantile(numbers.astype(float), [0.01, 0.99])
        low, high = ends if np.ptp(ends) else distinct[[0, -1]].astype(float)
        edges = np.linspace(low, high, BINS + 1)
        counts = [
            np.histogram(x[are_numbers(x)].astype(float).clip(low, high), edges)[0] / len(x)
            for x in (before, now)
        ]
        ranges = [(_short(edge), *shares) for edge, *shares in zip(edges, *counts)]
    else:
        ranges, single = [], [*distinct, *single]
    rows = ranges + [
        (features.spelt(float(x)), np.mean(before == x), np.mean(now == x)) for x in single
    ]
    if max(rest := 1 - np.sum([row[1:] for row in rows], axis=0)) > 1e-3:
        rows.append(("other text", *rest))
    titles, *shares = zip(*rows)
    return {"bins": list(titles)} | {
        name: np.round(x, 4).clip(0).tolist() for name, x in zip(("before", "now"), shares)
    }


def _short(number: float) -> str:
    """Such as 15.9k."""
    for size, suffix in (1e9, "B"), (1e6, "M"), (1e3, "k"):
        if size <= abs(number) < 1e12:
            return f"{number / size:.3g}{suffix}"
    return f"{number:.3g}"
