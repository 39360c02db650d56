"""Which rows to label, and what each label then stands for.

Rows are put in order, cut into strata of equal total priority, and one is drawn from each. The
estimate is the guide's mean plus the labelled rows' residuals, each over its chance of being drawn
(Horvitz and Thompson, 1952). That is unbiased whatever the priorities and the guide were.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array

RESPONSE_GROUP = 25  # labelled rows of like weight stand in for the unlabelled ones among them
# A sample may hold none of the few rows on which the guide is wrong, so an interval reaches on as
# if part of one more had been seen: of a heavy one (the weights' upper tenth), or of a typical one.
# The tests' models that are confidently wrong on a slice set the two parts.
HEAVY_MISS, TYPICAL_MISS = 0.35, 0.7


def draw(priorities: Array, keys: Array, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """``n`` distinct positions with a priority, in random order, and the chance of each. Rows with
    like ``keys`` share a stratum."""
    order = rng.permutation(np.flatnonzero(priorities))
    order, sure = order[np.argsort(keys[order], kind="stable")], np.arange(0)
    while (
        len(sure) < n
        and (
            large := priorities[order] * (n - len(sure)) >= priorities[order].sum() * (1 - 1e-9)
        ).any()
    ):
        sure, order = np.append(sure, order[large]), order[~large]
    count, ends = n - len(sure), np.append(0, priorities[order].cumsum())
    steps = np.arange(count + 1)
    cuts = np.searchsorted(ends, steps / max(count, 1) * ends[-1] * (1 - 1e-12))
    cuts = np.minimum(np.maximum.accumulate(cuts - steps), len(order) - count) + steps  # none empty
    sizes = np.diff(ends[cuts])
    picks = np.searchsorted(ends, ends[cuts[:-1]] + rng.random(count) * sizes, "right") - 1
    chosen = order[picks.clip(cuts[:-1], cuts[1:] - 1)]
    shuffled = rng.permutation(n)  # so that whoever stops part way has labelled a fair part
    chances = np.append(np.ones(len(sure)), np.minimum(priorities[chosen] / sizes, 1))
    return np.append(sure, chosen)[shuffled], chances[shuffled]


class Weights(NamedTuple):
    """For each labelled row, as shares of the population."""

    total: Array
    """In an estimate."""
    noise: Array
    """In its error: less, if a row was likely to be drawn, and 0 if it was certain."""

    @classmethod
    def random(cls, mass: Array) -> "Weights":
        return cls(mass / mass.sum(), mass / mass.sum())

    def variance(self, residuals: Array, fitted: int = 0) -> Array:
        """Of ``residuals @ total``, where the guide had so many numbers fitted to these labels."""
        return (residuals**2 @ self.noise**2) * len(self.noise) / max(1, len(self.noise) - fitted)

    def jumps(self, misses: Array) -> Array:
        """For each figure, how far an unseen miss could move it. ``misses`` are (figures, rows):
        the most that each row's class could, and rows that cannot are left out."""
        sizes, possible = np.sort(misses * self.noise), np.count_nonzero(misses > 1e-9, axis=1)
        heavy = sizes[np.arange(len(sizes)), -1 - possible // 10]
        return np.maximum(HEAVY_MISS * heavy, TYPICAL_MISS * sizes.sum(1) / np.maximum(possible, 1))


@dataclass(frozen=True)
class Design:
    """For each planned row."""

    shares: Array
    """Of the population, by itself."""
    chances: Array
    """Of being drawn, from the rows that earlier rounds left."""
    rounds: Array
    """From 0."""
    is_census: bool
    """Whether the draw was from every row, so that labelling them all would leave no error."""

    def weights(self, known: Array) -> Weights:
        """Each round gives an unbiased estimate, in which earlier rounds' rows count for
        themselves. These are averaged by the rounds' sizes."""
        expansions = np.zeros(len(known))
        for each in np.unique(self.rounds[known]):
            rows = np.flatnonzero(self.rounds == each)
            rows = rows[np.argsort(self.chances[rows], kind="stable")]
            ranks, count = np.maximum(known[rows].cumsum() - 1, 0), known[rows].sum()
            groups = ranks * max(1, count // RESPONSE_GROUP) // count
            stood_for = self.shares[rows] / self.chances[rows]
            response = np.bincount(groups, stood_for * known[rows]) / np.bincount(groups, stood_for)
            expansions[rows] = 1 / self.chances[rows] / response[groups]
        sizes = np.bincount(self.rounds, known) / known.sum()
        own, later = sizes[self.rounds] * expansions, 1 - sizes.cumsum()[self.rounds]
        left = 1 - 1 / np.maximum(expansions, 1) if self.is_census else 1
        return Weights(
            (self.shares * (own + later))[known], (self.shares * own * np.sqrt(left))[known]
        )
