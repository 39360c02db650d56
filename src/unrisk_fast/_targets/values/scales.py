"""The size of error that is to be expected of a row, from its prediction and its features.

    scale = curve(prediction) x trees(features, prediction)

Boosted trees that predict a row's loss are NannyML's direct loss estimation. The curve comes first
here, because errors that grow with the value span more sizes than a few trees can add up to.
"""

from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import thinned
from ...kernels._trees import Trees

KNOT_ROWS = 100  # So many rows give a mean size to about a tenth.
MOST_KNOTS = 12
LEAST_SHARE = 0.01  # No knot has under this share of the mean size, so that every scale is above 0.
LEAST_FACTOR = 0.2  # The trees' sum may come out near or under 0.
LEAST_TREE_ROWS = 200
MOST_TREE_ROWS = 20_000
MOST_TREE_COLUMNS = 50
TREES = {"max_iter": 40, "learning_rate": 0.2, "max_leaf_nodes": 15, "min_samples_leaf": 20}


@dataclass(frozen=True, eq=False)
class Scales:
    knots: Array
    """The mean predictions of equal bins."""
    sizes: Array
    """The mean size of the error in each."""
    columns: Array | None = None
    """The features that the trees read."""
    trees: Trees | None = None

    @classmethod
    def fitted(cls, predictions: Array, table: Array, sizes: Array, weights: Array) -> "Scales":
        curve = cls._curve(predictions, sizes, weights)
        if not table.shape[1] or len(table) < LEAST_TREE_ROWS or not find_spec("sklearn"):
            return curve
        some = thinned(len(table), MOST_TREE_ROWS)
        usual = curve(predictions[some], table[some])
        factors = sizes[some] / usual
        columns = _most_telling(table[some], factors)
        inputs = _inputs(table[some], columns, predictions[some])
        shares = weights[some] * usual
        trees = Trees.fitted(inputs, factors, shares / shares.mean(), **TREES)
        return cls(curve.knots, curve.sizes, columns, trees)

    @classmethod
    def _curve(cls, predictions: Array, sizes: Array, weights: Array) -> "Scales":
        n_bins = int(np.clip(len(sizes) // KNOT_ROWS, 1, MOST_KNOTS))
        bins = np.searchsorted(np.quantile(predictions, np.arange(1, n_bins) / n_bins), predictions)
        mass = np.bincount(bins, weights)
        knots = np.bincount(bins, weights * predictions)[mass > 0] / mass[mass > 0]
        means = np.bincount(bins, weights * sizes)[mass > 0] / mass[mass > 0]
        least = LEAST_SHARE * np.average(sizes, weights=weights) + 1e-100
        return cls(knots, np.maximum(means, least))

    def __call__(self, predictions: Array, table: Array) -> Array:
        scales = np.interp(predictions, self.knots, self.sizes)
        if self.trees is None or self.columns is None:
            return np.asarray(scales)
        factors = self.trees(_inputs(table, self.columns, predictions))
        return np.asarray(scales * np.maximum(factors, LEAST_FACTOR))


def _inputs(table: Array, columns: Array, predictions: Array) -> Array:
    """The trees need no more than the table's own precision."""
    own = table if len(columns) == table.shape[1] else table.take(columns, 1)
    return np.concatenate([own, predictions[:, None]], axis=1, dtype=table.dtype)


def _most_telling(table: Array, factors: Array) -> Array:
    """Returns the columns whose two halves differ most in the factors."""
    if table.shape[1] <= MOST_TREE_COLUMNS:
        return np.arange(table.shape[1])
    signs = np.sign(table - np.median(table, axis=0))
    covariances = (factors - factors.mean()).astype(np.float32) @ signs
    return np.sort(np.argsort(-np.abs(covariances))[:MOST_TREE_COLUMNS])
