"""Writes what a release stores into tests/data. Run it under that release's Python,
from the project's root, and never again for the same release: the files are its record."""

import os
import pickle
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

sys.path.append("tests")

from stored import CHECKPOINTED, write_log
from synthetic import problem, shifted_features

import unrisk_fast as ur
from unrisk_fast._cli.main import main

DATA = Path("tests/data").resolve()


def record_pickles():
    sketch = ur.RiskSketch.load(DATA / "version1.sketch")
    reference = ur.Reference.load(DATA / "version1.reference")
    moved = [view + shift for view, shift in zip(problem(3, 300, rho=0.4)[0], ([3, 0, 0], 0, 0))]
    ur.estimate_risk(moved, reference=reference)  # a reference that was used holds its fits too
    features, _, theta = shifted_features(300)
    things = {"sketch": sketch, "reference": reference, "adaptation": ur.adapt(features, theta)}
    for name, thing in things.items():
        (DATA / f"version1.{name}.pickle").write_bytes(pickle.dumps(thing))


def record_checkpoint():
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_log(0)
        # A checkpoint names its files by their real paths, which a test must be able to make.
        os.path.realpath = lambda path, **_: os.path.relpath(path)
        assert main(f"{CHECKPOINTED} --checkpoint saved".split()) == 0
        shutil.copy("saved", DATA / "version1.checkpoint")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    record_pickles()
    record_checkpoint()
