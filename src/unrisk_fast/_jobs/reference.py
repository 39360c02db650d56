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
        weights: Any = None,
        allow_missing: bool = False,
    ) -> None:
        by_row = {"model": model, "weights": weights, "allow_missing": allow_missing}
        scores = read_scores(views, kind=kind, classes=classes, loss=loss, **by_row)
        self._fit, self._gaps = ReferenceFit(scores.labelled(y)), scores.allow_missing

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
        storage.write_atomically(path, storage.pack("reference", *self.__getstate__(), self._gaps))

    @classmethod
    def load(cls, path: storage.FilePath) -> "Reference":
        return reference_from(*storage.load(path, "reference", _stored_rows))

    def __getstate__(self) -> Parts:
        # Pickles go by the file format, so that they too open in later releases.
        gaps = {"allow_missing": True} if self._gaps else {}
        return {"schema": self._fit.rows.schema.to_stored()} | gaps, self._fit.rows.to_stored()

    def __setstate__(self, state: Parts | dict[str, Any]) -> None:
        if isinstance(state, dict):  # release 0.1.0 pickled its private objects
            rows, y = vars(state["_fit"].rows), state["_fit"].y
            state = {"schema": vars(rows["schema"])}, rows | {"y": y}
        vars(self).update(vars(reference_from(*_stored_rows(*state))))

    def __repr__(self) -> str:
        rows = self._fit.rows
        return f"Reference({len(rows):,} rows, {rows.n_views} views, {len(self.classes)} classes)"


def _stored_rows(meta: dict[str, Any], arrays: dict[str, Array]) -> tuple[Rows, bool]:
    rows = Rows.from_stored(Schema.from_stored(meta["schema"]), arrays | {"y": arrays["y"]})
    return rows, bool(meta.get("allow_missing"))


def reference_from(rows: Rows, allow_missing: bool) -> Reference:
    reference = Reference.__new__(Reference)
    reference._fit, reference._gaps = ReferenceFit(rows), allow_missing
    return reference


def classes_of(reference: Any) -> Names | None:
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
