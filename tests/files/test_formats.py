import codecs
import gzip
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from synthetic import problem

import unrisk_fast as ur

RAW, Y = problem(3, 600)
VIEWS = {name: view.round(4) for name, view in zip(["left_eye", "nose", "right_eye"], RAW)}
CLASSES = ["big_cat", "dog", "eel"]
TABLE = pd.DataFrame(
    {"user_id": range(600), "note": 'a, "b";\nc'}
    | {f"{name}_{c}": view[:, j] for name, view in VIEWS.items() for j, c in enumerate(CLASSES)}
)
LISTS = pd.DataFrame({name: view.tolist() for name, view in VIEWS.items()})
NESTED = pd.DataFrame(
    {name: [dict(zip(CLASSES, row)) for row in view] for name, view in VIEWS.items()}
)
CSV = TABLE.drop(columns="note").to_csv(index=False)
EXPECTED = ur.estimate_risk(VIEWS).risk.value


def saved(save, *args, **options):
    save(file := io.BytesIO(), *args, **options)
    return file.getvalue()


def arrow_stream(file):
    with pa.ipc.new_stream(file, (table := pa.table(TABLE)).schema) as writer:
        writer.write_table(table, max_chunksize=250)


FORMS = {
    "parquet": TABLE.to_parquet(row_group_size=250),
    "parquet lists": LISTS.to_parquet(),
    "parquet structs": NESTED.to_parquet(),
    "gzipped parquet": gzip.compress(TABLE.to_parquet()),
    "arrow": saved(TABLE.to_feather),
    "arrow stream": saved(arrow_stream),
    "npz": saved(np.savez, **VIEWS, y=Y, classes=CLASSES),
    "compressed npz": saved(
        np.savez_compressed, **{n: np.asfortranarray(v) for n, v in VIEWS.items()}
    ),
    "npy, views first": saved(np.save, np.array([*VIEWS.values()])),
    "npy, rows first": saved(np.save, np.stack([*VIEWS.values()], axis=1)),
    "npy records": saved(np.save, TABLE.drop(columns="note").to_records()),
    "quotes and an index": TABLE.to_csv(),
    "columns in another order": TABLE.iloc[:, ::-1].to_csv(index=False),
    "R's index": TABLE.to_csv(index_label=False),
    "tsv": TABLE.to_csv(sep="\t"),
    "gzip": gzip.compress(CSV.encode()),
    "BOM and CRLF": "\ufeff" + CSV.replace("\n", "\r\n"),
    "CR": CSV.replace("\n", "\r"),
    "UTF-16": CSV.encode("utf-16"),
    "UTF-16 BE": codecs.BOM_UTF16_BE + CSV.encode("utf-16-be"),
    "decimal commas": TABLE.to_csv(sep=";", decimal=","),
    "quoted decimal commas": TABLE.to_csv(decimal=","),
    "spaces and capitals": TABLE.rename(
        columns=lambda x: f" {x.replace('_', ' ').title()} "
    ).to_csv(),
    "a title": "Scores, March\nexported,,,,,,,,,\n\n" + CSV,
    "empty rows": CSV.replace("\n7,", "\n\n,,,,,,,,,\n7,") + "\n,,,,,,,,,\n",
    "a repeated header": CSV.replace("\n300,", f"\n{CSV.split()[0]}\n300,"),
    "typeset minus signs": CSV.replace("-", "\u2212"),
    "csv lists": LISTS.to_csv(),
    "json lines": TABLE.to_json(orient="records", lines=True),
    "json lists": LISTS.to_json(orient="records", lines=True).replace("\n", "\r\n\n"),
    "json objects": NESTED.to_json(orient="records", lines=True),
    "json numbers as text": TABLE.astype(str).to_json(orient="records", lines=True),
    "a json array": TABLE.to_json(orient="records", indent=1),
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("unrisk_fast._read.text_files.BLOCK_BYTES", 9000)
    monkeypatch.setattr("unrisk_fast._read.numpy_files.CHUNK_CELLS", 2000)


def write(content, name="scores"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_result(unrisk, form):
    write(FORMS[form])
    report = unrisk("estimate scores --json")
    assert (report["n_rows"], len(report["views"])) == (600, 3)
    assert report["risk"]["value"] == pytest.approx(EXPECTED, abs=1e-6)


@pytest.mark.parametrize("form", ["gzip", "parquet", "npz", "UTF-16"])
def test_standard_input(form):
    done = subprocess.run(
        [sys.executable, "-m", "unrisk_fast", "estimate", "-", "--json"],
        input=FORMS[form],
        capture_output=True,
    )
    assert b"error" not in done.stderr and json.loads(done.stdout)["risk"][
        "value"
    ] == pytest.approx(EXPECTED, abs=1e-6)


def test_folders_globs_and_mixed_formats(unrisk):
    Path("logs/day=2").mkdir(parents=True)
    TABLE[:200].to_csv("logs/a.csv.gz")
    TABLE[200:400].iloc[:, ::-1].rename(columns=str.upper).to_json(
        "logs/b.jsonl", orient="records", lines=True
    )
    TABLE[400:].to_parquet("logs/day=2/c.parquet")
    TABLE[:0].to_csv("logs/empty.csv")
    for clutter in "_SUCCESS", ".hidden.csv", "notes.md":
        write("x", f"logs/{clutter}")
    for files in "logs", "logs/*.gz logs/*.jsonl logs/**/*.parquet logs/a.csv.gz":
        assert unrisk(f"estimate {files} --json")["risk"]["value"] == pytest.approx(
            EXPECTED, abs=1e-6
        )
    for name, view in VIEWS.items():
        np.save(name, view)
    assert unrisk("estimate *.npy --json")["risk"]["value"] == pytest.approx(EXPECTED, abs=1e-6)


@pytest.mark.parametrize(
    ("kind", "log"),
    [
        ("Delta", "_delta_log/00000000000000000000.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
        ("Iceberg", "metadata/v2.metadata.json"),
    ],
)
def test_a_table_that_keeps_its_removed_files_is_refused(unrisk, kind, log):
    Path("lake/t/data/day=1").mkdir(parents=True)
    Path("lake/t", log).parent.mkdir()
    write("{}", f"lake/t/{log}")
    TABLE.to_parquet("lake/t/data/day=1/a.parquet")
    for folder in "lake", "lake/t", "lake/t/data/day=1":
        assert f"lake/t is a table in the {kind} format" in unrisk(f"estimate {folder}", code=2)
    assert unrisk("estimate lake/t/data/day=1/a.parquet --json")["n_rows"] == 600


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [("000000_0", FORMS["parquet"], "no known suffix"), ("b.csv.zst", b"", "not by gzip")],
    ids=["no suffix", "zstd"],
)
def test_a_folder_leaves_out_no_file_that_plainly_holds_rows(unrisk, name, content, cause):
    Path("logs").mkdir()
    write(CSV, "logs/a.csv")
    write(content, f"logs/{name}")
    said = unrisk("estimate logs", code=2)
    assert name in said and cause in said
    Path("logs", name).rename(f"logs/_{name}")
    write(FORMS["parquet"], "logs/_metadata")
    said = unrisk("estimate logs")
    assert "600 rows" in said and f"left out '_{name}';" in said


def test_a_folder_of_numpy_files_needs_no_pyarrow(tmp_path):
    (tmp_path / "day=1").mkdir()
    np.savez(tmp_path / "day=1" / "a.npz", **VIEWS)
    program = """import sys
sys.modules["pyarrow"] = None
from unrisk_fast._cli.main import main
sys.exit(main(["estimate", sys.argv[1], "--json"]))"""
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path])
    assert json.loads(printed)["risk"]["value"] == pytest.approx(EXPECTED, abs=1e-6)


