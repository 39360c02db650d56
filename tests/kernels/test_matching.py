from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import linear_sum_assignment

import unrisk_fast as ur
from unrisk_fast.kernels import match, second_best_match

pytestmark = pytest.mark.usefixtures("backend")


def total(weights, columns):
    used = columns[columns >= 0]
    assert len(set(used)) == len(used) == min(weights.shape)
    return weights[columns >= 0, used].sum()


@settings(max_examples=200)
@given(
    arrays(
        float,
        st.tuples(st.integers(1, 5), st.integers(1, 5)),
        elements=st.sampled_from([-np.inf, -2.5, 0, 1, 1.25, 7]),
        fill=st.nothing(),
    )
)
def test_the_two_best_are_those_of_brute_force(weights):
    wide = weights if len(weights) <= weights.shape[1] else weights.T
    choices = permutations(range(wide.shape[1]), len(wide))
    best, second, *_ = (
        *sorted((wide[range(len(wide)), each].sum() for each in choices), reverse=True),
        -np.inf,
    )
    if best == -np.inf:
        with pytest.raises(ur.InputError, match="every full matching"):
            match(weights)
        return
    matches = second_best_match(weights)
    assert total(weights, match(weights)) == total(weights, matches.best) == best
    assert matches.gap == best - second
    if second == -np.inf:
        assert matches.second is None
    else:
        assert total(weights, matches.second) == second and (matches.second != matches.best).any()


@pytest.mark.parametrize("shape", [(200, 200), (37, 150), (150, 37), (17, 17)])
def test_it_agrees_with_scipy(shape):
    rng = np.random.default_rng(0)
    for weights in (
        rng.normal(size=shape),
        rng.integers(3, size=shape),
        np.outer(*map(np.arange, shape)),
    ):
        assert total(weights, match(weights)) == pytest.approx(
            weights[linear_sum_assignment(weights, True)].sum()
        )


def test_the_gap_is_that_of_solving_again_without_each_pair():
    weights = np.random.default_rng(0).random((40, 40))
    matches = second_best_match(weights)
    rivals = []
    for row, column in enumerate(matches.best):
        without = weights.copy()
        without[row, column] = -np.inf
        rivals.append(without[linear_sum_assignment(without, True)].sum())
    assert matches.gap == pytest.approx(total(weights, matches.best) - max(rivals))


def test_extremes():
    assert second_best_match(np.zeros((70, 70))).gap == 0
    assert match([[1.7e308, -1.7e308], [1.7e308, 1e308]]).tolist() == [0, 1]
    assert match(np.zeros((0, 3))).tolist() == []
    assert match(np.zeros((2, 0))).tolist() == [-1, -1]


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_nan_and_plus_infinity_are_refused(bad):
    with pytest.raises(ur.InputError, match="row 1, column 0"):
        match([[0, 1], [bad, 2]])
