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
from .ball import LinearRisk, minimise_in_ball
from .linear import Features, LinearModel, read_features
from .soft_labels import soft_labels

# This share of the rows is held out, to judge what was learnt from the others.
HELD_OUT = 0.2
# The held-out rows that stop the solver are copied. They are as many as make CHECKED_CELLS values
# of the features, but at least LEAST_CHECKED.
CHECKED_CELLS = 1 << 24
LEAST_CHECKED = 2000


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
        """Returns each view's scores from its ``features``, for `estimate_risk`."""
        return LinearModel(self.theta, self.intercept).views(read_features(features))

    def predict_proba(self, features: Any) -> Array:
        """Returns (rows, classes) probabilities from each view's ``features``."""
        return softmax(np.sum(self.views(features), axis=0), axis=1)

    def predict(self, features: Any) -> Array:
        """Returns each row's class from each view's ``features``."""
        # NumPy would turn names of mixed types into text, and tuples into rows.
        same_type = len(set(map(type, self.classes))) == 1 and np.isscalar(self.classes[0])
        names = np.array(self.classes) if same_type else np.fromiter(self.classes, object)
        return names[self.predict_proba(features).argmax(1)]


def held_out_rows(n_rows: int, rng: np.random.Generator) -> Array:
    """Returns a mask of the rows that are held out."""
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
        The unlabelled rows' weights.
    rng
        A seed or a NumPy generator.

    Returns
    -------
    Adaptation
        The adapted model, or the seed model if nothing better was found.

    Examples
    --------
    >>> biased = [np.eye(3) + [1, 0, 0]] * 3
    >>> result = ur.adapt(views, biased)
    >>> result.adapted, bool(np.mean(result.predict(views) == y) > 0.95)
    (True, True)
    """
    check_between("radius", radius)
    check_choice("center", center, ("origin", "seed"))
    by_view = read_features(features)
    seed = LinearModel.checked(theta, intercept)
    views = seed.views(by_view)
    rng = generator(rng)
    n_rows, n_classes = views[0].shape
    names = tuple(range(n_classes)) if classes is None else as_names(classes, "classes")
    held_out = held_out_rows(n_rows, rng)
    labelled_risks = [] if labelled is None else [_labelled_risk(labelled, seed, names)]
    scores = read_scores(views, kind="logits", classes=names, weights=weights)
    labels = soft_labels(scores, rng)
    before = labels.report

    def keep_seed(why: Finding, *more_reasons: str) -> Adaptation:
        reasons = (sentence(why), *more_reasons)
        warn_unless_reliable(verdict_of([why]), reasons, stacklevel=4)
        return Adaptation(seed.theta, seed.intercept, names, False, reasons, before, before)

    if before.verdict == "unreliable":
        return keep_seed(Finding("seed_not_estimable", "unreliable"), *before.reasons)

    mass = np.ones(n_rows) if scores.weights is None else scores.weights.astype(float)
    risk = LinearRisk.of(by_view, labels.by_view, ~held_out * mass / mass[~held_out].sum())
    held_out_risk = _held_out_risk(by_view, labels.by_view, held_out, mass)
    centre = seed
    if center == "origin":
        centre = replace(seed, theta=[0 * block for block in seed.theta])
    model, converged = minimise_in_ball([risk, *labelled_risks], centre, radius, held_out_risk)

    new_scores = replace(scores, arrays=model.views(by_view))
    after = report_on_scores(new_scores.subset(np.flatnonzero(held_out)), rng)
    if after.verdict == "unreliable":
        return keep_seed(Finding("adapted_not_estimable", "unreliable"), *after.reasons)
    # The held-out risks have the same rows and soft labels, so their difference has little noise.
    is_no_better = held_out_risk(model).value >= held_out_risk(seed).value
    if is_no_better or after.risk.value >= before.risk.value:
        figures = {"before": before.risk.value, "after": after.risk.value}
        return keep_seed(Finding("no_gain", "note", details=figures))

    warn_unless_reliable(before.verdict, before.reasons)
    reasons = before.reasons
    if not converged:
        reasons += (sentence(Finding("adapt_not_converged", "note")),)
    return Adaptation(model.theta, model.intercept, names, True, reasons, before, after)


def _held_out_risk(
    features: list[Features], labels: list[Array], held_out: Array, mass: Array
) -> LinearRisk:
    most_rows = max(LEAST_CHECKED, CHECKED_CELLS // sum(x.width for x in features))
    rows = np.flatnonzero(held_out)[thinned(int(held_out.sum()), most_rows)]
    copies = [Features(x.matrix[rows]) for x in features]
    shares = mass[rows] / mass[rows].sum()
    return LinearRisk.of(copies, [of_view[rows] for of_view in labels], shares)


def _labelled_risk(labelled: Any, seed: LinearModel, classes: Names) -> LinearRisk:
    if not isinstance(labelled, tuple | list) or len(labelled) != 2:
        raise InputError("labelled must be (features, y)")
    features = read_features(labelled[0], "labelled features")
    seed.check_fits(features)
    n_rows = len(features[0])
    one_hot = np.eye(len(classes))[read_labels(labelled[1], classes, n_rows, "labelled")]
    return LinearRisk.of(features, [one_hot] * len(features), np.full(n_rows, 1 / n_rows))
