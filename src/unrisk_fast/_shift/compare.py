"""How far some rows are from the reference under some weights: by column, and by pair of columns.

Every distance is a squared Hellinger distance, less what noise gives. For a normal column whose
mean moves by d standard deviations, that is d^2 / 8.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.numerics import critical, effective_count
from .bins import Bins, polynomials

FALSE_ALARMS = 0.002  # over all the columns, and again over all the pairs
# On enough rows everything is significant, so a change must also be of some size.
LEAST_CHANGE = 0.0015  # as from a move of 0.11 standard deviations, or gaps in 0.3% of the rows
LEAST_PAIR_CHANGE = 0.0008  # as from a correlation that goes from 0.08 to 0
DEGREES = {64: 3, 160: 2}  # of polynomials, for up to so many columns; more have ranks alone
SHRINK = 0.97  # keeps Fisher's z finite, and steady, for columns that nearly copy one another


class Binned:
    """Some rows' bins, with the polynomials of them whose correlations are compared."""

    def __init__(self, bins: Bins, binned: Array, weights: Array, like: "Binned | None") -> None:
        self.bins, self.binned, self.weights = bins, binned, weights / weights.sum()
        self.shares = bins.shares(binned, self.weights)
        degree = next((each for most, each in DEGREES.items() if len(binned) <= most), 1)
        self.table: Array = like.table if like else polynomials(self.shares, degree)
        self.effective_rows = effective_count(weights)

    def reweighted(self, factors: Array) -> "Binned":
        return Binned(self.bins, self.binned, self.weights * factors, self)

    @cached_property
    def noise(self) -> Array:
        """(columns, bins): four times the variance of the root of each share."""
        squares = self.bins.shares(self.binned, self.weights**2)
        rows = 3 / self.effective_rows  # of the usual weight, for a bin that has few or none
        return (squares + rows / self.effective_rows) / (self.shares + rows)

    @cached_property
    def correlations(self) -> tuple[Array, Array]:
        """Fisher's z for each pair of polynomials, and its variance."""
        tables = self.table.astype(np.float32)
        x = np.concatenate([table.take(each, 1) for table, each in zip(tables, self.binned)])
        weights = self.weights.astype(np.float32)
        x -= (x @ weights)[:, None]
        x *= np.sqrt(weights)
        x /= np.sqrt(np.einsum("ji,ji->j", x, x))[:, None] + 1e-3
        r = x @ x.T
        x *= x
        variance = np.maximum(x @ x.T / (1 + 2 * r * r), 1 / self.effective_rows)
        return np.arctanh(SHRINK * r.clip(-1, 1)), variance


class _Marginals(NamedTuple):
    distances: Array
    z: Array
    significant: Array


