"""Labelled rows from before the shift."""

from typing import Any

from .._check.labelled import read_labelled
from .._check.rows import Rows
from .._check.scores import read_scores
from .._core import storage
from .._core.arrays import Array
from .._core.names import Names, is_positional
from .._core.schema import Schema, check_storable
from .._fit.shift.reference import ReferenceFit
from .._summarise.stored import Parts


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
        self._fit = ReferenceFit(scores.labelled(y))

    @property
    def classes(self) -> Names:
        return self._fit.rows.schema.classes

    @property
    def dependence(self) -> Array:
        """(views, views): the views' correlation within a class."""
        n = self._fit.rows.n_views
        return self._fit.dependence.strength[:n, :n]

    def save(self, path: storage.FilePath) -> None:
        """Atomically, in the format of docs/formats.md."""
        schema = self._fit.rows.schema
        check_storable(schema.views + schema.classes)
        storage.write_atomically(path, storage.pack("reference", *self.__getstate__()))

    @classmethod
    def load(cls, path: storage.FilePath) -> "Reference":
        return reference_from(storage.load(path, "reference", _stored_rows))

    def __getstate__(self) -> Parts:
        # Pickles go by the file format, so that they too open in later releases.
        return {"schema": self._fit.rows.schema.to_stored()}, self._fit.rows.to_stored()

    def __setstate__(self, state: Parts | dict[str, Any]) -> None:
        if isinstance(state, dict):  # release 0.1.0 pickled its private objects
            rows, y = vars(state["_fit"].rows), state["_fit"].y
            state = {"schema": vars(rows["schema"])}, rows | {"y": y}
        self._fit = ReferenceFit(_stored_rows(*state))

    def __repr__(self) -> str:
        rows = self._fit.rows
        return f"Reference({len(rows):,} rows, {rows.n_views} views, {len(self.classes)} classes)"


def _stored_rows(meta: dict[str, Any], arrays: dict[str, Array]) -> Rows:
    return Rows.from_stored(Schema.from_stored(meta["schema"]), arrays | {"y": arrays["y"]})


def reference_from(rows: Rows) -> Reference:
    reference = Reference.__new__(Reference)
    reference._fit = ReferenceFit(rows)
    return reference


def classes_of(reference: Any) -> Names | None:
    """The names that a fitted reference lends to rows that come without any."""
    named = isinstance(reference, Reference) and not is_positional(reference.classes)
    return reference.classes if named else None


def fit_reference(reference: Any, schema: Schema) -> ReferenceFit | None:
    if isinstance(reference, Reference):
        return reference._fit.conformed(schema)
    return None if reference is None else ReferenceFit(read_labelled(reference, schema))
