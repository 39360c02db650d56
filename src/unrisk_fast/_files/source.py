"""What every file format looks like to the reader."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Protocol

from .._arrays import Array


@dataclass
class Chunk:
    columns: dict[str, Array]
    """Numbers, a matrix for a list column, or objects; NaN or None where a cell is empty."""
    place: Callable[[int], str] | None = None
    """More about where a row is, beside its number."""
    broken: dict[int, str] = field(default_factory=dict)
    """Rows that could not be parsed, and why."""
    decimal: str = "."

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))


class Source(Protocol):
    names: list[str]
    whole_views: list[str]
    """The columns that could be a view each."""
    class_names: list[object] | None

    def chunks(self, numeric: list[str], other: list[str]) -> Iterator[Chunk]:
        """The wanted columns; those in ``numeric`` should hold scores."""
