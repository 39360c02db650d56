"""The caller's predictions, uncopied, from which rows are checked and taken."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._core.arrays import PASS_CELLS, Array, row_chunks, rows_of
from .._core.errors import InputError
from .._core.names import as_labels
from .._data.column import FaultLog
from .._data.rows import Rows
from .._data.schema import Schema
from .columns import ArrayColumn
from .features import FeatureColumns, concatenated_features
from .indexes import Indexed, common_index

CARRIED = ("places", "times", "groups")  # `Rows` takes these as they are.
BY_ROW = ("offset", "weights", *CARRIED)
CACHED_CELLS = 1 << 17  # So many stay in the processor's cache from one check to the next.


@dataclass(frozen=True)
class Scores:
    """Rows that the gate has admitted. Their predictions' numbers may still need `check`."""

    schema: Schema
    arrays: list[Array]
    """The views' predictions and then the model's, as `Target.read_predictions` gave them."""
    offset: Array | None = None
    weights: Array | None = None
    allow_missing: bool = False
    """Whether a view may be absent from a row."""
    features: FeatureColumns | None = None
    places: Array | None = None
    index: Indexed | None = None
    """Any pandas index that they came with."""
    times: Array | None = None
    groups: Array | None = None

    @classmethod
    def of_matrices(cls, schema: Schema, matrices: Iterable[Array]) -> "Scores":
        """Returns the scores of which `matrix` gave these."""
        kinds = [kind for _, kind in schema.sources]
        return cls(schema, list(map(schema.target.from_matrix, matrices, kinds)))

    def __len__(self) -> int:
        return len(self.arrays[0])

    @property
    def n_cells(self) -> int:
        return len(self) * self.schema.n_cells

    def matrix(self, position: int, rows: Array | slice) -> Array:
        """Returns rows of one source as (rows, width) floats, uncopied if they are so already."""
        _, kind = self.schema.sources[position]
        may_be_absent = self.allow_missing and position < len(self.schema.views)
        return self.schema.target.as_matrix(self.arrays[position][rows], kind, may_be_absent)

    def chunks(self) -> Iterator[slice]:
        return row_chunks(len(self), self.schema.target.width, CACHED_CELLS)

    def check(self, first: int = 0, first_row: int = 0) -> None:
        """Refuses the earliest invalid row in the sources from position ``first`` on. The error
        numbers the rows from ``first_row``."""
        sources = self.schema.sources
        faults = FaultLog()
        for rows in self.chunks():
            for position in range(first, len(sources)):
                title, kind = sources[position]
                predictions = self.arrays[position][rows]
                is_view = position < len(self.schema.views)
                may_be_absent = is_view and self.allow_missing
                start = first_row + rows.start
                column = ArrayColumn(title, predictions, is_view, may_be_absent, start)
                self.schema.target.check_predictions(column, predictions, kind, faults)
            faults.raise_first()

    def take(self, index: Array | slice, by_column: bool = False) -> Rows:
        """The rows must have been checked. A slice of them always comes ``by_column``."""
        is_slice = isinstance(index, slice)
        places = range(len(self))[index] if isinstance(index, slice) else index
        rows = Rows.blank(self.schema, len(places), by_column or is_slice)
        # Scattered rows are copied before they are read, so they go in smaller blocks.
        block_cells = PASS_CELLS if is_slice else PASS_CELLS // 4
        bare = self.without_features()
        largest = 0.0
        for block in row_chunks(len(places), rows.scores[:1].size, block_cells):
            chosen: Any = places[block]
            part = bare.subset(slice(chosen.start, chosen.stop) if is_slice else chosen)
            matrices = [part.matrix(position, slice(None)) for position in range(len(self.arrays))]
            largest = max(largest, self.schema.target.fill(rows, block, matrices, part.offset))

        rows = replace(rows, **self._by_row(CARRIED, index))
        if self.weights is not None:
            rows = replace(rows, weights=self.weights[index].astype(float))
        if self.features:
            rows = replace(rows, features=self.features.subset(index).coded())
        vars(rows)["largest_score"] = largest  # This saves that cached property two passes.
        return rows

    def _by_row(self, names: Iterable[str], rows: Array | slice) -> dict[str, Any]:
        arrays = {name: getattr(self, name) for name in names}
        return {name: array[rows] for name, array in arrays.items() if array is not None}

    def subset(self, rows: Array | slice) -> "Scores":
        arrays = [rows_of(array, rows) for array in self.arrays]
        features = self.features.subset(rows) if self.features else None
        by_row = self._by_row(BY_ROW, rows)
        return replace(self, arrays=arrays, features=features, index=None, **by_row)

    def at_times(self, times: Array | None) -> "Scores":
        """Returns the same rows, predicted at those datetimes if there are any."""
        if times is None:
            return self
        return replace(self, times=times.astype("M8[s]", copy=False).view(np.int64))

    def without_features(self) -> "Scores":
        return replace(self, schema=replace(self.schema, features=()), features=None)

    def checked_rows(self) -> Rows:
        self.check()
        return self.take(np.arange(len(self)))

    def labelled(self, y: Any) -> Rows:
        return replace(self.checked_rows(), y=self.labels(y))

    def labels(self, y: Any) -> Array:
        """Returns a label for every row, in the target's coding."""
        common_index({"y": y}, self.index)
        cells = as_labels(y, "y")
        if len(cells) != len(self):
            raise InputError(f"y has {len(cells)} labels for {len(self)} rows")
        faults = FaultLog()
        labels = self.schema.target.read_labels(ArrayColumn("y", cells), faults)
        faults.raise_first()
        return labels.y


def concatenated(parts: list[Scores]) -> Scores:
    first = parts[0]
    matrices = (
        np.concatenate([part.matrix(position, slice(None)) for part in parts])
        for position in range(len(first.arrays))
    )
    whole: dict[str, Any] = {"arrays": Scores.of_matrices(first.schema, matrices).arrays}
    for name in BY_ROW:
        if getattr(first, name) is not None:
            whole[name] = np.concatenate([getattr(part, name) for part in parts])
    if first.features:
        whole["features"] = concatenated_features(
            [part.features for part in parts if part.features]
        )
    return replace(first, **whole)
