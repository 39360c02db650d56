"""Scores that are on a GPU are summed there, so that only the sums and the sampled rows move.

This module imports neither PyTorch nor CuPy, because whoever holds such an array has done that.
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
from .moments import Moments, Squashing

CHUNK_CELLS = 1 << 24  # The outer products of one chunk of rows then take 128 MB on the device.


def library(array: Any) -> Any:
    """Returns the module of an array that is on an accelerator, and None for any other."""
    if type(array).__module__.startswith("cupy"):
        return sys.modules["cupy"]
    return sys.modules["torch"] if getattr(array, "is_cuda", False) else None


def first_rows(views: Any, count: int) -> Any:
    if isinstance(views, Mapping):
        return {name: view[:count] for name, view in views.items()}
    return [view[:count] for view in views]


def all_on_device(views: Any) -> bool:
    """Returns whether the views are matrices of one shape on one accelerator."""
    arrays = list(views.values()) if isinstance(views, Mapping) else views
    if not isinstance(arrays, list | tuple) or not arrays or not all(map(library, arrays)):
        return False
    forms = {(str(array.device), tuple(array.shape)) for array in arrays}
    return len(forms) == 1 and arrays[0].ndim == 2


class DeviceScores:
    """A batch of views for which `all_on_device` holds."""

    def __init__(self, views: Any, schema: Schema) -> None:
        if isinstance(views, Mapping):
            names = schema.views if set(views) == set(schema.views) else views.keys()
            views = [views[name] for name in names]
        self.arrays = views
        self.schema = schema
        self.library = library(views[0])

    def __len__(self) -> int:
        return len(self.arrays[0])

    def _on_host(self, rows: Array | slice) -> Scores:
        return read_scores([view[rows] for view in self.arrays], like=self.schema)

    def _doubles(self, array: Any) -> Any:
        """Returns the array in float64, on the views' device."""
        if self.library.__name__ == "cupy":
            return self.library.asarray(array, dtype=np.float64)
        tensor = self.library.as_tensor(array).detach()
        return tensor.to(self.arrays[0].device, self.library.float64)

    def take(self, index: Array | slice) -> Rows:
        scores = self._on_host(index)
        return scores.take(np.arange(len(scores)))

    def without_features(self) -> "DeviceScores":
        """Views have none."""
        return self

    def checked_moments(self, squashing: Squashing) -> Moments:
        """Validates every row, and returns their moments."""
        recipe = squashing.recipe(self.schema)._replace(
            centre=self._doubles(squashing.centre), scale=self._doubles(squashing.scale)
        )
        totals: list[Any] = [0, 0, 0]
        for rows in row_chunks(len(self), self.schema.target.width**2, CHUNK_CELLS):
            views = [self._doubles(view[rows]) for view in self.arrays]
            sums = score_sums_in(self.library, views, recipe)
            if sums is None:
                self._on_host(rows).check(first_row=rows.start)
                raise InputError(f"one of the rows {rows.start} to {rows.stop - 1} is not valid")
            totals = [total + part for total, part in zip(totals, sums)]
        tensor, cross, partition = (np.array(total.tolist()) for total in totals)
        return Moments(tensor, cross, float(partition))
