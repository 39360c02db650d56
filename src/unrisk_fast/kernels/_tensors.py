"""Third-order moments, and their decomposition."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array, Seed, as_numbers, check_finite, generator, row_chunks
from .._errors import InputError, check_between, check_count
from ._backend import active, thread_count

MAX_ENTRIES = 256**3
MAX_COLUMNS = 4096


def is_native_float(array: Array) -> bool:
    return array.dtype in (np.float32, np.float64)


def third_moment(a: ArrayLike, b: ArrayLike, c: ArrayLike, threads: int | None = None) -> Array:
    """The mean over rows of the outer product: ``T[i, j, l] = mean(a[:, i] * b[:, j] * c[:, l])``.

    The arrays may be strided, read-only or memory-mapped, and are never copied whole. Products
    and sums are float64, with the same bits for any number of threads. NaN propagates.

    >>> third_moment([[1.0], [3.0]], [[2.0], [2.0]], [[1.0, 0.0], [1.0, 1.0]])
    array([[[4., 3.]]])
    """
    arrays = [as_numbers(x, name) for x, name in zip((a, b, c), "abc")]
    for x, name in zip(arrays, "abc"):
        if x.ndim != 2 or x.size == 0:
            raise InputError(f"{name} must have rows and columns; its shape is {x.shape}")
        if len(x) != len(arrays[0]):
            raise InputError(f"{name} has {len(x)} rows, but a has {len(arrays[0])}")
    n, widths = len(arrays[0]), [x.shape[1] for x in arrays]
    if math.prod(widths) > MAX_ENTRIES or max(widths) > MAX_COLUMNS:
        raise InputError(
            f"a tensor of shape {tuple(widths)} is past the limit of {MAX_ENTRIES:,} entries "
            f"and {MAX_COLUMNS} on a side"
        )
    kernels, count = active(), thread_count(threads)
    if all(map(is_native_float, arrays)):
        return kernels.third_sum(arrays, count) / n
    total = np.zeros(widths)
    for rows in row_chunks(n, sum(widths)):
        total += kernels.third_sum([x[rows].astype(np.float64) for x in arrays], count)
    return total / n


@dataclass(frozen=True)
class Decomposition:
    """``tensor ~ sum(weights[j] * v (x) v (x) v)`` over the columns ``v`` of ``vectors``."""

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

    Each component is the heaviest of ``restarts`` runs from random starts, and is then deflated.

    >>> tensor = np.zeros((2, 2, 2))
    >>> tensor[0, 0, 0], tensor[1, 1, 1] = 3, 2
    >>> tensor_power(tensor, 2).weights.round(6)
    array([3., 2.])
    """
    cube = as_numbers(tensor, "tensor")
    if cube.ndim != 3 or len(set(cube.shape)) != 1 or not 0 < cube.size <= MAX_ENTRIES:
        raise InputError(f"tensor must be a cube of side 1 to 256; its shape is {cube.shape}")
    check_finite(cube, "tensor")
    for name, count in ("rank", rank), ("restarts", restarts), ("max_iterations", max_iterations):
        check_count(name, count)
    check_between("tolerance", tolerance)
    if rank > len(cube):
        raise InputError(f"rank {rank} is more than the tensor's side, {len(cube)}")
    cube = cube.astype(np.float64)
    scale = np.abs(cube).max() or 1.0  # squared lengths would overflow or vanish otherwise
    cube /= scale
    cube = cube + cube.transpose(1, 2, 0) + cube.transpose(2, 0, 1)
    cube = (cube + cube.transpose(1, 0, 2)) / 6
    starts = generator(rng).normal(size=(rank, restarts, len(cube)))
    starts /= np.linalg.norm(starts, axis=2, keepdims=True)
    weights, rows, iterations, steps = active().power_iterations(
        cube, starts, max_iterations, tolerance
    )
    rest = cube - (rows.T * weights)[:, None] * rows.T @ rows
    residual = float(np.linalg.norm(rest) / (np.linalg.norm(cube) or 1.0))
    converged = bool(np.all(steps <= tolerance))
    return Decomposition(weights * scale, rows.T, converged, iterations, residual)
