"""What an estimate says, and how each figure is asked of the chosen fit."""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._check.decisions import read_costs
from .._check.gate import check_kind, read_scores
from .._core.arrays import Array, row_chunks
from .._core.errors import InputError, check_between, check_choice
from .._core.names import Names
from .._data.estimate import Estimate
from .._data.metric import evaluate
from .._fit.base import Fit, Sensitivity
from .._judge.choose import Judgement, Request
from .._judge.findings import Finding, verdict_of
from .._targets.classes.scores import ACCURACY, RISK, classes_of
from .._targets.classes.target import Classes
from ..kernels._lazy import stored, sweep
from .alerts import Rules
from .class_figures import Conditioning, ViewReport, class_figures
from .metrics import Metrics, more_metrics
from .render import jsonable, report_html, report_text
from .sentences import reasons_of, sentence
from .shift import Shift, shift_of

SAME_ROWS = ("accuracy", "class_prior", "confusion", "views", "gap", "separation")


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """A model's estimated performance. Read ``verdict`` before the numbers.

    Examples
    --------
    >>> report = ur.estimate_risk(views)
    >>> report.classes, report.confusion.shape
    ((0, 1, 2), (3, 3))
    """

    risk: Estimate
    accuracy: Estimate
    verdict: str
    """``"reliable"``, ``"approximate"`` or ``"unreliable"``."""
    reasons: tuple[str, ...]
    """Why the verdict is not ``"reliable"``, and what to do."""
    notes: tuple[str, ...]
    """What holds whatever the verdict."""
    classes: Names
    class_prior: Array
    class_prior_interval: Array
    """(classes, 2): the low and high ends."""
    confusion: Array
    """Shares of all rows: true class by row, predicted class by column."""
    views: dict[Hashable, ViewReport]
    gap: float
    """How much higher the risk is under the next best naming of the classes."""
    separation: float
    """Definition 4.2: the least lead of a class's own mean score on any other's."""
    dependence: Array
    """(views, views): the correlation left within classes; measured on the reference if any."""
    moved_views: Names
    """The views whose scores changed since the reference, beyond a change of class mix."""
    sensitivity: Sensitivity | None
    """None where the estimate does not assume independent views."""
    conditioning: Conditioning
    n_rows: int
    method: str
    kind: str
    loss: str
    """``"log"``, ``"squared"``, ``"additive"``, or ``"error rate"`` for votes."""
    level: float
    findings: tuple[Finding, ...] = ()
    """The reasons and then the notes, as data."""
    rows_used: Mapping[str, int] | None = None
    """For each figure, by its name here: the rows that it rests on."""
    shift: Shift | None = None
    """For one model with a reference: what changed since then."""
    threshold: float | None = None
    _fit: Fit | None = None
    _request: Request | None = None
    _metrics: Metrics | None = None

    def metrics(self, costs: Any = None) -> Metrics:
        """Precision, recall, F1 and the rest of `Metrics`, with intervals.

        ``costs`` is (true class, predicted class), and adds the mean cost of a row.
        """
        if self._metrics and costs is None:
            return self._metrics
        fit, asked = self._held(), self._request or Request(level=self.level)
        costs = asked.costs if costs is None else read_costs(costs, self.classes)
        found = more_metrics(fit, replace(classes_of(fit.rows.schema), costs=costs), asked.level)
        if costs is asked.costs:
            vars(self)["_metrics"] = found
        return found

    def state(self, alerts: Iterable[str] = ()) -> str:
        """A `Window`'s state under ``alerts`` such as ``"f1 < 0.7"``, for a service that pages."""
        rules = Rules.of(alerts)
        rules.check(Classes(self.classes, costs=self._request.costs if self._request else None))
        return rules.state(self)

    def predict_proba(
        self,
        views: Any = None,
        *,
        model: Any = None,
        features: Any = None,
        allow_missing: bool = False,
    ) -> Array:
        """(rows, classes) probabilities that use what the unlabelled rows taught. For one model
        they are calibrated, and allow for the shift that was found.

        Parameters
        ----------
        views, model, features, allow_missing
            These rows or later ones, as `estimate_risk` was given them.
        """
        schema = self._held().rows.schema
        offset = 0.0 if classes_of(schema).loss == "additive" else None
        scores = read_scores(
            views,
            model=model,
            features=features,
            offset=offset,
            allow_missing=allow_missing,
            like=schema,
        )
        scores.check()
        check_kind(scores)
        found = np.empty((len(scores), len(self.classes)))
        for rows in row_chunks(len(scores), len(self.classes) + len(schema.features), 1 << 20):
            some = scores.take(rows).deciding(self.threshold)
            sweep(stored(self._held().predict(some).weights, found[rows].T))
        return found / found.sum(1, keepdims=True)

    def rows_needed(self, width: float, quantity: str = "risk") -> int:
        """The rows for an interval of this full ``width`` around a ``quantity``, the risk or the
        accuracy, at the rate of 1 / sqrt(rows).

        A sketch's accuracy rests on its sample, so raise ``sample_size`` to match. With
        ``labels=`` the count is of labelled rows.
        """
        check_between("width", width)
        check_choice("quantity", quantity, ("risk", "accuracy"))
        if self.method in ("reference", "one-model"):
            raise InputError(
                "this interval rests on the reference too, so rows alone cannot narrow it"
            )
        now = getattr(self, quantity)
        half = max(now.high - now.value, now.value - now.low)
        return math.ceil(
            self._held().mean_of(RISK if quantity == "risk" else ACCURACY).n_rows
            * (2 * half / width) ** 2
        )

    def _held(self) -> Fit:
        if self._fit is None:
            raise InputError(
                "this report keeps no rows, as a monitor's or an earlier release's does not; "
                "call estimate_risk on them"
            )
        return self._fit

    def _without_rows(self, metrics: bool = False) -> "Report":
        return replace(self, _fit=None, _metrics=self.metrics() if metrics else None)

    def to_dict(self) -> dict[str, Any]:
        """Plain types that are strict JSON."""
        return jsonable(self)

    def __repr__(self) -> str:
        return report_text(self.to_dict())

    def _repr_html_(self) -> str:
        return report_html(self.to_dict())


def assemble(judgement: Judgement, request: Request, n_rows: int) -> Report:
    fit = judgement.fit
    level = request.level
    findings = judgement.shown(request, n_rows)
    target = replace(classes_of(fit.rows.schema), costs=request.costs)
    in_report = [metric for metric in target.metrics.values() if metric.in_report]
    figures = evaluate(in_report, fit, target, level)
    rows_used = {"risk": fit.mean_of(target.risk).n_rows}
    rows_used |= dict.fromkeys(SAME_ROWS, fit.mean_of(target.headline_quantity).n_rows)
    n_views = fit.rows.n_views
    report = Report(
        **figures,
        **class_figures(fit, figures["accuracy"], level),
        verdict=verdict_of(findings),
        reasons=reasons_of(findings),
        notes=tuple(sentence(each) for each in findings if each.severity == "note"),
        dependence=judgement.dependence.strength[:n_views, :n_views],
        moved_views=judgement.moved,
        sensitivity=fit.sensitivity,
        n_rows=n_rows,
        method=fit.name,
        kind=fit.rows.schema.kind,
        level=level,
        findings=tuple(findings),
        rows_used=rows_used,
        shift=shift_of(judgement.explained, judgement.findings) if judgement.explained else None,
        _fit=fit,
        _request=Request(level=level, costs=request.costs),
    )
    fit.population.release()
    return report
