"""Only scores are scores, and names beat positions."""

import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
from logged import CLASSES, FRAMES, LOGS, RIGHT, VIEWS, Y, accuracy, refused
from scipy.special import softmax
from synthetic import problem

import unrisk_fast as ur

RNG = np.random.default_rng(0)


@pytest.mark.filterwarnings("ignore:the columns")
@pytest.mark.parametrize("name", ["pred", "Confidence", "z"])
@pytest.mark.parametrize(
    "of", [lambda x: x.argmax(1), lambda x: x.max(1), lambda x: softmax(x, 1).max(1)]
)
def test_what_is_logged_beside_the_scores_is_no_class(unrisk, name, of):
    logs = LOGS.assign(**{f"{view}_{name}": of(x) for view, x in zip("abc", VIEWS)})
    frames = [frame.assign(**{name: of(x)}) for frame, x in zip(FRAMES, VIEWS)]
    for given in logs, frames:
        with refused(f"'{name.lower()}'|'{name}'.*classes="):
            accuracy(given)
        assert accuracy(given, classes=CLASSES) == RIGHT
    logs.to_csv("t.csv")
    assert "--classes" in unrisk("estimate t.csv", 2)
    assert unrisk("estimate t.csv --classes zebra,ant,mole --json")["accuracy"]["value"] == RIGHT


def test_a_class_that_is_left_out_is_named_and_a_later_file_may_not_add_one(unrisk):
    with pytest.warns(UserWarning, match="'[abc]_mole'.* left out"):
        accuracy(LOGS, classes=CLASSES[:2])
    LOGS.filter(regex="zebra|ant").to_csv("1.csv")
    LOGS.to_csv("2.csv")
    assert "'a_mole'" in unrisk("estimate 1.csv 2.csv", 2)


def test_the_columns_that_were_taken_are_named(unrisk):
    LOGS.assign(age=1).to_csv("t.csv")
    said = unrisk("estimate t.csv")
    assert "scores: 'a_ant', 'a_mole'" in said and "left out: 'age'" in said


@pytest.mark.parametrize("spellings", [["0.0", "1.0", "2.0"], ["00", "01", "+2"]])
def test_a_number_may_be_spelt_in_any_way(spellings):
    logs = LOGS.set_axis([f"{view}_{c}" for view in "abc" for c in spellings], axis=1)
    frames = [x.set_axis(spellings, axis=1).iloc[:, ::-1] for x in FRAMES]
    for given in logs.iloc[:, ::-1], frames:
        report = ur.estimate_risk(given, classes=[0, 1, 2])
        assert report.accuracy.value == RIGHT and report.class_prior[0] > 0.5


def test_embeddings_are_not_taken_for_the_views():
    vectors = {f"emb{i}": RNG.normal(size=(900, 8)) for i in range(3)}
    lists = pd.DataFrame({name: list(x) for name, x in vectors.items()})
    wide = pd.concat([pd.DataFrame(x).add_prefix(f"{n}_") for n, x in vectors.items()], axis=1)
    for extra in lists, wide:
        for table in LOGS.join(extra), extra:
            with refused("emb0"):
                accuracy(table)
        assert accuracy(LOGS.join(extra), classes=CLASSES) == RIGHT


@pytest.mark.parametrize(
    ("change", "message"),
    [(lambda x: 100 * softmax(x, 1), "percent"), (scipy.special.expit, "sum")],
)
def test_percentages_and_sigmoids_are_not_taken_for_logits(change, message):
    with refused(message):
        accuracy(views := [change(x) for x in VIEWS])
    assert accuracy(views, kind="logits") > 0.8
    with refused("percent"):
        accuracy(VIEWS, model=100 * softmax(sum(VIEWS), 1))


def maps(frame):
    cells = [list(record.items()) for record in frame.to_dict("records")]
    return pa.array(cells, pa.map_(pa.string(), pa.float64()))


