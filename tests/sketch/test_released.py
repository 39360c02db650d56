"""What the first release stored still opens. scripts/record_release.py wrote these files."""

import dataclasses
import json
import os
import pickle
import shutil
from pathlib import Path

import pytest
from stored import CHECKPOINTED, write_log
from synthetic import problem, shifted_features

import unrisk_fast as ur
from unrisk_fast._check.roles import Spec
from unrisk_fast._cli.main import main

DATA = Path(__file__).parents[1] / "data"


def unpickled(name):
    pytest.importorskip("numpy._core", reason="NumPy 1.26.0 cannot read the pickles of NumPy 2")
    return pickle.loads((DATA / f"version1.{name}.pickle").read_bytes())


def test_a_pickled_sketch():
    assert unpickled("sketch").to_bytes() == ur.RiskSketch.load(DATA / "version1.sketch").to_bytes()


def test_a_pickled_reference_that_had_been_used(tmp_path):
    reference, views = unpickled("reference"), problem(3, 1000, rho=0.4)[0]
    views[0][:, 0] += 3
    expected = ur.estimate_risk(views, reference=ur.Reference.load(DATA / "version1.reference"))
    found = ur.estimate_risk(views, reference=reference)
    assert found.accuracy.value == pytest.approx(expected.accuracy.value, abs=1e-4)
    reference.save(tmp_path / "again")
    ur.Reference.load(DATA / "version1.reference").save(tmp_path / "stored")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "stored").read_bytes()


def test_a_pickled_adaptation_still_predicts_and_shows_its_reports():
    adaptation, (features, y, _) = unpickled("adaptation"), shifted_features(300)
    assert (adaptation.predict(features) == y).mean() > 0.8
    assert adaptation.before.to_dict()["n_rows"] == 300 and "Verdict" in repr(adaptation.after)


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
    found = json.loads(capsys.readouterr().out)
    assert (found["n_rows"], found["method"]) == (4000, "prediction-powered")
    assert found["accuracy"] == pytest.approx(expected["accuracy"], abs=1e-6)


def test_a_new_flag_does_not_refuse_an_old_checkpoint(tmp_path, monkeypatch, capsys):
    pytest.importorskip("pyarrow")
    newer = dataclasses.make_dataclass("Spec", [("new", int, 0)], bases=(Spec,), frozen=True)
    for user in "_cli.reading", "_jobs.scan":
        monkeypatch.setattr(f"unrisk_fast.{user}.Spec", newer)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.path.realpath", lambda path, **_: os.path.relpath(path))
    write_log(0)
    shutil.copy(DATA / "version1.checkpoint", "saved")
    assert main(f"{CHECKPOINTED} --checkpoint saved".split()) == 0
    assert json.loads(capsys.readouterr().out)["n_rows"] == 2000
