"""BLAS on one thread, and a closing table of ratios within this run."""

import timeit

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

TIMINGS = {}


@pytest.fixture
def timed(benchmark):
    def run(group, name, call, flops=None, compiled=None, rounds=7):
        """``compiled`` gives the seconds that the calls spent in the compiled core."""
        benchmark.group = group
        with threadpool_limits(1):
            result = benchmark.pedantic(call, rounds=rounds)
        if benchmark.stats:
            share = compiled and compiled() / benchmark.stats["total"]
            TIMINGS.setdefault(group, {})[name] = benchmark.stats["min"], flops, share
        return result

    return run


def pytest_terminal_summary(terminalreporter):
    square = np.ones((1200, 1200))
    with threadpool_limits(1):
        dgemm = 2 * 1200**3 / min(timeit.repeat(lambda: square @ square, number=1, repeat=7))
    terminalreporter.section(
        f"time over unrisk's; share of one thread's dgemm, {dgemm / 1e9:.0f} GFLOP/s"
    )
    for group, timings in TIMINGS.items():
        for name, (seconds, flops, compiled) in timings.items():
            ratio = seconds / timings.get("unrisk", (np.nan,))[0]
            share = f"{flops / seconds / dgemm:5.0%}" if flops else ""
            share += f"{compiled:5.0%} compiled" if compiled else ""
            terminalreporter.line(
                f"{group:24}{name:22}{seconds * 1e3:9.2f} ms {ratio:7.2f} {share}"
            )
