"""Bad cells, by row and column."""

from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.errors import InputError
from .._core.names import (
    MISSING,
    NO_ANSWER,
    UNKNOWN,
    Names,
    are_marks,
    is_missing,
    label_fault,
    plain,
    positions,
)
from .._read.cells import Chunk
from .kinds import describe_fault

NO_LABEL = {*NO_ANSWER, "none"}


def are_absent(cells: Array) -> Array:
    """Empty, or one of the usual words for it."""
    if cells.dtype.kind == "f":
        return np.asarray(np.isnan(cells).reshape(len(cells), -1).all(1))
    return np.fromiter(map(_is_absent, cells), bool, len(cells))


def _is_absent(cell: Any) -> bool:
    if isinstance(cell, list | np.ndarray):
        return all(map(_is_absent, cell))
    return is_missing(cell) or str(cell).strip("[] \t").lower() in {"", *NO_LABEL}


class Faults:
    """A chunk's bad rows from ``first`` on, and the words for the earliest."""

    def __init__(self, chunk: Chunk, rows_before: int, first: int = 0) -> None:
        self.chunk, self.rows_before, self.first = chunk, rows_before, first
        self.bad = np.zeros(len(chunk), bool)
        self._found = [(row, f": {why}") for row, why in chunk.broken.items() if row >= first]
        self.bad[[row for row, _ in self._found]] = True

    def _mark(self, bad: Array) -> int | None:
        self.bad[self.first :] |= bad[self.first :]
        return self.first + int(bad[self.first :].argmax()) if bad[self.first :].any() else None

    def _cell(self, column: str, row: int, problem: str, remedy: str = "") -> None:
        cell = self.chunk.columns[column][row]
        cell = cell.tolist() if isinstance(cell, np.ndarray) else plain(cell)
        said = (
            f"the value is missing{remedy}" if is_missing(cell) else f"{repr(cell)[:80]} {problem}"
        )
        self._found.append((row, f", column {column!r}: {said}"))

    def add(self, bad: Array, column: str, problem: str) -> None:
        if (row := self._mark(bad)) is not None:
            self._cell(column, row, problem)

    def unreadable(self, gaps: Array, columns: list[str]) -> Array:
        """Those of the gaps that hold text, which is a fault and no absence."""
        found = np.zeros(len(self.chunk), bool)
        for column in columns if gaps.any() else ():
            found[gaps] |= ~are_absent(self.chunk.columns[column][gaps])
        return found

    def in_scores(
        self, bad: Array, matrix: Array, columns: list[str], kind: str, remedy: str = ""
    ) -> None:
        if (row := self._mark(bad)) is None:
            return
        values = np.atleast_1d(matrix[row] if matrix.dtype != object else np.nan).astype(np.float64)
        j, problem = describe_fault(values, kind)
        if j is None and len(columns) > 1:
            self._found.append((row, f", columns {columns[0]!r} to {columns[-1]!r}: {problem}"))
            return
        column = columns[min(j or 0, len(columns) - 1)]
        if not np.isnan(values).any():
            self._found.append((row, f", column {column!r}: {problem}"))
        else:
            wanted = "a number" if len(columns) > 1 else "a score for each class"
            self._cell(column, row, f"is not {wanted}", remedy)

    def in_labels(
        self,
        labels: Array,
        column: str,
        classes: Names,
        needed: bool,
        remedy: str = "",
        votes: bool = False,
    ) -> Array:
        found = positions(labels, classes, f"column {column!r}")
        for i in np.flatnonzero(found == UNKNOWN):
            found[i] = MISSING if str(labels[i]).lower() in NO_LABEL else UNKNOWN
        if votes and (found == UNKNOWN).any():
            found[(found == UNKNOWN) & are_marks(labels, column)] = MISSING
        if (row := self._mark(found < (0 if needed else MISSING))) is not None:
            fault = label_fault(plain(labels[row]), classes) + remedy * int(found[row] == MISSING)
            self._found.append((row, f", column {column!r}: {fault}"))
        return found

    def raise_first(self, skippable: bool = True) -> None:
        if self._found:
            row, rest = min(self._found, key=lambda each: each[0])
            place = self.chunk.place(row) if self.chunk.place else ""
            where = f"row {self.rows_before + row + 1}" + f" ({place})" * bool(place)
            raise InputError(where + rest + " (--skip-bad-rows skips such rows)" * skippable)
