"""A stream of batches, cut into windows, with a sample of each window's rows and of its labels."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from .._check.batches import By
from .._check.scores import Scores
from .._core.arrays import Array
from .._data.rows import Labels, Rows, widened
from .._data.schema import Schema
from .._summarise.summary import Summary
from .disk_cache import DiskCache
from .samplers import LabelSampler, Sampler, SketchSampler, laid_out
from .split import Index, Split, check_window_count


class Samples:
    """One sampler for each window.

    The latest batch is only noted, and a window's rows are copied from it when that window is asked
    for. So arrays in memory, which come as one batch, are never copied whole or written to disk.
    """

    def __init__(self, kind: type[Sampler], sample_size: int) -> None:
        self.kind = kind
        self.sample_size = sample_size
        self.counts = Counter[Hashable]()
        self._samplers = DiskCache()
        self._noted: dict[Hashable, tuple[Scores, Index, Array | None]] = {}

    def note(self, scores: Scores, windows: dict[Hashable, Index], y: Array | None = None) -> None:
        """Adds a batch. ``windows`` says which of its rows go to each."""
        self.take_in()
        for key, rows in windows.items():
            self._noted[key] = scores, rows, y
            self.counts[key] += len(range(len(scores))[rows] if isinstance(rows, slice) else rows)

    def take_in(self) -> None:
        """Samples the latest batch now, and lets go of it."""
        for key in list(self._noted):
            self.put(key, self[key])

    def put(self, key: Hashable, sampler: Sampler) -> None:
        self._samplers[key] = sampler
        self._noted.pop(key, None)
        self.counts[key] = sampler.n_rows

    def __getitem__(self, key: Hashable) -> Sampler:
        if key not in self._noted:
            return self._samplers[key]
        scores, rows, y = self._noted[key]
        sampler = self._samplers.get(key) or self.kind.empty(scores.schema, self.sample_size)
        return sampler.added(scores.subset(rows), None if y is None else y[rows])


class Windows:
    """All that is kept of the batches. Without a ``split``, the rows are one window, keyed None."""

    def __init__(self, split: Split | None, sample_size: int) -> None:
        self.split = split or Split()
        self.schema: Schema | None = None
        self.rows = Samples(Sampler if split else SketchSampler, sample_size)
        self.labelled = Samples(LabelSampler, sample_size)
        """The rows that came with labels."""
        self.labelled_late = Samples(LabelSampler, sample_size)
        """The rows whose labels came apart from them. A checkpoint does not keep these."""

    @property
    def counts(self) -> Counter[Hashable]:
        """The number of rows in each window that has any."""
        return self.rows.counts

    @property
    def n_rows(self) -> int:
        return self.counts.total()

    def add(self, scores: Scores, by: By, labels: Labels | None) -> None:
        """Adds the next batch, whose rows must have been checked."""
        if not len(scores):
            return
        self.schema = scores.schema
        scores = scores.at_times(by.times)
        windows = dict(self.split.cut(len(scores), self.n_rows, by))
        check_window_count(len(self.counts.keys() | windows.keys()), self.split.most_windows)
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

    def summary(self, key: Hashable) -> Summary:
        summary = self.rows[key].finished()
        return replace(summary, sample=laid_out(summary.sample, "F"))

    def labels(self, key: Hashable) -> Rows | None:
        """Returns a uniform sample of the window's labelled rows, if it has any."""
        for samples in self.labelled_late, self.labelled:
            if key in samples.counts:
                rows = laid_out(samples[key].finished().sample, "C")
                return replace(rows, y=widened(rows.labels))
        return None


def _with_labels(windows: dict[Hashable, Index], labels: Labels) -> dict[Hashable, Index]:
    """Returns the labelled rows of each window that has any."""
    labelled: dict[Hashable, Index] = {}
    for key, rows in windows.items():
        known = np.flatnonzero(labels.known[rows])
        if len(known):
            labelled[key] = known + (rows.start or 0) if isinstance(rows, slice) else rows[known]
    return labelled
