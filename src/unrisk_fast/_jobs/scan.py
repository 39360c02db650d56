"""One pass over many files, with a checkpoint from which a killed run resumes."""

import contextvars
import json
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from .._check.batches import Batch, Reader, Spec
from .._check.rows import Rows
from .._check.scores import Scores
from .._core import storage
from .._core.arrays import Array
from .._core.errors import InputError
from .._core.schema import Schema
from .._read.inputs import Input
from .._summarise import sampling
from .._summarise.stored import SketchOptions, from_parts, to_parts
from .._summarise.summary import sample_size_for
from .._summarise.windows import Split, Windows

T = TypeVar("T")


def ahead(items: Iterator[T]) -> Iterator[T]:
    """Makes the next item on another thread while this one is used."""
    pool, context = ThreadPoolExecutor(1), contextvars.copy_context()
    advance = partial(context.run, lambda: next(items, None))
    try:
        coming = pool.submit(advance)
        while (item := coming.result()) is not None:
            coming = pool.submit(advance)
            yield item
    finally:
        pool.shutdown(wait=False)


def _settings(spec: Spec, split: Split, sample_size: int) -> list[Any]:
    """What must be the same on resuming, in JSON's types."""
    return json.loads(json.dumps([asdict(spec), asdict(split), sample_size]))


def _with_defaults(stored: str) -> list[Any]:
    """A flag that a checkpoint's release lacked had its default there."""
    spec, split, sample_size = json.loads(stored)
    defaults = _settings(Spec(), Split(), sample_size)
    return [defaults[0] | spec, defaults[1] | split, sample_size]


class Scan:
    def __init__(
        self, spec: Spec, split: Split, sample_size: int, schema: Schema | None = None
    ) -> None:
        self.reader, self.windows = Reader(spec, schema), Windows(split, sample_size)
        self.n_labelled, self.skipped = 0, 0
        self.labelled: Rows | None = None
        """A uniform sample of the rows that have labels."""
        self._files: dict[str, dict[str, Any]] = {}
        self._settings = _settings(spec, split, sample_size)

    def run(
        self,
        inputs: list[Input],
        progress: Callable[[int], object],
        checkpoint: str | None = None,
        interval: float = 0,
    ) -> None:
        """The checkpoint holds the sketches and the rows that they cover in one atomic file, and
        is written between batches only, so the two always agree."""
        stamps = [_stamp(file) if checkpoint else (str(i), []) for i, file in enumerate(inputs)]
        if checkpoint and os.path.exists(checkpoint):
            self._resume(checkpoint, dict(stamps))
        saved = time.monotonic()
        for file, (name, stamp) in zip(inputs, stamps):
            state = self._files.setdefault(name, {"stamp": stamp, "rows": 0, "done": False})
            for batch in () if state["done"] else ahead(self.reader.batches(file, state["rows"])):
                self._add(batch)
                progress(batch.rows_read - state["rows"])
                state["rows"] = batch.rows_read
                if checkpoint and time.monotonic() - saved >= interval:
                    self._save(checkpoint)
                    saved = time.monotonic()
            state["done"] = True
        if not self.windows.n_rows:
            skipped = f", after skipping {self.skipped:,} bad ones" if self.skipped else ""
            raise InputError(f"{inputs[0]}: there are no rows{skipped}")
        if checkpoint:
            self._save(checkpoint)

    def again(self, inputs: list[Input], progress: Callable[[int], object]) -> Iterator[Scores]:
        """The rows of a finished run, read once more."""
        reader, n = Reader(self.reader.spec, self.reader.schema), 0
        for file in inputs:
            for batch in ahead(reader.batches(file)):
                n += len(batch.scores)
                progress(len(batch.scores))
                yield batch.scores.without_features()
        if n != self.windows.n_rows:
            raise InputError(
                f"the files changed while they were read: they had {self.windows.n_rows:,} rows, "
                f"and now have {n:,}. For files that grow, use --no-second-pass"
            )

    def _add(self, batch: Batch) -> None:
        self.skipped += batch.skipped
        if len(batch.scores):
            self.windows.add(batch.scores, batch.by)
        if (y := batch.y) is not None and (n := len(known := np.flatnonzero(y >= 0))):

            def fetch(index: Array | slice) -> Rows:
                return replace(batch.scores.take(known[index]), y=y[known[index]])

            held = self.labelled or fetch(np.arange(0))
            size = sample_size_for(held.schema, self.windows.sample_size)
            self.labelled = sampling.uniform(held, self.n_labelled, fetch, n, n, size)
            self.n_labelled += n

    def _save(self, path: str) -> None:
        meta: dict[str, Any] = {"settings": json.dumps(self._settings), "files": self._files}
        meta |= {"skipped": self.skipped, "windows": [], "labelled": self.n_labelled}
        arrays: dict[str, Array] = {}
        gaps = self.reader.spec.allow_missing
        for i, (key, summary) in enumerate(self.windows.summaries.items()):
            own_meta, own_arrays = to_parts(
                SketchOptions.of(summary, gaps), summary.squashing, summary
            )
            meta["windows"].append([key, own_meta])
            arrays |= {f"{i}/{name}": array for name, array in own_arrays.items()}
        if held := self.labelled:
            own = held.to_stored()
            own["levels"] = np.c_[held.constants, own.pop("y")]
            arrays |= {f"labelled/{name}": array for name, array in own.items()}
        is_new = gaps or bool(self.reader.schema and not self.reader.schema.views)
        storage.write_atomically(path, storage.pack("checkpoint", meta, arrays, is_new))

    def _restore(self, meta: dict[str, Any], arrays: dict[str, Array]) -> list[Any]:
        for i, (key, own_meta) in enumerate(meta["windows"]):
            own = {name.removeprefix(f"{i}/"): array for name, array in arrays.items()}
            if summary := from_parts(own_meta, own)[2]:
                self.windows.summaries[key], self.reader.schema = summary, summary.schema
        self.n_labelled, self.skipped = meta["labelled"], meta["skipped"]
        self._files = meta["files"]
        if self.n_labelled and (schema := self.reader.schema):
            own = {name.removeprefix("labelled/"): array for name, array in arrays.items()}
            own |= {"levels": own["levels"][:, :-1], "y": own["levels"][:, -1].astype(np.intp)}
            self.labelled = Rows.from_stored(schema, own)
        return _with_defaults(meta["settings"])

    def _resume(self, path: str, stamps: dict[str, list[int]]) -> None:
        if storage.load(path, "checkpoint", self._restore) != self._settings:
            raise InputError(f"{path} was made with other options; use those, or a new checkpoint")
        for name, state in self._files.items():
            if stamps.get(name) != state["stamp"]:
                fault = "has changed since" if name in stamps else "is not among the files now"
                raise InputError(f"{path} counts rows of {name}, which {fault}; start a new one")


def _stamp(file: Input) -> tuple[str, list[int]]:
    if not file.can_be_read_again:
        raise InputError(f"{file} cannot be read again, so it cannot have a checkpoint")
    stats = [path.stat() for path in file.paths]
    name = ", ".join(map(os.path.realpath, file.paths))
    return name, [number for stat in stats for number in (stat.st_size, stat.st_mtime_ns)]