TURNED = dict(zip("abc", [FRAMES[0], FRAMES[1].iloc[:, ::-1], FRAMES[2].iloc[:, [1, 2, 0]]]))
CONTAINERS = {
    "polars struct": (lambda x: pl.DataFrame(x.to_dict("list")).to_struct(), pl.DataFrame),
    "arrow struct": (lambda x: pa.array(x.to_dict("records")), pa.table),
    "arrow map": (maps, pa.table),
    "polars map": (lambda x: pl.Series(maps(x)), pl.DataFrame),
    "dicts": (lambda x: x.to_dict("records"), pd.DataFrame),
    "columns": (lambda x: x.to_dict("list"), dict),
    "records": (lambda x: x.to_records(index=False), dict),
    "suffixes": (lambda x: x.add_suffix(f" {x.columns[0]}_p"), dict),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_every_container_is_matched_by_name(name):
    each, table = CONTAINERS[name]
    views = {view: each(frame) for view, frame in TURNED.items()}
    assert accuracy(views) == RIGHT and accuracy(table(views)) == RIGHT
    assert accuracy(views, model=each(sum(FRAMES).iloc[:, ::-1])) == accuracy(
        VIEWS, model=sum(VIEWS)
    )


@pytest.mark.parametrize("names", [["zebra", "ant", "vole"], ["x", "y", "z"]])
def test_names_that_do_not_match_are_refused(names):
    with refused(names[2]):
        accuracy([*FRAMES[:2], FRAMES[2].set_axis(names, axis=1)])


def test_numbered_columns_and_renamed_classes_keep_their_order():
    numbered = [pd.DataFrame(x).add_prefix(name) for name, x in zip("pqr", VIEWS)]
    assert accuracy(numbered) == accuracy([*FRAMES[:2], numbered[0][::1] * 0 + VIEWS[2]]) == RIGHT
    assert ur.estimate_risk(FRAMES, classes=[*"xyz"]).class_prior[0] > 0.5


@pytest.mark.parametrize("name", ["fraud", "p_fraud", "Fraud score"])
def test_a_lone_column_named_for_the_first_class_is_refused(unrisk, name):
    views = [pd.Series(x[:, 1] - x[:, 0], name=name) for x in problem(2, 300)[0]]
    for given in views, [x.to_frame() for x in views]:
        with refused("second class"):
            accuracy(given, classes=["fraud", "ok"])
        assert accuracy(given, classes=["ok", "fraud"]) > 0.8
    pd.DataFrame({"p_fraud": views[0], "y": "ok"}).to_csv("t.csv")
    line = "reference t.csv --model p_fraud --label y --classes fraud,ok -o r"
    assert "second class" in unrisk(line, 2)


def listed(kind):
    return pa.table(
        {name: pa.array(x.tolist(), kind(pa.float64())) for name, x in zip("abc", VIEWS)}
    )


TYPES = {
    "decimals": pa.table(LOGS.map(lambda x: Decimal(f"{x:.3f}"))),
    "halves": pa.table(LOGS.astype("f2")),
    "maps": pa.table({name: maps(frame) for name, frame in TURNED.items()}),
    "list views": listed(pa.list_view),
    "large list views": listed(pa.large_list_view),
}


@pytest.mark.parametrize("name", TYPES)
def test_arrows_types(unrisk, name):
    with pa.ipc.new_stream("t.arrows", TYPES[name].schema) as writer:
        writer.write_table(TYPES[name], 400)
    files = ["t.arrows"]
    if "views" not in name:
        files.append(pq.write_table(TYPES[name], "t.parquet") or "t.parquet")
    for file in files:
        assert unrisk(f"estimate {file} --json")["accuracy"]["value"] == RIGHT
    assert accuracy(TYPES[name]) == RIGHT


def test_polars_categoricals_and_names_beyond_latin(unrisk):
    votes = {name: np.array(CLASSES)[x.argmax(1)] for name, x in zip("abc", VIEWS)}
    pl.DataFrame(votes).cast(pl.Categorical).write_ipc("t.arrow")
    of_file = unrisk("estimate t.arrow --views a,b,c --json")["accuracy"]["value"]
    assert of_file == pytest.approx(accuracy(votes), abs=1e-6)
    with pytest.warns(UserWarning, match="format 3.0"):
        np.save("t.npy", LOGS.rename(columns=lambda x: x.replace("ant", "蟻")).to_records(False))
    assert "蟻" in unrisk("estimate t.npy --json")["classes"]


def test_a_refusal_names_the_true_cause(unrisk, tmp_path):
    with refused("sparse"):
        accuracy([scipy.sparse.csr_array(x) for x in VIEWS])
    scipy.sparse.save_npz("t.npz", scipy.sparse.csr_array(VIEWS[0]))
    assert "sparse" in unrisk("estimate t.npz", 2)
    LOGS.to_pickle("t")
    assert "pickle" in unrisk("estimate t", 2)
    (tmp_path / "t").write_bytes(b"PARE\x10\0\0\0" * 9)
    assert "encrypted" in unrisk("estimate t", 2)


LONE = problem(2, 300)[0][0] @ [-1, 1]


@pytest.mark.parametrize(
    ("name", "classes"),
    [
        *((x, ["cat", "dog"]) for x in ("P(cat)", "prob.cat", "probCat", "cat_pred")),
        *((x, None) for x in ("p_0", "p0", "prob.0")),
    ],
)
def test_however_the_first_class_is_spelt(name, classes):
    with refused("second class"):
        ur.Reference(y=[0, 1] * 150, model=pd.Series(LONE, name=name), classes=classes)


def test_numbered_views_are_not_named_for_a_class():
    views = [pd.Series(x @ [-1, 1], name=f"p{v}") for v, x in enumerate(problem(2, 300)[0])]
    assert accuracy(views) > 0.8


def test_listed_columns_must_not_be_named_for_another_order(unrisk):
    LOGS.to_csv("t.csv")
    LOGS.iloc[:, :2].set_axis(["p_0", "p_1"], axis=1).to_csv("p.csv")
    assert "as 'p_0', 'p_1'" in unrisk("sketch p.csv --model p_1,p_0 -o s", 2)
    assert unrisk("sketch p.csv --model p_1,p_0 --classes 1,0 -o s --json")["n_rows"] == 900
    line = "estimate t.csv --json" + "".join(
        f" --view {v}={v}_zebra,{v}_ant,{v}_mole" for v in "abc"
    )
    assert unrisk(line)["accuracy"]["value"] == RIGHT
    with pytest.raises(AssertionError, match="another order"):
        unrisk(line.replace("c_zebra,c_ant", "c_ant,c_zebra"))


def test_later_tables_are_matched_to_the_first_though_the_classes_rename_it():
    turned = [x.iloc[:, ::-1] for x in FRAMES]
    others = [x.set_axis([*"xyz"], axis=1) for x in FRAMES]
    sketches = [ur.RiskSketch(3, classes=[0, 1, 2]) for _ in range(2)]
    for sketch, first in zip(sketches, (FRAMES, turned)):
        sketch.update([x[:450] for x in first])
        sketch.update([x[450:] for x in turned])
    assert sketches[0].estimate().class_prior == pytest.approx(np.bincount(Y) / 900, abs=0.03)
    with refused("other classes"):
        sum(sketches)
    reference = ur.Reference(FRAMES, Y, classes=[0, 1, 2])
    assert accuracy(turned, reference=reference) == accuracy(VIEWS, reference=reference)
    for call in sketches[0].update, ur.estimate_risk(FRAMES).predict_proba:
        with refused("earlier table has"):
            call(others)
    with refused("earlier table has"):
        accuracy(others, reference=reference)
    camel = [x.rename(columns=lambda c: f"prob{c.title()}") for x in turned]
    assert ur.estimate_risk(camel, classes=CLASSES).class_prior[0] > 0.5


def test_columns_that_name_no_class_are_refused_after_rows_without_names():
    others = [x.set_axis([*"xyz"], axis=1) for x in FRAMES]
    reference = ur.Reference(VIEWS, np.array(CLASSES)[Y], classes=CLASSES)
    with refused("'x', 'y', 'z', which do not name the classes.*rename"):
        accuracy(others, reference=reference)
    right = accuracy(VIEWS, reference=reference)
    assert accuracy([x.iloc[:, ::-1] for x in FRAMES], reference=reference) == right
    assert accuracy([pd.DataFrame(x) for x in VIEWS], reference=reference) == right
    assert accuracy(others, reference=reference, classes=CLASSES) == right


def test_a_record_batch_is_a_table():
    assert accuracy(pa.RecordBatch.from_pandas(LOGS)) == RIGHT


def test_arrays_alone_import_no_library_of_tables():
    program = """import sys, numpy as np, unrisk_fast as ur
rng = np.random.default_rng(0)
views = np.eye(2)[rng.integers(2, size=500)] + rng.normal(size=(3, 500, 2))
ur.estimate_risk(list(views), labels=(np.arange(20), [0, 1] * 10))
assert not {"narwhals", "pandas", "polars", "pyarrow"} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_table_of_costs_is_read_by_name():
    report = ur.estimate_risk(FRAMES)
    costs = pd.DataFrame([[0, 1, 2], [9, 0, 4], [30, 5, 0]], CLASSES, CLASSES)
    assert (
        report.metrics(costs=costs.iloc[::-1, [1, 2, 0]]).cost
        == report.metrics(costs=costs.to_numpy()).cost
    )
    with refused("costs has the columns"):
        report.metrics(costs=costs.set_axis([*"xyz"]))


def test_a_table_as_a_mapping_of_columns_is_not_taken_for_views_in_silence():
    with refused("pass them as a table"):
        accuracy(LOGS.to_dict("list"))
