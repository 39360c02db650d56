"""Bounded statistics of one view's scores. Any function of a view keeps its independence."""

from dataclasses import dataclass, replace

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import quantiles
from ..._data.rows import Rows
from ..._targets.classes.zeros import floor_of_zeros
from ...kernels._lazy import Lazy, lazy, mean, stack, sweep

MAX_DENSE_CLASSES = 128
"""Past this, a k x k matrix estimated from the rows is mostly noise."""
FULL_COVARIANCE_CLASSES = 32
"""Past this, a reference has too few rows for the covariance of every block of statistics."""
WHITENING_ROWS = 2000  # or 40 for each class: any rough whitening serves
SHRINKAGE = 1.5  # times the noise's variance, so that equal spreads come out quite equal
WHITENING_STEPS = 3
FEW_BLANKS = 0.005  # of the rows: fewer are left among the others
MOST_GAIN = 1e20  # of a whitener, so that the largest valid score stays finite in float32


@dataclass(frozen=True)
class Expansion:
    """With z the robustly whitened scores and d = |z|^2 / max(k - 1, 4), the statistics are

        linear = z / sqrt(1 + d / 4)    k values, nearly z itself but bounded
        3 softmax(2 linear)             k values, which suit votes and sharp scores
        2 z / (1 + d)                   k values, which vanish on outlying rows; for few classes
        4 / (1 + d)                     one value: how outlying the row is

    less their means. The factors give each a spread of about 1. Offsets, scales and heavy tails
    of the scores therefore do not matter. Where some probabilities are 0, the third block marks
    the others instead. Where some rows score every class alike, as an absent view does, their
    statistics are 0, and the last one marks them instead.
    """

    centre: Array
    whitener: Array
    """A symmetric matrix, which keeps each score in its class's place; or one scale a class."""
    means: Array | float = 0.0
    floor: float | None = None
    """Where some log-probabilities stand for 0: the value that takes their place."""
    has_blanks: bool = False

    @classmethod
    def of_sources(cls, rows: Rows) -> "list[Expansion]":
        some = rows.scores[
            rows.typical(max(WHITENING_ROWS, 40 * min(rows.width, MAX_DENSE_CLASSES)))
        ]
        return [cls.fitted(scores) for scores in some.swapaxes(0, 1)]

    @classmethod
    def fitted(cls, scores: Array) -> "Expansion":
        """``scores`` is (rows, classes)."""
        blank = ~(some := np.ascontiguousarray(scores.T)).any(0)
        has_blanks = bool(FEW_BLANKS < blank.mean() < 1)
        some = np.compress(~blank, some, 1) if has_blanks else some
        floor, h = floor_of_zeros(some), lazy(some)
        plain = some if floor is None else _floored(h.widened(), floor)[0].values()
        found = replace(cls._whitening(plain), floor=floor)
        return replace(found, means=sweep(mean(found(h)))[0], has_blanks=has_blanks)

    @classmethod
    def _whitening(cls, some: Array) -> "Expansion":
        """A few steps of EM towards a multivariate t fit."""
        k, x = len(some), some.astype(np.float64)
        centre, whitener = quantiles(some, 0.5)[0].astype(float), np.ones(k)
        for step in range(WHITENING_STEPS + 1):
            spread = x - centre[:, None]
            z = whitener @ spread if whitener.ndim == 2 else whitener[:, None] * spread
            gain = (k - 1) / _typical(distance := np.einsum("kn,kn->n", z, z))
            if step < WHITENING_STEPS:
                move, whitener = _mean_and_whitener(spread, 1 / (_radius(k) + distance * gain))
                centre = centre + move
        return cls(centre, min(np.sqrt(gain), MOST_GAIN / (np.abs(whitener).max() or 1)) * whitener)

    def whiten(self, scores: Lazy) -> Lazy:
        spread = scores - self.centre
        return spread * self.whitener if self.whitener.ndim == 1 else self.whitener @ spread

    def __call__(self, scores: Lazy) -> Lazy:
        k = len(scores)
        floored, real = (scores, None) if self.floor is None else _floored(scores, self.floor)
        z = self.whiten(floored)
        spread = (z * z).sum(1 / _radius(k), 1.0)  # 1 + d
        twice, nearness = z * (1 / spread.affine(1 / 16, 3 / 16).sqrt()), 1 / spread
        blocks = [twice, twice.softmax()[0]]
        blocks += [real or z * nearness] if k <= MAX_DENSE_CLASSES else []
        factors = np.append(np.repeat([0.5, 3, 2][: len(blocks)], k), 4)
        statistics = stack([*blocks, nearness]).affine(factors, -self.means)
        if not self.has_blanks:
            return statistics
        blank = scores[:1].affine(0.0, 0.0).at_least(scores.max())  # as the scores sum to 0
        return stack([statistics[:-1] * (1 - blank), 2 * blank])


def _floored(scores: Lazy, floor: float) -> tuple[Lazy, Lazy]:
    """The centred log-probabilities with that floor, and 1 for those above it."""
    logs = scores - scores.softmax()[1]
    real = logs.at_least(logs[:1].affine(0.0, floor))
    logs = logs * real + real.affine(-floor, floor)
    return logs - logs.sum(1 / len(logs)), real


def _mean_and_whitener(x: Array, weights: Array) -> tuple[Array, Array]:
    weights /= weights.sum()
    if len(x) > MAX_DENSE_CLASSES:
        variance = np.einsum("kn,kn,n->k", x, x, weights) - (centre := x @ weights) ** 2
        scales, real = np.zeros(len(x)), variance > 0
        scales[real] = np.exp(-_shrunk(np.log(variance[real]), 2 * weights @ weights) / 2)
        return centre, scales
    centre, centring = x @ weights, np.eye(len(x)) - 1 / len(x)  # a row's scores sum to zero
    covariance = x * weights @ x.T - centre[:, None] * centre
    values, vectors = np.linalg.eigh(centring @ covariance @ centring)
    logs = np.log(values[real := values > 1e-10 * max(values[-1], 0) + 1e-300])
    roots = np.exp(-_shrunk(logs, len(logs) * (weights @ weights)) / 2)
    return centre, vectors[:, real] * roots @ vectors[:, real].T


def _shrunk(logs: Array, noise: float) -> Array:
    """Towards their mean, by the share of their variance that may be noise. A whitener's noise
    mixes each class's score with the others', which no shared slope can undo."""
    if len(logs) < 2:
        return logs
    return np.asarray(
        logs - min(1, SHRINKAGE * noise / (logs.var() + 1e-300)) * (logs - logs.mean())
    )


def _radius(n_classes: int) -> int:
    return max(n_classes - 1, 4)


def _typical(distance: Array) -> float:
    """The median, unless most rows are one and the same."""
    median, large = quantiles(distance, 0.5, 0.99)
    return float(max(median, 1e-4 * large) or 1.0)
