"""An output replaces an existing file only if that file is of the kind that its flag writes."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from synthetic import problem

OUTPUTS = {
    "table of windows": "monitor logs/1.csv --rows 300 --csv",
    "page": "estimate logs/1.csv --html",
    "checkpoint": "estimate logs/1.csv --checkpoint",
    "sketch": "sketch logs/1.csv -o",
    "reference": "reference logs/1.csv --label y -o",
    "table of rows to label": "plan logs/1.csv --rows 10 -o",
}


@pytest.fixture
def logs(unrisk):
    Path("logs").mkdir()
    for day in range(2):
        views, y = problem(2, 300, seed=day)
        names = [f"{view}_{c}" for view in "abc" for c in range(2)]
        pd.DataFrame(np.hstack(views), columns=names).assign(y=y).to_csv(f"logs/{day}.csv")


def test_a_log_that_the_shell_hands_to_a_flag_is_kept(unrisk, logs):
    log = Path("logs/0.csv").read_bytes()
    said = unrisk("monitor --rows 300 --csv logs/0.csv logs/1.csv", code=2)
    assert "logs/0.csv: would be overwritten" in said
    assert Path("logs/0.csv").read_bytes() == log


def test_each_flag_replaces_its_own_kind_and_no_other(unrisk, logs):
    files = {"log": "logs/0.csv"}
    for i, (kind, line) in enumerate(OUTPUTS.items()):
        files[kind] = f"output{i}"
        Path(files[kind]).touch()  # This is what mktemp leaves.
        unrisk(f"{line} {files[kind]}")
        unrisk(f"{line} {files[kind]}")

    for kind, line in OUTPUTS.items():
        for other in files.keys() - {kind}:
            shutil.copy(files[other], "existing")
            assert f"not a {kind}" in unrisk(f"{line} existing", code=2)
            assert Path("existing").read_bytes() == Path(files[other]).read_bytes()
