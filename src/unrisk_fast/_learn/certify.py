"""Algorithm 2: is the optimistic risk the true one?"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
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
# The threshold is at most this share of log k, which is the risk of guessing.
CAP = 0.99
# A simulation draws DRAWS / delta labellings, so a smaller delta than the least would be too slow.
DRAWS = 15
LEAST_SIMULATED_DELTA = 1e-3
# At most this share of all sets of draws give a threshold that is too high.
UNLUCKY_DRAWS = 0.01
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
    """Theorem 4.4's gamma, which is about one over the features' effective dimension."""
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
        Your own identifiability index for the bound, as a function from r to alpha_r.
    log_covering
        A function from a radius to the log of a model family's covering number. The bound then
        holds for a model that was chosen from that family on these rows (Proposition F.1).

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
        raise InputError(
            f"simulation needs {DRAWS} / delta draws: use {LEAST_SIMULATED_DELTA} or more"
        )
    scores = read_scores(views, kind=kind, classes=classes)
    rng = generator(rng)
    if scores.schema.judged_kind == "votes":
        raise InputError("a certificate is about the log loss, which votes do not have")
    is_one_matrix = scipy.sparse.issparse(features) or getattr(features, "ndim", 0) == 2
    by_view = read_features([features] if is_one_matrix else features)
    if not by_view or len(by_view[0]) != len(scores):
        raise InputError(f"features must have one row for each of the {len(scores)} rows of scores")

    report = report_on_scores(scores, rng, level=max(0.95, 1 - delta))
    k = len(report.classes)
    risk = report.risk.high
    # Each of the k! namings could be this good by chance, so the index must be under delta / k!.
    log_odds = math.lgamma(k + 1) - math.log(delta)
    gamma = None
    dimension_needed = None
    if method == "simulate":
        losses = loss(scores.take(np.arange(len(scores)))).values().T
        risks = _optimistic_risks(losses, by_view, math.ceil(DRAWS / delta), rng)
        r0 = _lower_quantile(risks, delta)
    elif index is not None:
        r0 = _threshold(partial(_radius_by_index, index, k), k, log_odds, log_covering)
    else:
        gamma = _gamma(by_view, rng)
        room = math.log(k) - risk
        dimension_needed = (3 * k / room) ** 4 * log_odds if room > 0 else math.inf
        r0 = _threshold(partial(_radius_by_theorem, gamma, k), k, log_odds, log_covering)
    r0 = min(r0, CAP * math.log(k))

    objections = rules.against_certificate(report.findings, risk, r0, gamma, dimension_needed)
    return Certificate(
        certified=not objections,
        r0=r0,
        separation=report.separation,
        reasons=tuple(map(sentence, objections)),
        assumes=ASSUMES,
        gamma=gamma,
        dimension_needed=dimension_needed,
        method=method,
        delta=delta,
        report=report,
    )


def _optimistic_risks(
    losses: Array, features: list[Features], n_draws: int, rng: np.random.Generator
) -> Array:
    """Returns, for each labelling that is drawn, the least mean of the (rows, classes) losses over
    the namings. A labelling is the prediction of a linear model with standard normal weights."""
    n_rows, k = losses.shape
    row_shares = np.full(n_rows, 1 / n_rows)
    cells_per_draw = k * max(n_rows, *(x.width for x in features))
    risks = []
    for batch in row_chunks(n_draws, cells_per_draw):
        size = batch.stop - batch.start
        scores: Any = sum(x.times(rng.normal(size=(x.width, size * k))) for x in features)
        for y in scores.reshape(n_rows, size, k).argmax(2).T:
            members = scipy.sparse.csc_array((row_shares, y, np.arange(n_rows + 1)), (k, n_rows))
            costs = members @ losses
            risks.append(costs[np.arange(k), match(-costs)].sum())
    return np.array(risks)


def _lower_quantile(draws: Array, delta: float) -> float:
    """Returns an order statistic that a fresh draw falls under with a chance of at most ``delta``.
    That holds for all but `UNLUCKY_DRAWS` of the sets of draws, and on average over them."""
    chances_too_high = scipy.special.bdtr(np.arange(len(draws)), len(draws), delta)
    rank = max(0, (chances_too_high <= UNLUCKY_DRAWS).sum() - 1)
    # The threshold is just below that draw, so that a tie does not pass.
    return float(np.nextafter(np.sort(draws)[rank], -np.inf))


def _gamma(features: list[Features], rng: np.random.Generator) -> float:
    """Returns the top eigenvalue of the mean of phi phi' / |phi|^2, for a row's features phi."""
    squares = np.sum([x.squares(1) for x in features], axis=0)
    if not squares.all():
        raise InputError(f"features, row {squares.argmin()}: Theorem 4.4 excludes rows of zeros")
    *cuts, width = np.cumsum([x.width for x in features])
    if width == 1:
        return 1.0

    def multiply(vector: Array) -> Array:
        parts = np.split(vector.reshape(-1, 1), cuts)
        image = sum(x.times(part) for x, part in zip(features, parts)) / squares[:, None]
        return np.vstack([x.transposed_times(image) for x in features]) / len(squares)

    operator = scipy.sparse.linalg.LinearOperator((width, width), multiply, dtype=np.float64)
    values, _ = scipy.sparse.linalg.eigsh(operator, 1, v0=rng.random(width), tol=1e-6)
    return float(values[0])


def _radius_by_theorem(gamma: float, k: int, log_odds: float) -> float:
    """Returns the r at which Theorem 4.4's index, exp(-((log k - r) / 3k)^4 / gamma), is
    exp(-log_odds)."""
    return math.log(k) - 3 * k * (gamma * log_odds) ** 0.25


def _radius_by_index(index: Curve, k: int, log_odds: float) -> float:
    """Returns the largest r with index(r) <= exp(-log_odds), by bisection."""

    def holds(r: float) -> bool:
        alpha = index(r)
        if not alpha >= 0:
            raise InputError(f"index({r:g}) is {alpha}, not a probability")
        return alpha == 0 or math.log(alpha) <= -log_odds

    low = 0.0
    high = math.log(k)
    for _ in range(50):
        middle = (low + high) / 2
        if holds(middle):
            low = middle
        else:
            high = middle
    return low if holds(low) else -math.inf


def _threshold(radius_at: Curve, k: int, log_odds: float, log_covering: Curve | None) -> float:
    """Returns r0. For a family of models, Proposition F.1 holds for any epsilon between 0 and 2, so
    the best of a range is taken."""
    if log_covering is None:
        return radius_at(log_odds)
    return max(
        radius_at(log_odds + log_covering((epsilon / 4 / math.sqrt(k)) ** 4)) - epsilon
        for epsilon in np.geomspace(1e-4, 1.99, 60).tolist()
    )


def log_index_bounds(
    log_covering: Curve, r: float, n_classes: int, epsilon: float
) -> tuple[float, float]:
    """Theorem 4.5: bounds on the log of the least identifiability index of any prior on a family.

    Parameters
    ----------
    log_covering
        A function from a radius to the log of the family's covering number.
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
