"""The one loop over windows, and the step that judges one of them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from .._core.numerics import generator
from .._core.progress import progress_bar
from .._data.estimate import Estimate
from .._data.rows import Rows
from .._judge.aligned import aligned
from .._judge.choose import Judgement, Request, too_short, with_labels, working_model_for
from .._report.alerts import DRIFT, FINE, Rules
from .._report.report import Report, assemble
from .._report.timeline import Window
from .._shift.history import History
from .._summarise.summary import Summary
from .split import Key, n_segments, series_of
from .windows import Windows

Outcome = TypeVar("Outcome")
# Labels measure a window if they cover the scores of this share of its rows. The rest is still an
# estimate, but then it passes on only a twentieth of that estimate's error.
MEASURED_SHARE = 0.95


class WindowRows:
    """One window's rows. Each part is loaded when a step first asks for it."""

    def __init__(self, windows: Windows, key: Key) -> None:
        self.key = key
        self.n_rows = windows.counts[key]
        self._windows = windows

    @cached_property
    def summary(self) -> Summary:
        return self._windows.summary(self.key)

    @cached_property
    def labelled(self) -> Rows | None:
        return self._windows.labels(self.key)

    def without_labels(self) -> "WindowRows":
        hidden = WindowRows(self._windows, self.key)
        hidden.summary = self.summary
        hidden.labelled = None
        return hidden


def judge_in_order(
    windows: Windows,
    keys: Collection[Key],
    step: Callable[[History, WindowRows], tuple[Outcome, History]],
    shows_progress: bool,
) -> dict[Key, Outcome]:
    """Applies ``step`` to each of those windows. Each segment and version is a series of its own,
    whose windows come in time order, and hand on its history. Only one window's rows are loaded at
    a time."""
    outcomes = {}
    blank = History(is_segment=n_segments(keys) > 1)
    with progress_bar(shows_progress, "windows", len(keys)) as advance:
        for series in series_of(keys):
            history = blank
            for key in series:
                outcomes[key], history = step(history, WindowRows(windows, key))
                advance(1)
    return outcomes


@dataclass(frozen=True)
class Judge:
    """What every window is judged by."""

    request: Request
    rules: Rules
    shown_level: float
    """The level that the user asked for. The request's is higher if there are several segments."""
    labels_prevail: bool = False
    """Whether a window's report follows its labels, even where they say less than the estimate."""

    def step(self, history: History, rows: WindowRows) -> tuple[Window, History]:
        """Returns the window with its report, and the history for the next one. The timeline gives
        the window a title and a state."""
        if not rows.summary.sample.mass.any():
            return Window("", rows.n_rows, None), history
        watched = self.rules.limits[0].figure if self.rules.limits else None
        request = replace(self.request, labelled=rows.labelled, history=history, watched=watched)
        summary, request = aligned(rows.summary, request)
        blind = replace(request, labelled=None)
        judgement = too_short(summary, blind) or working_model_for(summary, blind, generator(0))
        estimated = self._report(judgement, blind, rows.n_rows)

        window = Window("", rows.n_rows, estimated)
        random_sample = None
        is_harmless = False
        if (labelled := request.labelled) is not None and labelled.mass.any():
            corrected = with_labels(judgement, labelled, not request.random_labels, sharpen=False)
            measured = self._report(corrected, request, rows.n_rows)
            window = replace(self._reconciled(estimated, measured), n_labels=len(labelled))
            if any(finding.code == "random_labels" for finding in measured.findings):
                random_sample = labelled
                is_harmless = self.rules.state(measured, measured._usual) in (FINE, DRIFT)
        if judgement.explained:
            history = judgement.explained.history_after(random_sample, is_harmless)
        return window, history

    def relabelled(self, earlier: Window, rows: WindowRows) -> Window:
        """Gives new labels to a window that another reference judged. Its estimate stands, because
        this reference may be of a later model. What labels show holds with any reference."""
        window, _ = replace(self, labels_prevail=True).step(History(), rows)
        if not (earlier.report and window.report and window.measured):
            return earlier
        if earlier.report.method != window.report.method:
            return replace(
                self._reconciled(earlier.report, window.report), n_labels=window.n_labels
            )
        return replace(window, estimated=earlier.estimated)

    def _report(self, judgement: Judgement, request: Request, n_rows: int) -> Report:
        """The report keeps no rows, so that memory stays flat in the number of windows."""
        report = assemble(judgement, request, n_rows)._without_rows(metrics=True)
        return replace(report, level=self.shown_level)

    def _reconciled(self, estimated: Report, measured: Report) -> Window:
        """Returns a window with the figures both without and with the labels, and with the report
        that its state should follow."""
        window = Window("", measured.n_rows, measured)
        details = {finding.code: finding.details for finding in measured.findings}
        covered = float(details.get("labels_cover_part", {"share": 1})["share"])
        if "labels_not_random" in details or covered < MEASURED_SHARE:
            return window
        window = replace(window, measured=self._watched_figures(measured))
        if estimated.verdict == "unreliable":
            return window
        window = replace(window, estimated=self._watched_figures(estimated))
        prevail = self.labels_prevail or "labels_contradict" in details
        if prevail or self.rules.labels_overrule(estimated, measured):
            return window
        return replace(window, report=estimated)

    def _watched_figures(self, report: Report) -> dict[str, Estimate | None]:
        return {str(figure): figure.of(report) for figure in self.rules.watched(report)}
