"""What is known of a log's rows in one window, by which other logs are seen to repeat them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._check.batches import Batch
from .._check.scores import Scores
from .._core.arrays import Array
from .split import Key, Split

# New rows stand for those of a log that has gone only if they cover this share of its span of
# time, which the next hour's log does not.
COVERED_SPAN = 0.5
# Equal checksums show a copy only among so many rows, of which this share differ from one another.
# Two logs of votes, or of a model that is stuck, may well be alike by chance.
TELLING_ROWS = 20
DISTINCT_SHARE = 0.5
CHECKSUMS = 2**52  # JSON's numbers hold so many exactly.
ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # It is 2^64 over the golden ratio.


class Share(NamedTuple):
    """The times are in seconds. What is not known is None."""

    n_rows: int
    first: int | None = None
    last: int | None = None
    checksum: int | None = None
    """The sum of the hashes of the rows' times and scores, which no order or format changes."""

    @classmethod
    def from_stored(cls, n_rows: Any, *others: Any) -> "Share":
        return cls(as_count(n_rows), *(None if each is None else int(each) for each in others))

    def plus(self, other: "Share") -> "Share":
        ends = self.first, self.last, other.first, other.last
        times = [time for time in ends if time is not None]
        checksum = None
        if self.checksum is not None and other.checksum is not None:
            checksum = (self.checksum + other.checksum) % CHECKSUMS
        n_rows = self.n_rows + other.n_rows
        return Share(n_rows, min(times, default=None), max(times, default=None), checksum)

    def is_same_as(self, other: "Share") -> bool:
        return self == other and self.checksum is not None and self.n_rows >= TELLING_ROWS

    def ends_before(self, other: "Share") -> bool:
        if self.first is None or self.last is None or other.first is None:
            return False
        return self.first < other.first and self.last <= other.first

    def is_spanned_by(self, other: "Share") -> bool:
        if self.first is None or self.last is None or other.first is None or other.last is None:
            return other.first is not None
        overlap = min(self.last, other.last) - max(self.first, other.first)
        return overlap >= COVERED_SPAN * (self.last - self.first)


NO_ROWS = Share(0, checksum=0)


def shares_of(batch: Batch, split: Split) -> Iterator[tuple[Key, Share]]:
    """Yields the batch's share of each window in which it has rows."""
    scores = batch.scores.at_times(batch.by.times)
    if not len(scores):
        return
    hashes = _hashes(scores)
    for key, rows in split.cut(len(scores), 0, batch.by):
        own = hashes[rows]
        share = Share(len(own))
        if scores.times is not None:
            times = scores.times[rows]
            are_distinct = len(np.unique(own)) >= DISTINCT_SHARE * len(own)
            checksum = int(own.sum()) % CHECKSUMS if are_distinct else None
            share = Share(len(own), int(times.min()), int(times.max()), checksum)
        yield key, share


def _hashes(scores: Scores) -> Array:
    """Only the first score of each source is taken, in float32, which every format keeps."""
    hashes = np.zeros(len(scores), np.uint64)
    if scores.times is None:
        return hashes
    hashes += scores.times.astype(np.uint64)
    for source in range(len(scores.arrays)):
        first = scores.matrix(source, slice(None))[:, 0].astype(np.float32)
        hashes = (hashes * ODD_MULTIPLIER + first.view(np.uint32)) * ODD_MULTIPLIER
        hashes ^= hashes >> np.uint64(32)
    return hashes


def as_count(stored: Any) -> int:
    if type(stored) is not int or not 0 <= stored < 2**62:
        raise ValueError(f"{stored!r} is no count")
    return stored
