"""What earlier releases stored still opens. scripts/record_release.py wrote these files."""

import copy
import dataclasses
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from stored import (
    CHECKPOINTED,
    MONITORED,
    given,
    orders,
    true_accuracy,
    weighted_views,
    write_log,
    write_orders,
)
from synthetic import holds

import unrisk_fast as ur
from unrisk_fast._check.roles import Spec
from unrisk_fast._cli.main import main

DATA = Path(__file__).parents[1] / "data"
RELEASED = json.loads((DATA / "version2.json").read_text())


@pytest.fixture
def stored_orders():
    """The reference and the sketch of version 2, and the broken table that the sketch holds."""
    pytest.importorskip("pandas")
    reference = ur.Reference.load(DATA / "version2.reference")
    return reference, ur.RiskSketch.load(DATA / "version2.sketch"), orders(2, is_broken=True)


def assert_as_released(report, name, truth, within=1e-3):
    """``report`` is a dict, as the command line prints it."""
    released = RELEASED[name]
    assert (report["n_rows"], report["method"]) == (released["n_rows"], released["method"])
    for figure in "accuracy", "risk":
        assert report[figure] == pytest.approx(released[figure], abs=within)
    assert holds(ur.Estimate(**report["accuracy"]), truth, half=0.1)


def test_an_old_reference_finds_no_change_in_new_healthy_rows(stored_orders):
    reference, _, _ = stored_orders
    assert repr(reference) == "Reference(800 rows, 5 features, 2 classes)"
    report = ur.estimate_risk(reference=reference, **given(orders(1)))
    assert_as_released(report.to_dict(), "reference", true_accuracy(orders(1)))
    for seed in 1, 3, 4:
        assert ur.estimate_risk(reference=reference, **given(orders(seed))).shift.kind == "none"


def test_an_old_reference_finds_a_fault_in_texts_or_in_long_codes(stored_orders):
    reference, _, broken = stored_orders
    report = ur.estimate_risk(reference=reference, **given(broken))
    assert (report.shift.kind, report.shift.columns) == ("broken columns", ("region",))
    assert holds(report.accuracy, true_accuracy(broken), half=0.06)
    recoded = orders(3).assign(shop=orders(3).shop + 10**6)
    assert ur.estimate_risk(reference=reference, **given(recoded)).shift.columns == ("shop",)


def test_an_old_sketch_works_with_an_old_reference_and_with_a_new_one(stored_orders):
    old, sketch, broken = stored_orders
    new = ur.Reference(y=orders(0).y, **given(orders(0)))
    for reference in old, new:
        report = sketch.estimate(reference)
        assert_as_released(report.to_dict(), "sketch", true_accuracy(broken), within=0.03)
        assert report.shift.columns == ("region",)


def test_an_old_sketch_merges_with_a_new_one_and_takes_new_rows(stored_orders):
    old_reference, old, broken = stored_orders
    later = orders(5, is_broken=True)
    new = ur.RiskSketch(2)
    new.update(**given(later))
    updated = copy.deepcopy(old)
    updated.update(**given(later))
    truth = (true_accuracy(broken) + true_accuracy(later)) / 2
    new_reference = ur.Reference(y=orders(0).y, **given(orders(0)))
    for sketch in old + new, new + old, updated:
        for reference in old_reference, new_reference:
            report = ur.RiskSketch.from_bytes(sketch.to_bytes()).estimate(reference)
            assert (report.n_rows, report.shift.columns) == (1600, ("region",))
            assert holds(report.accuracy, truth, half=0.06)


def test_an_old_plan_estimates_and_extends(stored_orders):
    _, _, broken = stored_orders
    plan = ur.Plan.load(DATA / "version2.plan")
    y = broken.y.to_numpy()
    assert_as_released(
        plan.estimate(y[plan.rows]).to_dict(), "plan", true_accuracy(broken), within=0.01
    )
    longer = plan.extend(100, y[plan.rows])
    assert len(set(longer.rows)) == 250
    assert holds(longer.estimate(y[longer.rows]).accuracy, true_accuracy(broken), half=0.08)


def test_an_old_weighted_sketch_keeps_its_weights():
    views, y, weights = weighted_views()
    sketch = ur.RiskSketch.load(DATA / "version2.weighted.sketch")
    truth = np.average(sum(views).argmax(1) == y, weights=weights)
    assert_as_released(sketch.estimate().to_dict(), "weighted", truth)
    assert sketch._snapshot().moments.count == pytest.approx(weights.sum())
    assert sketch._snapshot().sample.mass.sum() == pytest.approx(weights.sum(), rel=0.1)


def test_an_old_monitors_checkpoint_resumes(stored_orders, unrisk, monkeypatch):
    pytest.importorskip("pyarrow")
    monkeypatch.setattr("os.path.realpath", lambda path, **_: os.path.relpath(path))
    shutil.copy(DATA / "version2.reference", "model.ref")
    shutil.copy(DATA / "version2.checkpoint", "saved")
    healthy = write_orders(1)
    write_orders(2)
    afresh = unrisk(MONITORED, 3)["windows"]
    # Rows that the checkpoint covers are not read again.
    Path("days/1.csv").write_bytes(b"?" * Path("days/1.csv").stat().st_size)
    os.utime("days/1.csv", (1e9, 1e9))
    old_day, new_day = unrisk(f"{MONITORED} --checkpoint saved", 3)["windows"]
    assert_as_released(old_day["report"], "checkpoint", true_accuracy(healthy))
    assert old_day["n_labels"] == 160 and old_day["measured"] == afresh[0]["measured"]
    assert new_day["report"]["shift"]["columns"] == ["region"]
    assert new_day["report"]["accuracy"] == afresh[1]["report"]["accuracy"]


def test_a_checkpoint_resumes(tmp_path, monkeypatch, capsys):
    pytest.importorskip("pyarrow")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.path.realpath", lambda path, **_: os.path.relpath(path))
    write_log(0)
    write_log(1)
    assert main(f"{CHECKPOINTED} --no-second-pass".split()) == 0
    expected = json.loads(capsys.readouterr().out)
    # Rows that the checkpoint covers are not read again.
    Path("logs/0.csv").write_bytes(b"?" * Path("logs/0.csv").stat().st_size)
    os.utime("logs/0.csv", (1e9, 1e9))
    shutil.copy(DATA / "version1.checkpoint", "saved")
    assert main(f"{CHECKPOINTED} --checkpoint saved".split()) == 0
    resumed = json.loads(capsys.readouterr().out)
    assert (resumed["n_rows"], resumed["method"]) == (4000, "prediction-powered")
    assert resumed["accuracy"] == pytest.approx(expected["accuracy"], abs=1e-6)


def test_a_new_flag_does_not_refuse_an_old_checkpoint(tmp_path, monkeypatch, capsys):
    pytest.importorskip("pyarrow")
    newer = dataclasses.make_dataclass("Spec", [("new", int, 0)], bases=(Spec,), frozen=True)
    monkeypatch.setattr("unrisk_fast._jobs.files.inputs.Spec", newer)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.path.realpath", lambda path, **_: os.path.relpath(path))
    write_log(0)
    shutil.copy(DATA / "version1.checkpoint", "saved")
    assert main(f"{CHECKPOINTED} --checkpoint saved".split()) == 0
    assert json.loads(capsys.readouterr().out)["n_rows"] == 2000
