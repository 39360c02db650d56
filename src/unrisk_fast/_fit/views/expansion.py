"""Bounded statistics of one view's scores. Any function of a view keeps its independence."""

from dataclasses import dataclass, replace

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import quantiles
from ..._data.rows import Rows
from ..._targets.classes.zeros import floor_of_zeros
from ...kernels._lazy import Lazy, lazy, mean, stack, sweep

# With more classes, a k x k matrix that is estimated from the rows is mostly noise.
MAX_DENSE_CLASSES = 128
# With more classes, a reference has too few rows for the covariance of every block of statistics.
FULL_COVARIANCE_CLASSES = 32
# Any rough whitening serves, so it takes few rows (the larger of these two counts) and few steps.
WHITENING_ROWS = 2000
WHITENING_ROWS_PER_CLASS = 40
WHITENING_STEPS = 3
# Spreads are shrunk as if their noise had this many times its variance, so that spreads which are
# truly equal come out exactly equal.
SHRINKAGE = 1.5
# Blank rows get a statistic of their own only if they are more than this share of the rows.
FEW_BLANKS = 0.005
# A whitener enlarges at most so many times, so that the largest valid score is finite in float32.
MOST_GAIN = 1e20


@dataclass(frozen=True)
class Expansion:
    """With z the robustly whitened scores and d = |z|^2 / max(k - 1, 4), the statistics are

        linear = z / sqrt(1 + d / 4)    k values, nearly z itself but bounded
        3 softmax(2 linear)             k values, which suit votes and sharp scores
        2 z / (1 + d)                   k values, which vanish on outlying rows; for few classes
        4 / (1 + d)                     one value, which says how outlying the row is

    less their means. The factors give each a spread of about 1. The scores' offsets, scales and
    heavy tails therefore do not matter.

    If some probabilities are exactly 0, the third block instead marks those that are not. If some
    rows are blank, with the same score for every class as an absent view has, their statistics are
    0, and the last statistic instead marks them.
    """

    centre: Array
    whitener: Array
    """A symmetric matrix, which keeps each score in its class's place; or one scale a class."""
    means: Array | float = 0.0
    floor: float | None = None
    """If some log-probabilities stand for a probability of 0, this value takes their place."""
    has_blanks: bool = False

    @classmethod
    def of_sources(cls, rows: Rows) -> "list[Expansion]":
        n_rows = max(WHITENING_ROWS, WHITENING_ROWS_PER_CLASS * min(rows.width, MAX_DENSE_CLASSES))
        sample = rows.scores[rows.typical(n_rows)]
        return [cls.fitted(scores) for scores in sample.swapaxes(0, 1)]

    @classmethod
    def fitted(cls, scores: Array) -> "Expansion":
        """``scores`` is (rows, classes), and each row sums to 0."""
        by_class = np.ascontiguousarray(scores.T)
        is_blank = ~by_class.any(0)
        has_blanks = bool(FEW_BLANKS < is_blank.mean() < 1)
        if has_blanks:
            by_class = np.compress(~is_blank, by_class, 1)

        floor = floor_of_zeros(by_class)
        source = lazy(by_class)
        floored = by_class if floor is None else _floored(source.widened(), floor)[0].values()
        centre, whitener = _robust_whitening(floored)
        uncentred = cls(centre, whitener, floor=floor)
        return replace(uncentred, means=sweep(mean(uncentred(source)))[0], has_blanks=has_blanks)

    def __call__(self, scores: Lazy) -> Lazy:
        k = len(scores)
        if self.floor is None:
            is_positive = None
            z = self._whiten(scores)
        else:
            floored, is_positive = _floored(scores, self.floor)
            z = self._whiten(floored)

        one_plus_d = (z * z).sum(1 / _radius(k), 1.0)
        nearness = 1 / one_plus_d
        twice_linear = z * (1 / one_plus_d.affine(1 / 16, 3 / 16).sqrt())
        blocks = [twice_linear, twice_linear.softmax()[0]]
        if k <= MAX_DENSE_CLASSES:
            blocks.append(z * nearness if is_positive is None else is_positive)
        factors = np.append(np.repeat([0.5, 3, 2][: len(blocks)], k), 4)
        statistics = stack([*blocks, nearness]).affine(factors, -self.means)
        if not self.has_blanks:
            return statistics

        # A row's scores sum to 0, so it is blank if none of them is above 0.
        is_blank = scores.constant(0.0).at_least(scores.max())
        return stack([statistics[:-1] * (1 - is_blank), 2 * is_blank])

    def _whiten(self, scores: Lazy) -> Lazy:
        centred = scores - self.centre
        return centred * self.whitener if self.whitener.ndim == 1 else self.whitener @ centred


