"""A model's inputs, from any table. Each cell may be a number, a text or a gap."""

import contextlib
import datetime
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Integral, Number
from typing import Any

import numpy as np

from .._core.arrays import Array, as_float, as_rectangle
from .._core.errors import InputError
from .._core.names import Names, as_names, brief, factorize, is_missing, is_positional, plain
from .._data.features import FeatureTable
from .._data.rows import Rows
from .._read.cells import THOUSANDS, to_number
from .._read.columns import find_column
from .._read.tables import column, column_names, is_table

MAX_FEATURES = 4096
SPELT_NUMBERS = {"false": 0, "true": 1} | dict.fromkeys(
    ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "#div/0!", "#value!", "#num!"), np.nan
)
EXACT_FLOATS = 2**53  # From here on, a float may have lost a whole number's last digits.


@dataclass(frozen=True)
class FeatureColumns:
    """The caller's columns, uncopied until some rows are taken."""

    names: Names
    blocks: list[Any]
    """Each is one column, a matrix of several, or a `FeatureTable` that is coded already."""
    order: Array | None = None
    """The blocks' column for each name, if they are not in that order."""
    decimal: str = "."

    def subset(self, rows: Array | slice) -> "FeatureColumns":
        return replace(self, blocks=[_rows_of(block, rows) for block in self.blocks])

    def named(self, names: Names, whose: str) -> "FeatureColumns":
        order = feature_order(self.names, names, whose)
        if np.array_equal(order, np.arange(len(self.names))):
            return replace(self, names=names)
        return replace(self, names=names, order=order if self.order is None else self.order[order])

    def coded(self) -> FeatureTable:
        parts = []
        for block in self.blocks:
            if isinstance(block, FeatureTable):
                parts.append(block)
                continue
            block = block.toarray() if hasattr(block, "toarray") else block
            has_text = block.ndim == 2 and block.dtype.kind in "OUS"
            parts += [_coded(part, self.decimal) for part in (block.T if has_text else [block])]
        table = FeatureTable.side_by_side(parts)
        return table if self.order is None else table.columns(self.order)


def _rows_of(block: Any, rows: Array | slice) -> Any:
    return block.take(rows) if isinstance(block, FeatureTable) else block[rows]


def _coded(cells: Array, decimal: str) -> FeatureTable:
    if cells.dtype.kind in "mM":
        cells = (cells - np.zeros((), cells.dtype)) / np.timedelta64(1, "s")
    if cells.dtype.kind in "OUS" and decimal == ".":
        # This gives what `_meaning` would, thirty times as fast.
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            numbers = cells.astype(np.float64)
            cells = cells if (np.abs(numbers) >= EXACT_FLOATS).any() else numbers
    if cells.dtype.kind in "biuf":
        return FeatureTable.of_numbers(cells)
    try:
        values, rows = factorize(cells.astype(object), "a feature")
    except InputError:  # A list, a mapping or the like counts as its text.
        values, rows = factorize(np.fromiter(map(_hashable, cells), object), "a feature")
    return FeatureTable.of_values([_meaning(value, decimal) for value in values], rows)


def _hashable(cell: Any) -> Any:
    return cell if isinstance(cell, Hashable) else str(cell)


def _is_whole(text: str) -> bool:
    return bool(re.fullmatch(r"\s*[-+]?[0-9]{1,30}\s*", text))


def _meaning(value: Any, decimal: str) -> int | float | str:
    """Text that spells a number is that number, so that a CSV file and its table agree."""
    if is_missing(value):
        return np.nan
    if isinstance(value, Integral) or (isinstance(value, Decimal) and _is_whole(str(value))):
        return int(value)
    if isinstance(value, Number) and not isinstance(value, complex):
        return as_float(value)
    if isinstance(value, datetime.datetime):
        return value.replace(tzinfo=value.tzinfo or datetime.UTC).timestamp()
    if isinstance(value, datetime.date):
        return (value - datetime.date(1970, 1, 1)).total_seconds()
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    if _is_whole(text):
        return int(text)
    if decimal == ".":
        with contextlib.suppress(ValueError):
            return float(text)
    number = to_number(
        text + decimal * bool(THOUSANDS.fullmatch(text) and decimal not in text), decimal
    )
    return SPELT_NUMBERS.get(text.strip().lower(), text if np.isnan(number) else number)


def read_feature_table(table: Any, n_rows: int) -> FeatureColumns:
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
    return FeatureColumns(as_names(names, "features"), list(named.values()))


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


def with_features(rows: Rows, names: Names, whose: str) -> Rows:
    """Returns the rows with only those columns, in that order. Unnamed columns take the names."""
    schema = replace(rows.schema, features=names)
    if names == rows.schema.features:
        return replace(rows, schema=schema)
    order = feature_order(rows.schema.features, names, whose) if names else np.arange(0)
    return replace(rows, schema=schema, features=rows.features.columns(order))


def concatenated_features(parts: list[FeatureColumns]) -> FeatureColumns:
    return FeatureColumns(parts[0].names, [FeatureTable.joined([part.coded() for part in parts])])
