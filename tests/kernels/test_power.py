import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unrisk_fast as ur
from unrisk_fast.kernels import tensor_power

pytestmark = pytest.mark.usefixtures("backend")


def planted(size, rank, seed):
    vectors = np.linalg.qr(np.random.default_rng(seed).normal(size=(size, size)))[0][:, :rank]
    weights = np.linspace(3, 1, rank)
    return np.einsum("c,ic,jc,lc->ijl", weights, vectors, vectors, vectors), weights, vectors


@given(size=st.integers(1, 9), spare=st.integers(0, 3), scale=st.sampled_from([1e-200, 1, 1e200]))
def test_it_recovers_planted_components(size, spare, scale):
    tensor, weights, vectors = planted(size + spare, size, size)
    result = tensor_power(scale * tensor, size)
    order = np.argsort(-result.weights)
    assert result.converged and result.residual < 1e-9
    np.testing.assert_allclose(result.weights[order] / scale, weights)
    np.testing.assert_allclose(result.vectors[:, order], vectors, atol=1e-8)


def test_it_withstands_noise_and_repeats_itself():
    tensor, weights, _ = planted(8, 8, 0)
    tensor += 1e-3 * np.random.default_rng(1).normal(size=tensor.shape)
    result = tensor_power(tensor, 8, rng=5)
    np.testing.assert_allclose(np.sort(result.weights), np.sort(weights), atol=0.01)
    assert np.array_equal(result.vectors, tensor_power(tensor, 8, rng=5).vectors)


def test_it_says_when_it_has_not_converged():
    result = tensor_power(planted(6, 6, 0)[0], 6, max_iterations=1)
    assert not result.converged and result.iterations.tolist() == [1] * 6


def test_a_zero_tensor_has_zero_weights():
    assert tensor_power(np.zeros((3, 3, 3)), 2).weights.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("tensor", "rank", "message"),
    [
        (np.zeros((2, 2, 3)), 1, "cube"),
        (np.full((2, 2, 2), np.nan), 1, "not finite"),
        (np.zeros((2, 2, 2)), 3, "rank 3"),
        (np.zeros((2, 2, 2)), 0, "rank must"),
    ],
)
def test_bad_input_is_refused(tensor, rank, message):
    with pytest.raises(ur.InputError, match=message):
        tensor_power(tensor, rank)
