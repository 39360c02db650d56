"""One pass over many files, with a checkpoint from which a killed run resumes."""

import json
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from typing import Any, TypeVar

import numpy as np

from .. import _storage
from .._arrays import Array
from .._errors import InputError
from .._monitoring.windows import Split, WindowSketches
from .._scores.gate import Scores
from .._scores.rows import Rows, merge_samples
from .._scores.schema import Schema
from .._sketch.sketch import RiskSketch
from .inputs import Input
from .reader import Batch, Reader, Spec

T = TypeVar("T")


def ahead(items: Iterator[T]) -> Iterator[T]:
    """Makes the next item on another thread while this one is used."""
    pool = ThreadPoolExecutor(1)
    try:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
    finally:
        pool.shutdown(wait=False)


class LabelledRows:
    """A uniform sample of the rows that have labels. Each label rides in a spare level."""

    def __init__(self, size: int) -> None:
        self.size, self.count = size, 0
        self.held: Rows | None = None

    def add(self, scores: Scores, y: Array) -> None:
        known = np.flatnonzero(y >= 0)

        def fetch(index: Array) -> Rows:
            rows = scores.take(known[index])
            return replace(rows, levels=np.c_[rows.levels, y[known[index]]])

        if n := len(known):
            held = fetch(np.arange(0)) if self.held is None else self.held
            self.held = merge_samples(held, self.count, fetch, n, n, self.size)
            self.count += n

    def pair(self) -> tuple[Rows, Array] | None:
        if self.held is None:
            return None
        levels = self.held.levels
        return replace(self.held, levels=levels[:, :-1]), levels[:, -1].astype(np.intp)


class Scan:
    def __init__(
        self, spec: Spec, split: Split, sample_size: int, schema: Schema | None = None
    ) -> None:
        self.reader, self.windows = Reader(spec, schema), WindowSketches(split, sample_size)
        self.labelled, self.skipped = LabelledRows(sample_size), 0
        self._files: dict[str, dict[str, Any]] = {}
        self._settings = json.dumps([asdict(spec), asdict(split), sample_size])

    def run(
        self,
        inputs: list[Input],
        progress: Callable[[int], object],
        threads: int | None = None,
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
                self._add(batch, threads)
                progress(batch.rows_read - state["rows"])
                state["rows"] = batch.rows_read
                if checkpoint and time.monotonic() - saved >= interval:
                    self._save(checkpoint)
                    saved = time.monotonic()
            state["done"] = True
        if not self.windows.n_rows:
            skipped = f", after skipping {self.skipped:,} bad ones" * bool(self.skipped)
            raise InputError(f"{inputs[0]}: there are no rows{skipped}")
        if checkpoint:
            self._save(checkpoint)

    def _add(self, batch: Batch, threads: int | None) -> None:
        self.skipped += batch.skipped
        if len(batch.scores):
            self.windows.add(batch.scores, batch.by, threads)
        if batch.y is not None:
            self.labelled.add(batch.scores, batch.y)

    def _save(self, path: str) -> None:
        meta = {"settings": self._settings, "files": self._files, "skipped": self.skipped}
        windows = []
        arrays: dict[str, Array] = {}
        for i, (key, sketch) in enumerate(self.windows.sketches.items()):
            own_meta, own_arrays = sketch._parts()
            windows.append([key, own_meta])
            arrays |= {f"{i}/{name}": array for name, array in own_arrays.items()}
        if (held := self.labelled.held) is not None:
            arrays |= {"labelled/scores": held.scores, "labelled/levels": held.levels}
        meta |= {"windows": windows, "labelled": self.labelled.count}
        _storage.write_atomically(path, _storage.pack("checkpoint", meta, arrays))

    def _resume(self, path: str, stamps: dict[str, list[int]]) -> None:
        def restore(meta: dict[str, Any], arrays: dict[str, Array]) -> str:
            for i, (key, own_meta) in enumerate(meta["windows"]):
                own = {
                    name.partition("/")[2]: x
                    for name, x in arrays.items()
                    if name.startswith(f"{i}/")
                }
                sketch = self.windows.sketches[key] = RiskSketch._from_parts(own_meta, own)
                self.reader.schema = sketch._schema
            if meta["labelled"] and (schema := self.reader.schema):
                self.labelled.held = Rows(
                    schema, arrays["labelled/scores"], arrays["labelled/levels"]
                )
            self.labelled.count, self.skipped, self._files = (
                meta["labelled"],
                meta["skipped"],
                meta["files"],
            )
            return str(meta["settings"])

        if _storage.load(path, "checkpoint", restore) != self._settings:
            raise InputError(
                f"{path} was made with other options; use those, or another checkpoint"
            )
        for name, state in self._files.items():
            if stamps.get(name) != state["stamp"]:
                fault = "has changed since" if name in stamps else "is not among the files now"
                raise InputError(
                    f"{path} counts rows of {name}, which {fault}; start a new checkpoint"
                )


def _stamp(file: Input) -> tuple[str, list[int]]:
    if not file.paths or not all(path.is_file() for path in file.paths):
        raise InputError(f"{file} cannot be read again, so it cannot have a checkpoint")
    stats = [path.stat() for path in file.paths]
    name = ", ".join(map(os.path.realpath, file.paths))
    return name, [number for stat in stats for number in (stat.st_size, stat.st_mtime_ns)]
