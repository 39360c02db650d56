import json
import pickle
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic import problem

import unrisk_fast as ur

DATA = Path(__file__).parents[1] / "data"
STORED = (DATA / "version1.sketch").read_bytes()


def test_version_1_files_open_whole():
    """From problem(3, 20_000), whose true risk is 0.216, and problem(3, 300, 1, rho=0.4)."""
    sketch = ur.RiskSketch.load(DATA / "version1.sketch")
    report = sketch.estimate()
    assert (sketch.n_rows, report.classes, list(report.views)) == (
        20_000,
        ("cat", "dog", "eel"),
        list("abc"),
    )
    assert report.risk.value == pytest.approx(0.216, abs=0.02)
    reference = ur.Reference.load(DATA / "version1.reference")
    assert reference.classes == report.classes and reference.dependence[0, 1] == pytest.approx(
        0.4, abs=0.15
    )


def test_the_documented_layout_can_be_read_without_the_package():
    length = int.from_bytes(STORED[12:16], "little")
    header = json.loads(STORED[16 : 16 + length])
    at = 16 + length
    arrays = {}
    for name, dtype, shape in header["arrays"]:
        arrays[name] = np.frombuffer(STORED, dtype, int(np.prod(shape)), at).reshape(shape)
        at += arrays[name].nbytes
    assert STORED[at:] == zlib.crc32(STORED[:at]).to_bytes(4, "little")
    assert arrays["tensor"][-1, -1, -1] == header["meta"]["n_rows"]


@pytest.mark.parametrize("rows", [0, 1, 500])
@pytest.mark.parametrize("loss", ["log", "squared"])
def test_round_trips(tmp_path, rows, loss):
    sketch = ur.RiskSketch(np.int64(3), classes=[("a", 1), -1, "é"], loss=loss, sample_size=200)
    sketch.update(problem(3, rows)[0])
    sketch.save(tmp_path / "s")
    for copy in ur.RiskSketch.load(tmp_path / "s"), pickle.loads(pickle.dumps(sketch)):
        assert copy.to_bytes() == sketch.to_bytes() and (copy + sketch).n_rows == 2 * rows


@given(at=st.integers(0, len(STORED) - 1), cut=st.booleans())
def test_any_damage_is_noticed(at, cut):
    damaged = STORED[:at] + (b"" if cut else bytes([STORED[at] ^ 1]) + STORED[at + 1 :])
    with pytest.raises(ur.InputError, match=r"damaged|not an unrisk|newer"):
        ur.RiskSketch.from_bytes(damaged)


def test_newer_and_foreign_files_are_explained():
    with pytest.raises(ur.InputError, match=r"version 99.*upgrade"):
        ur.RiskSketch.from_bytes(STORED[:8] + bytes([99]) + STORED[9:])
    with pytest.raises(ur.InputError, match="holds a reference, not a sketch"):
        ur.RiskSketch.load(DATA / "version1.reference")
    with pytest.raises(ur.InputError, match="not an unrisk_fast sketch"):
        ur.RiskSketch.from_bytes(pickle.dumps(ur.RiskSketch(2)))
    with pytest.raises(ur.InputError, match="cannot be saved"):
        ur.RiskSketch(2, classes=[int, str]).to_bytes()


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch, failure):
    def fail(descriptor):
        raise failure

    (tmp_path / "s").write_bytes(STORED)
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(type(failure)):
        ur.RiskSketch(2).save(tmp_path / "s")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [STORED]


@pytest.mark.filterwarnings("error:the columns")
@pytest.mark.parametrize("classes", [None, ["low", "mid", "high"], [0, 1, 2]])
def test_a_tables_columns_are_matched_by_name_after_a_save(classes, tmp_path):
    pd = pytest.importorskip("pandas")
    views, y = problem(3, 2000)
    table = pd.DataFrame(sum(views), columns=["p_cat", "p_dog", "p_eel"])
    reordered = table.iloc[:, ::-1]
    labels = np.array(classes or table.columns)[y]
    reference = ur.Reference(y=labels, model=table, classes=classes)
    reference.save(tmp_path / "reference")
    expected = ur.estimate_risk(model=table, reference=reference).accuracy
    for stored in ur.Reference.load(tmp_path / "reference"), pickle.loads(pickle.dumps(reference)):
        assert ur.estimate_risk(model=reordered, reference=stored).accuracy == expected

    sketch = ur.RiskSketch(3, classes=classes)
    sketch.update(model=table)
    sketch = ur.RiskSketch.from_bytes(sketch.to_bytes())
    sketch.update(model=reordered)
    first, second = np.split(sketch._snapshot().sample.scores, 2)
    np.testing.assert_allclose(first, second, atol=1e-5)


def test_stored_sketches_that_took_one_tables_columns_differently_do_not_merge():
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame(sum(problem(3, 500)[0]), columns=["cat", "dog", "eel"])
    stored = []
    for scores in table, table.iloc[:, ::-1]:
        sketch = ur.RiskSketch(3, classes=["low", "mid", "high"])
        sketch.update(model=scores)
        stored.append(ur.RiskSketch.from_bytes(sketch.to_bytes()))
    with pytest.raises(ur.InputError, match="for other classes"):
        sum(stored)
