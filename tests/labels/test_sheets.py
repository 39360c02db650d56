"""From unrisk plan, through a spreadsheet, to unrisk estimate and compare."""

import numpy as np
import pandas as pd
import pytest
from deployed import customers, scorer, true_accuracy

TABLE, Y = customers(3000, 1)
ESTIMATE = "estimate logs.parquet --reference m.ref --labels s.csv --json"


def filled(unrisk, flags="--reference m.ref"):
    valid, labels = customers(3000, 101)
    valid.assign(score=scorer()(valid)[:, 1], y=labels).to_csv("valid.csv", index=False)
    unrisk("reference valid.csv --model score --features auto --label y -o m.ref")
    scores = {"score": scorer()(TABLE)[:, 1], "old": scorer(2, 2.0)(TABLE)[:, 1]}
    ids = [f"{i:06}" for i in range(len(Y))]
    TABLE.assign(id=ids, note="=1+1", **scores).to_parquet("logs.parquet")
    unrisk(f"plan logs.parquet {flags} --rows 300 --show note -o s.csv")
    sheet = pd.read_csv("s.csv", dtype={"id": str})
    assert sheet.label.isna().all() and (sheet.note == "'=1+1").all()
    assert (sheet.id.str.lstrip("'").astype(int) == sheet.row - 1).all()
    return sheet.assign(label=Y[sheet.row - 1])


def test_the_sheet_may_be_sorted_saved_another_way_and_partly_filled(unrisk):
    sheet = filled(unrisk)
    sheet.to_csv("s.csv", index=False)
    whole = unrisk(ESTIMATE)["accuracy"]
    assert "would be lost" in unrisk("plan logs.parquet --reference m.ref --rows 9 -o s.csv", 2)
    assert whole["low"] < true_accuracy(TABLE, Y) < whole["high"] < whole["low"] + 0.1
    twice = pd.concat([sheet, sheet[:5]]).sort_values("label").iloc[:, ::-1]
    twice.to_csv("s.csv", index=False, sep=";", encoding="utf-16", lineterminator="\r\n")
    assert unrisk(ESTIMATE)["accuracy"] == pytest.approx(whole)
    for part in sheet[:150], sheet.assign(label=sheet.label.where(sheet.index < 150)):
        part.to_csv("s.csv", index=False)
        report = unrisk(ESTIMATE)
        assert report["accuracy"]["low"] < true_accuracy(TABLE, Y) < report["accuracy"]["high"]
        assert "no label for 150 of its 300" in " ".join(report["reasons"] + report["notes"])


def test_faults_of_the_sheet_and_of_the_logs_are_named(unrisk):
    sheet = filled(unrisk)
    faults = {
        f"row {sheet.row[0]} has two different labels": pd.concat(
            [sheet, sheet[:1].assign(label=1 - sheet.label[0])]
        ),
        "row 301 (line 302)": pd.concat([sheet, pd.DataFrame({"row": [7], "label": 1})]),
        "is not a row of the plan": sheet.assign(ticket=sheet.ticket.str.replace("t_", "t_1")),
        "sort whole rows": sheet.assign(ticket=sheet.ticket.sort_values().to_numpy()),
        "'maybe'": sheet.assign(label="maybe"),
        "no row has a label": sheet.assign(label=None),
        "no column 'ticket'": sheet.drop(columns="ticket"),
    }
    for message, table in faults.items():
        table.to_csv("s.csv", index=False)
        assert message in unrisk(ESTIMATE, 2)
    sheet.to_csv("s.csv", index=False)
    logs = pd.read_parquet("logs.parquet")
    for message, table in {"planned on 3,000 rows": logs[1:], "other scores": logs[::-1]}.items():
        table.to_parquet("logs.parquet")
        assert message in unrisk(ESTIMATE, 2)


def test_models_are_compared_on_a_plan_or_on_labels_joined_by_id(unrisk):
    filled(unrisk, "--models old,score").to_csv("s.csv", index=False)
    late = pd.DataFrame({"id": [f"{i:06}" for i in range(900)], "y": Y[:900]})
    late[::-1].to_csv("late.csv", index=False)
    gain = true_accuracy(TABLE, Y) - np.mean(scorer(2, 2.0)(TABLE).argmax(1) == Y)
    for flags in "s.csv", "late.csv --on id --label y":
        ranking = unrisk(f"compare logs.parquet --models old,score --labels {flags} --json")
        difference = ranking["differences"][0]["difference"]
        assert ranking["best"] == "score" and difference["low"] < -gain < difference["high"] < 0
    late.assign(id=late.id.replace("000007", "nobody")).to_csv("late.csv", index=False)
    assert "'nobody'" in unrisk(f"compare logs.parquet --models old,score --labels {flags}", 2)


def test_a_plans_ids_join_without_its_tickets_and_a_missing_column_is_named(unrisk):
    sheet = filled(unrisk)
    sheet.to_csv("s.csv", index=False)
    assert "no column 'finl'" in unrisk(ESTIMATE.replace("--json", "--label finl"), 2)
    sheet[["id", "label"]].to_csv("s.csv", index=False)
    ranking = unrisk("compare logs.parquet --models old,score --labels s.csv --on id --json")
    assert ranking["n_labels"] == 300
