"""Boosted regression trees. scikit-learn grows them, and a kernel of ours evaluates them."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.errors import import_extra
from ._tables import forest

COARSE_VALUES = 255  # scikit-learn has so many bins.


@dataclass(frozen=True)
class Trees:
    """The arrays that `forest` takes. They predict some twenty times as fast as the booster."""

    nodes: Array
    numbers: Array
    intercept: float

    @classmethod
    def fitted(cls, table: Array, target: Array, weights: Array | None, **options: Any) -> "Trees":
        """The ``options`` are those of HistGradientBoostingRegressor, for the squared error. The
        table has no NaN, because a gap is coded as a large number."""
        booster = import_extra("sklearn.ensemble", "sklearn").HistGradientBoostingRegressor
        if weights is not None:
            table = _coarsened(table)
        # On tables this small, more threads would only spin.
        with _thread_pools().limit(limits=1):
            booster = booster(early_stopping=False, random_state=0, **options)
            booster.fit(table, target, weights)

        # scikit-learn has no public name for its trees, so a test compares these with `predict`.
        trees = [predictor.nodes for (predictor,) in booster._predictors]
        nodes = np.full((len(trees), max(map(len, trees)), 3), -1)
        numbers = np.zeros(nodes.shape[:2])
        for i, tree in enumerate(trees):
            is_leaf = tree["is_leaf"].astype(bool)
            columns = np.where(is_leaf, -1, tree["feature_idx"])
            nodes[i, : len(tree)] = np.transpose([columns, tree["left"], tree["right"]])
            numbers[i, : len(tree)] = np.where(is_leaf, tree["value"], tree["num_threshold"])
        return cls(nodes, numbers, float(booster._baseline_prediction.item()))

    def __call__(self, table: Array) -> Array:
        return forest(table, self.nodes, self.numbers) + self.intercept


def _coarsened(table: Array) -> Array:
    """Moves each cell to the nearest of a few of its column's values. scikit-learn then cuts midway
    between those. Otherwise it finds weighted quantiles one by one, which takes seconds."""
    places = np.linspace(0, len(table) - 1, COARSE_VALUES).astype(np.intp)
    columns = []
    for cells in table.T.astype(float):
        values = np.unique(np.sort(cells)[places])
        columns.append(values[np.searchsorted((values[1:] + values[:-1]) / 2, cells)])
    return np.transpose(columns)


@cache
def _thread_pools() -> Any:
    return import_extra("threadpoolctl", "sklearn").ThreadpoolController().select(user_api="openmp")
