"""Long integer codes and texts keep their identity, from every library and every file format."""

import csv
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from scipy.special import expit

import unrisk_fast as ur
from unrisk_fast._check.features import read_feature_table
from unrisk_fast._read.inputs import Dialect, Input

TYPES = {"signed": pa.int64(), "unsigned": pa.uint64(), "text": pa.string(), "real": pa.float64()}
NULLABLE = {
    pa.int64(): pd.Int64Dtype(),
    pa.uint64(): pd.UInt64Dtype(),
    pa.string(): pd.StringDtype(),
    pa.float64(): pd.Float64Dtype(),
}


def in_arrow(table):
    return pa.table({name: pa.array(cells, TYPES[name]) for name, cells in table.items()})


def in_pandas(table):
    """pandas' own constructor would round a list of integers on both sides of 2^63."""
    return in_arrow(table).to_pandas(types_mapper=NULLABLE.get)


def in_polars(table):
    return pl.from_arrow(in_arrow(table))


def as_categories(table, ordered):
    columns = {}
    for name, cells in table.items():
        values = list(dict.fromkeys(cell for cell in cells if cell is not None))
        codes = [-1 if cell is None else values.index(cell) for cell in cells]
        categories = pa.array(values, TYPES[name]).to_pandas()
        columns[name] = pd.Categorical.from_codes(codes, categories, ordered)
    return pd.DataFrame(columns)


def as_masked(table):
    columns = {}
    for name, cells in table.items():
        filled = pa.array(cells, TYPES[name]).fill_null("" if name == "text" else 0)
        columns[name] = np.ma.array(np.asarray(filled), mask=[cell is None for cell in cells])
    return columns


def as_rows(table, gap=None):
    return [[gap if cell is None else cell for cell in row] for row in zip(*table.values())]


def as_records(table):
    return [dict(zip(table, row)) for row in as_rows(table)]


def by_column(convert, table):
    return {name: convert(table[name]) for name in TYPES}


IN_MEMORY = {
    "lists with NaN": lambda t: dict(zip(t, zip(*as_rows(t, np.nan)))),
    "rows": as_rows,
    "object array": lambda t: np.array(as_rows(t), object),
    "masked arrays": as_masked,
    "pandas": in_pandas,
    "pandas arrays": lambda t: by_column(lambda cells: cells.array, in_pandas(t)),
    "pandas indexes": lambda t: by_column(pd.Index, in_pandas(t)),
    "pandas objects": lambda t: in_pandas(t).astype(object),
    "pandas on Arrow": lambda t: in_arrow(t).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas categories": lambda t: as_categories(t, ordered=False),
    "pandas ordered categories": lambda t: as_categories(t, ordered=True),
    "Polars": in_polars,
    "Polars, 128 bits": lambda t: in_polars(t).cast({"signed": pl.Int128, "unsigned": pl.Int128}),
    "Arrow": in_arrow,
    "Arrow batch": lambda t: in_arrow(t).to_batches()[0],
    "Arrow dictionaries": lambda t: by_column(lambda cells: cells.dictionary_encode(), in_arrow(t)),
    "decimals": lambda t: t | {"signed": [x if x is None else Decimal(x) for x in t["signed"]]},
}


def write_csv(table, path):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(table), *as_rows(table)])


def write_arrow(table, path):
    with pa.ipc.new_file(str(path), in_arrow(table).schema) as writer:
        writer.write_table(in_arrow(table))


WRITERS = {
    "csv": write_csv,
    "jsonl": lambda t, path: path.write_text("\n".join(map(json.dumps, as_records(t)))),
    "json": lambda t, path: path.write_text(json.dumps(as_records(t))),
    "parquet": lambda t, path: pq.write_table(in_arrow(t), path),
    "arrow": write_arrow,
}


def cells_of(features, n_rows, untyped=()):
    return read_feature_table(features, n_rows, untyped).coded().cells


def cells_in(path, names):
    with Input((path,)).open(Dialect(gaps=True)) as source:
        chunks = list(source.chunks([], names))
    untyped = () if chunks[0].has_types else names
    return np.vstack([cells_of(chunk.columns, len(chunk), untyped) for chunk in chunks])


def near(*centres):
    return st.builds(int.__add__, st.sampled_from(centres), st.integers(-3, 3))


# The first three centres are where float32, float64 and int64 stop holding every whole number.
ROW = st.fixed_dictionaries(
    {
        "signed": st.none() | near(2**24, 2**53 + 3, 2**63 - 4, -(2**53) - 3, 4 - 2**63, 10**17, 0),
        "unsigned": st.none() | near(2**24, 2**53 + 3, 2**63, 2**64 - 4, 3),
        "text": st.none() | st.text('ab,"é蟻', max_size=4).map(lambda text: f"x{text}"),
        "real": st.none() | st.floats(-1e6, 1e6),
    }
)
GAPLESS = {"signed": 10**17, "unsigned": 2**64 - 1, "text": "x", "real": 0.1}


