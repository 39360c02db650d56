"""Pictures of reports and timelines, and a self-contained HTML page. Needs the ``plots`` extra.

Each function draws on ``ax``, or on a new figure that pyplot does not manage, and returns the
figure.
"""

import base64
import io
import math
import warnings
from collections.abc import Collection, Iterable
from dataclasses import astuple
from typing import Any

import numpy as np

from ._core.arrays import Array
from ._core.errors import InputError, import_extra
from ._data.estimate import Estimate
from ._data.storage import FilePath, write_atomically
from ._report.alerts import ALERT, CANNOT_TELL, DRIFT, Figure
from ._report.incidents import faults_in
from ._report.page import STATE_COLOURS, Chart, report_page, timeline_page
from ._report.render import printable
from ._report.report import Report
from ._report.timeline import NO_ESTIMATE, Timeline, Window

__all__ = ["class_mix", "confusion", "dependence", "over_time", "predictions", "save_html"]

BLUE = "#2166ac"
GREY = "#6e7781"
LIGHT_GREY = "#c9d1d9"
ORANGE = "#d95f02"
SEGMENT_COLOURS = BLUE, ORANGE, "#1b9e77", "#e7298a", "#666666"
# Past each of these, a plot would be too crowded to read.
MOST_TICKS = 30
MOST_TIME_TICKS = 12
LONGEST_NAME = 22
MOST_UPRIGHT_LETTERS = 30  # With more under an axis, the names are slanted.
MOST_NUMBERED_CELLS = 12  # A heat map with more on a side has a colour bar instead.
MOST_BOLD_WINDOWS = 60  # More are drawn with smaller and fainter marks.
PLAIN_NUMBERS = {"scilimits": (-5, 9), "useOffset": False}  # A price is written out in full.


def _axes(ax: Any, width: float = 4.6, height: float = 4.0) -> Any:
    if ax is None:
        new_figure = import_extra("matplotlib.figure", "plots").Figure
        ax = new_figure(figsize=(width, height), layout="constrained").subplots()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _short(name: object) -> str:
    text = printable(name)
    return text if len(text) <= LONGEST_NAME else f"{text[: LONGEST_NAME - 2]}..."


def _ticks(axis: Any, names: Iterable[object], most: int = MOST_TICKS) -> None:
    texts = [_short(name) for name in names]
    step = math.ceil(len(texts) / most)
    shown = texts[::step]
    is_crowded = axis.axis_name == "x" and sum(map(len, shown)) > MOST_UPRIGHT_LETTERS
    slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    # With parse_math, a name between dollar signs would be read as a formula.
    axis.set_ticks(range(0, len(texts), step), shown, parse_math=False, **slant)


def _heat_map(ax: Any, values: Array, names: Collection[object], top: float) -> Any:
    ax = _axes(ax)
    image = ax.imshow(values, cmap="Blues", vmin=0, vmax=top)
    ax.spines[:].set_visible(False)
    _ticks(ax.xaxis, names)
    _ticks(ax.yaxis, names)
    if len(values) > MOST_NUMBERED_CELLS:
        ax.figure.colorbar(image, ax=ax, shrink=0.8)
        return ax

    size = min(11, 80 / len(values))
    # Only a small map has room for the values that round to zero.
    least_shown = 0 if len(values) < 6 else 0.005
    for (row, column), value in np.ndenumerate(values):
        if value >= least_shown:
            colour = "white" if value > top / 2 else "black"
            text = f"{value:.2f}".removeprefix("0")
            ax.text(column, row, text, ha="center", va="center", color=colour, size=size)
    return ax


def _check_classes(report: Report) -> None:
    if not report.classes:
        raise InputError("this model predicts values, which have no classes; plot its predictions")


