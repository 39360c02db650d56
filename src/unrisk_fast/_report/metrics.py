"""The metrics that are computed on request."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, fields
from typing import Any, TypeAlias

from .._data.estimate import Estimate
from .._data.metric import evaluate
from .._data.target import Target
from .._fit.base import Fit
from .._targets.classes.curves import curves_of
from .._targets.classes.target import Classes
from .._targets.values.metrics import METRICS as VALUE_METRICS

OrNone: TypeAlias = Any
"""Marks a field that is None for the other kind of model. A caller knows which kind theirs is, so a
type checker should not ask them to test for that."""


@dataclass(frozen=True, repr=False)
class Metrics:
    """What `Report.metrics` gives. A regression has the last six, and None for a classifier's. A
    class's ratio is None where the class, or its prediction, has less than one row.

    Examples
    --------
    >>> ur.estimate_risk(views).metrics().recall[2].low > 0.95
    True
    """

    precision: dict[Hashable, Estimate | None] | OrNone = None
    recall: dict[Hashable, Estimate | None] | OrNone = None
    f1: dict[Hashable, Estimate | None] | OrNone = None
    balanced_accuracy: Estimate | OrNone = None
    """The mean recall of the classes that are present."""
    brier: Estimate | OrNone = None
    """The squared distance from the model's probabilities to the one-hot label, from 0 to 2."""
    roc_auc: Estimate | None = None
    """For two classes that are both present."""
    n_rows: int | None = None
    """The rows that each of those rests on. The next two rest on no more than the sample."""
    average_precision: Estimate | None = None
    """Of the second of two classes."""
    calibration_error: Estimate | None = None
    """The mean gap between confidence and frequency, over ten equal bins of the second class's
    probability or, with more classes, of the top one."""
    cost: Estimate | None = None
    """The mean for one row, if there are ``costs``."""
    best_threshold: dict[str, float] | None = None
    """For two classes: the threshold that would now give the best ``"accuracy"``, ``"f1"``, and any
    ``"cost"``. It is only as right as the estimate."""
    mae: Estimate | OrNone = None
    """The mean absolute error."""
    rmse: Estimate | OrNone = None
    """The root of the mean squared error."""
    bias: Estimate | OrNone = None
    """The mean of the prediction less the true value."""
    mape: Estimate | None = None
    """The mean of the absolute error over the true value's size, so 0.1 is 10%. It leaves out the
    rows whose true value is 0, and is None if all are."""
    r2: Estimate | None = None
    """The share of the true values' variance that the model explains; None if they have none."""
    mean: Estimate | OrNone = None
    """Of the true values."""

    @property
    def _absent(self) -> set[str]:
        if self.mae is None:
            return set(VALUE_METRICS)
        return {each.name for each in fields(self)} - {*VALUE_METRICS, "n_rows"}

    def __repr__(self) -> str:
        names = [each.name for each in fields(self) if each.name not in self._absent]
        return f"Metrics({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"


def more_metrics(fit: Fit, target: Target, level: float, of_report: Mapping[str, Any]) -> Metrics:
    """``target`` is the fit's, with any costs. ``of_report`` has the figures that are known."""
    on_request = [metric for metric in target.metrics.values() if not metric.in_report]
    figures = evaluate(on_request, fit, target, level)
    figures |= {name: of_report[name] for name in VALUE_METRICS}
    n_rows = fit.mean_of(target.headline_quantity).n_rows
    has_scores = fit.rows.schema.judged_kind != "votes"
    best_threshold = None
    # There is a ROC curve only for two classes that are both present.
    if isinstance(target, Classes) and figures["roc_auc"] and has_scores:
        best_threshold = curves_of(fit.on_sample).best_thresholds(target.costs)
    return Metrics(**figures, n_rows=n_rows, best_threshold=best_threshold)
