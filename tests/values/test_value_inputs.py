"""How values are recognised, and what is refused."""

import numpy as np
import pytest
from forecasts import sales

import unrisk_fast as ur

pytestmark = pytest.mark.filterwarnings("ignore::unrisk_fast.ReliabilityWarning")

_, PREDICTED, Y = sales(600, 0)
RNG = np.random.default_rng(0)
CHANCES = RNG.random(600)
CLASSES = (RNG.random(600) < CHANCES).astype(int)
MANY_CLASSES = RNG.integers(25, size=600)
GRADES = (Y / 100).round().clip(1, 5).astype(int)
VALUES = ur.Reference(y=Y, model=PREDICTED)
CLASSIFIER = ur.Reference(y=CLASSES, model=CHANCES)


def with_cell(array, row, cell):
    array = array.astype(object if isinstance(cell, str) else float)
    array[row] = cell
    return array


@pytest.mark.parametrize(
    ("predicted", "y"),
    [
        (PREDICTED, Y),
        (PREDICTED - 200, Y - 200),
        (PREDICTED, Y.round().astype(int)),
        (PREDICTED.round(), Y.round()),
        (PREDICTED / 2000, Y / 2000),
        (PREDICTED / 50, np.where(CHANCES < 0.03, Y, 0)),
        (PREDICTED.tolist(), Y.tolist()),
    ],
)
def test_values_are_recognised_by_their_labels(predicted, y):
    assert repr(ur.Reference(y=y, model=predicted)).endswith("values)")


def test_labels_alone_and_a_tuple_show_values_too():
    rows = np.arange(100)
    assert ur.estimate_risk(model=PREDICTED, labels=(rows, Y[rows])).kind == "values"
    assert ur.estimate_risk(model=PREDICTED, reference=(None, Y, PREDICTED)).kind == "values"


def test_predicted_classes_stay_votes():
    votes = np.where(CHANCES < 0.45, MANY_CLASSES, RNG.integers(25, size=600))
    assert len(ur.Reference(y=MANY_CLASSES, model=votes).classes) == 25


@pytest.mark.parametrize(("predicted", "y"), [(PREDICTED / 100, GRADES), (CHANCES, MANY_CLASSES)])
def test_whole_numbers_that_could_be_classes_need_a_kind(predicted, y):
    with pytest.raises(ur.InputError, match=r"amounts or classes.*kind='values'"):
        ur.Reference(y=y, model=predicted)
    assert not ur.Reference(y=y, model=predicted, kind="values").classes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": with_cell(PREDICTED, 7, np.nan)}, "model, row 7: the value is missing"),
        ({"model": with_cell(PREDICTED, 7, np.inf)}, "model, row 7: inf is not a finite"),
        ({"model": with_cell(PREDICTED, 7, 1e20)}, "model, row 7: 1e.20 is past the limit"),
        ({"model": with_cell(PREDICTED, 7, "high")}, "model, row 7: 'high' is not a number"),
        ({"y": with_cell(Y, 9, "sold")}, "y, row 9: 'sold' is not a number"),
        ({"y": with_cell(Y, 9, np.nan)}, "y, row 9: the value is missing"),
        ({"y": with_cell(Y, 9, -np.inf)}, "y, row 9: -inf is not a finite"),
        ({"y": Y.astype(str), "kind": "values"}, "y, row 0: .* is not a number"),
        ({"y": Y.astype(str)}, "kind='values'"),
        ({"threshold": 0.5}, "threshold= is for a classifier"),
        ({"classes": [0, 1], "kind": "values"}, "classes= is for a classifier"),
        ({"loss": "squared", "kind": "values"}, "loss= is for a classifier"),
        ({"views": [PREDICTED] * 3, "model": None, "kind": "values"}, "views are for classifiers"),
        ({"y": Y[:1], "model": PREDICTED[:1], "kind": "values"}, "at least two rows"),
        ({"model": PREDICTED.astype("m8[s]"), "y": Y.astype("m8[s]")}, "numbers in one unit"),
        ({"model": np.log(PREDICTED)}, "another scale"),
        ({"model": PREDICTED / 1000}, "another scale"),
        ({"model": 1.0 * (CHANCES > 0.5), "y": CHANCES}, "may be swapped"),
    ],
)
def test_a_bad_reference_is_refused(arguments, message):
    with pytest.raises(ur.InputError, match=message):
        ur.Reference(**{"y": Y, "model": PREDICTED} | arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"threshold": 0.5}, "threshold= is for a classifier"),
        ({"costs": [[0, 1], [1, 0]]}, "costs= is for a classifier"),
        ({"min_accuracy": 0.9}, "no metric accuracy; its metrics are mae"),
        ({"alerts": ["mae > -1"]}, "outside the range"),
        ({"kind": "logits"}, "the reference is that of a regression"),
        ({"model": np.c_[CHANCES, 1 - CHANCES]}, "a classifier's scores need a classifier's"),
        ({"reference": CLASSIFIER, "kind": "values"}, "the reference is that of a classifier"),
        ({"reference": CLASSIFIER, "model": CHANCES, "alerts": ["mae > 1"]}, "no metric mae"),
        ({"labels": ([3, 4], [1.5, "n.a.?"])}, r"labels, row 1: 'n.a.\?' is not a number"),
    ],
)
def test_what_does_not_suit_the_reference_is_refused(arguments, message):
    with pytest.raises(ur.InputError, match=message):
        ur.monitor(**{"model": PREDICTED, "reference": VALUES, "rows": 300} | arguments)


