"""Limits on metrics, and the state in which they leave a report."""

import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from .._core.errors import InputError, check_between
from .._core.names import as_labels, brief, positions
from .._data.estimate import Estimate
from .._data.metric import Metric
from .._data.target import Target
from .._judge.findings import Finding
from .._targets.known import METRICS

FINE = "fine"
DRIFT = "drift"
ALERT = "alert"
CANNOT_TELL = "cannot tell"
TOO_FEW = "too few rows"

TOLERANCE = 0.02
LIMIT = re.compile(
    r"""\s* (?P<metric> [\w ]+? )
    \s* (?: \[ (?P<outcome> .+ ) \] )?
    \s* (?P<side> [<>] ) (?P<inclusive> =? )
    \s* (?P<number> [-+]? [0-9.]+ (?: e [-+]? [0-9]+ )? )
    \s* (?P<percent> %? ) \s*""",
    re.IGNORECASE | re.VERBOSE,
)
LONGEST_LIMIT = 500  # The pattern backtracks, so a long text could take long to refuse.
# Whoever gives costs cares about them, so this metric is watched whenever the target has it.
COST = "cost"

TOO_FEW_CODES = {"too_few_rows", "short_window"}
# These findings say that views no longer behave as the estimate assumes.
VIEWS_IN_DOUBT = {"views_moved", "agreement_changed", "dependent_views", "risks_disagree"}
# One model's estimate allows for these kinds of shift in full, unless a rival explanation fits.
EXPLAINED_SHIFTS = {"none", "class mix", "selection"}
RIVAL_EXPLANATIONS = {"broken_or_real", "mix_or_slice"}


class Explanation(Protocol):
    """What the rules read of a `Shift`."""

    @property
    def kind(self) -> str: ...
    @property
    def evidence(self) -> tuple[Finding, ...]: ...


class Judged(Protocol):
    """What the rules read of a `Report`."""

    @property
    def verdict(self) -> str: ...
    @property
    def findings(self) -> tuple[Finding, ...]: ...
    @property
    def shift(self) -> Explanation | None: ...
    @property
    def _target(self) -> Target: ...
    def _figure(self, metric: Metric) -> Any: ...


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
    """Names one number of a report: a metric, and an outcome if the metric has one for each."""

    name: str
    outcome: str | None = None
    """As the user wrote it. With two outcomes, None stands for the second."""

    def __str__(self) -> str:
        return self.name if self.outcome is None else f"{self.name}[{self.outcome}]"

    @classmethod
    def named(cls, text: str) -> "Figure":
        """Reads a name such as ``"ROC AUC"`` or ``"f1[fraud]"``, before the target is known."""
        name, bracket, outcome = text.partition("[")
        name = "_".join(name.lower().split())
        if name not in METRICS:
            raise InputError(
                f"there is no metric {text.strip()!r}; the metrics are {', '.join(METRICS)}"
            )
        if not bracket:
            return cls(name)
        if not METRICS[name].by_outcome:
            by_outcome = ", ".join(metric.name for metric in METRICS.values() if metric.by_outcome)
            raise InputError(f"{name} is of all the classes; only {by_outcome} take one")
        return cls(name, outcome.removesuffix("]").strip(" '\""))

    @classmethod
    def headline(cls, target: Target) -> "Figure":
        return cls(target.headline.name)

    def metric(self, target: Target) -> Metric:
        if self.name not in target.metrics:
            raise InputError(
                f"this model has no metric {self.name}; its metrics are {', '.join(target.metrics)}"
            )
        return target.metrics[self.name]

    def check(self, target: Target) -> None:
        """Raises an error unless the target's reports have this figure."""
        metric = self.metric(target)
        if metric.by_outcome:
            self._outcome_of(target)
        if reason := metric.why_not(target):
            raise InputError(reason)

    def of(self, report: Judged) -> Estimate | None:
        """Returns None where the figure is undefined, as a precision is when nothing is flagged."""
        metric = self.metric(report._target)
        figure = report._figure(metric)
        return figure[self._outcome_of(report._target)] if metric.by_outcome else figure

    def _outcome_of(self, target: Target) -> Hashable:
        names = target.names
        if self.outcome is None:
            if len(names) > 2:
                raise InputError(f"say which class's, as in {self.name}[{names[0]}]")
            return names[1]
        position = positions(as_labels([self.outcome], "class"), names, "class")[0]
        if position < 0:
            raise InputError(f"{self}: the classes are {brief(names)}")
        return names[position]


