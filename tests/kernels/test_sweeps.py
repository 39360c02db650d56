"""Lazy arithmetic against NumPy's, in float64, on every back end."""

import signal
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax

from unrisk_fast.kernels._backend import active, using_threads
from unrisk_fast.kernels._lazy import (
    as_weights,
    inner,
    kept,
    lazy,
    mean,
    on_rows,
    outer,
    stack,
    stored,
    sweep,
    sweep_groups,
)


def formulas(a, b, row, rng):
    """Pairs of a lazy value and the plain array."""
    x = lazy(a)
    y = lazy(b)
    r = lazy(row)
    k = len(a)
    a, b, row = (each.astype(np.float64) for each in (a, b, row))
    c = rng.normal(size=k)
    matrix = rng.normal(size=(k + 3, k))
    picks = rng.integers(k, size=(5, 3))
    weights = rng.normal(size=picks.shape)
    yield x + y * r - x, b * row
    yield (2 - x) * c + 1, (2 - a) * c[:, None] + 1
    yield x / (y * y + 1) + 3 / (r * r + 1), a / (b * b + 1) + 3 / (row * row + 1)
    yield stack([x, y, x]) * y, np.vstack([a * b, b * b, a * b])
    yield (x * x).sqrt(), abs(a)
    yield abs(x), abs(a)
    yield x.log(0.01), np.log(np.maximum(a, 0.01))
    yield x.at_least(x.max()), a == a.max(0)
    yield x.sum(c, 2.0), [c @ a + 2]
    yield stack((30 * x).softmax()), np.vstack([softmax(30 * a, 0), logsumexp(30 * a, 0)])
    yield matrix @ x, matrix @ a
    yield x[picks.ravel()].combined(weights, 1.0), np.einsum("cj,cjn->cn", weights, a[picks]) + 1
    yield stack([x, r])[::-1][:2], np.vstack([a, row])[::-1][:2]


@given(
    k=st.integers(1, 14),
    n=st.sampled_from([1, 2, 15, 63, 64, 65, 513, 3000]),
    dtype=st.sampled_from(["f4", "f8"]),
    order=st.sampled_from("CF"),
    seed=st.integers(0, 99),
)
def test_every_operation_and_result(backend, k, n, dtype, order, seed):
    rng = np.random.default_rng(seed)
    a, b = (np.asarray(rng.normal(size=(k, n)), dtype, order) for _ in range(2))
    values, plain = zip(*formulas(a, b[::-1, ::-1], a[0], rng))
    results = (f(x) for x in values for f in (stored, mean, lambda x: outer(x, x)))
    swept = iter(sweep(*results, outer(values[0], values[3]), inner(values[3], values[0])))
    tolerance = {"atol": 3e-5, "rtol": 3e-5} if dtype == "f4" else {"atol": 1e-11, "rtol": 1e-11}
    for x in map(np.atleast_2d, plain):
        size = max(1, abs(x).max())
        np.testing.assert_allclose(next(swept) / size, x / size, **tolerance)
        np.testing.assert_allclose(next(swept) / size, x.mean(1) / size, **tolerance)
        np.testing.assert_allclose(next(swept) / size**2, 1.0 * x @ x.T / n / size**2, **tolerance)
    np.testing.assert_allclose(next(swept), plain[0] @ plain[3].T / n, **tolerance)
    expected = (plain[3] * np.tile(plain[0], (3, 1))).mean(1)
    np.testing.assert_allclose(next(swept), expected, **tolerance)


@pytest.mark.parametrize("height", [95, 97, 203])
def test_outer_products_past_one_cached_panel(backend, height):
    a = np.random.default_rng(0).standard_normal((height, 700), np.float32)
    x = lazy(a)
    same, other = sweep(outer(x, x), outer(x, x[::-1]))
    np.testing.assert_allclose(same, a @ a.T / 700, atol=1e-5)
    np.testing.assert_allclose(other, same[:, ::-1], atol=1e-5)


def test_the_lanes_past_the_last_row_add_nothing(backend):
    x = lazy(np.ones((2, 3), np.float32))
    assert [each.sum() for each in sweep(mean(1 / x), inner(1 / x, x + 1), outer(x, 1 / x))] == [
        2,
        4,
        4,
    ]


def test_the_same_bits_for_any_number_of_threads(backend):
    a = np.random.default_rng(0).standard_normal((12, 400_000), np.float32)
    p = lazy(a).softmax()[0]
    by_threads = []
    for threads in 1, 2, 7:
        with using_threads(threads):
            by_threads.append(
                [x.tobytes() for x in sweep(outer(p, p), inner(p, lazy(a)), stored(p))]
            )
    assert by_threads[0] == by_threads[1] == by_threads[2]


