import asyncio
import json
import runpy
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import pytest
import uvicorn
from deployed import customers, reference, scorer, true_accuracy
from prometheus_client import REGISTRY
from prometheus_client.parser import text_string_to_metric_families


def loaded():
    for collector in list(REGISTRY._collector_to_names):
        REGISTRY.unregister(collector)
    return runpy.run_path(Path(__file__).parents[2] / "examples/service.py")["app"]


@pytest.fixture
def app(tmp_path, monkeypatch):
    reference().save(tmp_path / "model.ref")
    monkeypatch.setenv("REFERENCE", str(tmp_path / "model.ref"))
    return loaded()


@pytest.fixture
def ask(app):
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
    (thread := threading.Thread(target=server.run, args=([listener],))).start()

    def request(path, body=None):
        connection = HTTPConnection(*listener.getsockname(), timeout=60)
        connection.request(
            "POST" if body else "GET",
            path,
            body and json.dumps(body),
            {"content-type": "application/json"},
        )
        with connection.getresponse() as response:
            answer = response.status, response.read().decode()
        connection.close()
        return answer

    yield request
    server.should_exit = True
    thread.join()


def gauges(ask):
    families = text_string_to_metric_families(ask("/metrics")[1])
    return {(x.name, *x.labels.values()): x.value for each in families for x in each.samples}


def test_concurrent_clients_lose_no_row_and_an_outage_is_exported(ask):
    table, y = customers(1200, 1)
    table["age"] /= 10
    rows = table.to_dict("records")
    scores = scorer()(table)[:, 1].tolist()
    assert gauges(ask)["model_state", "too few rows"] == 1

    def client(i):
        scrape = ask("/metrics")[0] if i % 300 == 0 else 200
        return scrape, *ask("/predict", {"features": rows[i], "score": scores[i]})

    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(client, range(1200)))
    assert answers == [(200, 200, json.dumps(x > 0.5)) for x in scores]
    assert ask("/predict", {"features": rows[0], "score": 7}) == (200, "true")
    exported = gauges(ask)
    assert exported["scored_rows",] == 1200 and exported["model_state", "alert"] == 1
    assert exported["unrecorded_rows_total",] == 1
    assert exported["model_shift", "age", "broken columns"] == 1
    low, high = (exported["estimated_accuracy", end] for end in ("low", "high"))
    assert low < true_accuracy(table, y) < high < 0.75


@pytest.mark.parametrize(
    ("spoil", "states"),
    [
        (lambda row, score: (row, score), {"fine"}),
        (lambda row, score: ({"plan": [row["plan"]]}, score), {"alert", "cannot tell"}),
        (lambda row, score: (row, 100 * score), {"cannot tell"}),
    ],
    ids=["sound", "features are missing", "scores are per cent"],
)
def test_no_prediction_fails_and_only_trouble_pages(ask, spoil, states):
    table = customers(400, 1)[0]
    for row, score in map(spoil, table.to_dict("records"), scorer()(table)[:, 1].tolist()):
        assert ask("/predict", {"features": row, "score": score})[0] == 200
    exported = gauges(ask)
    assert sum(exported["model_state", state] for state in states) == 1


def test_a_second_worker_does_not_start(app, monkeypatch):
    async def start_two():
        async with app.router.lifespan_context(app), app.router.lifespan_context(app):
            pass

    with pytest.raises(RuntimeError, match="one worker"):
        asyncio.run(start_two())
    monkeypatch.setenv("WEB_CONCURRENCY", "2")
    with pytest.raises(RuntimeError, match="one worker"):
        loaded()
