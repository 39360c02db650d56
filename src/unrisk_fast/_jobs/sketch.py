"""The public sketch."""

import os
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from .._check.features import with_features
from .._check.few_rows import QuickGate, as_block, as_scores
from .._check.gate import check_kind, read_scores
from .._check.labelled import read_labelled
from .._check.scores import Scores
from .._core.arrays import Array
from .._core.errors import InputError, spelling, warn_unless_reliable
from .._core.names import as_names
from .._core.numerics import Seed
from .._data import storage
from .._data.features import FeatureTable
from .._data.pickling import Storable
from .._data.schema import Schema, check_storable
from .._judge.choose import Request
from .._report.report import Report
from .._summarise import device
from .._summarise.stored import Parts, SketchOptions, from_parts, to_parts
from .._summarise.summary import SAMPLE_SIZE, Moments, Squashing, Summary, checked_moments
from ..kernels._backend import using_threads
from .estimate import report_on
from .reference import Reference, fit_reference

BUFFERED_CELLS = 1 << 17  # 1 MB of scores: each addition to the sample costs milliseconds
FIXED_OPTIONS = ("kind", "classes", "loss", "n_classes", "allow_missing")


class _State(NamedTuple):
    """Replaced in one assignment, so an interruption leaves either the old or the new."""

    summary: Summary
    gate: QuickGate
    buffer: bytearray
    legend: FeatureTable | None = None
    """The buffer's features without their rows."""

    def flushed(self) -> Summary:
        with using_threads(1):
            return self.summary.added(as_scores(self.summary.schema, self.buffer, self.legend))


