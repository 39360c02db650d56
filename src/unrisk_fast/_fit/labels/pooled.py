"""Several models' accuracies on the same rows, from all their scores and a few labels.

The models' mean log-probability is a first guess of each row's class. The labels refit its
temperature, the models' weights and the classes' biases, under a prior (after Shanmugam et al.,
2025). What the labels' residuals say beyond that is weighed against how wrong such a guess tends
to be. The intervals rest on the labels alone.

Near-copies of one model agree whether or not they are right, so they share one model's say.

The constants were set on the sets that bench/labels.py tunes on.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.lbfgs import minimise
from ..._core.numerics import generator, log_softmax, softmax
from ..._data.estimate import Mean
from ..._data.predictive import Predictive
from ..._data.rows import Rows
from ..._targets.allocation import mixed
from ..._targets.classes.blend import LABELS_PER_PARAMETER
from ..._targets.classes.scores import credit
from ...kernels._lazy import lazy
from .estimator import TYPICAL_MISS, LabelWeights, corrected_mean

# This much probability is spread over a model's classes, so that no model alone rules one out.
SMOOTHING = {"scores": 0.1, "votes": 0.3}
SHARPNESS = 1.2  # Before any label, the smoothed mean log-probability is multiplied by this.
# The prior's standard deviations: of the log temperature, each log weight, and each bias.
PRIOR_SPREADS = 0.2, 0.3, 0.25
WORTH = {150: 0.75, 12: 0.25}  # The guess is as good as so many random labels, with these chances.
# Without labels nothing checks the guess, so its intervals are as wide as this many labels give.
BLIND_WORTH = 6
# For variances, this share of a row's probability is spread over the classes that any model picks.
FLATTENING = 0.1
CONTENDING = 0.03  # In a plan, a model that is this far behind the best counts 1 / e as much.
# If two models differ on fewer labelled rows than this, any row may hide a miss.
TELLING_ROWS = 10
N_FITTED = 3  # The prior holds the other parameters so tightly that they cost no labels.
# Two models are 1 / e alike if they disagree this often, as a share of the better one's errors.
# Models that were trained apart disagree about as often as they err.
COPY_DISAGREEMENT = 0.5
# An error rate starts from so many labels' worth of what the model claims. Votes claim the other.
CLAIM_WORTH = 10
VOTES_ERROR = 0.15
SHARING_ROUNDS = 10  # More rounds would silence a model that lies between two others.
DRAWS = 4000  # So many draws give each model's chance of being the best to about 0.01.
COMPARED_ROWS = 5000  # So many rows show how often two models disagree.
VOTE_FACTOR = 100  # Times this, a vote's one-hot scores have a softmax that is one-hot too.


def _log_chances(rows: Rows, are_votes: Array) -> Array:
    """Returns the smoothed log-probabilities, as (models, rows, classes)."""
    factors = np.where(are_votes, VOTE_FACTOR, 1).astype(np.float32)
    chances = softmax(rows.scores.swapaxes(0, 1) * factors[:, None, None], 2)
    smoothing = np.where(are_votes, SMOOTHING["votes"], SMOOTHING["scores"]) / rows.width
    return np.log(chances + smoothing.astype(np.float32)[:, None, None])


def _credits(rows: Rows) -> Array:
    return np.array([credit(rows, model).values().T for model in range(rows.n_views)])


def _says(likeness: Array) -> Array:
    """Returns weights with which each model and its likes have about one say between them. They
    approach the solution of likeness @ says = 1 (Leinster and Meckes, 2016), and stay positive."""
    says = np.ones(len(likeness))
    for _ in range(SHARING_ROUNDS):
        says /= likeness @ says
    return says


def _fitted(log_chances: Array, y: Array, likeness: Array) -> tuple[Array, Array]:
    """Returns the models' weights and the biases that are likeliest, given the labels. Models that
    are alike share one weight, and the labels move theirs together."""
    n_models, n_rows, n_classes = log_chances.shape
    of_temperature, of_weights, of_biases = PRIOR_SPREADS
    true = np.arange(n_rows), y
    says = _says(likeness)
    mixing = of_weights * likeness / np.linalg.norm(likeness, axis=1, keepdims=True)

    def unpacked(flat: Array) -> tuple[Array, Array]:
        exponents = of_temperature * flat[0] + mixing @ flat[1 : n_models + 1]
        return SHARPNESS * says / says.sum() * np.exp(exponents), of_biases * flat[n_models + 1 :]

    def objective(flat: Array) -> tuple[float, Array]:
        weights, biases = unpacked(flat)
        pooled = log_softmax(np.tensordot(weights, log_chances, 1) + biases, 1)
        residuals = np.exp(pooled)
        residuals[true] -= 1
        slopes = np.tensordot(log_chances, residuals, 2) * weights
        parts = [of_temperature * slopes.sum()], slopes @ mixing, of_biases * residuals.sum(0)
        return flat @ flat / 2 - pooled[true].sum(), np.concatenate(parts) + flat

    return unpacked(minimise(objective, np.zeros(1 + n_models + n_classes), 1e-3, 60).x)


def _covariance(credits: Array, chances: Array, weights: Array) -> Array:
    """Returns (models, models): the sum over rows of weight x Cov(the models' credits)."""
    picked = credits.max(0) + 1 / credits.shape[2]
    chances = (1 - FLATTENING) * chances + FLATTENING * picked / picked.sum(1, keepdims=True)
    centred = credits - (credits * chances).sum(2, keepdims=True)
    roots = centred * np.sqrt(chances * weights[:, None])
    return np.tensordot(roots, roots, ((1, 2), (1, 2))).astype(float)


class Models:
    """Their scores on a sample of the rows. Each model is one of the rows' views."""

    def __init__(self, rows: Rows, n_rows: int) -> None:
        self.rows = rows
        self.n_rows = n_rows
        self.shares = rows.mass / rows.mass.sum()
        # Centred votes have three values: for the class, against it, and 0 for no vote.
        first_rows = np.round(rows.scores[:2000].swapaxes(0, 1), 3)
        self.are_votes = np.array([len(np.unique(scores)) <= 3 for scores in first_rows])
        self.log_chances = _log_chances(rows, self.are_votes)
        self.credits = _credits(rows)

    @cached_property
    def disagreements(self) -> Array:
        """(models, models): the share of the rows on which two pick different classes."""
        credits = self.credits[:, self.rows.typical(COMPARED_ROWS)]
        products = np.tensordot(credits, credits, ((1, 2), (1, 2))) / credits.shape[1]
        return np.asarray((np.diag(products)[:, None] + np.diag(products)) / 2 - products)

    @cached_property
    def claimed_errors(self) -> Array:
        scores = self.rows.scores[self.rows.typical(COMPARED_ROWS)]
        return np.where(self.are_votes, VOTES_ERROR, 1 - softmax(scores, 2).max(2).mean(0))

    def likeness(self, misses: Array, n_labels: int) -> Array:
        """Returns (models, models), which is 1 for copies. ``misses`` are the labelled errors."""
        errors = (n_labels * misses + CLAIM_WORTH * self.claimed_errors) / (n_labels + CLAIM_WORTH)
        scales = COPY_DISAGREEMENT * np.minimum.outer(errors, errors) + 1e-9
        return np.exp(-((self.disagreements / scales) ** 2))

    def pooled(self, labelled: Rows | None, weights: LabelWeights | None = None) -> "Pooled":
        """Without ``weights``, any labels are taken for a random sample."""
        labelled = labelled or replace(self.rows.take(np.arange(0)), y=np.arange(0))
        return Pooled(self, labelled, weights or LabelWeights.random(labelled.mass))

    def believed(self, labelled: Rows | None) -> Predictive:
        return Predictive(self.rows, lazy(self.pooled(labelled).chances.T))

    def priorities(self, labelled: Rows | None) -> tuple[Array, Array]:
        """Returns each row's priority, and the expected difference of the two best models on it.
        The priority is the spread of the contenders' differences, which is 0 where they agree."""
        chances = self.pooled(labelled).chances
        right = (self.credits * chances).sum(2)
        accuracies = right @ self.shares
        contention = softmax(accuracies / CONTENDING)
        contrasts = self.credits - np.tensordot(contention, self.credits, 1)
        squares = np.tensordot(contention, contrasts**2, 1)
        # The roots of the chances allow for a wrong guess.
        spreads = np.sqrt((squares * np.sqrt(chances)).sum(1))
        second, first = np.argsort(accuracies)[-2:]
        return mixed(self.rows.mass, spreads), right[first] - right[second]


class _Belief(NamedTuple):
    """A normal distribution of the models' accuracies, and its weight in a mixture."""

    chance: float
    centre: Array
    covariance: Array


class Pooled:
    def __init__(self, models: Models, labelled: Rows, weights: LabelWeights) -> None:
        self.models = models
        self.weights = weights
        self.n_labels = len(labelled)
        log_chances = _log_chances(labelled, models.are_votes)
        self.credits = _credits(labelled)
        misses = (1 - self.credits[:, np.arange(len(labelled)), labelled.labels]) @ weights.total
        likeness = models.likeness(misses, self.n_labels)
        slopes, biases = _fitted(log_chances, labelled.labels, likeness)
        self.chances = softmax(np.tensordot(slopes, models.log_chances, 1) + biases, 1)
        self.right = (models.credits * self.chances).sum(2)
        """(models, rows): the guessed chance that each is right."""
        self.guessed = self.right @ models.shares

        self.guess = softmax(np.tensordot(slopes, log_chances, 1) + biases, 1)
        self.surprises = self.credits - (self.credits * self.guess).sum(2, keepdims=True)
        """(models, labelled rows, classes): each residual, if that class were the true one."""
        self.residuals = self.surprises[:, np.arange(len(labelled)), labelled.labels]

    @cached_property
    def _row_covariance(self) -> Array:
        return _covariance(self.models.credits, self.chances, self.models.shares)

    @cached_property
    def _beliefs(self) -> list[_Belief]:
        """One for each `WORTH` of the guess, updated by the labels. The guess's error and the noise
        of the labels' correction are both taken to be normal."""
        priors = [self._row_covariance / worth for worth in WORTH]
        if not self.n_labels:
            return [_Belief(x, self.guessed, prior) for x, prior in zip(WORTH.values(), priors)]

        correction = self.residuals @ self.weights.total
        noise = _covariance(self.credits, self.guess, self.weights.noise**2)
        # Where no labelled row tells two models apart, the labels say nothing of them.
        noise += self._row_covariance * (self.weights.noise**2).mean()
        noise *= np.mean(self.weights.miss_size(self.residuals))
        noise += 1e-12 * np.eye(len(noise))
        log_odds = np.log(list(WORTH.values()))
        updated = []
        for i, prior in enumerate(priors):
            whole = prior + noise
            misfit = correction @ np.linalg.solve(whole, correction)
            log_odds[i] -= (misfit + np.linalg.slogdet(whole)[1]) / 2
            gain = prior @ np.linalg.inv(whole)
            updated.append((self.guessed + gain @ correction, prior - gain @ prior))
        return [_Belief(chance, *normal) for chance, normal in zip(softmax(log_odds), updated)]

    @cached_property
    def accuracies(self) -> Array:
        return np.sum([belief.chance * belief.centre for belief in self._beliefs], axis=0)

    @property
    def chances_best(self) -> Array:
        rng = generator(0)
        wins = np.zeros(len(self.guessed))
        for belief in self._beliefs:
            covariance = belief.covariance if self.n_labels else self._row_covariance / BLIND_WORTH
            values, vectors = np.linalg.eigh(covariance)
            errors = rng.normal(size=(DRAWS, len(wins))) * np.sqrt(values.clip(0)) @ vectors.T
            draws = belief.centre + errors
            # Copies of one model share a win.
            is_best = draws >= draws.max(1, keepdims=True) - 1e-6
            wins += belief.chance * (is_best / is_best.sum(1, keepdims=True)).mean(0)
        return wins

    def disagreement(self, a: int, b: int) -> float:
        credits = self.models.credits
        return float(self.models.shares @ np.abs(credits[a] - credits[b]).sum(1) / 2)

    def mean(self, contrast: Array) -> Mean:
        """Returns the mean of ``contrast @`` the models' accuracies."""
        believed = float(contrast @ self.accuracies)
        if not self.n_labels:
            variance = max(0, contrast @ self._row_covariance @ contrast) / BLIND_WORTH
            return Mean(believed, np.sqrt(variance), 0, np.inf)

        guessed = contrast @ self.guessed
        noise = 0.0
        sample = self.models.rows
        if len(sample) < self.models.n_rows:
            of_sample = LabelWeights.random(sample.mass, sample.groups)
            noise = float(of_sample.variance(contrast @ self.right - guessed))
        n_fitted = min(N_FITTED, self.n_labels // LABELS_PER_PARAMETER)
        residuals = contrast @ self.residuals
        mean = corrected_mean(guessed, residuals, self.weights, n_fitted, noise)

        surprises = np.tensordot(contrast, self.surprises, 1)
        allowance = np.ravel(self.weights.allowance(surprises.T[:, None], residuals))
        if np.count_nonzero(np.ptp(surprises, axis=1)) < TELLING_ROWS:
            typical = TYPICAL_MISS * np.abs(contrast).sum() * self.weights.noise.mean()
            allowance = np.maximum(allowance, typical * self.weights.miss_size(residuals))
        return mean._replace(sharper=believed, allowance=tuple(allowance))
