"""Python's front end of the gate: arrays, lists, mappings and tables become columns."""

import contextlib
from collections.abc import Hashable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np

from .._core.arrays import Array, as_cells, as_matrix, as_numbers, as_rectangle, has_mask
from .._core.errors import NOT_SUPPORTED, InputError, noun
from .._core.names import Names, as_labels, as_names, brief, is_positional
from .._core.series import collected
from .._data.schema import Schema, view_title
from .._read.columns import prefixes
from .._read.tables import by_class_name, column, is_table, table_views
from .columns import ArrayColumn, Columns, check_view_count
from .features import read_feature_table
from .indexes import common_index


def array_columns(
    views: Any,
    *,
    model: Any,
    features: Any,
    offset: Any,
    weights: Any,
    groups: Any,
    allow_missing: bool,
    fewest_views: int,
    like: Schema | None,
    names: Names | None,
    are_names_listed: bool,
    header: Names | None,
) -> tuple[Columns, Names | None]:
    """Returns the columns; and the outcomes' ``names``, which a table may be the first to show.

    Listed names leave a table's other columns out. ``header`` is what an earlier table called its
    columns: None if there was none, and empty if that is no longer known.
    """
    _check_sources(views, model, features, like)
    views = collected(views, "views")
    features = collected(features, "features")
    by_view: dict[Hashable, Any] = {}
    if views is not None:
        by_view, names = _named_views(views, like, names, are_names_listed, fewest_views)
    titles = [view_title(name) for name in by_view]
    given = list(by_view.values())
    if model is not None:
        titles.append("model")
        given.append(model)

    given = list(map(collected, given, titles))
    indexed = {"views": views if is_table(views) else None, **dict(zip(titles, given))}
    by_row = {"features": features, "offset": offset, "weights": weights, "groups": groups}
    index = common_index(indexed | by_row)
    given, names, header = by_class_name(given, titles, names, are_names_listed, header)
    arrays = [as_source(value, title, names, allow_missing) for value, title in zip(given, titles)]
    n_rows = len(arrays[0])
    for array, title in zip(arrays, titles):
        if len(array) != n_rows:
            raise InputError(f"{title} has {len(array)} rows, but {titles[0]} has {n_rows}")

    columns = Columns({}, None, allow_missing=allow_missing, header=header, index=index)
    for name, title, array in zip(by_view, titles, arrays):
        columns.views[name] = ArrayColumn(title, array, is_view=True, may_be_absent=allow_missing)
    if model is not None:
        columns.model = ArrayColumn("model", arrays[-1])
    if features is not None:
        table = read_feature_table(features, n_rows)
        columns.features = table.named(like.features, "the earlier rows' table") if like else table
    if offset is not None:
        columns.offset = number_column(offset, "offset", n_rows, may_be_constant=True)
    if weights is not None:
        columns.weights = number_column(weights, "weights", n_rows)
    if groups is not None:
        columns.groups = name_column(groups, "groups", n_rows)
    return columns, names


def _check_sources(views: Any, model: Any, features: Any, like: Schema | None) -> None:
    if like and (model is None) == bool(like.model_kind):
        raise InputError("model's scores must come with all the rows, or with none")
    if views is None and model is None:
        raise InputError("pass one model's scores as model=, or three or more views")
    if hasattr(model, "predict") or hasattr(model, "forward"):
        raise InputError("model= takes the model's scores, such as predict_proba(x), not the model")
    if views is not None and features is not None:
        raise InputError("features= goes with one model's scores, as model=, and without views")
    if like and (views is None) == bool(like.views):
        raise InputError("views must come with all the rows, or with none")
    if like and (features is None) == bool(like.features):
        raise InputError("features must come with all the rows, or with none")


def _named_views(
    views: Any, like: Schema | None, names: Names | None, are_names_listed: bool, fewest: int
) -> tuple[dict[Hashable, Any], Names | None]:
    """Returns each view by its name, in the order of ``like``; and the outcomes' names."""
    if is_table(views):
        if hasattr(views, "compute"):
            raise InputError("views is a lazy table; compute it, or use unrisk_fast.dask")
        views, names = table_views(views, like.views if like else None, names, are_names_listed)
    elif isinstance(views, Mapping) and not (like and set(views) == set(like.views)):
        _check_not_a_table(views)

    if isinstance(views, Mapping):
        view_names = as_names(views, "view names")
        views = views.values()
    elif isinstance(views, list | tuple) or getattr(views, "ndim", 0) == 3:
        view_names = tuple(range(len(views)))
    elif getattr(views, "ndim", 0) in (1, 2):
        view_names = (0,)
        views = [views]
    else:
        raise InputError(f"views must be a list, a mapping or a table; got {type(views).__name__}")
    check_view_count(view_names, fewest)
    by_view = dict(zip(view_names, views))
    return _matched(by_view, like.views) if like else by_view, names


