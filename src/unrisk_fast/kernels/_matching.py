"""Maximum-weight bipartite matching, and how close the next one comes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array, as_numbers
from .._errors import InputError
from ._backend import active

MAX_REGRET_SIDE = 4096


def match(weights: ArrayLike) -> Array:
    """Each row's column in the matching of greatest total weight, in O(k^3).

    With more rows than columns, the rows left out get -1. A weight of ``-inf`` forbids a pair.
    NaN, ``+inf`` and a matrix with no full matching raise ``InputError``. Among tied matchings a
    back end always returns the same one; `second_best_match` reveals the tie by a gap of 0.

    >>> match([[1, 5], [2, 4]])
    array([1, 0])
    """
    return _solve(*_checked(weights), with_regrets=False)[0]


@dataclass(frozen=True)
class RunnerUp:
    """The best matching, the next one (None if there is none), and their difference in weight."""

    best: Array
    second: Array | None
    gap: float


def second_best_match(weights: ArrayLike) -> RunnerUp:
    """The two best matchings, under the rules of `match`, in O(k^3).

    >>> second_best_match([[1, 5], [2, 4]])
    RunnerUp(best=array([1, 0]), second=array([0, 1]), gap=2.0)
    """
    matrix, scale = _checked(weights)
    best, regrets = _solve(matrix, scale, with_regrets=True)
    if not np.isfinite(regrets).any():
        return RunnerUp(best, None, np.inf)
    row = int(regrets.argmin())
    without = matrix.copy()
    without[row, best[row]] = -np.inf
    return RunnerUp(best, match(without), float(regrets[row]))


def match_with_regrets(weights: ArrayLike) -> tuple[Array, Array]:
    """`match`, and for each matched row the weight lost if it may not have its column."""
    return _solve(*_checked(weights), with_regrets=True)


def _checked(weights: ArrayLike) -> tuple[Array, float]:
    """The matrix, and a power of two to divide it by so that no sum along a path overflows."""
    matrix = as_numbers(weights, "weights").astype(np.float64, copy=False)
    if matrix.ndim != 2:
        raise InputError(f"weights must be a matrix; its shape is {matrix.shape}")
    high, low = matrix.max(initial=0), matrix.min(initial=0)
    if not high < np.inf:
        row, column = np.argwhere(~(matrix < np.inf))[0]
        raise InputError(
            f"weights, row {row}, column {column}: {matrix[row, column]} is not allowed; "
            "use -inf to forbid a pair"
        )
    if low == -np.inf:
        low = matrix.min(initial=0, where=matrix > low)
    return matrix, 2.0**64 if max(high, -low) > 1e280 else 1.0


def _solve(matrix: Array, scale: float, with_regrets: bool) -> tuple[Array, Array]:
    tall = len(matrix) > matrix.shape[1]
    wide = matrix.T if tall else matrix
    short, long = wide.shape
    if scale != 1:
        wide = wide / scale
    if with_regrets:
        if long > MAX_REGRET_SIDE:
            raise InputError(f"a second-best matching takes {MAX_REGRET_SIDE} a side; got {long}")
        wide = np.vstack([wide, np.zeros((long - short, long))])
    found = active().assign(wide, with_regrets) if short else (np.empty(0, np.int64), np.empty(0))
    if found is None:
        raise InputError("every full matching uses a pair whose weight is -inf")
    with np.errstate(over="ignore"):
        partners, regrets = found[0][:short], found[1][:short] * scale
    if not tall:
        return partners, regrets
    columns, by_row = np.full(long, -1), np.full(long, np.inf)
    columns[partners] = np.arange(short)
    if with_regrets:
        by_row[partners] = regrets
    return columns, by_row
