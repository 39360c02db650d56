"""Runs of windows that went wrong for one reason, so that each is told once."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .._judge.figures import Figure
from .._judge.findings import Finding
from .alerts import ALERT, CANNOT_TELL, DRIFT, FINE
from .report import Report

if TYPE_CHECKING:
    from .timeline import Timeline, Window

TROUBLE = (ALERT, CANNOT_TELL)
JUDGED = (ALERT, CANNOT_TELL, DRIFT, FINE)
"""The states of a window that has enough rows, from the worst to the best."""
FAULTY_SCORES = {
    "scores_detached": "scores that do not fit their rows",
    "scores_changed": "the scores",
}
"""The findings that blame the scores, each with its name as a cause."""
MOST_SEGMENTS = 4  # An incident's title names no more.


@dataclass(frozen=True)
class Incident:
    """Consecutive windows that are in trouble, or show a fault, for one reason. A fault that hits
    several segments at once is one incident.

    Examples
    --------
    >>> incident = ur.monitor(views, rows=1000, min_accuracy=0.999).incidents[0]
    >>> incident.state, incident.start, incident.n_windows
    ('alert', 'rows 1-1000', 3)
    """

    state: str
    """That of its worst window. It is ``"drift"`` for a fault that raised no alert."""
    start: str
    """The label of its first window."""
    end: str
    segments: tuple[str, ...]
    """Where windows go by segment as well as by time."""
    n_windows: int
    """How long it lasted."""
    ongoing: bool
    """Whether it lasts to the latest window that could be judged."""
    worst: str
    """The title of its worst window, which the fields below describe."""
    cause: str
    """As in `Window.cause`."""
    metric: str
    cost: float | None
    """In ``metric``: what its broken columns cost or, without any, the fall from the baseline."""
    figures: str
    """The alerts or, without any, the watched figure."""
    explanation: str
    """What had changed."""
    _report: Report

    def __str__(self) -> str:
        return f"{self._span}: {self._headline}. {self._details}"

    @property
    def _span(self) -> str:
        span = self.start
        if self.n_windows > 1:
            span += f" ({self.n_windows:,} windows, of which the last is {self.end})"
        return span + self._where

    @property
    def _where(self) -> str:
        if len(self.segments) > MOST_SEGMENTS:
            return f" for {len(self.segments):,} segments"
        return f" for {', '.join(self.segments)}" if self.segments else ""

    @property
    def _name(self) -> str:
        return self.state if self.state in TROUBLE else "no alert"

    @property
    def _headline(self) -> str:
        return "; ".join(filter(None, [self._name, self.cause, self._price]))

    @property
    def _price(self) -> str:
        if not self.cost:
            return ""
        rounded = float(f"{self.cost:.2g}")
        return f"cost about {rounded:,.12g} in {self.metric}"

    @property
    def _details(self) -> str:
        is_single = self.n_windows == 1 and len(self.segments) <= 1
        where = "In that window" if is_single else f"Worst in {self.worst}"
        return f"{where}: {self.figures}. {self.explanation}".rstrip()

    @property
    def _did_harm(self) -> bool:
        return self.state == ALERT or bool(_culprits(self._report))


def incidents_of(timeline: "Timeline", series: list[list["Window"]]) -> tuple[Incident, ...]:
    """``series`` has the windows that were judged, for each segment. So a window with too few rows
    ends no incident."""
    places = {window.label: place for place, window in enumerate(timeline.windows)}
    runs = [run for windows in series for run in _runs(windows)]
    groups: list[list[Window]] = []
    for run in sorted(runs, key=lambda run: places[run[0].label]):
        if group := next((group for group in groups if _are_one_fault(group, run)), None):
            group.extend(run)
            group.sort(key=lambda window: places[window.label])
        else:
            groups.append(run)
    latest = {windows[-1].title for windows in series if timeline.ordered}
    return tuple(_incident(group, timeline, latest) for group in groups)


def gravest_first(incidents: Iterable[Incident]) -> list[Incident]:
    """Those that go on come first, then the alerts, and then the costliest."""

    def rank(incident: Incident) -> tuple[bool, int, float]:
        return not incident.ongoing, JUDGED.index(incident.state), -(incident.cost or 0)

    return sorted(incidents, key=rank)


def _report_of(window: "Window") -> Report:
    assert window.report, "a window that was judged has a report"
    return window.report


def faults_in(report: Report) -> list[Finding]:
    """Returns the findings that say that a pipeline is at fault, rather than the world."""
    if not report.shift:
        return []
    if report.shift.kind == "broken columns":
        return [each for each in report.shift.evidence if each.code.startswith("column_")]
    return [each for each in report.shift.evidence if each.code in FAULTY_SCORES]


def _subjects(faults: list[Finding]) -> set[tuple[Hashable, ...]]:
    """A fault in the scores names no column, so its subject is the empty tuple."""
    return {fault.columns[:1] for fault in faults}


def _culprits(report: Report) -> set[tuple[Hashable, ...]]:
    return _subjects([fault for fault in faults_in(report) if fault.details.get("matters", True)])


def _is_amiss(window: "Window") -> bool:
    return window.state in TROUBLE or bool(faults_in(_report_of(window)))


def _runs(windows: list["Window"]) -> Iterator[list["Window"]]:
    run: list[Window] = []
    for window in windows:
        if run and not (_is_amiss(window) and _share_a_reason(run[-1], window)):
            yield run
            run = []
        if _is_amiss(window):
            run.append(window)
    if run:
        yield run


def _are_one_fault(group: list["Window"], run: list["Window"]) -> bool:
    """Returns whether a run began while other segments had the same fault."""
    first = run[0]
    if first.segment is None or not faults_in(_report_of(first)):
        return False
    return any(each.label == first.label and _share_a_reason(each, first) for each in group)


def _share_a_reason(before: "Window", window: "Window") -> bool:
    """A harmless fault must not lend its start to an outage that came later."""
    old = _report_of(before)
    new = _report_of(window)
    if _culprits(old) or _culprits(new):
        return bool(_culprits(old) & _culprits(new))
    if before.state in TROUBLE or window.state in TROUBLE:
        return before.state in TROUBLE and window.state in TROUBLE
    return bool(_subjects(faults_in(old)) & _subjects(faults_in(new)))


def _incident(windows: list["Window"], timeline: "Timeline", latest: set[str]) -> Incident:
    state = min((window.state for window in windows), key=JUDGED.index)
    gravest = [window for window in windows if window.state == state]
    figure = timeline._at_stake(gravest[0])
    worst = min(gravest, key=lambda window: _merit(window, figure))
    report = _report_of(worst)
    metric, cost = _cost(worst, figure, timeline)
    figures = worst._messages or f"{figure} {worst._usable(figure) or 'is unknown'}"
    if report.method == "prediction-powered":
        figures += ", by its labels"
    return Incident(
        state=worst.state,
        start=windows[0].label,
        end=windows[-1].label,
        segments=tuple(sorted({each.segment for each in windows if each.segment is not None})),
        n_windows=len({window.label for window in windows}),
        ongoing=any(window.title in latest for window in windows),
        worst=worst.title,
        cause=worst.cause,
        metric=metric,
        cost=cost,
        figures=figures,
        explanation=worst._explanation,
        _report=report,
    )


def _merit(window: "Window", figure: Figure) -> float:
    """A figure that is undefined, as a precision is when nothing is flagged, is the worst."""
    estimate = window._usable(figure)
    return _sign(figure, _report_of(window)) * estimate.value if estimate else -np.inf


def _sign(figure: Figure, report: Report) -> int:
    return 1 if figure.metric(report._target).higher_is_better else -1


def _cost(window: "Window", figure: Figure, timeline: "Timeline") -> tuple[str, float | None]:
    """Returns a metric, and the cost in it. The seasons move a figure too, so a fault's own cost
    says more than the fall does; but not if the fault is too slight to explain the trouble."""
    report = _report_of(window)
    priced = [fault.details for fault in faults_in(report) if "cost" in fault.details]
    cost = sum(float(details["cost"]) for details in priced)
    if priced and (window.state not in TROUBLE or (cost and _culprits(report))):
        return str(priced[0]["metric"]), cost

    now = window._usable(figure)
    usual = _usual_value(report, figure, timeline)
    if now is None or usual is None:
        return str(figure), None
    return str(figure), max(0.0, _sign(figure, report) * (usual - now.value))


def _usual_value(report: Report, figure: Figure, timeline: "Timeline") -> float | None:
    """A figure that has no baseline is compared with its median in the untroubled windows."""
    if baseline := timeline._baseline_of(figure, report):
        return baseline.value
    calm = (each._usable(figure) for each in timeline.windows if each.state in (DRIFT, FINE))
    values = [estimate.value for estimate in calm if estimate]
    return float(np.median(values)) if values else None
