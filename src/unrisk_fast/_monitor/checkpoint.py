"""The file from which an interrupted run resumes, and with which a daily job reads only new logs.

It holds the windows' samples and the count of rows that they cover of each log. It is one file,
written atomically and only between batches, so the two always agree.
"""

import json
import os
import time
from collections.abc import Hashable, Iterator
from dataclasses import asdict, dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

from .._check.roles import Spec
from .._core.errors import InputError
from .._data import storage
from .._data.schema import as_tuples
from .._data.upgrade import Named
from .._read.inputs import Input, sources_of
from .._summarise.stored import Parts, SketchOptions, from_parts, to_parts
from .._summarise.summary import Summary
from .samplers import summary_of
from .split import Split
from .windows import Samples, Windows


@dataclass
class FileState:
    """How far a log has been read."""

    stamp: list[int]
    """Its size and its time of modification, which show whether it has changed."""
    rows: int = 0
    """This counts the skipped rows too."""
    done: bool = False


@dataclass(frozen=True)
class _Section:
    """One list of summaries in the file. docs/formats.md has the layout."""

    name: str
    prefix: str
    """It starts the names of the arrays, before each summary's position in the list."""
    samples: Samples
    is_waiting: bool
    """Whether it holds the samplers' waiting rows, rather than their complete blocks."""

    def summaries(self) -> Iterator[tuple[Hashable, Summary]]:
        for key in self.samples.counts:
            sampler = self.samples[key]
            summary = summary_of(sampler.waiting) if self.is_waiting else sampler.summary
            if summary.n_rows:
                yield key, summary

    def restore(self, key: Hashable, summary: Summary) -> None:
        samples = self.samples
        if key in samples.counts:
            sampler = samples[key]
        else:
            sampler = samples.kind.empty(summary.schema, samples.sample_size)
        if self.is_waiting:
            samples.put(key, replace(sampler, waiting=summary.sample))
            return
        if sampler.summary.n_rows:  # Two stored spellings name the same segment.
            summary = sampler.summary.merged(summary)
        samples.put(key, replace(sampler, summary=summary))


