"""A model's inputs, from any table. Each cell may be a number, a text or a gap."""

import contextlib
import datetime
import re
from collections.abc import Container, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import groupby
from numbers import Integral, Number
from typing import Any

import numpy as np

from .._core.arrays import Array, as_float, as_rectangle, rows_of
from .._core.errors import InputError
from .._core.names import Names, as_names, brief, factorize, is_missing, is_positional, plain
from .._core.series import EXACT_FLOATS
from .._data.features import GAP_WORDS, LOOKALIKE_NUMBERS, TYPES, FeatureTable, Lookalike
from .._data.rows import Rows
from .._read.cells import THOUSANDS, to_number, without_currency
from .._read.columns import find_column
from .._read.tables import column, column_names, fields_of, is_table

MAX_FEATURES = 4096
SPELT_NUMBERS = {"false": 0, "true": 1} | dict.fromkeys(("", *GAP_WORDS), np.nan)
FRACTION = re.compile(r"-?[0-9]+\.[0-9]+")
FIRST_ROWS = 10  # One of so many rows is likely to be filled.
WHOLE_NUMBER = re.compile(r"\s*[-+]?[0-9]{1,30}\s*")


@dataclass(frozen=True)
class FeatureColumns:
    """The caller's columns, uncopied until some rows are taken."""

    names: Names
    blocks: list[Any]
    """Each is one column, a matrix of several, or a `FeatureTable` that is coded already."""
    order: Array | None = None
    """The blocks' column for each name, if they are not in that order."""
    decimal: str = "."
    """The decimal mark of numbers that are written as text."""
    typed: frozenset[int] = frozenset()
    """The blocks whose source tells a text from the number or the gap that it spells."""

    @classmethod
    def of_table(cls, names: Names, table: FeatureTable) -> "FeatureColumns":
        return cls(names, [table])

    def subset(self, rows: Array | slice) -> "FeatureColumns":
        return replace(self, blocks=[_rows_of(block, rows) for block in self.blocks])

    def named(self, names: Names, whose: str) -> "FeatureColumns":
        """Returns only those columns, in that order. ``whose`` says who asks for them."""
        order = feature_order(self.names, names, whose)
        if np.array_equal(order, np.arange(len(self.names))):
            return replace(self, names=names)
        return replace(self, names=names, order=order if self.order is None else self.order[order])

    def coded(self) -> FeatureTable:
        parts = []
        for block, is_typed in self._merged_blocks():
            if isinstance(block, FeatureTable):
                parts.append(block)
                continue
            cells = block.toarray() if hasattr(block, "toarray") else block
            for part in cells.T if cells.ndim == 2 and cells.dtype.kind in "OUS" else [cells]:
                coded = _coded(part, self.decimal, is_typed)
                parts.append(coded if is_typed else replace(coded, rounded=coded.rounded | TYPES))
        table = FeatureTable.side_by_side(parts)
        return table if self.order is None else table.columns(self.order)

    def _merged_blocks(self) -> Iterator[tuple[Any, bool]]:
        """Yields each block, and whether it is typed. Neighbouring columns of the same type of
        number come as one matrix, which is coded several times as fast."""

        def kind_of(place: int) -> tuple[Hashable, bool]:
            block = self.blocks[place]
            is_column = isinstance(block, np.ndarray) and block.ndim == 1
            is_numbers = is_column and block.dtype.kind in "biuf"
            return block.dtype.str if is_numbers else place, place in self.typed

        for (_, is_typed), places in groupby(range(len(self.blocks)), kind_of):
            blocks = [self.blocks[place] for place in places]
            yield np.array(blocks).T if len(blocks) > 1 else blocks[0], is_typed


def _rows_of(block: Any, rows: Array | slice) -> Any:
    if isinstance(block, np.ndarray):
        return rows_of(block, rows)
    return block.take(rows) if isinstance(block, FeatureTable) else block[rows]


