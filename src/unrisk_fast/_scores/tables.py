"""Views from pandas, Polars and Arrow tables, none of which is imported here."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays import Array, as_numbers, as_rectangle
from .._errors import InputError
from .columns import discover_views, find_column, lay_out
from .labels import brief
from .schema import Names, as_names, is_positional


def is_table(value: Any) -> bool:
    return hasattr(value, "columns") and hasattr(value, "shape")


def column_names(table: Any) -> list[Any]:
    return list(table.column_names if hasattr(table, "column_names") else table.columns)


def column(table: Any, name: Any) -> Array:
    """One column; a list column becomes a matrix."""
    values = np.asarray(table[name])
    if _holds_lists(values):
        return as_rectangle(values.tolist(), f"column {name!r}")
    return values


def _holds_lists(values: Array) -> bool:
    first = values[0] if values.dtype == object and len(values) else None
    return values.ndim == 2 or isinstance(first, list | np.ndarray)


def stack(table: Any, names: Sequence[Any]) -> Array:
    if len(names) == 1:
        return column(table, names[0])
    return np.stack([as_numbers(table[name], f"column {name!r}") for name in names]).T


def table_views(
    table: Any, views: Names | None, classes: Names | None
) -> tuple[dict[Any, Array], Names | None]:
    """The named ``views`` of a table, or those that its columns show."""
    names = [name for name in column_names(table) if isinstance(name, str)]
    if views is not None and not is_positional(views):
        wanted = list(map(str, views))
    else:
        wanted = discover_views(names, classes) or [
            name for name in names if _holds_lists(np.asarray(table[:1][name]))
        ]
    if not wanted:
        raise InputError(
            f"found no views among the columns {brief(names)}; name the columns <view>_<class>, "
            "or pass a mapping from view names to arrays"
        )
    layout, classes = lay_out(names, wanted, classes)
    return {view: stack(table, columns) for view, columns in layout.items()}, classes


def by_class_name(tables: list[Any], classes: Names | None) -> tuple[list[Any], Names | None]:
    """Reorders tables of one view each, whose headers are the classes, to one order of classes.

    Headers that are not the classes (``a_score0``, ``b_score0``) leave the order as it is.
    """
    headers = [column_names(each) for each in tables if is_table(each)]
    if classes is None and headers and len(headers[0]) > 1:
        shared = all(set(header) == set(headers[0]) for header in headers)
        classes = as_names(headers[0], "column names") if shared else None

    def ordered(table: Any) -> Array:
        names = column_names(table)
        spelled = {str(name): name for name in names}
        found = [find_column(spelled, str(name)) for name in classes or ()]
        if len(found) == len(names) and None not in found:
            names = [spelled[str(name)] for name in found]
        return stack(table, names)

    return [ordered(each) if is_table(each) else each for each in tables], classes
