"""Sketching past one machine. Needs the ``dask`` extra.

Each task makes a new sketch of one partition, and merging changes neither side, so a task that
runs again after a worker dies counts nothing twice.
"""

import operator
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

from ._check.batches import Reader
from ._check.roles import Spec
from ._core.errors import InputError, import_extra
from ._core.names import brief
from ._data.schema import Schema
from ._jobs.sketch import RiskSketch
from ._read.columns import lay_out
from ._read.discovery import discover_views
from ._read.inputs import Input, find_inputs
from ._read.tables import is_table
from .kernels._backend import using_threads

dask = import_extra("dask", "dask")

__all__ = ["sketch"]


def sketch(
    data: Any,
    n_classes: int,
    *,
    model: Any = None,
    features: Any = None,
    weights: Any = None,
    **options: Any,
) -> RiskSketch:
    """One `RiskSketch` of a Dask collection, merged in a tree on the current scheduler.

    Parameters
    ----------
    data
        A list or mapping of Dask arrays or frames, one a view and chunked in any way; a 3-D array
        (views, rows, classes); a dataframe with columns ``<view>_<class>``; paths of files, globs
        or folders that every worker can read; or None, for one model's arrays.
    model, features, weights
        Arrays, beside arrays. For a dataframe or files they are names: the model's column or
        prefix, a list of columns, and a column.
    n_classes, options
        `RiskSketch`'s. Pass ``kind=`` if a dataframe's partition may be too small to show it.

    Returns
    -------
    RiskSketch
        Of all the rows.

    Examples
    --------
    >>> from dask.array import from_array
    >>> sketch([from_array(view, 1000) for view in views], 3).n_rows
    3000
    """
    blank = RiskSketch(n_classes, **options)
    data = [data] if isinstance(data, str | os.PathLike) else data
    is_files = isinstance(data, Sequence) and all(isinstance(x, str | os.PathLike) for x in data)
    is_frame = hasattr(data, "npartitions") and hasattr(data, "columns")
    more = {"model": model, "features": features, "weights": weights}
    for name, given in more.items():
        named = isinstance(given, str) or (isinstance(given, list | tuple) and name == "features")
        if given is not None and named != (is_files or is_frame):
            raise InputError(
                f"{name} must name columns for files or a dataframe, and be an array for arrays"
            )
    features = [features] if isinstance(features, str) else features
    if is_frame:
        task = dask.delayed(_of_frame)
        parts = [
            task(blank, x, model, features, weights, i) for i, x in enumerate(data.to_delayed())
        ]
    elif is_files:
        spec = Spec(model=model and [model], features=features, weight=weights)
        parts = _file_parts(find_inputs(list(map(os.fspath, data))), blank, spec)
    else:
        parts = _array_parts(data, blank, more)
    while len(parts) > 1:
        merged = [dask.delayed(operator.add)(*pair) for pair in zip(parts[::2], parts[1::2])]
        parts = merged + parts[2 * len(merged) :]
    return parts[0].compute() if parts else blank


def _of_frame(
    blank: RiskSketch,
    frame: Any,
    model: str | None,
    features: Any,
    weights: str | None,
    partition: int,
) -> RiskSketch:
    names = [name for name in frame.columns if isinstance(name, str)]
    own = lay_out(names, [model], blank._options.classes)[0][model] if model else []
    if missing := [x for x in [*(features or ()), *filter(None, [weights])] if x not in frame]:
        raise InputError(f"the dataframe lacks the columns {brief(missing)}")
    more = {
        "model": own and frame[own],
        "features": features and frame[list(features)],
        "weights": weights and frame[weights],
    }
    rest = frame.drop(columns=[*own, *filter(None, [weights])])
    alone = model and (
        features or len(discover_views([x for x in names if x in rest], None, [])) < 3
    )
    return _of_rows(
        blank,
        None if alone else rest,
        {name: x for name, x in more.items() if hasattr(x, "shape")},
        partition,
    )


def _of_rows(blank: RiskSketch, views: Any, more: dict[str, Any], partition: int) -> RiskSketch:
    found = blank + blank
    first = next(iter(views.values())) if isinstance(views, dict) else more.get("model", views)
    try:
        if len(first):
            found.update(views, threads=1, **more)
    except InputError as error:
        raise InputError(f"partition {partition}: {error}") from None
    return found


