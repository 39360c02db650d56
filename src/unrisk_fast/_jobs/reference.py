"""Labelled rows from before the shift."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from .._check.gate import check_kind, read_scores
from .._check.labelled import read_labelled
from .._check.scores import Scores
from .._core.arrays import Array
from .._core.errors import InputError
from .._core.names import Names, is_positional
from .._data import storage
from .._data.pickling import Storable
from .._data.rows import Rows
from .._data.schema import Schema, check_storable
from .._fit.reference.fitted import ReferenceFit, kept_rows
from .._summarise.stored import Parts
from .._targets.known import schema_from_stored


class Reference(Storable):
    """A labelled validation set, fitted once, for use as ``reference=`` any number of times.

    The model must not have been trained on these rows. It holds up to 50,000 of them, with any
    features, and so does its file.

    Parameters
    ----------
    y
        The true class of each row.
    views, model, features, kind, classes, loss, weights, allow_missing
        As for `estimate_risk`.

    Examples
    --------
    >>> ur.Reference(y=y, model=scores, features=x)
    Reference(3,000 rows, 9 features, 3 classes)
    """

    __module__ = "unrisk_fast"
    _content = "reference"

    _model_columns: tuple[str, ...] = ()
    """Where the command line read the model's scores, so that later commands need not say."""

    def __init__(
        self,
        views: Any = None,
        y: Any = None,
        *,
        model: Any = None,
        features: Any = None,
        kind: str = "auto",
        classes: Any = None,
        loss: str = "log",
        weights: Any = None,
        allow_missing: bool = False,
    ) -> None:
        by_row = {"model": model, "weights": weights, "allow_missing": allow_missing}
        if y is None:
            raise InputError("a reference needs y, the true class of each row")
        scores = read_scores(
            views, kind=kind, classes=classes, loss=loss, features=features, **by_row
        )
        scores.check()
        labels, kept = scores.labels(y), kept_rows(scores.schema, len(scores))
        rows = replace(scores.take(np.arange(len(scores))[kept]), y=labels[kept])
        self._hold(rows, scores.allow_missing)

    @property
    def classes(self) -> Names:
        """In the order of the scores."""
        return self._fit.rows.schema.target.names

    @property
    def features(self) -> Names:
        """One model's input columns, which later rows must have."""
        return self._fit.rows.schema.features

    @property
    def dependence(self) -> Array:
        """Each pair of views' correlation within a class."""
        n = self._fit.rows.n_views
        return self._fit.dependence.strength[:n, :n] if n else np.zeros((0, 0))

    def save(self, path: storage.FilePath) -> None:
        """Writes it to ``path``, atomically."""
        schema = self._fit.rows.schema
        check_storable(schema.names)
        storage.write_atomically(path, storage.pack("reference", *self._to_stored()))

    @classmethod
    def load(cls, path: storage.FilePath) -> "Reference":
        """From the ``path`` that `save` wrote."""
        return storage.load(path, "reference", cls._from_stored)

    def _to_stored(self) -> Parts:
        rows = self._fit.rows
        meta: dict[str, Any] = {"schema": rows.schema.to_stored()}
        if self._allow_missing:
            meta["allow_missing"] = True
        if self._model_columns:
            meta["model_columns"] = self._model_columns
        return meta, rows.to_stored()

    @classmethod
    def _from_stored(cls, meta: dict[str, Any], arrays: dict[str, Array]) -> Self:
        rows = Rows.from_stored(schema_from_stored(meta["schema"]), arrays)
        if rows.y is None:
            raise ValueError("it has no labels")
        model_columns = [str(name) for name in meta.get("model_columns", ())]
        reference = cls.__new__(cls)
        reference._hold(rows, bool(meta.get("allow_missing")), model_columns)
        return reference

    def _hold(self, rows: Rows, allow_missing: bool, model_columns: Sequence[str] = ()) -> None:
        self._fit = ReferenceFit(rows)
        self._allow_missing = allow_missing
        self._model_columns = () if rows.n_views else tuple(model_columns)

    def __repr__(self) -> str:
        rows = self._fit.rows
        parts = (
            f"{rows.n_views} views" if rows.n_views else f"{len(rows.schema.features):,} features"
        )
        return f"Reference({len(rows):,} rows, {parts}, {len(self.classes)} classes)"


def reference_from(rows: Rows, allow_missing: bool, model_columns: Sequence[str] = ()) -> Reference:
    reference = Reference.__new__(Reference)
    reference._hold(rows, allow_missing, model_columns)
    return reference


def named_classes(reference: Any) -> Names | None:
    """The names that a fitted reference lends to rows that come without any."""
    named = isinstance(reference, Reference) and not is_positional(reference.classes)
    return reference.classes if named else None


def fit_reference(
    reference: Any, schema: Schema, allow_missing: bool = False
) -> ReferenceFit | None:
    if isinstance(reference, Reference):
        return reference._fit.conformed(schema)
    return (
        None if reference is None else ReferenceFit(read_labelled(reference, schema, allow_missing))
    )


def kind_of(reference: Any, kind: str) -> str:
    """One model's scores are of its reference's kind, which a few rows may not show."""
    is_one_model = isinstance(reference, Reference) and not reference._fit.rows.n_views
    return reference._fit.rows.schema.kind if is_one_model and kind == "auto" else kind


def read_like(reference: Any, views: Any, kind: str, classes: Any, **more: Any) -> Scores:
    """`read_scores`, with what the caller left open taken from the reference."""
    lent = kind if views is not None else kind_of(reference, kind)
    if classes is None and isinstance(reference, Reference):
        more["columns"] = reference._fit.rows.schema.columns
        classes = reference.classes if more["columns"] else named_classes(reference)
    scores = read_scores(views, kind=lent, classes=classes, **more)
    if lent != kind:
        check_kind(scores)
    return scores
