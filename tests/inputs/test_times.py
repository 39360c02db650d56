"""One parser of times and of segments, behind both front ends."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from logged import LOGS, refused

import unrisk_fast as ur
from unrisk_fast._read.times import TimeReader

ROWS = LOGS[:48]
TOO_FEW_ROWS = 4  # The monitor exits with this, because no window can be judged.
TIMES = pd.Series(pd.date_range("2025-03-29", periods=48, freq="h"))
DAYS = [("2025-03-29", 24), ("2025-03-30", 24)]
TOKYO = (TIMES + pd.Timedelta("9h")).dt
SECONDS = (TIMES - pd.Timestamp(0)) // pd.Timedelta("1s")
WRITTEN = {
    "JavaScript": TOKYO.strftime("%a %b %d %Y %H:%M:%S GMT+0900 (Japan Standard Time)"),
    "UTC+09:00": TOKYO.strftime("%Y-%m-%d %H:%M UTC+09:00"),
    "GMT-5": (TIMES - pd.Timedelta("5h")).dt.strftime("%d %b %Y %H:%M GMT-5"),
    **{x: TIMES.dt.strftime(x) for x in ("%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y%m%d_%H%M")},
    "compact numbers": TIMES.dt.strftime("%Y%m%d%H%M%S").astype("i8"),
    **{f"Unix by {x}": SECONDS * x for x in (1, 10**3, 10**6, 10**9)},
    "Unix as text": SECONDS.astype(str) + ".5",
}


def windows(timeline):
    as_dict = timeline if isinstance(timeline, dict) else timeline.to_dict()
    return [(each["label"], each["n_rows"]) for each in as_dict["windows"]]


@pytest.mark.parametrize("name", WRITTEN)
def test_written_times(unrisk, name):
    ROWS.assign(t=WRITTEN[name]).to_csv("t.csv")
    assert windows(unrisk("monitor t.csv --time t --json", TOO_FEW_ROWS)) == DAYS
    assert windows(ur.monitor(ROWS, times=WRITTEN[name], every="1d")) == DAYS


@pytest.mark.parametrize(
    "times", [TIMES.dt.to_period("D"), list(SECONDS.to_numpy()), list(TIMES.to_numpy())]
)
def test_objects(times):
    assert windows(ur.monitor(ROWS, times=times, every="1d")) == DAYS


@pytest.mark.parametrize("month", ["2025-03", "Mar 2025", pd.Period("2025-03")])
def test_months(month):
    assert windows(ur.monitor(ROWS, times=[month] * 48, every="1mo")) == [("2025-03", 48)]


def test_a_year_of_two_digits_needs_its_order():
    with refused("date_order=: dmy or ymd"):
        ur.monitor(ROWS, times=["21-03-24"] * 48, every="1d")
    for order, day in ("ymd", "2021-03-24"), ("dmy", "2024-03-21"):
        timeline = ur.monitor(ROWS, times=["21-03-24 10:00"] * 48, every="1d", date_order=order)
        assert windows(timeline) == [(day, 48)]


@pytest.mark.parametrize(
    "time", [250329134500, "250329", 10**400, 1e300, "9" * 5000, [1, 2], "12:30"], ids=range(7)
)
def test_what_is_no_time_is_refused(time):
    with refused("times"):
        ur.monitor(ROWS, times=[time] * 48, every="1d")


def test_a_folders_name_is_a_column(unrisk):
    ROWS.assign(day=TIMES.dt.strftime("%F"), site="a/b").to_parquet(
        "t", partition_cols=["day", "site"]
    )
    assert windows(unrisk("monitor t --time day --json", TOO_FEW_ROWS)) == DAYS
    assert windows(unrisk("monitor t --segment site --json", TOO_FEW_ROWS)) == [("a/b", 48)]


BIG = [2**62 + 1, 2**62 + 2, None] * 16
IDS = [(str(BIG[0]), 16), (str(BIG[1]), 16), ("(missing)", 16)]


def test_one_segment_stays_one_in_python():
    assert windows(ur.monitor(ROWS, segments=[1, 1.0, "1", " 1.0"] * 12)) == [("1", 48)]
    pairs = [("web", float("nan")) for _ in range(48)]
    assert windows(ur.monitor(ROWS, segments=pairs)) == [("('web', None)", 48)]
    for ids in pd.Series(BIG, dtype="Int64"), pl.Series(BIG), pa.array(BIG):
        assert windows(ur.monitor(ROWS, segments=ids)) == IDS


def test_one_segment_stays_one_across_files(unrisk):
    def as_json(name, segments):
        records = (x | {"s": s} for x, s in zip(ROWS.to_dict("records"), segments))
        Path(name).write_text("\n".join(map(json.dumps, records)))

    def monitored():
        return windows(unrisk("monitor 1 2 --segment s --json", TOO_FEW_ROWS))

    ROWS.assign(s=1.0).to_csv("1")
    ROWS.assign(s=1).to_parquet("2")
    assert monitored() == [("1", 96)]
    as_json("1", ["2025-03-29"] * 48)
    ROWS.assign(s=np.datetime64("2025-03-29")).to_parquet("2")
    assert monitored() == [("2025-03-29", 96)]
    as_json("1", BIG)
    ROWS.assign(s=pd.array(BIG, "Int64")).to_parquet("2")
    assert monitored() == [(name, 32) for name, _ in IDS]


@pytest.mark.parametrize(
    "text",
    ["Sat 01/03/2025", "10:00 01.03.2025", "01. 03. 2025", "01 03 2025", "Sat, 1-3-25 10:00"],
)
def test_a_date_needs_its_order_wherever_it_stands(text):
    with refused("date_order="):
        ur.monitor(ROWS, times=[text] * 48, every="1d")
    for order, day in ("dmy", "2025-03-01"), ("mdy", "2025-01-03"):
        assert windows(ur.monitor(ROWS, times=[text] * 48, every="1d", date_order=order)) == [
            (day, 48)
        ]


@pytest.mark.parametrize("text", ["10:00 2025/03/01", "1 Mar 2025 10:11", "01-Mar-25"])
def test_a_date_that_shows_its_order(text):
    assert windows(ur.monitor(ROWS, times=[text] * 48, every="1d")) == [("2025-03-01", 48)]


def test_a_written_date_keeps_its_time_of_day_or_is_refused():
    for clock in "%H:%M", "%H:%M:%S.%f", "%I:%M %p":
        written = (TIMES + pd.Timedelta("49min")).dt.strftime(f"%d/%m/%Y {clock}")
        assert np.array_equal(TimeReader()(written.to_numpy()), TIMES + pd.Timedelta("49min"))
    with refused("not a time"):
        ur.monitor(ROWS, times=["29.03.2025 14.49"] * 48, every="1d")


def test_digits_that_spell_two_dates_are_refused():
    with refused("not a time"):
        ur.monitor(ROWS, times=[2003011000] * 48, every="1d")


def test_large_ids_in_a_bare_pandas_array():
    ids = pd.array([2**60, 2**60 + 1, None] * 16, "Int64")
    assert len(ur.monitor(ROWS, segments=ids).windows) == 3


@pytest.mark.parametrize(
    ("times", "every", "titles"),
    [
        ([2016, 2017, 2018], "1y", ["2016", "2017", "2018"]),
        (["2016", "2017.0", "2018"], "12mo", ["2016-01", "2017-01", "2018-01"]),
        (["2016-12-31", "2017-01-01", "2017-06-30"], "1q", ["2016-Q4", "2017-Q1", "2017-Q2"]),
        (["2016Q4", "2017-Q1", "2017 q2"], "3mo", ["2016-10", "2017-01", "2017-04"]),
    ],
)
def test_years_and_quarters(times, every, titles):
    views = list(np.random.default_rng(0).normal(size=(3, 30, 2)))
    timeline = ur.monitor(views, times=times * 10, every=every)
    assert [(window.label, window.n_rows) for window in timeline.windows] == [
        (title, 10) for title in titles
    ]
