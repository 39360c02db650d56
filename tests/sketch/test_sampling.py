"""The weighted sample: unbiased, mergeable and storable."""

from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic import holds, problem, rare, rows_of

import unrisk_fast as ur
from unrisk_fast._summarise.sampling import by_priority

DATA = Path(__file__).parents[1] / "data"


def sketch_of(views, k=2, weights=None, **options):
    sketch = ur.RiskSketch(k, kind="logits", **options)
    sketch.update(views, weights=weights)
    return sketch


@given(seed=st.integers(0, 999), size=st.integers(20, 150), spread=st.sampled_from([0, 1, 4]))
def test_sums_over_a_priority_sample_are_unbiased(seed, size, spread):
    rng = np.random.default_rng(seed)
    priorities = np.exp(spread * rng.normal(size=200))
    draws = [by_priority(priorities, size, rng) for _ in range(200)]
    totals = np.array([priorities[chosen] @ counts for chosen, counts in draws])
    assert np.mean([len(chosen) for chosen, _ in draws]) == pytest.approx(size, abs=3)
    assert totals.mean() == pytest.approx(priorities.sum(), abs=0.35 * totals.std() + 1e-9)


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 1, 0, 2]])
def test_very_unequal_shards_keep_a_rare_class_in_any_order(order):
    views, y = rare(0.002, 1_000_000)
    shards = np.split(np.argsort(y, kind="stable"), [10, 3000, 400_000])
    stored = [sketch_of(rows_of(views, shards[i])).to_bytes() for i in order]
    total = reduce(ur.RiskSketch.merge, map(ur.RiskSketch.from_bytes, stored))
    flagged = sum(views) > 0
    sample = total._snapshot().sample
    metrics = total.estimate().metrics()
    assert len(sample) == pytest.approx(50_000, rel=0.03)
    assert sample.mass.sum() == pytest.approx(len(y), rel=0.03)
    assert holds(metrics.precision[1], y[flagged].mean(), 0.03)
    assert holds(metrics.recall[1], flagged[y].mean(), 0.06)


def test_disputed_rows_have_priority_where_they_are_rare():
    views, _ = problem(3, 400_000, signal=4.5)
    sample = sketch_of(views, 3, sample_size=5000)._snapshot().sample
    disputed, true = (
        np.ptp(x, axis=0) > 0 for x in (sample.scores.argmax(2).T, np.argmax(views, 2))
    )
    assert disputed.mean() > 10 * true.mean()
    assert np.average(disputed, weights=sample.mass) == pytest.approx(true.mean(), rel=0.12)


def test_a_weighted_sketch_merges_with_a_releases():
    old = ur.RiskSketch.load(DATA / "version1.sketch")
    options = old._options
    schema = old._schema
    views = dict(zip(schema.views, problem(options.n_classes, 5000)[0]))
    new = ur.RiskSketch(
        options.n_classes, classes=schema.target.names, sample_size=options.sample_size
    )
    new.update(views, weights=np.full(5000, 3))
    for total in old + new, new + old:
        mass = ur.RiskSketch.from_bytes(total.to_bytes())._snapshot().sample.mass
        assert mass.sum() == pytest.approx(old.n_rows + 15_000, rel=0.15)
