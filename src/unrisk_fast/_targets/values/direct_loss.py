"""The usual method for a regression, as a peer in a backtest."""

import numpy as np

from ..._core.arrays import Array
from ..._data.rows import Rows
from ...kernels._trees import Trees
from .errors import predictions_of


class DirectLoss:
    """NannyML's direct loss estimation (DLE) of the MAE: boosted trees learn each reference row's
    absolute error from its features and its prediction. These trees are scikit-learn's, with their
    default settings, where NannyML has LightGBM's."""

    def __init__(self, reference: Rows) -> None:
        errors = np.abs(predictions_of(reference) - reference.labels)
        self._trees = Trees.fitted(_inputs(reference), errors, None)

    def __call__(self, rows: Rows) -> float:
        return float(self._trees(_inputs(rows)).clip(0).mean())


def _inputs(rows: Rows) -> Array:
    return np.column_stack([rows.features.cells, predictions_of(rows)])
