"""Boosted regression trees, which come from scikit-learn."""

from functools import cache
from typing import Any

from .arrays import Array
from .errors import import_extra


def boosted_trees(table: Array, target: Array, weights: Array | None, **options: Any) -> Any:
    booster = import_extra("sklearn.ensemble", "sklearn").HistGradientBoostingRegressor
    with one_thread():
        return booster(early_stopping=False, random_state=0, **options).fit(table, target, weights)


@cache
def _thread_pools() -> Any:
    return import_extra("threadpoolctl", "sklearn").ThreadpoolController().select(user_api="openmp")


def one_thread() -> Any:
    """Limits the calling thread's OpenMP. On tables this small, more threads would only spin."""
    return _thread_pools().limit(limits=1)
