"""The logs behind tests/data/version1.checkpoint, which covers the first of them."""

import os
from pathlib import Path

import numpy as np
from synthetic import problem

CHECKPOINTED = "estimate logs --label y --label-sample random --sample-size 300 --json"


def write_log(day):
    """The same bytes and the same modification time, whenever it is written."""
    views, y = problem(3, 2000, seed=day)
    path = Path(f"logs/{day}.csv")
    path.parent.mkdir(exist_ok=True)
    labels = np.where(np.arange(len(y)) % 10, np.nan, y)
    header = ",".join([*(f"{view}_{c}" for view in "abc" for c in range(3)), "y"])
    np.savetxt(path, np.c_[*views, labels], "%.3f", ",", header=header, comments="")
    os.utime(path, (1e9, 1e9))
