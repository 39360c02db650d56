"""What a front end hands to the gate; and a column of an array, which Python's front end uses."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from .._core.arrays import Array
from .._core.errors import InputError, option
from .._core.names import Names, brief
from .._data.column import Column, numbers_in
from .._data.schema import MAX_VIEWS
from .features import FeatureColumns
from .indexes import Indexed


@dataclass
class Columns:
    """Some rows' columns, by the part that each plays. They are all of one length."""

    views: dict[Hashable, Column]
    model: Column | None
    features: FeatureColumns | None = None
    offset: Column | None = None
    weights: Column | None = None
    groups: Column | None = None
    allow_missing: bool = False
    header: Names = ()
    """What a table called each source's columns, for `Schema.columns`."""
    index: Indexed | None = None

    @property
    def sources(self) -> list[Column]:
        """The views, and then the model."""
        views = list(self.views.values())
        return views if self.model is None else [*views, self.model]


def check_view_count(names: Names, fewest: int) -> None:
    """A front end calls this as soon as it has the names, before it reads so many views."""
    if len(names) == 1 < fewest:
        raise InputError(
            f"one model's scores cannot make three views. Pass them as {option('model')}, with a "
            f"labelled {option('reference')} and, if you have them, its {option('features')}"
        )
    if not fewest <= len(names) <= MAX_VIEWS:
        raise InputError(
            f"need at least three views and at most {MAX_VIEWS}; got {len(names)}: {brief(names)}"
        )


class ArrayColumn(Column):
    """Its places count from 0, as Python's do. ``first_row`` is the number of its first row."""

    def __init__(
        self,
        title: str,
        cells: Array,
        is_view: bool = False,
        may_be_absent: bool = False,
        first_row: int = 0,
    ) -> None:
        self.title = title
        self.is_view = is_view
        self.may_be_absent = may_be_absent
        self.written = [cells]
        # Other cells are checked at once, while a message can still quote them.
        self.can_wait = cells.dtype.kind in "biuf"
        self._cells = cells
        self._first_row = first_row
        self._numbers: Array | None = None

    @property
    def numbers(self) -> Array:
        if self._numbers is None:
            self._numbers = numbers_in(self._cells)
        return self._numbers

    @property
    def values(self) -> Array:
        return self._cells if self._cells.ndim == 1 else self.numbers

    def cell(self, row: int, part: int | None = None) -> Any:
        return self._cells[row] if part is None or self._cells.ndim == 1 else self._cells[row, part]

    def place(self, row: int, part: int | None = None) -> str:
        place = f"{self.title}, row {self._first_row + row}"
        return place if part is None or self._cells.ndim == 1 else f"{place}, column {part}"
