"""Labelled rows, in the two forms that users give them."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._core.arrays import Array, as_rectangle
from .._core.errors import InputError
from .._core.names import MISSING, Names, as_labels, encode
from .._core.schema import Schema
from .rows import Rows
from .scores import Scores, check_kind, read_scores


def read_labelled(pair: Any, like: Schema, allow_missing: bool, what: str = "reference") -> Rows:
    """``(views, y)``, perhaps with the model's scores and then its features."""
    if not isinstance(pair, tuple | list) or len(pair) not in (2, 3, 4):
        raise InputError(
            f"{what} must be (views, y), (views, y, model) or (None, y, model, features); "
            "a file needs Reference.load"
        )
    if like.loss == "additive":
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


def read_label_pair(labels: Any, n_rows: int, classes: Names) -> tuple[Array, Array]:
    """``(rows, y)`` as distinct positions and their classes. A missing label is no label."""
    if not isinstance(labels, tuple | list) or len(labels) != 2:
        raise InputError("labels must be (rows, y): row numbers or a mask, and their classes")
    rows = as_rectangle(labels[0], "labels")
    if rows.dtype == bool and rows.shape == (n_rows,):
        rows = np.flatnonzero(rows)
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or not len(rows):
        raise InputError("labels: rows must be one or more row numbers, or a mask over all rows")
    if (outside := (rows < 0) | (rows >= n_rows)).any():
        raise InputError(f"labels: row {rows[outside][0]} is not among the {n_rows} rows")
    if len(names := as_labels(labels[1], "labels")) != len(rows):
        raise InputError(f"labels has {len(names)} labels for {len(rows)} rows")
    if not (known := (y := encode(names, classes, "labels", missing_ok=True)) != MISSING).any():
        raise InputError("labels: every label is missing")
    y = y[known]
    rows, first, inverse = np.unique(rows[known], return_index=True, return_inverse=True)
    if (clash := y != y[first][inverse]).any():
        raise InputError(f"labels: row {rows[inverse][clash][0]} has two different labels")
    return rows, y[first]


def labels_by_row(labels: Any, n_rows: int, classes: Names) -> Array:
    rows, y = read_label_pair(labels, n_rows, classes)
    found = np.full(n_rows, MISSING, np.int16)
    found[rows] = y
    return found


def labelled_among(scores: Scores, labels: Any) -> Rows:
    rows, y = read_label_pair(labels, len(scores), scores.schema.classes)
    if scores.weights is not None and not scores.weights[rows].any():
        raise InputError("labels: every labelled row has the weight 0")
    return replace(scores.take(rows), y=y)
