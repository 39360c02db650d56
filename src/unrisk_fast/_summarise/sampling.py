"""A sample of bounded size from any number of rows. It is uniform unless some rows are rare,
outlying or weighted, and is then drawn by priority."""

import zlib
from collections.abc import Iterable
from itertools import chain
from typing import Protocol

import numpy as np

from .._core.arrays import Array, row_chunks
from .._data.rows import Rows, joined
from .extremes import beyond, limits_of
from .priority import SamplingPriority

SLAB_ROWS = 1 << 22  # So many rows are drawn from at once, which takes a few arrays of this length.
PILOT_ROWS = 20_000  # So many rows of a slab show which of its rows are rare.
HYPERGEOMETRIC_ROWS = 10**9  # NumPy's hypergeometric distribution takes only fewer than this.


class UncopiedRows(Protocol):
    """Rows that are copied only if they are taken. Their features cost the most to copy, and play
    no part in choosing a sample."""

    def __len__(self) -> int: ...

    def take(self, index: Array | slice, /) -> Rows:
        """Returns the rows at those positions, which are in ascending order."""

    def without_features(self) -> "UncopiedRows": ...


def _generator(source: UncopiedRows, *counts: int) -> np.random.Generator:
    """The same rows give the same sample. The first row's checksum only varies the seed."""
    checksum = zlib.crc32(source.without_features().take(np.arange(1)).scores.tobytes())
    return np.random.default_rng([*counts, checksum])


def uniform(left: Rows, n_left: int, right: UncopiedRows, n_right: int, size: int) -> Rows:
    """Returns a uniform sample of ``n_left + n_right`` rows, from a uniform sample of each side.

    The draws never look at a row's content or place, so sorted and repeated rows cannot skew them.
    """
    n_total = n_left + n_right
    n_held = len(right)
    if n_total <= size:
        return joined(left, right.take(np.arange(n_held)))
    rng = _generator(right, n_left, n_right)
    if n_total < HYPERGEOMETRIC_ROWS:
        n_entering = int(rng.hypergeometric(n_right, n_left, size))
    else:
        # Among so many rows, drawing with replacement is the same for every purpose.
        n_entering = int(np.clip(rng.binomial(size, n_right / n_total), size - len(left), n_held))
    if n_entering == 0:
        return left
    entering = right.take(np.sort(rng.choice(n_held, n_entering, replace=False)))
    if n_entering == size:
        return entering
    if len(left) < size or not left.can_swap_with(entering):
        staying = left.take(rng.choice(len(left), size - n_entering, replace=False))
        return joined(staying, entering)
    return left.replaced(rng.choice(size, n_entering, replace=False, shuffle=False), entering)


def by_priority(priorities: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Returns about ``size`` positions, and one over the chance with which each was drawn.

    That chance is min(1, priority / threshold), so sums that are weighted by its inverse are
    unbiased (Duffield, Lund and Thorup, 2007).
    """
    threshold = _threshold(priorities, size)
    chosen = np.arange(0)
    while not len(chosen):  # Only a sample of a few rows can come out empty.
        chosen = np.flatnonzero(rng.random(len(priorities)) * threshold < priorities)
    return chosen, np.maximum(1, threshold / priorities[chosen])


def _threshold(priorities: Array, size: int) -> float:
    """Returns the threshold at which the chances sum to ``size``."""
    threshold = priorities.sum() / size
    n_certain = 0
    while True:
        is_certain = priorities >= threshold
        count = int(is_certain.sum())
        if not n_certain < count < size:
            return threshold
        n_certain = count
        threshold = priorities.sum(where=~is_certain) / (size - count)


def _standing_for(sample: Rows, n_rows: int) -> Rows:
    """Returns a sample of ``n_rows`` rows with its ``stands_for``, even if it is uniform."""
    if sample.stands_for is not None:
        return sample
    return sample.standing_for(n_rows / max(1, len(sample)))


def uniform_serves(sample: Rows, n_rows: int, suspects: Iterable[Rows] = ()) -> bool:
    """Returns whether this uniform sample of ``n_rows`` rows is enough. It is not if a row among
    the ``suspects`` is outlying."""
    if len(sample) == n_rows:
        return True
    if sample.weights is not None or SamplingPriority.fitted(sample).has_strata:
        return False
    limits = None
    for rows in suspects:
        if limits is None:
            limits = limits_of(sample)
        if beyond(rows, limits) is not None:
            return False
    return True


def merged(left: Rows, n_left: int, right: Rows, n_right: int, size: int) -> Rows:
    """Returns a sample of all the rows that two samples stand for."""
    if left.stands_for is None and right.stands_for is None:
        sample = uniform(left, n_left, right, n_right, size)
        if uniform_serves(sample, n_left + n_right, [left, right]):
            return sample
    both = joined(_standing_for(left, n_left), _standing_for(right, n_right))
    priorities = SamplingPriority.fitted(both).of(both)
    chosen, counts = by_priority(priorities, size, _generator(right, n_left, n_right))
    return both.take(chosen).standing_for(counts)


def extended(
    sample: Rows, n_before: int, new: UncopiedRows, size: int, may_be_outlying: bool
) -> Rows:
    """Returns the sample after the ``new`` rows. If they ``may_be_outlying``, each is looked at,
    because a uniform sample would miss such a row."""
    n_new = len(new)
    if sample.stands_for is None:
        candidate = uniform(sample, n_before, new, n_new, size)
        # A uniform sample that has overflowed holds no outlying row, or it would not be uniform.
        suspects: Iterable[Rows] = [sample] if 0 < len(sample) == n_before else []
        if may_be_outlying:
            chunks = row_chunks(n_new, candidate.scores[0].size)
            suspects = chain(suspects, map(new.without_features().take, chunks))
        if uniform_serves(candidate, n_before + n_new, suspects):
            return candidate
    return extended_by_priority(sample, n_before, new, size, _generator(new, n_before, n_new))


def extended_by_priority(
    sample: Rows, n_before: int, new: UncopiedRows, size: int, rng: np.random.Generator
) -> Rows:
    """Draws the sample anew from its own rows and each slab of the new ones in turn."""
    sample = _standing_for(sample, n_before)
    for slab in row_chunks(len(new), 1, SLAB_ROWS):
        priorities = _priorities(sample.without_features(), new.without_features(), slab, rng)
        if not priorities.any():
            continue
        chosen, counts = by_priority(priorities, size, rng)
        is_held = chosen < len(sample)
        entering = new.take(chosen[~is_held] - len(sample) + slab.start)
        sample = joined(sample.take(chosen[is_held]), entering).standing_for(counts)
    return sample


def _priorities(sample: Rows, new: UncopiedRows, slab: slice, rng: np.random.Generator) -> Array:
    """Returns the priorities of the sample's rows, followed by those of the slab's."""
    n_rows = slab.stop - slab.start
    in_pilot = np.sort(rng.choice(n_rows, min(n_rows, PILOT_ROWS), replace=False))
    pilot = new.take(slab.start + in_pilot)
    priority = SamplingPriority.fitted(joined(sample, _standing_for(pilot, n_rows)))
    parts = [priority.of(sample)] if len(sample) else []
    for chunk in row_chunks(n_rows, pilot.scores[0].size):
        rows = new.take(slice(slab.start + chunk.start, slab.start + chunk.stop))
        parts.append(priority.of(rows))
    return np.concatenate(parts)
