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

# bench/dependent.py chooses the first two.
TAILS = 8.0  # the degrees of freedom of the Student mixture
FREEDOM = 0.5  # how much of a class mean's own movement is believed, beyond its view's
ITERATIONS = 15  # of EM; stopping early keeps it near the reference's fit
FITTING_ROWS = 10_000  # the members' disagreement outweighs the noise of this many
RIDGE = 0.1  # on the stacked weights, summed over rows: it only keeps separable classes finite
MAX_DIMENSIONS = 400  # past this a full covariance is too costly and too noisy


@dataclass(frozen=True)
class Stacked:
    """The model recalibrated by maximum likelihood: softmax(sum_v weight[v] scores[v] + bias)."""

    weights: Array
    biases: Array

    @classmethod
    def fitted(cls, rows: Rows) -> "Stacked":
        (n, width, k), (labels,) = rows.scores.shape, kept(one_hot(rows))
        units = 1 / (rows.scores.std((0, 2), np.float64) + 1e-300)

        def objective(flat: Array) -> tuple[float, Array]:
            logits = cls(flat[:width] * units, flat[width:]).logits(rows)
            p, partition = logits.softmax()
            residual, losses = p - labels, partition - (logits * labels).sum()
            slopes = (inner(x, residual) for x in rows.sources)
            loss, by_biases, *by_weights = sweep(mean(losses), mean(residual), *slopes)
            gradient = np.r_[np.sum(by_weights, 1) * units, by_biases]
            return loss[0] + RIDGE / 2 * flat @ flat / n, gradient + RIDGE * flat / n

        flat, _ = minimise(objective, np.zeros(width + k), 1e-8, 300)
        return cls(flat[:width] * units, flat[width:])

    def logits(self, rows: Rows) -> Lazy:
        return added([x * w for x, w in zip(rows.sources, self.weights)]).widened() + self.biases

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
    means: Array
    """(views x classes, classes)"""
    whitener: Array
    shares: Array
    temperature: float = 1.0

    @classmethod
    def fitted(cls, rows: Rows) -> "StudentMixture":
        k, y = rows.width, rows.labels
        spread = np.sqrt(rows.scores.var(0, np.float64).mean(1))
        units = np.repeat(1 / np.where(spread > 0, spread, 1), k)
        x, labels = _flat(rows, units), one_hot(rows)
        shares, sums = sweep(mean(labels), outer(x, labels))
        residual = x - (sums / shares) @ labels
        whitener = _whitener(sweep(outer(residual, residual))[0], len(y))
        found = cls(units, sums / shares, whitener, shares)
        return replace(
            found, temperature=fit_temperature(found._expect(x)[0].values(), y, rows.mass)
        )

    def _expect(self, x: Lazy) -> tuple[Lazy, Lazy]:
        """Each class's log density, and the weight of each row in that class's moments."""
        z, centres = self.whitener @ x, self.whitener @ self.means
        spread = (-2 * centres.T) @ z + z.squares() + (TAILS + (centres**2).sum(0))
        power = TAILS + len(x) * (1 - 1 / len(self.shares))
        log_spread = spread.log(TAILS)  # which rounding could otherwise take below its least
        return log_spread.affine(-power / 2, np.log(self.shares)), power / spread

    def __call__(self, rows: Rows) -> Lazy:
        return (self.temperature * self._expect(_flat(rows, self.units))[0]).softmax()[0]

    def moved(self, rows: Rows, reference: Rows | None = None) -> "StudentMixture":
        """EM on unlabelled rows. Given the ``reference``, it starts from matching each view's
        mean and spread, which survives large offsets; without, from the reference's own fit."""
        x, k, now = _flat(rows, self.units), len(self.shares), self
        if reference is not None:
            after, before = map(mean_and_variance, (x, _flat(reference, self.units)))
            scale = np.sqrt(_view_ratio(after[1], before[1], k)).clip(1e-3)
            means = after[0][:, None] + (self.means - before[0][:, None]) * scale
            now = replace(self, means=means, whitener=self.whitener / scale.T)
        for _ in range(ITERATIONS):
            log_joint, weights = now._expect(x)
            posterior = log_joint.softmax()[0]
            weights *= posterior
            scaled = x * weights.sum().sqrt()
            found = sweep(mean(posterior), mean(weights), outer(x, weights), outer(scaled, scaled))
            shares, mass = found[0] + 1e-9, found[1] + 1e-9 / len(rows)
            own = found[2] / mass
            new, old = (m - (m @ shares)[:, None] for m in (own, self.means))
            scale = _view_ratio((new * old) @ shares, old**2 @ shares, k).clip(0)
            means = own + (1 - FREEDOM) * (scale * old - new)
            scatter = found[3] - (own * mass) @ own.T + ((own - means) * mass) @ (own - means).T
            now = replace(self, means=means, whitener=_whitener(scatter, len(rows)), shares=shares)
        return now


def _flat(rows: Rows, units: Array) -> Lazy:
    return stack(rows.sources).widened() * units


def _view_ratio(above: Array, below: Array, k: int) -> Array:
    """The ratio of sums within each view, as a column with one entry a score."""
    above, below = (x.reshape(-1, k).sum(1) + 1e-12 for x in (above, below))
    return np.repeat(above / below, k)[:, None]


def _whitener(covariance: Array, n: int) -> Array:
    ridge = (1e-3 + (len(covariance) / n) ** 2) * np.diag(covariance) + 1e-6
    return inverse_root(covariance + np.diag(ridge), 1e-14)
