"""Each explanation, against hidden labels."""

import numpy as np
import pytest
from deployed import codes, customers, encoded, estimate, reference, scorer, true_accuracy
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, log_loss, roc_auc_score
from synthetic import holds

import unrisk_fast as ur

N = 5000
CHANCE = np.random.default_rng(7).random(N)
ORDER = np.random.default_rng(8).permutation(N)


def shuffled(column):
    return column.to_numpy()[ORDER]


FAULTS = {
    "a tenth": (lambda t: {"age": t.age / 10}, "age is about a tenth of its usual size"),
    "cents": (lambda t: {"spend": 100 * t.spend}, "spend is about 100 times its usual size"),
    "offset": (lambda t: {"age": t.age - 20}, "age is about 20 lower than usual"),
    "join": (lambda t: {"age": shuffled(t.age)}, "as after a bad join"),
    "part of a join": (lambda t: {"age": t.age.where(CHANCE < 0.6, shuffled(t.age))}, "bad join"),
    "gaps": (lambda t: {"age": t.age.where(CHANCE < 0.5)}, "age is missing in 49%"),
    "default": (lambda t: {"spend": 0.0}, "spend is 0 in 100% of rows"),
    "noise": (lambda t: {"age": t.age + 80 * (CHANCE - 0.5)}, "age runs mostly from"),
    "swap": (lambda t: {"age": t.spend, "spend": t.age}, "values of age are now in spend"),
    "capitals": (lambda t: {"plan": t.plan.str.upper()}, "such as 'BASIC'"),
    "recoded": (
        lambda t: {"plan": t.plan.replace({"plus": "pro", "pro": "plus"})},
        "plan is 'pro'",
    ),
    "text": (lambda t: {"age": t.age.astype(str) + " y"}, "age usually holds numbers"),
    "two": (
        lambda t: {"age": t.age / 12, "spend": t.spend.where(CHANCE < 0.3)},
        "spend is missing",
    ),
}


@pytest.mark.parametrize(("fault", "k"), [*((x, 2) for x in FAULTS), ("join", 4), ("cents", 4)])
def test_a_fault_is_named_measured_and_repaired(fault, k):
    table, y = customers(N, 1, k)
    change, said = FAULTS[fault]
    broken = table.assign(**change(table))
    report = estimate(broken, k)
    true = true_accuracy(broken, y, k)
    assert (report.shift.kind, set(report.shift.columns)) == ("broken columns", set(change(table)))
    assert said in report.shift.summary and "The other columns are as they were" in str(
        report.shift
    )
    assert abs(report.accuracy.value - true) < 0.025 and holds(report.accuracy, true, 0.06)
    assert holds(report.risk, log_loss(y, scorer(k)(broken)))
    assert report.verdict == "approximate" and report.shift.summary in " ".join(
        repr(report).split()
    )

    later, truth = customers(N, 2, k)
    later = later.assign(**change(later))
    repaired = report.predict_proba(model=scorer(k)(later), features=later)
    gain = np.mean(repaired.argmax(1) == truth) - true_accuracy(later, truth, k)
    assert gain > 0.005 and abs(gain - report.shift.gain) < 0.03


@pytest.mark.parametrize("fault", ["a tenth", "swap", "capitals", "recoded"])
def test_what_loses_no_information_is_undone(fault):
    table, y = customers(N, 1)
    broken = table.assign(**FAULTS[fault][0](table))
    repaired = estimate(broken).predict_proba(model=scorer()(broken), features=broken)
    assert np.mean(repaired.argmax(1) == y) > true_accuracy(table, y) - 0.012


def test_calm_rows_raise_no_alarm_and_are_covered():
    covered = []
    for seed in range(30):
        table, y = customers(1500, 200 + seed)
        report = estimate(table)
        assert (report.shift.kind, report.shift.columns, report.verdict) == ("none", (), "reliable")
        covered.append(report.accuracy.low <= true_accuracy(table, y) <= report.accuracy.high)
    assert np.mean(covered) >= 0.9 and report.accuracy.high - report.accuracy.low < 0.05


