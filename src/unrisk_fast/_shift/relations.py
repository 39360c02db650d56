"""Columns that have lost their relations with the others, as after a bad join.

For a set S of columns, let r be the correlations between its terms and the other columns' terms,
and m and v their usual means and variances between blocks. The share of them that is kept is

    kept = sum(r m / v) / sum(m^2 / v),    with a standard error of 1 / sqrt(sum(m^2 / v)).

It is 1 for healthy columns, 0 after a bad join, and negative after a change of sign. Relations that
were steady count most, and those that come and go with the season count for little.
"""

from typing import NamedTuple

import numpy as np

from .._core.arrays import Array
from .normal import Normal
from .profile import Profile

SEEDS = 3  # A set is grown from each of so many columns.
LARGEST_SET = 12
GROWTH = 1.08  # A column joins a set only if it raises z by this factor, which noise seldom does.
# Even a correlation of 1 may vary by this share of the allowance for unknown variation.
LEAST_ALLOWANCE = 0.3
MOST_ORDER = 0.98  # This keeps the noise finite for two columns that hardly change between rows.


class Loss(NamedTuple):
    columns: list[int]
    kept: float
    z: float
    """The share that is lost, in standard errors."""


class Relations:
    def __init__(self, profile: Profile, normal: Normal, allowance: float) -> None:
        """``allowance`` is how much a weak correlation may vary, beyond what the blocks show."""
        self.profile = profile
        self.means, variances = normal.correlations
        weakness = 1 - self.means**2
        variances = variances + (allowance * np.maximum(weakness, LEAST_ALLOWANCE)) ** 2
        variances += weakness**2 * _noise(profile, self.means)
        # A correlation that is within its own variation of 0 has nothing to lose.
        counts = (self.means**2 > variances) & ~np.isnan(profile.correlations)
        weights = counts * self.means / variances
        self.kept = self._by_pair(weights * np.nan_to_num(profile.correlations))
        self.usual = self._by_pair(weights * self.means)

    def _by_pair(self, values: Array) -> Array:
        n_columns, degree, _ = self.profile.terms.shape
        sums = values.reshape(n_columns, degree, n_columns, degree).sum((1, 3))
        np.fill_diagonal(sums, 0)
        return sums

    def worst(self, among: Array) -> Loss | None:
        """Returns the set whose relations with the rest of ``among`` are most surely lost.

        The columns of one bad join still agree among themselves, so each seed grows by whichever
        column raises z the most. A set holds at most half of the columns.
        """
        positions = np.flatnonzero(among)
        if len(positions) < 2:
            return None
        usual = self.usual[np.ix_(among, among)]
        lost = usual - self.kept[np.ix_(among, among)]
        alone = lost.sum(1) / np.sqrt(usual.sum(1) + 1e-9)
        size = min(LARGEST_SET, len(positions) // 2)
        grown = (_grown(int(seed), lost, usual, size) for seed in np.argsort(-alone)[:SEEDS])
        best = max(grown, key=lambda loss: loss.z)
        return best._replace(columns=positions[best.columns].tolist())

    def example(self, column: int, among: Array) -> tuple[int, float, float]:
        """Returns the column with which this one lost most, and their correlation before and now.
        That of the ranks is preferred to those of their curves, because people know it."""
        other = int(np.argmax(np.where(among, self.usual[column] - self.kept[column], -np.inf)))
        degree = self.profile.terms.shape[1]
        block = np.ix_(degree * column + np.arange(degree), degree * other + np.arange(degree))
        before = self.means[block].ravel()
        now = np.nan_to_num(self.profile.correlations[block]).ravel()
        changes = np.abs(now - before)
        changes[0] *= 2
        return other, float(before[changes.argmax()]), float(now[changes.argmax()])


def _noise(profile: Profile, means: Array) -> Array:
    """Returns the sampling variance of each correlation, on Fisher's scale.

    It grows where both columns change slowly from row to row (Bartlett, 1935), and where a
    correlation rests on a rare value, as the fourth moments show.
    """
    degree = profile.terms.shape[1]
    order = np.repeat(np.nan_to_num(profile.order).clip(0, MOST_ORDER), degree)
    both = np.outer(order, order)
    squares = profile.terms.reshape(len(order), -1) ** 2
    kurtosis = np.einsum("ji,ji->j", squares, squares) / profile.n_rows
    rarity = 1 + means**2 * (kurtosis + kurtosis[:, None]) / 4
    return rarity * (1 + both) / (1 - both) / profile.n_rows


def _grown(seed: int, lost: Array, usual: Array, size: int) -> Loss:
    # If column j joins the set, its pairs with the rest count and those with the set do not.
    members = [seed]
    total_lost = lost[seed].sum()
    total_usual = usual[seed].sum()
    while len(members) < size:
        next_lost = total_lost + lost.sum(1) - 2 * lost[members].sum(0)
        next_usual = total_usual + usual.sum(1) - 2 * usual[members].sum(0)
        z = next_lost / np.sqrt(next_usual.clip(0) + 1)
        z[members] = -np.inf
        best = int(z.argmax())
        if z[best] <= GROWTH * total_lost / np.sqrt(total_usual + 1):
            break
        members.append(best)
        total_lost = next_lost[best]
        total_usual = next_usual[best]
    kept = 1 - total_lost / (total_usual + 1e-9)
    return Loss(members, float(kept), float(total_lost / np.sqrt(total_usual + 1)))
