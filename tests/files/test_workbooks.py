"""Workbooks give what CSV files give, and every output is in the format that its name says."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

openpyxl = pytest.importorskip("openpyxl")

RNG = np.random.default_rng(0)
SCORE = expit(2 * RNG.normal(size=300))
TEXTS = ["=1+1", "007", "#N/A", "1e5", "2025-03-01", 'naïve, "quoted"', "bell\a", "-x"]
LOGS = pd.DataFrame({"id": [f"{i:020}" for i in range(300)], "score": SCORE})
LOGS["text"] = np.resize(TEXTS, 300)
Y = (RNG.random(300) < SCORE).astype(int)
ESTIMATE = "estimate logs.parquet --model score --json --labels"


@pytest.fixture(autouse=True)
def logs(unrisk):
    LOGS.to_parquet("logs.parquet")


def test_a_plan_keeps_text_as_text_and_gives_what_its_csv_gives(unrisk):
    for name in "p.xlsx", "p.xlsx", "p.tsv":
        unrisk(f"plan logs.parquet --model score --rows 100 --show text -o {name}")
    workbook = openpyxl.load_workbook("p.xlsx")
    for row, key, text, label, _ in workbook.active.iter_rows(min_row=2):
        assert (key.data_type, text.data_type) == ("s", "s")
        assert key.value == LOGS.id[row.value - 1]
        assert text.value == LOGS.text[row.value - 1].replace("\a", "\ufffd")
        label.value = int(Y[row.value - 1])
    workbook.save("p.xlsx")
    sheet = pd.read_csv("p.tsv", sep="\t")
    sheet.assign(label=Y[sheet.row - 1]).to_csv("p.csv")
    assert unrisk(f"{ESTIMATE} p.xlsx") == unrisk(f"{ESTIMATE} p.csv")
    assert "would be lost" in unrisk("plan logs.parquet --model score --rows 9 -o p.xlsx", 2)


def test_labels_below_a_title_and_beside_other_sheets(unrisk):
    late = pd.DataFrame({"id": range(300), "label": Y == 1})
    late.to_csv("late.csv", index=False)
    with pd.ExcelWriter("late.xlsx") as writer:
        pd.DataFrame({"How to label": ["Say TRUE or FALSE."]}).to_excel(
            writer, sheet_name="Help", index=False
        )
        late.to_excel(writer, sheet_name="March", index=False, startrow=2, startcol=3)
        writer.sheets["March"]["A1"] = "Labels for March"
        late[:9].to_excel(writer, sheet_name="Draft", index=False)
    assert "'March', 'Draft' each hold a table" in unrisk(f"{ESTIMATE} late.xlsx --on id", 2)
    workbook = openpyxl.load_workbook("late.xlsx")
    workbook["Draft"].sheet_state = "hidden"
    workbook.save("late.xlsx")
    assert unrisk(f"{ESTIMATE} late.xlsx --on id") == unrisk(f"{ESTIMATE} late.csv --on id")


def test_the_table_of_windows_may_be_a_workbook(unrisk):
    LOGS.assign(y=Y).to_csv("valid.csv")
    unrisk("reference valid.csv --model score --label y -o m.ref")
    for name in "w.csv", "w.xlsx", "w.xlsx":
        unrisk(f"monitor logs.parquet --reference m.ref --rows 300 --csv {name}")
    pd.testing.assert_frame_equal(pd.read_excel("w.xlsx"), pd.read_csv("w.csv"))


@pytest.mark.parametrize(
    "part", ["xl/workbook.xml", "xl/worksheets/sheet1.xml", "[Content_Types].xml"]
)
def test_a_damaged_workbook_is_named(unrisk, part):
    LOGS[["score"]].to_excel("whole.xlsx")
    with zipfile.ZipFile("whole.xlsx") as whole, zipfile.ZipFile("cut.xlsx", "w") as cut:
        for name in whole.namelist():
            data = whole.read(name)
            cut.writestr(name, data[: len(data) // 2] if name == part else data)
    assert "cut.xlsx: " in unrisk("sketch cut.xlsx --model score -o s", 2)


def test_a_workbook_that_unpacks_to_too_much_is_refused(unrisk, monkeypatch):
    LOGS[["score"]].to_excel("big.xlsx")
    monkeypatch.setattr("unrisk_fast._read.workbooks.MAX_UNPACKED_BYTES", 1000)
    assert "unpacks to over" in unrisk("sketch big.xlsx --model score -o s", 2)


@pytest.mark.parametrize(
    "line",
    [
        "plan logs.parquet --model score --rows 9 -o out.parquet",
        "plan logs.parquet --model score --rows 9 -o out.XLS",
        "plan logs.parquet --model score --rows 9 -o out.csv.gz",
        "sketch logs.parquet --model score -o out.json",
        "reference logs.parquet --model score --label y -o out.xlsx",
        "estimate logs.parquet --model score --html out.pdf",
    ],
)
def test_a_name_that_promises_another_format_is_refused(unrisk, line):
    assert "is not written as" in unrisk(line, 2)
    assert not Path(line.split()[-1]).exists()
