"""A few rows at a time: checked in microseconds, and held until there are enough for a pass."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from .._data.schema import MAX_SCORE, Schema, probability_tolerance
from ..kernels._backend import active
from .features import FeatureTable, Words
from .scores import Scores

SMALL = 16  # rows


class QuickGate:
    """Accepts only what is plainly valid. The full gate judges the rest, and words the errors."""

    def __init__(self, schema: Schema) -> None:
        self.schema, self.k = schema, len(schema.classes)
        self.usable = schema.model_kind in (None, schema.kind) and schema.loss != "additive"
        self.usable &= bool(schema.views)
        self.positions = {name: j for j, name in enumerate(schema.classes)}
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


def as_block(scores: Scores) -> tuple[bytes, Words]:
    """(rows, sources x classes + features) float64, and the features' words."""
    matrices = [scores.matrix(v, slice(None)) for v in range(len(scores.arrays))]
    features, words = (
        scores.features.coded() if scores.features else (np.empty((len(scores), 0)), {})
    )
    return np.hstack([*matrices, features], dtype=np.float64).tobytes(), words


def as_scores(schema: Schema, blocks: bytearray, words: Words | None = None) -> Scores:
    shape = len(schema.sources), len(schema.classes)
    rows = np.frombuffer(bytes(blocks)).reshape(
        -1, (width := math.prod(shape)) + len(schema.features)
    )
    scores = Scores.of_matrices(schema, rows[:, :width].reshape(-1, *shape).swapaxes(0, 1))
    features = FeatureTable(schema.features, [rows[:, width:]], words=words or {})
    return replace(scores, features=features) if schema.features else scores
