import json
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from synthetic import log_loss, problem, rows_of

import unrisk_fast as ur


def faults():
    (a, b, c), y = problem(4, 10_000)
    noise = np.random.default_rng(1).normal(size=c.shape)
    merged = noise + 1.4 * np.eye(4)[np.where(y == 3, 1, y)]
    yield (
        problem(2, 10_000, rho=0.3)[0],
        "unreliable",
        "Dependent views: view . and view . .*reference=",
    )
    yield {"eye": a, "ear": b, "nose": b + 0.7 * c}, "unreliable", "view 'ear' and view 'nose'"
    yield [a, b, 2 * b], "unreliable", "view 2 repeats view 1"
    yield [a, 0 * b, c], "unreliable", "view 1 is constant"
    yield [noise, b, c], "unreliable", "view 0 are unrelated"
    yield [a, b, merged], "approximate", "view 2 cannot tell 1 from 3"
    yield rows_of([a, b, c], slice(50)), "unreliable", "Too few rows: 50 for 4 classes"
    yield rows_of([a, b, c], np.arange(10_000) % 2000), "approximate", "Rows repeat: .* of 2,000"
    yield [v.argmax(1) for v in problem(2)[0]], "approximate", "independence is assumed"
    yield [y, y, y], "approximate", "agree on every row"
    yield [a, np.roll(b, 1, axis=1), np.roll(c, 2, axis=1)], "unreliable", "Ambiguous matching"
    yield rows_of([a, b, c], y != 2), "approximate", "rare classes: 2"
    yield rows_of([a, b, c], y == 2), "approximate", "all of class 2"
    yield [v.argmax(1) for v in (a, b, c, c + 0.5 * noise)], "unreliable", "view 2 and view 3"


@pytest.mark.parametrize(
    ("views", "verdict", "reason"), [pytest.param(*x, id=x[2]) for x in faults()]
)
def test_each_fault_is_named_and_warned_of(views, verdict, reason):
    with pytest.warns(ur.ReliabilityWarning, match=reason) as caught:
        report = ur.estimate_risk(views)
    assert report.verdict == verdict and [each.filename for each in caught] == [__file__]


def test_a_reliable_estimate_is_silent(capsys):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        ur.estimate_risk(problem()[0])
    assert capsys.readouterr() == ("", "")


def test_a_solver_that_stops_early_is_reported(monkeypatch):
    monkeypatch.setattr("unrisk_fast._fit.views.fitting.MAX_ITERATIONS", 1)
    assert "did not converge" in " ".join(ur.estimate_risk(problem()[0]).reasons)


def test_a_useless_view_does_no_harm_beside_three_good_ones():
    views, _ = problem()
    report = ur.estimate_risk([*views, 0 * views[0]])
    assert report.verdict == "reliable" and "view 3 is constant" in report.notes[0]


def test_a_dependence_too_small_to_matter_is_no_alarm_on_many_rows():
    assert ur.estimate_risk(problem(3, 3_000_000, rho=0.001)[0]).verdict == "reliable"


def test_the_sensitivity_foresees_the_bias():
    (views, y), (dependent, _) = (problem(3, 40_000, rho=rho, signal=1.1) for rho in (0, 0.04))
    clean = ur.estimate_risk(views)
    bias = ur.estimate_risk(dependent).risk.value - log_loss(sum(dependent), y)
    bias -= clean.risk.value - log_loss(sum(views), y)  # the noise that the two share
    assert 0.04 / clean.sensitivity.correlation * clean.sensitivity.risk == pytest.approx(
        bias, rel=0.5
    )
    assert "optimistic" in clean.notes[0]


SPOILERS = [
    lambda v: v,
    lambda v: v,
    np.zeros_like,
    np.round,
    np.sign,
    lambda v: v[:1].repeat(len(v), 0),
    lambda v: v[:, :1].repeat(v.shape[1], 1),
    lambda v: v * (np.arange(len(v)) == 0)[:, None],
    lambda v: v**5,
    lambda v: -v,
]


@settings(max_examples=150)
@given(
    k=st.integers(2, 6),
    n=st.sampled_from([1, 2, 3, 10, 60, 400]),
    spoilers=st.lists(st.sampled_from(SPOILERS), min_size=3, max_size=5),
    scale=st.sampled_from([1e-30, 1e-6, 1, 1e4, 1e9]),
    dtype=st.sampled_from(["f4", "f8"]),
    form=st.sampled_from(["log", "squared", "probabilities", "votes"]),
    extra=st.sampled_from([None, "power", "lbfgs", "reference", "labels", "model", "sketch"]),
)
def test_no_input_gives_a_crash_a_nan_or_a_negative_loss(k, n, spoilers, scale, dtype, form, extra):
    def spoilt(n_rows, seed):
        views, y = problem(k, n_rows, seed, n_views=len(spoilers))
        views = [(scale * spoil(v)).astype(dtype) for spoil, v in zip(spoilers, views)]
        change = {"probabilities": lambda v: softmax(v, axis=1), "votes": lambda v: v.argmax(1)}
        return list(map(change.get(form, np.asarray), views)), y

    views, y = spoilt(n, n)
    options = {"loss": form} if form in ("log", "squared") else {"kind": form}
    if extra in ("power", "lbfgs") and form != "votes":
        options["method"] = extra
    options |= {
        "reference": {"reference": spoilt(100, 0)},
        "labels": {"labels": (np.arange(min(n, 5)), y[:5])},
        "model": {"model": problem(k, n, n)[0][0]},
        "sketch": {"sample_size": 1 + n // 2},
    }.get(extra, {})
    if form == "log":
        options["kind"] = "logits"
    report = ur.estimate_risk(views, classes=range(k), **options)
    metrics = report.metrics()
    assert 0 <= report.risk.low <= report.risk.value <= report.risk.high < np.inf
    for each in filter(
        None, [report.accuracy, metrics.balanced_accuracy, metrics.roc_auc, *metrics.f1.values()]
    ):
        assert 0 <= each.low <= each.value <= each.high <= 1
    assert report.class_prior.sum() == pytest.approx(1) == report.confusion.sum()
    assert (report.verdict == "reliable") == (not report.reasons)
    figures = {
        k: x
        for k, x in report.to_dict().items()
        if x or k not in ("sensitivity", "shift", "threshold")
    }
    assert "null" not in json.dumps(figures)
    assert np.isfinite(report.predict_proba(views, model=options.get("model"))).all() and repr(
        report
    )


def test_a_sound_view_is_not_blamed_for_too_few_rows():
    reports = [ur.estimate_risk(problem(10, 300, seed=seed)[0]) for seed in range(5)]
    assert {report.state() for report in reports} <= {"too few rows", "fine"}
    assert sum(report.verdict == "unreliable" for report in reports) >= 3
    assert all(each.code != "uninformative_view" for x in reports for each in x.findings)
