"""Values take every route that scores do, and give the same figures on each."""

import csv
import pickle

import numpy as np
import pytest
from forecasts import METRICS, NAMES, Sales, sales, true_figures

import unrisk_fast as ur

pytest.importorskip("sklearn")
pytestmark = pytest.mark.filterwarnings("ignore::unrisk_fast.ReliabilityWarning")

KNOWN = sales(1500, 0)
DAYS = [sales(600, 1), sales(600, 2).broken(0, 0)]
LOG = Sales(*map(np.concatenate, zip(*DAYS)))


def named(rows):
    return {"model": rows.predicted, "features": dict(zip(NAMES, rows.x.T))}


@pytest.fixture(scope="module")
def reference():
    return ur.Reference(y=KNOWN.y, **named(KNOWN))


@pytest.fixture(scope="module")
def expected(reference):
    return figures(ur.estimate_risk(**named(DAYS[1]), reference=reference).to_dict())


def figures(report):
    return pytest.approx([x for name in METRICS for x in report[name].values()], rel=1e-4)


def same(report, expected):
    return figures(report).expected == expected


def write(path, rows, **more):
    columns = {"predicted": rows.predicted, **dict(zip(NAMES, rows.x.T)), **more}
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*(x.tolist() for x in columns.values()))])


@pytest.fixture
def command(unrisk):
    pytest.importorskip("pyarrow")
    write("valid.csv", KNOWN, price=KNOWN.y, miss=KNOWN.y - KNOWN.predicted)
    write("day.csv", DAYS[1])
    write(
        "log.csv",
        LOG,
        id=np.arange(1200),
        price=LOG.y,
        predicted_low=LOG.predicted / 2,
        predicted_high=LOG.predicted * 2,
    )
    said = unrisk("reference valid.csv --model predicted --features auto --label price -o m.ref")
    assert "5 features, values" in said and "MAE on it" in said and "known from the label" in said
    return unrisk


def test_sketches_merge_and_are_stored(reference, expected, tmp_path):
    halves = [ur.RiskSketch(kind="values"), ur.RiskSketch(kind="values")]
    for start in range(0, 600, 50):
        halves[start // 300].update(**named(Sales(*(x[start : start + 50] for x in DAYS[1]))))
    sketch = ur.RiskSketch.from_bytes(sum(halves).to_bytes())
    assert repr(sketch) == "RiskSketch(values, 600 rows)"
    reference.save(tmp_path / "m.ref")
    for stored in ur.Reference.load(tmp_path / "m.ref"), pickle.loads(pickle.dumps(reference)):
        assert same(sketch.estimate(stored).to_dict(), expected)
    with pytest.raises(ur.InputError, match="a regression's values"):
        sketch + ur.RiskSketch(2)


def test_a_sliding_sketch_forgets_the_healthy_day(reference, expected):
    now = [0]
    sketch = ur.SlidingSketch(kind="values", seconds=10, clock=lambda: now[0])
    for day in DAYS:
        now[0] += 100
        sketch.update(**named(day))
    assert same(sketch.estimate(reference).to_dict(), expected)


def test_dask_sketches_frames_arrays_and_files(reference, expected, tmp_path):
    frames = pytest.importorskip("dask.dataframe")
    from dask.array import from_array

    from unrisk_fast.dask import sketch

    day = DAYS[1]
    write(tmp_path / "day.csv", day, predicted_low=day.predicted, predicted_high=day.predicted)
    for data in (
        frames.read_csv(tmp_path / "day.csv").repartition(npartitions=2),
        tmp_path / "day.csv",
    ):
        sketched = sketch(data, model="predicted", features=NAMES, kind="values")
        assert same(sketched.estimate(reference).to_dict(), expected)
    arrays = {name: from_array(array, 300) for name, array in day.given.items()}
    sketched = sketch(None, **arrays, kind="values")
    assert same(sketched.estimate(KNOWN.reference()).to_dict(), expected)


def test_a_backtest_measures_each_method_against_the_true_error(reference):
    result = ur.backtest(y=LOG.y, **named(LOG), rows=600, reference=reference)
    truths = [true_figures(day.predicted, day.y)["mae"] for day in DAYS]
    assert [trial.mae for trial in result.trials] == pytest.approx(truths)
    usual = true_figures(KNOWN.predicted, KNOWN.y)["mae"]
    assert result.trials[1].errors["no change"] == pytest.approx(usual - truths[1])
    assert abs(result.trials[0].errors["DLE"]) < 0.15 * truths[0]
    assert result.mean_errors["unrisk"] < result.mean_errors["DLE"] / 2
    assert "true MAE" in repr(result) and "accuracy" not in str(result.to_dict())


def test_the_commands_give_the_same_figures(command, expected):
    assert same(command("estimate day.csv --reference m.ref --json"), expected)
    command(f"sketch day.csv --model predicted --features {','.join(NAMES)} --kind values -o s")
    command("merge s -o all.sketch")
    assert same(command("estimate all.sketch --reference m.ref --json"), expected)
    said = command("estimate day.csv --reference m.ref --alert mae>25 --metrics", 3)
    assert "area is 0 in 100% of rows" in said and "Threshold crossed: mae" in said
    assert "accuracy" not in said and "class" not in said
    assert "--threshold is for a classifier" in command(
        "estimate day.csv --reference m.ref --threshold 0.5", 2
    )
    assert "--kind values" in command("sketch day.csv --model predicted --features area -o t", 2)


def test_the_monitor_resumes_and_takes_late_labels(command):
    line = "monitor log.csv --reference m.ref --rows 600 --checkpoint job --csv out.csv --json"
    first = command(line, 3)
    assert [window["state"] for window in first["windows"]] == ["fine", "alert"]
    assert command(line)["windows"] == first["windows"]  # An old outage pages only once.
    line = "monitor log.csv --reference m.ref --rows 600 --labels late.csv --on id --label price"
    write("late.csv", LOG, id=np.arange(1200), price=LOG.y)
    measured = command(f"{line} --json", 3)["windows"][1]["measured"]["mae"]
    assert measured["value"] == pytest.approx(true_figures(*DAYS[1][1:])["mae"])
    trials = command("backtest log.csv --reference m.ref --rows 600 --label price --json")["trials"]
    assert trials[1]["mae"] == pytest.approx(measured["value"])


def fill_in(path):
    with open(path, encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | {"label": LOG.y[int(row["row"]) - 1]} for row in rows)


def test_a_planned_table_is_filled_in_and_read_back(command):
    said = command(
        "plan log.csv --model predicted --features area --metric mean --rows 80 -o p.csv"
    )
    assert "the true values" in said and "--kind values" in said
    fill_in("p.csv")
    report = command(
        "estimate log.csv --model predicted --features area --kind values --labels p.csv --json"
    )
    assert report["mean"]["low"] < LOG.y.mean() < report["mean"]["high"]

    models = "log.csv --models predicted,predicted_high --kind values"
    command(f"plan {models} --rows 60 -o q.csv")
    fill_in("q.csv")
    assert command(f"compare {models} --labels q.csv --json")["best"] == "predicted"
