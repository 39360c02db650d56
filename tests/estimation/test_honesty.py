"""Input on which a narrow interval is tempting and wrong."""

import numpy as np
import pytest
from scipy.special import softmax
from synthetic import accuracy, holds, log_loss, problem

import unrisk_fast as ur


def codes(report):
    return [each.code for each in report.findings if each.severity != "note"]


def of_five_neighbours(view, rng):
    return rng.multinomial(5, softmax(1.8 * view, axis=1)) / 5


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("coarse", [of_five_neighbours, lambda x, _: softmax(2 * x, 1).round(2)])
def test_probabilities_with_exact_zeros(coarse, seed):
    views, y = problem(4, 10_000, seed, signal=1.8)
    rng = np.random.default_rng(seed + 9)
    probabilities = [coarse(view, rng) for view in views]
    report = ur.estimate_risk(probabilities)
    total = np.log(np.maximum(probabilities, 1e-12)).sum(0)
    best = np.isclose(total, total.max(1, keepdims=True))
    assert report.verdict != "unreliable" and holds(report.risk, log_loss(total, y), 0.2)
    assert holds(report.accuracy, np.mean(best[np.arange(len(y)), y] / best.sum(1)), 0.012)


@pytest.mark.parametrize("seed", range(3))
def test_views_that_are_zero_on_half_the_rows(seed):
    views, y = problem(3, 10_000, seed)
    rng = np.random.default_rng(seed + 9)
    views = [view * (rng.random((len(y), 1)) < 0.5) for view in views]
    assert holds(ur.estimate_risk(views).risk, log_loss(sum(views), y), 0.025)


@pytest.mark.parametrize("sample_size", [50_000, 1000])
def test_sentinels_are_named_and_spanned(sample_size):
    views, y = problem(2)
    rows = np.array([7, 1234, 4001])
    views[1][rows, y[rows]] = -1e4
    report = ur.estimate_risk(views, sample_size=sample_size)
    (finding,) = (each for each in report.findings if each.code == "outlying_rows")
    assert (finding.rows, finding.views) == (tuple(rows), (1,)) and report.verdict == "approximate"
    assert "7, 1234, 4001" in " ".join(report.reasons)
    assert holds(report.risk, log_loss(sum(views), y))
    assert holds(report.accuracy, accuracy(sum(views), y), 0.02)


def test_a_row_of_totals_is_named_and_heavy_tails_are_not():
    views, y = problem(3, prior=[0.2, 0.3, 0.5])
    with_totals = [np.vstack([view, view.sum(0)]) for view in views]
    assert "the last row" in ur.estimate_risk(with_totals).reasons[0]
    noise = np.random.default_rng(1).standard_t(3, (3, len(y), 3))
    assert "outlying_rows" not in codes(ur.estimate_risk(2 * np.eye(3)[y] + noise))


@pytest.mark.parametrize("noise", [1, 0])
def test_rows_that_no_view_can_read_are_modelled(noise):
    rng = np.random.default_rng(0)
    y = rng.integers(5, size=20_000)
    readable = rng.random((20_000, 1)) > 0.1
    views = 1.5 * readable * np.eye(5)[y] + np.where(readable, 1, noise) * rng.normal(
        size=(3, len(y), 5)
    )
    report = ur.estimate_risk(views)
    total = views.sum(0)
    assert codes(report) == ["unreadable_rows"]
    assert report.findings[0].details["share"] == pytest.approx(0.1, abs=0.04)
    true = np.where(total.any(1), total.argmax(1) == y, 0.2).mean()
    assert holds(report.accuracy, true, 0.025) and holds(report.risk, log_loss(total, y), 0.1)
    assert np.trace(report.confusion) == pytest.approx(report.accuracy.value)


