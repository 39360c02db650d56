"""A regression's estimates, against hidden true values."""

import json

import numpy as np
import pytest
from forecasts import METRICS, Sales, sales, true_figures

import unrisk_fast as ur
from unrisk_fast._shift.detached import Attachment

pytest.importorskip("sklearn")
pytestmark = pytest.mark.filterwarnings("ignore::unrisk_fast.ReliabilityWarning")


@pytest.fixture(scope="module")
def reference():
    return sales(4000, 0).reference()


def test_every_metric_is_near_the_truth_when_nothing_changed(reference):
    now = sales(3000, 1)
    report = ur.estimate_risk(**now.given, reference=reference)
    assert report.shift.kind == "none"
    for name, true in true_figures(now.predicted, now.y).items():
        estimate = getattr(report.metrics(), name)
        assert estimate == getattr(report, name)
        assert estimate.low < true < estimate.high, name
        assert estimate.high - estimate.low < max(0.3 * abs(true), 4 * (name == "bias")), name


def test_the_error_follows_a_slice_that_is_harder_at_the_same_prices(reference):
    now = sales(12_000, 2)
    now = Sales(*(part[now.x[:, 3] > 0.5] for part in now))
    report = ur.estimate_risk(**now.given, reference=reference)
    true = true_figures(now.predicted, now.y)
    assert report.mape.value == pytest.approx(true["mape"], rel=0.12)
    assert report.mae.value == pytest.approx(true["mae"], rel=0.12)


def test_a_broken_column_is_named_priced_and_repaired(reference):
    healthy = sales(3000, 3)
    now = healthy.broken(0, 0)
    report = ur.estimate_risk(**now.given, reference=reference)
    true = true_figures(now.predicted, now.y)["mae"]
    usual = true_figures(healthy.predicted, healthy.y)["mae"]
    assert (report.shift.kind, report.shift.columns) == ("broken columns", (0,))
    assert report.mae.value == pytest.approx(true, rel=0.12)
    repaired = true_figures(report.predict(**now.given), now.y)["mae"]
    assert true - repaired > 0.2 * (true - usual)
    assert report.shift.gain == pytest.approx(true - repaired, rel=0.3)


def test_a_monitor_alerts_in_an_outage_and_its_windows_repair(reference):
    days = [sales(1000, seed) for seed in (4, 5, 6)]
    days[1] = days[1].broken(0, 10 * days[1].x[:, 0])
    log = Sales(*map(np.concatenate, zip(*days)))
    timeline = ur.monitor(**log.given, reference=reference, rows=1000, alerts=["mae > 35"])
    assert [window.state for window in timeline.windows] == ["fine", "alert", "fine"]
    known = sales(4000, 0)
    assert timeline.baseline.value == pytest.approx(true_figures(known.predicted, known.y)["mae"])
    repaired = timeline.windows[1].report.predict(**days[1].given)
    assert true_figures(repaired, days[1].y)["mae"] < 35


def test_late_labels_show_a_new_price_level_and_correct_the_next_window(reference):
    log = sales(3000, 7)
    y = 1.2 * log.y
    rows = np.arange(2000)
    timeline = ur.monitor(**log.given, reference=reference, rows=1000, labels=(rows, y[rows]))
    assert timeline.windows[0].state == "alert"
    true = true_figures(log.predicted[2000:], y[2000:])
    assert timeline.windows[2].report.bias.value == pytest.approx(true["bias"], rel=0.4)


def test_a_report_says_nothing_of_classes(reference):
    report = ur.estimate_risk(**sales(500, 8).given, reference=reference)
    assert report.accuracy is None and report.confusion is None
    assert {*METRICS, "mae_low"} <= report.to_numbers().keys()
    assert set(METRICS) <= report.to_dict().keys()
    said = (
        json.dumps([report.to_dict(), report.to_numbers()]) + repr(report) + repr(report.metrics())
    )
    for word in "accuracy", "confusion", "precision", "class_prior":
        assert word not in said


def test_few_held_out_rows_need_more_far_predictions_to_show_a_bad_join():
    """The limit is a quantile of 50 rows here, so by chance 4% of healthy rows may lie past it."""
    known = sales(300, 0).reference()
    attachment = Attachment(known._fit.baseline)
    assert attachment.share_far(attachment._usual) == 0
    for n_far, is_lost in (12, False), (30, True):
        distances = np.where(np.arange(300) < n_far, 1.0, 0.0)
        assert attachment.is_lost(distances, np.zeros(0), is_still=True) == is_lost
