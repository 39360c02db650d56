"""Judges only what a checkpoint's archive lacks: the windows that are new or changed, and those
after them, whose history has changed with them."""

import zlib
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from .._core.progress import progress_bar
from .._data.rows import Rows
from .._report.timeline import Window
from .._shift.history import History
from .archive import Record, Standard, digest_of
from .checkpoint import Checkpoint
from .loop import Judge, WindowRows
from .split import Key, n_segments, series_of
from .timeline import UNJUDGED
from .windows import Windows

OPEN_PERIODS = 3  # Only so many of the latest keep their rows, as late rows mostly go to those.
# A history is kept after the latest 3 windows, after the latest 2 multiples of 8 windows, and so
# on. A changed window is then reached by judging at most 7 others again, or 63 if it is old.
KEPT_HISTORIES = {1: 3, 8: 2, 64: 2}
# If some logs of a changed window have gone, the others stand for it from this share of its rows.
ENOUGH_ROWS = 0.5


@dataclass(frozen=True)
class _Plan:
    """What is to be done in one series."""

    chain: list[Key]
    """The windows that hand on the present reference's history."""
    start: int
    """The first of them to be judged, because a history is kept from just before it."""
    first_changed: int
    foreign: list[Key]
    """The windows that another reference judged, and that have new labels."""


