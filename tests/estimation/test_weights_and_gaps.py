import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from synthetic import accuracy, holds, log_loss, problem, rows_of

import unrisk_fast as ur

VIEWS, Y = problem(3, 60_000, signal=1.2)


def logged(views, seed=0):
    """Every unsure row and one sure row in eight, with their weights."""
    ranked = np.sort(sum(views), axis=1)
    chance = np.where(ranked[:, -1] - ranked[:, -2] < 1.5, 1, 1 / 8)
    kept = np.random.default_rng(seed).random(len(chance)) < chance
    return kept, 1 / chance[kept]


def sketched(views, weights=None, **options):
    sketch = ur.RiskSketch(3, sample_size=8000, **options)
    for rows in np.array_split(np.arange(len(views[0])), 3):
        sketch.update(rows_of(views, rows), weights=None if weights is None else weights[rows])
    return ur.RiskSketch.from_bytes(sketch.to_bytes()).estimate()


JOBS = {
    "in memory": ur.estimate_risk,
    "past the sample": lambda views, **more: ur.estimate_risk(views, sample_size=8000, **more),
    "lbfgs": lambda views, **more: ur.estimate_risk(views, method="lbfgs", **more),
    "sketch": sketched,
    "monitor": lambda views, **more: ur.monitor(views, rows=10**6, **more).windows[0].report,
}


@pytest.mark.parametrize("job", JOBS)
def test_weights_undo_uneven_logging(job):
    kept, weights = logged(VIEWS)
    report = JOBS[job](rows_of(VIEWS, kept), weights=weights)
    assert report.verdict == "reliable"
    assert holds(report.accuracy, accuracy(sum(VIEWS), Y), 0.02)
    assert holds(report.risk, log_loss(sum(VIEWS), Y), 0.06)


@settings(max_examples=8)
@given(seed=st.integers(0, 99), unit=st.sampled_from([1, 1e-20, 1e20]))
def test_a_weight_of_two_gives_the_estimate_of_a_repeated_row(seed, unit):
    views, y = problem(3, 4000, seed)
    counts = np.random.default_rng(seed).integers(2, size=len(y)) + (y == 0)
    weighted = ur.estimate_risk(views, weights=unit * counts)
    repeated = ur.estimate_risk([view.repeat(counts, 0) for view in views])
    assert weighted.risk.value == pytest.approx(repeated.risk.value, abs=0.004)
    np.testing.assert_allclose(weighted.confusion, repeated.confusion, atol=0.003)
    assert weighted.accuracy.low == pytest.approx(repeated.accuracy.low, abs=0.003)


def test_labels_a_reference_and_a_backtest_take_weights():
    views, y = problem(3, 60_000, rho=0.4)
    kept, weights = logged(views)
    true = accuracy(sum(views), y)
    views = rows_of(views, kept)
    y = y[kept]
    n = 4000
    labelled = ur.estimate_risk(views, weights=weights, labels=(np.arange(n), y[:n]))
    assert holds(labelled.accuracy, true, 0.025)
    reference = ur.Reference(rows_of(views, slice(n)), y[:n], weights=weights[:n])
    assert holds(ur.estimate_risk(views, weights=weights, reference=reference).accuracy, true, 0.03)
    trial = ur.backtest(views, y, rows=len(y), weights=weights, reference=reference).trials[0]
    assert trial.accuracy == pytest.approx(true, abs=0.01)
    assert abs(trial.errors["unrisk"]) < 0.02 and max(map(abs, trial.errors.values())) < 0.05


@pytest.mark.parametrize("bad", [-1, np.nan, np.inf, 1e31])
@pytest.mark.parametrize("job", JOBS)
def test_a_bad_weight_is_refused_by_row(job, bad):
    weights = np.where(np.arange(900) == 7, bad, 1)
    with pytest.raises(ur.InputError, match=r"weights, row 7: .* is not a weight"):
        JOBS[job](rows_of(VIEWS, slice(900)), weights=weights)


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("n", [900, 60_000])
def test_weights_that_are_all_zero_are_refused(job, n):
    with pytest.raises(ur.InputError, match=f"each of the {n:,} rows has the weight 0"):
        JOBS[job](rows_of(VIEWS, slice(n)), weights=np.zeros(n))


def test_a_window_without_weight_is_empty():
    timeline = ur.monitor(rows_of(VIEWS, slice(4000)), rows=2000, weights=np.arange(4000) >= 2000)
    assert [window.report is None for window in timeline.windows] == [True, False]


