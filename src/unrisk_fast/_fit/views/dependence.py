"""Tests, without labels, that the classes explain all that the views have in common.

Under the assumption, any statistics of two views have at most k - 1 canonical correlations.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import critical, effective_count, inverse_root, thinned
from ...kernels._lazy import (
    Lazy,
    added,
    effective_rows,
    inner,
    kept,
    lazy,
    mean,
    on_rows,
    outer,
    stack,
    stored,
    sweep,
)
from ..votes import fit_votes
from .canonical import COLLINEAR, White, correlations, on_fewer_rows, whitened
from .expansion import FULL_COVARIANCE_CLASSES

FALSE_ALARMS = 0.004  # for each of the three tests, over all pairs of views
PLAIN = 5  # the z from which dependence is no longer marginal
PLAIN_DIFFICULTY = 3.3  # is lower, as that is one test, and what it finds biases far more
NEGLIGIBLE = 0.01  # a leftover correlation that is no alarm, however many rows show it
LEAST_HIDDEN = 0.02  # is quoted however many rows there are: not all dependence is shared noise
MOST_HIDDEN = 0.35  # where the tests have next to no power, as on votes, whose fit absorbs it
MOST_FOUND = 0.6  # keeps r / (1 - r)^2 finite for copies; the intervals are all but useless by then
FOUND_Z = 4.5  # a dependence that moves the test of like statistics so far is found 9 times in 10
AMPLE_ROWS = 4 * 10**5  # times the classes: even weak views then show the least hidden correlation
POWER_CELLS = 8000  # rows times classes measure that power to about a tenth
ABSORBED = 1.8  # shared noise is about this many times the leftover, as the classes absorb the rest
KERNEL_ROWS = 600  # their pairs give a test's degrees of freedom to a few per cent
SPREAD_WORK, SPREAD_ROWS = 4 * 10**6, 4000  # products spent on a test's spread; and the least rows
ROUGH_Z = 2  # under this, a rough z is far enough from any alarm
LEAST_EXPECTED = 3  # votes in a cell of a table, for Pearson's chi-square to hold


@dataclass(frozen=True)
class Dependence:
    strength: Array
    """(views, views): the correlation that is left once the classes are accounted for."""
    pairs: list[tuple[int, int]]
    """The pairs that are dependent, strongest first."""
    tested: bool = True
    marginal: bool = False
    """Whether the evidence only just counts, as a false alarm's does."""
    hidden: float = LEAST_HIDDEN
    """The correlation between all the views that these tests could well have missed."""
    shared_noise: float = 0.0
    """The z of the test of like statistics."""
    difficulty: float = 0.0
    """The z of the test that the views are unsure on the same rows, if it found that they are."""
    modelled: bool = False
    """Whether a component of unreadable rows explains all that was found."""

    @property
    def hidden_reach(self) -> float:
        """The bias from the hidden correlation, in units of its first-order slope."""
        return self.hidden / (1 - self.hidden)

    @property
    def reach(self) -> float:
        """The bias from the dependence that was found, in units of its first-order slope. With
        Gaussian noise of correlation r it grows as r / (1 - r)^2. A marginal finding is as
        likely a false alarm, and counts half."""
        r = min(MOST_FOUND, ABSORBED * self.strength.max() + self.hidden / 2) if self.pairs else 0
        return float(r / (1 - r) ** 2 / (1 + self.marginal))


def among_scores(statistics: list[Lazy], posterior: Lazy, k: int) -> Dependence:
    """``posterior`` is over the k classes, and any other components."""
    if k > FULL_COVARIANCE_CLASSES:  # the third block then nearly repeats the first
        statistics = [x[: 2 * k] for x in statistics]
    views, explained = whitened(statistics), len(posterior) - 1
    shares, *sums = sweep(mean(posterior), *(outer(x, posterior) for x in statistics))
    sums = [total - x.centre[:, None] * shares for x, total in zip(views, sums)]
    means = [x.whitener @ total / np.sqrt(shares) for x, total in zip(views, sums)]
    spans = [np.linalg.svd(each, full_matrices=False)[0][:, :explained] for each in means]
    unexplained = [np.eye(len(span)) - span @ span.T for span in spans]
    found = _test_pairs(views, unexplained, explained)
    if not found.tested or len(posterior) > k or k * effective_rows(posterior.sum()) > AMPLE_ROWS:
        return found
    return replace(found, hidden=_hidden(views, unexplained, posterior))


