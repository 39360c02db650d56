import pickle

import numpy as np
import pytest
from deployed import codes, customers, estimate, reference, scorer, true_accuracy
from scipy.special import expit
from sklearn import metrics
from synthetic import accuracy, holds, problem

import unrisk_fast as ur


def scored(n=20_000, bias=0.0, wrong=0.0, seed=0):
    """Calibrated chances, but for a share of rows on which the model is sure, and wrong."""
    rng = np.random.default_rng(seed)
    p = expit(bias + 4 * rng.normal(size=n))
    y = (rng.random(n) < p).astype(int)
    sliced = rng.random(n) < wrong
    return np.where(sliced, np.where(y, 0.001, 0.999), p), y


def repeated(p, y, figure, n=100, times=60, **options):
    plans = (ur.plan_labels(n, model=p, rng=seed, **options) for seed in range(times))
    estimates = [figure(plan.estimate(y[plan.rows])) for plan in plans]
    return np.array([(x.value, x.low, x.high) for x in estimates]).T


def test_chosen_labels_beat_counting_and_are_unbiased():
    p, y = scored()
    true = np.mean((p > 0.5) == y)
    value, low, high = repeated(p, y, lambda x: x.accuracy)
    assert np.mean((value - true) ** 2) < 0.7 * true * (1 - true) / 100
    assert abs(value.mean() - true) < 0.01 and np.mean((low <= true) & (true <= high)) >= 0.9


@pytest.mark.parametrize("wrong", [0.03, 0.15])
def test_intervals_hold_for_a_model_that_is_confidently_wrong_on_a_slice(wrong):
    p, y = scored(wrong=wrong)
    true = np.mean((p > 0.5) == y)
    _, low, high = repeated(p, y, lambda x: x.accuracy, 150, 100)
    assert np.mean((low <= true) & (true <= high)) >= 0.9


def test_a_rare_classs_f1_gets_labels_of_its_own():
    p, y = scored(bias=-10)
    true = metrics.f1_score(y, p > 0.5)

    def f1(x):
        return x.metrics().f1[1]

    (value, low, high), (other, *_) = (
        repeated(p, y, f1, 200, 25, metric=x) for x in ("f1", "risk")
    )
    rng = np.random.default_rng(0)
    draws = rng.choice(len(y), (200, 200))
    counted = [metrics.f1_score(y[x], p[x] > 0.5, zero_division=0) for x in draws]
    assert np.abs(value - true).mean() < 0.3 * np.abs(counted - np.float64(true)).mean()
    assert np.abs(value - true).mean() < np.abs(other - true).mean()
    assert np.mean((low <= true) & (true <= high)) >= 0.88


def test_other_goals_and_sources():
    p, y = scored()
    costs = np.array([[0, 1], [5, 0]])
    plan = ur.plan_labels(400, model=p, metric="cost", costs=costs, threshold=0.2)
    assert holds(plan.estimate(y[plan.rows]).metrics().cost, costs[y, 1 * (p >= 0.2)].mean(), 0.1)
    plan = ur.plan_labels(400, model=p, metric="risk")
    assert holds(plan.estimate(y[plan.rows]).risk, metrics.log_loss(y, p), 0.1)
    views, y = problem(rho=0.4)
    plan = ur.plan_labels(400, views, metric="recall", positive=2)
    true = metrics.recall_score(y, sum(views).argmax(1), average=None)[2]
    assert holds(plan.estimate(y[plan.rows]).metrics().recall[2], true, 0.1)


def test_weights_count_as_repeated_rows():
    p, y = scored()
    weights = 1 + 9.0 * (abs(p - 0.5) < 0.3)
    plan = ur.plan_labels(1000, model=p, weights=weights)
    true = np.average((p > 0.5) == y, weights=weights)
    assert holds(plan.estimate(y[plan.rows]).accuracy, true, 0.04)


def test_a_plan_survives_saving_and_pickling(tmp_path):
    table, y = customers(4000, 1)
    table["age"] /= 10
    given = {"model": scorer()(table), "features": table, "reference": reference()}
    plan = ur.plan_labels(200, metric="f1", threshold=0.4, **given)
    plan.save(tmp_path / "a.plan")
    report = plan.estimate(y[plan.rows])
    assert len(set(plan.rows)) == 200 and report.shift.columns == ("age",)
    for other in ur.Plan.load(tmp_path / "a.plan"), pickle.loads(pickle.dumps(plan)):
        assert (other.rows == plan.rows).all()
        assert other.estimate(y[plan.rows]).accuracy.value == pytest.approx(report.accuracy.value)
    with pytest.raises(ur.InputError, match="plan"):
        ur.Reference.load(tmp_path / "a.plan")


