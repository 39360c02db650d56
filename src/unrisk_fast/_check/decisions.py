"""What the user does with the scores: a threshold, and the costs of errors."""

from typing import Any

import numpy as np

from .._core.arrays import Array, as_numbers, check_finite
from .._core.errors import InputError, check_between, option
from .._core.names import Names
from .._data.schema import Schema
from .._read.headers import class_orders
from .._read.tables import column_names, is_table
from .._targets.classes.scores import classes_of
from .indexes import index_of


def check_threshold(threshold: float, schema: Schema) -> None:
    check_between(option("threshold").rstrip("="), threshold, 0, 1)
    if (
        schema.target.width != 2
        or schema.judged_kind == "votes"
        or classes_of(schema).loss != "log"
    ):
        raise InputError(f"{option('threshold')} needs two classes' probabilities or logits")


def read_costs(costs: Any, classes: Names) -> Array | None:
    if costs is None:
        return None
    n_classes, matrix = len(classes), as_numbers(costs, "costs").astype(np.float64)
    matrix = matrix.reshape(n_classes, -1) if matrix.shape == (n_classes**2,) else matrix
    if matrix.shape != (n_classes, n_classes):
        raise InputError(
            f"costs needs {n_classes} rows, one for each true class, of {n_classes} values, one "
            f"for each predicted class; its shape is {matrix.shape}"
        )
    check_finite(matrix, "costs")
    if is_table(costs):
        index = range(n_classes) if (own := index_of(costs)) is None else own
        for axis, names in enumerate([list(index), column_names(costs)]):
            order = class_orders({"costs": names}, classes, earlier=classes)[0]["costs"]
            matrix = matrix.take(list(map(names.index, order)), axis)
    return matrix
