"""Labelled rows from before the shift."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from .._check.decisions import check_threshold
from .._check.gate import check_kind, read_scores, read_times
from .._check.labelled import read_labelled
from .._check.scores import Scores
from .._core.arrays import Array
from .._core.errors import InputError, option
from .._core.names import LentNames, Names, brief, is_positional
from .._core.series import collected
from .._data import storage
from .._data.pickling import Storable
from .._data.rows import Rows
from .._data.schema import VALUES, Schema, check_storable
from .._fit.reference.fitted import ReferenceFit, kept_rows
from .._read.headers import class_orders
from .._summarise.summary import Summary
from .._targets.classes.scores import classes_of
from .._targets.known import schema_from_stored


class Reference(Storable):
    """A labelled validation set, fitted once, for use as ``reference=`` any number of times.

    The model must not have been trained on these rows. It holds up to 50,000 of them, with any
    features, and so does its file.

    Parameters
    ----------
    y
        The true class or value of each row. With ``kind="auto"``, these show which the model
        predicts; whole numbers that could be either are refused.
    times, date_order
        When each row was predicted, in any form that `monitor` takes. Without times, the rows are
        taken to be in their order.
    threshold
        For two classes: the probability from which the model predicts the second. It then holds for
        every job that is given this reference and no threshold of its own.
    views, model, features, kind, classes, loss, weights, groups, allow_missing
        As for `estimate_risk`.

    Examples
    --------
    >>> ur.Reference(y=y, model=scores, features=x)
    Reference(3,000 rows, 9 features, 3 classes)
    """

    __module__ = "unrisk_fast"
    _content = "reference"

    _model_columns: tuple[str, ...]
    """The columns from which the command line read the scores, so that later commands need not
    name them."""
    _threshold: float | None = None
    _decision_column: str | None = None
    """The column whose decisions showed the threshold, unless the user gave that."""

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
        times: Any = None,
        groups: Any = None,
        threshold: float | None = None,
        allow_missing: bool = False,
        date_order: str | None = None,
    ) -> None:
        if y is None:
            raise InputError("a reference needs y, the true class or value of each row")
        y = collected(y, "y")
        scores = read_scores(
            views,
            model=model,
            features=features,
            kind=kind,
            classes=classes,
            loss=loss,
            weights=weights,
            groups=groups,
            allow_missing=allow_missing,
            y=y,
        )
        scores.check()
        if times is not None:
            scores = scores.at_times(read_times(times, scores, date_order))
        labels = scores.labels(y)
        kept = np.arange(len(scores))[kept_rows(scores.schema, len(scores))]
        self._hold(replace(scores.take(kept), y=labels[kept]), scores.allow_missing)
        self._decide_at(threshold)

    @property
    def _schema(self) -> Schema:
        return self._fit.rows.schema

    @property
    def classes(self) -> Names:
        """The classes' names, in the order of the scores. A regression has none."""
        return self._schema.target.names

    @property
    def features(self) -> Names:
        """The names of one model's input columns, which later rows must have too."""
        return self._schema.features

    @property
    def threshold(self) -> float | None:
        """The probability from which the second class is predicted, unless the likelier one is."""
        return self._threshold

    @property
    def dependence(self) -> Array:
        """The correlation of each pair of views within a class, as (views, views)."""
        n_views = len(self._schema.views)
        if not n_views:
            return np.zeros((0, 0))
        return self._fit.dependence.strength[:n_views, :n_views]

    def save(self, path: storage.FilePath) -> None:
        """Writes it to ``path``, atomically."""
        check_storable(self._schema.names)
        storage.write_atomically(path, storage.pack(self._content, *self._to_stored()))

    @classmethod
    def load(cls, path: storage.FilePath) -> "Reference":
        """Reads the file that `save` wrote to ``path``."""
        return storage.load(path, cls._content, cls._from_stored)

    def _to_stored(self) -> storage.Parts:
        rows = self._fit.rows
        meta: dict[str, Any] = {"schema": rows.schema.to_stored()}
        if self._allow_missing:
            meta["allow_missing"] = True
        if self._model_columns:
            meta["model_columns"] = self._model_columns
        if self._threshold is not None:
            meta["threshold"] = self._threshold
        if self._decision_column:
            meta["decision_column"] = self._decision_column
        return meta, rows.to_stored()

    @classmethod
    def _from_stored(cls, meta: dict[str, Any], arrays: dict[str, Array]) -> Self:
        rows = Rows.from_stored(schema_from_stored(meta["schema"]), arrays)
        if rows.y is None:
            raise ValueError("it has no labels")
        model_columns = [str(name) for name in meta.get("model_columns", ())]
        reference = cls.__new__(cls)
        reference._hold(rows, bool(meta.get("allow_missing")), model_columns)
        if "threshold" in meta:
            check_threshold(meta["threshold"], rows.schema)
            reference._threshold = float(meta["threshold"])
        if "decision_column" in meta:
            reference._decision_column = str(meta["decision_column"])
        return reference

    def _hold(self, rows: Rows, allow_missing: bool, model_columns: Sequence[str] = ()) -> None:
        self._fit = ReferenceFit(replace(rows, features=rows.features.as_reference()))
        self._allow_missing = allow_missing
        self._model_columns = () if rows.n_views else tuple(model_columns)

    def _decide_at(self, threshold: float | None, column: str | None = None) -> None:
        """Sets the threshold of a new reference, and checks that its scores mean what it says."""
        if threshold is not None:
            check_threshold(threshold, self._schema)
            self._threshold = float(threshold)
        self._decision_column = column
        rows = self._fit.rows.deciding(threshold)
        if not rows.n_views:
            rows.schema.target.check_meaning(rows)

    def __repr__(self) -> str:
        rows = self._fit.rows
        inputs = f"{rows.n_views} views" if rows.n_views else f"{len(self.features):,} features"
        outcomes = f"{len(self.classes)} classes" if self.classes else rows.schema.kind
        return f"Reference({len(rows):,} rows, {inputs}, {outcomes})"


