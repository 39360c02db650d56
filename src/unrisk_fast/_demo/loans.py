"""A year of one model's simulated logs, with two outages, as a monitor sees it."""

from typing import Any, TypeAlias

import numpy as np

from .._core.arrays import Array
from .._core.errors import import_extra
from .._jobs.monitor import monitor
from .._jobs.reference import Reference
from .._report.render import bullets, text_table
from .._report.timeline import Timeline

ROWS_A_MONTH = 3000
TRAINING_ROWS = 10_000  # The validation set has as many.
APRIL = 3
JULY = 6
NOVEMBER = 10
LABELLED_MONTHS = 8
LIMIT = "accuracy < 0.75"
INTRODUCTION = f"""\
Boosted trees predict who will repay a loan, in a simulation. In April, ages arrive in decades. In
July, older people apply more. From November, a bad join gives each applicant another's income. The
monitor sees scores and inputs, a validation set, and a tenth of the labels of the first
{LABELLED_MONTHS} months. It alerts on {LIMIT}."""

Columns: TypeAlias = dict[str, Array]


def _applicants(n: int, rng: np.random.Generator, older: float = 0) -> tuple[Columns, Array]:
    """Returns the applicants' columns, and whether each repays."""
    age = np.round(18 + 60 * rng.random(n) ** (1 - older))
    income = np.round(rng.lognormal(9.8 + age / 90, 0.5))
    table = {
        "age": age,
        "income": income,
        "years_employed": np.round((age - 18) * rng.beta(4, 3, n)),
        "rent": np.round(income / 40 * rng.lognormal(0, 0.25, n)),
        "debt": np.round(rng.gamma(2, 3000, n)),
    }
    log_odds = (age - 48) / 11 + 3 * (np.log(income) - 10.3) - (table["debt"] - 6000) / 6000
    return table, (log_odds + rng.logistic(size=n) > 0).astype(int)


def _year_of_logs(rng: np.random.Generator) -> tuple[Columns, Array]:
    months = []
    outcomes = []
    for month in range(12):
        table, y = _applicants(ROWS_A_MONTH, rng, older=0.4 if month == JULY else 0)
        months.append(table)
        outcomes.append(y)
    months[APRIL]["age"] /= 10
    for table in months[NOVEMBER:]:
        rng.shuffle(table["income"])
    logs = {name: np.concatenate([table[name] for table in months]) for name in months[0]}
    return logs, np.concatenate(outcomes)


def _as_matrix(table: Columns) -> Array:
    return np.column_stack(list(table.values()))


def monitor_loans() -> tuple[Timeline, list[float]]:
    """Returns the timeline, and each month's true accuracy."""
    ensemble = import_extra("sklearn.ensemble", "sklearn")
    rng = np.random.default_rng(0)
    train, train_y = _applicants(TRAINING_ROWS, rng)
    valid, valid_y = _applicants(TRAINING_ROWS, rng)
    logs, y = _year_of_logs(rng)

    trees = ensemble.HistGradientBoostingClassifier(max_depth=3, random_state=0)
    trees.fit(_as_matrix(train), train_y)
    valid_scores = trees.predict_proba(_as_matrix(valid))[:, 1]
    scores = trees.predict_proba(_as_matrix(logs))[:, 1]

    labelled = np.arange(0, LABELLED_MONTHS * ROWS_A_MONTH, 10)
    timeline = monitor(
        model=scores,
        features=logs,
        reference=Reference(y=valid_y, model=valid_scores, features=valid),
        times=np.arange("2025-01", "2026-01", dtype="M8[M]").repeat(ROWS_A_MONTH),
        every="1mo",
        alerts=[LIMIT],
        labels=(labelled, y[labelled]),
    )
    is_right = (scores > 0.5) == y
    return timeline, is_right.reshape(12, -1).mean(1).tolist()


def loans_text(timeline: Timeline, truths: list[float]) -> str:
    table: list[list[Any]] = [["month", "true accuracy", "estimate", "state", "cause"]]
    for window, truth in zip(timeline.windows, truths):
        estimate = window.report.accuracy if window.report else ""
        table.append([window.label, f"{truth:.3f}", estimate, window.state, window.cause])
    remarks = bullets(timeline._lines())
    return f"{INTRODUCTION}\n\n{text_table(table)}\n\n{timeline.status}\n{remarks}"
