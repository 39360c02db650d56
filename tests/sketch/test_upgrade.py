"""Old pickles are converted without running them, and new ones name only public classes."""

import copy
import enum
import os
import pickle
import pickletools
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic import problem

import unrisk_fast as ur
from unrisk_fast._data import storage
from unrisk_fast._jobs.upgrade import upgrade_file

DATA = Path(__file__).parents[1] / "data"
PICKLED = {
    "version1.sketch": ur.RiskSketch,
    "version1.reference": ur.Reference,
    "version2.sketch": ur.RiskSketch,
    "version2.reference": ur.Reference,
    "version2.plan": ur.Plan,
}


class Calling:
    """Pickles as one call."""

    def __init__(self, function, *args):
        self.call = function, args

    def __reduce__(self):
        return self.call


class Animal(enum.StrEnum):
    CAT = "cat"
    DOG = "dog"


def saved(thing, folder):
    thing.save(folder / "saved")
    return (folder / "saved").read_bytes()


def upgraded(data, folder):
    (folder / "old").write_bytes(data)
    return upgrade_file(folder / "old", folder / "new")


def modules_named(thing):
    """Protocol 3 spells out each global in one opcode."""
    opcodes = pickletools.genops(pickle.dumps(thing, 3))
    return {argument.split()[0] for opcode, argument, _ in opcodes if opcode.name == "GLOBAL"}


@pytest.mark.parametrize("suffix", ["", ".pickle"])
@pytest.mark.parametrize("name", PICKLED)
def test_an_old_file_or_pickle_becomes_the_same_current_file(name, suffix, tmp_path):
    thing = upgrade_file(DATA / f"{name}{suffix}", tmp_path / "new")
    written = (tmp_path / "new").read_bytes()
    assert type(thing) is PICKLED[name] and written[8] == storage.VERSION
    assert written == saved(PICKLED[name].load(DATA / name), tmp_path)


@pytest.mark.parametrize("name", [*PICKLED, "version1.adaptation"])
def test_pickle_itself_fails_on_an_old_pickle_and_makes_nothing(name):
    with pytest.raises((ImportError, AttributeError)):
        pickle.loads((DATA / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 1, 0), (1, 0, 2)])
def test_every_protocol_and_layout_of_arrays_is_read(protocol, axes, tmp_path, monkeypatch):
    reference = ur.Reference.load(DATA / "version1.reference")
    meta, arrays = reference._to_stored()
    scores = arrays["scores"].transpose(axes).copy().transpose(np.argsort(axes))
    old_state = meta | {"unknown": np.float64(1)}, arrays | {"scores": scores}
    current = pickle.dumps(reference, protocol)
    monkeypatch.setattr(ur.Reference, "__getstate__", lambda self: old_state)
    for data in pickle.dumps(reference, protocol), current:
        assert saved(upgraded(data, tmp_path), tmp_path) == saved(reference, tmp_path)


def test_the_names_of_numpy_1_are_read(tmp_path, monkeypatch):
    reference = ur.Reference.load(DATA / "version1.reference")
    monkeypatch.setattr(ur.Reference, "__getstate__", ur.Reference._to_stored)
    data = pickle.dumps(reference, 3).replace(b"numpy._core", b"numpy.core")
    assert saved(upgraded(data, tmp_path), tmp_path) == saved(reference, tmp_path)


def test_a_pickle_that_names_a_foreign_function_is_refused_without_running(tmp_path):
    mark = tmp_path / "ran"
    for call in Calling(os.system, f"touch {mark}"), Calling(np.save, str(mark), 1):
        with pytest.raises(ur.InputError, match=r"old: refused.*names \w+\.(system|save)"):
            upgraded(pickle.dumps([ur.RiskSketch(2), call]), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("attribute", ["__init__", "__subclasses__", "load"])
def test_a_pickle_that_reaches_for_another_attribute_is_refused(attribute, tmp_path):
    with pytest.raises(ur.InputError, match=f"refused.*attribute '{attribute}'"):
        upgraded(pickle.dumps(Calling(getattr, ur.RiskSketch, attribute)), tmp_path)
    with pytest.raises(ur.InputError, match=r"refused.*RiskSketch\.save"):
        upgraded(pickle.dumps(ur.RiskSketch.save), tmp_path)


def test_a_function_of_ours_that_a_pickle_names_is_not_called(tmp_path):
    with pytest.raises(ur.InputError, match="only a sketch, a reference or a plan"):
        call = Calling(storage.write_atomically, str(tmp_path / "ran"), b"text")
        upgraded(pickle.dumps(call), tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "no pickle"),
        (b"score,label\n0.5,1\n", "old"),
        (pickle.dumps({"a": 1}), "not a dict"),
        ((DATA / "version1.adaptation.pickle").read_bytes(), "no part of a sketch"),
        ((DATA / "version2.plan.pickle").read_bytes()[:-99], "damaged"),
        ((DATA / "version2.plan").read_bytes()[:-99], "damaged"),
        ((DATA / "version2.plan").read_bytes()[:30], "damaged"),
        ((DATA / "version2.checkpoint").read_bytes(), "is a checkpoint"),
    ],
    ids=range(8),
)
def test_anything_else_is_explained(data, message, tmp_path):
    with pytest.raises(ur.InputError, match=message):
        upgraded(data, tmp_path)
    assert not (tmp_path / "new").exists()


