"""Ids of groups, and a reference's times, on their way through the gate."""

import numpy as np
import pandas as pd
import pytest

import unrisk_fast as ur
from unrisk_fast._check.gate import read_scores


def log(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    score = rng.uniform(0.01, 0.99, n_rows)
    return pd.DataFrame(
        {
            "score": score,
            "y": (rng.random(n_rows) < score).astype(int),
            "ts": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(n_rows), "min"),
            "customer": [f"c{i}" for i in rng.integers(n_rows // 5, size=n_rows)],
        }
    )


def codes(ids):
    return read_scores(None, model=np.linspace(0.1, 0.9, len(ids)), groups=ids).groups.tolist()


def test_rows_share_a_code_only_if_they_share_an_id():
    ids = ["a", "b", "a", 7, (1, "x"), 2**70, (1, "x"), "007", 2.5, b"c"]
    assert pd.factorize(np.array(codes(ids)))[0].tolist() == [0, 1, 0, 2, 3, 4, 3, 5, 6, 7]


@pytest.mark.parametrize(
    "ids", [[7.0, 8.0], ["7", " 8"], np.array([7, 8], "u1"), pd.Series([7, 8], dtype="category")]
)
def test_an_id_has_one_code_however_it_is_written(ids):
    assert codes(ids) == codes([7, 8])


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (["a", None, "b"], "groups, row 1: a missing value names no group"),
        ([1.0, 2.0, np.nan], "groups, row 2: a missing value names no group"),
        (["a", "b"], "groups has 2 values for 3 rows"),
        ([[1, 2], [3], [4]], "groups must hold one value a row"),
    ],
)
def test_bad_ids_are_refused(ids, message):
    with pytest.raises(ur.InputError, match=message):
        read_scores(None, model=[0.1, 0.2, 0.7], groups=ids)


@pytest.mark.parametrize("n_rows", [500, 60_000])
@pytest.mark.parametrize("in_memory", [True, False])
def test_a_reference_keeps_its_times_and_groups_in_order(unrisk, monkeypatch, n_rows, in_memory):
    if not in_memory:
        monkeypatch.setattr("unrisk_fast._jobs.files.source.VALUES_IN_MEMORY", 0)
    table = log(n_rows)
    table.to_csv("valid.csv", index=False)
    unrisk("reference valid.csv --model score --label y --time ts --group customer -o model.ref")
    made = ur.Reference(y=table.y, model=table.score, times=table.ts, groups=table.customer)

    for reference in made, ur.Reference.load("model.ref"):
        rows = reference._fit.rows
        kept = (rows.times - np.datetime64("2024-01-01", "s").astype(int)) // 60
        assert len(kept) == min(n_rows, 50_000) and (np.diff(kept) > 0).all()
        assert rows.y.tolist() == table.y[kept].tolist()
        assert rows.groups.tolist() == codes(table.customer[kept])


def test_a_reference_names_a_bad_time():
    with pytest.raises(ur.InputError, match="times, row 1: 'soon' is not a time"):
        ur.Reference(y=[0, 1], model=[0.2, 0.7], times=["2024-01-01", "soon"])
