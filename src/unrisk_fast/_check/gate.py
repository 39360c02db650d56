"""The one gate that all input passes, from Python or from a file.

A front end (`arrays` or `batches`) only turns its input into `Columns`. `settle` decides the schema
from the first rows, and `admit` holds any rows to it. What a valid prediction or label is, the
target says. The rules note what they find in a `FaultLog`, and the caller then raises the earliest
fault, or skips the bad rows.
"""

import datetime
from dataclasses import replace
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.errors import NOT_SUPPORTED, InputError, check_choice, option
from .._core.names import Names, are_listed, as_labels, as_names
from .._data.column import Column, FaultLog, Problem, numbers_in
from .._data.schema import VALUES, Schema
from .._data.target import Declared, Target
from .._read.times import NOT_A_TIME, TimeReader
from .._targets.classes.target import Classes
from .._targets.recognising import are_values
from .._targets.values.target import Values
from .arrays import array_columns, name_column
from .columns import Columns
from .groups import group_codes
from .indexes import common_index
from .scores import Scores
from .weights import checked_weights

TIMES = datetime.date, datetime.timedelta
TARGETS: tuple[type[Target], ...] = (Classes, Values)
"""``kind`` chooses among them, and "auto" takes the first unless labels show values."""


def _target_for(kind: str) -> type[Target]:
    by_kind = {"auto": TARGETS[0]}
    by_kind |= {name: target for target in TARGETS for name in target.kinds}
    try:
        check_choice("kind", kind, by_kind)
    except InputError as error:
        raise InputError(f"{error}. {NOT_SUPPORTED}") from None
    return by_kind[kind]


def check_options(kind: str, loss: str) -> None:
    _target_for(kind).check_options(kind, loss)


def settle(columns: Columns, declared: Declared, faults: FaultLog) -> Schema:
    """Returns the schema that the first rows show."""
    check_options(declared.kind, declared.loss)
    for column in columns.sources:
        if len(column) and not len(column.sample) and not column.may_be_absent:
            _refuse_unfilled(column, faults)
        _refuse_times(column)
    # A view that is absent from all these rows shows nothing, and is taken to be like the others.
    views = list(columns.views.values())
    views = [view for view in views if len(view.sample)] or views
    target_type = _target_for(VALUES if _show_values(columns, declared) else declared.kind)
    target, kind, model_kind = target_type.settle(views, columns.model, declared)
    features = columns.features.names if columns.features else ()
    return Schema(target, kind, tuple(columns.views), model_kind, features, columns.header)


def _show_values(columns: Columns, declared: Declared) -> bool:
    """Only the labels can tell predicted values from two classes' scores, or from votes."""
    is_open = declared.kind == "auto" and declared.loss == "log" and not declared.names
    has_views = bool(columns.views) and not declared.are_models
    if not is_open or has_views or declared.labels is None or declared.labels.ndim > 1:
        return False
    predictions = columns.sources[0].numbers
    return predictions.ndim == 1 and are_values(predictions, declared.labels)


def _refuse_times(column: Column) -> None:
    """They would pass for the names of classes, and an error of a time needs a unit."""
    first = column.written[0][:1]
    if first.dtype.kind in "mM" or any(isinstance(cell, TIMES) for cell in first):
        raise InputError(
            f"{column.title} holds times or durations. Give the predictions and the true values as "
            "numbers in one unit, such as minutes"
        )


def _refuse_unfilled(column: Column, faults: FaultLog) -> None:
    """Every row has a gap, so none would be left after skipping, to settle the schema."""
    every_row = np.ones(len(column), bool)
    faults.note(column, every_row, lambda row: column.unreadable(row) or Problem("it is empty"))
    faults.raise_first(skippable=False)


def admit(columns: Columns, schema: Schema, faults: FaultLog) -> Scores:
    """Notes the rows that are invalid under the schema. Numbers that can wait are left for
    `Scores.check`, or for a kernel that reads them anyway, which saves a pass over large arrays."""
    target = schema.target
    if (columns.offset is not None) != target.needs_offset:
        raise InputError(f"the additive loss needs {option('offset')}, and no other loss takes one")
    arrays = []
    for column, (_, kind) in zip(columns.sources, schema.sources):
        predictions = target.read_predictions(column, kind, faults)
        if not column.can_wait:
            target.check_predictions(column, predictions, kind, faults)
        arrays.append(predictions)

    offset = None
    if columns.offset is not None:
        offset = columns.offset.one_number_a_row()
        faults.note_cells(columns.offset, ~np.isfinite(offset), "is not a finite number")
    weights = None
    if columns.weights is not None:
        weights = checked_weights(columns.weights, faults)
    return Scores(
        schema,
        arrays,
        offset,
        weights,
        columns.allow_missing,
        columns.features,
        index=columns.index,
        groups=None if columns.groups is None else group_codes(columns.groups, faults),
    )


def admit_times(column: Column, reader: TimeReader, faults: FaultLog) -> Array:
    times = reader(column.written[0], column.title)
    faults.note_cells(column, np.isnat(times), NOT_A_TIME)
    return times


def check_kind(scores: Scores) -> None:
    """Refuses rows that took their kind from other rows, and do not look like it."""
    for predictions, (title, kind) in zip(scores.arrays, scores.schema.sources):
        scores.schema.target.check_kind(predictions, kind, title)


def read_scores(
    views: Any,
    *,
    kind: str = "auto",
    classes: Any = None,
    loss: str = "log",
    model: Any = None,
    offset: Any = None,
    weights: Any = None,
    groups: Any = None,
    allow_missing: bool = False,
    features: Any = None,
    like: Schema | None = None,
    n_classes: int | None = None,
    fewest_views: int = 3,
    columns: Names | None = None,
    y: Any = None,
) -> Scores:
    """Passes Python's input through the gate. It settles the schema, unless ``like`` is one.
    ``columns`` are what a reference's table called its columns of scores. ``y`` are any labels,
    which here only help to show the kind."""
    listed = None if classes is None else as_names(classes, "classes")
    names = listed
    if like:
        names = like.target.names or None
        # If the earlier rows had no header, only classes that the user listed can stand in.
        columns = like.columns or (None if listed else ())
    given, names = array_columns(
        views,
        model=model,
        features=features,
        offset=offset,
        weights=weights,
        groups=groups,
        allow_missing=bool(allow_missing),
        fewest_views=fewest_views,
        like=like,
        names=names,
        are_names_listed=are_listed(classes),
        header=columns,
    )
    faults = FaultLog()
    if like:
        schema = replace(like, target=like.target.deciding(None), columns=given.header)
    else:
        labels = None if y is None else label_numbers(y)
        declared = Declared(kind, loss, names, listed is None, n_classes, fewest_views == 2, labels)
        schema = settle(given, declared, faults)
    scores = admit(given, schema, faults)
    faults.raise_first()
    return scores


def label_numbers(y: Any) -> Array:
    return numbers_in(as_labels(y, "y"))


def read_times(times: Any, scores: Scores, date_order: str | None) -> Array:
    """Passes Python's ``times=`` for these scores through the gate."""
    common_index({"times": times}, scores.index)
    faults = FaultLog()
    times = admit_times(name_column(times, "times", len(scores)), TimeReader(date_order), faults)
    faults.raise_first()
    return times