def confusion(report: Report, ax: Any = None) -> Any:
    """What the model predicts for each true class. A class with less than a row stays blank.

    Parameters
    ----------
    report
        From any estimate.
    ax
        Matplotlib axes; by default, those of a new figure that pyplot does not manage.

    Returns
    -------
    matplotlib.figure.Figure
        That of the axes.

    Examples
    --------
    >>> figure = confusion(ur.estimate_risk(views))
    """
    _check_classes(report)
    shares = report.class_prior[:, None]
    rates = np.where(shares * report.n_rows >= 1, report.confusion / (shares + 1e-300), np.nan)
    ax = _heat_map(ax, rates, report.classes, 1)
    ax.set(title="Estimated confusion", xlabel="predicted class", ylabel="true class")
    return ax.figure


def dependence(report: Report, ax: Any = None) -> Any:
    """The correlation between views that the classes leave unexplained.

    Parameters
    ----------
    report
        Of views.
    ax
        Matplotlib axes; by default, those of a new figure that pyplot does not manage.

    Returns
    -------
    matplotlib.figure.Figure
        That of the axes.

    Examples
    --------
    >>> figure = dependence(ur.estimate_risk(views))
    """
    if not report.views:
        raise InputError("this report is of one model, which has no views to depend on each other")
    values = np.where(np.eye(len(report.views)), np.nan, report.dependence)
    ax = _heat_map(ax, values, report.views, max(0.3, np.nanmax(values)))
    ax.set(title="Dependence within a class", xlabel="view", ylabel="view")
    return ax.figure


def class_mix(report: Report, ax: Any = None) -> Any:
    """The estimated true shares, with intervals, beside the shares that the model predicts.

    Parameters
    ----------
    report
        From any estimate.
    ax
        Matplotlib axes; by default, those of a new figure that pyplot does not manage.

    Returns
    -------
    matplotlib.figure.Figure
        That of the axes.

    Examples
    --------
    >>> figure = class_mix(ur.estimate_risk(views))
    """
    _check_classes(report)
    ax = _axes(ax)
    places = np.arange(len(report.classes))
    prior = report.class_prior
    errors = np.abs(report.class_prior_interval.T - prior)
    ax.bar(places - 0.2, prior, 0.4, yerr=errors, color=BLUE, label="true (estimated)")
    ax.bar(places + 0.2, report.confusion.sum(0), 0.4, color=LIGHT_GREY, label="predicted")
    _ticks(ax.xaxis, report.classes)
    ax.margins(y=0.2)
    ax.set(title="Class mix", xlabel="class", ylabel="share of rows")
    ax.legend(frameon=False, ncols=2, loc="upper center")
    return ax.figure


def predictions(report: Report, ax: Any = None) -> Any:
    """A regression's predictions in the reference, in these rows and, after a fault, repaired.
    The outer ranges also hold the hundredth of the rows that lies beyond each.

    Parameters
    ----------
    report
        Of a regression with a reference. It may be a `Window`'s.
    ax
        Matplotlib axes; by default, those of a new figure that pyplot does not manage.

    Returns
    -------
    matplotlib.figure.Figure
        That of the axes.

    Examples
    --------
    >>> known = ur.Reference(y=x.sum(1), model=x[:, :6].sum(1))
    >>> figure = predictions(ur.estimate_risk(model=x[:, :6].sum(1) + 1, reference=known))
    """
    shares = report.shift.predictions if report.shift else None
    if not shares:
        raise InputError("only a regression that has a reference has predictions to compare")
    ax = _axes(ax, 5.2, 2.6)
    edges = shares["edges"]
    ax.stairs(shares["before"], edges, fill=True, color=LIGHT_GREY, label="reference")
    ax.stairs(shares["now"], edges, color=BLUE, lw=2, label="these rows")
    if "repaired" in shares:
        ax.stairs(shares["repaired"], edges, color=ORANGE, lw=1.5, ls="--", label="repaired")
    ax.set(xlabel="prediction", ylabel="share of rows")
    ax.ticklabel_format(axis="x", **PLAIN_NUMBERS)
    ax.yaxis.set_major_formatter("{x:.0%}")
    ax.locator_params(nbins=5, steps=[1, 2, 5, 10])
    _draw_legend(ax)
    return ax.figure