def _coded(cells: Array, decimal: str, is_typed: bool) -> FeatureTable:
    """Codes one column of any type, or a matrix of numbers. Times and durations become seconds."""
    if cells.dtype.kind in "mM":
        cells = (cells - np.zeros((), cells.dtype)) / np.timedelta64(1, "s")
    numbers = plain_numbers(cells, decimal) if cells.dtype.kind in "OUS" else None
    if numbers is not None and not (is_typed and _has_lookalike(cells, numbers)):
        cells = numbers
    if cells.dtype.kind in "biuf":
        return FeatureTable.of_numbers(cells)
    try:
        values, rows = factorize(cells.astype(object), "a feature")
    except InputError:  # A list, a mapping or the like counts as its text.
        values, rows = factorize(np.fromiter(map(_hashable, cells), object), "a feature")
    read = typed_meaning if is_typed else meaning_of
    return FeatureTable.of_values([read(value, decimal) for value in values], rows)


def typed_meaning(value: Any, decimal: str) -> int | float | str:
    """Is `meaning_of` for a source that tells a text from the number or the gap that it spells."""
    return Lookalike(value) if _is_lookalike(value) else meaning_of(value, decimal)


def plain_numbers(cells: Array, decimal: str) -> Array | None:
    """Returns what `meaning_of` would, thirty times as fast, if every cell is a plain number."""
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        if decimal == "." and not _may_be_rounded(numbers := cells.astype(np.float64)):
            return numbers
    return None


def _is_lookalike(value: Any) -> bool:
    if not isinstance(value, str):
        return False
    if WHOLE_NUMBER.fullmatch(value):
        return 0 <= int(value) < LOOKALIKE_NUMBERS
    return value.strip().lower() in GAP_WORDS


def _has_lookalike(cells: Array, numbers: Array) -> bool:
    return any(map(_is_lookalike, cells[np.isnan(numbers) | (numbers == np.round(numbers))]))


def _hashable(cell: Any) -> Any:
    return cell if isinstance(cell, Hashable) else str(cell)


def _may_be_rounded(numbers: Array) -> bool:
    return bool((np.abs(numbers) >= EXACT_FLOATS).any())


def meaning_of(value: Any, decimal: str) -> int | float | str:
    """Returns a cell as a number, a text, or NaN for a gap. A whole number stays exact."""
    if is_missing(value):
        return np.nan
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Decimal) and WHOLE_NUMBER.fullmatch(str(value)):
        return int(value)
    if isinstance(value, Number) and not isinstance(value, complex):
        return as_float(value)
    if isinstance(value, datetime.datetime):
        return value.replace(tzinfo=value.tzinfo or datetime.UTC).timestamp()
    if isinstance(value, datetime.date):
        return (value - datetime.date(1970, 1, 1)).total_seconds()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return _meaning_of_text(text, decimal)


def _meaning_of_text(text: str, decimal: str) -> int | float | str:
    """Text that spells a number is that number, so that a CSV file and its table agree."""
    if WHOLE_NUMBER.fullmatch(text):
        return int(text)
    word = text.strip().lower()
    if word in SPELT_NUMBERS:
        return SPELT_NUMBERS[word]
    if decimal == ".":
        with contextlib.suppress(ValueError):
            return float(text)
    # `to_number` takes a mark for one of thousands only if a decimal mark follows.
    amount = without_currency(text)
    is_grouped = THOUSANDS.fullmatch(amount) and decimal not in amount
    number = to_number(amount + decimal if is_grouped else amount, decimal)
    return text if np.isnan(number) else number


def read_feature_table(table: Any, n_rows: int, untyped: Container[Any] = ()) -> FeatureColumns:
    """Reads an array, a sparse matrix, a mapping of columns, or a pandas, Polars or Arrow table.
    The ``untyped`` columns were written as text, whatever they held."""
    keys = _keys_of(table)
    if keys is None:
        matrix = _unnamed_matrix(table)
        _check_shape(matrix, "features", n_rows)
        _check_width(matrix.shape[1])
        # NumPy turns every cell into text if one column is.
        typed = frozenset(() if matrix.dtype.kind in "US" else [0])
        return FeatureColumns(tuple(range(matrix.shape[1])), [matrix], typed=typed)

    _check_width(len(keys))
    names: list[Any] = []
    blocks = []
    is_typed = []
    for key, values in _flattened({key: table[key] for key in as_names(keys, "features")}):
        title = f"feature {key!r}"
        block = _block(values, title)
        is_typed.append(key not in untyped)
        _check_shape(block, title, n_rows)
        blocks.append(block)
        if block.ndim == 1:
            names.append(key)
        else:
            _check_width(len(names) + block.shape[1])
            names += [f"{key}[{j}]" for j in range(block.shape[1])]
    _check_width(len(names))
    typed = frozenset(() if _were_read_as_text(blocks) else np.flatnonzero(is_typed).tolist())
    return FeatureColumns(as_names(names, "features"), blocks, typed=typed)


