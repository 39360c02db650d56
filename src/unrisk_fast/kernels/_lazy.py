"""Arithmetic on rows that is written in Python and run in fused sweeps.

A `Lazy` stands for a (height, rows) array that is never formed. `sweep` takes the results wanted
from some of them, and passes once over the rows in blocks that stay in cache, on several threads
and without the GIL. Only the results leave it, with the same bits for any number of threads.

A result is made by `mean`, `inner`, `outer` or `stored`. It can be swept, but not computed with.

>>> x = lazy(np.array([[1.0, 3.0], [2.0, 6.0]]))
>>> sweep(mean(x * x + 1), outer(x[:1], x))
[array([ 6., 21.]), array([[ 5., 10.]])]
"""

from collections.abc import Sequence
from itertools import chain, islice
from typing import Any, TypeAlias

import numpy as np

from .._core.arrays import Array
from ._backend import chosen

Constant: TypeAlias = float | Array
"""A number, or one for each of the ``height`` values of a row."""
# A logit counts as at most this far below the top one, so that no class's mean is 0. The change is
# far smaller than float32's rounding of 1.
SOFTMAX_FLOOR = -40.0
# `kept` stores no array of more bytes. Each sweep that reads a larger one computes it again.
KEPT_BYTES = 1 << 26


class Lazy:
    """A node in a graph of operations. Each row has ``height`` values.

    Operators work as NumPy's do, except that an operand of lower height is repeated to fit a
    taller one. A sweep computes in float32 within a block, unless some array that it reads is
    float64. If an array comes with weights for its rows, every mean of what is made from it uses
    them.

    The C++ reads ``op``, ``height``, ``inputs``, ``data`` and ``shifts`` by name. `_Block` in
    _numpy.py states what each operation does with them.
    """

    __slots__ = ("data", "double", "height", "inputs", "n_rows", "op", "shifts", "weights")
    # This makes NumPy leave ``array @ lazy`` and ``array * lazy`` to this class.
    __array_ufunc__ = None

    def __init__(
        self, op: str, height: int, source: "Lazy", data: Any = None, shifts: Any = None
    ) -> None:
        self.op = op
        self.height = height
        self.data = data
        self.shifts = shifts
        self.inputs: tuple[Lazy, ...] = (source,)
        self.n_rows: int = source.n_rows
        self.double: bool = source.double
        self.weights: Lazy | None = source.weights

    def __len__(self) -> int:
        return self.height

    def __getitem__(self, index: slice | Array) -> "Lazy":
        """Selects values of each row, by a slice or by positions that are not negative."""
        if isinstance(index, slice) and index.step is None:
            start, stop, _ = index.indices(self.height)
            return Lazy("take", stop - start, self, start)
        positions = np.arange(self.height)[index] if isinstance(index, slice) else index
        return Lazy("take", len(positions), self, positions)

    def _and(self, other: "Lazy") -> "Lazy":
        """Adds an input to a node that is still being built."""
        self.inputs += (other,)
        self.double |= other.double
        if self.weights is None:
            self.weights = other.weights
        return self

    def _with(self, op: str, other: "Lazy") -> "Lazy":
        # A fit makes thousands of nodes, and a call of max() would be slower.
        height = self.height if self.height > other.height else other.height
        return Lazy(op, height, self)._and(other)

    def affine(self, scale: Constant, shift: Constant) -> "Lazy":
        """Returns ``scale * self + shift``, in one operation."""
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
        # Where self is infinite, 0 * self + 1 would be NaN.
        ones = self.at_least(self)
        return ones / self if np.ndim(other) == 0 and other == 1 else ones * other / self

    __radd__ = __add__
    __rmul__ = __mul__

    def __rmatmul__(self, matrix: Array) -> "Lazy":
        return Lazy("matmul", len(matrix), self, matrix)

    def at_least(self, other: "Lazy") -> "Lazy":
        """Returns 1 where ``self >= other``, and 0 elsewhere."""
        return self._with("at_least", other)

    def __abs__(self) -> "Lazy":
        return Lazy("abs", self.height, self)

    def sqrt(self) -> "Lazy":
        return Lazy("sqrt", self.height, self)

    def log(self, floor: float) -> "Lazy":
        """Returns the log of each value, or of ``floor`` if that is more."""
        return Lazy("log", self.height, self, floor)

    def sum(self, weights: Constant = 1.0, shift: float = 0.0) -> "Lazy":
        """Returns the weighted sum of each row's values, plus ``shift``."""
        return Lazy("combine", 1, self, weights, shift)

    def max(self) -> "Lazy":
        """Returns the largest of each row's values."""
        return Lazy("max", 1, self)

    def combined(self, weights: Array, shifts: Constant) -> "Lazy":
        """Value c is ``shifts[c] + weights[c] @ self[c * j : (c + 1) * j]``; weights are (c, j)."""
        return Lazy("combine", len(weights), self, weights, shifts)

    def softmax(self) -> "tuple[Lazy, Lazy]":
        """Returns the probabilities, and the log of their normaliser."""
        k = self.height
        both = Lazy("softmax", k + 1, self, SOFTMAX_FLOOR)
        return Lazy("take", k, both, 0), Lazy("take", 1, both, k)

    def constant(self, value: float) -> "Lazy":
        """Returns one value for each of the same rows, with the same weights."""
        return self[:1].affine(0.0, value)

    def squares(self) -> "Lazy":
        """Returns the sum of the squares of each row's values."""
        return (self * self).sum()

    def widened(self) -> "Lazy":
        """Makes any sweep that reads it compute in float64."""
        wide = self[:]
        wide.double = True
        return wide

    def by_weight(self) -> "Lazy":
        """Multiplies by the rows' weights, which a weighted mean's variance holds twice."""
        return self * self.weights if self.weights else self

    def values(self) -> Array:
        """Computes the (height, rows) array itself."""
        return sweep(stored(self))[0]


