"""The flat numbers are the results' own, under names that the real trackers accept."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic import problem

import unrisk_fast as ur
from unrisk_fast._report.numbers import figure_numbers

VIEWS, _ = problem(3, 3000)
CLASSES = ["Très bon (>50%)", "a/../b", "x" * 300]


def timeline(**options):
    return ur.monitor(VIEWS, classes=CLASSES, rows=1000, **options)


def test_the_numbers_are_the_reports():
    report = ur.estimate_risk(VIEWS, classes=["Cat", "hot dog", "fox"])
    numbers = report.to_numbers()
    assert numbers["accuracy_low"] == report.accuracy.low
    assert numbers["recall_hot_dog"] == report.metrics().recall["hot dog"].value
    assert numbers["rows"] == 3000
    assert (numbers["verdict_reliable"], numbers["verdict_unreliable"]) == (1, 0)
    assert "roc_auc" not in numbers


def test_a_timeline_gives_its_state_and_its_latest_window():
    alerting = timeline(alerts=["accuracy < 0.9999"])
    numbers = alerting.to_numbers()
    assert (numbers["state_alert"], numbers["windows_alert"], numbers["windows_fine"]) == (1, 3, 0)
    assert numbers["accuracy"] == alerting.windows[-1].report.accuracy.value
    assert "accuracy" not in timeline(segments=np.arange(3000) % 2).to_numbers()


@given(st.lists(st.text("aA _é", max_size=3) | st.sampled_from(["a low", 1, -1]), unique=True))
def test_no_two_classes_share_a_name(classes):
    figure = {name: ur.Estimate(i, i, i) for i, name in enumerate(classes)}
    numbers = figure_numbers("recall", figure, classes)
    assert sorted(numbers.values()) == sorted(3 * list(range(len(classes))))
    assert all(re.fullmatch(r"[a-z][a-z0-9_]*", name) for name in numbers)


def test_mlflow_stores_every_number(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    mlflow = pytest.importorskip("mlflow")
    client = mlflow.MlflowClient(tracking_uri=(tmp_path / "runs").as_uri())
    run = client.create_run(client.create_experiment("monitor")).info.run_id
    numbers = timeline().to_numbers()
    client.log_batch(run, [mlflow.entities.Metric(*each, 0, 0) for each in numbers.items()])
    assert client.get_run(run).data.metrics == numbers
    with pytest.raises(mlflow.MlflowException):
        client.log_metric(run, f"recall[{CLASSES[0]}]", 1.0)


def test_prometheus_exports_every_number_under_its_own_name():
    prometheus = pytest.importorskip("prometheus_client")
    registry = prometheus.CollectorRegistry()
    numbers = timeline().to_numbers()
    for name, value in numbers.items():
        prometheus.Gauge(name, name, registry=registry).set(value)
    lines = prometheus.generate_latest(registry).decode().splitlines()
    samples = (line.split() for line in lines if not line.startswith("#"))
    assert {name: float(value) for name, value in samples} == numbers
