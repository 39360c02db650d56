"""A truth table for the alert rules. Each row differs from a neighbour in one condition."""

from dataclasses import replace
from functools import cache
from types import MappingProxyType

import numpy as np
import pytest
from synthetic import problem

import unrisk_fast as ur
from unrisk_fast import plots
from unrisk_fast._judge.figures import Figure
from unrisk_fast._judge.findings import verdict_of
from unrisk_fast._report.alerts import Rules
from unrisk_fast._report.status import summed_up
from unrisk_fast._targets.classes.target import Classes


def around(value, half_width=0.01):
    return ur.Estimate(value, value - half_width, value + half_width)


def note(code, **details):
    return ur.Finding(code, "note", details=details)


def refutation(code):
    return ur.Finding(code, "unreliable")


def shift(kind, *evidence):
    return ur.Shift(kind, (), "", evidence, 0.0, {})


BASELINE = around(0.9)
BASELINES = {Figure("accuracy"): BASELINE}
USUAL_F1 = around(0.8)
USUAL_RISK = around(0.3)


@cache
def template():
    return ur.estimate_risk(problem(2)[0])


def report(accuracy=BASELINE, *findings, shift=None, f1=USUAL_F1, risk=USUAL_RISK):
    """Returns a report in which everything that the rules read is as given."""
    metrics = replace(template().metrics(), f1={0: around(0.5), 1: f1})
    return replace(
        template(),
        accuracy=accuracy,
        risk=risk,
        findings=findings,
        verdict=verdict_of(findings),
        shift=shift,
        _metrics=metrics,
    )


def table(rows):
    """Runs a test once for each row, under the row's name."""
    return pytest.mark.parametrize("row", rows.values(), ids=list(rows))


@table(
    {
        "no change": (around(0.9), None, "fine"),
        "a clear fall": (around(0.8), "accuracy down from 0.900 to 0.800", "alert"),
        "a clear rise": (around(0.97), "accuracy up from 0.900 to 0.970", "fine"),
        "a fall whose interval meets the baseline's": (around(0.8, 0.095), None, "fine"),
        "a rise whose interval meets the baseline's": (around(0.95, 0.045), None, "fine"),
        "a clear fall within the tolerance": (around(0.885, 0.001), None, "fine"),
        "a clear rise within the tolerance": (around(0.915, 0.001), None, "fine"),
    }
)
def test_leaving_the_baseline(row):
    accuracy, message, state = row
    expected = [ur.Alert("accuracy", message.split()[1], False, message)] if message else []
    assert list(Rules.of().alerts(report(accuracy), BASELINES)) == expected
    assert Rules.of().state(report(accuracy), BASELINES) == state


@table(
    {
        "as it is": ({}, BASELINES, (), True),
        "without a baseline": ({}, {}, (), False),
        "with a wide tolerance": ({"tolerance": 0.2}, BASELINES, (), False),
        "with any limit": ({"alerts": "f1 < 0.1"}, BASELINES, (), False),
        "if it is approximate": ({}, BASELINES, [ur.Finding("weak_views", "approximate")], True),
        "if it is unreliable": ({}, BASELINES, [refutation("dependent_views")], False),
    }
)
def test_whether_a_clear_fall_alerts(row):
    options, baseline, findings, alerts = row
    fallen = report(around(0.8), *findings)
    assert bool(list(Rules.of(**options).alerts(fallen, baseline))) == alerts


@table(
    {
        "under a floor": ({"alerts": "accuracy < 0.95"}, ["accuracy 0.900 is below 0.95"]),
        "over a floor": ({"alerts": "accuracy < 0.85"}, []),
        "with only its interval under a floor": ({"alerts": "accuracy < 0.895"}, []),
        "with most of its interval under a floor": (
            {"alerts": "accuracy < 0.905"},
            ["accuracy 0.900 is below 0.905"],
        ),
        "on a floor": ({"alerts": "accuracy < 0.9"}, []),
        "over an inclusive floor": ({"alerts": "accuracy <= 0.8"}, []),
        "over a ceiling": ({"alerts": "risk > 0.2"}, ["risk 0.300 is above 0.2"]),
        "under a ceiling": ({"alerts": "risk > 0.4"}, []),
        "on a ceiling": ({"alerts": "risk > 0.3"}, []),
        "too good": ({"alerts": "accuracy > 0.8"}, ["accuracy 0.900 is above 0.8"]),
        "of the second class": ({"alerts": "f1 < 0.6"}, []),
        "of a named class": ({"alerts": "f1[0] < 0.6"}, ["f1[0] 0.500 is below 0.6"]),
        "spelt as arguments": (
            {"min_accuracy": 0.95, "max_risk": 0.2},
            ["accuracy 0.900 is below 0.95", "risk 0.300 is above 0.2"],
        ),
    }
)
def test_crossing_a_limit(row):
    options, messages = row
    directions = {"below": "down", "above": "up"}
    expected = []
    for message in messages:
        figure, _, _, side, _ = message.split()
        expected.append(ur.Alert(figure, directions[side], True, message))
    assert list(Rules.of(**options).alerts(report(), {})) == expected
    assert Rules.of(**options).state(report(), {}) == ("alert" if messages else "fine")


