"""Pictures of reports and timelines, and a self-contained HTML page. Needs the ``plots`` extra.

Each function draws on ``ax``, or on a new figure that pyplot does not manage, and returns the
figure.
"""

import base64
import html
import io
import warnings
from collections.abc import Iterable
from dataclasses import astuple
from typing import Any

import numpy as np

from ._core.arrays import Array
from ._core.errors import InputError, import_extra
from ._data.estimate import Estimate
from ._data.storage import FilePath, write_atomically
from ._report.alerts import ALERT, DRIFT, Figure
from ._report.page import STATE_COLOURS, page, report_body, timeline_body
from ._report.render import printable
from ._report.report import Report
from ._report.timeline import Timeline, Window

__all__ = ["class_mix", "confusion", "dependence", "over_time", "save_html"]

BLUE, GREY = "#2166ac", "#6e7781"
SERIES = BLUE, "#d95f02", "#1b9e77", "#e7298a", "#666666"
MOST_TICKS = 30


def _axes(ax: Any, width: float = 4.6, height: float = 4.0) -> Any:
    if ax is None:
        figure = import_extra("matplotlib.figure", "plots").Figure
        ax = figure(figsize=(width, height), layout="constrained").subplots()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _short(name: object) -> str:
    return text if len(text := printable(name)) <= 22 else f"{text[:20]}..."


def _ticks(axis: Any, names: Iterable[object], most: int = MOST_TICKS) -> None:
    texts = list(map(_short, names))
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
    """Each window's estimate of a metric, with its interval, limits, alerts and what labels showed.
    Of several segments it draws the worst. Unreliable windows are marked, and not drawn.

    Parameters
    ----------
    timeline
        From `monitor`.
    quantity
        A metric, as in an alert.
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
    figure, ax = Figure.named(quantity), _axes(ax, 10.4, 3.4)
    series = {
        name: [x for x in timeline.windows if x.segment == name]
        for name in timeline.segments[: len(SERIES)]
    }
    series = series if timeline.ordered and series else {"": timeline._shown()}
    for (name, windows), colour in zip(series.items(), SERIES):
        label = _short(name) or "estimate"
        _draw_series(ax, windows, figure, timeline.ordered, colour, label)
        _draw_states(ax, windows, figure)
    limits = [x.value for x in timeline._rules.limits if x.figure == figure]
    for limit in limits:
        ax.axhline(limit, color=STATE_COLOURS[ALERT], ls=":", lw=1.2, label="limit")
    if figure.name == "accuracy" and timeline.baseline:
        ax.axhline(timeline.baseline.value, color=GREY, ls="--", lw=1, label="baseline")
    _ticks(ax.xaxis, (window.label for window in windows), 12 if timeline.ordered else MOST_TICKS)
    ax.set_xlim(-0.5, len(windows) - 0.5)
    ax.set_ylabel(_short(figure), parse_math=False)
    keys = dict(zip(*ax.get_legend_handles_labels()[::-1]))
    legend = ax.legend(
        keys.values(),
        keys,
        frameon=False,
        ncols=7,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        columnspacing=1.2,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return ax.figure


def _ends(estimates: Iterable[Estimate | None]) -> Array:
    return np.transpose([astuple(x) if x else (np.nan,) * 3 for x in estimates])


def _usable(window: Window, figure: Figure) -> Estimate | None:
    report = window.report
    return figure.of(report) if report and report.verdict != "unreliable" else None


def _draw_series(
    ax: Any, windows: list[Window], figure: Figure, ordered: bool, colour: str, label: str
) -> None:
    """The estimate is the one made without labels, so that they show how good it is."""
    at, name, size = np.arange(len(windows)), str(figure), 5 if len(windows) <= 60 else 2
    value, low, high = _ends((x.estimated or {}).get(name) or _usable(x, figure) for x in windows)
    if ordered:
        ax.fill_between(at, low, high, color=colour, alpha=0.18, lw=0)
    ax.vlines(at, low, high, color=colour, alpha=0.5 if len(windows) <= 60 else 0.1)
    ax.plot(at, value, "o-" if ordered else "o", color=colour, ms=size, lw=1.3, label=label)
    value, low, high = _ends((x.measured or {}).get(name) for x in windows)
    if not np.isnan(value).all():
        ax.vlines(
            at + 0.12, low, high, color="black", lw=0.8, alpha=0.7 if len(windows) <= 60 else 0.15
        )
        ax.plot(at + 0.12, value, "D", color="black", ms=0.8 * size, label="by labels")


def _draw_states(ax: Any, windows: list[Window], figure: Figure) -> None:
    states, strip = np.array([x.state for x in windows]), ax.get_xaxis_transform()
    for state, colour in STATE_COLOURS.items():
        runs = [(i - 0.5, 1) for i in np.flatnonzero(states == state)]
        if runs:
            box, alpha = ((0, 0.03), 0.8) if state == DRIFT else ((0, 1), 0.16)
            ax.broken_barh(
                runs,
                box,
                transform=strip,
                color=colour,
                alpha=alpha,
                lw=0,
                label=state,
                antialiased=False,
            )
    at = np.flatnonzero([bool(x.report) and not _usable(x, figure) for x in windows])
    if len(at):
        ax.plot(at, np.full(len(at), 0.06), "x", label="no estimate", transform=strip, color=GREY)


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
        plots = (confusion, class_mix, dependence) if result.views else (confusion, class_mix)
        body = report_body(result, "".join(_image(x(result), x.__name__) for x in plots))
    else:
        names = map(str, result._rules.figures + ([] if result._rules.limits else [Figure("risk")]))
        body = timeline_body(result, "".join(_image(over_time(result, x), x) for x in names))
    write_atomically(path, page(body).encode(errors="replace"))


def _image(figure: Any, name: str) -> str:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser's fonts draw the text
        with import_extra("matplotlib", "plots").rc_context({"svg.fonttype": "none"}):
            figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return f'<img alt="{html.escape(name.replace("_", " "))}" src="{source}">'
