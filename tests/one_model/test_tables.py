"""Tables as people have them give the plain table's answer, or an error that names the cause."""

import json
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from deployed import codes, customers, encoded, ensemble, estimate, reference, scorer
from hypothesis import given, settings
from hypothesis import strategies as st

import unrisk_fast as ur
from unrisk_fast._check.features import read_feature_table

TABLE, Y = customers(1500, 1)
BROKEN = TABLE.assign(plan=TABLE.plan.where(TABLE.luck < 0.5))
FORMS = {
    "another order": lambda t: t[t.columns[::-1]],
    "one more column": lambda t: t.assign(comment="none"),
    "categories": lambda t: t.astype({"plan": "category", "visits": "category"}),
    "nullable": lambda t: t.convert_dtypes(),
    "objects": lambda t: t.astype(object),
    "numbers as text": lambda t: t.astype({"age": str, "visits": str}),
    "decimals": lambda t: t.assign(spend=t.spend.map(Decimal)),
    "polars": pl.from_pandas,
    "polars categories": lambda t: pl.from_pandas(t).cast({"plan": pl.Categorical}),
    "arrow": pa.Table.from_pandas,
    "arrow dictionary": lambda t: pa.Table.from_pandas(t.astype({"plan": "category"})),
    "mapping": lambda t: {name: t[name].tolist() for name in t},
    "records": lambda t: t.to_records(index=False),
    "object array": lambda t: t.to_numpy(),
    "nested lists": lambda t: t.to_numpy().tolist(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_one_answer(form):
    plain = estimate(BROKEN)
    p = scorer()(BROKEN)
    report = ur.estimate_risk(model=p, features=FORMS[form](BROKEN), reference=reference())
    assert report.shift.columns == ("plan",) and report.accuracy == plain.accuracy
    mended = plain.predict_proba(model=p, features=FORMS[form](BROKEN))
    np.testing.assert_array_equal(mended, plain.predict_proba(model=p, features=BROKEN))


def test_arrays_sparse_matrices_and_list_columns_agree():
    valid, labels = customers(2000, 101)
    broken = TABLE.assign(age=TABLE.age / 10)
    forms = [(0, encoded), (0, lambda t: scipy.sparse.csc_array(encoded(t)))]
    forms += [(0, lambda t: np.asfortranarray(encoded(t))), (0, lambda t: encoded(t).copy())]
    found = []
    for name, form in [*forms, ("x[0]", lambda t: pa.table({"x": list(encoded(t))}))]:
        known = ur.Reference(y=labels, model=scorer()(valid), features=form(valid))
        report = ur.estimate_risk(model=scorer()(broken), features=form(broken), reference=known)
        assert report.shift.columns == (name,)
        found.append(report.accuracy)
    assert found == found[:1] * 5


def test_a_reference_without_names_takes_the_table_s():
    valid, labels = customers(2000, 101)
    known = ur.Reference(y=labels, model=scorer()(valid), features=valid.to_numpy())
    assert estimate(BROKEN, reference=known).shift.columns == ("plan",)


@pytest.mark.parametrize("shuffle", [False, True])
def test_ids_and_times_are_no_shift(shuffle):
    def logged(table, first):
        numbers = first + np.arange(len(table))
        times = pd.Timestamp("2025-01-01") + pd.to_timedelta(numbers, "min")
        more = {"id": numbers, "key": [f"u{x}" for x in numbers], "at": times, "year": 2020 + first}
        more |= {"day": times.strftime("%Y-%m-%d"), "utc": times.tz_localize("UTC"), "same": 1}
        return table.assign(**more, empty=None)

    valid, labels = customers(5000, 101)
    order = np.random.default_rng(0).permutation(5000) if shuffle else np.arange(5000)
    valid = logged(valid, 0).iloc[order]
    known = ur.Reference(y=labels[order], model=scorer()(valid), features=valid)
    for first in 3000, 50_000:
        report = estimate(logged(TABLE, first), reference=known)
        left_out = next(x.columns for x in report.findings if x.code == "unused_columns")
        assert report.shift.kind == "none" and {"id", "at", "utc"} <= set(left_out), report.shift
    assert estimate(logged(BROKEN, 9000), reference=known).shift.columns == ("plan",)


def test_one_fault_among_a_thousand_columns():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6000, 20)) @ rng.normal(size=(20, 1000)) / 4 + rng.normal(
        size=(6000, 1000)
    )
    y = x[:, 700] + x[:, 3] + rng.logistic(size=6000) > 0
    x[3000:, 700] = rng.permutation(x[3000:, 700])
    scores = x[:, 700] + x[:, 3]
    known = ur.Reference(y=y[:3000], model=scores[:3000], features=x[:3000])
    report = ur.estimate_risk(model=scores[3000:], features=x[3000:], reference=known)
    assert report.shift.columns == (700,)
    assert abs(report.accuracy.value - np.mean((scores > 0)[3000:] == y[3000:])) < 0.03


