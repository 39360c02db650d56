"""Accepts a few rows of a classifier's scores in microseconds, if they are plainly valid."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._core.names import Names
from ..._data.schema import MAX_SCORE
from ..._data.target import QUICK_ROWS, QuickCheck
from ...kernels._backend import active
from .scores import probability_tolerance


def quick_scores(n_classes: int, kind: str) -> QuickCheck:
    are_probabilities = kind == "probabilities"
    # The margin leaves a sum that rounding could put on either side to the gate.
    limit = 0.99 * probability_tolerance(n_classes) if are_probabilities else MAX_SCORE
    kernel = active().few_rows

    def accept(sources: Sequence[Any]) -> bytes | None:
        arrays = []
        for source in sources:
            if type(source) is list and 0 < len(source) <= QUICK_ROWS:
                try:
                    source = np.asarray(source)
                except (TypeError, ValueError):
                    return None
            # A masked array is an ndarray too, and the kernel would read what its mask hides.
            if type(source) is not np.ndarray or not source.ndim or len(source) > QUICK_ROWS:
                return None
            if source.ndim == 1 and are_probabilities and source.dtype.char == "f":
                # The gate takes the first class's probability in float32, and the kernel would not.
                source = np.array([1 - source, source]).T
            arrays.append(source)
        return kernel(arrays, n_classes, QUICK_ROWS, are_probabilities, limit)

    return accept


def quick_votes(classes: Names) -> QuickCheck:
    positions = {name: position for position, name in enumerate(classes)}

    def accept(sources: Sequence[Any]) -> bytes | None:
        if not _are_short(sources):
            return None
        try:
            votes = np.array([[positions[vote] for vote in source] for source in sources])
        except (KeyError, TypeError, ValueError):
            return None
        return (votes.T[:, :, None] == np.arange(len(classes))).astype(np.float64).tobytes()

    return accept


def _are_short(sources: Sequence[Any]) -> bool:
    try:
        return all(
            type(rows) in (np.ndarray, list) and 0 < len(rows) <= QUICK_ROWS for rows in sources
        )
    except TypeError:  # An array without dimensions has no length.
        return False
