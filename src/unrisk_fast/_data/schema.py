"""What a set of predictions is: its target, its kind, its views and its features."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from .._core.errors import InputError, noun
from .._core.names import Names, brief

if TYPE_CHECKING:
    from .target import Target

KINDS = ("logits", "probabilities", "votes")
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
    """What a table called the columns of scores, so that later tables can be matched to it. It is
    not stored."""

    @property
    def judged_kind(self) -> str:
        return self.model_kind or self.kind

    @property
    def sources(self) -> list[tuple[str, str]]:
        """The title and kind of each array of predictions: the views, and then the model."""
        views = [(view_title(name), self.kind) for name in self.views]
        return [*views, ("model", self.model_kind)] if self.model_kind else views

    @property
    def names(self) -> Names:
        """Every name that the user gave."""
        return self.views + self.target.names + self.features

    def deciding(self, threshold: float | None) -> "Schema":
        return replace(self, target=self.target.deciding(threshold))

    def check_same(self, other: "Schema", what: str) -> None:
        """Raises an error that names the first difference. ``what`` names the two sides."""
        ours = self.to_stored()
        theirs = other.to_stored()
        for key in {**ours, **theirs}:
            if key != "features" and ours.get(key) != theirs.get(key):
                title = key.replace("_", " ")
                both = f"{ours.get(key)!r} and {theirs.get(key)!r}"
                raise InputError(f"{what} differ in {title}: {both}")
        if self.features != other.features:
            shared = set(self.features) & set(other.features)
            odd = [name for name in self.features + other.features if name not in shared]
            raise InputError(f"{what} differ in features: {brief(odd) or 'their order'}")
        if self.columns != other.columns and set(self.columns) == set(other.columns):
            raise InputError(f"{what} took the columns {brief(self.columns)} for other classes")

    def to_stored(self) -> dict[str, Any]:
        stored = {"kind": self.kind, "views": self.views, **self.target.to_stored()}
        stored["model_kind"] = self.model_kind
        if self.features:
            stored["features"] = self.features
        return stored


def view_title(name: Hashable) -> str:
    return f"{noun('view')} {name!r}"


def check_storable(names: Names) -> None:
    for name in names:
        if isinstance(name, tuple):
            check_storable(name)
        elif type(name) not in PLAIN_TYPES:
            raise InputError(f"the name {name!r} cannot be saved; use text, numbers or tuples")


def as_tuples(stored: Any) -> Any:
    """JSON has no tuples, so names come back from it as lists."""
    return tuple(map(as_tuples, stored)) if isinstance(stored, list) else stored
