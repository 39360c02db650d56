"""What a set of scores is: its kind, loss, views and classes."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from .._core.errors import InputError, noun
from .._core.names import Names, brief

KINDS = ("logits", "probabilities", "votes")
LOSSES = ("log", "squared", "additive")
MAX_CLASSES = 2000
MAX_VIEWS = 64
PROBABILITY_FLOOR = 1e-12
MAX_SCORE = 1e15  # its square, summed over classes and views, must fit in float32
STORED = ("kind", "loss", "views", "classes", "model_kind")  # the keys of format version 1


@dataclass(frozen=True)
class Schema:
    kind: str
    loss: str
    views: Names
    classes: Names
    model_kind: str | None = None
    """The kind of ``model=``, where that is judged instead of the views' sum."""
    features: Names = ()
    """The model's inputs. Only a schema without views has any."""
    threshold: float | None = None
    """The second class's probability from which it is predicted. It is never stored."""
    columns: Names = field(default=(), compare=False)
    """What a table called each class, so that later ones are matched to it. Nor is this."""

    @property
    def judges_votes(self) -> bool:
        return (self.model_kind or self.kind) == "votes"

    @property
    def slope(self) -> int:
        """The loss is ``A(x) - slope * score[y]``."""
        return 2 if self.loss == "squared" else 1

    @property
    def sources(self) -> list[tuple[str, str]]:
        """The title and kind of each array of scores: the views, then the model."""
        found = [(view_title(name), self.kind) for name in self.views]
        return [*found, ("model", self.model_kind)] if self.model_kind else found

    def check_same(self, other: "Schema", what: str) -> None:
        for name in (each.name for each in fields(self) if each.compare):
            ours, theirs = getattr(self, name), getattr(other, name)
            if ours != theirs and name == "features":
                names = [x for x in ours + theirs if (x in ours) != (x in theirs)]
                raise InputError(f"{what} differ in features: {brief(names) or 'their order'}")
            if ours != theirs:
                name = name.replace("_", " ")
                raise InputError(f"{what} differ in {name}: {ours!r} and {theirs!r}")
        if self.columns != other.columns and {*self.columns} == {*other.columns}:
            raise InputError(f"{what} took the columns {brief(self.columns)} for other classes")

    @property
    def names(self) -> Names:
        """All that the user gave."""
        return self.views + self.classes + self.features

    def to_stored(self) -> dict[str, Any]:
        features = {"features": self.features} if self.features else {}
        return {key: getattr(self, key) for key in STORED} | features

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Schema":
        features = as_tuples(stored.get("features", ()))
        schema = cls(**{key: as_tuples(stored[key]) for key in STORED}, features=features)
        if {schema.kind, schema.model_kind} - {*KINDS, None} or schema.loss not in LOSSES:
            raise ValueError("an unknown kind or loss")
        for names in schema.views, schema.classes, schema.features:
            if not isinstance(names, tuple) or len(set(names)) < len(names):
                raise ValueError("the names are malformed")
        return schema


def view_title(name: Hashable) -> str:
    return f"{noun('view')} {name!r}"


def probability_tolerance(n_classes: int) -> float:
    """How far a row's sum may be from 1: enough for probabilities logged to two decimals."""
    return min(0.1, 0.01 + 0.005 * n_classes)


def check_storable(names: Names) -> None:
    for name in names:
        if isinstance(name, tuple):
            check_storable(name)
        elif type(name) not in (str, int, float, bool, type(None)):
            raise InputError(f"the name {name!r} cannot be saved; use text, numbers or tuples")


def as_tuples(stored: Any) -> Any:
    return tuple(map(as_tuples, stored)) if isinstance(stored, list) else stored
