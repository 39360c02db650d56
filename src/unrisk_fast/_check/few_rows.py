"""A few rows at a time: accepted in microseconds, and held until there are enough for a pass."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._data.features import FeatureTable
from .._data.schema import Schema
from .features import FeatureColumns
from .scores import Scores


class QuickGate:
    """Accepts only views that are plainly valid. It refuses nothing: the gate judges the rest."""

    def __init__(self, schema: Schema) -> None:
        self._views = schema.views
        self._has_model = schema.model_kind is not None
        is_one_kind = schema.model_kind in (None, schema.kind)
        is_usable = schema.views and is_one_kind and not schema.target.needs_offset
        self._accept = schema.target.quick_check(schema.kind) if is_usable else None

    def __call__(self, views: Any, model: Any) -> bytes | None:
        """Returns a copy of the rows as `as_block` lays them out, or None to leave them be."""
        if self._accept is None or (model is None) == self._has_model:
            return None
        if type(views) is dict and len(views) == len(self._views):
            views = [views.get(name) for name in self._views]
        if type(views) not in (list, tuple) or len(views) != len(self._views):
            return None
        return self._accept(views if model is None else [*views, model])


def as_block(scores: Scores) -> tuple[bytes, FeatureTable | None]:
    """Returns (rows, sources x width + features) in float64; and the features without their rows,
    which say how to read the cells."""
    parts = [scores.matrix(position, slice(None)) for position in range(len(scores.arrays))]
    legend = None
    if scores.features:
        features = scores.features.coded()
        parts.append(features.cells)
        legend = features.without_rows()
    return np.hstack(parts, dtype=np.float64).tobytes(), legend


def as_scores(schema: Schema, blocks: bytearray, legend: FeatureTable | None = None) -> Scores:
    """Reads back any number of blocks."""
    n_sources = len(schema.sources)
    n_scores = n_sources * schema.target.width
    rows = np.frombuffer(bytes(blocks)).reshape(-1, n_scores + len(schema.features))
    by_source = rows[:, :n_scores].reshape(-1, n_sources, schema.target.width).swapaxes(0, 1)
    scores = Scores.of_matrices(schema, by_source)
    if not schema.features:
        return scores
    legend = legend or FeatureTable.blank(0, len(schema.features))
    features = FeatureColumns(schema.features, [legend.with_cells(rows[:, n_scores:])])
    return replace(scores, features=features)
