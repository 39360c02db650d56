"""A small model's daily logs, and a scheduled job on them."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

import unrisk_fast as ur
from unrisk_fast._cli.main import main
from unrisk_fast._monitor.loop import Judge

pd = pytest.importorskip("pandas")
START = pd.Timestamp("2025-03-01")
ROWS = 600


def day(number, n_rows=ROWS, outage=False, seed=0, slope=2):
    """The model is right on about 83% of the rows, and on 63% in an outage."""
    rng = np.random.default_rng([number + 1, seed])
    x = pd.DataFrame(rng.normal(size=(n_rows, 3)) + rng.normal(size=(n_rows, 1)), columns=[*"abc"])
    y = (2 * (x.a - x.b) + rng.logistic(size=n_rows) > 0).astype(int)
    x = x.assign(b=0.0) if outage else x
    seconds = 86_400 * number + np.sort(rng.integers(86_400, size=n_rows))
    return x.assign(
        score=expit(slope * (x.a - x.b)),
        y=y,
        ts=START + pd.to_timedelta(seconds, "s"),
        id=100_000 * number + 10_000 * seed + np.arange(n_rows),
    )


def accuracy(table):
    return np.mean((table.score > 0.5) == table.y)


def reference(table, features="abc"):
    return ur.Reference(y=table.y, model=table.score, features=table[[*features]])


def write(name, *tables):
    path = Path("logs", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pd.concat(tables).drop(columns="y")
    if path.suffix == ".parquet":
        table.to_parquet(path, index=False)
    else:
        table.to_csv(path, index=False)


def write_days(numbers, **options):
    for number in numbers:
        write(f"{number}.csv", day(number, **options))


class Job:
    """Runs the monitor in the current folder, and notes which days each run judged."""

    def __init__(self, capsys, monkeypatch):
        self.flags = "--reference m.ref --time ts --alert accuracy<0.75"
        self._capsys = capsys
        self._keys = []
        step = Judge.step
        monkeypatch.setattr(Judge, "step", lambda *a: self._keys.append(a[2].key) or step(*a))
        reference(day(-1, 3000)).save("m.ref")

    def fresh(self, more=""):
        self._keys.clear()
        self.code = main(f"monitor logs --model score {self.flags} {more} --json".split())
        out, self.said = self._capsys.readouterr()
        self.judged = [key.period - START.value // 86_400_000_000_000 for key in self._keys]
        return json.loads(out) if out else None

    def __call__(self, more=""):
        return self.fresh(f"{more} --checkpoint job")

    def rows(self, more=""):
        return [window["n_rows"] for window in self(more)["windows"]]
