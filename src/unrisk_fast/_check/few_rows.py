"""A few rows at a time: accepted in microseconds, and held until there are enough for a pass."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from .._data.features import FeatureTable
from .._data.schema import Schema
from .features import FeatureColumns
from .quick_features import HeldFeatures, QuickFeatures
from .scores import Scores

CELL_BYTES = 8


class Block(NamedTuple):
    """Valid rows, as a `Buffer` holds them."""

    scores: bytes
    """(rows, sources, width) in float64."""
    features: HeldFeatures | None

    @classmethod
    def of(cls, scores: Scores) -> "Block":
        """The scores must have been checked."""
        parts = [scores.matrix(position, slice(None)) for position in range(len(scores.arrays))]
        features = HeldFeatures.of(scores.features.coded()) if scores.features else None
        return cls(np.hstack(parts, dtype=np.float64).tobytes(), features)


class QuickGate:
    """Accepts only rows that are plainly valid. It refuses nothing: the gate judges the rest."""

    def __init__(self, schema: Schema) -> None:
        self._views = schema.views
        self._has_model = schema.model_kind is not None
        self._row_bytes = CELL_BYTES * len(schema.sources) * schema.target.width
        is_usable = schema.model_kind in (None, schema.kind) and not schema.target.needs_offset
        self._accept = schema.target.quick_check(schema.kind) if is_usable else None
        self._accept_features = QuickFeatures(schema.features) if schema.features else None

    def __call__(self, views: Any, model: Any, features: Any) -> Block | None:
        """Returns a copy of the rows, or None to leave them to the gate."""
        sources = self._sources(views, model)
        scores = self._accept(sources) if self._accept and sources else None
        if scores is None:
            return None
        if self._accept_features is None:
            return Block(scores, None) if features is None else None
        held = self._accept_features(features, len(scores) // self._row_bytes)
        return held and Block(scores, held)

    def _sources(self, views: Any, model: Any) -> list[Any] | None:
        if (model is None) == self._has_model:
            return None
        if not self._views:
            return [model] if views is None else None
        if type(views) is dict and len(views) == len(self._views):
            views = [views.get(name) for name in self._views]
        if type(views) not in (list, tuple) or len(views) != len(self._views):
            return None
        return [*views] if model is None else [*views, model]


@dataclass
class Buffer:
    """Blocks of one schema. The caller guards it against other threads."""

    schema: Schema
    _scores: bytearray = field(default_factory=bytearray)
    _cells: bytearray = field(default_factory=bytearray)
    _spellings: dict[float, str] = field(default_factory=dict)
    _roundings: set[bytes] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._row_bytes = CELL_BYTES * len(self.schema.sources) * self.schema.target.width
        self._feature_bytes = CELL_BYTES * len(self.schema.features)

    def __len__(self) -> int:
        return len(self._scores) // self._row_bytes

    @property
    def n_cells(self) -> int:
        return (len(self._scores) + len(self._cells)) // CELL_BYTES

    def add(self, block: Block) -> None:
        """Only the scores count the rows, and they come last. So an interruption adds no row, and
        the next block overwrites any cells that it left."""
        if features := block.features:
            self._cells[len(self) * self._feature_bytes :] = features.cells
            self._spellings.update(features.spellings)
            self._roundings.add(features.rounded)
        self._scores += block.scores

    def copy(self) -> "Buffer":
        parts = self._scores, self._cells, self._spellings, self._roundings
        copies: list[Any] = [part.copy() for part in parts]
        return Buffer(self.schema, *copies)

    def scores(self) -> Scores:
        schema = self.schema
        shape = len(self), len(schema.sources), schema.target.width
        by_source = np.frombuffer(bytes(self._scores)).reshape(shape).swapaxes(0, 1)
        scores = Scores.of_matrices(schema, by_source)
        if not schema.features:
            return scores
        return replace(scores, features=FeatureColumns.of_table(schema.features, self._table()))

    def _table(self) -> FeatureTable:
        n_columns = len(self.schema.features)
        cells = np.frombuffer(bytes(self._cells), count=len(self) * n_columns)
        rounded = np.zeros(n_columns, np.int8)
        for of_block in self._roundings:
            rounded |= np.frombuffer(of_block, np.int8)
        table = FeatureTable.of_held(cells.reshape(-1, n_columns), dict(self._spellings))
        return table.rounded_in(rounded)
