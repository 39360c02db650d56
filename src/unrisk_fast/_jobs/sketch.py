"""A summary that takes rows in batches, from many threads, and merges with others."""

import os
import threading
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._check.features import with_features
from .._check.few_rows import Block, Buffer, QuickGate
from .._check.gate import check_kind, read_scores
from .._check.labelled import read_labelled
from .._check.scores import Scores
from .._core.arrays import Array
from .._core.errors import InputError, spelling, warn_unless_reliable
from .._core.names import as_names
from .._core.numerics import Seed
from .._data import storage
from .._data.pickling import Storable
from .._data.schema import VALUES, Schema, check_storable
from .._judge.choose import Request
from .._report.report import Report
from .._summarise import device
from .._summarise.moments import Moments, Squashing
from .._summarise.stored import SketchOptions, from_parts, to_parts
from .._summarise.summary import SAMPLE_SIZE, Summary
from ..kernels._backend import using_threads
from .estimate import report_on
from .reference import Reference, fit_reference, named_like, threshold_of

# Each addition to the sample costs milliseconds, so small updates wait in a buffer of 1 MB.
BUFFER_CELLS = 1 << 17
DEVICE_HEAD_ROWS = 1000  # So many rows of a batch on a GPU are moved to the host to show its kind.
# Two sketches merge only if they agree in these options.
SHARED_OPTIONS = ("n_classes", "loss", "sample_size", "moments")
# A report on a sketch may advise the user to change these arguments.
REMEDIES = ("reference", "labels", "pilot", "sample_size", "features")


class _State(NamedTuple):
    """It is replaced in one assignment, so an interruption leaves either the old or the new."""

    summary: Summary
    gate: QuickGate
    buffer: Buffer
    """Rows that were checked, and are not yet in the summary."""

    @classmethod
    def of(cls, summary: Summary) -> "_State":
        return cls(summary, QuickGate(summary.schema), Buffer(summary.schema))

    def check_groups(self, has_groups: bool) -> None:
        """Refuses new rows that differ in that from those so far."""
        sample = self.summary.sample
        if has_groups != (sample.groups is not None) and (len(sample) or len(self.buffer)):
            raise InputError("groups must come with all of a sketch's rows, or with none")

    def flushed(self) -> Summary:
        with using_threads(1):
            return self.summary.added(self.buffer.scores())


