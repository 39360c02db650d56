"""The command line's second pass, weights and gaps."""

import numpy as np
import pytest
from synthetic import problem

import unrisk_fast as ur
from unrisk_fast._jobs.files import Files, source

pd = pytest.importorskip("pandas")
pytest.importorskip("pyarrow")
VIEWS, Y = problem(2, 6000)


@pytest.fixture(params=["held in memory", "streamed"])
def either_second_pass(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(source, "VALUES_IN_MEMORY", 0)


def table(views=VIEWS, **more):
    columns = {f"{name}_{c}": view[:, c] for name, view in zip("abc", views) for c in range(2)}
    return pd.DataFrame(columns | more)


@pytest.mark.parametrize(
    ("flags", "used"),
    [
        ("", 6000),
        ("--no-second-pass", 1000),
        ("--checkpoint c", 1000),
        ("--checkpoint c --second-pass", 6000),
    ],
)
def test_files_are_read_again_unless_told_not_to(unrisk, either_second_pass, flags, used):
    table()[:2500].to_csv("first.csv")
    table()[2500:].to_parquet("second.parquet")
    report = unrisk(f"estimate first.csv second.parquet --sample-size 1000 --json {flags}")
    assert report["rows_used"]["accuracy"] == used
    assert ("add --second-pass" in report["notes"][-1]) == (used < 6000)
    whole = ur.estimate_risk(VIEWS).accuracy.value
    assert used < 6000 or report["accuracy"]["value"] == pytest.approx(whole, abs=0.005)


def test_large_text_is_read_once_and_a_sketch_cannot_be_read_again(unrisk, monkeypatch):
    monkeypatch.setattr(source, "CHEAP_TEXT_SCORES", 1000)
    table().to_csv("t.csv")
    table().to_parquet("t.parquet")
    for name, used in ("t.csv", 1000), ("t.parquet", 6000):
        assert unrisk(f"estimate {name} --sample-size 1000 --json")["rows_used"]["views"] == used
    unrisk("sketch t.csv -o t.sketch")
    assert "leave out --second-pass" in unrisk("estimate t.sketch --second-pass", 2)


def test_a_file_that_grows_between_the_passes_is_named_as_the_cause(
    unrisk, either_second_pass, monkeypatch
):
    table()[:5000].to_csv("t.csv")
    again = Files.batches_again
    monkeypatch.setattr(
        Files, "batches_again", lambda *args: table().to_csv("t.csv") or again(*args)
    )
    assert "--no-second-pass" in unrisk("estimate t.csv --sample-size 1000", 2)


@pytest.mark.parametrize("save", ["to_csv", "to_parquet"])
def test_weights_and_gaps_give_the_librarys_result(unrisk, save):
    views = [view.copy() for view in VIEWS]
    weights = 1.0 + 2 * Y
    views[0][::3] = views[2][1::7] = np.nan
    getattr(table(views, w=weights, y=Y), save)("t")
    expected = ur.estimate_risk(views, weights=weights, allow_missing=True).to_dict()
    flags = "--weight w --allow-missing"
    unrisk(f"sketch t {flags} -o t.sketch --checkpoint c")
    for line in f"estimate t {flags}", "estimate t.sketch", f"estimate t {flags} --checkpoint c":
        assert unrisk(f"{line} --json")["accuracy"] == pytest.approx(expected["accuracy"], abs=3e-3)
    unrisk(f"reference t {flags} --label y -o t.ref")
    unrisk(f"monitor t {flags} --rows 3000 --reference t.ref")
    unrisk(f"backtest t {flags} --rows 3000 --label y")
    assert "--allow-missing accepts" in unrisk("estimate t --weight w", 2)


def test_bad_weights_and_text_are_named_by_row(unrisk):
    table(w=np.where(np.arange(6000) == 4, -2, 1)).to_csv("t.csv")
    assert "row 5 (line 6), column 'w': -2" in unrisk("estimate t.csv --weight w", 2)
    assert unrisk("estimate t.csv --weight w --skip-bad-rows --json")["n_rows"] == 5999
    frame = table().astype(object)
    frame.loc[2, ["a_0", "a_1"]] = "NA"
    frame.loc[8, ["b_0", "b_1"]] = "oops"
    frame.to_csv("t.csv")
    assert "row 9 (line 10), column 'b_0': 'oops'" in unrisk("estimate t.csv --allow-missing", 2)


def test_voters_abstain_in_a_file(unrisk):
    views, _ = problem(3, 6000, n_views=4)
    silent = np.random.default_rng(1).random((4, 6000)) < [[0.7], [0.1], [0.1], [0]]
    votes = np.where(silent, None, np.array(["ant", "bee", "cat"])[np.argmax(views, 2)])
    pd.DataFrame(dict(zip("pqrs", votes))).to_csv("t.csv")
    expected = ur.estimate_risk(list(votes), allow_missing=True).accuracy.value
    report = unrisk("estimate t.csv --views p,q,r,s --allow-missing --json")
    assert report["accuracy"]["value"] == pytest.approx(expected, abs=1e-3)


def test_a_row_of_empty_cells_counts_where_views_may_be_absent(unrisk):
    table(np.where(np.arange(6000)[:, None] % 5 == 1, np.nan, VIEWS)).to_csv("t.csv", index=False)
    assert unrisk("estimate t.csv --allow-missing --json")["n_rows"] == 6000
    assert unrisk("estimate t.csv --json")["n_rows"] == 4800


@pytest.mark.parametrize("files", ["gone.csv whole.csv", "whole.csv gone.csv", "lists null"])
def test_a_view_may_be_absent_from_a_whole_file(unrisk, files):
    table().to_csv("whole.csv")
    table([np.nan * VIEWS[0], *VIEWS[1:]]).to_csv("gone.csv")
    lists = pd.DataFrame({name: list(view) for name, view in zip("abc", problem(3, 6000)[0])})
    lists.to_parquet("lists")
    lists.assign(a=None).to_parquet("null")
    assert unrisk(f"estimate {files} --allow-missing --json")["n_rows"] == 12_000
