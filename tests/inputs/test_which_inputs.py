"""--features auto decides from the values, so no column here has a telling name."""

import numpy as np
import pandas as pd
import pytest
from saved import INPUTS, MAKE, make_reference, scored
from scipy.special import entr, logit, softmax

import unrisk_fast as ur

VALID = scored(0)
SHIFTS = np.random.default_rng(0).normal(size=1000)
OUTPUTS = {
    "logit": lambda t: logit(t.score),
    "other class": lambda t: 1 - t.score,
    "points": lambda t: np.round(300 + 550 * t.score),
    "decision": lambda t: np.where(t.score >= 0.5, "yes", "no"),
    "confidence": lambda t: np.maximum(t.score, 1 - t.score),
    "entropy": lambda t: (entr(t.score) + entr(1 - t.score)).round(3),
    "band": lambda t: pd.cut(t.score, [-1, 0.2, 0.7, 1], labels=["low", "mid", "high"]),
    "with gaps": lambda t: t.score.where(t.index % 3 > 0) ** 2,
}
OF_LABELS = {
    "copy": lambda t: np.where(t.y, "bad", "good"),
    "right": lambda t: (t.score >= 0.5) == t.y,
    "loss": lambda t: -np.log(np.where(t.y, t.score, 1 - t.score) + 1e-9),
}
CONSTANTS = {"word": lambda t: "checked", "number": lambda t: 3, "empty": lambda t: None}


def taken():
    return list(ur.Reference.load("m.ref").features)


@pytest.mark.parametrize(
    ("reason", "columns"),
    [
        ("an output of the model", OUTPUTS),
        ("known from the label", OF_LABELS),
        ("constant", CONSTANTS),
    ],
)
def test_what_is_no_input_is_left_out_and_named(unrisk, reason, columns):
    said = make_reference(
        unrisk, VALID.assign(**{f"c{j}": f for j, f in enumerate(columns.values())})
    )
    assert taken() == INPUTS and "features: 'age', 'spend', 'member', 'plan'; left out: " in said
    for j in range(len(columns)):
        assert f"'c{j}' ({reason})" in said
    scored(1).drop(columns="y").to_csv("logs.csv", index=False)
    assert unrisk("estimate logs.csv --reference m.ref --json")["shift"]["kind"] == "none"


def test_outputs_of_several_classes(unrisk):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 4))
    logits = x @ rng.normal(size=(4, 3))
    chances = softmax(logits, 1)
    table = pd.DataFrame(np.c_[x, chances.round(4), logits + SHIFTS[:, None]])
    table.columns = ["a", "b", "c", "d", *(f"{p}_{c}" for p in ("score", "z") for c in "uvw")]
    names = np.array([*"uvw"])
    table["y"] = names[(logits + rng.gumbel(size=(1000, 3))).argmax(1)]
    table = table.assign(e=names[chances.argmax(1)], f=chances.max(1), g=entr(chances).sum(1))
    table.assign(h=list(logits + 1)).to_parquet("valid.parquet")
    unrisk(f"reference valid.parquet {MAKE}")
    assert taken() == [*"abcd"]


def test_inputs_that_look_like_outputs_are_kept(unrisk):
    odds = logit(VALID.score.clip(1e-4, 1 - 1e-4))
    more = {
        "prediction": odds + 0.1 * SHIFTS,  # It nearly makes the score alone.
        "rare": VALID.index == 999,
        "telling": VALID.y + 0.1 * SHIFTS,
    }
    make_reference(unrisk, VALID.assign(**more))
    assert taken() == [*INPUTS, *more]


def test_a_column_is_constant_only_if_it_is_so_in_every_file(unrisk):
    VALID[:500].assign(shop="north").to_csv("a.csv", index=False)
    VALID[500:].assign(shop="south").to_csv("b.csv", index=False)
    unrisk(f"reference a.csv b.csv {MAKE}")
    assert taken() == [*INPUTS, "shop"]


def test_listed_features_are_all_kept(unrisk):
    VALID.assign(same=1, other=1 - VALID.score).to_csv("valid.csv", index=False)
    unrisk("reference valid.csv --model score --features age,same,other --label y -o m.ref")
    assert taken() == ["age", "same", "other"]


def test_with_no_input_left_it_says_why(unrisk):
    said = make_reference(unrisk, VALID[["score", "y"]].assign(x=VALID.score**2), code=2)
    assert "no column could be an input" in said and "'x' (an output of the model)" in said
