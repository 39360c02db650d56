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
from prometheus_client.parser import text_string_to_metric_families


@pytest.fixture
def ask(tmp_path, monkeypatch):
    reference().save(tmp_path / "model.ref")
    monkeypatch.setenv("REFERENCE", str(tmp_path / "model.ref"))
    app = runpy.run_path(Path(__file__).parents[2] / "examples/service.py")["app"]
    listener, server = (
        socket.create_server(("127.0.0.1", 0)),
        uvicorn.Server(uvicorn.Config(app, log_level="error")),
    )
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
    rows, scores = table.to_dict("records"), scorer()(table)[:, 1].tolist()
    assert gauges(ask)["model_state", "too few rows"] == 1
    assert ask("/predict", {"features": {"age": 3}, "score": 0.5})[0] == 422

    def client(i):
        scrape = ask("/metrics")[0] if i % 300 == 0 else 200
        return scrape, *ask("/predict", {"features": rows[i], "score": scores[i]})

    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(client, range(1200)))
    assert answers == [(200, 200, json.dumps(x > 0.5)) for x in scores]
    assert ask("/predict", {"features": rows[0], "score": 7})[0] == 422
    exported = gauges(ask)
    assert exported["scored_rows",] == 1200 and exported["model_state", "alert"] == 1
    low, high = (exported["estimated_accuracy", end] for end in ("low", "high"))
    assert low < true_accuracy(table, y) < high < 0.75
