"""Whether labelled rows have the scores of a random sample, and weights that give them those."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from ..._data.rows import Rows
from ..._core.arrays import Array
from ..._core.numerics import quantiles

ROWS_PER_STRATUM = 15  # labelled ones, on average
MOST_STRATA = 10


class Representation(NamedTuple):
    chance: float
    """Of scores this unlike the rows' in a random sample, by the G test."""
    uncovered: float
    """The share of the rows that lie in strata without a label."""
    factors: Array
    """For each labelled row: its stratum's share of the rows over that of the labels."""


def _key(rows: Rows) -> Array:
    """The second class's score; with more classes, the confidence."""
    p = rows.total()[1:] if rows.n_classes == 2 else rows.probabilities().max()
    return np.ravel(p.values())


def representation(rows: Rows, labelled: Rows) -> Representation:
    """Post-stratification (Holt and Smith, 1979), by score and by the two classes' decision. The
    test counts rows, not weights, as rows are labelled whatever they weigh."""
    count = int(np.clip(len(labelled) // ROWS_PER_STRATUM, 2, MOST_STRATA))
    keys = _key(rows), _key(labelled)
    edges = np.unique(quantiles(keys[0][rows.typical(20_000)], *np.arange(1, count) / count))
    strata = [np.searchsorted(edges, key) for key in keys]
    if rows.n_classes == 2:
        strata = [
            2 * x + (each.credit().values()[1] > 0.5) for x, each in zip(strata, (rows, labelled))
        ]
    size = 2 * count
    shares, seen = (
        np.bincount(strata[0], rows.stands_for, size),
        np.bincount(strata[1], minlength=size),
    )
    shares = shares / shares.sum()
    statistic = 2 * scipy.special.xlogy(seen, seen / (len(labelled) * shares + 1e-3)).sum()
    chance = scipy.special.chdtrc(max(1, np.count_nonzero(shares) - 1), max(0, statistic))
    factors = shares / np.maximum(seen, 1) * len(labelled) + 1e-9
    return Representation(float(chance), float(shares[seen == 0].sum()), factors[strata[1]])


def chance_of_votes(votes: Array, shares: Array, labelled: Array) -> float:
    """That a random sample is as unlike the rows in some voter's share of some class, or in how
    often all agree: binomial tails, by Bonferroni. Votes are (rows, voters), with -1 for none."""

    def events(x: Array) -> Iterator[Array]:
        yield ((x == x.max(1, keepdims=True)) | (x < 0)).all(1, keepdims=True)
        yield from (x == c for c in range(votes.max() + 1))

    usual = np.concatenate([shares @ x for x in events(votes)]).clip(0, 1)
    seen, n = np.concatenate([x.sum(0) for x in events(labelled)]), len(labelled)
    usual = (usual + 1 / len(votes)) / (1 + 2 / len(votes))
    tails = scipy.special.bdtr(seen, n, usual), scipy.special.bdtrc(seen - 1, n, usual)
    return float(min(1, 2 * len(usual) * np.min(tails)))
