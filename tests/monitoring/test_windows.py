import datetime
import json

import numpy as np
import pytest
from synthetic import accuracy, problem

import unrisk_fast as ur
from unrisk_fast._monitor import disk_cache
from unrisk_fast._monitor.loop import Judge


def test_days_with_a_fall_a_gap_a_missing_class_and_a_short_end():
    views, y = problem(3, 8010)
    day = np.repeat([0, 1, 3, 4, 5], [2000, 2000, 2000, 2000, 10])
    day[(day == 1) & (y == 2)] = 0
    views[0][day == 4, 0] += 5
    timeline = ur.monitor(
        views, times=np.datetime64("2024-02-27T23:59") + day.astype("m8[D]"), every="1d"
    )
    assert [w.label[5:] for w in timeline.windows] == [
        "02-27",
        "02-28",
        "02-29",
        "03-01",
        "03-02",
        "03-03",
    ]
    assert [w.report and w.report.verdict for w in timeline.windows] == [
        "reliable",
        "approximate",
        None,
        "reliable",
        "reliable",
        "unreliable",
    ]
    assert [[a.direction for a in w.alerts] for w in timeline.windows] == [
        [],
        [],
        [],
        [],
        ["down"],
        [],
    ]
    assert timeline.windows[4].report.accuracy.value == pytest.approx(
        accuracy(sum(views)[day == 4], y[day == 4]), abs=0.02
    )
    assert json.loads(json.dumps(timeline.to_dict(), allow_nan=False))["windows"][2]["n_rows"] == 0


def test_row_counts_segments_and_thresholds():
    views, _ = problem(3, 5000)
    views[0][:2000, 0] += 5
    timeline = ur.monitor(views, rows=2000, min_accuracy=0.8)
    assert [w.label for w in timeline.windows] == [
        "rows 1-2000",
        "rows 2001-4000",
        "rows 4001-5000",
    ]
    assert [[(a.direction, a.threshold) for a in w.alerts] for w in timeline.windows] == [
        [("down", True)],
        [],
        [],
    ]
    timeline = ur.monitor(views, rows=2000)
    assert [[(a.direction, a.threshold) for a in w.alerts] for w in timeline.windows] == [
        [],
        [("up", False)],
        [("up", False)],
    ]
    timeline = ur.monitor(views, segments=["uk"] * 2000 + ["fr"] * 2500 + [None] * 500)
    assert {w.label: len(w.alerts) for w in timeline.windows} == {"(missing)": 0, "fr": 0, "uk": 1}


@pytest.mark.parametrize("job", ["monitor", "backtest"])
def test_each_segments_windows_are_judged_in_time_order_with_their_times(job, monkeypatch):
    views, y = problem(3, 1800)
    rng = np.random.default_rng(0)
    seconds = 20_000 * 86_400 + rng.integers(3 * 86_400, size=1800)
    shops = rng.choice(["b", "a"], 1800)
    seen = []
    step = Judge.step
    monkeypatch.setattr(Judge, "step", lambda *args: seen.append(args[2]) or step(*args))
    windows = {"times": seconds.astype("M8[s]"), "every": "1d", "segments": shops}
    if job == "monitor":
        ur.monitor(views, **windows, labels=(np.arange(1800), y))
    else:
        ur.backtest(views, y, **windows, reference=problem(3, 1000, seed=1))

    assert [rows.key for rows in seen] == [
        (20_000 + day, shop, None) for shop in "ab" for day in range(3)
    ]
    for rows in seen:
        day, shop, _ = rows.key
        expected = seconds[(seconds // 86_400 == day) & (shops == shop)]
        assert rows.summary.sample.times.dtype == np.int64
        assert rows.summary.sample.times.tolist() == expected.tolist()
        if job == "monitor":
            assert rows.labelled.times.tolist() == expected.tolist()
        else:
            assert rows.labelled is None


def test_arrays_never_go_to_disk(monkeypatch):
    monkeypatch.setattr(disk_cache, "MEMORY_BYTES", 1)
    monkeypatch.setattr("tempfile.TemporaryFile", pytest.fail)
    views, y = problem(3, 3000)
    assert len(ur.monitor(views, rows=1000, labels=(np.arange(3000), y)).windows) == 3


@pytest.mark.parametrize(
    ("time", "every", "label"),
    [
        ("2024-01-07T23:30:00-02:00", "1w", "2024-01-08"),
        (datetime.date(2024, 5, 31), "3mo", "2024-04"),
        (20240131, "1d", "2024-01-31"),
        (1704114000, "6h", "2024-01-01T12:00"),
        (1704114000000, "15min", "2024-01-01T13:00"),
    ],
)
def test_times_fall_in_the_right_window(time, every, label):
    assert ur.monitor(problem(n=5)[0], times=[time] * 5, every=every).windows[0].label == label


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "choose the windows"),
        ({"times": [0, 1], "every": "1m"}, "every must be"),
        ({"times": ["2024-01-01", "soon"], "every": "1d"}, "times, row 1"),
        ({"times": ["1970-01-01", "2024-01-01"], "every": "1s"}, "stray time"),
    ],
)
def test_bad_windows_are_refused(options, message):
    with pytest.raises(ur.InputError, match=message):
        ur.monitor(problem(n=2)[0], **options)
