"""A service that watches its own model: ``REFERENCE=model.ref uvicorn examples.service:app``.

Each worker process has its own sketch, so run one worker, or merge their ``snapshot()``s. Page on
``model_state{model_state="alert"}`` and ``"cannot tell"``.
"""

import math
import os
import warnings

from fastapi import FastAPI, HTTPException, Response
from prometheus_client import CONTENT_TYPE_LATEST, Enum, Gauge, generate_latest
from pydantic import BaseModel

import unrisk_fast as ur

ALERTS = ["accuracy < 0.75"]
STATES = ["too few rows", "fine", "drift", "alert", "cannot tell"]

app = FastAPI()
reference = ur.Reference.load(os.environ["REFERENCE"])
last_hour = ur.SlidingSketch(
    2, seconds=3600, kind="probabilities", classes=reference.classes, sample_size=10_000
)
accuracy = Gauge("estimated_accuracy", "Over the last hour, with its interval", ["end"])
state = Enum("model_state", "Under the service's alerts", states=STATES)
rows = Gauge("scored_rows", "Over the last hour")
# The exported state already acts on the verdict, so a warning would only repeat it.
warnings.simplefilter("ignore", ur.ReliabilityWarning)


class Scored(BaseModel):
    """A real service would take the features, and compute the score."""

    features: dict[str, float | str | None]
    score: float


@app.post("/predict")
def predict(row: Scored) -> bool:
    try:
        features = {name: [row.features[name]] for name in reference.features}
        last_hour.update(model=[row.score], features=features)
    except (KeyError, ur.InputError) as error:
        raise HTTPException(422, repr(error)) from None
    return row.score > 0.5


@app.get("/metrics")
def metrics() -> Response:
    snapshot = last_hour.snapshot()
    report = snapshot.estimate(reference) if snapshot.n_rows else None
    rows.set(snapshot.n_rows)
    state.state(report.state(ALERTS) if report else "too few rows")
    is_usable = report is not None and report.verdict != "unreliable"
    for end in "value", "low", "high":
        accuracy.labels(end).set(getattr(report.accuracy, end) if is_usable else math.nan)
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)
