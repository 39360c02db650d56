"""Intervals for rows that are alike, and wrong, together."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import unrisk_fast as ur
from unrisk_fast._check.gate import read_scores
from unrisk_fast._fit.labels.estimator import LabelWeights
from unrisk_fast._summarise.population import Population
from unrisk_fast.kernels._lazy import lazy, sweep


def customers(sizes, seed=0, alike=0.9):
    """Scores, labels and ids, where a customer's rows share that much of their variance."""
    rng = np.random.default_rng(seed)
    ids = np.repeat(np.arange(len(sizes)), sizes)
    shared = rng.normal(size=(2, len(sizes)))[:, ids]
    odds, noise = np.sqrt(alike) * shared + np.sqrt(1 - alike) * rng.normal(size=(2, len(ids)))
    return expit(3 * odds), (3 * odds + 1.7 * noise > 0).astype(int), ids


EVEN = np.full(500, 20)
UNEVEN = np.ceil(np.random.default_rng(1).lognormal(2, 1.2, 500)).astype(int)


def coverage(estimates, true):
    return np.mean([each.low <= true <= each.high for each in estimates])


def width(estimate):
    return estimate.high - estimate.low


@given(st.lists(st.tuples(st.integers(0, 4), st.floats(-3, 3)), min_size=1, max_size=30))
def test_the_labels_variance_is_that_of_the_groups_sums(pairs):
    ids, residuals = map(np.array, zip(*pairs))
    weights = LabelWeights.random(np.ones(len(ids)), ids)
    sums = pd.Series(residuals / len(ids)).groupby(ids).sum()
    assert weights.variance(residuals) == pytest.approx(np.sum(sums**2))


@pytest.mark.parametrize("sizes", [EVEN, UNEVEN])
@pytest.mark.parametrize("n_sampled", [None, 1500])
def test_a_sample_of_rows_shows_the_noise_of_all_the_groups(sizes, n_sampled):
    (variance, covariance), _ = np.cov(customers(np.full(100_000, 2))[0].reshape(-1, 2).T)
    expected = (
        covariance * sizes @ sizes + (variance - covariance) * sizes.sum()
    ) / sizes.sum() ** 2
    variances = []
    for seed in range(60):
        scores, _, ids = customers(sizes, seed)
        kept = np.random.default_rng(seed).permutation(len(ids))[:n_sampled]
        rows = read_scores(None, model=scores[kept], groups=ids[kept]).checked_rows()
        sample = Population(rows, len(ids), replay=list).subsample()
        variances += sweep(sample.variance(lazy(scores[kept] - scores[kept].mean())))
    assert np.mean(variances) == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize(("alike", "expected"), [(1, 500), (0.5, 950), (0, 10_000)])
def test_rows_count_for_less_the_more_alike_their_groups_are(alike, expected):
    scores, _, ids = customers(EVEN, alike=alike)
    rows = read_scores(None, model=scores, groups=ids).checked_rows()
    assert rows.effective_rows == pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize("sizes", [EVEN, UNEVEN])
def test_labels_of_whole_groups_give_intervals_that_hold(sizes):
    scores, y, ids = customers(sizes)
    true = np.mean((scores > 0.5) == y)
    grouped = []
    ungrouped = []
    planned = []
    for seed in range(40):
        chosen = np.random.default_rng(seed).choice(len(sizes), 50, replace=False)
        rows = np.flatnonzero(np.isin(ids, chosen))
        report = ur.estimate_risk(model=scores, groups=ids, labels=(rows, y[rows]))
        assert report.verdict == "reliable"
        grouped.append(report.accuracy)
        ungrouped.append(ur.estimate_risk(model=scores, labels=(rows, y[rows])).accuracy)
        plan = ur.plan_labels(50, model=scores, groups=ids, rng=seed)
        planned.append(plan.estimate(y[plan.rows]).accuracy)
    assert coverage(ungrouped, true) < 0.8
    for estimates in grouped, planned:
        assert coverage(estimates, true) >= 0.9
        error = np.sqrt(np.mean([(each.value - true) ** 2 for each in estimates]))
        assert np.mean(list(map(width, estimates))) < 7 * error


