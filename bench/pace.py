"""One model's whole report on simulated rows, beside NannyML, with both references fitted."""

import cProfile
import pstats
import time
import timeit
from functools import partial

import numpy as np
import pandas as pd
from peers import NANNYML
from problems import arguments, header, show
from scipy.special import expit

import unrisk_fast as ur

COLUMNS = 50
REFERENCE_ROWS = 20_000
TURNS = range(15)
CPU = time.process_time


class Deployment:
    """A linear model of related columns. In a fault, its main column is joined to other rows."""

    def __init__(self, n_columns=COLUMNS, is_regression=False):
        rng = np.random.default_rng(0)
        self.slopes = np.r_[2, 2 / np.sqrt(n_columns) * rng.normal(size=n_columns - 1)]
        self.is_regression = is_regression
        self.known, self.y = self.rows(REFERENCE_ROWS)
        start = time.process_time()
        self.reference = ur.Reference(y=self.y, **self.known)
        self.in_a_fault = self.report(self.rows(10_000, is_broken=True)[0])
        self.seconds_to_fit = time.process_time() - start

    def rows(self, n_rows, is_broken=False):
        rng = np.random.default_rng([n_rows, is_broken])
        x = rng.standard_normal((n_rows, len(self.slopes)), np.float32)
        x += rng.standard_normal((n_rows, 1), np.float32)
        values = x @ self.slopes + rng.logistic(size=n_rows)
        if is_broken:
            x[:, 0] = rng.permutation(x[:, 0])
        if self.is_regression:
            return {"model": x @ self.slopes, "features": x}, values
        return {"model": expit(x @ self.slopes), "features": x}, (values > 0).astype(int)

    def report(self, given, threads=1, every_metric=False):
        report = ur.estimate_risk(**given, reference=self.reference, threads=threads)
        report.to_dict()
        if every_metric:
            report.metrics()
        return report


def least(work, *given, clock=CPU, number=1):
    return min(timeit.repeat(lambda: work(*given), timer=clock, number=number, repeat=5)) / number


def in_turns(first, second, clock):
    """Returns the median of the first's time over the second's. They take turns, because a shared
    machine's speed changes from second to second."""
    seconds = [[timeit.timeit(x, timer=clock, number=1) for x in (first, second)] for _ in TURNS]
    return np.median([a / b for a, b in seconds])


def thread_gain(work):
    return in_turns(lambda: work(threads=1), lambda: work(threads=2), time.perf_counter)


def compiled_share(work, *given):
    """Returns the share of the time that is spent in our own kernels."""
    profile = cProfile.Profile()
    profile.runcall(work, *given)
    entries = pstats.Stats(profile).stats.items()
    in_kernels = sum(entry[2] for (_, _, name), entry in entries if "kernels._native" in name)
    return in_kernels / least(work, *given, clock=time.perf_counter)


def as_frame(given, **more):
    table = pd.DataFrame(given["features"]).add_prefix("x")
    return table.assign(score=given["model"], guess=(given["model"] > 0.5).astype(int), **more)


def nannyml_for(deployment):
    """Returns its CBPE and its univariate drift check, fitted, as one function of a frame."""
    import nannyml

    nannyml.disable_usage_logging()  # Otherwise it reports each call to its makers.
    known = as_frame(deployment.known, y=deployment.y)
    columns = {"y_pred": "guess", "y_pred_proba": "score", "y_true": "y"}
    cbpe = nannyml.CBPE(
        ["accuracy"], problem_type="classification_binary", chunk_number=1, **columns
    ).fit(known)
    drift = nannyml.UnivariateDriftCalculator(list(known)[:COLUMNS], chunk_number=1).fit(known)
    return lambda frame: (cbpe.estimate(frame), drift.calculate(frame))


def peer():
    classifier = Deployment()
    regression = Deployment(is_regression=True)
    theirs = nannyml_for(classifier) if NANNYML else None
    ratios = "NannyML / ours", "one thread / two", "in our kernels"
    header("rows", "found", "CPU ms", *ratios, "regression / classifier", "with every metric")
    for n_rows in 10_000, 1_000_000:
        for is_broken in False, True:
            given = classifier.rows(n_rows, is_broken)[0]
            ours = partial(classifier.report, given)
            of_values = partial(regression.report, regression.rows(n_rows, is_broken)[0])
            cells = [f"{1000 * least(ours):.0f}", ""]
            if theirs:
                cells[1] = f"{in_turns(partial(theirs, as_frame(given)), ours, CPU):.1f}"
            cells += [f"{thread_gain(ours):.2f}", f"{compiled_share(ours):.0%}"]
            for has_all in False, True:
                both = (partial(job, every_metric=has_all) for job in (of_values, ours))
                cells.append(f"{in_turns(*both, CPU):.1f}")
            show(f"{n_rows:,}", ours().shift.kind, *cells)

    views = np.random.default_rng(0).standard_normal((3, 400_000, 16), np.float32)
    gain = thread_gain(partial(ur.kernels.third_moment, *views))
    print(f"\nA second thread gives {gain:.2f} to a kernel that has no serial part.")


def repair():
    header("repair", "one row, CPU ms", "rows a CPU second")
    for name in "classifier", "regression":
        deployment = Deployment(is_regression=name == "regression")

        def predict(given, report=deployment.in_a_fault):
            return report.predict(**given)

        one = least(predict, deployment.rows(1, is_broken=True)[0], number=200)
        many = least(predict, deployment.rows(100_000, is_broken=True)[0])
        show(name, f"{1000 * one:.2f}", f"{round(100_000 / many, -4):,.0f}")


def columns():
    header("columns", "the first report, CPU s", "no fault, CPU ms", "a fault, CPU ms")
    for n_columns in 10, 100, 1000:
        deployment = Deployment(n_columns)
        batches = (deployment.rows(10_000, is_broken)[0] for is_broken in (False, True))
        times = (f"{1000 * least(deployment.report, given):.0f}" for given in batches)
        show(f"{n_columns:,}", f"{deployment.seconds_to_fit:.1f}", *times)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (peer, repair, columns)}
    for name in arguments(__doc__, data=False, parts=list(parts)).only:
        parts[name]()
