"""The moment kernel's speed on this machine, beside NumPy's in the same run."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._jobs.sketch import RiskSketch
from .._report.render import text_table
from ..kernels import third_moment
from ..kernels._backend import backend, thread_count

ROWS = {2: 2_000_000, 10: 400_000, 32: 30_000}
KEYS = "k dtype threads rows_per_second times_numpy share_of_gemm sketch_rows_per_second"
BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def blocked_moment(a: Array, b: Array, c: Array, block: int = 1024) -> Array:
    """The quickest plain NumPy: one matrix product for each block of rows."""
    total = np.zeros((a.shape[1] * b.shape[1], c.shape[1]))
    for start in range(0, len(a), block):
        x, y = (np.ascontiguousarray(each[start : start + block].T) for each in (a, b))
        total += (x[:, None] * y).reshape(len(total), -1) @ c[start : start + block]
    return total.reshape(a.shape[1], b.shape[1], -1) / len(a)


def best_seconds(call: Callable[[], object], seconds: float) -> float:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(seconds: float) -> dict[str, Any]:
    """In a child process, because BLAS reads its number of threads once, as it loads."""
    command, one_thread = [sys.executable, "-m", __name__], dict.fromkeys(BLAS_THREADS, "1")
    child = subprocess.run(
        [*command, str(seconds)], env=os.environ | one_thread, stdout=subprocess.PIPE
    )
    if child.returncode:
        raise OSError("the benchmark's process failed")
    return {"backend": backend(), **json.loads(child.stdout)}


def _measure_here(seconds: float) -> dict[str, Any]:
    rng, results = np.random.default_rng(0), []
    square = rng.normal(size=(1000, 1000))
    gemm = 2 * 1000**3 / best_seconds(lambda: square @ square, seconds)
    for k, n in ROWS.items():
        for dtype in ("float64", "float32"):
            a, b, c = views = tuple(rng.standard_normal((3, n, k)).astype(dtype))
            plain = best_seconds(partial(blocked_moment, a, b, c), seconds)
            for threads in sorted({1, thread_count(None)}):
                moment = best_seconds(partial(third_moment, a, b, c, threads), seconds)
                sketch = RiskSketch(k)
                update = best_seconds(partial(sketch.update, views, threads=threads), seconds)
                share = 2 * n * k**3 / moment / gemm / threads
                row = k, dtype, threads, n / moment, plain / moment, share, n / update
                results.append(dict(zip(KEYS.split(), row)))
    return {"gemm_gflops": gemm / 1e9, "moments": results}


def bench_table(found: dict[str, Any]) -> str:
    table = [["k", "dtype", "threads", "M rows/s", "x NumPy", "of dgemm", "sketch M rows/s"]]
    for k, dtype, threads, rate, ratio, share, sketch in (x.values() for x in found["moments"]):
        figures = f"{rate / 1e6:.2f}", f"{ratio:.1f}", f"{share:.0%}", f"{sketch / 1e6:.2f}"
        table.append([k, dtype, threads, *figures])
    return (
        f"back end {found['backend']}; dgemm {found['gemm_gflops']:.1f} GFLOP/s a thread\n\n"
        f"{text_table(table)}\n\n"
        "NumPy runs on one thread and multiplies float32 in float32; third_moment never does."
    )


if __name__ == "__main__":
    print(json.dumps(_measure_here(float(sys.argv[1]))))
