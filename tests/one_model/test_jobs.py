"""Stored references, sketches, Dask, windows and the command line give `estimate_risk`'s answer."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from deployed import customers, encoded, estimate, reference, scorer, true_accuracy

import unrisk_fast as ur
import unrisk_fast.dask
from unrisk_fast import plots
from unrisk_fast._fit.reference import candidates
from unrisk_fast._shift import baseline

TABLE, Y = customers(3000, 1)
BROKEN = TABLE.assign(plan=TABLE.plan.str.upper())
P = scorer()(BROKEN)


def assert_same(report, close=1e-6):
    whole = estimate(BROKEN)
    assert report.shift.columns == ("plan",) and "such as 'BASIC'" in report.shift.summary
    assert report.accuracy.value == pytest.approx(whole.accuracy.value, abs=close)


def test_a_reference_is_stored_without_a_pickle(tmp_path):
    reference().save(path := tmp_path / "model.ref")
    assert b"sklearn" not in path.read_bytes()
    for known in ur.Reference.load(path), pickle.loads(pickle.dumps(reference())):
        assert_same(estimate(BROKEN, reference=known))
        assert (
            "plan is 'basic'" in estimate(TABLE.assign(plan="basic"), reference=known).shift.summary
        )
    assert repr(known) == "Reference(5,000 rows, 8 features, 2 classes)"


def test_sketches_merge_across_orders_of_columns_and_are_stored():
    left = ur.RiskSketch(2)
    right = ur.RiskSketch(2)
    left.update(model=P[:1000], features=BROKEN[:1000])
    for i in range(1000, 1200):
        left.update(model=P[i : i + 1], features=BROKEN[i : i + 1].iloc[:, ::-1])
    right.update(model=P[1200:], features=BROKEN[1200:].iloc[:, ::-1])
    both = ur.RiskSketch.from_bytes((left + right).to_bytes())
    assert both.n_rows == 3000
    assert_same(both.estimate(reference()))
    with pytest.raises(ur.InputError, match="lacks the columns 'age'"):
        left.update(model=P, features=BROKEN.drop(columns="age"))
    with pytest.raises(ur.InputError, match="features must come with all the rows"):
        left.update(model=P)
    assert left.n_rows == 1200


def test_a_sketch_smaller_than_its_rows_and_a_sliding_one():
    now = [0.0]
    recent = ur.SlidingSketch(2, 60, clock=lambda: now[0], sample_size=1500)
    recent.update(model=scorer()(TABLE), features=TABLE)
    now[0] = 100
    for rows in np.array_split(np.arange(3000), 6):
        recent.update(model=P[rows], features=BROKEN.iloc[rows])
        now[0] += 5
    assert_same(recent.estimate(reference()), 0.02)


def test_dask_takes_arrays_frames_and_files(tmp_path):
    frame = BROKEN.assign(score=P[:, 1])
    names = list(BROKEN)
    frame.to_parquet(tmp_path / "logs.parquet")
    arrays = {"model": da.from_array(P, 700), "features": da.from_array(BROKEN.to_numpy(), 900)}
    for sketch in (
        unrisk_fast.dask.sketch(None, 2, **arrays),
        unrisk_fast.dask.sketch(dd.from_pandas(frame, 3), 2, model="score", features=names),
        unrisk_fast.dask.sketch(tmp_path, 2, model="score", features=names),
    ):
        assert_same(sketch.estimate(reference()))


def test_windows_share_one_fit_of_the_reference(monkeypatch):
    fits = []
    fit = baseline.Baseline.__init__
    monkeypatch.setattr(baseline.Baseline, "__init__", lambda *x: fits.append(fit(*x)))
    valid, labels = customers(3000, 101)
    table = pd.concat([TABLE, TABLE.assign(age=4.0), TABLE])
    known = ur.Reference(y=labels, model=scorer()(valid), features=valid)
    given = {"model": scorer()(table), "features": table, "rows": 3000}
    timeline = ur.monitor(**given, reference=known)
    assert [bool(window.alerts) for window in timeline.windows] == [False, True, False]
    assert timeline.windows[1].report.shift.columns == ("age",)
    trial = ur.backtest(y=np.tile(Y, 3), **given, reference=known)
    assert len(fits) == 1 and trial.mean_errors["unrisk"] < 0.02 < trial.mean_errors["confidence"]
    assert len(ur.backtest(y=np.tile(Y, 3), **given).trials) == 2


def test_a_page_keeps_names_as_text(tmp_path):
    names = {"plan": "<b>{plan}"}
    valid, labels = customers(3000, 101)
    known = ur.Reference(y=labels, model=scorer()(valid), features=valid.rename(columns=names))
    report = ur.estimate_risk(model=P, features=BROKEN.rename(columns=names), reference=known)
    plots.save_html(report, page := tmp_path / "page.html")
    assert "&lt;b&gt;{plan} has values" in page.read_text() and "<b>{" not in page.read_text()


def logged(table, first):
    times = pd.Timestamp("2025-01-01") + pd.to_timedelta(first + np.arange(len(table)), "min")
    more = {"score": scorer()(table)[:, 1], "ts": times, "request_id": times.astype(int) % 99991}
    return table.assign(**more, remark=[f"call {x}" for x in times], prediction=more["score"] > 0.5)


WRITERS = {
    "parquet": lambda t, path: t.to_parquet(path),
    "csv": lambda t, path: t.to_csv(path),
    "tsv": lambda t, path: t.to_csv(path, sep=";", decimal=",", index=False),
    "jsonl": lambda t, path: t.to_json(path, orient="records", lines=True, date_format="iso"),
}


@pytest.mark.parametrize("form", WRITERS)
def test_the_command_line_remembers_the_columns(unrisk, form):
    valid, labels = customers(5000, 101)
    WRITERS[form](logged(valid, 0).assign(y=labels), f"valid.{form}")
    logged(BROKEN, 9000).iloc[:, ::-1].to_csv("logs.csv", index=False)
    said = unrisk(f"reference valid.{form} --model score --features auto --label y -o model.ref")
    assert (
        "8 features" in said and "'ts' (a time), 'request_id' (an id), 'remark' (an id or" in said
    )
    found = unrisk("estimate logs.csv --reference model.ref --json")
    assert found["shift"]["columns"] == ["plan"]
    assert found["accuracy"]["value"] == pytest.approx(estimate(BROKEN).accuracy.value, abs=1e-3)


def test_every_command_takes_features(unrisk):
    valid, labels = customers(5000, 101)
    logged(valid, 0).assign(y=labels).to_parquet("valid.parquet")
    logged(pd.concat([TABLE, BROKEN]), 0).assign(y=np.tile(Y, 2)).to_parquet("logs.parquet")
    reference().save("python.ref")
    columns = "--model score --features age,spend,plan,tenure,income,visits"
    unrisk(f"sketch logs.parquet {columns} -o logs.sketch")
    known = f"--reference valid.parquet --label y {columns}"
    assert "Shift: broken columns. plan has values" in unrisk(f"estimate logs.sketch {known}")
    line = "monitor logs.parquet --reference python.ref --model score --rows 3000 --json"
    windows = unrisk(line, 4)
    assert [x["report"]["shift"]["kind"] for x in windows["windows"]] == ["none", "broken columns"]
    assert (
        unrisk(f"backtest logs.parquet {known} --rows 3000 --json")["mean_errors"]["unrisk"] < 0.02
    )
    line = f"estimate logs.parquet {known} --label-sample random --checkpoint c --json"
    first = unrisk(line)
    assert unrisk(line) == first
    assert first["accuracy"]["value"] == pytest.approx(
        (true_accuracy(TABLE, Y) + true_accuracy(BROKEN, Y)) / 2, abs=1e-3
    )
    line = "estimate logs.parquet --model score --reference valid.parquet --label y"
    assert "--features" in unrisk(f"{line} --label-sample ignore")
    assert "--model" in unrisk("estimate logs.parquet --reference python.ref", 2)
    pd.read_parquet("logs.parquet").drop(columns="age").to_parquet("short.parquet")
    assert "no column 'age'" in unrisk(
        "estimate short.parquet --reference python.ref --model score", 2
    )


def test_a_list_column_of_embeddings_in_files(unrisk):
    valid, labels = customers(3000, 101)
    for name, table, y in ("valid", valid, labels), ("logs", TABLE.assign(age=4.0), Y):
        frame = pd.DataFrame({"p": list(scorer()(table)), "e": encoded(table).tolist(), "y": y})
        frame.to_parquet(f"{name}.parquet")
    frame.assign(p=frame.p.map(np.ndarray.tolist)).to_csv("logs.csv")
    unrisk("reference valid.parquet --model p --features e --label y -o model.ref")
    for name in "logs.parquet", "logs.csv":
        assert unrisk(f"estimate {name} --reference model.ref --json")["shift"]["columns"] == [
            "e[0]"
        ]


def test_a_repair_in_chunks_on_threads_gives_the_same_report(monkeypatch):
    whole = estimate(BROKEN)
    monkeypatch.setattr(candidates, "WORKING_CELLS", 30_000)
    one, three = (estimate(BROKEN, threads=n) for n in (1, 3))
    assert one.to_dict() == three.to_dict()
    assert one.accuracy.value == pytest.approx(whole.accuracy.value, abs=1e-6)
