"""Tests of independence for votes, whose statistics the classes use up."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import critical, effective_count
from ...kernels._lazy import Lazy, outer, sweep
from ..votes import VoteModel, fit_votes
from .canonical import correlations, whitened
from .dependence import FALSE_ALARMS, MOST_HIDDEN, Dependence, Pair
from .leftover import any_leftover, chi_square_z

# Pearson's chi-square only holds for the cells of a table that expect at least so many votes.
LEAST_EXPECTED = 3


def has_spare_statistics(statistics: Lazy, k: int) -> bool:
    """Votes have none, so the tests of scores cannot judge a pair that includes them."""
    return whitened([statistics])[0].rank >= k


def with_model_votes(of_views: Dependence, statistics: list[Lazy], posterior: Lazy) -> Dependence:
    """Adds tests of the last source, which is a model's votes. If those are independent of the
    views, then no view predicts what is left of them after a regression on the posterior."""
    *views, votes = statistics
    model = len(views)
    gram, sums = sweep(outer(posterior.widened(), posterior), outer(votes, posterior))
    predicted = sums @ np.linalg.pinv(gram, 1e-12) @ posterior
    *whitened_views, residual = whitened([*views, votes - predicted])

    strength = np.pad(of_views.strength, (0, 1))
    significant = list(of_views.pairs)
    for v, view in enumerate(whitened_views):
        leftover = any_leftover((view, residual), correlations(view, residual), n_explained=0)
        strength[v, model] = strength[model, v] = leftover.correlation
        if leftover.z > critical(FALSE_ALARMS / len(views)):
            significant.append((v, model))
    dependence = Dependence.of(strength, significant, of_views.tested)
    return replace(dependence, marginal=of_views.marginal and significant == of_views.pairs)


def among_votes(votes: Array, k: int, weights: Array) -> Dependence:
    """Compares the votes' tables with those of Dawid and Skene's fit, by Pearson's chi-square.

    It takes each pair's table or, with three voters, the full one. Three voters' table for two
    classes is always fitted exactly, so that cannot be tested.
    """
    n_voters = votes.shape[1]
    strength = np.zeros((n_voters, n_voters))
    if n_voters == 3 and k == 2:
        return Dependence(strength, [], tested=False, hidden=MOST_HIDDEN)
    n_rows = effective_count(weights)
    patterns, codes = np.unique(votes, axis=0, return_inverse=True)
    counts = np.bincount(codes.ravel(), weights * n_rows / weights.sum())
    model = fit_votes(patterns, k, counts)
    groups = list(combinations(range(n_voters), 3 if n_voters == 3 else 2))
    # This is the share of a table's cells that the fit leaves as degrees of freedom.
    free_share = (k - 1) * (k - 2) / k**2 if n_voters == 3 else ((k - 1) / k) ** 2

    significant: list[Pair] = []
    tested = False
    for group in groups:
        expected = _expected_table(model, group, n_rows)
        cells = np.ravel_multi_index(tuple(patterns[:, group].T), (k,) * len(group))
        seen = np.bincount(cells, counts, len(expected))
        usable = expected >= LEAST_EXPECTED
        chi_square = ((seen - expected)[usable] ** 2 / expected[usable]).sum()
        freedom = max(1, free_share * usable.sum())
        for u, v in combinations(group, 2):
            strength[u, v] = np.sqrt(max(0, chi_square - freedom) / n_rows / (k - 1))
            strength[v, u] = strength[u, v]
        if chi_square_z(chi_square / freedom, freedom) > critical(FALSE_ALARMS / len(groups)):
            significant += combinations(group, 2)
        # Three voters' fit absorbs most of one's copying another, so their passing proves little.
        if n_voters > 3 and usable.sum() > k:
            tested = True

    if significant:
        # The fit takes two copies for two good voters, so the misfit shows in other pairs.
        u, v = _most_alike(votes)
        strength[u, v] = strength[v, u] = strength.max()
        significant = list(dict.fromkeys([(u, v), *significant]))
    dependence = Dependence.of(np.minimum(strength, 1), significant, tested)
    return replace(dependence, hidden=MOST_HIDDEN)


def _expected_table(model: VoteModel, voters: tuple[int, ...], n_rows: float) -> Array:
    """Returns the flattened counts that the model expects of each combination of their votes."""
    k = len(model.shares)
    by_class = n_rows * model.shares[:, None]
    for v in voters[:-1]:
        by_class = (by_class[:, :, None] * model.confusion[v][:, None]).reshape(k, -1)
    return (by_class.T @ model.confusion[voters[-1]]).ravel()


def _most_alike(votes: Array) -> Pair:
    pairs = combinations(range(votes.shape[1]), 2)
    return max(pairs, key=lambda pair: np.mean(votes[:, pair[0]] == votes[:, pair[1]]))
