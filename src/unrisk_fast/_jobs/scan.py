"""One pass over many files, with a checkpoint from which a killed run resumes."""

import contextvars
import json
import os
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from functools import partial
from itertools import groupby
from typing import Any, TypeVar

import numpy as np

from .._check.batches import Batch, Reader
from .._check.roles import Spec
from .._check.scores import Scores
from .._core.arrays import Array
from .._core.errors import InputError
from .._data import storage
from .._data.rows import Labels, Rows
from .._data.schema import Schema, as_tuples
from .._data.upgrade import Named
from .._read.inputs import Input
from .._summarise import sampling
from .._summarise.spill import Spilled
from .._summarise.stored import Parts, SketchOptions, from_parts, to_parts
from .._summarise.summary import Squashing, Summary, sample_size_for
from .._summarise.windows import Split, Windows

T = TypeVar("T")
STORES = {"windows": "", "labelled_windows": "l"}  # in a checkpoint, and their arrays' marks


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
        self, spec: Spec, split: Split, sample_size: int, with_places: bool = False
    ) -> None:
        self.reader, self.windows = Reader(spec), Windows(split, sample_size)
        self.skipped, self.with_places, self.is_checkpointed = 0, with_places, False
        self.labelled = Spilled()
        """For each window, a uniform sample of the rows that have labels."""
        self.judged: dict[str, Any] = {}
        """What a monitor made of the windows, which a checkpoint keeps for it."""
        self._files: dict[str, dict[str, Any]] = {}
        self._settings = _settings(spec, split, sample_size)
        self._from_column = self.labelled

    @property
    def schema(self) -> Schema:
        assert self.reader.schema
        return self.reader.schema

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
        if checkpoint:
            storage.remove_leftovers(checkpoint)
        if checkpoint and os.path.exists(checkpoint) and os.path.getsize(checkpoint):
            self._resume(checkpoint, dict(stamps))
        saved, self.is_checkpointed = time.monotonic(), bool(checkpoint)
        for file, (name, stamp) in zip(inputs, stamps):
            state = self._files.setdefault(name, {"stamp": stamp, "rows": 0, "done": False})
            for batch in () if state["done"] else ahead(self.reader.batches(file, state["rows"])):
                self._add(batch)
                progress(batch.rows_read - state["rows"])
                state["rows"] = batch.rows_read
                if checkpoint and time.monotonic() - saved >= interval:
                    self.save(checkpoint)
                    saved = time.monotonic()
            state["done"] = True
        if not self.windows.n_rows:
            skipped = f", after skipping {self.skipped:,} bad ones" if self.skipped else ""
            raise InputError(f"{inputs[0]}: there are no rows{skipped}")
        if checkpoint:
            self.save(checkpoint)

    def batches_again(
        self, inputs: list[Input], progress: Callable[[int], object], carried: Sequence[str] = ()
    ) -> Iterator[Batch]:
        """Those of a finished run, read once more."""
        reader, n = Reader(replace(self.reader.spec, carried=carried), self.schema), 0
        if once := [file for file in inputs if not file.can_be_read_again]:
            raise InputError(f"{once[0]} cannot be read again, as this needs; save it to a file")
        for file in inputs:
            for batch in ahead(reader.batches(file)):
                n += len(batch.scores)
                progress(len(batch.scores))
                yield batch
        if n != self.windows.n_rows:
            raise InputError(
                f"the files changed while they were read: they had {self.windows.n_rows:,} rows, "
                f"and now have {n:,}. For files that grow, use --no-second-pass"
            )

    def relabel(
        self,
        inputs: list[Input],
        progress: Callable[[int], object],
        ids: Sequence[str],
        labels_of: Callable[[Batch, int], Labels],
    ) -> None:
        """Takes the labels from elsewhere: ``labels_of`` a batch, and its first row's place."""
        self.labelled, first = Spilled(), 0
        for batch in self.batches_again(inputs, progress, ids):
            self._add_labelled(replace(batch, labels=labels_of(batch, first)), first)
            first += len(batch.scores)

    def _add(self, batch: Batch) -> None:
        self.skipped, first, scores = (
            self.skipped + batch.skipped,
            self.windows.n_rows,
            batch.scores,
        )
        if len(scores):
            places = first + np.arange(len(scores)) if self.with_places else None
            self.windows.add(replace(scores, places=places), batch.by)
            self._add_labelled(batch, first)

    def _add_labelled(self, batch: Batch, first: int) -> None:
        if batch.labels is None or not batch.labels.known.any():
            return
        y, is_known = batch.labels
        for key, rows in self.windows.split.groups(len(y), first, batch.by):
            if n := len(known := np.arange(len(y))[rows][is_known[rows]]):
                fetch = partial(_labelled_rows, batch.scores, y, known)
                held = self.labelled.get(key) or self._of_labelled(0, fetch(np.arange(0)))
                sample = sampling.uniform(held.sample, held.n_rows, fetch, n, n, held.sample_size)
                self.labelled[key] = replace(held, n_rows=held.n_rows + n, sample=sample)

    def save(self, path: str) -> None:
        """One window at a time, so that a long history takes no more memory."""
        gaps = self.reader.spec.allow_missing
        stores = self.windows.summaries, self._from_column

        def parts(summary: Summary) -> Parts:
            return to_parts(SketchOptions.of(summary, gaps), summary.squashing, summary)

        def arrays() -> Named:
            for mark, store in zip(STORES.values(), stores):
                for i, summary in enumerate(store.values()):
                    yield from ((f"{mark}{i}/{name}", x) for name, x in parts(summary)[1].items())

        meta: dict[str, Any] = {"settings": json.dumps(self._settings), "files": self._files}
        meta |= {"skipped": self.skipped}
        meta |= {"judged": self.judged}
        for name, store in zip(STORES, stores):
            meta[name] = [[key, parts(summary)[0]] for key, summary in store.items()]
        storage.write_atomically(path, storage.pieces("checkpoint", meta, arrays))

    def _restore(self, meta: dict[str, Any], arrays: Named) -> list[Any]:
        if (settings := self._comparable(meta["settings"])) != self._settings:
            return settings
        puts = self.windows.put, self.labelled.__setitem__
        entries = {
            f"{mark}{i}": (put, key, own_meta)
            for (name, mark), put in zip(STORES.items(), puts)
            for i, (key, own_meta) in enumerate(meta.get(name, ()))
        }
        for group, members in groupby(arrays, lambda each: each[0].partition("/")[0]):
            own = {name.partition("/")[2]: array for name, array in members}
            if group in entries:
                put, key, own_meta = entries.pop(group)
                if summary := from_parts(own_meta, own)[2]:
                    key = None if self._is_whole else self.windows.split.stored_key(as_tuples(key))
                    twin = self.windows.summaries.get(key) if group.isdigit() else None
                    put(key, twin.merged(summary) if twin else summary)
                    self.reader.schema = summary.schema
        self.skipped, self.judged = int(meta["skipped"]), dict(meta.get("judged", {}))
        self._files = {
            name: {"stamp": x["stamp"], "rows": int(x["rows"]), "done": bool(x["done"])}
            for name, x in meta["files"].items()
        }
        counts = [self.skipped, *(x["rows"] for x in self._files.values())]
        if entries or min(counts) < 0 or sum(counts[1:]) != self.skipped + self.windows.n_rows:
            raise ValueError("its windows do not hold the rows that it counts")
        return settings

    @property
    def _is_whole(self) -> bool:
        return not (self.windows.split.ordered or self.reader.spec.segment)

    def _comparable(self, stored: str) -> list[Any]:
        settings, label = _with_defaults(stored), self.reader.spec.label
        # Release 0.1.0's monitor took the flag for the reference alone.
        if label and settings[0]["label"] is None and not self._is_whole:
            settings[0]["label"] = label
            warnings.warn(
                "the checkpoint holds no labels of the rows that it has counted", stacklevel=1
            )
        return settings

    def _of_labelled(self, n_rows: int, sample: Rows) -> Summary:
        size = sample_size_for(self.schema, self.windows.sample_size)
        return Summary(n_rows, sample, None, Squashing.standard(sample.width), size)

    def _resume(self, path: str, stamps: dict[str, list[int]]) -> None:
        with open(path, "rb") as file:
            stored = storage.read(file, "checkpoint", self._restore, path)
        if stored != self._settings:
            raise InputError(f"{path} was made with other options; use those, or a new checkpoint")
        for name, state in self._files.items():
            if stamps.get(name) != state["stamp"]:
                fault = "has changed since" if name in stamps else "is not among the files now"
                raise InputError(f"{path} counts rows of {name}, which {fault}; start a new one")


def _labelled_rows(scores: Scores, y: Array, known: Array, index: Array | slice) -> Rows:
    return replace(scores.take(known[index]), y=y[known[index]])


def _stamp(file: Input) -> tuple[str, list[int]]:
    if not file.can_be_read_again:
        raise InputError(f"{file} cannot be read again, so it cannot have a checkpoint")
    stats = [path.stat() for path in file.paths]
    name = ", ".join(map(os.path.realpath, file.paths))
    return name, [number for stat in stats for number in (stat.st_size, stat.st_mtime_ns)]
