"""The rows that an estimate's means rest on, and the sample from which their errors come."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from .._check.scores import Scores
from .._core.arrays import Array, row_chunks
from .._core.numerics import effective_count
from .._data.rows import Rows
from ..kernels._lazy import Lazy, inner, lazy
from .extremes import limits_of

Replay: TypeAlias = Callable[[], Iterable[Scores]]


class Sample(NamedTuple):
    """The variance of the mean of a centred x is the mean over these rows of x^2 times a noise."""

    rows: Rows
    noise: Lazy | float
    """For a mean over the population."""
    fit_noise: Lazy | float
    """For a mean over the population's own sample, on which the fit is made."""
    label_noise: Lazy | float
    """For a mean over all the rows that were seen, of what only their labels would tell."""

    def variance(self, centred: Lazy) -> Lazy:
        """A result."""
        return inner(centred, centred * self.noise)


class Population:
    """Every row, if ``replay`` can give all ``n_rows`` again. Otherwise it is the sample."""

    def __init__(self, sample: Rows, n_rows: int = 0, replay: Replay | None = None) -> None:
        self.is_sample = replay is None or n_rows == len(sample)
        self.n_seen = max(n_rows, len(sample))
        self.n_rows = len(sample) if self.is_sample else n_rows
        own, mass = np.ones(len(sample)) if sample.weights is None else sample.weights, sample.mass
        total = mass.sum() * (self.n_seen / len(sample) if sample.stands_for is None else 1)
        # A row and its repeats move together, and the sample sees only a share of the repeats.
        repeats = max(0, 1 / sample.effective_rows - 1 / effective_count(mass))
        self.label_noise = own / total + repeats
        self.fit_noise = mass / mass.sum() + repeats
        self.noise = self.fit_noise if self.is_sample else self.label_noise
        self.effective_rows = float(1 / np.average(self.noise, weights=mass))
        self.sample, self._replay = sample, None if self.is_sample else replay

    @cached_property
    def limits(self) -> Array:
        """For each source, the size of score from which a row is outlying."""
        return limits_of(self.sample)

    def chunks(self) -> Iterator[Rows]:
        if self.is_sample:
            yield self.sample
            return
        assert self._replay, "the rows were released"
        for scores in self._replay():
            for rows in row_chunks(len(scores), self.sample.scores[0].size):
                yield scores.take(rows)

    def release(self) -> None:
        """A report must not hold the caller's arrays, which may change or be freed."""
        self._replay = None

    def subsample(self, chosen: Array | slice = slice(None), counts: Array | None = None) -> Sample:
        """The sample, or the chosen rows of it, each standing for a count of them."""
        noises = self.noise, self.fit_noise, self.label_noise
        rows = self.sample if counts is None else self.sample.take(chosen).standing_for(counts)
        return Sample(
            rows, *(lazy(x[chosen].astype(np.float32)) if np.ptp(x) else x[0] for x in noises)
        )
