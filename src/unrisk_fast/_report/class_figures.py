"""The parts of a report that only classes have, and those that only views have."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._data.estimate import Estimate
from .._data.rows import Rows
from .._fit.base import Fit
from .._fit.views import naming
from .._targets.classes.metrics import loss_range
from .._targets.classes.scores import PRIOR, accuracy_of, classes_of, partition, risk_of
from .._targets.classes.tables import Tables
from ..kernels._lazy import inner, sweep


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


def class_figures(fit: Fit, accuracy: Estimate, level: float) -> dict[str, Any]:
    """Returns those fields of a `Report`, by name."""
    schema = fit.rows.schema
    target = classes_of(schema)
    tables = Tables.of(fit.rows, fit.tables)
    prior = np.maximum(fit.mean_of(PRIOR).value, 0)
    prior /= prior.sum()
    shares = fit.mean_of(PRIOR)._replace(value=prior)
    intervals = [shares.of_outcome(c).interval(level) for c in range(target.width)]
    present = naming.present_classes(prior * fit.n_rows)
    return {
        "classes": target.names,
        "class_prior": prior,
        "class_prior_interval": np.array([(each.low, each.high) for each in intervals]),
        "confusion": _consistent(tables.confusion, prior, accuracy.value),
        "views": _view_reports(fit, level),
        "gap": naming.gap_of(fit),
        "separation": _separation(tables.class_scores, prior, present),
        "conditioning": _conditioning(fit.rows, tables, prior, present),
        "loss": "error rate" if schema.judged_kind == "votes" else target.loss,
        "threshold": target.threshold,
    }


def _view_reports(fit: Fit, level: float) -> dict[Hashable, ViewReport]:
    schema = fit.rows.schema
    reports = {}
    for view, name in enumerate(schema.views):
        risk = fit.mean_of(risk_of(view)).interval(level, *loss_range(fit.rows, schema.kind))
        reports[name] = ViewReport(risk, fit.mean_of(accuracy_of(view)).interval(level))
    return reports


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


def _conditioning(rows: Rows, tables: Tables, prior: Array, present: Array) -> Conditioning:
    partitions = partition(rows)
    least, most = np.inf, sweep(inner(partitions, partitions))[0][0]
    for table in tables.views:
        means = table[present] / prior[present, None]
        most, means[:, -1] = max(most, means[:, -1].max()), 1
        least = min(least, np.linalg.svd(means, compute_uv=False)[-1])
    return Conditioning(float(least), float(prior.min()), float(np.sqrt(most)))
