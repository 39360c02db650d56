"""Class probabilities after a change that nothing explains, under three different assumptions.

None can be checked without labels. Each undoes every column's change of mean and spread first,
as batch normalisation does on new data (Schneider et al., 2020).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import softmax
from ..._data.features import FeatureTable
from ..._data.predictive import Predictive
from ..._data.rows import Rows
from ..._data.schema import Schema
from ..._shift.baseline import Baseline
from ..._targets.classes.scores import FromChances
from ..._targets.classes.softmax_fit import balancing_shift, fit_temperature
from ..._targets.classes.target import Classes
from ...kernels._lazy import lazy
from .moved_views import FITTING_ROWS, MAX_DIMENSIONS, StudentMixture
from .shifted import Candidate

LEAST_SPREAD = 0.1  # of a column's usual one: a column that has died is not blown up
COMPONENTS = 20, 200  # principal ones for the clusters: two for each class, within these
CLUSTER_STEPS = 3  # of EM; more let the clusters stray from the classes
CLUSTER_RIDGE = 0.01


@dataclass(frozen=True)
class Standard:
    """Any rows' columns and scores, with the mean and spread that the reference's would have."""

    baseline: Baseline
    scales: Array | float = 1.0
    shifts: Array | float = 0.0

    @classmethod
    def fitted(cls, baseline: Baseline, rows: Rows, factors: Array) -> "Standard":
        plain, weights = cls(baseline), baseline.weights * factors
        before, now = plain.columns(baseline.rows), plain.columns(rows)
        centre = weights @ before
        spread = np.sqrt(weights @ (before - centre) ** 2)
        scales = spread / np.maximum(now.std(0, float), LEAST_SPREAD * spread + 1e-30)
        return cls(
            baseline,
            scales.astype(np.float32),
            (centre - scales * now.mean(0, float)).astype(np.float32),
        )

    @property
    def slopes(self) -> Array:
        """(columns, classes): the scores' linear part."""
        baseline = self.baseline
        return baseline.linear if len(baseline.columns) else np.eye(len(baseline.shares))

    def _raw(self, rows: Rows) -> Array:
        """Without features, the scores stand in for them."""
        baseline = self.baseline
        return (
            baseline.design.lines(baseline.table_of(rows))
            if len(baseline.columns)
            else baseline.logits_of(rows)
        )

    def columns(self, rows: Rows) -> Array:
        return self._raw(rows) * self.scales + self.shifts

    def logits(self, rows: Rows) -> Array:
        change = self._raw(rows) * (self.scales - 1) + self.shifts
        return self.baseline.calibration.logits(
            self.baseline.logits_of(rows) + change @ self.slopes
        )


@dataclass(frozen=True)
class Balanced:
    """The model's confidence, with a class mix imposed on the rows (Lu et al.'s COT, 2023)."""

    standard: Standard
    shift: Array

    @classmethod
    def fitted(cls, standard: Standard, rows: Rows, shares: Array) -> "Balanced":
        return cls(standard, balancing_shift(standard.logits(rows).T, shares, np.ones(len(rows))))

    def __call__(self, rows: Rows) -> Array:
        return softmax(self.standard.logits(rows) + self.shift, 1)


@dataclass(frozen=True)
class Clusters:
    """Gaussians with one covariance on the principal components, moved by EM."""

    standard: Standard
    slopes: Array
    intercepts: Array

    @classmethod
    def fitted(cls, standard: Standard, rows: Rows, chances: Array) -> "Clusters":
        x = standard.columns(rows)
        x = x - (centre := x.mean(0))
        axes = np.linalg.eigh((x.T @ x).astype(float))[1][
            :, -np.clip(2 * chances.shape[1], *COMPONENTS) :
        ]
        z = x @ axes
        for _ in range(CLUSTER_STEPS):
            mass = chances.sum(0) + 1e-6
            means = z.T @ chances / mass
            within = (z.T @ z - means * mass @ means.T) / len(z)
            ridge = CLUSTER_RIDGE * np.trace(within) / len(within) + 1e-12
            slopes = np.linalg.solve(within + ridge * np.eye(len(within)), means)
            intercepts = np.log(mass) - (means * slopes).sum(0) / 2
            chances = softmax(z @ slopes + intercepts, 1)
        return cls(standard, axes @ slopes, intercepts - centre @ axes @ slopes)

    def logits(self, rows: Rows) -> Array:
        return self.standard.columns(rows) @ self.slopes + self.intercepts

    def cooled(self, temperature: float) -> "Clusters":
        return Clusters(self.standard, temperature * self.slopes, temperature * self.intercepts)

    def __call__(self, rows: Rows) -> Array:
        return softmax(self.logits(rows), 1)


