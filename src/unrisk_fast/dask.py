"""Sketches data that is too large for one machine. It needs the ``dask`` extra.

Each task makes a new sketch of one partition, and merging changes neither side, so a task that
runs again after a worker dies counts nothing twice.
"""

import math
import operator
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

from ._check.batches import Reader
from ._check.roles import Spec, require_column
from ._core.errors import InputError, import_extra
from ._core.names import brief
from ._data.schema import VALUES, Schema
from ._jobs.sketch import RiskSketch
from ._read.columns import lay_out
from ._read.discovery import discover_views
from ._read.inputs import Input, find_inputs
from ._read.tables import is_table
from .kernels._backend import using_threads

dask = import_extra("dask", "dask")

__all__ = ["sketch"]

PARTITION_ROWS = 1 << 20  # A pandas table is cut into partitions of so many rows.

Lengths: TypeAlias = tuple[int, ...]


def sketch(
    data: Any,
    n_classes: int | None = None,
    *,
    model: Any = None,
    features: Any = None,
    weights: Any = None,
    groups: Any = None,
    **options: Any,
) -> RiskSketch:
    """Sketches each partition of a Dask collection, and merges them on the current scheduler.

    Parameters
    ----------
    data
        A list or mapping of Dask arrays or frames, one a view and chunked in any way; a 3-D array
        (views, rows, classes); a dataframe with columns ``<view>_<class>``; paths of files, globs
        or folders that every worker can read; or None, for one model's arrays.
    model, features, weights, groups
        With arrays, these are arrays too. With a dataframe or files they are names: the model's
        column or prefix, a list of columns, and a column each.
    n_classes, options
        As for `RiskSketch`. Pass ``kind=`` if a dataframe's partition may be too small to show it.

    Returns
    -------
    RiskSketch
        The sketch of all the rows.

    Examples
    --------
    >>> from dask.array import from_array
    >>> sketch([from_array(view, 1000) for view in views], 3).n_rows
    3000
    """
    blank = RiskSketch(n_classes, **options)
    if isinstance(data, str | os.PathLike):
        data = [data]
    is_files = isinstance(data, Sequence) and all(isinstance(p, str | os.PathLike) for p in data)
    is_frame = hasattr(data, "npartitions") and hasattr(data, "columns")
    by_row = {"model": model, "features": features, "weights": weights, "groups": groups}
    by_row = {name: value for name, value in by_row.items() if value is not None}
    _check_names_or_arrays(by_row, must_be_names=is_files or is_frame)
    if isinstance(features, str):
        features = [features]

    if is_frame:
        tasks = [
            dask.delayed(_of_frame)(blank, frame, model, features, weights, groups, partition)
            for partition, frame in enumerate(data.to_delayed())
        ]
    elif is_files:
        spec = Spec(
            model=[model] if model else None, features=features, weight=weights, group=groups
        )
        tasks = _file_tasks(find_inputs([os.fspath(path) for path in data]), blank, spec)
    else:
        tasks = _array_tasks(data, blank, by_row)
    return _merged_in_a_tree(tasks).compute() if tasks else blank


def _check_names_or_arrays(by_row: dict[str, Any], must_be_names: bool) -> None:
    for argument, value in by_row.items():
        is_list_of_features = argument == "features" and isinstance(value, list | tuple)
        are_names = isinstance(value, str) or is_list_of_features
        if are_names != must_be_names:
            raise InputError(
                f"{argument} must name columns for files or a dataframe, and be an array for arrays"
            )


def _merged_in_a_tree(tasks: list[Any]) -> Any:
    while len(tasks) > 1:
        pairs = zip(tasks[::2], tasks[1::2])
        merged = [dask.delayed(operator.add)(left, right) for left, right in pairs]
        tasks = merged + tasks[2 * len(merged) :]
    return tasks[0]


def _of_frame(
    blank: RiskSketch,
    frame: Any,
    model: str | None,
    features: Sequence[str] | None,
    weights: str | None,
    groups: str | None,
    partition: int,
) -> RiskSketch:
    """Sketches one partition of a dataframe. The columns that have no other role are the views."""
    names = [name for name in frame.columns if isinstance(name, str)]
    if model and blank._options.kind == VALUES:
        names = [require_column(names, model)]
    layout, classes = lay_out(names, [model] if model else [], blank._options.classes)
    model_columns = layout[model] if model else []
    role_columns = [name for name in (weights, groups) if name]
    if missing := [name for name in [*(features or ()), *role_columns] if name not in frame]:
        raise InputError(f"the dataframe lacks the columns {brief(missing)}")

    by_row = {}
    if model_columns:
        by_row["model"] = frame[model_columns]
    if classes and len(model_columns) > 1:
        by_row["model"] = frame[model_columns].set_axis(list(classes), axis=1)
    if features:
        by_row["features"] = frame[list(features)]
    if weights:
        by_row["weights"] = frame[weights]
    if groups:
        by_row["groups"] = frame[groups]
    views = frame.drop(columns=[*model_columns, *role_columns])
    left_over = [name for name in names if name in views]
    if model and (features or len(discover_views(left_over, None, [])) < 3):
        views = None
    return _of_rows(blank, views, by_row, partition)


