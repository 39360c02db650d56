"""The one gate that scores pass: shapes, kinds and names at once, values as they are read."""

import warnings
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import numpy as np

from .._core.arrays import Array, as_cells, as_matrix, as_numbers, check_finite, has_mask
from .._core.errors import InputError, check_choice, option
from .._core.names import (
    MISSING,
    Names,
    as_labels,
    as_names,
    brief,
    is_positional,
    label_fault,
    plain,
)
from .._data.schema import KINDS, MAX_VIEWS, Schema, view_title
from .._read.columns import prefixes
from .._read.tables import by_class_name, column, is_table, table_views
from .._targets.classes.scores import classes_of
from .._targets.classes.target import LOSSES, MAX_CLASSES, Classes
from .features import read_feature_table
from .indexes import common_index
from .kinds import (
    TELLING_ROWS,
    check_only_scores,
    detect_kind,
    is_absent,
    kind_of_model,
    missing_remedy,
    shared_kind,
)
from .scores import Scores
from .votes import classes_voted, vote_codes
from .weights import read_weights


def check_options(kind: str, loss: str) -> None:
    check_choice("kind", kind, ("auto", *KINDS))
    check_choice("loss", loss, LOSSES)
    if loss != "log" and kind not in ("auto", "logits"):
        raise InputError(
            f"the {loss} loss takes scores as they are, so leave kind out; "
            "report.metrics() has the Brier score of probabilities"
        )


def read_scores(
    views: Any,
    *,
    kind: str = "auto",
    classes: Any = None,
    loss: str = "log",
    model: Any = None,
    offset: Any = None,
    weights: Any = None,
    allow_missing: bool = False,
    features: Any = None,
    like: Schema | None = None,
    n_classes: int | None = None,
    fewest_views: int = 3,
    columns: Names | None = None,
) -> Scores:
    """Settles what the scores are, or, given ``like``, checks that they are like those.
    ``columns`` are a reference's."""
    columns = like.columns or (None if classes else ()) if like else columns
    settled = like is None or classes is not None
    if like is not None:
        kind, classes, loss = like.kind, like.target.names, classes_of(like).loss
        if (model is None) != (like.model_kind is None):
            raise InputError("model's scores must come with all the rows, or with none")
    check_options(kind, loss)
    _check_sources(views, model, features, like)
    classes = None if classes is None else as_names(classes, "classes")
    are_classes_open = classes is None
    names, values, classes = _named_views(views, classes, like, fewest_views, settled)
    titles = [view_title(name) for name in names] + ["model"] * (model is not None)
    values += [model] * (model is not None)
    by_title = {"views": views if is_table(views) else None, **dict(zip(titles, values))}
    index = common_index(by_title | {"features": features, "offset": offset, "weights": weights})
    values, classes, columns = by_class_name(values, titles, classes, settled, columns)
    arrays = [
        as_source(value, title, classes, allow_missing) for value, title in zip(values, titles)
    ]
    for array, title in zip(arrays, titles):
        if len(array) != len(arrays[0]):
            raise InputError(f"{title} has {len(array)} rows, but {titles[0]} has {len(arrays[0])}")
        if are_classes_open and classes:
            check_only_scores(array, title, classes)

    n = len(names)
    absent = [v for v in range(n) if allow_missing and is_absent(arrays[v])]
    if present := [v for v in range(n) if v not in absent]:  # one of those shows the others' form
        arrays = [arrays[present[0]] if v in absent else x for v, x in enumerate(arrays)]
    elif like and n:
        arrays[:n] = [np.zeros((len(arrays[0]), len(like.target.names)))] * n
    if kind == "auto":
        kind = shared_kind(arrays[: n or 1], titles) if loss == "log" else "logits"
    model_kind = like.model_kind if like else None
    if model is not None and like is None:
        model_kind = (kind_of_model(arrays[n]) if n else kind) if loss == "log" else "logits"
    kinds = [kind] * n + [str(model_kind)] * (model is not None)
    classes = _settle_classes(arrays, kinds, titles, classes, n_classes)
    for i, (array, title) in enumerate(zip(arrays, titles)):
        if i in absent:
            arrays[i] = np.broadcast_to(np.float32(np.nan), (len(array), len(classes)))
        elif kinds[i] == "votes" and array.ndim == 1:
            arrays[i] = _read_votes(array, classes, title, allow_missing if i < n else None)
        else:
            arrays[i] = as_numbers(array, title)
    n_rows = len(arrays[0])
    inputs = None if features is None else read_feature_table(features, n_rows)
    if inputs and like:
        inputs = inputs.named(like.features, "the earlier rows' table")
    features = inputs.names if inputs else ()
    schema = Schema(Classes(classes, loss), kind, names, model_kind, features, columns)
    by_row = _read_offset(offset, loss, n_rows), read_weights(weights, n_rows)
    return Scores(schema, arrays, *by_row, bool(allow_missing), inputs, index=index)


def _check_sources(views: Any, model: Any, features: Any, like: Schema | None) -> None:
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


def _read_votes(votes: Array, classes: Names, title: str, allow_missing: bool | None) -> Array:
    """``allow_missing`` is None for the model, which may never abstain."""
    found = vote_codes(votes, classes, title)
    if not allow_missing and (absent := found == MISSING).any():
        remedy = "" if allow_missing is None else missing_remedy()
        fault = label_fault(plain(votes[row := absent.argmax()]), classes)
        raise InputError(f"{title}, row {row}: {fault}{remedy}")
    return found


