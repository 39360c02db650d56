"""The kernels in plain NumPy: the fallback, and the statement of what the C++ computes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy

from .._core.arrays import Array, row_chunks

if TYPE_CHECKING:
    from ._lazy import Lazy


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

    def sweep(
        self, results: "tuple[Lazy, ...]", n_rows: int, double: bool, threads: int
    ) -> list[Array]:
        sums = [np.zeros(each.height) for each in results]
        tallest = max(len(x) for each in results for x in each.inputs)
        for rows in row_chunks(n_rows, min(tallest, 256), 1 << 17):
            block = _Block(rows, np.float64 if double else np.float32)
            with np.errstate(all="ignore"):
                for total, result in zip(sums, results):
                    total += np.ravel(block.result(result))
        return [total / n_rows for total in sums]

    def few_rows(
        self, sources: Sequence[Any], k: int, most_rows: int, probabilities: bool, limit: float
    ) -> bytes | None:
        if not all(isinstance(x, np.ndarray) and x.dtype in ("f4", "f8") for x in sources):
            return None
        parts = [x.astype(np.float64) for x in sources if x.ndim and 0 < len(x) <= most_rows]
        parts = [np.c_[1 - x if probabilities else 0 * x, x] if x.ndim == 1 else x for x in parts]
        if len(parts) < len(sources) or {x.shape for x in parts} != {(len(parts[0]), k)}:
            return None
        rows = np.stack(parts, axis=1)
        size = abs(rows.sum(2) - 1) if probabilities else abs(rows)
        valid = (size <= limit).all() and not (probabilities and (rows < 0).any())
        return rows.tobytes() if valid else None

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


class _Block:
    """A sweep's operations on some rows, each as a (height, rows) array."""

    def __init__(self, rows: slice, dtype: type) -> None:
        self.rows, self.dtype = rows, dtype
        self.known: dict[int, Array] = {}

    def __getitem__(self, x: "Lazy") -> Array:
        if id(x) not in self.known:
            self.known[id(x)] = self._value(x, *(self[each] for each in x.inputs))
        return self.known[id(x)]

    def _value(self, x: "Lazy", *inputs: Array) -> Array:
        if x.op == "load":
            return np.array(x.data[:, self.rows], self.dtype, order="C")
        if x.op == "take":
            run = slice(x.data, x.data + len(x)) if isinstance(x.data, int) else x.data
            return (np.concatenate(inputs) if len(inputs) > 1 else inputs[0])[run]
        a = inputs[0]
        numbers: Array = np.asarray(0 if x.data is None else x.data, self.dtype)
        match x.op:
            case "sqrt":
                return np.sqrt(a)
            case "log":
                return np.log(np.maximum(a, numbers))
            case "max":
                return a.max(0, keepdims=True)
            case "softmax":
                exponentials = np.exp(np.maximum(a - a.max(0), numbers))
                total = exponentials.sum(0)
                return np.vstack([exponentials / total, a.max(0) + np.log(total)])
            case "combine":
                terms = (_repeated(numbers.reshape(-1, 1), len(a)) * a).reshape(
                    len(x), -1, len(a.T)
                )
                return terms.sum(1) + _repeated(np.reshape(x.shifts, (-1, 1)), len(x)).astype(
                    a.dtype
                )
            case "matmul":
                return numbers @ a
        binary = np.greater_equal if x.op == "at_least" else getattr(np, x.op)
        return binary(*(_repeated(each, len(x)) for each in inputs)).astype(a.dtype, copy=False)

    def result(self, x: "Lazy") -> Array | float:
        a, b = self[x.inputs[0]], self[x.inputs[-1]]
        if x.op == "store":
            x.data[:, self.rows] = a
            return 0.0
        if x.op == "outer":
            return a @ b.T
        terms = a if x.op == "sum" else _repeated(a, len(x)) * _repeated(b, len(x))
        return terms.sum(1, np.float64)


def _repeated(values: Array, height: int) -> Array:
    return values if len(values) in (1, height) else np.tile(values, (height // len(values), 1))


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