def lazy(array: Array, weights: Lazy | None = None) -> Lazy:
    """Wraps a (height, rows) array of any strides, or a (rows,) one. Floats are read in place."""
    if array.dtype not in (np.float32, np.float64):
        array = array.astype(np.float32)
    if array.ndim == 1:
        array = array[None]
    leaf = Lazy.__new__(Lazy)
    leaf.op = "load"
    leaf.height, leaf.n_rows = array.shape
    leaf.data = array
    leaf.shifts = None
    leaf.inputs = ()
    leaf.double = array.itemsize == 8
    leaf.weights = weights
    return leaf


def as_weights(weights: Array) -> Lazy:
    """Scales the rows' weights to a mean of 1, as `lazy` needs them."""
    return lazy((weights / (weights.mean() or 1)).astype(np.float32))


def kept(*values: Lazy) -> list[Lazy]:
    """Returns the same values, computed once now if memory allows."""
    are_ready = all(x.op == "load" and x.data.strides[1] == x.data.itemsize for x in values)
    if are_ready or any(len(x) * x.n_rows * 4 > KEPT_BYTES for x in values):
        return list(values)
    arrays = sweep(*map(stored, values))
    return [lazy(array, x.weights) for array, x in zip(arrays, values)]


def stack(parts: Sequence[Lazy]) -> Lazy:
    """Returns each row's values from all the parts, one part after another."""
    stacked = Lazy("take", sum([part.height for part in parts]), parts[0], 0)
    for part in parts[1:]:
        stacked._and(part)
    return stacked


def added(parts: Sequence[Lazy]) -> Lazy:
    return sum(parts[1:], parts[0])


