"""What the user does with the scores: a threshold, and the costs of errors."""

from typing import Any

import numpy as np

from .._core.arrays import Array, as_numbers
from .._core.names import Names
from .._data.schema import Schema
from .._data.target import Target
from .._read.headers import class_orders
from .._read.tables import column_names, is_table
from .._targets.classes.target import Classes
from .indexes import index_of


def check_threshold(threshold: float, schema: Schema) -> None:
    schema.target.check_threshold(threshold, schema.judged_kind)


def read_costs(costs: Any, target: Target | Names) -> Array | None:
    """Returns (true outcome, predicted outcome). Names stand for a classifier with those classes,
    and a table is matched to the names by its index and its columns."""
    if costs is None:
        return None
    if not isinstance(target, Target):
        target = Classes(target)
    matrix = target.read_costs(as_numbers(costs, "costs").astype(np.float64))
    if is_table(costs):
        index = index_of(costs)
        row_names = list(range(len(matrix)) if index is None else index)
        for axis, names in enumerate([row_names, column_names(costs)]):
            orders, _, _ = class_orders({"costs": names}, target.names, earlier=target.names)
            matrix = matrix.take([names.index(name) for name in orders["costs"]], axis)
    return matrix
