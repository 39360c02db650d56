import functools
import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from synthetic import accuracy, assert_right, log_loss, problem, rows_of

import unrisk_fast as ur


def sketch_of(views, k=3, **options):
    sketch = ur.RiskSketch(k, **options)
    sketch.update(views)
    return sketch


def moments(sketch):
    return np.concatenate([np.ravel(x) for x in vars(sketch._snapshot().moments).values()])


def test_the_risk_uses_every_row(backend):
    views, y = problem(3, 400_000)
    report = sketch_of([v.astype(np.float32) for v in views], sample_size=3000).estimate()
    assert (report.verdict, report.n_rows) == ("reliable", 400_000)
    assert_right(report, sum(views), y, risk=0.004, hits=0.02)
    assert report.risk.low < log_loss(sum(views), y) < report.risk.high < report.risk.low + 0.012


@given(
    cuts=st.lists(st.integers(0, 300), max_size=8),
    seed=st.integers(0, 99),
    form=st.sampled_from(["logits", "probabilities", "votes"]),
)
def test_batches_shards_and_order_give_the_same_moments(backend, cuts, seed, form):
    change = {
        "logits": np.asarray,
        "probabilities": lambda v: softmax(v, axis=1),
        "votes": lambda v: v.argmax(1),
    }
    views = list(map(change[form], problem(3, 300, n_views=4)[0]))
    options = {"kind": form, "sample_size": 50}
    parts = [
        rows_of(views, rows)
        for rows in np.split(np.random.default_rng(seed).permutation(300), sorted(cuts))
    ]
    batched = ur.RiskSketch(3, **options)
    for part in parts:
        batched.update(part)
    for sketch in batched, sum(sketch_of(part, **options) for part in parts):
        assert sketch.n_rows == 300
        np.testing.assert_allclose(
            moments(sketch),
            moments(sketch_of(views, **options)),
            atol=1e-3 if form == "votes" else 1e-10,
        )


@pytest.mark.parametrize("sizes", [[20_000], [1] * 3000 + [17_000], [19_000, 1000], [200] * 100])
@pytest.mark.parametrize("merge", [False, True])
def test_the_sample_is_fair_on_sorted_and_repeated_rows(sizes, merge):
    quarter = np.repeat(np.arange(4.0), 5000) + 0.5
    parts = [[x] * 3 for x in np.split(quarter, np.cumsum(sizes)[:-1])]
    sketch = ur.RiskSketch(2, kind="logits", sample_size=2000)
    for part in parts:
        if merge:
            sketch += sketch_of(part, 2, kind="logits", sample_size=2000)
        else:
            sketch.update(part)
    sample = sketch._snapshot().sample
    shares = np.bincount(np.unique(sample.scores[:, 0, 1], return_inverse=True)[1], sample.mass)
    np.testing.assert_allclose(shares / shares.sum(), 0.25, atol=0.035)


def test_size_is_fixed_past_billions_of_rows():
    sketch = sketch_of(problem(10, 60_000)[0], 10)
    size = len(sketch.to_bytes())
    sketch = functools.reduce(lambda s, _: s + s, range(17), sketch)
    assert (
        sketch.n_rows == 60_000 * 2**17 and abs(len(sketch.to_bytes()) - size) < 20 and size < 12e6
    )


def test_a_failed_or_interrupted_update_changes_nothing(backend, monkeypatch):
    views, _ = problem(3, 30_000)
    sketch = sketch_of(views, sample_size=100)
    before = sketch.to_bytes()
    bad = [view.copy() for view in views]
    bad[2][-1, 0] = np.inf
    for rows in slice(None), slice(-1, None), slice(-10, None):
        with pytest.raises(ur.InputError, match=r"view 2, row \d+, column 0"):
            sketch.update(rows_of(bad, rows))

    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr("unrisk_fast._summarise.sampling.uniform", interrupt)
    with pytest.raises(KeyboardInterrupt):
        sketch.update(views)
    assert sketch.to_bytes() == before


