"""Every row is used or counted."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logged import LOGS, RIGHT, VIEWS

TEXTS = ["plain", "# heading", '"so she said', '5"', "a,b", "", "a\tb", '""', "x\ny", "NA"]


def lines(table, delimiter=","):
    return [delimiter.join(map(str, row)) for row in [table.columns, *table.to_numpy()]]


@settings(max_examples=120)
@given(
    st.dictionaries(st.integers(0, 79), st.sampled_from(TEXTS), max_size=6),
    st.sampled_from([0, 4, 9]),
    st.sampled_from([",", "\t", ";"]),
    st.sampled_from(["quoted", "raw", "json"]),
    st.sampled_from([1 << 22, 3000]),
)
def test_rows_in_are_rows_used_and_rows_reported(
    unrisk, monkeypatch, texts, place, delimiter, form, block
):
    monkeypatch.setattr("unrisk_fast._read.text_files.BLOCK_BYTES", block)
    table = LOGS[:80].copy()
    table.insert(place, "text", [texts.get(row, "plain") for row in range(80)])
    raw = "\n".join(lines(table.replace("x\ny", "xy"), delimiter))
    written = {"quoted": table.to_csv(sep=delimiter, index=False), "raw": raw}
    Path("t").write_text(written.get(form) or table.to_json(orient="records", lines=True))
    line = "sketch t -o s --views a,b,c --skip-bad-rows --json"
    try:
        report = unrisk(line)
    except AssertionError as refusal:
        assert form == "raw" and "--no-quoting" in str(refusal)
        report = unrisk(f"{line} --no-quoting")
    assert report["n_rows"] + report["skipped_rows"] == 80
    assert report["skipped_rows"] <= (form == "raw") * len(texts)


@pytest.mark.parametrize(
    "spoil", [lambda x: x.replace(",", ",7,", 1), lambda x: x.split(",", 1)[1]]
)
def test_a_shifted_row_is_refused_though_the_last_column_is_spare(unrisk, spoil):
    rows = lines(LOGS.assign(n=1, note=""))
    rows[200] = spoil(rows[200])
    Path("t.csv").write_text("\n".join(rows))
    assert "row 200 (line 201): the header has 11 cells" in unrisk("estimate t.csv", 2)


def test_comments_pass_and_a_header_in_another_order_stops_the_run(unrisk):
    Path("t.csv").write_text("\n".join([*lines(LOGS), "# exported, at noon"]))
    assert unrisk("estimate t.csv --json")["n_rows"] == len(LOGS)
    Path("t.csv").write_text("\n".join([*lines(LOGS), *lines(LOGS.iloc[:, ::-1])]))
    assert "line 902 is the header in another order" in unrisk("estimate t.csv --skip-bad-rows", 2)


def test_a_folder_names_what_it_leaves_out(unrisk):
    for folder in "logs/_old", "elsewhere":
        Path(folder).mkdir(parents=True)
    Path("logs/linked").symlink_to("../elsewhere")
    LOGS[:400].to_json("logs/part-00000-ab.json", orient="records", lines=True)
    LOGS[400:].to_parquet("elsewhere/a.parquet")
    Path("logs/more.txt").write_text("These are the scores of March.")
    Path("logs/_SUCCESS").touch()
    said = unrisk("estimate logs")
    assert "900 rows" in said and "left out '_old', 'more.txt';" in said


@pytest.mark.parametrize(
    "text",
    [
        LOGS.to_csv(sep=";", decimal=",", index=False),
        "Scores, March\n" + LOGS.to_csv(sep="\t", decimal=",", index=False),
        LOGS.to_json(),
        LOGS.to_json(indent=2),
        json.dumps(LOGS.to_dict("list")),
        LOGS.assign(PK=1).iloc[:, ::-1].to_csv(index=False),
        LOGS.assign(text=["x" * 200_000 * (i == 3) for i in range(900)]).to_csv(index=False),
    ],
    ids=range(7),
)
def test_forms_that_look_like_others(unrisk, text):
    Path("t").write_text(text)
    report = unrisk("estimate t --json")
    assert (report["n_rows"], report["accuracy"]["value"]) == (900, RIGHT)


def test_one_object_that_may_be_one_row_is_refused(unrisk):
    for text in LOGS.to_json(orient="split"), LOGS.to_json(orient="index"):
        Path("t").write_text(text)
        assert re.search("orient='records'", unrisk("estimate t", 2))


def test_a_file_of_one_column(unrisk):
    LOGS.a_ant.rename("score").to_csv("t.csv", index=False, sep=";", decimal=",")
    assert unrisk("sketch t.csv --model score -o s --json")["n_rows"] == 900


def test_a_label_that_first_comes_late_in_json_lines(unrisk):
    records = [
        x | ({"y": "ant"} if i > 2500 else {}) for i, x in enumerate(LOGS.to_dict("records") * 3)
    ]
    Path("t").write_text("\n".join(map(json.dumps, records)))
    ranking = unrisk("compare t --label y --json")
    assert ranking["n_labels"] == 199


VOTES = pd.DataFrame({v: LOGS.filter(like=f"{v}_").idxmax(axis=1).str[2:] for v in "abc"})


@pytest.mark.parametrize("closed", [None, 101, 300])
def test_a_stray_quote_among_text_is_refused_but_prose_is_not(unrisk, closed):
    notes = (
        pd.Series("ok", VOTES.index)
        .mask(VOTES.index == 100, '"so')
        .mask(VOTES.index == closed, '5"')
    )
    Path("t").write_text("\n".join(lines(VOTES.assign(note=notes))))
    assert "line 102: a quote opens" in unrisk("estimate t --views a,b,c", 2)
    VOTES.assign(note="Well, yes, no, maybe,\nthanks").to_csv("t", index=False)
    assert unrisk("estimate t --views a,b,c --json")["n_rows"] == 900


def test_a_column_without_a_name_is_placed_or_refused(unrisk):
    header, *rows = lines(LOGS)
    for form in "{i},{row}", "{row},":
        Path("t").write_text(
            "\n".join([header, *(form.format(i=i, row=x) for i, x in enumerate(rows))])
        )
        assert unrisk("estimate t --json")["accuracy"]["value"] == RIGHT
    LOGS.assign(label=None).to_csv("t", index_label=False)
    assert "one cell more" in unrisk("estimate t", 2)
    Path("t").write_text("\n".join([header, *(f"{x},0.5" for x in rows)]))
    assert "one cell more" in unrisk("estimate t", 2)


def test_text_in_another_encoding_is_refused_where_it_is_read(unrisk):
    LOGS.assign(s=["Müller", "Möller"] * 450).to_csv("t", encoding="cp1252")
    assert unrisk("estimate t --json")["n_rows"] == 900
    assert "column 's' is not UTF-8" in unrisk("monitor t --segment s", 2)
    assert len(unrisk("monitor t --segment s --encoding cp1252 --json")["windows"]) == 2


def test_a_comma_that_may_mark_thousands(unrisk):
    VOTES.assign(w=["1,500", "20"] * 450).to_csv("t")
    assert "decimals or thousands" in unrisk("estimate t --views a,b,c --weight w", 2)
    lists = {
        v: ["[" + "; ".join(map(str, x)).replace(".", ",") + "]" for x in own]
        for v, own in zip("abc", VIEWS)
    }
    pd.DataFrame(lists).to_csv("t")
    assert unrisk("estimate t --json")["accuracy"]["value"] == RIGHT


@pytest.mark.parametrize("gap", ["", "NA"])
def test_a_gap_in_a_file_of_one_column_is_counted(unrisk, gap):
    LOGS.a_ant.rename("score").mask(LOGS.index == 7).to_csv("t", index=False, na_rep=gap)
    counts = unrisk("sketch t --model score -o s --skip-bad-rows --json")
    assert (counts["n_rows"], counts["skipped_rows"]) == (899, 1)


def test_a_short_row_is_no_comment_where_rows_start_like_one(unrisk):
    rows = lines(VOTES.assign(id=[f"#{i}" for i in range(900)]).iloc[:, ::-1])
    rows[500] = rows[500].rsplit(",", 1)[0]
    Path("t").write_text("\n".join(rows))
    assert "row 500" in unrisk("estimate t --views a,b,c", 2)
