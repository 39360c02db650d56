"""What a timeline adds up to: its incidents and status, its record, its worst segments."""

from collections import defaultdict
from dataclasses import astuple, replace
from itertools import takewhile

import numpy as np

from .._core.names import brief
from .._data.estimate import Estimate
from .alerts import ALERT, CANNOT_TELL, DRIFT, FINE, Figure, are_apart, is_in_doubt, shown
from .incidents import JUDGED, TROUBLE, incidents_of
from .timeline import Timeline, Window

HEADS = {ALERT: "ALERT", CANNOT_TELL: "CANNOT TELL", DRIFT: "Fine", FINE: "Fine"}
MOST_SILENCES = 3  # The status line names no more feeds that have stopped.
# The status is about the present, so it leaves out a segment whose latest so many windows are
# empty. The monitor reports the silence itself, for as long as the segment may come back.
STALE_AFTER = 14
# A normal error's mean size is 0.8 standard deviations, and a 95% interval is 3.9 of them wide.
WIDTH_PER_ERROR = 5


def summed_up(timeline: Timeline) -> Timeline:
    return _with_status(_with_incidents(_with_record(_with_ranking(timeline))))


def _by_segment(timeline: Timeline) -> dict[str | None, list[Window]]:
    """Without segments, all the windows are under the key None."""
    segments = defaultdict(list)
    for window in timeline.windows:
        segments[timeline._segment_of(window)].append(window)
    return segments


def _with_incidents(timeline: Timeline) -> Timeline:
    stale = _stale_segments(timeline)
    incidents = (
        replace(each, ongoing=False) if each.segments and stale >= {*each.segments} else each
        for each in incidents_of(timeline, _judged_series(timeline))
    )
    return replace(timeline, incidents=tuple(incidents))


def _stale_segments(timeline: Timeline) -> set[str | None]:
    return {
        name
        for name, windows in _by_segment(timeline).items()
        if not any(window.n_rows for window in windows[-STALE_AFTER:])
    }


def _with_status(timeline: Timeline) -> Timeline:
    """The status is that of the latest window that was judged, in the segment that is worst off."""
    series = _judged_series(timeline)
    if not series:
        status = "CANNOT TELL: no window has enough rows. Use longer windows."
        return replace(timeline, status=status, _state=CANNOT_TELL)

    stale = _stale_segments(timeline)
    series = [windows for windows in series if windows[-1].segment not in stale] or series
    worst = min(series, key=lambda windows: JUDGED.index(windows[-1].state))
    state = worst[-1].state
    describe = _trouble if state in TROUBLE else _all_clear
    status = describe(timeline, series, worst) + _silences(timeline)
    return replace(timeline, status=status, _state=state)


def _judged_series(timeline: Timeline) -> list[list[Window]]:
    """Returns the windows that were judged, for each segment that has any."""
    segments = _by_segment(timeline)
    series = []
    for name in timeline.segments or segments:
        if judged := [window for window in segments[name] if window.state in JUDGED]:
            # Of several versions that share the latest period, the worst off comes last.
            latest = [window for window in judged if window.label == judged[-1].label]
            latest.sort(key=lambda window: -JUDGED.index(window.state))
            series.append(judged[: -len(latest)] + latest)
    return series


def _since(timeline: Timeline, windows: list[Window]) -> str:
    """Says since when the last window's head has held or, without times, in which segment."""
    last = windows[-1]
    if not timeline.ordered:
        return f"in {last.label}"
    alike = takewhile(lambda window: HEADS[window.state] == HEADS[last.state], reversed(windows))
    return f"since {list(alike)[-1].title}"


def _trouble(timeline: Timeline, series: list[list[Window]], worst: list[Window]) -> str:
    last = worst[-1]
    status = f"{HEADS[last.state]} {_since(timeline, worst)}: {_why(timeline, last)}{_cause(last)}."
    n_others = sum(windows[-1].state in TROUBLE for windows in series) - 1
    return f"{status} Other segments in trouble: {n_others}." if n_others else status


def _all_clear(timeline: Timeline, series: list[list[Window]], worst: list[Window]) -> str:
    """A fault that goes on is never called fine, and one that is over is not named here."""
    if faults := timeline._present_faults:
        fault = faults[0]
        where = f"since {fault.start}" if timeline.ordered else f"in {fault.start}"
        where += fault._where
        price = fault._price if fault._did_harm else "it seems to do no harm"
        return f"No alert, but a fault {where} ({'; '.join(filter(None, [fault.cause, price]))})."

    past = [each for each in timeline.incidents if each._did_harm or each.state in TROUBLE]
    if not past:
        unit = "window" if timeline.ordered else "segment"
        n_judged = sum(map(len, _judged_series(timeline)))
        which = f"the one {unit}" if n_judged == 1 else f"all {n_judged:,} {unit}s"
        return f"Fine in {which} that could be judged."
    status = "Fine now."
    if len(_judged_series(timeline)) == 1:
        calm = list(takewhile(lambda window: window.label != past[-1].end, reversed(worst)))
        status = f"Fine since {calm[-1].title}." if calm else status
    if n_harmful := len(timeline._harmful):
        status += f" Earlier, {n_harmful:,} incident{'s' * (n_harmful > 1)} did harm."
    return status


