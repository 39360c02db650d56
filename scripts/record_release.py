"""Writes what a release stores into tests/data.

Run it from the project's root under that release's Python, with the release's format version as
its argument. Never run it again for the same release, because the files are its record.
"""

import contextlib
import io
import json
import os
import pickle
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

sys.path.append("tests")

import stored
from synthetic import problem, shifted_features

import unrisk_fast as ur
from unrisk_fast._cli.main import main

DATA = Path("tests/data").resolve()


def record_checkpoint(command, name):
    """Runs the command in the current folder, keeps its checkpoint, and returns its JSON."""
    # A checkpoint names its files by their real paths, which a test must be able to make.
    os.path.realpath = lambda path, **_: os.path.relpath(path)
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert main(f"{command} --checkpoint saved".split()) == 0
    shutil.copy("saved", DATA / name)
    return json.loads(output.getvalue())


def record_version_1():
    sketch = ur.RiskSketch.load(DATA / "version1.sketch")
    reference = ur.Reference.load(DATA / "version1.reference")
    moved = [view + shift for view, shift in zip(problem(3, 300, rho=0.4)[0], ([3, 0, 0], 0, 0))]
    ur.estimate_risk(moved, reference=reference)  # A reference that was used holds its fits too.
    features, _, theta = shifted_features(300)
    things = {"sketch": sketch, "reference": reference, "adaptation": ur.adapt(features, theta)}
    for name, thing in things.items():
        (DATA / f"version1.{name}.pickle").write_bytes(pickle.dumps(thing))
    stored.write_log(0)
    record_checkpoint(stored.CHECKPOINTED, "version1.checkpoint")


def record_version_2():
    labelled = stored.orders(0)
    broken = stored.orders(2, is_broken=True)
    reference = ur.Reference(y=labelled.y, **stored.given(labelled))
    sketch = ur.RiskSketch(2)
    sketch.update(**stored.given(broken))
    plan = ur.plan_labels(150, reference=reference, **stored.given(broken))
    for name, thing in {"reference": reference, "sketch": sketch, "plan": plan}.items():
        thing.save(DATA / f"version2.{name}")
        (DATA / f"version2.{name}.pickle").write_bytes(pickle.dumps(thing))

    views, _, weights = stored.weighted_views()
    weighted = ur.RiskSketch(3, sample_size=600)
    weighted.update(views, weights=weights)
    weighted.save(DATA / "version2.weighted.sketch")

    reference.save("model.ref")
    stored.write_orders(1)
    timeline = record_checkpoint(stored.MONITORED, "version2.checkpoint")

    reports = {
        "reference": ur.estimate_risk(reference=reference, **stored.given(stored.orders(1))),
        "sketch": sketch.estimate(reference),
        "plan": plan.estimate(broken.y.values[plan.rows]),
        "weighted": weighted.estimate(),
    }
    as_dicts = {name: report.to_dict() for name, report in reports.items()}
    as_dicts["checkpoint"] = timeline["windows"][0]["report"]
    figures = {
        name: {key: report[key] for key in ("n_rows", "method", "accuracy", "risk")}
        for name, report in as_dicts.items()
    }
    (DATA / "version2.json").write_text(json.dumps(figures, indent=1) + "\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    record = {"1": record_version_1, "2": record_version_2}[sys.argv[1]]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        record()
