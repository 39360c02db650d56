"""Labelled rows from Python: a reference as a tuple, or labels for some of the rows."""

from typing import Any

import numpy as np

from .._core.arrays import Array, as_cells
from .._core.errors import InputError
from .._core.names import Names, as_labels, brief
from .._core.series import collected
from .._data.column import FaultLog
from .._data.rows import Labels, Rows
from .._data.schema import Schema
from .._data.target import Target
from .._targets.classes.target import Classes
from .columns import ArrayColumn
from .gate import check_kind, read_scores
from .indexes import Indexed, check_labels_index, common_index
from .scores import Scores


def read_labelled(pair: Any, like: Schema, allow_missing: bool, what: str = "reference") -> Rows:
    """Reads ``(views, y)``, which may go on with the model's scores, its features, and groups."""
    if not isinstance(pair, tuple | list) or len(pair) not in (2, 3, 4, 5):
        raise InputError(
            f"{what} must be (views, y), (views, y, model) or (None, y, model, features); "
            "a file needs Reference.load"
        )
    if like.target.needs_offset:
        raise InputError(f"{what} has no offset, so it cannot serve the additive loss")
    views, y, model, features, groups = (*pair, None, None, None)[:5]
    try:
        scores = read_scores(
            views,
            model=model,
            features=features,
            groups=groups,
            allow_missing=allow_missing,
            like=like,
        )
        check_kind(scores)
        return scores.labelled(y)
    except InputError as error:
        raise InputError(f"{what}: {error}") from None


def rereadable(pair: Any) -> Any:
    """Returns such an argument as `y_of` takes, with any stream of labels drained into a table.
    They are read twice, because they first help to show the kind of outcome."""
    if not isinstance(pair, tuple | list) or len(pair) < 2:
        return pair
    return pair[0], collected(pair[1], "y"), *pair[2:]


def y_of(*pairs: Any) -> Any:
    """Returns the labels of the first that is given of some arguments such as ``labels=(rows, y)``
    and ``reference=(views, y, ...)``, or None."""
    return next((x[1] for x in pairs if isinstance(x, tuple | list) and len(x) > 1), None)


def labels_by_row(scores: Scores, labels: Any) -> Labels:
    """Spreads ``(rows, y)`` over all the rows."""
    rows, y = _label_pair(labels, len(scores), scores.schema.target, scores.index)
    by_row = Labels(np.zeros(len(scores), y.dtype), np.zeros(len(scores), bool))
    by_row.y[rows] = y
    by_row.known[rows] = True
    return by_row


def read_label_pair(
    labels: Any, n_rows: int, classes: Names, index: Indexed | None = None
) -> tuple[Array, Array]:
    """For rows of votes, which have classes but no schema."""
    return _label_pair(labels, n_rows, Classes(classes), index)


def _label_pair(
    labels: Any, n_rows: int, target: Target, index: Indexed | None
) -> tuple[Array, Array]:
    """Returns ``(rows, y)`` as distinct positions and their labels, without the missing ones."""
    if not isinstance(labels, tuple | list) or len(labels) != 2:
        raise InputError("labels must be (rows, y): row numbers or a mask, and their labels")
    given_rows, given_y = labels
    given_rows = collected(given_rows, "labels")
    rows = _positions(given_rows, n_rows, index)
    cells = as_labels(given_y, "labels")
    if len(cells) == len(rows):
        check_labels_index(given_y, rows, index)
    elif len(cells) == n_rows and np.asarray(given_rows).dtype == bool:
        # A mask may come with the whole column of labels.
        common_index({"the labels": given_y}, index)
        cells = cells[rows]
    else:
        raise InputError(f"labels has {len(cells)} labels for {len(rows)} rows")

    faults = FaultLog()
    y, known = target.read_labels(ArrayColumn("labels", cells, may_be_absent=True), faults)
    faults.raise_first()
    if not known.any():
        raise InputError("labels: every label is missing")
    return _distinct(rows[known], y[known])


def _distinct(rows: Array, y: Array) -> tuple[Array, Array]:
    distinct, first, inverse = np.unique(rows, return_index=True, return_inverse=True)
    clashes = y != y[first][inverse]
    if clashes.any():
        raise InputError(f"labels: row {rows[clashes][0]} has two different labels")
    return distinct, y[first]


def _positions(given: Any, n_rows: int, index: Indexed | None) -> Array:
    """The rows may be given as positions, as a mask, or as labels of their pandas index."""
    rows = as_cells(given, "labels")
    if rows.dtype == bool and rows.shape == (n_rows,):
        common_index({"the labels' mask": given}, index)
        return np.flatnonzero(rows)
    if index and (hasattr(given, "get_indexer") or rows.dtype.kind in "OUM"):
        if not index.labels.is_unique:
            raise InputError(f"labels: the index of {index.title} repeats; give row positions")
        positions = index.labels.get_indexer(given)
        if (positions < 0).any():
            strangers = brief(rows[positions < 0].tolist(), 3)
            raise InputError(f"labels: {strangers} is not in the index of {index.title}")
        rows = positions
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or not len(rows):
        raise InputError("labels: rows must be one or more row numbers, or a mask over all rows")
    is_outside = (rows < 0) | (rows >= n_rows)
    if is_outside.any():
        raise InputError(f"labels: row {rows[is_outside][0]} is not among the {n_rows} rows")
    return rows
