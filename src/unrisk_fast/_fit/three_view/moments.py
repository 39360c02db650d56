"""The paper's estimators: class means from third moments, and the risk from class means."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._core.arrays import Array
from ..._core.errors import InputError, option
from ..._core.lbfgs import minimise
from ..._core.numerics import Seed, inverse_root
from ..._summarise.summary import MAX_TENSOR_CLASSES, Moments, Summary, group_scores
from ...kernels._api import match, tensor_power, third_moment
from ..base import RISK, Fit, Mean, Quantity, Sensitivity
from .influence import ThreeView

REPLICATES = 16  # groups of the sample that measure the noise; each costs one more solution
SATURATED = 1e-5  # the least eigenvalue of the squashed scores' correlations that is not rounding


@dataclass(frozen=True)
class Components:
    shares: Array
    means: list[Array]
    """For each view, (columns, components)."""
    converged: bool = True


def _pseudo_inverse(matrix: Array, rank: int) -> Array:
    left, values, right = np.linalg.svd(matrix)
    return (right[:rank].T / (values[:rank] + 1e-14 * values[0])) @ left[:, :rank].T


def by_power_method(tensor: Array, rank: int, rng: Seed) -> Components:
    """Maps views 1 and 2 onto view 3, whitens, and decomposes (Anandkumar et al., section 3.3)."""
    p12, p13, p23 = tensor[:, :, -1], tensor[:, -1], tensor[-1]
    inverse = _pseudo_inverse(p12, rank)
    first, second = p23.T @ inverse, p13.T @ inverse.T
    values, vectors = np.linalg.eigh((first @ p13 + p13.T @ first.T) / 2)
    top = np.argsort(-np.abs(values))[:rank]
    roots = np.sqrt(np.abs(values[top]) + 1e-14 * np.abs(values).max())
    whitener = (vectors[:, top] / roots).T
    found = tensor_power(
        _transformed(tensor, [whitener @ first, whitener @ second, whitener]), rank, rng
    )
    weights = np.maximum(found.weights, 1e-6)
    third, shares = (vectors[:, top] * roots) @ found.vectors * weights, weights**-2
    unmix = np.linalg.pinv(third).T / shares
    return Components(shares, [p13 @ unmix, p23 @ unmix, third], found.converged)


def _transformed(tensor: Array, maps: list[Array]) -> Array:
    for matrix in maps:
        tensor = np.tensordot(tensor, matrix, (0, 1))
    return tensor


def refined(tensor: Array, whiteners: list[Array], start: Components, n_rows: float) -> Components:
    """Minimises n |W (T - sum_c a_c (x) b_c (x) c_c)|^2 / 2, a chi-square as W whitens."""
    target = _transformed(tensor, whiteners)
    roots = np.cbrt(np.maximum(start.shares, 1e-9))
    first = np.array([w @ m * roots for w, m in zip(whiteners, start.means)])
    d = len(target)

    def objective(flat: Array) -> tuple[float, Array]:
        a, b, c = flat.reshape(first.shape)
        pairs = (b[:, None] * c).reshape(d * d, -1)
        error = a @ pairs.T - target.reshape(d, -1)
        by_a = (error.T @ a).reshape(d, d, -1)
        gradient = [error @ pairs, (by_a * c).sum(1), (by_a * b[:, None]).sum(0)]
        return n_rows * np.vdot(error, error) / 2, n_rows * np.ravel(gradient)

    found = minimise(objective, first.ravel(), 1e-7, 1000)
    means = [np.linalg.pinv(w) @ f for w, f in zip(whiteners, found.x.reshape(first.shape))]
    constants = [np.where(m[-1] == 0, 1e-300, m[-1]) for m in means]
    scaled = [m / constant for m, constant in zip(means, constants)]
    return Components(np.prod(constants, axis=0), scaled, found.converged)


def why_no_moments(summary: Summary) -> str | None:
    if summary.moments is None:
        return f"forms a k^3 tensor, and takes at most {MAX_TENSOR_CLASSES} classes"
    if summary.schema.model_kind or summary.schema.judges_votes:
        return f"needs a loss that adds up over the views, which votes and {option('model')} lack"
    return None


class WithRisk(Fit):
    """Another fit, but for its risk."""

    def __init__(self, base: Fit, risk: Mean, name: str, sensitivity: Sensitivity | None) -> None:
        self.base, self._risk, self.name, self.sensitivity = base, risk, name, sensitivity
        self.rows, self.predict, self.soft_labels = base.rows, base.predict, base.soft_labels

    def mean(self, quantity: Quantity) -> Mean:
        return self._risk if quantity == RISK else self.base.mean(quantity)

    def without_work(self) -> Self:
        self.base.without_work()
        return self


def class_scores(moments: Moments, found: Components) -> Array:
    """X of equation 18: each component's share times its mean score for each class."""
    unmixed = [np.linalg.pinv(m) @ cross.T for m, cross in zip(found.means, moments.cross)]
    return np.sum(unmixed, axis=0) / (2 * moments.count)