def _hidden(views: list[White], unexplained: list[Array], posterior: Lazy) -> float:
    """With t the terms of the test of like statistics, and s the change in density from a unit of
    correlation, that correlation moves the test's z by mean(t s) / the standard error of t."""
    centred, n = [x.centred for x in views], posterior.n_rows
    q, *few = kept(
        *on_rows(thinned(n, max(1000, POWER_CELLS // len(posterior))), posterior, *centred)
    )
    change, terms = (q * shared_noise(few, q)).sum(), []
    for u, v in combinations(range(len(views)), 2):
        form = views[u].whitener @ unexplained[u] @ unexplained[v] @ views[v].whitener
        terms.append((few[u] * (form @ few[v])).sum())
    t = added(terms)
    drift, variance = np.ravel(sweep(inner(t, change), inner(t, t.by_weight())))
    hidden = FOUND_Z * np.sqrt(variance / n) / max(drift, 1e-300)
    return round(float(np.clip(hidden, LEAST_HIDDEN, MOST_HIDDEN)), 3)


def with_difficulty(found: Dependence, z: float, correlation: float, n_views: int) -> Dependence:
    """Adds the test that the views are unsure on the same rows, which implicates every pair."""
    if z < critical(FALSE_ALARMS) or correlation < NEGLIGIBLE / 2:
        return found
    pairs = list(dict.fromkeys([*found.pairs, *combinations(range(n_views), 2)]))
    strength = found.strength.copy()
    strength[:n_views, :n_views] = np.maximum(strength[:n_views, :n_views], correlation)
    np.fill_diagonal(strength, 0)
    marginal = z < PLAIN_DIFFICULTY and (found.marginal or not found.pairs)
    return replace(found, strength=strength, pairs=pairs, marginal=marginal, difficulty=z)


def has_spare_statistics(statistics: Lazy, k: int) -> bool:
    """Votes do not, and no pair that includes them can then be tested."""
    return whitened([statistics])[0].rank >= k


def with_votes(views: Dependence, statistics: list[Lazy], posterior: Lazy) -> Dependence:
    """Adds the last source, which is votes. If they are independent of the views, those say
    nothing more about them than their posterior does."""
    *others, votes = statistics
    gram, sums = sweep(outer(posterior.widened(), posterior), outer(votes, posterior))
    *white, residual = whitened([*others, votes - sums @ np.linalg.pinv(gram, 1e-12) @ posterior])
    strength, found, last = np.pad(views.strength, (0, 1)), list(views.pairs), len(others)
    for v, x in enumerate(white):
        z, strength[v, last] = _any_leftover(
            (x, residual), (x, residual), correlations(x, residual), 0
        )
        found += [(v, last)] if z > critical(FALSE_ALARMS / last) else []
    both = _result(np.maximum(strength, strength.T), found, views.tested)
    return replace(both, marginal=views.marginal and found == views.pairs)


def within_classes(statistics: list[Lazy], members: Lazy) -> Dependence:
    """With the labels known, any correlation that is left is dependence."""
    if len(members) > FULL_COVARIANCE_CLASSES:
        statistics = [x[: len(members)] for x in statistics]
    shares, *sums = sweep(mean(members), *(outer(x, members) for x in statistics))
    views = whitened(kept(*(x - (total / shares) @ members for x, total in zip(statistics, sums))))
    return _test_pairs(views, [np.eye(len(x.whitener)) for x in views], 0)


def _test_pairs(views: list[White], unexplained: list[Array], explained: int) -> Dependence:
    """Two tests: for any leftover correlation, and the sharper one for leftover correlation
    between like statistics, which is how shared noise shows. ``unexplained`` projects each view
    off the span of its class means."""
    spare = [v for v, x in enumerate(views) if x.rank > explained]
    pairs = list(combinations(spare, 2))
    strength, general, like = np.zeros((len(views), len(views))), {}, {}
    n, most = views[0].values.n_rows, max(SPREAD_WORK // len(unexplained[0]) ** 2, SPREAD_ROWS)
    few = on_fewer_rows(views, most) if n >= most and not views[0].values.weights else views
    for u, v in pairs:
        a, b, form = views[u], views[v], unexplained[u] @ unexplained[v]
        cross = correlations(a, b)
        general[u, v], largest = _any_leftover((a, b), (few[u], few[v]), cross, explained)
        product = np.vdot(form, cross)
        like[u, v] = product / (_spread(few[u], form, few[v]) / np.sqrt(n) + 1e-12)
        strength[u, v] = strength[v, u] = min(1, max(largest, abs(product) / len(form)))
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
    found_so = _result(strength, found, bool(pairs))
    return replace(found_so, marginal=plainest < PLAIN, shared_noise=float(together))


def _result(strength: Array, found: list[tuple[int, int]], tested: bool) -> Dependence:
    large = [pair for pair in found if strength[pair] > NEGLIGIBLE]
    return Dependence(strength, sorted(large, key=lambda pair: -strength[pair]), tested)


def _spread(a: White, form: Array, b: White) -> float:
    """Of a' form b, for the standard error of its mean."""
    terms = (a.centred * (a.whitener @ form @ b.whitener @ b.centred)).sum()
    first, second = sweep(mean(terms), inner(terms, terms.by_weight()))
    return float(np.sqrt(max(0, second[0] - first[0] ** 2)))


def _any_leftover(
    pair: tuple[White, White], few: tuple[White, White], cross: Array, explained: int
) -> tuple[float, float]:
    """Bartlett's test, with its mean and variance measured because classes differ in spread.

    With x and y the two views' canonical variables past the first ``explained``, the statistic
    rows |mean x (x) y|^2 has the mean ``noise`` = mean |x|^2 |y|^2, and the variance
    2 mean over pairs of rows of ((x . x') (y . y'))^2, as any degenerate V-statistic has.

    Returns its z and the largest leftover correlation, shrunk by the noise's share of them all.
    The noise is first measured on ``few`` of the rows.
    """
    left, values, right = np.linalg.svd(cross)
    maps = left[:, explained:].T @ pair[0].whitener, right[explained:] @ pair[1].whitener
    n, total = pair[0].values.n_rows, float((values[explained:] ** 2).sum())
    for views in (few, pair) if few[0] is not pair[0] else (pair,):
        x, y = (each @ view.centred for each, view in zip(maps, views))
        noise = float(sweep(inner(x.squares().by_weight(), y.squares()))[0][0]) + 1e-12
        largest = float(values[explained] * np.sqrt(max(0, 1 - noise / n / (total + 1e-300))))
        if (z := _as_normal(n * total / noise, len(x) * len(y))) < ROUGH_Z:
            return z, largest
    some = on_rows(thinned(n, KERNEL_ROWS), x.widened(), y.widened())
    x_few, y_few = sweep(stored(some[0].by_weight()), stored(some[1]))
    kernel = (x_few.T @ lazy(x_few)) * (y_few.T @ lazy(y_few))
    itself = ((x_few**2).sum(0) * (y_few**2).sum(0)) ** 2 / len(kernel)
    pairs = max(0, np.mean(sweep(inner(kernel, kernel))[0] - itself))
    freedom = min(len(x) * len(y), noise**2 / (pairs + 1e-24))
    return _as_normal(n * total / noise, freedom), largest


def _as_normal(ratio: float, freedom: float) -> float:
    """Wilson and Hilferty's z for a chi-square over its degrees of freedom."""
    variance = 2 / (9 * freedom)
    return float((np.cbrt(ratio) - 1 + variance) / np.sqrt(variance))


def among_votes(votes: Array, k: int, weights: Array) -> Dependence:
    """Votes have no spare statistics, so compare their tables with the fitted model's: each
    pair's or, with three voters, the full table, which two classes always fit exactly."""
    n, n_views = effective_count(weights), votes.shape[1]
    strength = np.zeros((n_views, n_views))
    if n_views == 3 and k == 2:
        return Dependence(strength, [], tested=False)
    patterns, codes = np.unique(votes, axis=0, return_inverse=True)
    counts = np.bincount(codes.ravel(), weights * n / weights.sum())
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
        seen, usable = np.bincount(cells, counts, len(expected)), expected >= LEAST_EXPECTED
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


def shared_noise(statistics: list[Lazy], posterior: Lazy) -> Lazy:
    """For each class: the relative change in density per unit of within-class correlation between
    every pair of views, to first order. With r[v] a view's whitened distance from its class mean,
    that is the sum over pairs of r[u] . r[v], as for Gaussians."""
    k = len(posterior)
    linear = [x[:k] - x[:k].sum(1 / k) for x in statistics]
    moments = [result for x in linear for result in (outer(x, posterior), outer(x, x))]
    shares, *sums = sweep(mean(posterior), *moments)
    white, means = [], []
    for x, total, scatter in zip(linear, sums[::2], sums[1::2]):
        whitener = inverse_root(scatter - total / shares @ total.T, COLLINEAR)
        white.append(whitener @ x)
        means.append(whitener @ total / shares)
    products = (added(white).squares() - added([x.squares() for x in white])) / 2
    change = products - np.vstack(np.sum(means, axis=0) - means).T @ stack(white)
    (change,) = kept(change)
    return change - sweep(inner(posterior, change))[0] / shares
