import numpy as np
import pytest
from scipy.special import softmax
from synthetic import accuracy, assert_right, log_loss, problem, rows_of

import unrisk_fast as ur

NAMES = np.array(["cat", "dog", "eel", "fox"])
KNOWN, KNOWN_Y = problem(4, 4000, seed=9, rho=0.4)


def test_labels_reveal_swapped_classes():
    views, y = problem(4)
    swapped = [view[:, [0, 3, 2, 1]] for view in views]
    assert ur.estimate_risk(swapped).risk.value == pytest.approx(log_loss(sum(views), y), abs=0.03)
    for random in True, False:
        report = ur.estimate_risk(
            swapped, classes=NAMES, labels=(np.arange(30), NAMES[y[:30]]), random_labels=random
        )
        assert_right(report, sum(swapped), y, risk=0.1)
        assert "'dog' is scored as 'fox'" in report.reasons[0]


def test_one_wrong_label_renames_nothing():
    views, y = problem(4)
    report = ur.estimate_risk(views, labels=([0], [(y[0] + 1) % 4]), random_labels=False)
    assert report.verdict == "reliable"


def test_labels_go_further_with_good_views():
    views, y = problem(3, signal=2)
    views[0][:, 0] += 6
    estimate = ur.estimate_risk(views, labels=(np.arange(300), y[:300])).accuracy
    hits = accuracy(sum(views), y)
    assert (
        estimate.low
        < hits
        < estimate.high
        < estimate.low + 0.6 * 3.92 * np.sqrt(hits * (1 - hits) / 300)
    )


@pytest.mark.parametrize("help_", ["labels", "reference"])
def test_every_figure_gets_the_correction_that_accuracy_gets(help_):
    views, y = problem(3, 5000, rho=0.6)
    given = {"labels": (np.arange(1000), y[:1000]), "reference": problem(3, 5000, 1, rho=0.6)}
    report = ur.estimate_risk(views, **{help_: given[help_]})
    members = np.eye(3)[y].T / len(y)
    total = sum(views)
    assert np.trace(report.confusion) == pytest.approx(report.accuracy.value)
    np.testing.assert_allclose(report.confusion, members @ np.eye(3)[total.argmax(1)], atol=0.015)
    gains = members @ total
    swaps = np.diag(gains)[:, None] + np.diag(gains) - gains - gains.T
    assert report.gap == pytest.approx(swaps[~np.eye(3, dtype=bool)].min(), rel=0.07)
    assert report.separation == pytest.approx(3 * 1.4, rel=0.12)


@pytest.mark.parametrize("count", [5, 30, 300])
def test_the_confusion_matrix_agrees_with_the_other_figures(count):
    views, y = problem(6)
    report = ur.estimate_risk(views, labels=(np.arange(count), y[:count]))
    assert np.trace(report.confusion) == pytest.approx(report.accuracy.value)
    assert report.confusion.min() >= 0
    np.testing.assert_allclose(report.confusion.sum(1), report.class_prior)


def test_independent_views_keep_the_three_view_estimate():
    views, _ = problem(4)
    report = ur.estimate_risk(views, reference=problem(4, seed=1))
    assert (report.method, report.verdict, report.risk) == (
        "three-view",
        "reliable",
        ur.estimate_risk(views).risk,
    )


def test_a_new_class_mix_is_recognised():
    views, y = problem(4, rho=0.4, prior=[0.6, 0.2, 0.15, 0.05])
    report = ur.estimate_risk(views, reference=(KNOWN, KNOWN_Y))
    assert (report.method, report.verdict, report.moved_views) == ("reference", "approximate", ())
    assert_right(report, sum(views), y, risk=0.06, hits=0.025)
    np.testing.assert_allclose(report.class_prior, [0.6, 0.2, 0.15, 0.05], atol=0.03)
    assert report.dependence[0, 1] == pytest.approx(0.4, abs=0.1)


@pytest.mark.parametrize(
    "shift", [np.array([4.0, 0, 0, 0]), 3 * np.random.default_rng(1).normal(size=(5000, 4))]
)
def test_a_moved_view_is_named_and_its_damage_measured(shift):
    views, y = problem(4, rho=0.4)
    views[1] += shift
    report = ur.estimate_risk(views, reference=(KNOWN, KNOWN_Y))
    assert report.moved_views == (1,) and "scores of view 1 have changed" in report.reasons[1]
    assert_right(report, sum(views), y, risk=0.2, hits=0.04)
    assert (
        report.accuracy.low
        < accuracy(sum(views), y)
        < report.accuracy.high
        < accuracy(sum(KNOWN), KNOWN_Y)
    )


