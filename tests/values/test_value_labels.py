"""Intervals on awkward values, and what a few labels are worth. None of it needs scikit-learn."""

import numpy as np
import pytest
from forecasts import METRICS, sales, true_figures
from hypothesis import given, settings
from hypothesis import strategies as st

import unrisk_fast as ur
from unrisk_fast._targets.values.shape import Shape

pytestmark = pytest.mark.filterwarnings("ignore::unrisk_fast.ReliabilityWarning")


def awkward(kind, n, rng):
    """Returns unbiased predictions, and their true values."""
    signal = rng.normal(size=n)
    means = np.exp(2 + 0.7 * signal)
    if kind == "skewed":
        return means, means * rng.lognormal(-0.32, 0.8, n)
    if kind == "heavy":
        return 100 + means, 100 + means + 3 * rng.standard_t(3, n)
    chances = 1 / (1 + np.exp(1 - signal))
    return chances * means, (rng.random(n) < chances) * means * (0.05 + rng.exponential(0.95, n))


def by_reference(kind, predicted, y, rng):
    known, known_y = awkward(kind, 1000, rng)
    reference = ur.Reference(y=known_y, model=known, kind="values")
    return ur.estimate_risk(model=predicted, reference=reference)


def by_random_labels(kind, predicted, y, rng):
    return ur.estimate_risk(model=predicted, labels=(np.arange(120), y[:120]), kind="values")


def by_plan(kind, predicted, y, rng):
    plan = ur.plan_labels(100, model=predicted, metric="mae", rng=rng)
    return plan.estimate(y[plan.rows])


@pytest.mark.parametrize("estimate", [by_reference, by_random_labels, by_plan])
def test_intervals_hold_on_skewed_heavy_and_often_zero_values(estimate):
    covered = []
    for seed in range(90):
        rng = np.random.default_rng(seed)
        kind = ("skewed", "heavy", "zeros")[seed % 3]
        predicted, y = awkward(kind, 1500, rng)
        report = estimate(kind, predicted, y, rng)
        true = true_figures(predicted, y)
        covered.append(
            [getattr(report, x).low <= true[x] <= getattr(report, x).high for x in METRICS]
        )
    assert np.mean(covered, axis=0).min() > 0.88
    assert np.mean(covered) < 0.99


@settings(max_examples=15)
@given(st.integers(0, 999), st.sampled_from([1e-6, 1, 1e9]), st.sampled_from([0, -30, 1e5]))
def test_a_plan_of_every_row_gives_the_plain_formulas(seed, unit, origin):
    rng = np.random.default_rng(seed)
    predicted, y = (unit * (origin + part) for part in awkward("zeros", 60, rng))
    plan = ur.plan_labels(60, model=predicted, metric="mae")
    report = plan.estimate(y[plan.rows])
    for name, true in true_figures(predicted, y).items():
        assert getattr(report, name).value == pytest.approx(true, rel=1e-6), name


def test_errors_of_seconds_survive_beside_times_since_1970():
    rng = np.random.default_rng(0)
    predicted = 1.7e9 + rng.uniform(0, 1e6, 4000)
    y = predicted + rng.laplace(0, 5, 4000)
    reference = ur.Reference(y=y[:2000], model=predicted[:2000])
    report = ur.estimate_risk(model=predicted[2000:], reference=reference)
    assert report.mae.value == pytest.approx(5, rel=0.06)


def test_mape_says_that_it_leaves_zeros_out():
    rng = np.random.default_rng(0)
    predicted, y = awkward("zeros", 3000, rng)
    report = by_reference("zeros", predicted, y, rng)
    (finding,) = (each for each in report.findings if each.code == "mape_without_zeros")
    assert finding.details["share"] == pytest.approx(np.mean(y == 0), abs=0.04)
    assert "MAPE leaves out" in repr(report)
    assert "MAPE leaves out" not in repr(by_reference("skewed", *awkward("skewed", 500, rng), rng))


@pytest.mark.parametrize("estimate", [by_random_labels, by_plan])
def test_mape_and_r2_are_undefined_if_every_value_is_zero(estimate):
    predicted = sales(500, 0).predicted
    report = estimate("", predicted, np.zeros(500), 0)
    assert report.mape is None and report.r2 is None
    assert report.mae.low <= predicted.mean() <= report.mae.high
    assert "mape" not in report.to_numbers() and "undefined" in repr(report)


def test_a_perfect_model_has_no_error():
    predicted = sales(500, 0).predicted
    report = ur.estimate_risk(model=predicted, reference=ur.Reference(y=predicted, model=predicted))
    assert report.mae.high < 1e-4 and report.r2.low > 0.9999


def test_a_short_window_still_shows_the_usual_error():
    known = sales(1000, 0)
    reference = ur.Reference(y=known.y, model=known.predicted)
    (window,) = ur.monitor(model=known.predicted[:30], reference=reference, rows=30).windows
    assert window.state == "too few rows"
    assert window.report.mae.low < true_figures(*known[1:])["mae"] < window.report.mae.high


