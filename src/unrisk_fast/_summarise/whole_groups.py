"""A sample that holds every row of some groups, for a plan to draw groups from."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from .._check.scores import Scores
from .._core.arrays import Array
from .._data.grouping import Grouping
from .._data.rows import joined
from .memory import check_memory
from .summary import Summary


def of_whole_groups(
    summary: Summary, batches: Iterable[Scores], n_groups: int, rng: np.random.Generator
) -> Summary:
    """Returns the summary with a new sample, of about as many rows and at least about ``n_groups``
    groups. Every group has the same chance. The ``batches`` must give all the rows."""
    sample = summary.sample
    assert sample.groups is not None
    counts = np.ones(len(sample)) if sample.stands_for is None else sample.stands_for
    # This is the share of the rows in a typical row's group, which is at least the mean group's.
    group_share = Grouping(sample.groups, counts).pairs + 1 / summary.n_rows
    chance = min(1, max(len(sample) / summary.n_rows, n_groups * group_share))
    check_memory(summary.schema, int(chance * summary.n_rows))

    salt = rng.integers(1 << 63, dtype=np.uint64)
    parts = []
    for scores in batches:
        assert scores.groups is not None
        parts.append(scores.take(np.flatnonzero(_lots(scores.groups, salt) <= chance)))
    whole = joined(*parts)
    return replace(summary, sample=whole, sample_size=len(whole), replay=None)


def _lots(codes: Array, salt: np.uint64) -> Array:
    """Returns a number from 0 to 1 for each code, by SplitMix64 (Steele, Lea and Flood, 2014)."""
    bits = codes.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + salt
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits / 2.0**64
