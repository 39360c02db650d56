"""A model's inputs, from any table, as one float32 for each cell.

A number is itself. A text is a code far above every number, made from its checksum, and an empty
cell is the largest value of all. So a column needs no declared type, may hold some of each, and is
coded alike by every shard and process.
"""

import contextlib
import datetime
import zlib
from collections import ChainMap
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any, TypeAlias

import numpy as np

from .._core.arrays import Array, as_float, as_rectangle
from .._core.errors import InputError
from .._core.names import Names, as_names, brief, factorize, is_missing, is_positional, plain
from .._read.cells import THOUSANDS, to_number
from .._read.columns import find_column
from .._read.tables import column, column_names, is_table

MAX_FEATURES = 4096
MAX_NUMBER = np.float32(1e30)
EMPTY = np.finfo(np.float32).max
FIRST_CODE, CODES = 0x72000000, 0x0C000000  # the bits of the floats from 2^101 to 2^125
SPELT_NUMBERS = {"false": 0, "true": 1} | dict.fromkeys(
    ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "#div/0!", "#value!", "#num!"), np.nan
)
COMMON_WORD, EXAMPLES = 0.01, 20  # of a batch's rows; of rarer values, only so many texts are kept
LONGEST_WORD = 60

Words: TypeAlias = Mapping[float, str]
"""The commoner texts, by their codes."""


def is_text(values: Array) -> Array:
    return (values > MAX_NUMBER) & (values < EMPTY)


@dataclass(frozen=True)
class FeatureTable:
    """The caller's columns, uncopied until some rows are taken."""

    names: Names
    blocks: list[Any]
    """One column, or a matrix of several, each."""
    order: Array | None = None
    """The blocks' column for each name, if they are not in that order."""
    decimal: str = "."
    words: Words | None = None
    """If the blocks are coded already."""

    def subset(self, rows: Array | slice) -> "FeatureTable":
        return replace(self, blocks=[block[rows] for block in self.blocks])

    def named(self, names: Names, whose: str) -> "FeatureTable":
        order = feature_order(self.names, names, whose)
        if np.array_equal(order, np.arange(len(self.names))):
            return replace(self, names=names)
        return replace(self, names=names, order=order if self.order is None else self.order[order])

    def coded(self) -> tuple[Array, Words]:
        """(rows, columns), row by row whatever the source, as BLAS rounds by the layout."""
        if self.words is not None:
            return np.hstack(self.blocks, dtype=np.float32), self.words
        words: dict[float, str] = {}
        parts: list[Array] = []
        for block in self.blocks:
            block = block.toarray() if hasattr(block, "toarray") else block
            for part in block.T if block.ndim == 2 and block.dtype.kind in "OUS" else [block]:
                parts.append(_coded(part, words, self.decimal))
        matrix = np.column_stack(parts) if len(parts) > 1 or parts[0].ndim == 1 else parts[0]
        return matrix if self.order is None else matrix.take(self.order, 1), words