@table(
    {
        "too few rows": ([refutation("too_few_rows")], "too few rows"),
        "a short window": ([refutation("short_window")], "too few rows"),
        "refuted": ([refutation("duplicated_view")], "cannot tell"),
        "refuted and short": (
            [refutation("duplicated_view"), refutation("too_few_rows")],
            "too few rows",
        ),
        "refuted and rather short": (
            [refutation("duplicated_view"), ur.Finding("too_few_rows", "approximate")],
            "cannot tell",
        ),
        "rather short": ([ur.Finding("too_few_rows", "approximate")], "alert"),
    }
)
def test_an_unreliable_figure_past_a_limit_is_no_alert(row):
    findings, state = row
    assert Rules.of("accuracy < 0.95").state(report(BASELINE, *findings), {}) == state


def test_an_undefined_figure_cannot_be_judged():
    rules = Rules.of(["accuracy < 0.5", "f1 < 0.7"])
    assert not list(rules.alerts(report(f1=None), {}))
    assert rules.state(report(f1=None), {}) == "cannot tell"
    assert rules.state(report(around(0.4), f1=None), {}) == "alert"


@table(
    {
        "a costly fault": (around(0.8, 0.2), {}, True),
        "a cheap fault": (around(0.8, 0.2), {"cost": 0.01}, False),
        "a cost in another metric": (around(0.8, 0.2), {"metric": "f1[1]"}, False),
        "a fall within the tolerance": (around(0.89, 0.2), {}, False),
        "a rise": (around(0.95, 0.2), {}, False),
    }
)
def test_a_costly_fault_alerts_though_the_intervals_meet(row):
    accuracy, changes, alerts = row
    fault = note("column_missing", **{"matters": True, "cost": 0.1, "metric": "accuracy"} | changes)
    faulty = report(accuracy, shift=shift("broken columns", fault))
    assert bool(list(Rules.of().alerts(faulty, BASELINES))) == alerts


HARMFUL = note("column_missing", matters=True)
HARMLESS = note("column_missing", matters=False)
UNEXPLAINED = [note("unexplained_shift")]


@table(
    {
        # The accuracy is 0.9, from 0.89 to 0.91.
        "just past the limit": ("accuracy < 0.903", [], None, "cannot tell"),
        "on an inclusive limit": ("accuracy <= 0.9", [], None, "cannot tell"),
        "well past it": ("accuracy < 0.905", [], None, "alert"),
        "just past it, with a harmful fault": (
            "accuracy < 0.903",
            [],
            shift("broken columns", HARMFUL),
            "alert",
        ),
        "just past it, with a harmless fault": (
            "accuracy < 0.903",
            [],
            shift("broken columns", HARMLESS),
            "cannot tell",
        ),
        "just past it, with what may be no fault": (
            "accuracy < 0.903",
            [note("broken_or_real")],
            shift("broken columns", HARMFUL),
            "cannot tell",
        ),
        "just short of it": ("accuracy < 0.899", [], shift("none"), "fine"),
        "just short of it, after a drift": ("accuracy < 0.899", [], shift("other"), "cannot tell"),
        "well short of it, after a drift": ("accuracy < 0.897", [], shift("other"), "drift"),
    }
)
def test_a_limit_alerts_on_evidence(row):
    limit, findings, change, state = row
    assert Rules.of(limit).state(report(BASELINE, *findings, shift=change), {}) == state