@dataclass(frozen=True)
class Limit:
    figure: Figure
    is_floor: bool
    """Whether a value under it alerts, rather than one over it."""
    value: float
    inclusive: bool = False

    @classmethod
    def parsed(cls, text: Any) -> "Limit":
        """Reads an alert such as ``"f1[fraud] < 0.7"``."""
        unreadable = InputError(
            f"cannot read the alert {text!r}: write it as 'accuracy < 0.8' or "
            f"'f1[fraud] < 0.7'. The metrics are {', '.join(METRICS)}"
        )
        if not isinstance(text, str) or len(text) >= LONGEST_LIMIT:
            raise unreadable
        parts = LIMIT.fullmatch(text)
        if not parts:
            raise unreadable
        try:
            value = float(parts["number"])
        except ValueError:
            raise unreadable from None
        if parts["percent"]:
            value /= 100

        outcome = f"[{parts['outcome']}]" if parts["outcome"] else ""
        figure = Figure.named(parts["metric"] + outcome)
        metric = METRICS[figure.name]
        if not metric.least <= value <= metric.most:
            raise InputError(f"the alert {text!r} is outside the range of {figure.name}")
        return cls(figure, parts["side"] == "<", value, bool(parts["inclusive"]))

    def is_crossed(self, value: float) -> bool:
        if value == self.value:
            return self.inclusive
        return value < self.value if self.is_floor else value > self.value

    def is_reached_by(self, estimate: Estimate) -> bool:
        """Returns whether any of the interval lies past the limit."""
        return self.is_crossed(estimate.low) or self.is_crossed(estimate.high)

    def is_passed_by(self, estimate: Estimate) -> bool:
        """Returns whether all of the interval lies past the limit."""
        return self.is_crossed(estimate.low) and self.is_crossed(estimate.high)

    def alert(self, value: float) -> Alert:
        direction = "down" if self.is_floor else "up"
        side = "below" if self.is_floor else "above"
        message = f"{self.figure} {value:.3f} is {side} {self.value:g}"
        return Alert(str(self.figure), direction, True, message)


