"""What a score means is checked against the decisions and labels that were saved beside it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from saved import INPUTS, in_python, make_reference, scored
from scipy.special import expit, logit

import unrisk_fast as ur
from unrisk_fast._check.gate import read_scores

VALID = scored(0)
NOW = scored(1)
ESTIMATE = "estimate logs.csv --reference m.ref --json"


def deciding(table, threshold, names=(0, 1), column="verdict"):
    return table.assign(**{column: np.array(names)[(table.score >= threshold).astype(int)]})


def save_logs(table, name="logs.csv"):
    table.drop(columns="y").to_csv(name, index=False)


@pytest.mark.parametrize("names", [(0, 1), (False, True), ("allow", "block"), (1, 0)])
@pytest.mark.parametrize("features", ["auto", "age,spend"])
def test_the_reference_takes_the_logged_threshold(unrisk, names, features):
    deciding(VALID, 0.9, names).to_csv("valid.csv", index=False)
    said = unrisk(f"reference valid.csv --model score --features {features} --label y -o m.ref")
    assert "threshold: 0.9, at which the decisions in 'verdict'" in said
    assert f"{np.mean((VALID.score >= 0.9) == VALID.y):.3f}" in said
    save_logs(NOW)
    report = unrisk(ESTIMATE)
    assert report["threshold"] == 0.9
    expected = np.where(NOW.score >= 0.9, NOW.score, 1 - NOW.score).mean()
    assert report["accuracy"]["value"] == pytest.approx(expected, abs=0.03)
    assert unrisk(f"{ESTIMATE} --threshold 0.2")["threshold"] == 0.2


def test_the_logs_decisions_overrule_the_references_but_not_the_user(unrisk):
    save_logs(deciding(NOW, 0.3))
    for valid in VALID, deciding(VALID, 0.5), deciding(VALID, 0.9):
        make_reference(unrisk, valid)
        assert unrisk(ESTIMATE)["threshold"] == 0.3
    timeline = unrisk("monitor logs.csv --reference m.ref --rows 1000 --json")
    assert timeline["windows"][0]["report"]["threshold"] == 0.3
    save_logs(deciding(NOW, 0.5))
    assert unrisk(ESTIMATE)["threshold"] == 0.5
    make_reference(unrisk, deciding(VALID, 0.9), "--threshold 0.7")
    assert unrisk(ESTIMATE)["threshold"] == 0.7


def test_decisions_at_one_half_change_nothing(unrisk):
    assert "threshold" not in make_reference(unrisk, deciding(VALID, 0.5))
    save_logs(deciding(NOW, 0.5))
    assert unrisk(ESTIMATE)["threshold"] is None


def test_several_thresholds_are_asked_about(unrisk):
    both = deciding(deciding(VALID, 0.9), 0.2, column="review")
    assert "'verdict', 'review' may each" in make_reference(unrisk, both, code=2)
    with_band = deciding(deciding(VALID, 0.9), 0.5, ("low", "high"), "band")
    assert "threshold: 0.9" in make_reference(unrisk, with_band)

    save_logs(deciding(NOW, 0.9))
    save_logs(deciding(NOW, 0.7), "later.csv")
    assert "at one threshold" in unrisk("estimate logs.csv later.csv --reference m.ref", 2)
    save_logs(deciding(NOW, np.where(NOW.index < 500, 0.9, 0.7)))
    assert "at one threshold" in unrisk(ESTIMATE, 2)


def test_an_input_that_splits_the_scores_is_not_taken_for_decisions(unrisk):
    rng = np.random.default_rng(0)
    odds = 0.1 * logit(VALID.score.clip(0.01, 0.99)) + 4 * VALID.member + 0.5
    valid = VALID.assign(score=expit(odds), y=(odds + rng.logistic(size=1000) > 0).astype(int))
    assert "'member' may be an input" in make_reference(unrisk, valid, code=2)
    unrisk("reference valid.csv --model score --features age,member --label y -o m.ref")
    assert ur.Reference.load("m.ref").threshold is None
    make_reference(unrisk, valid, "--threshold 0.5")
    assert "member" in ur.Reference.load("m.ref").features


@given(st.floats(0.02, 0.98), st.sampled_from([2, 4, 9]), st.booleans(), st.integers(0, 99))
def test_the_threshold_that_is_found_gives_the_logged_decisions(threshold, decimals, first, seed):
    exact = np.random.default_rng(seed).uniform(size=500)
    rounded = exact.round(decimals)
    decisions = (rounded if first else exact) >= threshold
    rows = read_scores(None, model=rounded).checked_rows()
    cut = rows.schema.target.cut_of(rows, "d", decisions.astype(object))
    differs = (rounded >= cut.roundest()) != decisions
    assert differs.sum() <= 2 or len(set(rounded[differs])) == 1


def test_a_confidence_is_refused(unrisk):
    def confident(table):
        return deciding(table, 0.5).assign(score=np.maximum(table.score, 1 - table.score))

    assert "confidence in the predicted class" in make_reference(unrisk, confident(VALID), code=2)
    # Where one class is nearly all the rows, only the logged decisions show it.
    lopsided = scored(2, 10_000).query("score > 0.5 or index % 14 == 0")
    assert "'verdict' is the first class" in make_reference(
        unrisk, confident(lopsided).drop(columns="member"), code=2
    )
    with pytest.raises(ur.InputError, match="confidence in the predicted class"):
        ur.Reference(y=VALID.y, model=confident(VALID).score)


def test_scores_above_one_half_may_be_probabilities(unrisk):
    squeezed = VALID.assign(score=expit(VALID.score))
    assert "threshold: 0.62" in make_reference(unrisk, deciding(squeezed, 0.62))
    assert ur.Reference(y=VALID.y, model=squeezed.score, threshold=0.62).threshold == 0.62
    likely = 0.5 + VALID.score / 2
    ur.Reference(y=np.random.default_rng(0).random(1000) < likely, model=likely)


def test_every_job_takes_a_references_threshold(tmp_path):
    given = {"model": NOW.score, "features": NOW[INPUTS]}
    made = ur.Reference(y=VALID.y, model=VALID.score, features=VALID[INPUTS], threshold=0.8)
    made.save(tmp_path / "m.ref")
    reference = ur.Reference.load(tmp_path / "m.ref")
    sketch = ur.RiskSketch(2)
    sketch.update(**given)
    plan = ur.plan_labels(50, **given, reference=reference)
    report = ur.estimate_risk(**given, reference=reference)
    assert report.accuracy == in_python(VALID, NOW, threshold=0.8).accuracy
    assert sketch.estimate(reference).threshold == 0.8
    assert plan.estimate(NOW.y.iloc[plan.rows]).threshold == 0.8
    assert ur.monitor(**given, reference=reference, rows=1000).windows[0].report.threshold == 0.8

    reverse = {"model": 1 - NOW.score, "features": NOW[INPUTS], "classes": [1, 0]}
    assert ur.estimate_risk(**reverse, reference=reference).threshold == pytest.approx(0.2)
    with pytest.raises(ur.InputError, match="threshold"):
        ur.Reference(y=VALID.y, model=VALID.score, threshold=2)


def test_decisions_that_were_partly_overridden_still_show_their_threshold(unrisk):
    valid = deciding(VALID, 0.8)
    said = make_reference(unrisk, valid.assign(verdict=valid.verdict ^ (valid.index % 20 == 0)))
    assert "threshold: 0.8," in said and "'verdict' (an output of the model)" in said
