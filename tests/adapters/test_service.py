import json
import runpy
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import pytest
import uvicorn
from prometheus_client.parser import text_string_to_metric_families
from synthetic import accuracy, problem


@pytest.fixture
def ask():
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
            found = response.status, response.read().decode()
        connection.close()
        return found

    yield request
    server.should_exit = True
    thread.join()


def test_concurrent_clients_lose_no_row(ask):
    views, y = problem(3, 1200)

    def client(i):
        scrape = ask("/metrics")[0] if i % 300 == 0 else 200
        return scrape, *ask(
            "/predict", {name: view[i].tolist() for name, view in zip("abc", views)}
        )

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(client, range(1200))) == [
            (200, 200, str(c)) for c in sum(views).argmax(1)
        ]
    assert ask("/predict", {"a": [1, 2, 3]})[0] == 422
    gauges = {
        each.name: each.samples[0].value
        for each in text_string_to_metric_families(ask("/metrics")[1])
        if each.samples
    }
    assert gauges["scored_rows"] == 1200
    assert gauges["estimated_accuracy"] == pytest.approx(accuracy(sum(views), y), abs=0.03)
