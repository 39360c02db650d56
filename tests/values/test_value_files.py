"""Amounts in files, as spreadsheets save them."""

from pathlib import Path

import numpy as np
import pytest
from forecasts import sales, true_figures

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

X, PREDICTED, Y = sales(200, 0)
PREDICTED = (1000 * PREDICTED).round(2)
Y = (1000 * Y).round()
MAE = true_figures(PREDICTED, Y)["mae"]
GERMAN = str.maketrans(",.", ".,")
MAKE = "reference valid.csv --model predicted --label price -o m.ref"
JOIN = "estimate valid.csv --reference m.ref --labels late.csv --on id --label price"


def write(name, delimiter=",", **columns):
    rows = [columns, *zip(*columns.values())]
    Path(name).write_text("\n".join(delimiter.join(f'"{x}"' for x in row) for row in rows))


@pytest.mark.parametrize(
    ("delimiter", "spelt"),
    [
        (",", "{:,.{}f}".format),
        (",", "${:,.{}f}".format),
        (";", lambda *parts: "{:,.{}f}".format(*parts).translate(GERMAN)),
        (";", lambda *parts: "{:,.{}f} €".format(*parts).replace(",", " ").translate(GERMAN)),
    ],
)
def test_thousands_are_read_where_the_file_shows_its_decimal_mark(unrisk, delimiter, spelt):
    columns = {"predicted": [spelt(x, 2) for x in PREDICTED], "price": [spelt(x, 0) for x in Y]}
    write("valid.csv", delimiter, **columns)
    assert f"MAE on it is {MAE:.0f} " in unrisk(MAKE)


@pytest.mark.parametrize(("delimiter", "mark"), [(",", ","), (";", ".")])
def test_late_amounts_that_may_be_thousands_or_decimals_are_refused(unrisk, delimiter, mark):
    write("valid.csv", id=range(200), predicted=PREDICTED, price=Y)
    unrisk(MAKE)
    prices = [f"{x:,.0f}".replace(",", mark) for x in Y.clip(max=999_999)]
    write("late.csv", delimiter, id=range(200), price=prices)
    assert "may mark decimals or thousands" in unrisk(JOIN, 2)

    # One amount with two marks settles it.
    prices[0] = f"1{mark}000{mark}000"
    write("late.csv", delimiter, id=range(200), price=prices)
    y = np.append(1e6, Y[1:].clip(max=999_999))
    assert unrisk(f"{JOIN} --json")["mean"]["value"] == pytest.approx(y.mean(), rel=0.01)


def test_a_row_of_totals_is_refused_in_a_reference_and_named_in_a_log(unrisk):
    write("valid.csv", predicted=PREDICTED, price=Y)
    unrisk(MAKE)
    write("valid.csv", predicted=[*PREDICTED, PREDICTED.sum().round()], price=[*Y, Y.sum()])
    assert "is the total of the others" in unrisk(MAKE, 2)
    reasons = " ".join(unrisk("estimate valid.csv --reference m.ref --json")["reasons"])
    assert "1 of 201" in reasons and "the last row" in reasons


def test_relative_errors_are_no_inputs(unrisk):
    sizes = np.abs(PREDICTED - Y)
    errors = {"ape": 100 * sizes / Y, "smape": 2 * sizes / (PREDICTED + Y), "ratio": PREDICTED / Y}
    write("valid.csv", predicted=PREDICTED, price=Y, area=X[:, 0], **errors)
    said = unrisk(f"{MAKE} --features auto")
    assert "1 features" in said and said.count("known from the label") == 3


@pytest.mark.parametrize(
    "columns",
    [
        {"predicted": (X[:, :3] * 100).tolist(), "price": (X[:, 2:] * 100).tolist()},
        {"predicted": [[{"box": [1, 2, 3, 4], "score": 0.5}]] * 200, "price": [0, 1] * 100},
    ],
    ids=["several outputs", "detections"],
)
def test_other_kinds_of_model_are_refused_with_what_to_do(unrisk, columns):
    pq.write_table(pa.table(columns), "valid.parquet")
    assert "not supported. Judge each" in unrisk(MAKE.replace(".csv", ".parquet"), 2)
