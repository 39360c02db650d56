"""Six months of one model's logs: older customers in the third, and an outage from the fifth."""

from functools import cache

import numpy as np
from deployed import customers, pd, reference, scorer

import unrisk_fast as ur

ROWS = 2500


@cache
def logs():
    months = [customers(ROWS, seed) for seed in range(6)]
    table, y = customers(4 * ROWS, 7)
    older = np.flatnonzero(np.random.default_rng(0).random(len(y)) < (table.age - 20) / 60)[:ROWS]
    months[2] = table.iloc[older], y[older]
    table = pd.concat([x for x, _ in months], ignore_index=True)
    table.loc[4 * ROWS :, "age"] /= 10
    return table.assign(
        score=scorer()(table)[:, 1],
        ts=np.arange("2025-01", "2025-07", dtype="M8[M]").astype("M8[s]").repeat(ROWS),
        id=[f"r{i}" for i in range(len(table))],
        y=np.concatenate([y for _, y in months]),
    )


def truths():
    return ((logs().score > 0.5) == logs().y).groupby(logs().ts).mean().to_numpy()


def watched(table=None, **options):
    table = logs() if table is None else table
    windows = {} if "rows" in options else {"times": table.ts, "every": "1mo"}
    features = table.drop(columns=["score", "ts", "id", "y"])
    return ur.monitor(
        model=table.score, features=features, reference=reference(), **windows | options
    )
