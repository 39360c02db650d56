"""One model's means and their errors, against plain formulas and hidden labels."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

import unrisk_fast as ur
from unrisk_fast._fit.reference.shifted import Shifted, median_first
from unrisk_fast._shift.repair import Repair
from unrisk_fast._targets.classes.scores import ACCURACY, RISK
from unrisk_fast._targets.classes.scoring import Tilt

SLOPES = np.array([1.5, -1.0, 0.8, 0.6, -0.5, 0.3])


def draw(n, rng):
    x = rng.normal(size=(n, 6)) + 0.8 * rng.normal(size=(n, 1))
    return x, (x @ SLOPES + rng.logistic(size=n) > 0).astype(int)


def score(x):
    return expit(x @ SLOPES)


def estimated(change, seed=0, n=2000):
    """Returns the report, the rows that the model saw, and their hidden labels."""
    rng = np.random.default_rng(seed)
    old, old_y = draw(n, rng)
    x, y = draw(n, rng)
    x = change(x, rng)
    reference = ur.Reference(y=old_y, model=score(old), features=old)
    return ur.estimate_risk(model=score(x), features=x, reference=reference), x, y


def unchanged(x, rng):
    return x


def noisy(x, rng):
    return x + np.eye(6)[0] * 1.5 * rng.normal(size=(len(x), 1))


def drifted(x, rng):
    """Every sensor gets its own offset and gain, and some noise."""
    offsets = rng.choice([-0.8, 0.8], 6)
    return x * rng.uniform(0.7, 1.4, 6) + offsets + 0.9 * rng.normal(size=x.shape)


def plain_mean(fit, gains, systematic):
    """(M4) in NumPy, for unweighted rows. ``gains`` gives g for the second class's probability."""

    def of_rows(rows):
        return gains(expit(2 * rows.scores[:, 0, 1].astype(float)))

    def labelled(rows):
        return of_rows(rows)[np.arange(len(rows)), rows.labels]

    reference = fit.assumption.reference
    g = of_rows(fit.rows)
    old_g = of_rows(reference)
    observed = labelled(reference)

    def terms(candidate):
        return (candidate.predictor(fit.rows).weights.values().T * g).sum(1)

    def misses(candidate):
        return observed - (candidate.on_reference.weights.values().T * old_g).sum(1)

    chances = fit.chosen.predictor(fit.rows).weights.values().T
    value = terms(fit.chosen).mean() + misses(fit.chosen).mean()
    peers = [value] + [terms(peer).mean() + misses(peer).mean() for peer in fit.peers]
    of_change, of_spread = systematic
    variance = (
        terms(fit.chosen).var() / len(g)
        + ((chances * g**2).sum(1) - terms(fit.chosen) ** 2).mean() / len(g)
        + misses(fit.chosen).var() / len(old_g)
        + (of_change * (value - labelled(fit.baseline.rows).mean())) ** 2
        + of_spread**2 * observed.var()
        + (0.3 * np.ptp(peers)) ** 2
    )
    return value, np.sqrt(variance)


GAINS = {
    ACCURACY: lambda p: np.c_[p < 0.5, p > 0.5].astype(float),
    RISK: lambda p: -np.log(np.c_[1 - p, p]),
}


@pytest.mark.parametrize("quantity", GAINS, ids=["accuracy", "risk"])
@pytest.mark.parametrize(
    ("change", "kind", "systematic"),
    [
        (unchanged, "none", (0, 0)),
        (noisy, "broken columns", (0.04, 0.03)),
        (drifted, "other", (0.1, 0.14)),
    ],
)
def test_the_means_are_the_plain_formula_s(change, kind, systematic, quantity):
    report, _, _ = estimated(change)
    assert report.shift.kind == kind
    mean = report._fit.mean_of(quantity)
    value, error = plain_mean(report._fit, GAINS[quantity], systematic)
    assert mean.value == pytest.approx(value, abs=2e-5)
    assert mean.error == pytest.approx(error, rel=2e-3)


def test_the_reference_corrects_what_calibration_cannot_fit():
    """The model is at its worst where it is surest, which no monotone calibration can show."""
    rng = np.random.default_rng(0)
    x, y = draw(20_000, rng)
    y = np.where(np.abs(x @ SLOPES) > 4, rng.integers(2, size=len(y)), y)
    reference = ur.Reference(y=y[:10_000], model=score(x[:10_000]), features=x[:10_000])
    report = ur.estimate_risk(
        model=score(x[:10_000]), features=x[:10_000], reference=reference, threshold=0.9
    )
    assert report.accuracy.value == pytest.approx(np.mean((score(x) >= 0.9)[:10_000] == y[:10_000]))


def test_intervals_hold_under_drift_over_many_seeds():
    held = []
    for seed in range(30):
        report, x, y = estimated(drifted, seed, n=1500)
        held.append(report.accuracy.low <= np.mean((score(x) > 0.5) == y) <= report.accuracy.high)
    assert np.mean(held) >= 0.9


def test_replaying_a_fault_on_the_reference_calibrates_its_repair():
    """The mean over the draws is made wrong on purpose, by calibrating it for another class mix."""
    report, _, y = estimated(noisy, n=4000)
    fit = report._fit
    baseline = fit.baseline
    right = baseline.calibrator
    baseline.calibrator = lambda *given: Tilt(np.array([1.0, 3.0]))(right(*given))
    repair, _ = Repair.fitted(baseline, fit.rows, fit.explanation, None)
    without_replay = replace(repair, recalibration=None)
    assert without_replay(fit.rows)[:, 1].mean() > y.mean() + 0.1
    assert repair(fit.rows)[:, 1].mean() == pytest.approx(y.mean(), abs=0.02)


def test_the_median_candidate_is_chosen_and_the_others_widen_the_interval():
    report, _, _ = estimated(drifted)
    fit = report._fit

    def alone(candidate):
        return Shifted(fit.population, fit.assumption, candidate).mean_of(ACCURACY)

    low, high = (alone(peer).value for peer in fit.peers)
    assert low < alone(fit.chosen).value < high
    assert fit.mean_of(ACCURACY).error > alone(fit.chosen).error
    candidates = [fit.peers[1], fit.peers[0], fit.chosen]
    assert median_first(candidates, fit.rows, fit.baseline.rows)[0] is fit.chosen