@table(
    {
        # The findings and the shift; then the state with a limit outside the interval, and inside.
        "views as usual": ([note("class_mix")], None, "fine", "fine"),
        "views that moved": ([note("views_moved")], None, "drift", "cannot tell"),
        "views that agree otherwise": ([note("agreement_changed")], None, "drift", "cannot tell"),
        "dependent views": ([note("dependent_views")], None, "drift", "cannot tell"),
        "risks that disagree": ([note("risks_disagree")], None, "drift", "cannot tell"),
        "no shift": ([], shift("none"), "fine", "fine"),
        "no shift, with a rival": ([note("broken_or_real")], shift("none"), "fine", "fine"),
        "a class mix": ([], shift("class mix"), "drift", "drift"),
        "a mix or a slice": ([note("mix_or_slice")], shift("class mix"), "drift", "cannot tell"),
        "a selection": ([], shift("selection", HARMFUL), "drift", "drift"),
        "a selection or a fault": (
            [note("broken_or_real")],
            shift("selection"),
            "drift",
            "cannot tell",
        ),
        "a harmless fault": ([], shift("broken columns", HARMLESS), "drift", "drift"),
        "a harmless fault or a true change": (
            [note("broken_or_real")],
            shift("broken columns", HARMLESS),
            "drift",
            "cannot tell",
        ),
        "a harmful fault": ([], shift("broken columns", HARMLESS, HARMFUL), "drift", "cannot tell"),
        "ordinary drift": ([note("ordinary_drift")], shift("other"), "drift", "drift"),
        "an unexplained shift": (UNEXPLAINED, shift("other"), "drift", "cannot tell"),
        "detached scores": ([note("scores_detached")], shift("other"), "drift", "cannot tell"),
    }
)
def test_a_change_is_in_doubt_only_if_it_is_unexplained_and_near_a_limit(row):
    findings, change, when_clear, when_near = row
    changed = report(BASELINE, *findings, shift=change)
    assert Rules.of().state(changed, {}) == when_clear
    assert Rules.of(["accuracy < 0.8", "risk > 0.4"]).state(changed, {}) == when_clear
    assert Rules.of(["accuracy < 0.895", "risk > 0.4"]).state(changed, {}) == when_near
    assert Rules.of(["accuracy < 0.8", "risk > 0.305"]).state(changed, {}) == when_near


@table(
    {
        # The baseline's low end is 0.89, and the tolerance 0.02.
        "within the tolerance of its low end": ({}, around(0.9, 0.025), "drift"),
        "past that": ({}, around(0.9, 0.035), "cannot tell"),
        "past that, with a wider tolerance": ({"tolerance": 0.03}, around(0.9, 0.035), "drift"),
        "past that, with a limit": ({"alerts": "f1 < 0.1"}, around(0.9, 0.035), "drift"),
        "far above it": ({}, ur.Estimate(0.9, 0.89, 0.99), "drift"),
    }
)
def test_without_limits_the_baseline_sets_one(row):
    options, accuracy, state = row
    assert (
        Rules.of(**options).state(report(accuracy, *UNEXPLAINED, shift=shift("other")), BASELINES)
        == state
    )


@table(
    {
        # The estimate is 0.8, from 0.77 to 0.83.
        "wider and overlapping": (["f1 < 0.5"], around(0.75, 0.05), False),
        "sharper": (["f1 < 0.5"], around(0.8, 0.02), True),
        "as sharp": (["f1 < 0.5"], around(0.8, 0.03), False),
        "apart, below": (["f1 < 0.5"], around(0.7, 0.05), True),
        "apart, above": (["f1 < 0.5"], around(0.9, 0.05), True),
        "wholly past a floor": (["f1 < 0.79"], around(0.73, 0.05), True),
        "partly past a floor": (["f1 < 0.77"], around(0.73, 0.05), False),
        "wholly past a ceiling": (["f1 > 0.81"], around(0.87, 0.05), True),
        "partly past a ceiling": (["f1 > 0.83"], around(0.87, 0.05), False),
        "past another figure's limit": (["f1 < 0.5", "accuracy < 0.85"], around(0.75, 0.05), False),
        "sharper in the second figure": (["accuracy < 0.5", "f1 < 0.5"], around(0.8, 0.02), True),
        "sharper in a figure that is not watched": (["accuracy < 0.5"], around(0.8, 0.02), False),
        "undefined": (["f1 < 0.5"], None, False),
    }
)
def test_when_labels_overrule_the_estimate(row):
    alerts, measured, overrule = row
    estimated = report(f1=around(0.8, 0.03))
    assert Rules.of(alerts).labels_overrule(estimated, report(f1=measured)) == overrule


def test_labels_are_compared_on_the_accuracy_if_nothing_else_is_watched():
    assert Rules.of().labels_overrule(report(), report(around(0.9, 0.005)))
    assert not Rules.of().labels_overrule(report(), report(f1=around(0.8, 0.005)))


def test_labels_do_not_overrule_an_undefined_estimate():
    assert not Rules.of("f1 < 0.9").labels_overrule(report(f1=None), report())


