"""Late labels reach their own rows, however each side spells the ids."""

import uuid

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import unrisk_fast as ur

N = 400
RNG = np.random.default_rng(0)
SCORE = expit(2 * RNG.normal(size=N))
Y = (RNG.random(N) < SCORE).astype(int)
ROWS = np.arange(0, N, 2)
NUMBERS = pd.Series(5000 + np.arange(N))
UUIDS = NUMBERS.map(lambda number: uuid.uuid5(uuid.NAMESPACE_OID, str(number)))
TIMES = pd.Series(pd.date_range("2025-03-01", periods=N, freq="3600250ms"))
JOIN = "--model score --labels late.csv --on id --json"
PLAIN = ur.estimate_risk(model=SCORE, labels=(ROWS, Y[ROWS])).to_dict()["accuracy"]


def save(logged=NUMBERS, labelled=NUMBERS, name="logs.csv"):
    logs = pd.DataFrame({"id": logged, "score": SCORE})
    logs.to_parquet(name) if name.endswith("parquet") else logs.to_csv(name, index=False)
    late = pd.DataFrame({"id": labelled, "label": Y}).iloc[ROWS[::-1]]
    late.to_csv("late.csv", index=False)
    return logs, late


def n_labels(report):
    return next(x["details"]["labels"] for x in report["findings"] if x["code"] == "random_labels")


@pytest.mark.parametrize(
    ("name", "logged", "labelled"),
    [
        ("logs.csv", NUMBERS.map("{:08}".format), NUMBERS),
        ("logs.parquet", NUMBERS, NUMBERS.map("{:08}".format)),
        ("logs.csv", NUMBERS.map("{:06}".format), NUMBERS.astype(float)),
        ("logs.csv", UUIDS, UUIDS.map(str).str.upper()),
        ("logs.csv", UUIDS.map(lambda x: x.hex), UUIDS.map("{{{}}}".format)),
        ("logs.parquet", UUIDS.map(lambda x: x.bytes), UUIDS),
        ("logs.parquet", UUIDS, UUIDS.map(str).str.upper()),
        ("logs.csv", UUIDS.map(lambda x: 2 * x.hex), UUIDS.map(lambda x: 2 * x.hex.upper())),
        ("logs.parquet", TIMES, TIMES),
        ("logs.parquet", TIMES, TIMES.astype(str) + " UTC"),
        ("logs.parquet", TIMES, TIMES.dt.tz_localize("UTC").dt.tz_convert("+09:00")),
        ("logs.csv", TIMES, TIMES.dt.strftime("%Y-%m-%dT%H:%M:%S.%fZ")),
    ],
)
def test_ids_are_compared_as_their_type(unrisk, name, logged, labelled):
    save(logged, labelled, name)
    assert unrisk(f"estimate {name} {JOIN}")["accuracy"] == pytest.approx(PLAIN)


@pytest.mark.parametrize(
    "spell", [lambda i: "0" * (i % 2) + str(i // 2), lambda i: "aA"[i % 2] + str(i // 2)]
)
def test_ids_that_the_logs_tell_apart_stay_apart(unrisk, spell):
    ids = pd.Series(range(N)).map(spell)
    save(ids, ids)
    assert unrisk(f"estimate logs.csv {JOIN}")["accuracy"] == pytest.approx(PLAIN)


@pytest.mark.parametrize("words", [("f", "t"), ("No", "Yes")])
def test_labels_of_0_and_1_may_be_truth_values(unrisk, words):
    _, late = save()
    late.assign(label=np.array(words)[late.label]).to_csv("late.csv", index=False)
    assert unrisk(f"estimate logs.csv {JOIN}")["accuracy"] == pytest.approx(PLAIN)


def test_a_range_index_is_a_column(unrisk):
    logs, _ = save()
    indexed = logs.drop(columns="id").set_axis(pd.RangeIndex(5000, 5000 + N, name="id"))
    indexed.to_parquet("logs.parquet", row_group_size=150)
    assert unrisk(f"estimate logs.parquet {JOIN}")["accuracy"] == pytest.approx(PLAIN)


def test_a_row_that_was_logged_twice_has_one_label(unrisk):
    logs, _ = save()
    pd.concat([logs, logs[:10]]).to_csv("logs.csv", index=False)
    assert n_labels(unrisk(f"estimate logs.csv {JOIN}")) == len(ROWS)
    pd.concat([logs, logs[2:3].assign(score=0.5)]).to_csv("logs.csv", index=False)
    assert "rows 3 and 401" in unrisk(f"estimate logs.csv {JOIN}", 2)


@pytest.mark.parametrize("flag", ["", "--skip-bad-rows"])
def test_when_no_id_matches_one_from_each_side_is_shown(unrisk, flag):
    save(NUMBERS.map("order-{}".format), NUMBERS)
    said = unrisk(f"estimate logs.csv {JOIN} {flag}", 2)
    assert "it has 5398" in said and "they have 'order-5000'" in said


def test_bad_labels_are_named_or_skipped(unrisk):
    _, late = save()
    faults = {
        "'unsure'": late.assign(label=["unsure", *late.label[1:]]),
        "is no id": late.assign(id=["", *late.id[1:]]),
        "two different labels": pd.concat([late, late[:1].assign(label=lambda x: 1 - x.label)]),
    }
    for message, table in faults.items():
        table.to_csv("late.csv", index=False)
        assert message in unrisk(f"estimate logs.csv {JOIN}", 2)
        assert n_labels(unrisk(f"estimate logs.csv {JOIN} --skip-bad-rows")) == len(ROWS) - 1
        assert "skipped 1 of" in unrisk(f"estimate logs.csv {JOIN[:-7]} --skip-bad-rows")


@pytest.mark.parametrize("text", ["", "id,label\n", "id,label\n5000,\n"])
def test_a_file_with_no_label_yet_is_no_labels(unrisk, tmp_path, text):
    save()
    ur.Reference(y=Y, model=SCORE).save("m.ref")
    (tmp_path / "late.csv").write_text(text)
    for command in "estimate", "monitor --rows 400":
        line = f"{command} logs.csv --reference m.ref --alert accuracy<0.1"
        assert unrisk(f"{line} {JOIN}") == unrisk(f"{line} --model score --json")


def test_labels_of_one_class_are_set_aside_unless_every_row_has_one():
    given = {"model": SCORE, "reference": ur.Reference(y=Y, model=SCORE)}
    positives = np.flatnonzero(Y)
    report = ur.estimate_risk(**given, labels=(positives, Y[positives]))
    assert report.accuracy == ur.estimate_risk(**given).accuracy
    assert "are of one class" in " ".join(report.reasons)
    assert ur.estimate_risk(model=SCORE, labels=(positives, Y[positives])).verdict == "unreliable"
    whole = ur.estimate_risk(**given, labels=(np.arange(N), np.ones(N, int)))
    assert whole.method == "prediction-powered"


def test_a_rare_class_may_be_absent_from_random_labels():
    rare = SCORE / 100
    assert ur.estimate_risk(model=rare, labels=(ROWS, 0 * ROWS)).method == "prediction-powered"
