"""One report as a terminal or a notebook shows it."""

import html
import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING

from .._judge.findings import Finding
from .class_figures import class_table
from .render import (
    LINE_WIDTH,
    Table,
    bullets,
    html_list,
    html_table,
    paragraphs,
    printable,
    text_table,
)

if TYPE_CHECKING:
    from .report import Report

VERDICT_COLOURS = {"reliable": "#1a7f37", "approximate": "#9a6700", "unreliable": "#cf222e"}
BADGE_STYLE = "color:#fff;background:{};padding:2px 8px;border-radius:4px"
SIDE_BY_SIDE = "display:flex;flex-wrap:wrap;gap:0 40px;align-items:start"


def report_text(report: "Report") -> str:
    head = f"Verdict: {report.verdict} ({_summary(report)})\n{bullets(_reasons(report))}"
    return paragraphs(
        head.rstrip(),
        textwrap.fill(printable(_shift(report)), LINE_WIDTH),
        *map(text_table, _tables(report)),
        bullets(_notes(report)),
    )


def report_html(report: "Report") -> str:
    style = BADGE_STYLE.format(VERDICT_COLOURS[report.verdict])
    head = f'<p><b style="{style}">{report.verdict}</b> {html.escape(_summary(report))}</p>'
    shift = f"<p>{html.escape(_shift(report))}</p>" if report.shift else ""
    tables = "".join(map(html_table, _tables(report)))
    return (
        f"<div>{head}{html_list(_reasons(report))}{shift}"
        f'<div style="{SIDE_BY_SIDE}">{tables}</div>'
        f"<small>{html_list(_notes(report))}</small></div>"
    )


def _summary(report: "Report") -> str:
    classes = f"{len(report.classes)} classes, " if report.classes else ""
    return (
        f"{report.n_rows:,} rows of {report.kind}, {classes}"
        f"method {report.method}, {100 * report.level:g}% intervals"
    )


def _tables(report: "Report") -> list[Table]:
    if report.classes:
        return [_figure_table(report), class_table(report)]
    metrics = report._target.metrics.values()
    figures = [(metric.title, report._figure(metric) or "undefined") for metric in metrics]
    return [[("", "model"), *figures]]


def _figure_table(report: "Report") -> Table:
    """Returns the headline metric and the risk, of the model and of each view."""
    headline = report._target.headline
    table: list[list[object]] = [
        ["", headline.title, f"risk ({report.loss})"],
        ["model", report._figure(headline), report.risk],
    ]
    for name, view in report.views.items():
        table.append([f"view {name}", view.accuracy, view.risk])
    return table


def _shift(report: "Report") -> str:
    return f"Shift: {report.shift.kind}. {report.shift.summary}" if report.shift else ""


def _reasons(report: "Report") -> list[str]:
    findings = (finding for finding in report.findings if finding.severity != "note")
    return _beside_the_shift(report, findings, report.reasons)


def _notes(report: "Report") -> list[str]:
    findings = (finding for finding in report.findings if finding.severity == "note")
    return _beside_the_shift(report, findings, report.notes)


def _beside_the_shift(
    report: "Report", findings: Iterable[Finding], sentences: Iterable[str]
) -> list[str]:
    """Returns the sentences of those findings that the shift's own paragraph does not tell."""
    told = {finding.code for finding in report.shift.evidence} if report.shift else set()
    return [text for finding, text in zip(findings, sentences) if finding.code not in told]
