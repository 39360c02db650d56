"""What follows from a predicted and a true value. Each quantity gives a number at each point y of a
predictive distribution's support.

`Rows.scores` has each prediction in float32, which serves to sort and to sample the rows.
`Rows.constants` has it exactly, because an error may be tiny beside the value, as an arrival
time's is.
"""

from dataclasses import replace

import numpy as np

from ..._core.arrays import Array
from ..._data.quantity import Quantity
from ..._data.rows import Rows
from ...kernels._lazy import Lazy, lazy


def predictions_of(rows: Rows) -> Array:
    return rows.constants[:, 0]


def with_predictions(rows: Rows, predictions: Array) -> Rows:
    exact = predictions.astype(np.float64)[:, None]
    return replace(rows, scores=exact[:, None].astype(np.float32), constants=exact)


def _true_value(rows: Rows, y: Lazy | None) -> Lazy:
    assert y is not None
    return y


def _error(rows: Rows, y: Lazy | None) -> Lazy:
    return lazy(predictions_of(rows), rows.lazy_weights) - _true_value(rows, y)


def _squared_error(rows: Rows, y: Lazy | None) -> Lazy:
    error = _error(rows, y)
    return error * error


def _absolute_error(rows: Rows, y: Lazy | None) -> Lazy:
    return abs(_error(rows, y))


def _is_zero(rows: Rows, y: Lazy | None) -> Lazy:
    true = _true_value(rows, y)
    return true.affine(0.0, 0.0).at_least(true * true)


def _relative_error(rows: Rows, y: Lazy | None) -> Lazy:
    """Returns |error / y|, or 0 where y is 0."""
    true = _true_value(rows, y)
    is_zero = _is_zero(rows, y)
    return (1 - is_zero) * abs(_error(rows, y) / (true + is_zero))


TRUE_VALUE = Quantity(_true_value, is_loss=True)
ERROR = Quantity(_error, is_loss=True)
ABSOLUTE_ERROR = Quantity(_absolute_error, is_loss=True)
SQUARED_ERROR = Quantity(_squared_error, is_loss=True)
RELATIVE_ERROR = Quantity(_relative_error, is_loss=True)
IS_ZERO = Quantity(_is_zero)
