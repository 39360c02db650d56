"""The paper's estimator of the risk, from the moments of all the rows."""

from dataclasses import replace

import numpy as np

from ..._core.arrays import Array
from ..._core.errors import InputError, option
from ..._core.numerics import Seed, inverse_root
from ..._data.estimate import Mean
from ..._data.predictive import Predictive
from ..._data.quantity import Quantity
from ..._summarise.population import Population
from ..._summarise.summary import MAX_TENSOR_CLASSES, Moments, Summary, group_scores
from ..._targets.classes.scores import RISK, classes_of, loss, partition
from ...kernels._api import match
from ...kernels._lazy import inner, kept, stored, sweep
from ..base import Fit, Sensitivity
from .decomposition import Components, by_power_method, refined
from .dependence import shared_noise
from .influence import ThreeView

REPLICATES = 16  # groups of the sample that measure the noise; each costs one more solution
SATURATED = 1e-5  # the least eigenvalue of the squashed scores' correlations that is not rounding


def why_no_moments(summary: Summary) -> str | None:
    if not summary.schema.views:
        return "needs three views"
    if summary.moments is None:
        return f"forms a k^3 tensor, and takes at most {MAX_TENSOR_CLASSES} classes"
    if summary.schema.model_kind or summary.schema.judged_kind == "votes":
        return f"needs a loss that adds up over the views, which votes and {option('model')} lack"
    return None


class WithRisk(Fit):
    """Another fit, but for its risk."""

    def __init__(self, base: Fit, risk: Mean, name: str, sensitivity: Sensitivity | None) -> None:
        self.base, self.name, self.sensitivity = base, name, sensitivity
        self.take_sweep_of(base)
        self.tables = base.tables
        self.reported = base.reported | {RISK: risk}

    def means(self, quantities: list[Quantity]) -> list[Mean]:
        found = zip(quantities, self.base.means(quantities))
        return [self.reported[RISK] if quantity == RISK else mean for quantity, mean in found]

    def corrections(self) -> tuple[float, list[Predictive]]:
        return self.base.corrections()


def class_scores(moments: Moments, found: Components) -> Array:
    """X of equation 18: each component's share times its mean score for each class."""
    unmixed = [np.linalg.pinv(m) @ cross.T for m, cross in zip(found.means, moments.cross)]
    return np.sum(unmixed, axis=0) / (2 * moments.count)


class MomentRisk:
    """risk = mean A(x) - slope trace(X), with its noise measured on the sample."""

    def __init__(self, summary: Summary, population: Population) -> None:
        assert summary.moments
        self.rows, self.n_rows, self.noise = summary.sample, summary.n_rows, population.label_noise
        self.moments = summary.moments * (1 / summary.moments.count)
        self.scores, self.squashed = group_scores(self.rows), summary.squashing.apply(self.rows)
        self.partition = partition(self.rows).values()[0]
        self.piloted = bool(summary.squashing.centre.any())
        self.shares = self.rows.mass / self.rows.mass.sum()
        self.whiteners, self.saturated = [], False
        for z in self.squashed:
            gram = z.T * self.shares @ z
            sizes = np.sqrt(np.diag(gram)) + 1e-300
            gram = gram / sizes / sizes[:, None]
            self.saturated |= bool(np.linalg.eigvalsh(gram)[0] < SATURATED)
            self.whiteners.append(inverse_root(gram, 1e-14) / sizes)

    def start_from(self, labels: Array) -> Components:
        labels = labels * self.shares
        return Components(labels.sum(1), [z.T @ labels.T / labels.sum(1) for z in self.squashed])

    def solve(
        self, moments: Moments, start: Components | None, refine: bool, rng: Seed
    ) -> Components:
        found = start or by_power_method(moments.tensor, len(moments.tensor), rng)
        return refined(moments.tensor, self.whiteners, found, self.n_rows) if refine else found

    def risk(self, moments: Moments, found: Components, optimistic: bool) -> float:
        gains = class_scores(moments, found)
        if optimistic:
            gains = gains[np.argsort(match(np.nan_to_num(gains, posinf=0, neginf=0)))]
        return float(moments.partition - classes_of(self.rows.schema).slope * np.trace(gains))

    def sample_moments(self, rows: Array | slice, weights: Array) -> Moments:
        z, h = ([x[rows] for x in each] for each in (self.squashed, self.scores))
        return Moments.of(h, z, self.partition[rows], weights)

    def fit(
        self, mixture: ThreeView, method: str, rng: np.random.Generator
    ) -> tuple[Fit, bool] | None:
        """The fit and whether it converged; None if the equations have no stable solution."""
        statistics = kept(*mixture.posterior.statistics(self.rows))
        (posterior,) = kept(mixture.posterior.mixture.posterior(statistics))
        start = self.start_from(posterior.values()) if method == "auto" else None
        refine = method != "power"
        tilt = posterior * shared_noise(statistics, posterior) * mixture.dependence.hidden_reach
        density, direct = sweep(stored(tilt.sum()), inner(tilt, loss(self.rows)))
        try:
            with np.errstate(all="ignore"):
                value, error, shift, converged = self.estimate(start, refine, density[0], rng)
        except (np.linalg.LinAlgError, InputError):
            return None
        if not np.isfinite(value + error + shift):
            return None
        assert mixture.sensitivity
        shift -= float(direct.sum())
        risk = Mean(value, error, self.n_rows, self.n_rows, REPLICATES)
        name = mixture.name if method == "auto" else method
        return WithRisk(mixture, risk, name, replace(mixture.sensitivity, risk=shift)), converged

    def estimate(
        self, start: Components | None, refine: bool, density: Array, rng: np.random.Generator
    ) -> tuple[float, float, float, bool]:
        """The risk, its standard error, its shift if the rows' density rose by the factor
        ``density``, and whether the solver converged. Without a start the power method finds
        one, and the classes are matched as in equation 17."""
        seed, optimistic = int(rng.integers(1 << 32)), start is None
        found = self.solve(self.moments, start, refine, seed)
        value = self.risk(self.moments, found, optimistic)

        def shift(change: Moments) -> float:
            moved = self.moments + change
            again = self.solve(moved, found if refine else None, refine, seed)
            return self.risk(moved, again, optimistic) - value

        # How random groups of the sample differ, scaled down, mimics the noise of all the rows.
        # A row and its repeats share a group.
        n, originals = len(self.rows), self.rows.originals
        own = self.noise / self.shares.clip(1e-300)
        copies = (np.bincount(originals) ** 2).sum() / n
        sizes = self.shares * np.sqrt(own / copies * REPLICATES**2 / (REPLICATES - 1))
        group = (rng.permutation(n) % REPLICATES)[originals]
        members = [np.flatnonzero(group == g) for g in range(REPLICATES) if (group == g).any()]
        parts = [self.sample_moments(rows, sizes[rows]) for rows in members]
        whole = sum(parts[1:], parts[0])
        whole *= 1 / whole.count
        mean = whole if self.rows.stands_for is None and self.rows.weights is None else self.moments
        noise = [shift(part + mean * -part.count) for part in parts]
        tilted = self.sample_moments(slice(None), (density - density @ self.shares) * self.shares)
        error = np.sqrt(np.mean(np.square(noise)))
        return value, float(error), shift(tilted), found.converged
