"""Means within each true class: the confusion matrix, and the scores' means."""

from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._data.predictive import Predictive
from ..._data.rows import Rows
from ...kernels._lazy import Lazy, outer, stack
from .scores import credit

RARE_ROWS = 30  # A class with fewer expected rows has no usable figures of its own.


class Tables(NamedTuple):
    """Each is (true class, column), and holds the class's share times its mean of the column."""

    confusion: Array
    class_scores: Array
    """X of Steinhardt and Liang's equation 18."""
    views: Array
    """For each view: of its scores, and last of their squared length."""

    @staticmethod
    def results(predictive: Predictive) -> list[Lazy]:
        rows = predictive.rows
        views = [stack([view, view.squares()]) for view in rows.sources[: rows.n_views]]
        model = rows.sources[rows.n_views :]
        return [outer(predictive.weights, columns) for columns in (credit(rows), *views, *model)]

    @classmethod
    def of(cls, rows: Rows, sums: list[Array]) -> "Tables":
        """Names the arrays that a sweep gave for `results`."""
        views = np.array(sums[1 : 1 + rows.n_views])
        class_scores = sums[-1] if rows.schema.model_kind else views[..., :-1].sum(0)
        return cls(sums[0], class_scores, views)
