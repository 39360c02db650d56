"""A backtest: the monitor's loop with the labels hidden, and each method's error against them."""

from collections import defaultdict
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import numpy as np

from .. import baselines
from .._check.batches import By
from .._check.features import with_features
from .._check.scores import Scores
from .._core.arrays import Array, row_chunks
from .._core.errors import InputError
from .._data.metric import Metric
from .._data.rows import Labels, Rows, widened
from .._fit.reference.fitted import ReferenceFit
from .._judge.choose import Request
from .._report.alerts import Rules, shown
from .._report.metrics import OrNone
from .._report.render import Table, as_frame, html_table, jsonable, text_table
from .._report.report import Report
from .._shift.history import History
from .._targets.values.direct_loss import DirectLoss
from ..kernels._lazy import Lazy, mean, sweep
from .loop import Judge, WindowRows, judge_in_order
from .split import Key, Split, in_order
from .windows import Windows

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
    accuracy: float | OrNone
    """The true one. A regression has ``mae`` in its place."""
    errors: dict[str, float]
    """Each method's estimate of that figure, less the true one."""
    report: Report
    mae: float | OrNone = None

    @property
    def _absent(self) -> tuple[str]:
        return ("accuracy" if self.accuracy is None else "mae",)

    @property
    def _truth(self) -> float:
        return self.mae if self.accuracy is None else self.accuracy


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
        name = self._metric.name
        return as_frame([{"window": x.label, name: x._truth, **x.errors} for x in self.trials])

    @property
    def _metric(self) -> Metric:
        return self.trials[0].report._target.headline

    def _table(self) -> Table:
        table = [["window", f"true {self._metric.title}", *self.mean_errors, "verdict"]]
        for trial in self.trials:
            errors = ("+" * (error >= 0) + shown(error) for error in trial.errors.values())
            table.append([trial.label, shown(trial._truth), *errors, trial.report.verdict])
        means = (f" {shown(error)}" for error in self.mean_errors.values())
        return [*table, ["mean absolute error", "", *means, ""]]

    def __repr__(self) -> str:
        return text_table(self._table())

    def _repr_html_(self) -> str:
        return html_table(self._table())


class LabelledWindows(Windows):
    """Windows in which every row has a label. They count the true figure on all their rows."""

    def __init__(self, split: Split, sample_size: int) -> None:
        super().__init__(split, sample_size)
        self.mass: dict[Key, float] = defaultdict(float)
        self._sums: dict[Key, float] = defaultdict(float)

    def add(self, scores: Scores, by: By, labels: Labels | None, origin: str = "") -> None:
        if not len(scores):
            return
        assert labels is not None
        mass = np.ones(len(scores)) if scores.weights is None else scores.weights.astype(float)
        terms = mass * _true_terms(scores.without_features(), labels.y)
        for key, rows in self.split.cut(len(scores), self.n_rows, by):
            self.mass[key] += float(mass[rows].sum())
            self._sums[key] += float(terms[rows].sum())
        super().add(scores, by, labels, origin)

    def truth(self, key: Key) -> float:
        return self._sums[key] / self.mass[key]


def _headline_terms(labelled: Rows) -> Lazy:
    """Returns whether each row's prediction is right, or its absolute error."""
    target = labelled.schema.target
    return target.observed(labelled).terms(target.headline_quantity)


def _true_terms(scores: Scores, y: Array) -> Array:
    terms = np.empty(len(scores))
    for chunk in row_chunks(len(scores), scores.n_cells // len(scores)):
        terms[chunk] = _headline_terms(replace(scores.take(chunk), y=widened(y[chunk]))).values()
    return terms


def run_backtest(
    windows: LabelledWindows, reference: ReferenceFit | None, shows_progress: bool
) -> Backtest:
    """Without a ``reference``, the first window is that."""
    tested = [key for key in in_order(windows.counts) if windows.mass[key]]
    if len(tested) < (1 if reference else 2):
        raise InputError("a backtest needs a window to test, after the reference or first window")
    if reference is None:
        first = windows.labels(tested.pop(0))
        assert first is not None
        reference = ReferenceFit(first)
    request = Request(reference=reference)
    judge = Judge(request, Rules(), request.level)

    def step(history: History, rows: WindowRows) -> tuple[Trial | None, History]:
        if rows.key not in tested:
            return None, history
        window, history = judge.step(history, rows.without_labels())
        return _trial(windows, rows, window.report, reference), history

    outcomes = judge_in_order(windows, windows.counts, step, shows_progress)
    trials = tuple(trial for key in tested if (trial := outcomes[key]))
    mean_errors = {
        method: float(np.mean([abs(trial.errors[method]) for trial in trials]))
        for method in trials[0].errors
    }
    return Backtest(trials, mean_errors)


def _trial(
    windows: LabelledWindows, rows: WindowRows, report: Report | None, reference: ReferenceFit
) -> Trial | None:
    if not report:
        return None
    estimates = {
        OURS: report._figure(report._target.headline).value,
        "no change": float(sweep(mean(_headline_terms(reference.rows)))[0][0]),
    }
    by_peers = _by_class_peers if report.classes else _by_value_peers
    estimates |= by_peers(_unweighted(rows.summary.sample), _unweighted(reference.rows))

    truth = windows.truth(rows.key)
    errors = {method: estimate - truth for method, estimate in estimates.items()}
    title = windows.split.title(rows.key, rows.n_rows)
    if (segment := windows.split.subtitle(rows.key)) is not None:
        title += f", {segment}"
    if report.classes:
        return Trial(title, truth, errors, report)
    return Trial(title, None, errors, report, mae=truth)


def _unweighted(rows: Rows) -> Rows:
    """The peers take no weights, so rows are repeated in proportion to theirs."""
    return rows.typical_rows(len(rows))


def _by_class_peers(rows: Rows, reference: Rows) -> dict[str, float]:
    scores, usual = (each.total().values().T for each in (rows, reference))
    return {method: peer(scores, usual, reference.labels) for method, peer in PEERS.items()}


def _by_value_peers(rows: Rows, reference: Rows) -> dict[str, float]:
    if not find_spec("sklearn"):
        return {}
    rows = with_features(rows, reference.schema.features, "the reference")
    return {"DLE": reference.derived(DirectLoss, lambda: DirectLoss(reference))(rows)}
