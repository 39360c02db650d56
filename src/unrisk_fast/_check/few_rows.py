"""A few rows at a time: checked in microseconds, and held until there are enough for a pass."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from .._data.features import FeatureTable
from .._data.schema import MAX_SCORE, Schema
from .._targets.classes.scores import classes_of, probability_tolerance
from ..kernels._backend import active
from .features import FeatureColumns
from .scores import Scores

SMALL = 16  # rows


class QuickGate:
    """Accepts only what is plainly valid. The full gate judges the rest, and words the errors."""

    def __init__(self, schema: Schema) -> None:
        self.schema, self.k = schema, schema.target.width
        self.usable = (
            schema.model_kind in (None, schema.kind) and classes_of(schema).loss != "additive"
        )
        self.usable &= bool(schema.views)
        self.positions = {name: j for j, name in enumerate(schema.target.names)}
        probabilities = schema.kind == "probabilities"
        limit = 0.99 * probability_tolerance(self.k) if probabilities else MAX_SCORE
        self.checked, self.rules = active().few_rows, (self.k, SMALL, probabilities, limit)

    def __call__(self, views: Any, model: Any) -> bytes | None:
        """A copy of the rows, laid out as by `as_block`."""
        schema = self.schema
        if not self.usable or (model is None) != (schema.model_kind is None):
            return None
        if type(views) is dict and len(views) == len(schema.views):
            views = [views.get(name) for name in schema.views]
        if type(views) not in (list, tuple) or len(views) != len(schema.views):
            return None
        sources = views if model is None else [*views, model]
        if schema.kind != "votes" and type(sources[0]) is not list:
            return self.checked(sources, *self.rules)
        try:
            if not all(type(x) in (np.ndarray, list) and 0 < len(x) <= SMALL for x in sources):
                return None
            if schema.kind != "votes":
                return self.checked(list(map(np.asarray, sources)), *self.rules)
            votes = np.array([[self.positions[vote] for vote in source] for source in sources])
        except (KeyError, TypeError, ValueError):
            return None
        return (votes.T[:, :, None] == np.arange(self.k)).astype(np.float64).tobytes()


def as_block(scores: Scores) -> tuple[bytes, FeatureTable | None]:
    """Returns (rows, sources x classes + features) in float64; and the features without their
    rows, which say how to read the cells."""
    matrices = [scores.matrix(v, slice(None)) for v in range(len(scores.arrays))]
    if not scores.features:
        return np.hstack(matrices, dtype=np.float64).tobytes(), None
    features = scores.features.coded()
    return np.hstack(
        [*matrices, features.cells], dtype=np.float64
    ).tobytes(), features.without_rows()


def as_scores(schema: Schema, blocks: bytearray, legend: FeatureTable | None = None) -> Scores:
    shape = len(schema.sources), schema.target.width
    rows = np.frombuffer(bytes(blocks)).reshape(
        -1, (width := math.prod(shape)) + len(schema.features)
    )
    scores = Scores.of_matrices(schema, rows[:, :width].reshape(-1, *shape).swapaxes(0, 1))
    if not schema.features:
        return scores
    legend = legend or FeatureTable.blank(0, len(schema.features))
    return replace(
        scores, features=FeatureColumns(schema.features, [legend.with_cells(rows[:, width:])])
    )
