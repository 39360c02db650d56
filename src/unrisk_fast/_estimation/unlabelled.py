"""The three-view fit from rows alone, with everything that speaks against it."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from .._arrays import Array
from .._scores.rows import Rows
from . import naming, verdict
from .dependence import (
    Dependence,
    among_scores,
    among_votes,
    has_spare_features,
    signal_rank,
    whitened,
    with_votes,
)
from .features import MAX_DENSE_CLASSES, Expansion
from .fitting import CONFUSIONS, fit_mixture
from .mixture import Mixture, one_class
from .three_view import Posterior, ThreeView
from .verdict import Finding


@dataclass(frozen=True)
class Fit:
    evidence: ThreeView
    features: list[Array]
    dependence: Dependence
    findings: list[Finding]


def fit_unlabelled(
    rows: Rows, rng: np.random.Generator, labelled: tuple[Rows, Array] | None = None
) -> Fit:
    """``labelled`` rows only settle which class is which."""
    schema, k, n_views = rows.schema, len(rows.schema.classes), rows.n_views
    expansions = [Expansion.fitted(rows.source(v)) for v in range(len(schema.sources))]
    features = [expand(rows.source(v)) for v, expand in enumerate(expansions)]
    held_out = (rng.random(len(rows)) < 0.2)[rows.originals]
    findings = list(verdict.about_copies(rows, features))
    if k > MAX_DENSE_CLASSES:
        mixture, dependence, more = _fit_many(rows, features[:n_views], held_out)
    else:
        mixture, dependence, more = _fit_and_test(rows, features, held_out)
    findings += more
    if not mixture.converged:
        text = "The solver did not converge, which weak views cause. Add rows or a stronger view."
        findings.append(Finding("approximate", text))

    used = len(mixture.weights)
    predict, features = Posterior(expansions[:used], mixture), features[:used]
    scores = np.sum([x[:k] for x in features[:n_views]], axis=0)
    scores -= scores.mean(1, keepdims=True)
    order, more = naming.by_scores(mixture.posterior(features), scores, schema.classes)
    predict = predict.reordered(order)
    if labelled is not None:
        order, swaps = naming.by_labels(predict(labelled[0]), labelled[1], schema.classes)
        predict, more = predict.reordered(order), more + swaps
    evidence = ThreeView(rows, predict, features)
    findings = [*verdict.about_rows(rows, evidence.size), *findings, *more]
    return Fit(evidence, features, dependence, findings)


def _fit_many(
    rows: Rows, features: list[Array], held_out: Array
) -> tuple[Mixture, Dependence, list[Finding]]:
    k, width = len(rows.schema.classes), len(rows.schema.sources)
    text = (
        f"With {k} classes the full moments are mostly noise. The estimate assumes independent "
        f"views in which each class resembles at most {CONFUSIONS} others; neither is tested, "
        "and the intervals leave that error out. Pass labels= for an interval that holds."
    )
    untested = Dependence(np.zeros((width, width)), [], tested=False)
    return fit_mixture(features, k, held_out), untested, [Finding("approximate", text)]


def _fit_and_test(
    rows: Rows, features: list[Array], held_out: Array
) -> tuple[Mixture, Dependence, list[Finding]]:
    k, n_views = len(rows.schema.classes), rows.n_views
    distinct = rows.originals == np.arange(len(rows))  # a repeated row would look like dependence
    tested = features if distinct.all() else [np.compress(distinct, x, 1) for x in features]
    sharp = [whitened(x[:k] + x[k : 2 * k]) for x in tested[:n_views]]
    related = any(signal_rank(a, b, k - 1) for a, b in combinations(sharp, 2))
    if not related and (present := naming.only_class(rows)) is not None:
        nothing = Dependence(np.zeros((len(features),) * 2), [])
        mixture = one_class(features[:n_views], k, present)
        return mixture, nothing, [verdict.about_one_class(rows, present)]

    mixture = fit_mixture(features[:n_views], k, held_out)
    posterior = np.compress(distinct, mixture.posterior(features[:n_views]), 1)
    if rows.schema.model_kind and _model_follows_views(rows):
        tested = tested[:n_views]
    model_votes = len(tested) > n_views and not has_spare_features(tested[-1], k)
    scored = tested[: len(tested) - model_votes]
    dependence = among_scores(scored, posterior)
    if not dependence.tested:
        dependence = among_votes(rows.scores[distinct, : len(scored)].argmax(2), k)
    if model_votes:
        dependence = with_votes(dependence, tested, posterior)
    if len(tested) > n_views and not dependence.pairs:  # the model is one more witness
        mixture = fit_mixture(features, k, held_out)
    signal = verdict.about_signal(rows, sharp, posterior)
    return mixture, dependence, [*verdict.about_dependence(rows, dependence), *signal]


def _model_follows_views(rows: Rows) -> bool:
    """A model that is a function of the views knows nothing that their posterior does not."""
    scores = rows.scores[:: 1 + len(rows) // 10_000].astype(np.float64)
    if rows.schema.model_kind == "votes":
        candidates = np.c_[scores[:, :-1].argmax(2), scores[:, :-1].sum(1).argmax(1)]
        return bool((candidates == scores[:, -1].argmax(1)[:, None]).mean(0).max() > 0.998)
    scores -= scores.mean(0)
    views, model = scores[:, :-1].reshape(len(scores), -1), scores[:, -1]
    residual = model - views @ np.linalg.lstsq(views, model, rcond=None)[0]
    return bool((residual**2).sum() <= 1e-3 * (model**2).sum())
