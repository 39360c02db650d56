"""Array types and small helpers that every layer uses."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._errors import InputError

Array: TypeAlias = NDArray[Any]
Seed: TypeAlias = "int | np.random.Generator | None"


def as_numbers(values: Any, what: str) -> Array:
    """``values`` as a real array, without a copy where it already is one."""
    if np.ma.is_masked(values):
        row = np.argwhere(np.atleast_1d(np.ma.getmaskarray(values)))[0, 0]
        raise InputError(f"{what}, row {row}: a value is masked; drop or fill it")
    array = as_rectangle(values, what)
    if array.dtype.kind in "biuf":
        return array
    for index in np.ndindex(array.shape):
        value = array[index]
        if not isinstance(value, int | float | np.integer | np.floating):
            shown = value.item() if isinstance(value, np.generic) else value
            place = f", row {index[0]}" if index else ""
            raise InputError(f"{what}{place}: {shown!r} is not a real number")
    return array.astype(np.float64)


def as_rectangle(values: Any, what: str) -> Array:
    try:
        return np.asarray(values)
    except ValueError:
        shapes = [np.shape(np.asarray(row, dtype=object)) for row in values]
        row = next((i for i, shape in enumerate(shapes) if shape != shapes[0]), 0)
        raise InputError(f"{what}, row {row}: its length differs from the first row's") from None


def check_finite(array: Array, what: str) -> None:
    for rows in row_chunks(len(array), array[:1].size):
        if not (finite := np.isfinite(array[rows])).all():
            row, *rest = np.argwhere(~finite)[0]
            place = f"row {rows.start + row}" + "".join(f", column {j}" for j in rest[:1])
            raise InputError(f"{what}, {place}: {array[rows][(row, *rest)]} is not finite")


def row_chunks(n_rows: int, width: int, cells: int = 1 << 22) -> Iterator[slice]:
    """Slices that bound the memory of a pass over an array that may be mapped from disk."""
    step = max(1, cells // max(1, width))
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def generator(rng: Seed) -> np.random.Generator:
    """A seed is salted: users simulate with seed 0 too, and the same stream would hold out
    exactly the rows of their first classes."""
    try:
        return np.random.default_rng(
            [int(rng), 0x756E7269] if isinstance(rng, int | np.integer) else rng
        )
    except (TypeError, ValueError):
        raise InputError(f"rng must be a seed or a numpy Generator; got {rng!r}") from None


def softmax(scores: Array, axis: int = 0) -> Array:
    """Floored at exp(-60), which keeps float32 products clear of slow subnormal numbers."""
    out = scores - scores.max(axis, keepdims=True)
    np.exp(np.maximum(out, -60, out=out), out=out)
    out /= out.sum(axis, keepdims=True)
    return out


def log_softmax(scores: Array, axis: int = 0) -> Array:
    out = scores - scores.max(axis, keepdims=True)
    out -= np.log(np.exp(out).sum(axis, keepdims=True))
    return out


def inverse_root(covariance: Array, ridge: float = 1e-9) -> Array:
    """The symmetric whitening matrix; directions with no variance are dropped, not blown up."""
    values, vectors = np.linalg.eigh(covariance.astype(np.float64))
    kept = values > ridge * max(values[-1], 0) + 1e-300
    return (vectors[:, kept] / np.sqrt(values[kept])) @ vectors[:, kept].T
