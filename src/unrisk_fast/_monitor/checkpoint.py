"""The file from which an interrupted run resumes, and with which a daily job reads only new logs.

It holds the ledger of the logs, the open windows' samples, and the archive of the judged windows.
It is one file, written atomically and only between batches, so they always agree.
"""

import json
import os
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from itertools import chain, groupby
from pathlib import Path
from typing import Any, TypeAlias

from .._check.batches import Batch
from .._check.roles import Spec
from .._core.errors import InputError
from .._data import storage
from .._data.upgrade import Named
from .._read.inputs import Input
from .._summarise.stored import Parts, SketchOptions, from_parts, to_parts
from .._summarise.summary import Summary
from .archive import Archive
from .ledger import Ledger, Log
from .samplers import summary_of
from .shares import Share
from .split import Key, Split
from .waiting import Waiting
from .windows import Samples, Windows

ARCHIVE = "archive"
# With periods, only these decide which window a row is in. Any other setting may change.
WINDOW_SETTINGS = ("time", "segment", "date_order")
# These follow from the references, so a change in them is no reason to judge a window again.
OF_REFERENCES = ("features", "may_lack", "version")
MOST_SAVING = 0.1  # A long run spends at most this share of its time on saving its progress.

Read: TypeAlias = Callable[[Log], Iterable[Batch]]
"""Gives the rows of a log from its start."""


@dataclass(frozen=True)
class _Section:
    """One list of summaries in the file. docs/formats.md has the layout."""

    name: str
    prefix: str
    """It starts the names of the arrays, before each summary's position in the list."""
    samples: Samples
    is_waiting: bool
    """Whether it holds the samplers' waiting rows, rather than their complete blocks."""

    def summaries(self) -> Iterator[tuple[Key, Summary]]:
        for key in self.samples.counts:
            sampler = self.samples[key]
            summary = sampler.summary
            if self.is_waiting:
                summary = summary_of(sampler.waiting.take(slice(None)))
            if summary.n_rows:
                yield key, summary

    def restore(self, key: Key, summary: Summary) -> None:
        samples = self.samples
        if key in samples.counts:
            sampler = samples[key]
        else:
            sampler = samples.kind.empty(summary.schema, samples.sample_size)
        if self.is_waiting:
            samples.put(key, replace(sampler, waiting=Waiting.of_rows(summary.sample)))
            return
        if sampler.summary.n_rows:  # Two stored spellings name the same segment.
            summary = sampler.summary.merged(summary)
        samples.put(key, replace(sampler, summary=summary))


