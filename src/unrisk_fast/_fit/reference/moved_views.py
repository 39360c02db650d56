"""Ways to carry a labelled reference's class probabilities over to shifted rows.

None assumes independent views. Each is fitted to the target rows without their labels.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..._core.arrays import Array
from ..._core.lbfgs import minimise
from ..._core.numerics import inverse_root
from ..._data.rows import Rows
from ..._targets.classes.scores import one_hot
from ..._targets.classes.softmax_fit import fit_temperature
from ...kernels._lazy import Lazy, added, inner, kept, mean, mean_and_variance, outer, stack, sweep

# bench/dependent.py chooses the next two constants. The first is the Student mixture's degrees of
# freedom. The second is the share that is believed of a class mean's movement beyond its view's.
STUDENT_FREEDOM = 8.0
BELIEVED_MOVEMENT = 0.5
# EM takes only so many steps, which keeps it near the reference's fit.
ITERATIONS = 15
# The candidates are fitted on at most so many rows, because they disagree by more than that noise.
FITTING_ROWS = 10_000
# This penalty on the stacked weights, in nats over all rows, only keeps separable classes finite.
RIDGE = 0.1
# With more scores for each row, a full covariance is too costly and too noisy.
MAX_DIMENSIONS = 400


@dataclass(frozen=True)
class Stacked:
    """The model recalibrated by maximum likelihood: softmax(sum_v weight[v] scores[v] + bias)."""

    weights: Array
    biases: Array

    @classmethod
    def fitted(cls, rows: Rows) -> "Stacked":
        n_rows, n_sources, k = rows.scores.shape
        (labels,) = kept(one_hot(rows))
        units = 1 / (rows.scores.std((0, 2), np.float64) + 1e-300)

        def unpack(flat: Array) -> "Stacked":
            return cls(flat[:n_sources] * units, flat[n_sources:])

        def objective(flat: Array) -> tuple[float, Array]:
            logits = unpack(flat).logits(rows)
            probabilities, partition = logits.softmax()
            residuals = probabilities - labels
            losses = partition - (logits * labels).sum()
            slopes = (inner(source, residuals) for source in rows.sources)
            loss, by_biases, *by_weights = sweep(mean(losses), mean(residuals), *slopes)
            gradient = np.r_[np.sum(by_weights, 1) * units, by_biases]
            return loss[0] + RIDGE / 2 * flat @ flat / n_rows, gradient + RIDGE * flat / n_rows

        best = minimise(objective, np.zeros(n_sources + k), tolerance=1e-8, max_iterations=300)
        return unpack(best.x)

    def logits(self, rows: Rows) -> Lazy:
        weighted = [source * weight for source, weight in zip(rows.sources, self.weights)]
        return added(weighted).widened() + self.biases

    def __call__(self, rows: Rows) -> Lazy:
        return self.logits(rows).softmax()[0]

    def shifted(self, by: Array) -> "Stacked":
        return replace(self, biases=self.biases + by)


@dataclass(frozen=True)
class StudentMixture:
    """Multivariate t densities of all views' scores, one mean a class (Peel and McLachlan, 2000).

    Their one full covariance holds the views' dependence.
    """

    units: Array
    """A factor on each score, which gives its view a spread of 1 on the reference."""
    means: Array
    """(views x classes, classes)"""
    whitener: Array
    shares: Array
    temperature: float = 1.0
    """A factor on the log densities, which calibrates them on the reference."""

    @classmethod
    def fitted(cls, rows: Rows) -> "StudentMixture":
        spreads = np.sqrt(rows.scores.var(0, np.float64).mean(1))
        units = np.repeat(1 / np.where(spreads > 0, spreads, 1), rows.width)
        scores = _stacked_scores(rows, units)
        labels = one_hot(rows)
        shares, sums = sweep(mean(labels), outer(scores, labels))
        means = sums / shares
        residuals = scores - means @ labels
        whitener = _whitener(sweep(outer(residuals, residuals))[0], len(rows))
        mixture = cls(units, means, whitener, shares)
        log_joint = mixture._expect(scores)[0].values()
        return replace(mixture, temperature=fit_temperature(log_joint, rows.labels, rows.mass))

    def __call__(self, rows: Rows) -> Lazy:
        log_joint = self._expect(_stacked_scores(rows, self.units))[0]
        return (self.temperature * log_joint).softmax()[0]

    def moved(self, rows: Rows, reference: Rows | None = None) -> "StudentMixture":
        """Returns the mixture after EM on unlabelled rows.

        Given the ``reference``, EM starts from matching each view's mean and spread to it, which
        survives large offsets. Otherwise it starts from this fit.
        """
        scores = _stacked_scores(rows, self.units)
        mixture = self if reference is None else self._matched(scores, reference)
        for _ in range(ITERATIONS):
            mixture = self._maximise(scores, *mixture._expect(scores))
        return mixture

    def _matched(self, scores: Lazy, reference: Rows) -> "StudentMixture":
        centre, variances = mean_and_variance(scores)
        old_centre, old_variances = mean_and_variance(_stacked_scores(reference, self.units))
        scales = np.sqrt(_ratio_by_view(variances, old_variances, len(self.shares))).clip(1e-3)
        means = centre[:, None] + (self.means - old_centre[:, None]) * scales
        return replace(self, means=means, whitener=self.whitener / scales.T)

    def _expect(self, scores: Lazy) -> tuple[Lazy, Lazy]:
        """Returns each class's log share plus its log density, up to a constant, and the weight of
        each row in that class's moments."""
        z = self.whitener @ scores
        centres = self.whitener @ self.means
        # This is the degrees of freedom plus the squared distance from each class's mean.
        distances = (-2 * centres.T) @ z + z.squares() + (STUDENT_FREEDOM + (centres**2).sum(0))
        # Each view's scores sum to zero, so one in k of them is no dimension.
        power = STUDENT_FREEDOM + len(scores) * (1 - 1 / len(self.shares))
        # Rounding could take a distance below its least value, so that is the floor.
        log_joint = distances.log(STUDENT_FREEDOM).affine(-power / 2, np.log(self.shares))
        return log_joint, power / distances

    def _maximise(self, scores: Lazy, log_joint: Lazy, weights: Lazy) -> "StudentMixture":
        """Returns the mixture that one E step's results give. Each view may freely change its
        offset and its scale, but the class means are otherwise pulled back towards this fit's."""
        posterior = log_joint.softmax()[0]
        weights *= posterior
        scaled = scores * weights.sum().sqrt()
        shares, masses, sums, second_moments = sweep(
            mean(posterior), mean(weights), outer(scores, weights), outer(scaled, scaled)
        )
        shares = shares + 1e-9
        masses = masses + 1e-9 / scores.n_rows
        free_means = sums / masses

        new = free_means - (free_means @ shares)[:, None]
        old = self.means - (self.means @ shares)[:, None]
        scales = _ratio_by_view((new * old) @ shares, old**2 @ shares, len(shares)).clip(0)
        means = free_means + (1 - BELIEVED_MOVEMENT) * (scales * old - new)

        pulled = free_means - means
        within = second_moments - (free_means * masses) @ free_means.T
        whitener = _whitener(within + (pulled * masses) @ pulled.T, scores.n_rows)
        return replace(self, means=means, whitener=whitener, shares=shares)


def _stacked_scores(rows: Rows, units: Array) -> Lazy:
    return stack(rows.sources).widened() * units


def _ratio_by_view(above: Array, below: Array, k: int) -> Array:
    """Returns the ratio of the sums within each view, as a column with one entry for each score."""
    ratios = (above.reshape(-1, k).sum(1) + 1e-12) / (below.reshape(-1, k).sum(1) + 1e-12)
    return np.repeat(ratios, k)[:, None]


def _whitener(covariance: Array, n_rows: int) -> Array:
    """The covariance is shrunk more as its side nears the number of rows."""
    ridge = (1e-3 + (len(covariance) / n_rows) ** 2) * np.diag(covariance) + 1e-6
    return inverse_root(covariance + np.diag(ridge), 1e-14)