# Shrinking a failure would take minutes, and the tables are small already.
@settings(phases=[Phase.explicit, Phase.generate])
@given(st.lists(ROW, min_size=1, max_size=8))
@example([GAPLESS, GAPLESS | {"signed": 10**17 + 1, "unsigned": 2**64 - 2}])
@example([GAPLESS, dict.fromkeys(TYPES)])
def test_one_table_gives_the_same_cells_through_every_form(tmp_path, rows):
    table = {name: [row[name] for row in rows] for name in TYPES}
    cells = cells_of(table, len(rows))
    for name, coded in zip(("signed", "unsigned", "text"), cells.T):
        assert len(set(table[name])) == len(set(coded)) == len(set(zip(table[name], coded)))

    for form, convert in IN_MEMORY.items():
        np.testing.assert_array_equal(cells_of(convert(table), len(rows)), cells, form)
    for suffix, write in WRITERS.items():
        path = tmp_path / f"table.{suffix}"
        write(table, path)
        np.testing.assert_array_equal(cells_in(path, list(TYPES)), cells, suffix)


@pytest.mark.parametrize(("dtype", "first"), [("i8", -(2**63)), ("i8", 10**17), ("u8", 2**64 - 9)])
def test_numpy_integers_and_their_files(tmp_path, dtype, first):
    codes = [first + i for i in range(9)]
    array = np.array(codes, dtype)
    cells = cells_of({"code": list(map(str, codes))}, 9)
    assert len(np.unique(cells)) == 9
    for features in (
        array,
        array[:, None],
        np.rec.fromarrays([array]),
        {"code": list(array[:, None])},
    ):
        np.testing.assert_array_equal(cells_of(features, 9), cells)
    np.savez(tmp_path / "table.npz", code=array)
    np.testing.assert_array_equal(cells_in(tmp_path / "table.npz", ["code"]), cells)


@pytest.mark.parametrize("other", [0.5, np.nan, 2**63])
def test_integers_in_a_list_are_not_rounded_to_suit_their_neighbours(other):
    codes = [-(10**17), -(10**17) - 1]
    cells = cells_of(np.array(codes), 2)
    np.testing.assert_array_equal(cells_of({"code": [*codes, other]}, 3)[:2], cells)
    np.testing.assert_array_equal(cells_of([[code, other] for code in codes], 2)[:, :1], cells)


def stores(seed, recoded=False):
    """Eight stores have codes that differ only in the last of 18 digits. After the recoding, the
    model takes each store for another one."""
    rng = np.random.default_rng(seed)
    effects = np.linspace(-2, 2, 8)
    store = rng.integers(8, size=3000)
    x = rng.normal(size=(3000, 3)) + rng.normal(size=(3000, 1)) + 0.6 * effects[store, None]
    y = x[:, 0] - x[:, 1] + effects[store] + rng.logistic(size=3000) > 0
    logged = (store + 4) % 8 if recoded else store
    table = pd.DataFrame(x, columns=[*"abc"])
    table["store"] = pd.array(123456789012345670 + logged, "Int64")
    table.loc[::100, "store"] = None
    return table.assign(score=expit(x[:, 0] - x[:, 1] + effects[logged]), y=y.astype(int))


def test_a_recoding_in_the_last_of_18_digits_is_found():
    def given(table):
        return {"model": table.score, "features": table[[*"abc", "store"]]}

    reference = ur.Reference(y=stores(0).y, **given(stores(0)))
    assert ur.estimate_risk(**given(stores(1)), reference=reference).shift.kind == "none"
    report = ur.estimate_risk(**given(stores(1, recoded=True)), reference=reference)
    assert report.shift.columns == ("store",)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_the_recoding_is_found_in_files_of_any_format(unrisk, suffix):
    def shift_in(table):
        logs = pl.from_pandas(table.drop(columns="y"))
        writers = {"csv": logs.write_csv, "jsonl": logs.write_ndjson, "parquet": logs.write_parquet}
        writers[suffix](Path(f"logs.{suffix}"))
        return unrisk(f"estimate logs.{suffix} --reference model.ref --json")["shift"]

    stores(0).to_parquet("valid.parquet")
    unrisk("reference valid.parquet --model score --features auto --label y -o model.ref")
    assert shift_in(stores(1))["kind"] == "none"
    assert shift_in(stores(1, recoded=True))["columns"] == ["store"]
