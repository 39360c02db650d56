"""A backtest: the monitor's loop with the labels hidden, and each method's error against them."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import baselines
from .._check.batches import By
from .._check.scores import Scores
from .._core.arrays import Array, row_chunks
from .._core.errors import InputError
from .._data.rows import Labels, Rows
from .._fit.reference.fitted import ReferenceFit
from .._judge.choose import Request
from .._report.alerts import Rules
from .._report.render import Table, as_frame, html_table, jsonable, text_table
from .._report.report import Report
from .._shift.history import History
from .._targets.classes.scores import credit
from .loop import Judge, WindowRows, judge_in_order
from .split import Split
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
        return as_frame(
            [
                {"window": trial.label, "accuracy": trial.accuracy, **trial.errors}
                for trial in self.trials
            ]
        )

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


class LabelledWindows(Windows):
    """Windows in which every row has a label. They count the true accuracy on all their rows."""

    def __init__(self, split: Split, sample_size: int) -> None:
        super().__init__(split, sample_size)
        self.mass: dict[Hashable, float] = defaultdict(float)
        self._mass_right: dict[Hashable, float] = defaultdict(float)

    def add(self, scores: Scores, by: By, labels: Labels | None) -> None:
        if not len(scores):
            return
        assert labels is not None
        mass = np.ones(len(scores)) if scores.weights is None else scores.weights.astype(float)
        mass_right = mass * _credits(scores.without_features(), labels.y)
        for key, rows in self.split.cut(len(scores), self.n_rows, by):
            self.mass[key] += float(mass[rows].sum())
            self._mass_right[key] += float(mass_right[rows].sum())
        super().add(scores, by, labels)

    def true_accuracy(self, key: Hashable) -> float:
        return self._mass_right[key] / self.mass[key]


def _credits(scores: Scores, y: Array) -> Array:
    """Returns 1 for each row that the model has right, 0 for the others, and a share for a tie."""
    credits = np.empty(len(scores))
    for chunk in row_chunks(len(scores), scores.n_cells // len(scores)):
        by_class = credit(scores.take(chunk)).values()
        credits[chunk] = np.take_along_axis(by_class, y[None, chunk], 0)[0]
    return credits


def run_backtest(
    windows: LabelledWindows, reference: ReferenceFit | None, shows_progress: bool
) -> Backtest:
    """Without a ``reference``, the first window is that."""
    tested = [key for key in windows.split.in_order(windows.counts) if windows.mass[key]]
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

    outcomes = judge_in_order(windows, step, shows_progress)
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
    estimates = {OURS: report.accuracy.value, "no change": reference.accuracy.value}
    scores, _ = _for_peers(rows.summary.sample)
    reference_scores, reference_y = _for_peers(reference.rows)
    for method, peer in PEERS.items():
        estimates[method] = peer(scores, reference_scores, reference_y)

    truth = windows.true_accuracy(rows.key)
    errors = {method: estimate - truth for method, estimate in estimates.items()}
    title = windows.split.title(rows.key, rows.n_rows)
    if (segment := windows.split.subtitle(rows.key)) is not None:
        title += f", {segment}"
    return Trial(title, truth, errors, report)


def _for_peers(rows: Rows) -> tuple[Array, Any]:
    """Returns the model's scores and any labels. The peers take no weights, so rows are repeated
    in proportion to theirs."""
    rows = rows.take(rows.typical(len(rows)))
    return rows.total().values().T, rows.y
