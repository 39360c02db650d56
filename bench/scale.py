"""A billion rows, a thousand classes, and one row at a time, with or without features. Peak
memory is the process's, so each case runs in a process of its own."""

import json
import multiprocessing
import resource
import subprocess
import sys
import time
import timeit
import warnings

import numpy as np
from problems import arguments, header, normal_views, rare_views, show, true_figures
from scipy.special import softmax

import unrisk_fast as ur


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def billion():
    """Every row is fresh; making them and their truth takes far longer than the sketches do."""
    rng = np.random.default_rng(0)
    sketch = ur.RiskSketch(10)
    rare = ur.RiskSketch(2, kind="logits")
    spent = np.zeros(2)
    sums = np.zeros(2)
    caught = np.zeros(2)
    errors = "risk error", "half-width", "accuracy error", "rare recall error", "half-width"
    header("rows", *errors, "M rows a CPU second", "with the rare class", "peak memory")
    for goal in 10 ** np.arange(6, 10):
        while n := min(goal - sketch.n_rows, 500_000):
            views, y = normal_views(10, n, rng, dtype=np.float32)
            columns, fraud = rare_views(1e-3, n, rng)
            sums += n * np.array(true_figures(views, y))
            caught += np.sum(sum(columns)[fraud] > 0), fraud.sum()
            for i, (each, rows) in enumerate([(sketch, views), (rare, columns)]):
                start = time.thread_time()
                each.update(rows, threads=1)
                spent[i] += time.thread_time() - start
        r = sketch.estimate()
        risk, accuracy = sums / goal
        recall = rare.estimate().metrics().recall[1]
        errors = r.risk.value - risk, r.risk.high - r.risk.value, r.accuracy.value - accuracy
        errors += recall.value - caught[0] / caught[1], recall.high - recall.value
        rates = (f"{goal / seconds / 1e6:.1f}" for seconds in spent)
        show(f"{goal:.0e}", *(f"{abs(x):.5f}" for x in errors), *rates, f"{peak():,.0f} MB")


def many(k, n, signal, confusion, sample):
    views, y = normal_views(k, n, np.random.default_rng(0), signal=signal, dtype=np.float32)
    for view in views:
        view[np.arange(n), y ^ 1] += confusion
    start = time.process_time()
    before = peak()
    with warnings.catch_warnings(action="ignore"):
        report = ur.estimate_risk(views, threads=1, sample_size=sample)
    cost = f"{time.process_time() - start:.0f}", f"{peak() - before:,.0f} MB"
    accuracies = float(np.mean(sum(views).argmax(1) == y)), report.accuracy.value
    sizes = f"{n:,}", f"{sample:,}"
    show(k, *sizes, "in pairs" if confusion else "none", *accuracies, *cost, report.verdict)


def classes():
    results = "true", "estimate", "CPU seconds", "more memory", "verdict"
    header("classes", "rows", "sample", "confusions", *results)
    for case in (
        (100, 200_000, 2.25, 0, 50_000),
        (100, 200_000, 2.25, 0, 200_000),
        (100, 200_000, 2.4, 1.2, 50_000),
        (1000, 100_000, 2.8, 1.5, 50_000),
    ):
        apart(many, *case)


def service():
    views = normal_views(10, 100_000, np.random.default_rng(0))[0]
    header("one-row update", "microseconds", "times a NumPy copy of the row")
    for kind, rows in ("logits", views), ("probabilities", [softmax(v, axis=1) for v in views]):
        sketch = ur.RiskSketch(10)
        row = [view[:1] for view in rows]
        sketch.update(rows)
        calls = lambda s=sketch, r=row: s.update(r), lambda r=row: np.array(r)
        ours, copy = (min(timeit.repeat(call, number=20_000, repeat=5)) * 50 for call in calls)
        show(kind, f"{ours:.1f}", f"{ours / copy:.0f}")
    header("a new process", "seconds")
    for code in (
        "pass",
        "import numpy",
        "import unrisk_fast",
        "from unrisk_fast import RiskSketch",
    ):
        show(
            code,
            min(timeit.repeat(lambda c=code: subprocess.run([sys.executable, "-c", c]), number=1)),
        )


def features():
    """A service's updates. Each run is long enough for the sketch to empty its buffer often. The
    peer is what any logger would do with the row."""
    rng = np.random.default_rng(0)
    header("one row of 50 features", "model", "sketch", "CPU microseconds", "times `json.dumps`")
    for form, rows in requests(rng).items():
        plain = [row.tolist() if isinstance(row, np.ndarray) else row for row in rows]
        peer = microseconds(json.dumps, plain)
        for kind, n_classes in ("probabilities", 2), ("values", None):
            for sketch in (
                ur.RiskSketch(n_classes, kind=kind),
                ur.SlidingSketch(n_classes, 3600, kind=kind),
            ):
                updates = [{"model": [rng.random()], "features": row} for row in rows]
                ours = microseconds(lambda update, s=sketch: s.update(**update), updates)
                show(form, kind, type(sketch).__name__, f"{ours:.1f}", f"{ours / peer:.2f}")


def requests(rng):
    """Returns 20,000 rows in each form. A mixed row has 35 numbers, 5 counts, 10 texts of which
    there are 100 each, and a gap in one cell of 50."""
    numbers = rng.normal(size=(20_000, 50))
    mixed = numbers.astype(object)
    mixed[:, 35:40] = rng.poisson(3, (len(mixed), 5)).tolist()
    mixed[:, 40:] = np.char.add("shop ", rng.integers(100, size=(len(mixed), 10)).astype(str))
    mixed[rng.random(mixed.shape) < 0.02] = None
    names = [f"x{j}" for j in range(50)]
    return {
        "NumPy": list(numbers[:, None]),
        "a list of numbers": numbers[:, None].tolist(),
        "a mixed dictionary": [{name: [x] for name, x in zip(names, row)} for row in mixed],
    }


def microseconds(call, arguments):
    """Returns the mean CPU time of a call in the best of three runs. The first three runs, which
    fill a sketch's sample, do not count."""
    runs = []
    for _ in range(6):
        start = time.process_time()
        for argument in arguments:
            call(argument)
        runs.append(time.process_time() - start)
    return 1e6 * min(runs[3:]) / len(arguments)


def apart(function, *args):
    process = multiprocessing.get_context("spawn").Process(target=function, args=args)
    process.start()
    process.join()


if __name__ == "__main__":
    parts = {part.__name__: part for part in (service, features, classes, billion)}
    for name in arguments(__doc__, data=False, parts=list(parts)).only:
        apart(parts[name])
