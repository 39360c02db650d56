"""Faults beside seasons, in a log whose rows depend on their neighbours."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from seasonal import DEW, LOAD, ROWS, TEMPERATURE, blamed, later, reference, watched, year

import unrisk_fast as ur
from unrisk_fast._shift.normal import MOST_BLOCKS, Normal
from unrisk_fast._shift.profile import Profile, Vocabulary

pytest.importorskip("sklearn")
RNG = np.random.default_rng(0)
SOME = RNG.random(ROWS) < 0.3
ORDER = RNG.permutation(ROWS)
FAULTS = {
    "gaps in some rows": lambda x: {TEMPERATURE: np.where(SOME, np.nan, x[:, TEMPERATURE])},
    "a sentinel": lambda x: {TEMPERATURE: np.where(SOME, -999, x[:, TEMPERATURE])},
    "stale": lambda x: {TEMPERATURE: x[0, TEMPERATURE]},
    "clipped": lambda x: {LOAD: np.minimum(x[:, LOAD], np.quantile(x[:, LOAD], 0.3))},
    "another unit": lambda x: {LOAD: 1000 * x[:, LOAD]},
    "one segment's unit": lambda x: {LOAD: np.where(SOME, x[:, LOAD] / 100, x[:, LOAD])},
    "a bad join": lambda x: {TEMPERATURE: x[ORDER, TEMPERATURE]},
    "a bad join of two": lambda x: {j: x[ORDER, j] for j in (TEMPERATURE, DEW)},
    "a swap": lambda x: {TEMPERATURE: x[:, LOAD], LOAD: x[:, TEMPERATURE]},
}


def with_fault(days, fault, *which):
    for day in which:
        x = days.x[day * ROWS : (day + 1) * ROWS]
        edits = FAULTS[fault](x.copy())
        for j, values in edits.items():
            x[:, j] = values
    return set(edits)


def codes(report):
    return {finding.code for finding in report.findings}


@pytest.mark.parametrize("seed", range(2))
def test_seasons_are_no_fault_and_page_nobody(seed):
    days = later(16, seed)
    windows = watched(days, seed, min_accuracy=0.55)
    assert not any(map(blamed, windows))
    assert {window.state for window in windows} <= {"fine", "drift"}
    estimates = [window.report.accuracy for window in windows]
    assert sum(e.low < days(i).accuracy < e.high for i, e in enumerate(estimates)) >= 15


def test_a_shuffled_reference_without_times_blames_no_season():
    known = year()(0, 8)
    order = np.random.default_rng(1).permutation(len(known.y))
    shuffled = ur.Reference(y=known.y[order], model=known.scores[order], features=known.x[order])
    windows = ur.monitor(**later(12).given, reference=shuffled, every="1d").windows
    assert not any(map(blamed, windows))


@pytest.mark.parametrize("fault", FAULTS)
def test_a_signature_is_found_beside_the_seasons(fault):
    days = later(4)
    broken = with_fault(days, fault, 2)
    windows = watched(days)
    assert [blamed(window) for window in windows] == [set(), set(), broken, set()]
    assert windows[2].report.accuracy.low < days(2).accuracy < windows[2].report.accuracy.high


def test_another_unit_in_a_tenth_of_the_rows_is_found():
    day = later(1)
    day.x[::10, LOAD] *= 60
    shift = ur.estimate_risk(model=day.scores, features=day.x, reference=reference()).shift
    assert (shift.kind, shift.columns) == ("broken columns", (LOAD,))


def test_another_unit_is_found_in_a_skewed_column_of_both_signs():
    rng = np.random.default_rng(4)

    def delays(n):
        return np.c_[rng.lognormal(2, 1.2, n) - 10, rng.normal(size=n)]

    def given(x):
        return {"model": expit(x @ [0.05, 0.5]), "features": x}

    known = given(delays(5000))
    with_delays = ur.Reference(y=rng.random(5000) < known["model"], **known)
    x = delays(3000) + np.array([0, 1])
    x[:450, 0] *= 60
    shift = ur.estimate_risk(**given(x), reference=with_delays).shift
    assert (shift.kind, shift.columns[0]) == ("broken columns", 0)


@pytest.mark.parametrize("is_recoded", [False, True])
def test_a_new_text_is_a_fault_only_if_it_takes_an_old_one_s_place(is_recoded):
    pd = pytest.importorskip("pandas")
    rng = np.random.default_rng(3)

    def with_shops(days):
        shops = rng.choice(["north", "south", "west"], len(days.y), p=[0.55, 0.4, 0.05])
        return pd.DataFrame(days.x).assign(shop=shops), days.scores ** (1 + (shops == "south"))

    known = year()(0, 8)
    table, scores = with_shops(known)
    with_texts = ur.Reference(y=known.y, model=scores, features=table)
    table, scores = with_shops(later(3))
    table.loc[table.shop == "west" if is_recoded else table.index % 20 == 0, "shop"] = "WEST"
    shift = ur.estimate_risk(model=scores, features=table, reference=with_texts).shift
    assert (shift.kind == "broken columns") == is_recoded


def test_rows_without_the_gap_keep_their_predictions():
    days = later(3)
    with_fault(days, "gaps in some rows", 2)
    day = days(2)
    repaired = watched(days)[2].report.predict(model=day.scores, features=day.x)
    is_sure = ~SOME & (np.abs(day.scores - 0.5) > 0.1)
    assert np.array_equal(repaired[is_sure], day.scores[is_sure] > 0.5)


def test_a_lasting_fault_does_not_become_normal():
    days = later(9)
    broken = with_fault(days, "a bad join", *range(1, 9))
    assert [blamed(window) for window in watched(days)[1:]] == [broken] * 8


def test_no_window_depends_on_a_later_one():
    days = later(6)
    with_fault(days, "stale", 4)
    labels = np.arange(3 * ROWS, 6 * ROWS), days.y[3 * ROWS :]
    early = [window.report.accuracy for window in watched(days(0, 3))]
    assert [window.report.accuracy for window in watched(days, labels=labels)[:3]] == early


@pytest.mark.parametrize("damage", ["wrong rows", "an inverted replica"])
def test_scores_that_do_not_follow_from_the_inputs_lower_the_estimate(damage):
    day = later(1)
    scores = day.scores
    scores[SOME] = scores[ORDER][SOME] if damage == "wrong rows" else 1 - scores[SOME]
    report = ur.estimate_risk(model=scores, features=day.x, reference=reference())
    assert "scores_detached" in codes(report)
    assert report.accuracy.value == pytest.approx(np.mean((scores > 0.5) == day.y), abs=0.05)


def test_the_costliest_column_comes_first():
    day = later(1)
    day.x[:, LOAD] = np.nan
    day.x[SOME, DEW] = np.nan
    shift = ur.estimate_risk(model=day.scores, features=day.x, reference=reference()).shift
    assert shift.columns == (LOAD, DEW)


def test_late_labels_correct_the_later_windows():
    days = later(6)
    days.y[:] = np.where(np.random.default_rng(2).random(len(days.y)) < 0.7, 1 - days.y, days.y)
    labels = np.arange(5 * ROWS), days.y[: 5 * ROWS]
    before, after = (watched(days, labels=each)[5].report.accuracy for each in (None, labels))
    true = days(5).accuracy
    assert abs(after.value - true) < 0.3 * abs(before.value - true)
    assert after.low < true < after.high


def test_a_logged_decision_is_an_output_and_is_never_blamed():
    known = year()(0, 8)
    day = later(1)
    day.x[:, TEMPERATURE] = 40
    tables = [np.c_[each.x, each.scores > 0.5] for each in (known, day)]
    with_decision = ur.Reference(y=known.y, model=known.scores, features=tables[0])
    report = ur.estimate_risk(model=day.scores, features=tables[1], reference=with_decision)
    assert report.shift.columns == (TEMPERATURE,)
    assert "logged_outputs" in codes(report)


@pytest.mark.parametrize("was_trained_on", [False, True])
def test_a_reference_that_trained_the_model_is_noticed(was_trained_on):
    known = year()(0, 8)
    scores = known.scores
    if was_trained_on:
        scores = expit(np.log(scores / (1 - scores)) / 2 + 1.5 * (2 * known.y - 1))
    report = ur.estimate_risk(model=scores[:ROWS], reference=ur.Reference(y=known.y, model=scores))
    assert ("reference_too_good" in codes(report)) == was_trained_on


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.floats(0.01, 100), st.floats(-1000, 1000), st.integers(0, 20))
def test_a_profile_s_relations_and_order_ignore_level_and_unit(unit, level, day):
    table = year()(day).x[:, :4]
    vocabulary = Vocabulary(table)
    plain, moved = (Profile.of(each, vocabulary) for each in (table, unit * table + level))
    np.testing.assert_allclose(moved.correlations, plain.correlations, atol=1e-5)
    ranks = table.argsort(0).argsort(0)
    lagged = [np.corrcoef(column[1:], column[:-1])[0, 1] for column in ranks.T]
    np.testing.assert_allclose(moved.order, lagged, atol=0.02)


def test_what_is_normal_takes_bounded_room_and_forgets_the_oldest_blocks():
    table = year()(0).x
    one = Normal.of([Profile.of(table, Vocabulary(table))])
    normal = replace(one, statistics=one.statistics + 1)
    for _ in range(MOST_BLOCKS):
        normal = normal.then(one).latest()
    assert normal.n_blocks == MOST_BLOCKS
    np.testing.assert_array_equal(normal.most.high, one.most.high)
