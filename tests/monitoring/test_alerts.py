import json

import numpy as np
import pytest
from deployed import reference
from hypothesis import given
from hypothesis import strategies as st
from months import ROWS, logs, truths, watched
from synthetic import holds, problem

import unrisk_fast as ur
from unrisk_fast._report.alerts import Limit
from unrisk_fast._report.remembered import decoded, encoded


def states(timeline):
    return [window.state for window in timeline.windows]


def test_outages_page_and_harmless_drift_does_not():
    timeline = watched(alerts=["accuracy < 0.72", "f1 < 0.6"])
    assert states(timeline) == ["fine", "fine", "drift", "fine", "alert", "alert"]
    assert [x.cause for x in timeline.windows[2::2]] == ["selection: age", "broken: age"]
    assert timeline.status.startswith("ALERT since 2025-05") and "age" in timeline.status
    assert {x.quantity for x in timeline.windows[5].alerts} == {"accuracy", "f1"}
    frame = timeline.to_frame()
    np.testing.assert_allclose(frame.accuracy, truths(), atol=0.03)
    assert (frame.f1_low <= frame.f1).all() and repr(timeline).count("usual size") == 1
    assert json.loads(json.dumps(timeline.to_dict(), allow_nan=False))["status"] == timeline.status


def test_a_change_that_cannot_be_judged_is_never_fine():
    table = logs()[: 2 * ROWS].copy()
    table.loc[ROWS:, "score"] = table.score[ROWS:] ** 4
    report = watched(table).windows[1].report
    limit = (report.accuracy.low + report.accuracy.value) / 2
    timeline = watched(table, alerts=[f"accuracy < {limit}"])
    assert states(timeline)[1] == "cannot tell" and timeline.status.startswith("CANNOT TELL")
    two_limits = watched(table, alerts=["f1 < 0.01", f"accuracy < {limit}"])
    assert f"accuracy {report.accuracy} may be past its limit" in two_limits.status
    assert report.state([f"accuracy < {report.accuracy.low - 0.01}"]) == "drift"


def test_late_labels_measure_the_estimates():
    rows = np.flatnonzero(np.arange(5 * ROWS) % 3 == 0)
    timeline = watched(labels=(rows, logs().y.to_numpy()[rows]))
    assert [x.n_labels > 800 for x in timeline.windows] == [True] * 5 + [False]
    blind = watched().windows
    known = timeline.windows[:5]
    assert all(holds(x.measured["accuracy"], true, 0.04) for x, true in zip(known, truths()))
    assert known[0].estimated["accuracy"] == blind[0].report.accuracy
    gaps = [abs(x.measured["accuracy"].value - x.estimated["accuracy"].value) for x in known]
    assert timeline.past_errors == {"accuracy": pytest.approx(np.mean(gaps))}


def test_labels_that_were_chosen_by_score_are_used_where_they_cover():
    table = logs()[:ROWS]
    near = abs(table.score.to_numpy() - 0.5) < 0.25
    y = table.y.to_numpy()
    favoured = np.flatnonzero(near | (np.arange(ROWS) % 6 == 0))
    assert np.mean((table.score > 0.5).to_numpy()[favoured] == y[favoured]) < truths()[0] - 0.08
    window = watched(table, labels=(favoured, y[favoured])).windows[0]
    assert holds(window.measured["accuracy"], truths()[0], 0.06)
    flagged = np.flatnonzero(table.score > 0.7)
    timeline = watched(table, labels=(flagged, y[flagged]))
    assert timeline.windows[0].report.accuracy.value == pytest.approx(truths()[0], abs=0.03)
    # Most of that figure is still an estimate, so it is no measure of the estimate's error.
    assert timeline.windows[0].measured is None and timeline.past_errors is None


def test_time_and_segment_together_put_the_worst_first():
    table = logs()
    region = np.where(np.arange(len(table)) % 2, "north", "south")
    table = table.copy()
    healthy = logs()[: 2 * ROWS]
    for name in table.columns.drop("ts"):
        repaired = np.where(region[4 * ROWS :] == "north", healthy[name], table[name][4 * ROWS :])
        table.loc[4 * ROWS :, name] = repaired
    timeline = watched(table, segments=region, alerts=["accuracy < 0.72"])
    assert timeline.segments == ("south", "north") and len(timeline.windows) == 12
    assert {x.segment for x in timeline.windows if x.state == "alert"} == {"south"}
    alone = watched(table[region == "south"]).windows[0].report.accuracy
    among = next(x for x in timeline.windows if x.segment == "south").report.accuracy
    assert among.high - among.low > 1.1 * (alone.high - alone.low)


def test_segments_that_are_alike_cannot_be_ranked():
    timeline = ur.monitor(problem(n=6000)[0], segments=np.arange(6000) % 6)
    assert "cannot be ranked" in timeline.notes[0]


@pytest.mark.parametrize(
    ("text", "crossing", "safe"),
    [("f1<0.7", 0.69, 0.7), (" Risk >= 1e0 ", 1, 0.9), ("recall[a b] < 50%", 0.4, 0.6)],
)
def test_limits_are_parsed(text, crossing, safe):
    assert Limit.parsed(text).is_crossed(crossing) and not Limit.parsed(text).is_crossed(safe)


@pytest.mark.parametrize(
    ("alert", "message"),
    [
        ("__import__('os') < 1", "metrics are accuracy, risk"),
        ("fscore < 0.5", "metrics are accuracy, risk"),
        ("accuracy < 78", "outside the range"),
        ("f1[cat] < 0.5", "the classes are 0, 1"),
        ("cost > 1", "costs="),
        (0.7, "cannot read"),
    ],
)
def test_a_mistaken_alert_is_explained(alert, message):
    with pytest.raises(ur.InputError, match=message):
        ur.monitor(model=[0.5], reference=reference(), rows=1, alerts=[alert])


@given(st.text("f1[]<>=.e-% 0", max_size=12))
def test_any_text_is_a_limit_or_refused(text):
    try:
        assert np.isfinite(Limit.parsed(text).value)
    except ur.InputError as error:
        assert "f1" in str(error)


def test_labels_alert_where_the_rows_look_as_usual():
    table = logs()[:ROWS]
    rows = np.arange(150)
    y = np.where((rows % 2 == 0) & (table.score[:150] < 0.5), 1, table.y[:150])
    timeline = watched(table, labels=(rows, y), alerts=["recall < 0.8"])
    assert states(timeline) == ["alert"] and timeline.windows[0].cause == "its labels"
    assert "rule for the label" in " ".join(repr(timeline).split())


def test_a_feed_that_stops_is_named():
    table = logs()[: 2 * ROWS]
    timeline = watched(table, segments=np.where(np.arange(2 * ROWS) < 1000, "US", "DE"))
    assert timeline.status.startswith("CANNOT TELL: these segments have fallen silent: 'US'.")


def test_a_remembered_window_keeps_its_threshold_and_costs():
    window = watched(logs()[:ROWS], threshold=0.3, costs=[[0, 1], [5, 0]]).windows[0]
    report = decoded(json.loads(json.dumps(encoded(window)))).report
    assert report.to_dict() == window.report.to_dict()
    assert [report.state([f"cost > {limit}"]) for limit in (0.01, 5)] == ["alert", "fine"]
