"""Several models' accuracies on the same rows, from all their scores and a few labels.

The models' mean log-probability is a first guess of each row's class. The labels refit its
temperature, the models' weights and the classes' biases, under a prior (after Shanmugam et al.,
2025). What the labels' residuals say beyond that is weighed against how wrong such a guess tends
to be. The intervals rest on the labels alone.
"""

from functools import cached_property

import numpy as np

from ..._data.rows import Rows
from ..._core.arrays import Array
from ..._core.lbfgs import minimise
from ..._core.numerics import generator, log_softmax, softmax
from ..base import Mean
from .design import TYPICAL_MISS, Weights
from .priorities import mixed

# These were set on the sets that bench/labels.py tunes on.
SMOOTHING = {False: 0.1, True: 0.3}  # is spread over a model's classes: for scores, and for votes
SHARPNESS = 1.2  # of the smoothed mean, before any label
PRIOR_SPREADS = 0.2, 0.3, 0.25  # of the log temperature, each log weight, and each bias
WORTH = {150: 0.75, 12: 0.25}  # the guess is as good as so many random labels, with these chances
BLIND_WORTH = 6  # and with no labels to check it, its intervals are those of so many
DOUBT = 0.1  # of a row's chances is spread over the classes that any model gives it, for variances
CONTENDING = 0.03  # of accuracy: a model so far behind the best counts 1 / e as much in a plan
TELLING_ROWS = 10  # labelled, on which two models differ; with fewer, any row may be a miss
DRAWS = 4000


def _logs(rows: Rows, are_votes: Array) -> Array:
    """(models, rows, classes)"""
    chances = softmax(
        rows.scores.swapaxes(0, 1) * np.where(are_votes, 100, 1).astype(np.float32)[:, None, None],
        2,
    )
    smoothing = np.where(are_votes, SMOOTHING[True], SMOOTHING[False]) / rows.n_classes
    return np.log(chances + smoothing.astype(np.float32)[:, None, None])


def _credits(rows: Rows) -> Array:
    return np.array([rows.credit(v).values().T for v in range(rows.n_views)])


def _fitted(logs: Array, y: Array) -> tuple[Array, Array]:
    """The models' weights and the biases that are likeliest, given the labels."""
    (m, n, k), (of_all, of_each, of_biases) = logs.shape, PRIOR_SPREADS

    def unpacked(flat: Array) -> tuple[Array, Array]:
        return SHARPNESS / m * np.exp(
            of_all * flat[0] + of_each * flat[1 : m + 1]
        ), of_biases * flat[m + 1 :]

    def objective(flat: Array) -> tuple[float, Array]:
        weights, biases = unpacked(flat)
        log_p = log_softmax(np.tensordot(weights, logs, 1) + biases, 1)
        residual = np.exp(log_p)
        residual[np.arange(n), y] -= 1
        slopes = np.tensordot(logs, residual, 2) * weights
        gradient = np.concatenate(
            [[of_all * slopes.sum()], of_each * slopes, of_biases * residual.sum(0)]
        )
        return flat @ flat / 2 - log_p[np.arange(n), y].sum(), gradient + flat

    return unpacked(minimise(objective, np.zeros(1 + m + k), 1e-3, 60).x)


def _covariance(credits: Array, chances: Array, weights: Array) -> Array:
    """(models, models): the sum over rows of weight x Cov(the models' credits)."""
    backed = credits.max(0) + 1 / credits.shape[2]
    chances = (1 - DOUBT) * chances + DOUBT * backed / backed.sum(1, keepdims=True)
    roots = (credits - (credits * chances).sum(2, keepdims=True)) * np.sqrt(
        chances * weights[:, None]
    )
    return np.tensordot(roots, roots, ((1, 2), (1, 2))).astype(float)


class Models:
    """Their scores on a sample of the rows. Each model is one of the rows' views."""

    def __init__(self, rows: Rows, n_rows: int) -> None:
        self.rows, self.n_rows, self.shares = rows, n_rows, rows.mass / rows.mass.sum()
        self.are_votes = np.array(
            [len(np.unique(x)) <= 3 for x in np.round(rows.scores[:2000].swapaxes(0, 1), 3)]
        )
        self.logs, self.credits = _logs(rows, self.are_votes), _credits(rows)

    def priorities(self, chances: Array) -> tuple[Array, Array]:
        """By the spread of the contenders' differences, which is 0 where they agree; and the two
        best's expected difference."""
        right = (self.credits * chances).sum(2)
        accuracies = right @ self.shares
        contention, (second, first) = softmax(accuracies / CONTENDING), np.argsort(accuracies)[-2:]
        contrasts = self.credits - np.tensordot(contention, self.credits, 1)
        squares = np.tensordot(contention, contrasts**2, 1)
        spreads = np.sqrt((squares * np.sqrt(chances)).sum(1))  # the roots allow for a wrong guess
        return mixed(self.rows.mass, spreads), right[first] - right[second]


