"""The mixture's weights as a vector for L-BFGS, and the likelihood's rough curvature in them.

A family's vector holds ``size`` weights, then each view's biases, and then the intercept. The
symbols p and m are those of mixture.py.
"""

import numpy as np

from ..._core.arrays import Array
from ..._core.lbfgs import Preconditioner
from ..._core.numerics import softmax, thinned
from ...kernels._lazy import Lazy, added, inner, kept, mean, on_rows, outer, stack, sweep
from .expansion import FULL_COVARIANCE_CLASSES
from .mixture import Likelihood, Mixture

# A fit starts with this slope on the whitened scores. It is about that of a view which is right
# three times in four.
START_SLOPE = 1.5
# A bias starts at this many times the log share. It is above 1 because the slope spreads the
# logits, which raises a small share.
RARE_BIAS = 1.3
# This penalty, in nats over all the rows for weights of 1, only keeps separable classes finite.
RIDGE = 0.1
# With many classes and few rows of each, free weights overfit, so each gets this penalty instead.
MANY_CLASSES_RIDGE = 5
# Only the solver's speed depends on the curvature, so it takes the larger of these counts of rows.
CURVATURE_ROWS = 2000
CURVATURE_ROWS_PER_CLASS = 40
# This is added to the statistics' variances, which are about 1.
CURVATURE_RIDGE = 0.01
# The curvature's diagonal is multiplied by this, so that no step is long where it is near singular.
DAMPING = 1.01


class Shared:
    """One slope for each view and block of statistics, the same for every class."""

    def __init__(self, statistics: list[Lazy], k: int) -> None:
        self.n_classes = k
        self.n_views = len(statistics)
        self.n_blocks = len(statistics[0]) // k
        self.columns = np.arange(self.n_blocks) * k + np.arange(k)[:, None]
        self.size = self.n_views * self.n_blocks
        self.ridge = RIDGE / 2
        self._sample = _curvature_sample(statistics, k)

    def start(self, shares: Array | None = None) -> Array:
        """Returns parameters that give equal shares, or about these."""
        slopes = np.tile(START_SLOPE * np.eye(self.n_blocks)[0], self.n_views)
        if shares is None:
            return np.r_[slopes, np.zeros((self.n_views + 1) * self.n_classes)]
        log_shares = np.log(shares)
        parameters = np.r_[slopes, np.tile(RARE_BIAS * log_shares, self.n_views), log_shares]
        mixture = Likelihood(self.unpack(parameters), self._sample).mixture
        parameters[-self.n_classes :] -= mixture.log_normalisers.sum(0)
        return parameters

    def unpack(self, parameters: Array) -> Mixture:
        slopes = parameters[: self.size].reshape(self.n_views, 1, -1)
        biases, intercept = _biases_and_intercept(parameters[self.size :], self.n_classes)
        weights = slopes.repeat(self.n_classes, 1)
        return Mixture.unnormalised(self.columns, weights, biases, intercept)

    def gradient(self, by_weights: Array, by_biases: Array) -> Array:
        """Returns the gradient by the vector's weights, from those by the mixture's."""
        return by_weights.sum(1).ravel()

    def preconditioner(self, parameters: Array) -> Preconditioner:
        """The curvature in a view's slopes is the covariance of its blocks, over classes that are
        drawn from that view's p."""
        k = self.n_classes
        n_blocks = self.n_blocks
        mixture = self.unpack(parameters)
        logits = mixture.logits(self._sample)
        each_block_repeated = self.columns.T.repeat(n_blocks, 0).ravel()
        results = []
        for statistics, of_view in zip(self._sample, logits):
            weighted = statistics[: n_blocks * k] * of_view.softmax()[0]
            means = weighted.combined(np.ones((n_blocks, k)), 0.0)
            results.append(inner(weighted[each_block_repeated], statistics[: n_blocks * k]))
            results.append(outer(means, means))
        sums = sweep(*results)
        second_moments = np.reshape(sums[::2], (-1, n_blocks, n_blocks, k)).sum(3)
        inverses = _damped_inverse(second_moments - sums[1::2])
        bias_curvature = _BiasCurvature(mixture, logits)

        def solve(gradient: Array) -> Array:
            slopes = inverses @ gradient[: self.size].reshape(-1, n_blocks, 1)
            return np.append(slopes, bias_curvature.solve(gradient[self.size :]))

        return solve


