"""Views from pandas, Polars and Arrow tables, none of which is imported here."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._core.arrays import Array, as_cells, as_matrix, as_numbers
from .._core.errors import InputError
from .._core.names import Names, as_names, brief, is_positional
from .cells import keyed
from .columns import lay_out
from .discovery import discover_views
from .headers import check_second_class, class_orders

TELLING_ROWS = 1000  # show which columns hold lists, though some are null


def is_table(value: Any) -> bool:
    return hasattr(value, "columns") and hasattr(value, "shape")


def column_names(table: Any) -> list[Any]:
    return list(table.column_names if hasattr(table, "column_names") else table.columns)


def column(series: Any, title: str) -> Array:
    """A list column becomes a matrix."""
    values = as_cells(series, title)
    lists = values.ndim == 1 and _holds_lists(values)
    return as_matrix(values.tolist(), title) if lists else values


def _holds_lists(values: Array) -> bool:
    first = next((x for x in values if x is not None), None) if values.dtype == object else None
    return values.ndim == 2 or isinstance(first, list | np.ndarray)


def stack(table: Any, names: Sequence[Any]) -> Array:
    if len(names) == 1:
        return column(table[names[0]], f"column {names[0]!r}")
    parts = [as_numbers(table[name], f"column {name!r}") for name in names]
    if odd := [name for name, x in zip(names, parts) if x.shape != (len(parts[0]),)]:
        raise InputError(f"column {odd[0]!r} must be named once, and hold one number a row")
    return np.stack(parts).T


def named_columns(value: Any) -> dict[Any, Any] | None:
    """Of a table, a mapping, a structured array, or a column of structs or maps."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, np.ndarray) and value.dtype != object:
        return {name: value[name] for name in value.dtype.names} if value.dtype.names else None
    if is_table(value):
        columns = {name: value[name] for name in as_names(column_names(value), "column names")}
        return (len(columns) == 1 and named_columns(*columns.values())) or columns
    first = next((x for x in _cells(value, TELLING_ROWS) if x is not None), None)
    if not (keys := list(keyed(first) or ())):
        return None
    records = [keyed(cell) or {} for cell in _cells(value, None)]
    if odd := [row for row, x in enumerate(records) if not x.keys() <= {*keys}]:
        raise InputError(
            f"row {odd[0]} has the classes {brief(records[odd[0]])}, not {brief(keys)}"
        )
    return {key: [x.get(key) for x in records] for key in keys}


def _cells(value: Any, most: int | None) -> Any:
    if hasattr(value, "to_pylist"):
        return value[:most].to_pylist()
    if hasattr(value, "to_list"):
        return getattr(value, "iloc", value)[:most].to_list()
    return value[:most] if isinstance(value, list | np.ndarray) and np.ndim(value[:0]) == 1 else ()


def table_views(
    table: Any, views: Names | None, classes: Names | None, settled: bool = True
) -> tuple[dict[Any, Array], Names | None]:
    """The named ``views`` of a table, or those that its columns show."""
    names, lists, columns = list[str](), list[str](), dict[str, Any]()
    for name in (x for x in column_names(table) if isinstance(x, str)):
        plain = (
            isinstance(kind := getattr(own := table[name], "dtype", None), np.dtype)
            and kind.kind != "O"
        )
        fields = None if plain else named_columns(own)
        parts = {f"{name}_{key}": x for key, x in fields.items()} if fields else {name: own}
        names, columns = [*names, *parts], columns | parts
        if not (plain or fields) and _holds_lists(np.asarray(table[name][:TELLING_ROWS])):
            lists.append(name)
    is_named = views is not None and not is_positional(views)
    wanted = list(map(str, views or ())) if is_named else discover_views(names, classes, lists)
    if not wanted:
        raise InputError(
            f"found no views among the columns {brief(names)}; name the columns <view>_<class>, "
            "or pass a mapping from view names to arrays"
        )
    layout, classes = lay_out(names, wanted, classes, settled)
    return {view: stack(columns, own) for view, own in layout.items()}, classes


def by_class_name(
    values: list[Any],
    titles: Sequence[str],
    classes: Names | None,
    settled: bool = True,
    earlier: Names | None = None,
) -> tuple[list[Any], Names | None, Names]:
    """Those that name their columns become arrays, in one order of classes; see `class_orders`."""
    tables = {i: found for i, x in enumerate(values) if (found := named_columns(x))}
    headers = {titles[i]: list(x) for i, x in tables.items() if len(x) > 1}
    orders, classes, columns = class_orders(headers, classes, settled, earlier)
    arrays, lone = list(values), []
    for i, x in enumerate(values):
        if i in tables:
            arrays[i] = x = stack(tables[i], orders.get(titles[i]) or list(tables[i]))
        name = next(iter(tables[i])) if i in tables else getattr(x, "name", None)
        if isinstance(name, str) and np.ndim(x) == 1 and np.asarray(x).dtype.kind == "f":
            lone.append(name)
    check_second_class(lone, classes)
    return arrays, classes, columns