def with_gaps(views, y):
    rng = np.random.default_rng(0)
    gaps = [rng.random(len(y)) < np.where(y == v, 0.35, 0.1) for v in range(len(views))]
    return [np.where(gap, np.nan, view.T).T for gap, view in zip(gaps, views)]


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("kind", ["logits", "probabilities"])
def test_a_view_may_be_absent_more_often_in_some_classes(job, kind):
    absent = with_gaps(VIEWS, Y)
    total = np.nan_to_num(absent).sum(0)
    true = np.where(total.any(1), total.argmax(1) == Y, 1 / 3).mean()
    given = absent if kind == "logits" else [softmax(view, axis=1) for view in absent]
    report = JOBS[job](given, allow_missing=True)
    assert report.verdict != "unreliable" and holds(report.accuracy, true, 0.03)
    assert holds(report.risk, log_loss(total, Y), 0.08)


def test_a_voter_may_abstain():
    views, y = problem(3, 20_000, n_views=4)
    votes = with_gaps([view.argmax(1) for view in views], y)
    counts = sum(vote[:, None] == np.arange(3) for vote in votes)
    best = counts == counts.max(1, keepdims=True)
    true = np.mean(best[np.arange(len(y)), y] / best.sum(1))
    names = [[None if np.isnan(x) else "abc"[int(x)] for x in vote] for vote in votes]
    assert holds(ur.estimate_risk(names, allow_missing=True).accuracy, true, 0.02)
    sketch = ur.RiskSketch(3, classes=list("abc"), allow_missing=True)
    for start in range(0, len(y), 500):
        sketch.update([name[start : start + 500] for name in names])
    assert holds(sketch.estimate().accuracy, true, 0.02)
    row, view = np.argwhere(np.isnan(votes).T)[0]
    with pytest.raises(ur.InputError, match=f"view {view}, row {row}: .*allow_missing=True"):
        ur.estimate_risk(names)


def test_a_nan_names_the_remedy_and_part_of_a_row_is_no_gap():
    views = [view[:500].copy() for view in VIEWS]
    views[1][3] = np.nan
    with pytest.raises(ur.InputError, match=r"view 1, row 3.*allow_missing=True"):
        ur.estimate_risk(views)
    report = ur.estimate_risk(views, allow_missing=True)
    assert np.isfinite(report.predict_proba(views, allow_missing=True)).all()
    with pytest.raises(ur.InputError, match=r"model, row 3, column 0: .*\(NaN\)$"):
        ur.estimate_risk(views, model=views[1], allow_missing=True)
    views[2][9, 1] = np.nan
    with pytest.raises(ur.InputError, match="view 2, row 9, column 1"):
        ur.estimate_risk(views, allow_missing=True)


@pytest.mark.parametrize("job", JOBS)
def test_rows_without_weight_narrow_no_interval(job):
    alone = ur.estimate_risk(rows_of(VIEWS, slice(1000))).accuracy
    estimate = JOBS[job](VIEWS, weights=np.arange(len(Y)) < 1000).accuracy
    assert estimate.high - estimate.low == pytest.approx(alone.high - alone.low, rel=0.3)


@pytest.mark.parametrize("period", [4, 5, 8])
def test_rows_that_are_absent_everywhere_at_a_fixed_period(period):
    views, y = problem(3, 8000)
    blank = np.arange(8000) % period == 0
    report = ur.estimate_risk(np.where(blank[:, None], np.nan, views), allow_missing=True)
    assert [x.code for x in report.findings if x.severity != "note"] == ["unreadable_rows"]
    assert holds(report.accuracy, np.where(blank, 1 / 3, sum(views).argmax(1) == y).mean(), 0.08)


def test_every_way_to_write_a_gap_gives_one_result():
    pd = pytest.importorskip("pandas")
    absent = with_gaps(rows_of(VIEWS, slice(3000)), Y[:3000])
    absent[0][0] = np.nan
    lists = [[None if np.isnan(row[0]) else list(row) for row in view] for view in absent]
    expected = ur.estimate_risk(absent, allow_missing=True).accuracy
    for form in (
        lists,
        pd.DataFrame(dict(zip("abc", lists))),
        list(map(np.ma.masked_invalid, absent)),
    ):
        assert ur.estimate_risk(form, allow_missing=True).accuracy == expected
    (sketch := ur.RiskSketch(3, allow_missing=True)).update([absent[0], [None] * 3000, absent[2]])
    sketch.update([lists[0][1:2], [None], [[0.0, 1, 2]]])
    sketch.update([[None]] * 3)
    assert sketch.n_rows == 3002