class PerClass:
    """An addition to an earlier fit, in which class c reads the statistics ``columns[c]``.

    Those are centred and whitened over the rows on which the view is unsure of c. L-BFGS would
    otherwise spend most of its steps on learning that curvature.
    """

    def __init__(self, statistics: list[Lazy], base: Mixture, columns: Array) -> None:
        k = len(columns)
        self.base = base
        self.columns = columns
        self.n_classes = k
        self.size = len(statistics) * columns.size
        self.ridge = RIDGE / k if k <= FULL_COVARIANCE_CLASSES else MANY_CLASSES_RIDGE
        self.base_weights = base.dense(len(statistics[0]))[:, np.arange(k)[:, None], columns]
        self._sample = _curvature_sample(statistics, k)
        self.centres, covariances = _moments_where_unsure(self._sample, base, columns)
        ridge = CURVATURE_RIDGE * np.eye(covariances.shape[-1])
        self.whiteners = np.linalg.inv(np.linalg.cholesky(covariances + ridge))

    def start(self) -> Array:
        """Returns the parameters of the earlier fit."""
        return np.concatenate([np.zeros(self.size), *self.base.biases, self.base.intercept])

    def unpack(self, parameters: Array) -> Mixture:
        whitened = parameters[: self.size].reshape(self.centres.shape)
        changes = (whitened[:, :, None] @ self.whiteners)[:, :, 0]
        biases, intercept = _biases_and_intercept(parameters[self.size :], self.n_classes)
        biases = biases - (changes * self.centres).sum(2)
        return Mixture.unnormalised(self.columns, self.base_weights + changes, biases, intercept)

    def gradient(self, by_weights: Array, by_biases: Array) -> Array:
        """Returns the gradient by the vector's weights, from those by the mixture's."""
        centred = by_weights - by_biases[:, :, None] * self.centres
        return (self.whiteners @ centred[..., None]).ravel()

    def preconditioner(self, parameters: Array) -> Preconditioner:
        mixture = self.unpack(parameters)
        bias_curvature = _BiasCurvature(mixture, mixture.logits(self._sample))
        # A rare class's weights may move no faster than an average class's, or they would overfit.
        unsure = bias_curvature.unsure
        curvatures = np.maximum(unsure, unsure.mean(1, keepdims=True)) + 1e-6
        scales = 1 / curvatures.repeat(self.columns.shape[1])

        def solve(gradient: Array) -> Array:
            weights = scales * gradient[: self.size]
            return np.append(weights, bias_curvature.solve(gradient[self.size :]))

        return solve


Family = Shared | PerClass


class _BiasCurvature:
    """The curvature in each class's biases and intercept.

    With d the mean of p (1 - p) for each view, and g = (d / m, 1), a class's block is

        share g g' + diag(d - d^2 / m, 0)

    That leaves out the other classes and the missing information, which L-BFGS learns in a few
    steps.
    """

    def __init__(self, mixture: Mixture, logits: list[Lazy]) -> None:
        n_views = len(logits)
        p = stack([of_view.softmax()[0] for of_view in logits])
        posterior = (added(logits) + mixture.intercept).softmax()[0]
        mean_posterior, m, d = sweep(mean(posterior), mean(p), inner(p, 1 - p))
        m = m.reshape(n_views, -1)
        d = d.reshape(n_views, -1)
        # These two estimates of the shares only agree at the maximum.
        shares = (mean_posterior + softmax(mixture.intercept + np.log(m).sum(0))) / 2
        g = np.vstack([d / m, np.ones_like(shares)]).T
        blocks = shares[:, None, None] * g[:, :, None] * g[:, None]
        blocks[:, range(n_views), range(n_views)] += (d - d**2 / m).T
        self.unsure = d
        self._inverses = _damped_inverse(blocks)

    def solve(self, gradient: Array) -> Array:
        by_class = gradient.reshape(-1, len(self._inverses))
        return np.einsum("cuv,vc->uc", self._inverses, by_class).ravel()


def _moments_where_unsure(
    statistics: list[Lazy], mixture: Mixture, columns: Array
) -> tuple[Array, Array]:
    """Returns, for each view and class, the means and the covariance of the class's columns over
    rows that are weighted by p (1 - p)."""
    results = []
    for x, logits in zip(statistics, mixture.logits(statistics)):
        p = logits.softmax()[0]
        root_weights = (p * (1 - p) + 1 / x.n_rows).sqrt()
        # With a constant appended, one outer product also holds the means and the total weight.
        with_one = stack([x, x.constant(1.0)])
        for c, of_class in enumerate(columns):
            weighted = with_one[np.append(of_class, len(x))] * root_weights[c : c + 1]
            results.append(outer(weighted, weighted))
    moments = np.reshape(sweep(*results), (len(statistics), len(columns), columns.shape[1] + 1, -1))
    moments /= moments[..., -1:, -1:]
    covariances = moments[..., :-1, :-1] - moments[..., :-1, -1:] * moments[..., -1:, :-1]
    return moments[..., -1, :-1], covariances


def _curvature_sample(statistics: list[Lazy], k: int) -> list[Lazy]:
    rows = thinned(statistics[0].n_rows, max(CURVATURE_ROWS, CURVATURE_ROWS_PER_CLASS * k))
    return kept(*on_rows(rows, *statistics))


def _biases_and_intercept(flat: Array, k: int) -> tuple[Array, Array]:
    by_class = flat.reshape(-1, k)
    return by_class[:-1], by_class[-1]


def _damped_inverse(blocks: Array) -> Array:
    eye = np.eye(blocks.shape[-1])
    return np.linalg.inv(blocks * (1 + (DAMPING - 1) * eye) + 1e-6 * eye)
