"""Algorithm 2: is the optimistic risk the true one?"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import scipy

from .._check.gate import read_scores
from .._core.arrays import Array, row_chunks
from .._core.errors import InputError, check_between, check_choice, check_count
from .._core.numerics import Seed, generator
from .._jobs.estimate import report_on_scores
from .._judge import rules
from .._report.report import Report
from .._report.sentences import sentence
from .._targets.classes.scores import loss
from ..kernels import match
from .linear import Features, read_features

Curve: TypeAlias = Callable[[float], float]
CAP = 0.99  # of log k, the risk of guessing
LEAST_SIMULATED_DELTA = 1e-3
ASSUMES = (
    "The true labelling either separates the classes as the model names them, or is unrelated to "
    "the model, like a draw from the prior. Labels that were deliberately permuted cannot be seen."
)


@dataclass(frozen=True)
class Certificate:
    """What `certify` gives.

    Examples
    --------
    >>> certificate = ur.certify(views, x)
    >>> certificate.report.risk.high <= certificate.r0
    True
    """

    certified: bool
    r0: float
    """The threshold that the risk's upper end must not pass. Negative if none exists."""
    separation: float
    """Definition 4.2, under the chosen naming of the classes."""
    reasons: tuple[str, ...]
    """Why it is not certified."""
    assumes: str
    gamma: float | None
    """Theorem 4.4's; about 1 / the features' effective dimension."""
    dimension_needed: float | None
    """The 1 / gamma at which Theorem 4.4 would certify this risk."""
    method: str
    delta: float
    report: Report


def certify(
    views: Any,
    features: Any,
    delta: float = 0.05,
    method: str = "simulate",
    rng: Seed = 0,
    *,
    kind: str = "auto",
    classes: Any = None,
    index: Curve | None = None,
    log_covering: Curve | None = None,
) -> Certificate:
    """Tests that a model is too good to be so by chance under some permutation of the classes
    (Algorithm 2).

    Parameters
    ----------
    views, kind, classes, rng
        As for `estimate_risk`.
    features
        The rows' inputs, as one matrix or one a view.
    delta
        The chance of certifying a model that is unrelated to the labels.
    method
        ``"simulate"`` draws labellings from Theorem 4.4's prior, and sets r0 below all but
        ``delta`` of this model's optimistic risks under them. ``"bound"`` takes r0 from the
        theorem.
    index
        For the bound: your own identifiability index, r -> alpha_r.
    log_covering
        radius -> log N(radius) of a model family, so that the bound holds for a model that was
        chosen from it on these rows (Proposition F.1).

    Returns
    -------
    Certificate
        It does not warn: read its ``reasons``.

    Examples
    --------
    >>> ur.certify(views, x).certified
    True
    """
    check_choice("method", method, ("simulate", "bound"))
    check_between("delta", delta, 0, 1)
    if method == "simulate" and (index or log_covering):
        raise InputError('index and log_covering belong to method="bound"')
    if method == "simulate" and delta < LEAST_SIMULATED_DELTA:
        raise InputError(f"simulation needs 15 / delta draws: use {LEAST_SIMULATED_DELTA} or more")
    scores, draws = read_scores(views, kind=kind, classes=classes), generator(rng)
    if scores.schema.judged_kind == "votes":
        raise InputError("a certificate is about the log loss, which votes do not have")
    single = scipy.sparse.issparse(features) or getattr(features, "ndim", 0) == 2
    xs = read_features([features] if single else features)
    if not xs or len(xs[0]) != len(scores):
        raise InputError(f"features must have one row for each of the {len(scores)} rows of scores")
    report = report_on_scores(scores, draws, level=max(0.95, 1 - delta))
    k, risk = len(report.classes), report.risk.high
    gamma = needed = None
    if method == "simulate":
        losses = loss(scores.take(np.arange(len(scores)))).values().T
        r0 = _lower_quantile(optimistic_risks(losses, xs, math.ceil(15 / delta), draws), delta)
    else:
        log_odds = math.lgamma(k + 1) - math.log(delta)
        if index is None:
            gamma = _gamma(xs, draws)
            room = math.log(k) - risk
            needed = (3 * k / room) ** 4 * log_odds if room > 0 else math.inf
        r0 = _bound(k, gamma, index, log_odds, log_covering)
    r0 = min(r0, CAP * math.log(k))

    objections = rules.against_certificate(report.findings, risk, r0, gamma, needed)
    figures = r0, report.separation, tuple(map(sentence, objections)), ASSUMES, gamma, needed
    return Certificate(not objections, *figures, method, delta, report)


