import numpy as np
import pandas as pd
import pytest
from logged import CLASSES, FRAMES, LOGS, RIGHT, Y, accuracy, refused

import unrisk_fast as ur

LABELS = pd.Series(np.array(CLASSES)[Y])
MODEL = sum(FRAMES)
ONES = pd.Series(np.ones(900))
TIMES = pd.Series(pd.Timestamp("2025-01-01"), LOGS.index)
VOTES = [x.idxmax(axis=1) for x in FRAMES]
CALLS = {
    "views": lambda f: accuracy([*FRAMES[:2], f(FRAMES[2])]),
    "model": lambda f: accuracy(LOGS, model=f(MODEL)),
    "weights": lambda f: accuracy(FRAMES, weights=f(ONES)),
    "features": lambda f: ur.Reference(y=LABELS, model=MODEL, features=f(LOGS)),
    "a feature": lambda f: ur.Reference(y=LABELS, model=MODEL, features={"x": f(ONES)}),
    "y": lambda f: ur.Reference(FRAMES, f(LABELS)),
    "a tuple's y": lambda f: accuracy(FRAMES, reference=(FRAMES, f(LABELS))),
    "a backtest's y": lambda f: ur.backtest(LOGS, f(LABELS), rows=450),
    "a baseline's y": lambda f: ur.baselines.atc(MODEL, MODEL, f(LABELS)),
    "times": lambda f: ur.monitor(LOGS, times=f(TIMES), every="1d"),
    "segments": lambda f: ur.monitor(LOGS, segments=f(ONES)),
    "mask": lambda f: accuracy(LOGS, labels=(f(LABELS == "ant"), LABELS)),
    "labels": lambda f: accuracy(LOGS, labels=(np.arange(90), f(LABELS[:90]))),
    "voters": lambda f: ur.rate_voters([*VOTES[:2], f(VOTES[2])]),
    "models": lambda f: ur.compare_models({"a": VOTES[0], "b": f(FRAMES[1])}),
    "align": lambda f: ur.align(MODEL, f(LABELS)),
    "a plan": lambda f: (plan := ur.plan_labels(50, LOGS)).estimate(f(LABELS[plan.rows])),
}


@pytest.mark.parametrize("name", CALLS)
def test_an_index_in_another_order_is_refused(name):
    assert CALLS[name](lambda x: x) is not None
    with refused("index"):
        CALLS[name](lambda x: x.sample(frac=1, random_state=0))


def test_a_fresh_index_goes_with_any_other_but_two_real_ones_must_agree():
    named = [x.set_axis(x.index * 3 + 7) for x in FRAMES]
    assert accuracy([FRAMES[0], *named[1:]]) == RIGHT
    with refused("index"):
        accuracy([FRAMES[0], named[1], named[2].set_axis(named[2].index + 1)])


@pytest.mark.parametrize("index", [np.arange(900)[::-1], [f"r{i}" for i in range(900)]])
def test_labels_may_be_given_by_index(index):
    logs = LOGS.set_axis(index)
    some = LABELS.set_axis(index).iloc[::3]
    right = accuracy(LOGS, labels=(np.arange(0, 900, 3), some.to_numpy()))
    assert accuracy(logs, labels=(some.index, some)) == right
    assert accuracy(logs, labels=(np.arange(0, 900, 3), some)) == right
    with refused("index"):
        accuracy(logs, labels=(some.index.to_numpy()[::-1], some))


def test_a_plan_knows_its_rows_index_after_saving(tmp_path):
    order = np.random.default_rng(0).permutation(900)
    ur.plan_labels(50, LOGS.iloc[order]).save(tmp_path / "p")
    plan = ur.Plan.load(tmp_path / "p")
    y = LABELS.iloc[order]
    assert (
        plan.estimate(y.iloc[plan.rows]).accuracy == plan.estimate(y.to_numpy()[plan.rows]).accuracy
    )
    for wrong in y[plan.rows], y.iloc[plan.rows].sort_index():
        with refused("iloc"):
            plan.estimate(wrong)