def test_a_ranking_allows_for_groups():
    scores, y, ids = customers(EVEN)
    models = {"a": scores, "b": (scores > 0.8).astype(int)}
    true = np.mean((scores > 0.5) == y) - np.mean(models["b"] == y)
    differences = []
    for seed in range(30):
        rows = np.flatnonzero(np.isin(ids, np.random.default_rng(seed).choice(500, 50)))
        ranking = ur.compare_models(models, groups=ids, labels=(rows, y[rows]))
        assert ranking.verdict == "reliable"
        differences.append(ranking.difference("a", "b"))
    assert coverage(differences, true) >= 0.9


def test_a_few_labelled_groups_lower_the_verdict():
    scores, y, ids = customers(EVEN)
    report = ur.estimate_risk(model=scores, groups=ids, labels=(ids < 8, y))
    assert report.verdict == "approximate"
    assert "few_labelled_groups" in [finding.code for finding in report.findings]


def views_of_customers(seed):
    rng = np.random.default_rng(seed)
    ids = np.repeat(np.arange(600), 10)
    y = rng.integers(3, size=600)[ids]
    views = [1.4 * np.eye(3)[y] + rng.normal(size=(600, 3))[ids] for _ in "abc"]
    return [view + 0.2 * rng.normal(size=view.shape) for view in views], y, ids


def test_groups_do_not_pass_for_dependent_views():
    held = dependent = 0
    for seed in range(10):
        views, y, ids = views_of_customers(seed)
        report = ur.estimate_risk(views, groups=ids)
        dependent += "dependent_views" in [finding.code for finding in report.findings]
        held += coverage([report.accuracy], np.mean(sum(views).argmax(1) == y))
    assert dependent <= 1 and held >= 8


def test_the_reference_shows_whether_a_group_errs_together():
    """The scores are the same in both worlds, and are not alike within a group."""
    scores, _, ids = customers(EVEN, alike=0)
    chance = np.random.default_rng(5).random(len(ids))
    widths = {}
    for name, lots in {"apart": chance, "together": chance[ids]}.items():
        y = ((scores > 0.5) ^ (lots > np.maximum(scores, 1 - scores))).astype(int)
        reference = ur.Reference(y=y, model=scores, groups=ids)
        report = ur.estimate_risk(model=scores, groups=ids, reference=reference)
        widths[name] = report._fit.population.label_noise.mean() * len(ids)
    assert widths["apart"] < 1.5 and widths["together"] > 5


@pytest.mark.parametrize("sample_size", [50_000, 1500])
def test_a_plan_takes_whole_groups(sample_size, monkeypatch, tmp_path):
    monkeypatch.setattr("unrisk_fast._jobs.plan.SAMPLE_SIZE", sample_size)
    monkeypatch.setattr("unrisk_fast._jobs.plan.POOL_FACTOR", 3)
    scores, y, ids = customers(np.tile([2, 9, 4], 800))
    order = np.random.default_rng(0).permutation(len(ids))
    scores = scores[order]
    y = y[order]
    ids = ids[order]
    estimates = []
    for seed in range(25):
        plan = ur.plan_labels(60, model=scores, groups=ids, rng=seed)
        assert len(set(ids[plan.rows])) == 60
        assert sorted(plan.rows) == np.flatnonzero(np.isin(ids, ids[plan.rows])).tolist()
        estimates.append(plan.estimate(y[plan.rows]).accuracy)
    assert len(plan._planner.summary.sample) < 2 * sample_size
    assert coverage(estimates, np.mean((scores > 0.5) == y)) >= 0.88

    plan.save(tmp_path / "plan")
    loaded = ur.Plan.load(tmp_path / "plan")
    assert loaded.estimate(y[plan.rows]).accuracy == estimates[-1]
    assert loaded.labels_for(width(estimates[-1]) / 2, y[plan.rows]) in range(120, 260)
    longer = loaded.extend(20, y[plan.rows])
    assert len(set(ids[longer.new_rows]) - set(ids[plan.rows])) == 20
    assert repr(longer).endswith("in 80 groups)")


