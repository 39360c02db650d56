"""Limits on metrics, and the state in which they leave a report."""

import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.errors import InputError, check_between
from .._core.names import Names, as_labels, brief, positions
from .._data.estimate import Estimate
from .._data.metric import Metric
from .._data.target import Target
from .._targets.known import METRICS

if TYPE_CHECKING:
    from .report import Report

LIMIT = re.compile(
    r"\s*([\w ]+?)\s*(?:\[(.+)\])?\s*([<>])(=?)\s*([-+]?[0-9.]+(?:e[-+]?[0-9]+)?)\s*(%?)\s*", re.I
)
CALM = {"none", "class mix", "selection"}
FINE, DRIFT, ALERT, CANNOT_TELL, TOO_FEW = "fine", "drift", "alert", "cannot tell", "too few rows"


@dataclass(frozen=True)
class Alert:
    """Why a `Window` alerts.

    Examples
    --------
    >>> ur.monitor(views, rows=3000, min_accuracy=0.999).windows[0].alerts[0].direction
    'down'
    """

    quantity: str
    """A metric, such as ``"accuracy"`` or ``"f1[fraud]"``."""
    direction: str
    """``"up"`` or ``"down"``."""
    threshold: bool
    """Whether a limit was crossed, rather than the baseline left."""
    message: str


@dataclass(frozen=True)
class Figure:
    """One number of a report."""

    name: str
    of_class: str | None = None
    """As it was written. With two classes, None is the second."""

    def __str__(self) -> str:
        return self.name if self.of_class is None else f"{self.name}[{self.of_class}]"

    @property
    def metric(self) -> Metric:
        return METRICS[self.name]

    @classmethod
    def named(cls, name: str) -> "Figure":
        metric, bracket, rest = name.partition("[")
        metric = "_".join(metric.lower().split())
        if metric not in METRICS:
            raise InputError(
                f"there is no metric {name.strip()!r}; the metrics are {', '.join(METRICS)}"
            )
        if bracket and not METRICS[metric].by_outcome:
            by_class = ", ".join(each.name for each in METRICS.values() if each.by_outcome)
            raise InputError(f"{metric} is of all the classes; only {by_class} take one")
        return cls(metric, rest.removesuffix("]").strip(" '\"") if bracket else None)

    def _class(self, classes: Names) -> Hashable:
        if self.of_class is None and len(classes) > 2:
            raise InputError(f"say which class's, as in {self.name}[{classes[0]}]")
        place = (
            1
            if self.of_class is None
            else positions(as_labels([self.of_class], "class"), classes, "class")[0]
        )
        if place < 0:
            raise InputError(f"{self}: the classes are {brief(classes)}")
        return classes[place]

    def check(self, target: Target) -> None:
        if self.metric.by_outcome:
            self._class(target.names)
        if reason := self.metric.why_not(target):
            raise InputError(reason)

    def of(self, report: "Report") -> Estimate | None:
        figure: Any = getattr(report if self.metric.in_report else report.metrics(), self.name)
        return figure[self._class(report.classes)] if self.metric.by_outcome else figure


@dataclass(frozen=True)
class Limit:
    figure: Figure
    is_floor: bool
    """Whether a value under it alerts."""
    value: float
    inclusive: bool = False

    @classmethod
    def parsed(cls, text: Any) -> "Limit":
        found = LIMIT.fullmatch(text) if isinstance(text, str) and len(text) < 500 else None
        try:
            assert found
            value = float(found[5]) / (100 if found[6] else 1)
        except (AssertionError, ValueError):
            raise InputError(
                f"cannot read the alert {text!r}: write it as 'accuracy < 0.8' or "
                f"'f1[fraud] < 0.7'. The metrics are {', '.join(METRICS)}"
            ) from None
        figure = Figure.named(found[1] + (f"[{found[2]}]" if found[2] else ""))
        if not figure.metric.least <= value <= figure.metric.most:
            raise InputError(f"the alert {text!r} is outside the range of {figure.name}")
        return cls(figure, found[3] == "<", value, bool(found[4]))

    def is_crossed(self, value: float) -> bool:
        beyond = value < self.value if self.is_floor else value > self.value
        return beyond or (self.inclusive and value == self.value)


