"""Class means from a tensor of third moments: the power method, and least squares after it.

The tensor is the mean of z1 (x) z2 (x) z3 over the rows, where the last entry of each view's z is
1. Under the assumption it is the sum over classes of share x m1 (x) m2 (x) m3, where m is a view's
mean in the class.
"""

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


def by_power_method(tensor: Array, rank: int, rng: Seed) -> Components:
    """Maps views 1 and 2 onto view 3, whitens, and decomposes (Anandkumar et al., section 3.3)."""
    # The constant entries make three slices of the tensor the second moments of the pairs.
    moments_12 = tensor[:, :, -1]
    moments_13 = tensor[:, -1]
    moments_23 = tensor[-1]
    inverse = _pseudo_inverse(moments_12, rank)
    first_to_third = moments_23.T @ inverse
    second_to_third = moments_13.T @ inverse.T

    # Whitening makes the class means orthogonal, as the power method needs them to be.
    symmetric = (first_to_third @ moments_13 + moments_13.T @ first_to_third.T) / 2
    values, vectors = np.linalg.eigh(symmetric)
    top = np.argsort(-np.abs(values))[:rank]
    roots = np.sqrt(np.abs(values[top]) + 1e-14 * np.abs(values).max())
    whitener = (vectors[:, top] / roots).T
    maps = [whitener @ first_to_third, whitener @ second_to_third, whitener]
    decomposition = tensor_power(_transformed(tensor, maps), rank, rng)

    # A whitened component's weight is 1 / sqrt(share).
    weights = np.maximum(decomposition.weights, 1e-6)
    shares = weights**-2
    third_means = (vectors[:, top] * roots) @ decomposition.vectors * weights
    unmixer = np.linalg.pinv(third_means).T / shares
    means = [moments_13 @ unmixer, moments_23 @ unmixer, third_means]
    return Components(shares, means, decomposition.converged)


def refined(tensor: Array, whiteners: list[Array], start: Components, n_rows: float) -> Components:
    """Minimises n |W (T - sum_c a_c (x) b_c (x) c_c)|^2 / 2 over the factors a, b and c.

    T is the tensor, and n its rows. W whitens each view, so the objective is on the scale of a
    chi-square. Each factor holds a class mean times the cube root of the class's share.
    """
    target = _transformed(tensor, whiteners)
    side = len(target)
    roots = np.cbrt(np.maximum(start.shares, 1e-9))
    initial = np.array(
        [whitener @ means * roots for whitener, means in zip(whiteners, start.means)]
    )

    def objective(flat: Array) -> tuple[float, Array]:
        a, b, c = flat.reshape(initial.shape)
        pairs = (b[:, None] * c).reshape(side * side, -1)
        error = a @ pairs.T - target.reshape(side, -1)
        by_pairs = (error.T @ a).reshape(side, side, -1)
        gradient = [error @ pairs, (by_pairs * c).sum(1), (by_pairs * b[:, None]).sum(0)]
        return n_rows * np.vdot(error, error) / 2, n_rows * np.ravel(gradient)

    best = minimise(objective, initial.ravel(), tolerance=1e-7, max_iterations=1000)
    whitened = best.x.reshape(initial.shape)
    factors = [np.linalg.pinv(whitener) @ factor for whitener, factor in zip(whiteners, whitened)]
    # A class mean ends in 1, so a factor's last entry is its scale, and the scales give the share.
    scales = [np.where(factor[-1] == 0, 1e-300, factor[-1]) for factor in factors]
    means = [factor / scale for factor, scale in zip(factors, scales)]
    return Components(np.prod(scales, axis=0), means, best.converged)


def _pseudo_inverse(matrix: Array, rank: int) -> Array:
    left, values, right = np.linalg.svd(matrix)
    return (right[:rank].T / (values[:rank] + 1e-14 * values[0])) @ left[:, :rank].T


def _transformed(tensor: Array, maps: list[Array]) -> Array:
    """Applies one matrix to each of the tensor's axes."""
    for matrix in maps:
        tensor = np.tensordot(tensor, matrix, (0, 1))
    return tensor