def test_one_float64_array_makes_the_whole_sweep_float64(backend):
    small = lazy(np.full(5, 0.25, np.float32))
    large = lazy(np.full(5, 1e12))
    assert sweep(mean(large + small - large))[0] == 0.25
    assert sweep(mean(small.widened() + 1e12 - 1e12))[0] == 0.25


def test_some_rows_and_a_strided_output(backend):
    a = np.arange(12.0).reshape(2, 6)
    out = np.zeros((2, 3, 2), np.float32)
    sweep(stored(*on_rows(np.array([5, 0]), lazy(a) * 2), out[:, 1].T))
    assert out[:, 1].tolist() == [[10, 22], [0, 12]] and not out[:, ::2].any()


def test_weights_follow_the_rows_into_every_mean(backend):
    rng = np.random.default_rng(0)
    a = rng.normal(size=(3, 200))
    w = rng.random(200)
    more = rng.random(50)
    x = 2 * lazy(a, as_weights(w))
    fewer = on_rows(slice(50), x, factors=more)[0]
    for y, b, u in (x, 2 * a, w), (kept(x)[0], 2 * a, w), (fewer, 2 * a[:, :50], w[:50] * more):
        u = u / u.sum()
        swept = sweep(mean(y), inner(y, y[:1]), outer(y, y), outer(y, y[1:]))
        for ours, plain in zip(swept, [b @ u, b * b[0] @ u, b * u @ b.T, b * u @ b[1:].T]):
            np.testing.assert_allclose(ours, plain, atol=1e-5)


def test_one_over_infinity_is_zero(backend):
    huge = lazy(np.float32([1e30, 2]))
    assert (1 / (huge * huge)).values().tolist() == [[0, 0.25]]


def test_subnormal_numbers_work_again_after_a_sweep(backend):
    sweep(mean(lazy(np.ones(3))))
    assert np.float64(1e-300) * 1e-10 > 0


@pytest.mark.parametrize(
    "result",
    [
        lambda x: mean(x + x[:2]),
        lambda x: mean(x + lazy(np.ones((3, 9)))),
        lambda x: mean(x * np.ones(2)),
        lambda x: mean(np.ones((2, 4)) @ x),
        lambda x: stored(x, np.empty((3, 7))),
    ],
)
def test_shapes_that_do_not_fit_are_refused(backend, result):
    if backend == "numpy":
        pytest.skip("only compiled code could read out of bounds")
    with pytest.raises(ValueError, match="shapes"):
        sweep(result(lazy(np.ones((3, 8)))))


def test_ctrl_c_stops_a_long_sweep(backend, interruptible):
    x = lazy(np.broadcast_to(np.float32(1), (10, 10**12)))
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()  # needs the GIL to be free
    with pytest.raises(KeyboardInterrupt):
        sweep(mean(x))


@given(
    cells=st.lists(st.sampled_from([0, 0.5, 0.505, 1, -0.1, 2e15, np.nan, np.inf]), min_size=6),
    shape=st.sampled_from([(1, 2), (2,), (1,), (2, 1), (1, 1, 2)]),
    dtype=st.sampled_from(["f4", "f8", ">f8", "f2"]),
    probabilities=st.booleans(),
)
def test_a_few_rows_pass_only_if_they_are_valid(backend, cells, shape, dtype, probabilities):
    with np.errstate(all="ignore"):
        sources = [np.resize(cells[2 * v :], shape).astype(dtype) for v in range(3)]
        packed = active().few_rows(sources, 2, 16, probabilities, 0.02 if probabilities else 1e15)
        rows = np.stack(sources, axis=1).astype(float)
        if len(shape) == 1:
            rows = np.stack([1 - rows if probabilities else np.zeros_like(rows), rows], axis=2)
        sums_to_one = (rows >= 0).all() and (abs(rows.sum(-1) - 1) <= 0.02).all()
    valid = sums_to_one if probabilities else (abs(rows) <= 1e15).all()
    readable = dtype in ("f4", "f8") and rows.shape[1:] == (3, 2)
    assert (packed is not None) == (valid and readable)
    assert packed is None or np.array_equal(np.frombuffer(packed), rows.ravel())


def test_groups_of_results_come_back_as_they_were_given(backend):
    x = lazy(np.array([[1.0, 3.0], [2.0, 6.0]]))
    first, empty, last = sweep_groups([mean(x), inner(x, x)], [], [mean(x.constant(7.0))])
    np.testing.assert_allclose(first, [[2, 4], [5, 20]])
    assert empty == [] and np.array_equal(last, [[7]])
