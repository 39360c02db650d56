"""The metrics that are computed on request."""

from collections.abc import Hashable
from dataclasses import dataclass

from .._data.estimate import Estimate
from .._data.metric import evaluate
from .._data.target import Target
from .._fit.base import Fit
from .._targets.classes.curves import curves_of
from .._targets.classes.target import Classes


@dataclass(frozen=True)
class Metrics:
    """What `Report.metrics` gives. A class's ratio is None where the class, or its prediction, has
    less than one row.

    Examples
    --------
    >>> ur.estimate_risk(views).metrics().recall[2].low > 0.95
    True
    """

    precision: dict[Hashable, Estimate | None]
    recall: dict[Hashable, Estimate | None]
    f1: dict[Hashable, Estimate | None]
    balanced_accuracy: Estimate
    """The mean recall of the classes that are present."""
    brier: Estimate
    """The squared distance from the model's probabilities to the one-hot label, from 0 to 2."""
    roc_auc: Estimate | None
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


def more_metrics(fit: Fit, target: Target, level: float) -> Metrics:
    """``target`` is the fit's, with any costs."""
    on_request = [metric for metric in target.metrics.values() if not metric.in_report]
    figures = evaluate(on_request, fit, target, level)
    n_rows = fit.mean_of(target.headline_quantity).n_rows
    has_scores = fit.rows.schema.judged_kind != "votes"
    best_threshold = None
    # There is a ROC curve only for two classes that are both present.
    if isinstance(target, Classes) and figures["roc_auc"] and has_scores:
        best_threshold = curves_of(fit.on_sample).best_thresholds(target.costs)
    return Metrics(**figures, n_rows=n_rows, best_threshold=best_threshold)
