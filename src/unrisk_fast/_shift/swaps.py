"""Columns that have changed places."""

import numpy as np

from .._core.arrays import Array
from .._core.numerics import thinned
from ..kernels._api import match
from .baseline import Baseline
from .bins import without
from .compare import Misfit

SWAP_ROWS = 2000
SHORTLIST = 5  # For each column, so many with the nearest quantiles are compared in full.
NEAR = 0.02  # Noise does not reach this distance. A match is tested again after it is undone.
LEVELS = np.linspace(0.05, 0.95, 10)


def swaps(baseline: Baseline, plain: Misfit, table: Array, inputs: Array) -> dict[int, int]:
    """Returns, for each swapped column, the one that now holds its values.

    This is the best matching of the changed columns, by their bins and by their correlations with
    the unchanged columns.
    """
    suspects = np.flatnonzero(plain.columns * inputs)
    if len(suspects) <= SHORTLIST:
        # Columns with like values change only their pairs when they are swapped.
        suspects = np.array(list(plain.culprits(inputs, 2 * SHORTLIST) or ()), np.intp)
    if len(suspects) < 2:
        return {}

    rows = thinned(len(table), SWAP_ROWS)
    now = table[rows][:, suspects]
    old = baseline.binned
    unchanged = without(inputs, suspects)
    ranks = old.polynomials[unchanged, 0]
    usual_anchors = np.take_along_axis(ranks, old.codes[unchanged], 1) * old.weights
    new_anchors = np.take_along_axis(ranks, plain.new.codes[unchanged][:, rows], 1) / len(now)
    usual_quantiles = _quantiles(
        baseline.table[thinned(len(baseline.rows), SWAP_ROWS)][:, suspects]
    )
    new_quantiles = _quantiles(now)

    costs = np.ones((len(suspects), len(suspects)))
    for i, column in enumerate(suspects):
        nearest = np.argsort(np.abs(new_quantiles - usual_quantiles[i]).sum(1))[:SHORTLIST]
        codes = np.array([old.bins.columns[column](now[:, other]) for other in nearest])
        shares = old.bins.shares(codes, np.full(len(now), 1 / len(now)))
        of_values = ((np.sqrt(shares) - np.sqrt(old.shares[column])) ** 2).sum(1) / 2
        rank_of = old.polynomials[column, 0]
        changes = rank_of[codes] @ new_anchors.T - usual_anchors @ rank_of[old.codes[column]]
        costs[i, nearest] = of_values + (changes**2).max(1, initial=0) / 8

    noise = old.bins.count / 4 * (1 / len(now) + 1 / old.effective_rows)
    sources = {
        int(suspects[i]): int(suspects[other])
        for i, other in enumerate(match(-costs))
        if i != other and costs[i, other] < NEAR + noise
    }
    return sources if len(sources) > 1 else {}


def _quantiles(table: Array) -> Array:
    """Returns (columns, levels)."""
    return np.sort(table, 0)[(LEVELS * len(table)).astype(np.intp)].T.astype(float)
