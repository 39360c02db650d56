"""What a command leaves behind tells nobody more than its inputs did."""

import json
import os
import pickle
import signal
import stat
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import unrisk_fast as ur
from unrisk_fast._data.features import FeatureTable
from unrisk_fast._monitor import disk_cache


def logs(n=600, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    return pd.DataFrame(
        {
            "x": x,
            "region": rng.choice(["north", "south"], n),
            "email": [f"user{i}@example.org" for i in rng.integers(3 * n, size=n)],
            "score": 1 / (1 + np.exp(-2 * x)),
            "y": (2 * x + rng.logistic(size=n) > 0).astype(int),
        }
    )


INPUTS = ["x", "region", "email"]


@pytest.mark.parametrize("batch_rows", [1, 50, 600])
def test_a_sketch_spells_out_only_its_common_texts_however_its_rows_came(batch_rows):
    table = logs()
    sketch = ur.RiskSketch(2, kind="probabilities", sample_size=100)
    for start in range(0, len(table), batch_rows):
        batch = table[start : start + batch_rows]
        sketch.update(model=batch.score, features=batch[INPUTS])
    assert b"north" in sketch.to_bytes()
    assert b"example.org" not in sketch.to_bytes()


def test_no_file_page_or_pickle_quotes_a_rare_text(unrisk):
    logs().to_csv("valid.csv")
    now = logs(seed=1)
    mixed = now.email.where(now.index % 2 == 0, "north")
    now.assign(region=now.email, x=mixed).to_parquet("logs.parquet")
    unrisk("reference valid.csv --model score --features x,region,email --label y -o ref")
    said = unrisk("estimate logs.parquet --reference ref --checkpoint run --html page --json")
    assert "north" in Path("page").read_text() and "example.org" not in json.dumps(said)
    for name in "ref", "run", "page":
        assert b"example.org" not in Path(name).read_bytes()

    few = now[:80]
    reference = ur.Reference.load("ref")
    report = ur.estimate_risk(model=few.score, features=few[INPUTS], reference=reference)
    assert b"example.org" not in pickle.dumps(report)


def test_a_long_number_is_shown_whole_only_if_it_is_common():
    table = FeatureTable.of_numbers(np.array([4_000_000_007] * 20 + [4_155_550_123]))
    assert table.spelt(4_000_000_007) == "4000000007"
    assert table.spelt(4_155_550_123) == "4.16e+09"


@pytest.fixture
def usual_umask():
    previous = os.umask(0o022)
    yield
    os.umask(previous)


@pytest.mark.parametrize(
    ("of_folder", "of_file", "expected"),
    [(0o755, 0o644, 0o644), (0o755, 0o640, 0o640), (0o755, 0o600, 0o600), (0o700, 0o644, 0o600)],
)
def test_a_file_of_rows_is_no_more_readable_than_its_source(
    unrisk, usual_umask, of_folder, of_file, expected
):
    Path("logs").mkdir(of_folder)
    logs().to_csv("logs/a.csv")
    Path("logs/a.csv").chmod(of_file)
    Path("ref").touch(0o644)
    unrisk("reference logs --model score --features x --label y -o ref")
    unrisk("sketch logs --model score --checkpoint run -o sketch")
    unrisk("merge sketch -o merged")
    unrisk("upgrade ref -o upgraded")
    unrisk("plan logs --model score --rows 9 --show email -o sheet")
    for name in "ref", "run", "sketch", "merged", "upgraded", "sheet":
        assert stat.S_IMODE(os.stat(name).st_mode) == expected, name


def test_a_terminated_run_leaves_no_rows_behind(unrisk, monkeypatch):
    logs().to_csv("logs.csv")
    Path("scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", os.path.abspath("scratch"))
    monkeypatch.setattr(disk_cache, "MEMORY_BYTES", 1)

    def terminate(_):
        assert not os.listdir("scratch")  # Even SIGKILL would leave nothing here.
        assert signal.getsignal(signal.SIGTERM) != signal.SIG_DFL
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(os, "fsync", terminate)
    with pytest.raises(SystemExit, match="143"):
        unrisk("monitor logs.csv --model score --rows 100 --checkpoint run --checkpoint-every 0")
    assert sorted(os.listdir()) == ["logs.csv", "scratch"]
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
