"""A file's cells, whatever its format, and the numbers and names that people write in them."""

import datetime
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple, Protocol
from unicodedata import normalize
from uuid import UUID

import numpy as np

from .._core.arrays import Array, as_float
from .._core.names import factorize, is_missing, plain

# This matches 1,500 and 1.500.000. With a single mark, the last three digits may be decimals.
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,]\d{3})+")
# Unicode keeps its currency signs in these places. One may stand before or after the digits.
SIGN = r"\s?[$\xa2-\xa5\u20a0-\u20cf\uffe0-\uffe6]\s?"
CURRENCY = re.compile(rf"(?<![\d.,])(?<![\d.,]\s){SIGN}(?=[-+(]?\.?\d)|(?<=\d){SIGN}(?=\)?$)")
UUID_BYTES = 16
WHOLE_KEY = re.compile(r"(0|-?[1-9][0-9]{0,40})(\.0+)?")
USUAL_WIDTH = 0.9  # If this share of the lists have one length, the others are damaged.


@dataclass
class Chunk:
    """Some consecutive rows of a file."""

    columns: dict[str, Array]
    """Each holds numbers, objects, or a matrix if its cells are lists. A gap is NaN or None."""
    place: Callable[[int], str] | None = None
    """Says where a row stands in the file, such as "line 12"."""
    broken: dict[int, str] = field(default_factory=dict)
    """The rows that could not be parsed, and why."""
    decimal: str = "."
    """The decimal mark of numbers that are still text."""
    has_types: bool = False
    """Whether the format itself says which columns hold text, as Parquet does."""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))


class Dialect(NamedTuple):
    """What the user said about text."""

    encoding: str | None = None
    gaps: bool = False
    """Whether a row of empty cells is one on which every view is absent."""
    quoted: bool = True
    numbers: frozenset[str] = frozenset()
    """The folded names of columns that may be given as floats if all their cells are numbers."""
    only_whole_lines: bool = False
    """Whether to leave out a last line that has no end, because it is still being written."""


class OpenFile(Protocol):
    """An open file of any format."""

    names: list[str]
    whole_views: list[str]
    """The columns that could each hold a whole view, as a column of lists does."""
    class_names: list[object] | None
    """The classes, if the file lists them."""
    has_all_names: bool
    """This is false if a later row may bring a column that the first rows lack."""

    def chunks(self, numeric: list[str], other: list[str]) -> Iterator[Chunk]:
        """Yields the wanted columns. Those in ``numeric`` should hold numbers, and the others are
        delivered exactly as the file has them."""


def without_currency(text: str) -> str:
    return CURRENCY.sub("", text, count=1)


