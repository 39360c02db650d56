import _thread
import multiprocessing
import threading
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax

import unrisk_fast as ur
from unrisk_fast.kernels import third_moment
from unrisk_fast.kernels._backend import active, cgroup_quota, thread_count
from unrisk_fast.kernels._numpy import Recipe

pytestmark = pytest.mark.usefixtures("backend")

LAYOUTS = [
    lambda x: x,
    np.asfortranarray,
    lambda x: x[::-1].copy()[::-1],
    lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    lambda x: np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
]


def plain(a, b, c):
    return np.einsum("ni,nj,nl->ijl", *(np.asarray(x, float) for x in (a, b, c))) / len(a)


@given(
    n=st.integers(1, 1100),
    views=st.lists(
        st.tuples(
            st.integers(1, 13),
            st.sampled_from(["f8", "f4", "f2", "i4", ">f8"]),
            st.sampled_from(LAYOUTS),
        ),
        min_size=3,
        max_size=3,
    ),
)
def test_any_shape_type_and_layout_gives_the_formula(n, views):
    rng = np.random.default_rng(n)
    arrays = [layout((3 * rng.normal(size=(n, k))).astype(dtype)) for k, dtype, layout in views]
    np.testing.assert_allclose(third_moment(*arrays), plain(*arrays), rtol=0, atol=1e-12)


@pytest.mark.parametrize("width", range(1, 20))
def test_every_height_of_tile_gives_the_formula(width):
    a, b, c = np.split(np.random.default_rng(0).normal(size=(300, width + 27)), [13, 27], axis=1)
    for arrays in (c, a, b), (c, a[:, :3], b[:, :1]):
        np.testing.assert_allclose(third_moment(*arrays), plain(*arrays), rtol=0, atol=1e-12)


@pytest.mark.parametrize("n", [255, 256, 257, 1030])
@pytest.mark.parametrize("dtypes", ["ddd", "fff", "dfd", "ffd"])
def test_two_columns_give_the_formula(n, dtypes):
    a, b, c = map(np.asarray, np.random.default_rng(n).normal(size=(3, n, 2)), dtypes)
    for layout in LAYOUTS:
        moment = third_moment(a, b, layout(c))
        np.testing.assert_allclose(moment, plain(a, b, c), rtol=0, atol=1e-12)


def test_nan_in_two_columns_reaches_only_its_own_entries():
    arrays = np.ones((3, 600, 2))
    arrays[1, 7, 0] = np.nan
    np.testing.assert_array_equal(third_moment(*arrays), plain(*arrays))


@pytest.mark.parametrize("shape", [(100_003, 10), (600_003, 2)])
def test_threads_do_not_change_a_bit(shape):
    arrays = np.random.default_rng(0).normal(size=(3, *shape))
    one, *others = (third_moment(*arrays, threads=t) for t in (1, 2, 3, 16))
    assert all(np.array_equal(one, other) for other in others)


def test_float32_is_summed_in_float64():
    tenth = np.broadcast_to(np.float32(0.1), (20_000_000, 1))
    assert third_moment(tenth, tenth, tenth).item() == pytest.approx(
        float(tenth[0, 0]) ** 3, rel=1e-11
    )


def test_a_mapped_file_is_not_copied(tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(1_000_000, 4)))
    x = np.load(tmp_path / "x.npy", mmap_mode="r")
    tracemalloc.start()
    moment = third_moment(x, x, x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 8
    assert moment[0, 1, 2] == pytest.approx(np.mean(x[:, 0] * x[:, 1] * x[:, 2]))


def test_offsets_past_32_bits(tmp_path):
    sparse_file = np.memmap(tmp_path / "big", np.float64, "w+", shape=(5, 1 << 28))
    x = sparse_file[:, :2]
    x[:] = np.arange(10).reshape(5, 2)
    np.testing.assert_allclose(third_moment(x, x, x), plain(x, x, x))


def test_the_gil_is_released_and_ctrl_c_is_noticed(interruptible):
    endless = np.broadcast_to(1.0, (1 << 36, 8))
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, _thread.interrupt_main).start()
        third_moment(endless, endless, endless, threads=2)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_can_use_threads():
    arrays = np.random.default_rng(0).normal(size=(3, 50_000, 10))
    expected = third_moment(*arrays, threads=2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(pool.apply_async(third_moment, (*arrays, 2)).get(60), expected)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(4, 2), (5, 2), (4, 2)], "b has 5 rows"),
        ([(0, 2)] * 3, "a must have rows"),
        ([(4, 2), (4, 2), (4,)], "c must have rows and columns"),
        ([(1, 3000)] * 3, "past the limit"),
    ],
)
def test_bad_shapes_are_refused(shapes, message):
    with pytest.raises(ur.InputError, match=message):
        third_moment(*map(np.zeros, shapes))


