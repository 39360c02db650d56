"""Names a mixture's components from files of log densities and some labels."""

from typing import Any

import numpy as np

from ..._check.faults import Faults
from ..._check.roles import require_column
from ..._core.arrays import Array
from ..._core.errors import InputError
from ..._fit.alignment import Alignment, align
from ..._read.cells import Chunk, are_missing, to_names, to_numbers
from ..._read.inputs import Dialect, find_inputs

INDEX_COLUMNS = ("", "index", "id", "unnamed: 0", "__index_level_0__")


def align_files(
    pattern: str,
    label: str,
    *,
    columns: list[str] | None,
    classes: list[str] | None,
    method: str,
    encoding: str | None,
) -> tuple[list[str], Alignment]:
    """Returns the components' titles, and their classes. Rows without a label are left out."""
    inputs = find_inputs([pattern])
    densities = []
    labels: list[Any] = []
    for file in inputs:
        with file.open(Dialect(encoding)) as source:
            label_column = require_column(source.names, label)
            columns = _component_columns(source.names, label_column, columns)
            n_before = 0
            for chunk in source.chunks(columns, [label_column]):
                y = to_names(chunk.columns[label_column])
                known = ~are_missing(y)
                densities.append(_log_densities(chunk, n_before, columns, known))
                labels += y[known].tolist()
                n_before += len(chunk)
    if not (labels and columns):
        raise InputError(f"{inputs[0]}: no row has a label")

    joint = np.concatenate(densities)
    if len(columns) != joint.shape[1]:  # A column of lists holds several components.
        columns = [str(component) for component in range(joint.shape[1])]
    return columns, align(joint, labels, method, classes)


def _component_columns(names: list[str], label_column: str, wanted: list[str] | None) -> list[str]:
    others = [name for name in names if name != label_column and name.lower() not in INDEX_COLUMNS]
    columns = [require_column(names, name) for name in wanted or others]
    if not columns:
        raise InputError("there is no column of log densities")
    return columns


def _log_densities(chunk: Chunk, n_before: int, columns: list[str], known: Array) -> Array:
    """Returns (labelled rows, components). Minus infinity is valid, as the log of a density 0."""
    faults = Faults(chunk, n_before)
    parts = [to_numbers(chunk.columns[name], chunk.decimal) for name in columns]
    for name, part in zip(columns, parts):
        is_valid = (part < np.inf).all(axis=tuple(range(1, part.ndim)))
        faults.add(known & ~is_valid, name, "is not a log density")
    faults.raise_first(skippable=False)
    return np.column_stack(parts)[known]
