"""The same table gives the same report through every format and every library."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import unrisk_fast as ur

duckdb = pytest.importorskip("duckdb")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")

N = 240
TEXTS = np.array(["plain", 'a "quote", and comma', "Zoë 東京", "two\nlines", "a;b|c"])
COLUMNS = {
    "number": lambda z: z.round(5),
    "whole": lambda z: (10 * z).astype(int),
    "code": lambda z: 10**12 + np.digitize(z, [-1, 0, 1]),
    "third": lambda z: z.round() / 3,
    "gaps": lambda z: np.where(z > 1, np.nan, z.round(3)),
    "truth": lambda z: z > 0,
    "text": lambda z: TEXTS[np.digitize(z, [-1, -0.3, 0.3, 1])],
    "text_with_gaps": lambda z: np.where(z > 1, None, TEXTS[(z > 0).astype(int)]),
}
WRITERS = {
    "pandas.csv": lambda t, path: t.to_csv(path, index=False),
    "comma.csv": lambda t, path: t.to_csv(
        path, index=False, sep=";", decimal=",", encoding="utf-16"
    ),
    "pandas.tsv.gz": lambda t, path: t.to_csv(path, sep="\t", index=False, na_rep="\\N"),
    "pandas.jsonl": lambda t, path: t.to_json(path, orient="records", lines=True),
    "pandas.parquet": lambda t, path: t.to_parquet(path),
    "pandas.feather": lambda t, path: t.to_feather(path),
    "pandas.xlsx": lambda t, path: t.to_excel(path, index=False),
    "polars.csv": lambda t, path: pl.from_pandas(t).write_csv(path),
    "polars.parquet": lambda t, path: pl.from_pandas(t).write_parquet(path),
    "duckdb.csv": lambda t, path: duckdb.from_df(t).write_csv(path),
    "duckdb.parquet": lambda t, path: duckdb.from_df(t).write_parquet(path),
}
LIBRARIES = {
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "duckdb": duckdb.from_df,
    "nullable pandas": pd.DataFrame.convert_dtypes,
    "lists": lambda t: t.to_dict("list"),
}
KINDS = st.lists(st.sampled_from(list(COLUMNS)), min_size=2, max_size=5, unique=True)


def tables(kinds, seed, is_broken):
    """Returns the reference and the logs, in which the first column may be stuck. An odd seed gives
    those of a regression."""
    rng = np.random.default_rng(seed)
    causes = rng.normal(size=2 * N) + rng.normal(size=(len(kinds), 2 * N))
    table = pd.DataFrame({kind: COLUMNS[kind](z) for kind, z in zip(kinds, causes)})
    table["id"] = np.arange(2 * N)
    table["score"] = expit(causes.mean(0)).round(6)
    table["y"] = (rng.random(2 * N) < table.score).astype(int)
    if seed % 2:
        table["score"] = (5000 * table.score).round(2)
        table["y"] = (table.score + 300 * rng.normal(size=2 * N)).round().astype(int)
    now = table[N:].reset_index(drop=True)
    if is_broken:
        now[kinds[0]] = table[kinds[0]].dropna().iloc[0]
    return table[:N], now


def report_of(valid, now, kinds, as_valid=pd.DataFrame, as_now=pd.DataFrame):
    reference = ur.Reference(y=valid.y, model=valid.score, features=as_valid(valid[kinds]))
    report = ur.estimate_risk(
        model=now.score,
        features=as_now(now[kinds]),
        reference=reference,
        labels=(now.index[::3], now.y[::3]),
    )
    return report.to_dict()


def assert_same(report, expected):
    for key in "verdict", "reasons", "notes", "n_rows", "method":
        assert report[key] == expected[key]
    assert report["shift"]["summary"] == expected["shift"]["summary"]
    for key in ("mae", "r2") if expected["kind"] == "values" else ("accuracy", "risk"):
        assert report[key] == pytest.approx(expected[key], rel=1e-4, abs=1e-4)


@settings(max_examples=12)
@given(KINDS, st.integers(0, 999), st.booleans(), st.permutations(list(WRITERS)))
def test_every_format_gives_the_tables_report(unrisk, kinds, seed, is_broken, formats):
    valid, now = tables(kinds, seed, is_broken)
    paths = []
    for part, name in zip([valid, now.drop(columns="y"), now[["id", "y"]][::3]], formats):
        WRITERS[name](part, name)
        paths.append(name)
    unrisk(f"reference {paths[0]} --model score --features auto --label y -o m.ref")
    line = f"estimate {paths[1]} --reference m.ref --labels {paths[2]} --on id --label y"
    alert = "mae>1e9" if seed % 2 else "accuracy<0.01"
    assert_same(unrisk(f"{line} --alert {alert} --json"), report_of(valid, now, kinds))


@settings(max_examples=8)
@given(KINDS, st.integers(0, 999), st.booleans(), st.permutations(list(LIBRARIES)))
def test_every_library_gives_the_same_report(kinds, seed, is_broken, libraries):
    valid, now = tables(kinds, seed, is_broken)
    report = report_of(valid, now, kinds, LIBRARIES[libraries[0]], LIBRARIES[libraries[1]])
    assert_same(report, report_of(valid, now, kinds))
