"""The parts of a report that only classes have, and those that only views have."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .._check.decisions import read_costs
from .._core.arrays import Array
from .._data.estimate import Estimate
from .._data.target import Target
from .._fit.base import Fit
from .._fit.views import naming
from .._judge.choose import Judgement
from .._targets.classes.metrics import loss_range
from .._targets.classes.scores import ACCURACY, PRIOR, accuracy_of, classes_of, partition, risk_of
from .._targets.classes.tables import Tables
from ..kernels._lazy import inner, sweep
from .render import Table

if TYPE_CHECKING:
    from .report import Report

MOST_CLASSES = 20  # A printed report lists no more.
# These fields of a report rest on the same rows as its accuracy does.
WITH_ACCURACY = ("accuracy", "class_prior", "confusion", "views", "gap", "separation")
# A regression's report has nothing to say in these fields.
OF_CLASSIFIERS = (
    *WITH_ACCURACY,
    *("risk", "loss", "threshold", "classes", "class_prior_interval"),
    *("dependence", "moved_views", "sensitivity", "conditioning"),
)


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


def with_costs(target: Target, costs: Any) -> Target:
    """``costs`` is the user's (true class, predicted class) table, or None."""
    if costs is None:
        return target
    return target.with_costs(read_costs(costs, target))


def class_figures(fit: Fit, level: float) -> dict[str, Any]:
    """Returns the fields of a `Report` that describe the classes, by name."""
    schema = fit.rows.schema
    target = classes_of(schema)
    tables = Tables.of(fit.rows, fit.tables)
    prior = _class_prior(fit)
    shares = fit.mean_of(PRIOR)._replace(value=prior)
    intervals = [shares.of_outcome(c).interval(level) for c in range(target.width)]
    accuracy = fit.mean_of(ACCURACY).interval(level).value
    return {
        "classes": target.names,
        "class_prior": prior,
        "class_prior_interval": np.array([(share.low, share.high) for share in intervals]),
        "confusion": _consistent(tables.confusion, prior, accuracy),
        "gap": naming.gap_of(fit),
        "separation": _separation(tables.class_scores, prior, fit.n_rows),
        "loss": "error rate" if schema.judged_kind == "votes" else target.loss,
        "threshold": target.threshold,
    }


def view_figures(judgement: Judgement, level: float) -> dict[str, Any]:
    """Returns the fields of a `Report` that describe the views, by name."""
    fit = judgement.fit
    n_views = fit.rows.n_views
    return {
        "views": _view_reports(fit, level),
        "dependence": judgement.dependence.strength[:n_views, :n_views],
        "moved_views": judgement.moved,
        "sensitivity": fit.sensitivity,
        "conditioning": _conditioning(fit) if n_views else None,
    }


def rows_used(fit: Fit) -> dict[str, int]:
    if not fit.target.has_classes:
        return dict.fromkeys(fit.target.metrics, fit.mean_of(fit.target.risk).n_rows)
    for_risk = fit.mean_of(fit.target.risk).n_rows
    return {"risk": for_risk} | dict.fromkeys(WITH_ACCURACY, fit.mean_of(ACCURACY).n_rows)


def class_table(report: "Report") -> Table:
    """Returns each class's share of the rows, for printing."""
    table: list[list[object]] = [["class", "share"]]
    names = report.classes[:MOST_CLASSES]
    for name, share, (low, high) in zip(names, report.class_prior, report.class_prior_interval):
        table.append([name, Estimate(share, low, high)])
    if len(report.classes) > MOST_CLASSES:
        table.append(["...", f"{len(report.classes) - MOST_CLASSES} more in class_prior"])
    return table


def _class_prior(fit: Fit) -> Array:
    shares = np.maximum(fit.mean_of(PRIOR).value, 0)
    return shares / shares.sum()


def _view_reports(fit: Fit, level: float) -> dict[Hashable, ViewReport]:
    schema = fit.rows.schema
    reports = {}
    for view, name in enumerate(schema.views):
        least, most = loss_range(fit.rows, schema.kind)
        risk = fit.mean_of(risk_of(view)).interval(level, least, most)
        accuracy = fit.mean_of(accuracy_of(view)).interval(level)
        reports[name] = ViewReport(risk, accuracy)
    return reports


def _consistent(confusion: Array, prior: Array, accuracy: float) -> Array:
    """Returns the confusion matrix, adjusted to agree with the report's other figures.

    It then has no negative entries, its rows sum to the prior, and its trace is the accuracy.
    To that end every class's recall, or else every class's error rate, shrinks by one factor.
    """
    rates = np.maximum(confusion, 0) + 1e-300
    recall = np.diag(rates) / rates.sum(1)
    trace = prior @ recall
    if trace > accuracy:
        recall *= accuracy / trace
    elif trace < 1:
        recall = 1 - (1 - recall) * (1 - accuracy) / (1 - trace)

    np.fill_diagonal(rates, 0)
    rates *= ((1 - recall) / rates.sum(1))[:, None]
    return prior[:, None] * (rates + np.diag(recall))


def _separation(class_scores: Array, prior: Array, n_rows: int) -> float:
    """Returns the least lead of a class's mean score for itself on its mean score for another."""
    present = naming.present_classes(prior * n_rows)
    leads = np.diag(class_scores)[:, None] - class_scores
    np.fill_diagonal(leads, np.inf)
    return float((leads[present].min(1) / prior[present]).min())


def _conditioning(fit: Fit) -> Conditioning:
    prior = _class_prior(fit)
    present = naming.present_classes(prior * fit.n_rows)
    partitions = partition(fit.rows)
    largest_square = sweep(inner(partitions, partitions))[0][0]
    least_singular_value = np.inf
    for table in Tables.of(fit.rows, fit.tables).views:
        means = table[present] / prior[present, None]
        # The last column holds the scores' squared length, and then makes way for the constant.
        largest_square = max(largest_square, means[:, -1].max())
        means[:, -1] = 1
        least_singular_value = min(least_singular_value, np.linalg.svd(means, compute_uv=False)[-1])
    tau = np.sqrt(largest_square)
    return Conditioning(float(least_singular_value), float(prior.min()), float(tau))
