"""A model's estimates over windows, with alerts."""

from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._core.errors import InputError, check_between
from .._core.numerics import generator
from .._fit.base import Estimate
from .._judge.choose import Request
from .._report.render import Table, bullets, html_list, html_table, jsonable, text_table
from .._report.report import Report
from .._summarise.summary import Summary, summarise
from .._summarise.windows import Split, read_split
from .estimate import report_on
from .reference import Reference, fit_reference, read_like

WINDOW_SAMPLE = 20_000  # smaller than an estimate's, as there may be 1,000 windows


@dataclass(frozen=True)
class Alert:
    quantity: str
    """``"accuracy"`` or ``"risk"``."""
    direction: str
    """``"up"`` or ``"down"``."""
    threshold: bool
    """Whether a threshold was crossed, rather than the baseline left."""
    message: str


@dataclass(frozen=True)
class Rules:
    min_accuracy: float | None = None
    max_risk: float | None = None
    tolerance: float = 0.02

    def __post_init__(self) -> None:
        check_between("tolerance", self.tolerance)
        if self.min_accuracy is not None:
            check_between("the least accuracy", self.min_accuracy, 0, 1)
        if self.max_risk is not None:
            check_between("the greatest risk", self.max_risk, -np.inf)

    def crossed(self, report: Report) -> Iterator[Alert]:
        accuracy, risk = report.accuracy.value, report.risk.value
        if self.min_accuracy is not None and accuracy < self.min_accuracy:
            text = f"accuracy {accuracy:.3f} is below {self.min_accuracy:g}"
            yield Alert("accuracy", "down", True, text)
        if self.max_risk is not None and risk > self.max_risk:
            yield Alert("risk", "up", True, f"risk {risk:.3f} is above {self.max_risk:g}")

    def changed(self, now: Estimate, then: Estimate) -> Iterator[Alert]:
        apart = now.high < then.low or now.low > then.high
        if apart and abs(now.value - then.value) > self.tolerance:
            direction = "up" if now.value > then.value else "down"
            text = f"accuracy {direction} from {then.value:.3f} to {now.value:.3f}"
            yield Alert("accuracy", direction, False, text)


@dataclass(frozen=True)
class Window:
    label: str
    n_rows: int
    report: Report | None
    """None for a window that is empty, or whose weights are all 0."""
    alerts: tuple[Alert, ...] = ()


@dataclass(frozen=True, repr=False)
class Timeline:
    windows: tuple[Window, ...]
    baseline: Estimate | None
    """The accuracy that alerts compare with: the reference's; without one, that of the first
    window with a usable verdict or, for segments, of the largest."""
    ordered: bool
    """False for segments."""

    def to_dict(self) -> dict[str, Any]:
        """Plain types that are strict JSON."""
        return jsonable(self)

    def _table(self) -> Table:
        table = [["window", "rows", "accuracy", "risk", "verdict", "alerts"]]
        for window in self.windows:
            r, alerts = window.report, "; ".join(alert.message for alert in window.alerts)
            figures = [str(r.accuracy), str(r.risk), r.verdict] if r else ["", "", "empty"]
            table.append([window.label, f"{window.n_rows:,}", *figures, alerts])
        return table

    def _reasons(self, most: int = 10) -> list[str]:
        doubted = [
            (w.label, w.report.reasons[0]) for w in self.windows if w.report and w.report.reasons
        ]
        more = [f"{len(doubted) - most} more windows have reasons."] if len(doubted) > most else []
        return [f"{label}: {reason}" for label, reason in doubted[:most]] + more

    def __repr__(self) -> str:
        return f"{text_table(self._table())}\n\n{bullets(self._reasons())}".rstrip()

    def _repr_html_(self) -> str:
        return f"<div>{html_table(self._table())}{html_list(self._reasons())}</div>"


def monitor(
    views: Any = None,
    *,
    times: Any = None,
    every: str | None = None,
    rows: int | None = None,
    segments: Any = None,
    reference: Reference | tuple[Any, ...] | None = None,
    model: Any = None,
    features: Any = None,
    kind: str = "auto",
    classes: Any = None,
    loss: str = "log",
    offset: Any = None,
    weights: Any = None,
    allow_missing: bool = False,
    min_accuracy: float | None = None,
    max_risk: float | None = None,
    tolerance: float = 0.02,
    level: float = 0.95,
) -> Timeline:
    """`estimate_risk` for each window: ``every`` span of ``times`` (``"15min"``, ``"6h"``,
    ``"1d"``, ``"1w"``, ``"1mo"``; in UTC), each run of ``rows`` rows, or each of the ``segments``.

    A window gets an alert if it crosses a threshold, or if its accuracy's interval parts from the
    baseline's by a change of more than ``tolerance``. An unreliable window gets none.
    """
    rules = Rules(min_accuracy, max_risk, tolerance)
    by_row = {"model": model, "offset": offset, "weights": weights, "allow_missing": allow_missing}
    scores = read_like(reference, views, kind, classes, loss=loss, features=features, **by_row)
    split, by = read_split(len(scores), times, every, rows, segments)
    scores.check()
    windows = dict(split.groups(len(scores), 0, by)) if len(scores) else {}

    def summary(key: Hashable) -> Summary:
        return summarise(scores.subset(windows[key]), WINDOW_SAMPLE, generator(0))

    request = Request(level=level, reference=fit_reference(reference, scores.schema, allow_missing))
    return timeline(split, windows, summary, request, rules)


def timeline(
    split: Split,
    keys: Collection[Hashable],
    summary_of: Callable[[Hashable], Summary],
    request: Request,
    rules: Rules,
) -> Timeline:
    if not keys:
        raise InputError("there are no rows")
    request, fitted, found = replace(request, remedies=("reference",)), request.reference, []
    for key in split.in_order(list(keys)):
        summary = summary_of(key) if key in keys else None
        n_rows = summary.n_rows if summary else 0
        usable_rows = summary and summary.sample.mass.any()
        report = report_on(summary, request)._without_rows() if summary and usable_rows else None
        found.append(Window(split.title(key, n_rows), n_rows, report))
    if not any(window.report for window in found):
        summary_of(next(iter(keys))).population()  # says that every weight is 0

    def usable(window: Window) -> Report | None:
        return window.report if window.report and window.report.verdict != "unreliable" else None

    candidates = found if split.ordered else sorted(found, key=lambda w: -w.n_rows)
    baseline = next((report.accuracy for report in map(usable, candidates) if report), None)
    baseline = fitted.accuracy.interval(request.level) if fitted else baseline
    for i, window in enumerate(found):
        if baseline and (report := usable(window)):
            alerts = (*rules.changed(report.accuracy, baseline), *rules.crossed(report))
            found[i] = replace(window, alerts=alerts)
    return Timeline(tuple(found), baseline, split.ordered)
