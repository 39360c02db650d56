"""However the files are named, no row is lost or doubled, and the rows keep their order."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic import problem

import unrisk_fast as ur
from unrisk_fast._read.folders import _as_the_shell_meant
from unrisk_fast._read.inputs import find_inputs


def write(name, n_rows=300, seed=0):
    columns = [f"{view}_{c}" for view in "abc" for c in range(2)]
    table = pd.DataFrame(np.hstack(problem(2, n_rows, seed=seed)[0]), columns=columns)
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    if name.endswith("parquet"):
        table.to_parquet(name)
    else:
        table.to_csv(name, index=False)


def n_rows(unrisk, files):
    return unrisk(f"sketch {files} -o counted --json")["n_rows"]


def test_numbered_parts_and_partitions_go_in_their_natural_order(unrisk):
    names = [f"logs/month={month}/part.{i}.csv" for month in (9, 10) for i in (1, 2, 10)]
    for name in names:
        write(name, 2)
    for patterns in ["logs"], ["logs/*/*.csv"], ["logs/*"], sorted(names):
        assert list(map(str, find_inputs(patterns))) == names
    assert list(map(str, find_inputs(names[::-1]))) == names[::-1]


@given(st.sets(st.integers(0, 2000), min_size=2))
def test_what_a_shell_expands_is_put_in_order_in_any_locale(numbers):
    names = [f"part.{number}.csv" for number in sorted(numbers)]
    assert _as_the_shell_meant(sorted(names)) == names
    assert _as_the_shell_meant(sorted(names, key=lambda name: name.replace(".", ""))) == names


def test_a_lake_table_is_refused_through_a_glob_too_but_not_through_links(unrisk):
    write("t/day=1/old.parquet")
    write("t/day=1/new.parquet")
    Path("t/_delta_log").mkdir()
    Path("day").symlink_to("t/day=1")
    for files in "day", "t/**/*.parquet", "t/day=1/*", "t/day=1/new.parquet t/day=1/old.parquet":
        assert "Delta" in unrisk(f"estimate {files}", code=2)
    Path("live").mkdir()
    Path("live/new.parquet").symlink_to("../t/day=1/new.parquet")
    assert n_rows(unrisk, "live") == 300


def test_a_writers_attempts_are_left_out_and_a_partition_with_an_underscore_is_not(unrisk):
    write("logs/_day=1/part-0.parquet")
    write("logs/_temporary/0/part-0.parquet")
    for files in "logs", "logs/*", "logs/**/*.parquet", "logs/_day=1 logs/_temporary":
        assert n_rows(unrisk, files) == 300


@pytest.mark.parametrize(("n_plain", "n_zipped"), [(300, 300), (300, 100), (100, 300)])
def test_a_log_beside_its_gzipped_twin_counts_once(unrisk, n_plain, n_zipped):
    write("logs/a.csv")
    lines = Path("logs/a.csv").read_bytes().splitlines(keepends=True)
    Path("logs/a.csv").write_bytes(b"".join(lines[: 1 + n_plain]))
    Path("logs/a.csv.gz").write_bytes(gzip.compress(b"".join(lines[: 1 + n_zipped])))
    for files in "logs", "logs/a.csv logs/a.csv.gz":
        assert n_rows(unrisk, files) == 300


@pytest.mark.parametrize("other", ["a.csv.gz", "a.parquet", "a.csv.1", "000000_0", "b.txt"])
def test_a_file_that_may_be_a_copy_or_a_part_stops_the_run(unrisk, other):
    write("logs/a.csv")
    Path("logs/notes.txt").write_text("These are the scores of March.\n")
    assert n_rows(unrisk, "logs") == 300
    write(f"logs/{other}", seed=1)
    assert other in unrisk("estimate logs", code=2)


@pytest.mark.parametrize("other", ["b.orc", "b.log.zst", "000000_0.snappy"])
def test_a_file_of_rows_that_cannot_be_read_stops_the_run(unrisk, other):
    write("logs/a.csv")
    Path("logs", other).write_bytes(bytes(range(256)))
    assert other in unrisk("estimate logs", code=2)


@pytest.mark.parametrize(
    ("names", "n"), [(["part-0", "part-1", "part-2"], 90), (["mon", "tue", "wed"], 900)]
)
def test_shards_are_not_taken_for_views(unrisk, names, n):
    for seed, name in enumerate(names):
        np.save(name, sum(problem(3, n, seed=seed)[0]))
    assert "different rows" in unrisk("estimate *.npy", code=2)


def test_numbered_views_are_still_views(unrisk):
    for i, view in enumerate(problem(3, 900)[0]):
        np.save(f"v{i}", view)
    assert n_rows(unrisk, "v*.npy") == 900


def test_a_sketch_counts_once_beside_a_sum_that_holds_it(unrisk):
    for i in range(3):
        write(f"{i}.csv", seed=i)
        unrisk(f"sketch {i}.csv -o {i}.sketch")
    unrisk("merge 1.sketch 2.sketch -o late")
    unrisk("merge 0.sketch 1.sketch -o early")
    assert "count twice" in unrisk("merge early late -o both", code=2)
    shutil.copy("0.sketch", "copy.sketch")
    for _ in range(2):
        assert unrisk("merge *.sketch early -o all.sketch --json")["n_rows"] == 900
    assert unrisk("estimate *.sketch --json")["n_rows"] == 900
    assert "among the inputs" in unrisk("merge 0.sketch all.sketch -o all.sketch", code=2)


@pytest.mark.parametrize("flags", ["--features a --features b", "--reference a --reference b"])
def test_a_flag_that_is_given_twice_is_refused(unrisk, capsys, flags):
    with pytest.raises(SystemExit, match="2"):
        unrisk(f"estimate t.csv {flags}")
    assert "given twice" in capsys.readouterr().err


def test_a_view_that_is_given_twice_is_refused(unrisk):
    assert "given twice" in unrisk("estimate t.csv --view a=a_0,a_1 --view a=b_0,b_1", code=2)


def test_a_spark_stream_gives_only_its_committed_files(unrisk):
    for name in "aa", "bb", "failed":
        write(f"out/day=1/part-0-{name}.parquet")
    Path("out/_spark_metadata").mkdir()
    for log, name in ("9.compact", "aa"), ("10", "bb"):
        entry = {"path": f"s3://logs/out/day=1/part-0-{name}.parquet", "action": "add"}
        Path("out/_spark_metadata", log).write_text(f"v1\n{json.dumps(entry)}")
    for files in "out", "out/day=1/*":
        assert n_rows(unrisk, files) == 600


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl"])
def test_a_view_whose_first_rows_are_null_is_not_left_out(unrisk, name):
    views = dict(zip("abcd", np.array(problem(2, 2000, n_views=4)[0]).tolist()))
    views["d"][:20] = [None] * 20
    pd.DataFrame(views).to_csv("t.csv", index=False)
    pd.DataFrame(views).to_json("t.jsonl", orient="records", lines=True)
    assert len(unrisk(f"estimate {name} --allow-missing --json")["views"]) == 4
    views["d"][:1200] = [None] * 1200
    assert len(ur.estimate_risk(pd.DataFrame(views), allow_missing=True).views) == 4


def test_a_flag_for_columns_is_refused_where_only_stored_files_are_read(unrisk):
    write("t.csv")
    unrisk("sketch t.csv -o t.sketch")
    ur.Reference(*problem(2)).save("t.ref")
    assert "were fixed" in unrisk("estimate t.sketch --reference t.ref --weight w", code=2)