def _array_parts(data: Any, blank: RiskSketch, more: dict[str, Any]) -> list[Any]:
    views = (
        dict(data) if isinstance(data, Mapping) else dict(enumerate(() if data is None else data))
    )
    more = {name: x for name, x in more.items() if x is not None}
    if len(views) < 3 and (views or "model" not in more):
        raise InputError(f"need at least three views; got {len(views)}")
    sources, lengths = zip(*map(_with_lengths, [*views.values(), *more.values()]))
    for name, own in zip([*views, *more], lengths):
        if sum(own) != sum(lengths[0]):
            raise InputError(
                f"view {name!r} has {sum(own)} rows, but the first has {sum(lengths[0])}"
            )
    # A block must hold whole rows, and the same rows of every view.
    rows = tuple(filter(None, lengths[0])) or (0,)
    blocks = zip(*(_blocks(x, own, rows) for x, own in zip(sources, lengths)))
    parts = [(dict(zip(views, x)) or None, dict(zip(more, x[len(views) :]))) for x in blocks]
    task, largest = dask.delayed(_of_rows), rows.index(max(rows))
    first = task(blank, *parts.pop(largest), largest).compute()
    if first._schema:  # a short block may not show the kind
        blank = blank._of(replace(blank._options, kind=first._schema.kind), blank._squashing, None)
    rest = [task(blank, *part, i + (i >= largest)) for i, part in enumerate(parts)]
    return [*rest[:largest], dask.delayed(first, traverse=False), *rest[largest:]]


def _with_lengths(source: Any) -> tuple[Any, tuple[int, ...]]:
    """As a Dask collection. Frames stay frames, so that their names and indexes are heeded."""
    if hasattr(source, "iloc") and not hasattr(source, "npartitions"):
        source = import_extra("dask.dataframe", "dask").from_pandas(
            source, chunksize=1 << 20, sort=False
        )
    if hasattr(source, "map_partitions"):
        return source, tuple(dask.compute(*map(dask.delayed(len), source.to_delayed())))
    if is_table(source):
        raise InputError("a table must be Dask's or pandas'")
    source = import_extra("dask.array", "dask").asarray(source)
    source = source.copy().compute_chunk_sizes() if source.size != source.size else source
    return source, source.chunks[0]


def _blocks(source: Any, lengths: tuple[int, ...], rows: tuple[int, ...]) -> list[Any]:
    if not hasattr(source, "map_partitions"):
        source = source[:, None] if source.ndim == 1 else source  # or two rows pass for one
        return list(source.rechunk((rows, *source.shape[1:])).to_delayed().ravel())
    join = dask.delayed(import_extra("pandas", "dask").concat)
    parts = list(zip(source.to_delayed(), pairwise([0, *accumulate(lengths)])))
    return [
        join([x.iloc[max(0, low - a) : high - a] for x, (a, b) in parts if a <= high and low <= b])
        for low, high in pairwise([0, *accumulate(rows)])
    ]


def _file_parts(inputs: list[Input], blank: RiskSketch, spec: Spec) -> list[Any]:
    options = blank._options
    spec = replace(spec, classes=options.classes, kind=options.kind, loss=options.loss)
    spec = replace(spec, allow_missing=options.allow_missing)
    first = next((batch for file in inputs for batch in Reader(spec).batches(file)), None)
    if first is None:
        return []
    if len(classes := first.scores.schema.target.names) != options.n_classes:
        raise InputError(f"the files have {len(classes)} classes, not {options.n_classes}")
    task = dask.delayed(_of_file)
    return [task(blank, _Job(file, spec, first.scores.schema)) for file in inputs]


class _Job:
    """Not a dataclass, which Dask would take apart."""

    def __init__(self, file: Input, spec: Spec, schema: Schema) -> None:
        self.file, self.spec, self.schema = file, spec, schema


def _of_file(blank: RiskSketch, job: _Job) -> RiskSketch:
    summary = blank._empty(job.schema)
    with using_threads(1):
        for batch in Reader(job.spec, job.schema).batches(job.file):
            summary = summary.added(batch.scores)
    return blank._of(blank._options, blank._squashing, summary)
