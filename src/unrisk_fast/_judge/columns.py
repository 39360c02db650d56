"""What happened to one column, in the terms that a person would check: gaps, a value, a unit."""

import numpy as np

from .._core.arrays import Array
from .._data.features import FeatureTable, are_gaps, are_numbers, are_texts
from .._shift.bins import commonest

NOTICED = 0.01  # of the rows, in a share of gaps, of new values, or of one value that was rare
STUCK = 0.1  # of the rows more, with a value that was common
LINEAR = 0.08  # of the spread: the quantiles' distance from a line, for a change of unit
LEVELS = np.linspace(0.05, 0.95, 19)
TOP = 5  # values, the commonest, are looked at

Change = tuple[str, dict[str, float | str]]
"""A finding's code and details."""


def change_in(before: Array, now: Array, features: FeatureTable) -> Change:
    """The plainest thing that is true of a column whose values have changed."""
    old, new = before[are_numbers(before)], now[are_numbers(now)]
    size, by_share = max(_gaps(before, now), _new_values(before, now, features), key=lambda x: x[0])
    values, shares = (x[:TOP] for x in commonest(now[~are_gaps(now)]))
    shares = shares * np.mean(~are_gaps(now))
    usual = np.array([np.mean(before == each) for each in values])
    known = ~are_texts(values) | (usual > 0)
    rise = ((shares - usual) * known).max(initial=0)
    if size > max(NOTICED, rise) or not rise + len(new):
        return by_share
    top = int(np.argmax((shares - usual) * known))
    by_value: Change = (
        "column_value",
        {"value": features.spelt(values[top]), "share": shares[top], "usual": usual[top]},
    )
    if not (len(old) and len(new)):
        return by_value
    was, is_now = (np.quantile(x.astype(float), LEVELS, method="nearest") for x in (old, new))
    if unit := _unit(was, is_now):
        return unit
    is_sentinel = (
        rise > NOTICED
        and rise > 0.5 * np.sum((shares - usual).clip(0))
        and shares[top] > 3 * usual[top]
    )
    if rise > STUCK or is_sentinel or (was[[0, -1]] == is_now[[0, -1]]).all():
        return by_value
    return "column_range", {
        "low": is_now[0],
        "high": is_now[-1],
        "usual_low": was[0],
        "usual_high": was[-1],
    }


def _gaps(before: Array, now: Array) -> tuple[float, Change]:
    usual, share = (float(np.mean(are_gaps(x))) for x in (before, now))
    return abs(share - usual), ("column_missing", {"share": share, "usual": usual})


def _new_values(before: Array, now: Array, features: FeatureTable) -> tuple[float, Change]:
    """Text that the reference lacks, beyond Good and Turing's usual share; or another type."""
    counts = np.unique(before[are_texts(before)], return_counts=True)[1]
    odd, code = now[are_texts(now) & ~np.isin(now, before)], "column_new_values"
    if not len(counts):
        code = "column_type"
    elif not (are_numbers(before)).any() and len(odd) < np.sum(are_numbers(now)):
        odd, code = now[are_numbers(now)], "column_type"
    examples = commonest(odd)[0].tolist()
    examples.sort(key=lambda cell: cell not in features.spellings)
    usual = "text" if len(counts) else "numbers"
    details: dict[str, float | str] = {"share": len(odd) / len(now), "usual": usual}
    details["value"] = features.spelt(examples[0]) if examples else "missing"
    return len(odd) / len(now) - np.sum(counts == 1) / len(before), (code, details)


def _unit(was: Array, now: Array) -> Change | None:
    """If the quantiles have plainly moved, along a line through 0 or of slope 1."""
    if len(np.unique(was)) < 3 or not now.std():
        return None
    factor, offset = was @ now / (was @ was), np.mean(now - was)
    misses = np.sqrt(np.mean((now - factor * was) ** 2)), np.std(now - was)
    if min(misses) > LINEAR * min(now.std(), 2 * np.abs(now - was).mean()) or not (now - was).any():
        return None
    if misses[0] < misses[1] and abs(factor - 1) > LINEAR:
        return "column_rescaled", {"factor": float(factor)}
    return "column_offset", {"offset": float(offset)}