def _named_views(
    views: Any, classes: Names | None, like: Schema | None, fewest: int, settled: bool
) -> tuple[Names, list[Any], Names | None]:
    if views is None:
        return (), [], classes
    if hasattr(views, "compute") and is_table(views):
        raise InputError("views is a lazy table; compute it, or use unrisk_fast.dask")
    if is_table(views):
        views, classes = table_views(views, like.views if like else None, classes, settled)
    if isinstance(views, Mapping):
        names, values = as_names(views, "view names"), list(views.values())
        _check_not_a_table(names, values)
    elif isinstance(views, list | tuple) or getattr(views, "ndim", 0) == 3:
        names, values = tuple(range(len(views))), views
    elif getattr(views, "ndim", 0) in (1, 2):
        names, values = (0,), [views]
    else:
        raise InputError(f"views must be a list, a mapping or a table; got {type(views).__name__}")
    if len(names) == 1 < fewest:
        raise InputError(
            f"one model's scores cannot make three views. Pass them as {option('model')}, with a "
            f"labelled {option('reference')} and, if you have them, its {option('features')}"
        )
    if not fewest <= len(names) <= MAX_VIEWS:
        raise InputError(
            f"need at least three views and at most {MAX_VIEWS}; got {len(names)}: {brief(names)}"
        )
    if like is None or names == like.views:
        return names, list(values), classes
    if set(names) == set(like.views):
        return like.views, [values[names.index(name)] for name in like.views], classes
    if len(names) == len(like.views) and (is_positional(names) or is_positional(like.views)):
        return like.views, list(values), classes
    raise InputError(f"the views are {brief(names)}, but must be {brief(like.views)}")


def _check_not_a_table(names: Names, values: list[Any]) -> None:
    texts = [name for name in names if isinstance(name, str)]
    found = [x for _, x in prefixes(tuple(texts)).values() if len(x) > 1]
    are_alike = len(found) >= 3 and all(x.keys() == found[0].keys() for x in found)
    if are_alike and all(isinstance(next(iter(x), 0), float | np.floating) for x in values):
        warnings.warn(
            f"each of {brief(names, 4)} is taken for a view; if they are <view>_<class>, pass them "
            "as a table",
            stacklevel=1,
        )


def as_source(value: Any, title: str, classes: Names | None, allow_missing: bool) -> Array:
    if has_mask(value) and not allow_missing:
        as_numbers(value, title)
    if has_mask(value) and value.dtype.kind in "iuf":
        value = value.astype(np.float64).filled(np.nan)
    if has_mask(value):
        value = as_cells(value, title)
    if hasattr(value, "to_numpy"):  # a column of some table, perhaps of lists
        value = column(value, title)
    first = next((x for x in value if x is not None), None) if isinstance(value, list) else None
    is_label = isinstance(first, str) or (type(first) is tuple and first in (classes or ()))
    flat = isinstance(value, list) and (is_label or not hasattr(first, "__len__"))
    array = as_labels(value, title) if flat else as_matrix(value, title)
    if array.dtype == object and (
        array.ndim == 2 or any(isinstance(x, Decimal) for x in array.flat[:100])
    ):
        array = as_numbers(array, title)
    if array.ndim not in (1, 2):
        raise InputError(f"{title} must have the shape (rows, classes); it has {array.shape}")
    return array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array


def _settle_classes(
    arrays: list[Array], kinds: list[str], titles: list[str], classes: Names | None, k: int | None
) -> Names:
    if classes is None and k is not None:
        classes = tuple(range(k))  # a stream's first votes may not show every class
    if k is not None and classes is not None and len(classes) != k:
        raise InputError(f"{titles[0]} scores {len(classes)} classes, but there are {k}")
    scored = [i for i, array in enumerate(arrays) if array.ndim == 2 or kinds[i] != "votes"]
    widths = [(titles[i], 2 if arrays[i].ndim == 1 else arrays[i].shape[1]) for i in scored]
    expected = f"{widths[0][0]} has" if classes is None and widths else "there are"
    if classes is None:
        classes = tuple(range(widths[0][1])) if widths else classes_voted(dict(zip(titles, arrays)))
    for title, width in widths:
        if width != len(classes):
            raise InputError(f"{title} scores {width} classes, but {expected} {len(classes)}")
    if not len(arrays[0]) and not classes:
        raise InputError(f"{titles[0]} has no rows")
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f"need at least two classes and at most {MAX_CLASSES}; {titles[0]} has {len(classes)}"
        )
    return classes


def _read_offset(offset: Any, loss: str, n_rows: int) -> Array | None:
    if (offset is None) == (loss == "additive"):
        raise InputError(f"the additive loss and {option('offset')}, each row's A(x), go together")
    if offset is None:
        return None
    values = as_numbers(offset, "offset")
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.shape not in ((), (n_rows,)):
        raise InputError(f"offset needs one value for each of {n_rows} rows; got {values.shape}")
    values = np.broadcast_to(values, n_rows)
    check_finite(values, "offset")
    return values


def check_kind(scores: Scores) -> None:
    """Probabilities are valid logits too, so only their look can show that the kind changed."""
    if classes_of(scores.schema).loss == "log" and len(scores) >= TELLING_ROWS:
        for array, (title, kind) in zip(scores.arrays, scores.schema.sources):
            if kind == "logits" and detect_kind(array[: 8 * TELLING_ROWS]) == "probabilities":
                raise InputError(f"{title} holds probabilities, but the other rows hold logits")
