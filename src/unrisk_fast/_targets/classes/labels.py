"""Labels and votes, as positions among the classes. An abstention is never taken for a class."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._core.arrays import Array
from ..._core.errors import NOT_SUPPORTED, InputError, option
from ..._core.names import (
    MISSING,
    UNKNOWN,
    Names,
    are_marks,
    as_labels,
    brief,
    classes_in,
    factorize,
    is_missing,
    label_fault,
    plain,
    positions,
    spelling_of,
    truth_of,
)
from ..._data.column import Column, FaultLog, Problem, is_absent

ONE_COLUMN_EACH = (
    "give one column a voter: leave out ids, and pivot a table of task, worker and label"
)
# A column holds ids if most of its values, and more than so many, are in no other voter's column.
MOST_UNSHARED_VALUES = 20


def class_positions(column: Column, classes: Names, faults: FaultLog, are_votes: bool) -> Array:
    """Returns each row's class, or `MISSING`. A word such as "NA" that is no class is a gap, and
    among votes so is a negative number. If the classes are 0 and 1, a label may be a truth value
    in any spelling."""
    if not are_votes:
        _check_one_label_a_row(column)
    labels = column.labels
    codes = positions(labels, classes, column.title)
    strays = np.flatnonzero(codes == UNKNOWN)
    if len(strays):
        values, which = factorize(labels[strays], column.title)
        is_gap = np.array([is_absent(value) for value in values])[which]
        if are_votes:
            is_gap |= are_marks(labels[strays], column.title)
        codes[strays[is_gap]] = MISSING
        if not are_votes and set(map(spelling_of, classes)) == {0, 1}:
            truths = np.array([truth_of(str(value)) for value in values], object)
            as_truths = positions(truths, classes, column.title)[which]
            codes[strays[as_truths >= 0]] = as_truths[as_truths >= 0]

    def reason(row: int) -> str:
        return label_fault(as_class(plain(labels[row])), classes)

    faults.note(column, codes == UNKNOWN, lambda row: Problem(reason(row), is_new_name=are_votes))
    if not column.may_be_absent:
        faults.note(column, codes == MISSING, lambda row: Problem(reason(row), is_gap=True))
    return codes


def _check_one_label_a_row(column: Column) -> None:
    if any(isinstance(cell, list | np.ndarray | Mapping) for cell in column.written[0][:1]):
        raise InputError(f"{column.title} must hold one value a row, not a list. {NOT_SUPPORTED}")


def as_class(label: Any) -> Any:
    """A text file or a gap turns whole numbers into floats, but 1.0 still names the class 1."""
    is_whole = isinstance(label, float) and label.is_integer() and abs(label) < 2**53
    return int(label) if is_whole else label


def classes_voted(columns: Mapping[str, Array]) -> Names:
    """Returns the classes that the votes show, for when the user lists none."""
    if len(columns) > 1:
        _check_no_ids(columns)
    classes = classes_in(columns.values(), "votes")
    _check_distinct(classes)
    _check_no_abstention(classes)
    return classes


def _check_no_ids(columns: Mapping[str, Array]) -> None:
    used = {}
    for title, votes in columns.items():
        values = factorize(votes, title)[0]
        used[title] = {spelling_of(value) for value in values if not is_missing(value)}
    n_voters = Counter(value for spellings in used.values() for value in spellings)
    for title, spellings in used.items():
        n_unshared = sum(n_voters[value] == 1 for value in spellings)
        if n_unshared > max(MOST_UNSHARED_VALUES, len(spellings) / 2):
            raise InputError(
                f"{title} has {n_unshared:,} values that no other has, like an id; "
                + ONE_COLUMN_EACH
            )


def _check_distinct(classes: Names) -> None:
    """Single letters, such as "a" and "A", may well be different classes."""
    counts = Counter(map(spelling_of, classes))
    alike = [name for name in classes if counts[spelling_of(name)] > 1 and len(str(name)) > 1]
    if alike:
        raise InputError(
            f"the votes {brief(alike)} may be one class or several; list the classes with "
            f"{option('classes')}"
        )


def _check_no_abstention(classes: Names) -> None:
    is_mark = are_marks(as_labels(classes, "votes"), "votes")
    marks = [name for name, is_one in zip(classes, is_mark) if is_one]
    are_numbers = not any(isinstance(spelling_of(name), str) for name in marks)
    # The negative numbers of a scale, such as -1 and 1, or -2 to 2, are classes.
    is_scale = are_numbers and (len(marks) > 1 or len(classes) == 2)
    if marks and not is_scale:
        raise InputError(
            f"the vote {brief(marks)} may be a class or an abstention. List the classes with "
            f"{option('classes')}; if it is not among them, it is an abstention"
        )