class RiskSketch(Storable):
    """Gives what `estimate_risk` does from one pass over any number of rows, in fixed memory.

    It holds a sample of the rows, in which rare classes have priority and keep their weights. For
    views it also holds the moments of all the rows, which sharpen the risk. Many threads may use
    one sketch.

    Parameters
    ----------
    n_classes
        The number of classes. Leave it out with ``kind="values"``.
    kind, classes, loss, allow_missing
        As for `estimate_risk`.
    sample_size
        How many rows it keeps. The verdict, and every figure but the risk, rest on those.
    pilot
        A few typical rows, which centre and scale the scores. Pass it if one class's score has a
        large bias, and give every shard the same.
    moments
        With False it keeps only the sample, and can then take more than 48 classes.

    Examples
    --------
    >>> sketch = RiskSketch(2, kind="logits")
    >>> sketch.update([[[0.3, -1.2]], [[1.1, -0.4]], [[0.2, 0.6]]])
    >>> (sketch + sketch).n_rows
    2
    """

    __module__ = "unrisk_fast"
    _content = "sketch"

    _fitted_squashing: Squashing | None
    """It is None unless a pilot was given."""

    def __init__(
        self,
        n_classes: int | None = None,
        *,
        kind: str = "auto",
        classes: Any = None,
        loss: str = "log",
        sample_size: int = SAMPLE_SIZE,
        pilot: Any = None,
        moments: bool = True,
        allow_missing: bool = False,
    ) -> None:
        names = None if classes is None else as_names(classes, "classes")
        width: Any = 1 if n_classes is None else n_classes
        options = SketchOptions(
            width, kind, names, loss, sample_size, bool(moments), bool(allow_missing)
        )
        # The counts are now known to be whole, but may be NumPy's, which a file cannot hold.
        options = replace(options, n_classes=int(width), sample_size=int(sample_size))
        self._begin(options, None, None)
        if pilot is not None:
            rows = self._read(pilot, offset=0.0 if loss == "additive" else None).checked_rows()
            if not len(rows):
                raise InputError("pilot has no rows")
            self._fitted_squashing = Squashing.fitted(rows)

    def _begin(
        self, options: SketchOptions, fitted_squashing: Squashing | None, summary: Summary | None
    ) -> None:
        self._options = options
        self._fitted_squashing = fitted_squashing
        self._state = _State.of(summary) if summary else None
        self._locks: dict[int, threading.Lock] = {}

    @classmethod
    def _of(
        cls, options: SketchOptions, fitted_squashing: Squashing | None, summary: Summary | None
    ) -> Self:
        sketch = cls.__new__(cls)
        sketch._begin(options, fitted_squashing, summary)
        return sketch

    def _holding(self, summary: Summary | None, **changes: Any) -> Self:
        """Returns a sketch of that summary with this one's options, apart from the ``changes``."""
        return self._of(replace(self._options, **changes), self._fitted_squashing, summary)

    def _empty_summary(self, schema: Schema) -> Summary:
        options = self._options
        return Summary.empty(schema, self._fitted_squashing, options.sample_size, options.moments)

    @property
    def _lock(self) -> threading.Lock:
        """Each process has its own, or a forked child would wait for a thread that it lacks."""
        pid = os.getpid()
        return self._locks.get(pid) or self._locks.setdefault(pid, threading.Lock())

    @property
    def _schema(self) -> Schema | None:
        return self._state.summary.schema if self._state else None

    @property
    def n_rows(self) -> int:
        """The number of rows that were added."""
        with self._lock:
            state = self._state
            return state.summary.n_rows + len(state.buffer) if state else 0

    def update(
        self,
        views: Any = None,
        *,
        model: Any = None,
        features: Any = None,
        offset: Any = None,
        weights: Any = None,
        groups: Any = None,
        threads: int | None = None,
    ) -> None:
        """Adds all of these rows or, on an error or Ctrl-C, none of them.

        The first rows fix the kind, the names, and whether there are groups. PyTorch and CuPy
        arrays on a GPU are summed there.

        Parameters
        ----------
        views, model, features, offset, weights, groups, threads
            As for `estimate_risk`.
        """
        fits_buffer = offset is None and weights is None and groups is None
        if fits_buffer and self._state:
            block = self._state.gate(views, model, features)
            if block is not None:
                return self._add_to_buffer(block)
        with using_threads(threads):
            has_only_views = fits_buffer and model is None and features is None
            on_device = self._on_device(views) if has_only_views else None
            if on_device:
                return self._add_to_summary(on_device)
            scores = self._read(views, model, offset, weights, features, groups)
            if fits_buffer and self._state is not None and 0 < scores.n_cells <= BUFFER_CELLS:
                scores.check()
                return self._add_to_buffer(Block.of(scores))
            self._add_to_summary(scores)

    def _on_device(self, views: Any) -> device.DeviceScores | None:
        """Returns the batch if it can be summed on its GPU, or None if it must go by the host."""
        options = self._options
        if not options.moments or options.allow_missing or not device.all_on_device(views):
            return None
        head = self._read(device.first_rows(views, DEVICE_HEAD_ROWS))
        if head.schema.kind == "votes" or not len(head) or head.arrays[0].ndim != 2:
            return None
        return device.DeviceScores(views, head.schema)

    def _read(
        self,
        views: Any,
        model: Any = None,
        offset: Any = None,
        weights: Any = None,
        features: Any = None,
        groups: Any = None,
    ) -> Scores:
        options = self._options
        schema = self._schema
        scores = read_scores(
            views,
            model=model,
            offset=offset,
            weights=weights,
            features=features,
            groups=groups,
            like=schema,
            kind=options.kind,
            classes=options.classes,
            loss=options.loss,
            n_classes=options.n_classes,
            allow_missing=options.allow_missing,
        )
        if schema is None:
            _check_unambiguous(views, scores)
        elif options.kind == "auto":
            check_kind(scores)
        return scores

    def _add_to_summary(self, batch: Scores | device.DeviceScores) -> None:
        if not len(batch):
            return
        # The batch is checked and summed without the lock, so other threads go on meanwhile.
        before = self._state.summary if self._state else self._empty_summary(batch.schema)
        moments: Moments | None
        if isinstance(batch, device.DeviceScores):
            before.check_room(len(batch))
            moments = batch.checked_moments(before.squashing)
        else:
            moments = before.checked(batch)
        with self._lock:
            state = self._state or _State.of(before)
            state.summary.schema.check_same(batch.schema, "the sketch and these rows")
            state.check_groups(isinstance(batch, Scores) and batch.groups is not None)
            summary = state.summary.extended(batch, moments)
            self._state = state._replace(summary=summary)

    def _add_to_buffer(self, block: Block) -> None:
        with self._lock:
            assert self._state
            self._state.check_groups(False)
            if self._state.buffer.n_cells >= BUFFER_CELLS:
                self._state = _State.of(self._state.flushed())
            self._state.buffer.add(block)

    def _snapshot(self) -> Summary | None:
        """Returns the summary of all the rows so far, or None if there are none."""
        with self._lock:
            if self._state is None:
                return None
            state = self._state._replace(buffer=self._state.buffer.copy())
        summary = state.flushed()
        return summary if summary.n_rows else None

    def merge(self, other: "RiskSketch") -> "RiskSketch":
        """Returns a new sketch of this one's rows and the ``other``'s, as ``+`` does."""
        self._check_mergeable(other)
        allow_missing = self._options.allow_missing or other._options.allow_missing
        left = self._snapshot()
        right = other._snapshot()
        if left is None:
            return other._holding(right, allow_missing=allow_missing)
        if right is None:
            return self._holding(left, allow_missing=allow_missing)
        features = left.schema.features
        if set(features) == set(right.schema.features):
            right = replace(right, sample=with_features(right.sample, features, "the other"))
        left.schema.check_same(right.schema, "the sketches")
        if (left.sample.groups is None) != (right.sample.groups is None):
            raise InputError("only one of the sketches has groups; give them to both, or neither")
        return self._holding(left.merged(right), allow_missing=allow_missing)

    def _check_mergeable(self, other: object) -> None:
        if not isinstance(other, RiskSketch):
            raise InputError(f"a sketch merges with a sketch, not with {type(other).__name__}")
        if (self._options.kind == VALUES) != (other._options.kind == VALUES):
            raise InputError("one sketch holds a regression's values, and the other a classifier's")
        for name in SHARED_OPTIONS:
            ours = getattr(self._options, name)
            theirs = getattr(other._options, name)
            if ours != theirs:
                raise InputError(f"the sketches differ in {name}: {ours!r} and {theirs!r}")
        standard = Squashing.standard(self._options.n_classes)
        if not (self._fitted_squashing or standard).equals(other._fitted_squashing or standard):
            raise InputError("the sketches differ in their pilot; give both the same rows")

    def __add__(self, other: "RiskSketch") -> "RiskSketch":
        return self.merge(other) if isinstance(other, RiskSketch) else NotImplemented

    def __radd__(self, other: object) -> "RiskSketch":
        """Lets ``sum(sketches)`` work, which starts from 0."""
        if other != 0:
            return NotImplemented
        return self._holding(self._snapshot())

    def estimate(
        self,
        reference: Reference | tuple[Any, ...] | None = None,
        level: float = 0.95,
        *,
        method: str = "auto",
        labelled: tuple[Any, ...] | None = None,
        random_labels: bool = True,
        threshold: float | None = None,
        rng: Seed = 0,
    ) -> Report:
        """Returns a report on a snapshot of the rows so far. Updates may go on meanwhile.

        Parameters
        ----------
        labelled
            Some labelled rows, as ``(views, y)``, which may go on with the model's scores, its
            features, and groups. They serve as `estimate_risk`'s ``labels`` do.
        reference, level, method, random_labels, threshold, rng
            As for `estimate_risk`.
        """
        request = Request(
            method, level, random_labels=random_labels, threshold=threshold, remedies=REMEDIES
        )
        summary = self._summary_for(reference)
        allow_missing = self._options.allow_missing
        if labelled is not None:
            rows = read_labelled(labelled, summary.schema, allow_missing, "labelled")
            request = replace(request, labelled=rows)
        fitted = fit_reference(reference, summary.schema, allow_missing)
        threshold = threshold_of(reference, summary.schema, threshold)
        request = replace(request, reference=fitted, threshold=threshold)
        with spelling({"labels": "labelled="}):
            report = report_on(summary, request, rng)
        warn_unless_reliable(report.verdict, report.reasons)
        return report

    def _summary(self) -> Summary:
        summary = self._snapshot()
        if summary is None:
            raise InputError("the sketch has no rows")
        return summary

    def _summary_for(self, reference: Any) -> Summary:
        return named_like(reference, self._summary(), self._options.classes is not None)

    def _to_stored(self) -> storage.Parts:
        return to_parts(self._options, self._fitted_squashing, self._snapshot())

    @classmethod
    def _from_stored(cls, meta: dict[str, Any], arrays: dict[str, Array]) -> Self:
        return cls._of(*from_parts(meta, arrays))

    def to_bytes(self) -> bytes:
        """Returns it in the format of docs/formats.md, which holds the sampled rows' scores."""
        schema = self._schema
        check_storable(schema.names if schema else self._options.classes or ())
        return storage.pack(self._content, *self._to_stored())

    @classmethod
    def from_bytes(cls, data: bytes) -> "RiskSketch":
        """Reads the ``data`` that `to_bytes` gave."""
        return storage.unpack(data, cls._content, cls._from_stored)

    def save(self, path: storage.FilePath) -> None:
        """Writes `to_bytes` to ``path``, atomically."""
        storage.write_atomically(path, self.to_bytes())

    @classmethod
    def load(cls, path: storage.FilePath) -> "RiskSketch":
        """Reads the file that `save` wrote to ``path``."""
        return storage.load(path, cls._content, cls._from_stored)

    def __repr__(self) -> str:
        options = self._options
        outcomes = VALUES if options.kind == VALUES else f"{options.n_classes} classes"
        return f"RiskSketch({outcomes}, {self.n_rows:,} rows)"


def _check_unambiguous(views: Any, scores: Scores) -> None:
    """Two numbers in the first update may be one row of two classes, or two rows of one score."""
    if scores.schema.kind == "votes" or scores.arrays[0].shape != (2,):
        return
    given = list(views.values()) if isinstance(views, dict) else views
    if not isinstance(given, list | tuple):
        return
    is_series = hasattr(given[0], "iloc")  # The entries of a pandas Series are plainly rows.
    if np.ndim(given[0]) == 1 and not is_series:
        raise InputError("a view of shape (2,) may be one row or two; use (1, 2) or (2, 1)")
