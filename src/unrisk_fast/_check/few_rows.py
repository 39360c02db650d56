"""A few rows at a time: checked in microseconds, and held until there are enough for a pass."""

from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.schema import MAX_SCORE, Schema, probability_tolerance
from .scores import Scores

SMALL = 16  # rows


class QuickGate:
    """Accepts only what is plainly valid. The full gate judges the rest, and words the errors."""

    def __init__(self, schema: Schema) -> None:
        self.schema, self.k = schema, len(schema.classes)
        self.usable = schema.model_kind in (None, schema.kind) and schema.loss != "additive"
        self.positions = {name: j for j, name in enumerate(schema.classes)}
        self.tolerance = 0.99 * probability_tolerance(self.k)

    def __call__(self, views: Any, model: Any) -> Array | None:
        """A copy of the rows: (sources, rows, classes), or (sources, rows) for single columns."""
        schema = self.schema
        if not self.usable or (model is None) != (schema.model_kind is None):
            return None
        if type(views) is dict and len(views) == len(schema.views):
            views = [views.get(name) for name in schema.views]
        if type(views) not in (list, tuple) or len(views) != len(schema.views):
            return None
        sources = views if model is None else [*views, model]
        try:
            for source in sources:
                if type(source) not in (np.ndarray, list) or not 0 < len(source) <= SMALL:
                    return None
            if schema.kind == "votes":
                return np.array([[self.positions[vote] for vote in source] for source in sources])
            block = np.array(sources)
        except (KeyError, TypeError, ValueError):
            return None
        column = block.ndim == 2 and self.k == 2
        if block.dtype.kind != "f" or not (column or block.shape[2:] == (self.k,)):
            return None
        if schema.kind == "logits":
            return block if float(np.vdot(block, block)) <= MAX_SCORE**2 / 2 else None
        if column:
            return block if all(0 <= p <= 1 for p in block.ravel().tolist()) else None
        for row in block.reshape(-1, self.k).tolist():
            if not (abs(sum(row) - 1) <= self.tolerance and min(row) >= 0):
                return None
        return block


def as_block(scores: Scores) -> Array:
    return np.array([scores.matrix(v, slice(None)) for v in range(len(scores.arrays))])


def as_batches(schema: Schema, blocks: list[Array]) -> list[Scores]:
    alike = ([block for block in blocks if block.ndim == ndim] for ndim in (2, 3))
    return [Scores(schema, list(np.concatenate(each, axis=1))) for each in alike if each]