def recipe(k, loss="log", probabilities=False):
    centre = np.linspace(-1, 1, 3 * k).reshape(3, k)
    return Recipe(loss, probabilities, 1e-12, 0.02, 1e15, centre, np.array([1.0, 0.5, 3.0]))


@given(
    n=st.integers(1, 1100),
    k=st.integers(2, 13),
    n_views=st.integers(3, 7),
    single=st.booleans(),
    layout=st.sampled_from(LAYOUTS),
    loss=st.sampled_from(["log", "probabilities", "squared", "additive"]),
    scale=st.sampled_from([1e-3, 1, 40]),
)
def test_the_fused_pass_gives_the_formulas(n, k, n_views, single, layout, loss, scale):
    views = scale * np.random.default_rng(n).normal(size=(n_views, n, k))
    probabilities = loss == "probabilities"
    views = (softmax(views, axis=2) if probabilities else views).astype("f4" if single else "f8")
    how = recipe(k, "log" if probabilities else loss, probabilities)
    tensor, cross, partition = active().score_sums(list(map(layout, views)), how, 2)

    logits = np.log(views.astype(float).clip(1e-12)) if probabilities else views.astype(float)
    centred = logits - logits.mean(2, keepdims=True)
    groups = np.array([centred[g::3].sum(0) for g in range(3)])
    z = groups - how.centre[:, None]
    z /= np.sqrt(how.scale[:, None] ** 2 + (z**2).sum(2))[:, :, None]
    z[:, :, -1] = 1
    s = logits.sum(0)
    if_class_0 = {
        "log": logsumexp(s, 1) - s[:, 0],
        "squared": ((s - np.eye(k)[0]) ** 2).sum(1),
        "additive": -s[:, 0],
    }
    expected = if_class_0[how.loss] + (2 if loss == "squared" else 1) * groups.sum(0)[:, 0]
    close = {"rtol": 1e-5 if single else 1e-12, "atol": (2e-5 if single else 1e-12) * max(1, scale)}
    np.testing.assert_allclose(tensor / n, plain(*z), **close)
    np.testing.assert_allclose(
        cross / n, np.einsum("gni,gnj->gij", groups.sum(0) - groups, z) / n, **close
    )
    np.testing.assert_allclose(partition / n, expected.mean(), **close)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("place", [(0, 0, 0), (3, 40_002, 2), (1, 511, 1)])
@pytest.mark.parametrize(
    ("bad", "probabilities"),
    [(np.nan, False), (-np.inf, False), (1e16, False), (np.nan, True), (0.9, True)],
)
def test_the_fused_pass_finds_one_bad_value(dtype, place, bad, probabilities):
    views = np.full((4, 40_003, 3), 1 / 3, dtype)
    how = recipe(3, probabilities=probabilities)
    assert active().score_sums(list(views), how, 2) is not None
    views[place] = bad
    assert active().score_sums(list(views), how, 2) is None


def test_the_variable_chooses_the_back_end(backend, monkeypatch):
    assert ur.backend() == active().name == backend
    monkeypatch.setenv("UNRISK_BACKEND", "quantum")
    with pytest.raises(ur.InputError, match="UNRISK_BACKEND"):
        ur.backend()


def test_thread_limits_are_respected(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (thread_count(None), thread_count(3)) == (1, 3)
    (inner := tmp_path / "sys/fs/cgroup/pod/job").mkdir(parents=True)
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text("0::/pod/job\n")
    (inner / "cpu.max").write_text("max 100000")
    assert cgroup_quota.__wrapped__(tmp_path) is None
    for folder, text, quota in (inner, "350000 100000", 4), (inner.parent, "150000 100000", 2):
        (folder / "cpu.max").write_text(text)
        assert cgroup_quota.__wrapped__(tmp_path) == quota