class MomentRisk:
    """risk = mean A(x) - slope trace(X), with its noise measured on the sample."""

    def __init__(self, summary: Summary) -> None:
        assert summary.moments
        self.rows, self.n_rows = summary.sample, summary.n_rows
        self.moments = summary.moments * (1 / summary.moments.count)
        self.scores, self.squashed = group_scores(self.rows), summary.squashing.apply(self.rows)
        self.partition, self.piloted = self.rows.partition(), bool(summary.squashing.centre.any())
        self.whiteners, self.saturated = [], False
        for z in self.squashed:
            gram = z.T @ z / len(z)
            sizes = np.sqrt(np.diag(gram)) + 1e-300
            gram = gram / sizes / sizes[:, None]
            self.saturated |= bool(np.linalg.eigvalsh(gram)[0] < SATURATED)
            self.whiteners.append(inverse_root(gram, 1e-14) / sizes)

    def start_from(self, labels: Array) -> Components:
        means = [z.T @ labels.T / labels.sum(1) for z in self.squashed]
        return Components(labels.mean(1), means)

    def solve(
        self, moments: Moments, start: Components | None, refine: bool, rng: Seed
    ) -> Components:
        found = start or by_power_method(moments.tensor, len(moments.tensor), rng)
        return refined(moments.tensor, self.whiteners, found, self.n_rows) if refine else found

    def risk(self, moments: Moments, found: Components, optimistic: bool) -> float:
        gains = class_scores(moments, found)
        if optimistic:
            gains = gains[np.argsort(match(np.nan_to_num(gains, posinf=0, neginf=0)))]
        return float(moments.partition - self.rows.schema.slope * np.trace(gains))

    def sample_moments(self, rows: Array | slice, weights: Array) -> Moments:
        z, h = ([x[rows] for x in each] for each in (self.squashed, self.scores))
        weighted, total = [x * weights[:, None] for x in z], np.sum(h, axis=0)
        cross = np.array([(total - own).T @ x for own, x in zip(h, weighted)])
        tensor = third_moment(weighted[0], z[1], z[2], threads=1) * len(weights)
        return Moments(tensor, cross, float(weights @ self.partition[rows]))

    def fit(
        self, mixture: ThreeView, method: str, rng: np.random.Generator
    ) -> tuple[Fit, bool] | None:
        """The fit and whether it converged; None if the equations have no stable solution."""
        posterior = mixture.work.posterior
        start = self.start_from(posterior) if method == "auto" else None
        tilt = posterior * mixture.density()
        try:
            with np.errstate(all="ignore"):
                value, error, shift, converged = self.estimate(
                    start, method != "power", tilt.sum(0), rng
                )
        except (np.linalg.LinAlgError, InputError):
            return None
        if not np.isfinite(value + error + shift):
            return None
        assert mixture.sensitivity
        shift -= float((tilt * self.rows.loss()).sum(0).mean())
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
        # A row and its repeats share a group, and the sample sees only a share of the repeats.
        n, originals = len(self.rows), self.rows.originals
        copies = (np.bincount(originals) ** 2).sum() / n
        scale = np.sqrt((n / self.n_rows + copies - 1) / copies * REPLICATES**2 / (REPLICATES - 1))
        group = (rng.permutation(n) % REPLICATES)[originals]
        members = [np.flatnonzero(group == g) for g in range(REPLICATES) if (group == g).any()]
        parts = [self.sample_moments(rows, np.full(len(rows), 1 / n)) for rows in members]
        whole = sum(parts[1:], parts[0])
        noise = [shift((part + whole * -part.count) * scale) for part in parts]
        tilted = self.sample_moments(slice(None), (density - density.mean()) / n)
        error = np.sqrt(np.mean(np.square(noise)))
        return value, float(error), shift(tilted), found.converged
