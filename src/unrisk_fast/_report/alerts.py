"""Limits on metrics, and the state in which they leave a report."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

from .._core.errors import InputError, check_between
from .._data.estimate import Estimate
from .._data.metric import Metric
from .._data.target import Target
from .._judge.figures import Figure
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
# These say that two explanations fit one model's rows, or that its scores are not to be trusted.
RIVAL_EXPLANATIONS = {
    "broken_or_real",
    "mix_or_slice",
    "scores_alone",
    "scores_changed",
    "scores_detached",
    "unexplained_shift",
}
# A limit alerts if the value lies past it by this share of its interval's reach. For a 95% interval
# the odds are then 4 to 1 that it is crossed. Short of the second share, they are over 1 to 2.
SURE = 0.43
NEAR = -0.2

Baselines: TypeAlias = Mapping[Figure, Estimate]


class ShiftEvidence(Protocol):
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
    def shift(self) -> ShiftEvidence | None: ...
    @property
    def _target(self) -> Target: ...
    @property
    def _usual(self) -> Baselines: ...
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
            raise InputError(
                f"the alert {text!r} is outside the range of {figure.name}, which runs from "
                f"{metric.least:g} to {metric.most:g}"
            )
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

    def sureness(self, estimate: Estimate) -> float:
        """Returns how far the value lies past the limit, as a share of the way from the value to
        that end of its interval. It is negative if the value has not reached the limit."""
        beyond = self.value - estimate.value if self.is_floor else estimate.value - self.value
        end = estimate.high if self.value > estimate.value else estimate.low
        return beyond / (abs(end - estimate.value) + 1e-300)

    def alert(self, value: float) -> Alert:
        direction = "down" if self.is_floor else "up"
        side = "below" if self.is_floor else "above"
        message = f"{self.figure} {shown(value)} is {side} {self.value:g}"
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

    def watched(self, report: Judged) -> list[Figure]:
        """Returns the figures that have a limit, or else the default ones; and any cost."""
        target = report._target
        figures = [limit.figure for limit in self.limits] or [*report._usual]
        figures = figures or [Figure.headline(target)]
        if COST in target.metrics and not target.metrics[COST].why_not(target):
            figures.append(Figure(COST))
        return list(dict.fromkeys(figures))

    def check(self, target: Target) -> None:
        for limit in self.limits:
            limit.figure.check(target)

    def alerts(self, report: Judged, baselines: Baselines) -> Iterator[Alert]:
        """An unreliable report has no alerts, because its figures are not to be used. A fault that
        matters is evidence in itself, so it takes only a value past the limit to alert then."""
        if report.verdict == "unreliable":
            return
        for figure, baseline in () if self.limits else baselines.items():
            yield from self._departure(report, figure, baseline)
        for limit in self.limits:
            estimate = limit.figure.of(report)
            if not (estimate and limit.is_crossed(estimate.value)):
                continue
            if limit.sureness(estimate) >= SURE or has_a_harmful_fault(report):
                yield limit.alert(estimate.value)

    def _margin(self, metric: Metric, baseline: Estimate) -> float:
        """The tolerance of a metric that has no upper bound is a share of its baseline."""
        return self.tolerance * (1 if metric.most < np.inf else abs(baseline.value))

    def _departure(self, report: Judged, figure: Figure, baseline: Estimate) -> Iterator[Alert]:
        """Yields an alert if the figure has moved by more than noise and the tolerance. A fault's
        cost is known far better than the figure itself, so a costly fault stands in for the test
        of noise."""
        now = figure.of(report)
        margin = self._margin(figure.metric(report._target), baseline)
        if not now or abs(now.value - baseline.value) <= margin:
            return
        direction = "up" if now.value > baseline.value else "down"
        is_worse = direction == _worse(report._target, str(figure))
        if are_apart(now, baseline) or (is_worse and _cost_of_fault(report, figure) > margin):
            change = f"from {shown(baseline.value)} to {shown(now.value)}"
            yield Alert(str(figure), direction, False, f"{figure} {direction} {change}")

    def labels_overrule(self, estimated: Judged, measured: Judged) -> bool:
        """Returns whether a window should be judged by its labels, rather than by its estimate.

        A few labels say less than a calm window's estimate does. So they prevail only if, for some
        watched figure, their interval is narrower than the estimate's, does not overlap it, or lies
        wholly past a limit.
        """
        for figure in self.watched(estimated):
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

    def state(self, report: Judged, baselines: Baselines) -> str:
        """Nobody can tell if the value is past a limit, but not surely. Nor can they if it is near
        one after a drift, or if the interval reaches one while the cause itself is in doubt."""
        for alert in self.alerts(report, baselines):
            if alert.threshold or alert.direction == _worse(report._target, alert.quantity):
                return ALERT

        grave = {finding.code for finding in report.findings if finding.severity == "unreliable"}
        if grave:
            return TOO_FEW if grave & TOO_FEW_CODES else CANNOT_TELL

        for limit in self.limits or self._implied_limits(report._target, baselines):
            estimate = limit.figure.of(report)
            if estimate is None:
                return CANNOT_TELL
            if limit.is_crossed(estimate.value) and (self.limits or has_changed(report)):
                return CANNOT_TELL
            if limit.is_reached_by(estimate) and is_in_doubt(report):
                return CANNOT_TELL
            if limit.sureness(estimate) > NEAR and report.shift and report.shift.kind == "other":
                return CANNOT_TELL
        return DRIFT if has_changed(report) else FINE

    def _implied_limits(self, target: Target, baselines: Baselines) -> Iterator[Limit]:
        """A baseline implies one limit, which lies the tolerance beyond its worse end."""
        for figure, baseline in baselines.items():
            metric = figure.metric(target)
            if metric.higher_is_better:
                yield Limit(figure, True, baseline.low - self._margin(metric, baseline))
            else:
                yield Limit(figure, False, baseline.high + self._margin(metric, baseline))


def _worse(target: Target, figure: str) -> str:
    return "down" if target.metrics[figure.partition("[")[0]].higher_is_better else "up"


def shown(value: float) -> str:
    return (
        f"{value:.3f}" if abs(value) < 10 else f"{value:,.{max(0, 3 - int(np.log10(abs(value))))}f}"
    )


def are_apart(a: Estimate, b: Estimate) -> bool:
    return a.high < b.low or b.high < a.low


def has_changed(report: Judged) -> bool:
    return report.shift.kind != "none" if report.shift else is_in_doubt(report)


def has_a_harmful_fault(report: Judged) -> bool:
    """Returns whether columns are broken beyond doubt, and that matters."""
    if not report.shift or report.shift.kind != "broken columns":
        return False
    is_doubted = any(finding.code == "broken_or_real" for finding in report.findings)
    return not is_doubted and any(each.details.get("matters") for each in report.shift.evidence)


def _cost_of_fault(report: Judged, figure: Figure) -> float:
    if not (report.shift and has_a_harmful_fault(report)):
        return 0.0
    told = (finding.details for finding in report.shift.evidence)
    return sum(float(each["cost"]) for each in told if each.get("metric") == str(figure))


def is_in_doubt(report: Judged) -> bool:
    """Returns whether something changed that the estimate may not have allowed for in full."""
    codes = {finding.code for finding in report.findings}
    if not report.shift:
        return bool(codes & VIEWS_IN_DOUBT)
    if report.shift.kind == "none":
        return False
    return bool(codes & RIVAL_EXPLANATIONS) or has_a_harmful_fault(report)