def test_columns_named_by_flags_and_votes(unrisk):
    TABLE.to_csv("t.csv")
    flags = " ".join(f"--view {n}={','.join(f'{n}_{c}' for c in CLASSES)}" for n in VIEWS)
    assert unrisk(f"estimate t.csv {flags} --json")["risk"]["value"] == pytest.approx(
        EXPECTED, abs=1e-6
    )
    votes = pd.DataFrame({name: np.array(CLASSES)[view.argmax(1)] for name, view in VIEWS.items()})
    votes.to_csv("v.csv")
    report = unrisk("estimate v.csv --views left_eye,nose,right_eye --json")
    assert (
        report["classes"] == CLASSES
        and report["risk"]["value"] == ur.estimate_risk(dict(votes)).risk.value
    )


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table])
def test_tables_in_python(convert):
    for table in TABLE.iloc[:, ::-1], LISTS:
        assert ur.estimate_risk(convert(table.to_dict("list"))).risk.value == pytest.approx(
            EXPECTED, abs=1e-6
        )
    frames = {name: dict(zip(CLASSES, view.T)) for name, view in VIEWS.items()}
    frames["nose"] = dict(reversed(frames["nose"].items()))
    report = ur.estimate_risk({name: convert(frame) for name, frame in frames.items()})
    assert report.classes == tuple(CLASSES) and report.risk.value == pytest.approx(
        EXPECTED, abs=1e-6
    )


