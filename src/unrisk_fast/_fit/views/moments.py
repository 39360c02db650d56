"""The paper's estimator of the risk, from the moments of all the rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.errors import InputError, option
from ..._core.numerics import inverse_root
from ..._data.estimate import Mean
from ..._data.predictive import Predictive
from ..._data.quantity import Quantity
from ..._summarise.moments import MAX_TENSOR_CLASSES, Moments, group_scores
from ..._summarise.population import Population
from ..._summarise.summary import Summary
from ..._targets.classes.scores import RISK, classes_of, loss, partition
from ...kernels._api import match
from ...kernels._lazy import inner, kept, stored, sweep
from ..base import Fit, Sensitivity
from .decomposition import Components, by_power_method, refined
from .influence import ThreeView
from .shared_noise import density_change

# The noise is measured on so many parts of the sample. Each part costs one more solution.
REPLICATES = 16
# A smaller eigenvalue of the squashed scores' correlations is only rounding.
SATURATED = 1e-5


def why_no_moments(summary: Summary) -> str | None:
    """Returns the rest of a sentence that starts with the method's name, or None if it can run."""
    if not summary.schema.views:
        return "needs three views"
    if summary.moments is None:
        return f"forms a k^3 tensor, and takes at most {MAX_TENSOR_CLASSES} classes"
    if summary.schema.model_kind or summary.schema.judged_kind == "votes":
        return f"needs a loss that adds up over the views, which votes and {option('model')} lack"
    return None


class WithRisk(Fit):
    """The same as another fit, except for its risk."""

    def __init__(self, base: Fit, risk: Mean, name: str, sensitivity: Sensitivity | None) -> None:
        self.base = base
        self.name = name
        self.sensitivity = sensitivity
        self.take_sweep_of(base)
        self.tables = base.tables
        self.reported = base.reported | {RISK: risk}

    def means(self, quantities: list[Quantity]) -> list[Mean]:
        means = zip(quantities, self.base.means(quantities))
        return [self.reported[RISK] if quantity == RISK else mean for quantity, mean in means]

    def corrections(self) -> tuple[float, list[Predictive]]:
        return self.base.corrections()


def _class_scores(moments: Moments, components: Components) -> Array:
    """Returns X of equation 18: each component's share times its mean score for each class."""
    unmixed = [
        np.linalg.pinv(means) @ cross.T for means, cross in zip(components.means, moments.cross)
    ]
    # Each group's cross moments hold the other two groups' scores, so every score counts twice.
    return np.sum(unmixed, axis=0) / (2 * moments.count)


class _Solution(NamedTuple):
    risk: float
    error: float
    """The risk's standard error."""
    shift: float
    """How far the estimate would move if the rows' density changed as was given."""
    converged: bool


