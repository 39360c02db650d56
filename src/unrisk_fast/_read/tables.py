"""Views from pandas, Polars and Arrow tables, none of which is imported here."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from .._core.arrays import Array, as_cells, as_matrix, as_numbers
from .._core.errors import NOT_SUPPORTED, InputError
from .._core.names import Names, as_names, brief, is_positional, plain
from .._core.series import as_series
from .cells import keyed
from .columns import lay_out
from .discovery import discover_views
from .headers import check_second_class, class_orders

TELLING_ROWS = 1000  # So many first rows show what a column holds, even if some of them are null.
MOST_FIELDS = 4096  # Records with more keys hold counts of words or ids, and would fill memory.


def is_table(value: Any) -> bool:
    """This also takes Arrow's record batches and Dask's frames, which narwhals' test does not."""
    return hasattr(value, "columns") and hasattr(value, "shape")


def column_names(table: Any) -> list[Any]:
    return list(table.column_names if hasattr(table, "column_names") else table.columns)


def column(series: Any, title: str) -> Array:
    """Returns a column's cells. A column of lists becomes a matrix."""
    cells = as_cells(series, title)
    if cells.ndim == 1 and cells.dtype == object and _is_list(_first_filled(cells)):
        return as_matrix(cells.tolist(), title)
    return cells


def _first_filled(cells: Any) -> Any:
    return next((cell for cell in cells if cell is not None), None)


def _is_list(cell: Any) -> bool:
    return isinstance(cell, list | np.ndarray)


def _first_cell(values: Any) -> Any:
    """Returns the first of a column's cells that is not null, or None."""
    series = as_series(values)
    if series is not None:
        first = series.head(TELLING_ROWS).drop_nulls()
        return _first_filled((first if len(first) else series.drop_nulls()).head(1).to_list())
    if isinstance(values, list) or (isinstance(values, np.ndarray) and values.ndim == 1):
        return _first_filled(values[:TELLING_ROWS])
    return None


def stack(table: Any, names: Sequence[Any]) -> Array:
    """Returns those columns side by side, or a single one as `column` does."""
    if len(names) == 1:
        return column(table[names[0]], f"column {names[0]!r}")
    parts = [as_numbers(table[name], f"column {name!r}") for name in names]
    for name, part in zip(names, parts):
        if part.shape != (len(parts[0]),):
            advice = f". {NOT_SUPPORTED}" if part.ndim > 2 else ""
            raise InputError(
                f"column {name!r} must be named once, and hold one number a row{advice}"
            )
    return np.stack(parts).T


def named_columns(value: Any) -> dict[Any, Any] | None:
    """Returns the columns of a table, a mapping, a structured array, or a column of structs or
    maps. For anything else it returns None."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, np.ndarray) and value.dtype != object:
        return {name: value[name] for name in value.dtype.names} if value.dtype.names else None
    if not is_table(value):
        return _columns_of_records(value)
    columns = {name: value[name] for name in as_names(column_names(value), "column names")}
    if len(columns) == 1:
        [only] = columns.values()
        return named_columns(only) or columns
    return columns


def _columns_of_records(values: Any) -> dict[Any, Any] | None:
    first = keyed(_first_cell(values))
    if not first:
        return None
    series = as_series(values)
    cells = values if series is None else series.to_list()
    records = [keyed(cell) or {} for cell in cells]
    for row, record in enumerate(records):
        if not record.keys() <= first.keys():
            raise InputError(f"row {row} has the classes {brief(record)}, not {brief(first)}")
    return {key: [record.get(key) for record in records] for key in first}


def fields_of(values: Any) -> dict[Any, Any] | None:
    """Returns the fields of a column of records, of which a row may lack any."""
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return {name: values[name] for name in dtype.names or ()}
    series = as_series(values)
    first = _first_cell(values)
    if not isinstance(first, Mapping | list) or not keyed(first):
        return None
    records = [keyed(cell) or {} for cell in (values if series is None else series.to_list())]
    keys = dict.fromkeys(key for record in records for key in record)
    if len(keys) > MOST_FIELDS:
        raise InputError(f"a column of records has {len(keys):,} keys, such as {brief(keys, 3)}")
    return {key: [record.get(key) for record in records] for key in keys}


def table_views(
    table: Any, views: Names | None, classes: Names | None, settled: bool = True
) -> tuple[dict[Any, Array], Names | None]:
    """Returns the named ``views`` of a table, or those that its columns show, and the classes."""
    names, columns, lists = _flat_columns(table)
    if views is None or is_positional(views):
        wanted = discover_views(names, classes, lists)
    else:
        wanted = list(map(str, views))
    if not wanted:
        raise InputError(
            f"found no views among the columns {brief(names)}; name the columns <view>_<class>, "
            "or pass a mapping from view names to arrays"
        )
    layout, classes = lay_out(names, wanted, classes, settled)
    return {view: stack(columns, view_names) for view, view_names in layout.items()}, classes


def _flat_columns(table: Any) -> tuple[list[str], dict[str, Any], list[str]]:
    """Returns the names, with any repeats; the columns by name; and the names of those that hold
    lists. A struct ``a`` with the field ``cat`` gives the column ``a_cat``."""
    flat: list[tuple[str, Any]] = []
    lists = []
    for name in column_names(table):
        if not isinstance(name, str):
            continue
        values = table[name]
        dtype = getattr(values, "dtype", None)
        if isinstance(dtype, np.dtype) and dtype.kind != "O":
            flat.append((name, values))
        elif fields := named_columns(values):
            flat += [(f"{name}_{key}", field) for key, field in fields.items()]
        else:
            flat.append((name, values))
            if _is_list(_first_cell(values)):
                lists.append(name)
    return [name for name, _ in flat], dict(flat), lists


def by_class_name(
    values: list[Any],
    titles: Sequence[str],
    classes: Names | None,
    settled: bool = True,
    earlier: Names | None = None,
) -> tuple[list[Any], Names | None, Names]:
    """Turns the values that name their columns into arrays, in one order of classes. The other
    two results are those of `class_orders`."""
    tables = [named_columns(value) or {} for value in values]
    headers = {title: list(table) for title, table in zip(titles, tables) if len(table) > 1}
    orders, classes, columns = class_orders(headers, classes, settled, earlier)

    arrays = []
    lone_names = []
    for value, title, table in zip(values, titles, tables):
        array = stack(table, orders.get(title) or list(table)) if table else value
        arrays.append(array)
        name = next(iter(table)) if table else getattr(value, "name", None)
        # A frame of one column is numbered 0 by default, but a Series so named was picked out.
        is_named = isinstance(name, str) or (isinstance(name, Integral) and not table)
        if is_named and np.ndim(array) == 1 and np.asarray(array).dtype.kind == "f":
            lone_names.append(plain(name))
    check_second_class(lone_names, classes)
    return arrays, classes, columns
