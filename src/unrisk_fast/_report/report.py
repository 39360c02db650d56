"""What an estimate says, and how each figure is asked of the chosen fit."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._check.gate import check_kind, read_scores
from .._core.arrays import Array, row_chunks
from .._core.errors import InputError, check_between, check_choice
from .._core.names import Names
from .._data.estimate import Estimate
from .._data.metric import Metric, evaluate
from .._data.predictive import Predictive, Predictor
from .._data.schema import Schema
from .._data.target import Target
from .._fit.base import Fit, Sensitivity
from .._judge.choose import Judgement, Request
from .._judge.figures import usual_figures
from .._judge.findings import Finding, verdict_of
from .._targets.values.metrics import METRICS as VALUE_METRICS
from ..kernels._backend import using_threads
from .alerts import Baselines, Rules
from .class_figures import (
    OF_CLASSIFIERS,
    Conditioning,
    ViewReport,
    class_figures,
    rows_used,
    view_figures,
    with_costs,
)
from .metrics import Metrics, OrNone, more_metrics
from .numbers import figure_numbers, indicators
from .overview import report_html, report_text
from .render import jsonable
from .sentences import notes_of, reasons_of, worded_for
from .shift import Shift, shift_of

NO_ROWS = "a monitor's report keeps no rows; call estimate_risk on that window's rows"
VERDICTS = ("reliable", "approximate", "unreliable")
CELLS_AT_ONCE = 1 << 20  # Rows are predicted in chunks, so that the working memory stays small.


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """A model's estimated performance. Read ``verdict`` before the numbers.

    A regression has the figures from ``mae`` to ``mean``, which `Metrics` describes. The fields
    about classes and views are then None or empty, and `to_dict` leaves them out.

    Examples
    --------
    >>> report = ur.estimate_risk(views)
    >>> report.classes, report.confusion.shape
    ((0, 1, 2), (3, 3))
    """

    risk: Estimate | OrNone
    accuracy: Estimate | OrNone
    verdict: str
    """``"reliable"``, ``"approximate"`` or ``"unreliable"``."""
    reasons: tuple[str, ...]
    """Why the verdict is not ``"reliable"``, and what to do."""
    notes: tuple[str, ...]
    """What holds whatever the verdict."""
    classes: Names
    class_prior: Array | OrNone
    class_prior_interval: Array | OrNone
    """(classes, 2): the low and high ends."""
    confusion: Array | OrNone
    """Shares of all rows: true class by row, predicted class by column."""
    views: dict[Hashable, ViewReport]
    gap: float | OrNone
    """How much higher the risk is under the next best naming of the classes."""
    separation: float | OrNone
    """Definition 4.2: the least lead of a class's own mean score on any other's."""
    dependence: Array
    """(views, views): the correlation left within classes; measured on the reference if any."""
    moved_views: Names
    """The views whose scores changed since the reference, beyond a change of class mix."""
    sensitivity: Sensitivity | None
    """None where the estimate does not assume independent views."""
    conditioning: Conditioning | None
    """None without views."""
    n_rows: int
    method: str
    kind: str
    loss: str | OrNone
    """``"log"``, ``"squared"``, ``"additive"``, or ``"error rate"`` for votes."""
    level: float
    findings: tuple[Finding, ...]
    """The reasons and then the notes, as data."""
    rows_used: Mapping[str, int]
    """For each figure, by its name here: the rows that it rests on."""
    shift: Shift | None
    """For one model with a reference: what changed since then."""
    threshold: float | None
    mae: Estimate | OrNone
    rmse: Estimate | OrNone
    bias: Estimate | OrNone
    mape: Estimate | None
    r2: Estimate | None
    mean: Estimate | OrNone
    _target: Target
    """The rows' target, with any costs."""
    _fit: Fit | None
    """A monitor drops it, because it holds the rows."""
    _usual: Baselines
    """The figures that are watched if no limit is set, as the reference has them."""
    _advice: "Advice | None"
    """One model's needs none of these rows, so a monitor keeps it."""
    _metrics: Metrics | None = None
    """What `metrics` gave, once it has been called."""

    @property
    def _absent(self) -> Iterable[str]:
        """The fields that only the other kind of model has."""
        return VALUE_METRICS if self.classes else OF_CLASSIFIERS

    def metrics(self, costs: Any = None) -> Metrics:
        """A classifier's precision, recall and so on, or a regression's MAE, RMSE and so on.

        ``costs`` is (true class, predicted class), and adds the mean cost of a row.
        """
        if costs is not None:
            target = with_costs(self._target, costs)
            return more_metrics(self._kept_fit(), target, self.level, vars(self))
        metrics = self._metrics or more_metrics(
            self._kept_fit(), self._target, self.level, vars(self)
        )
        object.__setattr__(self, "_metrics", metrics)
        return metrics

    def state(self, alerts: Iterable[str] = ()) -> str:
        """A `Window`'s state under ``alerts`` such as ``"f1 < 0.7"``, for a service that pages.
        Without any, the figures are compared with the reference's, as `monitor` compares them."""
        rules = Rules.of(alerts)
        rules.check(self._target)
        return rules.state(self, self._usual)

    def predict(
        self,
        views: Any = None,
        *,
        model: Any = None,
        features: Any = None,
        allow_missing: bool = False,
    ) -> Array:
        """Each row's class or value, repaired as far as the shift that was found allows. A class
        follows from `predict_proba` and any threshold. A value moves towards the expected true
        value, and stays as it is unless the two clearly differ.

        Parameters
        ----------
        views, model, features, allow_missing
            These rows or later ones, as `estimate_risk` was given them.
        """
        predictives = self._predictives(views, model, features, allow_missing)
        with using_threads(None):
            parts = [self._target.best_predictions(predictive) for predictive in predictives]
        return np.concatenate(parts or [np.empty(0)])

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
        if not self.classes:
            raise InputError("this model predicts values, which have no classes; call predict")
        predictives = self._predictives(views, model, features, allow_missing)
        with using_threads(None):
            parts = [predictive.weights.values().T.astype(float) for predictive in predictives]
        probabilities = np.concatenate(parts or [np.empty((0, len(self.classes)))])
        return probabilities / probabilities.sum(1, keepdims=True)

    def _predictives(
        self, views: Any, model: Any, features: Any, allow_missing: bool
    ) -> Iterator[Predictive]:
        if self._advice is None:
            raise InputError(NO_ROWS)
        schema, predictor = self._advice
        scores = read_scores(
            views,
            model=model,
            features=features,
            # An additive loss cannot be read without an offset, but no prediction depends on it.
            offset=0.0 if self._target.needs_offset else None,
            allow_missing=allow_missing,
            like=schema,
        )
        scores.check()
        check_kind(scores)
        cells_per_row = self._target.width + len(schema.features)
        for chunk in row_chunks(len(scores), cells_per_row, CELLS_AT_ONCE):
            yield predictor(scores.take(chunk).deciding(self.threshold))

    def rows_needed(self, width: float, quantity: str | None = None) -> int:
        """The rows for an interval of this full ``width`` around a ``quantity``, at the rate of
        1 / sqrt(rows). That is the risk (the default) or the accuracy, or a regression's MAE.

        A sketch's accuracy rests on its sample, so raise ``sample_size`` to match. With
        ``labels=`` the count is of labelled rows.
        """
        target = self._target
        quantities = {"risk": target.risk, target.headline.name: target.headline_quantity}
        quantities = {name: each for name, each in quantities.items() if name in target.metrics}
        quantity = next(iter(quantities)) if quantity is None else quantity
        check_between("width", width)
        check_choice("quantity", quantity, quantities)
        if self.method in ("reference", "one-model"):
            raise InputError(
                "this interval depends on the reference too, so more rows alone cannot narrow it"
            )
        estimate = self._figure(target.metrics[quantity])
        half_width = max(estimate.high - estimate.value, estimate.value - estimate.low)
        n_rows = self._kept_fit().mean_of(quantities[quantity]).n_rows
        return math.ceil(n_rows * (2 * half_width / width) ** 2)

    def to_dict(self) -> dict[str, Any]:
        """Plain types that are strict JSON."""
        return jsonable(self)

    def to_numbers(self) -> dict[str, float]:
        """The rows, the verdict and every metric with its interval, under names that MLflow and
        Prometheus accept, such as ``accuracy_low``. An undefined metric is left out."""
        numbers = {"rows": float(self.n_rows)} | indicators("verdict", self.verdict, VERDICTS)
        has_all = self._fit is not None or self._metrics is not None
        for metric in self._target.metrics.values():
            if metric.in_report or has_all:
                numbers |= figure_numbers(metric.name, self._figure(metric), self._target.names)
        return numbers

    def __repr__(self) -> str:
        return report_text(self)

    def _repr_html_(self) -> str:
        return report_html(self)

    def _figure(self, metric: Metric) -> Any:
        """Returns an `Estimate`, one for each outcome, or None where the metric is undefined."""
        return getattr(self if metric.in_report else self.metrics(), metric.name)

    def _kept_fit(self) -> Fit:
        if self._fit is None:
            raise InputError(NO_ROWS)
        return self._fit

    def _without_rows(self, metrics: bool = False) -> "Report":
        """Returns a copy that is small to keep. With ``metrics``, those are computed first."""
        kept = self.metrics() if metrics else None
        advice = self._advice if self.shift else None
        return replace(self, _fit=None, _advice=advice, _metrics=kept)


