"""What unrisk monitor costs on Parquet logs of 20 features: beside PyArrow just reading them, as
the windows or the files grow in number, and as a daily job over a year."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from problems import arguments, header, show
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

ROWS = 10_000
COLUMNS = 20
RUNS = 5
OUTAGES = {*range(60, 75), *range(300, 315)}
LOADINGS = np.random.default_rng(0).normal(size=(4, COLUMNS))
FIRST_DAY = np.datetime64("2025-01-01", "us")
DAY = np.timedelta64(86_400 * 10**6, "us")
MONITOR = "monitor logs --reference m.ref --time ts"
READER = "import pyarrow.parquet; pyarrow.parquet.read_table('logs')"
# A child's peak memory starts from its parent's, so a small process stands between.
LAUNCHER = """import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:])
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float

    def cells(self):
        return f"{self.seconds:.1f}", f"{self.cpu_seconds:.1f}", f"{self.megabytes:,.0f}"

    def times(self, other):
        return f"{self.seconds / other.seconds:.1f}", f"{self.cpu_seconds / other.cpu_seconds:.1f}"


COSTS = "seconds", "CPU seconds", "peak MB"


def python(*words):
    """Runs a new interpreter, and returns what it printed and what it cost."""
    command = [sys.executable, "-c", LAUNCHER, sys.executable, *words]
    *printed, costs = subprocess.check_output(command, text=True).splitlines()
    return "".join(printed), Cost(*map(float, costs.split()))


def unrisk(line):
    printed, cost = python("-m", "unrisk_fast", *line.split(), "--json")
    return json.loads(printed), cost


class Deployment:
    """A model, its saved reference, and its logs in the working folder."""

    def __init__(self, n_texts=0, bias=1, is_linear=False):
        """The last ``n_texts`` features are logged as names. A higher ``bias`` makes the second
        class rarer."""
        self.rng = np.random.default_rng(0)
        self.n_texts = n_texts
        self.bias = bias
        self.model = LogisticRegression() if is_linear else HistGradientBoostingClassifier()
        self.model.set_params(random_state=0).fit(*self.rows(ROWS))
        valid, y = self.rows(ROWS)
        self.accuracy = self.model.score(valid, y)
        self.scored(valid).assign(y=1 * y).to_parquet("valid.parquet")
        unrisk("reference valid.parquet --model score --features auto --label y -o m.ref")
        self.clear()

    def clear(self):
        shutil.rmtree("logs", ignore_errors=True)
        os.mkdir("logs")

    def rows(self, count):
        x = self.rng.normal(size=(count, 4)) @ LOADINGS + self.rng.normal(size=(count, COLUMNS))
        y = x[:, 0] + np.abs(x[:, 1]) - x[:, 2] + self.rng.logistic(size=count) > self.bias
        x[:, COLUMNS - self.n_texts :] = x[:, COLUMNS - self.n_texts :].round().clip(-5, 5)
        return pd.DataFrame(x.astype(np.float32)).add_prefix("x"), y

    def scored(self, table):
        table = table.assign(score=self.model.predict_proba(table)[:, 1])
        names = np.array([f"shop {letter}" for letter in "abcdefghijk"])
        for column in table.columns[COLUMNS - self.n_texts : COLUMNS]:
            table[column] = names[table[column].astype(int) + 5]
        return table

    def day(self, number, count=ROWS, is_broken=False):
        table, _ = self.rows(count)
        table["x0"] *= 0.1 if is_broken else 1
        times = FIRST_DAY + number * DAY + np.arange(count) * (DAY // count)
        return self.scored(table).assign(ts=times)


def parquet():
    """Ten million rows in one file and ten windows. Each time is the best of five runs."""
    header("features", "reader", *COSTS, "times PyArrow's seconds", "times its CPU seconds")
    for title, options in {
        "20 numbers, a linear model": {"is_linear": True},
        "20 numbers": {},
        "20 numbers, a rare class": {"bias": 8},
        "16 numbers, 4 texts": {"n_texts": 4},
    }.items():
        # Scoring every row would take longer than all the rest, so each day has the same rows.
        day = Deployment(**options).day(0, 1_000_000)
        schema = pa.Schema.from_pandas(day)
        with pyarrow.parquet.ParquetWriter("logs/all.parquet", schema) as file:
            for number in range(10):
                file.write_table(pa.Table.from_pandas(day.assign(ts=day.ts + number * DAY)))
        # PyArrow's runs follow one another, because it is quickest in memory that was just freed.
        peer = Cost(*np.min([python("-c", READER)[1] for _ in range(RUNS)], axis=0))
        runs = np.array([unrisk(MONITOR)[1] for _ in range(RUNS)])
        ours = Cost(*runs[:, :2].min(0), runs[:, 2].max())
        show(title, "PyArrow", *peer.cells(), "", "")
        show(title, "`unrisk monitor`", *ours.cells(), *ours.times(peer))


def windows():
    """Each window is a day of 10,000 rows, in a file of its own."""
    deployment = Deployment()
    header("windows", *COSTS, "times the seconds of a tenth", "times its CPU seconds")
    tenth = None
    for day in range(1000):
        deployment.day(day).to_parquet(f"logs/{day:03}.parquet")
        if day + 1 in (10, 100, 1000):
            _, cost = unrisk(MONITOR)
            show(f"{day + 1:,}", *cost.cells(), *(cost.times(tenth) if tenth else ("", "")))
            tenth = cost


def files():
    """Ten windows, in files of 200 rows."""
    deployment = Deployment()
    header("files", "flags", *COSTS, "times the seconds of a tenth", "times its CPU seconds")
    tenths = {}
    for count in 100, 1000, 10_000:
        deployment.clear()
        for day in range(10):
            table = pa.Table.from_pandas(deployment.day(day, 20 * count))
            for part in range(count // 10):
                path = f"logs/{day}-{part:04}.parquet"
                pyarrow.parquet.write_table(table.slice(200 * part, 200), path)
        Path("job").unlink(missing_ok=True)
        for title, flags in {
            "none": "",
            "`--checkpoint`, first run": "--checkpoint job",
            "`--checkpoint`, nothing new": "--checkpoint job",
        }.items():
            _, cost = unrisk(f"{MONITOR} {flags}")
            ratios = cost.times(tenths[title]) if title in tenths else ("", "")
            show(f"{count:,}", title, *cost.cells(), *ratios)
            tenths[title] = cost


def year():
    """Each day has 10,000 rows, and a column is in another unit on 30 of them."""
    deployment = Deployment()
    line = f"{MONITOR} --alert accuracy<{deployment.accuracy - 0.04}"
    runs = {90: ["--html page.html"], 365: ["--html page.html", "--checkpoint c"]}
    runs[366] = ["--checkpoint c"]
    header("days", "flags", *COSTS, "outages flagged", "other days flagged")
    for day in range(366):
        deployment.day(day, is_broken=day in OUTAGES).to_parquet(f"logs/{day:03}.parquet")
        for flags in runs.get(day + 1, ()):
            timeline, cost = unrisk(f"{line} {flags}")
            states = enumerate(window["state"] for window in timeline["windows"])
            flagged = {i for i, state in states if state in ("alert", "cannot tell")}
            caught = f"{len(flagged & OUTAGES)} of {sum(x <= day for x in OUTAGES)}"
            show(day + 1, f"`{flags.split()[0]}`", *cost.cells(), caught, len(flagged - OUTAGES))
    print(f"\nThe checkpoint has {Path('c').stat().st_size / 1e6:.1f} MB.")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (parquet, windows, files, year)}
    for name in arguments(__doc__, data=False, parts=list(parts)).only:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            parts[name]()
