"""A scoring service that watches its own accuracy: ``uvicorn examples.service:app``.

Each worker process has its own sketch, so run one worker, or merge their ``snapshot()``s.
"""

import math
import warnings

from fastapi import FastAPI, HTTPException, Response
from prometheus_client import CONTENT_TYPE_LATEST, Gauge, generate_latest

import unrisk_fast as ur

app = FastAPI()
last_hour = ur.SlidingSketch(3, seconds=3600, kind="logits", sample_size=10_000)
accuracy = Gauge("estimated_accuracy", "Over the last hour; NaN while it is unreliable")
rows = Gauge("scored_rows", "Over the last hour")
warnings.simplefilter("ignore", ur.ReliabilityWarning)  # the gauge acts on the verdict


@app.post("/predict")
def predict(logits: dict[str, list[float]]) -> int:
    """A real service would compute each view's logits here."""
    try:
        last_hour.update({view: [scores] for view, scores in logits.items()})
    except ur.InputError as error:
        raise HTTPException(422, str(error)) from None
    total = [sum(column) for column in zip(*logits.values())]
    return total.index(max(total))


@app.get("/metrics")
def metrics() -> Response:
    snapshot = last_hour.snapshot()
    report = snapshot.estimate() if snapshot.n_rows else None
    rows.set(snapshot.n_rows)
    accuracy.set(report.accuracy.value if report and report.verdict != "unreliable" else math.nan)
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)
