"""One seeded problem for each way through the three-view estimator, through public names only, so
that any release can run them. tests/data/routes.json holds the latest release's reports."""

import dataclasses
import json

import numpy as np
from scipy.special import softmax
from synthetic import problem, rows_of, skewed

import unrisk_fast as ur


def _sketched(views, **options):
    sketch = ur.RiskSketch(views[0].shape[1], **options)
    sketch.update(views)
    return sketch.estimate()


def _labelled(views, y, count, **options):
    return ur.estimate_risk(views, labels=(np.arange(count), y[:count]), **options)


def _witnessed(judged):
    *witnesses, fourth = problem(3, 6000, n_views=4)[0]
    return ur.estimate_risk(witnesses, model=judged(witnesses, fourth))


def _shifted(k, offset=0.0, prior=None, rho=0.4):
    views = problem(k, 4000, rho=rho, prior=prior)[0]
    views[1][:, 0] += offset
    return ur.estimate_risk(views, reference=problem(k, 3000, seed=9, rho=rho))


def _one_class():
    views, y = problem(4)
    return ur.estimate_risk(rows_of(views, y == 2))


def _swapped():
    views, y = problem(4)
    return _labelled([view[:, [0, 3, 2, 1]] for view in views], y, 30, random_labels=False)


def _ordinal():
    rng = np.random.default_rng(1)
    level = 1.15 * (1 + rng.integers(3, size=6000)) + 0.35 * rng.normal(size=(3, 6000))
    return ur.estimate_risk([-2.5 * (x[:, None] - [1, 2, 3]) ** 2 for x in level])


def _additive():
    views = problem()[0]
    return ur.estimate_risk(views, loss="additive", offset=np.abs(sum(views)).sum(1))


def _votes(k, n_views):
    return ur.estimate_risk([view.argmax(1) for view in problem(k, n_views=n_views)[0]])


def _planned(**options):
    views, y = problem()
    plan = ur.plan_labels(150, views, **options)
    return plan.estimate(y[plan.rows])


def _compared(labels):
    views, y = problem(n_views=4)
    models = {"one": views[0], "two": views[1] + views[2], "all": sum(views)}
    if labels == "planned":
        plan = ur.plan_labels(80, models=models)
        return plan.estimate(y[plan.rows])
    return ur.compare_models(models, labels=(np.arange(80), y[:80]) if labels else None)


def _voters(labelled):
    views, y = problem(n_views=4)
    labels = (np.arange(100), y[:100]) if labelled else None
    return ur.rate_voters([view.argmax(1) for view in views], labels=labels).accuracy


def _windows(job):
    views, y = problem(3, 9000)
    views[0][6000:, 0] += 3
    if job == "backtest":
        return ur.backtest(views, y, rows=3000)
    return ur.monitor(views, rows=3000, alerts=["accuracy < 0.85"])


def figures_of(result):
    """A route's result in plain types, with a report's metrics."""
    if isinstance(result, dict):
        return {str(name): dataclasses.asdict(each) for name, each in result.items()}
    figures = result.to_dict()
    if isinstance(result, ur.Report) and len(result.classes) < 10:
        k = len(result.classes)
        costs = np.arange(k * k).reshape(k, k) * (1 - np.eye(k))
        figures["metrics"] = dataclasses.asdict(result.metrics(costs))
    return json.loads(json.dumps(figures))


ROUTES = {
    "two classes": lambda: ur.estimate_risk(problem(2)[0]),
    "ten classes": lambda: ur.estimate_risk(problem(10, 8000, signal=1.6)[0], level=0.9),
    "skewed": lambda: ur.estimate_risk(skewed(5, 8000)[0]),
    "ordinal": _ordinal,
    "five views": lambda: ur.estimate_risk(problem(n_views=5, signal=1)[0]),
    "probabilities": lambda: ur.estimate_risk([softmax(v, axis=1) for v in problem()[0]]),
    "squared loss": lambda: ur.estimate_risk([0.2 * v for v in problem()[0]], loss="squared"),
    "additive loss": _additive,
    "three votes": lambda: _votes(2, 3),
    "four votes": lambda: _votes(3, 4),
    "power": lambda: ur.estimate_risk(problem(4, 10_000)[0], method="power"),
    "lbfgs": lambda: ur.estimate_risk(problem(4, 10_000)[0], method="lbfgs"),
    "sketch": lambda: _sketched(problem(3, 200_000)[0], sample_size=4000),
    "forty classes": lambda: ur.estimate_risk(problem(40, 8000, signal=2.3)[0]),
    "structured": lambda: ur.estimate_risk(problem(130, 7000, signal=2.6)[0]),
    "a model beside witnesses": lambda: _witnessed(lambda _, fourth: fourth),
    "a model made of the views": lambda: _witnessed(lambda views, _: 2 * views[0] + views[1]),
    "a model's votes": lambda: _witnessed(lambda _, fourth: fourth.argmax(1)),
    "one class": _one_class,
    "absent class": lambda: ur.estimate_risk(problem(4, prior=[0.4, 0, 0.3, 0.3])[0]),
    "repeated rows": lambda: ur.estimate_risk(rows_of(problem()[0], np.arange(6000) % 2000)),
    "dependent": lambda: ur.estimate_risk(problem(rho=0.3)[0]),
    "chosen labels": _swapped,
    "random labels": lambda: _labelled(*problem(), 200),
    "random labels, dependent": lambda: _labelled(*problem(rho=0.6), 1000),
    "reference, independent": lambda: _shifted(4, rho=0),
    "reference, class mix": lambda: _shifted(4, prior=[0.6, 0.2, 0.15, 0.05]),
    "reference, moved view": lambda: _shifted(4, offset=4),
    "plan": _planned,
    "plan for a recall": lambda: _planned(metric="recall", positive=2),
    "ranking without labels": lambda: _compared(None),
    "ranking with random labels": lambda: _compared("random"),
    "ranking with planned labels": lambda: _compared("planned"),
    "voters": lambda: _voters(labelled=False),
    "voters with labels": lambda: _voters(labelled=True),
    "monitor": lambda: _windows("monitor"),
    "backtest": lambda: _windows("backtest"),
}
