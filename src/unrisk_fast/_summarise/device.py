"""Scores that are on a GPU: summed there, so that only the sums and sampled rows move.

Neither PyTorch nor CuPy is imported; whoever holds such an array has done that.
"""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._check.gate import read_scores
from .._check.scores import Scores
from .._core.arrays import Array, row_chunks
from .._core.errors import InputError
from .._data.rows import Rows
from .._data.schema import Schema
from ..kernels._numpy import score_sums_in
from .summary import Moments, Squashing


def library(array: Any) -> Any:
    """The module of an array that is on an accelerator; otherwise None."""
    if type(array).__module__.startswith("cupy"):
        return sys.modules["cupy"]
    return sys.modules["torch"] if getattr(array, "is_cuda", False) else None


def first_rows(views: Any, n: int) -> Any:
    if isinstance(views, Mapping):
        return {name: view[:n] for name, view in views.items()}
    return [view[:n] for view in views]


def all_on_device(views: Any) -> bool:
    """Whether they are matrices of one shape on one device; anything else goes by the host."""
    arrays = list(views.values()) if isinstance(views, Mapping) else views
    if not isinstance(arrays, list | tuple) or not arrays or not all(map(library, arrays)):
        return False
    return len({(str(x.device), tuple(x.shape)) for x in arrays}) == 1 and arrays[0].ndim == 2


class DeviceScores:
    def __init__(self, views: Any, schema: Schema) -> None:
        if isinstance(views, Mapping):
            by_name = set(views) == set(schema.views)
            views = [views[name] for name in (schema.views if by_name else views)]
        self.arrays, self.schema, self.xp = views, schema, library(views[0])

    def __len__(self) -> int:
        return len(self.arrays[0])

    def _on_host(self, rows: Any) -> Scores:
        return read_scores([x[rows] for x in self.arrays], like=self.schema)

    def _doubles(self, array: Any) -> Any:
        if self.xp.__name__ == "cupy":
            return self.xp.asarray(array, dtype=np.float64)
        return self.xp.as_tensor(array).detach().to(self.arrays[0].device, self.xp.float64)

    def take(self, index: Array | slice) -> Rows:
        scores = self._on_host(index)
        return scores.take(np.arange(len(scores)))

    def moments(self, squashing: Squashing) -> Moments:
        recipe = squashing.recipe(self.schema)
        centre, scale = self._doubles(recipe.centre), self._doubles(recipe.scale)
        recipe, totals = recipe._replace(centre=centre, scale=scale), [0, 0, 0]
        for rows in row_chunks(len(self), self.schema.target.width**2, 1 << 24):
            sums = score_sums_in(self.xp, [self._doubles(x[rows]) for x in self.arrays], recipe)
            if sums is None:
                self._on_host(rows).check(first_row=rows.start)
                raise InputError(f"one of the rows {rows.start} to {rows.stop - 1} is not valid")
            totals = [total + part for total, part in zip(totals, sums)]
        tensor, cross, partition = (np.array(x.tolist()) for x in totals)  # type: ignore[attr-defined]
        return Moments(tensor, cross, float(partition))
