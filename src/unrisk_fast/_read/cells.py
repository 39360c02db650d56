"""A file's cells, whatever its format, and the numbers and names that people write in them."""

import datetime
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import Any, Protocol
from unicodedata import normalize

import numpy as np

from .._core.arrays import Array, as_float
from .._core.names import factorize, is_missing, plain

THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,]\d{3})+")  # or, with one mark, three decimals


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
    has_all_names: bool
    """False if a later row may bring another."""

    def chunks(self, numeric: list[str], other: list[str]) -> Iterator[Chunk]:
        """The wanted columns; those in ``numeric`` should hold scores."""


def to_number(cell: Any, decimal: str) -> float:
    if not isinstance(cell, str):
        return as_float(cell) if isinstance(cell, Real | Decimal) else np.nan
    text, scale = cell.strip().lstrip("'").replace("\u2212", "-"), 1.0
    if text.startswith("(") and text.endswith(")"):
        text, scale = text[1:-1], -1.0
    if text.endswith("%"):
        text, scale = text[:-1], 100 * scale
    thousands = "," if decimal == "." else "."
    if re.fullmatch(rf"[+-]?\d{{1,3}}([{thousands}'\s]\d{{3}})+[{decimal}]\d*", text):
        text = re.sub(rf"[{thousands}'\s]", "", text)
    try:
        is_odd = thousands in text or "_" in text
        return np.nan if is_odd else float(text.replace(decimal, ".")) / scale
    except ValueError:
        return np.nan


def to_numbers(column: Array, decimal: str) -> Array:
    """A column of numbers, or a matrix from a column of lists."""
    if column.dtype.kind in "biuf":
        return column.astype(np.float32) if column.dtype == np.float16 else column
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
        return re.findall(r"[^\s,;\[\]]+", cell.replace(",", ".") if ";" in cell else cell)
    return cell.tolist() if isinstance(cell, np.ndarray) else cell


def to_names(column: Array, what: str = "a column") -> Array:
    """Votes, labels or segments: text is trimmed, and is missing if nothing is left."""
    if column.dtype.kind not in "OUS":
        return column
    values, codes = factorize(column, what)
    values = [x.decode(errors="backslashreplace") if isinstance(x, bytes) else x for x in values]
    trimmed = (x.strip() or None if isinstance(x, str) else x for x in values)
    return np.fromiter(trimmed, object)[codes]


def are_missing(column: Array) -> Array:
    values, codes = factorize(column, "a column")
    return np.array(list(map(is_missing, values)), bool)[codes]


def keyed(cell: Any) -> Mapping[Any, Any] | None:
    """Scores by class: a mapping, or a map as Arrow and Polars give it, in pairs."""
    if isinstance(cell, list | np.ndarray) and len(cell) and isinstance(cell[0], Mapping | tuple):
        pairs = [tuple(x.values() if isinstance(x, Mapping) else x) for x in cell]
        return dict(pairs) if all(len(x) == 2 and np.isscalar(x[0]) for x in pairs) else None
    return cell if isinstance(cell, Mapping) else None


def as_keys(column: Array, what: str = "segments") -> Array:
    """Segments or ids, spelt one way in any format; as numbers, so that 2 comes before 10."""
    if column.dtype.kind == "M":
        column = np.where(np.isnat(column), "", np.datetime_as_string(column, "auto"))
    values, codes = factorize(to_names(column, what), what)
    return np.fromiter(map(_key, values), object)[codes]


def _key(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(_key(plain(each)) for each in value)
    if is_missing(value):
        return None
    if isinstance(value, datetime.date) and not getattr(value, "tzinfo", None):
        return str(np.datetime_as_string(np.datetime64(value), "auto"))
    if whole := re.fullmatch(
        r"(0|-?[1-9][0-9]{0,40})(\.0+)?", text := normalize("NFC", str(value))
    ):
        return int(whole[1])
    return text.title() if text.lower() in ("true", "false") else text