class MomentRisk:
    """risk = mean A(x) - slope trace(X), where A is the part of the loss that needs no label.

    The moments are those of all the rows, and their noise is measured on the sample.
    """

    def __init__(self, summary: Summary, population: Population) -> None:
        assert summary.moments
        self.rows = summary.sample
        self.n_rows = summary.n_rows
        self.noise = population.seen_noise
        self.moments = summary.moments * (1 / summary.moments.count)
        self.scores = group_scores(self.rows)
        self.squashed = summary.squashing.apply(self.rows)
        self.partition = partition(self.rows).values()[0]
        self.row_shares = self.rows.mass / self.rows.mass.sum()
        self.piloted = bool(summary.squashing.centre.any())
        """Whether the squashing was centred on the scores."""
        self.saturated = False
        """Whether the squashing has left some group's scores all but collinear."""
        self.whiteners = []
        for z in self.squashed:
            gram = z.T * self.row_shares @ z
            sizes = np.sqrt(np.diag(gram)) + 1e-300
            gram = gram / sizes / sizes[:, None]
            self.saturated |= bool(np.linalg.eigvalsh(gram)[0] < SATURATED)
            self.whiteners.append(inverse_root(gram, 1e-14) / sizes)

    def fit(
        self, three_view: ThreeView, method: str, rng: np.random.Generator
    ) -> tuple[Fit, bool] | None:
        """Returns ``three_view`` with this risk, and whether the solver converged. It returns None
        if the equations have no stable solution."""
        statistics = kept(*three_view.posterior.statistics(self.rows))
        (posterior,) = kept(three_view.posterior.mixture.posterior(statistics))
        start = self._components_from(posterior.values()) if method == "auto" else None
        # Hidden dependence would move the true risk as well, and only the difference is a bias.
        hidden = three_view.dependence.hidden_bias_factor
        change = posterior * density_change(statistics, posterior) * hidden
        density, true_shift = sweep(stored(change.sum()), inner(change, loss(self.rows)))
        try:
            with np.errstate(all="ignore"):
                solution = self._solve(start, method != "power", density[0], rng)
        except (np.linalg.LinAlgError, InputError):
            return None
        if not np.isfinite(solution.risk + solution.error + solution.shift):
            return None

        assert three_view.sensitivity
        bias = solution.shift - float(true_shift.sum())
        sensitivity = replace(three_view.sensitivity, risk=bias)
        risk = Mean(solution.risk, solution.error, self.n_rows, self.n_rows, REPLICATES)
        name = three_view.name if method == "auto" else method
        return WithRisk(three_view, risk, name, sensitivity), solution.converged

    def _components_from(self, soft_labels: Array) -> Components:
        masses = soft_labels * self.row_shares
        shares = masses.sum(1)
        return Components(shares, [z.T @ masses.T / shares for z in self.squashed])

    def _solve(
        self, start: Components | None, refine: bool, density: Array, rng: np.random.Generator
    ) -> _Solution:
        """``density`` is a relative change in each sampled row's density. Without a ``start``, the
        power method finds one, and the classes are then matched as in equation 17."""
        seed = int(rng.integers(1 << 32))
        optimistic = start is None

        def decompose(moments: Moments, start: Components | None) -> Components:
            components = start or by_power_method(moments.tensor, len(moments.tensor), seed)
            if refine:
                components = refined(moments.tensor, self.whiteners, components, self.n_rows)
            return components

        components = decompose(self.moments, start)
        risk = self._risk(self.moments, components, optimistic)

        def shift_from(change: Moments) -> float:
            moved = self.moments + change
            again = decompose(moved, components if refine else None)
            return self._risk(moved, again, optimistic) - risk

        shifts = [shift_from(change) for change in self._noise_replicates(rng)]
        error = float(np.sqrt(np.mean(np.square(shifts))))
        weights = (density - density @ self.row_shares) * self.row_shares
        shift = shift_from(self._sample_moments(slice(None), weights))
        return _Solution(risk, error, shift, components.converged)

    def _risk(self, moments: Moments, components: Components, optimistic: bool) -> float:
        class_scores = _class_scores(moments, components)
        if optimistic:
            classes = match(np.nan_to_num(class_scores, posinf=0, neginf=0))
            class_scores = class_scores[np.argsort(classes)]
        slope = classes_of(self.rows.schema).slope
        return float(moments.partition - slope * np.trace(class_scores))

    def _noise_replicates(self, rng: np.random.Generator) -> list[Moments]:
        """Returns changes in the moments that are each as large as the noise of all the rows.

        Each is how one random part of the sample differs from the mean, scaled to that size. A row
        and its repeats stay in one part.
        """
        n_sampled = len(self.rows)
        originals = self.rows.originals
        noise_ratios = self.noise / self.row_shares.clip(1e-300)
        mean_repeats = (np.bincount(originals) ** 2).sum() / n_sampled
        scales = np.sqrt(noise_ratios / mean_repeats * REPLICATES**2 / (REPLICATES - 1))
        weights = self.row_shares * scales

        part_of_row = (rng.permutation(n_sampled) % REPLICATES)[originals]
        members = [np.flatnonzero(part_of_row == part) for part in np.unique(part_of_row)]
        parts = [self._sample_moments(rows, weights[rows]) for rows in members]
        centre = self.moments
        if self.rows.stands_for is None and self.rows.weights is None:
            total = sum(parts[1:], parts[0])
            centre = total * (1 / total.count)
        return [part + centre * -part.count for part in parts]

    def _sample_moments(self, rows: Array | slice, weights: Array) -> Moments:
        scores = [group[rows] for group in self.scores]
        squashed = [group[rows] for group in self.squashed]
        return Moments.of(scores, squashed, self.partition[rows], weights)
