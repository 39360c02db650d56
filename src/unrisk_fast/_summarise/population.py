"""The rows that an estimate's means rest on, and the sample from which their errors come.

The variance of the mean of a centred x is the weighted mean, over the sample, of x^2 times a noise
factor. For n independent rows of equal weight, that factor is 1 / n. Rows that belong to one group
add to it, as `Grouping` explains.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from .._check.scores import Scores
from .._core.arrays import PASS_CELLS, Array, row_chunks
from .._core.numerics import effective_count
from .._data.rows import Rows
from ..kernels._lazy import Lazy, inner, lazy
from ..kernels._threads import mapped
from .extremes import limits_of

Replay: TypeAlias = Callable[[], Iterable[Scores]]
Result = TypeVar("Result")
# No chunk has more rows, so that one with few scores a row stays in the processor's cache.
CHUNK_ROWS = 1 << 17


class Sample(NamedTuple):
    """Some rows with their noise factors. A factor is one number if every row has the same."""

    rows: Rows
    noise: Lazy | float
    """The factor for a mean over the population."""
    fit_noise: Lazy | float
    """The factor for a mean over the population's sample, on which the fit is made."""
    label_noise: Lazy | float
    """The factor for a mean, over all the rows that were seen, of what only labels would show."""
    own_noise: Lazy | float
    """``noise`` without the part of any groups, which `variance` measures on its own values."""

    def variance(self, centred: Lazy) -> Lazy:
        """Returns the variance of the mean, as a result for a sweep."""
        terms = centred * self.own_noise
        if grouping := self.rows.grouping:
            terms += lazy(grouping.fellow_terms(centred.values()).astype(np.float32))
        return inner(centred, terms)


class Population:
    """It is every row if ``replay`` can give all ``n_rows`` again, and otherwise the sample. Its
    noise factors are those that `Sample` describes, with one entry for each sampled row."""

    def __init__(
        self,
        sample: Rows,
        n_rows: int = 0,
        replay: Replay | None = None,
        miss_correlation: float = 1,
    ) -> None:
        """``miss_correlation`` is that of the unseen labels' residuals within a group. Unless it
        was measured, a group's rows are taken to be right or wrong together."""
        self.sample = sample
        self.is_sample = replay is None or n_rows == len(sample)
        self.n_seen = max(n_rows, len(sample))
        self.n_rows = len(sample) if self.is_sample else n_rows
        self._replay = None if self.is_sample else replay

        mass = sample.mass
        weights = np.ones(len(sample)) if sample.weights is None else sample.weights
        total_weight = mass.sum()
        if sample.stands_for is None:
            total_weight *= self.n_seen / len(sample)
        of_seen = weights / total_weight
        of_sample = mass / mass.sum()
        self._own_noise = of_sample if self.is_sample else of_seen
        # Rows that move together add noise that more rows of their kind do not reduce.
        shared: Array | float
        if grouping := sample.grouping:
            shared = sample.group_correlation * grouping.fellows
            self.label_noise = of_seen + miss_correlation * grouping.fellows
        else:
            shared = max(0, 1 / sample.effective_rows - 1 / effective_count(mass))
            self.label_noise = of_seen + shared
            self._own_noise = self._own_noise + shared
        self.seen_noise = of_seen + shared
        """The factor for a mean over all the rows that were seen."""
        self.fit_noise = of_sample + shared
        self.noise = self.fit_noise if self.is_sample else self.seen_noise
        self.effective_rows = float(1 / np.average(self.noise, weights=mass))

    @cached_property
    def limits(self) -> Array:
        """For each source, the size of score from which a row is outlying."""
        return limits_of(self.sample)

    def of_chunks(self, work: Callable[[Rows], Result]) -> Iterator[Result]:
        """Yields the result of the ``work`` on each chunk of the rows, in their order."""
        if self.is_sample:
            return iter([work(self.sample)])
        assert self._replay, "the rows were released"
        width = max(self.sample.scores[0].size, PASS_CELLS // CHUNK_ROWS)
        chunks = (
            scores.subset(rows)
            for scores in self._replay()
            for rows in row_chunks(len(scores), width)
        )
        return mapped(lambda chunk: work(chunk.take(slice(None))), chunks)

    def part(self, is_chosen: Array) -> "Population":
        """Returns the chosen rows of the sample, as a sample of the rows that are like them."""
        share = np.average(is_chosen, weights=self.sample.stands_for)
        return Population(self.sample.take(np.flatnonzero(is_chosen)), round(share * self.n_seen))

    def release(self) -> None:
        """Lets go of the caller's arrays, which may change or be freed while a report lives."""
        self._replay = None

    def subsample(self, chosen: Array | slice = slice(None), counts: Array | None = None) -> Sample:
        """Returns the sample, or its ``chosen`` rows, which then stand for ``counts`` of them."""

        def of_chosen(factors: Array) -> Lazy | float:
            return lazy(factors[chosen].astype(np.float32)) if np.ptp(factors) else factors[0]

        rows = self.sample if counts is None else self.sample.take(chosen).standing_for(counts)
        factors = self.noise, self.fit_noise, self.label_noise, self._own_noise
        return Sample(rows, *map(of_chosen, factors))


def miss_correlation(labelled: Rows) -> float:
    """Returns the correlation within a group of what the labels show beyond the model's claims."""
    if labelled.grouping is None:
        return 1.0
    target = labelled.schema.target
    misses = target.observed(labelled) - target.as_claimed(labelled)
    terms = misses.stacked_terms([target.headline_quantity, target.risk])
    return labelled.grouping.correlation(terms.values().astype(float))
