"""Each score is taken for its own class, by whichever way it comes, or is refused."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import unrisk_fast as ur

CLASSES = ["zebra", "ant", "mole"]


def scored(n_classes=3, seed=0, n=1500, signal=2.0):
    rng = np.random.default_rng(seed)
    y = rng.choice(n_classes, n, p=softmax(-np.arange(n_classes) / n_classes))
    return softmax(signal * np.eye(n_classes)[y] + rng.normal(size=(n, n_classes)), axis=1), y


def named_reference():
    scores, y = scored()
    return ur.Reference(y=np.array(CLASSES)[y], model=scores, classes=CLASSES)


def assert_finds_the_shares(report, y):
    shares = dict(zip(report.classes, report.class_prior))
    assert [shares[name] for name in CLASSES] == pytest.approx(np.bincount(y) / len(y), abs=0.05)


@pytest.mark.parametrize("order", [[1, 0], [2, 0, 1], [0, 1, 2, 3, 4, 5, 6, 7, 9, 8]])
def test_a_reference_whose_columns_are_mixed_up_is_refused(order):
    scores, y = scored(len(order))
    with pytest.raises(ur.InputError, match="mixed up"):
        ur.Reference(y=y, model=scores[:, order])
    assert ur.Reference(y=y, model=scores[:, order], classes=order).classes == tuple(order)


@pytest.mark.parametrize(("n_classes", "n"), [(2, 30), (2, 3000), (10, 300), (100, 500)])
def test_a_model_that_merely_knows_nothing_is_no_mix_up(n_classes, n):
    for seed in range(20):
        scores, y = scored(n_classes, seed, n, signal=0)
        assert len(ur.Reference(y=y, model=scores).classes) == n_classes


@pytest.mark.parametrize("classes", [None, ["no", "yes"]])
def test_column_zero_of_a_frame_is_not_the_second_class(classes):
    scores, y = scored(2)
    frame = pd.DataFrame(scores)
    reference = ur.Reference(y=np.array(classes or [0, 1])[y], model=scores, classes=classes)
    with pytest.raises(ur.InputError, match="second class"):
        ur.estimate_risk(model=frame[0], reference=reference)
    for second in frame[1], pd.DataFrame(frame[1].to_numpy()):
        report = ur.estimate_risk(model=second, reference=reference)
        assert report.class_prior[1] == pytest.approx(y.mean(), abs=0.02)


@pytest.mark.parametrize("has_header", [False, True])
def test_a_sketch_takes_its_classes_from_the_reference(has_header, unrisk):
    scores, y = scored(seed=1)
    frame = pd.DataFrame(scores, columns=[f"score_{name}" for name in CLASSES])
    sketch = ur.RiskSketch(3)
    sketch.update(model=frame.sort_index(axis=1) if has_header else scores)
    assert_finds_the_shares(sketch.estimate(named_reference()), y)
    sketch.save("sketch")
    named_reference().save("ref")
    assert set(unrisk("estimate sketch --reference ref --json")["classes"]) == set(CLASSES)


def test_numbered_columns_are_not_matched_to_a_reference_of_reversed_numbers():
    scores, y = scored(2)
    reference = ur.Reference(y=1 - y, model=scores, classes=[1, 0])
    unnamed = ur.RiskSketch(2)
    named = ur.RiskSketch(2, classes=[1, 0])
    for sketch in unnamed, named:
        sketch.update(model=scores)
    with pytest.raises(ur.InputError, match="classes="):
        unnamed.estimate(reference)
    truth = np.mean(scores.argmax(1) == y)
    assert named.estimate(reference).accuracy.value == pytest.approx(truth, abs=0.02)


def test_a_class_that_the_reference_lacks_is_not_left_out(unrisk):
    logits = np.log(scored(4, seed=1)[0])
    frame = pd.DataFrame(logits, columns=[f"score_{name}" for name in [*CLASSES, "newt"]])
    scores, y = scored()
    reference = ur.Reference(y=np.array(CLASSES)[y], model=np.log(scores), classes=CLASSES)
    with pytest.raises(ur.InputError, match="score_newt"):
        ur.estimate_risk(model=frame, reference=reference)
    frame.to_csv("logs.csv")
    reference.save("ref")
    assert "score_newt" in unrisk("estimate logs.csv --model score --reference ref", code=2)


def test_a_dask_frames_columns_name_the_classes():
    dataframe = pytest.importorskip("dask.dataframe")
    import unrisk_fast.dask

    scores, y = scored(seed=1)
    frame = pd.DataFrame(scores, columns=[f"score_{name}" for name in CLASSES])
    sketch = unrisk_fast.dask.sketch(dataframe.from_pandas(frame, npartitions=2), 3, model="score")
    assert sketch._schema.target.names == tuple(CLASSES)
    assert_finds_the_shares(sketch.estimate(named_reference()), y)