@pytest.mark.parametrize("features", [True, False])
def test_a_class_mix_is_found_and_allowed_for(features):
    table, y = customers(12_000, 3)
    kept = (y == 1) | (np.random.default_rng(0).random(len(y)) < 0.15)
    table, y, p = table[kept], y[kept], scorer()(table[kept])
    given = {"model": p, "features": table if features else None}
    report = ur.estimate_risk(**given, reference=reference())
    assert report.shift.kind == "class mix" and ("scores_alone" in codes(report)) != features
    assert abs(report.class_prior[1] - y.mean()) < 0.02
    assert holds(report.accuracy, true_accuracy(table, y), 0.03)
    metrics = report.metrics()
    assert holds(metrics.f1[1], f1_score(y, p.argmax(1)), 0.03)
    assert holds(metrics.roc_auc, roc_auc_score(y, p[:, 1]), 0.03)
    assert np.mean(report.predict_proba(**given).argmax(1) == y) > true_accuracy(table, y) + 0.05


SLICES = {
    ("age",): lambda t: t.age > 48,
    ("plan",): lambda t: t.plan == "plus",
    ("age", "spend"): lambda t: (t.age > 42) & (t.spend < 105),
    (): lambda t: np.abs(scorer()(t)[:, 1] - 0.5) < 0.3,
}


@pytest.mark.parametrize("by", SLICES)
def test_a_slice_of_the_population_is_no_fault(by):
    table, y = customers(12_000, 4)
    table = table[kept := np.asarray(SLICES[by](table))]
    y = y[kept]
    report = estimate(table)
    assert (report.shift.kind, set(report.shift.columns)) == ("selection", set(by))
    assert holds(report.accuracy, true_accuracy(table, y), 0.04)


@pytest.mark.parametrize("beside", ["new_class_mix", "rest_selected", "rest_drifted"])
def test_a_fault_on_top_of_another_change(beside):
    table, y = customers(10_000, 5)
    chance = np.random.default_rng(1).random(len(y))
    kept = {"new_class_mix": (y == 0) | (chance < 0.3), "rest_selected": table.income > 20_000}
    table = table[rows := np.asarray(kept.get(beside, chance < 1))]
    y = y[rows]
    if beside == "rest_drifted":
        table = table.assign(
            income=1.12 * table.income, noise=table.noise + 0.25, tenure=table.tenure + 0.6
        )
    broken = table.assign(age=table.age / 10)
    report = estimate(broken)
    assert report.shift.columns == ("age",) and beside in codes(report)
    assert holds(report.accuracy, true_accuracy(broken, y), 0.1)


def test_a_change_that_the_model_ignores_is_said_not_to_matter():
    table, y = customers(N, 1)
    report = estimate(table.assign(noise=table.noise * 5 + 9))
    assert report.shift.columns == ("noise",) and "hardly matters" in report.shift.summary
    assert holds(report.accuracy, true_accuracy(table, y), 0.04) and report.shift.gain < 0.01


def test_a_column_that_nothing_checks_may_be_broken_or_truly_changed():
    table, y = customers(N, 1)
    moved = table.assign(luck=table.luck + 4)
    report = estimate(moved)
    as_broken = true_accuracy(moved, y)
    as_real = scorer()(moved).max(1).mean()
    assert as_real - as_broken > 0.08 and "broken_or_real" in codes(report)
    assert holds(report.accuracy, as_broken) and holds(report.accuracy, as_real)
    unchecked = next(x for x in estimate(table).findings if x.code == "unchecked_columns")
    assert unchecked.columns == ("luck",)


def test_on_many_rows_a_significant_trifle_is_no_shift():
    valid, labels = customers(50_000, 6)
    table, y = customers(200_000, 7)
    table = table.assign(spend=table.spend + 1, noise=1.02 * table.noise)
    known = ur.Reference(y=labels, model=scorer()(valid), features=valid)
    report = estimate(table, reference=known)
    assert report.shift.kind == "none" and report.rows_used["accuracy"] == 200_000
    assert abs(report.accuracy.value - true_accuracy(table, y)) < 0.005


def test_the_scores_of_other_rows_are_seen():
    table, _ = customers(N, 1)
    report = ur.estimate_risk(model=scorer()(table)[ORDER], features=table, reference=reference())
    assert report.shift.kind == "other" and "scores_detached" in codes(report)
    assert report.accuracy.low < 0.55