@given(length=st.integers(0, 800))
def test_a_pickle_that_is_cut_short_is_an_input_error(length, tmp_path):
    with pytest.raises(ur.InputError):
        upgraded((DATA / "version2.sketch.pickle").read_bytes()[:length], tmp_path)


def test_the_output_replaces_only_a_file_of_its_own_kind(tmp_path):
    source = Path(shutil.copy(DATA / "version2.sketch.pickle", tmp_path))
    for name in "version2.sketch.pickle", "version2.reference":
        output = Path(shutil.copy(DATA / name, tmp_path))
        with pytest.raises(ur.InputError, match="would be overwritten"):
            upgrade_file(source, output)
        assert output.read_bytes() == (DATA / name).read_bytes()
    in_place = shutil.copy(DATA / "version2.sketch", tmp_path)
    assert upgrade_file(in_place, in_place).n_rows == ur.RiskSketch.load(in_place).n_rows == 800


@pytest.mark.parametrize("name", ["version2.sketch", "version2.reference", "version2.plan"])
def test_a_new_pickle_names_one_public_class_and_holds_the_file(name, tmp_path):
    thing = PICKLED[name].load(DATA / name)
    assert modules_named(thing) == {"unrisk_fast"}
    assert saved(thing, tmp_path) in pickle.dumps(thing)
    for duplicate in pickle.loads(pickle.dumps(thing)), copy.deepcopy(thing):
        assert saved(duplicate, tmp_path) == saved(thing, tmp_path)


def test_a_pickle_of_an_older_container_is_upgraded_like_a_file(tmp_path, monkeypatch):
    old_state = (DATA / "version2.sketch").read_bytes(), []
    monkeypatch.setattr(ur.RiskSketch, "__getstate__", lambda self: old_state)
    sketch = pickle.loads(pickle.dumps(ur.RiskSketch(2)))
    assert sketch.to_bytes() == ur.RiskSketch.load(DATA / "version2.sketch").to_bytes()


def test_names_that_a_file_cannot_hold_still_pickle():
    views, y = problem(2, 400)
    named = dict(zip([int, frozenset("a"), ("b", Animal.CAT)], views))
    classes = [Animal.CAT, Animal.DOG]
    sketch = ur.RiskSketch(2, classes=classes)
    sketch.update(named)
    reference = ur.Reference(named, [classes[label] for label in y], classes=classes)
    plan = ur.plan_labels(40, named, classes=classes)
    sketch, reference, plan = pickle.loads(pickle.dumps([sketch, reference, plan]))
    labels = [classes[label] for label in y[plan.rows]]
    for report in sketch.estimate(reference), plan.estimate(labels):
        assert list(report.views) == list(named) and report.classes[1] is Animal.DOG


def test_every_public_class_claims_the_package_as_its_module():
    classes = [getattr(ur, name) for name in ur.__all__ if isinstance(getattr(ur, name), type)]
    assert {cls.__module__ for cls in classes} == {"unrisk_fast"}
    assert modules_named(ur.SlidingSketch(2, 60)) == {"unrisk_fast", "time"}


def test_importing_the_package_loads_nothing_and_adds_no_hook():
    program = """
import sys
hooks = list(sys.meta_path)
import unrisk_fast as ur
assert sys.meta_path == hooks and "numpy" not in sys.modules
ur.estimate_risk
assert sys.modules["unrisk_fast._report.report"].Report.__module__ == "unrisk_fast"
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_results_that_hold_no_report_name_only_public_classes():
    pytest.importorskip("sklearn")
    views, y = problem(3, 600)
    reference = ur.Reference(y=y, model=views[0], features=views[1])
    report = ur.estimate_risk(model=views[0], features=views[1], reference=reference)
    ranking = ur.compare_models({"a": views[0], "b": views[1]})
    ratings = ur.rate_voters([view.argmax(1) for view in views])
    results = [report.metrics(), report.shift, report.findings, ranking, ratings]
    assert {name for name in modules_named(results) if "unrisk" in name} == {"unrisk_fast"}