def optimistic_risks(
    losses: Array, features: list[Features], count: int, rng: np.random.Generator
) -> Array:
    """The least mean of the (rows, classes) losses over permutations, under drawn labellings."""
    (n, k), risks = losses.shape, []
    for batch in row_chunks(count, k * max(n, *(x.width for x in features))):
        size = batch.stop - batch.start
        scores: Any = sum(x.times(rng.normal(size=(x.width, size * k))) for x in features)
        for y in scores.reshape(n, size, k).argmax(2).T:
            members = scipy.sparse.csc_array((np.full(n, 1 / n), y, np.arange(n + 1)), (k, n))
            costs = members @ losses
            risks.append(costs[np.arange(k), match(-costs)].sum())
    return np.array(risks)


def _lower_quantile(draws: Array, delta: float) -> float:
    """An order statistic that a fresh draw falls under with chance at most ``delta``: for 99%
    of the sets of draws, and on average over them."""
    chances = scipy.special.bdtr(np.arange(len(draws)), len(draws), delta)
    return float(np.nextafter(np.sort(draws)[max(0, (chances <= 0.01).sum() - 1)], -np.inf))


def _gamma(features: list[Features], rng: np.random.Generator) -> float:
    """The top eigenvalue of the mean of phi phi^T / |phi|^2."""
    squares = np.sum([x.squares(1) for x in features], axis=0)
    if not squares.all():
        raise InputError(f"features, row {squares.argmin()}: Theorem 4.4 excludes rows of zeros")
    cuts = np.cumsum([x.width for x in features])

    def apply(vector: Array) -> Array:
        parts = np.split(vector.reshape(-1, 1), cuts[:-1])
        image = sum(x.times(part) for x, part in zip(features, parts)) / squares[:, None]
        return np.vstack([x.transposed_times(image) for x in features]) / len(squares)

    if cuts[-1] == 1:
        return 1.0
    operator = scipy.sparse.linalg.LinearOperator((cuts[-1],) * 2, apply, dtype=np.float64)
    return float(scipy.sparse.linalg.eigsh(operator, 1, v0=rng.random(cuts[-1]), tol=1e-6)[0][0])


def _bound(
    k: int, gamma: float | None, index: Curve | None, log_odds: float, log_covering: Curve | None
) -> float:
    def radius(odds: float) -> float:
        """The largest r with alpha_r <= exp(-odds)."""
        if index is None:
            assert gamma
            return math.log(k) - 3 * k * (gamma * odds) ** 0.25

        def holds(r: float) -> bool:
            if not (alpha := index(r)) >= 0:
                raise InputError(f"index({r:g}) is {alpha}, not a probability")
            return alpha == 0 or math.log(alpha) <= -odds

        low, high = 0.0, math.log(k)
        for _ in range(50):
            low, high = (middle, high) if holds(middle := (low + high) / 2) else (low, middle)
        return low if holds(low) else -math.inf

    if log_covering is None:
        return radius(log_odds)
    return max(
        radius(log_odds + log_covering((slack / 4 / math.sqrt(k)) ** 4)) - slack
        for slack in np.geomspace(1e-4, 1.99, 60).tolist()
    )


def log_index_bounds(
    log_covering: Curve, r: float, n_classes: int, epsilon: float
) -> tuple[float, float]:
    """Theorem 4.5: bounds on the log of the least identifiability index of any prior on a family.

    Parameters
    ----------
    log_covering
        radius -> the log of the family's covering number.
    r
        The risk at which the index is taken.
    n_classes, epsilon
        The theorem's k and epsilon.

    Returns
    -------
    tuple
        The lower bound, and the upper.

    Examples
    --------
    >>> low, high = ur.log_index_bounds(lambda radius: 5 * np.log(1 / radius), 0.5, 3, 0.1)
    >>> bool(low <= high)
    True
    """
    check_count("n_classes", n_classes, 2)
    check_between("r", r)
    check_between("epsilon", epsilon, 0, min(1, r))
    fine = log_covering((epsilon / 26) ** 3 / math.sqrt(n_classes))
    return -log_covering(r), min(0.0, math.log1p(fine) - log_covering(r - epsilon))