class Resumed:
    def __init__(
        self,
        checkpoint: Checkpoint,
        windows: Windows,
        keys: Collection[Key],
        judges: Mapping[Hashable, Judge],
    ) -> None:
        """``judges`` are by version. One that is lacking must have no rows to judge."""
        self._checkpoint = checkpoint
        self._archive = checkpoint.archive
        self._records = checkpoint.archive.records
        self._windows = windows
        self._keys = keys
        self._judges = judges
        self._blank = History(is_segment=n_segments(keys) > 1)
        self._standards = {version: self._standard(judge) for version, judge in judges.items()}
        self._in_logs = checkpoint.ledger.counts(checkpoint.ledger.readable)
        self._changed: set[Key] = set()
        self._relabelled: set[Key] = set()

    def _standard(self, judge: Judge) -> Standard:
        """The level that allows for the number of segments is left out, or each new segment would
        have every window judged again."""
        request = judge.request
        arrays = request.reference.rows.to_stored().values() if request.reference else ()
        costs = None if request.costs is None else request.costs.tolist()
        settings = judge.rules, judge.shown_level, request.random_labels, request.threshold, costs
        text = repr((settings, self._blank.is_segment, self._checkpoint.reading))
        reference = b"".join(array.tobytes() for array in arrays)
        return Standard(digest_of(reference), digest_of(text.encode()))

    def judged(self, shows_progress: bool) -> dict[Key, Window]:
        """Returns every window. One that other settings judged still has its state."""
        removed = self._records.keys() - self._windows.counts.keys()
        self._find_changes()
        all_series = [keys for keys in series_of(self._keys) if keys[0].version in self._judges]
        plans = [self._plan(keys, removed) for keys in all_series]
        for key in removed:
            del self._records[key]
            self._archive.snapshots.pop(key, None)

        wanted = [key for plan in plans for key in (*plan.chain[plan.start :], *plan.foreign)]
        self._checkpoint.reopen([key for key in wanted if self._can_be_judged(key)])
        with progress_bar(shows_progress, "windows", len(wanted)) as advance:
            for plan in plans:
                for key in plan.foreign:
                    self._relabel(key)
                self._follow(plan)
                advance(len(plan.foreign) + len(plan.chain) - plan.start)
        self._checkpoint.ledger.touched.clear()
        self._close_old_windows()
        return {key: self._window(key) for key in self._keys}

    def _is_whole(self, key: Key) -> bool:
        n_rows = self._windows.counts[key]
        return n_rows in (self._windows.rows.counts[key], self._in_logs[key])

    def _has_enough_rows(self, key: Key) -> bool:
        n_rows = self._windows.counts[key]
        return self._windows.is_open(key) or self._in_logs[key] >= ENOUGH_ROWS * n_rows

    def _can_be_judged(self, key: Key) -> bool:
        return key in self._changed or self._is_whole(key)

    def _find_changes(self) -> None:
        """A log that was written again may give a window the very rows that it had."""
        windows = self._windows
        touched = self._checkpoint.ledger.touched.intersection(self._keys)
        readable = {
            key
            for key in self._keys
            if (key in touched or key not in self._records) and self._has_enough_rows(key)
        }
        self._checkpoint.reopen(readable)
        for key in readable.union(windows.labelled_late.counts).intersection(self._keys):
            rows = WindowRows(windows, key)
            record = self._records.get(key)
            if key in readable and not (record and record.rows == _checksum_of_rows(rows)):
                self._changed.add(key)
            elif record and self._is_whole(key) and _has_new_labels(rows, record):
                self._relabelled.add(key)

    def _plan(self, keys: list[Key], removed: set[Key]) -> _Plan:
        judge = self._judges[keys[0].version]
        standard = self._standards[keys[0].version]
        chain = []
        foreign = []
        for key in keys:
            record = self._records.get(key)
            if key in self._changed or (record and record.standard.reference == standard.reference):
                chain.append(key)
            elif key in self._relabelled:
                foreign.append(key)

        lost = [key.period for key in removed if key.series == keys[0].series]
        outdated = [key for key in chain if self._is_outdated(key, standard)]
        if not _has_history(judge):
            return _Plan(outdated, 0, 0, foreign)
        since = min([*lost, *(key.period for key in outdated)], default=np.inf)
        first_changed = sum(key.period < since for key in chain)
        snapshots = self._archive.snapshots
        for key in keys:
            if key in snapshots and (key.period >= since or snapshots[key].standard != standard):
                del snapshots[key]
        if first_changed == len(chain):
            return _Plan(chain, first_changed, first_changed, foreign)

        relabelled = [position for position, key in enumerate(chain) if key in self._relabelled]
        if relabelled and relabelled[0]:
            self._archive.relabelled[keys[0].series] = chain[relabelled[0] - 1]
        start = max((i + 1 for i, key in enumerate(chain) if key in snapshots), default=0)
        return _Plan(chain, start, first_changed, foreign)

    def _is_outdated(self, key: Key, standard: Standard) -> bool:
        if key in self._changed or key in self._relabelled:
            return True
        return self._records[key].standard != standard and self._is_whole(key)

    def _follow(self, plan: _Plan) -> None:
        """Hands the history along the chain. A window whose rows have gone adds only to its age."""
        if plan.start == len(plan.chain):
            return
        version = plan.chain[0].version
        judge = self._judges[version]
        standard = self._standards[version]
        history = self._blank
        if plan.start:
            assert self._windows.schema
            schema = self._windows.schema.deciding(judge.request.threshold)
            history = self._archive.history(plan.chain[plan.start - 1], schema)

        pinned = self._archive.relabelled.get(plan.chain[0].series)
        for position, key in enumerate(plan.chain):
            is_kept = key == pinned or _keeps_history(position + 1, len(plan.chain))
            if not is_kept:
                self._archive.snapshots.pop(key, None)
            if position < plan.start:
                continue
            if self._can_be_judged(key):
                rows = WindowRows(self._windows, key)
                window, history = judge.step(history, rows)
                if position >= plan.first_changed:
                    self._record(rows, window, standard)
            else:
                history = history.after(None, None, np.nan)
            if is_kept and _has_history(judge):
                self._archive.keep(key, standard, history)

    def _record(self, rows: WindowRows, window: Window, standard: Standard) -> None:
        earlier = None if rows.key in self._changed else self._records[rows.key]
        if earlier and window.n_labels < earlier.window.n_labels:
            # Its labels are no longer given, and a report without them would say less.
            earlier.standard = standard
            return
        labels = _checksum(rows.labelled)
        told = earlier.told if earlier else None
        self._records[rows.key] = Record(window, standard, _checksum_of_rows(rows), labels, told)

    def _relabel(self, key: Key) -> None:
        record = self._records[key]
        rows = WindowRows(self._windows, key)
        record.window = self._judges[key.version].relabelled(record.window, rows)
        record.labels = _checksum(rows.labelled)

    def _close_old_windows(self) -> None:
        windows = self._windows
        oldest_open = sorted({key.period for key in self._keys})[-OPEN_PERIODS:][0]
        for key, n_rows in list(windows.rows.counts.items()):
            if key in self._records and (key.period < oldest_open or n_rows < windows.counts[key]):
                windows.close(key)

    def _window(self, key: Key) -> Window:
        n_rows = self._windows.counts[key]
        if key not in self._records:  # Its logs went before any run could judge it.
            return Window("", n_rows, None)
        record = self._records[key]
        window = replace(record.window, n_rows=n_rows)
        is_current = record.standard == self._standards.get(key.version)
        return replace(window, state=UNJUDGED, alerts=()) if is_current else window


def _has_history(judge: Judge) -> bool:
    reference = judge.request.reference
    return reference is not None and not reference.rows.n_views


def _keeps_history(count: int, n_windows: int) -> bool:
    """Returns whether the history after ``count`` of a series' windows is kept."""
    age = n_windows - count
    return any(not count % step and age < step * n for step, n in KEPT_HISTORIES.items())


def _has_new_labels(rows: WindowRows, record: Record) -> bool:
    """Fewer labels than before are the remains of a table whose old rows are being dropped."""
    if rows.labelled is None or len(rows.labelled) < record.window.n_labels:
        return False
    return _checksum(rows.labelled) != record.labels


def _checksum_of_rows(rows: WindowRows) -> int:
    return _checksum(rows.summary.sample) + rows.n_rows


def _checksum(rows: Rows | None) -> int:
    """It does not depend on the rows' order, which an export may not repeat."""
    if rows is None:
        return 0
    columns = [rows.scores.reshape(len(rows), -1), rows.constants, rows.features.cells, rows.mass]
    table = np.column_stack(columns if rows.y is None else [*columns, rows.y])
    return sum(map(zlib.crc32, np.ascontiguousarray(table, float)))