def test_a_saved_reference_is_matched_by_name_and_serves_sketches(tmp_path):
    ur.Reference(dict(zip("abc", KNOWN)), NAMES[KNOWN_Y], classes=NAMES).save(tmp_path / "r")
    (a, b, c), _ = problem(4, rho=0.4)
    b[:, 0] += 3
    expected = ur.estimate_risk([a, b, c], reference=(KNOWN, KNOWN_Y))
    sketch = ur.RiskSketch(4, classes=NAMES[::-1])
    sketch.update({"b": b[:, ::-1], "c": c[:, ::-1], "a": a[:, ::-1]})
    report = sketch.estimate(ur.Reference.load(tmp_path / "r"))
    assert report.accuracy.value == pytest.approx(expected.accuracy.value, abs=1e-3)
    assert report.moved_views == ("b",)
    with pytest.raises(ur.InputError, match=r"differ in views: .*'c'.* and .*'z'"):
        ur.estimate_risk({"a": a, "b": b, "z": c}, reference=ur.Reference.load(tmp_path / "r"))


def test_minus_one_and_plus_one_are_classes_like_any_other():
    (views, _), (known, y) = (problem(2, seed=seed, rho=0.4) for seed in (0, 1))
    plain = ur.estimate_risk(views, reference=(known, y))
    assert ur.estimate_risk(views, classes=[-1, 1], reference=(known, 2 * y - 1)).risk == plain.risk


def test_baselines_are_right_on_a_calibrated_model_and_notice_less_signal():
    views, y = problem(3, 10_000)
    known, known_y = problem(3, 10_000, seed=1)
    weak, weak_y = problem(3, 10_000, signal=0.7)
    for name in "calibrated_confidence", "difference_of_confidences", "atc", "cot":
        baseline = getattr(ur.baselines, name)
        estimate = baseline(softmax(sum(views), axis=1), sum(known), known_y)
        assert estimate == pytest.approx(accuracy(sum(views), y), abs=0.02)
        assert (
            accuracy(sum(weak), weak_y) - 0.02
            < baseline(sum(weak), sum(known), known_y)
            < estimate - 0.05
        )
    assert ur.baselines.predictive_entropy(1.4 * sum(views)) == pytest.approx(
        log_loss(1.4 * sum(views), y), abs=0.02
    )


def test_a_backtest_shows_each_methods_error():
    views, y = problem(4, 9000, rho=0.4)
    views[0][6000:, 2] += 5
    history = ur.backtest(views, y, rows=3000)
    assert [trial.label for trial in history.trials] == ["rows 3001-6000", "rows 6001-9000"]
    assert history.trials[1].accuracy == accuracy(sum(rows_of(views, slice(6000, None))), y[6000:])
    assert history.mean_errors["unrisk"] < 0.03 < history.mean_errors["ATC"]
    assert "mean absolute error" in repr(history)


def votes(skills, n=4000, missing=0.3):
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=n)
    cast = [np.where(rng.random(n) < p, y, (y + rng.integers(1, 4, n)) % 4) for p in skills]
    return [np.where(rng.random(n) < missing, None, NAMES[x].astype(object)) for x in cast]


def test_voters_are_rated_despite_missing_votes():
    skills = [0.9, 0.75, 0.6, 0.55, 0.8]
    ratings = ur.rate_voters(dict(zip("abcde", votes(skills))))
    assert ratings.verdict == "approximate" and ratings.classes == tuple(NAMES)
    for estimate, true in zip(ratings.accuracy.values(), skills):
        assert abs(estimate.value - true) < estimate.high - estimate.low < 0.08


def test_a_voter_who_copies_is_named():
    cast = votes([0.7] * 6, missing=0)
    cast[5][::2] = cast[4][::2]
    ratings = ur.rate_voters(cast)
    assert ratings.verdict == "unreliable" and "Voters 4 and 5" in ratings.reasons[0]


def test_voters_may_spell_the_classes_differently():
    cast = votes([0.8] * 4)
    respelt = [[(vote or "").upper() for vote in each] for each in cast[2:]]
    assert ur.rate_voters(cast[:2] + respelt).accuracy == ur.rate_voters(cast).accuracy
