"""Arithmetic on rows that is written in Python and run in fused sweeps.

A `Lazy` stands for a (height, rows) array that is never formed. `sweep` takes the results wanted
from some of them, and passes once over the rows in blocks that stay in cache, on several threads
and without the GIL. Only the results leave it, with the same bits for any number of threads.

>>> x = lazy(np.array([[1.0, 3.0], [2.0, 6.0]]))
>>> sweep(mean(x * x + 1), outer(x[:1], x))
[array([ 6., 21.]), array([[ 5., 10.]])]
"""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np

from .._core.arrays import Array
from ._backend import active, thread_count

Constant: TypeAlias = float | Array
"""A number, or one for each of the ``height`` values of a row."""
SOFTMAX_FLOOR = -40.0  # so that no class's mean is 0; far under float32's rounding of 1
_is_double = attrgetter("double")


class Lazy:
    """Operators are NumPy's, but that a lower operand is repeated to fit a taller one.

    A sweep computes in float32 within a block, unless some array that it reads is float64.
    """

    __slots__ = ("data", "double", "height", "inputs", "n_rows", "op", "shifts")
    __array_ufunc__ = None  # leaves ``array @ lazy`` and ``array * lazy`` to this class

    def __init__(
        self, op: str, height: int, inputs: "Sequence[Lazy]", data: Any = None, shifts: Any = None
    ) -> None:
        self.op, self.height, self.inputs, self.data, self.shifts = op, height, inputs, data, shifts
        self.n_rows: int = inputs[0].n_rows if inputs else data.shape[1]
        self.double: bool = any(map(_is_double, inputs)) if inputs else data.itemsize == 8

    def __len__(self) -> int:
        return self.height

    def __getitem__(self, index: slice | Array) -> "Lazy":
        positions = np.arange(self.height)[index]
        return Lazy("take", len(positions), [self], positions)

    def _with(self, op: str, other: "Lazy") -> "Lazy":
        return Lazy(op, max(self.height, other.height), [self, other])

    def affine(self, scale: Constant, shift: Constant) -> "Lazy":
        return Lazy("combine", self.height, [self], scale, shift)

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
        return self.affine(0.0, other) / self

    __radd__, __rmul__ = __add__, __mul__

    def __rmatmul__(self, matrix: Array) -> "Lazy":
        return Lazy("matmul", len(matrix), [self], matrix)

    def at_least(self, other: "Lazy") -> "Lazy":
        """1 where ``self >= other``, and 0 elsewhere."""
        return self._with("at_least", other)

    def sqrt(self) -> "Lazy":
        return Lazy("sqrt", self.height, [self])

    def log(self, floor: float) -> "Lazy":
        return Lazy("log", self.height, [self], floor)

    def sum(self, weights: Constant = 1.0, shift: float = 0.0) -> "Lazy":
        """Of each row's values, as is `max`."""
        return Lazy("combine", 1, [self], weights, shift)

    def max(self) -> "Lazy":
        return Lazy("max", 1, [self])

    def combined(self, weights: Array, shifts: Constant) -> "Lazy":
        """Value c is ``shifts[c] + weights[c] @ self[c * j : (c + 1) * j]``; weights are (c, j)."""
        return Lazy("combine", len(weights), [self], weights, shifts)

    def softmax(self) -> "tuple[Lazy, Lazy]":
        """The probabilities, and the log of their normaliser."""
        both = Lazy("softmax", self.height + 1, [self], SOFTMAX_FLOOR)
        return both[:-1], both[-1:]

    def values(self) -> Array:
        """The (height, rows) array itself."""
        return sweep(stored(self))[0]


def lazy(array: Array) -> Lazy:
    """A (height, rows) array of any strides, or a (rows,) one. It is read in place."""
    array = array if array.dtype in (np.float32, np.float64) else array.astype(np.float32)
    array = array[None] if array.ndim == 1 else array
    return Lazy("load", len(array), (), array)


def stack(parts: Sequence[Lazy]) -> Lazy:
    return Lazy("take", sum(map(len, parts)), parts)


def added(parts: Sequence[Lazy]) -> Lazy:
    return sum(parts[1:], parts[0])


def on_rows(index: Array | slice, *values: Lazy) -> list[Lazy]:
    """The same arithmetic on some of the rows."""
    done: dict[int, Lazy] = {}

    def rebuilt(x: Lazy) -> Lazy:
        if id(x) not in done:
            data = x.data[:, index] if x.op == "load" else x.data
            done[id(x)] = Lazy(x.op, x.height, list(map(rebuilt, x.inputs)), data, x.shifts)
        return done[id(x)]

    return list(map(rebuilt, values))


def mean(x: Lazy) -> Lazy:
    """A result: (height,), the mean over the rows."""
    return Lazy("sum", x.height, [x])


def inner(a: Lazy, b: Lazy) -> Lazy:
    """A result: (height,), the mean over the rows of ``a * b``."""
    return a._with("inner", b)


def outer(a: Lazy, b: Lazy) -> Lazy:
    """A result: (a's height, b's height), ``a @ b.T / rows``."""
    return Lazy("outer", a.height * b.height, [a, b])


def stored(x: Lazy, out: Array | None = None) -> Lazy:
    """A result: the values themselves, in ``out`` if it is given."""
    dtype = np.float64 if x.double else np.float32
    return Lazy("store", x.height, [x], np.empty((len(x), x.n_rows), dtype) if out is None else out)


def sweep(*results: Lazy, double: bool = False) -> list[Array]:
    """Each result's array, from one pass over the rows."""
    n, double = results[0].n_rows, double or any(each.double for each in results)
    found = active().sweep(results, n, double, thread_count(None))
    for i, each in enumerate(results):
        shape = (len(each.inputs[0]), -1) if each.op == "outer" else -1
        found[i] = each.data if each.op == "store" else found[i].reshape(shape) / n
    return found
