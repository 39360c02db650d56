"""The same table, good or spoilt, gives the same rows or the same fault from Python and a file."""

import itertools
import os
import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from logged import LOGS, RIGHT, accuracy, refused
from scipy.special import softmax

import unrisk_fast as ur
from unrisk_fast._check.batches import Reader
from unrisk_fast._check.gate import read_scores, read_times
from unrisk_fast._check.roles import Spec
from unrisk_fast._read.inputs import find_inputs

SEED = int(os.environ.get("SEED", "0"))
N_ROWS = 120
SCORES = ["logits", "additive", "probabilities", "a logit", "a probability"]
VOTES = ["one-hot", "names", "numbers"]
BAD_VALUES = [None, "NA", "oops", np.inf, -1.0, 0.0, 0.5, 7.0, 1e31]
WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "json": lambda table, path: table.to_json(path, orient="records", lines=True),
    "parquet": lambda table, path: table.to_parquet(path),
}


@dataclass
class Log:
    table: pd.DataFrame
    sources: dict
    """The columns of each view, or of the model."""
    options: dict


def predictions(form, classes, rng):
    logits = rng.normal(size=(N_ROWS, len(classes))).round(3)
    shares = softmax(logits, axis=1).round(3)
    forms = {
        "logits": logits,
        "additive": logits,
        "probabilities": shares,
        "one-hot": np.eye(len(classes))[logits.argmax(1)],
        "a logit": logits[:, 1],
        "a probability": shares[:, 1],
    }
    return forms.get(form, np.array(classes)[logits.argmax(1)])


def good_log(form, names, allow_missing, rng):
    classes = [0, 1, 2] if form == "numbers" else ["ant", "bee", "cat"]
    if form in ("a logit", "a probability"):
        classes = classes[:2]
    columns = {}
    sources = {}
    for name in names:
        values = predictions(form, classes, rng)
        sources[name] = [name] if values.ndim == 1 else [f"{name}_{end}" for end in classes]
        columns |= dict(zip(sources[name], values.reshape(N_ROWS, -1).T))
    columns["y"] = rng.choice(classes, N_ROWS)
    columns["weights"] = rng.integers(1, 9, N_ROWS) / 4
    columns["times"] = [f"2025-03-{day:02}T12:00:00" for day in rng.integers(1, 29, N_ROWS)]
    options = {"classes": tuple(classes), "allow_missing": allow_missing}
    if form in ("one-hot", "numbers"):
        options["kind"] = "votes"  # One fraction among them would make them scores.
    if form == "additive":
        columns["offset"] = rng.normal(size=N_ROWS).round(3)
        options["loss"] = "additive"
    return Log(pd.DataFrame(columns), sources, options)


def spoil(log, part, value, rng):
    """Puts the value in one row: in one cell of that part, or in all its cells."""
    name = rng.choice(list(log.sources))
    of_source = log.sources[name]
    columns = {"a cell": [rng.choice(of_source)], "a source": of_source}.get(part, [part])
    row = rng.integers(N_ROWS)
    for column in set(columns) & set(log.table):
        cells = log.table[column].tolist()
        cells[row] = value
        log.table[column] = pd.Series(cells, dtype=object).infer_objects()


def from_python(log):
    table = log.table
    arrays = {name: table[columns].to_numpy() for name, columns in log.sources.items()}
    model = arrays.pop("model", None)
    by_row = {name: table[name].to_numpy() for name in ("weights", "offset") if name in table}
    scores = read_scores(arrays or None, model=model, **by_row, **log.options)
    rows = scores.labelled(table.y.to_numpy())
    return rows, read_times(table.times.to_numpy(), scores, None)


def from_file(log, path, **more):
    spec = Spec(label="y", need_labels=True, weight="weights", time="times", **log.options, **more)
    spec = replace(spec, offset="offset" if "offset" in log.table else None)
    if "model" in log.sources:
        spec = replace(spec, model=["model"], features=())
    else:
        spec = replace(spec, views=list(log.sources))
    (batch,) = Reader(spec).batches(*find_inputs([str(path)]))
    return replace(batch.scores.checked_rows(), y=batch.labels.y), batch.by.times


