"""The gradient of a linear model's log loss, without labels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import Array, Seed, generator, softmax
from .._errors import InputError, check_choice
from .._estimation.estimate import quiet_report
from .._estimation.pipeline import warn_unless_reliable
from .._scores.gate import read_scores
from .linear import LinearModel, read_features
from .projections import projected_gradient, projection_count
from .soft_labels import soft_labels


@dataclass(frozen=True)
class Gradient:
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

    ``"direct"`` takes one decomposition and one pass. ``"projections"`` is Algorithm 1, with
    ``n_projections`` or with Theorem 3.1's number for ``epsilon`` and ``delta``; it calls
    ``progress(done, total)``, and refuses a run that would outlast ``max_seconds``.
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
        report, rows = quiet_report(scores, rng), scores.take(np.arange(n))
        linear = projected_gradient(xs, rows, count, max_seconds, generator(rng), progress)
    predicted = softmax(np.sum(views, axis=0), axis=1)
    gradient = [x.transposed_times(predicted) / n - g for x, g in zip(xs, linear)]
    warn_unless_reliable(report.verdict, report.reasons)
    by_intercept = predicted.mean(0) - report.class_prior
    return Gradient(gradient, linear, by_intercept, report.verdict, report.reasons, method)
