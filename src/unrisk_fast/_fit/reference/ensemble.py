"""Candidates for views that depend on each other, calibrated on a labelled reference.

The constants were set on the shifts of bench/dependent.py.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import generator
from ..._data.predictive import Predictive, Predictor
from ..._data.rows import Rows
from ..._summarise.population import Population
from ..._targets.classes.scores import FromPosterior
from ..._targets.classes.softmax_fit import balancing_shift
from ...kernels._lazy import Lazy
from .class_mix import Drift
from .moved_views import FITTING_ROWS, MAX_DIMENSIONS, Stacked, StudentMixture
from .shifted import Assumption, Candidate, Shifted, SystematicError, median_first

# The mixture is not used if EM on the reference itself moves this much of the class shares.
STRAY = 0.1
# This holds once the views have moved by as much as a new class mix can leave unexplained.
MOVED_ERROR = SystematicError(of_change=0.1, of_spread=0.14, of_range=0.22)
LEAST_SHARE = 0.02  # This share of the variance in ``of_spread`` stays when nothing has moved.


class Ensemble:
    """The candidates as fitted on the reference, ready to be moved to any rows."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.stacked = Stacked.fitted(rows)
        self.shares = np.bincount(rows.labels, rows.mass, rows.width) / rows.mass.sum()

    def _on_reference(self, posterior: Callable[[Rows], Lazy]) -> Predictive:
        return Predictive(self.rows, posterior(self.rows)).computed()

    @cached_property
    def _mixture(self) -> tuple[StudentMixture, Predictive] | None:
        """The mixture, and its posterior after EM on the reference; None if EM strays there."""
        if self.rows.scores[0].size > MAX_DIMENSIONS:
            return None
        mixture = StudentMixture.fitted(self.rows)
        posterior = self._on_reference(mixture.moved(_subsample(self.rows)))
        shares = np.average(posterior.weights.values(), 1, self.rows.mass)
        return (mixture, posterior) if np.abs(shares - self.shares).sum() / 2 <= STRAY else None

    def applied(self, population: Population, drift: Drift) -> Shifted:
        ratios = drift.shares / self.shares
        remixed = self.stacked.shifted(np.log(ratios))
        of_spread = MOVED_ERROR.of_spread * np.sqrt(min(1, drift.misfit**2 + LEAST_SHARE))
        systematic = MOVED_ERROR._replace(of_spread=of_spread)
        if drift.calm:
            assumption = Assumption(self.rows.standing_for(ratios[self.rows.labels]), systematic)
            only = Candidate("remix", FromPosterior(remixed), self._on_reference(remixed))
            return Shifted(population, assumption, only)
        candidates = self._candidates(_subsample(population.sample), remixed)
        chosen, *peers = median_first(candidates, population.sample, self.rows)
        return Shifted(population, Assumption(self.rows, systematic), chosen, peers)

    def _candidates(self, rows: Rows, remixed: Stacked) -> list[Candidate]:
        calibrated = self._on_reference(self.stacked)
        shift = balancing_shift(self.stacked.logits(rows).values(), self.shares, rows.mass)
        balanced = FromPosterior(self.stacked.shifted(shift))
        candidates = [Candidate("balanced_confidence", balanced, calibrated)]
        if self._mixture is None:
            candidates.append(Candidate("confidence", FromPosterior(self.stacked), calibrated))
            candidates.append(Candidate("remixed_confidence", FromPosterior(remixed), calibrated))
        else:
            mixture, posterior = self._mixture
            candidates.append(Candidate("em", FromPosterior(mixture.moved(rows)), posterior))
            matched = FromPosterior(mixture.moved(rows, self.rows))
            candidates.append(Candidate("matched_em", matched, posterior))
        return candidates


def _subsample(rows: Rows) -> Rows:
    if len(rows) <= FITTING_ROWS:
        return rows
    return rows.take(generator(0).choice(len(rows), FITTING_ROWS, replace=False))


@dataclass(frozen=True)
class _Renamed:
    predictor: Predictor
    order: Array

    def __call__(self, rows: Rows) -> Predictive:
        predictive = self.predictor(rows)
        return replace(predictive, weights=predictive.weights[self.order])


def renamed(fit: Shifted, order: Array) -> Shifted:
    """Returns the fit in which class c has the probabilities that class ``order[c]`` had."""
    chosen, *peers = (
        candidate._replace(predictor=_Renamed(candidate.predictor, order))
        for candidate in (fit.chosen, *fit.peers)
    )
    return Shifted(fit.population, fit.assumption, chosen, peers)
