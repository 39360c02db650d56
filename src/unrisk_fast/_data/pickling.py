"""Pickles that hold the versioned container, so that later releases open them as they do a file."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

from .._core.arrays import Array
from . import storage
from .schema import PLAIN_TYPES

PLACEHOLDER = "pickled_name"


class Storable(ABC):
    """An object with a file format. Its pickle's state is the bytes of its file, and a list of the
    names that a file cannot hold, such as the members of an enum. Those are left to pickle."""

    _content: ClassVar[str]
    """What the container calls it."""

    @abstractmethod
    def _to_stored(self) -> storage.Parts: ...

    @classmethod
    @abstractmethod
    def _from_stored(cls, meta: dict[str, Any], arrays: dict[str, Array]) -> Self: ...

    def __getstate__(self) -> tuple[bytes, list[Any]]:
        meta, arrays = self._to_stored()
        names: list[Any] = []
        return storage.pack(self._content, _with_placeholders(meta, names), arrays), names

    def __setstate__(self, state: object) -> None:
        if not (isinstance(state, tuple) and isinstance(state[0], bytes)):
            # Pickle raises this type for every other class that has changed since it was pickled.
            raise AttributeError(
                f"this {self._content} was pickled by an earlier release; "
                "convert it with: unrisk upgrade OLD -o NEW"
            )
        data, names = state

        def build(meta: dict[str, Any], arrays: dict[str, Array]) -> Storable:
            return self._from_stored(_with_names(meta, names), arrays)

        vars(self).update(vars(storage.unpack(data, self._content, build, "the pickle")))


def _with_placeholders(value: Any, names: list[Any]) -> Any:
    """Returns the value in JSON's types. Anything of another type is appended to ``names``."""
    if type(value) is dict:
        return {key: _with_placeholders(item, names) for key, item in value.items()}
    if type(value) in (list, tuple):
        return [_with_placeholders(item, names) for item in value]
    if type(value) in PLAIN_TYPES:
        return value
    names.append(value)
    return {PLACEHOLDER: len(names) - 1}


def _with_names(value: Any, names: list[Any]) -> Any:
    if isinstance(value, list):
        return [_with_names(item, names) for item in value]
    if not isinstance(value, dict):
        return value
    if PLACEHOLDER in value:
        return names[value[PLACEHOLDER]]
    return {key: _with_names(item, names) for key, item in value.items()}
