"""A model's estimates over windows, and what they add up to."""

import html
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._data.estimate import Estimate
from .._data.target import Target
from .alerts import DRIFT, FINE, TOO_FEW, Alert, Figure, Rules, has_changed, is_in_doubt
from .incidents import FAULTY_SCORES, JUDGED, TROUBLE, Incident, faults_in, gravest_first
from .numbers import figure_numbers, indicators
from .render import (
    Table,
    as_frame,
    bullets,
    html_list,
    html_table,
    jsonable,
    paragraphs,
    printable,
    text_table,
)
from .report import Report
from .sentences import sentence
from .shift import Shift
from .shift_sentences import CHANGES, column_title

STATES = (*JUDGED, TOO_FEW, "empty")
MOST_REASONS = 10
MOST_INCIDENTS = 8  # So many are explained. The others are counted, and the table has them.
MOST_COLUMNS = 3  # A cause names no more.
NO_RULES = Rules()
NO_ESTIMATE = Estimate(np.nan, np.nan, np.nan)
BY_LABELS = (
    "The rows look as usual, so the labels alone show this. Check whether the rule for the label, "
    "or how it is recorded, has changed."
)
# A cause is the kind of its shift, unless it has a shorter name here.
CAUSES = {"none": "", "broken columns": "broken", "other": "drift"}


@dataclass(frozen=True)
class Window:
    """One span of time, run of rows or segment in a `Timeline`.

    Examples
    --------
    >>> window = ur.monitor(views, rows=1000).windows[0]
    >>> window.label, window.state
    ('rows 1-1000', 'fine')
    """

    label: str
    n_rows: int
    report: Report | None
    """None for a window that is empty, or whose weights are all 0."""
    alerts: tuple[Alert, ...] = ()
    state: str = "empty"
    """Or ``"fine"``, ``"drift"``, ``"alert"``, ``"cannot tell"`` or ``"too few rows"``."""
    segment: str | None = None
    """Where windows go by segment as well as by time."""
    n_labels: int = 0
    estimated: Mapping[str, Estimate | None] | None = None
    """For a window with labels: each watched metric as estimated without them."""
    measured: Mapping[str, Estimate | None] | None = None
    """And as they show it. Both are None unless the labels speak for all the rows."""
    version: str | None = None
    """The model's, where there are ``versions``."""

    @property
    def cause(self) -> str:
        """In a few words; empty if nothing changed."""
        report = self.report
        if not report:
            return ""
        if self._by_labels_alone:
            return "its labels"
        if report.shift:
            return _cause_of(report.shift)
        if report.moved_views:
            return f"moved: {', '.join(map(str, report.moved_views))}"
        if is_in_doubt(report) or report.verdict == "unreliable":
            return report.findings[0].code.replace("_", " ")
        return ""

    @property
    def title(self) -> str:
        """Its label, and any segment and version."""
        parts = self.label, self.segment, self.version
        return ", ".join(part for part in parts if part is not None)

    def to_numbers(self) -> dict[str, float]:
        """Its report's `Report.to_numbers`, with its state and its number of labels."""
        numbers = self.report.to_numbers() if self.report else {}
        numbers |= {"rows": float(self.n_rows), "labels": float(self.n_labels)}
        return numbers | indicators("state", self.state, STATES)

    @property
    def _by_labels_alone(self) -> bool:
        """Whether its labels raise an alert although its rows look as usual."""
        if not (self.alerts and self.report):
            return False
        return self.report.method == "prediction-powered" and not has_changed(self.report)

    @property
    def _explanation(self) -> str:
        if self._by_labels_alone:
            return BY_LABELS
        shift = self.report.shift if self.report else None
        if not shift:
            return ""
        # Columns that hardly matter explain nothing, unless they are the only ones at fault.
        telling = [each for each in shift.evidence if each.details.get("matters", True)]
        if shift.kind == "broken columns" and shift.evidence[0] not in telling:
            return shift.summary
        return " ".join(map(sentence, telling))

    @property
    def _messages(self) -> str:
        return "; ".join(alert.message for alert in self.alerts)

    @property
    def _usable_report(self) -> Report | None:
        return self.report if self.report and self.report.verdict != "unreliable" else None

    def _reported(self, figure: Figure) -> Estimate | None:
        return figure.of(self.report) if self.report else None

    def _usable(self, figure: Figure) -> Estimate | None:
        return self._reported(figure) if self._usable_report else None

    def _estimated(self, figure: Figure) -> Estimate | None:
        return self.estimated.get(str(figure)) if self.estimated else None

    def _measured(self, figure: Figure) -> Estimate | None:
        return self.measured.get(str(figure)) if self.measured else None


