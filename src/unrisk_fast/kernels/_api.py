"""The public kernels: each checks its arguments, and calls the active back end."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Array, as_numbers, check_finite, row_chunks
from .._core.errors import InputError, check_between, check_count
from .._core.numerics import Seed, generator
from ._backend import active, thread_count

# Larger tensors, and larger matrices for a second-best matching, are refused.
MAX_ENTRIES = 256**3
MAX_COLUMNS = 4096
MAX_REGRET_SIDE = 4096


def is_native_float(array: Array) -> bool:
    return array.dtype in (np.float32, np.float64)


def third_moment(a: ArrayLike, b: ArrayLike, c: ArrayLike, threads: int | None = None) -> Array:
    """The mean over rows of the outer product: ``T[i, j, l] = mean(a[:, i] * b[:, j] * c[:, l])``.

    Parameters
    ----------
    a, b, c
        Matrices with the same rows. They may be strided, read-only or memory-mapped, and are never
        copied whole. NaN propagates.
    threads
        Any number gives the same bits.

    Returns
    -------
    numpy.ndarray
        The tensor, in float64. The products and sums are in float64 too.

    Examples
    --------
    >>> third_moment([[1.0], [3.0]], [[2.0], [2.0]], [[1.0, 0.0], [1.0, 1.0]])
    array([[[4., 3.]]])
    """
    arrays = [as_numbers(x, name) for x, name in zip((a, b, c), "abc")]
    for x, name in zip(arrays, "abc"):
        if x.ndim != 2 or x.size == 0:
            raise InputError(f"{name} must have rows and columns; its shape is {x.shape}")
        if len(x) != len(arrays[0]):
            raise InputError(f"{name} has {len(x)} rows, but a has {len(arrays[0])}")
    n_rows = len(arrays[0])
    widths = [x.shape[1] for x in arrays]
    if math.prod(widths) > MAX_ENTRIES or max(widths) > MAX_COLUMNS:
        raise InputError(
            f"a tensor of shape {tuple(widths)} is past the limit of {MAX_ENTRIES:,} entries "
            f"and {MAX_COLUMNS} on a side"
        )

    kernels = active()
    n_threads = thread_count(threads)
    if all(map(is_native_float, arrays)):
        return kernels.third_sum(arrays, n_threads) / n_rows
    total = np.zeros(widths)
    for rows in row_chunks(n_rows, sum(widths)):
        total += kernels.third_sum([x[rows].astype(np.float64) for x in arrays], n_threads)
    return total / n_rows


@dataclass(frozen=True)
class Decomposition:
    """``tensor ~ sum(weights[j] * v (x) v (x) v)`` over the columns ``v`` of ``vectors``.

    Examples
    --------
    >>> ur.kernels.tensor_power(np.ones((2, 2, 2)), 1).converged
    True
    """

    weights: Array
    vectors: Array
    converged: bool
    """Whether every component's last step was within the tolerance."""
    iterations: Array
    residual: float
    """The Frobenius norm of what the components leave, over the tensor's own."""


def tensor_power(
    tensor: ArrayLike,
    rank: int,
    rng: Seed = 0,
    *,
    restarts: int = 10,
    max_iterations: int = 100,
    tolerance: float = 1e-10,
) -> Decomposition:
    """The robust tensor power method of Anandkumar et al., on the tensor's symmetric part.

    Parameters
    ----------
    tensor
        A (k, k, k) array.
    rank
        The number of components. Each is subtracted before the next is sought.
    restarts, rng
        A component is the heaviest of so many runs, from starts that this seed draws.
    max_iterations, tolerance
        A run ends after so many steps, or when a step is this short.

    Returns
    -------
    Decomposition
        The components, and whether they converged.

    Examples
    --------
    >>> tensor = np.zeros((2, 2, 2))
    >>> tensor[0, 0, 0], tensor[1, 1, 1] = 3, 2
    >>> tensor_power(tensor, 2).weights.round(6)
    array([3., 2.])
    """
    cube = as_numbers(tensor, "tensor")
    if cube.ndim != 3 or len(set(cube.shape)) != 1 or not 0 < cube.size <= MAX_ENTRIES:
        raise InputError(f"tensor must be a cube of side 1 to 256; its shape is {cube.shape}")
    check_finite(cube, "tensor")
    check_count("rank", rank)
    check_count("restarts", restarts)
    check_count("max_iterations", max_iterations)
    check_between("tolerance", tolerance)
    if rank > len(cube):
        raise InputError(f"rank {rank} is more than the tensor's side, {len(cube)}")

    cube = cube.astype(np.float64)
    # Without this scaling, squared lengths could overflow or vanish.
    scale = np.abs(cube).max() or 1.0
    cube /= scale
    cube = cube + cube.transpose(1, 2, 0) + cube.transpose(2, 0, 1)
    cube = (cube + cube.transpose(1, 0, 2)) / 6
    starts = generator(rng).normal(size=(rank, restarts, len(cube)))
    starts /= np.linalg.norm(starts, axis=2, keepdims=True)
    kernels = active()
    weights, rows, iterations, steps = kernels.power_iterations(
        cube, starts, max_iterations, tolerance
    )

    rest = cube - (rows.T * weights)[:, None] * rows.T @ rows
    residual = float(np.linalg.norm(rest) / (np.linalg.norm(cube) or 1.0))
    converged = bool(np.all(steps <= tolerance))
    return Decomposition(weights * scale, rows.T, converged, iterations, residual)


