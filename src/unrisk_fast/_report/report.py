"""What an estimate says, and how each figure is asked of the chosen fit."""

import dataclasses
import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from .._check.decisions import read_costs
from .._check.gate import check_kind, read_scores
from .._core.arrays import Array, row_chunks
from .._core.errors import InputError, check_between, check_choice
from .._core.names import Names
from .._fit.views import naming
from .._fit.base import Estimate, Fit, Mean, Sensitivity
from .._data.quantity import Quantity, of_view
from .._judge.choose import Judgement, Request
from .._judge.findings import Finding, verdict_of
from ..kernels._lazy import inner, stored, sweep
from .alerts import Rules
from .metrics import Metrics, more_metrics
from .render import jsonable, report_html, report_text
from .sentences import reasons_of, sentence
from .shift import Shift, shift_of

SAME_ROWS = ("accuracy", "class_prior", "confusion", "views", "gap", "separation")


@dataclass(frozen=True)
class ViewReport:
    """One view judged as a model by itself.

    Examples
    --------
    >>> round(ur.estimate_risk(views).views[0].accuracy.value, 1)
    0.9
    """

    risk: Estimate
    accuracy: Estimate


@dataclass(frozen=True)
class Conditioning:
    """The quantities on which Theorem 2.2's number of rows depends.

    Examples
    --------
    >>> round(ur.estimate_risk(views).conditioning.pi_min, 1)
    0.3
    """

    lambda_: float
    """The least singular value of a view's class means, with a constant beside centred scores."""
    pi_min: float
    tau: float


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
        found = more_metrics(fit, asked.level, costs)
        if costs is asked.costs:
            vars(self)["_metrics"] = found
        return found

    def state(self, alerts: Iterable[str] = ()) -> str:
        """A `Window`'s state under ``alerts`` such as ``"f1 < 0.7"``, for a service that pages."""
        rules = Rules.of(alerts)
        rules.check(self.classes, has_costs=bool(self._request and self._request.costs is not None))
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
        offset = 0.0 if schema.loss == "additive" else None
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
            sweep(stored(self._held().predict(some), found[rows].T))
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
        return math.ceil(getattr(self._held(), quantity).n_rows * (2 * half / width) ** 2)

    def _held(self) -> Fit:
        if self._fit is None:
            raise InputError(
                "this report keeps no rows, as a monitor's or an earlier release's does not; "
                "call estimate_risk on them"
            )
        return self._fit

    def _without_rows(self, metrics: bool = False) -> "Report":
        return dataclasses.replace(self, _fit=None, _metrics=self.metrics() if metrics else None)

    def to_dict(self) -> dict[str, Any]:
        """Plain types that are strict JSON."""
        return jsonable(self)

    def __repr__(self) -> str:
        return report_text(self.to_dict())

    def _repr_html_(self) -> str:
        return report_html(self.to_dict())


def assemble(judgement: Judgement, request: Request, n_rows: int) -> Report:
    fit, findings, level = judgement.fit, judgement.shown(request, n_rows), request.level
    schema, n_views = fit.rows.schema, fit.rows.n_views

    def loss(mean: Mean, votes: bool) -> Estimate:
        least = -np.inf if schema.loss == "additive" else 0
        return mean.interval(level, least, 1 if votes else np.inf)

    def view_report(risk: Quantity, accuracy: Quantity) -> ViewReport:
        own = loss(fit.reported[risk], schema.kind == "votes")
        return ViewReport(own, fit.reported[accuracy].interval(level))

    accuracy, prior = fit.accuracy.interval(level), np.maximum(fit.prior.value, 0)
    prior /= prior.sum()
    parts = zip(prior, fit.prior.error, fit.class_rows, *(x + 0 * prior for x in fit.prior.jumps))
    shares = [
        Mean(x, error, fit.prior.n_rows, size, jumps=tuple(jumps))
        for x, error, size, *jumps in parts
    ]
    present = naming.present_classes(prior * fit.population.n_rows)
    fit.population.release()
    return Report(
        risk=loss(fit.risk, schema.judges_votes),
        accuracy=accuracy,
        verdict=verdict_of(findings),
        reasons=reasons_of(findings),
        notes=tuple(sentence(each) for each in findings if each.severity == "note"),
        classes=schema.classes,
        class_prior=prior,
        class_prior_interval=np.array([astuple(each.interval(level))[1:] for each in shares]),
        confusion=_consistent(fit.tables.confusion, prior, accuracy.value),
        views={name: view_report(*of_view(v)) for v, name in enumerate(schema.views)},
        gap=naming.gap_of(fit),
        separation=_separation(fit.tables.class_scores, prior, present),
        dependence=judgement.dependence.strength[:n_views, :n_views],
        moved_views=judgement.moved,
        sensitivity=fit.sensitivity,
        conditioning=_conditioning(fit, prior, present),
        n_rows=n_rows,
        method=fit.name,
        kind=schema.kind,
        loss="error rate" if schema.judges_votes else schema.loss,
        level=level,
        findings=tuple(findings),
        rows_used={"risk": fit.risk.n_rows} | dict.fromkeys(SAME_ROWS, fit.accuracy.n_rows),
        shift=shift_of(judgement.explained, judgement.findings) if judgement.explained else None,
        threshold=schema.threshold,
        _fit=fit,
        _request=Request(level=level, costs=request.costs),
    )


def _consistent(confusion: Array, prior: Array, accuracy: float) -> Array:
    """Without negative entries, with rows that sum to the prior, and with the accuracy as trace."""
    rates = np.maximum(confusion, 0) + 1e-300
    recall = np.diag(rates) / rates.sum(1)
    if (trace := prior @ recall) > accuracy:
        recall *= accuracy / trace
    elif trace < 1:
        recall = 1 - (1 - recall) * (1 - accuracy) / (1 - trace)
    np.fill_diagonal(rates, 0)
    rates *= ((1 - recall) / rates.sum(1))[:, None]
    return prior[:, None] * (rates + np.diag(recall))


def _separation(class_scores: Array, prior: Array, present: Array) -> float:
    leads = np.diag(class_scores)[:, None] - class_scores
    np.fill_diagonal(leads, np.inf)
    return float((leads[present].min(1) / prior[present]).min())


def _conditioning(fit: Fit, prior: Array, present: Array) -> Conditioning:
    partition = fit.rows.partition()
    least, most = np.inf, sweep(inner(partition, partition))[0][0]
    for table in fit.tables.views:
        means = table[present] / prior[present, None]
        most, means[:, -1] = max(most, means[:, -1].max()), 1
        least = min(least, np.linalg.svd(means, compute_uv=False)[-1])
    return Conditioning(float(least), float(prior.min()), float(np.sqrt(most)))
