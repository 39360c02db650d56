"""A classifier's candidates after a change that nothing explains, under three assumptions.

None of the assumptions can be checked without labels. Each candidate first undoes every column's
change of mean and spread, as batch normalisation does on new data (Schneider et al., 2020).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import softmax
from ..._data.features import FeatureTable
from ..._data.rows import Rows
from ..._data.schema import Schema
from ..._shift.baseline import FITTING_ROWS, Baseline
from ..._shift.weightings import Weighting
from ..._targets.classes.calibration import Calibration
from ..._targets.classes.softmax_fit import balancing_shift, fit_temperature
from ..._targets.classes.target import Classes
from .moved_views import MAX_DIMENSIONS, StudentMixture

# A column counts as having at least this share of its usual spread, so that one that has died is
# not blown up.
LEAST_SPREAD = 0.1
# The clusters use two principal components for each class, within these limits.
FEWEST_COMPONENTS = 20
MOST_COMPONENTS = 200
CLUSTER_STEPS = 3  # More steps of EM let the clusters stray from the classes.
CLUSTER_RIDGE = 0.01  # This share of the mean variance is added to the clusters' covariance.
N_SLICES = 3
# The classes form separate clusters if few rows lie near a boundary: the best class leads by under
# the first share of its median lead in surely under the second share of the rows. For classes that
# merely cut one normal cloud, 11% of the rows or more lie so near.
CLOSE = 0.2
APART = 0.1


@dataclass(frozen=True, eq=False)
class Standardised:
    """Gives any rows' columns and logits, moved to the reference's means and spreads."""

    baseline: Baseline
    scales: Array | float = 1.0
    shifts: Array | float = 0.0

    @classmethod
    def fitted(cls, baseline: Baseline, rows: Rows, factors: Array) -> "Standardised":
        weights = baseline.weights * factors
        before = cls(baseline).columns(baseline.rows)
        now = cls(baseline).columns(rows)
        centre = weights @ before
        spread = np.sqrt(weights @ (before - centre) ** 2)
        scales = spread / np.maximum(now.std(0, float), LEAST_SPREAD * spread + 1e-30)
        shifts = centre - scales * now.mean(0, float)
        return cls(baseline, scales.astype(np.float32), shifts.astype(np.float32))

    @property
    def slopes(self) -> Array:
        """(columns, classes): the linear part of the logits."""
        baseline = self.baseline
        return baseline.linear if len(baseline.columns) else np.eye(len(baseline.shares))

    def _raw(self, rows: Rows) -> Array:
        """Without features, the logits stand in for the columns."""
        baseline = self.baseline
        if not len(baseline.columns):
            return baseline.scoring.outputs(rows)
        return baseline.terms_of.lines(baseline.table_of(rows))

    def columns(self, rows: Rows) -> Array:
        return self._raw(rows) * self.scales + self.shifts

    def logits(self, rows: Rows) -> Array:
        """Returns calibrated logits."""
        change = self._raw(rows) * (self.scales - 1) + self.shifts
        calibration = cast(Calibration, self.baseline.calibrator)
        return calibration.logits(self.baseline.scoring.outputs(rows) + change @ self.slopes)


@dataclass(frozen=True, eq=False)
class Balanced:
    """The model's confidence, with a class mix imposed on the rows (Lu et al.'s COT, 2023)."""

    standardised: Standardised
    shift: Array

    @classmethod
    def fitted(cls, standardised: Standardised, rows: Rows, shares: Array) -> "Balanced":
        shift = balancing_shift(standardised.logits(rows).T, shares, np.ones(len(rows)))
        return cls(standardised, shift)

    def __call__(self, rows: Rows) -> Array:
        return softmax(self.standardised.logits(rows) + self.shift, 1)


@dataclass(frozen=True, eq=False)
class Clusters:
    """One Gaussian a class on the principal components, with one covariance, moved by EM."""

    standardised: Standardised
    slopes: Array
    intercepts: Array

    @classmethod
    def fitted(cls, standardised: Standardised, rows: Rows, chances: Array) -> "Clusters":
        """EM starts from those (rows, classes) ``chances``."""
        columns = standardised.columns(rows)
        centre = columns.mean(0)
        columns = columns - centre
        n_components = np.clip(2 * chances.shape[1], FEWEST_COMPONENTS, MOST_COMPONENTS)
        axes = np.linalg.eigh((columns.T @ columns).astype(float))[1][:, -n_components:]
        components = columns @ axes
        for _ in range(CLUSTER_STEPS):
            mass = chances.sum(0) + 1e-6
            means = components.T @ chances / mass
            within = (components.T @ components - means * mass @ means.T) / len(components)
            ridge = CLUSTER_RIDGE * np.trace(within) / len(within) + 1e-12
            slopes = np.linalg.solve(within + ridge * np.eye(len(within)), means)
            intercepts = np.log(mass) - (means * slopes).sum(0) / 2
            chances = softmax(components @ slopes + intercepts, 1)
        return cls(standardised, axes @ slopes, intercepts - centre @ axes @ slopes)

    def logits(self, rows: Rows) -> Array:
        return self.standardised.columns(rows) @ self.slopes + self.intercepts

    def scaled(self, factor: float) -> "Clusters":
        return Clusters(self.standardised, factor * self.slopes, factor * self.intercepts)

    def __call__(self, rows: Rows) -> Array:
        return softmax(self.logits(rows), 1)


@dataclass(frozen=True, eq=False)
class Slices:
    """The logits' linear part, split over three slices of the columns, as dependent views."""

    standardised: Standardised
    mixture: StudentMixture

    @staticmethod
    def views(standardised: Standardised, rows: Rows) -> Rows:
        columns = standardised.columns(rows)
        slopes = standardised.slopes
        views = [columns[:, v::N_SLICES] @ slopes[v::N_SLICES] for v in range(N_SLICES)]
        logits = standardised.baseline.scoring.outputs(rows)
        # Far outside the reference, the squares of a line's values would overflow float32.
        scores = np.stack([*views, logits], axis=1).clip(-1e4, 1e4).astype(np.float32)
        schema = Schema(Classes(rows.schema.target.names), "logits", (*range(N_SLICES),), "logits")
        no_features = FeatureTable.blank(len(rows), 0)
        return Rows(schema, scores, np.zeros((len(rows), 0)), no_features, rows.y)

    def __call__(self, rows: Rows) -> Array:
        return self.mixture(self.views(self.standardised, rows)).values().T


