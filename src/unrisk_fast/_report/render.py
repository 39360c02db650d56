"""Results as text, HTML and JSON."""

import dataclasses
import html
import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._core.errors import import_extra
from .._core.names import plain
from .._data.estimate import Estimate
from .._targets.known import METRICS
from .metrics import Metrics

Table = Sequence[Sequence[object]]
"""Rows of cells; the first is the header."""

COLOURS = {"reliable": "#1a7f37", "approximate": "#9a6700", "unreliable": "#cf222e"}
MOST_CLASSES = 20


def text_table(table: Table) -> str:
    cells = [[printable(cell) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def printable(cell: object) -> str:
    """Control characters in a name would break the table, or drive the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(cell))


def bullets(lines: Sequence[str]) -> str:
    return "\n".join(
        textwrap.fill(printable(line), 96, initial_indent="- ", subsequent_indent="  ")
        for line in lines
    )


def html_table(table: Table) -> str:
    style = "text-align:left;padding:2px 16px 2px 0;font-variant-numeric:tabular-nums"
    rows = (
        "".join(f'<{tag} style="{style}">{html.escape(str(cell))}</{tag}>' for cell in row)
        for row, tag in zip(table, ["th"] + ["td"] * len(table))
    )
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<table style="margin:12px 0;border-collapse:collapse">{body}</table>'


def html_list(lines: Sequence[str]) -> str:
    items = "".join(f"<li>{html.escape(line)}</li>" for line in lines)
    return f"<ul>{items}</ul>" if lines else ""


def _parts(report: dict[str, Any]) -> tuple[str, Table, Table]:
    summary = (
        f"{report['n_rows']:,} rows of {report['kind']}, {len(report['classes'])} classes, "
        f"method {report['method']}, {100 * report['level']:g}% intervals"
    )
    judged = {"model": report} | {f"view {name}": own for name, own in report["views"].items()}
    figures = [["", "accuracy", f"risk ({report['loss']})"]] + [
        [title, str(Estimate(**each["accuracy"])), str(Estimate(**each["risk"]))]
        for title, each in judged.items()
    ]
    shares = list(zip(report["classes"], report["class_prior"], report["class_prior_interval"]))
    classes = [["class", "share"]]
    classes += [[name, str(Estimate(share, *ends))] for name, share, ends in shares[:MOST_CLASSES]]
    if len(shares) > MOST_CLASSES:
        classes.append(["...", f"{len(shares) - MOST_CLASSES} more in class_prior"])
    return summary, figures, classes


def _sentences(report: dict[str, Any]) -> tuple[str, list[str], list[str]]:
    """The shift as one paragraph, and the reasons and notes that it does not hold."""
    shift = report.get("shift")
    told = f"Shift: {shift['kind']}. {shift['summary']}" if shift else ""
    reasons, notes = ([x for x in report[name] if x not in told] for name in ("reasons", "notes"))
    return told, reasons, notes


def report_text(report: dict[str, Any]) -> str:
    summary, figures, classes = _parts(report)
    shift, reasons, notes = _sentences(report)
    head = f"Verdict: {report['verdict']} ({summary})\n{bullets(reasons)}".rstrip()
    parts = [
        head,
        textwrap.fill(printable(shift), 96),
        text_table(figures),
        text_table(classes),
        bullets(notes),
    ]
    return "\n\n".join(filter(None, parts))


def metrics_text(metrics: Metrics) -> str:
    figures = {x: getattr(metrics, x.name) for x in METRICS.values() if not x.in_report}
    ratios = {metric.title: figure for metric, figure in figures.items() if metric.by_outcome}
    by_class = [[name, *(x[name] or "undefined" for x in ratios.values())] for name in metrics.f1]
    overall: list[Sequence[object]] = [
        (metric.title, figure)
        for metric, figure in figures.items()
        if figure and not metric.by_outcome
    ]
    overall += [
        (f"best threshold for {name}", f"{x:.3g}")
        for name, x in (metrics.best_threshold or {}).items()
    ]
    return f"{text_table([['class', *ratios], *by_class])}\n\n{text_table(overall)}"


def report_html(report: dict[str, Any]) -> str:
    summary, figures, classes = _parts(report)
    shift, reasons, notes = _sentences(report)
    badge = f"color:#fff;background:{COLOURS[report['verdict']]};padding:2px 8px;border-radius:4px"
    return (
        f'<div><p><b style="{badge}">{report["verdict"]}</b> {summary}</p>'
        f"{html_list(reasons)}{f'<p>{html.escape(shift)}</p>' if shift else ''}"
        '<div style="display:flex;flex-wrap:wrap;gap:0 40px;align-items:start">'
        f"{html_table(figures)}{html_table(classes)}</div>"
        f"<small>{html_list(notes)}</small></div>"
    )


def jsonable(value: Any) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray) else plain(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if dataclasses.is_dataclass(value):
        names = [each.name for each in dataclasses.fields(value) if not each.name.startswith("_")]
        return {name.rstrip("_"): jsonable(getattr(value, name)) for name in names}
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    return value if isinstance(value, int | None) else str(value)


def as_frame(records: Sequence[Mapping[str, Any]]) -> Any:
    return import_extra("pandas", "frames").DataFrame(flat_records(records))


def flat_records(records: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """An estimate becomes three columns."""
    flat: list[dict[str, Any]] = [{} for _ in records]
    for row, record in zip(flat, records):
        for name, value in record.items():
            ends = (
                zip(("", "_low", "_high"), dataclasses.astuple(value))
                if isinstance(value, Estimate)
                else [("", value)]
            )
            row |= {name + suffix: each for suffix, each in ends}
    return flat
