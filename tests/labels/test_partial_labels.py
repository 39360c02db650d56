"""Labels that cover only some scores, and labels of one class alone."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from synthetic import problem

import unrisk_fast as ur
from unrisk_fast._check.gate import read_scores
from unrisk_fast._fit.labels.coverage import coverage_of


def loans(seed, k=2, n=3000, tilt=0.0):
    """A calibrated model's probabilities, and labels whose log odds lean to class 0 by `tilt`."""
    rng = np.random.default_rng(seed)
    logits = 2 * rng.normal(size=(n, k))
    y = (logits + tilt * np.eye(k)[0] + rng.gumbel(size=(n, k))).argmax(1)
    return softmax(logits, 1), y


def reference(k=2, seed=99):
    scores, y = loans(seed, k)
    return ur.Reference(y=y, model=scores)


def rows_of(scores):
    return read_scores(None, model=scores).checked_rows()


def codes(report):
    return {finding.code for finding in report.findings}


def holds(estimate, true):
    return estimate.low <= true <= estimate.high


RANGES = {
    "above": (2, lambda p: p[:, 1] > 0.7),
    "below": (2, lambda p: p[:, 1] < 0.6),
    "band": (2, lambda p: abs(p[:, 1] - 0.5) < 0.25),
    "both ends": (2, lambda p: abs(p[:, 1] - 0.5) > 0.25),
    "one predicted class of three": (3, lambda p: p.argmax(1) == 1),
    "one probability of three": (3, lambda p: p[:, 2] > 0.25),
}


@pytest.mark.parametrize("name", RANGES)
def test_the_covered_range_is_found_and_applies_to_other_rows(name):
    k, is_chosen = RANGES[name]
    scores = loans(0, k)[0]
    later = loans(1, k)[0]
    coverage = coverage_of(rows_of(scores), rows_of(scores[is_chosen(scores)][::3]))
    assert coverage.share == pytest.approx(is_chosen(scores).mean(), abs=0.02)
    assert np.mean(coverage(rows_of(later)) == is_chosen(later)) > 0.98


@given(st.integers(0, 1000), st.integers(1, 2000), st.integers(2, 4), st.sampled_from([1, 9]))
def test_a_random_sample_covers_every_row(seed, n_labels, k, digits):
    scores = np.log(loans(seed, k)[0]).round(digits)
    assert coverage_of(rows_of(scores), rows_of(scores[:n_labels])).is_whole


@pytest.mark.parametrize("tilt", [0, 1.5])
@pytest.mark.parametrize("name", RANGES)
def test_intervals_hold_when_labels_cover_a_range(name, tilt):
    k, is_chosen = RANGES[name]
    held = contradicted = 0
    for seed in range(8):
        scores, y = loans(seed, k, tilt=tilt)
        labels = is_chosen(scores), y
        report = ur.estimate_risk(model=scores, reference=reference(k, 50 + seed), labels=labels)
        assert "labels_cover_part" in codes(report)
        assert report.accuracy.high - report.accuracy.low < (0.45 if tilt else 0.1)
        held += holds(report.accuracy, np.mean(scores.argmax(1) == y))
        contradicted += "labels_contradict" in codes(report)
    assert held >= 7
    assert contradicted >= 7 if tilt else contradicted <= 1


def gone_bad():
    scores, y = loans(0)
    approved = scores[:, 1] >= 0.5
    y[approved & (np.random.default_rng(1).random(len(y)) < 0.35)] = 0
    return scores, y, approved


