import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from deployed import reference
from months import ROWS, logs, watched
from synthetic import problem

from unrisk_fast._monitor import disk_cache
from unrisk_fast._monitor.windows import Windows

MONITOR = "monitor logs --reference m.ref --model score --time ts --every 1mo"


def write(months, table=None):
    table = logs().drop(columns="y") if table is None else table
    reference().save("m.ref")
    os.makedirs("logs", exist_ok=True)
    for month in months:
        table[month * ROWS :][:ROWS].to_parquet(f"logs/{month}.parquet")


def test_exit_codes(unrisk):
    write(range(4))
    assert "Fine in all 4" in unrisk(f"{MONITOR} --alert f1<0.6")
    assert "ALERT" in unrisk(f"{MONITOR} --alert cost>0.1 --cost 0,1,5,0 --threshold 0.3", 3)
    write([3], logs().assign(score=logs().score ** 4))
    last = unrisk(f"{MONITOR} --json", 4)["windows"][3]["report"]["accuracy"]
    limit = (last["low"] + last["value"]) / 2
    for flags in f"--alert accuracy<{limit}", f"--min-accuracy {limit}":
        assert "CANNOT TELL" in unrisk(f"{MONITOR} {flags}", 4)
    assert "CANNOT TELL" in unrisk(f"{MONITOR} --alert accuracy<{limit} --last 1", 4)
    write([4], logs().assign(ts=logs().ts - pd.Timedelta("365D")))
    write([3])
    assert "Fine since" in unrisk(f"{MONITOR} --alert f1<0.6 --last 2")
    write([4])
    for flag in "--alert f1<0.6", "--min-accuracy 0.72", "":
        assert "broken: age" in unrisk(f"{MONITOR} {flag}", 3)
    assert "the metrics are" in unrisk(f"{MONITOR} --alert fscore<1", 2)


def test_labels_from_a_file_a_column_and_python_agree(unrisk):
    rows = np.arange(0, 3 * ROWS, 5)
    write(range(4))
    logs().iloc[rows[::-1]][["id", "y"]].to_csv("late.csv", index=False)
    joined = unrisk(f"{MONITOR} --labels late.csv --on id --label y --csv out.csv --json")
    write(range(4), logs().assign(y=logs().y.where(logs().index.isin(rows))))
    column = unrisk(f"{MONITOR} --label y --json")
    python = watched(logs()[: 4 * ROWS], labels=(rows, logs().y.to_numpy()[rows])).to_dict()
    for timeline in joined, column:
        assert timeline["past_errors"] == pytest.approx(python["past_errors"], abs=0.002)
    assert pd.read_csv("out.csv").labels.tolist() == [500, 500, 500, 0]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--label y", "no row has a label in a column 'y'"),
        ("--on id", "--on needs --labels"),
        ("--checkpoint-every 5", "--checkpoint-every needs --checkpoint"),
        ("--alert f1<0.1 --tolerance 0.1", "leaves --tolerance unused"),
        ("--min-accuracy 0.1 --tolerance 0.1", "leaves --tolerance unused"),
        ("--labels late.csv --on id --label outcome", "no column 'outcome'"),
    ],
)
def test_a_flag_without_effect_is_refused_before_the_work(unrisk, monkeypatch, flags, message):
    write([0])
    logs()[:300][["id", "y"]].to_csv("late.csv", index=False)
    monkeypatch.setattr(Windows, "add", lambda *_: pytest.fail("the rows were sampled"))
    assert message in unrisk(f"{MONITOR} {flags}", 2)


def test_a_column_of_labels_that_is_empty_is_refused(unrisk):
    write([0], logs().assign(y=np.nan))
    assert "no row has a label" in unrisk(f"{MONITOR} --label y", 2)


def test_windows_that_wait_on_disk_give_the_same_result(unrisk, monkeypatch):
    write(range(6), logs().sample(frac=1, random_state=0))
    held = unrisk(f"{MONITOR} --json", 3)
    monkeypatch.setattr(disk_cache, "MEMORY_BYTES", 1)
    assert unrisk(f"{MONITOR} --json", 3) == held


def test_short_windows_take_little_room(unrisk):
    views, _ = problem(48, 2000)
    np.savez("t.npz", **dict(zip("abc", views)), shop=np.arange(2000) // 20)
    timeline = unrisk("monitor t.npz --segment shop --checkpoint c --json", 4)
    assert {window["state"] for window in timeline["windows"]} == {"too few rows"}
    assert Path("c").stat().st_size < 1.2 * Path("t.npz").stat().st_size
