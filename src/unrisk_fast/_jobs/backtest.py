"""Every method's error on labelled history."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import baselines
from .._check.batches import By
from .._check.scores import Scores
from .._core.arrays import Array
from .._core.errors import InputError
from .._core.numerics import generator
from .._data.rows import Rows
from .._fit.reference.fitted import ReferenceFit, kept_rows
from .._judge.choose import Request
from .._report.render import Table, as_frame, html_table, jsonable, text_table
from .._report.report import Report
from .._summarise.summary import SAMPLE_SIZE, summarise
from .._summarise.windows import Split, read_split
from .._targets.classes.scores import true_accuracy
from .estimate import report_on
from .reference import Reference, fit_reference, read_like

OURS = "unrisk"
PEERS = {
    "confidence": baselines.calibrated_confidence,
    "DoC": baselines.difference_of_confidences,
    "ATC": baselines.atc,
    "COT": baselines.cot,
}


@dataclass(frozen=True)
class Trial:
    """One window of a `Backtest`.

    Examples
    --------
    >>> ur.backtest(views, y, rows=1000).trials[0].label
    'rows 1001-2000'
    """

    label: str
    accuracy: float
    """The true one."""
    errors: dict[str, float]
    """Each method's estimate of the accuracy, less the true one."""
    report: Report


@dataclass(frozen=True, repr=False)
class Backtest:
    """What `backtest` gives.

    Examples
    --------
    >>> list(ur.backtest(views, y, rows=1000).mean_errors)[:3]
    ['unrisk', 'no change', 'confidence']
    """

    trials: tuple[Trial, ...]
    mean_errors: dict[str, float]
    """Each method's mean absolute error."""

    def to_dict(self) -> dict[str, Any]:
        """Plain types that are strict JSON."""
        return jsonable(self)

    def to_frame(self) -> Any:
        """A pandas table with one row a window, and each method's error."""
        records = [{"window": x.label, "accuracy": x.accuracy, **x.errors} for x in self.trials]
        return as_frame(records)

    def _table(self) -> Table:
        table = [["window", "true accuracy", *self.mean_errors, "verdict"]]
        for trial in self.trials:
            errors = (f"{error:+.3f}" for error in trial.errors.values())
            table.append([trial.label, f"{trial.accuracy:.3f}", *errors, trial.report.verdict])
        means = (f" {error:.3f}" for error in self.mean_errors.values())
        return [*table, ["mean absolute error", "", *means, ""]]

    def __repr__(self) -> str:
        return text_table(self._table())

    def _repr_html_(self) -> str:
        return html_table(self._table())


def backtest(
    views: Any = None,
    y: Any = None,
    *,
    times: Any = None,
    every: str | None = None,
    rows: int | None = None,
    segments: Any = None,
    reference: Reference | tuple[Any, ...] | None = None,
    model: Any = None,
    features: Any = None,
    kind: str = "auto",
    classes: Any = None,
    weights: Any = None,
    allow_missing: bool = False,
    date_order: str | None = None,
) -> Backtest:
    """Hides each window's labels, and compares our estimate of its accuracy, and those of the usual
    methods, with the truth.

    Parameters
    ----------
    y
        The true class of each row.
    times, every, rows, segments, date_order
        The windows, as for `monitor`.
    reference
        Without one, the first window is that.
    views, model, features, kind, classes, weights, allow_missing
        As for `estimate_risk`.

    Returns
    -------
    Backtest
        Each method's error in each window.

    Examples
    --------
    >>> ur.backtest(views, y, rows=1000).mean_errors["unrisk"] < 0.01
    True
    """
    if y is None:
        raise InputError("a backtest needs y, the true class of each row")
    by_row = {"model": model, "weights": weights, "allow_missing": allow_missing}
    scores = read_like(reference, views, kind, classes, features=features, **by_row)
    codes = scores.labels(y)
    split, by = read_split(scores, times, every, rows, segments, date_order)
    return run_backtest(scores, codes, split, by, reference)


def run_backtest(scores: Scores, y: Array, split: Split, by: By, reference: Any) -> Backtest:
    every_row = replace(scores.without_features().checked_rows(), y=y)
    groups: dict[Any, list[Array]] = {}
    for key, index in split.groups(len(y), 0, by) if len(y) else ():
        groups.setdefault(key, []).append(np.arange(len(y))[index])
    keys = [key for key in split.in_order(list(groups)) if key in groups] if groups else []
    windows = [(key, np.concatenate(groups[key])) for key in keys]
    windows = [(key, index) for key, index in windows if every_row.mass[index].any()]
    if len(windows) < (1 if reference is not None else 2):
        raise InputError("a backtest needs a window to test, after the reference or first window")
    known = fit_reference(reference, scores.schema, scores.allow_missing)
    if known is None:
        first = windows.pop(0)[1]
        first = first[kept_rows(scores.schema, len(first))]
        known = ReferenceFit(replace(scores.take(first), y=y[first]))

    trials = []
    for key, index in windows:
        summary = summarise(scores.subset(index), SAMPLE_SIZE, generator(0))
        report = report_on(summary, Request(reference=known))._without_rows()
        estimates = {OURS: report.accuracy.value, "no change": known.accuracy.value}
        (now, _), before = map(_as_peers_take, (summary.sample, known.rows))
        given = now, *before
        estimates |= {name: peer(*given) for name, peer in PEERS.items()}
        true = true_accuracy(every_row.take(index))
        errors = {name: value - true for name, value in estimates.items()}
        segment = split.segment(key) if split.ordered else None
        title = split.title(key, len(index)) + ("" if segment is None else f", {segment}")
        trials.append(Trial(title, true, errors, report))
    means = {x: float(np.mean([abs(t.errors[x]) for t in trials])) for x in trials[0].errors}
    return Backtest(tuple(trials), means)


def _as_peers_take(rows: Rows) -> tuple[Array, Any]:
    """The model's scores and any labels. The peers take no weights, so rows are drawn by them."""
    rows = rows.take(rows.typical(len(rows)))
    return rows.total().values().T, rows.y
