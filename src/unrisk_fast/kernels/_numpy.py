"""The kernels in plain NumPy: the fallback, and the statement of what the C++ computes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy

from .._core.arrays import Array, row_chunks
from ._numpy_tables import TableKernels

if TYPE_CHECKING:
    from ._lazy import Lazy

# Rows are taken in blocks of about so many values, which keeps the temporary arrays small.
BLOCK_CELLS = 1 << 17


class Recipe(NamedTuple):
    """How the fused pass reads scores and squashes them."""

    loss: str
    probabilities: bool
    """Whether the scores are probabilities. Otherwise they are logits."""
    floor: float
    """A smaller probability is raised to this."""
    tolerance: float
    """A row's probabilities must sum to 1 within this."""
    limit: float
    """No logit may be larger than this."""
    centre: Array
    scale: Array
    """With ``centre``, this is what `squashed` takes for each of the three groups of views."""


def third_sum_in(arrays: Sequence[Any]) -> Any:
    """Returns the sum over rows of three matrices' outer product, in their own library."""
    a, b, c = arrays
    pairs = (b[:, :, None] * c[:, None, :]).reshape(len(a), -1)
    return (a.T @ pairs).reshape(a.shape[1], b.shape[1], c.shape[1])


def squashed(xp: Any, scores: Any, centre: Any, scale: Any) -> Any:
    """Returns z = u / sqrt(scale^2 + |u|^2), with u = scores - centre. Centred scores sum to zero,
    so the last column is spare, and it holds the constant 1."""
    z = scores - centre
    z /= xp.sqrt(scale**2 + (z**2).sum(1))[:, None]
    z[:, -1] = 1
    return z


def score_sums_in(xp: Any, views: Sequence[Any], recipe: Recipe) -> tuple[Any, Any, Any] | None:
    """Does the fused pass on float64 arrays of NumPy, CuPy or PyTorch, which ``xp`` names.

    It returns the ``tensor``, ``cross`` and ``partition`` of `Moments`, or None if a score is
    invalid.
    """
    if not all(_is_valid(view, recipe) for view in views):
        return None
    if recipe.probabilities:
        views = [xp.log(view.clip(recipe.floor, None)) for view in views]
    level: Any = sum(view.mean(1) for view in views)
    groups: list[Any] = [
        sum(view - view.mean(1)[:, None] for view in views[g::3]) for g in range(3)
    ]
    total: Any = sum(groups)

    if recipe.loss == "log":
        top = xp.amax(total, 1)
        partition = top + xp.log(xp.exp(total - top[:, None]).sum(1))
    elif recipe.loss == "squared":
        partition = (total**2).sum(1) + level * (total.shape[1] * level - 2) + 1
    else:
        partition = -level

    bounded = [squashed(xp, groups[g], recipe.centre[g], recipe.scale[g]) for g in range(3)]
    cross = xp.stack([(total - group).T @ z for group, z in zip(groups, bounded)])
    return third_sum_in(bounded), cross, partition.sum()


def _is_valid(view: Any, recipe: Recipe) -> bool:
    if recipe.probabilities:
        return bool((view >= 0).all() and (abs(view.sum(1) - 1) <= recipe.tolerance).all())
    return bool((abs(view) <= recipe.limit).all())


class Backend(TableKernels):
    """The twin of ``_native.Backend``. It leaves threads to BLAS."""

    name = "numpy"

    def third_sum(self, arrays: Sequence[Array], threads: int) -> Array:
        total = np.zeros([x.shape[1] for x in arrays])
        with np.errstate(all="ignore"):
            for rows in row_chunks(len(arrays[0]), total[0].size, BLOCK_CELLS):
                total += third_sum_in([np.array(x[rows], np.float64, order="C") for x in arrays])
        return total

    def score_sums(
        self, views: Sequence[Array], recipe: Recipe, threads: int
    ) -> tuple[Array, Array, float] | None:
        k = views[0].shape[1]
        tensor = np.zeros((k, k, k))
        cross = np.zeros((3, k, k))
        partition = 0.0
        for rows in row_chunks(len(views[0]), k * k, BLOCK_CELLS):
            part = score_sums_in(np, [np.array(view[rows], np.float64) for view in views], recipe)
            if part is None:
                return None
            tensor += part[0]
            cross += part[1]
            partition += part[2]
        return tensor, cross, float(partition)

    def sweep(
        self, results: "tuple[Lazy, ...]", n_rows: int, double: bool, threads: int
    ) -> list[Array]:
        sums = [np.zeros(result.height) for result in results]
        tallest = max(len(x) for result in results for x in result.inputs)
        for rows in row_chunks(n_rows, min(tallest, 256), BLOCK_CELLS):
            block = _Block(rows, np.float64 if double else np.float32)
            with np.errstate(all="ignore"):
                for total, result in zip(sums, results):
                    total += np.ravel(block.result(result))
        return [total / n_rows for total in sums]

    def few_rows(
        self, sources: Sequence[Any], k: int, most_rows: int, probabilities: bool, limit: float
    ) -> bytes | None:
        """Returns a small batch as the bytes of a float64 (rows, sources, k) array. It returns
        None for anything unusual, which is then left to the full checks."""
        matrices = []
        for source in sources:
            is_floats = isinstance(source, np.ndarray) and source.dtype in ("f4", "f8")
            if not (is_floats and source.ndim and 0 < len(source) <= most_rows):
                return None
            matrix = source.astype(np.float64)
            if matrix.ndim == 1:  # One column holds the second of two classes.
                matrix = np.c_[1 - matrix if probabilities else 0 * matrix, matrix]
            matrices.append(matrix)
        if {matrix.shape for matrix in matrices} != {(len(matrices[0]), k)}:
            return None

        rows = np.stack(matrices, axis=1)
        if probabilities:
            is_valid = (abs(rows.sum(2) - 1) <= limit).all() and (rows >= 0).all()
        else:
            is_valid = (abs(rows) <= limit).all()
        return rows.tobytes() if is_valid else None

    def power_iterations(
        self, tensor: Array, starts: Array, max_iterations: int, tolerance: float
    ) -> tuple[Array, Array, Array, Array]:
        """``starts`` is (components, restarts, k). It returns the fields of each best `_Run`."""
        rest = tensor.copy()
        components = []
        for candidates in starts:
            runs = (_iterate(rest, start, max_iterations, tolerance) for start in candidates)
            best = max(runs, key=lambda run: run.weight)
            rest -= best.weight * np.einsum("i,j,l->ijl", best.vector, best.vector, best.vector)
            components.append(best)
        weights, vectors, iterations, steps = map(np.array, zip(*components))
        return weights, vectors, iterations, steps

    def assign(self, weights: Array, with_regrets: bool) -> tuple[Array, Array] | None:
        try:
            columns = scipy.optimize.linear_sum_assignment(weights, maximize=True)[1]
        except ValueError:
            return None
        regrets = _regrets(weights[:, columns]) if with_regrets else np.empty(0)
        return columns, regrets


