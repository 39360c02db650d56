"""The command line and Python give the same figures, however the rows are cut into files."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from deployed import customers, reference, scorer
from synthetic import problem

import unrisk_fast as ur
from unrisk_fast._jobs.files import source
from unrisk_fast._monitor.windows import Windows

pytestmark = pytest.mark.filterwarnings("ignore::unrisk_fast.ReliabilityWarning")
# Sentences and remedies name flags in one place and arguments in the other.
WORDING = {"reasons", "notes", "remedies", "summary"}
ONLY_AT_THE_COMMAND_LINE = {"state", "skipped_rows"}


def figures(result):
    if isinstance(result, dict):
        return {key: figures(value) for key, value in result.items() if key not in WORDING}
    return list(map(figures, result)) if isinstance(result, list) else result


def assert_same(printed, result):
    printed = {key: printed[key] for key in printed.keys() - ONLY_AT_THE_COMMAND_LINE}
    assert figures(printed) == figures(json.loads(json.dumps(result.to_dict())))


def write(table, cuts=(), chunk=None, folder="logs"):
    Path(folder).mkdir()
    for i, (start, stop) in enumerate(zip([0, *cuts], [*cuts, len(table)])):
        table[start:stop].to_parquet(f"{folder}/{i}.parquet", row_group_size=chunk)


def views_table(views, **more):
    names = [f"{view}_{c}" for view in "abc" for c in range(views[0].shape[1])]
    return pd.DataFrame(np.hstack(views), columns=names).assign(**more)


def named(views):
    return dict(zip("abc", views))


def some_labels(y, step):
    """Returns the labels as a partly filled column, and as Python's pair."""
    rows = np.arange(0, len(y), step)
    return np.where(np.arange(len(y)) % step, np.nan, y), (rows, y[rows])


@pytest.mark.parametrize("case", ["plain", "rare class", "weights"])
def test_windows_of_views_that_outnumber_the_sample(unrisk, case):
    views, y = problem(2, 20_000, prior=[0.97, 0.03] if case == "rare class" else None)
    rng = np.random.default_rng(1)
    times = np.datetime64("2025-03-01T00:00:00") + rng.integers(2 * 86_400, size=len(y))
    weights = 1 + rng.random(len(y)) if case == "weights" else None
    column, labels = some_labels(y, 2)
    timeline = ur.monitor(
        named(views), times=times, every="1d", labels=labels, weights=weights, sample_size=1500
    )
    assert min(window.n_rows for window in timeline.windows) > 6 * 1500

    table = views_table(views, ts=times, y=column, w=1.0 if weights is None else weights)
    write(table, folder="whole")
    write(table, [1, 777, 9001], chunk=1234, folder="cut")
    flags = "--time ts --label y --sample-size 1500 --json" + " --weight w" * (case == "weights")
    for folder in "whole", "cut":
        assert_same(unrisk(f"monitor {folder} {flags}"), timeline)


def test_a_monitor_that_was_interrupted_and_resumed(unrisk, monkeypatch):
    views, y = problem(3, 12_000)
    shops = np.arange(len(y)) % 2
    column, labels = some_labels(y, 3)
    write(views_table(views, shop=shops, y=column), [5000], chunk=900)
    line = "monitor logs --rows 9000 --segment shop --label y --sample-size 1000 --json"
    line += " --checkpoint c --checkpoint-every 0"
    add = Windows.add
    calls = []

    def stop_after_adding(*args):
        add(*args)
        calls.append(args)
        if len(calls) % 4 == 0:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Windows, "add", stop_after_adding)
        for _ in range(3):
            unrisk(line, code=130)
    timeline = ur.monitor(named(views), rows=9000, segments=shops, labels=labels, sample_size=1000)
    assert_same(unrisk(line), timeline)


def test_windows_of_one_model_with_late_labels(unrisk):
    features, y = customers(12_000, 1)
    features.loc[6000:, "age"] /= 10
    scores = scorer()(features)[:, 1]
    rows = np.arange(0, 6000, 3)
    timeline = ur.monitor(
        model=scores,
        features=features,
        reference=reference(),
        rows=6000,
        labels=(rows, y[rows]),
        sample_size=1500,
    )
    assert [window.state for window in timeline.windows] == ["fine", "alert"]

    reference().save("m.ref")
    write(features.assign(score=scores, id=range(len(y))), [2500, 7001], chunk=999)
    pd.DataFrame({"id": rows, "label": y[rows]})[::-1].to_csv("late.csv")
    flags = "--reference m.ref --model score --labels late.csv --on id --sample-size 1500"
    assert_same(unrisk(f"monitor logs --rows 6000 {flags} --json", 3), timeline)