def _coded(cells: Array, words: dict[float, str], decimal: str) -> Array:
    """Adds to ``words``."""
    if cells.dtype.kind in "mM":
        cells = (cells - np.zeros((), cells.dtype)) / np.timedelta64(1, "s")
    if cells.dtype.kind in "OUS" and decimal == ".":
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            cells = cells.astype(np.float64)  # as `_meaning` would, thirty times as fast
    if cells.dtype.kind in "biuf":
        with np.errstate(over="ignore"):
            numbers = np.clip(cells.astype(np.float32, order="C"), -MAX_NUMBER, MAX_NUMBER)
        return np.fmin(numbers, EMPTY, out=numbers)
    try:
        values, rows = factorize(cells.astype(object), "a feature")
    except InputError:  # a list, a mapping or the like counts as its text
        values, rows = factorize(np.fromiter(map(_hashable, cells), object), "a feature")
    meanings = [_meaning(value, decimal) for value in values]
    texts = [i for i, each in enumerate(meanings) if isinstance(each, str)]
    codes = _coded(
        np.array([0 if isinstance(x, str) else x for x in meanings], float), words, decimal
    )
    sums = np.array([zlib.crc32(str(meanings[i]).encode(errors="replace")) for i in texts])
    codes[texts] = (FIRST_CODE + sums % CODES).astype(np.uint32).view(np.float32)
    common = np.bincount(rows, minlength=len(values)) >= COMMON_WORD * len(rows)
    common[texts[:: 1 + len(texts) // EXAMPLES]] = True
    words |= {float(codes[i]): str(meanings[i])[:LONGEST_WORD] for i in texts if common[i]}
    return codes[rows]


def _hashable(cell: Any) -> Any:
    return cell if isinstance(cell, Hashable) else str(cell)


def _meaning(value: Any, decimal: str) -> float | str:
    """Text that spells a number is that number, so that a CSV file and its table agree."""
    if is_missing(value):
        return np.nan
    if isinstance(value, Number) and not isinstance(value, complex):
        return as_float(value)
    if isinstance(value, datetime.datetime):
        return value.replace(tzinfo=value.tzinfo or datetime.UTC).timestamp()
    if isinstance(value, datetime.date):
        return (value - datetime.date(1970, 1, 1)).total_seconds()
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    if decimal == ".":
        with contextlib.suppress(ValueError):
            return float(text)
    number = to_number(
        text + decimal * bool(THOUSANDS.fullmatch(text) and decimal not in text), decimal
    )
    return SPELT_NUMBERS.get(text.strip().lower(), text if np.isnan(number) else number)


def read_feature_table(table: Any, n_rows: int) -> FeatureTable:
    """An array, a sparse matrix, a mapping of columns, or a pandas, Polars or Arrow table."""
    if is_table(table) or isinstance(table, Mapping) or getattr(_type_of(table), "names", None):
        keys = column_names(table) if is_table(table) else _type_of(table).names or list(table)
        _check_width(len(keys))
        named = {key: _block(table[key], f"feature {key!r}") for key in as_names(keys, "features")}
    else:
        if hasattr(table, "collect") or hasattr(table, "compute"):
            raise InputError("features is a lazy table; collect it, or sketch it in parts")
        if isinstance(table, list) and table and isinstance(table[0], Mapping):
            raise InputError(
                "features is a list of records; make a table of it, or a mapping of columns"
            )
        block = _block(table, "features")
        named = {None: block[:, None] if block.ndim == 1 else block}
    names: list[Any] = []
    for key, block in named.items():
        title = "features" if key is None else f"feature {key!r}"
        if block.ndim not in (1, 2):
            raise InputError(f"{title} must have the shape (rows, columns); it has {block.shape}")
        if block.shape[0] != n_rows:
            raise InputError(f"{title} has {block.shape[0]} rows, but model has {n_rows}")
        _check_width(len(names) + (width := block.shape[1] if block.ndim == 2 else 1))
        parts = (j if key is None else f"{key}[{j}]" for j in range(width))
        names += [key] if block.ndim == 1 else parts
    _check_width(len(names))
    return FeatureTable(as_names(names, "features"), list(named.values()))


def _type_of(table: Any) -> np.dtype[Any]:
    return table.dtype if isinstance(table, np.ndarray) else np.dtype(float)


def _check_width(count: int) -> None:
    if not 1 <= count <= MAX_FEATURES:
        raise InputError(
            f"features needs 1 to {MAX_FEATURES:,} columns, and has {count:,}; "
            "pass those that the model leans on most, or a projection of them"
        )


def _block(values: Any, title: str) -> Any:
    if hasattr(values, "tocsr"):
        return values.tocsr()
    if np.ma.isMaskedArray(values):
        return np.where(np.ma.getmaskarray(values), np.nan, values.data.astype(object))
    if isinstance(values, list | tuple):  # NumPy would turn the numbers beside a text into text
        values = (
            np.array(values, object) if as_rectangle(values, title).dtype.kind in "US" else values
        )
    return column(values, title)


def feature_order(have: Names, want: Names, whose: str) -> Array:
    """Each wanted column's position: by name, or by place if either side has no names."""
    places, spelt = ({f(name): j for j, name in enumerate(have)} for f in (plain, str))
    if len(spelt) == len(have) and spelt.keys() == {*map(str, want)}:  # a file spells 0 as "0"
        return np.array([spelt[str(name)] for name in want], np.intp)
    if is_positional(have) or is_positional(want):
        if len(have) != len(want):
            raise InputError(f"features has {len(have)} columns, but {whose} has {len(want)}")
        return np.arange(len(want))
    texts = [name for name in have if isinstance(name, str)]
    close = {x: find_column(texts, x) for x in want if x not in places and isinstance(x, str)}
    places |= {name: places[found] for name, found in close.items() if found and found not in want}
    if missing := [name for name in want if name not in places]:
        raise InputError(f"features lacks the columns {brief(missing)}, which {whose} has")
    return np.array([places[name] for name in want], np.intp)


def concatenated_features(parts: list[FeatureTable]) -> FeatureTable:
    matrices, words = zip(*(part.coded() for part in parts))
    return FeatureTable(parts[0].names, [np.concatenate(matrices)], words=dict(ChainMap(*words)))