def _cause_of(shift: Shift) -> str:
    kind = CAUSES.get(shift.kind, shift.kind)
    kind = FAULTY_SCORES.get(shift.evidence[0].code, kind)
    titles = [column_title(name) for name in shift.columns[:MOST_COLUMNS]]
    if len(shift.columns) > MOST_COLUMNS:
        titles.append(f"{len(shift.columns) - MOST_COLUMNS:,} more")
    return f"{kind}: {', '.join(titles)}" if titles else kind


@dataclass(frozen=True, repr=False)
class Timeline:
    """What `monitor` gives.

    Examples
    --------
    >>> len(ur.monitor(views, rows=1000).windows)
    3
    """

    windows: tuple[Window, ...]
    baseline: Estimate | None
    """The accuracy or MAE that alerts compare with: the reference's; without one, that of the first
    window with a usable verdict or, for segments, of the largest."""
    ordered: bool
    """False for segments alone."""
    status: str = ""
    """Whether it is fine, since when, and why."""
    notes: tuple[str, ...] = ()
    """How the estimates did against labels, and whether the segments can be ranked."""
    segments: tuple[str, ...] = ()
    """The worst first."""
    past_errors: Mapping[str, float] | None = None
    """For each watched metric: the mean distance from the estimate to what labels showed."""
    incidents: tuple[Incident, ...] = ()
    """What went wrong, in the order in which it began."""
    _rules: Rules = NO_RULES
    _state: str = FINE
    """The state that ``status`` puts into words."""

    def to_dict(self) -> dict[str, Any]:
        """Plain types that are strict JSON."""
        return jsonable(self)

    def to_numbers(self) -> dict[str, float]:
        """The state that ``status`` tells, the baseline, and the count of windows in each state.
        Without segments, it also has the figures of the latest window that could be judged."""
        judged = [window for window in self.windows if window.state in JUDGED]
        has_latest = judged and self.ordered and not self.segments
        numbers = judged[-1].to_numbers() if has_latest else {}
        numbers |= indicators("state", self._state, STATES)
        numbers |= figure_numbers("baseline", self.baseline, ())
        counts: Counter[str] = Counter()
        for window in self.windows:
            counts.update(indicators("windows", window.state, STATES))
        return numbers | counts

    def to_frame(self) -> Any:
        """A pandas table with one row a window."""
        return as_frame(self._records())

    def __repr__(self) -> str:
        return paragraphs(printable(self.status), text_table(self._table()), bullets(self._lines()))

    def _repr_html_(self) -> str:
        body = html_table(self._table()) + html_list(self._lines())
        return f"<div><p><b>{html.escape(self.status)}</b></p>{body}</div>"

    @cached_property
    def _target(self) -> Target:
        """A monitor refuses rows that give no window a report, so there is one to ask."""
        return next(window.report._target for window in self.windows if window.report)

    @cached_property
    def _watched(self) -> list[Figure]:
        return self._rules.watched(next(window.report for window in self.windows if window.report))

    @cached_property
    def _in_every_report(self) -> list[Figure]:
        metrics = self._target.metrics.values()
        return [Figure(metric.name) for metric in metrics if metric.in_report]

    @cached_property
    def _shown_figures(self) -> list[Figure]:
        """Those that are watched. Without limits, the first two of every report are shown too."""
        if self._rules.limits:
            return self._watched
        return list(dict.fromkeys(self._watched + self._in_every_report[:2]))

    def _baseline_of(self, figure: Figure, report: Report) -> Estimate | None:
        is_headline = figure == Figure.headline(self._target)
        return report._usual.get(figure, self.baseline if is_headline else None)

    def _at_stake(self, window: Window) -> Figure:
        """Returns the first watched figure that alerts, or else the first that reaches a limit."""
        names = [alert.quantity for alert in window.alerts]
        for limit in self._rules.limits:
            estimate = window._usable(limit.figure)
            if estimate is None or limit.is_reached_by(estimate):
                names.append(str(limit.figure))
        by_name = {str(figure): figure for figure in self._watched}
        return next((by_name[name] for name in names if name in by_name), self._watched[0])

    @cached_property
    def _has_versions(self) -> bool:
        return any(window.version is not None for window in self.windows)

    def _segment_of(self, window: Window) -> str | None:
        """Where windows go by segment alone, a window's label is its segment."""
        return window.segment if self.ordered else window.label

    def _worst_first(self) -> list[Window]:
        """Returns the windows segment by segment, the worst segment first."""
        ranks: dict[str | None, int] = {name: rank for rank, name in enumerate(self.segments)}
        return sorted(self.windows, key=lambda window: ranks.get(self._segment_of(window), 0))

    def _records(self) -> list[dict[str, Any]]:
        return [self._record(window) for window in self.windows]

    def _record(self, window: Window) -> dict[str, Any]:
        report = window.report
        record: dict[str, Any] = {"window": window.label, "rows": window.n_rows}
        for figure in self._in_every_report:
            record[str(figure)] = window._reported(figure) or NO_ESTIMATE
        record["verdict"] = report.verdict if report else "empty"
        record["alerts"] = window._messages
        record["reasons"] = " ".join(report.reasons) if report else ""
        record["state"] = window.state
        record["cause"] = window.cause

        for figure in self._watched:
            record[str(figure)] = window._reported(figure) or NO_ESTIMATE
        if self.ordered and self.segments:
            record["segment"] = window.segment
        if self._has_versions:
            record["version"] = window.version
        if self.past_errors:
            record["labels"] = window.n_labels
            for name in self.past_errors:
                record[f"{name}_measured"] = (window.measured or {}).get(name) or NO_ESTIMATE
        return record

    @property
    def _tabled_figures(self) -> list[Figure]:
        """A labelled window keeps its label-free estimate only for the watched figures. So once
        there are labels, the table leaves out the other figures."""
        return list(self._watched if self.past_errors else self._shown_figures)

    def _table(self) -> Table:
        header: list[object] = ["window", "rows", *self._tabled_figures]
        if self.past_errors:
            header.append(f"{self._watched[0]} by labels")
        header += ["state", "cause", "alerts"]
        return [header, *map(self._row, self._worst_first())]

    def _row(self, window: Window) -> list[object]:
        """A figure's column has the estimate that was made without labels, wherever one was."""
        row: list[object] = [window.title, f"{window.n_rows:,}"]
        for figure in self._tabled_figures:
            row.append(window._estimated(figure) or window._reported(figure) or "")
        if self.past_errors:
            row.append(window._measured(self._watched[0]) or "")
        state = window.state.upper() if window.state in TROUBLE else window.state
        return [*row, state, window.cause, window._messages]

    @cached_property
    def _harmful(self) -> list[Incident]:
        return [incident for incident in gravest_first(self.incidents) if incident._did_harm]

    @cached_property
    def _present_faults(self) -> list[Incident]:
        """The faults that go on. Segments alone have no past, so all of theirs do."""
        present = (
            each for each in gravest_first(self.incidents) if each.ongoing or not self.ordered
        )
        return [incident for incident in present if faults_in(incident._report)]

    def _lesser_matters(self) -> list[str]:
        """Returns one line each for the doubts, the harmless faults and the ordinary drift."""
        lesser = [incident for incident in gravest_first(self.incidents) if not incident._did_harm]
        doubts = [incident for incident in lesser if incident.state in TROUBLE]
        faults = [incident for incident in lesser if incident.state not in TROUBLE]
        lines = []
        if doubts:
            cause = f" ({doubts[0].cause})" if doubts[0].cause else ""
            lines.append(f"Cannot tell {_folded(doubts)}: {doubts[0].figures}{cause}.")
        if faults:
            lines.append(f"A fault seemed harmless {_folded(faults)}: {faults[0].explanation}")
        return [*lines, *self._drift()]

    def _drift(self) -> list[str]:
        drifted = [each.report for each in self.windows if each.state == DRIFT and each.report]
        ordinary = [report for report in drifted if not faults_in(report)]
        if not ordinary:
            return []
        counts = Counter(
            column_title(name) for each in ordinary if each.shift for name in each.shift.columns
        )
        counts.update(f"view {name}" for each in ordinary for name in each.moved_views)
        names = ", ".join(name for name, _ in counts.most_common(MOST_COLUMNS))
        line = (
            f"Ordinary drift, with no alert, in {len(ordinary):,} of {len(self.windows):,} windows"
        )
        return [f"{line}; mostly in {names}." if names else f"{line}."]

    def _reasons(self) -> list[str]:
        """Returns the commonest reasons for the verdicts, each as its latest window words it.

        The findings that say what changed are left out, because the incidents tell those.
        """
        counts: Counter[str] = Counter()
        latest = {}
        for window in self.windows:
            for finding in window.report.findings if window.report else ():
                if finding.severity != "note" and finding.code not in CHANGES:
                    counts[finding.code] += 1
                    latest[finding.code] = window, finding

        lines = []
        for code, count in counts.most_common(MOST_REASONS):
            window, finding = latest[code]
            where = window.title if count == 1 else f"{count:,} windows, such as {window.title}"
            lines.append(f"{where}: {sentence(finding)}")
        return lines

    def _lines(self) -> list[str]:
        """Returns what follows the table: the incidents, the notes and the reasons."""
        lines = [str(incident) for incident in self._harmful[:MOST_INCIDENTS]]
        if untold := self._harmful[MOST_INCIDENTS:]:
            lines.append(f"Smaller incidents, which only the table shows: {len(untold):,}.")
        return [*lines, *self._lesser_matters(), *self.notes, *self._reasons()]


def _folded(incidents: list[Incident]) -> str:
    """Says when the first incident was, and counts the others."""
    first = f"in {incidents[0]._span}"
    return first if len(incidents) == 1 else f"{len(incidents):,} times, such as {first}"
