"""Eight weeks of a regression's simulated logs, with two outages, and what a repair wins back."""

from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.errors import import_extra
from .._jobs.monitor import monitor
from .._jobs.reference import Reference
from .._report.render import bullets, text_table
from .._report.timeline import Timeline

COLUMNS = "distance", "stops", "items", "traffic", "courier_speed"
N_WEEKS = 8
ROWS_A_WEEK = 1000
TRAINING_ROWS = 4000  # The validation set has as many.
KILOMETRES_A_MILE = 1.609
LIMIT = "mae > 5"
INTRODUCTION = f"""\
Boosted trees predict a delivery's minutes, in a simulation. In the third week, distances arrive in
miles. From the seventh, the traffic feed reads 0. The monitor sees predictions, inputs and a
validation set, and no true time. It alerts on {LIMIT}."""


class Week(NamedTuple):
    """The errors that only the hidden true times show."""

    mae: float
    repaired_mae: float


def _deliveries(n: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Returns the deliveries' columns, and the minutes that each took."""
    distance = rng.lognormal(2, 0.45, n)
    stops = np.round(distance * rng.lognormal(0, 0.2, n))
    items = rng.poisson(3, n) + 1
    traffic = 1 + rng.beta(2, 3, n)
    courier_speed = 30 / traffic * rng.lognormal(0, 0.07, n)
    minutes = (4 + items + 2.5 * distance * traffic) * rng.lognormal(0, 0.12, n)
    return np.column_stack([distance, stops, items, traffic, courier_speed]), minutes


def _named(x: Array) -> dict[str, Array]:
    return dict(zip(COLUMNS, x.T))


def monitor_deliveries() -> tuple[Timeline, list[Week]]:
    ensemble = import_extra("sklearn.ensemble", "sklearn")
    rng = np.random.default_rng(0)
    trees = ensemble.HistGradientBoostingRegressor(max_depth=3, random_state=0)
    trees.fit(*_deliveries(TRAINING_ROWS, rng))
    valid, valid_minutes = _deliveries(TRAINING_ROWS, rng)

    logs, minutes = _deliveries(N_WEEKS * ROWS_A_WEEK, rng)
    week = np.arange(N_WEEKS).repeat(ROWS_A_WEEK)
    logs[week == 2, COLUMNS.index("distance")] /= KILOMETRES_A_MILE
    logs[week >= 6, COLUMNS.index("traffic")] = 0
    predicted = trees.predict(logs)

    timeline = monitor(
        model=predicted,
        features=_named(logs),
        reference=Reference(y=valid_minutes, model=trees.predict(valid), features=_named(valid)),
        times=np.datetime64("2025-03-03") + 7 * week,
        every="1w",
        alerts=[LIMIT],
    )
    truths = []
    for number, window in enumerate(timeline.windows):
        assert window.report, "every week has rows"
        rows = week == number
        repaired = window.report.predict(model=predicted[rows], features=_named(logs[rows]))
        errors = np.abs([predicted[rows] - minutes[rows], repaired - minutes[rows]])
        truths.append(Week(*errors.mean(1).tolist()))
    return timeline, truths


def deliveries_text(timeline: Timeline, truths: list[Week]) -> str:
    table: list[list[Any]] = [["week", "true MAE", "estimate", "state", "cause", "MAE, repaired"]]
    for window, truth in zip(timeline.windows, truths):
        estimate = window.report.mae if window.report else ""
        repaired = f"{truth.repaired_mae:.3f}" if window.alerts else ""
        row = [window.label, f"{truth.mae:.3f}", estimate, window.state, window.cause, repaired]
        table.append(row)
    remarks = bullets(timeline._lines())
    return f"{INTRODUCTION}\n\n{text_table(table)}\n\n{timeline.status}\n{remarks}"
