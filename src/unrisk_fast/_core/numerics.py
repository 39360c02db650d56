"""Seeds, softmaxes, whitening and quantiles."""

import math
from functools import lru_cache
from statistics import NormalDist
from typing import TypeAlias

import numpy as np
import scipy

from .arrays import Array
from .errors import InputError

Seed: TypeAlias = "int | np.random.Generator | None"
# `thinned` takes so many adjacent rows together, because they share a line of the cache.
RUN = 16
GOLDEN = (5**0.5 - 1) / 2
SALT = 0x756E7269


def generator(rng: Seed) -> np.random.Generator:
    """Returns the generator for a seed, which is salted first.

    Users simulate data with seed 0 too, and the same stream of numbers would hold out exactly the
    rows of their first classes.
    """
    seed = [int(rng), SALT] if isinstance(rng, int | np.integer) else rng
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(f"rng must be a seed or a numpy Generator; got {rng!r}") from None


def softmax(scores: Array, axis: int = 0) -> Array:
    """The floor of exp(-60) keeps float32 products clear of subnormal numbers, which are slow."""
    out = scores - scores.max(axis, keepdims=True)
    np.exp(np.maximum(out, -60, out=out), out=out)
    out /= out.sum(axis, keepdims=True)
    return out


def log_softmax(scores: Array, axis: int = 0) -> Array:
    out = scores - scores.max(axis, keepdims=True)
    out -= np.log(np.exp(out).sum(axis, keepdims=True))
    return out


def inverse_root(covariance: Array, ridge: float = 1e-9) -> Array:
    """Returns the symmetric whitening matrix. It drops any direction whose variance is under
    ``ridge`` times the largest."""
    values, vectors = np.linalg.eigh(covariance.astype(np.float64))
    kept = values > ridge * max(values[-1], 0) + 1e-300
    return (vectors[:, kept] / np.sqrt(values[kept])) @ vectors[:, kept].T


def critical(chance: float, freedom: float = np.inf) -> float:
    """Returns the value that Student's t, by default a normal, exceeds with this chance."""
    if freedom < np.inf:
        return -float(scipy.special.stdtrit(freedom, chance))
    return -NormalDist().inv_cdf(chance)


@lru_cache(16)
def thinned(n_rows: int, at_most: int) -> Array | slice:
    """Returns evenly spread rows, for a figure that needs little precision.

    A fixed stride would not serve: logs often repeat with some period, and it would see only one
    phase of that.
    """
    if n_rows <= at_most:
        return slice(None)
    n_runs = math.ceil(at_most / RUN)
    starts = (spread_places(n_runs) * (n_rows // RUN)).astype(np.intp) * RUN
    return np.unique((starts[:, None] + np.arange(RUN)).clip(max=n_rows - 1))


def spread_places(count: int) -> Array:
    """Returns a point in each of so many equal parts of [0, 1), at offsets without a period."""
    steps = np.arange(count)
    return (steps + steps * steps * GOLDEN % 1) / count


def quantiles(values: Array, *levels: float) -> list[Array]:
    """Returns NumPy's quantiles along the last axis. On a few thousand values, sorting them takes
    a tenth of NumPy's time."""
    ordered = np.sort(values)
    last = values.shape[-1] - 1
    results = []
    for level in levels:
        below = int(level * last)
        above = min(below + 1, last)
        fraction = level * last % 1
        results.append((1 - fraction) * ordered[..., below] + fraction * ordered[..., above])
    return results


def effective_count(weights: Array) -> float:
    """As many rows of equal weight would give a mean the same variance (Kish, 1965)."""
    return float(weights.sum() ** 2 / (weights @ weights))
