"""Estimates under the three-view assumption: efficient from the mixture, checked without it.

Averaging the mixture's posterior is efficient when its tilts are right, and biased when they are
not. Soft labels made from third moments are unbiased whatever the scores' distribution, and
noisier, and far more upset by slight dependence. The posterior is moved towards them as far as
their precision warrants, and a plain disagreement widens the intervals.
"""

from typing import NamedTuple

import numpy as np

from ..._check.rows import Rows
from ..._core.arrays import Array
from ...kernels._lazy import Lazy, inner, mean, mean_and_variance, outer, stack, sweep
from ..base import Fit, Mean, Quantity, Sensitivity, Tables, reported, unstacked
from ..expansion import MAX_DENSE_CLASSES
from ..naming import RARE_ROWS
from .basis import Basis, Grouped, Information
from .dependence import shared_noise
from .mixture import Posterior
from .unbiased import Unbiased

CORRELATION = 0.02  # the undetected dependence for which a fit states its sensitivity
MISFIT = {False: 0.008, True: 0.025}
"""The bias allowed for where the unbiased labels are too noisy to show it, in posterior standard
deviations of the loss, for regular and irregular mixtures. The skewed and heavy-tailed views in
bench/intervals.py set its size."""


PLAIN_GAP = 3.3  # standard errors between the two estimates: one false alarm in a thousand


class Linearised(NamedTuple):
    """Of some quantities' terms, stacked."""

    plug_in: Array
    """Their means under the posterior."""
    pull: Array
    """(basis, terms): how tilting the posterior along the basis would move those means."""
    variance: Array
    """Of the efficient influence function: a row's term plus its effect through the fit."""
    gap_variance: Array
    """Of a row's part in the gap to the unbiased labels' estimate."""


class ThreeView(Fit):
    """With s the observed scores of the basis, and O and M the observed and missing information:

    value = mean terms + trust pull' M^-1 (the basis's unbiased means - mean s)
    variance = var(terms + pull' O^-1 s) + trust var(gap)
    trust = doubt / (doubt + var(gap) / rows), for the risk
    """

    predict: Posterior

    def __init__(self, rows: Rows, predict: Posterior, statistics: list[Lazy]) -> None:
        self.rows, self.predict, k = rows, predict, rows.n_classes
        self.name = "three-view" if k <= MAX_DENSE_CLASSES else "structured"
        self.effective_rows = size = len(rows) ** 2 / float(
            (np.bincount(rows.originals) ** 2).sum()
        )
        grouped = Grouped.of(rows, predict.mixture, statistics).kept()
        q, self._basis = grouped.posterior, Basis(grouped, rows.largest_score)
        self._information = Information.of(q, self._basis(grouped))
        shares = sweep(mean(q))[0]
        self.has_every_class = bool(shares.min() * len(rows) >= RARE_ROWS)
        self._unbiased = Unbiased.fitted(grouped, self._basis, shares * size)
        self._trust, self._step = 0.0, np.zeros(self._basis.size)
        self.disagreement = 0.0
        """The risk from the unbiased labels less the posterior's, if that is beyond noise."""
        quantities = reported(rows)
        found = self._linearised(grouped, quantities)
        if self._unbiased:
            self._correct(grouped, self._unbiased, found)
        self.reported = dict(zip(quantities, self._means(quantities, found)))
        self.tables = Tables.of(self._soft_labels(grouped))
        if grouped.own:
            change = q * shared_noise(statistics, q) * CORRELATION
            self.sensitivity = Sensitivity(CORRELATION, *self._biases(grouped, change, found))

    def _grouped(self) -> Grouped:
        return Grouped.of(
            self.rows, self.predict.mixture, self.predict.statistics(self.rows)
        ).kept()

    def soft_labels(self) -> list[tuple[Rows, Lazy]]:
        return self._soft_labels(self._grouped())

    def _soft_labels(self, grouped: Grouped) -> list[tuple[Rows, Lazy]]:
        q = grouped.posterior
        by_class = np.arange(self._basis.size).reshape(-1, len(q)).T
        tilt = self._basis(grouped)[by_class.ravel()].combined(
            self._trust * self._step[by_class], 0.0
        )
        return [(self.rows, q + q * (tilt - (q * tilt).sum()))]

    def means(self, quantities: list[Quantity]) -> list[Mean]:
        return self._means(quantities, self._linearised(self._grouped(), quantities))

    def _linearised(self, grouped: Grouped, quantities: list[Quantity]) -> Linearised:
        q, scores = grouped.posterior, self._basis(grouped) * grouped.posterior
        gains = [each.g(self.rows) for each in quantities]
        terms = [each.terms(self.rows, q, g) for each, g in zip(quantities, gains)]
        results = [mean(stack(terms))]
        for each, g, term in zip(quantities, gains, terms):
            results += [inner(scores, g), outer(scores, q * g)] if each.by_class else []
            results += [] if each.by_class else [inner(scores, g - term)]
        sums, own = iter(sweep(*results)), np.tile(np.eye(len(q)), (len(scores) // len(q), 1))
        plug_in, pulls = next(sums), []
        for each in quantities:
            first = next(sums)[:, None]
            pulls.append(own * first - next(sums) if each.by_class else first)
        pull = np.hstack(pulls)
        spreads = [stack(terms) - plug_in + self._information.through_fit(pull) @ scores]
        if self._unbiased:
            spreads.append(self._information.by_tilt(pull) @ self._unbiased.gaps(grouped))
        variances = mean_and_variance(stack(spreads))[1].reshape(len(spreads), -1)
        return Linearised(plug_in, pull, variances[0], variances[1:].sum(0))

    def _correct(self, grouped: Grouped, unbiased: Unbiased, found: Linearised) -> None:
        """The risk, which is the first of ``found``, settles the trust for every quantity."""
        q, loss, size = grouped.posterior, self.rows.loss(), self.effective_rows
        residual = loss - (q * loss).sum()
        spread, *sums = sweep(inner(q, residual * residual), *unbiased.moments(grouped))
        self._step = self._information.by_tilt(unbiased.mean_gaps(sums))
        gap, noise = self._step @ found.pull[:, 0], found.gap_variance[0] / size
        doubt = MISFIT[self.predict.mixture.irregular] ** 2 * spread.sum()
        self._trust = float(doubt / (doubt + noise)) if noise > 0 else 0.0
        plain = PLAIN_GAP + 2 * len(q) ** 1.5 / np.sqrt(size)  # the labels have a bias of their own
        if gap**2 > plain**2 * noise + 4 * doubt:
            self.disagreement = float(gap)

    def _means(self, quantities: list[Quantity], found: Linearised) -> list[Mean]:
        gaps = self._step @ found.pull
        variance = (found.variance + self._trust * found.gap_variance) / self.effective_rows
        if self.disagreement:  # either may be the one that is wrong, so reach to both
            variance += (gaps / 2) ** 2
        values, counts = found.plug_in + self._trust * gaps, (len(self.rows), self.effective_rows)
        return unstacked(quantities, values, np.sqrt(variance), *counts)

    def _biases(self, grouped: Grouped, change: Lazy, found: Linearised) -> list[float]:
        """How the risk and accuracy would stray if each class's density changed by so much."""
        q, gains = grouped.posterior, [self.rows.loss(), self.rows.credit()]
        direct = (inner(change, (q * g).sum() - g) for g in gains)
        moved, *sums = sweep(inner(self._basis(grouped) * q, change.sum()), *direct)
        return (self._information.through_fit(found.pull[:, :2]) @ moved + np.sum(sums, 1)).tolist()
