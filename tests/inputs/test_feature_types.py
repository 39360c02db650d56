"""The reference fixes each feature's type, so another exporter's spelling of it is no fault."""

import numpy as np
import pandas as pd
import pytest
from saved import INPUTS, MAKE, in_python, make_reference, scored

import unrisk_fast as ur
from unrisk_fast._read.cells import to_number

ESTIMATE = "estimate logs.csv --reference m.ref --json"


def typed(seed):
    table = scored(seed)
    return table.assign(
        debt=table.spend.where(table.index % 7 > 0) % 100,
        shop=table.plan.shift() + " café ",
        waited=pd.to_timedelta(table.age * 4000 + table.spend.round() % 7, "s"),
        joined=pd.Timestamp("2020-01-01") + pd.to_timedelta(table.spend.round() % 900, "D"),
        agreed=np.where(table.age % 2, "yes", "no"),
    )


VALID = typed(0)
NOW = typed(1).drop(columns="y")
FEATURES = [name for name in NOW if name != "score"]
SPELLINGS = {
    "(null)": {"shop": NOW.shop.fillna("(null)")},
    "\\N": {"debt": NOW.debt.astype(object).fillna("\\N"), "shop": NOW.shop.fillna("\\N")},
    "a null of its own": {"debt": NOW.debt.astype(object).fillna("(nichts)")},
    "t and f": {"member": np.where(NOW.member, "t", "f")},
    "Yes and No": {"member": np.where(NOW.member, "Yes", "No")},
    "truth values for words": {"agreed": NOW.agreed == "yes"},
    "dollars": {"spend": NOW.spend.map("${:,.2f}".format)},
    "euros": {"spend": NOW.spend.map("{:.2f} €".format)},
    "Python's durations": {"waited": [str(x.to_pytimedelta()) for x in NOW.waited]},
    "ISO 8601": {"waited": NOW.waited.map(pd.Timedelta.isoformat)},
    "written dates": {"joined": NOW.joined.dt.strftime("%d %b %Y")},
    "accents": {"shop": NOW.shop.str.normalize("NFD").str.strip()},
    "spaces": {"plan": NOW.plan.str.ljust(8)},
    "NULs": {"plan": NOW.plan.str.ljust(8, "\0")},
}


@pytest.fixture
def reference(unrisk):
    ur.Reference(y=VALID.y, model=VALID.score, features=VALID[FEATURES]).save("m.ref")


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_another_spelling_gives_the_typed_tables_report(unrisk, reference, spelling):
    NOW.assign(**SPELLINGS[spelling]).to_csv("logs.csv", index=False)
    report = unrisk(f"{ESTIMATE} --model score")
    assert report["shift"]["kind"] == "none", report["shift"]["summary"]
    expected = in_python(VALID, NOW, FEATURES).accuracy.value
    assert report["accuracy"]["value"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("column", "cell", "kind"),
    [
        ("spend", "0.75-", "number"),
        ("age", "oops", "number"),
        ("age", "5m", "number"),
        ("member", "ja", "truth value"),
        ("joined", "day 5", "time"),
    ],
)
def test_a_cell_that_is_not_of_its_type_is_named(unrisk, reference, column, cell, kind):
    cells = NOW[column].astype(str).mask(NOW.index == 3, cell)
    NOW.assign(**{column: cells}).to_csv("logs.csv", index=False)
    said = unrisk(f"{ESTIMATE} --model score", 2)
    assert f"row 4 (line 5), column {column!r}: {cell!r} is not a {kind}" in said
    assert unrisk(f"{ESTIMATE} --model score --skip-bad-rows")["skipped_rows"] == 1


def test_in_a_typed_file_text_among_numbers_is_a_finding(unrisk, reference):
    NOW.assign(age=NOW.age.astype(str).mask(NOW.index % 2 == 0, "oops")).to_parquet("logs.parquet")
    report = unrisk(
        "estimate logs.parquet --model score --reference m.ref --json --alert accuracy<0.1"
    )
    assert report["shift"]["columns"] == ["age"]


def test_quantities_in_a_reference_are_numbers_or_refused_but_never_free_text(unrisk):
    valid = VALID[[*INPUTS, "waited", "score", "y"]]
    others = {
        "invoice": [f"INV {i}" for i in range(1000)],
        "seat": [f"{i % 40}{'ABCDEF'[i % 7 % 6]}" for i in range(1000)],
        "when": (pd.Timestamp("2025") + pd.to_timedelta(VALID.age, "D")).dt.strftime("%b %d, %Y"),
        "clock": pd.date_range("2025-01-01 08:00", periods=1000, freq="7s").strftime("%H:%M:%S"),
    }
    make_reference(unrisk, valid.assign(spend=valid.spend.map("${:,.2f}".format), **others))
    made = ur.Reference.load("m.ref")
    assert made.features == (*INPUTS, "waited", "seat")
    assert (
        ur.estimate_risk(model=NOW.score, features=NOW.assign(**others), reference=made).shift.kind
        == "none"
    )
    for spelling in "{} kg", "USD {}", "{}-":
        valid.assign(spend=valid.spend.map(spelling.format)).to_parquet("valid.parquet")
        said = unrisk(f"reference valid.parquet {MAKE}", 2)
        assert f"column 'spend': {spelling.format(valid.spend[0])!r} is not a number" in said


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("-$5", -5),
        ("£-5.5", -5.5),
        ("($1,234.50)", -1234.5),
        ("$.5", 0.5),
        ("1$2", np.nan),
        ("1 $ 2", np.nan),
        ("$$", np.nan),
    ],
)
def test_a_currency_sign_stands_beside_the_digits(text, number):
    np.testing.assert_equal(to_number(text, "."), number)


@pytest.mark.parametrize("decimals", [(6, 15), (15, 2), (3, 6)])
def test_a_recurring_fraction_may_be_rounded_on_either_side(decimals):
    valid, now = (
        table.assign(share=(table.age // 10 / 3).round(digits))
        for table, digits in zip((VALID, NOW), decimals)
    )
    assert in_python(valid, now, [*INPUTS, "share"]).shift.kind == "none"
    assert (
        in_python(valid, now.assign(share=now.share.round()), [*INPUTS, "share"]).shift.kind
        != "none"
    )