P = scorer()(TABLE)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"features": TABLE.drop(columns="age")}, "lacks the columns 'age', which the reference"),
        ({"features": TABLE[:10]}, "feature 'age' has 10 rows, but model has 1500"),
        ({"features": encoded(TABLE)[:, :3]}, "has 3 columns, but the reference has 8"),
        ({"features": np.zeros((1500, 2, 2))}, r"shape \(rows, columns\)"),
        ({"features": np.broadcast_to(0, (1500, 10**7))}, "1 to 4,096 columns"),
        ({"features": TABLE[[]]}, "1 to 4,096 columns"),
        ({"features": TABLE[["age", "age"]]}, "distinct.*'age'"),
        ({"features": "logs.csv"}, r"shape \(rows, columns\)"),
        ({"features": pl.from_pandas(TABLE).lazy()}, "lazy table"),
        ({"features": TABLE.to_dict("records")}, "list of records"),
        ({"model": ensemble.RandomForestClassifier()}, "not the model"),
        ({"model": None}, "model="),
        ({"model": np.where(TABLE.index == 7, np.nan, P[:, 1])}, "model, row 7"),
        ({"model": np.log(P)}, "model, row 0, column 0: a probability"),
        ({"views": [P] * 3}, "without views"),
        ({"reference": None}, "labelled reference=, or labels="),
        ({"reference": ur.Reference(y=Y, model=P)}, "reference has no features"),
        ({"reference": ur.Reference([P] * 3, Y), "features": None}, "differ in views"),
        ({"method": "power"}, "needs three views"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ur.InputError, match=message):
        ur.estimate_risk(**{"model": P, "features": TABLE, "reference": reference()} | arguments)


def test_a_reference_needs_labels_of_two_classes():
    with pytest.raises(ur.InputError, match="needs y"):
        ur.Reference(model=P, features=TABLE)
    with pytest.raises(ur.InputError, match="two classes"):
        ur.Reference(y=0 * Y, model=P, features=TABLE)


def test_without_scikit_learn_the_error_says_what_to_install():
    program = """import sys, numpy as np, unrisk_fast as ur
sys.modules["sklearn"] = sys.modules["sklearn.ensemble"] = None
x = np.random.default_rng(0).normal(size=(500, 3))
given = {"y": x[:, 0] > 0, "model": x.sum(1)}
print(ur.estimate_risk(model=x.sum(1) + 1, reference=ur.Reference(**given)).shift.kind)
ur.estimate_risk(model=x.sum(1), features=x, reference=ur.Reference(**given, features=x))"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.strip() in ("other", "class mix") and '".[sklearn]"' in done.stderr


def test_a_short_window_is_doubted():
    assert (
        "short_window" in codes(estimate(TABLE[:100]))
        and estimate(TABLE[:20]).verdict == "unreliable"
    )


SPOILERS = [
    lambda c: c,
    lambda c: c,
    lambda c: 0 * c,
    lambda c: c * np.nan,
    lambda c: c * 1e35,
    lambda c: c * 1e-40,
    lambda c: np.where(c > 1, np.inf, c),
    lambda c: np.where(c > 0, "{a}", "b"),
    lambda c: np.char.add("id", c.astype(str)),
    lambda c: np.where(c > 0, c.astype(object), None),
    lambda c: c > 1.5,
    np.round,
    np.sort,
]


@settings(max_examples=120)
@given(
    k=st.integers(2, 4),
    sizes=st.tuples(st.sampled_from([8, 40, 400]), st.sampled_from([1, 2, 30, 400])),
    columns=st.lists(st.tuples(*[st.sampled_from(SPOILERS)] * 2), max_size=5),
    models=st.tuples(st.sampled_from([1, 0, 1e-9, 1e9]), st.sampled_from([1, 1, 0, 1e-9, 1e9, -1])),
    kind=st.sampled_from(["logits", "votes"]),
)
def test_no_table_gives_a_crash_or_a_nan(k, sizes, columns, models, kind):
    def rows(side):
        rng = np.random.default_rng(side)
        y = np.arange(sizes[side]) % k
        scores = models[side] * (np.eye(k)[y] + rng.normal(size=(len(y), k)))
        table = {f"c{j}": x[side](y + rng.normal(size=len(y))) for j, x in enumerate(columns)}
        model = scores if kind == "logits" else scores.argmax(1)
        return {"model": model, "features": table or None}, y

    valid, y = rows(0)
    now, _ = rows(1)
    options = {"kind": kind, "classes": range(k)}
    report = ur.estimate_risk(**now, reference=ur.Reference(y=y, **valid, **options), **options)
    for each in filter(None, [report.accuracy, *report.metrics().f1.values()]):
        assert 0 <= each.low <= each.value <= each.high <= 1
    assert 0 <= report.risk.low <= report.risk.high < np.inf
    assert "nan" not in repr(report) and json.dumps(report.to_dict(), allow_nan=False)
    np.testing.assert_allclose(report.predict_proba(**now).sum(1), 1)


def test_capitals_in_the_header_and_spaces_after_commas_are_no_shift(unrisk):
    reference().save("m.ref")
    table = customers(1000, 1)[0]
    text = table.assign(score=scorer()(table)[:, 1]).rename(columns=str.upper).to_csv(index=False)
    with open("t.csv", "w") as file:
        file.write(text.replace(",", ", "))
    assert (
        unrisk("estimate t.csv --model score --reference m.ref --json")["shift"]["kind"] == "none"
    )


def test_a_spreadsheets_numbers_and_numbered_columns_as_text():
    table = pd.DataFrame({0: [12345, 7, None], 1: [1, 2, 3]})
    saved = pd.DataFrame({"1": [1, 2, 3], "0": ["12,345", "7", "#N/A"]})
    found = read_feature_table(saved, 3, untyped=saved).named((0, 1), "the reference").coded().cells
    assert np.array_equal(found, read_feature_table(table, 3).coded().cells)