def over_time(timeline: Timeline, quantity: str | None = None, ax: Any = None) -> Any:
    """Each window's estimate of a metric, with its interval, limits, alerts and what labels showed.
    Of several segments it draws the worst. Unreliable windows are marked, and not drawn.

    Parameters
    ----------
    timeline
        From `monitor`.
    quantity
        A metric, as in an alert. The default is the accuracy, or a regression's MAE.
    ax
        Matplotlib axes; by default, those of a new figure that pyplot does not manage.

    Returns
    -------
    matplotlib.figure.Figure
        That of the axes.

    Examples
    --------
    >>> figure = over_time(ur.monitor(views, rows=1000), "f1[2]")
    """
    headline = Figure.headline(timeline._target)
    figure = headline if quantity is None else Figure.named(quantity)
    ax = _axes(ax, 10.4, 3.4)
    series = _series(timeline)
    for (name, windows), colour in zip(series.items(), SEGMENT_COLOURS):
        _draw_estimates(ax, windows, figure, timeline.ordered, colour, _short(name) or "estimate")
    for windows in series.values():
        _draw_measurements(ax, windows, figure)
    _draw_states(ax, list(series.values()), figure)
    for limit in timeline._rules.limits_on(figure):
        ax.axhline(limit.value, color=STATE_COLOURS[ALERT], ls=":", lw=1.2, label="limit")
    latest = next(window.report for window in reversed(timeline.windows) if window.report)
    if baseline := timeline._baseline_of(figure, latest):
        ax.axhline(baseline.value, color=GREY, ls="--", lw=1, label="baseline")

    # Every series has the same labels, so the last one's serve for all.
    labels = [window.label for window in windows]
    _ticks(ax.xaxis, labels, MOST_TIME_TICKS if timeline.ordered else MOST_TICKS)
    ax.set_xlim(-0.5, len(labels) - 0.5)
    title = f"risk ({latest.loss} loss)" if figure.name == "risk" else str(figure)
    ax.set_ylabel(_short(title), parse_math=False)
    ax.ticklabel_format(axis="y", **PLAIN_NUMBERS)
    _draw_legend(ax)
    return ax.figure


def _series(timeline: Timeline) -> dict[str, list[Window]]:
    """Returns the worst segments' windows over time, or else all the windows as one series."""
    if not (timeline.ordered and timeline.segments):
        return {"": timeline._worst_first()}
    # A segment may lack a period, or have it for two versions, of which the later one is drawn.
    periods = {window.label: Window(window.label, 0, None) for window in timeline.windows}
    series = {}
    for name in timeline.segments[: len(SEGMENT_COLOURS)]:
        own = {window.label: window for window in timeline.windows if window.segment == name}
        series[name] = list((periods | own).values())
    return series


def _values_and_ends(estimates: Iterable[Estimate | None]) -> Array:
    return np.transpose([astuple(estimate or NO_ESTIMATE) for estimate in estimates])


def _draw_estimates(
    ax: Any, windows: list[Window], figure: Figure, ordered: bool, colour: str, label: str
) -> None:
    """Draws the estimates that were made without labels, so that labels show how good they are."""
    places = np.arange(len(windows))
    is_bold = len(windows) <= MOST_BOLD_WINDOWS
    estimates = (window._estimated(figure) or window._usable(figure) for window in windows)
    values, lows, highs = _values_and_ends(estimates)
    if ordered:
        ax.fill_between(places, lows, highs, color=colour, alpha=0.18, lw=0)
    # A band cannot show the interval of a window that has no neighbours.
    ax.vlines(places, lows, highs, color=colour, alpha=0.15 if ordered else 0.5)
    style = "o-" if ordered else "o"
    ax.plot(places, values, style, color=colour, ms=5 if is_bold else 2, lw=1.3, label=label)