class Checkpoint:
    def __init__(self, path: str, interval: float, spec: Spec, windows: Windows) -> None:
        self.path = path
        self._interval = interval
        self._spec = spec
        self._windows = windows
        self._settings = _as_settings(spec, windows.split, windows.rows.sample_size)
        self._files: dict[str, FileState] = {}
        self._sources: list[Path] = []
        self._saved_at = time.monotonic()
        self._sections = [
            _Section("windows", "", windows.rows, is_waiting=False),
            _Section("waiting", "w", windows.rows, is_waiting=True),
            _Section("labelled_windows", "l", windows.labelled, is_waiting=False),
            _Section("labelled_waiting", "lw", windows.labelled, is_waiting=True),
        ]

    def resume(self, inputs: list[Input]) -> None:
        """Fills the windows from the file, if an earlier run left one."""
        stamps = {_name_of(file): _stamp_of(file) for file in inputs}
        self._sources = sources_of(inputs)
        storage.remove_leftovers(self.path)
        if not (os.path.exists(self.path) and os.path.getsize(self.path)):
            return
        with open(self.path, "rb") as file:
            is_restored = storage.read(file, "checkpoint", self._restore, self.path)
        if not is_restored:
            raise InputError(
                f"{self.path} was made with other options; use those, or a new checkpoint"
            )
        for name, state in self._files.items():
            if stamps.get(name) != state.stamp:
                fault = "has changed since" if name in stamps else "is not among the files now"
                raise InputError(
                    f"{self.path} counts rows of {name}, which {fault}; start a new one"
                )
        self._saved_at = time.monotonic()

    def state_of(self, file: Input) -> FileState:
        """Returns the log's state, which the reader updates in place."""
        return self._files.setdefault(_name_of(file), FileState(_stamp_of(file)))

    def save_if_due(self) -> None:
        if time.monotonic() - self._saved_at >= self._interval:
            self.save()

    def save(self) -> None:
        """Writes one window at a time, so that a long history takes no more memory."""
        meta = {
            "settings": json.dumps(self._settings),
            "files": {name: asdict(state) for name, state in self._files.items()},
            "skipped": self._rows_read() - self._windows.n_rows,
        }
        for section in self._sections:
            meta[section.name] = [
                [key, self._stored(summary)[0]] for key, summary in section.summaries()
            ]
        pieces = storage.pieces("checkpoint", meta, self._arrays)
        storage.write_atomically(self.path, pieces, self._sources)
        self._saved_at = time.monotonic()

    def _rows_read(self) -> int:
        return sum(state.rows for state in self._files.values())

    def _stored(self, summary: Summary) -> Parts:
        options = SketchOptions.of(summary, self._spec.allow_missing)
        return to_parts(options, summary.squashing, summary)

    def _arrays(self) -> Named:
        for section in self._sections:
            for position, (_, summary) in enumerate(section.summaries()):
                for name, array in self._stored(summary)[1].items():
                    yield f"{section.prefix}{position}/{name}", array

    def _restore(self, meta: dict[str, Any], arrays: Named) -> bool:
        """Returns False, and restores nothing, if the file was made with other settings."""
        if not self._has_same_settings(meta):
            return False
        self._restore_windows(meta, arrays)
        for name, state in meta["files"].items():
            self._files[name] = FileState(state["stamp"], int(state["rows"]), bool(state["done"]))
        skipped = int(meta["skipped"])
        is_negative = skipped < 0 or any(state.rows < 0 for state in self._files.values())
        if is_negative or self._rows_read() != skipped + self._windows.n_rows:
            raise ValueError("its windows do not hold the rows that it counts")
        return True

    def _has_same_settings(self, meta: dict[str, Any]) -> bool:
        """A setting that the file lacks had its default, unless the file lists it as unknown."""
        spec, split, sample_size = json.loads(meta["settings"])
        default_spec, default_split, _ = _as_settings(type(self._spec)(), Split(), sample_size)
        unknown = {name: self._settings[0][name] for name in meta.get("unknown_settings", ())}
        return self._settings == [default_spec | spec | unknown, default_split | split, sample_size]

    def _restore_windows(self, meta: dict[str, Any], arrays: Named) -> None:
        listed = {
            f"{section.prefix}{position}": (section, key, summary_meta)
            for section in self._sections
            for position, (key, summary_meta) in enumerate(meta.get(section.name, ()))
        }
        for group, members in groupby(arrays, lambda named: named[0].partition("/")[0]):
            if group not in listed:
                continue
            section, key, summary_meta = listed.pop(group)
            summary_arrays = {name.partition("/")[2]: array for name, array in members}
            _, _, summary = from_parts(summary_meta, summary_arrays)
            if summary:
                section.restore(self._stored_key(key), summary)
                self._windows.schema = summary.schema
        if listed:
            raise ValueError("its windows do not hold the rows that it counts")

    def _stored_key(self, key: Any) -> Hashable:
        split = self._windows.split
        return split.stored_key(as_tuples(key)) if split.ordered or self._spec.segment else None


def _as_settings(spec: Spec, split: Split, sample_size: int) -> list[Any]:
    """Returns what must be the same on resuming, in JSON's types."""
    return json.loads(json.dumps([asdict(spec), asdict(split), sample_size]))


def _name_of(file: Input) -> str:
    return ", ".join(map(os.path.realpath, file.paths))


def _stamp_of(file: Input) -> list[int]:
    if not file.can_be_read_again:
        raise InputError(f"{file} cannot be read again, so it cannot have a checkpoint")
    stats = [path.stat() for path in file.paths]
    return [number for stat in stats for number in (stat.st_size, stat.st_mtime_ns)]
