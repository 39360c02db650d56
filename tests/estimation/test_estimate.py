import enum
import json
import pickle

import numpy as np
import pytest
from scipy.special import expit, softmax
from scipy.stats import mannwhitneyu
from synthetic import accuracy, assert_right, log_loss, problem, rows_of

import unrisk_fast as ur


@pytest.mark.parametrize("k", [2, 3, 10])
def test_every_figure_matches_the_hidden_labels(k):
    views, y = problem(k, 20_000, prior=np.arange(k, 2 * k) / np.arange(k, 2 * k).sum())
    report = ur.estimate_risk(views)
    total = sum(views)
    assert (report.verdict, report.reasons, report.n_rows, report.kind) == (
        "reliable",
        (),
        20_000,
        "logits",
    )
    assert_right(report, total, y)
    np.testing.assert_allclose(report.class_prior, np.bincount(y) / len(y), atol=0.01)
    np.testing.assert_allclose(
        report.confusion, np.eye(k)[y].T @ np.eye(k)[total.argmax(1)] / len(y), atol=0.01
    )
    for view, own in zip(views, report.views.values()):
        assert_right(own, view, y)
    gains = np.eye(k)[y].T @ total / len(y)
    swaps = np.diag(gains)[:, None] + np.diag(gains) - gains - gains.T
    assert report.gap == pytest.approx(swaps[~np.eye(k, dtype=bool)].min(), rel=0.15)
    assert report.separation == pytest.approx(3 * 1.4, abs=0.4)
    assert report.conditioning.lambda_ == pytest.approx(1.4, abs=0.15)
    assert report.conditioning.pi_min == report.class_prior.min()


@pytest.mark.parametrize(("method", "tolerance"), [("power", 0.08), ("lbfgs", 0.04)])
def test_the_papers_estimators(backend, method, tolerance):
    views, y = problem(4, 20_000)
    report = ur.estimate_risk(views, method=method)
    assert report.method == method and report.risk.low < log_loss(sum(views), y) < report.risk.high
    assert_right(report, sum(views), y, risk=tolerance)


@pytest.mark.parametrize("method", ["auto", "lbfgs"])
def test_squared_and_additive_losses(method):
    views, y = problem(3, 20_000)
    views = [0.2 * view + 0.1 for view in views]
    true = ((sum(views) - np.eye(3)[y]) ** 2).sum(1).mean()
    assert ur.estimate_risk(views, loss="squared", method=method).risk.value == pytest.approx(
        true, abs=0.015
    )
    offset = np.abs(sum(views)).sum(1) - 5
    true = np.mean(offset - sum(views)[np.arange(len(y)), y])
    report = ur.estimate_risk(views, loss="additive", offset=offset, method=method)
    assert true < 0 and report.risk.value == pytest.approx(true, abs=0.015)


def test_probabilities_and_single_columns_are_the_same_model():
    views, _ = problem(2)
    expected = ur.estimate_risk(views).risk.value
    margins = [view[:, 1] - view[:, 0] for view in views]
    forms = {
        "logits": [margins],
        "probabilities": [
            [softmax(v, axis=1) for v in views],
            [expit(m)[:, None] for m in margins],
        ],
    }
    for kind, each in forms.items():
        for form in each:
            report = ur.estimate_risk(form)
            assert report.kind == kind and report.risk.value == pytest.approx(expected, abs=1e-3)


def test_exact_zeros_are_floored_and_the_report_says_so():
    views, y = problem(3, 20_000)
    rounded = [softmax(1.5 * view, axis=1).round(2) for view in views]
    report = ur.estimate_risk(rounded)
    assert_right(report, sum(np.log(p.clip(1e-12)) for p in rounded), y, risk=0.08)
    assert "1e-12" in report.notes[-1]


Pet = enum.Enum("Pet", "CAT DOG EEL")


@pytest.mark.parametrize(
    "names", [("cat", "dog", "eel"), (-1, 0, 1), tuple(Pet), ((0, "a"), (0, "b"), (1, "a"))]
)
def test_votes_of_any_type_are_judged_as_a_majority(names):
    views, y = problem(3, 10_000, n_views=4)
    counts = sum(np.eye(3)[view.argmax(1)] for view in views)
    leaders = counts == counts.max(1, keepdims=True)
    true = np.mean(leaders[np.arange(len(y)), y] / leaders.sum(1))
    report = ur.estimate_risk([[names[c] for c in view.argmax(1)] for view in views], classes=names)
    assert (report.kind, report.loss, report.classes, report.verdict) == (
        "votes",
        "error rate",
        names,
        "reliable",
    )
    assert report.accuracy.value == pytest.approx(true, abs=0.012) == 1 - report.risk.value
    json.dumps(report.to_dict(), allow_nan=False)