def _matched(by_view: dict[Hashable, Any], wanted: Names) -> dict[Hashable, Any]:
    """Matches the views by name, or by position if either side has no names."""
    if by_view.keys() == set(wanted):
        return {name: by_view[name] for name in wanted}
    given = tuple(by_view)
    if len(given) == len(wanted) and (is_positional(given) or is_positional(wanted)):
        return dict(zip(wanted, by_view.values()))
    raise InputError(f"the views are {brief(given)}, but must be {brief(wanted)}")


def _check_not_a_table(views: Mapping[Any, Any]) -> None:
    """A table's ``to_dict("list")`` looks like a mapping of views with two classes each, and would
    give a confident number for a model that does not exist."""
    texts = tuple(name for name in views if isinstance(name, str))
    groups = [by_ending for _, by_ending in prefixes(texts).values() if len(by_ending) > 1]
    if len(groups) < 3 or any(group.keys() != groups[0].keys() for group in groups):
        return
    if all(map(_is_one_score_a_row, views.values())):
        view = noun("view")
        raise InputError(
            f"the keys {brief(views, 4)} may be <{view}>_<class>, or a {view} each. If they are "
            "columns, pass them as a table, such as pandas.DataFrame(mapping); if each is a "
            f"{view}, rename them or pass a list"
        )


def _is_one_score_a_row(values: Any) -> bool:
    return np.iterable(values) and isinstance(next(iter(values), None), float | np.floating)


def as_source(value: Any, title: str, classes: Names | None, allow_missing: bool) -> Array:
    """Returns one view's or model's predictions as an array with one or two dimensions."""
    if has_mask(value):
        value = _unmasked(value, title, allow_missing)
    if hasattr(value, "to_numpy"):  # It is a column of some table, and may hold lists.
        value = column(value, title)
    array = as_labels(value, title) if _is_flat_list(value, classes) else as_matrix(value, title)
    if array.dtype == object and (
        array.ndim == 2 or any(isinstance(cell, Decimal) for cell in array.flat[:100])
    ):
        # If a cell is no number, the cells stay as they are, and the gate names that one.
        with contextlib.suppress(InputError):
            array = as_numbers(array, title)
    if array.ndim not in (1, 2):
        raise InputError(
            f"{title} must have the shape (rows, classes), or one number a row; it has "
            f"{array.shape}. {NOT_SUPPORTED}"
        )
    return array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array


def _unmasked(value: Any, title: str, allow_missing: bool) -> Array:
    if not allow_missing:
        return as_numbers(value, title)  # This refuses the first masked row.
    if value.dtype.kind in "iuf":
        return np.asarray(value.astype(np.float64).filled(np.nan))
    return as_cells(value, title)


def _is_flat_list(value: Any, classes: Names | None) -> bool:
    """Returns whether it is a list with one value a row. A class's name may be a tuple."""
    if not isinstance(value, list):
        return False
    first = next((row for row in value if row is not None), None)
    is_name = isinstance(first, str) or (type(first) is tuple and first in (classes or ()))
    return is_name or not hasattr(first, "__len__")


def name_column(values: Any, title: str, n_rows: int) -> ArrayColumn:
    cells = as_labels(values, title)
    if len(cells) != n_rows:
        raise InputError(f"{title} has {len(cells)} values for {n_rows} rows")
    return ArrayColumn(title, cells)


def number_column(
    values: Any, title: str, n_rows: int, may_be_constant: bool = False
) -> ArrayColumn:
    cells = as_numbers(values, title) if has_mask(values) else as_rectangle(values, title)
    if cells.shape[1:] == (1,):
        cells = cells[:, 0]
    if may_be_constant and not cells.ndim:
        cells = np.broadcast_to(cells, n_rows)
    if cells.shape != (n_rows,):
        raise InputError(f"{title} needs one value for each of {n_rows} rows; got {cells.shape}")
    return ArrayColumn(title, cells)
