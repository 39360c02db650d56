"""The caller's scores, uncopied, from which rows are checked and taken."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._core.arrays import PASS_CELLS, Array, row_chunks
from .._core.errors import InputError
from .._core.names import MISSING, read_labels
from .._data.rows import Rows
from .._data.schema import Schema
from .._targets.classes.scores import PROBABILITY_FLOOR
from ..kernels._lazy import lazy, stack, stored, sweep
from .features import FeatureColumns, concatenated_features
from .indexes import Indexed, common_index
from .kinds import describe_fault, invalid_rows, missing_remedy

CARRIED = ("places", "times", "groups")  # `Rows` takes these as they are.
CACHED_CELLS = 1 << 17  # stay in cache from one check to the next


@dataclass(frozen=True)
class Scores:
    """The caller's arrays, uncopied: the views, then the model. Votes are class positions."""

    schema: Schema
    arrays: list[Array]
    offset: Array | None = None
    weights: Array | None = None
    allow_missing: bool = False
    """Whether a view may be absent from a row. It then scores every class alike."""
    features: FeatureColumns | None = None
    places: Array | None = None
    index: Indexed | None = None
    """Any pandas index that they came with."""
    times: Array | None = None
    groups: Array | None = None

    @classmethod
    def of_matrices(cls, schema: Schema, matrices: Iterable[Array]) -> "Scores":
        """From the results of `matrix`, where a vote that is absent is a row of zeros."""
        arrays = [
            np.where(x.any(1), x.argmax(1), MISSING) if kind == "votes" else x
            for x, (_, kind) in zip(matrices, schema.sources)
        ]
        return cls(schema, arrays)

    def __len__(self) -> int:
        return len(self.arrays[0])

    @property
    def n_cells(self) -> int:
        return len(self) * (len(self.arrays) * self.schema.target.width + len(self.schema.features))

    def matrix(self, position: int, rows: Array | slice) -> Array:
        """Rows of one array as (rows, classes) float32 or float64; a view of it if it is so."""
        return self.matrix_and_gaps(position, rows)[0]

    def matrix_and_gaps(self, position: int, rows: Array | slice) -> tuple[Array, Array]:
        part, kind = self.arrays[position][rows], self.schema.sources[position][1]
        k = self.schema.target.width
        gaps: Any = np.False_
        if kind == "votes" and part.ndim == 1:
            return np.eye(k + 1, k, dtype=np.float32)[part], part == MISSING
        if part.dtype not in (np.float32, np.float64):
            part = part.astype(np.float32 if part.dtype == np.float16 else np.float64)
        if self.allow_missing and position < len(self.schema.views):
            gaps = np.isnan(part).reshape(len(part), -1).all(1)
            gaps |= kind != "logits" and part.ndim == 2 and ~part.any(1)
            part = np.where(gaps, 1 / k if kind == "probabilities" else 0, part.T).T
        if part.ndim == 1:
            part = np.stack([1 - part if kind == "probabilities" else np.zeros_like(part), part]).T
        return part, gaps

    def chunks(self) -> Iterator[slice]:
        return row_chunks(len(self), self.schema.target.width, CACHED_CELLS)

    def check(self, first: int = 0, first_row: int = 0) -> None:
        """Raises for the first invalid value in the arrays from position ``first`` on."""
        for position, (title, kind) in list(enumerate(self.schema.sources))[first:]:
            for rows in self.chunks():
                part, gaps = self.matrix_and_gaps(position, rows)
                if (bad := invalid_rows(part, kind) & ~gaps).any():
                    row = int(bad.argmax())
                    j, problem = describe_fault(part[row], kind)
                    wide = j is not None and self.arrays[position].ndim == 2
                    place = f"row {first_row + rows.start + row}" + f", column {j}" * wide
                    is_empty = np.isnan(part[row]).any() or not part[row].any()
                    absent = is_empty and position < len(self.schema.views)
                    raise InputError(
                        f"{title}, {place}: {problem}{missing_remedy() * bool(absent)}"
                    )

    def take(self, index: Array | slice, by_column: bool = False) -> Rows:
        """The rows must have been checked. A run of them always comes ``by_column``."""
        places = range(len(self))[index] if isinstance(index, slice) else index
        rows = Rows.blank(self.schema, len(places), by_column or isinstance(index, slice))
        largest, bare = np.float32(0), self.without_features()
        for block in row_chunks(
            len(places), rows.scores[:1].size, PASS_CELLS // (1 if isinstance(index, slice) else 4)
        ):
            some, results, sizes = places[block], [], []
            part = bare.subset(slice(some.start, some.stop) if isinstance(some, range) else some)
            for position, (_, kind) in enumerate(self.schema.sources):
                scores = lazy(part.matrix(position, slice(None)).T)
                if kind == "probabilities" or rows.constants.size:
                    scores = scores.widened()
                if kind == "probabilities":
                    scores = scores.log(PROBABILITY_FLOOR)
                leads = scores - scores[:1]  # so that equal scores become zeros
                centre = leads.sum(1 / len(leads))
                results += [stored(centred := leads - centre, rows.scores[block, position].T)]
                sizes += [centred, -1.0 * centred]
                if rows.constants.size:
                    results += [stored(scores[:1] + centre, rows.constants[None, block, position])]
            largest = max(largest, np.float32(sweep(stored(stack(sizes).max()), *results)[0].max()))
        if self.offset is not None:
            rows.constants[:, -1] = self.offset[index]
        if self.weights is not None:
            rows = replace(rows, weights=self.weights[index].astype(float))
        rows = replace(rows, **self._by_row(CARRIED, index))
        if self.features:
            rows = replace(rows, features=self.features.subset(index).coded())
        vars(rows)["largest_score"] = float(largest)  # saves it two passes
        return rows

    def _by_row(self, names: Iterable[str], rows: Array | slice) -> dict[str, Any]:
        return {name: x[rows] for name in names if (x := getattr(self, name)) is not None}

    def subset(self, rows: Array | slice) -> "Scores":
        arrays = [_rows_of(array, rows) for array in self.arrays]
        features = self.features and self.features.subset(rows)
        by_row = self._by_row(("offset", "weights", *CARRIED), rows)
        return replace(self, arrays=arrays, features=features, index=None, **by_row)

    def without_features(self) -> "Scores":
        return replace(self, schema=replace(self.schema, features=()), features=None)

    def checked_rows(self) -> Rows:
        self.check()
        return self.take(np.arange(len(self)))

    def labelled(self, y: Any) -> Rows:
        return replace(self.checked_rows(), y=self.labels(y))

    def labels(self, y: Any) -> Array:
        common_index({"y": y}, self.index)
        return read_labels(y, self.schema.target.names, len(self), "y")


def _rows_of(array: Array, rows: Array | slice) -> Array:
    if isinstance(rows, np.ndarray) and rows.dtype != bool and array.flags.c_contiguous:
        return array.take(rows, 0)  # which is three times as quick
    return array[rows]


def concatenated(parts: list[Scores]) -> Scores:
    first, positions = parts[0], range(len(parts[0].arrays))
    matrices = (np.concatenate([x.matrix(v, slice(None)) for x in parts]) for v in positions)
    by_row = {name: [getattr(x, name) for x in parts] for name in ("offset", "weights", *CARRIED)}
    whole: dict[str, Any] = {
        name: np.concatenate(x) for name, x in by_row.items() if x[0] is not None
    }
    arrays = Scores.of_matrices(first.schema, matrices).arrays
    features = first.features and concatenated_features([x.features for x in parts if x.features])
    return replace(first, arrays=arrays, features=features, **whole)
