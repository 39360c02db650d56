"""The columns of a file's chunk, and their faults by row, line and column name."""

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.errors import InputError
from .._data.column import Column, Fault, FaultLog, is_absent
from .._read.cells import Chunk, to_names, to_numbers


def _row_place(chunk: Chunk, rows_before: int, row: int) -> str:
    """A file's rows count from 1."""
    number = f"row {rows_before + row + 1}"
    line = chunk.place(row) if chunk.place else ""
    return f"{number} ({line})" if line else number


class Faults(FaultLog):
    """Of a chunk that follows so many rows of its file. It starts with those that did not parse."""

    def __init__(self, chunk: Chunk, rows_before: int, first: int = 0) -> None:
        super().__init__(first)
        self.chunk = chunk
        self.rows_before = rows_before
        is_broken = np.zeros(len(chunk), bool)
        for row, why in chunk.broken.items():
            if row >= first:
                self.faults.append(Fault(row, partial(_row_place, chunk, rows_before, row), why))
                is_broken[row] = True
        self.masks.append(is_broken)

    def how_to_skip(self) -> str:
        return " (--skip-bad-rows skips such rows)"

    @property
    def bad(self) -> Array:
        """Which rows, from ``first`` on, break any rule."""
        is_bad = np.any(self.masks, axis=0)
        is_bad[: self.first] = False
        return is_bad

    def add(self, bad: Array, column: str, problem: str) -> None:
        """Notes the rows whose cell in that column has this ``problem``."""
        self.note_cells(FileColumn(self, [column]), bad, problem)


class FileColumn(Column):
    """One column of the chunk that ``faults`` is about."""

    names: tuple[str, ...]

    def __init__(self, faults: Faults, names: Sequence[str], may_be_absent: bool = False) -> None:
        self.title = f"column {names[0]!r}"
        self.is_view = False
        self.may_be_absent = may_be_absent
        self.names = tuple(names)
        self.written = [faults.chunk.columns[name] for name in names]
        self._chunk = faults.chunk
        self._rows_before = faults.rows_before

    @cached_property
    def numbers(self) -> Array:
        parts = [to_numbers(cells, self._chunk.decimal) for cells in self.written]
        if len(parts) > 1:
            for name, part in zip(self.names, parts):
                if part.ndim > 1:
                    raise InputError(f"column {name!r} holds lists, not one class's scores")
            return np.stack(parts).T
        numbers = parts[0]
        if numbers.ndim > 2:
            raise InputError(f"{self.names[0]!r} must be (rows, classes), not {numbers.shape}")
        return numbers[:, 0] if numbers.shape[1:] == (1,) else numbers

    @cached_property
    def values(self) -> Array:
        return to_names(self.written[0])

    def cell(self, row: int, part: int | None = None) -> Any:
        if len(self.written) > 1:
            return self.written[part or 0][row]
        cell = self.written[0][row]
        return cell[part] if part is not None and self._is_full_list(row) else cell

    def _is_full_list(self, row: int) -> bool:
        cell = self.written[0][row]
        return isinstance(cell, list | np.ndarray) and (len(cell),) == self.numbers.shape[1:]

    def expected(self, row: int) -> str:
        if len(self.names) > 1 or self.numbers.ndim == 1 or self._is_full_list(row):
            return "a number"
        return f"a list of {self.numbers.shape[1]} numbers"

    def place(self, row: int, part: int | None = None) -> str:
        if len(self.names) == 1:
            column = f"column {self.names[0]!r}"
        elif part is None:
            column = f"columns {self.names[0]!r} to {self.names[-1]!r}"
        else:
            column = f"column {self.names[part]!r}"
        return f"{_row_place(self._chunk, self._rows_before, row)}, {column}"


class FileSource(FileColumn):
    """A view's or the model's columns. Text cannot say whether it holds numbers or names, so the
    majority of the filled cells decides."""

    def __init__(
        self, faults: Faults, names: Sequence[str], title: str, is_view: bool, may_be_absent: bool
    ) -> None:
        super().__init__(faults, names, may_be_absent)
        self.title = title
        self.is_view = is_view

    @cached_property
    def _unparsed(self) -> Array:
        """The rows of a lone column of text that spell no number."""
        if self.numbers.ndim > 1 or self.written[0].dtype.kind in "biuf":
            return np.arange(0)
        return np.flatnonzero(np.isnan(self.numbers))

    @cached_property
    def values(self) -> Array:
        cells = self.written[0]
        n_numbers = len(cells) - len(self._unparsed)
        texts = (cell for cell in cells[self._unparsed] if not is_absent(cell))
        is_mostly_text = len(list(islice(texts, n_numbers + 1))) > n_numbers
        return to_names(cells, self.title) if is_mostly_text else self.numbers

    @property
    def labels(self) -> Array:
        if self.values is not self.numbers or not len(self._unparsed):
            return self.values
        labels = self.numbers.astype(object)
        labels[self._unparsed] = to_names(self.written[0][self._unparsed])
        return labels
