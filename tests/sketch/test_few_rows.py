"""The quick way for a few rows gives the same sketch, and the same refusals, as the full gate."""

import datetime
from decimal import Decimal
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import unrisk_fast as ur
from unrisk_fast._check.few_rows import Buffer, QuickGate
from unrisk_fast._check.gate import read_scores

NAMES = ("a", "b", "c")
EDGES = [2**24 - 0.3, 2**24 + 1, 1e9 + 0.5, 2**52 - 1, 2**52 + 1, 2**53 - 1, 2**53 + 1, 10**400]
WORDS = ["", " ", "NA", "nan", "None", "12", " 7 ", "-5", "1.5", "1e3", "1e400", "1_0", "inf"]
WORDS += ["True", "$3", "1,200", "12345678", "9" * 20, "red", "é", "long" * 30]
ODD = [np.float32(0.1), np.str_("x"), b"x", Decimal(3), datetime.date(2024, 1, 1), [1, 2], {"k": 1}]

numbers = st.floats() | st.integers(-9, 9) | st.sampled_from([*EDGES, True, np.int64(3)])
usual_cells = st.floats(-9, 9) | numbers | st.none() | st.sampled_from(WORDS) | st.text(max_size=3)
rows = st.lists(usual_cells, min_size=3, max_size=3)
odd_rows = st.lists(usual_cells | st.sampled_from(ODD), min_size=2, max_size=4)


def as_columns(row):
    return dict(reversed([(name, [cell]) for name, cell in zip("abcd", row)]))


@st.composite
def matrices(draw):
    dtype = np.dtype(draw(st.sampled_from(["f8", "f4", ">f4", "f2", "i8", "i4", "u8", "?"])))
    cells = st.integers(0, 2**31 - 1) | st.just(2**62 if dtype.itemsize == 8 else 0)
    if dtype.kind == "f":
        cells = st.floats(width=8 * dtype.itemsize)
    row = np.array(draw(st.lists(cells, min_size=3, max_size=3)), dtype)
    masked = np.ma.array([row], mask=[[0, 1, 0]])
    return draw(st.sampled_from([row[None], [row], row, np.array([row, row]).T.copy().T, masked]))


tables = st.one_of(
    rows.map(as_columns),
    rows.map(lambda row: [row]),
    matrices(),
    odd_rows.map(as_columns) | odd_rows.map(lambda row: [row]) | st.none(),
    rows.map(lambda row: dict(zip(NAMES, row))),
)


@st.composite
def predictions(draw):
    score = draw(st.floats(0, 1) | st.floats(0, 1) | st.sampled_from([np.nan, -0.1, 1.004, 1e16]))
    usual = [[score], np.array([score]), np.array([score], "f4"), [np.float32(score)]]
    others = [[[1 - score, score]], np.array([score, 0.5]), [1], [None], score, []]
    others.append(np.ma.array([score], mask=True))
    return draw(st.sampled_from(4 * usual + others))


def outcome(kind, updates):
    """Returns each update's refusal, and the stored sketch."""
    sketch = ur.RiskSketch(None if kind == "values" else 2, kind=kind)
    sketch.update(model=[1], features=as_columns([1, 2, 3]))
    refusals = []
    for model, features in updates:
        try:
            sketch.update(model=model, features=features)
            refusals.append(None)
        except ur.InputError as error:
            refusals.append(str(error))
    # Without the spellings of rare texts, a stored sketch would hide any difference in them.
    return refusals, sketch.to_bytes(), sketch._summary().sample.features.spellings


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.sampled_from(["probabilities", "logits", "values", "votes"]),
    st.lists(st.tuples(predictions(), tables), min_size=4, max_size=8),
)
def test_the_quick_gate_changes_no_outcome(kind, updates):
    quick = outcome(kind, updates)
    with mock.patch.object(QuickGate, "__call__", return_value=None):
        assert quick == outcome(kind, updates)


@pytest.mark.parametrize("cell", [*EDGES, *WORDS, 0.1, np.nan, None, -np.inf], ids=repr)
def test_a_held_cell_is_coded_as_in_a_large_batch(cell):
    features = as_columns([cell, 0.5, "red"])
    sketch = ur.RiskSketch(kind="values")
    for _ in range(2):  # The first row goes straight into the sample, and the second is held.
        sketch.update(model=[1.0], features=features)
    first, second = sketch._summary().sample.features.cells.tolist()
    assert first == second


@pytest.mark.parametrize("kind", ["probabilities", "values"])
@pytest.mark.parametrize(
    "features",
    [np.array([[0.1, np.nan, 2e9]]), [[0.1, None, "red"]], {"c": [3], "a": ["7"], "b": [True]}],
)
def test_the_usual_forms_are_quick(kind, features):
    schema = read_scores(None, model=[0.3], features=as_columns([1, 2, 3]), kind=kind).schema
    assert QuickGate(schema)(None, [0.3], features)


def test_a_masked_view_is_refused_in_any_row():
    views = [np.array([[0.3, -1.2]])] * 3
    sketch = ur.RiskSketch(2, kind="logits")
    sketch.update(views)
    with pytest.raises(ur.InputError, match="masked"):
        sketch.update([*views[:2], np.ma.array(views[2], mask=[[0, 1]])])


def test_an_interrupted_row_leaves_no_features_behind():
    schema = read_scores(None, model=[0.3], features=[[1, 2]], kind="values").schema
    gate = QuickGate(schema)
    buffer = Buffer(schema)
    with pytest.raises(TypeError):
        buffer.add(gate(None, [1.0], [[8, 9]])._replace(scores=None))
    assert not len(buffer.scores())
    buffer.add(gate(None, [2.0], [[3, 4]]))
    assert buffer.scores().features.coded().cells.tolist() == [[3, 4]]