def _were_read_as_text(blocks: list[Any]) -> bool:
    """Whether every column is text, fractions too, as ``read_csv(dtype=str)`` leaves them."""
    if any(block.dtype.kind not in "OU" for block in blocks):
        return False
    first_cells = (cell for block in blocks for cell in block[:FIRST_ROWS].flat)
    return any(map(is_fraction, first_cells))


def is_fraction(cell: Any) -> bool:
    """Whether it is a text that spells one."""
    return isinstance(cell, str) and bool(FRACTION.fullmatch(cell))


def _flattened(columns: Mapping[Any, Any]) -> Iterator[tuple[Any, Any]]:
    """A column ``user`` of structs, maps or dictionaries gives ``user_age``, as in a file."""
    for key, values in columns.items():
        if fields := fields_of(values):
            yield from _flattened({f"{key}_{name}": field for name, field in fields.items()})
        else:
            yield key, values


def _keys_of(table: Any) -> list[Any] | None:
    """Returns the names of the columns, if they have any."""
    if is_table(table):
        return column_names(table)
    if isinstance(table, Mapping):
        return list(table)
    if isinstance(table, np.ndarray) and table.dtype.names:
        return list(table.dtype.names)
    return None


def _unnamed_matrix(table: Any) -> Any:
    if hasattr(table, "collect") or hasattr(table, "compute"):
        raise InputError("features is a lazy table; collect it, or sketch it in parts")
    if isinstance(table, list) and table and isinstance(table[0], Mapping):
        raise InputError(
            "features is a list of records; make a table of it, or a mapping of columns"
        )
    block = _block(table, "features")
    return block[:, None] if block.ndim == 1 else block


def _check_shape(block: Any, title: str, n_rows: int) -> None:
    if block.ndim not in (1, 2):
        raise InputError(f"{title} must have the shape (rows, columns); it has {block.shape}")
    if block.shape[0] != n_rows:
        raise InputError(f"{title} has {block.shape[0]} rows, but model has {n_rows}")


def _check_width(count: int) -> None:
    if not 1 <= count <= MAX_FEATURES:
        raise InputError(
            f"features needs 1 to {MAX_FEATURES:,} columns, and has {count:,}; "
            "pass those that the model relies on most, or a projection of them"
        )


def _block(values: Any, title: str) -> Any:
    if hasattr(values, "tocsr"):
        return values.tocsr()
    if np.ma.isMaskedArray(values):
        return np.where(np.ma.getmaskarray(values), np.nan, values.data.astype(object))
    if isinstance(values, list | tuple):
        # NumPy turns the integers beside a float into floats. Objects keep them as they are.
        array = as_rectangle(values, title)
        is_rounded = array.dtype == np.float64 and _may_be_rounded(array)
        values = np.array(values, object) if is_rounded else array
    return column(values, title)


def feature_order(have: Names, want: Names, whose: str) -> Array:
    """Returns each wanted column's position: by name, or by place if either side has no names."""
    # A file spells the name 0 as "0".
    by_text = {str(name): j for j, name in enumerate(have)}
    if len(by_text) == len(have) and by_text.keys() == set(map(str, want)):
        return np.array([by_text[str(name)] for name in want], np.intp)
    if is_positional(have) or is_positional(want):
        if len(have) != len(want):
            raise InputError(f"features has {len(have)} columns, but {whose} has {len(want)}")
        return np.arange(len(want))

    places = {plain(name): j for j, name in enumerate(have)}
    texts = [name for name in have if isinstance(name, str)]
    for name in want:
        if name not in places and isinstance(name, str):
            respelt = find_column(texts, name)
            if respelt and respelt not in want:
                places[name] = places[respelt]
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
    table = FeatureTable.joined([part.coded() for part in parts])
    return FeatureColumns.of_table(parts[0].names, table)
