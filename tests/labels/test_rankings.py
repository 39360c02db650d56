import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from synthetic import holds

import unrisk_fast as ur


def judges(n=4000, seed=0):
    """Three share their errors, and the best stands alone. Log odds, and the labels."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n)
    shared, *noises = rng.normal(size=(5, n))
    odds = {name: y - 0.5 + shared + 0.3 * noise for name, noise in zip("abc", noises)}
    return odds | {"best": 2 * (y - 0.5) + noises[3]}, y


ODDS, Y = judges()
VOTES = {name: (x > 0).astype(int) for name, x in ODDS.items()}
TRUE = {name: np.mean(x == Y) for name, x in VOTES.items()}


def labelled(n, seed=0):
    rows = np.random.default_rng(seed).choice(len(Y), n, replace=False)
    return rows, Y[rows]


def test_without_labels_a_ranking_says_that_it_is_only_agreement():
    ranking = ur.compare_models(VOTES)
    assert ranking.verdict == "unreliable" and ranking.findings[0].code == "agreement_alone"
    assert all(x.low < TRUE[name] < x.high for name, x in ranking.accuracy.items())


def test_labels_overrule_agreement_and_differences_are_paired():
    ranking = ur.compare_models(ODDS, labels=labelled(300))
    assert ranking.best == "best" and ranking.chance_best["best"] > 0.95
    assert sum(ranking.chance_best.values()) == pytest.approx(1)
    near = ranking.difference("a", "b")
    own = ranking.accuracy["a"]
    assert holds(near, TRUE["a"] - TRUE["b"]) and near.high - near.low < own.high - own.low
    assert ranking.difference("b", "a").low == -near.high
    assert ranking.to_frame().model[0] == json.loads(json.dumps(ranking.to_dict()))["best"]
    with pytest.raises(ur.InputError, match="no model 'z'"):
        ranking.difference("a", "z")


@pytest.mark.parametrize("rate", [ur.compare_models, ur.rate_voters])
def test_with_labels_the_intervals_hold(rate):
    draws = [rate(VOTES, labels=labelled(80, seed)).accuracy for seed in range(30)]
    assert np.mean([x[name].low <= TRUE[name] <= x[name].high for x in draws for name in x]) > 0.9


def test_a_plan_spends_its_labels_where_the_models_disagree():
    pair = {name: ODDS[name] for name in "ab"}
    plan = ur.plan_labels(150, models=pair)
    differ = VOTES["a"] != VOTES["b"]
    assert differ[plan.rows].mean() > 4 * differ.mean()
    planned = plan.estimate(Y[plan.rows]).difference("a", "b")
    counted = ur.compare_models(pair, labels=labelled(150)).difference("a", "b")
    assert holds(planned, TRUE["a"] - TRUE["b"], 0.3 * (counted.high - counted.low))


def test_votes_probabilities_and_tables_may_be_mixed():
    mixed = VOTES | {"a": expit(ODDS["a"]), "best": np.c_[0 * Y, ODDS["best"]]}
    named = pd.DataFrame(VOTES).replace({0: "no", 1: "yes"})
    rows, y = labelled(1000)
    for models, labels in (mixed, y), (named, np.array(["no", "yes"])[y]):
        ranking = ur.compare_models(models, labels=(rows, labels))
        assert all(holds(ranking.accuracy[name], TRUE[name], 0.04) for name in TRUE)


def test_twins_tie():
    ranking = ur.compare_models({"a": VOTES["a"], "twin": VOTES["a"]}, labels=labelled(50))
    assert ranking.chance_best == {"a": 0.5, "twin": 0.5}
    assert (ranking.difference("a", "twin").low, ranking.difference("a", "twin").high) == (0, 0)


@pytest.mark.parametrize(
    ("models", "message"), [([Y], "2 to"), ({"a": Y, "b": Y[1:]}, "model 'b'"), (Y, "mapping")]
)
def test_mistakes_are_named(models, message):
    with pytest.raises(ur.InputError, match=message):
        ur.compare_models(models)


@pytest.mark.parametrize("rate", [ur.compare_models, ur.rate_voters])
def test_labels_of_the_rows_that_one_model_flagged_are_no_random_sample(rate):
    rows = np.flatnonzero(VOTES["a"])[:200]
    ranking = rate(VOTES, labels=(rows, Y[rows]))
    assert (ranking.verdict, ranking.findings[0].code) == ("unreliable", "labels_unlike_rows")
    assert rate(VOTES, labels=labelled(200)).verdict == "reliable"


@pytest.mark.parametrize(("n_copies", "as_votes"), [(2, False), (5, True), (10, False)])
def test_near_copies_do_not_outvote_the_labels(n_copies, as_votes):
    picked = counted = 0
    for rng in np.random.default_rng(3).spawn(25):
        odds = 4 * rng.normal(size=2000)
        y = (odds + rng.logistic(size=2000) > 0).astype(int)
        old = odds + 2.5 * rng.normal(size=2000)
        models = np.array([*(old + 0.2 * rng.normal(size=(n_copies, 2000))), odds])
        given = (models > 0).astype(int) if as_votes else expit(models)
        picked += ur.compare_models(list(given), labels=(np.arange(50), y[:50])).best == n_copies
        counted += ((models > 0) == y)[:, :50].sum(1).argmax() == n_copies
    assert picked >= counted - 1 >= 15


def test_a_copy_of_one_model_leaves_the_others_accuracies_alone():
    votes = {name: VOTES[name] for name in ("a", "best")}
    copies = {f"copy {i}": VOTES["a"] for i in range(6)}
    alone = ur.compare_models(votes, labels=labelled(30)).accuracy
    crowded = ur.compare_models(votes | copies, labels=labelled(30)).accuracy
    assert all(crowded[name].value == pytest.approx(alone[name].value, abs=0.01) for name in votes)
