"""Tests, without labels, that the classes explain all that the views have in common.

Under the assumption, any statistics of two views have at most k - 1 canonical correlations.
"""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import critical, inverse_root
from ..expansion import FULL_COVARIANCE_CLASSES
from ..votes import fit_votes

FALSE_ALARMS = 0.004  # for each of the two tests, over all pairs of views
PLAIN = 5  # the z from which dependence is no longer marginal
NEGLIGIBLE = 0.01  # a leftover correlation that is no alarm, however many rows show it


@dataclass(frozen=True)
class Dependence:
    strength: Array
    """(views, views): the correlation that is left once the classes are accounted for."""
    pairs: list[tuple[int, int]]
    """The pairs that are dependent, strongest first."""
    tested: bool = True
    marginal: bool = False
    """Whether the evidence only just counts, as a false alarm's does."""


class Signal(NamedTuple):
    """How many classes the views' agreement shows. A rare class lowers every pair's rank, and a
    weak view only its own pairs'."""

    rank: int
    weak: dict[int, tuple[int, ...]]
    """For each weak view, two classes that it confuses; none if it shows no class at all."""
    constant: list[int]
    counts: Array


def measure_signal(sharp: list[Array], posterior: Array) -> Signal:
    k, counts, pairs = len(posterior), posterior.sum(1), list(combinations(range(len(sharp)), 2))
    seen = {(u, v): signal_rank(sharp[u], sharp[v], k - 1) for u, v in pairs}
    plain = max(signal_rank(sharp[u], sharp[v], k - 1, margin=2) for u, v in pairs)
    ranks = [max(seen[pair] for pair in pairs if v in pair) for v in range(len(sharp))]
    best = int(np.argmax(ranks))

    def confused(v: int) -> tuple[int, ...]:
        blind = canonical(sharp[v], sharp[best])[2][ranks[v] : ranks[best]] @ sharp[best]
        contrast = np.linalg.svd(blind @ posterior.T / np.sqrt(counts))[2][0]
        return tuple(sorted([int(contrast.argmin()), int(contrast.argmax())]))

    weak = {v: confused(v) if r else () for v, r in enumerate(ranks) if r < max(plain, 1)}
    return Signal(ranks[best], weak, [v for v, x in enumerate(sharp) if not x.any()], counts)


def whitened(statistics: Array) -> Array:
    centred = statistics - statistics.mean(1, keepdims=True)
    covariance = centred @ centred.T / centred.shape[1]
    return inverse_root(covariance, 1e-4).astype(np.float32) @ centred


def canonical(a: Array, b: Array) -> tuple[Array, Array, Array]:
    return np.linalg.svd((a @ b.T).astype(np.float64) / a.shape[1])


def signal_rank(a: Array, b: Array, most: int, margin: float = 1.0) -> int:
    """How many canonical correlations of whitened statistics stand clear of the noise."""
    noise = (2 * np.sqrt(most - np.arange(most)) + 2) / np.sqrt(a.shape[1])
    return int(np.argmin(np.append(canonical(a, b)[1][:most] > margin * noise, False)))


def among_scores(statistics: list[Array], posterior: Array) -> Dependence:
    views = [whitened(x) for x in statistics]
    return _test_pairs(views, [_without_classes(x, posterior) for x in views], len(posterior) - 1)


def has_spare_statistics(statistics: Array, k: int) -> bool:
    """Votes do not, and no pair that includes them can then be tested."""
    white = whitened(statistics)
    return bool(np.vdot(white, white) / white.shape[1] > k - 0.5)


def with_votes(views: Dependence, statistics: list[Array], posterior: Array) -> Dependence:
    """Adds the last source, which is votes. If they are independent of the views, those say
    nothing more about them than their posterior does."""
    *others, votes = statistics
    slopes = np.linalg.lstsq(posterior.T.astype(np.float64), votes.T, rcond=1e-6)[0]
    residual, last = whitened((votes - slopes.T @ posterior).astype(np.float32)), len(others)
    strength, found = np.pad(views.strength, (0, 1)), list(views.pairs)
    for v, x in enumerate(others):
        z, strength[v, last] = _any_leftover(whitened(x), residual, 0)
        found += [(v, last)] if z > critical(FALSE_ALARMS / last) else []
    both = _result(np.maximum(strength, strength.T), found, views.tested)
    return replace(both, marginal=views.marginal and found == views.pairs)


def within_classes(statistics: list[Array], y: Array) -> Dependence:
    """With the labels known, any correlation that is left is dependence."""
    k = int(y.max()) + 1
    members = np.eye(k, dtype=np.float32)[y]
    if k > FULL_COVARIANCE_CLASSES:
        statistics = [x[:k] for x in statistics]
    views = [whitened(x - (x @ members / members.sum(0))[:, y]) for x in statistics]
    return _test_pairs(views, views, 0)


def _test_pairs(views: list[Array], residuals: list[Array], explained: int) -> Dependence:
    """Two tests: for any leftover correlation, and the sharper one for leftover correlation
    between like statistics, which is how shared noise shows."""
    n = views[0].shape[1]
    spare = [np.vdot(x, x) / n > explained + 0.5 for x in views]
    pairs = [(u, v) for u, v in combinations(range(len(views)), 2) if spare[u] and spare[v]]
    strength, general, like = np.zeros((len(views), len(views))), {}, {}
    for u, v in pairs:
        general[u, v], largest = _any_leftover(views[u], views[v], explained)
        products = np.einsum("dn,dn->n", residuals[u], residuals[v]).astype(np.float64)
        like[u, v] = products.mean() * np.sqrt(n) / (products.std() + 1e-12)
        strength[u, v] = strength[v, u] = min(1, max(largest, abs(products.mean()) / len(views[u])))
    limit = critical(FALSE_ALARMS / 4 / max(1, len(pairs)))
    together = sum(like.values()) / np.sqrt(max(1, len(pairs)))
    found = [
        pair
        for pair in pairs
        if general[pair] > critical(FALSE_ALARMS / len(pairs))
        or abs(like[pair]) > limit
        or (together > critical(FALSE_ALARMS / 2) and like[pair] > 1)
    ]
    plainest = max([together, *general.values(), *map(abs, like.values())])
    return replace(_result(strength, found, bool(pairs)), marginal=plainest < PLAIN)


