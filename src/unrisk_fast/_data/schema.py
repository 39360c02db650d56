"""What a set of predictions is: its target, its kind, its views and its features."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from .._core.errors import InputError, noun
from .._core.names import Names, brief

if TYPE_CHECKING:
    from .target import Target

KINDS = ("logits", "probabilities", "votes")  # These are a classifier's.
VALUES = "values"  # This is a regression's kind.
PLAIN_TYPES = (str, int, float, bool, type(None))  # JSON gives these back as they were.
MAX_VIEWS = 64
MAX_SCORE = 1e15  # Its square, summed over a row's scores, must fit in float32.


@dataclass(frozen=True)
class Schema:
    target: "Target"
    kind: str
    """How the views' predictions were given, or the model's if there are no views."""
    views: Names
    model_kind: str | None = None
    """The kind of ``model=``, where that is judged instead of the views' sum."""
    features: Names = ()
    """The model's inputs. Only a schema without views has any."""
    columns: Names = field(default=(), compare=False)
    """What a table called the columns of scores, in the target's order, so that later tables can
    be matched to it by name. It is empty if the scores came without names."""

    @property
    def judged_kind(self) -> str:
        return self.model_kind or self.kind

    @property
    def sources(self) -> list[tuple[str, str]]:
        """The title and kind of each array of predictions, with the views before the model."""
        views = [(view_title(name), self.kind) for name in self.views]
        return [*views, ("model", self.model_kind)] if self.model_kind else views

    @property
    def n_cells(self) -> int:
        """How many scores and features a row has."""
        return len(self.sources) * self.target.width + len(self.features)

    @property
    def names(self) -> Names:
        """Every name that a stored file must hold."""
        return self.views + self.target.names + self.features

    def deciding(self, threshold: float | None) -> "Schema":
        return replace(self, target=self.target.deciding(threshold))

    def check_same(self, other: "Schema", what: str) -> None:
        """Raises an error that names the first difference. ``what`` names the two sides."""
        ours = self._of_predictions()
        theirs = other._of_predictions()
        for key in ours | theirs:
            if ours.get(key) != theirs.get(key):
                title = key.replace("_", " ")
                both = f"{ours.get(key)!r} and {theirs.get(key)!r}"
                raise InputError(f"{what} differ in {title}: {both}")
        if self.features != other.features:
            shared = set(self.features) & set(other.features)
            unshared = [name for name in self.features + other.features if name not in shared]
            raise InputError(f"{what} differ in features: {brief(unshared) or 'their order'}")
        if self.columns != other.columns and set(self.columns) == set(other.columns):
            raise InputError(f"{what} took the columns {brief(self.columns)} for other classes")

    def _of_predictions(self) -> dict[str, Any]:
        """Returns the stored keys that say what the predictions are."""
        stored = {"kind": self.kind, "views": self.views} | self.target.to_stored()
        return stored | {"model_kind": self.model_kind}

    def to_stored(self) -> dict[str, Any]:
        stored = self._of_predictions()
        if self.features:
            stored["features"] = self.features
        # The columns only help to match later tables, so an odd name must not prevent a save.
        if self.columns and is_storable(self.columns):
            stored["columns"] = self.columns
        return stored


def view_title(name: Hashable) -> str:
    return f"{noun('view')} {name!r}"


def is_storable(name: Hashable) -> bool:
    if isinstance(name, tuple):
        return all(map(is_storable, name))
    return type(name) in PLAIN_TYPES


def check_storable(names: Names) -> None:
    for name in names:
        if not is_storable(name):
            raise InputError(f"the name {name!r} cannot be saved; use text, numbers or tuples")


def as_tuples(stored: Any) -> Any:
    """JSON has no tuples, so names come back from it as lists."""
    return tuple(map(as_tuples, stored)) if isinstance(stored, list) else stored