@dataclass(frozen=True)
class Slices:
    """The scores' linear part, over three slices of the columns, as three dependent views."""

    standard: Standard
    mixture: StudentMixture

    @staticmethod
    def views(standard: Standard, rows: Rows) -> Rows:
        x, slopes = standard.columns(rows), standard.slopes
        views = [x[:, v::3] @ slopes[v::3] for v in range(3)]
        scores = (
            np.stack([*views, standard.baseline.logits_of(rows)], axis=1)
            .clip(-1e4, 1e4)
            .astype(np.float32)
        )
        schema = Schema(Classes(rows.schema.target.names), "logits", (0, 1, 2), "logits")
        return Rows(
            schema, scores, np.zeros((len(rows), 0)), FeatureTable.blank(len(rows), 0), rows.y
        )

    def __call__(self, rows: Rows) -> Array:
        return self.mixture(self.views(self.standard, rows)).values().T


def candidate(
    baseline: Baseline, name: str, chances: Callable[[Rows], Array], on_reference: Array
) -> Candidate:
    """Both give class probabilities as (rows, classes)."""
    return Candidate(name, FromChances(chances), Predictive(baseline.rows, lazy(on_reference.T)))


class Drifted:
    """The three as fitted on the reference, ready to be moved to any rows."""

    def __init__(self, baseline: Baseline) -> None:
        self.baseline, self.plain, rows = baseline, Standard(baseline), baseline.rows
        some, k = rows.take(baseline.typical), rows.width
        clusters = Clusters.fitted(self.plain, some, baseline.chances[baseline.typical])
        self.temperature = fit_temperature(clusters.logits(some).T, some.labels)
        self.clustered = clusters.cooled(self.temperature)(rows)
        self.sliced: tuple[StudentMixture, Rows, Array] | None = None
        enough = np.bincount(some.labels, minlength=k).min() >= 2
        if len(baseline.columns) >= 3 and 4 * k <= MAX_DIMENSIONS and enough:
            views = Slices.views(self.plain, some)
            mixture = StudentMixture.fitted(views)
            self.sliced = mixture, views, Slices(self.plain, mixture.moved(views))(rows)

    def candidates(self, rows: Rows, factors: Array) -> list[Candidate]:
        """``factors`` give the reference the class mix that the rows are thought to have."""
        baseline, rows = self.baseline, rows.take(rows.typical(FITTING_ROWS))
        shares = np.bincount(baseline.y, baseline.weights * factors, rows.width) + 1e-9
        standard = Standard.fitted(baseline, rows, factors)
        balanced = Balanced.fitted(standard, rows, shares)
        clusters = Clusters.fitted(standard, rows, balanced(rows)).cooled(self.temperature)
        found = [
            candidate(baseline, "balanced", balanced, baseline.chances),
            candidate(baseline, "clusters", clusters, self.clustered),
        ]
        if self.sliced is None:
            as_is = Balanced.fitted(self.plain, rows, shares)
            return [*found, candidate(baseline, "as_is", as_is, baseline.chances)]
        mixture, usual, on_reference = self.sliced
        moved = mixture.moved(Slices.views(self.plain, rows), usual)
        return [*found, candidate(baseline, "slices", Slices(self.plain, moved), on_reference)]
