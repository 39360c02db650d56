"""Tests that the classes explain all that the views' scores have in common.

Under the assumption, any statistics of two views have at most k - 1 canonical correlations. The
general test looks for any correlation beyond those. The test of like statistics looks only for
correlation between the same statistic of two views, which is how shared noise shows, and so is
sharper. The third test, that the views are unsure on the same rows, is in unreadable.py.
"""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple, TypeAlias

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import critical, thinned
from ...kernels._lazy import Lazy, added, effective_rows, inner, kept, mean, on_rows, outer, sweep
from .canonical import Whitened, correlations, on_fewer_rows, whitened
from .expansion import FULL_COVARIANCE_CLASSES
from .leftover import any_leftover, spread_of_form
from .shared_noise import density_change

Pair: TypeAlias = tuple[int, int]

# Each of the three tests has this chance of a false alarm, over all pairs of views.
FALSE_ALARMS = 0.004
# From this z, dependence is no longer marginal, and the verdict is "unreliable".
PLAIN = 5
# The third test's limit is lower, because it is a single test and what it finds biases far more.
PLAIN_DIFFICULTY = 3.3
# A leftover correlation of this size is no alarm, however many rows show it.
NEGLIGIBLE = 0.01

# The sensitivity quotes at least this correlation, however many rows there are, because not all
# dependence is shared noise.
LEAST_HIDDEN = 0.02
# It quotes this one where the tests have next to no power, as on votes, whose fit absorbs it.
MOST_HIDDEN = 0.35
# A dependence that moves the test of like statistics by this z is found nine times in ten.
DETECTED_Z = 4.5
# From so many rows times classes, even weak views show the least hidden correlation.
AMPLE_CELLS = 4 * 10**5
# So many rows times classes, but at least POWER_ROWS rows, give the test's power to about a tenth.
POWER_CELLS = 8000
POWER_ROWS = 1000

# Shared noise is about this many times the leftover correlation, as the classes absorb the rest.
ABSORBED = 1.8
# This cap keeps r / (1 - r)^2 finite for copies. The intervals are all but useless by then.
MOST_DETECTED = 0.6
# A test's spread is measured with about so many products, but on at least SPREAD_ROWS.
SPREAD_WORK = 4 * 10**6
SPREAD_ROWS = 4000


@dataclass(frozen=True)
class Dependence:
    strength: Array
    """(views, views): the correlation that is left once the classes are accounted for."""
    pairs: list[Pair]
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

    @classmethod
    def of(cls, strength: Array, significant: list[Pair], tested: bool) -> "Dependence":
        """Keeps those of the ``significant`` pairs whose strength is not negligible."""
        pairs = [pair for pair in significant if strength[pair] > NEGLIGIBLE]
        return cls(strength, sorted(pairs, key=lambda pair: -strength[pair]), tested)

    @property
    def hidden_bias_factor(self) -> float:
        """The bias from the hidden correlation, in units of the bias's first-order slope."""
        return self.hidden / (1 - self.hidden)

    @property
    def bias_factor(self) -> float:
        """The bias from the dependence that was found, in the same units.

        With Gaussian noise of correlation r, the bias grows as r / (1 - r)^2. A marginal finding is
        as likely to be a false alarm, so it counts half.
        """
        if not self.pairs:
            return 0.0
        r = min(MOST_DETECTED, ABSORBED * self.strength.max() + self.hidden / 2)
        factor = float(r / (1 - r) ** 2)
        return factor / 2 if self.marginal else factor


def among_scores(statistics: list[Lazy], posterior: Lazy, k: int) -> Dependence:
    """Tests without labels. ``posterior`` is over the k classes, and any other components."""
    if k > FULL_COVARIANCE_CLASSES:  # The third block then nearly repeats the first.
        statistics = [x[: 2 * k] for x in statistics]
    views = whitened(statistics)
    n_explained = len(posterior) - 1
    shares, *class_sums = sweep(mean(posterior), *(outer(x, posterior) for x in statistics))
    projections = []
    for view, sums in zip(views, class_sums):
        class_means = view.whitener @ (sums - view.centre[:, None] * shares) / np.sqrt(shares)
        span = np.linalg.svd(class_means, full_matrices=False)[0][:, :n_explained]
        projections.append(np.eye(len(span)) - span @ span.T)

    dependence = _test_pairs(views, projections, n_explained)
    has_other_components = len(posterior) > k
    if not dependence.tested or has_other_components:
        return dependence
    if k * effective_rows(posterior.sum()) > AMPLE_CELLS:
        return dependence
    return replace(dependence, hidden=_hidden_correlation(views, projections, posterior))


