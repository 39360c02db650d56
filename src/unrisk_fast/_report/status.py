"""What a timeline adds up to: its status line, its record against labels, its worst segments."""

from collections import defaultdict
from dataclasses import astuple, replace
from itertools import takewhile

import numpy as np

from .._core.names import brief
from .alerts import ALERT, CANNOT_TELL, DRIFT, FINE, is_in_doubt
from .timeline import TROUBLE, Timeline, Window

HEADS = {ALERT: "ALERT", CANNOT_TELL: "CANNOT TELL", DRIFT: "Fine", FINE: "Fine"}


def summed_up(timeline: Timeline) -> Timeline:
    timeline = _with_record(_with_ranking(timeline))
    return replace(timeline, status=_status(timeline) + _silences(timeline))


def _by_segment(timeline: Timeline) -> dict[str | None, list[Window]]:
    found = defaultdict(list)
    for window in timeline.windows:
        found[window.segment if timeline.ordered else window.label].append(window)
    return found


def _status(timeline: Timeline) -> str:
    """Of the latest window that could be judged, in the segment that is worst off."""
    groups = _by_segment(timeline)
    runs = (groups[name] for name in timeline.segments or groups)
    series = [judged for run in runs if (judged := [x for x in run if x.state in HEADS])]
    if not series:
        return "CANNOT TELL: no window has enough rows. Use longer windows."
    worst = min(series, key=lambda run: list(HEADS).index(run[-1].state))
    last = worst[-1]
    first = list(takewhile(lambda x: HEADS[x.state] == HEADS[last.state], worst[::-1]))[-1]
    where = f"since {first.title}" if timeline.ordered else f"in {last.label}"
    if last.state in TROUBLE:
        told = f"{HEADS[last.state]} {where}: {_why(last)}{_cause(last)}."
        others = sum(run[-1].state in TROUBLE for run in series) - 1
        return f"{told} Other segments in trouble: {others}." if others else told
    earlier = [x for x in timeline.windows if x.state in TROUBLE]
    if earlier:
        parts = [f"Fine {where if len(series) == 1 else 'now'}."]
    else:
        unit = "windows" if timeline.ordered else "segments"
        parts = [f"Fine in all {sum(map(len, series)):,} {unit} that could be judged."]
    if last.state == DRIFT:
        parts.append(f"The rows have changed{_cause(last)}, and that seems to do no harm.")
    if earlier:
        latest = earlier[-1].title + _cause(earlier[-1])
        parts.append(f"Windows in trouble before: {len(earlier):,}, the last {latest}.")
    return " ".join(parts)


def _silences(timeline: Timeline) -> str:
    """A feed that has stopped must not pass for a healthy one."""
    groups, told = _by_segment(timeline) if timeline.ordered else {}, []
    for run in groups.values():
        quiet = list(takewhile(lambda x: x.state not in HEADS, run[::-1]))
        told += [quiet[-1].title] if 0 < len(quiet) < len(run) else []
    more = f" and {len(told) - 3:,} more" if len(told) > 3 else ""
    return f" Too few rows to judge since {'; '.join(told[:3])}{more}." if told else ""


def _why(window: Window) -> str:
    if window.report and window.report.verdict == "unreliable":
        return "the estimate is unreliable"
    return "; ".join(x.message for x in window.alerts) or "the estimate leaves a limit in doubt"


def _cause(window: Window) -> str:
    return f" ({window.cause})" if window.cause else ""


def _with_record(timeline: Timeline) -> Timeline:
    errors, notes = {}, []
    for name in map(str, timeline._rules.figures):
        pairs = [
            (x.estimated.get(name), x.measured.get(name))
            for x in timeline.windows
            if x.estimated and x.measured
        ]
        if not (known := [(a, b) for a, b in pairs if a and b]):
            continue
        errors[name] = float(np.mean([abs(a.value - b.value) for a, b in known]))
        noise = np.mean([b.high - b.low for _, b in known]) / 5  # a normal error's mean size
        met = sum(a.low <= b.high and b.low <= a.high for a, b in known)
        notes.append(
            f"Against labels, in {len(known):,} windows, the estimates of {name} were "
            f"{errors[name]:.3f} off on average; the labels' own noise is up to {noise:.3f}. "
            f"The intervals met in {met:,}."
        )
    return replace(timeline, past_errors=errors or None, notes=(*timeline.notes, *notes))


def _with_ranking(timeline: Timeline) -> Timeline:
    """By the first watched metric's mean over a segment's rows."""
    groups, figure = _by_segment(timeline), timeline._rules.figures[0]
    if None in groups:
        return timeline
    sign, ends, guessed = 1 if figure.metric.higher_is_better else -1, {}, []
    for name, run in groups.items():
        usable = [
            (x.n_rows, x.report) for x in run if x.report and x.report.verdict != "unreliable"
        ]
        if found := [(n, x) for n, report in usable if (x := figure.of(report))]:
            ends[str(name)] = sign * np.average(
                [astuple(x) for _, x in found], 0, [n for n, _ in found]
            )
        if any(
            is_in_doubt(report) and report.method != "prediction-powered" for _, report in usable
        ):
            guessed.append(name)
    ranked = sorted(ends, key=lambda name: ends[name][0])
    unjudged = [str(name) for name in groups if name not in ends]
    notes = [f"These segments cannot be judged: {brief(unjudged)}."] if unjudged else []
    if len(ranked) > 1:
        worse = [name for name in ranked if max(ends[name]) < min(ends[ranked[-1]])]
        if worse:
            notes.append(
                f"Clearly worse than {ranked[-1]!r} in {figure}, allowing for the number of "
                f"segments: {brief(worse)}."
            )
        else:
            notes.append("The segments cannot be ranked: their intervals overlap.")
        if guessed:
            notes.append(
                f"The order cannot be trusted for {brief(guessed)}: they differ from the "
                "reference in ways that leave their figures in doubt. Label some rows of each."
            )
    return replace(timeline, segments=(*ranked, *unjudged), notes=(*timeline.notes, *notes))
