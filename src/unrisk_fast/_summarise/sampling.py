"""A sample of bounded size from any number of rows: uniform, unless some kind of row is rare."""

import zlib
from collections.abc import Callable, Iterable
from functools import cache, partial
from itertools import chain
from typing import TypeAlias

import numpy as np

from .._core.arrays import Array, row_chunks
from .._data.rows import Rows, joined
from .extremes import beyond, limits_of
from .favour import Favour

Fetch: TypeAlias = Callable[[Array | slice], Rows]
SLAB_ROWS = 1 << 22  # are ranked at once, which takes a few arrays of this length
PILOT_ROWS = 20_000  # of a slab, show which of its rows are rare


def _draws(fetch: Fetch, *counts: int) -> np.random.Generator:
    """The same rows give the same sample. The checksum only varies the seed."""
    return np.random.default_rng([*counts, zlib.crc32(fetch(np.arange(1)).scores.tobytes())])


def uniform(left: Rows, n_left: int, right: Fetch, n_held: int, n_right: int, size: int) -> Rows:
    """A uniform sample of ``n_left + n_right`` rows from uniform samples of each.

    ``right`` fetches by index from ``n_held`` rows. The draws never look at a row's content or
    place, so sorted and repeated rows cannot skew them.
    """
    total = n_left + n_right
    if total <= size:
        return joined(left, right(np.arange(n_held)))
    rng = _draws(right, n_left, n_right)
    if total < 10**9:
        new = int(rng.hypergeometric(n_right, n_left, size))
    else:  # past NumPy's limit, where drawing with replacement is the same for every purpose
        new = int(np.clip(rng.binomial(size, n_right / total), size - len(left), n_held))
    if new == 0:
        return left
    entering = right(np.sort(rng.choice(n_held, new, replace=False)))
    if new == size:
        return entering
    if len(left) < size or not left.can_swap_with(entering):
        return joined(left.take(rng.choice(len(left), size - new, replace=False)), entering)
    return left.replaced(rng.choice(size, new, replace=False, shuffle=False), entering)


def by_priority(priorities: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """About ``size`` positions, each with the chance min(1, priority / threshold), and one over
    those chances (Duffield, Lund and Thorup, 2007). Sums that are so weighted are unbiased."""
    certain, threshold = 0, priorities.sum() / size
    while certain < (count := int((large := priorities >= threshold).sum())) < size:
        certain, threshold = count, priorities.sum(where=~large) / (size - count)
    while not len(chosen := np.flatnonzero(rng.random(len(priorities)) * threshold < priorities)):
        pass  # only a sample of a few rows can come out empty
    return chosen, np.maximum(1, threshold / priorities[chosen])


def _weighted(sample: Rows, n_rows: int) -> Rows:
    return sample.standing_for(n_rows / max(1, len(sample)) if sample.stands_for is None else 1)


def is_enough(sample: Rows, n_rows: int, suspects: Iterable[Rows] = ()) -> bool:
    """Whether a uniform sample serves. It does not if any of the ``suspects`` is outlying."""
    if len(sample) == n_rows:
        return True
    if sample.weights is not None or Favour.fitted(sample):
        return False
    limits = cache(partial(limits_of, sample))
    return all(beyond(rows, limits()) is None for rows in suspects)


def merged(left: Rows, n_left: int, right: Rows, n_right: int, size: int) -> Rows:
    """A sample of all the rows that two samples stand for."""
    if left.stands_for is None and right.stands_for is None:
        found = uniform(left, n_left, right.take, len(right), n_right, size)
        if is_enough(found, n_left + n_right, [left, right]):
            return found
    both = joined(_weighted(left, n_left), _weighted(right, n_right))
    priorities = Favour.fitted(both).priorities(both)
    chosen, counts = by_priority(priorities, size, _draws(right.take, n_left, n_right))
    return both.take(chosen).standing_for(counts)


def extended(sample: Rows, n_before: int, fetch: Fetch, n: int, size: int, scan: bool) -> Rows:
    """With ``n`` more rows, all of which ``fetch`` can give. ``scan`` looks for outlying rows
    among them, which a uniform sample would miss."""
    if sample.stands_for is None:
        found = uniform(sample, n_before, fetch, n, n, size)
        # A uniform sample that has overflowed holds no outlying row, or it would not be uniform.
        held = [sample] if 0 < len(sample) == n_before else []
        batch = map(fetch, row_chunks(n, found.scores[:1].size)) if scan else ()
        if is_enough(found, n_before + n, chain(held, batch)):
            return found
    return favouring(sample, n_before, fetch, n, size, _draws(fetch, n_before, n))


def favouring(
    sample: Rows, n_before: int, fetch: Fetch, n: int, size: int, rng: np.random.Generator
) -> Rows:
    sample = _weighted(sample, n_before)
    for slab in row_chunks(n, 1, SLAB_ROWS):
        start, count, held = slab.start, slab.stop - slab.start, len(sample)
        pilot = fetch(start + np.sort(rng.choice(count, min(count, PILOT_ROWS), replace=False)))
        favour = Favour.fitted(joined(sample, _weighted(pilot, count)))
        chunks = row_chunks(count, pilot.scores[0].size)
        rows = chain(
            [sample] * bool(held), (fetch(slice(start + x.start, start + x.stop)) for x in chunks)
        )
        priorities = np.concatenate(list(map(favour.priorities, rows)))
        if priorities.any():
            chosen, counts = by_priority(priorities, size, rng)
            old, new = chosen[chosen < held], chosen[chosen >= held] - held + start
            sample = joined(sample.take(old), fetch(new)).standing_for(counts)
    return sample