@dataclass(frozen=True)
class Misfit:
    """Distances are 0 where they are not significant, or too small to count."""

    old: Binned
    new: Binned

    @cached_property
    def _by_column(self) -> _Marginals:
        old, new = self.old, self.new
        noise = old.noise + new.noise
        pseudo = 0.4 * np.maximum(old.noise, new.noise)  # Anscombe's, which steadies small counts
        squares = (np.sqrt(old.shares + pseudo) - np.sqrt(new.shares + pseudo)) ** 2
        used = old.shares + new.shares > 0
        freedom, statistics = np.maximum(used.sum(1) - 1, 1), 4 * squares / noise
        variance = 2 / (9 * freedom)  # Wilson and Hilferty's
        z = (np.cbrt(statistics.sum(1) / freedom) - 1 + variance) / np.sqrt(variance)
        chance = FALSE_ALARMS / 2 / len(freedom)
        one_bin = np.sqrt(statistics.max(1)) > critical(chance / 2 / used.shape[1])
        distances = (squares - used * noise / 4).sum(1).clip(0) / 2
        return _Marginals(distances, z, (z > critical(chance)) | one_bin)

    @cached_property
    def columns(self) -> Array:
        distances, _, significant = self._by_column
        return distances * (significant & (distances > LEAST_CHANGE))

    @property
    def rough_columns(self) -> Array:
        """Significant or not."""
        return self._by_column.distances

    def is_diffuse(self, among: Array) -> bool:
        """Whether many columns changed, though none may show it alone. Two columns' statistics
        correlate by about the square of their own correlation, at most."""
        if among.sum() < 2 or self.rough_columns[among].mean() < LEAST_CHANGE:
            return False
        z = self._by_column.z[among].sum()
        if z < (limit := critical(FALSE_ALARMS)) * np.sqrt(among.sum()):
            return False
        ranks = np.flatnonzero(among) * self.old.table.shape[1]
        r = np.tanh(self.old.correlations[0][np.ix_(ranks, ranks)]) / SHRINK
        return bool(z > limit * np.sqrt(np.sum(r * r)))

    @cached_property
    def _by_pair(self) -> tuple[Array, Array]:
        (before, noise), (now, more) = self.old.correlations, self.new.correlations
        d, degree = self.old.table.shape[:2]
        # A rare pair of values that one side lacks leaves its noise unmeasured there.
        sizes = self.old.effective_rows, self.new.effective_rows
        noise = np.maximum(noise * sizes[0], more * sizes[1]) * (1 / sizes[0] + 1 / sizes[1])
        squares = (now - before) ** 2
        limit = critical(FALSE_ALARMS / max(2, (d * degree) ** 2)) ** 2
        counted = (squares > limit * noise) & (squares > 8 * LEAST_PAIR_CHANGE)
        rough = (squares - 2 * noise).clip(0) / 8
        rough, exact = (
            x.reshape(d, degree, d, degree).max((1, 3)) for x in (rough, rough * counted)
        )
        return rough * (1 - np.eye(d)), exact * (1 - np.eye(d))

    @property
    def pairs(self) -> Array:
        return self._by_pair[1]

    @property
    def rough_pairs(self) -> Array:
        return self._by_pair[0]

    def correlations(self, column: int, other: int) -> list[float]:
        """Before and now, of the two columns' polynomials whose correlation changed most."""
        degree = self.old.table.shape[1]
        block = np.ix_(*(degree * j + np.arange(degree) for j in (column, other)))
        both = np.array(
            [np.tanh(x.correlations[0][block]).ravel() / SHRINK for x in (self.old, self.new)]
        )
        change = np.abs(both[1] - both[0])
        change[0] *= 2  # that of the ranks is the one that people know
        return both[:, change.argmax()].tolist()

    def fits(self, among: Array) -> bool:
        """Whether the columns that ``among`` marks cannot be told from the reference's."""
        return not (
            self.columns[among].any()
            or self.is_diffuse(among)
            or self.pairs[np.ix_(among, among)].any()
        )

    def _sizes(self, among: Array) -> Array:
        return np.maximum(self.columns, (self.pairs * among).max(1))

    def largest(self, among: Array) -> float:
        """Of the changes among these columns; in a diffuse one, each column's counts."""
        sizes = np.maximum(self._sizes(among), self.rough_columns * self.is_diffuse(among))
        return float(sizes[among].max())

    def culprits(self, among: Array, most: int, least: float = 0) -> dict[int, float] | None:
        """Columns without which no change exceeds ``least``, each with the size of its own; None
        if it takes more than ``most``. A broken column spoils all its pairs, and the others only
        one each. This is the greedy vertex cover, less any pick that later ones made needless."""
        if np.count_nonzero(self.columns[among] > least) > most:
            return None
        among, found = among.copy(), dict[int, float]()
        while (over := (sizes := among * self._sizes(among)) > least).any():
            if len(found) == 2 * most:
                return None
            own = self.columns + self.rough_pairs @ among
            # Where its own values changed, a column needs no other explanation of its pairs.
            worst = int(np.argmax(over * (own + (self.columns > least) * own.max())))
            found[worst], among[worst] = float(sizes[worst]), False
        for j in list(found):
            if max(self.columns[j], (self.pairs[j] * among).max()) <= least:
                among[j] = bool(found.pop(j))
        return found if len(found) <= most else None
