"""Pictures of reports and timelines, and a self-contained HTML page. Needs the ``plots`` extra.

Each function draws on ``ax``, or on a new figure that pyplot does not manage, and returns the
figure.
"""

import base64
import io
import warnings
from collections.abc import Iterable
from dataclasses import astuple
from typing import Any

import numpy as np

from ._core.arrays import Array
from ._core.errors import InputError, check_choice, import_extra
from ._core.storage import FilePath, write_atomically
from ._jobs.monitor import Timeline
from ._report.render import COLOURS, printable
from ._report.report import Report

__all__ = ["class_mix", "confusion", "dependence", "over_time", "save_html"]

BLUE, GREY = "#2166ac", "#6e7781"
MOST_TICKS = 30


def _axes(ax: Any, width: float = 4.6, height: float = 4.0) -> Any:
    if ax is None:
        figure = import_extra("matplotlib.figure", "plots").Figure
        ax = figure(figsize=(width, height), layout="constrained").subplots()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _ticks(axis: Any, names: Iterable[object], most: int = MOST_TICKS) -> None:
    texts = [printable(name) for name in names]
    texts = [text if len(text) <= 22 else f"{text[:20]}..." for text in texts]
    step = -(-len(texts) // most)
    crowded = axis.axis_name == "x" and sum(map(len, texts[::step])) > 30
    slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    # Without parse_math, a name between dollar signs would be read as a formula.
    axis.set_ticks(range(0, len(texts), step), texts[::step], parse_math=False, **slant)


def _heat_map(ax: Any, values: Array, names: Iterable[object], top: float) -> Any:
    ax, names = _axes(ax), list(names)
    image = ax.imshow(values, cmap="Blues", vmin=0, vmax=top)
    ax.spines[:].set_visible(False)
    _ticks(ax.xaxis, names)
    _ticks(ax.yaxis, names)
    if len(values) > 12:
        ax.figure.colorbar(image, ax=ax, shrink=0.8)
        return ax
    for (i, j), value in np.ndenumerate(values):
        if value >= 0.005 or (value >= 0 and len(values) < 6):
            colour = "white" if value > top / 2 else "black"
            text = f"{value:.2f}".removeprefix("0")
            ax.text(
                j, i, text, ha="center", va="center", color=colour, size=min(11, 80 / len(values))
            )
    return ax


def confusion(report: Report, ax: Any = None) -> Any:
    """What the model predicts for each true class. A class with less than a row stays blank."""
    shares = report.class_prior[:, None]
    rates = np.where(shares * report.n_rows >= 1, report.confusion / (shares + 1e-300), np.nan)
    ax = _heat_map(ax, rates, report.classes, 1)
    ax.set(title="Estimated confusion", xlabel="predicted class", ylabel="true class")
    return ax.figure


def dependence(report: Report, ax: Any = None) -> Any:
    """The correlation between views that the classes leave unexplained."""
    if not report.views:
        raise InputError("this report is of one model, which has no views to depend on each other")
    values = np.where(np.eye(len(report.views)), np.nan, report.dependence)
    ax = _heat_map(ax, values, report.views, max(0.3, np.nanmax(values)))
    ax.set(title="Dependence within a class", xlabel="view", ylabel="view")
    return ax.figure


def class_mix(report: Report, ax: Any = None) -> Any:
    """The estimated true shares, with intervals, beside the shares that the model predicts."""
    ax, at, prior = _axes(ax), np.arange(len(report.classes)), report.class_prior
    errors = np.abs(report.class_prior_interval.T - prior)
    ax.bar(at - 0.2, prior, 0.4, yerr=errors, color=BLUE, label="true (estimated)")
    ax.bar(at + 0.2, report.confusion.sum(0), 0.4, color="#c9d1d9", label="predicted")
    _ticks(ax.xaxis, report.classes)
    ax.margins(y=0.2)
    ax.set(title="Class mix", xlabel="class", ylabel="share of rows")
    ax.legend(frameon=False, ncols=2, loc="upper center")
    return ax.figure


def over_time(timeline: Timeline, quantity: str = "accuracy", ax: Any = None) -> Any:
    """Each window's estimate and interval. Unreliable windows are marked, and not drawn."""
    check_choice("quantity", quantity, ("accuracy", "risk"))
    ax, windows = _axes(ax, 9.6, 3.4), timeline.windows
    verdicts = np.array([w.report.verdict if w.report else "empty" for w in windows])
    ends = np.full((len(windows), 3), np.nan)
    for row, window in zip(ends, windows):
        if window.report and window.report.verdict != "unreliable":
            row[:] = astuple(getattr(window.report, quantity))
    at, (value, low, high) = np.arange(len(windows)), ends.T
    if timeline.ordered:
        ax.fill_between(at, low, high, color=BLUE, alpha=0.18, lw=0)
        ax.plot(at, value, color=BLUE)
    ax.vlines(at, low, high, color=BLUE, alpha=0.5)
    for verdict, face in ("reliable", BLUE), ("approximate", "white"):
        if (shown := verdicts == verdict).any():
            ax.plot(at[shown], value[shown], "o", color=BLUE, mfc=face, ms=5, label=verdict)
    if (shown := verdicts == "unreliable").any():
        floor = {"transform": ax.get_xaxis_transform(), "color": GREY}
        ax.plot(at[shown], np.full(shown.sum(), 0.04), "x", label="unreliable", **floor)
    for direction, marker, colour in ("down", "v", "unreliable"), ("up", "^", "reliable"):
        key = quantity, direction
        shown = np.array([key in [(x.quantity, x.direction) for x in w.alerts] for w in windows])
        if shown.any():
            shade = COLOURS[colour if quantity == "accuracy" else "unreliable"]
            ax.plot(at[shown], value[shown], marker, color=shade, ms=8, label=f"alert: {direction}")
    if quantity == "accuracy" and timeline.baseline:
        ax.axhline(timeline.baseline.value, color=GREY, ls="--", lw=1, label="baseline")
    _ticks(ax.xaxis, (window.label for window in windows), 12 if timeline.ordered else MOST_TICKS)
    ax.set(ylabel=f"estimated {quantity}", xlim=(-0.5, len(windows) - 0.5))
    ax.legend(frameon=False, ncols=6, loc="lower left", bbox_to_anchor=(0, 1))
    return ax.figure


def save_html(result: Report | Timeline, path: FilePath) -> None:
    """Writes one page with the tables and plots, which needs no other file and no network."""
    if isinstance(result, Report):
        plots = (confusion, class_mix, dependence) if result.views else (confusion, class_mix)
        figures = {plot.__name__: plot(result) for plot in plots}
    else:
        figures = {name: over_time(result, name) for name in ("accuracy", "risk")}
    images = ""
    for name, figure in figures.items():
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # the browser's fonts draw the text
            with import_extra("matplotlib", "plots").rc_context({"svg.fonttype": "none"}):
                figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
        source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
        images += f'<img alt="{name.replace("_", " ")}" src="{source}">'
    tables = result._repr_html_()
    body = tables + images if isinstance(result, Report) else images + tables
    page = (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>unrisk report</title>'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        "<style>body{font:15px/1.5 system-ui,sans-serif;max-width:1340px;margin:2em auto;"
        "padding:0 1em;color:#1f2328}img{max-width:100%}div{overflow-x:auto}</style>"
        f"<h1>Estimated performance</h1>{body}"
    )
    write_atomically(path, page.encode(errors="replace"))
