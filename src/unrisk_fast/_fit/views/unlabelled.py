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
from . import dependence as tests
from . import naming
from .canonical import Agreement, Signal
from .dependence import Dependence
from .expansion import MAX_DENSE_CLASSES, Expansion
from .fitting import Freer, fit_shared
from .mixture import Mixture, Posterior, one_class
from .restarts import DEAD, best_for_votes, fit_rare, revived
from .unreadable import WithUnreadable, readable, shared_difficulty

HELD_OUT = 0.2  # of the rows, on which the freest family of mixtures is stopped
HELD_STATISTICS = 1 << 24  # values; more are freed, and made again for the rows that need them
SAME_STATISTICS = 0.01  # two views whose statistics, of about unit size, never differ more
ROUNDED = 1e-3  # the share of a model's variance, or votes, that rounding in its log may change


@dataclass(frozen=True)
class Diagnostics:
    """Views and classes are positions."""

    copies: list[tuple[int, int]]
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
    """Of the fitted rows."""
    diagnostics: Diagnostics
    unreadable: WithUnreadable | None
    """If such rows explain all the dependence that was found."""


def fit_unlabelled(
    rows: Rows, rng: np.random.Generator, labelled: Rows | None = None
) -> Unlabelled:
    """``labelled`` rows only settle which class is which."""
    k, n_views, width = rows.width, rows.n_views, len(rows.schema.sources)
    expansions = Expansion.of_sources(rows)
    statistics = kept(*(expand(scores) for expand, scores in zip(expansions, rows.sources)))
    held_out = (rng.random(len(rows)) < HELD_OUT)[rows.originals]
    distinct = rows.originals == np.arange(len(rows))  # a repeated row would look like dependence
    tested = statistics if distinct.all() else on_rows(distinct, *statistics)
    dependence, only, agreement = Dependence(np.zeros((width, width)), []), None, None
    mixture, views = None, readable(statistics[:n_views], expansions[:n_views])
    if k <= MAX_DENSE_CLASSES:
        agreement = Agreement([x[:k] + x[k : 2 * k] for x in tested[:n_views]])
    if agreement and not agreement.rank():
        only = naming.only_class(rows)
        mixture = fit_rare(
            tested[:n_views], k, range(2) if k == 2 else [] if only is None else [only]
        )
        only = None if mixture else only
    if only is not None:
        mixture, agreement = one_class(n_views, k, only), None
    else:
        mixture = _completed(mixture or fit_shared(views, k), views, held_out)
        mixture = best_for_votes(mixture, rows, views)
    if agreement:
        dependence, independent_model = _test(rows, distinct, tested, mixture)
        if independent_model:  # it is one more witness
            start = None if agreement.rank() else np.exp(mixture.log_shares)
            mixture = _completed(fit_shared(statistics, k, start), statistics, held_out)

    used = len(mixture.weights)
    predict, posterior = Posterior(expansions[:used], mixture), mixture.posterior(statistics)
    scores = added([x[:k] for x in statistics[:n_views]])
    shares, centre, products, squares = sweep(
        mean(posterior), mean(scores), outer(posterior, scores), inner(scores, scores)
    )
    spread = np.sqrt(max(0, np.mean(squares - centre**2)))
    order, unsure = naming.by_scores(
        products - np.outer(shares, centre), shares, shares * effective_rows(posterior), spread
    )
    renaming = np.arange(k)
    if labelled is not None:
        renaming = naming.by_labels(predict(labelled).values()[order], labelled.labels)
    unreadable = _unreadable(predict, tested[:used], dependence) if used == width else None
    if unreadable:
        unreadable = replace(unreadable, order=order[renaming])
        dependence = replace(dependence, pairs=[], modelled=True)
    predict = predict.reordered(order[renaming])
    signal = _signal(agreement, predict.mixture, tested) if agreement else None
    found = *_copies(statistics[:n_views], k), only, dependence, signal, mixture.converged
    small = len(rows) * len(statistics[0]) * used < HELD_STATISTICS
    statistics = statistics if small else predict.statistics(rows)
    return Unlabelled(predict, statistics[:used], Diagnostics(*found, unsure, renaming), unreadable)


