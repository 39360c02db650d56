"""A year of one model's simulated logs, with two outages, as a monitor sees it."""

from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.errors import import_extra
from .._jobs.monitor import monitor
from .._jobs.reference import Reference
from .._report.render import bullets, text_table
from .._report.timeline import Timeline

ROWS, LABELLED_MONTHS, LIMIT = 3000, 8, "accuracy < 0.75"
INTRODUCTION = f"""\
Boosted trees predict who will repay a loan, in a simulation. In April, ages arrive in decades. In
July, older people apply more. From November, a bad join gives each applicant another's income. The
monitor sees scores and inputs, a validation set, and a tenth of the labels of the first
{LABELLED_MONTHS} months. It alerts on {LIMIT}."""


def _applicants(
    n: int, rng: np.random.Generator, older: float = 0
) -> tuple[dict[str, Array], Array]:
    age = np.round(18 + 60 * rng.random(n) ** (1 - older))
    income = np.round(rng.lognormal(9.8 + age / 90, 0.5))
    table = {
        "age": age,
        "income": income,
        "years_employed": np.round((age - 18) * rng.beta(4, 3, n)),
    }
    table |= {
        "rent": np.round(income / 40 * rng.lognormal(0, 0.25, n)),
        "debt": np.round(rng.gamma(2, 3000, n)),
    }
    odds = (age - 48) / 11 + 3 * (np.log(income) - 10.3) - (table["debt"] - 6000) / 6000
    return table, (odds + rng.logistic(size=n) > 0).astype(int)


def run_story() -> tuple[Timeline, list[float]]:
    """The timeline, and each month's true accuracy."""
    rng, ensemble = np.random.default_rng(0), import_extra("sklearn.ensemble", "sklearn")
    (train, y), (valid, labels) = _applicants(10_000, rng), _applicants(10_000, rng)
    trees = ensemble.HistGradientBoostingClassifier(max_depth=3, random_state=0)
    trees.fit(np.column_stack(list(train.values())), y)

    def scores(table: dict[str, Array]) -> Array:
        return trees.predict_proba(np.column_stack(list(table.values())))[:, 1]

    months, truths = zip(*(_applicants(ROWS, rng, 0.4 * (month == 6)) for month in range(12)))
    months[3]["age"] /= 10
    for month in months[10:]:
        rng.shuffle(month["income"])
    logs, y = (
        {name: np.concatenate([x[name] for x in months]) for name in valid},
        np.concatenate(truths),
    )
    late = np.arange(0, LABELLED_MONTHS * ROWS, 10)
    timeline = monitor(
        model=scores(logs),
        features=logs,
        reference=Reference(y=labels, model=scores(valid), features=valid),
        times=np.arange("2025-01", "2026-01", dtype="M8[M]").repeat(ROWS),
        every="1mo",
        alerts=[LIMIT],
        labels=(late, y[late]),
    )
    return timeline, ((scores(logs) > 0.5) == y).reshape(12, -1).mean(1).tolist()


def story_text(timeline: Timeline, truths: list[float]) -> str:
    table: list[list[Any]] = [["month", "true accuracy", "estimate", "state", "cause"]]
    for window, true in zip(timeline.windows, truths):
        table.append(
            [
                window.label,
                f"{true:.3f}",
                window.report and window.report.accuracy,
                window.state,
                window.cause,
            ]
        )
    told = bullets(timeline._lines())
    return f"{INTRODUCTION}\n\n{text_table(table)}\n\n{timeline.status}\n{told}"