@dataclass(frozen=True)
class Rules:
    limits: tuple[Limit, ...] = ()
    tolerance: float = 0.02
    """The change from a baseline's accuracy that counts."""
    has_costs: bool = False

    @classmethod
    def of(
        cls,
        alerts: Any = (),
        min_accuracy: float | None = None,
        max_risk: float | None = None,
        tolerance: float = 0.02,
    ) -> "Rules":
        check_between("tolerance", tolerance)
        texts = (
            [alerts]
            if isinstance(alerts, str) or not isinstance(alerts or (), Iterable)
            else list(alerts or ())
        )
        limits = list(map(Limit.parsed, texts))
        if min_accuracy is not None:
            check_between("the least accuracy", min_accuracy, 0, 1)
            limits.append(Limit(Figure("accuracy"), True, min_accuracy))
        if max_risk is not None:
            check_between("the greatest risk", max_risk, -np.inf)
            limits.append(Limit(Figure("risk"), False, max_risk))
        return cls(tuple(limits), tolerance)

    @property
    def figures(self) -> list[Figure]:
        """Those that are watched, or else the accuracy; and any cost."""
        watched = [each.figure for each in self.limits] or [Figure("accuracy")]
        return list(dict.fromkeys(watched + [Figure("cost")] * self.has_costs))

    def check(self, target: Target) -> None:
        for figure in self.figures:
            figure.check(target)

    def alerts(self, report: "Report", baseline: Estimate | None = None) -> Iterator[Alert]:
        """An unreliable report has none."""
        if report.verdict == "unreliable":
            return
        now = report.accuracy
        if baseline and not self.limits and abs(now.value - baseline.value) > self.tolerance:
            direction = "up" if now.value > baseline.value else "down"
            if now.high < baseline.low or now.low > baseline.high:
                text = f"accuracy {direction} from {baseline.value:.3f} to {now.value:.3f}"
                yield Alert("accuracy", direction, False, text)
        for limit in self.limits:
            if (found := limit.figure.of(report)) and limit.is_crossed(found.value):
                direction, side = ("down", "below") if limit.is_floor else ("up", "above")
                text = f"{limit.figure} {found.value:.3f} is {side} {limit.value:g}"
                yield Alert(str(limit.figure), direction, True, text)

    def labels_overrule(self, estimated: "Report", measured: "Report") -> bool:
        """A few labels say less than a calm window's own estimate: unless they are the sharper,
        part from it, or lie wholly past a limit."""
        for figure in self.figures:
            if (guess := figure.of(estimated)) and (seen := figure.of(measured)):
                limits = (x for x in self.limits if x.figure == figure)
                if (
                    seen.high - seen.low < guess.high - guess.low
                    or max(seen.low, guess.low) > min(seen.high, guess.high)
                    or any(x.is_crossed(seen.low) and x.is_crossed(seen.high) for x in limits)
                ):
                    return True
        return False

    def state(self, report: "Report", baseline: Estimate | None = None) -> str:
        """A wide interval never means that all is well: if the rows have changed and the interval
        reaches past a limit, nobody can tell."""
        if any(x.threshold or x.direction == "down" for x in self.alerts(report, baseline)):
            return ALERT
        codes = {each.code for each in report.findings if each.severity == "unreliable"}
        if codes:
            return TOO_FEW if codes & {"too_few_rows", "short_window"} else CANNOT_TELL
        limits = self.limits
        if not limits and baseline:
            limits = (Limit(Figure("accuracy"), True, baseline.low - self.tolerance),)
        ends = [(limit, limit.figure.of(report)) for limit in limits]
        if any(found is None for _, found in ends):  # as a precision, when nothing is flagged
            return CANNOT_TELL
        reached = any(limit.is_crossed(end) for limit, x in ends if x for end in (x.low, x.high))
        if reached and is_in_doubt(report):
            return CANNOT_TELL
        return DRIFT if has_changed(report) else FINE


def has_changed(report: "Report") -> bool:
    return report.shift.kind != "none" if report.shift else is_in_doubt(report)


def is_in_doubt(report: "Report") -> bool:
    """Whether something changed that the estimate may not have allowed for in full."""
    codes, shift = {each.code for each in report.findings}, report.shift
    if not shift:
        return bool(
            codes & {"views_moved", "agreement_changed", "dependent_views", "risks_disagree"}
        )
    if shift.kind in CALM:
        return bool(codes & {"broken_or_real", "mix_or_slice"})
    matters = [
        each.details.get("matters") for each in shift.evidence if each.code.startswith("column_")
    ]
    return shift.kind == "other" or any(matters)