def test_a_rare_class_that_triples():
    def rows(n, seed, share):
        rng = np.random.default_rng(seed)
        y = rng.random(n) < share
        x = 1.6 * y[:, None] + rng.normal(size=(n, 4))
        return {"model": 1.6 * x.sum(1) - 5.12 + np.log(0.002), "features": x}, y

    valid, labels = rows(50_000, 0, 0.002)
    now, y = rows(400_000, 1, 0.006)
    report = ur.estimate_risk(**now, reference=ur.Reference(y=labels, kind="logits", **valid))
    assert report.shift.kind == "class mix" and abs(report.class_prior[1] / y.mean() - 1) < 0.25
    assert holds(report.metrics().precision[1], y[now["model"] > 0].mean(), 0.15)


def embeddings(n, seed, width, k=5):
    rng = np.random.default_rng(seed)
    fixed = np.random.default_rng(0)
    y = rng.integers(k, size=n)
    centres = fixed.normal(size=(k, 12))
    mixing = fixed.normal(size=(12, width))
    hidden = centres[y] + rng.normal(size=(n, 12))
    return (hidden @ mixing + rng.normal(size=(n, width))).astype("f4"), y, mixing


@pytest.mark.parametrize("width", [48, 4096])
def test_an_embedding_that_drifts(width):
    (train, labels, mixing), (valid, known, _), (x, y, _) = (
        embeddings(1500, s, width) for s in range(3)
    )
    layer = LogisticRegression(C=1 / width, tol=0.01).fit(train, labels)
    x = 0.7 * x + 1.3 * np.random.default_rng(5).normal(size=12) @ mixing
    given = {"model": layer.decision_function(x), "features": x}
    true = layer.score(x, y)
    report = ur.estimate_risk(
        **given, reference=(None, known, layer.decision_function(valid), valid)
    )
    assert report.shift.kind == "other" and "labels=" in " ".join(report.reasons)
    assert layer.predict_proba(x).max(1).mean() - true > 0.1 > 2 * abs(report.accuracy.value - true)
    assert np.mean(report.predict_proba(**given).argmax(1) == y) > true + 0.1


def test_more_classes_than_the_reference_shows():
    rng = np.random.default_rng(0)
    y = rng.integers(300, size=4000)
    centres = rng.normal(size=(300, 20))
    x = centres[y] + 0.9 * rng.normal(size=(4000, 20))
    scores = x @ centres.T - (centres**2).sum(1) / 2
    known = ur.Reference(y=y[:1000], model=scores[:1000], features=x[:1000])
    report = ur.estimate_risk(model=scores[1000:], features=x[1000:], reference=known)
    assert report.shift.kind == "none" and "unseen_classes" in codes(report)
    assert holds(report.accuracy, np.mean(scores[1000:].argmax(1) == y[1000:]), 0.05)


def test_weights_undo_an_uneven_log():
    table, y = customers(20_000, 8)
    chance = np.where(table.age > 50, 1, 0.2)
    kept = np.random.default_rng(0).random(len(y)) < chance
    assert estimate(table[kept]).shift.kind == "selection"
    report = estimate(table[kept], weights=1 / chance[kept])
    assert report.shift.kind == "none" and holds(report.accuracy, true_accuracy(table, y), 0.03)


def test_labels_correct_one_model_with_or_without_a_reference():
    table, y = customers(N, 1)
    y = np.where(table.plan == "pro", 1 - y, y)  # a new rule, which no input shows
    labels = (ORDER[:600], y[ORDER[:600]])
    true = true_accuracy(table, y)
    assert not holds(estimate(table).accuracy, true)
    for report in (
        estimate(table, labels=labels),
        ur.estimate_risk(model=scorer()(table), labels=labels),
    ):
        assert holds(report.accuracy, true, 0.05)


def test_a_model_that_only_votes():
    valid, labels = customers(N, 101)
    table, y = customers(N, 1)
    broken = table.assign(age=table.age / 10)
    names = np.array(["stays", "leaves"])
    known = ur.Reference(y=names[labels], model=names[scorer()(valid).argmax(1)], features=valid)
    report = ur.estimate_risk(
        model=names[scorer()(broken).argmax(1)], features=broken, reference=known
    )
    assert report.shift.columns == ("age",) and holds(
        report.accuracy, true_accuracy(broken, y), 0.06
    )


