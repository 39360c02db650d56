"""Votes as class positions. An abstention is never taken for a class."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.errors import InputError, option
from .._core.names import (
    UNKNOWN,
    Names,
    are_marks,
    as_labels,
    brief,
    classes_in,
    encode,
    factorize,
    is_missing,
    positions,
    spelling_of,
)
from .._read.columns import fold

ONE_EACH = "give one column a voter: leave out ids, and pivot a table of task, worker and label"
MOST_OWN_VALUES = 20  # that no other voter uses; a column with more, and mostly such, holds ids


def check_wide(names: Iterable[Any]) -> None:
    spelt = {fold(name).removesuffix("_id") for name in names}
    if spelt & {"task", "item"} and spelt & {"worker", "annotator", "voter", "rater"}:
        raise InputError(ONE_EACH)


def classes_voted(columns: Mapping[str, Array]) -> Names:
    """For when the user names none."""
    used = {
        title: {spelling_of(x) for x in factorize(votes, title)[0] if not is_missing(x)}
        for title, votes in columns.items()
    }
    users = Counter(value for values in used.values() for value in values)
    for title, values in used.items() if len(used) > 1 else ():
        if (own := sum(users[x] == 1 for x in values)) > max(MOST_OWN_VALUES, len(values) / 2):
            raise InputError(
                f"{title} has {own:,} values that no other has, like an id; {ONE_EACH}"
            )
    classes = classes_in(columns.values(), "votes")
    spelt = Counter(map(spelling_of, classes))
    if twice := [x for x in classes if spelt[spelling_of(x)] > 1 and len(str(x)) > 1]:
        raise InputError(
            f"the votes {brief(twice)} may be one class or several; list the classes with "
            f"{option('classes')}"
        )
    marks = [x for x, is_mark in zip(classes, are_marks(as_labels(classes, ""), "")) if is_mark]
    is_scale = not any(isinstance(spelling_of(x), str) for x in marks) and (
        len(marks) > 1 or len(classes) == 2
    )
    if marks and not is_scale:  # as -1 and 1 are, or -2 to 2
        raise InputError(
            f"the vote {brief(marks)} may be a class or an abstention. List the classes with "
            f"{option('classes')}; if it is not among them, it is an abstention"
        )
    return classes


def vote_codes(votes: Array, classes: Names, title: str) -> Array:
    """MISSING for an abstention."""
    found = positions(votes, classes, title)
    if (unknown := found == UNKNOWN).any():
        rest = np.where(unknown & are_marks(votes, title), np.array(None), votes.astype(object))
        return encode(rest, classes, title, missing_ok=True)
    return found