def _draw_measurements(ax: Any, windows: list[Window], figure: Figure) -> None:
    """Draws what labels showed, a little to the right of each estimate."""
    values, lows, highs = _values_and_ends(window._measured(figure) for window in windows)
    if np.isnan(values).all():
        return
    places = np.arange(len(windows)) + 0.12
    is_bold = len(windows) <= MOST_BOLD_WINDOWS
    ax.vlines(places, lows, highs, color="black", lw=0.8, alpha=0.7 if is_bold else 0.15)
    ax.plot(places, values, "D", color="black", ms=4 if is_bold else 1.6, label="by labels")


def _mark(windows: list[Window]) -> str | None:
    """Returns the worst state among one period's windows. Drift counts only beside a fault, because
    a real log drifts in nearly every window."""
    for state in ALERT, CANNOT_TELL:
        if any(window.state == state for window in windows):
            return state
    drifted = (window.report for window in windows if window.state == DRIFT)
    return DRIFT if any(report and faults_in(report) for report in drifted) else None


def _draw_states(ax: Any, series: list[list[Window]], figure: Figure) -> None:
    """Shades trouble from top to bottom, and marks other faults and missing estimates along the
    axis."""
    heights_as_shares = ax.get_xaxis_transform()
    periods = [list(windows) for windows in zip(*series)]
    marks = [_mark(windows) for windows in periods]
    for state, colour in STATE_COLOURS.items():
        spans = [(i - 0.5, 1) for i, mark in enumerate(marks) if mark == state]
        if spans:
            ax.broken_barh(
                spans,
                (0, 0.03 if state == DRIFT else 1),
                transform=heights_as_shares,
                color=colour,
                alpha=0.8 if state == DRIFT else 0.16,
                lw=0,
                label="fault, no alert" if state == DRIFT else state,
                antialiased=False,
            )
    places = [
        i
        for i, windows in enumerate(periods)
        if any(window.report and not window._usable(figure) for window in windows)
    ]
    if places:
        heights = np.full(len(places), 0.06)
        ax.plot(places, heights, "x", label="no estimate", transform=heights_as_shares, color=GREY)


def _draw_legend(ax: Any) -> None:
    """Several series may draw what labels showed, and the legend names each once."""
    handles, labels = ax.get_legend_handles_labels()
    by_label = dict(zip(labels, handles))
    legend = ax.legend(
        by_label.values(),
        by_label.keys(),
        frameon=False,
        ncols=7,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        columnspacing=1.2,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def save_html(result: Report | Timeline, path: FilePath) -> None:
    """Writes one page with the tables and plots, which needs no other file and no network.

    Parameters
    ----------
    result
        A `Report` or a `Timeline`.
    path
        It is replaced atomically.

    Examples
    --------
    >>> save_html(ur.estimate_risk(views), "report.html")
    """
    if isinstance(result, Report):
        page = report_page(result, _class_charts(result) + _value_charts(result))
    else:
        names = map(str, result._shown_figures)
        charts = [_chart(name.replace("_", " "), over_time(result, name)) for name in names]
        page = timeline_page(result, charts, _value_charts)
    write_atomically(path, page.encode(errors="replace"))


def _class_charts(report: Report) -> list[Chart]:
    if not report.classes:
        return []
    charts = [_chart("confusion", confusion(report)), _chart("class mix", class_mix(report))]
    if report.views:
        charts.append(_chart("dependence", dependence(report)))
    return charts


def _value_charts(report: Report) -> list[Chart]:
    has_predictions = report.shift and report.shift.predictions
    return [_chart("predictions", predictions(report))] if has_predictions else []


def _chart(title: str, figure: Any) -> Chart:
    svg = io.BytesIO()
    # Text stays text in the SVG and the browser's fonts draw it, so a missing glyph does no harm.
    as_text = import_extra("matplotlib", "plots").rc_context({"svg.fonttype": "none"})
    with as_text, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return Chart(title, f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}")
