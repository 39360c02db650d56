"""Class means from a tensor of third moments: the power method, and least squares after it."""

from dataclasses import dataclass

import numpy as np

from ..._core.arrays import Array
from ..._core.lbfgs import minimise
from ..._core.numerics import Seed
from ...kernels._api import tensor_power


@dataclass(frozen=True)
class Components:
    shares: Array
    means: list[Array]
    """For each view, (columns, components)."""
    converged: bool = True


def _pseudo_inverse(matrix: Array, rank: int) -> Array:
    left, values, right = np.linalg.svd(matrix)
    return (right[:rank].T / (values[:rank] + 1e-14 * values[0])) @ left[:, :rank].T


def by_power_method(tensor: Array, rank: int, rng: Seed) -> Components:
    """Maps views 1 and 2 onto view 3, whitens, and decomposes (Anandkumar et al., section 3.3)."""
    p12, p13, p23 = tensor[:, :, -1], tensor[:, -1], tensor[-1]
    inverse = _pseudo_inverse(p12, rank)
    first, second = p23.T @ inverse, p13.T @ inverse.T
    values, vectors = np.linalg.eigh((first @ p13 + p13.T @ first.T) / 2)
    top = np.argsort(-np.abs(values))[:rank]
    roots = np.sqrt(np.abs(values[top]) + 1e-14 * np.abs(values).max())
    whitener = (vectors[:, top] / roots).T
    found = tensor_power(
        _transformed(tensor, [whitener @ first, whitener @ second, whitener]), rank, rng
    )
    weights = np.maximum(found.weights, 1e-6)
    third, shares = (vectors[:, top] * roots) @ found.vectors * weights, weights**-2
    unmix = np.linalg.pinv(third).T / shares
    return Components(shares, [p13 @ unmix, p23 @ unmix, third], found.converged)


def _transformed(tensor: Array, maps: list[Array]) -> Array:
    for matrix in maps:
        tensor = np.tensordot(tensor, matrix, (0, 1))
    return tensor


def refined(tensor: Array, whiteners: list[Array], start: Components, n_rows: float) -> Components:
    """Minimises n |W (T - sum_c a_c (x) b_c (x) c_c)|^2 / 2, a chi-square as W whitens."""
    target = _transformed(tensor, whiteners)
    roots = np.cbrt(np.maximum(start.shares, 1e-9))
    first = np.array([w @ m * roots for w, m in zip(whiteners, start.means)])
    d = len(target)

    def objective(flat: Array) -> tuple[float, Array]:
        a, b, c = flat.reshape(first.shape)
        pairs = (b[:, None] * c).reshape(d * d, -1)
        error = a @ pairs.T - target.reshape(d, -1)
        by_a = (error.T @ a).reshape(d, d, -1)
        gradient = [error @ pairs, (by_a * c).sum(1), (by_a * b[:, None]).sum(0)]
        return n_rows * np.vdot(error, error) / 2, n_rows * np.ravel(gradient)

    found = minimise(objective, first.ravel(), 1e-7, 1000)
    means = [np.linalg.pinv(w) @ f for w, f in zip(whiteners, found.x.reshape(first.shape))]
    constants = [np.where(m[-1] == 0, 1e-300, m[-1]) for m in means]
    scaled = [m / constant for m, constant in zip(means, constants)]
    return Components(np.prod(constants, axis=0), scaled, found.converged)