@pytest.mark.parametrize(("bias", "move"), [(-5, 0.25), (-5, 0.5), (-3, 0.5), (-3, 1.2), (-1, 0.4)])
def test_a_moved_column_does_not_pass_for_a_flood_of_a_rare_class(bias, move):
    rng = np.random.default_rng(0)
    valid, now = rng.normal(size=(2, 4000, 5))
    now[:, 0] += move
    labels, y = (bias + x[:, 0] + rng.logistic(size=4000) > 0 for x in (valid, now))
    known = ur.Reference(y=labels, model=bias + valid[:, 0], features=valid, kind="logits")
    report = ur.estimate_risk(model=bias + now[:, 0], features=now, reference=known)
    true = np.mean((bias + now[:, 0] > 0) == y)
    assert holds(report.accuracy, true) and report.verdict != "reliable"
    assert bias > -3 or move > 1 or abs(report.accuracy.value - true) < 0.06


def test_a_fault_far_outside_the_reference_has_its_true_effect():
    valid, labels = customers(N, 101, 4)
    table, _ = customers(N, 1, 4)
    model = LogisticRegression(max_iter=500).fit((x := encoded(valid)[:, [0, 2, 4, 5]]), labels)
    clean = encoded(table)[:, [0, 2, 4, 5]]
    now = clean * [1, 1, 100, 1]
    known = (None, labels, model.predict_proba(x), x)
    report = ur.estimate_risk(model=model.predict_proba(now), features=now, reference=known)
    changed = np.mean(model.predict(now) != model.predict(clean))
    assert report.shift.evidence[0].details["effect"] == pytest.approx(changed, abs=0.04)


def test_trifles_of_logging_are_no_shift():
    valid, labels = customers(N, 101)
    table, _ = customers(N, 1)
    valid, table = (
        x.assign(age=x.age.clip(upper=top), month=month)
        for x, top, month in [(valid, 64, 7), (table, 65, 2)]
    )
    known = ur.Reference(y=labels, model=scorer()(valid), features=valid)
    report = ur.estimate_risk(model=scorer()(table).round(2), features=table, reference=known)
    assert report.shift.kind == "none"


def test_one_small_category_is_a_slice_and_a_sentinel_is_named():
    valid, labels = customers(N, 101)
    table, y = customers(40_000, 1)
    valid, table = (
        x.assign(city="c" + (3 * np.log(x.income) + x.index % 9).round().astype(str))
        for x in (valid, table)
    )
    known = ur.Reference(y=labels, model=scorer()(valid), features=valid)
    rows = np.asarray(table.city == "c40.0")
    report = estimate(table[rows], reference=known)
    assert report.shift.kind == "selection" and "city is 'c40.0' in 100%" in report.shift.summary
    assert holds(report.accuracy, true_accuracy(table[rows], y[rows]))
    table = table[:N].assign(spend=table.spend[:N].where(CHANCE > 0.03, -999))
    assert "spend is -999 in 3% of rows" in estimate(table).shift.summary


def test_scores_of_other_rows_are_not_blamed_on_a_column_that_moved_a_little():
    table, y = customers(N, 1)
    table.loc[::50, "noise"] = np.nan
    scores = np.random.default_rng(0).permutation(scorer()(table))
    report = ur.estimate_risk(model=scores, features=table, reference=reference())
    assert codes(report)[0] == "scores_detached" and report.shift.columns == ()
    assert report.accuracy.value == pytest.approx(np.mean(scores.argmax(1) == y), abs=0.05)


@pytest.mark.parametrize("band", [(41, 44), (53, 57), (60, 120)])
def test_a_band_of_ages_is_a_selection_wherever_it_ends(band):
    table, y = customers(60_000, 1)
    report = estimate(table[rows := table.age.between(*band)])
    assert (report.shift.kind, report.shift.columns) == ("selection", ("age",))
    assert report.accuracy.value == pytest.approx(true_accuracy(table[rows], y[rows]), abs=0.04)
