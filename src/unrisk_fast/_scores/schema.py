"""What a set of scores is: its kind, loss, views and classes."""

from collections.abc import Hashable, Iterable
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np

from .._errors import InputError

KINDS = ("logits", "probabilities", "votes")
LOSSES = ("log", "squared", "additive")
MAX_CLASSES = 2000
MAX_VIEWS = 64
PROBABILITY_FLOOR = 1e-12
MAX_SCORE = 1e15  # its square, summed over classes and views, must fit in float32

Names = tuple[Hashable, ...]


@dataclass(frozen=True)
class Schema:
    kind: str
    loss: str
    views: Names
    classes: Names
    model_kind: str | None = None
    """The kind of ``model=``, where that is judged instead of the views' sum."""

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
        for field in fields(self):
            ours, theirs = getattr(self, field.name), getattr(other, field.name)
            if ours != theirs:
                name = field.name.replace("_", " ")
                raise InputError(f"{what} differ in {name}: {ours!r} and {theirs!r}")

    def to_json(self) -> dict[str, Any]:
        check_storable(self.views + self.classes)
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Schema":
        schema = cls(*(as_tuples(stored[field.name]) for field in fields(cls)))
        if {schema.kind, schema.model_kind} - {*KINDS, None} or schema.loss not in LOSSES:
            raise ValueError("an unknown kind or loss")
        return schema


def view_title(name: Hashable) -> str:
    return f"view {name!r}"


def probability_tolerance(n_classes: int) -> float:
    """How far a row's sum may be from 1: enough for probabilities logged to two decimals."""
    return min(0.1, 0.01 + 0.005 * n_classes)


def plain(name: Any) -> Any:
    """NumPy's scalars as Python's, so that names print and serialise as users wrote them."""
    return name.item() if isinstance(name, np.generic) else name


def as_names(names: Iterable[Any], what: str) -> Names:
    if isinstance(names, str | bytes | set) or not isinstance(names, Iterable):
        raise InputError(f"{what} must be a sequence of names, in order; got {names!r}")
    found = tuple(map(plain, names))
    seen = set()
    for name in found:
        if not isinstance(name, Hashable) or name in seen:
            raise InputError(f"{what} must be distinct and hashable, but {name!r} is not")
        seen.add(name)
    return found


def is_positional(names: Names) -> bool:
    return names == tuple(range(len(names)))


def check_storable(names: Names) -> None:
    for name in names:
        if isinstance(name, tuple):
            check_storable(name)
        elif type(name) not in (str, int, float, bool, type(None)):
            raise InputError(
                f"the name {name!r} cannot be saved; use text, numbers, or tuples of them"
            )


def as_tuples(stored: Any) -> Any:
    return tuple(map(as_tuples, stored)) if isinstance(stored, list) else stored