class RiskSketch(Storable):
    """`estimate_risk` from one pass over any number of rows, in fixed memory.

    It holds a sample of the rows, which favours rare classes and keeps their weights, and for
    views the moments of all rows, which sharpen the risk. Many threads may use one sketch.

    Parameters
    ----------
    n_classes
        How many there are.
    kind, classes, loss, allow_missing
        As for `estimate_risk`.
    sample_size
        The rows that it keeps, on which the verdict and all figures but the risk rest.
    pilot
        A few typical rows, which centre and scale the scores. Pass it if one class's score has a
        large bias, and give every shard the same.
    moments
        False keeps only the sample, and so takes more than 48 classes.

    Examples
    --------
    >>> sketch = RiskSketch(2, kind="logits")
    >>> sketch.update([[[0.3, -1.2]], [[1.1, -0.4]], [[0.2, 0.6]]])
    >>> (sketch + sketch).n_rows
    2
    """

    __module__ = "unrisk_fast"
    _content = "sketch"

    def __init__(
        self,
        n_classes: int,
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
        options = SketchOptions(
            n_classes, kind, names, loss, sample_size, bool(moments), bool(allow_missing)
        )
        options = replace(options, n_classes=int(n_classes), sample_size=int(sample_size))
        self._begin(options, Squashing.standard(n_classes), None)
        if pilot is not None:
            rows = self._read(pilot, offset=0.0 if loss == "additive" else None).checked_rows()
            if not len(rows):
                raise InputError("pilot has no rows")
            self._squashing = Squashing.fitted(rows)

    def _begin(self, options: SketchOptions, squashing: Squashing, summary: Summary | None) -> None:
        self._options, self._squashing = options, squashing
        self._state = _State(summary, QuickGate(summary.schema), bytearray()) if summary else None
        self._locks: dict[int, threading.Lock] = {}

    @classmethod
    def _of(cls, options: SketchOptions, squashing: Squashing, summary: Summary | None) -> Self:
        sketch = cls.__new__(cls)
        sketch._begin(options, squashing, summary)
        return sketch

    @property
    def _lock(self) -> threading.Lock:
        """One for each process: a forked child must not wait for a thread that it lacks."""
        pid = os.getpid()
        return self._locks.get(pid) or self._locks.setdefault(pid, threading.Lock())

    @property
    def _schema(self) -> Schema | None:
        return self._state.summary.schema if self._state else None

    @property
    def n_rows(self) -> int:
        """All that were added."""
        with self._lock:
            state = self._state
            return (
                state.summary.n_rows + len(as_scores(state.summary.schema, state.buffer))
                if state
                else 0
            )

    def update(
        self,
        views: Any = None,
        *,
        model: Any = None,
        features: Any = None,
        offset: Any = None,
        weights: Any = None,
        threads: int | None = None,
    ) -> None:
        """Adds rows: all of them or, on an error or Ctrl-C, none.

        The first rows fix the kind and the names. PyTorch and CuPy arrays on a GPU are summed
        there.

        Parameters
        ----------
        views, model, features, offset, weights, threads
            As for `estimate_risk`.
        """
        plain = offset is None and weights is None and features is None
        if plain and self._state and (block := self._state.gate(views, model)) is not None:
            return self._hold(block)
        with using_threads(threads):
            if plain and model is None and (batch := self._on_device(views)):
                return self._add(batch, batch.moments)
            scores = self._read(views, model, offset, weights, features)
            if offset is weights is None and self._state and 0 < scores.n_cells <= BUFFERED_CELLS:
                scores.check()
                return self._hold(*as_block(scores))
            self._add(scores, partial(checked_moments, scores))

    def _on_device(self, views: Any) -> device.DeviceScores | None:
        options = self._options
        if not options.moments or options.allow_missing or not device.all_on_device(views):
            return None
        head = self._read(device.first_rows(views, 1000))
        usable = head.schema.kind != "votes" and len(head) and head.arrays[0].ndim == 2
        return device.DeviceScores(views, head.schema) if usable else None

    def _read(
        self,
        views: Any,
        model: Any = None,
        offset: Any = None,
        weights: Any = None,
        features: Any = None,
    ) -> Scores:
        options, like = self._options, self._schema
        fixed = {name: getattr(options, name) for name in FIXED_OPTIONS}
        scores = read_scores(
            views,
            model=model,
            offset=offset,
            weights=weights,
            features=features,
            like=like,
            **fixed,
        )
        if not like and scores.schema.kind != "votes" and scores.arrays[0].shape == (2,):
            given = list(views.values()) if isinstance(views, dict) else views
            if (
                isinstance(given, list | tuple)
                and np.ndim(given[0]) == 1
                and not hasattr(given[0], "iloc")
            ):
                raise InputError("a view of shape (2,) may be one row or two; use (1, 2) or (2, 1)")
        if like and options.kind == "auto":
            check_kind(scores)
        return scores

    def _empty(self, schema: Schema) -> Summary:
        options = self._options
        return Summary.empty(schema, self._squashing, options.sample_size, options.moments)

    def _add(
        self, batch: Scores | device.DeviceScores, sums: Callable[[Any], Moments | None]
    ) -> None:
        if not (n := len(batch)):
            return
        (self._state.summary if self._state else self._empty(batch.schema)).check_room(n)
        moments = sums(self._squashing if self._options.moments else None)
        with self._lock:
            state = self._state or _State(
                self._empty(batch.schema), QuickGate(batch.schema), bytearray()
            )
            state.summary.schema.check_same(batch.schema, "the sketch and these rows")
            self._state = state._replace(summary=state.summary.extended(n, moments, batch.take))

    def _hold(self, block: bytes, legend: FeatureTable | None = None) -> None:
        with self._lock:
            assert self._state
            if len(self._state.buffer) >= 8 * BUFFERED_CELLS:
                self._state = _State(self._state.flushed(), self._state.gate, bytearray())
            if legend:
                legend = FeatureTable.joined([self._state.legend or legend, legend])
                self._state = self._state._replace(legend=legend)
            self._state.buffer.extend(block)

    def _snapshot(self) -> Summary | None:
        with self._lock:
            state = self._state and self._state._replace(buffer=self._state.buffer.copy())
        summary = state and state.flushed()
        return summary if summary and summary.n_rows else None

    def merge(self, other: "RiskSketch") -> "RiskSketch":
        """A new sketch of this one's rows and the ``other``'s, as from ``+``. Neither is
        changed."""
        if not isinstance(other, RiskSketch):
            raise InputError(f"a sketch merges with a sketch, not with {type(other).__name__}")
        for name in ("n_classes", "loss", "sample_size", "moments"):
            ours, theirs = getattr(self._options, name), getattr(other._options, name)
            if ours != theirs:
                raise InputError(f"the sketches differ in {name}: {ours!r} and {theirs!r}")
        if not all(map(np.array_equal, *(vars(x._squashing).values() for x in (self, other)))):
            raise InputError("the sketches differ in their pilot; give both the same rows")
        left, right = self._snapshot(), other._snapshot()
        if left and right:
            if set(names := left.schema.features) == set(right.schema.features):
                right = replace(right, sample=with_features(right.sample, names, "the other"))
            left.schema.check_same(right.schema, "the sketches")
            left = left.merged(right)
        gaps = self._options.allow_missing or other._options.allow_missing
        options = replace((self if left else other)._options, allow_missing=gaps)
        return self._of(options, self._squashing, left or right)

    def __add__(self, other: "RiskSketch") -> "RiskSketch":
        return self.merge(other) if isinstance(other, RiskSketch) else NotImplemented

    def __radd__(self, other: object) -> "RiskSketch":
        """For ``sum(sketches)``, which starts from 0."""
        if other != 0:
            return NotImplemented
        return self._of(self._options, self._squashing, self._snapshot())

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
        """A report on a snapshot of the rows so far; updates go on meanwhile.

        Parameters
        ----------
        labelled
            `estimate_risk`'s ``labels``, as the rows' own ``(views, y)``.
        reference, level, method, random_labels, threshold, rng
            As for `estimate_risk`.
        """
        request = Request(
            method, level, remedies=("reference", "labels", "pilot", "sample_size", "features")
        )
        summary = self._summary()
        like = summary.schema, self._options.allow_missing
        few = None if labelled is None else read_labelled(labelled, *like, "labelled")
        fitted = fit_reference(reference, *like)
        request = replace(
            request,
            reference=fitted,
            labelled=few,
            random_labels=random_labels,
            threshold=threshold,
        )
        with spelling({"labels": "labelled="}):
            report = report_on(summary, request, rng)
        warn_unless_reliable(report.verdict, report.reasons)
        return report

    def _summary(self) -> Summary:
        if (summary := self._snapshot()) is None:
            raise InputError("the sketch has no rows")
        return summary

    def _to_stored(self) -> Parts:
        return to_parts(self._options, self._squashing, self._snapshot())

    @classmethod
    def _from_stored(cls, meta: dict[str, Any], arrays: dict[str, Array]) -> Self:
        return cls._of(*from_parts(meta, arrays))

    def to_bytes(self) -> bytes:
        """The format of docs/formats.md. It holds the sampled rows' scores."""
        schema = self._schema
        check_storable(schema.names if schema else self._options.classes or ())
        return storage.pack("sketch", *self._to_stored())

    @classmethod
    def from_bytes(cls, data: bytes) -> "RiskSketch":
        """From the ``data`` that `to_bytes` gave."""
        return storage.unpack(data, "sketch", cls._from_stored)

    def save(self, path: storage.FilePath) -> None:
        """Writes `to_bytes` to ``path``, atomically."""
        storage.write_atomically(path, self.to_bytes())

    @classmethod
    def load(cls, path: storage.FilePath) -> "RiskSketch":
        """From the ``path`` that `save` wrote."""
        return storage.load(path, "sketch", cls._from_stored)

    def __repr__(self) -> str:
        return f"RiskSketch({self._options.n_classes} classes, {self.n_rows:,} rows)"