def spoilt(value):
    table = TABLE.drop(columns="note").astype({"nose_dog": object})
    table.loc[449, "nose_dog"] = value
    return table


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (spoilt("oops").to_csv(), "row 450 (line 451), column 'nose_dog': 'oops' is not a number"),
        (spoilt(None).to_csv(), "row 450 (line 451), column 'nose_dog': the value is missing"),
        (spoilt(np.inf).to_csv(), "row 450 (line 451), column 'nose_dog': inf is past"),
        (
            spoilt("1,234").to_csv(),
            "row 450 (line 451), column 'nose_dog': '1,234' is not a number",
        ),
        (spoilt(None).to_parquet(), "row 450, column 'nose_dog': the value is missing"),
        (
            spoilt("oops").to_json(orient="records", lines=True),
            "row 450 (line 450), column 'nose_dog'",
        ),
        (
            CSV.replace("\n449,", "\n449,1,"),
            "row 450 (line 451): the header has 10 cells, but this row 11",
        ),
        (
            FORMS["json lines"].replace('{"user_id":449', '"user_id":449'),
            "row 450 (line 450): it is not a JSON",
        ),
    ],
    ids=range(8),
)
def test_a_bad_cell_is_named_or_skipped(unrisk, content, message):
    write(content)
    assert f"scores: {message}" in unrisk("estimate scores", code=2)
    report = unrisk("estimate scores --skip-bad-rows --json")
    assert (report["n_rows"], report["skipped_rows"]) == (599, 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        (CSV.split()[0], "no rows"),
        (CSV.partition("\n")[2], "found no header"),
        ("a,b\n1,2\n", "found no views"),
        (TABLE.drop(columns="nose_eel").to_csv(), "differ in the classes 'eel'"),
        (CSV.replace("user_id", "nose_dog"), "2 columns are named 'nose_dog'"),
        (CSV.replace("nose", "model"), "a view or the model"),
        (CSV.replace("eel", "éel").encode("latin-1"), "--encoding"),
        (CSV.encode("utf-16-le"), "--encoding"),
        (FORMS["gzip"][:-50], "cannot be read"),
        (FORMS["parquet"][:-50], "cannot be read"),
        (FORMS["npz"][:-50], "cannot be read"),
        (FORMS["npy, views first"][:-50], "cut short"),
        (saved(np.savez, a=RAW[0], b=RAW[1], c=RAW[2].astype(object)), "'c' holds pickled objects"),
        (saved(np.savez, a=RAW[0], b=RAW[1], c=RAW[2][:9]), "'c' has 9 rows"),
        (saved(np.savez, a=RAW[0], b=RAW[1]), "at least three views"),
        (saved(np.save, RAW[0]), "cannot make three views"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_bad_file_gets_its_cause(unrisk, content, message):
    write(content)
    said = unrisk("estimate scores", code=2)
    assert said.startswith("unrisk: error: scores: ") and message in said


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y-%m-%dT%H:%M:%SZ",
        "%d/%m/%Y",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y",
        "%d %b %Y",
        "%B %d, %Y",
        "%Y%m%d",
        "%Y/%m/%d",
    ],
)
def test_spellings_of_dates(unrisk, spelling):
    days = pd.to_datetime(["2024-03-13", "2024-03-11"] * 300)
    TABLE.assign(when=days.strftime(spelling)).to_csv("t.csv")
    windows = unrisk("monitor t.csv --time when --json")["windows"]
    assert [(w["label"], w["n_rows"]) for w in windows] == [
        ("2024-03-11", 300),
        ("2024-03-12", 0),
        ("2024-03-13", 300),
    ]


def test_an_ambiguous_date_is_not_guessed(unrisk):
    TABLE.assign(when="01/02/2024").to_csv("t.csv")
    assert "--date-order" in unrisk("monitor t.csv --time when", code=2)
    assert "2024-02-01" in unrisk("monitor t.csv --time when --date-order dmy")


def test_headers_are_matched_by_their_endings_and_arrays_by_the_tables_order():
    frames = {name: TABLE.filter(like=name) for name in VIEWS}
    frames["nose"] = frames["nose"].iloc[:, ::-1].rename(columns=str.upper)
    for views in frames, [LISTS[name] for name in VIEWS], LISTS.assign(a_id=1, b_id=2, c_id=3):
        assert ur.estimate_risk(views).risk.value == pytest.approx(EXPECTED, abs=1e-6)
    report = ur.estimate_risk(TABLE.iloc[:, ::-1], model=sum(RAW)[:, ::-1])
    assert report.risk.value == pytest.approx(EXPECTED, abs=0.01)


def test_one_column_a_view_takes_labels_of_0_and_1(unrisk):
    views, y = problem(2, 600)
    table = pd.DataFrame({f"{name}_spam": v[:, 1] - v[:, 0] for name, v in zip("abc", views)})
    table.assign(is_spam=y).to_csv("t.csv")
    assert "'is' looks like labels" in unrisk("estimate t.csv", code=2)
    report = unrisk("estimate t.csv --label is_spam --label-sample random --json")
    assert report["accuracy"]["value"] == pytest.approx(
        np.mean(sum(views).argmax(1) == y), abs=0.03
    )
