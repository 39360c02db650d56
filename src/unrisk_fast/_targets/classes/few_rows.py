"""Accepts a few rows of a classifier's scores in microseconds, if they are plainly valid."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._core.names import Names
from ..._data.schema import MAX_SCORE
from ..._data.target import QuickCheck
from ...kernels._backend import active
from .scores import probability_tolerance

MOST_ROWS = 16


def quick_scores(n_classes: int, kind: str) -> QuickCheck:
    are_probabilities = kind == "probabilities"
    # The margin leaves a sum that rounding could put on either side to the gate.
    limit = 0.99 * probability_tolerance(n_classes) if are_probabilities else MAX_SCORE
    kernel = active().few_rows

    def accept(sources: Sequence[Any]) -> bytes | None:
        if type(sources[0]) is list:
            if not _are_short(sources):
                return None
            try:
                sources = list(map(np.asarray, sources))
            except (TypeError, ValueError):
                return None
        return kernel(sources, n_classes, MOST_ROWS, are_probabilities, limit)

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
            type(rows) in (np.ndarray, list) and 0 < len(rows) <= MOST_ROWS for rows in sources
        )
    except TypeError:  # An array without dimensions has no length.
        return False
