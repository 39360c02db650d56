"""Rows that can be read again all count, and a rare class is neither lost nor guessed."""

import gc
import pickle
import tracemalloc
import weakref

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import mannwhitneyu
from synthetic import accuracy, holds, log_loss, problem, rare, rows_of

import unrisk_fast as ur


def test_every_figure_gains_from_rows_beyond_the_sample():
    views, y = problem(2, 400_000, prior=[0.4, 0.6])
    report = ur.estimate_risk(views, sample_size=5000)
    total = sum(views)
    metrics = report.metrics()
    said = total.argmax(1)
    assert set(report.rows_used.values()) == {metrics.n_rows} == {len(y)}
    assert holds(report.risk, log_loss(total, y), 0.005)
    assert holds(report.accuracy, accuracy(total, y), 0.002)
    assert holds(report.views[1].accuracy, accuracy(views[1], y), 0.003)
    assert holds(metrics.precision[1], y[said == 1].mean(), 0.003)
    assert holds(metrics.recall[1], said[y == 1].mean(), 0.003)
    assert holds(metrics.brier, ((softmax(total, 1) - np.eye(2)[y]) ** 2).sum(1).mean(), 0.003)
    margins = total[:, 1] - total[:, 0]
    wins = mannwhitneyu(margins[y == 1], margins[y == 0]).statistic / np.bincount(y).prod()
    assert holds(metrics.roc_auc, wins, 0.001)
    true = np.histogram2d(y, said, 2)[0] / len(y)
    np.testing.assert_allclose(report.confusion, true, atol=0.002)


def test_the_newton_step_brings_the_fit_to_the_populations():
    """A sample's own fit is off by about 0.006 here."""
    views, y = problem(3, 500_000, signal=1.0)
    estimates = [
        ur.estimate_risk(views, sample_size=10_000, rng=seed).accuracy for seed in range(5)
    ]
    assert np.abs([each.value - accuracy(sum(views), y) for each in estimates]).max() < 0.003


@pytest.mark.parametrize("route", ["model", "votes", "reference", "labels", "many classes"])
def test_every_route_uses_every_row(route):
    views, y = problem(130 if route == "many classes" else 3, 20_000, signal=3, n_views=4)
    options = {
        "model": {"model": views[3]},
        "reference": {"reference": ([views[0], views[0] + views[1], views[2]], y)},
        "labels": {"labels": (np.arange(200), y[:200]), "random_labels": False},
    }.get(route, {})
    used = [v.argmax(1) for v in views] if route == "votes" else views[:3]
    report = ur.estimate_risk(used, sample_size=8000, **options)
    assert set(report.rows_used.values()) == {20_000}
    assert not [each for each in report.findings if "sample" in each.details]


def test_a_sketch_says_which_figures_rest_on_its_sample():
    views, _ = problem(3, 300_000)
    (sketch := ur.RiskSketch(3, sample_size=2000)).update(views)
    report = sketch.estimate()
    assert (report.rows_used["risk"], report.rows_used["accuracy"]) == (300_000, 2000)
    assert report.metrics().n_rows == 2000 and "a sample of 2,000" in report.notes[-1]


@pytest.mark.parametrize("bias", [None, 0, 2.4])
def test_a_rare_class_is_found_whatever_the_scores_bias(bias):
    views, y = rare(0.002, 1_000_000, bias=bias)
    report = ur.estimate_risk(views, kind="logits")
    flagged = sum(views) > 0
    assert report.verdict != "unreliable"
    assert report.class_prior[1] == pytest.approx(y.mean(), rel=0.12)
    assert holds(report.metrics().precision[1], y[flagged].mean(), 0.03)
    assert holds(report.metrics().recall[1], flagged[y].mean(), 0.05)


def test_one_rare_class_among_many():
    views, y = problem(5, 600_000, prior=[0.25, 0.25, 0.25, 0.249, 0.001], signal=2.5)
    report = ur.estimate_risk(views, sample_size=20_000)
    assert holds(report.metrics().recall[4], np.mean(sum(views)[y == 4].argmax(1) == 4), 0.03)


@pytest.mark.parametrize("seed", range(3))
def test_no_rare_class_is_made_up(seed):
    report = ur.estimate_risk(rare(1e-12, 500_000, seed, bias=-2)[0], kind="logits")
    assert report.findings[0].code == "one_class" and report.class_prior[1] < 1e-6


def test_a_report_does_not_hold_the_callers_arrays():
    views, _ = problem(2, 30_000)
    report = ur.estimate_risk(views, sample_size=5000)
    before = report.metrics()
    alive = weakref.ref(views[0])
    del views
    gc.collect()
    assert alive() is None and pickle.loads(pickle.dumps(report)).metrics() == before


def test_mapped_files_are_swept_in_flat_memory(tmp_path):
    def peak(n):
        np.save(tmp_path / f"{n}.npy", np.tile(np.float32(problem(3, 100_000)[0]), (1, n, 1)))
        views = np.load(tmp_path / f"{n}.npy", mmap_mode="r")
        tracemalloc.start()
        ur.estimate_risk(views, sample_size=2000)
        n_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return n_bytes

    assert peak(40) < 1.2 * peak(15)


@pytest.mark.parametrize(
    "job",
    [
        ur.estimate_risk,
        lambda views: ur.RiskSketch(3).update(views),
        lambda views: ur.monitor(views, rows=20_000),
    ],
)
def test_a_job_past_the_memory_limit_is_refused_before_its_rows_are_read(job, monkeypatch):
    monkeypatch.setenv("UNRISK_MEMORY_GB", "0.002")
    views, _ = problem(3, 40_000)
    with pytest.raises(ur.InputError, match=r"limit is 0.002 GB.*lower sample_size="):
        job(views)
    assert ur.estimate_risk(rows_of(views, slice(None)), sample_size=3000).n_rows == 40_000


def test_a_rare_class_does_not_bias_the_common_ones():
    views, y = problem(3, 300_000, prior=[0.6, 0.398, 0.002], signal=2.5)
    assert holds(ur.estimate_risk(views).accuracy, accuracy(sum(views), y), 0.0004)


def test_a_small_sample_leaves_a_wider_interval():
    views, y = problem(3, 200_000, signal=1.2)
    estimates = [ur.estimate_risk(views, sample_size=500, rng=seed).accuracy for seed in range(8)]
    assert all(holds(each, accuracy(sum(views), y), 0.1) for each in estimates)


def test_a_class_with_a_dozen_rows_in_a_uniform_sample_is_still_measured():
    views, y = rare(0.0004, 2_000_000)
    report = ur.estimate_risk(views, sample_size=30_000)
    assert holds(report.metrics().recall[1], np.mean(sum(views)[y] > 0), 0.12)


def test_chunks_on_any_number_of_threads_give_one_report_and_the_outliers_rows():
    views, _ = problem(2, 300_000)
    views[1][[7, 140_000, 299_999], 0] = -1e6
    one, three = (ur.estimate_risk(views, sample_size=5000, threads=n) for n in (1, 3))
    assert one.to_dict() == three.to_dict()
    assert one.findings[0].rows == (7, 140_000, 299_999)
