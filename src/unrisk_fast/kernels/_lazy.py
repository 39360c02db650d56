"""Arithmetic on rows that is written in Python and run in fused sweeps.

A `Lazy` stands for a (height, rows) array that is never formed. `sweep` takes the results wanted
from some of them, and passes once over the rows in blocks that stay in cache, on several threads
and without the GIL. Only the results leave it, with the same bits for any number of threads.

>>> x = lazy(np.array([[1.0, 3.0], [2.0, 6.0]]))
>>> sweep(mean(x * x + 1), outer(x[:1], x))
[array([ 6., 21.]), array([[ 5., 10.]])]
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from .._core.arrays import Array
from ._backend import chosen

Constant: TypeAlias = float | Array
"""A number, or one for each of the ``height`` values of a row."""
SOFTMAX_FLOOR = -40.0  # so that no class's mean is 0; far under float32's rounding of 1
KEPT_BYTES = 1 << 26  # of one array; a larger one is computed again by each sweep that reads it


class Lazy:
    """Operators are NumPy's, but that a lower operand is repeated to fit a taller one.

    A sweep computes in float32 within a block, unless some array that it reads is float64.
    If an array comes with weights for its rows, every mean of what is made from it uses them.
    """

    __slots__ = ("data", "double", "height", "inputs", "n_rows", "op", "shifts", "weights")
    __array_ufunc__ = None  # leaves ``array @ lazy`` and ``array * lazy`` to this class
    n_rows: int
    double: bool
    weights: "Lazy | None"

    def __init__(
        self, op: str, height: int, source: "Lazy", data: Any = None, shifts: Any = None
    ) -> None:
        self.op, self.height, self.data, self.shifts = op, height, data, shifts
        self.inputs: tuple[Lazy, ...] = (source,)
        self.n_rows, self.double, self.weights = source.n_rows, source.double, source.weights

    def __len__(self) -> int:
        return self.height

    def __getitem__(self, index: slice | Array) -> "Lazy":
        """A slice, or positions from 0."""
        if isinstance(index, slice) and index.step is None:
            start, stop, _ = index.indices(self.height)
            return Lazy("take", stop - start, self, start)
        positions = np.arange(self.height)[index] if isinstance(index, slice) else index
        return Lazy("take", len(positions), self, positions)

    def _and(self, other: "Lazy") -> "Lazy":
        """Takes one more input."""
        self.inputs += (other,)
        self.double |= other.double
        if self.weights is None:
            self.weights = other.weights
        return self

    def _with(self, op: str, other: "Lazy") -> "Lazy":
        return Lazy(op, self.height if self.height > other.height else other.height, self)._and(
            other
        )

    def affine(self, scale: Constant, shift: Constant) -> "Lazy":
        return Lazy("combine", self.height, self, scale, shift)

    def __add__(self, other: "Lazy | Constant") -> "Lazy":
        return self._with("add", other) if isinstance(other, Lazy) else self.affine(1.0, other)

    def __sub__(self, other: "Lazy | Constant") -> "Lazy":
        return self._with("subtract", other) if isinstance(other, Lazy) else self + -other

    def __mul__(self, other: "Lazy | Constant") -> "Lazy":
        return self._with("multiply", other) if isinstance(other, Lazy) else self.affine(other, 0.0)

    def __truediv__(self, other: "Lazy | Constant") -> "Lazy":
        return self._with("divide", other) if isinstance(other, Lazy) else self * (1 / other)

    def __rsub__(self, other: Constant) -> "Lazy":
        return self.affine(-1.0, other)

    def __rtruediv__(self, other: Constant) -> "Lazy":
        ones = self.at_least(self)  # as 0 * self + 1 is not, where self is infinite
        return ones / self if np.ndim(other) == 0 and other == 1 else ones * other / self

    __radd__, __rmul__ = __add__, __mul__

    def __rmatmul__(self, matrix: Array) -> "Lazy":
        return Lazy("matmul", len(matrix), self, matrix)

    def at_least(self, other: "Lazy") -> "Lazy":
        """1 where ``self >= other``, and 0 elsewhere."""
        return self._with("at_least", other)

    def sqrt(self) -> "Lazy":
        return Lazy("sqrt", self.height, self)

    def log(self, floor: float) -> "Lazy":
        return Lazy("log", self.height, self, floor)

    def sum(self, weights: Constant = 1.0, shift: float = 0.0) -> "Lazy":
        """Of each row's values, as is `max`."""
        return Lazy("combine", 1, self, weights, shift)

    def max(self) -> "Lazy":
        return Lazy("max", 1, self)

    def combined(self, weights: Array, shifts: Constant) -> "Lazy":
        """Value c is ``shifts[c] + weights[c] @ self[c * j : (c + 1) * j]``; weights are (c, j)."""
        return Lazy("combine", len(weights), self, weights, shifts)

    def softmax(self) -> "tuple[Lazy, Lazy]":
        """The probabilities, and the log of their normaliser."""
        k, both = self.height, Lazy("softmax", self.height + 1, self, SOFTMAX_FLOOR)
        return Lazy("take", k, both, 0), Lazy("take", 1, both, k)

    def squares(self) -> "Lazy":
        return (self * self).sum()

    def widened(self) -> "Lazy":
        """Makes any sweep that reads it compute in float64."""
        wide = self[:]
        wide.double = True
        return wide

    def by_weight(self) -> "Lazy":
        """Times the rows' weights, whose mean is 1. A weighted mean's variance has them twice."""
        return self * self.weights if self.weights else self

    def values(self) -> Array:
        """The (height, rows) array itself."""
        return sweep(stored(self))[0]


