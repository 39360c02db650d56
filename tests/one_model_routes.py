"""One seeded problem for each way through the one-model estimator, through public names only.

The model is a fixed formula, so that the pinned results do not depend on another library's fit.
"""

import numpy as np
from scipy.special import softmax

import unrisk_fast as ur

PLANS = np.array(["basic", "plus", "pro"], object)


def _rows(n, seed, k=2, prior=None):
    rng = np.random.default_rng(seed)
    y = rng.choice(k, n, p=prior)
    means = np.random.default_rng(7).normal(size=(k, 6))
    x = 0.7 * means[y] + rng.normal(size=(n, 6)) + rng.normal(size=(n, 1))
    table = dict(zip("abcdef", x.T))
    table["plan"] = PLANS[np.digitize(x[:, 0] + rng.normal(size=n), [-1, 1])]
    return table, y


def _given(table, k=2, features=True):
    means = np.random.default_rng(7).normal(size=(k, 6))
    slopes = np.linalg.solve(np.eye(6) + 1, 0.7 * means.T)
    x = np.nan_to_num(np.column_stack([table[name] for name in "abcdef"]))
    logits = x @ slopes - 0.35 * (means.T * slopes).sum(0)
    logits[:, 0] += 0.3 * (table["plan"] == "plus")
    return {"model": softmax(logits, axis=1), "features": table if features else None}


def _reference(k=2, features=True):
    table, y = _rows(4000, 1, k)
    return ur.Reference(y=y, **_given(table, k, features))


def _estimate(change=None, k=2, prior=None, features=True, n_labels=0, **options):
    table, y = _rows(3000, 2, k, prior)
    table |= change(table) if change else {}
    labels = (np.arange(n_labels), y[:n_labels]) if n_labels else None
    known = _reference(k, features)
    return ur.estimate_risk(**_given(table, k, features), reference=known, labels=labels, **options)


def _selected():
    table, _ = _rows(6000, 2)
    table = {name: column[table["b"] > 0] for name, column in table.items()}
    return ur.estimate_risk(**_given(table), reference=_reference())


def _other_scores():
    table, _ = _rows(3000, 2)
    scores = _given(table)["model"][::-1]
    return ur.estimate_risk(model=scores, features=table, reference=_reference())


def _planned(**options):
    table, y = _rows(3000, 2)
    plan = ur.plan_labels(150, **_given(table), reference=_reference(), **options)
    return plan.estimate(y[plan.rows])


def _labels_alone():
    table, y = _rows(3000, 2)
    return ur.estimate_risk(model=_given(table)["model"], labels=(np.arange(200), y[:200]))


def _monitored():
    table, y = _rows(6000, 2)
    table["c"][4000:] *= 10
    labels = np.arange(0, 2000, 5), y[:2000:5]
    return ur.monitor(
        **_given(table), reference=_reference(), rows=2000, alerts=["f1 < 0.6"], labels=labels
    )


def _drifted(table):
    return {name: 1.3 * table[name] + 0.2 * j for j, name in enumerate("abcdef")}


ROUTES = {
    "one model, calm": _estimate,
    "one model, threshold": lambda: _estimate(threshold=0.3),
    "one model, weights": lambda: _estimate(weights=np.resize([1.0, 3.0], 3000)),
    "one model, class mix": lambda: _estimate(k=3, prior=[0.7, 0.2, 0.1]),
    "one model, selection": _selected,
    "one model, other unit": lambda: _estimate(lambda x: {"c": 10 * x["c"]}),
    "one model, bad join": lambda: _estimate(lambda x: {"c": x["c"][::-1]}, k=3),
    "one model, gaps": lambda: _estimate(lambda x: {"c": np.where(x["a"] > 0, np.nan, x["c"])}),
    "one model, swap": lambda: _estimate(lambda x: {"c": x["e"], "e": x["c"]}),
    "one model, new text": lambda: _estimate(lambda x: {"plan": x["plan"] + "!"}),
    "one model, drift": lambda: _estimate(_drifted, k=3),
    "one model, other scores": _other_scores,
    "one model, scores alone": lambda: _estimate(_drifted, features=False),
    "one model, random labels": lambda: _estimate(lambda x: {"c": 10 * x["c"]}, n_labels=200),
    "one model, labels alone": _labels_alone,
    "one model, plan": _planned,
    "one model, plan for an F1": lambda: _planned(metric="f1", threshold=0.7),
    "one model, monitor": _monitored,
}
