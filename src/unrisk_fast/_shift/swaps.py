"""Columns that have changed places."""

import numpy as np

from .._core.arrays import Array
from .._core.numerics import thinned
from ..kernels._api import match
from .baseline import Baseline
from .compare import Misfit
from .weightings import without

SWAP_ROWS = 2000
SHORTLIST = 5  # columns with the nearest quantiles are compared in full
NEAR = 0.02  # a distance that noise does not reach; the match is tested afterwards
LEVELS = np.linspace(0.05, 0.95, 10)


def swaps(baseline: Baseline, plain: Misfit, table: Array, inputs: Array) -> dict[int, int]:
    """For each column, the one that now holds its values: the best matching of the changed
    columns, by their bins and by their correlations with the unchanged ones."""
    many = np.count_nonzero(plain.columns[inputs]) > SHORTLIST
    changed = (
        np.flatnonzero(plain.columns * inputs) if many else plain.culprits(inputs, 2 * SHORTLIST)
    )
    if len(suspects := np.array(list(() if changed is None else changed), np.intp)) < 2:
        return {}
    old, others, rows = baseline.binned, without(inputs, suspects), thinned(len(table), SWAP_ROWS)
    some, ranks = table[rows][:, suspects], old.table[others, 0]
    anchors = np.take_along_axis(ranks, old.binned[others], 1) * old.weights
    anchors_now = np.take_along_axis(ranks, plain.new.binned[others][:, rows], 1) / len(some)
    usual = baseline.table[thinned(len(baseline.y), SWAP_ROWS)][:, suspects]
    before, now = (
        np.sort(x, 0)[(LEVELS * len(x)).astype(np.intp)].astype(float) for x in (usual, some)
    )
    costs = np.ones((len(suspects), len(suspects)))
    for cost, j, quantiles in zip(costs, suspects, before.T):
        near = np.argsort(np.abs(now.T - quantiles).sum(1))[:SHORTLIST]
        binned = np.array([old.bins.columns[j](some[:, i]) for i in near])
        shares = old.bins.shares(binned, np.full(len(some), 1 / len(some)))
        moved = old.table[j, 0, binned] @ anchors_now.T - anchors @ old.table[j, 0, old.binned[j]]
        cost[near] = ((np.sqrt(shares) - np.sqrt(old.shares[j])) ** 2).sum(1) / 2
        cost[near] += (moved**2).max(1, initial=0) / 8
    noise = old.bins.count / 4 * (1 / len(some) + 1 / old.effective_rows)
    found = {
        int(suspects[j]): int(suspects[i])
        for j, i in enumerate(match(-costs))
        if i != j and costs[j, i] < NEAR + noise
    }
    return found if len(found) > 1 else {}
