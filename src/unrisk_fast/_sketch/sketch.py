"""The public sketch."""

import os
import threading
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .. import _storage
from .._arrays import Array, Seed, generator
from .._errors import InputError, check_between, check_choice, check_count
from .._estimation.pipeline import METHODS, Labelled, make_report, warn_unless_reliable
from .._estimation.reference import Reference, fit_reference
from .._estimation.report import Report
from .._scores.gate import Scores, check_kind, check_options, read_labelled, read_scores
from .._scores.rows import Rows
from .._scores.schema import MAX_CLASSES, Names, Schema, as_names, as_tuples, check_storable
from .._scores.summary import (
    MAX_TENSOR_CLASSES,
    SAMPLE_SIZE,
    FeatureMap,
    Moments,
    Summary,
    checked_moments,
)
from . import device
from .buffer import SMALL, QuickGate, as_batches, as_block

BUFFERED_UPDATES = 2048


@dataclass(frozen=True)
class Options:
    n_classes: int
    kind: str
    classes: Names | None
    loss: str
    sample_size: int
    moments: bool

    def __post_init__(self) -> None:
        check_count("n_classes", self.n_classes, 2)
        check_count("sample_size", self.sample_size)
        check_options(self.kind, self.loss)
        if self.n_classes > (MAX_TENSOR_CLASSES if self.moments else MAX_CLASSES):
            raise InputError(
                f"{self.n_classes} classes are too many: a k^3 tensor takes {MAX_TENSOR_CLASSES}, "
                f"and moments=False, which keeps only a sample of the rows, takes {MAX_CLASSES}"
            )
        if self.classes is not None and len(self.classes) != self.n_classes:
            raise InputError(f"classes has {len(self.classes)} names for {self.n_classes} classes")


class _State(NamedTuple):
    """Replaced in one assignment, so an interruption leaves either the old or the new."""

    summary: Summary
    gate: QuickGate
    buffer: list[Array]


