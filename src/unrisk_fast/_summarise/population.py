"""The rows that an estimate's means rest on, and the sample from which their errors come."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from .._check.rows import Rows
from .._check.scores import Scores
from .._core.arrays import Array, row_chunks
from ..kernels._lazy import Lazy, inner, lazy

Replay: TypeAlias = Callable[[], Iterable[Scores]]


class Sample(NamedTuple):
    """The variance of the mean of a centred x is the mean over these rows of x^2 times a noise."""

    rows: Rows
    noise: Lazy | float
    """For a mean over the population."""
    fit_noise: Lazy | float
    """For a mean over the population's own sample, on which the fit is made."""

    def variances(self, centred: Lazy) -> list[Lazy]:
        """Two results: with `noise`, and with `fit_noise`."""
        return [inner(centred, centred * x) for x in (self.noise, self.fit_noise)]


class Population:
    """Every row, if ``replay`` can give all ``n_rows`` again. Otherwise it is the sample."""

    def __init__(self, sample: Rows, n_rows: int = 0, replay: Replay | None = None) -> None:
        self.is_sample = replay is None or n_rows == len(sample)
        if self.is_sample and sample.stands_for is not None:
            sample = replace(sample, weights=sample.mass, stands_for=None)
        self.sample, self._replay = sample, None if self.is_sample else replay
        self.n_rows = len(sample) if self.is_sample else n_rows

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

    @cached_property
    def _repeats(self) -> float:
        """A row and its repeats move together, and the sample sees only a share of the repeats."""
        mass = self.sample.mass
        return max(0, 1 / self.sample.effective_rows - mass @ mass / mass.sum() ** 2)

    @cached_property
    def noise(self) -> Array:
        """For each row of the sample: its own share of the population's weight."""
        rows = self.sample
        own = np.ones(len(rows)) if rows.weights is None else rows.weights
        count = len(rows) if rows.stands_for is None else rows.stands_for.sum()
        return own * (count / self.n_rows / rows.mass.sum()) + self._repeats

    @cached_property
    def effective_rows(self) -> float:
        return float(1 / np.average(self.noise, weights=self.sample.mass))

    def subsample(self, chosen: Array | slice = slice(None), counts: Array | None = None) -> Sample:
        """The sample, or the chosen rows of it, each standing for a count of them."""
        rows = self.sample
        both = self.noise, rows.mass / rows.mass.sum() + self._repeats
        noise, fit_noise = (lazy(x[chosen].astype(np.float32)) if np.ptp(x) else x[0] for x in both)
        return Sample(
            rows if counts is None else rows.take(chosen).standing_for(counts), noise, fit_noise
        )
