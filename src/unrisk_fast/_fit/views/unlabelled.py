"""The three-view fit from rows alone, with the measurements that may speak against it."""

import math
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import thinned
from ..._data.rows import Rows
from ...kernels._lazy import (
    Lazy,
    added,
    effective_rows,
    inner,
    kept,
    mean,
    mean_and_variance,
    on_rows,
    outer,
    stored,
    sweep,
)
from . import naming
from .canonical import Agreement, Signal
from .dependence import Dependence, Pair, among_scores, with_difficulty
from .expansion import MAX_DENSE_CLASSES, Expansion
from .fitting import Refiner, fit_shared
from .mixture import Mixture, Posterior
from .restarts import DEAD, best_for_votes, fit_rare, revived
from .unreadable import WithUnreadable, readable, shared_difficulty
from .voter_dependence import among_votes, has_spare_statistics, with_model_votes

# This share of the rows is held out, to judge the freer families of mixtures.
HELD_OUT = 0.2
# At most so many values of the statistics stay in memory. More are computed again when needed.
HELD_STATISTICS = 1 << 24
# Two views are copies if their statistics, which are of about unit size, never differ by this much.
SAME_STATISTICS = 0.01
# Copies are sought on so many rows in turn, because the first few tell most views apart.
COPY_ROWS = (200, 5000)
# Rounding a model's logged scores may change this share of their variance, or of their votes.
ROUNDED = 1e-3
# So many rows show whether a model is a function of the views.
FOLLOWING_ROWS = 10_000


@dataclass(frozen=True)
class Diagnostics:
    """Views and classes are given by their positions."""

    copies: list[Pair]
    unanimous: bool
    """Whether all the views are copies, with one value for each class."""
    only_class: int | None
    dependence: Dependence
    signal: Signal | None
    converged: bool
    unsure: Array
    """The classes that the scores do not match to a component."""
    renaming: Array
    """For each class, the class that the model takes it for, as the labels show."""


class Unlabelled(NamedTuple):
    predict: Posterior
    statistics: list[Lazy]
    """The posterior's statistics on the fitted rows."""
    diagnostics: Diagnostics
    unreadable: WithUnreadable | None
    """The fit with unreadable rows, if those explain all the dependence that was found."""


def fit_unlabelled(
    rows: Rows, rng: np.random.Generator, labelled: Rows | None = None
) -> Unlabelled:
    """Fits the mixture, tests it and names its components. ``labelled`` rows only help to name."""
    k = rows.width
    n_views = rows.n_views
    n_sources = len(rows.schema.sources)
    expansions = Expansion.of_sources(rows)
    statistics = kept(*(expand(scores) for expand, scores in zip(expansions, rows.sources)))
    # A row's repeats, or its group, are held out with it. A test would take them for dependence.
    held_out = (rng.random(len(rows)) < HELD_OUT)[rows.units]
    is_original = rows.are_independent
    distinct = statistics if is_original.all() else on_rows(is_original, *statistics)

    agreement = None
    if k <= MAX_DENSE_CLASSES:
        agreement = Agreement([x[:k] + x[k : 2 * k] for x in distinct[:n_views]])
    start = None
    only_class = None
    if agreement and not agreement.rank():
        start, only_class = _rare_or_only_class(rows, distinct[:n_views])
    if only_class is None:
        views = readable(statistics[:n_views], expansions[:n_views])
        mixture = _refined(start or fit_shared(views, k), views, held_out)
        mixture = best_for_votes(mixture, rows, views)
    else:
        mixture = Mixture.of_one_class(n_views, k, only_class)
        agreement = None

    dependence = Dependence(np.zeros((n_sources, n_sources)), [])
    if agreement:
        dependence, model_is_independent = _test(rows, is_original, distinct, mixture)
        if model_is_independent:  # The judged model then serves as one more view.
            shares = None if agreement.rank() else mixture.shares
            mixture = _refined(fit_shared(statistics, k, shares), statistics, held_out)
    posterior = Posterior(expansions[: mixture.n_views], mixture)

    order, unsure = _order_by_scores(mixture.posterior(statistics), statistics[:n_views])
    renaming = np.arange(k)
    if labelled is not None:
        renaming = naming.by_labels(posterior(labelled).values()[order], labelled.labels)
    unreadable = None
    if mixture.n_views == n_sources:
        unreadable = _unreadable(posterior, distinct, dependence)
    if unreadable:
        unreadable = replace(unreadable, order=order[renaming])
        dependence = replace(dependence, pairs=[], modelled=True)
    posterior = posterior.reordered(order[renaming])

    copies, unanimous = _copies(statistics[:n_views], k)
    diagnostics = Diagnostics(
        copies=copies,
        unanimous=unanimous,
        only_class=only_class,
        dependence=dependence,
        signal=_signal(agreement, posterior.mixture, distinct) if agreement else None,
        converged=mixture.converged,
        unsure=unsure,
        renaming=renaming,
    )
    if len(rows) * len(statistics[0]) * mixture.n_views >= HELD_STATISTICS:
        statistics = posterior.statistics(rows)
    return Unlabelled(posterior, statistics[: mixture.n_views], diagnostics, unreadable)


def _rare_or_only_class(rows: Rows, statistics: list[Lazy]) -> tuple[Mixture | None, int | None]:
    """This is for views whose correlations show no class. It returns a fit that finds a rare class
    or, failing that, the one class that all the rows seem to have."""
    only_class = naming.only_class(rows)
    if rows.width == 2:
        common = [0, 1]
    elif only_class is not None:
        common = [only_class]
    else:
        return None, None
    mixture = fit_rare(statistics, rows.width, common)
    return (mixture, None) if mixture else (None, only_class)


