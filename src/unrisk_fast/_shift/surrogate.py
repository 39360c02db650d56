"""The model's outputs, learnt from its inputs, so that it can be asked about rows it never saw."""

from functools import cache
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.errors import import_extra
from .._core.numerics import thinned
from .baseline import Baseline

EXACT = 0.005  # An additive fit that leaves less of the outputs' variance needs no trees.
TREE_DIRECTIONS = 6  # So many principal directions of what it leaves get trees of their own.
TREE_COLUMNS = 40  # The trees read so many of the most important columns, and the broken ones.
TREE_ROWS = 6000  # They learn from so many of the reference's rows, and as many new ones.
# More trees than these cost time, and do not lower the errors in bench/one_model.py.
TREES = {"max_iter": 60, "learning_rate": 0.25, "max_leaf_nodes": 15}


class Surrogate:
    """The reference's additive fit, and boosted trees on what that leaves. The new rows teach the
    trees too, because only they show what the model does with broken values."""

    def __init__(self, baseline: Baseline, table: Array, outputs: Array, broken: list[int]) -> None:
        self.terms_of = baseline.terms_of
        self.additive = baseline.additive
        self.trees: list[Any] = []
        old = thinned(len(baseline.typical), TREE_ROWS)
        usual_table = baseline.table[baseline.typical[old]]
        usual_outputs = baseline.outputs[baseline.typical[old]]
        new = thinned(len(table), TREE_ROWS)
        table = table[new]
        outputs = outputs[new]

        usual_misses = usual_outputs - self.additive.left_out[old]
        if usual_misses.var(0).sum() > EXACT * usual_outputs.var(0).sum():
            self.columns = np.union1d(broken, np.argsort(baseline.importances)[-TREE_COLUMNS:])
            misses = np.vstack([usual_misses, outputs - self(table)])
            self._grow(np.vstack([usual_table, table]), misses)
            usual_misses = usual_outputs - self(usual_table)

        usual_error = np.mean(usual_misses**2)
        error = np.mean((outputs - self(table)) ** 2)
        self.lost = (error - usual_error) / (usual_outputs.var(0).mean() + 1e-300)
        """The share of the outputs' variance that the inputs no longer account for."""
        self.carry = min(1, usual_error / (error + 1e-300))
        """The share of what it misses on the new rows that owes nothing to the broken columns."""

    def _grow(self, table: Array, targets: Array) -> None:
        # Centred logits have one direction fewer than columns.
        count = int(np.clip(targets.shape[1] - 1, 1, TREE_DIRECTIONS))
        self.directions = np.linalg.eigh(targets.T @ targets)[1][:, -count:].T
        booster = import_extra("sklearn.ensemble", "sklearn").HistGradientBoostingRegressor
        with one_thread():
            for target in self.directions @ targets.T:
                trees = booster(early_stopping=False, random_state=0, **TREES)
                self.trees.append(trees.fit(table[:, self.columns], target))

    def __call__(self, table: Array) -> Array:
        outputs = self.additive(self.terms_of(table)).astype(np.float64)
        if self.trees:
            with one_thread():
                parts = [trees.predict(table[:, self.columns]) for trees in self.trees]
            outputs += np.transpose(parts) @ self.directions
        return outputs


@cache
def _thread_pools() -> Any:
    return import_extra("threadpoolctl", "sklearn").ThreadpoolController().select(user_api="openmp")


def one_thread() -> Any:
    """Limits the calling thread's OpenMP. On tables this small, more threads would only spin."""
    return _thread_pools().limit(limits=1)
