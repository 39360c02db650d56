"""Each thing that went wrong is told once, with its start, its cause and its cost."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from months import ROWS, logs, truths, watched
from synthetic import problem

import unrisk_fast as ur
from unrisk_fast import plots
from unrisk_fast._report.page import FINE_COLOUR
from unrisk_fast._report.status import summed_up

USUAL = ur.Estimate(0.9, 0.89, 0.91)


@cache
def template():
    return ur.estimate_risk(problem(2)[0])


def broken(column, cost):
    details = {"share": 1.0, "usual": 0.0, "effect": cost, "cost": cost, "metric": "accuracy"}
    details["matters"] = cost > 0.01
    return ur.Finding("column_missing", "approximate", details=details, columns=(column,))


def window(state, accuracy=0.9, **costs):
    """The keywords name broken columns. Without any, the rows have drifted."""
    drift = (ur.Finding("diffuse_drift", "approximate"),)
    evidence = tuple(broken(*pair) for pair in costs.items()) or drift
    kind = "broken columns" if costs else "other"
    shift = ur.Shift(kind, tuple(costs), "It changed.", evidence, 0.0, {})
    estimate = ur.Estimate(accuracy, accuracy - 0.01, accuracy + 0.01)
    return ur.Window("", 100, replace(template(), accuracy=estimate, shift=shift), state=state)


def timeline_of(*windows, **segments):
    labelled = [
        replace(each, label=f"day {day}", segment=name)
        for day, period in enumerate(zip(*segments.values()) if segments else zip(windows))
        for name, each in zip(segments or [None], period)
    ]
    return summed_up(ur.Timeline(tuple(labelled), USUAL, ordered=True))


def spans(timeline):
    return [(each.start, each.end, each.state) for each in timeline.incidents]


def test_an_outage_has_its_start_its_cause_and_its_true_cost():
    timeline = watched(logs()[: 5 * ROWS])
    (incident,) = timeline.incidents
    assert (incident.start, incident.cause, incident.ongoing) == ("2025-05", "broken: age", True)
    assert incident.cost == pytest.approx(truths()[3] - truths()[4], abs=0.03)
    (stored,) = json.loads(json.dumps(timeline.to_dict(), allow_nan=False))["incidents"]
    assert (stored["start"], stored["cost"]) == (incident.start, incident.cost)


def test_an_incident_is_explained_by_its_worst_window():
    days = [("cannot tell", 0.85, 0.05), ("alert", 0.6, 0.3), ("alert", 0.8, 0.1)]
    timeline = timeline_of(*(window(state, value, a=cost) for state, value, cost in days))
    (incident,) = timeline.incidents
    assert (incident.state, incident.worst, incident.cost) == ("alert", "day 1", 0.3)
    text = " ".join(repr(timeline).split())
    assert "Worst in day 1" in text and text.count("is missing") == 1


def test_a_harmless_fault_does_not_lend_its_start_to_an_outage():
    slight = window("drift", b=0.001)
    timeline = timeline_of(slight, slight, window("alert", 0.7, a=0.2, b=0.001), slight)
    assert spans(timeline)[:2] == [("day 0", "day 1", "drift"), ("day 2", "day 2", "alert")]
    assert "is missing" in timeline.incidents[1].explanation
    assert "hardly matters" not in timeline.incidents[1].explanation


def test_another_column_is_another_incident_and_a_gap_in_the_logs_is_not():
    first = window("alert", 0.7, a=0.2)
    gap = ur.Window("", 0, None)
    timeline = timeline_of(first, gap, first, window("alert", 0.7, b=0.2))
    assert spans(timeline) == [("day 0", "day 2", "alert"), ("day 3", "day 3", "alert")]
    assert [each.ongoing for each in timeline.incidents] == [False, True]


def test_without_a_fault_the_cost_is_the_fall_from_the_baseline():
    (incident,) = timeline_of(window("alert", 0.75), window("drift")).incidents
    assert incident.cost == pytest.approx(0.15)


def test_one_fault_in_several_segments_is_one_incident():
    calm = window("drift")
    out = window("alert", 0.7, a=0.2)
    other = window("alert", 0.7, b=0.2)
    timeline = timeline_of(north=[out, out, calm], south=[calm, out, out], west=[other, calm, calm])
    outage, lone = sorted(timeline.incidents, key=lambda each: each.cause)
    assert (outage.segments, outage.n_windows, outage.ongoing) == (("north", "south"), 3, True)
    assert lone.segments == ("west",)


@pytest.mark.parametrize("is_over", [False, True])
def test_a_green_banner_names_no_broken_column(is_over, tmp_path):
    timeline = timeline_of(window("drift", age=0.05), *[window("drift")] * is_over)
    plots.save_html(timeline, tmp_path / "page.html")
    is_green = f'background:{FINE_COLOUR}">' in (tmp_path / "page.html").read_text()
    assert is_green == is_over == ("age" not in timeline.status)


def test_a_year_of_drift_takes_one_line(tmp_path):
    timeline = timeline_of(*[window("drift")] * 90)
    plots.save_html(timeline, tmp_path / "page.html")
    assert timeline.incidents == ()
    for text in repr(timeline), (tmp_path / "page.html").read_text():
        assert text.count("in 90 of 90 windows") == 1 and "It changed" not in text


@pytest.mark.parametrize("codes", [[], ["labels_cover_part"]])
def test_labels_for_some_scores_do_not_settle_a_segment(codes):
    doubtful = window("alert", 0.7, a=0.2)
    findings = tuple(ur.Finding(code, "approximate", details={"share": 0.5}) for code in codes)
    report = replace(doubtful.report, method="prediction-powered", findings=findings)
    timeline = timeline_of(north=[replace(doubtful, report=report)], south=[window("drift")])
    assert ("cannot be trusted for 'north'" in " ".join(timeline.notes)) == bool(codes)


STATES = st.sampled_from(["drift", "cannot tell", "alert"])
FAULTS = st.dictionaries(st.sampled_from("ab"), st.sampled_from([0.001, 0.2]))


@settings(max_examples=50, deadline=None)
@given(st.lists(st.tuples(STATES, FAULTS), min_size=1, max_size=8))
def test_each_window_that_is_amiss_is_in_exactly_one_incident(days):
    timeline = timeline_of(*(window(state, **costs) for state, costs in days))
    counts = np.zeros(len(days), int)
    for incident in timeline.incidents:
        counts[int(incident.start[4:]) : int(incident.end[4:]) + 1] += 1
    assert counts.tolist() == [int(state != "drift" or bool(costs)) for state, costs in days]
    assert timeline.status.startswith("Fine") == (not counts[-1])


@pytest.mark.parametrize(("n_empty", "head"), [(3, "ALERT since"), (20, "Fine now. Earlier, 1")])
def test_a_closed_segment_does_not_alert_for_ever(n_empty, head):
    closing = [window("alert", 0.6, age=0.3), *n_empty * [ur.Window("", 0, None)]]
    timeline = timeline_of(small=closing, large=len(closing) * [window("drift")])
    assert timeline.status.startswith(head)
    assert timeline.incidents[0].ongoing == head.startswith("ALERT")
