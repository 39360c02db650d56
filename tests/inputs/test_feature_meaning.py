"""A feature means the same in every form, and values that a model tells apart stay apart."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import unrisk_fast as ur
from unrisk_fast._check.features import read_feature_table
from unrisk_fast._data.features import FeatureTable, are_gaps, are_texts

MAKE = "reference {} --model score --features auto --label y -o ref"


def coded(cells, is_typed=True):
    return read_feature_table({"x": cells}, len(cells), () if is_typed else ["x"]).coded()


def shops(regions, seed=0, spoil=lambda region: region, n=2500):
    """The model leans on the first region, and knows it only as it was spelt."""
    rng = np.random.default_rng(seed)
    place = rng.integers(len(regions), size=n)
    x = rng.normal(size=(2, n)) + rng.normal(size=n) + (place == 0)
    given = [spoil(regions[j]) for j in place]
    is_known = np.array([region == regions[0] for region in given])
    y = x[0] - x[1] + 4 * (place == 0) - 2 + rng.logistic(size=n) > 0
    score = expit(x[0] - x[1] + 4 * is_known - 2)
    return pd.DataFrame({"u": x[0], "v": x[1], "region": given, "score": score, "y": y * 1})


def shift_between(before, now):
    inputs = ["u", "v", "region"]
    reference = ur.Reference(y=before.y, model=before.score, features=before[inputs])
    return ur.estimate_risk(model=now.score, features=now[inputs], reference=reference).shift


CELLS = st.one_of(
    st.none(),
    st.integers(-5, 10**8),
    st.integers(-5, 10**8).map(str),
    st.sampled_from(["NA", "null", "nan", "", "EU", "1.5", "007"]),
)


@given(st.lists(CELLS, min_size=1, max_size=8))
def test_beside_a_table_without_types_each_cell_has_its_plain_reading(cells):
    untyped = coded(cells, is_typed=False)
    first, second = np.split(FeatureTable.joined([coded(cells), untyped]).cells, 2)
    assert first.tolist() == second.tolist() == untyped.cells.tolist()


def test_a_typed_table_keeps_a_text_apart_from_what_it_spells():
    cells = coded([1, "1", None, "NA", "null"]).cells[:, 0]
    assert len(set(cells)) == 5
    assert are_texts(cells).tolist() == [False, True, False, True, True]
    assert are_gaps(coded(["NA"], is_typed=False).cells).all()


@pytest.mark.parametrize(
    ("regions", "spoil"),
    [(["NA", "EU"], lambda region: None if region == "NA" else region), ([1, 2], str)],
)
def test_a_change_of_type_that_the_model_minds_is_named(regions, spoil):
    assert shift_between(shops(regions), shops(regions, 1, spoil)).columns[0] == "region"


def test_a_quantity_that_is_logged_as_text_is_no_change():
    before, now = (shops(["US", "EU"], seed) for seed in range(2))
    before["u"] = (100 + 20 * before.u).round().astype(int)
    now["u"] = (100 + 20 * now.u).round().astype(int).astype(str)
    assert shift_between(before, now).kind == "none"


@pytest.mark.parametrize("regions", [["NA", "EU"], ["1", "2"]])
@pytest.mark.parametrize("names", [("a.csv", "b.parquet"), ("a.parquet", "b.csv")])
def test_a_change_of_format_is_no_change(unrisk, regions, names):
    for seed, name in enumerate(names):
        getattr(shops(regions, seed), f"to_{name[2:]}")(name, index=False)
    unrisk(MAKE.format(names[0]))
    assert unrisk(f"estimate {names[1]} --reference ref --json")["shift"]["kind"] == "none"


RECORDS = [None, {"age": 30, "home": {"city": "Oslo"}}, {"age": 41, "home": {"city": None}}]


@pytest.mark.parametrize("form", [dict, pa.table, pl.DataFrame, pd.DataFrame])
def test_the_fields_of_records_are_features(form):
    table = read_feature_table(form({"user": RECORDS}), 3)
    assert table.names == ("user_age", "user_home_city")
    flat = read_feature_table({"a": [None, 30, 41], "b": [None, "Oslo", None]}, 3)
    assert table.coded().cells.tolist() == flat.coded().cells.tolist()


@pytest.mark.parametrize("name", ["t.parquet", "t.jsonl"])
def test_records_and_lists_in_a_file_keep_their_values(unrisk, name):
    rng = np.random.default_rng(0)
    inputs = {
        "user": [{"age": 20 + i % 7, "home": {"city": "AB"[i % 2]}} for i in range(200)],
        "route": rng.choice(["Oslo", "Rome"], (200, 2)).tolist(),
        "stores": (2**60 + rng.integers(3, size=(200, 2))).tolist(),
    }
    inputs["stores"][5] = None
    table = pa.table(inputs | shops([1], n=200)[["score", "y"]].to_dict("list"))
    pq.write_table(table, "t.parquet")
    pl.from_arrow(table).write_ndjson("t.jsonl")
    unrisk(MAKE.format(name))
    reference = ur.Reference.load("ref")
    assert reference.features[:3] == ("user_age", "user_home_city", "route[0]")
    cells = reference._fit.rows.features.cells
    assert [len(set(column)) for column in cells.T] == [7, 2, 2, 2, 4, 4]


def test_lists_of_many_lengths_are_left_out_or_refused_by_name(unrisk):
    tags = [["new", "red", "big"][: 1 + i % 3] for i in range(200)]
    shops([1], n=200).assign(tags=tags).to_parquet("t.parquet")
    assert "'tags' (lists of many lengths)" in unrisk(MAKE.format("t.parquet"))
    assert "'tags'" in unrisk(MAKE.format("t.parquet").replace("auto", "u,tags"), code=2)


def test_a_partition_is_a_feature_if_it_varies_and_is_no_date(unrisk):
    table = shops(["US", "EU"]).assign(day=["2025-03-01", "2025-03-02"] * 1250, split="valid")
    table.to_parquet("valid", partition_cols=["split", "day", "region"])
    unrisk(MAKE.format("valid"))
    assert ur.Reference.load("ref").features == ("u", "v", "region")
    shops(["US", "EU"], 1, str.lower).to_parquet("logs.parquet")
    said = unrisk("estimate logs.parquet --reference ref --alert accuracy<0.1 --json")
    assert said["shift"]["kind"] == "broken columns" and said["shift"]["columns"][0] == "region"


def test_a_table_that_was_read_as_text_is_no_change():
    now = shops([1, 2], 1).astype({"u": str, "v": str, "region": str})
    assert shift_between(shops([1, 2]), now).kind == "none"


def test_rows_that_lack_a_rare_category_have_not_changed():
    def rows(seed):
        rng = np.random.default_rng(seed)
        z = rng.normal(size=1500)
        places = np.digitize(z + 0.7 * rng.normal(size=1500), [-0.5, 0.6])
        features = {"a": z + rng.normal(size=1500), "b": z + 0.5 * rng.normal(size=1500)}
        odds = features["a"] - features["b"] + places - 1
        features["city"] = np.array(["Lyon", "Oslo", "Rome"])[places]
        return {"model": odds, "features": features}, odds + rng.logistic(size=1500) > 0

    known, y = rows(0)
    known["features"]["city"][3] = "Bern"
    report = ur.estimate_risk(**rows(1)[0], reference=ur.Reference(y=y, **known))
    assert report.shift.kind == "none"
