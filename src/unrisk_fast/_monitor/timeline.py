"""From judged windows to a timeline, in which each has a title, alerts and a state."""

from collections.abc import Hashable, Mapping
from dataclasses import replace

from .._core.errors import InputError
from .._data.estimate import Estimate
from .._judge.figures import Figure
from .._report.alerts import ALERT, CANNOT_TELL, Rules
from .._report.status import summed_up
from .._report.timeline import Timeline, Window
from .loop import Judge
from .split import Key, Split, in_order

EMPTY = Window("", 0, None)
UNJUDGED = EMPTY.state
"""The state of a window until the timeline gives it one."""


def timeline_of(
    judged: Mapping[Key, Window], split: Split, judges: Mapping[Hashable, Judge]
) -> Timeline:
    """``judges`` are by version. The windows come as `in_order` lists their keys."""
    keys = in_order(judged)
    windows = []
    for key in keys:
        window = judged.get(key, EMPTY)
        title = split.title(key, window.n_rows)
        version = None if key.version is None else str(key.version)
        windows.append(replace(window, label=title, segment=split.subtitle(key), version=version))
    if not any(window.report for window in windows):
        n_rows = sum(window.n_rows for window in windows)
        raise InputError(
            f"weights: each of the {n_rows:,} rows has the weight 0, from the first to the last"
        )
    latest = (judges[key.version] for key in reversed(keys) if key.version in judges)
    judge = next(latest, next(iter(judges.values())))
    baseline = _baseline(windows, split, judge)
    with_states = tuple(_with_state(window, judge.rules, baseline) for window in windows)
    return summed_up(Timeline(with_states, baseline, split.ordered, _rules=judge.rules))


def with_silence(timeline: Timeline, why: str) -> Timeline:
    """Nobody can tell how a model does on rows that have not come. An alert still comes first."""
    if timeline._state in (ALERT, CANNOT_TELL):
        return replace(timeline, status=f"{timeline.status} Also, {why}.")
    status = f"CANNOT TELL: {why}. The rows that did come: {timeline.status}"
    return replace(timeline, status=status, _state=CANNOT_TELL)


def _baseline(windows: list[Window], split: Split, judge: Judge) -> Estimate | None:
    """Returns the headline figure that the windows are compared with: the reference's, or else
    that of the first window or the largest segment that has a usable estimate."""
    if reference := judge.request.reference:
        schema = reference.rows.schema.deciding(judge.request.threshold)
        truth = schema.target.observed(reference.conformed(schema).rows)
        return Figure.headline(schema.target).under(truth, schema.target, judge.shown_level)
    if not split.ordered:
        windows = sorted(windows, key=lambda window: -window.n_rows)
    for window in windows:
        if window.report and window.report.verdict != "unreliable":
            return Figure.headline(window.report._target).of(window.report)
    return None


def _with_state(window: Window, rules: Rules, baseline: Estimate | None) -> Window:
    if not window.report or window.state != UNJUDGED:
        return window
    report = window.report
    baselines = report._usual or ({Figure.headline(report._target): baseline} if baseline else {})
    alerts = tuple(rules.alerts(report, baselines))
    return replace(window, alerts=alerts, state=rules.state(report, baselines))