class Checkpoint:
    def __init__(
        self, path: str, interval: float, spec: Spec, windows: Windows, read: Read
    ) -> None:
        self.path = path
        self.ledger = Ledger(windows.split)
        self.archive = Archive()
        self._interval = interval
        self._spec = spec
        self._windows = windows
        self._read = read
        self._settings = _as_settings(spec, windows.split, windows.rows.sample_size)
        self._sources: list[Path] = []
        self._counted: dict[Log, dict[Key, Share]] = {}
        self._unsurveyed: Counter[Key] = Counter()
        """The rows in a file of an earlier release, which does not say what logs they came from."""
        self._due_at = 0.0
        self._differences: list[str] = []
        """The settings in which the file differs from this run."""
        self._sections = [
            _Section("windows", "", windows.rows, is_waiting=False),
            _Section("waiting", "w", windows.rows, is_waiting=True),
            _Section("labelled_windows", "l", windows.labelled, is_waiting=False),
            _Section("labelled_waiting", "lw", windows.labelled, is_waiting=True),
        ]

    @property
    def reading(self) -> list[Any]:
        """The settings that decide what is read of a row, in JSON's types."""
        spec, *others = self._settings
        return [{name: spec[name] for name in spec if name not in OF_REFERENCES}, *others]

    def resume(self, inputs: list[Input], sources: list[Path], width: int | None) -> None:
        """Fills the windows from the file, if an earlier run left one, and finds its logs. The file
        will be no more readable than the ``sources``. Any reference has ``width`` scores a row."""
        self._sources = sources
        storage.remove_leftovers(self.path)
        if os.path.exists(self.path) and os.path.getsize(self.path):
            with open(self.path, "rb") as file:
                is_restored = storage.read(file, "checkpoint", self._restore, self.path)
            if not is_restored:
                raise InputError(
                    f"{self.path} was made with other options ({', '.join(self._differences)}); "
                    "use those, or a new checkpoint"
                )
        self.ledger.find(inputs, bool(self._spec.version))
        if self.ledger.gone and not self._windows.split.ordered:
            self._start_again(inputs)
        schema = self._windows.schema
        has_new_classes = bool(schema and width and schema.target.width != width)
        if self._windows.split.ordered and (self._differences or has_new_classes):
            self._forget_samples()
            self._find_readable_logs(width)
        if self._unsurveyed:
            self._survey()
        self._take_totals()
        self._counted = {log: dict(log.shares) for log in self.ledger.present}
        self._due_at = time.monotonic() + self._interval

    def _start_again(self, inputs: list[Input]) -> None:
        """Without periods, the result is for the logs that are there now. No log's rows can be
        taken out of a sample, so all are read again."""
        touched = self.ledger.touched.union(self.ledger.counts())
        self._forget_samples()
        self._unsurveyed.clear()
        self.ledger = Ledger(self.ledger.split, touched=touched)
        self.ledger.find(inputs, bool(self._spec.version))

    def _forget_samples(self) -> None:
        for key in list(self._windows.rows.counts):
            self._windows.close(key)
        self._windows.schema = None

    def _find_readable_logs(self, width: int | None) -> None:
        """The logs of an earlier model may not fit the present settings. Their windows then keep
        their reports, as if the logs had gone."""
        logs = self.ledger.present
        for log in logs:
            log.is_readable = not log.done or self._fits(log, width)
        if not self.ledger.readable:  # The settings are at fault, and reading will say how.
            for log in logs:
                log.is_readable = True

    def _fits(self, log: Log, width: int | None) -> bool:
        try:
            batch = next(iter(self._read(log)), None)
        except InputError:
            return False
        return batch is None or width in (None, batch.scores.schema.target.width)

    def _survey(self) -> None:
        """Reads the logs of an earlier release once more, to learn which windows they fed. One log
        that has gone stands for all those that can no longer tell."""
        ledger = self.ledger
        counted = [log for log in ledger.logs if not log.is_new]
        if not ledger.split.ordered:
            counted[0].shares = {key: Share(count) for key, count in self._unsurveyed.items()}
            n_left = self._unsurveyed.total()
            for log in counted:  # Only the total of the skipped rows is known.
                log.n_rows = min(log.rows_read, n_left)
                n_left -= log.n_rows
            return
        n_before = 0
        for log in counted:
            log.runs = [(n_before, log.rows_read)] if ledger.split.rows and log.rows_read else []
            if log.file:
                ledger.survey(log, self._read(log))
            n_before += log.n_rows
        ledger.hand_on_places()
        rest = self._unsurveyed - ledger.counts()
        names = {log.name for log in ledger.present if log.is_new}
        holder = next((log for log in ledger.gone if log.name in names), None)
        if holder is None:
            holder = Log("", [])
            ledger.logs.append(holder)
        holder.shares = {key: Share(count) for key, count in rest.items()}

    def _take_totals(self) -> None:
        totals = self.ledger.totals()
        self._windows.counts = Counter({key: share.n_rows for key, share in totals.items()})
        self._windows.newest = {
            key: share.last for key, share in totals.items() if share.last is not None
        }

    def settle(self) -> None:
        """Once every log has been read, this closes the windows whose samples are out of date."""
        self.ledger.check_none_repeats()
        outdated = self.ledger.settle()
        if self._windows.split.every:
            # A window's sample depends on the order of its rows.
            misplaced = self.ledger.out_of_order(self._counted)
            outdated |= misplaced - self.ledger.totals(self.ledger.gone).keys()
        for key in outdated:
            self._windows.close(key)
        self._take_totals()

    def reopen(self, keys: Collection[Key]) -> None:
        """Samples those windows again, from the logs that are still there."""
        closed = {key for key in keys if not self._windows.is_open(key)}
        for log in self.ledger.logs_of(closed):
            for batch in log.counted(self._read(log)):
                self._windows.reopen(closed, batch.scores, batch.by, batch.labels)
                self._windows.take_in()

    def save_if_due(self) -> None:
        if time.monotonic() >= self._due_at:
            self.save()

    def save(self) -> None:
        """Writes one window at a time, so that a long history takes no more memory."""
        started_at = time.monotonic()
        meta = {
            "settings": json.dumps(self._settings),
            "logs": [log.to_stored() for log in self.ledger.logs],
            "touched": list(self.ledger.touched),
        }
        for section in self._sections:
            meta[section.name] = [
                [key, self._stored(summary)[0]] for key, summary in section.summaries()
            ]
        archived = [(f"{ARCHIVE}/{name}", array) for name, array in self.archive.arrays()]
        pieces = storage.pieces("checkpoint", meta, lambda: chain(self._arrays(), archived))
        storage.write_atomically(self.path, pieces, self._sources)
        pause = (time.monotonic() - started_at) / MOST_SAVING if self._interval else 0
        self._due_at = time.monotonic() + max(self._interval, pause)

    def _stored(self, summary: Summary) -> Parts:
        options = SketchOptions.of(summary, self._spec.allow_missing)
        return to_parts(options, summary.squashing, summary)

    def _arrays(self) -> Named:
        for section in self._sections:
            for position, (_, summary) in enumerate(section.summaries()):
                for name, array in self._stored(summary)[1].items():
                    yield f"{section.prefix}{position}/{name}", array

    def _restore(self, meta: dict[str, Any], arrays: Named) -> bool:
        """Returns False, and restores nothing, if the file was made for other windows."""
        settings = self._stored_settings(meta)
        self._differences = _differences(settings, self._settings)
        if self._differences and not self._has_same_periods(settings):
            return False
        logs = map(Log.from_stored, meta["logs"])
        touched = map(Key.from_stored, meta.get("touched", ()))
        self.ledger = Ledger(self.ledger.split, logs, touched)
        self._restore_arrays(meta, arrays)

        held = self._windows.rows.counts
        if meta.get("needs_survey"):
            self._unsurveyed = held.copy()
            n_read = sum(log.rows_read for log in self.ledger.logs)
            is_sound = n_read == held.total() + meta["skipped"] >= held.total()
        else:
            counts = self.ledger.counts()
            is_sound = all(counts[key] == count for key, count in held.items())
            is_sound &= self.ledger.split.ordered or counts == held
        if not is_sound:
            raise ValueError("its windows do not hold the rows that it counts")
        return True

    def _stored_settings(self, meta: dict[str, Any]) -> list[Any]:
        """A setting that the file lacks had its default, unless the file lists it as unknown."""
        spec, split, sample_size = json.loads(meta["settings"])
        default_spec, default_split, _ = _as_settings(type(self._spec)(), Split(), sample_size)
        unknown = {name: self._settings[0][name] for name in meta.get("unknown_settings", ())}
        return [default_spec | spec | unknown, default_split | split, sample_size]

    def _has_same_periods(self, settings: list[Any]) -> bool:
        spec, split, _ = settings
        has_same_columns = all(spec[name] == self._settings[0][name] for name in WINDOW_SETTINGS)
        return self.ledger.split.ordered and split == self._settings[1] and has_same_columns

    def _restore_arrays(self, meta: dict[str, Any], arrays: Named) -> None:
        listed = {
            f"{section.prefix}{position}": (section, key, summary_meta)
            for section in self._sections
            for position, (key, summary_meta) in enumerate(meta.get(section.name, ()))
        }
        for group, members in groupby(arrays, lambda named: named[0].partition("/")[0]):
            own_arrays = {name.partition("/")[2]: array for name, array in members}
            if group == ARCHIVE:
                self.archive = Archive.from_stored(own_arrays)
            if group not in listed:
                continue
            section, key, summary_meta = listed.pop(group)
            _, _, summary = from_parts(summary_meta, own_arrays)
            if summary:
                section.restore(Key.from_stored(key), summary)
                self._windows.schema = summary.schema
        if listed:
            raise ValueError("its windows do not hold the rows that it counts")


def _differences(stored: list[Any], given: list[Any]) -> list[str]:
    before, now = (
        spec | split | {"sample_size": sample_size} for spec, split, sample_size in (stored, given)
    )
    return [
        f"{name} was {value!r} and is now {now.get(name)!r}"
        for name, value in before.items()
        if value != now.get(name)
    ]


def _as_settings(spec: Spec, split: Split, sample_size: int) -> list[Any]:
    """Returns what the windows were made with, in JSON's types."""
    return json.loads(json.dumps([asdict(spec), asdict(split), sample_size]))