@pytest.mark.parametrize("k", [2, 3, 10])
@pytest.mark.parametrize("rho", [0.1, 0.3])
def test_dependence_that_is_found_widens_the_interval(k, rho):
    views, y = problem(k, 10_000, rho=rho)
    report = ur.estimate_risk(views)
    assert codes(report)[0] == "dependent_views" and report.verdict == "unreliable"
    assert holds(report.risk, log_loss(sum(views), y))
    assert holds(report.accuracy, accuracy(sum(views), y))


@pytest.mark.parametrize("n", [1000, 10_000])
def test_the_sensitivity_quotes_a_dependence_that_this_sample_could_miss(n):
    def share_flagged(rho):
        reports = (ur.estimate_risk(problem(3, n, seed, rho=rho)[0]) for seed in range(10))
        return np.mean(["dependent_views" in codes(report) for report in reports])

    quoted = ur.estimate_risk(problem(3, n)[0]).sensitivity.correlation
    assert share_flagged(quoted / 4) <= 0.3 and share_flagged(1.2 * quoted) >= 0.8


def test_slightly_heavy_tails_are_allowed_for_on_many_rows():
    """The mixture's own risk is about 0.01 too low here, which is four times its noise."""
    rng = np.random.default_rng(0)
    y = rng.integers(10, size=200_000)
    views = 1.6 * np.eye(10)[y] + 0.87 * rng.standard_t(8, (3, len(y), 10))
    assert holds(ur.estimate_risk(views).risk, log_loss(views.sum(0), y), 0.02)


def test_weak_views_do_not_throw_the_newton_step():
    for seed in range(4):
        views, y = problem(10, 40_000, seed, signal=0.75)
        estimate = ur.estimate_risk(views, sample_size=20_000).accuracy
        assert holds(estimate, accuracy(sum(views), y), 0.03)


def test_a_class_that_its_own_score_does_not_single_out_is_revived():
    """The classes are plain in the scores, but one lies between two others."""
    rng = np.random.default_rng(0)
    errors = []
    means = 1.8 * np.eye(6)
    means[2] = 0.75 * (means[0] + means[1]) - 0.2 * means[2]
    for _ in range(4):
        y = rng.integers(6, size=8000)
        report = ur.estimate_risk(means[y] + rng.normal(size=(3, len(y), 6)))
        errors.append(np.abs(report.class_prior - 1 / 6).max())
    assert max(errors) < 0.04


@pytest.mark.parametrize("value", [-9999, 99999, -1e9])
@pytest.mark.parametrize("route", ["whole", "sample", "sketch", "shards"])
def test_one_sentinel_is_found_on_every_route_and_moves_no_accuracy(route, value):
    views, y = problem(3, 30_000)
    views[0][20_001, 1] = value
    sketches = [ur.RiskSketch(3, sample_size=3000) for _ in range(3)]
    for i in range(30):
        sketches[i % 3 * (route == "shards")].update([x[1000 * i :][:1000] for x in views])
    size = 3000 if route == "sample" else 30_000
    in_memory = route in ("whole", "sample")
    report = ur.estimate_risk(views, sample_size=size) if in_memory else sum(sketches).estimate()
    assert codes(report) == ["outlying_rows"] and holds(report.risk, log_loss(sum(views), y))
    assert holds(report.accuracy, accuracy(sum(views), y), 0.005 if in_memory else 0.015)


@pytest.mark.parametrize(
    ("n_voters", "n", "share", "right", "noise"),
    [(3, 1000, 0.15, 0.8, 0), (5, 1000, 0.05, 0.93, 0), (5, 10_000, 0.15, 0.8, 0.01)],
)
def test_votes_on_a_rare_class(n_voters, n, share, right, noise):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        y = (rng.random(n) < share).astype(int)
        votes = np.where(rng.random((n_voters, n)) < right, y, 1 - y)
        views = 2 * np.eye(2)[votes] + rng.normal(0, noise, (n_voters, n, 2)) if noise else votes
        truth = np.mean((votes.mean(0) > 0.5) == y)
        assert ur.estimate_risk(list(views)).accuracy.value == pytest.approx(truth, abs=0.05)
