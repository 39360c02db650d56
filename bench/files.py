"""The whole command on Parquet and CSV, beside PyArrow just reading the same file."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from problems import arguments, header, normal_views, show

FORMATS = {
    "parquet": (pyarrow.parquet.ParquetWriter, pyarrow.parquet.read_table, 1.5),
    "csv": (pyarrow.csv.CSVWriter, pyarrow.csv.read_csv, 1.3),
}
# A child's peak memory starts from its parent's, so a small process stands between.
LAUNCHER = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)"""


def write(path, writer, millions):
    rng, names = np.random.default_rng(0), [f"{view}_{c}" for view in "abc" for c in range(10)]
    with writer(path, pa.schema(dict.fromkeys(names, pa.float32()))) as file:
        for _ in range(millions):
            views = normal_views(10, 1_000_000, rng, dtype=np.float32)[0]
            file.write_table(pa.table(list(np.hstack(views).T), names))


def best_of_three(call, *args, **options):
    runs = []
    for _ in range(3):
        start = time.perf_counter()
        result = call(*args, **options)
        runs.append((time.perf_counter() - start, getattr(result, "stdout", None)))
        del result
    return min(runs, key=lambda run: run[0])


if __name__ == "__main__":
    flags = arguments(__doc__, data=False, parts=list(FORMATS))
    header("file", "rows", "PyArrow reads, s", "unrisk estimate, s", "goal, s", "peak memory")
    for name in flags.only:
        writer, read, factor = FORMATS[name]
        for millions in (1, 10):
            with tempfile.TemporaryDirectory() as folder:
                write(path := Path(folder) / f"scores.{name}", writer, millions)
                theirs, _ = best_of_three(read, path)
                command = [
                    sys.executable,
                    "-c",
                    LAUNCHER,
                    sys.executable,
                    "-m",
                    "unrisk_fast",
                    "estimate",
                    path,
                ]
                ours, memory = best_of_three(
                    subprocess.run, command, check=True, stdout=subprocess.PIPE
                )
            times = (f"{seconds:.1f}" for seconds in (theirs, ours, 2 + factor * theirs))
            show(name, f"{millions} million", *times, f"{int(memory)} MB")
