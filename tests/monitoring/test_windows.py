import datetime
import json

import numpy as np
import pytest
from synthetic import accuracy, problem

import unrisk_fast as ur


def test_days_with_a_fall_a_gap_a_missing_class_and_a_short_end():
    views, y = problem(3, 8010)
    day = np.repeat([0, 1, 3, 4, 5], [2000, 2000, 2000, 2000, 10])
    day[(day == 1) & (y == 2)] = 0
    views[0][day == 4, 0] += 5
    found = ur.monitor(
        views, times=np.datetime64("2024-02-27T23:59") + day.astype("m8[D]"), every="1d"
    )
    assert [w.label[5:] for w in found.windows] == [
        "02-27",
        "02-28",
        "02-29",
        "03-01",
        "03-02",
        "03-03",
    ]
    assert [w.report and w.report.verdict for w in found.windows] == [
        "reliable",
        "approximate",
        None,
        "reliable",
        "reliable",
        "unreliable",
    ]
    assert [[a.direction for a in w.alerts] for w in found.windows] == [
        [],
        [],
        [],
        [],
        ["down"],
        [],
    ]
    assert found.windows[4].report.accuracy.value == pytest.approx(
        accuracy(sum(views)[day == 4], y[day == 4]), abs=0.02
    )
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["windows"][2]["n_rows"] == 0


def test_row_counts_segments_and_thresholds():
    views, _ = problem(3, 5000)
    views[0][:2000, 0] += 5
    found = ur.monitor(views, rows=2000, min_accuracy=0.8)
    assert [w.label for w in found.windows] == ["rows 1-2000", "rows 2001-4000", "rows 4001-5000"]
    assert [[(a.direction, a.threshold) for a in w.alerts] for w in found.windows] == [
        [("down", True)],
        [("up", False)],
        [("up", False)],
    ]
    found = ur.monitor(views, segments=["uk"] * 2000 + ["fr"] * 2500 + [None] * 500)
    assert {w.label: len(w.alerts) for w in found.windows} == {"(missing)": 0, "fr": 0, "uk": 1}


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
