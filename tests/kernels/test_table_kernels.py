"""The kernels on tables against plain loops and scikit-learn, on every back end."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from unrisk_fast.kernels import _tables as kernels
from unrisk_fast.kernels._backend import available, using_threads
from unrisk_fast.kernels._trees import Trees

LAYOUTS = {
    "by row": lambda x: x,
    "by column": np.asfortranarray,
    "reversed": lambda x: x[::-1].copy()[::-1],
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
}
tables = st.builds(
    lambda seed, n_rows, n_columns, dtype, layout: LAYOUTS[layout](
        np.random.default_rng(seed).normal(size=(n_rows, n_columns)).round(1).astype(dtype)
    ),
    st.integers(0, 1000),
    st.sampled_from([1, 7, 128, 129, 700]),
    st.integers(1, 5),
    st.sampled_from(["f4", "f8"]),
    st.sampled_from(list(LAYOUTS)),
)
on_every_backend = pytest.mark.parametrize("name", available())
quickly = settings(max_examples=25, derandomize=True, deadline=None)


def codes_for(table, n_bins):
    return np.random.default_rng(1).integers(n_bins, size=table.shape[::-1]).astype(np.uint8)


@on_every_backend
@quickly
@given(tables)
def test_a_cell_gets_the_label_of_the_edges_that_it_reaches(name, table):
    """The cells are tenths, and so are the edges, which float32 rounds either way."""
    n_columns = table.shape[1]
    edges = np.tile([-0.7, -0.1, 0.0, 0.1, 0.3, np.inf], (n_columns, 1))
    labels = np.random.default_rng(0).integers(256, size=(n_columns, 7)).astype(np.uint8)
    reached = (table.astype(float).T[:, :, None] >= edges[:, None]).sum(2)
    codes = available()[name].bin_cells(table, edges, labels, 2)
    assert np.array_equal(codes, np.take_along_axis(labels, reached, 1))


@on_every_backend
@quickly
@given(tables)
def test_histograms_and_lookups(name, table):
    codes = codes_for(table, 9)
    weights = np.abs(table[:, 0]).astype(float)
    sums = [[weights[column == b].sum() for b in range(9)] for column in codes]
    assert np.allclose(available()[name].histograms(codes, weights, 9, 2), sums)
    by_bin = np.random.default_rng(2).normal(size=(len(codes), 3, 9)).astype("f4")
    terms = np.take_along_axis(by_bin, codes[:, None], 2)
    assert np.array_equal(available()[name].lookups(codes, by_bin, 2), terms)


@on_every_backend
@quickly
@given(tables, st.sampled_from([1, 4, 6]))
def test_an_additive_model_sums_its_steps_and_clipped_lines(name, table, width):
    n_columns = table.shape[1]
    codes = codes_for(table, 5)
    steps, slopes = np.random.default_rng(2).normal(size=(2, n_columns, 5, width))
    lines = np.tile([0.2, 1.5, -1.0, 2.0], (n_columns, 1))
    expected = sum(
        steps[j, codes[j]] + slopes[j, codes[j]] * np.clip((table[:, [j]] - 0.2) * 1.5, -1, 2)
        for j in range(n_columns)
    )
    sums = available()[name].additive(table, codes, lines, kernels.padded_pieces(steps, slopes), 2)
    assert np.allclose(sums[:, :width], expected, atol=1e-4)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("is_constant", [False, True])
def test_trees_predict_what_scikit_learns_do(backend, dtype, is_constant):
    ensemble = pytest.importorskip("sklearn.ensemble")
    rng = np.random.default_rng(0)
    table = rng.normal(size=(3000, 4)).astype(dtype)
    table[::7, 1] = np.finfo("f4").max
    target = np.ones(3000) if is_constant else np.sin(table[:, 0]) * (table[:, 1] > 0) + table[:, 2]
    booster = ensemble.HistGradientBoostingRegressor(max_iter=20, early_stopping=False)
    booster.fit(table[:2000], target[:2000])
    trees = Trees.fitted(table[:2000], target[:2000], None, max_iter=20)
    assert np.allclose(trees(table), booster.predict(table), atol=1e-5)


def test_posterior_bins_are_quantiles_of_the_prior_times_students_density(backend):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(203, 3))
    centres = rng.normal(size=(3, 11))
    joint = rng.random((11, 11))
    seen = rng.integers(11, size=203).astype(np.uint8)
    densities = np.transpose([stats.multivariate_t(x, df=6).pdf(z) for x in centres.T])
    cumulative = (joint[seen] * densities).cumsum(1)
    for levels in np.array([[0.1], [0.5], [0.93]]), rng.random((2, 203)):
        expected = (cumulative.T / cumulative[:, -1] < levels[:, None]).sum(1)
        assert np.array_equal(kernels.posterior_bins(z, seen, centres, joint, levels), expected)


def test_any_number_of_threads_gives_the_same_bits(backend):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(40_000, 12)).astype("f4")
    edges = np.tile(np.linspace(-2, 2, 9), (12, 1))
    labels = np.tile(np.arange(10, dtype=np.uint8), (12, 1))
    pieces = kernels.padded_pieces(*rng.normal(size=(2, 12, 10, 3)))
    weights = rng.random(len(table))

    def results(threads):
        with using_threads(threads):
            codes = kernels.bin_cells(table, edges, labels)
            sums = kernels.additive(table, codes, np.tile([0.0, 1, -3, 3], (12, 1)), pieces)
            return codes, sums, kernels.histograms(codes, weights, 10)

    assert all(map(np.array_equal, results(1), results(3)))


@pytest.mark.parametrize("name", [name for name in available() if name != "numpy"])
def test_the_compiled_kernels_refuse_what_would_read_out_of_bounds(name):
    native = available()[name]
    codes = np.full((2, 5), 3, np.uint8)
    with pytest.raises(ValueError, match="no bin"):
        native.histograms(codes, np.ones(5), 3, 1)
    with pytest.raises(ValueError, match="no bin"):
        native.lookups(codes, np.ones((2, 1, 3)), 1)
    with pytest.raises(ValueError, match="children that follow"):
        native.forest(np.ones((5, 2)), np.array([[[0, 0, 1], [-1, 0, 0]]]), np.ones((1, 2)), 1)


def test_the_same_rows_grow_the_same_trees():
    """The other tests take the trees to be deterministic, and grow each set only once."""
    pytest.importorskip("sklearn")
    table = np.random.default_rng(0).normal(size=(12_000, 3))
    grow = Trees.fitted.__wrapped__
    first, second = (grow(table, table.prod(1), None, max_iter=5) for _ in range(2))
    assert first is not second and np.array_equal(first.numbers, second.numbers)