def test_a_backtest_whose_windows_outnumber_the_sample(unrisk):
    views, y = problem(2, 120_000)
    write(views_table(views, y=y), [33_333, 70_001], chunk=25_000)
    result = ur.backtest(named(views), y, rows=60_000)
    assert result.trials[0].accuracy == np.mean(sum(views)[60_000:].argmax(1) == y[60_000:])
    assert_same(unrisk("backtest logs --rows 60000 --label y --json"), result)


@pytest.mark.parametrize(
    ("sample_size", "flags"), [(6000, ""), (6000, "--checkpoint c"), (2000, "")]
)
def test_an_estimate_from_views(unrisk, sample_size, flags):
    views, y = problem(3, 6000)
    column, labels = some_labels(y, 20)
    write(views_table(views, y=column), [1000], chunk=700)
    line = f"estimate logs --sample-size {sample_size} {flags} --json"
    assert_same(unrisk(line), ur.estimate_risk(named(views), sample_size=sample_size))
    Path("c").unlink(missing_ok=True)
    report = ur.estimate_risk(named(views), labels=labels, sample_size=sample_size)
    assert_same(unrisk(f"{line} --label y --label-sample random"), report)


def test_the_papers_method_agrees_to_the_precision_of_float32(unrisk):
    views, _ = problem(3, 6000)
    write(views_table(views), [1000])
    risk = ur.estimate_risk(named(views), method="power").risk
    printed = unrisk("estimate logs --method power --json")["risk"]
    assert printed == pytest.approx(vars(risk), abs=1e-5)


def test_logs_that_are_too_large_to_hold_agree_within_the_interval(unrisk, monkeypatch):
    monkeypatch.setattr(source, "VALUES_IN_MEMORY", 0)
    views, _ = problem(3, 20_000)
    write(views_table(views), [1000])
    accuracy = ur.estimate_risk(named(views), sample_size=5000).accuracy
    printed = unrisk("estimate logs --sample-size 5000 --json")
    assert printed["rows_used"]["accuracy"] == 20_000
    assert accuracy.low < printed["accuracy"]["value"] < accuracy.high


@pytest.mark.parametrize("n_rows", [3000, 55_000])
def test_a_reference_an_estimate_and_a_plan_of_one_model(unrisk, n_rows):
    valid, valid_y = customers(n_rows, 101)
    features, y = customers(n_rows, 1)
    valid_scores = scorer()(valid)[:, 1]
    scores = scorer()(features)[:, 1]
    write(valid.assign(score=valid_scores, y=valid_y), [1000], folder="valid")
    write(features.assign(score=scores), [2000], chunk=7000)
    unrisk(f"reference valid --model score --features {','.join(valid)} --label y -o m.ref")
    known = ur.Reference(y=valid_y, model=valid_scores, features=valid)
    given = {"model": scores, "features": features, "reference": known}
    assert_same(unrisk("estimate logs --reference m.ref --json"), ur.estimate_risk(**given))

    for seed in 5, 0:
        plan = ur.plan_labels(200, **given, rng=seed)
        printed = unrisk(f"plan logs --reference m.ref --rows 200 --seed {seed} -o s.csv --json")
        assert printed["rows"] == (plan.rows + 1).tolist()
    pd.read_csv("s.csv").assign(label=y[plan.rows]).to_csv("s.csv", index=False)
    printed = unrisk("estimate logs --reference m.ref --labels s.csv --json")
    accuracy = plan.estimate(y[plan.rows]).accuracy
    # A ticket holds its row's chance to seven digits.
    assert printed["accuracy"] == pytest.approx(vars(accuracy), abs=1e-6)


@pytest.mark.parametrize("n_rows", [3000, 55_000])
def test_a_comparison_and_its_plan(unrisk, n_rows):
    views, y = problem(2, n_rows)
    column, labels = some_labels(y, n_rows // 100)
    write(views_table(views, y=column), [1000])
    ranking = ur.compare_models(named(views), labels=labels)
    assert_same(unrisk("compare logs --models a,b,c --label y --json"), ranking)
    printed = unrisk("plan logs --models a,b,c --rows 50 -o s.csv --json")
    assert printed["rows"] == (ur.plan_labels(50, models=named(views)).rows + 1).tolist()
