import numpy as np
import pytest
from deployed import customers, estimate, scorer
from sklearn import metrics
from synthetic import holds, problem

import unrisk_fast as ur

TABLE, Y = customers(20_000, 1)
P = scorer()(TABLE)[:, 1]
COSTS = np.array([[0, 1], [5, 0]])


def calibration_error(p, y):
    bins = np.minimum((10 * p).astype(int), 9)
    return np.abs(np.bincount(bins, y - p)).sum() / len(p)


def test_a_threshold_moves_the_decisions_and_leaves_the_log_loss():
    usual = estimate(TABLE)
    report = estimate(TABLE, threshold=0.2)
    estimates = report.metrics(costs=COSTS)
    assert report.risk.value == pytest.approx(usual.risk.value)
    assert holds(report.accuracy, np.mean((P >= 0.2) == Y), 0.025)
    assert holds(estimates.recall[1], metrics.recall_score(Y, P >= 0.2), 0.025)
    assert holds(estimates.cost, COSTS[Y, 1 * (P >= 0.2)].mean(), 0.05)
    assert holds(estimates.average_precision, metrics.average_precision_score(Y, P), 0.03)


def test_a_score_on_the_threshold_is_positive():
    p = np.tile([0.1, 0.3], 100)
    y = np.tile([0, 1], 100)
    report = ur.estimate_risk(model=p, threshold=0.3, labels=(np.arange(200), y))
    assert report.accuracy.value == pytest.approx(1, abs=0.01)


def test_calibration_error_and_the_best_threshold_follow_a_biased_model():
    valid, labels = customers(8000, 101)
    biased = scorer(2, 2.0)
    p = biased(TABLE)[:, 1]
    report = ur.estimate_risk(model=p, reference=ur.Reference(y=labels, model=biased(valid)))
    estimates = report.metrics(costs=COSTS)
    assert holds(estimates.calibration_error, calibration_error(p, Y), 0.04)
    merits = {
        "accuracy": lambda t: np.mean((p >= t) == Y),
        "f1": lambda t: metrics.f1_score(Y, p >= t),
        "cost": lambda t: -COSTS[Y, 1 * (p >= t)].mean(),
    }
    for name, merit in merits.items():
        assert (
            merit(estimates.best_threshold[name]) > max(map(merit, np.linspace(0, 1, 41))) - 0.015
        )
    assert merits["accuracy"](0.5) < merits["accuracy"](estimates.best_threshold["accuracy"]) - 0.03


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda: ur.estimate_risk(problem(3)[0], threshold=0.3), "two classes"),
        (lambda: estimate(TABLE[:500], threshold=30), "threshold"),
        (lambda: estimate(TABLE[:500]).metrics(costs=np.eye(3)), "costs"),
    ],
)
def test_mistakes_are_named(run, message):
    with pytest.raises(ur.InputError, match=message):
        run()