def _silences(timeline: Timeline) -> str:
    """Names the feeds that have stopped, because they must not pass for healthy ones."""
    starts = []
    for windows in _by_segment(timeline).values():
        silent = list(takewhile(lambda window: window.state not in JUDGED, reversed(windows)))
        if 0 < len(silent) < len(windows):
            starts.append(silent[-1].title)
    if not starts:
        return ""
    named = "; ".join(starts[:MOST_SILENCES])
    if len(starts) > MOST_SILENCES:
        named += f" and {len(starts) - MOST_SILENCES:,} more"
    return f" Too few rows to judge since {named}."


def _why(timeline: Timeline, window: Window) -> str:
    if not window._usable_report:
        return "the estimate is unreliable"
    if window.alerts:
        return window._messages
    figure = timeline._at_stake(window)
    if (estimate := window._usable(figure)) is None:
        return f"{figure} is undefined"
    doubt = "may be past its limit" if timeline._rules.limits else "may be worse than usual"
    return f"{figure} {estimate} {doubt}"


def _cause(window: Window) -> str:
    return f" ({window.cause})" if window.cause else ""


def _with_record(timeline: Timeline) -> Timeline:
    """Adds how far the estimates were from what labels showed, for each watched figure."""
    errors = {}
    notes = []
    for figure in timeline._watched:
        pairs = _estimated_and_measured(timeline, figure)
        if not pairs:
            continue
        misses = [abs(estimated.value - measured.value) for estimated, measured in pairs]
        error = float(np.mean(misses))
        noise = np.mean([measured.high - measured.low for _, measured in pairs]) / WIDTH_PER_ERROR
        n_met = sum(not are_apart(estimated, measured) for estimated, measured in pairs)
        errors[str(figure)] = error
        notes.append(
            f"Against labels, the estimates of {figure} were {shown(error)} off on average. The "
            f"labels' sampling noise alone could give up to {shown(noise)}. The estimated and the "
            f"measured intervals overlapped in {n_met:,} of {len(pairs):,}."
        )
    return replace(timeline, past_errors=errors or None, notes=(*timeline.notes, *notes))


def _estimated_and_measured(timeline: Timeline, figure: Figure) -> list[tuple[Estimate, Estimate]]:
    pairs = ((window._estimated(figure), window._measured(figure)) for window in timeline.windows)
    return [(estimated, measured) for estimated, measured in pairs if estimated and measured]


def _with_ranking(timeline: Timeline) -> Timeline:
    """Ranks the segments by the first watched figure's mean over their rows, the worst first."""
    by_segment = _by_segment(timeline)
    if None in by_segment:
        return timeline
    segments = {str(name): windows for name, windows in by_segment.items()}
    figure = timeline._watched[0]
    means = {}
    for name, windows in segments.items():
        if mean := _mean_over_rows(windows, figure):
            means[name] = mean
    higher_is_better = figure.metric(timeline._target).higher_is_better
    ranked = sorted(means, key=lambda name: means[name].value, reverse=not higher_is_better)
    unjudged = [name for name in segments if name not in means]

    notes = []
    if unjudged:
        notes.append(f"These segments cannot be judged: {brief(unjudged)}.")
    if len(ranked) > 1:
        best = ranked[-1]
        if worse := [name for name in ranked if are_apart(means[name], means[best])]:
            notes.append(
                f"Clearly worse than {best!r} in {figure}, allowing for the number of "
                f"segments: {brief(worse)}."
            )
        else:
            notes.append("The segments cannot be ranked: their intervals overlap.")
        if guessed := [name for name in segments if any(map(_is_a_guess, segments[name]))]:
            notes.append(
                f"The order cannot be trusted for {brief(guessed)}: they differ from the "
                "reference in ways that leave their estimates in doubt. Label some rows of each."
            )
    return replace(timeline, segments=(*ranked, *unjudged), notes=(*timeline.notes, *notes))


def _mean_over_rows(windows: list[Window], figure: Figure) -> Estimate | None:
    """Averages the usable windows' values, and each end of their intervals."""
    estimates = []
    n_rows = []
    for window in windows:
        if estimate := window._usable(figure):
            estimates.append(astuple(estimate))
            n_rows.append(window.n_rows)
    return Estimate(*np.average(estimates, axis=0, weights=n_rows)) if estimates else None


def _is_a_guess(window: Window) -> bool:
    """Returns whether the window's figures are in doubt, with no labels to settle them."""
    report = window._usable_report
    if report is None or not is_in_doubt(report):
        return False
    cover_part = any(finding.code == "labels_cover_part" for finding in report.findings)
    return report.method != "prediction-powered" or cover_part
