"""Takes a request's features in microseconds, if they come in one of the usual forms.

Those are a short NumPy matrix, a list that holds one row, and a dictionary of lists with one cell
each. The cells must come out as `read_feature_table` would code them.
"""

import math
import struct
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.names import Names
from .._data.features import LONG_CODES, LONGEST_TEXT, PLAIN_NUMBER, FeatureTable, text_code
from .features import feature_order, is_fraction, typed_meaning

# A float32 among a row's cells would say that its column is rounded, so that is left to the gate.
NUMBER_TYPES = frozenset([float, int, bool, np.float64, np.int64])
REMEMBERED_TEXTS = 1 << 14  # The categories of most models are fewer.


class HeldFeatures(NamedTuple):
    cells: bytes
    """(rows, columns) in float64, as `FeatureTable.of_held` takes them."""
    spellings: Mapping[float, str]
    rounded: bytes
    """`FeatureTable.rounded`, with one byte for each column."""

    @classmethod
    def of(cls, table: FeatureTable) -> "HeldFeatures":
        cells = table.cells.astype(np.float64).tobytes()
        return cls(cells, table.spellings, table.rounded.astype(np.int8).tobytes())


class _UnusualCellError(Exception):
    """It leaves the row to the gate."""


class QuickFeatures:
    def __init__(self, names: Names) -> None:
        count = len(names)
        self._names = names
        self._pack = struct.Struct(f"{count}d").pack
        self._exact = bytes(count)
        self._rounded_by_type: dict[Any, bytes] = dict.fromkeys("dlqi?", self._exact)
        self._rounded_by_type["f"] = bytes([LONG_CODES]) * count
        self._takes_names = all(type(name) is str for name in names)
        # Columns that are named "1" and "0" are matched to a matrix's by those names.
        order = feature_order(tuple(range(count)), names, "")
        self._takes_places = np.array_equal(order, np.arange(count))

    def __call__(self, features: Any, n_rows: int) -> HeldFeatures | None:
        form = type(features)
        if form is np.ndarray:
            return self._of_matrix(features, n_rows)
        if n_rows != 1:
            return None
        if form is dict:
            return self._of_columns(features)
        if form is not list or len(features) != 1:
            return None
        [row] = features
        if type(row) is np.ndarray:
            return self._of_matrix(row[None], 1)
        if type(row) in (list, tuple) and len(row) == len(self._names) and self._takes_places:
            return self._of_cells(row)
        return None

    def _of_matrix(self, matrix: Array, n_rows: int) -> HeldFeatures | None:
        rounded = self._rounded_by_type.get(matrix.dtype.char)
        if not (rounded and self._takes_places and matrix.shape == (n_rows, len(self._names))):
            return None
        cells = matrix.astype(np.float64, copy=False)
        if np.count_nonzero(np.abs(cells) >= PLAIN_NUMBER):
            return None
        return HeldFeatures(cells.tobytes(), {}, rounded)

    def _of_columns(self, table: dict[Any, Any]) -> HeldFeatures | None:
        if not self._takes_names or len(table) != len(self._names):
            return None
        columns: list[Any] = list(map(table.get, self._names))
        if set(map(type, columns)) != {list}:
            return None
        try:
            row = [cell for [cell] in columns]
        except ValueError:
            return None
        # A table that has fractions, but only as text, is taken to have lost its types.
        if NUMBER_TYPES.isdisjoint(map(type, row)) and any(map(is_fraction, row)):
            return None
        return self._of_cells(row)

    def _of_cells(self, row: Sequence[Any]) -> HeldFeatures | None:
        spellings: dict[float, str] = {}
        lowest = -PLAIN_NUMBER
        try:
            cells = [
                cell
                if type(cell) in NUMBER_TYPES and lowest < cell < PLAIN_NUMBER
                else _gap_or_text(cell, spellings)
                for cell in row
            ]
        except _UnusualCellError:
            return None
        return HeldFeatures(self._pack(*cells), spellings, self._exact)


def _gap_or_text(cell: Any, spellings: dict[float, str]) -> float:
    """Returns the cell as it is held, and adds any text to the ``spellings``."""
    if type(cell) is str:
        read = _read_remembered if len(cell) <= LONGEST_TEXT else _read_text
        code, spelling = read(cell)
        if spelling is not None:
            spellings[code] = spelling
        return code
    if cell is None or (type(cell) in NUMBER_TYPES and cell != cell):
        return math.nan
    raise _UnusualCellError


def _read_text(text: str) -> tuple[float, str | None]:
    """Returns the text's code and spelling, or else the number or gap that it spells."""
    meaning = typed_meaning(text, ".")
    if isinstance(meaning, str):
        return text_code(meaning), meaning[:LONGEST_TEXT]
    if abs(meaning) >= PLAIN_NUMBER:
        raise _UnusualCellError
    return meaning, None


_read_remembered = lru_cache(REMEMBERED_TEXTS)(_read_text)
