"""Cells on their way into the gate, and the faults that are found in them.

Arrays and files differ only in how they spell a number and word a place. Each gives the gate its
cells as columns, so that no rule needs to know where they came from.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from decimal import Decimal
from functools import cached_property, partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Array, as_float, row_chunks
from .._core.errors import InputError, option
from .._core.names import NO_ANSWER, Names, is_missing, plain
from .._core.numerics import thinned

SAMPLE_ROWS = 1000  # A column's kind is read from so many rows, however long it is.
SPARSE_SAMPLE = 100  # With fewer filled rows among those, the whole column is searched for more.
ABSENT_WORDS = {"", "none", "nat", "\\n", *NO_ANSWER}  # Databases export a null as \N.


class Problem(NamedTuple):
    """Why one row of a column is refused."""

    reason: str
    part: int | None = None
    """The position of the number at fault, if the row has several and one is to blame."""
    is_gap: bool = False
    is_new_name: bool = False
    """Whether the row names an outcome that the schema lacks."""


class Column(ABC):
    """The cells that play one part, such as a view or the weights. A row may have several."""

    title: str
    is_view: bool
    may_be_absent: bool
    """Whether a row may lack a value."""
    names: Names = ()
    """What a file calls each of a row's cells."""
    written: list[Array]
    """The cells as they were given."""
    can_wait: bool = False
    """Whether its numbers can be checked later, in a pass that reads them anyway."""

    @property
    @abstractmethod
    def numbers(self) -> Array:
        """The cells as one number or one row of numbers each, with NaN for what is no number."""

    @property
    @abstractmethod
    def values(self) -> Array:
        """The cells as what they mostly are, which is numbers or else one name a row."""

    @property
    def labels(self) -> Array:
        """The cells as one name a row. A name may be a number."""
        return self.values

    @abstractmethod
    def cell(self, row: int, part: int | None = None) -> Any:
        """Returns what was written there."""

    @abstractmethod
    def place(self, row: int, part: int | None = None) -> str:
        """Returns the words by which the user can find that cell."""

    def __len__(self) -> int:
        return len(self.written[0])

    @cached_property
    def sample(self) -> Array:
        """Evenly spaced rows of ``values``, without those that have a gap."""
        values = self.values
        sample = spaced(values)
        is_filled = _are_filled(sample)
        if is_filled.all():
            return sample
        if is_filled.sum() >= SPARSE_SAMPLE:
            return sample[is_filled]
        chunks = row_chunks(len(values), values[:1].size)
        is_filled = np.concatenate([_are_filled(values[rows]) for rows in chunks])
        return values[spaced(np.flatnonzero(is_filled))]

    def one_number_a_row(self) -> Array:
        if self.numbers.ndim > 1:
            raise InputError(f"{self.title} holds lists, not one number a row")
        return self.numbers

    def hold_text(self, gaps: Array) -> Array:
        """Returns which of the ``gaps`` hold something unreadable, and so are no true gaps."""
        has_text = np.zeros(len(self), bool)
        texts = [cells for cells in self.written if cells.dtype.kind not in "biuf"]
        if texts:
            rows = np.flatnonzero(gaps)
            rows = rows[~_are_filled(self.numbers[rows])]
            for cells in texts:
                has_text[rows] |= np.array([not is_absent(cell) for cell in cells[rows]], bool)
        return has_text

    def unreadable(self, row: int) -> Problem | None:
        """Returns why a row lacks one of its numbers, if it does."""
        parts = np.flatnonzero(np.isnan(self.numbers[row])).tolist()
        for part in parts:
            cell = self.cell(row, part)
            if not is_absent(cell):
                return Problem(f"{shown(cell)} is not {self.expected(row)}", part)
        return Problem("the value is missing (NaN)", parts[0], is_gap=True) if parts else None

    def expected(self, row: int) -> str:
        """Returns what `cell` should have given for that row."""
        return "a number"


class Fault(NamedTuple):
    row: int
    place: Callable[[], str]
    """It is only worded if the fault is raised, because finding a line in a file takes time."""
    reason: str
    is_new_name: bool = False

    @property
    def message(self) -> str:
        return f"{self.place()}: {self.reason}"


class FaultLog:
    """Gathers the rows that break a rule, so that they can be skipped, or the earliest be named.
    It ignores the rows before ``first``."""

    def __init__(self, first: int = 0) -> None:
        self.first = first
        self.faults: list[Fault] = []
        """The earliest row that breaks each rule."""
        self.masks: list[Array] = []
        """Every row that does."""

    def note(self, column: Column, is_bad: Array, explain: Callable[[int], Problem]) -> None:
        if not is_bad[self.first :].any():
            return
        row = self.first + int(is_bad[self.first :].argmax())
        problem = explain(row)
        reason = problem.reason
        if problem.is_gap and column.is_view:
            flag = option("allow_missing", "True")
            reason += f"; {flag} accepts a view that is wholly absent from a row"
        place = partial(column.place, row, problem.part)
        self.faults.append(Fault(row, place, reason, problem.is_new_name))
        self.masks.append(is_bad)

    def note_cells(self, column: Column, is_bad: Array, complaint: str) -> None:
        """For a rule whose reason is the cell followed by a ``complaint``."""
        self.note(column, is_bad, lambda row: Problem(f"{shown(column.cell(row))} {complaint}"))

    def raise_first(self, skippable: bool = True) -> None:
        """``skippable`` says whether the run could go on without the bad rows."""
        if self.faults:
            earliest = min(self.faults, key=lambda fault: fault.row)
            raise InputError(earliest.message + (self.how_to_skip() if skippable else ""))

    def how_to_skip(self) -> str:
        return ""


def spaced(array: Array) -> Array:
    return array[thinned(len(array), SAMPLE_ROWS)]


def numbers_in(cells: Array) -> Array:
    """Returns Python's cells as numbers, with NaN for any other object. Text is not parsed."""
    if cells.dtype.kind in "biuf":
        return cells
    numbers = (as_float(cell) if is_number(cell) else np.nan for cell in cells.flat)
    return np.fromiter(numbers, float, cells.size).reshape(cells.shape)


def is_number(cell: Any) -> bool:
    return isinstance(cell, Real | Decimal | np.bool_) and not isinstance(cell, np.timedelta64)


def is_absent(cell: Any) -> bool:
    """Returns whether a cell is empty, or holds one of the usual words for that."""
    if isinstance(cell, list | np.ndarray):
        return all(map(is_absent, cell))
    return is_missing(cell) or str(cell).strip("[]()<> \t").lower() in ABSENT_WORDS


def shown(cell: Any) -> str:
    """Returns a cell for a message. A file may turn 2 into 2.0, so both are shown as 2."""
    if isinstance(cell, np.ndarray):
        cell = cell.tolist()
    if is_missing(cell):
        return "a missing value"
    if isinstance(cell, float | np.floating):
        return str(cell).removesuffix(".0")
    return repr(plain(cell))[:80]


def _are_filled(values: Array) -> Array:
    if values.dtype.kind in "biu":
        return np.ones(len(values), bool)
    if values.dtype.kind != "f":
        return np.array([not is_missing(value) for value in values], bool)
    is_gap = np.isnan(values)
    if is_gap.ndim == 1:
        return ~is_gap
    # Reducing along short rows is slow, and most input has no gap.
    return np.asarray(~is_gap.any(1)) if is_gap.any() else np.ones(len(values), bool)
