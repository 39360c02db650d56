"""A small scored table, and the two commands on files of it."""

import numpy as np
import pandas as pd
from scipy.special import expit

import unrisk_fast as ur

INPUTS = ["age", "spend", "member", "plan"]
MAKE = "--model score --features auto --label y -o m.ref"


def scored(seed, n=1000):
    rng = np.random.default_rng(seed)
    wealth, *noise = rng.normal(size=(5, n))
    table = pd.DataFrame(
        {
            "age": np.round(45 + 8 * wealth + 8 * noise[0]).astype(int),
            "spend": np.round(np.exp(7 + 0.5 * wealth + 0.4 * noise[1]), 2),
            "member": wealth + noise[2] > 0,
            "plan": np.array(["basic", "plus", "pro"])[np.digitize(wealth + noise[3], [-1, 1])],
        }
    )
    odds = (table.age - 45) / 5 - 3 * np.log(table.spend / 1100) + table.member - 0.5
    return table.assign(score=expit(odds).round(4), y=(odds + rng.logistic(size=n) > 0).astype(int))


def make_reference(unrisk, table, flags="", code=0):
    """Returns what the command said."""
    table.to_csv("valid.csv", index=False)
    return unrisk(f"reference valid.csv {MAKE} {flags}", code)


def in_python(valid, now, inputs=INPUTS, **options):
    reference = ur.Reference(y=valid.y, model=valid.score, features=valid[inputs])
    return ur.estimate_risk(model=now.score, features=now[inputs], reference=reference, **options)
