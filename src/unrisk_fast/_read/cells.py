"""A file's cells, whatever its format, and the numbers and names that people write in them."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Protocol

import numpy as np

from .._core.arrays import Array
from .._core.names import factorize, is_missing


@dataclass
class Chunk:
    columns: dict[str, Array]
    """Numbers, a matrix for a list column, or objects; NaN or None where a cell is empty."""
    place: Callable[[int], str] | None = None
    """More about where a row is, beside its number."""
    broken: dict[int, str] = field(default_factory=dict)
    """Rows that could not be parsed, and why."""
    decimal: str = "."

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))


class Source(Protocol):
    names: list[str]
    whole_views: list[str]
    """The columns that could be a view each."""
    class_names: list[object] | None

    def chunks(self, numeric: list[str], other: list[str]) -> Iterator[Chunk]:
        """The wanted columns; those in ``numeric`` should hold scores."""


def to_number(cell: Any, decimal: str) -> float:
    if not isinstance(cell, str):
        usable = abs(cell) < 1e308 if type(cell) is int else isinstance(cell, Real | np.number)
        return float(cell) if usable else np.nan
    text = cell.strip().lstrip("'").replace("\u2212", "-")
    if text.endswith("%"):
        return to_number(text[:-1], decimal) / 100
    if text.startswith("(") and text.endswith(")"):
        return -to_number(text[1:-1], decimal)
    thousands = "," if decimal == "." else "."
    if re.fullmatch(rf"[+-]?\d{{1,3}}([{thousands}'\s]\d{{3}})+[{decimal}]\d*", text):
        text = re.sub(rf"[{thousands}'\s]", "", text)
    try:
        return np.nan if thousands in text or "_" in text else float(text.replace(decimal, "."))
    except ValueError:
        return np.nan


def to_numbers(column: Array, decimal: str) -> Array:
    """A column of numbers, or a matrix from a column of lists."""
    if column.dtype.kind in "biuf":
        return column
    cells = [_items(cell) for cell in column.tolist()]
    widths = [len(cell) for cell in cells if isinstance(cell, list)]
    if len(widths) <= len(cells) / 2:
        return np.array([to_number(cell, decimal) for cell in cells])
    matrix = np.full((len(cells), np.bincount(widths).argmax()), np.nan)
    for row, cell in zip(matrix, cells):
        if isinstance(cell, list) and len(cell) == len(row):
            row[:] = [to_number(item, ".") for item in cell]
    return matrix


def _items(cell: Any) -> Any:
    if isinstance(cell, str) and cell.lstrip().startswith("["):
        return re.findall(r"[^\s,;\[\]]+", cell)
    return cell.tolist() if isinstance(cell, np.ndarray) else cell


def to_names(column: Array) -> Array:
    """Votes, labels or segments: text is trimmed, and is missing if nothing is left."""
    if column.dtype.kind not in "OUS":
        return column
    values, codes = factorize(column, "a column")
    values = [x.decode(errors="replace") if isinstance(x, bytes) else x for x in values]
    trimmed = (x.strip() or None if isinstance(x, str) else x for x in values)
    return np.fromiter(trimmed, object)[codes]


def are_missing(column: Array) -> Array:
    values, codes = factorize(column, "a column")
    return np.array(list(map(is_missing, values)), bool)[codes]
