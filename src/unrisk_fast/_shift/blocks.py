"""The reference, cut into consecutive blocks that show how much windows vary."""

from functools import cached_property

import numpy as np

from .._core.arrays import Array
from .._data.rows import Rows
from .normal import Normal
from .profile import Profile, Vocabulary, in_time_order
from .signatures import ORDERED

# There are this many blocks at least, however long a window is, and this many at most.
FEWEST_BLOCKS = 4
MOST_BLOCKS = 16
SHORTEST_BLOCK = 100  # Shorter blocks would differ mostly by chance.


class Blocks:
    def __init__(self, rows: Rows, table: Array) -> None:
        self._rows = rows
        self._table = table
        self._order = in_time_order(rows)
        self._normals: dict[int, Normal] = {}

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self._table)

    def count_for(self, window: Rows, n_rows: int) -> int:
        """Returns how many blocks of about the window's length the reference holds.

        Lengths are spans of time if both have times. The count is rounded to a few values, so that
        windows of nearly one length share their blocks.
        """
        count = len(self._rows) / n_rows
        if window.times is not None and self._rows.times is not None and np.ptp(window.times):
            count = np.ptp(self._rows.times) / np.ptp(window.times) or count
        count = round(1.5 ** round(np.log(count) / np.log(1.5)))
        return max(1, min(max(count, FEWEST_BLOCKS), len(self._rows) // SHORTEST_BLOCK))

    def positions(self, count: int) -> list[Array]:
        """Returns the rows of each block. Of many blocks, some are taken at even steps."""
        blocks = np.array_split(self._order, count)
        taken = np.linspace(0, count - 1, min(count, MOST_BLOCKS)).round().astype(int)
        return [blocks[i] for i in taken]

    def normal(self, count: int) -> Normal:
        if count not in self._normals:
            self._normals[count] = Normal.of([self._profile(x) for x in self.positions(count)])
        return self._normals[count]

    def _profile(self, positions: Array) -> Profile:
        is_weighted = bool(self._rows.lazy_weights) and self._rows.mass[positions].any()
        if is_weighted:
            positions = positions[self._rows.take(positions).typical(len(positions))]
        return Profile.of(self._table[positions], self.vocabulary, not is_weighted)

    @cached_property
    def are_in_time_order(self) -> bool:
        """Whether some column changes slowly from row to row. If none does, the rows may have been
        shuffled, and the blocks then say nothing of how the world varies."""
        if not self._table.shape[1]:
            return False
        whole = Profile.of(self._table[self._order], self.vocabulary)
        return bool((whole.order > ORDERED).any())
