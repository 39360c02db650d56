"""Labelled rows, in the two forms that users give them."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._core.arrays import Array, as_rectangle
from .._core.errors import InputError
from .._core.names import MISSING, Names, as_labels, brief, encode
from .._data.rows import Labels, Rows
from .._data.schema import Schema
from .._targets.classes.scores import classes_of
from .gate import check_kind, read_scores
from .indexes import Indexed, check_labels_index, common_index
from .scores import Scores


def read_labelled(pair: Any, like: Schema, allow_missing: bool, what: str = "reference") -> Rows:
    """``(views, y)``, perhaps with the model's scores and then its features."""
    if not isinstance(pair, tuple | list) or len(pair) not in (2, 3, 4):
        raise InputError(
            f"{what} must be (views, y), (views, y, model) or (None, y, model, features); "
            "a file needs Reference.load"
        )
    if classes_of(like).loss == "additive":
        raise InputError(f"{what} has no offset, so it cannot serve the additive loss")
    try:
        model, features = (*pair[2:], None, None)[:2]
        scores = read_scores(
            pair[0], model=model, features=features, allow_missing=allow_missing, like=like
        )
        check_kind(scores)
        return scores.labelled(pair[1])
    except InputError as error:
        raise InputError(f"{what}: {error}") from None


def _places(rows: Any, n_rows: int, index: Indexed | None) -> Array:
    """From positions or a mask; or from labels of the rows' pandas index."""
    found = as_rectangle(rows, "labels")
    if found.dtype == bool and found.shape == (n_rows,):
        common_index({"the labels' mask": rows}, index)
        return np.flatnonzero(found)
    if index and (hasattr(rows, "get_indexer") or found.dtype.kind in "OUM"):
        if not index.labels.is_unique:
            raise InputError(f"labels: the index of {index.title} repeats; give row positions")
        if ((places := index.labels.get_indexer(rows)) < 0).any():
            raise InputError(
                f"labels: {brief(found[places < 0].tolist(), 3)} is not in the index of "
                f"{index.title}"
            )
        found = places
    if found.ndim != 1 or found.dtype.kind not in "iu" or not len(found):
        raise InputError("labels: rows must be one or more row numbers, or a mask over all rows")
    if (outside := (found < 0) | (found >= n_rows)).any():
        raise InputError(f"labels: row {found[outside][0]} is not among the {n_rows} rows")
    return found


def read_label_pair(
    labels: Any, n_rows: int, classes: Names, index: Indexed | None = None
) -> tuple[Array, Array]:
    """``(rows, y)`` as distinct positions and their classes. A missing label is no label."""
    if not isinstance(labels, tuple | list) or len(labels) != 2:
        raise InputError("labels must be (rows, y): row numbers or a mask, and their classes")
    rows, names = _places(labels[0], n_rows, index), as_labels(labels[1], "labels")
    if len(names) == n_rows != len(rows) and np.asarray(labels[0]).dtype == bool:
        common_index({"the labels": labels[1]}, index)
        names = names[rows]
    elif len(names) != len(rows):
        raise InputError(f"labels has {len(names)} labels for {len(rows)} rows")
    else:
        check_labels_index(labels[1], rows, index)
    if not (known := (y := encode(names, classes, "labels", missing_ok=True)) != MISSING).any():
        raise InputError("labels: every label is missing")
    y = y[known]
    rows, first, inverse = np.unique(rows[known], return_index=True, return_inverse=True)
    if (clash := y != y[first][inverse]).any():
        raise InputError(f"labels: row {rows[inverse][clash][0]} has two different labels")
    return rows, y[first]


def labels_by_row(scores: Scores, labels: Any) -> Labels:
    n_rows = len(scores)
    rows, y = read_label_pair(labels, n_rows, scores.schema.target.names, scores.index)
    found = np.full(n_rows, MISSING, np.int16)
    found[rows] = y
    return Labels(found, found != MISSING)


def labelled_among(scores: Scores, labels: Any) -> Rows:
    rows, y = read_label_pair(labels, len(scores), scores.schema.target.names, scores.index)
    if scores.weights is not None and not scores.weights[rows].any():
        raise InputError("labels: every labelled row has the weight 0")
    return replace(scores.take(rows), y=y)