def python_fault(message, log):
    """Returns the row from 0, the table's columns at fault, and the reason."""
    pattern = r"(?:view ')?(\w+)'?, row (\d+)(?:, column (\d))?: (.*)"
    title, row, part, reason = re.fullmatch(pattern, message).groups()
    columns = log.sources.get(title, [title])
    return int(row), {columns[int(part)]} if part else {columns[0], columns[-1]}, reason


def file_fault(message):
    pattern = r".*?: row (\d+)(?: \(line \d+\))?, columns? (.*?): (.*) \(--skip-bad-rows .*\)"
    row, columns, reason = re.fullmatch(pattern, message).groups()
    return int(row) - 1, set(re.findall(r"'(\w+)'", columns)), reason


def unquoted(fault):
    """A text file cannot say whether it holds the number 7 or the text '7.0'."""
    row, columns, reason = fault
    return row, columns, re.sub(r"^'([-+.\de]+?|inf)(\.0)?'", r"\1", reason)


def assert_same_rows(first, second):
    rows, times = first
    other_rows, other_times = second
    assert rows.schema == other_rows.schema
    for name in "scores", "constants", "weights", "y":
        np.testing.assert_allclose(getattr(rows, name), getattr(other_rows, name), atol=1e-9)
    np.testing.assert_array_equal(times, other_times)


def assert_both_agree(log, layout, path):
    is_mixed = any(len(set(map(type, cells.dropna()))) > 1 for _, cells in log.table.items())
    if (layout == "parquet" and is_mixed) or (
        layout == "json" and (log.table == np.inf).any(axis=None)
    ):
        layout = "csv"  # Those formats cannot hold this table.
    WRITERS[layout](log.table, path)

    try:
        expected = from_python(log)
    except ur.InputError as error:
        fault = python_fault(str(error), log)
    else:
        assert_same_rows(from_file(log, path), expected)
        return
    with pytest.raises(ur.InputError) as refusal:
        from_file(log, path)
    assert unquoted(file_fault(str(refusal.value))) == fault
    without_row = replace(log, table=log.table.drop(index=fault[0]))
    assert_same_rows(from_file(log, path, skip_bad_rows=True), from_python(without_row))


@pytest.mark.parametrize("form", SCORES + VOTES)
def test_both_front_ends_agree(tmp_path, form):
    rng = np.random.default_rng([SEED, *form.encode()])
    parts = ["a cell", "a source", "y", "offset" if form == "additive" else "weights", "times"]
    for part, value in itertools.product(parts, BAD_VALUES):
        allow_missing = bool(rng.integers(2))
        names = ["a", "b", "c"] if rng.random() < 0.75 else ["model"]
        log = good_log(form, names, allow_missing, rng)
        spoil(log, part, value, rng)
        assert_both_agree(log, rng.choice(list(WRITERS)), tmp_path / "log")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_callers_arrays_are_not_copied(dtype):
    views = np.random.default_rng(0).normal(size=(3, 5000, 3)).astype(dtype)
    weights = np.ones(5000, dtype)
    scores = read_scores(views, weights=weights)
    assert scores.weights is weights
    for position, view in enumerate(views):
        assert np.shares_memory(scores.matrix(position, slice(None)), view)


def test_a_view_that_is_rarely_present_still_shows_its_kind():
    views = softmax(np.random.default_rng(0).normal(size=(3, 100_000, 3)), axis=2)
    views[1, 3:] = views[1, 0] = np.nan
    assert read_scores(views, allow_missing=True).schema.kind == "probabilities"


def test_a_tables_columns_as_a_mapping_are_refused_and_each_remedy_works():
    columns = LOGS.to_dict("list")
    with refused(r"pandas.DataFrame\(mapping\).*or pass a list"):
        accuracy(columns)
    assert accuracy(pd.DataFrame(columns)) == RIGHT
    assert len(read_scores(list(columns.values())).schema.views) == 9