def reference_from(rows: Rows, allow_missing: bool, model_columns: Sequence[str] = ()) -> Reference:
    """Returns the reference of labelled rows that have passed the gate already."""
    reference = Reference.__new__(Reference)
    reference._hold(rows, allow_missing, model_columns)
    return reference


def named_classes(reference: Any) -> Names | None:
    """Returns the names that a `Reference` lends to rows that come without any."""
    if isinstance(reference, Reference) and not is_positional(reference.classes):
        return LentNames(reference.classes)
    return None


def threshold_of(reference: Any, schema: Schema, given: float | None = None) -> float | None:
    """Returns the threshold that a job was ``given``, or else any that its reference has."""
    if given is not None or not isinstance(reference, Reference) or reference.threshold is None:
        return given
    is_reversed = schema.target.names == reference.classes[::-1]
    return 1 - reference.threshold if is_reversed else reference.threshold


def check_same_target(reference: Reference, kind: str) -> None:
    """Refuses a classifier's reference for predicted values, and the other way round."""
    own = reference._schema.kind
    if kind != "auto" and (kind == VALUES) != (own == VALUES):
        model = "a regression" if own == VALUES else "a classifier"
        raise InputError(
            f"the reference is that of {model}, with {own}, but these rows hold {kind}; "
            "make a reference from this model's own predictions"
        )


def fit_reference(
    reference: Any, schema: Schema, allow_missing: bool = False
) -> ReferenceFit | None:
    """Turns each form of the argument ``reference=`` into a fit for rows of this schema."""
    if reference is None:
        return None
    if isinstance(reference, Reference):
        check_same_target(reference, schema.kind)
        return reference._fit.conformed(schema)
    return reference_from(read_labelled(reference, schema, allow_missing), allow_missing)._fit


def named_like(reference: Any, summary: Summary, are_classes_listed: bool) -> Summary:
    """Gives a sketch's classes the names of the reference's, as `read_like` does for new rows."""
    if not isinstance(reference, Reference) or are_classes_listed:
        return summary
    schema = summary.schema
    own = schema.target.names
    theirs = reference.classes
    if len(own) != len(theirs) or any(kind == "votes" for _, kind in schema.sources):
        return summary
    if set(own) == set(theirs):
        if is_positional(own) and own != theirs:
            raise InputError(
                f"the reference's classes are {brief(theirs)}, and the sketch's {brief(own)} may "
                f"only number its columns; make the sketch with {option('classes')}"
            )
        return summary
    order = list(own)
    if not is_positional(own):
        earlier = reference._schema.columns
        is_header = all(isinstance(name, str) for name in own)
        if not is_header or (is_positional(theirs) and not earlier):
            return summary
        order = class_orders({"the sketch": order}, theirs, False, earlier)[0]["the sketch"]
    names = tuple(theirs[order.index(name)] for name in own)
    schema = replace(schema, target=replace(classes_of(schema), names=names), columns=())
    return replace(summary, sample=replace(summary.sample, schema=schema))


def read_like(reference: Any, views: Any, kind: str, classes: Any, **options: Any) -> Scores:
    """Calls `read_scores`, and takes what the caller left open from the reference."""
    if not isinstance(reference, Reference):
        return read_scores(views, kind=kind, classes=classes, **options)
    check_same_target(reference, kind)
    schema = reference._schema
    if classes is None:
        options["columns"] = schema.columns
        classes = LentNames(reference.classes) if schema.columns else named_classes(reference)
    if kind != "auto" or (views is not None and schema.kind != VALUES) or schema.views:
        return read_scores(views, kind=kind, classes=classes, **options)
    # One model's scores are of its reference's kind, which a few rows may not show.
    scores = read_scores(views, kind=schema.kind, classes=classes, **options)
    check_kind(scores)
    return scores