@pytest.mark.parametrize("sample_size", [50_000, 1000])
def test_the_precision_of_approved_rows_is_counted(sample_size):
    scores, y, approved = gone_bad()
    options = {"model": scores, "reference": reference(), "sample_size": sample_size}
    report = ur.estimate_risk(**options, labels=(approved, y))
    precision = report.metrics().precision
    assert precision[1].value == pytest.approx(y[approved].mean(), abs=0.01)
    assert precision[1].high - precision[1].low < 0.07
    blind = ur.estimate_risk(**options).metrics().precision
    assert precision[0].value == pytest.approx(blind[0].value, abs=0.02)
    assert precision[0].high - precision[0].low > 0.3
    assert report.predict_proba(model=scores)[approved, 1].mean() == pytest.approx(
        y[approved].mean(), abs=0.02
    )


def test_a_window_alerts_on_the_approved_rows_labels():
    scores, y, approved = gone_bad()
    options = {"model": scores, "reference": reference(), "rows": 1500}
    timeline = ur.monitor(**options, labels=(approved, y), alerts=["precision < 0.7"])
    assert [window.state for window in timeline.windows] == ["alert", "alert"]


def test_without_a_reference_the_other_rows_may_have_any_label():
    scores, y, approved = gone_bad()
    report = ur.estimate_risk(model=scores, labels=(approved, y))
    right = np.mean(approved & (y == 1))
    assert report.verdict == "unreliable"
    assert holds(report.accuracy, right) and holds(report.accuracy, right + np.mean(~approved))
    assert report.metrics().precision[1].value == pytest.approx(y[approved].mean(), abs=0.002)


def test_views_estimate_the_rows_that_labels_do_not_cover():
    views, y = problem(signal=1)
    predicted = sum(views).argmax(1)
    report = ur.estimate_risk(views, labels=(predicted == 2, y))
    assert "labels_cover_part" in codes(report)
    assert report.accuracy.value == pytest.approx(np.mean(predicted == y), abs=0.015)
    precision = report.metrics().precision[2].value
    assert precision == pytest.approx(np.mean(y[predicted == 2] == 2), abs=0.002)


@pytest.mark.parametrize("of_rejected", [1, 0])
def test_weights_count_in_both_parts(of_rejected):
    scores, y, approved = gone_bad()
    weights = np.where(approved, 9, of_rejected)
    report = ur.estimate_risk(
        model=scores, reference=reference(), weights=weights, labels=(approved, y)
    )
    true = np.average(approved == y, weights=weights)
    assert report.accuracy.value == pytest.approx(true, abs=0.02)


@pytest.mark.parametrize("every", [1, 100])
@pytest.mark.parametrize(("k", "outcome"), [(2, 0), (2, 1), (3, 2)])
def test_labels_of_one_class_leave_the_figures_alone(k, outcome, every):
    scores, y = loans(0, k)
    rows = np.flatnonzero(y == outcome)[::every]
    options = {"model": scores, "reference": reference(k)}
    report = ur.estimate_risk(**options, labels=(rows, y[rows]))
    assert report.accuracy == ur.estimate_risk(**options).accuracy
    assert any("are of one class" in reason for reason in report.reasons)
    (window,) = ur.monitor(**options, rows=3000, labels=(rows, y[rows])).windows
    assert window.state == "fine" and not window.measured


def test_chargebacks_with_ordinary_scores_are_no_random_sample():
    scores, _ = loans(0)
    fraud = scores[:, 1] ** 8
    report = ur.estimate_risk(model=fraud, labels=(np.arange(40), np.ones(40, int)))
    assert report.verdict == "unreliable" and "are of one class" in report.reasons[0]


def test_a_random_sample_may_lack_a_class_that_has_vanished():
    scores, _ = loans(0)
    fraud = scores[:, 1] ** 8
    report = ur.estimate_risk(model=fraud, labels=(np.arange(200), np.zeros(200, int)))
    assert "random_labels" in codes(report)
    assert holds(report.accuracy, np.mean(fraud < 0.5))


def test_every_approved_row_may_have_gone_bad():
    scores, _, approved = gone_bad()
    labels = approved, np.zeros(len(scores), int)
    report = ur.estimate_risk(model=scores, reference=reference(), labels=labels)
    assert report.metrics().precision[1].value < 0.005