class RiskSketch:
    """`estimate_risk` from one pass over any number of rows, in fixed memory.

    It holds the moments of all rows, from which the risk comes, and a uniform sample of
    ``sample_size`` of the rows themselves, from which the other figures and the verdict come.
    Many threads may use one sketch.

    ``pilot`` is a few typical rows, which centre and scale the features; pass it if one class's
    score has a large bias, and give every shard the same. ``moments=False`` keeps only the sample,
    and so takes more than 48 classes. The other arguments are `estimate_risk`'s.

    >>> sketch = RiskSketch(2, kind="logits")
    >>> sketch.update([[[0.3, -1.2]], [[1.1, -0.4]], [[0.2, 0.6]]])
    >>> (sketch + sketch).n_rows
    2
    """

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
    ) -> None:
        names = None if classes is None else as_names(classes, "classes")
        options = Options(n_classes, kind, names, loss, sample_size, bool(moments))
        options = replace(options, n_classes=int(n_classes), sample_size=int(sample_size))
        self._set_up(options, FeatureMap.standard(n_classes), None)
        if pilot is not None:
            rows = self._read(pilot, None, 0.0 if loss == "additive" else None).checked_rows()
            if not len(rows):
                raise InputError("pilot has no rows")
            self._features = FeatureMap.fitted(rows)

    def _set_up(self, options: Options, features: FeatureMap, summary: Summary | None) -> None:
        self._options, self._features = options, features
        self._state = _State(summary, QuickGate(summary.sample.schema), []) if summary else None
        self._locks: dict[int, threading.Lock] = {}

    @classmethod
    def _of(cls, options: Options, features: FeatureMap, summary: Summary | None) -> "RiskSketch":
        sketch = cls.__new__(cls)
        sketch._set_up(options, features, summary)
        return sketch

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickles go by the file format, so that they too open in later releases.
        return type(self)._from_parts, self._parts()

    @property
    def _lock(self) -> threading.Lock:
        """One for each process: a forked child must not wait for a thread that it lacks."""
        pid = os.getpid()
        return self._locks.get(pid) or self._locks.setdefault(pid, threading.Lock())

    @property
    def _schema(self) -> Schema | None:
        return self._state.summary.sample.schema if self._state else None

    @property
    def n_rows(self) -> int:
        with self._lock:
            state = self._state
            return state.summary.n_rows + sum(x.shape[1] for x in state.buffer) if state else 0

    def update(
        self, views: Any, *, model: Any = None, offset: Any = None, threads: int | None = None
    ) -> None:
        """Adds (rows, classes) scores: all of them or, on an error or Ctrl-C, none.

        The first rows fix the kind and the names. PyTorch and CuPy arrays on a GPU are summed
        there.
        """
        if self._state and offset is None and (block := self._state.gate(views, model)) is not None:
            return self._hold(block)
        if (
            model is None
            and offset is None
            and self._options.moments
            and device.all_on_device(views)
        ):
            head = self._read(device.each_view(views, lambda x: device.to_host(x[:1000])))
            if head.schema.kind != "votes" and len(head) and head.arrays[0].ndim == 2:
                batch = device.DeviceScores(views, head.schema)
                return self._add(batch, batch.moments(self._features))
        views = device.each_view(views, device.to_host)
        scores = self._read(views, device.to_host(model), device.to_host(offset))
        if self._state and offset is None and 0 < len(scores) <= SMALL:
            scores.check()
            return self._hold(as_block(scores))
        self._add_scores(scores, threads)

    def _read(self, views: Any, model: Any = None, offset: Any = None) -> Scores:
        options, like = self._options, self._schema
        scores = read_scores(
            views,
            kind=options.kind,
            classes=options.classes,
            loss=options.loss,
            model=model,
            offset=offset,
            like=like,
            n_classes=options.n_classes,
        )
        if not like and scores.schema.kind != "votes" and scores.arrays[0].shape == (2,):
            given = list(views.values()) if isinstance(views, dict) else views
            if isinstance(given, list | tuple) and np.ndim(given[0]) == 1:
                raise InputError("a view of shape (2,) may be one row or two; use (1, 2) or (2, 1)")
        if like and options.kind == "auto":
            check_kind(scores)
        return scores

    def _moments(self, scores: Scores, threads: int | None) -> Moments | None:
        if self._options.moments:
            return checked_moments(scores, self._features, threads)
        scores.check()
        return None

    def _add_scores(self, scores: Scores, threads: int | None = None) -> None:
        self._add(scores, self._moments(scores, threads))

    def _add(self, batch: Scores | device.DeviceScores, moments: Moments | None) -> None:
        if not (n := len(batch)):
            return
        with self._lock:
            state = self._state or _State(
                Summary.empty(batch.schema, self._features, self._options.moments),
                QuickGate(batch.schema),
                [],
            )
            state.summary.sample.schema.check_same(batch.schema, "the sketch and these rows")
            summary = state.summary.extended(n, moments, batch.take, n, self._options.sample_size)
            self._state = state._replace(summary=summary)

    def _hold(self, block: Array) -> None:
        with self._lock:
            assert self._state
            if len(self._state.buffer) >= BUFFERED_UPDATES:
                self._state = self._state._replace(summary=self._flushed(self._state), buffer=[])
            self._state.buffer.append(block)

    def _flushed(self, state: _State) -> Summary:
        summary, size = state.summary, self._options.sample_size
        for batch in as_batches(summary.sample.schema, state.buffer):
            n = len(batch)
            summary = summary.extended(n, self._moments(batch, 1), batch.take, n, size)
        return summary

    def _snapshot(self) -> Summary | None:
        with self._lock:
            state = self._state and self._state._replace(buffer=self._state.buffer.copy())
        summary = state and self._flushed(state)
        return summary if summary and summary.n_rows else None

    def merge(self, other: "RiskSketch") -> "RiskSketch":
        """A new sketch of both sketches' rows. Neither is changed."""
        if not isinstance(other, RiskSketch):
            raise InputError(f"a sketch merges with a sketch, not with {type(other).__name__}")
        for name in ("n_classes", "loss", "sample_size", "moments"):
            ours, theirs = getattr(self._options, name), getattr(other._options, name)
            if ours != theirs:
                raise InputError(f"the sketches differ in {name}: {ours!r} and {theirs!r}")
        if not all(map(np.array_equal, *(vars(x._features).values() for x in (self, other)))):
            raise InputError("the sketches differ in their features; give both the same pilot")
        left, right = self._snapshot(), other._snapshot()
        if left and right:
            left.sample.schema.check_same(right.sample.schema, "the sketches")
            left = left.merged(right, self._options.sample_size)
        return self._of((self if left else other)._options, self._features, left or right)

    def __add__(self, other: "RiskSketch") -> "RiskSketch":
        return self.merge(other) if isinstance(other, RiskSketch) else NotImplemented

    def __radd__(self, other: object) -> "RiskSketch":
        """For ``sum(sketches)``, which starts from 0."""
        if other != 0:
            return NotImplemented
        return self._of(self._options, self._features, self._snapshot())

    def estimate(
        self,
        reference: Reference | tuple[Any, ...] | None = None,
        level: float = 0.95,
        *,
        method: str = "auto",
        labelled: tuple[Any, ...] | None = None,
        random_labels: bool = True,
        rng: Seed = 0,
    ) -> Report:
        """A report on a snapshot of the rows so far; updates go on meanwhile.

        ``labelled`` is `estimate_risk`'s ``labels``, as the rows' own ``(views, y)``.
        """
        schema, few = self._schema, None
        if schema and labelled is not None:
            few = Labelled(*read_labelled(labelled, schema, "labelled"), random_labels)
        report = self._report(reference, level, method, few, rng)
        warn_unless_reliable(report.verdict, report.reasons)
        return report

    def _report(
        self,
        reference: Any,
        level: float,
        method: str = "auto",
        labelled: Labelled | None = None,
        rng: Seed = 0,
    ) -> Report:
        check_choice("method", method, METHODS)
        check_between("level", level, 0, 1)
        if (summary := self._snapshot()) is None:
            raise InputError("the sketch has no rows")
        fitted = fit_reference(reference, summary.sample.schema)
        return make_report(summary, method, fitted, labelled, level, generator(rng))

    def _parts(self) -> tuple[dict[str, Any], dict[str, Array]]:
        summary, features = self._snapshot(), self._features
        meta: dict[str, Any] = {"options": asdict(self._options)}
        arrays = {"centre": features.centre, "scale": features.scale}
        if summary:
            meta |= {"schema": asdict(summary.sample.schema), "n_rows": summary.n_rows}
            arrays |= {"scores": summary.sample.scores, "levels": summary.sample.levels}
        if summary and summary.moments:
            arrays |= {name: np.asarray(x) for name, x in vars(summary.moments).items()}
        return meta, arrays

    @classmethod
    def _from_parts(cls, meta: dict[str, Any], arrays: dict[str, Array]) -> "RiskSketch":
        options = Options(*(as_tuples(meta["options"][key]) for key in Options.__annotations__))
        k, features = options.n_classes, FeatureMap(arrays["centre"], arrays["scale"])
        shapes = {"centre": (3, k), "scale": (3,)}
        summary = None
        if "schema" in meta:
            sample, n_rows, moments = Rows.from_stored(meta["schema"], arrays), meta["n_rows"], None
            shapes["scores"] = (min(n_rows, options.sample_size), sample.scores.shape[1], k)
            if options.moments:
                shapes |= {"tensor": (k, k, k), "cross": (3, k, k)}
                moments = Moments(arrays["tensor"], arrays["cross"], float(arrays["partition"]))
            summary = Summary(int(n_rows), sample, moments, features)
        if any(arrays[name].shape != shape for name, shape in shapes.items()):
            raise ValueError("an array has the wrong shape")
        return cls._of(options, features, summary)

    def to_bytes(self) -> bytes:
        """The format of docs/formats.md. It holds the sampled rows' scores."""
        schema = self._schema
        check_storable(schema.views + schema.classes if schema else self._options.classes or ())
        return _storage.pack("sketch", *self._parts())

    @classmethod
    def from_bytes(cls, data: bytes) -> "RiskSketch":
        return _storage.unpack(data, "sketch", cls._from_parts)

    def save(self, path: _storage.FilePath) -> None:
        """Writes `to_bytes` atomically."""
        _storage.write_atomically(path, self.to_bytes())

    @classmethod
    def load(cls, path: _storage.FilePath) -> "RiskSketch":
        return _storage.load(path, "sketch", cls._from_parts)

    def __repr__(self) -> str:
        return f"RiskSketch({self._options.n_classes} classes, {self.n_rows:,} rows)"