@dataclass(frozen=True)
class Rules:
    """The user's limits. Without any, the headline metric is compared with a baseline's."""

    limits: tuple[Limit, ...] = ()
    tolerance: float = TOLERANCE
    """A change from the baseline counts only if it is larger than this."""

    @classmethod
    def of(
        cls,
        alerts: Any = (),
        min_accuracy: float | None = None,
        max_risk: float | None = None,
        tolerance: float = TOLERANCE,
    ) -> "Rules":
        """Reads the arguments of `monitor` that have these names."""
        check_between("tolerance", tolerance)
        is_single = isinstance(alerts, str) or not isinstance(alerts or (), Iterable)
        texts = [alerts] if is_single else list(alerts or ())
        limits = [Limit.parsed(text) for text in texts]
        if min_accuracy is not None:
            check_between("the least accuracy", min_accuracy, 0, 1)
            limits.append(Limit(Figure("accuracy"), True, min_accuracy))
        if max_risk is not None:
            check_between("the greatest risk", max_risk, -np.inf)
            limits.append(Limit(Figure("risk"), False, max_risk))
        return cls(tuple(limits), tolerance)

    def watched(self, target: Target) -> list[Figure]:
        """Returns the figures that have a limit, or else the headline metric; and any cost."""
        figures = [limit.figure for limit in self.limits] or [Figure.headline(target)]
        if COST in target.metrics and not target.metrics[COST].why_not(target):
            figures.append(Figure(COST))
        return list(dict.fromkeys(figures))

    def check(self, target: Target) -> None:
        for limit in self.limits:
            limit.figure.check(target)

    def alerts(self, report: Judged, baseline: Estimate | None = None) -> Iterator[Alert]:
        """An unreliable report has no alerts, because its figures are not to be used."""
        if report.verdict == "unreliable":
            return
        if baseline and not self.limits:
            yield from self._departure(report, baseline)
        for limit in self.limits:
            estimate = limit.figure.of(report)
            if estimate and limit.is_crossed(estimate.value):
                yield limit.alert(estimate.value)

    def _departure(self, report: Judged, baseline: Estimate) -> Iterator[Alert]:
        """Yields an alert if the headline metric has moved by more than noise and the tolerance."""
        metric = report._target.headline
        now = report._figure(metric)
        if abs(now.value - baseline.value) > self.tolerance and are_apart(now, baseline):
            direction = "up" if now.value > baseline.value else "down"
            message = f"{metric.name} {direction} from {baseline.value:.3f} to {now.value:.3f}"
            yield Alert(metric.name, direction, False, message)

    def labels_overrule(self, estimated: Judged, measured: Judged) -> bool:
        """Returns whether a window should be judged by its labels, rather than by its estimate.

        A few labels say less than a calm window's estimate does. So they prevail only if, for some
        watched figure, they are the sharper, part from the estimate, or lie wholly past a limit.
        """
        for figure in self.watched(estimated._target):
            estimate = figure.of(estimated)
            measurement = figure.of(measured)
            if not (estimate and measurement):
                continue
            if measurement.high - measurement.low < estimate.high - estimate.low:
                return True
            if are_apart(measurement, estimate):
                return True
            if any(limit.is_passed_by(measurement) for limit in self.limits_on(figure)):
                return True
        return False

    def limits_on(self, figure: Figure) -> list[Limit]:
        return [limit for limit in self.limits if limit.figure == figure]

    def state(self, report: Judged, baseline: Estimate | None = None) -> str:
        """A wide interval never means that all is well. If the rows have changed in a way that is
        not fully explained, and the interval reaches past a limit, then nobody can tell."""
        worse = "down" if report._target.headline.higher_is_better else "up"
        alerts = self.alerts(report, baseline)
        if any(alert.threshold or alert.direction == worse for alert in alerts):
            return ALERT

        grave = {finding.code for finding in report.findings if finding.severity == "unreliable"}
        if grave:
            return TOO_FEW if grave & TOO_FEW_CODES else CANNOT_TELL

        for limit in self.limits or self._implied_limits(report._target, baseline):
            estimate = limit.figure.of(report)
            if estimate is None:
                return CANNOT_TELL
            if limit.is_reached_by(estimate) and is_in_doubt(report):
                return CANNOT_TELL
        return DRIFT if has_changed(report) else FINE

    def _implied_limits(self, target: Target, baseline: Estimate | None) -> tuple[Limit, ...]:
        """A baseline implies one limit, which lies the tolerance beyond its worse end."""
        if baseline is None:
            return ()
        if target.headline.higher_is_better:
            return (Limit(Figure.headline(target), True, baseline.low - self.tolerance),)
        return (Limit(Figure.headline(target), False, baseline.high + self.tolerance),)


def are_apart(a: Estimate, b: Estimate) -> bool:
    return a.high < b.low or b.high < a.low


def has_changed(report: Judged) -> bool:
    return report.shift.kind != "none" if report.shift else is_in_doubt(report)


def is_in_doubt(report: Judged) -> bool:
    """Returns whether something changed that the estimate may not have allowed for in full."""
    codes = {finding.code for finding in report.findings}
    if not report.shift:
        return bool(codes & VIEWS_IN_DOUBT)
    if report.shift.kind in EXPLAINED_SHIFTS:
        return bool(codes & RIVAL_EXPLANATIONS)
    if report.shift.kind == "other":
        return True
    return any(finding.details.get("matters") for finding in report.shift.evidence)
