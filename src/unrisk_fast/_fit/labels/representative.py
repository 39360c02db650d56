"""Whether labelled rows have the scores of a random sample, and weights that give them those."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from ..._core.arrays import Array
from ..._data.rows import Rows

LABELS_PER_STRATUM = 15  # With fewer on average, the G test's chi-square law is too rough.
MOST_STRATA = 10


class Representation(NamedTuple):
    chance: float
    """That a random sample has scores this unlike the rows', by the G test."""
    uncovered: float
    """The share of the rows that lie in strata without a label."""
    factors: Array
    """For each labelled row: its stratum's share of the rows over its share of the labels."""


def independent_labels(labelled: Rows) -> float:
    """Returns the count to use in a test of how the rows were chosen (Rao and Scott, 1981)."""
    return len(labelled) if labelled.groups is None else labelled.unweighted().effective_rows


def representation(rows: Rows, labelled: Rows) -> Representation:
    """Post-stratifies by the model's prediction (Holt and Smith, 1979). The test counts rows and
    not weights, because rows are labelled whatever they weigh."""
    n_labels = independent_labels(labelled)
    count = int(np.clip(n_labels // LABELS_PER_STRATUM, 2, MOST_STRATA))
    of_rows, of_labelled = rows.schema.target.strata(rows, labelled, count)
    n_strata = 1 + max(of_rows.max(), of_labelled.max())
    shares = np.bincount(of_rows, rows.stands_for, n_strata)
    shares = shares / shares.sum()
    seen = np.bincount(of_labelled, minlength=n_strata) * n_labels / len(labelled)

    statistic = 2 * scipy.special.xlogy(seen, seen / (n_labels * shares + 1e-3)).sum()
    chance = scipy.special.chdtrc(max(1, np.count_nonzero(shares) - 1), max(0, statistic))
    factors = shares / np.maximum(seen, 1e-9) * n_labels + 1e-9
    return Representation(float(chance), float(shares[seen == 0].sum()), factors[of_labelled])


def chance_of_votes(votes: Array, shares: Array, labelled: Array, n_labels: float) -> float:
    """Returns the chance that a random sample is as unlike the rows as the labelled ones are.

    It tests how often all the voters agree, and each voter's share of each class, by binomial
    tails and Bonferroni's bound. Votes are (rows, voters), with -1 for none. The labelled rows
    count as ``n_labels`` independent ones.
    """

    def events(ballots: Array) -> Iterator[Array]:
        agrees = (ballots == ballots.max(1, keepdims=True)) | (ballots < 0)
        yield agrees.all(1, keepdims=True)
        yield from (ballots == c for c in range(votes.max() + 1))

    usual = np.concatenate([shares @ event for event in events(votes)]).clip(0, 1)
    usual = (usual + 1 / len(votes)) / (1 + 2 / len(votes))
    seen = n_labels * np.concatenate([event.mean(0) for event in events(labelled)])
    # These are the binomial's tails, for counts that need not be whole.
    as_few = scipy.special.betainc(n_labels - seen + 1e-9, seen + 1, 1 - usual)
    as_many = scipy.special.betainc(seen + 1e-9, n_labels - seen + 1, usual)
    return float(min(1, 2 * len(usual) * np.min([as_few, as_many])))
