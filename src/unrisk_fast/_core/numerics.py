"""Seeds, softmaxes, whitening and quantiles."""

from functools import lru_cache
from statistics import NormalDist
from typing import TypeAlias

import numpy as np
import scipy

from .arrays import Array
from .errors import InputError

Seed: TypeAlias = "int | np.random.Generator | None"
RUN = 16  # adjacent rows are taken together, as they share a line of the cache
GOLDEN = (5**0.5 - 1) / 2
SALT = 0x756E7269


def generator(rng: Seed) -> np.random.Generator:
    """A seed is salted: users simulate with seed 0 too, and the same stream would hold out
    exactly the rows of their first classes."""
    try:
        return np.random.default_rng([int(rng), SALT] if isinstance(rng, int | np.integer) else rng)
    except (TypeError, ValueError):
        raise InputError(f"rng must be a seed or a numpy Generator; got {rng!r}") from None


def softmax(scores: Array, axis: int = 0) -> Array:
    """Floored at exp(-60), which keeps float32 products clear of slow subnormal numbers."""
    out = scores - scores.max(axis, keepdims=True)
    np.exp(np.maximum(out, -60, out=out), out=out)
    out /= out.sum(axis, keepdims=True)
    return out


def log_softmax(scores: Array, axis: int = 0) -> Array:
    out = scores - scores.max(axis, keepdims=True)
    out -= np.log(np.exp(out).sum(axis, keepdims=True))
    return out


def inverse_root(covariance: Array, ridge: float = 1e-9) -> Array:
    """The symmetric whitening matrix; directions with no variance are dropped, not blown up."""
    values, vectors = np.linalg.eigh(covariance.astype(np.float64))
    kept = values > ridge * max(values[-1], 0) + 1e-300
    return (vectors[:, kept] / np.sqrt(values[kept])) @ vectors[:, kept].T


def critical(chance: float, freedom: float = np.inf) -> float:
    """The value that Student's t, by default a standard normal, exceeds with this chance."""
    if freedom < np.inf:
        return -float(scipy.special.stdtrit(freedom, chance))
    return -NormalDist().inv_cdf(chance)


@lru_cache(16)
def thinned(n_rows: int, at_most: int) -> Array | slice:
    """Evenly spread rows, for a figure that needs little precision. No stride serves: logs often
    repeat with some period, and it would see one phase alone."""
    if n_rows <= at_most:
        return slice(None)
    starts = (spread_places(-(-at_most // RUN)) * (n_rows // RUN)).astype(np.intp) * RUN
    return np.unique((starts[:, None] + np.arange(RUN)).clip(max=n_rows - 1))


def spread_places(count: int) -> Array:
    """One in each of so many equal parts of [0, 1), at offsets that have no period."""
    steps = np.arange(count)
    return (steps + steps * steps * GOLDEN % 1) / count


def quantiles(values: Array, *levels: float) -> list[Array]:
    """NumPy's, along the last axis. On a few thousand values, sorting takes a tenth of its time."""
    ordered, last = np.sort(values), values.shape[-1] - 1
    places = [(int(level * last), level * last % 1) for level in levels]
    return [(1 - t) * ordered[..., i] + t * ordered[..., min(i + 1, last)] for i, t in places]


def effective_count(weights: Array) -> float:
    """As many rows of equal weight would give a mean the same variance (Kish, 1965)."""
    return float(weights.sum() ** 2 / (weights @ weights))
