"""Views from pandas, Polars and Arrow tables, none of which is imported here."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from .._core.arrays import Array, as_matrix, as_numbers
from .._core.errors import InputError
from .._core.names import Names, as_names, brief, is_positional
from .columns import discover_views, fold, lay_out

TELLING_ROWS = 1000  # show which columns hold lists, though some are null


def is_table(value: Any) -> bool:
    return hasattr(value, "columns") and hasattr(value, "shape")


def column_names(table: Any) -> list[Any]:
    return list(table.column_names if hasattr(table, "column_names") else table.columns)


def column(series: Any, title: str) -> Array:
    """A list column becomes a matrix."""
    if hasattr(getattr(series, "type", None), "index_type"):
        series = series.cast(series.type.value_type)  # NumPy would get a value for each null
    values = np.asarray(series)
    lists = values.ndim == 1 and _holds_lists(values)
    return as_matrix(values.tolist(), title) if lists else values


def _holds_lists(values: Array) -> bool:
    first = next((x for x in values if x is not None), None) if values.dtype == object else None
    return values.ndim == 2 or isinstance(first, list | np.ndarray)


def stack(table: Any, names: Sequence[Any]) -> Array:
    if len(names) == 1:
        return column(table[names[0]], f"column {names[0]!r}")
    return np.stack([as_numbers(table[name], f"column {name!r}") for name in names]).T


def table_views(
    table: Any, views: Names | None, classes: Names | None
) -> tuple[dict[Any, Array], Names | None]:
    """The named ``views`` of a table, or those that its columns show."""
    names = [name for name in column_names(table) if isinstance(name, str)]
    if views is not None and not is_positional(views):
        wanted = list(map(str, views))
    else:
        lists = [name for name in names if _holds_lists(np.asarray(table[:TELLING_ROWS][name]))]
        wanted = discover_views(names, classes, lists)
    if not wanted:
        raise InputError(
            f"found no views among the columns {brief(names)}; name the columns <view>_<class>, "
            "or pass a mapping from view names to arrays"
        )
    layout, classes = lay_out(names, wanted, classes)
    return {view: stack(table, columns) for view, columns in layout.items()}, classes


def by_class_name(tables: list[Any], classes: Names | None) -> tuple[list[Any], Names | None]:
    """Reorders tables of one view each to one order of classes, by what their headers end in.

    Headers that have nothing in common leave the order as it is.
    """
    headers = [column_names(each) for each in tables if is_table(each) and each.shape[1] > 1]
    if classes is None and headers and all(_folded(x) == _folded(headers[0]) for x in headers):
        classes = as_names(headers[0], "column names")
    orders = [list(map(fold, classes or ())), *map(_endings, headers[:1])]

    def ordered(table: Any) -> Array:
        names = column_names(table)
        for keys, order in product([list(map(fold, names)), _endings(names)], orders):
            if sorted(keys) == sorted(order) and len(set(keys)) == len(keys):
                return stack(table, [names[keys.index(key)] for key in order])
        return stack(table, list(classes or ()) if set(names) == set(classes or ()) else names)

    return [ordered(each) if is_table(each) else each for each in tables], classes


def _folded(names: list[Any]) -> set[str]:
    return set(map(fold, names))


def _endings(names: list[Any]) -> list[str]:
    """Without the prefix that all share, such as ``audio_``."""
    folded = list(map(fold, names))
    words = [name.split("_") for name in folded]
    while all(len(each) > 1 and each[0] == words[0][0] for each in words):
        words = [each[1:] for each in words]
    return ["_".join(each) for each in words]
