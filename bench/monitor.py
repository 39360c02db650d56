"""A year of daily logs through unrisk monitor: its time, its memory, and a daily job's time."""

import json
import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd
from problems import arguments, header, show
from sklearn.ensemble import HistGradientBoostingClassifier

ROWS, COLUMNS, OUTAGES = 10_000, 20, {*range(60, 75), *range(300, 315)}
LOADINGS = np.random.default_rng(0).normal(size=(4, COLUMNS))


def rows(rng):
    x = rng.normal(size=(ROWS, 4)) @ LOADINGS + rng.normal(size=(ROWS, COLUMNS))
    y = x[:, 0] + np.abs(x[:, 1]) - x[:, 2] + rng.logistic(size=ROWS) > 1
    return pd.DataFrame(x.astype(np.float32)).add_prefix("x"), y


def unrisk(line):
    """Its JSON, its seconds, and its peak megabytes."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "unrisk_fast", *line.split(), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        out, usage = child.stdout.read(), os.wait4(child.pid, 0)[2]
    return json.loads(out), f"{time.perf_counter() - start:.0f}", usage.ru_maxrss // 1024


def main():
    rng = np.random.default_rng(0)
    model, (valid, y) = HistGradientBoostingClassifier(random_state=0).fit(*rows(rng)), rows(rng)
    valid.assign(score=model.predict_proba(valid)[:, 1], y=1 * y).to_parquet("valid.parquet")
    unrisk("reference valid.parquet --model score --features auto --label y -o m.ref")
    line = (
        f"monitor logs --reference m.ref --time ts --alert accuracy<{model.score(valid, y) - 0.04}"
    )
    runs = {90: ["--html page.html"], 365: ["--html page.html", "--checkpoint c"]}
    runs[366] = ["--checkpoint c"]
    os.mkdir("logs")
    header("days", "flags", "seconds", "peak MB", "outages paged", "other days paged")
    for day in range(366):
        table = rows(rng)[0]
        table["x0"] *= 0.1 if day in OUTAGES else 1
        more = {"score": model.predict_proba(table)[:, 1], "ts": np.datetime64("2025-01-01") + day}
        table.assign(**more).to_parquet(f"logs/{day:03}.parquet")
        for flags in runs.get(day + 1, ()):
            timeline, *costs = unrisk(f"{line} {flags}")
            states = enumerate(window["state"] for window in timeline["windows"])
            paged = {i for i, state in states if state in ("alert", "cannot tell")}
            caught = f"{len(paged & OUTAGES)} of {sum(x <= day for x in OUTAGES)}"
            show(day + 1, f"`{flags.split()[0]}`", *costs, caught, len(paged - OUTAGES))


if __name__ == "__main__":
    arguments(__doc__, data=False)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