def _of_rows(blank: RiskSketch, views: Any, by_row: dict[str, Any], partition: int) -> RiskSketch:
    sketched = blank._holding(None)
    scores = next(iter(views.values())) if isinstance(views, dict) else by_row.get("model", views)
    try:
        if len(scores):
            sketched.update(views, threads=1, **by_row)
    except InputError as error:
        raise InputError(f"partition {partition}: {error}") from None
    return sketched


def _array_tasks(data: Any, blank: RiskSketch, by_row: dict[str, Any]) -> list[Any]:
    if data is None:
        data = {}
    views = dict(data) if isinstance(data, Mapping) else dict(enumerate(data))
    is_one_model = not views and "model" in by_row
    if len(views) < 3 and not is_one_model:
        raise InputError(f"need at least three views; got {len(views)}")
    lengths, blocks = _aligned_blocks([*views.items(), *by_row.items()])

    def task(start: RiskSketch, partition: int) -> Any:
        block = blocks[partition]
        of_views = dict(zip(views, block)) or None
        of_others = dict(zip(by_row, block[len(views) :]))
        return dask.delayed(_of_rows)(start, of_views, of_others, partition)

    # A short block may not show the kind of the scores, so the longest settles it for the others.
    longest = lengths.index(max(lengths))
    of_longest = task(blank, longest).compute()
    if of_longest._schema:
        blank = blank._holding(None, kind=of_longest._schema.kind)
    done = dask.delayed(of_longest, traverse=False)
    return [done if i == longest else task(blank, i) for i in range(len(blocks))]


def _aligned_blocks(named: list[tuple[Any, Any]]) -> tuple[Lengths, list[tuple[Any, ...]]]:
    """Cuts every source where the first is cut. Returns the blocks' lengths, and each block as one
    delayed piece of each source."""
    collections = [_as_collection(source) for _, source in named]
    _, first_lengths = collections[0]
    n_rows = sum(first_lengths)
    for (name, _), (_, lengths) in zip(named, collections):
        if sum(lengths) != n_rows:
            raise InputError(f"view {name!r} has {sum(lengths)} rows, but the first has {n_rows}")
    wanted = tuple(length for length in first_lengths if length) or (0,)
    pieces = [_pieces(collection, lengths, wanted) for collection, lengths in collections]
    return wanted, list(zip(*pieces))


def _as_collection(source: Any) -> tuple[Any, Lengths]:
    """Returns a Dask collection and its partitions' lengths. A frame stays a frame, so that its
    names and its index are heeded."""
    if hasattr(source, "iloc") and not hasattr(source, "npartitions"):
        dataframe = import_extra("dask.dataframe", "dask")
        source = dataframe.from_pandas(source, chunksize=PARTITION_ROWS, sort=False)
    if hasattr(source, "map_partitions"):
        return source, tuple(dask.compute(*map(dask.delayed(len), source.to_delayed())))
    if is_table(source):
        raise InputError("a table must be Dask's or pandas'")
    array = import_extra("dask.array", "dask").asarray(source)
    if math.isnan(array.size):
        array = array.copy().compute_chunk_sizes()
    return array, array.chunks[0]


def _pieces(collection: Any, lengths: Lengths, wanted: Lengths) -> list[Any]:
    """Returns delayed pieces of whole rows, with the ``wanted`` lengths."""
    if not hasattr(collection, "map_partitions"):
        # A flat piece of two rows would pass for one row of two classes.
        matrix = collection[:, None] if collection.ndim == 1 else collection
        return list(matrix.rechunk((wanted, *matrix.shape[1:])).to_delayed().ravel())
    concat = dask.delayed(import_extra("pandas", "dask").concat)
    partitions = list(zip(collection.to_delayed(), _spans(lengths)))
    pieces = []
    for low, high in _spans(wanted):
        overlaps = [
            frame.iloc[max(0, low - start) : high - start]
            for frame, (start, stop) in partitions
            if start <= high and low <= stop
        ]
        pieces.append(concat(overlaps))
    return pieces


def _spans(lengths: Lengths) -> list[tuple[int, int]]:
    return list(pairwise([0, *accumulate(lengths)]))


class _FileJob:
    """It is a plain class, because Dask would take a dataclass apart."""

    def __init__(self, file: Input, spec: Spec, schema: Schema) -> None:
        self.file = file
        self.spec = spec
        self.schema = schema


def _file_tasks(inputs: list[Input], blank: RiskSketch, spec: Spec) -> list[Any]:
    """The first batch of rows is read here, to settle one schema for every file."""
    options = blank._options
    spec = replace(
        spec,
        classes=options.classes,
        kind=options.kind,
        loss=options.loss,
        allow_missing=options.allow_missing,
    )
    first = next((batch for file in inputs for batch in Reader(spec).batches(file)), None)
    if first is None:
        return []
    schema = first.scores.schema
    if schema.target.width != options.n_classes:
        raise InputError(f"the files have {schema.target.width} classes, not {options.n_classes}")
    return [dask.delayed(_of_file)(blank, _FileJob(file, spec, schema)) for file in inputs]


def _of_file(blank: RiskSketch, job: _FileJob) -> RiskSketch:
    summary = blank._empty_summary(job.schema)
    with using_threads(1):
        for batch in Reader(job.spec, job.schema).batches(job.file):
            summary = summary.added(batch.scores)
    return blank._holding(summary)
