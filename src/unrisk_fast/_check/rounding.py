"""A value that recurs in the reference, where one side has written it with fewer decimals.

Recurring values are compared exactly, so a third that is logged as 0.333333 would be a new value.
"""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from .._core.arrays import Array
from .._core.numerics import thinned
from .._data.features import FeatureTable

TELLING_ROWS = 2000
RECURRING = 0.005  # A value that this share of those rows have is no chance tie.
# One decimal is too coarse to be taken for an exporter's, and float32 holds no more than these.
DECIMALS = range(2, 9)
MOST_CHANGE = 0.05  # Rounding that changes a value by more than this share has lost it.

_RECURRING: WeakKeyDictionary[FeatureTable, dict[int, Array]] = WeakKeyDictionary()


def unrounded(table: FeatureTable, reference: FeatureTable) -> FeatureTable:
    """Returns the table with the reference's own value wherever it lacks a recurring fraction of
    the reference, and has one that differs from it only by rounding."""
    if reference not in _RECURRING:
        _RECURRING[reference] = _recurring_fractions(reference)
    cells = table.cells
    for j, usual in _RECURRING[reference].items():
        values, codes = np.unique(table.cells[:, j], return_inverse=True)
        lacking = usual[~np.isin(usual, values)]
        if not len(lacking):
            continue
        nearest = lacking[np.searchsorted((lacking[1:] + lacking[:-1]) / 2, values)]
        is_same = _differ_by_rounding(values, nearest) & ~np.isin(values, usual)
        if is_same.any():
            cells = cells.copy(order="K") if cells is table.cells else cells
            cells[:, j] = np.where(is_same, nearest, values)[codes]
    return table if cells is table.cells else replace(table, cells=cells)


def _recurring_fractions(reference: FeatureTable) -> dict[int, Array]:
    """Returns them in order, for each column that has any."""
    cells = reference.cells[thinned(len(reference.cells), TELLING_ROWS)]
    fewest = max(2, int(RECURRING * len(cells)))
    ordered = np.sort(cells, axis=0)
    starts = ordered[: 1 - fewest]
    recurs = (starts == ordered[fewest - 1 :]) & (starts != np.round(starts))
    return {int(j): np.unique(starts[recurs[:, j], j]) for j in np.flatnonzero(recurs.any(0))}


def _differ_by_rounding(first: Array, second: Array) -> Array:
    first = first.astype(np.float64)
    second = second.astype(np.float64)
    is_rounding = np.zeros(len(first), bool)
    for exact, rounded in (first, second), (second, first):
        for decimals in DECIMALS:
            is_rounding |= np.round(exact, decimals).astype(np.float32) == rounded
    return is_rounding & (np.abs(first - second) <= MOST_CHANGE * np.abs(second))