class Pooled:
    def __init__(self, models: Models, labelled: Rows, weights: Weights) -> None:
        self.models, self.weights, y = models, weights, labelled.labels
        logs, self.credits = _logs(labelled, models.are_votes), _credits(labelled)
        slopes, biases = _fitted(logs, y)
        self.chances, self.guess = (
            softmax(np.tensordot(slopes, x, 1) + biases, 1) for x in (models.logs, logs)
        )
        self.right = (models.credits * self.chances).sum(2)
        self.guessed = self.right @ models.shares
        self.ends = self.credits - (self.credits * self.guess).sum(2, keepdims=True)
        """(models, labelled rows, classes): each residual, if that class were the true one."""
        self.residuals = self.ends[:, np.arange(len(y)), y]
        self.correction = self.residuals @ weights.total

    @cached_property
    def _row_covariance(self) -> Array:
        return _covariance(self.models.credits, self.chances, self.models.shares)

    @cached_property
    def _beliefs(self) -> list[tuple[float, Array, Array]]:
        """For each worth of the guess: its chance given the labels, and the accuracies' mean and
        covariance. The guess's error and the correction's noise are taken to be normal."""
        noise, found = _covariance(self.credits, self.guess, self.weights.noise**2), []
        for worth, chance in WORTH.items():
            prior, eye = self._row_covariance / worth, np.eye(len(noise))
            if not len(self.weights.total):
                found.append((np.log(chance), self.guessed, prior))
                continue
            # Where no labelled row tells two models apart, the labels say nothing of them.
            unseen = self._row_covariance * (self.weights.noise**2).mean()
            whole = prior + noise + unseen + 1e-12 * eye
            gain, pull = prior @ np.linalg.inv(whole), np.linalg.solve(whole, self.correction)
            odds = np.log(chance) - (self.correction @ pull + np.linalg.slogdet(whole)[1]) / 2
            found.append((odds, self.guessed + gain @ self.correction, prior - gain @ prior))
        chances = softmax(np.array([odds for odds, _, _ in found]))
        return [(chance, centre, spread) for chance, (_, centre, spread) in zip(chances, found)]

    @cached_property
    def accuracies(self) -> Array:
        return np.sum([chance * centre for chance, centre, _ in self._beliefs], axis=0)

    @property
    def chances_best(self) -> Array:
        rng, wins = generator(0), np.zeros(len(self.guessed))
        for chance, centre, spread in self._beliefs:
            spread = spread if len(self.weights.total) else self._row_covariance / BLIND_WORTH
            values, vectors = np.linalg.eigh(spread)
            draws = (
                centre + rng.normal(size=(DRAWS, len(wins))) * np.sqrt(values.clip(0)) @ vectors.T
            )
            best = draws >= draws.max(1, keepdims=True) - 1e-6  # copies of a model share a win
            wins += chance * (best / best.sum(1, keepdims=True)).mean(0)
        return wins

    def disagreement(self, a: int, b: int) -> float:
        credits = self.models.credits
        return float(self.models.shares @ np.abs(credits[a] - credits[b]).sum(1) / 2)

    def mean(self, contrast: Array) -> Mean:
        """Of ``contrast @`` the accuracies."""
        weights, models, shown = self.weights, self.models, float(contrast @ self.accuracies)
        if not (n := len(weights.total)):
            return Mean(
                shown,
                np.sqrt(max(0, contrast @ self._row_covariance @ contrast) / BLIND_WORTH),
                0,
                np.inf,
            )
        ends = np.tensordot(contrast, self.ends, 1)
        variance = weights.variance(contrast @ self.residuals, min(3, n // 8))
        if len(models.rows) < models.n_rows:
            variance += (contrast @ self.right - contrast @ self.guessed) ** 2 @ models.shares**2
        jumps = weights.jumps(np.array([-ends, ends]).max(2).clip(0))
        if np.count_nonzero(np.ptp(ends, axis=1)) < TELLING_ROWS:
            jumps = np.maximum(jumps, TYPICAL_MISS * np.abs(contrast).sum() * weights.noise.mean())
        value = contrast @ (self.guessed + self.correction)
        return Mean(value, np.sqrt(variance), n, np.inf, sharper=shown, jumps=tuple(jumps))