def lazy(array: Array, weights: Lazy | None = None) -> Lazy:
    """A (height, rows) array of any strides, or a (rows,) one. It is read in place."""
    array = array if array.dtype in (np.float32, np.float64) else array.astype(np.float32)
    array = array[None] if array.ndim == 1 else array
    x = Lazy.__new__(Lazy)
    x.op, x.height, x.inputs, x.data, x.shifts = "load", len(array), (), array, None
    x.n_rows, x.double, x.weights = array.shape[1], array.itemsize == 8, weights
    return x


def as_weights(weights: Array) -> Lazy:
    return lazy((weights / (weights.mean() or 1)).astype(np.float32))


def kept(*values: Lazy) -> list[Lazy]:
    """The same values, computed once now if memory allows."""
    in_place = all(x.op == "load" and x.data.strides[1] == x.data.itemsize for x in values)
    if in_place or any(len(x) * x.n_rows * 4 > KEPT_BYTES for x in values):
        return list(values)
    return [lazy(array, x.weights) for array, x in zip(sweep(*map(stored, values)), values)]


def stack(parts: Sequence[Lazy]) -> Lazy:
    return reduce(Lazy._and, parts[1:], Lazy("take", sum([x.height for x in parts]), parts[0], 0))


def added(parts: Sequence[Lazy]) -> Lazy:
    return sum(parts[1:], parts[0])


def on_rows(index: Array | slice, *values: Lazy, factors: Array | None = None) -> list[Lazy]:
    """The same arithmetic on some of the rows, whose weights ``factors`` multiply."""
    if before := values[0].weights:
        factors = before.data[0, index] * (1 if factors is None else factors)
    weights, done = None if factors is None else as_weights(factors), dict[int, Lazy]()
    rows = np.flatnonzero(index) if isinstance(index, np.ndarray) and index.dtype == bool else index
    return [_rebuilt(x, rows, weights, done) for x in values]


def _rebuilt(x: Lazy, rows: Array | slice, weights: Lazy | None, done: dict[int, Lazy]) -> Lazy:
    if id(x) not in done:
        if x.op == "load":
            by_column = isinstance(rows, np.ndarray) and x.data.flags.c_contiguous
            new = lazy(x.data.take(rows, 1) if by_column else x.data[:, rows], weights)
        else:
            inputs = [_rebuilt(each, rows, weights, done) for each in x.inputs]
            new = reduce(Lazy._and, inputs[1:], Lazy(x.op, x.height, inputs[0], x.data, x.shifts))
        new.double, done[id(x)] = x.double, new
    return done[id(x)]


def mean(x: Lazy) -> Lazy:
    """A result: (height,), the mean over the rows."""
    return x._with("inner", x.weights) if x.weights else Lazy("sum", x.height, x)


def inner(a: Lazy, b: Lazy) -> Lazy:
    """A result: (height,), the mean over the rows of ``a * b``."""
    low, tall = (a, b) if a.height < b.height else (b, a)
    weights = a.weights or b.weights
    return tall._with("inner", low * weights if weights else low)


def outer(a: Lazy, b: Lazy) -> Lazy:
    """A result: (a's height, b's height), the mean over the rows of ``a (x) b``."""
    if (weights := a.weights or b.weights) and a is b:
        a = b = a * weights.sqrt()  # a symmetric product takes half the work
    elif weights:
        a, b = (a * weights, b) if a.height < b.height else (a, b * weights)
    return Lazy("outer", a.height * b.height, a)._and(b)


def stored(x: Lazy, out: Array | None = None) -> Lazy:
    """A result: the values themselves, in ``out`` if it is given."""
    dtype = np.float64 if x.double else np.float32
    return Lazy("store", x.height, x, np.empty((len(x), x.n_rows), dtype) if out is None else out)


def sweep(*results: Lazy) -> list[Array]:
    """Each result's array, from one pass over the rows."""
    backend, threads = chosen()
    found = backend.sweep(results, results[0].n_rows, True in [x.double for x in results], threads)
    for i, each in enumerate(results):
        if each.op == "store":
            found[i] = each.data
        elif each.op == "outer":
            found[i] = found[i].reshape(each.inputs[0].height, -1)
    return found


def mean_and_variance(x: Lazy) -> tuple[Array, Array]:
    first, second = sweep(mean(x), inner(x, x))
    return first, np.maximum(second - first**2, 0)


def effective_rows(sizes: Lazy) -> Array:
    """For means of terms whose squares are in proportion to ``sizes``: the number of unweighted
    rows that would give the same variance (Rao and Scott, 1981)."""
    if not sizes.weights:
        return np.array([float(sizes.n_rows)] * sizes.height)
    plain, weighted = sweep(mean(sizes), mean(sizes.by_weight()))
    return sizes.n_rows * (plain + 1e-30) / (weighted + 1e-30)
