"""The moment kernel's speed on this machine, beside NumPy's in the same run."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import RiskSketch
from .._report.render import text_table
from ..kernels import third_moment
from ..kernels._backend import backend, thread_count

Array: TypeAlias = NDArray[Any]
ROWS_FOR_CLASSES = {2: 2_000_000, 10: 400_000, 32: 30_000}
GEMM_SIDE = 1000  # A product of two such square matrices shows the machine's peak speed.
BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def blocked_moment(a: Array, b: Array, c: Array, block: int = 1024) -> Array:
    """This is the quickest plain NumPy, with one matrix product for each block of rows."""
    total = np.zeros((a.shape[1] * b.shape[1], c.shape[1]))
    for start in range(0, len(a), block):
        rows = slice(start, start + block)
        pairs = np.ascontiguousarray(a[rows].T)[:, None] * np.ascontiguousarray(b[rows].T)
        total += pairs.reshape(len(total), -1) @ c[rows]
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
    """Measures in a child process, because BLAS reads its number of threads only as it loads."""
    command = [sys.executable, "-m", __name__, str(seconds)]
    one_thread = dict.fromkeys(BLAS_THREADS, "1")
    child = subprocess.run(command, env=os.environ | one_thread, stdout=subprocess.PIPE)
    if child.returncode:
        raise OSError("the benchmark's process failed")
    return {"backend": backend(), **json.loads(child.stdout)}


def _measure_here(seconds: float) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    square = rng.normal(size=(GEMM_SIDE, GEMM_SIDE))
    gemm_flops = 2 * GEMM_SIDE**3 / best_seconds(lambda: square @ square, seconds)
    results = []
    for k, n_rows in ROWS_FOR_CLASSES.items():
        for dtype in ("float64", "float32"):
            views = rng.standard_normal((3, n_rows, k)).astype(dtype)
            results += _measure_views(views, gemm_flops, seconds)
    return {"gemm_gflops": gemm_flops / 1e9, "moments": results}


def _measure_views(views: Array, gemm_flops: float, seconds: float) -> list[dict[str, Any]]:
    """Returns the timings on one thread, and on all of them."""
    a, b, c = views
    n_rows, k = a.shape
    of_numpy = best_seconds(partial(blocked_moment, a, b, c), seconds)
    results = []
    for threads in sorted({1, thread_count(None)}):
        of_kernel = best_seconds(partial(third_moment, a, b, c, threads), seconds)
        of_sketch = best_seconds(partial(RiskSketch(k).update, (a, b, c), threads=threads), seconds)
        results.append(
            {
                "k": k,
                "dtype": a.dtype.name,
                "threads": threads,
                "rows_per_second": n_rows / of_kernel,
                "times_numpy": of_numpy / of_kernel,
                "share_of_gemm": 2 * n_rows * k**3 / of_kernel / gemm_flops / threads,
                "sketch_rows_per_second": n_rows / of_sketch,
            }
        )
    return results


def bench_table(timings: dict[str, Any]) -> str:
    table = [["k", "dtype", "threads", "M rows/s", "x NumPy", "of dgemm", "sketch M rows/s"]]
    for result in timings["moments"]:
        table.append(
            [
                result["k"],
                result["dtype"],
                result["threads"],
                f"{result['rows_per_second'] / 1e6:.2f}",
                f"{result['times_numpy']:.1f}",
                f"{result['share_of_gemm']:.0%}",
                f"{result['sketch_rows_per_second'] / 1e6:.2f}",
            ]
        )
    return (
        f"back end {timings['backend']}; dgemm {timings['gemm_gflops']:.1f} GFLOP/s a thread\n\n"
        f"{text_table(table)}\n\n"
        "NumPy runs on one thread and multiplies float32 in float32; third_moment never does."
    )


if __name__ == "__main__":
    print(json.dumps(_measure_here(float(sys.argv[1]))))