def within_classes(statistics: list[Lazy], members: Lazy) -> Dependence:
    """Tests with the one-hot labels ``members``, so that any correlation left is dependence."""
    k = len(members)
    if k > FULL_COVARIANCE_CLASSES:
        statistics = [x[:k] for x in statistics]
    shares, *class_sums = sweep(mean(members), *(outer(x, members) for x in statistics))
    residuals = [x - (sums / shares) @ members for x, sums in zip(statistics, class_sums)]
    views = whitened(kept(*residuals))
    return _test_pairs(views, [np.eye(len(view.whitener)) for view in views], n_explained=0)


def with_difficulty(
    dependence: Dependence, z: float, correlation: float, n_views: int
) -> Dependence:
    """Adds the test that the views are unsure on the same rows, which implicates every pair."""
    if z < critical(FALSE_ALARMS) or correlation < NEGLIGIBLE / 2:
        return dependence
    pairs = list(dict.fromkeys([*dependence.pairs, *combinations(range(n_views), 2)]))
    strength = dependence.strength.copy()
    strength[:n_views, :n_views] = np.maximum(strength[:n_views, :n_views], correlation)
    np.fill_diagonal(strength, 0)
    marginal = z < PLAIN_DIFFICULTY and (dependence.marginal or not dependence.pairs)
    return replace(dependence, strength=strength, pairs=pairs, marginal=marginal, difficulty=z)


class _PairTests(NamedTuple):
    general_z: float
    like_z: float
    strength: float


def _test_pairs(views: list[Whitened], projections: list[Array], n_explained: int) -> Dependence:
    """Runs both tests on every pair that has statistics to spare. ``projections`` take each
    whitened view off the span of its class means."""
    testable = [v for v, view in enumerate(views) if view.rank > n_explained]
    pairs = list(combinations(testable, 2))
    n_rows = views[0].values.n_rows
    most_rows = max(SPREAD_WORK // len(projections[0]) ** 2, SPREAD_ROWS)
    fewer = None
    if n_rows >= most_rows and not views[0].values.weights:
        fewer = on_fewer_rows(views, most_rows)

    tests = {}
    strength = np.zeros((len(views), len(views)))
    for u, v in pairs:
        sample = (fewer[u], fewer[v]) if fewer else None
        form = projections[u] @ projections[v]
        tests[u, v] = _test_pair((views[u], views[v]), sample, form, n_explained)
        strength[u, v] = strength[v, u] = tests[u, v].strength

    # The test of like statistics spends half of its false alarms on the pairs together, and half on
    # each pair alone, in either direction.
    n_pairs = max(1, len(pairs))
    together = sum(test.like_z for test in tests.values()) / np.sqrt(n_pairs)
    significant = [
        pair
        for pair, test in tests.items()
        if test.general_z > critical(FALSE_ALARMS / n_pairs)
        or abs(test.like_z) > critical(FALSE_ALARMS / 4 / n_pairs)
        or (together > critical(FALSE_ALARMS / 2) and test.like_z > 1)
    ]
    plainest = max([together, *(max(test.general_z, abs(test.like_z)) for test in tests.values())])
    dependence = Dependence.of(strength, significant, tested=bool(pairs))
    return replace(dependence, marginal=plainest < PLAIN, shared_noise=float(together))


def _test_pair(
    pair: tuple[Whitened, Whitened],
    sample: tuple[Whitened, Whitened] | None,
    form: Array,
    n_explained: int,
) -> _PairTests:
    """The test of like statistics is of the mean of a' form b, for the whitened views a and b.
    ``sample`` holds the same views on fewer rows, which are enough to measure its spread."""
    cross = correlations(*pair)
    general = any_leftover(pair, cross, n_explained, sample)
    like = np.vdot(form, cross)
    a, b = sample or pair
    error = spread_of_form(a, form, b) / np.sqrt(pair[0].values.n_rows)
    strength = min(1, max(general.correlation, abs(like) / len(form)))
    return _PairTests(general.z, like / (error + 1e-12), strength)


def _hidden_correlation(views: list[Whitened], projections: list[Array], posterior: Lazy) -> float:
    """Returns the correlation that the test of like statistics would find nine times in ten.

    With t that test's terms, and s the change in density from a unit of correlation, such a unit
    moves the test's z by mean(t s) over the standard error of t.
    """
    n_rows = posterior.n_rows
    rows = thinned(n_rows, max(POWER_ROWS, POWER_CELLS // len(posterior)))
    q, *centred = kept(*on_rows(rows, posterior, *(view.centred for view in views)))
    s = (q * density_change(centred, q)).sum()
    by_pair = []
    for u, v in combinations(range(len(views)), 2):
        form = views[u].whitener @ projections[u] @ projections[v] @ views[v].whitener
        by_pair.append((centred[u] * (form @ centred[v])).sum())
    t = added(by_pair)
    slope, variance = np.ravel(sweep(inner(t, s), inner(t, t.by_weight())))
    hidden = DETECTED_Z * np.sqrt(variance / n_rows) / max(slope, 1e-300)
    return round(float(np.clip(hidden, LEAST_HIDDEN, MOST_HIDDEN)), 3)
