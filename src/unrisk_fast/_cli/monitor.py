"""The commands that work window by window: monitor and backtest."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from .. import Reference
from .._core.errors import InputError
from .._jobs import files
from .._jobs.backtest import backtest_on
from .._jobs.monitor import Monitored, Split, monitor_on
from .._report.alerts import ALERT, CANNOT_TELL, FINE, TOO_FEW, Rules
from . import arguments
from .outputs import say
from .result import Result, exit_code, save_page


def monitor(flags: Namespace) -> Result:
    tolerance = Rules().tolerance if flags.tolerance is None else flags.tolerance
    rules = Rules.of(flags.alert, flags.min_accuracy, flags.max_risk, tolerance)
    split = _split(flags)
    inputs = arguments.inputs_of(flags)
    paths = arguments.references_of(flags)
    by_version = {version: arguments.reference_at(flags, path) for version, path in paths.items()}
    label = None if flags.labels or flags.label_sample == "ignore" else flags.label
    logs = _logs(flags, inputs, [*by_version.values()], label=label, version=flags.model_version)
    if arguments.labels_the_reference(flags) and not flags.label_sample:
        logs.needs_some_label = False  # The flag may be meant for the reference alone.

    reference: Any = by_version
    threshold = flags.threshold
    if by_version.keys() <= {None}:
        reference = by_version.get(None)
        threshold = files.threshold_for(logs, reference, threshold)
    monitored = monitor_on(
        logs,
        split,
        rules,
        reference=reference,
        level=flags.level,
        random_labels=flags.label_sample != "chosen",
        threshold=threshold,
        costs=flags.cost,
        sample_size=flags.sample_size,
        max_age=flags.max_age,
    )
    timeline = monitored.timeline
    save_page(timeline, flags.html)
    if flags.csv:
        files.save_windows_table(timeline, flags.csv)
    code = exit_code(_states(monitored, flags.last), bool(rules.limits))
    _name_new_trouble(monitored)
    result = Result(timeline.to_dict() | {"skipped_rows": logs.n_skipped}, repr(timeline), code)
    # This comes last, so that a run which fails leaves its alerts for the next one to raise.
    if logs.checkpoint:
        logs.checkpoint.save()
    return result


def _name_new_trouble(monitored: Monitored) -> None:
    """The status is about the latest window, and may not show why a daily job pages."""
    for state in ALERT, CANNOT_TELL:
        titles = [window.title for window in monitored.news or () if window.state == state]
        if titles:
            others = f", and {len(titles) - 1:,} more before it" if titles[1:] else ""
            say(f"new since the last run: {state} in {titles[-1]}{others}")


def _states(monitored: Monitored, last: int | None) -> list[tuple[str, int]]:
    """Returns the states that decide the exit code, each with its number of rows."""
    timeline, news, has_stopped = monitored
    periods = list(dict.fromkeys(window.label for window in timeline.windows))
    with_rows = [window for window in timeline.windows if window.report]
    latest = set(periods)
    if last:
        # A period that has only begun, or has one row with a wrong time, must not hide the others.
        judged = [window.label for window in with_rows if window.state != TOO_FEW] or periods
        latest = set(periods[max(0, periods.index(judged[-1]) + 1 - last) :])
    counted = with_rows if news is None else news
    states = [(window.state, window.n_rows) for window in counted if window.label in latest]
    if has_stopped:
        states.append((CANNOT_TELL, 0))
    if news is None or (news and all(window.state == TOO_FEW for window in with_rows)):
        return [*states, (timeline._state, 0)]
    if timeline.ordered and {window.label for window in news} == {periods[-1]}:
        # A period that has only begun is short beside the one before it, as in a run on all logs.
        states += [
            (FINE, window.n_rows) for window in with_rows if [window.label] == periods[-2:-1]
        ]
    return states


def backtest(flags: Namespace) -> Result:
    split = _split(flags)
    inputs = arguments.inputs_of(flags)
    reference = arguments.reference_of(flags)
    logs = _logs(
        flags, inputs, [reference] if reference else [], label=flags.label, need_labels=True
    )
    result = backtest_on(logs, split, reference)
    return Result(result.to_dict(), repr(result))


def _split(flags: Namespace) -> Split:
    has_periods = bool(flags.time) or flags.rows is not None
    if not (has_periods or flags.segment):
        raise InputError("choose the windows with --time or --rows, --segment, or both")
    every = (flags.every or "1d") if flags.time else None
    return Split(every, flags.rows, segmented=has_periods and bool(flags.segment))


def _logs(
    flags: Namespace, inputs: list[files.Input], references: Sequence[Reference], **roles: Any
) -> files.Files:
    roles |= {"time": flags.time, "segment": flags.segment, "date_order": flags.date_order}
    of_each = [arguments.columns_of(flags, reference, **roles) for reference in references]
    columns = files.columns_of_versions(of_each or [arguments.columns_of(flags, **roles)])
    return arguments.logs_of(flags, inputs, columns, *references)
