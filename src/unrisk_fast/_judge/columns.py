"""What happened to one column, in the terms that a person would check: gaps, a value, a unit."""

from typing import NamedTuple

import numpy as np

from .._core.arrays import Array
from .._data.features import FeatureTable, are_gaps, are_numbers, are_texts
from .._shift.bins import commonest

# A rise by this share of the rows is worth telling, for gaps, new values or a value that was rare.
NOTICED = 0.01
STUCK = 0.1  # A value that was common already must rise by this share.
# After a change of unit, the quantiles lie within this share of their spread from a line.
LINEAR = 0.08
# A season may change a skewed column's tail along with its unit. If the values have grown or shrunk
# by over GREAT_FACTOR, the tail matters less, and ROUGHLY_LINEAR takes the place of LINEAR.
GREAT_FACTOR = 5
ROUGHLY_LINEAR = 0.25
LEVELS = np.linspace(0.05, 0.95, 19)
TOP_VALUES = 5  # So many of the commonest values are looked at.


class Change(NamedTuple):
    """A finding's code and details."""

    code: str
    details: dict[str, float | str]


def change_in(before: Array, now: Array, features: FeatureTable) -> Change:
    """Returns the plainest thing that is true of a column whose values have changed."""
    old_numbers = before[are_numbers(before)].astype(float)
    new_numbers = now[are_numbers(now)].astype(float)
    changes = _gaps(before, now), _new_values(before, now, features)
    size, of_a_share = max(changes, key=lambda change: change[0])

    values, shares = (part[:TOP_VALUES] for part in commonest(now[~are_gaps(now)]))
    shares = shares * np.mean(~are_gaps(now))
    usual = np.array([np.mean(before == value) for value in values])
    rises = (shares - usual) * (~are_texts(values) | (usual > 0))
    rise = rises.max(initial=0)
    if size > max(NOTICED, rise) or not (rise or len(new_numbers)):
        return of_a_share

    top = int(rises.argmax())
    of_a_value = Change(
        "column_value",
        {"value": features.spelt(values[top]), "share": shares[top], "usual": usual[top]},
    )
    if not (len(old_numbers) and len(new_numbers)):
        return of_a_value
    old = np.quantile(old_numbers, LEVELS, method="nearest")
    new = np.quantile(new_numbers, LEVELS, method="nearest")
    if unit := _unit(old, new):
        return unit
    stands_alone = rise > max(NOTICED, np.sum((shares - usual).clip(0)) / 2)
    is_sentinel = stands_alone and shares[top] > 3 * usual[top]
    if rise > STUCK or is_sentinel or (old[0] == new[0] and old[-1] == new[-1]):
        return of_a_value
    ends = {"low": new[0], "high": new[-1], "usual_low": old[0], "usual_high": old[-1]}
    return Change("column_range", ends)


def _gaps(before: Array, now: Array) -> tuple[float, Change]:
    usual = float(np.mean(are_gaps(before)))
    share = float(np.mean(are_gaps(now)))
    return abs(share - usual), Change("column_missing", {"share": share, "usual": usual})


def _new_values(before: Array, now: Array, features: FeatureTable) -> tuple[float, Change]:
    """Describes texts that the reference lacks, or values of another type. The size is their share
    beyond the usual share of new texts, by Good and Turing's estimate."""
    counts = np.unique(before[are_texts(before)], return_counts=True)[1]
    odd = now[are_texts(now) & ~np.isin(now, before)]
    code = "column_new_values"
    if not len(counts):
        code = "column_type"
    elif not are_numbers(before).any() and len(odd) < np.sum(are_numbers(now)):
        odd = now[are_numbers(now)]
        code = "column_type"

    examples = sorted(commonest(odd)[0].tolist(), key=lambda cell: cell not in features.spellings)
    details: dict[str, float | str] = {
        "share": len(odd) / len(now),
        "usual": "text" if len(counts) else "numbers",
        "value": features.spelt(examples[0]) if examples else "missing",
    }
    return len(odd) / len(now) - np.sum(counts == 1) / len(before), Change(code, details)


def _unit(old: Array, new: Array) -> Change | None:
    """Describes quantiles that have plainly moved along a line through 0, or one of slope 1."""
    if len(np.unique(old)) < 3 or not new.std() or (new == old).all():
        return None
    factor = old @ new / (old @ old)
    miss_of_factor = np.sqrt(np.mean((new - factor * old) ** 2))
    miss_of_offset = np.std(new - old)
    if min(miss_of_factor, miss_of_offset) > LINEAR * min(new.std(), 2 * np.abs(new - old).mean()):
        usual_factor = np.median(new[old != 0] / old[old != 0])
        is_great = usual_factor > 0 and max(usual_factor, 1 / usual_factor) > GREAT_FACTOR
        if is_great and miss_of_factor < ROUGHLY_LINEAR * new.std():
            return Change("column_rescaled", {"factor": float(usual_factor)})
        return None
    if miss_of_factor < miss_of_offset and abs(factor - 1) > LINEAR:
        return Change("column_rescaled", {"factor": float(factor)})
    return Change("column_offset", {"offset": float(np.mean(new - old))})
