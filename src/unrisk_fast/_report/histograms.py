"""A column or the predictions before and after, in a few bins that a reader can take in."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._data.features import FeatureTable, are_gaps, are_numbers, are_texts
from .._shift.bins import commonest

MOST_RANGES = 14
MOST_TEXTS = 6
PREDICTION_RANGES = 30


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


def of_predictions(series: Mapping[str, Array]) -> dict[str, list[float]]:
    """Returns the ``edges`` of equal ranges, and each series' shares of them."""
    edges = _edges(series.values(), PREDICTION_RANGES)
    counted = {name: _counts(values, edges) / len(values) for name, values in series.items()}
    return {"edges": edges.tolist()} | {name: x.round(4).tolist() for name, x in counted.items()}


def _ranges(before: Array, now: Array) -> list[tuple[str, Any, Any]]:
    old = before[are_numbers(before)].astype(float)
    new = now[are_numbers(now)].astype(float)
    edges = _rounded(_edges([np.append(old, new)], MOST_RANGES))
    # A cell that was logged as 0.7 is held a little under that, and must still reach its edge.
    as_cells = FeatureTable.of_numbers(edges).cells[:, 0]
    shares_before = _counts(old, as_cells) / len(before)
    shares_now = _counts(new, as_cells) / len(now)
    titles = (_short(edge, edges[1] - edges[0]) for edge in edges)
    return list(zip(titles, shares_before, shares_now))


def _edges(series: Collection[Array], n_ranges: int) -> Array:
    """Leaves out each series' outer hundredths, which would stretch the axis."""
    for levels in [0.01, 0.99], [0, 1]:
        ends = np.array([np.quantile(values, levels) for values in series])
        if np.ptp(ends):
            return np.linspace(ends.min(), ends.max(), n_ranges + 1)
    return ends.min() + np.linspace(-1, 1, n_ranges + 1)


def _rounded(edges: Array) -> Array:
    """Returns edges that span those, at multiples of the next round step."""
    least_step = np.ptp(edges) / (len(edges) - 1)
    steps = 10 ** np.floor(np.log10(least_step)) * np.array([1, 2, 2.5, 5, 10])
    step = steps[np.searchsorted(steps[:-1], least_step)]
    first = np.floor(edges[0] / step)
    n_ranges = max(1, np.ceil(edges[-1] / step) - first)
    return step * (first + np.arange(n_ranges + 1))


def _counts(values: Array, edges: Array) -> Array:
    """The outer ranges also take all that lies beyond them."""
    return np.bincount(np.searchsorted(edges[1:-1], values, "right"), minlength=len(edges) - 1)


def _short(number: float, step: float) -> str:
    """Writes a multiple of the ``step`` such as 15,500 as 15.5k, if that is shorter."""
    for size, suffix in (1e9, "B"), (1e6, "M"), (1e3, "k"):
        if size <= abs(number) < 1e12 and step >= size / 10:
            return f"{number / size:.12g}{suffix}"
    return f"{number:.12g}"