class JudgedByRisk(Classes):
    """A target whose headline metric is better when it is lower, as a regression's error is."""

    headline = Classes.metrics["risk"]
    metrics = MappingProxyType({"risk": headline})


def by_risk(risk, **changes):
    return replace(report(risk=risk, **changes), _target=JudgedByRisk((0, 1)))


@table(
    {
        "a clear rise": (around(0.4), ["risk up from 0.300 to 0.400"], "alert"),
        "a clear fall": (around(0.2), ["risk down from 0.300 to 0.200"], "drift"),
        "within 2% of the high end": (ur.Estimate(0.3, 0.1, 0.315), [], "drift"),
        "reaching past that": (ur.Estimate(0.3, 0.29, 0.317), [], "cannot tell"),
    }
)
def test_the_target_says_which_metric_is_watched_and_which_way_is_worse(row):
    risk, messages, state = row
    changed = replace(by_risk(risk, shift=shift("other")), findings=UNEXPLAINED)
    assert [
        alert.message for alert in Rules.of().alerts(changed, {Figure("risk"): USUAL_RISK})
    ] == messages
    assert Rules.of().state(changed, {Figure("risk"): USUAL_RISK}) == state


def test_a_metric_that_the_target_lacks_is_refused():
    with pytest.raises(ur.InputError, match="no metric f1; its metrics are risk"):
        by_risk(USUAL_RISK).state(["f1 < 0.5"])


def test_a_timeline_and_its_page_follow_the_targets_headline(tmp_path):
    risks = {("may", "a"): 0.3, ("may", "b"): 0.4, ("june", "a"): 0.3, ("june", "b"): 0.5}
    state_at = {0.3: "fine", 0.4: "alert", 0.5: "alert"}
    windows = tuple(
        ur.Window(month, 100, by_risk(around(risk)), state=state_at[risk], segment=segment)
        for (month, segment), risk in risks.items()
    )
    timeline = summed_up(ur.Timeline(windows, USUAL_RISK, ordered=True))
    assert timeline.segments == ("b", "a") and "worse than 'a' in risk" in timeline.notes[0]
    assert "baseline" in plots.over_time(timeline).axes[0].get_legend_handles_labels()[1]

    plots.save_html(timeline, tmp_path / "page.html")
    page = " ".join((tmp_path / "page.html").read_text().split())
    assert "Worst in june, b: risk 0.500" in page and "cost about 0.2 in risk" in page
    assert "accuracy" not in page + repr(timeline) + " ".join(timeline.to_frame())


def scores_and_labels(n_rows, bias=0.0):
    """Returns scores, and labels whose frequency is the score plus ``bias`` without any noise."""
    scores = np.linspace(0.2, 0.8, n_rows)
    return scores, np.diff(np.floor(np.cumsum(scores + bias)), prepend=0).astype(int)


@table(
    {
        # A bias lowers the precision from 0.65 and leaves the accuracy alone, so these labels never
        # contradict the estimate of the accuracy. Each row meets at most one clause.
        "too few to matter": (600, -0.07, 0.6, False, "fine"),
        "sharper": (6000, -0.03, 0.63, True, "alert"),
        "apart": (600, -0.15, 0.53, True, "alert"),
        "wholly past the limit": (600, -0.07, 0.645, True, "alert"),
    }
)
def test_a_monitor_follows_the_labels_that_overrule(row):
    n_labels, bias, limit, overrule, state = row
    scores, y = scores_and_labels(2000)
    timeline = ur.monitor(
        model=scores_and_labels(6000)[0],
        reference=ur.Reference(y=y, model=scores),
        rows=6000,
        labels=(np.arange(0, 6000, 6000 // n_labels), scores_and_labels(n_labels, bias)[1]),
        alerts=[f"precision < {limit}"],
    )
    window = timeline.windows[0]
    shown = window.measured if overrule else window.estimated
    assert window.report.metrics().precision[1] == shown["precision"]
    assert window.estimated["precision"].value > limit > window.measured["precision"].value
    assert window.state == state
    assert "labels_contradict" not in {finding.code for finding in window.report.findings}


@table({"few rows": (300, "fine"), "many rows": (10_000, "alert")})
def test_a_monitor_alerts_on_a_fall_only_once_the_intervals_part(row):
    n_rows, state = row
    before = problem(2, n_rows, signal=1.4)[0]
    after = problem(2, n_rows, signal=1.1)[0]
    timeline = ur.monitor([np.vstack(view) for view in zip(before, after)], rows=n_rows)
    window = timeline.windows[1]
    assert window.report.accuracy.value < timeline.baseline.value - 0.02
    assert window.state == state
