"""A model's estimates over windows, and what they add up to."""

import html
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from .._data.estimate import Estimate
from .alerts import ALERT, CANNOT_TELL, DRIFT, FINE, Alert, Figure, Rules, has_changed, is_in_doubt
from .render import Table, as_frame, bullets, html_list, html_table, jsonable, printable, text_table
from .report import Report
from .sentences import sentence
from .shift_sentences import CHANGES, column_title

TROUBLE = (ALERT, CANNOT_TELL)
MOST_REASONS = 10
NO_RULES = Rules()
BY_LABELS = (
    "The rows look as usual, so the labels alone show this. Check whether the rule for the label, "
    "or how it is recorded, has changed."
)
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
    """And as they show it."""

    @property
    def cause(self) -> str:
        """In a few words; empty if nothing changed."""
        if not (report := self.report):
            return ""
        if self._by_labels_alone:
            return "its labels"
        if shift := report.shift:
            titles = ", ".join(
                [*map(column_title, shift.columns[:3]), *["..."] * (len(shift.columns) > 3)]
            )
            kind = CAUSES.get(shift.kind, shift.kind)
            kind = "the scores" if shift.evidence[0].code == "scores_changed" else kind
            return f"{kind}: {titles}" if titles else kind
        if report.moved_views:
            return f"moved: {', '.join(map(str, report.moved_views))}"
        doubted = is_in_doubt(report) or report.verdict == "unreliable"
        return report.findings[0].code.replace("_", " ") if doubted else ""

    @property
    def _by_labels_alone(self) -> bool:
        report = self.report
        is_measured = bool(self.alerts and report and report.method == "prediction-powered")
        return is_measured and bool(report and not has_changed(report))

    @property
    def _explanation(self) -> str:
        return (
            BY_LABELS if self._by_labels_alone else str((self.report and self.report.shift) or "")
        )

    def _estimate(self, figure: Figure) -> Estimate | None:
        """Without labels, if there is one."""
        own = figure.of(self.report) if self.report else None
        return (self.estimated or {}).get(str(figure)) or own

    @property
    def title(self) -> str:
        """Its label, and any segment."""
        return self.label if self.segment is None else f"{self.label}, {self.segment}"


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
    """The accuracy that alerts compare with: the reference's; without one, that of the first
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
    _rules: Rules = NO_RULES

    def to_dict(self) -> dict[str, Any]:
        """Plain types that are strict JSON."""
        return jsonable(self)

    def to_frame(self) -> Any:
        """A pandas table with one row a window."""
        return as_frame(self._records())

    def _records(self) -> list[dict[str, Any]]:
        usual = [Figure("accuracy"), Figure("risk")]
        blank, records = Estimate(np.nan, np.nan, np.nan), []
        for window in self.windows:
            report = window.report
            record: dict[str, Any] = {"window": window.label, "rows": window.n_rows}
            record |= {str(x): (report and x.of(report)) or blank for x in usual}
            record["verdict"] = report.verdict if report else "empty"
            record["alerts"] = "; ".join(alert.message for alert in window.alerts)
            record["reasons"] = " ".join(report.reasons) if report else ""
            record |= {"state": window.state, "cause": window.cause}
            record |= {str(x): (report and x.of(report)) or blank for x in self._rules.figures}
            record |= {"segment": window.segment} if self.ordered and self.segments else {}
            for name in self.past_errors or ():
                record["labels"] = window.n_labels
                record[f"{name}_measured"] = (window.measured or {}).get(name) or blank
            records.append(record)
        return records

    def _shown(self) -> list[Window]:
        """The worst segments first."""
        places = {name: i for i, name in enumerate(self.segments)}
        return sorted(
            self.windows, key=lambda x: places.get(x.label if x.segment is None else x.segment, 0)
        )

    def _table(self) -> Table:
        figures = self._rules.figures + ([] if self._rules.limits else [Figure("risk")])
        measured = [f"{figures[0]} by labels"] * bool(self.past_errors)
        table: list[list[object]] = [
            ["window", "rows", *figures, *measured, "state", "verdict", "cause", "alerts"]
        ]
        for x in self._shown():
            cells: list[object] = [x._estimate(figure) or "" for figure in figures]
            cells += [(x.measured or {}).get(str(figures[0])) or "" for _ in measured]
            state, alerts = (
                x.state.upper() if x.state in TROUBLE else x.state,
                "; ".join(a.message for a in x.alerts),
            )
            table.append(
                [
                    x.title,
                    f"{x.n_rows:,}",
                    *cells,
                    state,
                    x.report.verdict if x.report else "",
                    x.cause,
                    alerts,
                ]
            )
        return table

    def _episodes(self) -> Iterator[list[Window]]:
        """Runs of windows in which one thing was the matter."""
        judged = (x for x in self._shown() if x.state in (*TROUBLE, DRIFT, FINE))

        def matter(x: Window) -> tuple[object, ...]:
            shift = x.report and x.report.shift
            cause = "other" if shift and shift.kind == "other" else x.cause
            return x.state, cause, x.segment if self.ordered else x.label

        return (list(run) for key, run in groupby(judged, matter) if key[0] != FINE)

    def _reasons(self) -> list[str]:
        """Each kind once, as the latest window that has it words it. What changed is told apart."""
        found = [
            (w, x)
            for w in self.windows
            if w.report
            for x in w.report.findings
            if x.code not in CHANGES
        ]
        found = [(w, x) for w, x in found if x.severity != "note"]
        counts, latest = Counter(x.code for _, x in found), {x.code: (w, x) for w, x in found}
        told = [
            (latest[code][0].title, count, sentence(latest[code][1]))
            for code, count in counts.most_common(MOST_REASONS)
        ]
        return [
            f"{title if n == 1 else f'{n:,} windows, such as {title}'}: {text}"
            for title, n, text in told
        ]

    def _lines(self) -> list[str]:
        troubles = [run for run in self._episodes() if run[0].state in TROUBLE][-MOST_REASONS:]
        told = [f"{span(run)}: {run[-1]._explanation}" for run in troubles if run[-1]._explanation]
        return [*told, *self.notes, *self._reasons()]

    def __repr__(self) -> str:
        return "\n\n".join(
            filter(
                None, [printable(self.status), text_table(self._table()), bullets(self._lines())]
            )
        )

    def _repr_html_(self) -> str:
        rest = html_table(self._table()) + html_list(self._lines())
        return f"<div><p><b>{html.escape(self.status)}</b></p>{rest}</div>"


def span(run: list[Window]) -> str:
    return run[0].title if len(run) == 1 else f"{run[0].label} to {run[-1].title}"
