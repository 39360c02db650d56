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
from .._summarise.moments import MAX_TENSOR_CLASSES, Squashing
from ..kernels import match, third_moment
from .linear import Features, LinearModel, read_features
from .soft_labels import soft_labels

# So many projections are timed before a run is refused as too slow.
TIMED_PROJECTIONS = 3


@dataclass(frozen=True)
class Gradient:
    """What `risk_gradient` gives.

    Examples
    --------
    >>> ur.risk_gradient(views, [np.eye(3)] * 3).verdict
    'reliable'
    """

    gradient: list[Array]
    """The risk's gradient, in the shapes of ``theta``."""
    linear: list[Array]
    """The gradient of R_linear: the mean of each view's features times the one-hot label."""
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
        A function that is called with ``(done, total)``.
    rng
        A seed or a NumPy generator.

    Returns
    -------
    Gradient
        The gradients of the risk and of its linear part.

    Examples
    --------
    >>> ur.risk_gradient(views, [np.eye(3)] * 3).gradient[0].shape
    (3, 3)
    """
    check_choice("method", method, ("direct", "projections"))
    by_view = read_features(features)
    model = LinearModel.checked(theta, intercept)
    views = model.views(by_view)
    scores = read_scores(views, kind="logits")
    n_rows = len(views[0])
    if method == "direct":
        if n_projections is not None or epsilon is not None:
            raise InputError('n_projections and epsilon belong to method="projections"')
        labels = soft_labels(scores, rng)
        report = labels.report
        linear = [x.transposed_times(y) / n_rows for x, y in zip(by_view, labels.by_view)]
    else:
        n_parameters = sum(block.size for block in model.theta)
        count = _projection_count(n_projections, epsilon, delta, n_parameters)
        report = report_on_scores(scores, rng)
        projector = _Projector(by_view, scores.take(np.arange(n_rows)))
        linear = projector.gradient(count, max_seconds, generator(rng), progress)

    predicted = softmax(np.sum(views, axis=0), axis=1)
    gradient = [x.transposed_times(predicted) / n_rows - part for x, part in zip(by_view, linear)]
    by_intercept = predicted.mean(0) - report.class_prior
    warn_unless_reliable(report.verdict, report.reasons)
    return Gradient(gradient, linear, by_intercept, report.verdict, report.reasons, method)


def _projection_count(
    n_projections: int | None, epsilon: float | None, delta: float, dimension: int
) -> int:
    """Returns the number that was given, or Theorem 3.1's for so many parameters."""
    if (n_projections is None) == (epsilon is None):
        raise InputError('method="projections" needs either n_projections, or epsilon and delta')
    if n_projections is not None:
        check_count("n_projections", n_projections)
        return n_projections
    check_between("epsilon", epsilon, 1e-100, 1)
    check_between("delta", delta, 0, 1)
    assert epsilon
    return math.ceil(75 * dimension * math.log(2 * dimension / delta) / epsilon**2)


class _Projector:
    """Algorithm 1, which finds the gradient of R_linear from its slopes in random directions.

    Each slope takes one decomposition. In it, a group of views has k columns for how its scores
    change in that direction, k - 1 for the seed model's scores, and a constant. The seed's scores
    only serve to separate and name the classes. They are squashed, because their heavy tails would
    break the decomposition.
    """

    def __init__(self, features: list[Features], rows: Rows) -> None:
        if rows.width > MAX_TENSOR_CLASSES:
            raise InputError(f'method="projections" takes at most {MAX_TENSOR_CLASSES} classes')
        self.features = features
        self.n_classes = rows.width
        self.bound = math.sqrt(max(x.squares(1).mean() for x in features)) or 1.0
        """The paper's B, by which the changes are divided."""
        self.columns = []
        self.unwhiteners = []
        for squashed in Squashing.fitted(rows).apply(rows):
            seed = squashed[:, :-1]
            whitener = inverse_root(seed.T @ seed / len(seed))
            self.columns.append(np.c_[np.zeros_like(squashed), seed @ whitener, squashed[:, -1]])
            self.unwhiteners.append(np.linalg.pinv(whitener))

    def slope(self, direction: list[Array], rng: np.random.Generator) -> float:
        k = self.n_classes
        for g, columns in enumerate(self.columns):
            group = zip(self.features[g::3], direction[g::3])
            columns[:, :k] = sum(x.times(block) for x, block in group) / self.bound
        components = by_power_method(third_moment(*self.columns), k, rng)
        shares = components.shares

        # The components are named by the seed's scores, less their means over all the rows.
        parts = zip(self.unwhiteners, components.means)
        scores = np.sum([unwhitener @ means[k:-1] for unwhitener, means in parts], axis=0)
        scores = np.vstack([scores, -scores.sum(0)])
        scores -= (scores @ shares / shares.sum())[:, None]
        classes = match((scores * shares).T)

        changes = np.sum([means[:k] for means in components.means], axis=0)
        return float(self.bound * shares @ changes[classes, np.arange(k)])

    def gradient(
        self,
        count: int,
        max_seconds: float,
        rng: np.random.Generator,
        progress: Callable[[int, int], object] | None,
    ) -> list[Array]:
        """Returns the mean over ``count`` directions of random signs, each times its slope."""
        gradient = [np.zeros((x.width, self.n_classes)) for x in self.features]
        quickest = math.inf
        for done in range(1, count + 1):
            start = time.perf_counter()
            direction = [rng.choice([-1.0, 1.0], part.shape) for part in gradient]
            slope = self.slope(direction, rng)
            for part, signs in zip(gradient, direction):
                part += slope / count * signs
            quickest = min(quickest, time.perf_counter() - start)
            if done == TIMED_PROJECTIONS and count * quickest > max_seconds:
                raise InputError(
                    f"{count:,} projections would take about {count * quickest / 3600:,.3g} hours "
                    f'here, past max_seconds={max_seconds:g}. Use fewer, or method="direct", '
                    "which needs one decomposition."
                )
            if progress:
                progress(done, count)
        return gradient