def _refined(shared: Mixture, statistics: list[Lazy], held_out: Array) -> Mixture:
    refiner = Refiner(statistics, held_out, shared.n_classes)
    return revived(refiner(shared), refiner)


def _test(
    rows: Rows, is_original: Array, statistics: list[Lazy], mixture: Mixture
) -> tuple[Dependence, bool]:
    """Returns the dependence among the sources, and whether a judged model passed the tests.

    ``statistics`` are those of every source, on the rows that ``is_original`` marks.
    """
    k = rows.width
    (posterior,) = kept(mixture.posterior(statistics))
    tests_model = bool(rows.schema.model_kind) and not _model_follows_views(rows)
    if not tests_model:
        statistics = statistics[: rows.n_views]
    model_is_votes = tests_model and not has_spare_statistics(statistics[-1], k)
    scored = statistics[:-1] if model_is_votes else statistics

    dependence = among_scores(scored, posterior, k)
    if dependence.tested:
        z, correlation = shared_difficulty(mixture, statistics)
        dependence = with_difficulty(dependence, z, correlation, rows.n_views)
    else:
        votes = rows.scores[is_original, : len(scored)].argmax(2)
        dependence = among_votes(votes, k, rows.mass[is_original])
    if model_is_votes:
        dependence = with_model_votes(dependence, statistics, posterior)
    return dependence, tests_model and not dependence.pairs


def _model_follows_views(rows: Rows) -> bool:
    """Whether the judged model is a plain function of the views. It then knows nothing that their
    posterior does not, so it needs no test."""
    scores = rows.scores[thinned(len(rows), FOLLOWING_ROWS)].astype(np.float64)
    if rows.schema.model_kind == "votes":
        views = scores[:, :-1]
        candidates = np.c_[views.argmax(2), views.sum(1).argmax(1)]
        disagreements = (candidates != scores[:, -1].argmax(1)[:, None]).mean(0)
        return bool(disagreements.min() < 2 * ROUNDED)
    scores -= scores.mean(0)
    views = scores[:, :-1].reshape(len(scores), -1)
    model = scores[:, -1]
    residual = model - views @ np.linalg.lstsq(views, model, rcond=None)[0]
    return bool((residual**2).sum() <= ROUNDED * (model**2).sum())


def _order_by_scores(posterior: Lazy, statistics: list[Lazy]) -> tuple[Array, Array]:
    """Measures what `naming.by_scores` needs, on the sum of the views' linear statistics."""
    scores = added([x[: len(posterior)] for x in statistics])
    shares, centre, products, squares = sweep(
        mean(posterior), mean(scores), outer(posterior, scores), inner(scores, scores)
    )
    covariance = products - np.outer(shares, centre)
    spread = np.sqrt(max(0, np.mean(squares - centre**2)))
    return naming.by_scores(covariance, shares, shares * effective_rows(posterior), spread)


def _unreadable(
    posterior: Posterior, statistics: list[Lazy], dependence: Dependence
) -> WithUnreadable | None:
    """Returns a fit with a component of unreadable rows, if that explains all the dependence.

    With two classes it is only tried for blank rows. Shared noise looks just the same there, and
    this fit would take it too lightly.
    """
    k = posterior.mixture.n_classes
    has_blanks = all(expansion.has_blanks for expansion in posterior.expansions)
    difficulty_is_plainest = dependence.difficulty > max(0, dependence.shared_noise)
    if not dependence.pairs or not (has_blanks or (k > 2 and difficulty_is_plainest)):
        return None
    fitted = WithUnreadable.fitted(posterior, statistics)
    if fitted is None:
        return None
    unreadable, components = fitted
    remaining = among_scores(statistics, kept(components)[0], k)
    return unreadable if remaining.tested and not remaining.pairs else None


def _signal(agreement: Agreement, mixture: Mixture, statistics: list[Lazy]) -> Signal:
    """A rare class that the scores' correlations miss may show in the views' marginals, because
    those stretch the tails in which it lies."""
    k = mixture.n_classes
    if agreement.rank() < k - 1 and mixture.shares.min() < DEAD / k:
        logits = mixture.logits(statistics)
        marginals = [mixture.given(logits, [v]) for v in range(len(agreement.views))]
        spreads = np.sqrt(mean_and_variance(added(marginals))[1]) + 1e-9
        of_marginals = Agreement([marginal / spreads for marginal in marginals])
        agreement = max(agreement, of_marginals, key=Agreement.rank)
    return agreement.signal(mixture.posterior(statistics))


def _copies(statistics: list[Lazy], k: int) -> tuple[list[Pair], bool]:
    """Returns the pairs of views that are copies, and whether the views are unanimous votes."""
    copies = list(combinations(range(len(statistics)), 2))
    for n_rows in COPY_ROWS:
        sample = on_rows(thinned(statistics[0].n_rows, n_rows), *statistics)
        linear = sweep(*(stored(x[:k]) for x in sample))
        copies = [
            (u, v) for u, v in copies if np.abs(linear[u] - linear[v]).max() < SAME_STATISTICS
        ]
        if not copies:
            return [], False
    # Two constant views are alike too, but that has a finding of its own.
    copies = [(u, v) for u, v in copies if np.ptp(linear[u], axis=1).any()]
    are_all_alike = len(copies) == math.comb(len(statistics), 2)
    return copies, are_all_alike and np.unique(linear[0], axis=1).shape[1] <= k
