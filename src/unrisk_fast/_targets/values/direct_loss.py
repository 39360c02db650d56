"""The usual method for a regression, as a peer in a backtest."""

import numpy as np

from ..._core.arrays import Array
from ..._core.trees import boosted_trees, one_thread
from ..._data.features import are_gaps
from ..._data.rows import Rows
from .errors import predictions_of


class DirectLoss:
    """NannyML's direct loss estimation (DLE) of the MAE: boosted trees learn each reference row's
    absolute error from its features and its prediction. These trees are scikit-learn's, with their
    default settings, where NannyML has LightGBM's."""

    def __init__(self, reference: Rows) -> None:
        errors = np.abs(predictions_of(reference) - reference.labels)
        self._trees = boosted_trees(_inputs(reference), errors, None)

    def __call__(self, rows: Rows) -> float:
        with one_thread():
            return float(self._trees.predict(_inputs(rows)).clip(0).mean())


def _inputs(rows: Rows) -> Array:
    cells = rows.features.cells
    # The trees take NaN for a gap, but cannot bin a column that has nothing else.
    is_kept = ~are_gaps(cells) | are_gaps(cells).all(0)
    return np.column_stack([np.where(is_kept, cells, np.nan), predictions_of(rows)])