def test_a_plan_cannot_take_more_groups_than_there_are():
    scores, _, ids = customers(EVEN)
    with pytest.raises(ur.InputError, match="only 500 groups are left"):
        ur.plan_labels(501, model=scores, groups=ids)


@pytest.mark.parametrize("n_groups", [300, 3000])
def test_a_plans_table_remembers_its_groups(unrisk, n_groups):
    scores, y, ids = customers(np.full(n_groups, 20))
    names = [f"s{i}" for i in ids]
    pd.DataFrame({"score": scores, "sentence": names}).to_csv("logs.csv", index=False)
    unrisk("plan logs.csv --model score --group sentence --rows 40 -o sheet.csv")
    sheet = pd.read_csv("sheet.csv")
    plan = ur.plan_labels(40, model=scores, groups=names)
    assert (sheet.row - 1).tolist() == plan.rows.tolist() and sheet.sentence.nunique() == 40

    sheet.assign(label=y[plan.rows]).sample(frac=1).to_csv("sheet.csv", index=False)
    accuracy = unrisk("estimate logs.csv --model score --labels sheet.csv --json")["accuracy"]
    expected = plan.estimate(y[plan.rows]).accuracy
    assert accuracy == pytest.approx(vars(expected), abs=0.01)


def test_windows_from_files_allow_for_groups(unrisk):
    scores, y, ids = customers(EVEN)
    pd.DataFrame({"score": scores, "y": y, "user": ids}).to_csv("logs.csv", index=False)
    command = "monitor logs.csv --reference logs.csv --model score --label y --rows 5000 --json"
    reference = ur.Reference(y=y, model=scores, groups=ids)
    options = {"model": scores, "reference": reference, "rows": 5000}
    expected = ur.monitor(**options, groups=ids).windows[0].report.accuracy
    windows = unrisk(f"{command} --group user --label-sample ignore --tolerance 0.5")["windows"]
    assert windows[0]["report"]["accuracy"] == pytest.approx(vars(expected), abs=1e-6)


def test_shards_share_their_groups():
    views, _, ids = views_of_customers(0)
    shards = [ur.RiskSketch(3), ur.RiskSketch(3)]
    for start, shard in enumerate(shards):
        shard.update([view[start::2] for view in views], groups=ids[start::2].astype(str))
    merged = ur.RiskSketch.from_bytes(sum(shards).to_bytes()).estimate().accuracy
    assert width(merged) == pytest.approx(width(ur.estimate_risk(views, groups=ids).accuracy), 0.2)


@pytest.mark.parametrize("n_rows", [1, 6000])
def test_a_sketch_has_groups_for_all_its_rows_or_for_none(n_rows):
    views, _, ids = views_of_customers(0)
    grouped = ur.RiskSketch(3)
    plain = ur.RiskSketch(3)
    grouped.update(views, groups=ids)
    plain.update(views)
    more = [view[:n_rows] for view in views]
    with pytest.raises(ur.InputError, match="groups must come with all"):
        grouped.update(more)
    with pytest.raises(ur.InputError, match="groups must come with all"):
        plain.update(more, groups=ids[:n_rows])
    with pytest.raises(ur.InputError, match="only one of the sketches has groups"):
        grouped + plain
    assert grouped.n_rows == plain.n_rows == 6000


def test_a_plan_for_several_models_takes_whole_groups():
    scores, y, ids = customers(UNEVEN)
    models = {"a": scores, "b": (scores > 0.8).astype(int)}
    plan = ur.plan_labels(40, models=models, groups=ids)
    assert sorted(plan.rows) == np.flatnonzero(np.isin(ids, ids[plan.rows])).tolist()
    true = np.mean((scores > 0.5) == y) - np.mean(models["b"] == y)
    assert coverage([plan.estimate(y[plan.rows]).difference("a", "b")], true)


def test_dask_takes_groups():
    dataframe = pytest.importorskip("dask.dataframe")
    from unrisk_fast.dask import sketch

    scores, _, ids = customers(EVEN)
    frame = dataframe.from_pandas(pd.DataFrame({"score": scores, "user": ids}), npartitions=3)
    sample = sketch(frame, 2, model="score", groups="user")._summary().sample
    assert sorted(sample.groups) == ids.tolist()
