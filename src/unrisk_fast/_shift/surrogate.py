"""The model's outputs, learnt from its inputs, so that it can be asked about rows it never saw."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._core.arrays import Array
from .._core.numerics import thinned
from .._data.features import are_texts, text_ranks
from ..kernels._trees import Trees
from .additive import AdditiveTerms
from .bins import MOST_VALUES
from .ridge import DesignMatrix

EXACT = 0.005  # An additive fit that leaves less of the outputs' variance needs no trees.
TREE_DIRECTIONS = 6  # So many principal directions of what it leaves get trees of their own.
TREE_COLUMNS = 40  # The trees read so many of the most important columns.
TREE_ROWS = 6000
# More trees than these cost time, and do not lower the errors in bench/one_model.py.
TREES = {"max_iter": 60, "learning_rate": 0.25, "max_leaf_nodes": 15}
HELD_OUT = 6  # One row in so many is kept from the trees, to show how far the surrogate misses.
ROWS_PER_CODE = 4  # A column's values get effects of their own if each has so many rows on average.
# They are kept if they account for this share of what the additive fit leaves.
CODES_GAIN = 0.1


@dataclass(frozen=True)
class _Codes:
    """An effect for each value of a column that has too many for bins, such as a merchant."""

    columns: Array
    values: Array
    effects: Array
    """(values + 1, outputs). The last is 0, for a new value."""

    @classmethod
    def fitted(cls, column: int, cells: Array, misses: Array) -> "tuple[_Codes, Array] | None":
        """Also returns each row's effect as the other rows give it."""
        if not (are_texts(cells) | (cells == np.round(cells))).all():
            return None
        values, codes, counts = np.unique(cells, return_inverse=True, return_counts=True)
        if not MOST_VALUES < len(values) <= len(cells) / ROWS_PER_CODE:
            return None
        sums = np.stack([np.bincount(codes, miss) for miss in misses.T], axis=1)
        # Half a pseudo-row shrinks a rare value's effect, and defines that of a row left out.
        left_out = (sums[codes] - misses) / (counts[codes, None] - 0.5)
        if np.square(misses - left_out).sum() > (1 - CODES_GAIN) * np.square(misses).sum():
            return None
        effects = np.vstack([sums / (counts[:, None] + 0.5), 0 * sums[:1]])
        return cls(np.array([column]), values, effects), left_out

    def __call__(self, own_columns: Array) -> Array:
        return self.effects[text_ranks(own_columns[:, 0], self.values)]


@dataclass(frozen=True)
class _Boosted:
    """Trees for each principal direction of some misses."""

    columns: Array
    directions: Array
    trees: list[Trees]

    @classmethod
    def fitted(cls, columns: Array, table: Array, misses: Array) -> "_Boosted":
        # Centred logits have one direction fewer than columns.
        count = int(np.clip(misses.shape[1] - 1, 1, TREE_DIRECTIONS))
        directions = np.linalg.eigh(misses.T @ misses)[1][:, -count:].T
        trees = [Trees.fitted(table[:, columns], x, None, **TREES) for x in directions @ misses.T]
        return cls(columns, directions, trees)

    def __call__(self, own_columns: Array) -> Array:
        return (self.directions.T @ [trees(own_columns) for trees in self.trees]).T


class Surrogate:
    """An additive fit, effects for codes, and boosted trees, each on what the last one leaves."""

    def __init__(
        self,
        terms_of: AdditiveTerms,
        design: DesignMatrix,
        table: Array,
        outputs: Array,
        unread: Array,
    ) -> None:
        """``unread`` marks the columns that it must do without."""
        ridge = design.ridge(outputs, unread[terms_of.owners])
        self.additive = terms_of.model(ridge)
        self.variance = outputs.var(0).sum() + 1e-300
        is_own = terms_of.owners[:, None] == terms_of.owners
        by_term = ((design.products * is_own) @ ridge.slopes * ridge.slopes).sum(1)
        self.parts = np.bincount(terms_of.owners, by_term) / len(table)
        """The variance of each column's part in the additive fit."""
        misses = outputs - ridge.left_out

        self.stages: list[_Codes | _Boosted] = []
        for j in np.flatnonzero(~unread).tolist() if self._is_rough(misses) else ():
            if fitted := _Codes.fitted(j, table[:, j], misses):
                self.stages.append(fitted[0])
                misses = misses - fitted[1]

        most_important = np.argsort(self.parts)[-TREE_COLUMNS:]
        self._tree_columns = np.sort(most_important[~unread[most_important]])
        self.held_out = np.arange(0, len(table), HELD_OUT)
        """Rows that have had no say in their own prediction, which is ``on_held_out``."""
        held_misses = misses[self.held_out]
        if self._is_rough(misses) and len(self._tree_columns):
            rows = np.setdiff1d(np.arange(len(table)), self.held_out)
            rows = rows[thinned(len(rows), TREE_ROWS)]
            boosted = _Boosted.fitted(self._tree_columns, table[rows], misses[rows])
            self.stages.append(boosted)
            held_misses = held_misses - boosted(table[self.held_out][:, boosted.columns])
        self.on_held_out = outputs[self.held_out] - held_misses
        self.error = float(np.mean(held_misses**2))

    def _is_rough(self, misses: Array) -> bool:
        return bool(misses.var(0).sum() > EXACT * self.variance)

    def is_additive_in(self, column: int) -> bool:
        return not any(column in stage.columns for stage in self.stages)

    def __call__(self, table: Array, codes: Array | None = None) -> Array:
        """``codes`` saves binning the table again."""
        stages = (stage(table.take(stage.columns, 1)) for stage in self.stages)
        return sum(stages, self.additive(table, codes))

    def taught(self, table: Array, outputs: Array) -> Callable[[Array], Array]:
        """Returns the surrogate with more trees, which learn from what it misses on these rows."""
        boosted = _Boosted.fitted(self._tree_columns, table, outputs - self(table))
        return lambda later: self(later) + boosted(later[:, boosted.columns])


class Varying:
    """The surrogate's outputs for some rows, as a function of a few of their columns. Whatever does
    not depend on those columns is computed once."""

    def __init__(
        self, surrogate: Surrogate, table: Array, columns: list[int], codes: Array | None = None
    ) -> None:
        self._table = table
        self._columns = columns
        self._additive = surrogate.additive.of_columns(columns)
        self._stages = [x for x in surrogate.stages if np.isin(columns, x.columns).any()]
        self._fixed = surrogate.additive(table, codes) - self._additive(table.take(columns, 1))
        for stage in surrogate.stages:
            if not any(stage is own for own in self._stages):
                self._fixed += stage(table.take(stage.columns, 1))

    def __call__(self, values: Array, rows: Array | None = None) -> Array:
        """Predicts those rows, with the (rows, columns) ``values`` in place of their own."""
        rows = np.arange(len(values)) if rows is None else rows
        outputs = self._fixed.take(rows, 0) + self._additive(values)
        if self._stages and len(rows):
            dtype = np.result_type(self._table, values)
            table = self._table.take(rows, 0).astype(dtype, copy=False)
            table[:, self._columns] = values
            for stage in self._stages:
                is_whole = len(stage.columns) == table.shape[1]
                outputs += stage(table if is_whole else table.take(stage.columns, 1))
        return outputs
