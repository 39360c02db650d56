"""Algorithm 1 as published: the gradient from random projections, one decomposition each."""

import math
import time
from collections.abc import Callable

import numpy as np

from .._arrays import Array, inverse_root
from .._errors import InputError, check_between, check_count
from .._estimation.spectral import by_power_method
from .._scores.rows import Rows
from .._scores.summary import MAX_TENSOR_CLASSES, FeatureMap, group_scores
from ..kernels import match, third_moment
from ..kernels._numpy import bounded_features
from .linear import Features


def projection_count(
    n_projections: int | None, epsilon: float | None, delta: float, dimension: int
) -> int:
    if (n_projections is None) == (epsilon is None):
        raise InputError('method="projections" needs either n_projections, or epsilon and delta')
    if n_projections is not None:
        check_count("n_projections", n_projections)
        return n_projections
    check_between("epsilon", epsilon, 1e-100, 1)
    check_between("delta", delta, 0, 1)
    assert epsilon
    return math.ceil(75 * dimension * math.log(2 * dimension / delta) / epsilon**2)


def projected_gradient(
    features: list[Features],
    rows: Rows,
    count: int,
    max_seconds: float,
    rng: np.random.Generator,
    progress: Callable[[int, int], object] | None,
) -> list[Array]:
    """The gradient of R_linear. The seed's scores enter as bounded features, since their heavy
    tails break the decomposition; they only serve to separate and name the classes."""
    k = len(rows.schema.classes)
    if k > MAX_TENSOR_CLASSES:
        raise InputError(f'method="projections" takes at most {MAX_TENSOR_CLASSES} classes')
    mapping = FeatureMap.fitted(rows)
    seeds = [
        bounded_features(np, *x) for x in zip(group_scores(rows), mapping.centre, mapping.scale)
    ]
    whiteners = [inverse_root(z[:, :-1].T @ z[:, :-1] / len(z)) for z in seeds]
    joint = [np.c_[np.zeros_like(z), z[:, :-1] @ w, z[:, -1]] for z, w in zip(seeds, whiteners)]
    unwhiteners = [np.linalg.pinv(w) for w in whiteners]
    bound = math.sqrt(max(x.squares(1).mean() for x in features)) or 1.0

    def directional_derivative(signs: list[Array]) -> float:
        for g, h in enumerate(joint):
            h[:, :k] = sum(x.times(u) for x, u in zip(features[g::3], signs[g::3])) / bound
        found = by_power_method(third_moment(*joint), k, rng)
        scores = np.sum([u @ m[k:-1] for u, m in zip(unwhiteners, found.means)], axis=0)
        scores = np.vstack([scores, -scores.sum(0)])
        scores -= (scores @ found.shares / found.shares.sum())[:, None]
        names = match((scores * found.shares).T)
        slopes = np.sum([m[:k] for m in found.means], axis=0)[names, np.arange(k)]
        return float(bound * found.shares @ slopes)

    total, quickest = [np.zeros((x.width, k)) for x in features], math.inf
    for done in range(1, count + 1):
        start = time.perf_counter()
        signs = [rng.choice([-1.0, 1.0], part.shape) for part in total]
        derivative = directional_derivative(signs)
        for part, u in zip(total, signs):
            part += derivative / count * u
        quickest = min(quickest, time.perf_counter() - start)
        if done == 3 and count * quickest > max_seconds:
            raise InputError(
                f"{count:,} projections would take about {count * quickest / 3600:,.3g} hours "
                f'here, past max_seconds={max_seconds:g}. Use fewer, or method="direct", '
                "which needs one decomposition."
            )
        if progress:
            progress(done, count)
    return total