def _floored(scores: Lazy, floor: float) -> tuple[Lazy, Lazy]:
    """Returns the centred log-probabilities with that floor, and 1 for those that are above it."""
    logs = scores - scores.softmax()[1]
    is_above = logs.at_least(logs.constant(floor))
    logs = logs * is_above + is_above.affine(-floor, floor)
    return logs - logs.sum(1 / len(logs)), is_above


def _robust_whitening(scores: Array) -> tuple[Array, Array]:
    """Returns a centre and a whitener for (classes, rows) scores.

    They come from a few steps of EM towards a multivariate t fit, which gives distant rows little
    weight. The whitener is scaled so that a typical row's |z|^2 is k - 1.
    """
    k = len(scores)
    wide = scores.astype(np.float64)
    centre = quantiles(scores, 0.5)[0].astype(float)
    whitener = np.ones(k)
    for step in range(WHITENING_STEPS + 1):
        centred = wide - centre[:, None]
        z = whitener @ centred if whitener.ndim == 2 else whitener[:, None] * centred
        distances = np.einsum("kn,kn->n", z, z)
        gain = (k - 1) / _typical(distances)
        if step < WHITENING_STEPS:
            weights = 1 / (_radius(k) + distances * gain)
            weights /= weights.sum()
            move = centred @ weights
            fit = _diagonal_whitener if k > MAX_DENSE_CLASSES else _full_whitener
            whitener = fit(centred, move, weights)
            centre = centre + move
    scale = min(np.sqrt(gain), MOST_GAIN / (np.abs(whitener).max() or 1))
    return centre, scale * whitener


def _diagonal_whitener(scores: Array, centre: Array, weights: Array) -> Array:
    variances = np.einsum("kn,kn,n->k", scores, scores, weights) - centre**2
    varies = variances > 0
    scales = np.zeros(len(scores))
    scales[varies] = np.exp(-_shrunk(np.log(variances[varies]), 2 * weights @ weights) / 2)
    return scales


def _full_whitener(scores: Array, centre: Array, weights: Array) -> Array:
    covariance = scores * weights @ scores.T - centre[:, None] * centre
    # A row's scores sum to zero, so any variance along the constant direction is rounding.
    centring = np.eye(len(scores)) - 1 / len(scores)
    values, vectors = np.linalg.eigh(centring @ covariance @ centring)
    varies = values > 1e-10 * max(values[-1], 0) + 1e-300
    logs = np.log(values[varies])
    scales = np.exp(-_shrunk(logs, len(logs) * (weights @ weights)) / 2)
    return vectors[:, varies] * scales @ vectors[:, varies].T


def _shrunk(logs: Array, noise: float) -> Array:
    """Moves log variances towards their mean, by the share of their variance that may be noise.

    A whitener's noise mixes each class's score with the others', which no shared slope can undo.
    """
    if len(logs) < 2:
        return logs
    share = min(1, SHRINKAGE * noise / (logs.var() + 1e-300))
    return np.asarray(logs - share * (logs - logs.mean()))


def _radius(n_classes: int) -> int:
    """Returns the |z|^2 at which d is 1. It is also the t fit's degrees of freedom."""
    return max(n_classes - 1, 4)


def _typical(distances: Array) -> float:
    """Returns the median, with a floor for when most rows are one and the same."""
    median, large = quantiles(distances, 0.5, 0.99)
    return float(max(median, 1e-4 * large) or 1.0)
