"""Missing is not a class."""

import numpy as np
import pandas as pd
import pytest
from logged import CLASSES, FRAMES, VIEWS, Y, accuracy, refused

import unrisk_fast as ur

RNG = np.random.default_rng(0)
TRUTH = RNG.integers(2, size=3000)
CAST = np.array([TRUTH ^ (RNG.random(3000) > p) for p in (0.9, 0.85, 0.8, 0.8, 0.75)])
GAPS = RNG.random(CAST.shape) < 0.3
PLAIN = list(np.where(GAPS, np.nan, CAST))


def ratings(votes, **options):
    return [x.value for x in ur.rate_voters(votes, **options).accuracy.values()]


FORMS = {
    "masks": list(np.ma.array(CAST, mask=GAPS)),
    "NA": [pd.array(x, "Int64") for x in PLAIN],
    "one-hot": [np.eye(3)[x][:, :2] for x in np.where(GAPS, 2, CAST)],
    "-1": list(np.where(GAPS, -1, CAST)),
    "words": list(np.where(GAPS, "N/A", CAST.astype(str))),
}


@pytest.mark.parametrize("name", FORMS)
def test_an_abstention_in_any_form(name):
    classes = [0, 1] if name in ("-1", "words") else None
    assert ratings(FORMS[name], classes=classes) == pytest.approx(ratings(PLAIN))
    right = pytest.approx(accuracy(PLAIN, allow_missing=True))
    assert accuracy(FORMS[name], classes=classes, allow_missing=True) == right
    with refused(r"row \d"):
        accuracy(FORMS[name], classes=classes)
    for run in (ratings, accuracy, ur.compare_models) if classes else ():
        with refused("a class or an abstention"):
            run(FORMS[name])


def test_minus_one_is_a_class_of_two_or_where_it_is_listed(unrisk):
    assert ratings(list(2 * CAST - 1)) == pytest.approx(ratings(list(CAST)))
    few = [votes[:200] for votes in FORMS["-1"]]  # EM is slow on a class that no row truly has.
    assert ur.rate_voters(few, classes=[-1, 0, 1]).classes == (-1, 0, 1)
    pd.DataFrame(dict(zip("abcde", FORMS["-1"]))).to_csv("t.csv")
    line = "estimate t.csv --views a,b,c,d,e --allow-missing --json"
    assert "--classes" in unrisk(line, 2)
    of_file = unrisk(f"{line} --classes 0,1")["accuracy"]["value"]
    assert of_file == pytest.approx(accuracy(PLAIN, allow_missing=True))


def test_a_missing_vote_is_not_blamed_on_its_neighbour(unrisk):
    logs = pd.DataFrame(dict(zip("abcde", CAST)), dtype="Int64")
    logs.iloc[60] = [2, None, 0, 0, 0]
    logs.to_parquet("t")
    assert "row 61, column 'b': the label is missing" in unrisk("estimate t --views a,b,c,d,e", 2)


def test_labels_with_a_mask_or_in_a_partly_filled_column():
    known = np.arange(900) % 5 == 0
    right = accuracy(VIEWS, labels=(known, Y[known]))
    assert accuracy(VIEWS, labels=(np.arange(900), np.ma.array(Y * known, mask=~known))) == right
    assert accuracy(VIEWS, labels=(known, pd.Series(Y, dtype="Int64").where(known))) == right
    with refused("y, row 1: the label is missing"):
        ur.Reference(VIEWS, np.ma.array(Y, mask=~known))


def test_nullable_scores():
    frames = [x.astype("Float64") for x in FRAMES]
    frames[0].iloc[:50] = pd.NA
    views = [np.where(np.arange(900)[:, None] < 50, np.nan, VIEWS[0]), *VIEWS[1:]]
    assert accuracy(frames, allow_missing=True) == accuracy(views, allow_missing=True)


@pytest.mark.parametrize("names", [["task", "worker", "label"], ["a", "b", "c"]])
def test_a_long_table_is_refused(names):
    columns = np.tile(np.arange(3000), 5), np.repeat(np.arange(5), 3000), CAST.ravel()
    for run in ur.rate_voters, ur.compare_models:
        with refused("one column a voter"):
            run(pd.DataFrame(dict(zip(names, columns))))


def test_a_duplicated_voter_is_the_one_named():
    finding = ur.rate_voters([*PLAIN, PLAIN[0]]).findings[0]
    assert (finding.code, finding.views) == ("duplicated_voter", (0, 5))


@pytest.mark.parametrize("odd", ["Ant", "ant ", " ", "None"])
def test_a_vote_that_may_be_no_class_of_its_own_needs_the_classes(odd):
    votes = [np.array(CLASSES, object)[x.argmax(1)] for x in VIEWS]
    right = [x.copy() for x in votes]
    votes[0][:20] = odd
    right[0][:20] = "ant" if "nt" in odd else None
    with refused("classes="):
        ur.rate_voters(votes)
    rated, wanted = (ur.rate_voters(x, classes=CLASSES).accuracy for x in (votes, right))
    assert rated == wanted
