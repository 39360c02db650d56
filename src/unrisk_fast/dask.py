"""Sketching past one machine. Needs the ``dask`` extra.

Each task makes a new sketch of one partition, and merging changes neither side, so a task that
runs again after a worker dies counts nothing twice.
"""

import operator
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ._check.batches import Reader, Spec
from ._core.errors import InputError, import_extra
from ._core.schema import Schema
from ._jobs.sketch import RiskSketch
from ._read.inputs import Input, find_inputs
from .kernels._backend import using_threads

dask = import_extra("dask", "dask")

__all__ = ["sketch"]


def sketch(
    data: Any, n_classes: int, *, model: Any = None, weights: Any = None, **options: Any
) -> RiskSketch:
    """One `RiskSketch` of a Dask collection, merged in a tree on the current scheduler.

    ``data`` is a list or mapping of Dask arrays, one a view and chunked in any way; a 3-D array
    (views, rows, classes); a dataframe with columns ``<view>_<class>``; or paths of files, globs
    or folders that every worker can read. ``model`` is an array for arrays, and the columns'
    prefix for files; so are ``weights`` and their column. ``options`` are `RiskSketch`'s.
    Pass ``kind=`` if a partition may be too
    small to show it.
    """
    blank = RiskSketch(n_classes, **options)
    data = [data] if isinstance(data, str | os.PathLike) else data
    is_files = isinstance(data, Sequence) and all(isinstance(x, str | os.PathLike) for x in data)
    for name, given in ("model", model), ("weights", weights):
        if given is not None and isinstance(given, str) != is_files:
            raise InputError(f"{name} must be a column's name for files, and an array for arrays")
    if hasattr(data, "npartitions") and hasattr(data, "columns"):
        if model is not None or weights is not None:
            raise InputError("for a dataframe, pass the views, model and weights as Dask arrays")
        parts = [dask.delayed(_of_rows)(blank, x, {}, i) for i, x in enumerate(data.to_delayed())]
    elif is_files:
        parts = _file_parts(find_inputs(list(map(os.fspath, data))), blank, model, weights)
    else:
        parts = _array_parts(data, blank, {"model": model, "weights": weights})
    while len(parts) > 1:
        merged = [dask.delayed(operator.add)(*pair) for pair in zip(parts[::2], parts[1::2])]
        parts = merged + parts[2 * len(merged) :]
    return parts[0].compute() if parts else blank


def _of_rows(blank: RiskSketch, views: Any, more: dict[str, Any], partition: int) -> RiskSketch:
    found = blank + blank
    first = next(iter(views.values())) if isinstance(views, dict) else views
    try:
        if len(first):
            found.update(views, threads=1, **more)
    except InputError as error:
        raise InputError(f"partition {partition}: {error}") from None
    return found


def _array_parts(data: Any, blank: RiskSketch, more: dict[str, Any]) -> list[Any]:
    array = import_extra("dask.array", "dask")
    views = dict(data) if isinstance(data, Mapping) else dict(enumerate(data))
    more = {name: x for name, x in more.items() if x is not None}
    arrays = [array.asarray(x) for x in [*views.values(), *more.values()]]
    arrays = [x.copy().compute_chunk_sizes() if x.size != x.size else x for x in arrays]
    if len(views) < 3:
        raise InputError(f"need at least three views; got {len(views)}")
    for name, x in zip([*views, *more], arrays):
        if len(x) != len(arrays[0]):
            raise InputError(f"view {name!r} has {len(x)} rows, but the first has {len(arrays[0])}")
    # A block must hold whole rows, and the same rows of every view.
    rows = tuple(filter(None, arrays[0].chunks[0])) or (0,)
    blocks = [x.rechunk((rows, *x.shape[1:])).to_delayed().ravel() for x in arrays]
    parts = ((dict(zip(views, x)), dict(zip(more, x[len(views) :]))) for x in zip(*blocks))
    return [dask.delayed(_of_rows)(blank, *part, i) for i, part in enumerate(parts)]


def _file_parts(
    inputs: list[Input], blank: RiskSketch, model: str | None, weight: str | None
) -> list[Any]:
    options = blank._options
    prefix = [model] if model else None
    spec = Spec(classes=options.classes, kind=options.kind, loss=options.loss, model=prefix)
    spec = replace(spec, weight=weight, allow_missing=options.allow_missing)
    first = next((batch for file in inputs for batch in Reader(spec).batches(file)), None)
    if first is None:
        return []
    if len(classes := first.scores.schema.classes) != options.n_classes:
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
