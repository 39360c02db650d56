"""A linear model over per-view features that may be dense, sparse or mapped from disk."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from .._check.indexes import common_index
from .._core.arrays import Array, as_numbers, check_finite, row_chunks
from .._core.errors import InputError


@dataclass(frozen=True)
class Features:
    """One view's (rows, d) features. Each product is one pass, and never copies them whole."""

    matrix: Any

    @classmethod
    def checked(cls, values: Any, what: str) -> "Features":
        is_sparse = scipy.sparse.issparse(values)
        matrix = values if is_sparse else as_numbers(values, what)
        if matrix.ndim != 2 or 0 in matrix.shape:
            raise InputError(f"{what} must have rows and columns; its shape is {matrix.shape}")
        if not is_sparse:
            check_finite(matrix, what)
            return cls(matrix)
        matrix = scipy.sparse.csr_array(matrix)
        _check_sparse_finite(matrix, what)
        return cls(matrix if matrix.dtype.kind == "f" else matrix.astype(np.float64))

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    @property
    def width(self) -> int:
        return int(self.matrix.shape[1])

    def _blocks(self) -> Iterator[tuple[slice, Any]]:
        """Yields runs of rows as floats. A sparse matrix comes whole."""
        if not isinstance(self.matrix, np.ndarray):
            yield slice(None), self.matrix
            return
        for rows in row_chunks(len(self), self.width):
            block = self.matrix[rows]
            yield rows, block.astype(np.result_type(block, np.float32), copy=False)

    def times(self, weights: Array) -> Array:
        """Returns ``matrix @ weights``."""
        out = np.empty((len(self), weights.shape[1]))
        for rows, block in self._blocks():
            out[rows] = block @ weights.astype(block.dtype, copy=False)
        return out

    def transposed_times(self, values: Array) -> Array:
        """Returns ``matrix.T @ values``."""
        out = np.zeros((self.width, values.shape[1]))
        for rows, block in self._blocks():
            out += (values[rows].T.astype(block.dtype, copy=False) @ block).T
        return out

    def second_moments(self) -> Array:
        """Returns the mean over the rows of x x'."""
        total: Any = sum(block.T @ block.astype(np.float64) for _, block in self._blocks())
        return np.asarray(total.toarray() if scipy.sparse.issparse(total) else total) / len(self)

    def squares(self, axis: int) -> Array:
        """Returns each row's sum of squares (axis 1) or each column's (axis 0)."""
        parts = [(block.astype(np.float64) ** 2).sum(axis) for _, block in self._blocks()]
        return np.concatenate(parts) if axis == 1 else np.sum(parts, axis=0)


def _check_sparse_finite(matrix: Any, what: str) -> None:
    is_finite = np.isfinite(as_numbers(matrix.data, what))
    if not is_finite.all():
        first = int(is_finite.argmin())
        row = np.searchsorted(matrix.indptr, first, "right") - 1
        place = f"{what}, row {row}, column {matrix.indices[first]}"
        raise InputError(f"{place}: {matrix.data[first]} is not finite")


def as_list(values: Any, what: str) -> list[Any]:
    if isinstance(values, Mapping):
        return list(values.values())
    if isinstance(values, list | tuple) or getattr(values, "ndim", 0) == 3:
        return list(values)
    raise InputError(f"{what} must be a list with one array a view")


def read_features(features: Any, what: str = "features") -> list[Features]:
    named = {f"{what} of view {v}": x for v, x in enumerate(as_list(features, what))}
    common_index(named)
    views = [Features.checked(x, name) for name, x in named.items()]
    for name, view in zip(named, views):
        if len(view) != len(views[0]):
            raise InputError(f"{name} have {len(view)} rows, not {len(views[0])}")
    return views


@dataclass(frozen=True)
class LinearModel:
    theta: list[Array]
    """One (features, classes) block for each view."""
    intercept: Array | None

    @classmethod
    def checked(cls, theta: Any, intercept: Any) -> "LinearModel":
        listed = as_list(theta, "theta")
        blocks = [as_numbers(block, f"theta of view {v}") for v, block in enumerate(listed)]
        if len(blocks) < 3:
            raise InputError(f"need at least three views; theta has {len(blocks)}")
        for v, block in enumerate(blocks):
            if block.ndim != 2 or block.shape[1] != blocks[0].shape[1] or block.shape[1] < 2:
                raise InputError(
                    f"theta of view {v} must be (features, classes), with the same two or more "
                    f"classes in every view; its shape is {block.shape}"
                )
            check_finite(block, f"theta of view {v}")
        if intercept is not None:
            intercept = as_numbers(intercept, "intercept").astype(np.float64)
            if intercept.shape != blocks[0].shape[1:]:
                raise InputError(f"intercept needs one value a class; got {intercept.shape}")
            check_finite(intercept, "intercept")
        return cls([block.astype(np.float64) for block in blocks], intercept)

    def check_fits(self, features: list[Features]) -> None:
        if len(features) != len(self.theta):
            raise InputError(f"there are {len(features)} views, but theta has {len(self.theta)}")
        for v, (x, block) in enumerate(zip(features, self.theta)):
            if x.width != len(block):
                raise InputError(f"view {v} has {x.width} features, but its theta {len(block)}")

    def views(self, features: list[Features]) -> list[Array]:
        """Returns each view's scores, which share the intercept equally."""
        self.check_fits(features)
        share = 0 if self.intercept is None else self.intercept / len(features)
        return [x.times(block) + share for x, block in zip(features, self.theta)]
