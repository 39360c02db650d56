"""Anything with Arrow's C interface gives what the same pandas table gives."""

import os

import numpy as np
import pytest
from deployed import customers, estimate, reference, scorer
from logged import LOGS, VIEWS

import unrisk_fast as ur

duckdb = pytest.importorskip("duckdb")
pa = pytest.importorskip("pyarrow")

TABLE, Y = customers(1500, 1)
TABLE = TABLE.assign(plan=TABLE.plan.where(TABLE.luck < 0.5))
ROWS = TABLE.assign(score=scorer()(TABLE)[:, 1], y=Y, day=20250301 + TABLE.index // 500)


class Stream:
    """It has the interface and nothing else, and can be read once."""

    def __init__(self, frame):
        self._reader = pa.Table.from_pandas(frame).to_reader(max_chunksize=400)

    def __arrow_c_stream__(self, requested_schema=None):
        return self._reader.__arrow_c_stream__(requested_schema)


class Batch:
    def __init__(self, frame):
        self._batch = pa.RecordBatch.from_pandas(frame)

    def __arrow_c_array__(self, requested_schema=None):
        return self._batch.__arrow_c_array__(requested_schema)


def query(frame):
    return duckdb.from_df(frame)


@pytest.mark.parametrize("form", [query, Stream, Batch])
def test_each_argument_may_be_an_arrow_source(form):
    def columns(*names):
        return form(ROWS[list(names)])

    report = ur.estimate_risk(model=columns("score"), features=form(ROWS), reference=reference())
    assert report.shift.columns == ("plan",)
    assert report.accuracy.value == pytest.approx(estimate(TABLE).accuracy.value)

    known = ur.Reference(y=columns("y"), model=columns("score"), features=form(TABLE))
    timeline = ur.monitor(
        model=columns("score"),
        features=form(TABLE),
        reference=known,
        times=columns("day"),
        every="1d",
        weights=columns("age"),
        labels=(form(ROWS[["y"]] >= 0), columns("y")),
    )
    assert [(window.n_rows, window.n_labels) for window in timeline.windows] == [(500, 500)] * 3


@pytest.mark.parametrize("form", [query, Stream])
def test_views_models_and_votes_may_be_an_arrow_source(form):
    assert ur.estimate_risk(form(LOGS)).accuracy == ur.estimate_risk(LOGS).accuracy
    assert ur.compare_models(form(LOGS)).to_dict() == ur.compare_models(LOGS).to_dict()
    votes = LOGS[[]].assign(**{name: view.argmax(1) for name, view in zip("abc", VIEWS)})
    assert ur.rate_voters(form(votes)).accuracy == ur.rate_voters(votes).accuracy


def test_a_stream_that_was_read_already_is_named():
    stream = Stream(LOGS)
    ur.estimate_risk(stream)
    with pytest.raises(ur.InputError, match=r"views has no rows.*only once"):
        ur.estimate_risk(stream)


def test_a_query_feeds_the_daily_job(unrisk):
    reference().save("m.ref")
    os.mkdir("logs")
    logs = duckdb.from_df(ROWS)
    line = "monitor logs --model score --reference m.ref --time day --alert accuracy<0.1 --json"
    for day in np.unique(ROWS.day):
        logs.filter(f"day = {day}").write_parquet(f"logs/{day}.parquet")
        windows = unrisk(f"{line} --checkpoint job")["windows"]
    whole = ur.monitor(
        model=ROWS.score, features=TABLE, reference=reference(), times=ROWS.day, every="1d"
    )
    expected = [window.report.accuracy.value for window in whole.windows]
    assert [each["report"]["accuracy"]["value"] for each in windows] == pytest.approx(expected)