def _completed(shared: Mixture, statistics: list[Lazy], held_out: Array) -> Mixture:
    freer = Freer(statistics, held_out, len(shared.columns))
    return revived(freer(shared), freer)


def _signal(agreement: Agreement, mixture: Mixture, statistics: list[Lazy]) -> Signal:
    """A rare class shows in the views' own posteriors, which stretch the tails that it lies in."""
    k, logits = len(mixture.columns), mixture.logits(statistics)
    if agreement.rank() < k - 1 and np.exp(mixture.log_shares.min()) < DEAD / k:
        own = [mixture.given(logits, [v]) for v in range(len(agreement.views))]
        spreads = np.sqrt(mean_and_variance(added(own))[1]) + 1e-9
        agreement = max(agreement, Agreement([x / spreads for x in own]), key=Agreement.rank)
    return agreement.signal(mixture.posterior(statistics))


def _test(
    rows: Rows, distinct: Array, statistics: list[Lazy], mixture: Mixture
) -> tuple[Dependence, bool]:
    """The dependence among the sources, and whether a model among them passed."""
    k, n_views, (posterior,) = rows.width, rows.n_views, kept(mixture.posterior(statistics))
    if rows.schema.model_kind and _model_follows_views(rows):
        statistics = statistics[:n_views]
    model_votes = len(statistics) > n_views and not tests.has_spare_statistics(statistics[-1], k)
    scored = statistics[: len(statistics) - model_votes]
    dependence = tests.among_scores(scored, posterior, k)
    if dependence.tested:
        dependence = tests.with_difficulty(
            dependence, *shared_difficulty(mixture, statistics), n_views
        )
    else:
        dependence = tests.among_votes(
            rows.scores[distinct, : len(scored)].argmax(2), k, rows.mass[distinct]
        )
        dependence = replace(dependence, hidden=tests.MOST_HIDDEN)
    if model_votes:
        dependence = tests.with_votes(dependence, statistics, posterior)
    return dependence, len(statistics) > n_views and not dependence.pairs


def _unreadable(
    predict: Posterior, statistics: list[Lazy], dependence: Dependence
) -> WithUnreadable | None:
    """With two classes, shared noise looks just the same, and it would be taken too lightly."""
    k, blanks = len(predict.mixture.columns), all(x.has_blanks for x in predict.expansions)
    likely = blanks or (k > 2 and dependence.difficulty > max(0, dependence.shared_noise))
    if not (dependence.pairs and likely and (found := WithUnreadable.fitted(predict, statistics))):
        return None
    left = tests.among_scores(statistics, kept(found[1])[0], k)
    return found[0] if left.tested and not left.pairs else None


def _copies(statistics: list[Lazy], k: int) -> tuple[list[tuple[int, int]], bool]:
    copies = list(combinations(range(len(statistics)), 2))
    for count in 200, 5000:  # a few rows tell most views apart
        some = on_rows(thinned(statistics[0].n_rows, count), *statistics)
        heads = sweep(*(stored(x[:k]) for x in some))
        copies = [(u, v) for u, v in copies if np.abs(heads[u] - heads[v]).max() < SAME_STATISTICS]
        if not copies:
            return [], False
    copies = [(u, v) for u, v in copies if np.ptp(heads[u], axis=1).any()]
    all_alike = len(copies) == math.comb(len(heads), 2)
    return copies, all_alike and len(np.unique(heads[0], axis=1).T) <= k


def _model_follows_views(rows: Rows) -> bool:
    """A model that is a function of the views knows nothing that their posterior does not."""
    scores = rows.scores[thinned(len(rows), 10_000)].astype(np.float64)
    if rows.schema.model_kind == "votes":
        candidates = np.c_[scores[:, :-1].argmax(2), scores[:, :-1].sum(1).argmax(1)]
        return bool((candidates != scores[:, -1].argmax(1)[:, None]).mean(0).min() < 2 * ROUNDED)
    scores -= scores.mean(0)
    views, model = scores[:, :-1].reshape(len(scores), -1), scores[:, -1]
    residual = model - views @ np.linalg.lstsq(views, model, rcond=None)[0]
    return bool((residual**2).sum() <= ROUNDED * (model**2).sum())
