"""A feed that fails in a few rows, and now in one column, now in another."""

import numpy as np
import pytest
from scipy.signal import lfilter

import unrisk_fast as ur
from unrisk_fast._shift.cells import Gaussian

pytest.importorskip("sklearn")


def meters(n, seed):
    """Three meters read one slowly changing demand."""
    rng = np.random.default_rng(seed)
    demand = 1000 + 100 * lfilter([0.44], [1, -0.9], rng.normal(size=n))
    return demand[:, None] + 10 * rng.normal(size=(n, 3)), demand + 10 * rng.normal(size=n)


def predicted(x):
    return np.nan_to_num(x) @ [0.5, 0.3, 0.2]


@pytest.fixture(scope="module")
def reference():
    x, y = meters(3000, 0)
    return ur.Reference(y=y, model=predicted(x), features=x, kind="values")


@pytest.mark.parametrize(("cell", "share"), [(0, 0.01), (2500, 0.01), (np.nan, 0.15)])
def test_a_few_bad_cells_are_priced_and_repaired(reference, cell, share):
    x, y = meters(1000, 1)
    usual = np.abs(predicted(x) - y).mean()
    is_bad = np.random.default_rng(2).random(x.shape) < share
    x[is_bad] = cell
    given = {"model": predicted(x), "features": x}
    report = ur.estimate_risk(**given, reference=reference)
    true = np.abs(predicted(x) - y).mean()
    assert true > 1.8 * usual
    assert report.mae.value == pytest.approx(true, rel=0.06)

    repaired = report.predict(**given)
    assert np.abs(repaired - y).mean() < 1.25 * usual
    is_whole = ~is_bad.any(1)
    np.testing.assert_allclose(repaired[is_whole], predicted(x)[is_whole], atol=0.5)


def test_outliers_that_the_labels_show_to_be_real_are_left_alone():
    def with_surges(n, seed):
        x, y = meters(n, seed)
        x[::25, 0] += 400
        y[::25] += 200
        return x, y

    x, y = with_surges(3000, 3)
    reference = ur.Reference(y=y, model=predicted(x), features=x, kind="values")
    x, y = with_surges(1000, 4)
    report = ur.estimate_risk(model=predicted(x), features=x, reference=reference)
    assert report.mae.value == pytest.approx(np.abs(predicted(x) - y).mean(), rel=0.1)


@pytest.mark.parametrize("seed", range(5))
def test_draws_follow_the_conditional_normal_distribution(seed):
    rng = np.random.default_rng(seed)
    gaussian = Gaussian.of(rng.normal(size=(50, 4)) @ (np.eye(4) + 0.3 * rng.normal(size=(4, 4))))
    cells = rng.normal(size=(6, 4))
    is_unknown = rng.random(cells.shape) < 0.5
    centre, *steps = gaussian.draws(cells, is_unknown, np.vstack([np.zeros(4), np.eye(4)]))
    for i, unknown in enumerate(is_unknown):
        known = ~unknown
        between = gaussian.covariance[np.ix_(unknown, known)]
        slopes = between @ np.linalg.inv(gaussian.covariance[np.ix_(known, known)])
        mean = gaussian.means[unknown] + slopes @ (cells[i] - gaussian.means)[known]
        covariance = gaussian.covariance[np.ix_(unknown, unknown)] - slopes @ between.T
        moves = np.array(steps)[:, i, unknown] - centre[i, unknown]
        np.testing.assert_allclose(centre[i, unknown], mean, atol=0.02)
        np.testing.assert_allclose(moves.T @ moves, covariance, atol=0.01)
        np.testing.assert_array_equal(centre[i, known], cells[i, known])
