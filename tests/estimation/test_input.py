import numpy as np
import pytest
from scipy.special import softmax
from synthetic import problem

import unrisk_fast as ur

(A, B, C), Y = problem(3, 200)
P = softmax(A, axis=1)


def with_cell(array, value, dtype=float):
    array = array.astype(dtype)
    array[7, 1] = value
    return array


@pytest.mark.parametrize(
    ("views", "options", "message"),
    [
        ([A, with_cell(B, np.nan), C], {}, "view 1, row 7, column 1: .*NaN"),
        ({"x": A, "y": B, "z": with_cell(C, -np.inf)}, {}, "view 'z', row 7, column 1: -inf"),
        ([A, B, with_cell(C, "x", object)], {}, "view 2, row 7, column 1: 'x' is not a number"),
        ([A, B, with_cell(C, "n/a", object)], {}, "view 2, row 7, column 1: the value is missing"),
        ([A, B, with_cell(C, None, object)], {}, "view 2, row 7, column 1: the value is missing"),
        ([A, B, np.ma.masked_invalid(with_cell(C, np.nan))], {}, "view 2, row 7: .*masked"),
        ([A, B, C + 1j], {}, "view 2, row 0"),
        ([A, B, [*C[:-1].tolist(), [1.0]]], {}, "view 2, row 199: its length"),
        ([A, B[:-1], C], {}, "view 1 has 199 rows, but view 0 has 200"),
        ([A, B, C[:, :2]], {}, "view 2 scores 2 classes, but view 0 has 3"),
        ([A, B], {}, "at least three views"),
        ([A] * 65, {}, "at most 64"),
        (A, {}, "cannot make three views.*as model="),
        ("scores.npz", {}, "views must be a list"),
        ([A[:0]] * 3, {}, "view 0 has no rows"),
        ([[], [], []], {}, "view 0 has no rows"),
        ([["cat"] * 5] * 3, {}, "at least two classes"),
        ([np.broadcast_to(0.5, (10**9, 5000))] * 3, {"kind": "logits"}, "at most 2000"),
        ([A, B, C, np.eye(3)[Y]], {}, "view 3 looks like labels"),
        ([100 * P[:, 0], 100 * P[:, 1], 100 * P[:, 2]], {}, "never change sign"),
        ([A[:, 0], B[:, 0], C[:, 0]], {"reference": (list(P.T), Y % 2)}, "holds probabilities"),
        ([P, P, C], {}, "view 0 holds probabilities but view 2 holds logits"),
        ([P, P, with_cell(P, -0.2)], {}, "view 2, row 7, column 1: a probability"),
        ([P, with_cell(P, 3), P], {}, "view 1, row 7: the probabilities sum to"),
        ([Y, Y, [*Y[:-1].tolist(), None]], {}, "view 2, row 199: the label is missing"),
        ([Y, Y, Y + 1], {"classes": [0, 1, 2]}, r"view 2, row \d+: 3 is not one of the classes"),
        ([A, B, C], {"model": with_cell(A, np.nan)}, "model, row 7, column 1"),
        ([A, B, C], {"classes": "abc"}, "sequence of names"),
        ([A, B, C], {"classes": [1, 1, 2]}, "distinct"),
        ([A, B, C], {"classes": [1, 2]}, "scores 3 classes, but there are 2"),
        ([A, B, C], {"loss": "additive"}, "offset="),
        ([A, B, C], {"loss": "additive", "offset": [1, 2]}, "each of 200 rows"),
        ([A, B, C], {"loss": "hinge"}, "loss must be one of"),
        ([A, B, C], {"level": 95}, "level must be"),
        ([A, B, C], {"threads": 0}, "threads must be"),
        ([A, B, C], {"rng": "seed"}, "rng must be"),
        ([Y, Y, Y], {"method": "power"}, "adds up over the views"),
        ([A, B, C], {"labels": ([0, 200], [0, 1])}, "row 200 is not among"),
        ([A, B, C], {"labels": ([3, 3], [0, 1])}, "row 3 has two different labels"),
        ([A, B, C], {"labels": ([0, 1], [-1, 1])}, "-1 is not one of the classes"),
        ([A, B, C], {"reference": ([A, B, C], Y[:-1])}, "reference: y has 199 labels"),
        ([A, B, C], {"reference": ([A, B, C], Y.clip(1))}, "lacks 0"),
        ([A, B, C], {"reference": ([A, B, C], Y + 1)}, "3 is not one of the classes"),
        ([A, B, C], {"reference": ([P, P, P], Y)}, "reference: view 0 holds probabilities"),
        ([A, B, C], {"reference": ([A, B, C, C], Y)}, "reference: the views are"),
        ([A, B, C], {"reference": ([A, B, C], Y), "model": A}, "reference: model's scores"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(views, options, message):
    with pytest.raises(ur.InputError, match=message):
        ur.estimate_risk(views, **options)


def test_a_bad_row_outside_the_sample_is_found(backend):
    views, _ = problem(3, 30_000)
    views[1][29_999, 2] = np.nan
    with pytest.raises(ur.InputError, match="view 1, row 29999, column 2"):
        ur.estimate_risk(views, sample_size=100)
