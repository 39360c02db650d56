"""The rows behind the files in tests/data, which scripts/record_release.py wrote."""

import os
from pathlib import Path

import numpy as np
from synthetic import problem

CHECKPOINTED = "estimate logs --label y --label-sample random --sample-size 300 --json"
MONITORED = "monitor days --reference model.ref --model score --time ts --label y --json"
REGIONS = np.array(["north", "south", "east"])
# Float32 holds none of these exactly, and cannot tell the last two apart.
SHOPS = np.array([900_001_007, 900_002_007, 900_003_007, 900_003_008])
INPUTS = ["price", "items", "age", "region", "shop"]
N_ORDERS = 800


def write_log(day):
    """Writes the same bytes, with the same modification time, whenever it is called."""
    views, y = problem(3, 2000, seed=day)
    path = Path(f"logs/{day}.csv")
    path.parent.mkdir(exist_ok=True)
    labels = np.where(np.arange(len(y)) % 10, np.nan, y)
    header = ",".join([*(f"{view}_{c}" for view in "abc" for c in range(3)), "y"])
    np.savetxt(path, np.c_[*views, labels], "%.3f", ",", header=header, comments="")
    os.utime(path, (1e9, 1e9))


def orders(seed, is_broken=False):
    """Returns a table with a model's inputs, its score and the label. The model reads a broken
    table's regions in capitals, which it does not know."""
    import pandas as pd

    rng = np.random.default_rng(seed)
    wealth, *noise = rng.normal(size=(6, N_ORDERS))
    region = np.digitize(wealth + 0.5 * noise[0], [-0.5, 0.5])
    shop = rng.integers(len(SHOPS), size=N_ORDERS)
    table = pd.DataFrame(
        {
            "price": np.round(50 + 10 * wealth + 4 * noise[1], 2),
            "items": np.round(8 + 2 * wealth + noise[2]),
            "age": np.round(40 + 5 * wealth + 8 * noise[3]),
            "region": np.char.upper(REGIONS[region]) if is_broken else REGIONS[region],
            "shop": SHOPS[shop],
        }
    )
    without_region = (table.age - 40) / 8 + np.array([-0.5, 0.5, 0, 0])[shop]
    log_odds = without_region + np.array([2.0, -2.0, 1.0])[region]
    table["score"] = np.round(1 / (1 + np.exp(-(without_region if is_broken else log_odds))), 4)
    table["y"] = (log_odds + rng.logistic(size=N_ORDERS) > 0).astype(int)
    return table


def given(table):
    return {"model": table.score, "features": table[INPUTS]}


def true_accuracy(table):
    return np.mean((table.score > 0.5) == table.y)


def write_orders(day):
    """Writes one day's log, in which every fifth row has its label. Day 2 is broken."""
    table = orders(day, is_broken=day == 2)
    labels = table.y.astype(str).where(table.index % 5 == 0, "")
    path = Path(f"days/{day}.csv")
    path.parent.mkdir(exist_ok=True)
    table.assign(y=labels, ts=f"2025-03-0{day}").to_csv(path, index=False, lineterminator="\n")
    os.utime(path, (1e9, 1e9))
    return table


def weighted_views():
    """Returns views, labels and weights. The weights favour the rows that the model gets wrong."""
    views, y = problem(3, 6000, seed=5)
    return views, y, np.where(sum(views).argmax(1) == y, 1.0, 3.0)