def to_number(cell: Any, decimal: str, whole_groups: bool = False) -> float:
    """Reads a number as a spreadsheet may show it, such as ($1,234.5) or 12%, or returns NaN.
    The comma of 1,500 may be a stray decimal mark, so it takes ``whole_groups`` to read that."""
    if not isinstance(cell, str):
        return as_float(cell) if isinstance(cell, Real | Decimal) else np.nan
    text = without_currency(cell.strip().lstrip("'").replace("\N{MINUS SIGN}", "-"))
    divisor = 1.0
    if text.startswith("(") and text.endswith(")"):
        text = text[1:-1]
        divisor = -1.0
    if text.endswith("%"):
        text = text[:-1]
        divisor *= 100
    thousands = "," if decimal == "." else "."
    fraction = rf"([{decimal}]\d*){'?' * whole_groups}"
    if re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}([{thousands}'\s]\d{{3}})+{fraction}", text):
        text = re.sub(rf"[{thousands}'\s]", "", text)
    if thousands in text or "_" in text:  # Python itself would take 1_000 for a number.
        return np.nan
    try:
        return float(text.replace(decimal, ".")) / divisor
    except ValueError:
        return np.nan


def to_numbers(column: Array, decimal: str) -> Array:
    """Returns a column of numbers, or a matrix if most cells are lists. A cell that cannot be
    read, or a list of an unusual length, becomes NaN."""
    if column.dtype.kind in "biuf":
        return column.astype(np.float32) if column.dtype == np.float16 else column
    cells = [_with_list_parsed(cell) for cell in column.tolist()]
    widths = [len(cell) for cell in cells if isinstance(cell, list)]
    if len(widths) <= len(cells) / 2:
        whole_groups = _may_group_thousands(cells, decimal)
        return np.array([to_number(cell, decimal, whole_groups) for cell in cells])
    matrix = np.full((len(cells), np.bincount(widths).argmax()), np.nan)
    for row, cell in zip(matrix, cells):
        if isinstance(cell, list) and len(cell) == len(row):
            row[:] = [to_number(item, ".") for item in cell]
    return matrix


def _may_group_thousands(cells: list[Any], decimal: str) -> bool:
    """Whether the column holds only whole numbers, or shows both marks in one number."""
    with_decimal = [cell for cell in cells if isinstance(cell, str) and decimal in cell]
    return not with_decimal or any("," in cell and "." in cell for cell in with_decimal)


def to_matrix(column: Array) -> Array:
    """Returns a column of lists as a matrix of the same items, with gaps for a list that is empty.
    Lists that often differ in length, as tags do, have no such form and stay a column of lists."""
    if column.ndim > 1:
        return column
    cells = [_with_list_parsed(cell) for cell in column.tolist()]
    widths = np.bincount([len(cell) for cell in cells if isinstance(cell, list) and cell] or [0])
    if len(widths) == 1:
        return column
    if widths.max() < USUAL_WIDTH * widths.sum():
        return np.fromiter(cells, object)
    matrix = np.full((len(cells), widths.argmax()), None)
    for row, cell in zip(matrix, cells):
        if isinstance(cell, list) and len(cell) == len(row):
            row[:] = np.fromiter(cell, object)
    return matrix


def _with_list_parsed(cell: Any) -> Any:
    if isinstance(cell, np.ndarray):
        return cell.tolist()
    if not isinstance(cell, str) or not cell.lstrip().startswith("["):
        return cell
    # Where semicolons part the items, a comma is a decimal mark.
    text = cell.replace(",", ".") if ";" in cell else cell
    return re.findall(r"[^\s,;\[\]]+", text)


def to_names(column: Array, what: str = "a column") -> Array:
    """Returns votes, labels or segments. Text is trimmed, and is missing if nothing is left."""
    if column.dtype.kind not in "OUS":
        return column
    values, codes = factorize(column, what)
    return np.fromiter(map(_trimmed, values), object)[codes]


def _trimmed(value: Any) -> Any:
    if isinstance(value, bytes):
        value = _spelt_bytes(value)
    if isinstance(value, str):
        return value.strip() or None
    return value


def _spelt_bytes(value: bytes) -> str:
    """Parquet and many databases hold a UUID as its 16 bytes."""
    text = value.decode(errors="surrogateescape")
    if len(value) == UUID_BYTES and not text.rstrip("\0").isprintable():
        return str(UUID(bytes=value))
    return value.decode(errors="backslashreplace")


def are_missing(column: Array) -> Array:
    values, codes = factorize(column, "a column")
    return np.array(list(map(is_missing, values)), bool)[codes]


def keyed(cell: Any) -> Mapping[Any, Any] | None:
    """Returns a cell's scores by class, if it is a mapping or a list of pairs. Arrow and Polars
    give a map as such a list."""
    if isinstance(cell, Mapping):
        return cell
    if not isinstance(cell, list | np.ndarray) or not len(cell):
        return None
    if not isinstance(cell[0], Mapping | tuple):
        return None
    pairs = [tuple(pair.values() if isinstance(pair, Mapping) else pair) for pair in cell]
    return dict(pairs) if all(len(pair) == 2 and np.isscalar(pair[0]) for pair in pairs) else None


def as_keys(column: Array, what: str = "segments") -> Array:
    """Returns segments or ids in one spelling, whatever the format. Whole numbers become integers,
    so that 2 sorts before 10."""
    if column.dtype.kind == "M":
        column = np.where(np.isnat(column), "", np.datetime_as_string(column, "auto"))
    values, codes = factorize(to_names(column, what), what)
    return np.fromiter(map(_key, values), object)[codes]


def _key(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(_key(plain(part)) for part in value)
    if is_missing(value):
        return None
    if isinstance(value, datetime.date) and not getattr(value, "tzinfo", None):
        return str(np.datetime_as_string(np.datetime64(value), "auto"))
    text = normalize("NFC", str(value))
    if whole := WHOLE_KEY.fullmatch(text):
        return int(whole[1])
    return text.title() if text.lower() in ("true", "false") else text
