"""A service that watches its own model: ``REFERENCE=model.ref uvicorn examples.service:app``.

Page on ``model_state{model_state="alert"}`` and ``"cannot tell"``. The model gives the probability
of the second of two classes, and each of its features is one number or text.
"""

import contextlib
import fcntl
import logging
import math
import os
import warnings
from collections import deque
from typing import Any

from fastapi import FastAPI, Response
from prometheus_client import CONTENT_TYPE_LATEST, Counter, Enum, Gauge, generate_latest
from pydantic import BaseModel

import unrisk_fast as ur

# Limits such as "recall < 0.6" go here. Without any, a fall from the reference's accuracy alerts.
ALERTS: list[str] = []
STATES = ["too few rows", "fine", "drift", "alert", "cannot tell"]
# If more than this share of the latest requests could not be recorded, the rest say too little.
MOST_UNRECORDED = 0.05
ONE_WORKER = (
    "each worker would see only some of the rows, and export a state of its own; run one worker, "
    "and give each replica its own port and its own copy of the reference"
)

if int(os.environ.get("WEB_CONCURRENCY", "1")) > 1:
    raise RuntimeError(ONE_WORKER)
path = os.environ["REFERENCE"]


@contextlib.asynccontextmanager
async def as_only_worker(_: FastAPI):
    """Stops a second worker, however it was asked for."""
    with open(path, "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RuntimeError(ONE_WORKER) from None
        yield


app = FastAPI(lifespan=as_only_worker)
reference = ur.Reference.load(path)
last_hour = ur.SlidingSketch(
    2, seconds=3600, kind="probabilities", classes=reference.classes, sample_size=10_000
)
were_unrecorded: deque[bool] = deque(maxlen=1000)

accuracy = Gauge("estimated_accuracy", "Over the last hour, with its interval", ["end"])
state = Enum("model_state", "Over the last hour", states=STATES)
cause = Gauge("model_shift", "What has changed, and in which column", ["kind", "column"])
rows = Gauge("scored_rows", "Over the last hour")
unrecorded = Counter("unrecorded_rows", "Predictions that the monitor could not take")
# The exported state already acts on the verdict, so a warning would only repeat it.
warnings.simplefilter("ignore", ur.ReliabilityWarning)


class Scored(BaseModel):
    """A real service would take the features, and compute the score."""

    features: dict[str, Any] = {}
    score: float


@app.post("/predict")
def predict(row: Scored) -> bool:
    try:
        # A feature that a request lacks is a gap, which is how its outage shows.
        features = {name: [as_cell(row.features.get(str(name)))] for name in reference.features}
        last_hour.update(model=[row.score], features=features or None)
        were_unrecorded.append(False)
    except Exception:  # Watching the model must never fail a prediction.
        logging.exception("a prediction was not recorded")
        unrecorded.inc()
        were_unrecorded.append(True)
    return row.score >= (reference.threshold or 0.5)


def as_cell(value: Any) -> Any:
    """A list or an object would become several features, which the reference lacks."""
    return type(value).__name__ if isinstance(value, list | dict) else value


@app.get("/metrics")
def metrics() -> Response:
    snapshot = last_hour.snapshot()
    report = snapshot.estimate(reference) if snapshot.n_rows else None
    rows.set(snapshot.n_rows)

    now = report.state(ALERTS) if report else "too few rows"
    latest = were_unrecorded.copy()
    if now != "alert" and sum(latest) > MOST_UNRECORDED * len(latest):
        now = "cannot tell"
    state.state(now)

    is_usable = report is not None and report.verdict != "unreliable"
    for end in "value", "low", "high":
        accuracy.labels(end).set(getattr(report.accuracy, end) if is_usable else math.nan)
    cause.clear()
    if report and report.shift and now != "too few rows":
        for column in report.shift.columns or [""]:
            cause.labels(report.shift.kind, column).set(1)
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)
