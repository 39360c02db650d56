"""Tables, lists and records as text, HTML and JSON.

The HTML here is what a notebook shows. It is built without Jinja2, which the base install lacks.
"""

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
"""Rows of cells, of which the first is the header."""

LINE_WIDTH = 96
# A notebook has no style sheet of ours, so each element carries its own style.
TABLE_STYLE = "margin:12px 0;border-collapse:collapse"
CELL_STYLE = "text-align:left;padding:2px 16px 2px 0;font-variant-numeric:tabular-nums"


def printable(cell: object) -> str:
    """Escapes control characters, which would break a table or drive the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(cell))


def text_table(table: Table) -> str:
    cells = [[printable(cell) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def bullets(lines: Sequence[str]) -> str:
    return "\n".join(
        textwrap.fill(printable(line), LINE_WIDTH, initial_indent="- ", subsequent_indent="  ")
        for line in lines
    )


def paragraphs(*texts: str) -> str:
    """Joins the texts that are not empty."""
    return "\n\n".join(filter(None, texts))


def metrics_text(metrics: Metrics) -> str:
    """Returns a table of the metrics that each class has, and a table of the others."""
    by_class = {}
    overall: list[Sequence[object]] = []
    for metric in METRICS.values():
        figure = getattr(metrics, metric.name, None)
        if figure and metric.by_outcome:
            by_class[metric.title] = figure
        elif figure:
            overall.append((metric.title, figure))
    for goal, threshold in (metrics.best_threshold or {}).items():
        overall.append((f"best threshold for {goal}", f"{threshold:.3g}"))

    classes: list[Sequence[object]] = [["class", *by_class]]
    for name in metrics.recall:
        classes.append([name, *(figure[name] or "undefined" for figure in by_class.values())])
    return paragraphs(text_table(classes), text_table(overall))


def html_table(table: Table) -> str:
    rows = [_html_row("th", table[0])]
    rows += [_html_row("td", row) for row in table[1:]]
    return f'<table style="{TABLE_STYLE}">{"".join(rows)}</table>'


def _html_row(tag: str, row: Sequence[object]) -> str:
    cells = (f'<{tag} style="{CELL_STYLE}">{html.escape(str(cell))}</{tag}>' for cell in row)
    return f"<tr>{''.join(cells)}</tr>"


def html_list(lines: Sequence[str]) -> str:
    items = "".join(f"<li>{html.escape(line)}</li>" for line in lines)
    return f"<ul>{items}</ul>" if lines else ""


def jsonable(value: Any) -> Any:
    """Returns plain types that are strict JSON, without a dataclass's private fields and those
    that it lists as ``_absent``."""
    value = value.tolist() if isinstance(value, np.ndarray) else plain(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.name[0] != "_"]
        names = [name for name in names if name not in getattr(value, "_absent", ())]
        return {name.rstrip("_"): jsonable(getattr(value, name)) for name in names}
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    return value if isinstance(value, int | None) else str(value)


def as_frame(records: Sequence[Mapping[str, Any]]) -> Any:
    return import_extra("pandas", "frames").DataFrame(flat_records(records))


def flat_records(records: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Returns the records with three columns in place of each estimate."""
    return [_flat(record) for record in records]


def _flat(record: Mapping[str, Any]) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for name, cell in record.items():
        if isinstance(cell, Estimate):
            columns |= {name: cell.value, f"{name}_low": cell.low, f"{name}_high": cell.high}
        else:
            columns[name] = cell
    return columns
