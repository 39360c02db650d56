"""Labelled rows from before the shift."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from .. import _storage
from .._arrays import Array, generator
from .._errors import InputError
from .._scores.gate import read_labelled, read_labels, read_scores
from .._scores.labels import brief
from .._scores.rows import Rows
from .._scores.schema import Names, Schema, is_positional
from .._scores.summary import SAMPLE_SIZE
from .dependence import Dependence, within_classes
from .drift import DriftGauge
from .evidence import ACCURACY, scalar
from .features import MAX_DENSE_CLASSES
from .metrics import Estimate, interval
from .shifted import Calibration
from .unlabelled import fit_unlabelled
from .verdict import Finding, worst


class Reference:
    """A labelled validation set, fitted once, for use as ``reference=`` any number of times.

    It holds up to 50,000 of the rows, and so does its file.
    """

    def __init__(
        self,
        views: Any,
        y: Any,
        *,
        model: Any = None,
        kind: str = "auto",
        classes: Any = None,
        loss: str = "log",
    ) -> None:
        scores = read_scores(views, kind=kind, classes=classes, loss=loss, model=model)
        codes = read_labels(y, scores.schema.classes, len(scores), "y")
        self._fit = ReferenceFit(scores.checked_rows(), codes)

    @property
    def classes(self) -> Names:
        return self._fit.rows.schema.classes

    @property
    def dependence(self) -> Array:
        """(views, views): the views' correlation within a class."""
        n = self._fit.rows.n_views
        return self._fit.dependence.strength[:n, :n]

    def save(self, path: _storage.FilePath) -> None:
        """Atomically, in the format of docs/formats.md."""
        rows = self._fit.rows
        arrays = {"scores": rows.scores, "levels": rows.levels, "y": self._fit.y.astype(np.int64)}
        data = _storage.pack("reference", {"schema": rows.schema.to_json()}, arrays)
        _storage.write_atomically(path, data)

    @classmethod
    def load(cls, path: _storage.FilePath) -> "Reference":
        def build(meta: dict[str, Any], arrays: dict[str, Array]) -> Reference:
            rows, y = Rows.from_stored(meta["schema"], arrays), arrays["y"]
            if y.shape != (len(rows),) or y.max() >= len(rows.schema.classes):
                raise ValueError("the labels do not fit the rows")
            return reference_from(rows, y)

        return _storage.load(path, "reference", build)

    def __repr__(self) -> str:
        rows = self._fit.rows
        return f"Reference({len(rows):,} rows, {rows.n_views} views, {len(self.classes)} classes)"


def reference_from(rows: Rows, y: Array) -> Reference:
    reference = Reference.__new__(Reference)
    reference._fit = ReferenceFit(rows, y)
    return reference


class ReferenceFit:
    """Each part is fitted when it is first needed, and kept."""

    def __init__(self, rows: Rows, y: Array) -> None:
        if len(y) > SAMPLE_SIZE:
            kept = np.sort(generator(0).choice(len(y), SAMPLE_SIZE, replace=False))
            rows, y = rows.take(kept), y[kept]
        counts = np.bincount(y, minlength=len(rows.schema.classes))
        if missing := [name for name, count in zip(rows.schema.classes, counts) if count < 2]:
            raise InputError(
                f"the reference needs at least two rows of every class, but lacks {brief(missing)}"
            )
        self.rows, self.y = rows, y
        self._conformed = {rows.schema: self}

    @cached_property
    def gauge(self) -> DriftGauge:
        return DriftGauge(self.rows, self.y)

    @cached_property
    def calibration(self) -> Calibration:
        return Calibration(self.rows, self.y)

    @cached_property
    def dependence(self) -> Dependence:
        return within_classes(self.gauge.features(self.rows), self.y)

    @cached_property
    def objection(self) -> str | None:
        """Why the reference shows that the three-view estimate is not to be used, if it does."""
        rows = self.rows
        if self.dependence.pairs:
            u, v = pair = self.dependence.pairs[0]
            titles = " and ".join(rows.schema.sources[position][0] for position in pair)
            return (
                f"On the reference, {titles} depend on each other within a class "
                f"(correlation {self.dependence.strength[u, v]:.2f})."
            )
        if len(rows.schema.classes) > MAX_DENSE_CLASSES:
            return None
        fit = fit_unlabelled(rows, generator(0))
        value, error = scalar(fit.evidence, ACCURACY)
        true = rows.accuracy(self.y)
        if worst(fit.findings) != "unreliable" and abs(value - true) > 3 * error + 0.01:
            return f"On the reference, three views give an accuracy of {value:.3f}, not {true:.3f}."
        return None

    def accuracy(self, level: float) -> Estimate:
        value, n = self.rows.accuracy(self.y), len(self.y)
        return interval(value, np.sqrt(value * (1 - value) / n), level, 0, 1, n)

    def findings(self, verdict: str) -> list[Finding]:
        return [Finding(verdict, self.objection)] if self.objection else []

    def conformed(self, schema: Schema) -> "ReferenceFit":
        """The same rows with their views and classes in the order of ``schema``."""
        if schema not in self._conformed:
            own = self.rows.schema
            views, classes = _order(own.views, schema.views), _order(own.classes, schema.classes)
            if views is None and len(own.views) == len(schema.views):
                by_place = is_positional(own.views) or is_positional(schema.views)
                views = list(range(len(own.views))) if by_place else None
            renamed = replace(
                own,
                views=schema.views if views else own.views,
                classes=schema.classes if classes else own.classes,
            )
            renamed.check_same(schema, "the reference and the rows")
            assert views and classes
            sources = views + list(range(len(views), len(own.sources)))
            levels = self.rows.levels[:, [*sources, -1]] if own.loss != "log" else self.rows.levels
            rows = Rows(schema, self.rows.scores[:, sources][:, :, classes], levels)
            self._conformed[schema] = ReferenceFit(rows, np.argsort(classes)[self.y])
        return self._conformed[schema]


def _order(have: Names, want: Names) -> list[int] | None:
    return [have.index(name) for name in want] if set(have) == set(want) else None


def classes_of(reference: Any) -> Names | None:
    """The names that a fitted reference lends to rows that come without any."""
    named = isinstance(reference, Reference) and not is_positional(reference.classes)
    return reference.classes if named else None


def fit_reference(reference: Any, schema: Schema) -> ReferenceFit | None:
    if reference is None or isinstance(reference, ReferenceFit):
        return reference
    if isinstance(reference, Reference):
        return reference._fit.conformed(schema)
    return ReferenceFit(*read_labelled(reference, schema, "reference"))
