"""Rows that wait to enter a sample. Few of them will, so their features are coded only then."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from .._check.features import FeatureColumns, concatenated_features
from .._check.scores import Scores
from .._core.arrays import Array
from .._data.rows import Rows, joined
from .._data.schema import Schema

# Taking rows from a part has a fixed cost, so neighbours that are both shorter are joined.
SHORTEST_PART = 4096


class _Part(NamedTuple):
    rows: Rows
    """They are without their features."""
    features: FeatureColumns | None

    def take(self, index: Array | slice, schema: Schema) -> Rows:
        rows = replace(self.rows.take(index), schema=schema)
        if not self.features:
            return rows
        return replace(rows, features=self.features.subset(index).coded())

    def coded(self) -> "_Part":
        if not self.features:
            return self
        return _Part(self.rows, FeatureColumns.of_table(self.features.names, self.features.coded()))

    def followed_by(self, other: "_Part") -> "_Part":
        features = [part.features for part in (self, other) if part.features]
        rows = joined(self.rows, other.rows)
        return _Part(rows, concatenated_features(features) if features else None)


@dataclass(frozen=True, eq=False)
class Waiting:
    """Rows in the parts in which they came. Until it is `coded`, it refers to their batches."""

    schema: Schema
    parts: tuple[_Part, ...] = ()

    @classmethod
    def of_rows(cls, rows: Rows) -> Self:
        names = rows.schema.features
        features = FeatureColumns.of_table(names, rows.features) if names else None
        return cls(rows.schema, (_Part(rows.without_features(), features),))

    @classmethod
    def of_scores(cls, scores: Scores, y: Array | None) -> Self:
        rows = replace(scores.without_features().take(slice(None)), y=y)
        return cls(scores.schema, (_Part(rows, scores.features),))

    def __len__(self) -> int:
        return sum(len(part.rows) for part in self.parts)

    @property
    def n_bytes(self) -> int:
        """A feature counts as the float32 that it will usually be coded as."""
        n_cells = len(self) * len(self.schema.features)
        return 4 * n_cells + sum(part.rows.n_bytes for part in self.parts)

    def followed_by(self, other: "Waiting") -> Self:
        parts = list(self.parts)
        for part in other.parts:
            if parts and max(len(parts[-1].rows), len(part.rows)) < SHORTEST_PART:
                parts[-1] = parts[-1].followed_by(part)
            else:
                parts.append(part)
        return replace(self, parts=tuple(parts))

    def coded(self) -> Self:
        return replace(self, parts=tuple(part.coded() for part in self.parts))

    def without_features(self) -> Self:
        parts = tuple(_Part(part.rows, None) for part in self.parts)
        return type(self)(replace(self.schema, features=()), parts)

    def take(self, index: Array | slice) -> Rows:
        """The positions must be in ascending order."""
        taken = []
        n_rows = len(self)
        offset = 0
        for part in self.parts:
            within: Array | slice
            if isinstance(index, slice):
                start, stop, _ = index.indices(n_rows)
                first, end = np.clip([start - offset, stop - offset], 0, len(part.rows))
                within = slice(first, end)
            else:
                first, end = np.searchsorted(index, [offset, offset + len(part.rows)])
                within = index[first:end] - offset
            if first < end:
                taken.append(part.take(within, self.schema))
            offset += len(part.rows)
        return joined(*taken) if taken else Rows.blank(self.schema, 0)
