"""A stream of batches, cut into windows, with a sample of each window's rows and of its labels."""

from collections import Counter
from collections.abc import Container
from dataclasses import replace

import numpy as np

from .._check.batches import By
from .._check.scores import Scores
from .._core.arrays import Array
from .._data.rows import Labels, Rows, widened
from .._data.schema import Schema
from .._summarise.summary import Summary
from .disk_cache import DiskCache
from .samplers import LabelSampler, Sampler, SketchSampler, laid_out, rows_of
from .split import Index, Key, Split, check_segment_count, check_window_count, n_segments


class Samples:
    """One sampler for each window.

    The latest batch is only noted, and a window's rows are copied from it when that window is asked
    for. So arrays in memory, which come as one batch, are never copied whole or written to disk.
    """

    def __init__(self, kind: type[Sampler], sample_size: int) -> None:
        self.kind = kind
        self.sample_size = sample_size
        self.counts = Counter[Key]()
        self._samplers = DiskCache()
        self._noted: dict[Key, tuple[Scores, Index, Array | None]] = {}
        self._uncoded: Key | None = None
        """The one window whose sampler may still refer to its batches."""

    def note(self, scores: Scores, windows: dict[Key, Index], y: Array | None = None) -> None:
        """Adds a batch. ``windows`` says which of its rows go to each."""
        self.take_in()
        for key, rows in windows.items():
            self._noted[key] = scores, rows, y
            self.counts[key] += count_of(rows, len(scores))

    def take_in(self) -> None:
        """Samples the latest batch now. While the batches are all of one window, its waiting rows
        stay in them, because most will never enter the sample. Any other batch is let go."""
        keys = list(self._noted)
        if not keys:
            return
        if self._uncoded not in (None, *keys) and self._uncoded in self._samplers:
            self._samplers[self._uncoded] = self._samplers[self._uncoded].coded()
        self._uncoded = None
        for key in keys:
            if self._samplers.is_on_disk(key):
                self._samplers.append(key, rows_of(*self._noted_rows(key)))
                del self._noted[key]
            elif len(keys) > 1:
                self.put(key, self[key].coded())
            else:
                self.put(key, self[key])
                self._uncoded = key

    def put(self, key: Key, sampler: Sampler) -> None:
        self._samplers[key] = sampler
        self._noted.pop(key, None)
        self.counts[key] = sampler.n_rows

    def drop(self, key: Key) -> None:
        self._samplers.drop(key)
        self._noted.pop(key, None)
        self.counts.pop(key, None)

    def __getitem__(self, key: Key) -> Sampler:
        if key not in self._noted:
            return self._samplers[key]
        scores, y = self._noted_rows(key)
        if key in self._samplers:
            return self._samplers[key].added(scores, y)
        return self.kind.empty(scores.schema, self.sample_size).added(scores, y)

    def _noted_rows(self, key: Key) -> tuple[Scores, Array | None]:
        scores, rows, y = self._noted[key]
        return scores.subset(rows), None if y is None else y[rows]


class Windows:
    """All that is kept of the batches. Without a ``split``, the rows are one window, `UNSPLIT`.

    A window is open while its rows are sampled. A checkpoint closes old ones, and those are then
    only counted.
    """

    def __init__(self, split: Split | None, sample_size: int) -> None:
        self.split = split or Split()
        self.schema: Schema | None = None
        self.counts = Counter[Key]()
        """The number of rows in each window that has any."""
        self.newest: dict[Key, int] = {}
        """The time of each window's latest row, in seconds, where there are times."""
        self.origins: dict[Key, str] = {}
        """The file that gave each window its first row, for a message."""
        self.rows = Samples(Sampler if split else SketchSampler, sample_size)
        self.labelled = Samples(LabelSampler, sample_size)
        """The rows that came with labels."""
        self.labelled_late = Samples(LabelSampler, sample_size)
        """The rows whose labels came apart from them. A checkpoint does not keep these."""

    @property
    def n_rows(self) -> int:
        return self.counts.total()

    def is_open(self, key: Key) -> bool:
        return key in self.rows.counts

    def close(self, key: Key) -> None:
        self.rows.drop(key)
        self.labelled.drop(key)

    def add(self, scores: Scores, by: By, labels: Labels | None, origin: str = "") -> None:
        """Adds the next batch, whose rows must have been checked."""
        if not len(scores):
            return
        self.schema = scores.schema
        scores = scores.at_times(by.times)
        windows = dict(self.split.cut(len(scores), self.n_rows, by))
        closed = {key for key in windows if key in self.counts and not self.is_open(key)}
        if not windows.keys() <= self.counts.keys():
            check_segment_count(n_segments([*self.counts, *windows]))
            check_window_count(len(self.rows.counts.keys() | windows.keys()))
        for key, rows in windows.items():
            self.counts[key] += count_of(rows, len(scores))
            self.origins.setdefault(key, origin)
            if scores.times is not None:
                newest = int(scores.times[rows].max())
                self.newest[key] = max(newest, self.newest.get(key, newest))
        self._sample(scores, labels, {key: windows[key] for key in windows if key not in closed})

    def reopen(self, keys: Container[Key], scores: Scores, by: By, labels: Labels | None) -> None:
        """Samples a batch that was counted earlier, for those closed windows."""
        windows = self.split.cut(len(scores), 0, by)
        wanted = {key: rows for key, rows in windows if key in keys}
        self._sample(scores.at_times(by.times), labels, wanted)

    def _sample(self, scores: Scores, labels: Labels | None, windows: dict[Key, Index]) -> None:
        self.rows.note(scores, windows)
        if labels is not None:
            self.labelled.note(scores, _with_labels(windows, labels), labels.y)

    def add_late_labels(self, scores: Scores, by: By, labels: Labels, n_before: int) -> None:
        """Labels a batch that was added earlier, after ``n_before`` other rows."""
        if labels.known.any():
            windows = dict(self.split.cut(len(scores), n_before, by))
            scores = scores.at_times(by.times)
            self.labelled_late.note(scores, _with_labels(windows, labels), labels.y)

    def take_in(self) -> None:
        for samples in self.rows, self.labelled, self.labelled_late:
            samples.take_in()

    def summary(self, key: Key) -> Summary:
        summary = self.rows[key].finished()
        return replace(summary, sample=laid_out(summary.sample, "F"))

    def labels(self, key: Key) -> Rows | None:
        """Returns a uniform sample of the window's labelled rows, if it has any."""
        for samples in self.labelled_late, self.labelled:
            if key in samples.counts:
                rows = laid_out(samples[key].finished().sample, "C")
                return replace(rows, y=widened(rows.labels))
        return None


def count_of(rows: Index, n_rows: int) -> int:
    return len(range(n_rows)[rows] if isinstance(rows, slice) else rows)


def _with_labels(windows: dict[Key, Index], labels: Labels) -> dict[Key, Index]:
    """Returns the labelled rows of each window that has any."""
    labelled: dict[Key, Index] = {}
    for key, rows in windows.items():
        known = np.flatnonzero(labels.known[rows])
        if len(known):
            labelled[key] = known + (rows.start or 0) if isinstance(rows, slice) else rows[known]
    return labelled
