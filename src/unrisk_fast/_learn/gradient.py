"""The gradient of a linear model's log loss without labels: directly, or by Algorithm 1."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._check.gate import read_scores
from .._core.arrays import Array
from .._core.errors import (
    InputError,
    check_between,
    check_choice,
    check_count,
    warn_unless_reliable,
)
from .._core.numerics import Seed, generator, inverse_root, softmax
from .._data.rows import Rows
from .._fit.views.decomposition import by_power_method
from .._jobs.estimate import report_on_scores
from .._summarise.summary import MAX_TENSOR_CLASSES, Squashing
from ..kernels import match, third_moment
from .linear import Features, LinearModel, read_features
from .soft_labels import soft_labels


@dataclass(frozen=True)
class Gradient:
    """What `risk_gradient` gives.

    Examples
    --------
    >>> ur.risk_gradient(views, [np.eye(3)] * 3).verdict
    'reliable'
    """

    gradient: list[Array]
    """Of the risk, in the shapes of ``theta``."""
    linear: list[Array]
    """Of R_linear: the mean of each view's features times the one-hot label."""
    intercept_gradient: Array
    verdict: str
    reasons: tuple[str, ...]
    method: str


def risk_gradient(
    features: Any,
    theta: Any,
    method: str = "direct",
    *,
    intercept: Any = None,
    n_projections: int | None = None,
    epsilon: float | None = None,
    delta: float = 0.05,
    max_seconds: float = 3600,
    progress: Callable[[int, int], object] | None = None,
    rng: Seed = 0,
) -> Gradient:
    """The gradient of the log loss of the scores ``sum(features[v] @ theta[v]) + intercept``.

    Parameters
    ----------
    features
        One (rows, d_v) array a view: dense, sparse or memory-mapped.
    theta
        One (d_v, classes) array a view.
    method
        ``"direct"`` takes one decomposition and one pass. ``"projections"`` is Algorithm 1.
    intercept
        One value a class.
    n_projections, epsilon, delta
        Algorithm 1's number of projections; or the error and chance for Theorem 3.1's number.
    max_seconds
        A run that would take longer is refused.
    progress
        Is called with ``(done, total)``.
    rng
        A seed or a NumPy generator.

    Returns
    -------
    Gradient
        Of the risk, and of its linear part.

    Examples
    --------
    >>> ur.risk_gradient(views, [np.eye(3)] * 3).gradient[0].shape
    (3, 3)
    """
    check_choice("method", method, ("direct", "projections"))
    xs, model = read_features(features), LinearModel.checked(theta, intercept)
    views = model.views(xs)
    scores, n = read_scores(views, kind="logits"), len(views[0])
    if method == "direct":
        if n_projections is not None or epsilon is not None:
            raise InputError('n_projections and epsilon belong to method="projections"')
        labels = soft_labels(scores, rng)
        report = labels.report
        linear = [x.transposed_times(u) / n for x, u in zip(xs, labels.by_view)]
    else:
        count = projection_count(n_projections, epsilon, delta, sum(t.size for t in model.theta))
        report, rows = report_on_scores(scores, rng), scores.take(np.arange(n))
        linear = projected_gradient(xs, rows, count, max_seconds, generator(rng), progress)
    predicted = softmax(np.sum(views, axis=0), axis=1)
    gradient = [x.transposed_times(predicted) / n - g for x, g in zip(xs, linear)]
    warn_unless_reliable(report.verdict, report.reasons)
    by_intercept = predicted.mean(0) - report.class_prior
    return Gradient(gradient, linear, by_intercept, report.verdict, report.reasons, method)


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
    """The gradient of R_linear. The seed's scores enter squashed, since their heavy
    tails break the decomposition; they only serve to separate and name the classes."""
    k = rows.schema.target.width
    if k > MAX_TENSOR_CLASSES:
        raise InputError(f'method="projections" takes at most {MAX_TENSOR_CLASSES} classes')
    seeds = Squashing.fitted(rows).apply(rows)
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
