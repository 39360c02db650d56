from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

import unrisk_fast as ur

METHODS = ["mle", "greedy", "vote"]


def mixture(k, n, rng, signal=3.0):
    y = rng.integers(k, size=n)
    order = rng.permutation(k)
    return (signal * (signal * np.eye(k)[y] + rng.normal(size=(n, k))))[:, order], y, order


@pytest.mark.parametrize("method", METHODS)
def test_shuffled_components_get_their_names(backend, method):
    joint, y, order = mixture(6, 90, np.random.default_rng(0))
    names = [("class", c) for c in range(6)]
    naming = ur.align(joint, [names[c] for c in y], method)
    assert (
        naming.classes == tuple(names[c] for c in order) and naming.valid and not naming.ambiguous
    )
    assert naming.components.tolist() == np.argsort(order).tolist() and naming.confidence > 0.99


@given(k=st.integers(2, 5), n=st.integers(15, 30), seed=st.integers(0, 1000))
def test_the_margin_and_confidence_agree_with_brute_force(k, n, seed):
    joint, y, _ = mixture(k, n, np.random.default_rng(seed), signal=1)
    totals = np.sort(
        [joint[np.arange(n), np.array(each)[y]].sum() for each in permutations(range(k))]
    )
    naming = ur.align(joint, y, classes=range(k))
    assert naming.margin == pytest.approx(totals[-1] - totals[-2], abs=1e-9)
    assert -0.25 * (k > 2) - 1e-9 < naming.confidence - softmax(totals)[-1] < 0.15 * (k > 2) + 1e-9


def test_what_the_labels_leave_open_is_reported():
    joint = 5 * np.eye(4)[:2]
    y = ["a", "b"]
    for method in METHODS:
        assert ur.align(joint, y, method, classes=list("abcd")).ambiguous == ("c", "d")
    last = ur.align(joint[:, :3], y, classes=list("abc"))
    assert (last.classes, last.ambiguous, last.unlabelled) == (("a", "b", "c"), (), ("c",))
    spare = ur.align(joint, y)
    assert (spare.valid, spare.classes) == (False, ("a", "b", None, None))


def test_ties_and_clashes_are_reported():
    tie = ur.align(np.zeros((2, 2)), [0, 1])
    assert (tie.ambiguous, tie.margin, tie.confidence) == ((0, 1), 0, 0.5)
    for method in "greedy", "vote":
        clash = ur.align([[0, -1], [0, -5]], ["a", "b"], method)
        assert not clash.valid and clash.ambiguous == ("a", "b")


def test_impossible_rows_count_before_likelihoods():
    joint = [[-np.inf, -900], [-np.inf, -900], [0, -np.inf], [0, -1], [-np.inf, -np.inf]]
    assert ur.align(joint, ["a", "a", "a", "b", "b"]).classes == ("b", "a")
    with pytest.raises(ur.InputError, match="row 1, column 0"):
        ur.align([[0, 0], [np.nan, 0]], [0, 1])


@pytest.mark.parametrize("gap", [1, 0.5])
def test_the_labels_needed_are_enough(gap):
    shares = np.array([0.1, 0.3, 0.6])
    rng = np.random.default_rng(0)
    wrong = 0
    n = ur.labels_needed(shares, 0.05, gap)
    for _ in range(200):
        region = rng.choice(3, n, p=shares)
        y = np.where(rng.random(n) < (1 + gap) / 2, region, (region + 1) % 3)
        wrong += ur.align(np.eye(3)[region], y, "vote", range(3)).classes != (0, 1, 2)
    assert wrong <= 10