def hard_cases():
    (a, b, c), y = problem(4, 10_000)
    yield "offsets", [a + 1e6, b, c - 1e6], y
    yield "sorted", rows_of([a, b, c], np.argsort(y)), np.sort(y)
    yield "large bias", [a + np.array([0, 30, 0, 0]), b, c], y
    yield "tiny", [1e-6 * a, 1e-6 * b, 1e-6 * c], y
    yield "huge", [1e4 * a, 1e4 * b, 1e4 * c], y
    yield "one view's columns rotated", [a, b, np.roll(c, 1, axis=1)], y
    yield "scaled votes", [w * np.eye(4)[v.argmax(1)] for w, v in ((2, a), (1.9, b), (1.8, c))], y
    yield "one class", rows_of([a, b, c], y == 2), y[y == 2]
    yield "rare class", *problem(4, 10_000, prior=[0.01, 0.33, 0.33, 0.33])
    yield "absent class", *problem(4, 10_000, prior=[0.4, 0, 0.3, 0.3])
    yield "95/5", *problem(2, 10_000, prior=[0.95, 0.05])
    order = y % 3
    level = 1.15 * (1 + order) + 0.35 * np.random.default_rng(1).normal(size=(3, len(y)))
    yield "ordinal", [-2.5 * (x[:, None] - [1, 2, 3]) ** 2 for x in level], order
    yield "confused pairs", [v + 0.7 * np.eye(4)[y ^ 1] for v in (a, b, c)], y
    yield "perfect", *problem(4, 10_000, signal=30)
    yield "seven views", *problem(3, 10_000, n_views=7, signal=0.8)
    yield "thirty classes", *problem(30, 10_000, signal=2.2)
    yield "no tensor", *problem(60, 10_000, signal=2.4)
    yield "structured", *problem(140, 10_000, signal=2.5)


@pytest.mark.parametrize(
    ("views", "y"), [pytest.param(v, y, id=name) for name, v, y in hard_cases()]
)
def test_hard_cases_get_the_right_answer(views, y):
    report = ur.estimate_risk(views)
    assert report.verdict != "unreliable"
    assert_right(report, sum(views), y, risk=0.04 * max(1, log_loss(sum(views), y)), hits=0.02)


def test_the_same_input_gives_the_same_output(backend):
    views, _ = problem(3, 40_000)
    first, second = (ur.estimate_risk(views, sample_size=2000, threads=t).to_dict() for t in (1, 2))
    assert first == second


def test_rows_needed_delivers_the_width():
    needed = ur.estimate_risk(problem(3, 3000)[0]).rows_needed(0.015, "accuracy")
    estimate = ur.estimate_risk(problem(3, needed, seed=1)[0]).accuracy
    assert estimate.high - estimate.low == pytest.approx(0.015, rel=0.2)


def test_more_metrics_match_the_hidden_labels():
    views, y = problem(2, 20_000, prior=[0.7, 0.3], signal=1)
    metrics = pickle.loads(pickle.dumps(ur.estimate_risk(views, level=0.995))).metrics()
    total = sum(views)
    guess = total.argmax(1)
    p = softmax(total, axis=1)
    recall = [np.mean(guess[y == c] == c) for c in (0, 1)]
    precision = [np.mean(y[guess == c] == c) for c in (0, 1)]
    pairs = [
        (metrics.balanced_accuracy, np.mean(recall)),
        (metrics.brier, ((p - np.eye(2)[y]) ** 2).sum(1).mean()),
        (
            metrics.roc_auc,
            mannwhitneyu(p[y == 1, 1], p[y == 0, 1]).statistic / y.sum() / (1 - y).sum(),
        ),
    ]
    for c, (r, q) in enumerate(zip(recall, precision)):
        pairs += [
            (metrics.recall[c], r),
            (metrics.precision[c], q),
            (metrics.f1[c], 2 * q * r / (q + r)),
        ]
    for estimate, true in pairs:
        assert estimate.low < true < estimate.high < estimate.low + 0.06


def test_an_absent_class_has_no_recall():
    views, y = problem(3)
    assert ur.estimate_risk(rows_of(views, y == 1)).metrics().recall[0] is None


def test_class_probabilities_repair_a_biased_model():
    views, _ = problem(4)
    fresh, y = problem(4, seed=1)
    views[0][:, 0] += 5
    fresh[0][:, 0] += 5
    p = ur.estimate_risk(views).predict_proba(fresh)
    assert accuracy(sum(fresh), y) < 0.7 and accuracy(p, y) > 0.87
    assert p.max(1).mean() == pytest.approx(accuracy(p, y), abs=0.02)


def test_one_model_has_no_conditioning():
    views, y = problem(3, 2000)
    report = ur.estimate_risk(model=views[0], reference=ur.Reference(y=y, model=views[0]))
    assert report.conditioning is None and report.to_dict()["conditioning"] is None


def test_a_model_is_judged_through_witnesses():
    (*witnesses, independent), y = problem(3, 10_000, n_views=4)
    for model in independent, 2 * witnesses[0] + witnesses[1]:
        report = ur.estimate_risk(witnesses, model=model)
        assert report.verdict == "reliable"
        assert_right(report, model, y)
    report = ur.estimate_risk(witnesses, model=independent + witnesses[0])
    assert report.verdict == "unreliable" and "view 0 and model" in report.reasons[0]


def test_a_models_hard_predictions_do_not_vouch_for_themselves():
    (*witnesses, independent), y = problem(3, n_views=4)
    for model in independent, witnesses[0], sum(witnesses):
        report = ur.estimate_risk(witnesses, model=model.argmax(1))
        assert report.verdict == "reliable"
        assert report.accuracy.value == pytest.approx(accuracy(model, y), abs=0.015)
    noisy = sum(witnesses) + 2 * np.random.default_rng(1).normal(size=independent.shape)
    assert ur.estimate_risk(witnesses, model=noisy.argmax(1)).verdict == "unreliable"
