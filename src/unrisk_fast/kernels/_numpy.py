"""The kernels in plain NumPy: the fallback, and the statement of what the C++ computes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from .._core.arrays import Array, row_chunks


class Recipe(NamedTuple):
    """How the fused pass reads scores and squashes them."""

    loss: str
    probabilities: bool
    floor: float
    tolerance: float
    limit: float
    centre: Array
    scale: Array


def third_sum_in(arrays: Sequence[Any]) -> Any:
    a, b, c = arrays
    pairs = (b[:, :, None] * c[:, None, :]).reshape(len(a), -1)
    return (a.T @ pairs).reshape(a.shape[1], b.shape[1], c.shape[1])


def squashed(xp: Any, scores: Any, centre: Any, scale: Any) -> Any:
    """Centred scores sum to zero, so the last column is spare and holds the constant 1."""
    z = scores - centre
    z /= xp.sqrt(scale**2 + (z**2).sum(1))[:, None]
    z[:, -1] = 1
    return z


def score_sums_in(xp: Any, views: Sequence[Any], recipe: Recipe) -> tuple[Any, Any, Any] | None:
    """The fused pass on float64 arrays of NumPy, CuPy or PyTorch, which ``xp`` names."""
    if recipe.probabilities:
        if not all((p >= 0).all() and (abs(p.sum(1) - 1) <= recipe.tolerance).all() for p in views):
            return None
        views = [xp.log(p.clip(recipe.floor, None)) for p in views]
    elif not all((abs(h) <= recipe.limit).all() for h in views):
        return None
    level: Any = sum(h.mean(1) for h in views)
    groups: list[Any] = [sum(h - h.mean(1)[:, None] for h in views[g::3]) for g in range(3)]
    total: Any = sum(groups)
    if recipe.loss == "log":
        top = xp.amax(total, 1)
        partition = top + xp.log(xp.exp(total - top[:, None]).sum(1))
    elif recipe.loss == "squared":
        partition = (total**2).sum(1) + level * (total.shape[1] * level - 2) + 1
    else:
        partition = -level
    z = [squashed(xp, *each) for each in zip(groups, recipe.centre, recipe.scale)]
    cross = xp.stack([(total - h).T @ z for h, z in zip(groups, z)])
    return third_sum_in(z), cross, partition.sum()


class Backend:
    """The twin of ``_native.Backend``. It leaves threads to BLAS."""

    name = "numpy"

    def third_sum(self, arrays: Sequence[Array], threads: int) -> Array:
        total = np.zeros([x.shape[1] for x in arrays])
        with np.errstate(all="ignore"):
            for rows in row_chunks(len(arrays[0]), total[0].size, 1 << 17):
                total += third_sum_in([np.array(x[rows], np.float64, order="C") for x in arrays])
        return total

    def score_sums(
        self, views: Sequence[Array], recipe: Recipe, threads: int
    ) -> tuple[Array, Array, float] | None:
        k = views[0].shape[1]
        tensor, cross, partition = np.zeros((k, k, k)), np.zeros((3, k, k)), 0.0
        for rows in row_chunks(len(views[0]), k * k, 1 << 17):
            part = score_sums_in(np, [np.array(h[rows], np.float64) for h in views], recipe)
            if part is None:
                return None
            tensor, cross, partition = tensor + part[0], cross + part[1], partition + part[2]
        return tensor, cross, float(partition)

    def power_iterations(
        self, tensor: Array, starts: Array, max_iterations: int, tolerance: float
    ) -> tuple[Array, Array, Array, Array]:
        rest, found = tensor.copy(), []
        for candidates in starts:
            runs = (_iterate(rest, start, max_iterations, tolerance) for start in candidates)
            weight, u, _, _ = best = max(runs, key=lambda run: run[0])
            rest -= weight * np.einsum("i,j,l->ijl", u, u, u)
            found.append(best)
        weights, vectors, iterations, steps = map(np.array, zip(*found))
        return weights, vectors, iterations, steps

    def assign(self, weights: Array, with_regrets: bool) -> tuple[Array, Array] | None:
        try:
            columns = scipy.optimize.linear_sum_assignment(weights, maximize=True)[1]
        except ValueError:
            return None
        return columns, _regrets(weights[:, columns]) if with_regrets else np.empty(0)


def _iterate(
    tensor: Array, u: Array, max_iterations: int, tolerance: float
) -> tuple[float, Array, int, float]:
    iterations, step = 0, np.inf
    while iterations < max_iterations and step > tolerance:
        image = u @ (u @ tensor)
        length = np.sqrt(image @ image)
        last, u = u, image / length if length > 0 else u
        iterations, step = iterations + 1, float(np.sqrt((u - last) @ (u - last)))
    return float(u @ (u @ tensor) @ u), u, iterations, step


def _regrets(weights: Array) -> Array:
    """The cheapest cycle of exchanges through each row, where the diagonal is a best matching."""
    loss = np.diag(weights)[:, None] - weights
    potential = np.zeros(len(loss))
    for _ in range(len(loss)):  # Bellman-Ford: the duals that make every exchange non-negative
        potential, last = (potential[:, None] + loss).min(0), potential
        if np.array_equal(potential, last):
            break
    slack = np.maximum(loss + potential[:, None] - potential, 0)
    np.fill_diagonal(slack, np.inf)
    graph = scipy.sparse.csgraph.csgraph_from_dense(slack, null_value=np.inf)
    return (slack + scipy.sparse.csgraph.floyd_warshall(graph).T).min(1)
