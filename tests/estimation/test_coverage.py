"""Intervals hold the population's value as often as their level says, and are no wider."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.stats import binom
from synthetic import accuracy, log_loss, problem, skewed

import unrisk_fast as ur
from unrisk_fast._data.metric import evaluate
from unrisk_fast._report.class_figures import class_figures


@cache
def population(draw, k, **options):
    views, y = draw(k, 1_000_000, 1000, **options)
    return log_loss(sum(views), y), accuracy(sum(views), y)


def holds(estimate, true):
    return estimate.low <= true <= estimate.high


def assert_covers(hits, level):
    """Right coverage would fail this once in 200 times, for each column."""
    assert (np.sum(hits, axis=0) >= binom.ppf(0.005, len(hits), level)).all(), np.mean(hits, axis=0)


def at_level(report, level):
    """The same fit's intervals at another level, which spares fitting every draw again."""
    fit = report._fit
    figures = evaluate(
        [fit.target.metrics[x] for x in ("risk", "accuracy")], fit, fit.target, level
    )
    return replace(report, **figures, **class_figures(fit, level))


@pytest.mark.parametrize(("draw", "k", "n"), [(problem, 3, 2000), (skewed, 2, 5000)])
def test_three_views(draw, k, n):
    risk, hits = population(draw, k)
    wide = [ur.estimate_risk(draw(k, n, seed)[0]) for seed in range(150)]
    narrow = [at_level(report, 0.8) for report in wide]
    assert narrow[0].risk == ur.estimate_risk(draw(k, n, 0)[0], level=0.8).risk
    assert np.mean([r.verdict != "reliable" for r in wide]) <= 0.05
    for level, reports in (0.8, narrow), (0.95, wide):
        shares = [ur.Estimate(r.class_prior[0], *r.class_prior_interval[0]) for r in reports]
        figures = [(r.risk, r.accuracy, share) for r, share in zip(reports, shares)]
        assert_covers([list(map(holds, each, (risk, hits, 1 / k))) for each in figures], level)
        ideal = 2 * np.quantile([abs(r.risk.value - risk) for r in reports], level)
        assert np.mean([r.risk.high - r.risk.low for r in reports]) < 1.4 * ideal


def test_the_bias_of_a_mixture_that_misfits_does_not_outlast_the_noise():
    """Many skewed rows: the plain posterior is off by two of its standard errors."""
    risk, _ = population(skewed, 2)
    estimates = [ur.estimate_risk(skewed(2, 50_000, seed)[0]).risk for seed in range(15)]
    assert abs(np.mean([(e.value - risk) / (e.high - e.low) * 3.92 for e in estimates])) < 0.9


def test_random_labels_whatever_the_dependence():
    risk, hits = population(problem, 3, rho=0.6)
    wide = []
    for seed in range(80):
        views, y = problem(3, 1000, seed, rho=0.6)
        labels = np.arange(1000) < 150, y[:150]
        wide.append(r := ur.estimate_risk(views, labels=labels))
        assert (r.method, r.verdict) == ("prediction-powered", "approximate")
        assert r.accuracy.high - r.accuracy.low < 1.3 * 3.92 * np.sqrt(hits * (1 - hits) / 150)
    narrow = [at_level(report, 0.8) for report in wide]
    assert narrow[-1].risk == ur.estimate_risk(views, labels=labels, level=0.8).risk
    for level, reports in (0.8, narrow), (0.95, wide):
        assert_covers([[holds(r.risk, risk), holds(r.accuracy, hits)] for r in reports], level)


def test_a_few_labels_that_often_show_no_error():
    _, hits = population(problem, 3, signal=2.4, rho=0.6)
    covered = []
    for seed in range(60):
        views, y = problem(3, 1000, seed, signal=2.4, rho=0.6)
        estimate = ur.estimate_risk(views, labels=(np.arange(20), y[:20])).accuracy
        covered.append(holds(estimate, hits))
    assert_covers(covered, 0.95)


def test_a_reference_after_changes_that_no_method_follows_exactly():
    reference = ur.Reference(*skewed(4, 4000, 99))
    covered = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        views, y = skewed(4, 4000, seed)
        shared = rng.normal(size=views[0].shape) * rng.uniform(0.3, 0.8)
        views = [view + shared + rng.normal(size=4) / 2 for view in views]
        report = ur.estimate_risk(views, reference=reference)
        assert report.method == "reference" and report.accuracy.high - report.accuracy.low < 0.3
        covered.append(holds(report.accuracy, accuracy(sum(views), y)))
    assert_covers(covered, 0.95)


def test_a_few_unreadable_rows_that_pass_the_tests():
    covered = []
    for seed in range(25):
        rng = np.random.default_rng(seed)
        y = rng.integers(4, size=12_000)
        signal = 1.6 * np.eye(4)[y] * (rng.random((len(y), 1)) > 0.025)
        views = list(signal + rng.normal(size=(3, *signal.shape)))
        report = ur.estimate_risk(views)
        if report.verdict == "reliable":
            covered.append(holds(report.accuracy, accuracy(sum(views), y)))
    assert len(covered) >= 10 and np.mean(covered) >= 0.8


def test_the_class_shares_where_each_class_has_its_own_skewed_noise():
    covered = []
    for seed in range(80):
        rng = np.random.default_rng(seed)
        y = (rng.random(8000) < 0.65).astype(int)
        noise = rng.exponential(size=(8000, 2)), *0.7 * rng.standard_t(4, size=(2, 8000, 2))
        views = [np.diag([1, 2.0])[y] + np.where(y, 1.5, 0.6)[:, None] * each for each in noise]
        low, high = ur.estimate_risk(views).class_prior_interval[1]
        covered.append([low <= 0.65 <= high])
    assert_covers(covered, 0.95)
