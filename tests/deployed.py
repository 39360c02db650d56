"""A table of related columns, a model of it, and a reference. The labels stay with the tests."""

from functools import cache

import numpy as np
import pytest

import unrisk_fast as ur

pd = pytest.importorskip("pandas")
ensemble = pytest.importorskip("sklearn.ensemble")

PLANS = ["basic", "plus", "pro", "corporate"]
NUMBERS = ["age", "income", "tenure", "visits", "spend", "luck", "noise"]


def customers(n, seed, k=2, bias=0.0):
    """No other column says anything of ``luck``, and the label nothing of ``noise``."""
    rng = np.random.default_rng(seed)
    life, wealth, *e = rng.normal(size=(10, n))
    table = pd.DataFrame(
        {
            "age": np.round(45 + 10 * life + 5 * e[0]),
            "income": np.exp(10 + 0.5 * wealth + 0.2 * life + 0.2 * e[1]),
            "tenure": np.round(10 + 3 * life + 1.5 * e[2], 1),
            "visits": rng.poisson(np.exp(1.5 + 0.5 * wealth)),
            "spend": 100 + 20 * wealth + 10 * e[3],
            "luck": e[4],
            "noise": e[5] + 0.8 * life,
            "plan": np.array(PLANS)[np.digitize(wealth + 0.5 * e[6], [-0.2, 0.7, 1.5])],
        }
    )
    worth = (table.age - 45) / 6 + (table.spend - 100) / 25 + e[4] - 2 * (table.plan == "plus")
    cuts = 2 * np.linspace(-1, 1, k + 1)[1:-1] - bias
    return table, np.digitize(worth + rng.logistic(size=n), cuts)


def encoded(table):
    plan = table["plan"].map({name: i for i, name in enumerate(PLANS)}).astype(float)
    return np.c_[table[NUMBERS].apply(pd.to_numeric, errors="coerce").astype(float), plan]


@cache
def scorer(k=2, bias=0.0):
    table, y = customers(6000, 100, k, bias)
    model = ensemble.HistGradientBoostingClassifier(max_iter=40, max_depth=4, random_state=0)
    model.fit(encoded(table), y)
    return lambda rows: model.predict_proba(encoded(rows))


@cache
def reference(k=2):
    table, y = customers(5000, 101, k)
    return ur.Reference(y=y, model=scorer(k)(table), features=table)


def estimate(table, k=2, **options):
    options = {"reference": reference(k)} | options
    return ur.estimate_risk(model=scorer(k)(table), features=table, **options)


def true_accuracy(table, y, k=2):
    return np.mean(scorer(k)(table).argmax(1) == y)


def codes(report):
    return [finding.code for finding in report.findings]
