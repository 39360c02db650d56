"""The parts, against plain formulas and other libraries."""

import numpy as np
import pytest
from scipy import optimize, special, stats
from sklearn.linear_model import Ridge

from unrisk_fast._shift.bins import Bins
from unrisk_fast._shift.channel import Channel, copula_tables
from unrisk_fast._shift.compare import Binned, Misfit
from unrisk_fast._shift.ridge import DesignMatrix
from unrisk_fast._shift.weightings import mix_ratios
from unrisk_fast._targets.classes.calibration import Calibration


def misfit(before, now):
    bins = Bins.fitted(before := before.astype("f4"))
    old = Binned(bins, bins(before), np.ones(len(before)), None)
    return Misfit(old, Binned(bins, bins(now.astype("f4")), np.ones(len(now)), old))


def test_distances_are_hellinger_s_and_fisher_s():
    before, now = np.random.default_rng(0).normal(size=(2, 100_000, 3))
    now[:, 0] += 0.5
    now[:, 1] = 0.3 * now[:, 2] + 0.91**0.5 * now[:, 1]
    distances = misfit(before, now)
    np.testing.assert_allclose(distances.columns, [1 - np.exp(-(0.5**2) / 8), 0, 0], rtol=0.08)
    spearman = stats.spearmanr(now[:, 1], now[:, 2]).statistic
    assert distances.pairs[1, 2] == pytest.approx(np.arctanh(spearman) ** 2 / 8, rel=0.12)
    assert np.count_nonzero(distances.pairs) == 2


def test_false_alarms_are_rare_on_skewed_sparse_and_collinear_columns():
    def table(n):
        z = rng.normal(size=(n, 1))
        noise = rng.normal(size=(n, 4))
        return np.c_[z + 0.05 * noise, np.exp(z + noise), z + noise > 3, rng.poisson(0.02, (n, 4))]

    rng = np.random.default_rng(0)
    fits = [misfit(table(2000), table(n)).fits(np.ones(16, bool)) for n in [100, 500, 5000] * 50]
    assert np.mean(fits) >= 0.98


@pytest.mark.parametrize("correlation", [-1, -0.7, 0, 0.6, 1])
def test_the_copula_s_table_is_that_of_normal_draws(correlation):
    left = np.array([0.1, 0.4, 0.2, 0.3])
    right = np.array([0.25, 0.05, 0.7])
    a, e = np.random.default_rng(0).normal(size=(2, 400_000))
    draws = special.ndtr([a, correlation * a + np.sqrt(1 - correlation**2) * e])
    counts = np.histogram2d(*draws, [np.append(0, x.cumsum()) for x in (left, right)])[0]
    (table,) = copula_tables(left, right, [correlation])
    np.testing.assert_allclose(table, counts / 4e5, atol=0.004)


@pytest.mark.parametrize(("intact", "correlation"), [(0, 0), (0.6, 0), (0, 0.7), (0, 1), (0, -1)])
def test_the_channel_is_identified_by_a_second_view(intact, correlation):
    rng = np.random.default_rng(0)
    true, hidden, noise = rng.normal(size=(3, 8000)).astype("f4")
    z, z_now = (np.c_[x, x * x, x**3] + rng.normal(size=(8000, 3)) for x in (true, hidden))
    seen = correlation * hidden + np.sqrt(1 - correlation**2) * noise + 3 * (correlation != 0)
    seen = np.where(rng.random(8000) < intact, hidden, seen).astype("f4")
    channel = Channel.fitted(true, z, seen, z_now)
    replayed = channel.replayed(hidden, rng.random(8000))
    assert np.corrcoef(hidden, replayed)[0, 1] == pytest.approx(
        np.corrcoef(hidden, seen)[0, 1], abs=0.06
    )
    assert channel.true_change < 0.01


@pytest.mark.parametrize("n_left_out", [0, 7])
def test_the_ridge_is_scikit_learn_s_and_knows_its_error_on_new_rows(n_left_out):
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(20_400, 60)) + rng.normal(size=(20_400, 1))).astype("f4")
    targets = x[:, 5:9] + rng.normal(size=(20_400, 4))
    ours = DesignMatrix(x[:400]).ridge(targets[:400], np.arange(60) < n_left_out)
    theirs = Ridge(ours.penalty).fit(x[:400, n_left_out:], targets[:400])
    predicted = theirs.predict(x[400:, n_left_out:])
    np.testing.assert_allclose(x[400:] @ ours.slopes + ours.intercepts, predicted, atol=1e-3)
    on_new_rows = np.mean((predicted - targets[400:]) ** 2)
    assert np.mean((ours.left_out - targets[:400]) ** 2) == pytest.approx(on_new_rows, rel=0.08)


def test_calibration_recovers_the_chances_and_em_their_likeliest_mix():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(20_000, 3))
    chances = special.softmax(logits, axis=1)
    y = (rng.random((20_000, 1)) > chances.cumsum(1)).sum(1)
    distorted = 4 * logits + [3, 0, -3]
    assert (
        np.abs(Calibration.fitted(distorted, y, np.ones(20_000))(distorted) - chances).mean()
        < 0.015
    )

    usual = chances.mean(0)
    some = chances[(y > 0) | (rng.random(20_000) < 0.3)]
    best = optimize.minimize(lambda a: -np.log(some / usual @ special.softmax(a)).mean(), [0, 0, 0])
    shares = usual * mix_ratios(some, np.ones(len(some)), usual)
    np.testing.assert_allclose(shares, special.softmax(best.x), atol=2e-3)


def test_a_small_change_in_many_columns_is_seen_though_no_column_shows_it():
    before, now = np.random.default_rng(0).normal(size=(2, 600, 200))
    every = np.ones(200, bool)
    distances = misfit(before, now + 0.13)
    assert np.count_nonzero(distances.columns) < 3 and distances.is_diffuse(distances.columns == 0)
    assert misfit(before, now).fits(every)