def _result(strength: Array, found: list[tuple[int, int]], tested: bool) -> Dependence:
    large = [pair for pair in found if strength[pair] > NEGLIGIBLE]
    return Dependence(strength, sorted(large, key=lambda pair: -strength[pair]), tested)


def _without_classes(statistics: Array, posterior: Array) -> Array:
    """What is left of whitened statistics outside the span of their class means."""
    means = statistics @ posterior.T / np.sqrt(posterior.sum(1))
    span = np.linalg.svd(means, full_matrices=False)[0][:, : len(posterior) - 1]
    return statistics - span @ (span.T @ statistics)


def _any_leftover(a: Array, b: Array, explained: int) -> tuple[float, float]:
    """Bartlett's test, with its mean and variance measured because classes differ in spread.

    Returns its z and the largest leftover correlation, shrunk by the noise's share of them all.
    """
    left, values, right = canonical(a, b)
    a, b = left[:, explained:].T.astype(np.float32) @ a, right[explained:].astype(np.float32) @ b
    n, total = a.shape[1], float((values[explained:] ** 2).sum())
    noise = float(np.mean(np.einsum("dn,dn->n", a, a) * np.einsum("dn,dn->n", b, b))) + 1e-12
    a, b = a[:, :: 1 + n // 600], b[:, :: 1 + n // 600]
    kernel = ((a.T @ a) * (b.T @ b)) ** 2
    np.fill_diagonal(kernel, 0)
    freedom = min(len(a) * len(b), noise**2 / (float(kernel.mean()) + 1e-24))
    return _as_normal(n * total / noise, freedom), float(
        values[explained] * np.sqrt(max(0, 1 - noise / n / (total + 1e-300)))
    )


def _as_normal(ratio: float, freedom: float) -> float:
    """Wilson and Hilferty's z for a chi-square over its degrees of freedom."""
    variance = 2 / (9 * freedom)
    return float((np.cbrt(ratio) - 1 + variance) / np.sqrt(variance))


def among_votes(votes: Array, k: int) -> Dependence:
    """Votes have no spare statistics, so compare their tables with the fitted model's: each
    pair's or, with three voters, the full table, which two classes always fit exactly."""
    n, n_views = votes.shape
    strength = np.zeros((n_views, n_views))
    if n_views == 3 and k == 2:
        return Dependence(strength, [], tested=False)
    patterns, counts = np.unique(votes, axis=0, return_counts=True)
    model = fit_votes(patterns, k, counts)
    groups = list(combinations(range(n_views), 3 if n_views == 3 else 2))
    free_share = (k - 1) * (k - 2) / k**2 if n_views == 3 else ((k - 1) / k) ** 2
    found, tested = [], False
    for group in groups:
        table = n * model.shares[:, None]
        for v in group[:-1]:
            table = (table[:, :, None] * model.confusion[v][:, None]).reshape(k, -1)
        expected = (table.T @ model.confusion[group[-1]]).ravel()
        cells = np.ravel_multi_index(tuple(patterns[:, group].T), (k,) * len(group))
        seen, usable = np.bincount(cells, counts, len(expected)), expected >= 3
        misfit = ((seen - expected)[usable] ** 2 / expected[usable]).sum()
        freedom = max(1, free_share * usable.sum())
        # Three voters' fit absorbs most of one's copying another, so passing proves little.
        tested |= n_views > 3 and bool(usable.sum() > k)
        for u, v in combinations(group, 2):
            strength[u, v] = strength[v, u] = np.sqrt(max(0, misfit - freedom) / n / (k - 1))
            if _as_normal(misfit / freedom, freedom) > critical(FALSE_ALARMS / len(groups)):
                found.append((u, v))
    if found:  # the fit takes two copies for two good voters, and the misfit shows elsewhere
        pairs = combinations(range(n_views), 2)
        u, v = max(pairs, key=lambda pair: np.mean(votes[:, pair[0]] == votes[:, pair[1]]))
        strength[u, v] = strength[v, u] = strength.max()
        found = list(dict.fromkeys([(u, v), *found]))
    return _result(np.minimum(strength, 1), found, tested)


def shared_noise(statistics: list[Array], posterior: Array) -> Array:
    """(classes, rows): the relative change in density per unit of within-class correlation
    between every pair of views, to first order."""
    k, n = posterior.shape
    counts = posterior.sum(1)
    squares, total = np.zeros((2, k, n), np.float32)
    total_means = np.zeros((k, k), np.float32)

    def distances(x: Array, means: Array) -> Array:
        return (x * x).sum(0) - 2 * means.T @ x + (means * means).sum(0)[:, None]

    for each in statistics:
        x = each[:k] - each[:k].mean(0)
        means = x @ posterior.T / counts
        whitener = inverse_root((x @ x.T - (means * counts) @ means.T) / n, 1e-4).astype(np.float32)
        x, means = whitener @ x, whitener @ means
        squares, total, total_means = squares + distances(x, means), total + x, total_means + means
    change = (distances(total, total_means) - squares) / 2
    return change - ((posterior * change).sum(1) / counts)[:, None]
