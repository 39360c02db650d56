"""The model's outputs, learnt from its inputs, so that it can be asked about rows it never saw."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.numerics import thinned
from .._core.trees import boosted_trees, one_thread
from .._data.features import are_texts, text_ranks
from .bins import MOST_VALUES
from .ridge import AdditiveTerms, Ridge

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

    column: int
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
        return cls(column, values, effects), left_out

    def __call__(self, table: Array) -> Array:
        return self.effects[text_ranks(table[:, self.column], self.values)]


class Surrogate:
    """An additive fit, effects for codes, and boosted trees, each on what the last one leaves."""

    def __init__(self, terms_of: AdditiveTerms, terms: Array, table: Array, outputs: Array) -> None:
        self.terms_of = terms_of
        self.additive = Ridge.fitted(terms, outputs)
        self.variance = outputs.var(0).sum() + 1e-300
        self.parts = self._variances_of_parts(terms)
        """The variance of each column's part in the additive fit."""
        misses = outputs - self.additive.left_out

        self.codes: list[_Codes] = []
        for j in np.flatnonzero(terms_of.is_read) if self._is_rough(misses) else ():
            if fitted := _Codes.fitted(int(j), table[:, j], misses):
                self.codes.append(fitted[0])
                misses = misses - fitted[1]

        self.trees: list[Any] = []
        self.columns = np.zeros(0, np.intp)
        self.held_out = np.arange(0, len(table), HELD_OUT)
        """Rows that have had no say in their own prediction, which is ``on_held_out``."""
        held_misses = misses[self.held_out]
        if self._is_rough(misses):
            rows = np.setdiff1d(np.arange(len(table)), self.held_out)
            rows = rows[thinned(len(rows), TREE_ROWS)]
            self._grow(table[rows], misses[rows])
            held_misses = held_misses - self._of_trees(table[self.held_out])
        self.on_held_out = outputs[self.held_out] - held_misses
        self.error = float(np.mean(held_misses**2))

    def _is_rough(self, misses: Array) -> bool:
        return bool(misses.var(0).sum() > EXACT * self.variance)

    def _variances_of_parts(self, terms: Array) -> Array:
        variances = np.zeros(len(self.terms_of.is_read))
        for j in range(len(variances)):
            owned = np.flatnonzero(self.terms_of.owners == j)
            variances[j] = (terms[:, owned] @ self.additive.slopes[owned]).var(0).sum()
        return variances

    def _grow(self, table: Array, targets: Array) -> None:
        most_important = np.argsort(self.parts)[-TREE_COLUMNS:]
        self.columns = np.sort(most_important[self.terms_of.is_read[most_important]])
        # Centred logits have one direction fewer than columns.
        count = int(np.clip(targets.shape[1] - 1, 1, TREE_DIRECTIONS))
        self.directions = np.linalg.eigh(targets.T @ targets)[1][:, -count:].T
        if len(self.columns):
            read = table[:, self.columns]
            self.trees = [
                boosted_trees(read, x, None, **TREES) for x in self.directions @ targets.T
            ]

    def _of_trees(self, table: Array) -> Array | float:
        if not self.trees:
            return 0.0
        with one_thread():
            parts = [trees.predict(table[:, self.columns]) for trees in self.trees]
        return np.transpose(parts) @ self.directions

    def _beyond_additive(self, table: Array) -> Array | float:
        return sum((codes(table) for codes in self.codes), self._of_trees(table))

    def __call__(self, table: Array) -> Array:
        return self.terms_of.predicted(self.additive, table) + self._beyond_additive(table)

    def taught(self, table: Array, outputs: Array) -> Callable[[Array], Array]:
        """Returns the surrogate with more trees, which learn from what it misses on these rows."""
        extension = copy(self)
        extension._grow(table, outputs - self(table))
        return lambda later: self(later) + extension._of_trees(later)

    def varying(self, table: Array, columns: list[int]) -> Callable[[Array, Array], Array]:
        """Returns a function that predicts some of these rows from a copy of their table in which
        only those ``columns`` differ. The other columns' additive part is computed once."""
        others = np.setdiff1d(np.arange(table.shape[1]), columns)
        fixed = self.terms_of.predicted(self.additive, table, others)

        def predict(rows: Array, changed: Array) -> Array:
            own = self.terms_of.predicted(self.additive, changed, np.array(columns))
            return fixed[rows] + own - self.additive.intercepts + self._beyond_additive(changed)

        return predict