def test_a_failed_first_update_fixes_no_schema():
    sketch = ur.RiskSketch(2)
    with pytest.raises(ur.InputError):
        sketch.update({"a": [0.5, 0.1, np.nan], "b": [0.5, 0.2, 0.3], "c": [0.5, 0.1, 0.3]})
    with pytest.raises(ur.InputError, match="one row or two"):
        sketch.update([[0.5, -1.0]] * 3)
    sketch.update(problem(2)[0])
    assert sketch.estimate().kind == "logits"


@pytest.mark.parametrize(
    ("k", "change", "bad"),
    [
        (3, lambda v: v, [[0, 1e30, 0]]),
        (3, lambda v: softmax(v, axis=1), [[0.5, np.nan, 0.5]]),
        (2, lambda v: softmax(v, axis=1)[:, 1], [1.5]),
        (3, lambda v: v.argmax(1), [7]),
    ],
)
def test_one_row_at_a_time(k, change, bad):
    views = dict(zip("abc", map(change, problem(k, 2500)[0])))
    sketch = sketch_of({name: x[:100] for name, x in views.items()}, k)
    row = {}
    for i in range(100, 2500):
        for name in "cab":  # one buffer, reused, and in another order
            row.setdefault(name, views[name][:1].copy())[:] = views[name][i]
        sketch.update(row)
    with pytest.raises(ur.InputError, match="view 'b', row 0"):
        sketch.update(row | {"b": bad})
    assert sketch.n_rows == 2500
    np.testing.assert_allclose(moments(sketch), moments(sketch_of(views, k)), atol=1e-2)


def test_other_schemas_are_refused():
    views, _ = problem()
    sketch = sketch_of(dict(zip("abc", views)))
    updates = {
        "must be 'a', 'b', 'c'": dict(zip("abz", views)),
        "scores 4 classes": problem(4)[0],
        "holds probabilities": [softmax(v, axis=1) for v in views],
    }
    for message, other in updates.items():
        with pytest.raises(ur.InputError, match=message):
            sketch.update(other)
    others = {
        "views": {},
        "loss": {"loss": "squared"},
        "pilot": {"pilot": views},
        "sample_size": {"sample_size": 9},
    }
    for what, options in others.items():
        with pytest.raises(ur.InputError, match=f"differ in (their )?{what}"):
            operator.add(sketch, sketch_of(views, **options))
    with pytest.raises(ur.InputError, match="no rows"):
        ur.RiskSketch(3).estimate()


def test_many_classes_are_refused_unless_only_sampled():
    for k in 49, 10**9:
        with pytest.raises(ur.InputError, match="too many"):
            ur.RiskSketch(k)
    views, y = problem(50, 5000, signal=2.5)
    assert_right(
        sketch_of(views, 50, moments=False).estimate(), sum(views), y, risk=0.05, hits=0.02
    )


def test_a_pilot_mends_saturated_features():
    views, y = problem(3, 200_000)
    views[0][:, 1] += 100
    plain, piloted = (
        sketch_of(views, sample_size=3000, pilot=p).estimate()
        for p in (None, rows_of(views, slice(500)))
    )
    assert "pilot=" in plain.notes[0] and plain.risk.high - plain.risk.low > 3 * (
        piloted.risk.high - piloted.risk.low
    )
    for report in plain, piloted:
        assert report.risk.low < log_loss(sum(views), y) < report.risk.high


def test_a_sketch_takes_a_model_and_labelled_rows():
    (*views, model), y = problem(3, 6000, n_views=4)
    sketch = ur.RiskSketch(3)
    sketch.update(views, model=model)
    report = sketch.estimate(labelled=(rows_of(views, slice(100)), y[:100], model[:100]))
    assert report.method == "prediction-powered" and report.accuracy.value == pytest.approx(
        accuracy(model, y), abs=0.02
    )


def test_data_simulated_with_the_default_seed_is_not_split_by_class():
    views, y = problem(10, 10_000, seed=0, prior=np.arange(10, 20) / 145)
    assert_right(sketch_of(views, 10).estimate(), sum(views), y)
