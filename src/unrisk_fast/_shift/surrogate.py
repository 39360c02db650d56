"""The model's scores, learnt from its inputs, so that it can be asked about rows it never saw."""

from functools import cache
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.errors import import_extra
from .._core.numerics import thinned
from .baseline import Baseline

EXACT = 0.005  # of the scores' variance: an additive fit that leaves less needs no trees
TREE_DIRECTIONS = 6  # principal ones of what it leaves, each with its own trees
TREE_COLUMNS = 40  # the broken ones, and those that the additive fit leans on most
TREE_ROWS = 6000  # of the reference, and as many new ones
# Twice the trees gained 0.0002 of accuracy's error on bench/one_model.py, in twice the time.
TREES = {"max_iter": 60, "learning_rate": 0.25, "max_leaf_nodes": 15}


class Imitation:
    """The additive fit, and boosted trees on what that leaves. The new rows teach the trees too, as
    only they show what the model does with broken values."""

    def __init__(self, baseline: Baseline, table: Array, logits: Array, broken: list[int]) -> None:
        self.design, self.additive = baseline.design, baseline.additive
        old, new = (thinned(len(x), TREE_ROWS) for x in (baseline.typical, table))
        usual, scores = (
            baseline.table[baseline.typical[old]],
            baseline.logits[baseline.typical[old]],
        )
        table, logits, missed = table[new], logits[new], scores - self.additive.left_out[old]
        self.trees: list[Any] = []
        if missed.var(0).sum() > EXACT * scores.var(0).sum():
            self.columns = np.union1d(broken, np.argsort(baseline.leanings)[-TREE_COLUMNS:])
            self._grow(np.vstack([usual, table]), np.vstack([missed, logits - self(table)]))
            missed = scores - self(usual)
        usually, now = np.mean(missed**2), np.mean((logits - self(table)) ** 2)
        self.lost = (now - usually) / (scores.var(0).mean() + 1e-300)
        """The share of the scores' variance that the inputs no longer account for."""
        self.carry = min(1, usually / (now + 1e-300))
        """The share of what it misses on the new rows that owes nothing to the broken columns."""

    def _grow(self, table: Array, targets: Array) -> None:
        count = min(TREE_DIRECTIONS, targets.shape[1] - 1)
        self.directions = np.linalg.eigh(targets.T @ targets)[1][:, -count:].T
        booster = import_extra("sklearn.ensemble", "sklearn").HistGradientBoostingRegressor
        with _one_thread():
            self.trees = [
                booster(early_stopping=False, random_state=0, **TREES).fit(
                    table[:, self.columns], x
                )
                for x in self.directions @ targets.T
            ]

    def __call__(self, table: Array) -> Array:
        found = self.additive(self.design(table)).astype(np.float64)
        if self.trees:
            with _one_thread():
                parts = [each.predict(table[:, self.columns]) for each in self.trees]
            found += np.transpose(parts) @ self.directions
        return found


@cache
def _pools() -> Any:
    return import_extra("threadpoolctl", "sklearn").ThreadpoolController().select(user_api="openmp")


def _one_thread() -> Any:
    """OpenMP's count belongs to the calling thread. On tables this small, more would only spin."""
    return _pools().limit(limits=1)
