"""The label and shift estimators know nothing of classes, so they serve a toy real target."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from unrisk_fast._data.predictive import Predictive
from unrisk_fast._data.quantity import Quantity
from unrisk_fast._data.rows import Rows, joined
from unrisk_fast._data.schema import Schema
from unrisk_fast._fit.labels.corrected import Corrected
from unrisk_fast._fit.labels.estimator import LabelWeights
from unrisk_fast._fit.labels.working_model import WorkingModel
from unrisk_fast._fit.reference.shifted import Assumption, Candidate, Shifted, SystematicError
from unrisk_fast._summarise.population import Population
from unrisk_fast.kernels._lazy import lazy, stack

OFFSETS = np.array([-1.0, 0.0, 1.0])
SQUARED_ERROR = Quantity(lambda rows, y: (y - rows.total()) * (y - rows.total()))


@dataclass(frozen=True)
class Values:
    width = 1
    headline_quantity = SQUARED_ERROR

    def n_constants(self, n_sources):
        return 0

    def are_outcomes(self, y):
        return True

    def observed(self, rows):
        return Predictive(rows, lazy(np.ones(len(rows)), rows.lazy_weights), lazy(rows.labels))

    def as_claimed(self, rows):
        """Three equally likely values, which are further apart for a larger prediction."""
        predicted = stack([rows.total()] * 3)
        return Predictive(rows, predicted.affine(0.0, 1 / 3), predicted * (1 + OFFSETS))

    def reported(self, rows):
        return [SQUARED_ERROR]

    def tables(self, predictive):
        return []


def forecasts(n, seed):
    rng = np.random.default_rng(seed)
    rows = Rows.blank(Schema(Values(), "values", (), "values"), n)
    rows.scores[:, 0, 0] = predicted = rng.uniform(1, 3, n).astype("f4")
    return replace(rows, y=predicted * (1 + rng.normal(size=n)))


def guessed_and_true(rows):
    predicted = rows.scores[:, 0, 0].astype(float)
    return predicted**2 * np.mean(OFFSETS**2), (rows.y - predicted) ** 2


def test_planned_labels_correct_a_real_valued_guess():
    rows = forecasts(2000, 0)
    guessed, true = guessed_and_true(rows)
    weights = LabelWeights.random(np.ones(300))
    fit = Corrected(WorkingModel(Population(rows)), rows.take(slice(300)), weights)
    mean = fit.mean_of(SQUARED_ERROR)
    residuals = (true - guessed)[:300]
    assert mean.value == pytest.approx(guessed.mean() + residuals.mean(), rel=1e-5)
    assert mean.error == pytest.approx(np.sqrt(np.mean(residuals**2) / 300), rel=1e-5)


def test_random_labels_correct_it_by_the_best_line():
    rows = forecasts(20_000, 0)
    guessed, true = guessed_and_true(rows)
    mean = Corrected(WorkingModel(Population(rows)), rows.take(slice(500))).mean_of(SQUARED_ERROR)
    slope = min(1, np.polyfit(guessed[:500], true[:500], 1)[0]) / (1 + 500 / 20_000)
    residuals = (true - slope * guessed)[:500]
    assert mean.value == pytest.approx(slope * guessed.mean() + residuals.mean(), rel=1e-3)
    assert mean.error == pytest.approx(residuals.std() / np.sqrt(500), rel=0.02)


def test_a_reference_corrects_it_too():
    rows = forecasts(2000, 0)
    reference = forecasts(3000, 1)
    claimed = Values().as_claimed
    candidate = Candidate("claimed", claimed, claimed(reference))
    fit = Shifted(Population(rows), Assumption(reference, SystematicError()), candidate)
    guessed, true = guessed_and_true(reference)
    expected = guessed_and_true(rows)[0].mean() + (true - guessed).mean()
    assert fit.mean_of(SQUARED_ERROR).value == pytest.approx(expected, rel=1e-5)


def test_times_and_groups_follow_their_rows():
    rows = replace(forecasts(6, 0), times=np.arange(-3, 3), groups=np.arange(6) // 2 - 2**62)
    both = joined(rows.take(np.array([5, 0])), rows.take(slice(1, 2)))
    stored = Rows.from_stored(rows.schema, both.to_stored())
    assert stored.times.tolist() == [2, -3, -2]
    assert (stored.groups + 2**62).tolist() == [2, 0, 0]
    assert joined(rows, forecasts(2, 1)).times is None