def test_rows_that_nobody_could_label_are_counted_and_widen_the_interval():
    p, y = scored()
    plan = ur.plan_labels(400, model=p)
    whole = plan.estimate(y[plan.rows])
    part = plan.estimate({row: y[row] for row in plan.rows[:200].tolist()})
    same = plan.estimate([*y[plan.rows[:200]], *[None] * 200])
    assert part.accuracy == same.accuracy and "unlabelled_rows" in codes(part)
    narrow = (whole.accuracy.high - whole.accuracy.low) / 2
    assert holds(part.accuracy, true := np.mean((p > 0.5) == y))
    assert not holds(part.accuracy, true, 1.2 * narrow)


def test_labels_for_foresees_the_width():
    p, y = scored()
    plan = ur.plan_labels(200, model=p)
    for n in plan.labels_for(0.04), plan.labels_for(0.04, y[plan.rows]):
        larger = ur.plan_labels(n, model=p)
        estimate = larger.estimate(y[larger.rows]).accuracy
        assert estimate.high - estimate.low == pytest.approx(0.04, rel=0.3)


def test_every_round_holds_at_once_so_stopping_early_is_safe():
    p, y = scored(5000, wrong=0.05)
    true = np.mean((p > 0.5) == y)
    held = []
    widths = []
    for seed in range(40):
        plans = [ur.plan_labels(60, model=p, open_ended=True, rng=seed)]
        for _ in range(3):
            plans.append(plans[-1].extend(100, y[plans[-1].rows], rng=seed))
        estimates = [plan.estimate(y[plan.rows]).accuracy for plan in plans]
        held.append(all(x.low <= true <= x.high for x in estimates))
        widths.append([x.high - x.low for x in estimates])
    assert len(set(plans[-1].rows)) == 360 and len(plans[-1].new_rows) == 100
    assert np.mean(held) >= 0.9 and (np.diff(np.mean(widths, 0)) < 0).all()


def test_labelling_every_row_gives_the_truth():
    views, y = problem(n=300)
    plan = ur.plan_labels(300, model=views[0])
    assert plan.estimate(y[plan.rows]).accuracy.value == pytest.approx(accuracy(views[0], y))


def test_labels_correct_every_figure_after_a_change_of_unit():
    table, y = customers(8000, 2)
    table["age"] /= 10
    p = scorer()(table)[:, 1]
    rows = np.arange(201)
    report = estimate(table, labels=(rows, y[rows]))
    assert holds(report.metrics().roc_auc, metrics.roc_auc_score(y, p), 0.1)
    assert holds(report.accuracy, true_accuracy(table, y)) and "swap" not in repr(report)
    true = metrics.confusion_matrix(y, p > 0.5, normalize="all")
    np.testing.assert_allclose(report.confusion, true, atol=0.05)


def test_labels_mend_probabilities_that_nothing_else_could():
    p, y = scored()
    biased = expit(np.log(p / (1 - p)) / 2 + 2)
    rows = np.arange(300)
    report = ur.estimate_risk(model=biased, labels=(rows, y[rows]))
    repaired = report.predict_proba(model=biased)[:, 1]
    assert np.abs(repaired - p).mean() < 0.25 * np.abs(biased - p).mean()


P, Y = scored(100)


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda: ur.plan_labels(101, model=P), "only 100 rows"),
        (lambda: ur.plan_labels(0, model=P), "n must"),
        (lambda: ur.plan_labels(5, model=P, metric="auc"), "accuracy.*f1"),
        (lambda: ur.plan_labels(5, model=P, metric="cost"), "costs="),
        (lambda: ur.plan_labels(5, model=np.eye(3).repeat(9, 0), metric="f1"), "positive="),
        (lambda: ur.plan_labels(5, model=P, models=[P, P]), "models="),
        (lambda: ur.plan_labels(5, model=P).estimate(Y), "100 labels for the plan's 5"),
        (lambda: ur.plan_labels(5, model=P).estimate({-1: 0}), "row -1 is not in the plan"),
        (lambda: ur.plan_labels(5, model=P).estimate([None] * 5), "no row has a label"),
        (lambda: ur.plan_labels(5, model=P).estimate([0, 1, 7, 0, 1]), "7"),
    ],
)
def test_mistakes_are_named(run, message):
    with pytest.raises(ur.InputError, match=message):
        run()


def test_a_plan_with_numpys_threshold_can_be_saved(tmp_path):
    views, y = problem(2, 500)
    plan = ur.plan_labels(50, model=sum(views), threshold=np.float32(0.25))
    plan.save(tmp_path / "plan")
    assert ur.Plan.load(tmp_path / "plan").estimate(y[plan.rows]).threshold == 0.25
