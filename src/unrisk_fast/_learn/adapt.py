"""Domain adaptation and semi-supervised learning for linear models (Corollary 3.2)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._check.gate import read_scores
from .._core.arrays import Array
from .._core.errors import InputError, check_between, check_choice, warn_unless_reliable
from .._core.names import Names, as_names, read_labels
from .._core.numerics import Seed, generator, softmax, thinned
from .._jobs.estimate import report_on_scores
from .._judge.findings import Finding, verdict_of
from .._report.report import Report
from .._report.sentences import sentence
from .ball import Risk, minimise_in_ball
from .linear import Features, LinearModel, read_features
from .soft_labels import soft_labels

HELD_OUT = 0.2
CHECKED_CELLS, LEAST_CHECKED = 1 << 24, 2000  # the held-out features that are copied; and rows


@dataclass(frozen=True)
class Adaptation:
    """The adapted model or, if ``adapted`` is False, the seed model and why it was kept.

    Examples
    --------
    >>> ur.adapt(views, [np.eye(3) + [1, 0, 0]] * 3).predict_proba(views).shape
    (3000, 3)
    """

    theta: list[Array]
    intercept: Array | None
    classes: Names
    adapted: bool
    reasons: tuple[str, ...]
    before: Report
    """The seed model, on all the rows."""
    after: Report
    """The adapted model, on the fifth of the rows that it did not fit; else ``before``."""

    def views(self, features: Any) -> list[Array]:
        """Each view's scores from its ``features``, for `estimate_risk`."""
        return LinearModel(self.theta, self.intercept).views(read_features(features))

    def predict_proba(self, features: Any) -> Array:
        """(rows, classes), from each view's ``features``."""
        return softmax(np.sum(self.views(features), axis=0), axis=1)

    def predict(self, features: Any) -> Array:
        """Each row's class, from each view's ``features``."""
        same_type = len(set(map(type, self.classes))) == 1 and np.isscalar(self.classes[0])
        names = np.array(self.classes) if same_type else np.fromiter(self.classes, object)
        return names[self.predict_proba(features).argmax(1)]


def held_out_rows(n_rows: int, rng: np.random.Generator) -> Array:
    if n_rows < 10:
        raise InputError(f"learning needs at least 10 rows; got {n_rows}")
    return rng.permutation(n_rows) < HELD_OUT * n_rows


def adapt(
    features: Any,
    theta: Any,
    radius: float = 10,
    center: str = "origin",
    *,
    intercept: Any = None,
    labelled: tuple[Any, Any] | None = None,
    classes: Any = None,
    weights: Any = None,
    rng: Seed = 0,
) -> Adaptation:
    """Minimises the log loss on unlabelled rows, over a ball (Corollary 3.2).

    The solver stops early if the risk on held-out rows plainly rises.

    Parameters
    ----------
    features
        One (rows, d_v) array a view: dense, sparse or memory-mapped.
    theta
        One (d_v, classes) array a view.
    radius, center
        The ball: around the ``"origin"``, or the ``"seed"`` model.
    intercept
        If one is given, it is fitted too, outside the ball.
    labelled
        ``(features, y)``, whose loss joins the objective.
    classes
        The class of each column of ``theta``.
    weights
        Of the unlabelled rows.
    rng
        A seed or a NumPy generator.

    Returns
    -------
    Adaptation
        With the seed model, if nothing better was found.

    Examples
    --------
    >>> biased = [np.eye(3) + [1, 0, 0]] * 3
    >>> found = ur.adapt(views, biased)
    >>> found.adapted, bool(np.mean(found.predict(views) == y) > 0.95)
    (True, True)
    """
    check_between("radius", radius)
    check_choice("center", center, ("origin", "seed"))
    xs, seed = read_features(features), LinearModel.checked(theta, intercept)
    views, draws = seed.views(xs), generator(rng)
    k = views[0].shape[1]
    names = tuple(range(k)) if classes is None else as_names(classes, "classes")
    held = held_out_rows(len(views[0]), draws)

    def kept(why: Finding, *more: str) -> Adaptation:
        reasons = (sentence(why), *more)
        warn_unless_reliable(verdict_of([why]), reasons, stacklevel=4)
        return Adaptation(seed.theta, seed.intercept, names, False, reasons, before, before)

    risks = [] if labelled is None else [_labelled_risk(labelled, seed, names)]
    scores = read_scores(views, kind="logits", classes=names, weights=weights)
    mass = np.ones(len(held)) if scores.weights is None else scores.weights.astype(float)
    labels = soft_labels(scores, draws)
    before = labels.report
    if before.verdict == "unreliable":
        return kept(Finding("seed_not_estimable", "unreliable"), *before.reasons)
    risks.insert(0, Risk.of(xs, labels.by_view, ~held * mass / mass[~held].sum()))
    centre = seed if center == "seed" else replace(seed, theta=[0 * t for t in seed.theta])
    most = max(LEAST_CHECKED, CHECKED_CELLS // sum(x.width for x in xs))
    rows = np.flatnonzero(held)[thinned(int(held.sum()), most)]
    own = [Features(x.matrix[rows]) for x in xs], [y[rows] for y in labels.by_view]
    held_risk = Risk.of(*own, mass[rows] / mass[rows].sum())  # paired, so its noise is small
    model, converged = minimise_in_ball(risks, centre, radius, held_risk)
    adapted = replace(scores, arrays=model.views(xs)).subset(np.flatnonzero(held))
    after = report_on_scores(adapted, draws)
    if after.verdict == "unreliable":
        return kept(Finding("adapted_not_estimable", "unreliable"), *after.reasons)
    if after.risk.value >= before.risk.value or held_risk(model)[0] >= held_risk(seed)[0]:
        figures = {"before": before.risk.value, "after": after.risk.value}
        return kept(Finding("no_gain", "note", details=figures))
    warn_unless_reliable(before.verdict, before.reasons)
    slow = () if converged else (sentence(Finding("adapt_not_converged", "note")),)
    reasons = before.reasons + slow
    return Adaptation(model.theta, model.intercept, names, True, reasons, before, after)


def _labelled_risk(labelled: Any, seed: LinearModel, classes: Names) -> Risk:
    if not isinstance(labelled, tuple | list) or len(labelled) != 2:
        raise InputError("labelled must be (features, y)")
    xs = read_features(labelled[0], "labelled features")
    n = len(seed.views(xs)[0])
    onehot = np.eye(len(classes))[read_labels(labelled[1], classes, n, "labelled")]
    return Risk.of(xs, [onehot] * len(xs), np.full(n, 1 / n))
