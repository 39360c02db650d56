"""The kernels on tables in plain NumPy. _tables.py says what each computes."""

import numpy as np

from .._core.arrays import Array

FARTHEST = 1e4  # A greater squared distance counts as this, so that no density underflows.


class TableKernels:
    def bin_cells(self, table: Array, edges: Array, labels: Array, threads: int) -> Array:
        codes = np.empty(table.shape[::-1], np.uint8)
        for j, cells in enumerate(table.T):
            codes[j] = labels[j].take(np.searchsorted(edges[j], cells, "right"))
        return codes

    def histograms(self, codes: Array, weights: Array, n_bins: int, threads: int) -> Array:
        sums = [np.bincount(column, weights, n_bins) for column in codes]
        return np.reshape(sums, (len(codes), n_bins))

    def lookups(self, codes: Array, tables: Array, threads: int) -> Array:
        terms = np.empty((*tables.shape[:2], codes.shape[1]), np.float32)
        for j, column in enumerate(codes):
            terms[j] = tables[j].take(column, 1)
        return terms

    def additive(
        self, table: Array, codes: Array, lines: Array, pieces: Array, threads: int
    ) -> Array:
        sums = np.zeros((len(table), pieces.shape[3]), np.float32)
        for j, (centre, unit, lowest, highest) in enumerate(lines):
            line = np.clip((table[:, j].astype(np.float64) - centre) * unit, lowest, highest)
            steps, slopes = pieces[j].take(codes[j], 0).swapaxes(0, 1)
            sums += steps + slopes * line[:, None].astype(np.float32)
        return sums

    def forest(self, table: Array, nodes: Array, numbers: Array, threads: int) -> Array:
        rows = np.arange(len(table))
        sums = np.zeros(len(table))
        for (columns, lefts, rights), own in zip(nodes.swapaxes(1, 2), numbers):
            at = np.zeros(len(table), np.intp)
            while (is_split := columns[at] >= 0).any():
                children = np.where(table[rows, columns[at]] <= own[at], lefts[at], rights[at])
                at = np.where(is_split, children, at)
            sums += own[at]
        return sums

    def posterior_bins(
        self, z: Array, seen: Array, centres: Array, joint: Array, levels: Array, threads: int
    ) -> Array:
        squares = sum((z[:, d, None] - centres[d]) ** 2 for d in range(3))
        densities = (1 + np.minimum(squares, FARTHEST) / 6) ** -4.5
        cumulative = (joint[seen] * densities).cumsum(1).T
        below = [(cumulative[:-1] < level * cumulative[-1]).sum(0) for level in levels]
        return np.array(below, np.uint8)
