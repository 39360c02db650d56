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
    "parquet": (pyarrow.parquet.ParquetWriter, "pyarrow.parquet.read_table"),
    "csv": (pyarrow.csv.CSVWriter, "pyarrow.csv.read_csv"),
}
# The first read in a process pays for fresh memory, as the command does; a second reuses it.
READER = """import sys, timeit, pyarrow.csv, pyarrow.parquet
print(*timeit.repeat(lambda: {}(sys.argv[1]), number=1, repeat=2))"""
# A child's peak memory starts from its parent's, so a small process stands between.
LAUNCHER = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)"""


def write(path, writer, millions):
    rng = np.random.default_rng(0)
    names = [f"{view}_{c}" for view in "abc" for c in range(10)]
    with writer(path, pa.schema(dict.fromkeys(names, pa.float32()))) as file:
        for _ in range(millions):
            views = normal_views(10, 1_000_000, rng, dtype=np.float32)[0]
            file.write_table(pa.table(list(np.hstack(views).T), names))


def printed_by(code, *args):
    """Runs the code in a new interpreter, and returns the numbers that it prints."""
    printed = subprocess.check_output([sys.executable, "-c", code, *args])
    return list(map(float, printed.split()))


def measure(path, reader):
    """Returns the seconds of PyArrow's two reads and of the command, and the command's peak MB."""
    first, second = printed_by(READER.format(reader), path)
    start = time.perf_counter()
    [memory] = printed_by(LAUNCHER, sys.executable, "-m", "unrisk_fast", "estimate", path)
    return first, second, time.perf_counter() - start, memory


if __name__ == "__main__":
    flags = arguments(__doc__, data=False, parts=list(FORMATS))
    header("file", "rows", "PyArrow, first read", "second read", "unrisk estimate", "peak memory")
    for name in flags.only:
        writer, reader = FORMATS[name]
        for millions in (1, 10):
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / f"scores.{name}"
                write(path, writer, millions)
                runs = np.array([measure(path, reader) for _ in range(3)])
            times = [f"{seconds:.1f} s" for seconds in runs[:, :3].min(0)]
            show(name, f"{millions} million", *times, f"{runs[:, 3].max():.0f} MB")
