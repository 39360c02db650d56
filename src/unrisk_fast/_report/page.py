"""One page of HTML that needs no other file, no script and no network.

This module decides what the page holds, and the files in ``templates`` lay it out. Jinja2 escapes
every value, so users' names stay text.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from .._core.errors import import_extra
from .alerts import ALERT, CANNOT_TELL, DRIFT
from .incidents import TROUBLE
from .report import Report
from .shift_sentences import column_title
from .timeline import MOST_INCIDENTS, Timeline

STATE_COLOURS = {ALERT: "#cf222e", CANNOT_TELL: "#8250df", DRIFT: "#9a6700"}
FINE_COLOUR = "#1a7f37"

# A histogram's sizes are in the units of its SVG.
PLOT_WIDTH = 320
MARGIN = 34  # This leaves room on the left for the vertical axis's labels.
TALLEST_BAR = 80
LETTER_WIDTH = 6
MOST_TICKS = 6
SHORTEST_TICK = 8  # A bin's name is never cut to fewer letters.


class Chart(NamedTuple):
    title: str
    source: str
    """The whole image, as a ``data:`` URI."""


class Bar(NamedTuple):
    left: int
    width: int
    height: int
    share: float


class Bin(NamedTuple):
    name: str
    middle: int
    before: Bar
    now: Bar
    tick: str | None
    """What is written under it. Only some bins have room for a name."""


class Histogram(NamedTuple):
    title: str
    bins: list[Bin]
    largest_share: float
    """The share of the rows that the tallest bar stands for."""


def report_page(report: Report, charts: list[Chart]) -> str:
    return _rendered(
        "report.html", overview=report._repr_html_(), histograms=_histograms(report), charts=charts
    )


def timeline_page(
    timeline: Timeline, charts: list[Chart], charts_of: Callable[[Report], list[Chart]]
) -> str:
    """The page says whether the model is fine, and then what did harm: when, why and how much.
    ``charts_of`` draws an incident's worst window."""
    colour = STATE_COLOURS[DRIFT] if timeline._present_faults else FINE_COLOUR
    told = timeline._harmful[:MOST_INCIDENTS]
    return _rendered(
        "timeline.html",
        status=timeline.status,
        status_colour=STATE_COLOURS[timeline._state] if timeline._state in TROUBLE else colour,
        state_colours=STATE_COLOURS,
        incidents=[(each, _histograms(each._report), charts_of(each._report)) for each in told],
        untold=timeline._harmful[MOST_INCIDENTS:],
        charts=charts,
        level=next(each.report.level for each in timeline.windows if each.report),
        lesser_matters=timeline._lesser_matters(),
        caveats=[*timeline.notes, *timeline._reasons()],
        table=timeline._table(),
    )


@cache
def _environment() -> Any:
    jinja2 = import_extra("jinja2", "plots")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["thousands"] = "{:,}".format
    environment.filters["percent"] = "{:.1%}".format
    return environment


def _rendered(template: str, **values: object) -> str:
    return str(_environment().get_template(template).render(values))


def _histograms(report: Report) -> list[Histogram]:
    columns = report.shift.histograms if report.shift else {}
    histograms = []
    for name, shares in columns.items():
        largest_share = max(shares["before"] + shares["now"])
        bins = list(_bins(shares, largest_share))
        histograms.append(Histogram(column_title(name), bins, largest_share))
    return histograms


def _bins(histogram: Mapping[str, list[Any]], largest_share: float) -> Iterator[Bin]:
    """Lays out one of `Shift.histograms`, with the bars for before and now side by side."""
    names = histogram["bins"]
    step = PLOT_WIDTH // len(names)
    bar_width = 2 * step // 5
    bins_per_tick = math.ceil(len(names) / MOST_TICKS)
    room = max(SHORTEST_TICK, step * bins_per_tick // LETTER_WIDTH)

    def bar(left: int, share: float) -> Bar:
        return Bar(left, bar_width, round(TALLEST_BAR * share / largest_share), share)

    for i, (name, before, now) in enumerate(zip(names, histogram["before"], histogram["now"])):
        middle = MARGIN + step * i + step // 2
        # Ticks are counted from the last bin, because that is where gaps and texts are.
        has_tick = (len(names) - 1 - i) % bins_per_tick == 0
        tick = _shortened(name, room) if has_tick else None
        yield Bin(name, middle, bar(middle - bar_width, before), bar(middle, now), tick)


def _shortened(name: str, room: int) -> str:
    return name if len(name) <= room else f"{name[: room - 1]}\N{HORIZONTAL ELLIPSIS}"