@given(st.integers(0, 999), st.floats(0.1, 1))
def test_the_points_keep_the_residuals_mean_size_and_mean_square(seed, skew):
    residuals = np.random.default_rng(seed).lognormal(0, skew, 400)
    ones = np.ones(400)
    shape = Shape.fitted(residuals, 0 * ones, ones, ones)
    points = shape.deviation * shape.points
    assert points.mean() == pytest.approx(0, abs=1e-9)
    assert np.abs(points).mean() == pytest.approx(np.abs(residuals - residuals.mean()).mean(), 0.01)
    assert points.std() == pytest.approx(residuals.std(), rel=0.02)


def worth_of_a_planned_label(metric, predicted, y, terms):
    errors = []
    for seed in range(60):
        plan = ur.plan_labels(80, model=predicted, metric=metric, rng=seed)
        errors.append(getattr(plan.estimate(y[plan.rows]), metric).value - terms.mean())
    return terms.var() / 80 / np.mean(np.square(errors))


def test_planned_labels_are_worth_more_than_random_ones():
    predicted, y = awkward("skewed", 3000, np.random.default_rng(0))
    assert worth_of_a_planned_label("mae", predicted, y, np.abs(predicted - y)) > 1.5


def test_a_lenient_judge_and_a_few_labels_give_the_mean_grade():
    rng = np.random.default_rng(0)
    grades = rng.integers(1, 6, 3000)
    judged = (grades + rng.normal(0.6, 0.6, 3000)).round().clip(1, 5).astype(int)
    assert worth_of_a_planned_label("mean", judged, grades, grades) > 3


def test_a_plan_is_stored_extended_and_foresees_its_labels(tmp_path):
    known = sales(1000, 0)
    now = sales(3000, 1)
    reference = ur.Reference(y=known.y, model=known.predicted)
    plan = ur.plan_labels(100, model=now.predicted, reference=reference)
    plan.save(tmp_path / "p.plan")
    mae = ur.Plan.load(tmp_path / "p.plan").estimate(now.y[plan.rows]).mae
    assert mae == plan.estimate(now.y[plan.rows]).mae
    assert 200 < plan.labels_for((mae.high - mae.low) / 2) < 700
    assert len(set(plan.extend(50, now.y[plan.rows]).rows)) == 150
    with pytest.raises(ur.InputError, match="pass the labels so far"):
        ur.plan_labels(100, model=now.predicted, metric="mae").labels_for(1)


def test_labels_for_only_the_cheap_rows_count_only_there():
    known = sales(2000, 0)
    now = sales(3000, 1)
    reference = ur.Reference(y=known.y, model=known.predicted)
    rows = np.flatnonzero(now.predicted < 180)[:300]
    report = ur.estimate_risk(model=now.predicted, reference=reference, labels=(rows, now.y[rows]))
    assert "labels_cover_part" in {finding.code for finding in report.findings}
    assert report.mae.value == pytest.approx(true_figures(*now[1:])["mae"], rel=0.1)


def test_weights_make_rows_count_for_more():
    now = sales(3000, 1)
    weights = 1.0 + 9 * (now.predicted > 300)
    rows = np.arange(3000)
    report = ur.estimate_risk(model=now.predicted, weights=weights, labels=(rows, now.y))
    errors = np.abs(now.predicted - now.y)
    assert report.mae.value == pytest.approx(np.average(errors, weights=weights))


def rivals(seed):
    now = sales(2000, seed)
    noise = np.random.default_rng(seed).lognormal(0, 0.1, 2000)
    models = {"noisy": now.predicted * noise, "good": now.predicted, "high": now.predicted * 1.12}
    return models, now.y


@pytest.mark.parametrize("is_planned", [False, True])
def test_models_are_ranked_by_their_absolute_errors(is_planned):
    covered = []
    best = []
    for seed in range(30):
        models, y = rivals(seed)
        if is_planned:
            plan = ur.plan_labels(100, models=models, kind="values", rng=seed)
            ranking = plan.estimate(y[plan.rows])
        else:
            ranking = ur.compare_models(models, labels=(np.arange(100), y[:100]))
        true = {name: np.abs(predicted - y).mean() for name, predicted in models.items()}
        gap = ranking.difference("noisy", "good")
        covered.append(gap.low <= true["noisy"] - true["good"] <= gap.high)
        covered += [mae.low <= true[name] <= mae.high for name, mae in ranking.mae.items()]
        best.append((ranking.best == "good", ranking.chance_best["good"]))
    assert np.mean(covered) > 0.9 and np.mean(best, axis=0).min() > 0.9
    assert ranking.accuracy is None and "accuracy" not in repr(ranking) + str(ranking.to_dict())


def test_values_are_not_ranked_without_labels():
    with pytest.raises(ur.InputError, match="do not show which model is best"):
        ur.compare_models(rivals(0)[0], kind="values")


def test_heavy_tails_do_not_take_the_rmse_under_the_mae():
    rng = np.random.default_rng(0)
    predicted = rng.normal(100, 10, 2000)
    y = predicted + rng.standard_t(1.5, 2000)
    y[0] += 500
    report = ur.estimate_risk(model=predicted[:300], reference=ur.Reference(y=y, model=predicted))
    assert report.rmse.low == pytest.approx(report.mae.low) and report.mae.low > 0
