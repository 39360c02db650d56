"""Which rows to label, and what each label then stands for.

Rows are put in order and cut into strata of equal total priority, and one is drawn from each. A
labelled row then weighs one over its chance of being drawn (Horvitz and Thompson, 1952), which
keeps the estimate unbiased whatever the priorities were. Rows that belong to a group are drawn
together, with the sum of their priorities.
"""

from dataclasses import dataclass

import numpy as np

from ..._core.arrays import Array
from ..._data.grouping import group_numbers, group_sums
from .estimator import LabelWeights

# So many labelled rows, or groups, of like weight stand in for the unlabelled rows among them.
RESPONSE_CLASS = 25


def draw(priorities: Array, keys: Array, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Returns ``n`` distinct positions that have a priority, in random order, and the chance of
    each. Rows with like ``keys`` share a stratum."""
    order = rng.permutation(np.flatnonzero(priorities))
    order = order[np.argsort(keys[order], kind="stable")]
    certain, order = _split_off_certain(priorities, order, n)

    count = n - len(certain)
    ends = np.append(0, priorities[order].cumsum())
    steps = np.arange(count + 1)
    cuts = np.searchsorted(ends, steps / max(count, 1) * ends[-1] * (1 - 1e-12))
    # This moves the cuts just enough that no stratum is empty.
    cuts = np.minimum(np.maximum.accumulate(cuts - steps), len(order) - count) + steps
    sizes = np.diff(ends[cuts])
    picks = np.searchsorted(ends, ends[cuts[:-1]] + rng.random(count) * sizes, "right") - 1
    drawn = order[picks.clip(cuts[:-1], cuts[1:] - 1)]

    positions = np.append(certain, drawn)
    chances = np.append(np.ones(len(certain)), np.minimum(priorities[drawn] / sizes, 1))
    # In a random order, whoever stops part of the way has still labelled a fair sample.
    shuffled = rng.permutation(n)
    return positions[shuffled], chances[shuffled]


def draw_groups(
    priorities: Array, keys: Array, groups: Array, n: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Is `draw` for ``n`` whole groups, which are numbered from 0. It returns their rows."""
    of_groups = group_sums(priorities, groups)
    mean_keys = group_sums(priorities * keys, groups) / (of_groups + 1e-300)
    drawn, chances = draw(of_groups, mean_keys, n, rng)
    turns = np.full(len(of_groups), n)
    turns[drawn] = np.arange(n)
    positions = np.flatnonzero(turns[groups] < n)
    positions = positions[np.argsort(turns[groups[positions]], kind="stable")]
    return positions, chances[turns[groups[positions]]]


def _split_off_certain(priorities: Array, order: Array, n: int) -> tuple[Array, Array]:
    """Returns the rows whose priority would fill a stratum alone, and the others."""
    certain = np.arange(0)
    while len(certain) < n:
        left = priorities[order]
        is_large = left * (n - len(certain)) >= left.sum() * (1 - 1e-9)
        if not is_large.any():
            break
        certain = np.append(certain, order[is_large])
        order = order[~is_large]
    return certain, order


@dataclass(frozen=True)
class Design:
    """How a plan's rows were drawn. Each array has one entry for each planned row."""

    shares: Array
    """The row's own share of the population."""
    chances: Array
    """Its chance of being drawn from the rows that earlier rounds left."""
    rounds: Array
    """Its round, from 0."""
    is_census: bool
    """Whether the draw was from every row, so that labelling them all would leave no error."""
    groups: Array | None = None
    """Its group's code, if whole groups were drawn."""

    @property
    def units(self) -> Array:
        """The number of the draw that brought each row."""
        return np.arange(len(self.shares)) if self.groups is None else group_numbers(self.groups)

    def n_units(self, rows: Array | slice = slice(None)) -> int:
        return len(np.unique(self.units[rows]))

    def weights(self, known: Array) -> LabelWeights:
        """Returns the weights of the rows that the mask ``known`` marks as labelled.

        Each round gives an unbiased estimate, in which earlier rounds' rows count for themselves.
        Those estimates are averaged by the rounds' numbers of labels.
        """
        expansions = np.zeros(len(known))
        for number in np.unique(self.rounds[known]):
            rows = np.flatnonzero(self.rounds == number)
            rows = rows[np.argsort(self.chances[rows], kind="stable")]
            expansions[rows] = 1 / self.chances[rows] / self._response_rates(rows, known[rows])

        # Each draw counts once, or the rounds' shares would depend on which groups were drawn.
        counts = known / np.bincount(self.units)[self.units]
        round_shares = np.bincount(self.rounds, counts) / counts.sum()
        in_own_round = round_shares[self.rounds] * expansions
        in_later_rounds = 1 - round_shares.cumsum()[self.rounds]
        unseen = 1 - 1 / np.maximum(expansions, 1) if self.is_census else 1
        total = self.shares * (in_own_round + in_later_rounds)
        noise = self.shares * in_own_round * np.sqrt(unseen)
        weights = LabelWeights(total[known], noise[known], int(known.sum()))
        return weights.grouped(None if self.groups is None else self.groups[known])

    def _response_rates(self, rows: Array, known: Array) -> Array:
        """Returns the weighted share with a label, among each row's neighbours in that order."""
        n_labels = known.sum()
        ranks = np.maximum(known.cumsum() - 1, 0)
        classes = ranks * max(1, self.n_units(rows[known]) // RESPONSE_CLASS) // n_labels
        stood_for = self.shares[rows] / self.chances[rows]
        rates = np.bincount(classes, stood_for * known) / np.bincount(classes, stood_for)
        return rates[classes]
