"""The commands that work window by window: monitor and backtest."""

from argparse import Namespace
from typing import Any

from .. import Reference
from .._core.errors import InputError
from .._jobs import files
from .._jobs.backtest import backtest_on
from .._jobs.monitor import Split, monitor_on
from .._report.alerts import TOO_FEW, Rules
from . import arguments
from .result import EXIT_CANNOT_TELL, Result, exit_code, save_page


def monitor(flags: Namespace) -> Result:
    tolerance = Rules().tolerance if flags.tolerance is None else flags.tolerance
    rules = Rules.of(flags.alert, flags.min_accuracy, flags.max_risk, tolerance)
    split = _split(flags)
    inputs = arguments.inputs_of(flags)
    reference = arguments.reference_of(flags)
    label = None if flags.labels or flags.label_sample == "ignore" else flags.label
    logs = _logs(flags, inputs, reference, label=label)
    if arguments.labels_the_reference(flags) and not flags.label_sample:
        logs.needs_some_label = False  # The flag may be meant for the reference alone.

    timeline = monitor_on(
        logs,
        split,
        rules,
        reference=reference,
        level=flags.level,
        random_labels=flags.label_sample != "chosen",
        threshold=files.threshold_for(logs, reference, flags.threshold),
        costs=flags.cost,
        sample_size=flags.sample_size,
    )
    save_page(timeline, flags.html)
    if flags.csv:
        files.save_windows_table(timeline, flags.csv)

    periods = list(dict.fromkeys(window.label for window in timeline.windows))
    latest = set(periods[-flags.last :] if flags.last else periods)
    with_rows = [window for window in timeline.windows if window.report]
    states = [(window.state, window.n_rows) for window in with_rows if window.label in latest]
    if all(window.state == TOO_FEW for window in with_rows):  # The status line says CANNOT TELL.
        code = EXIT_CANNOT_TELL
    else:
        code = exit_code(states, bool(rules.limits))
    return Result(timeline.to_dict() | {"skipped_rows": logs.n_skipped}, repr(timeline), code)


def backtest(flags: Namespace) -> Result:
    split = _split(flags)
    inputs = arguments.inputs_of(flags)
    reference = arguments.reference_of(flags)
    logs = _logs(flags, inputs, reference, label=flags.label, need_labels=True)
    result = backtest_on(logs, split, reference)
    return Result(result.to_dict(), repr(result))


def _split(flags: Namespace) -> Split:
    has_periods = bool(flags.time) or flags.rows is not None
    if not (has_periods or flags.segment):
        raise InputError("choose the windows with --time or --rows, --segment, or both")
    every = (flags.every or "1d") if flags.time else None
    return Split(every, flags.rows, segmented=has_periods and bool(flags.segment))


def _logs(
    flags: Namespace, inputs: list[files.Input], reference: Reference | None, **roles: Any
) -> files.Files:
    roles |= {"time": flags.time, "segment": flags.segment, "date_order": flags.date_order}
    columns = arguments.columns_of(flags, reference, **roles)
    return arguments.logs_of(flags, inputs, columns, reference)