class Advice(NamedTuple):
    """What the predictions for later rows follow."""

    schema: Schema
    predictor: Predictor


def _usual(judgement: Judgement, request: Request, target: Target) -> Baselines:
    if not request.reference:
        return {}
    rows = request.reference.rows
    blocks = judgement.explained.blocks if judgement.explained else []
    key = (
        Baselines,
        len(blocks),
        request.level,
        None if request.costs is None else request.costs.tobytes(),
    )
    return rows.derived(key, lambda: usual_figures(rows, blocks, target, request.level))


def _advised(judgement: Judgement) -> Predictor:
    """One model's fit has its own advice, unless labels have shown the fit to be wrong."""
    explained = judgement.explained
    if explained and judgement.fit.predictor is explained.predictor:
        return explained.advised
    return judgement.fit.predictor


def assemble(judgement: Judgement, request: Request, n_rows: int) -> Report:
    fit = judgement.fit
    level = request.level
    kind = fit.rows.schema.kind
    judgement = replace(judgement, findings=worded_for(kind, judgement.findings))
    findings = worded_for(kind, judgement.shown(request, n_rows))
    target = with_costs(fit.target, request.costs)
    in_report = [metric for metric in target.metrics.values() if metric.in_report]
    figures: dict[str, Any] = dict.fromkeys([*OF_CLASSIFIERS, *VALUE_METRICS])
    figures |= evaluate(in_report, fit, target, level) | view_figures(judgement, level)
    figures |= class_figures(fit, level) if target.has_classes else {"classes": ()}
    report = Report(
        **figures,
        verdict=verdict_of(findings),
        reasons=reasons_of(findings),
        notes=notes_of(findings),
        n_rows=n_rows,
        method=fit.name,
        kind=kind,
        level=level,
        findings=tuple(findings),
        rows_used=rows_used(fit),
        shift=shift_of(judgement.explained, judgement.findings) if judgement.explained else None,
        _target=target,
        _fit=fit,
        _usual=_usual(judgement, request, target),
        _advice=Advice(fit.rows.schema, _advised(judgement)),
    )
    fit.population.release()
    return report