def match(weights: ArrayLike) -> Array:
    """Each row's column in the matching of greatest total weight, in O(k^3).

    Parameters
    ----------
    weights
        A matrix, in which ``-inf`` forbids a pair. NaN, ``+inf`` and a matrix with no full matching
        raise `InputError`.

    Returns
    -------
    numpy.ndarray
        With more rows than columns, the rows left out get -1. Among tied matchings a back end
        always returns the same one; `second_best_match` reveals the tie by a gap of 0.

    Examples
    --------
    >>> match([[1, 5], [2, 4]])
    array([1, 0])
    """
    matrix, scale = _checked(weights)
    return _solve(matrix, scale, with_regrets=False)[0]


@dataclass(frozen=True)
class RunnerUp:
    """The best matching, the next one (None if there is none), and their difference in weight.

    Examples
    --------
    >>> ur.kernels.second_best_match([[1, 1], [1, 1]]).gap
    0.0
    """

    best: Array
    second: Array | None
    gap: float


def second_best_match(weights: ArrayLike) -> RunnerUp:
    """The two best matchings, in O(k^3).

    Parameters
    ----------
    weights
        As for `match`.

    Returns
    -------
    RunnerUp
        Both, and the gap between them.

    Examples
    --------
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
    """Returns `match`, and each matched row's regret: the total weight that would be lost if the
    row could not have its column."""
    matrix, scale = _checked(weights)
    return _solve(matrix, scale, with_regrets=True)


def _checked(weights: ArrayLike) -> tuple[Array, float]:
    """Returns the matrix, and a power of two to divide it by so that no sum overflows."""
    matrix = as_numbers(weights, "weights").astype(np.float64, copy=False)
    if matrix.ndim != 2:
        raise InputError(f"weights must be a matrix; its shape is {matrix.shape}")
    high = matrix.max(initial=0)
    low = matrix.min(initial=0)
    if not high < np.inf:
        row, column = np.argwhere(~(matrix < np.inf))[0]
        raise InputError(
            f"weights, row {row}, column {column}: {matrix[row, column]} is not allowed; "
            "use -inf to forbid a pair"
        )
    if low == -np.inf:
        low = matrix.min(initial=0, where=matrix > low)
    scale = 2.0**64 if max(high, -low) > 1e280 else 1.0
    return matrix, scale


def _solve(matrix: Array, scale: float, with_regrets: bool) -> tuple[Array, Array]:
    """The back ends take no more rows than columns, so a tall matrix is solved transposed."""
    n_rows, n_columns = matrix.shape
    if n_rows <= n_columns:
        return _solve_wide(matrix, scale, with_regrets)
    rows, regrets_by_column = _solve_wide(matrix.T, scale, with_regrets)
    columns = np.full(n_rows, -1)
    columns[rows] = np.arange(n_columns)
    regrets = np.full(n_rows, np.inf)
    if with_regrets:
        regrets[rows] = regrets_by_column
    return columns, regrets


def _solve_wide(matrix: Array, scale: float, with_regrets: bool) -> tuple[Array, Array]:
    n_rows, n_columns = matrix.shape
    if with_regrets and n_columns > MAX_REGRET_SIDE:
        raise InputError(f"a second-best matching takes {MAX_REGRET_SIDE} a side; got {n_columns}")
    if not n_rows:
        return np.empty(0, np.int64), np.empty(0)
    if scale != 1:
        matrix = matrix / scale
    if with_regrets:
        # Regrets come from cycles of exchanges, so rows of zeros hold the spare columns.
        matrix = np.vstack([matrix, np.zeros((n_columns - n_rows, n_columns))])

    solution = active().assign(matrix, with_regrets)
    if solution is None:
        raise InputError("every full matching uses a pair whose weight is -inf")
    columns, regrets = solution
    with np.errstate(over="ignore"):
        return columns[:n_rows], regrets[:n_rows] * scale