TAGS = RNG.random((600, 4))


@pytest.mark.parametrize(
    "arguments",
    [
        {"model": TAGS, "y": (TAGS > 0.5).astype(int)},
        {"model": TAGS, "y": TAGS.argmax(1)},
        {"model": TAGS - 0.5, "y": [np.flatnonzero(row > 0.5).tolist() for row in TAGS]},
        {"model": 100 * TAGS, "y": 100 * TAGS},
        {"model": 100 * TAGS, "y": Y, "kind": "values"},
        {"model": RNG.random((600, 3, 5)), "y": CLASSES},
        {"model": [{"boxes": [[1, 2, 3, 4]], "scores": [0.3]}] * 600, "y": CLASSES},
        {"model": PREDICTED - 200, "y": GRADES},
        {"model": PREDICTED, "y": Y, "kind": "ranking"},
    ],
)
def test_other_kinds_of_model_are_refused_with_what_to_do(arguments):
    with pytest.raises(ur.InputError, match=r"not supported\. Judge each label or output"):
        ur.Reference(**arguments)


def test_values_have_no_probabilities_and_classes_are_predicted_by_name():
    with pytest.raises(ur.InputError, match="call predict"):
        ur.estimate_risk(model=PREDICTED, reference=VALUES).predict_proba(model=PREDICTED)
    names = np.array(["ham", "spam"])
    reference = ur.Reference(y=names[CLASSES], model=CHANCES, classes=names, threshold=0.3)
    report = ur.estimate_risk(model=CHANCES, reference=reference)
    is_spam = report.predict_proba(model=CHANCES)[:, 1] >= 0.3
    assert report.predict(model=CHANCES).tolist() == names[is_spam.astype(int)].tolist()


def test_a_prediction_far_beyond_all_others_is_named():
    report = ur.estimate_risk(model=with_cell(PREDICTED, 7, 1e6), reference=VALUES)
    (finding,) = (each for each in report.findings if each.code == "outlying_rows")
    assert finding.rows == (7,) and report.verdict == "approximate"


def test_the_labels_needed_are_for_the_mae():
    report = ur.estimate_risk(model=PREDICTED, labels=(np.arange(100), Y[:100]))
    assert report.rows_needed(report.mae.high - report.mae.value) == pytest.approx(400, abs=1)
