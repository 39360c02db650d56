"""What happened to one column, in the terms that a person would check: gaps, a value, a unit."""

import numpy as np

from .._check.features import EMPTY, MAX_NUMBER, Words, is_text
from .._core.arrays import Array
from .._fit.one_model.bins import commonest

NOTICED = 0.02  # of the rows, in a share of gaps or new values
STUCK = 0.1  # of the rows more, with one value
LINEAR = 0.08  # of the spread: the quantiles' distance from a line, for a change of unit
LEVELS = np.linspace(0.05, 0.95, 19)

Change = tuple[str, dict[str, float | str]]
"""A finding's code and details."""


def change_in(before: Array, now: Array, words: Words) -> Change:
    """The plainest thing that is true of a column whose values have changed."""
    gaps = {"share": float(np.mean(now == EMPTY)), "usual": float(np.mean(before == EMPTY))}
    unseen = is_text(now) & ~np.isin(now, before)
    texts, counts = np.unique(before[is_text(before)], return_counts=True)
    new_text = unseen.mean() - np.sum(counts == 1) / len(before)  # Good and Turing's usual share
    old, new = before[before <= MAX_NUMBER], now[now <= MAX_NUMBER]
    new_numbers = len(new) / len(now) if len(texts) and not len(old) else 0
    if (
        most := max(more_gaps := abs(gaps["share"] - gaps["usual"]), new_text, new_numbers)
    ) > NOTICED:
        if most == more_gaps:
            return "column_missing", dict(gaps)
        odd = now[unseen] if most == new_text else new
        code = "column_new_values" if most == new_text and len(texts) else "column_type"
        usual = "text" if len(texts) else "numbers"
        return code, {
            "share": len(odd) / len(now),
            "value": _shown(commonest(odd)[0][0], words),
            "usual": usual,
        }
    ends: dict[str, float | str] = {}
    if len(old) and len(new):
        was, is_now = (np.quantile(x.astype(float), LEVELS, method="nearest") for x in (old, new))
        ends = {"low": is_now[0], "high": is_now[-1], "usual_low": was[0], "usual_high": was[-1]}
        if ((unit := _unit(was, is_now)) and np.mean(np.isin(new, old)) < 1) or (
            unit and len(np.unique(was)) > 5
        ):
            return unit[0], unit[1] | ends
    values, shares = commonest(now)
    usual_shares = np.array([np.mean(before == each) for each in values[:5]])
    top = int(np.argmax(shares[:5] - usual_shares))
    if (
        shares[top] - usual_shares[top] > STUCK
        or not ends
        or (ends["low"], ends["high"]) == (ends["usual_low"], ends["usual_high"])
    ):
        value = _shown(values[top], words)
        return "column_value", {"value": value, "share": shares[top], "usual": usual_shares[top]}
    return "column_range", ends


def _unit(was: Array, now: Array) -> Change | None:
    """If the quantiles lie on a line, through 0 or of slope 1."""
    if not (was.std() and now.std()):
        return None
    factor, offset = was @ now / (was @ was), np.mean(now - was)
    misses = np.array([np.sqrt(np.mean((now - factor * was) ** 2)), np.std(now - was)]) / now.std()
    if misses.min() > LINEAR:
        return None
    if misses[0] < misses[1]:
        return "column_rescaled", {"factor": float(factor)}
    return "column_offset", {"offset": float(offset)}


def _shown(value: float, words: Words) -> str:
    if value == EMPTY:
        return "missing"
    if value <= MAX_NUMBER:
        return f"{value:.6g}"
    return repr(words[float(value)]) if float(value) in words else "some text"
