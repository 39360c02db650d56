"""No file, however damaged, crashes a command; and outputs are safe."""

import gzip
import io
import json
import os
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from logged import LOGS, VIEWS

import unrisk_fast as ur
from unrisk_fast._cli.main import main

MUTATIONS = int(os.environ.get("MUTATIONS", "40"))
TABLE = LOGS[:40].assign(t="2025-03-29", s="north", y="ant", id=range(40))
LISTS = TABLE[["t", "s", "y"]].assign(**{n: x[:40].tolist() for n, x in zip("abc", VIEWS)}, y=1)
PAIRS = pa.map_(pa.string(), pa.float64())
MAPS = pa.table(
    {**LISTS} | {n: pa.array([[*zip("012", x)] for x in LISTS[n]], PAIRS) for n in "abc"}
)
ARRAYS = {name: np.array(TABLE[name].tolist()) for name in TABLE}
INSERTS = [
    b'"',
    b"\n",
    b",",
    b"9" * 400,
    b"%" * 2000,
    b"[" * 2000,
    b"\xff\xfe",
    b"null",
    b"-",
    b"{}",
]


def saved(save, *args, **options):
    save(file := io.BytesIO(), *args, **options)
    return file.getvalue()


def streamed(file, table):
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table)


FILES = {
    "csv": TABLE.to_csv().encode(),
    "csv lists": LISTS.to_csv(sep=";").encode(),
    "gzip": gzip.compress(TABLE.to_csv().encode(), mtime=0),
    "json lines": LISTS.to_json(orient="records", lines=True).encode(),
    "json array": TABLE.to_json(orient="records").encode(),
    "json columns": TABLE.to_json().encode(),
    "parquet": LISTS.to_parquet(compression=None),
    "arrow": saved(LISTS.to_feather, compression="uncompressed"),
    "arrow maps": saved(streamed, MAPS),
    "npz": saved(np.savez, **ARRAYS),
    "npy": saved(np.save, np.rec.fromarrays(ARRAYS.values(), names=list(ARRAYS))),
}


def mutations(data):
    rng = np.random.default_rng(0)
    for _ in range(MUTATIONS):
        at = int(len(data) * rng.random() ** rng.choice([0.3, 1, 4]))
        how = rng.integers(5)
        new = [rng.bytes(1), b"\xff" * 4, b"", INSERTS[rng.integers(len(INSERTS))], b""][how]
        yield data[:at] + new + data[at + [1, 4, 3, 0, len(data)][how] :]


def survives(line, path, contents):
    for content in contents:
        Path(path).write_bytes(content)
        assert main(line.split()) in (0, 2, 4)


@pytest.mark.parametrize("name", FILES)
def test_mutated_scores(unrisk, name):
    Path("t").write_bytes(FILES[name])
    line = "monitor t --time t --segment s --label y --json"
    assert unrisk(line)["windows"][0]["n_labels"] == 40
    survives(line, "t", mutations(FILES[name]))


def test_mutated_features_labels_and_plans(unrisk):
    TABLE.iloc[:, 6:].assign(p=np.linspace(0, 1, 40), y=[0, 1] * 20).to_csv("t")
    line = "reference u --model p --features auto --label y -o r"
    survives(line, "u", mutations(Path("t").read_bytes()))
    unrisk("plan t --model p --rows 9 -o plan")
    sheet = pd.read_csv("plan").assign(label=1).to_csv().encode()
    survives("estimate t --model p --labels u", "u", mutations(sheet))
    survives("estimate t --model p --labels u --on id", "u", mutations(sheet.replace(b"tick", b"")))


def edits(data):
    """Of one value in a stored file's header, with the checksum made good."""
    length = int.from_bytes(data[12:16], "little")
    rng = np.random.default_rng(0)
    rest = data[16 + length : -4]
    for _ in range(2 * MUTATIONS):
        parent = header = json.loads(data[16 : 16 + length])
        key = "meta" if rng.random() < 0.85 else "arrays"
        while isinstance(parent[key], dict | list) and parent[key] and rng.random() < 0.85:
            parent = parent[key]
            keys = list(parent) if isinstance(parent, dict) else range(len(parent))
            key = keys[rng.integers(len(keys))]
        parent[key] = [None, -1, 10**30, "x", [], {}, 0.5, [[1]], 0][rng.integers(9)]
        text = json.dumps(header).encode()
        body = data[:12] + len(text).to_bytes(4, "little") + text + rest
        yield body + zlib.crc32(body).to_bytes(4, "little")


@pytest.mark.parametrize(
    ("make", "use"),
    [
        ("monitor t --rows 800 --checkpoint u", "monitor t --rows 800 --checkpoint u"),
        ("sketch t -o s --checkpoint u", "sketch t -o s --checkpoint u"),
        ("sketch t -o u", "estimate u"),
        ("reference t --label y -o u", "estimate t --reference u"),
    ],
)
def test_edited_stored_files(unrisk, make, use):
    LOGS.assign(y=["ant", "mole", "zebra"] * 300).to_parquet("t")
    unrisk(make)
    survives(use, "u", edits(Path("u").read_bytes()))


def test_an_edited_plan_is_refused_or_works(tmp_path):
    ur.plan_labels(20, VIEWS).save(path := tmp_path / "p")
    refusals = 0
    for content in edits(path.read_bytes()):
        path.write_bytes(content)
        try:
            ur.Plan.load(path).estimate([0] * 20)
        except ur.InputError:
            refusals += 1
    assert refusals > MUTATIONS


def test_outputs_are_checked_before_the_work(unrisk):
    assert "two outputs" in unrisk("monitor absent --rows 9 --csv x --html ./x", 2)
    assert "cannot be written" in unrisk("sketch absent -o /proc/x", 2)
    assert "too long" in unrisk(f"sketch absent -o {'x' * 300}", 2)


def test_resuming_removes_only_our_own_leftovers(unrisk):
    LOGS.to_csv("t")
    for name in ".c.0123abcd.tmp", ".c.mine.tmp":
        Path(name).touch()
    unrisk("estimate t --checkpoint c")
    assert [x.name for x in Path().glob(".*")] == [".c.mine.tmp"]


def test_control_characters_are_never_printed(unrisk):
    LOGS.to_csv("t\x1b[2J")
    assert "\x1b" not in unrisk("sketch t* -o s\x1b") + unrisk(
        "estimate t* --label \x1b --views z", 2
    )


def test_out_of_memory_says_so(unrisk, monkeypatch):
    monkeypatch.setattr("unrisk_fast._cli.commands.run", lambda flags: bytes(1 << 60))
    assert "out of memory" in unrisk("estimate t", 5)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux")
@pytest.mark.parametrize(
    ("rest", "code"),
    [
        ("estimate - <&-", 2),
        ("estimate t >&-", 0),
        ("estimate absent 2>&-", 2),
        ("estimate t | true", 0),
        ("estimate t >/dev/full", 5),
        ("sketch t -o /dev/full", 5),
        ("sketch t -o /dev/stdout | cat >s", 0),
    ],
)
def test_closed_and_full_streams(tmp_path, rest, code):
    LOGS.to_csv(tmp_path / "t")
    line = f"set -o pipefail; {sys.executable} -m unrisk_fast {rest}"
    done = subprocess.run(["bash", "-c", line], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == code and "Traceback" not in done.stderr
    assert ">s" not in rest or ur.RiskSketch.load(tmp_path / "s").n_rows == 900