class _Block:
    """A sweep's operations on some rows, each as a (height, rows) array."""

    def __init__(self, rows: slice, dtype: type) -> None:
        self.rows = rows
        self.dtype = dtype
        self.known: dict[int, Array] = {}

    def __getitem__(self, x: "Lazy") -> Array:
        if id(x) not in self.known:
            self.known[id(x)] = self._value(x, [self[source] for source in x.inputs])
        return self.known[id(x)]

    def _value(self, x: "Lazy", inputs: list[Array]) -> Array:
        if x.op == "load":
            return np.array(x.data[:, self.rows], self.dtype, order="C")
        if x.op == "take":
            run = slice(x.data, x.data + len(x)) if isinstance(x.data, int) else x.data
            stacked = np.concatenate(inputs) if len(inputs) > 1 else inputs[0]
            return stacked[run]

        a = inputs[0]
        numbers: Array = np.asarray(0 if x.data is None else x.data, self.dtype)
        match x.op:
            case "abs":
                return np.abs(a)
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
                terms = _repeated(numbers.reshape(-1, 1), len(a)) * a
                shifts = _repeated(np.reshape(x.shifts, (-1, 1)), len(x)).astype(a.dtype)
                return terms.reshape(len(x), -1, a.shape[1]).sum(1) + shifts
            case "matmul":
                return numbers @ a
        binary = np.greater_equal if x.op == "at_least" else getattr(np, x.op)
        return binary(_repeated(a, len(x)), _repeated(inputs[1], len(x))).astype(
            a.dtype, copy=False
        )

    def result(self, x: "Lazy") -> Array | float:
        """Returns the result's sum over these rows."""
        a = self[x.inputs[0]]
        b = self[x.inputs[-1]]
        if x.op == "store":
            x.data[:, self.rows] = a
            return 0.0
        if x.op == "outer":
            return a @ b.T
        terms = a if x.op == "sum" else _repeated(a, len(x)) * _repeated(b, len(x))
        return terms.sum(1, np.float64)


def _repeated(values: Array, height: int) -> Array:
    return values if len(values) in (1, height) else np.tile(values, (height // len(values), 1))


class _Run(NamedTuple):
    """Where the power method ended, from one start."""

    weight: float
    vector: Array
    iterations: int
    last_step: float


def _iterate(tensor: Array, vector: Array, max_iterations: int, tolerance: float) -> _Run:
    iterations = 0
    step = np.inf
    while iterations < max_iterations and step > tolerance:
        previous = vector
        image = vector @ (vector @ tensor)
        length = np.sqrt(image @ image)
        if length > 0:
            vector = image / length
        step = float(np.sqrt((vector - previous) @ (vector - previous)))
        iterations += 1
    return _Run(float(vector @ (vector @ tensor) @ vector), vector, iterations, step)


def _regrets(weights: Array) -> Array:
    """Returns the cost of the cheapest cycle of exchanges through each row. The diagonal of
    ``weights`` must be a best matching."""
    loss = np.diag(weights)[:, None] - weights
    # Bellman and Ford's algorithm finds potentials under which no exchange has a negative cost.
    potential = np.zeros(len(loss))
    for _ in range(len(loss)):
        previous = potential
        potential = (potential[:, None] + loss).min(0)
        if np.array_equal(potential, previous):
            break
    slack = np.maximum(loss + potential[:, None] - potential, 0)
    np.fill_diagonal(slack, np.inf)
    graph = scipy.sparse.csgraph.csgraph_from_dense(slack, null_value=np.inf)
    return (slack + scipy.sparse.csgraph.floyd_warshall(graph).T).min(1)