def on_rows(index: Array | slice, *values: Lazy, factors: Array | None = None) -> list[Lazy]:
    """Returns the same arithmetic on some of the rows. ``factors`` multiply those rows' weights."""
    if values[0].weights:
        factors = values[0].weights.data[0, index] * (1 if factors is None else factors)
    weights = None if factors is None else as_weights(factors)
    if isinstance(index, np.ndarray) and index.dtype == bool:
        index = np.flatnonzero(index)
    rebuilt: dict[int, Lazy] = {}
    return [_rebuild(x, index, weights, rebuilt) for x in values]


def _rebuild(x: Lazy, rows: Array | slice, weights: Lazy | None, rebuilt: dict[int, Lazy]) -> Lazy:
    """``rebuilt`` holds the copies by their originals' ids, so that a shared node stays shared."""
    if id(x) in rebuilt:
        return rebuilt[id(x)]
    if x.op == "load":
        can_take = isinstance(rows, np.ndarray) and x.data.flags.c_contiguous
        copy = lazy(x.data.take(rows, 1) if can_take else x.data[:, rows], weights)
    else:
        inputs = [_rebuild(source, rows, weights, rebuilt) for source in x.inputs]
        copy = Lazy(x.op, x.height, inputs[0], x.data, x.shifts)
        for source in inputs[1:]:
            copy._and(source)
    copy.double = x.double
    rebuilt[id(x)] = copy
    return copy


def mean(x: Lazy) -> Lazy:
    """Returns the result that is the (height,) mean over the rows."""
    return x._with("inner", x.weights) if x.weights else Lazy("sum", x.height, x)


def inner(a: Lazy, b: Lazy) -> Lazy:
    """Returns the result that is the (height,) mean of ``a * b`` over the rows."""
    # The weights go on the lower operand, where they cost fewer products.
    low, tall = (a, b) if a.height < b.height else (b, a)
    weights = a.weights or b.weights
    return tall._with("inner", low * weights if weights else low)


def outer(a: Lazy, b: Lazy) -> Lazy:
    """Returns the result that is the (a's height, b's height) mean of their outer product."""
    weights = a.weights or b.weights
    if weights:
        if a is b:
            # This keeps the product symmetric, which halves the work.
            a = b = a * weights.sqrt()
        elif a.height < b.height:
            a = a * weights
        else:
            b = b * weights
    return Lazy("outer", a.height * b.height, a)._and(b)


def stored(x: Lazy, out: Array | None = None) -> Lazy:
    """Returns the result that is the values themselves. They go into ``out`` if it is given."""
    if out is None:
        out = np.empty((x.height, x.n_rows), np.float64 if x.double else np.float32)
    return Lazy("store", x.height, x, out)


def sweep(*results: Lazy) -> list[Array]:
    """Returns each result's array, from one pass over the rows."""
    backend, threads = chosen()
    double = True in [result.double for result in results]
    arrays = backend.sweep(results, results[0].n_rows, double, threads)
    for i, result in enumerate(results):
        if result.op == "store":
            arrays[i] = result.data
        elif result.op == "outer":
            arrays[i] = arrays[i].reshape(result.inputs[0].height, -1)
    return arrays


def sweep_groups(*groups: Sequence[Lazy]) -> list[list[Array]]:
    """Returns a list of arrays for each list of results, from one pass over the rows."""
    arrays = iter(sweep(*chain.from_iterable(groups)))
    return [list(islice(arrays, len(group))) for group in groups]


def mean_and_variance(x: Lazy) -> tuple[Array, Array]:
    first, second = sweep(mean(x), inner(x, x))
    return first, np.maximum(second - first**2, 0)


def effective_rows(sizes: Lazy) -> Array:
    """Returns how many unweighted rows would give a mean the same variance (Rao and Scott, 1981).
    The squares of the mean's terms are taken to be in proportion to ``sizes``."""
    if not sizes.weights:
        return np.array([float(sizes.n_rows)] * sizes.height)
    plain, weighted = sweep(mean(sizes), mean(sizes.by_weight()))
    return sizes.n_rows * (plain + 1e-30) / (weighted + 1e-30)
