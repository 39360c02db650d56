"""The kernels on a table of features. _numpy_tables.py has their twins.

A table is (rows, columns) floats of any strides. Its codes are (columns, rows) bytes: each cell's
bin. Every kernel gives the same bits for any number of threads, and runs without the GIL.
"""

import numpy as np

from .._core.arrays import Array
from ._backend import chosen

QUAD = 4  # The C++ adds so many of an additive model's outputs at once.


def bin_cells(table: Array, edges: Array, labels: Array) -> Array:
    """Returns ``labels[j, k]`` for a cell of column j that is at least k of ``edges[j]``. Each
    column's edges ascend, and are padded with infinity."""
    if not table.size:
        return np.zeros(table.shape[::-1], np.uint8)
    backend, threads = chosen()
    return backend.bin_cells(table, edges, labels, threads)


def histograms(codes: Array, weights: Array, n_bins: int) -> Array:
    """Returns the sums of the rows' weights, as (columns, bins)."""
    backend, threads = chosen()
    return backend.histograms(codes, weights, n_bins, threads)


def lookups(codes: Array, tables: Array) -> Array:
    """Returns ``tables[j, d, codes[j, i]]`` in float32, as (columns, depth, rows)."""
    backend, threads = chosen()
    return backend.lookups(codes, tables, threads)


def padded_pieces(steps: Array, slopes: Array) -> Array:
    """Lays out two (columns, bins, outputs) arrays as `additive` takes them."""
    pieces = np.stack([steps, slopes], axis=2).astype(np.float32)
    return np.pad(pieces, [(0, 0)] * 3 + [(0, -steps.shape[2] % QUAD)])


def additive(table: Array, codes: Array, lines: Array, pieces: Array) -> Array:
    """Returns, for each row, the sum over its cells of step[bin] + slope[bin] x line.

    A cell's line is clip((cell - centre) x unit, lowest, highest), and ``lines`` has those four
    numbers for each column. The result has the padded width of the ``pieces``.
    """
    if not table.size:
        return np.zeros((len(table), pieces.shape[3]), np.float32)
    backend, threads = chosen()
    return backend.additive(table, codes, lines, pieces, threads)


def forest(table: Array, nodes: Array, numbers: Array) -> Array:
    """Returns the sum of each row's leaves.

    ``nodes`` are (trees, nodes, 3): a split's column, and its left and right child, which follow
    it. A leaf's column is negative. ``numbers`` are the splits' thresholds and the leaves' values.
    A cell that is at most the threshold goes left.
    """
    backend, threads = chosen()
    return backend.forest(table, nodes, numbers, threads)


def posterior_bins(z: Array, seen: Array, centres: Array, joint: Array, levels: Array) -> Array:
    """Returns the bins at those quantiles of each row's posterior, as (draws, rows).

    A bin b has the weight ``joint[seen, b]`` times Student's density with 6 degrees of freedom at
    the row's three ``z`` less ``centres[:, b]``. ``levels`` are (draws, 1) or (draws, rows).
    """
    backend, threads = chosen()
    levels = np.broadcast_to(levels.astype(np.float64), (len(levels), len(seen)))
    return backend.posterior_bins(z, seen, centres, joint, levels, threads)
