"""What is normal for some blocks of rows: their statistics, and how their columns go together."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core.arrays import Array
from .profile import Profile, Statistics

# So many of the latest blocks are kept. That is a season of days, or two years of weeks.
MOST_BLOCKS = 120
RELATIONS_DECAY = 0.95  # A block's relations count this much less with each later block.
LATEST = 5  # The usual order in time is that of so many of the latest blocks.


@dataclass(frozen=True, eq=False)
class Normal:
    statistics: Array
    """(statistics, blocks, columns), the oldest block first. A broken column's are NaN."""
    sums: Array
    """(3, terms, terms): for the correlation of each pair of terms, how many blocks had one, their
    sum, and the sum of their squares."""

    @classmethod
    def of(cls, profiles: Sequence[Profile]) -> "Normal":
        statistics = np.stack([profile.statistics for profile in profiles], axis=1)
        sums = sum(_sums(profile.correlations) for profile in profiles)
        return cls(statistics, np.asarray(sums))

    def without(self, columns: Iterable[int]) -> "Normal":
        """Forgets what those columns did, so that a lasting fault does not become normal."""
        is_kept = ~np.isin(np.arange(self.statistics.shape[2]), list(columns))
        terms = np.repeat(is_kept, len(self.sums[0]) // len(is_kept))
        statistics = np.where(is_kept, self.statistics, np.nan)
        return Normal(statistics, self.sums * np.outer(terms, terms))

    def then(self, later: "Normal") -> "Normal":
        statistics = np.concatenate([self.statistics, later.statistics], axis=1)
        # A pair fades only as new blocks take its place, which they do not while it is broken.
        fading = RELATIONS_DECAY ** later.sums[0]
        return Normal(statistics, fading * self.sums + later.sums)

    def latest(self) -> "Normal":
        return Normal(self.statistics[:, -MOST_BLOCKS:], self.sums)

    @property
    def n_blocks(self) -> int:
        return self.statistics.shape[1]

    @cached_property
    def least(self) -> Statistics:
        return Statistics(*np.fmin.reduce(self.statistics, axis=1))

    @cached_property
    def most(self) -> Statistics:
        return Statistics(*np.fmax.reduce(self.statistics, axis=1))

    @cached_property
    def _lately(self) -> Array:
        """(statistics, LATEST, columns): each one's latest values that are not NaN."""
        newest_last = np.argsort(~np.isnan(self.statistics), axis=1, kind="stable")
        return np.take_along_axis(self.statistics, newest_last[:, -LATEST:], axis=1)

    @cached_property
    def least_lately(self) -> Statistics:
        return Statistics(*np.fmin.reduce(self._lately, axis=1))

    @property
    def last(self) -> Statistics:
        return Statistics(*self._lately[:, -1])

    @cached_property
    def correlations(self) -> tuple[Array, Array]:
        """Each pair of terms' mean correlation, and the variance of a new block's about that."""
        counts, sums, squares = self.sums
        counts = np.maximum(counts, 1)
        means = sums / counts
        variances = (squares / counts - means**2).clip(0)
        return means, variances * (counts + 1) / np.maximum(counts - 1, 1)

    def to_stored(self) -> dict[str, Array]:
        return {"statistics": self.statistics, "sums": self.sums}

    @classmethod
    def from_stored(cls, arrays: Mapping[str, Array]) -> "Normal":
        return cls(arrays["statistics"], arrays["sums"])


def _sums(correlations: Array) -> Array:
    known = np.nan_to_num(correlations)
    return np.array([~np.isnan(correlations), known, known**2], np.float32)