class Undone(NamedTuple):
    """One way to take a drift back. The function and the array give (rows, classes) chances."""

    name: str
    chances: Callable[[Rows], Array]
    on_reference: Array


class Drifted:
    """The three candidates as fitted on the reference, ready to be moved to any rows."""

    def __init__(self, baseline: Baseline) -> None:
        self.baseline = baseline
        self.unmoved = Standardised(baseline)
        typical = baseline.rows.take(baseline.typical)
        clusters = Clusters.fitted(self.unmoved, typical, baseline.beliefs[baseline.typical])
        self.temperature = fit_temperature(clusters.logits(typical).T, typical.labels)
        self.clusters_on_reference = clusters.scaled(self.temperature)(baseline.rows)
        leads = np.diff(np.sort(clusters.logits(typical))[:, -2:])
        near = np.mean(leads < CLOSE * np.median(leads))
        self.are_classes_apart = bool(near + 1.5 * np.sqrt(near / len(leads)) < APART)
        """If so, rows that have left their clusters did not get there by a true change."""

        self.sliced: tuple[StudentMixture, Rows, Array] | None = None
        has_every_class = np.bincount(typical.labels, minlength=typical.width).min() >= 2
        is_small = (N_SLICES + 1) * typical.width <= MAX_DIMENSIONS
        if len(baseline.columns) >= N_SLICES and is_small and has_every_class:
            views = Slices.views(self.unmoved, typical)
            mixture = StudentMixture.fitted(views)
            self.sliced = mixture, views, Slices(self.unmoved, mixture.moved(views))(baseline.rows)

    def undone(self, rows: Rows, weighting: Weighting) -> list[Undone]:
        """The ``weighting`` gives the reference the class mix that the rows are thought to have."""
        factors = weighting.factors
        baseline = self.baseline
        rows = rows.take(rows.typical(FITTING_ROWS))
        shares = np.bincount(baseline.rows.labels, baseline.weights * factors, rows.width) + 1e-9
        standardised = Standardised.fitted(baseline, rows, factors)
        balanced = Balanced.fitted(standardised, rows, shares)
        clusters = Clusters.fitted(standardised, rows, balanced(rows)).scaled(self.temperature)
        if self.sliced:
            mixture, usual_views, on_reference = self.sliced
            moved = mixture.moved(Slices.views(self.unmoved, rows), usual_views)
            third = Undone("slices", Slices(self.unmoved, moved), on_reference)
        else:
            as_given = Balanced.fitted(self.unmoved, rows, shares)
            third = Undone("as_is", as_given, baseline.beliefs)
        return [
            Undone("balanced", balanced, baseline.beliefs),
            Undone("clusters", clusters, self.clusters_on_reference),
            third,
        ]
