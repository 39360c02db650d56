"""One page of HTML that needs no other file, no script and no network."""

from collections.abc import Mapping
from html import escape
from typing import Any

from .alerts import ALERT, CANNOT_TELL, DRIFT
from .render import html_list, html_table
from .report import Report
from .shift_sentences import column_title
from .timeline import TROUBLE, Timeline, Window, span

STATE_COLOURS = {ALERT: "#cf222e", CANNOT_TELL: "#8250df", DRIFT: "#9a6700"}
FINE_COLOUR, BEFORE, NOW = "#1a7f37", "#afb8c1", "#2166ac"
OPEN_EPISODES = 6  # the latest
MOST_EPISODES = 25  # past these, only the table has them
STYLE = """
body{font:15px/1.5 system-ui,sans-serif;max-width:1100px;margin:1.5em auto;padding:0 1em}
h1{font-size:1.4em}h2{font-size:1.15em;margin:1.5em 0 .4em}img{max-width:100%}div{overflow-x:auto}
#status{color:#fff;padding:.7em 1em;border-radius:6px;font-size:1.15em;overflow-wrap:anywhere}
details{margin:.5em 0;padding:.1em .8em;border-left:4px solid #d0d7de;overflow-wrap:anywhere}
summary{cursor:pointer}figure{display:inline-block;margin:.3em 1.5em .3em 0;font-size:.85em}
td,th{white-space:nowrap}svg{max-width:100%;height:auto}
"""


def page(body: str) -> str:
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>unrisk report</title>'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<link rel="icon" href="data:,"><style>{STYLE}</style><h1>Estimated performance</h1>{body}'
    )


def _tag(name: str, *parts: str, **attributes: object) -> str:
    """``parts`` are HTML already."""
    pairs = (f' {key.replace("_", "-")}="{escape(str(x))}"' for key, x in attributes.items())
    return f"<{name}{''.join(pairs)}>{''.join(parts)}</{name}>"


def report_body(report: Report, charts: str) -> str:
    return report._repr_html_() + _histograms(report) + _tag("div", charts)


def timeline_body(timeline: Timeline, charts: str) -> str:
    """Is it fine, since when, and why?"""
    head = timeline.status.lower()
    colour = next((STATE_COLOURS[x] for x in TROUBLE if head.startswith(x)), FINE_COLOUR)
    runs = list(timeline._episodes())[:: 1 if timeline.segments else -1]
    troubles = [run for run in runs if run[0].state in TROUBLE]
    drifts = [run for run in runs if run[0].state == DRIFT]
    lines = [*timeline.notes, *timeline._reasons()]
    count = _tag("summary", f"All {len(timeline.windows):,} windows")
    sections = {
        "What went wrong": _episodes(troubles, OPEN_EPISODES),
        "Changes that seem to do no harm": _episodes(drifts, 0),
        "How far to trust it": html_list(lines) if lines else "",
        "Figures": _tag("details", count, _tag("div", html_table(timeline._table()))),
    }
    status = _tag("p", escape(timeline.status), id="status", style=f"background:{colour}")
    return status + charts + "".join(_tag("h2", title) + x for title, x in sections.items() if x)


def _episodes(runs: list[list[Window]], opened: int) -> str:
    shown = [_episode(run, i < opened) for i, run in enumerate(runs[:MOST_EPISODES])]
    if len(runs) > MOST_EPISODES:
        shown.append(_tag("p", f"The table has {len(runs) - MOST_EPISODES:,} more."))
    return "".join(shown)


def _episode(run: list[Window], is_open: bool) -> str:
    """Told by its worst window."""
    reports = [(x, x.report) for x in run if x.report]
    window, report = min(reports, key=lambda each: each[1].accuracy.value)
    colour, when = STATE_COLOURS[window.state], span(run)
    figures = "; ".join(x.message for x in window.alerts) or f"accuracy {report.accuracy}"
    if len(run) > 1:
        when, figures = f"{when} ({len(run):,} windows)", f"Worst in {window.title}: {figures}"
    head = escape(f" {when}: {window.cause or 'no cause was found'}")
    return _tag(
        "details",
        _tag("summary", _tag("b", window.state, style=f"color:{colour}"), head),
        _tag("p", escape(f"{figures}. {window._explanation}")),
        _histograms(report),
        style=f"border-color:{colour}",
        **({"open": ""} if is_open else {}),
    )


def _histograms(report: Report) -> str:
    found = report.shift.histograms if report.shift else {}
    return "".join(_histogram(column_title(name), each) for name, each in found.items())


def _histogram(title: str, found: Mapping[str, list[Any]]) -> str:
    names, top, marks = found["bins"], max(*found["before"], *found["now"]), []
    step, every = 320 // len(names), -(-len(names) // 6)
    for i, (name, *shares) in enumerate(zip(names, found["before"], found["now"])):
        middle, width = 10 + step * i + step // 2, 2 * step // 5
        for left, share, colour in zip((middle - width, middle), shares, (BEFORE, NOW)):
            height, tip = round(80 * share / top), _tag("title", escape(f"{name}: {share:.1%}"))
            marks.append(
                _tag("rect", tip, x=left, y=82 - height, width=width, height=height, fill=colour)
            )
        if (len(names) - 1 - i) % every == 0:
            room = max(8, step * every // 6)
            text = escape(
                name if len(name) <= room else f"{name[: room - 1]}\N{HORIZONTAL ELLIPSIS}"
            )
            marks.append(_tag("text", text, x=middle, y=96, text_anchor="middle"))
    colours = {"reference": "#6e7781", "now": NOW}
    key = (_tag("span", f" &#9632; {x}", style=f"color:{colour}") for x, colour in colours.items())
    return _tag(
        "figure",
        _tag("figcaption", _tag("b", escape(title)), *key),
        _tag("svg", *marks, width=340, viewBox="0 0 340 102", font_size=10, role="img"),
    )
