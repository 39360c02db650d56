import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from synthetic import problem, rows_of

import unrisk_fast as ur
from unrisk_fast._jobs import sketch as module

VIEWS = problem(3, 12_000)[0]


def test_threads_lose_nothing_and_readers_see_whole_updates():
    sketch = ur.RiskSketch(3, kind="logits", sample_size=1000)
    whole = ur.RiskSketch(3)
    whole.update(VIEWS)

    def write(worker):
        step = 2 if worker % 2 else 100
        for start in range(3000 * worker, 3000 * (worker + 1), step):
            sketch.update(rows_of(VIEWS, slice(start, start + step)))

    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(write, worker) for worker in range(4)]
        while not all(writer.done() for writer in writers):
            if seen := sketch._snapshot():
                assert seen.moments.count == seen.n_rows and seen.n_rows % 2 == 0
    assert sketch.n_rows == 12_000
    np.testing.assert_allclose(sketch._snapshot().moments.tensor, whole._snapshot().moments.tensor)


def test_an_estimate_does_not_stall_updates(monkeypatch):
    sketch = ur.RiskSketch(3)
    solve = module.report_on
    sketch.update(VIEWS)

    def update_meanwhile(*args):
        (writer := threading.Thread(target=sketch.update, args=(VIEWS,), daemon=True)).start()
        writer.join(60)
        return solve(*args)

    monkeypatch.setattr(module, "report_on", update_meanwhile)
    assert (sketch.estimate().n_rows, sketch.n_rows) == (12_000, 24_000)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_child_forked_while_the_lock_is_held_goes_on():
    sketch = ur.RiskSketch(3)
    with sketch._lock:
        child = multiprocessing.get_context("fork").Process(
            target=sketch.update, args=(VIEWS,), daemon=True
        )
        child.start()
    child.join(60)
    assert child.exitcode == 0


def test_a_sketch_travels_to_a_spawned_process():
    sketch = ur.RiskSketch(3)
    sketch.update(VIEWS)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(sketch.estimate).risk == sketch.estimate().risk


def test_the_package_loads_nothing_optional_and_changes_nothing_global():
    code = """
import os, sys, warnings, numpy as np, scipy
state = lambda: repr([np.geterr(), np.random.get_state(), warnings.filters, dict(os.environ)])
before = state()
import unrisk_fast as ur
from unrisk_fast._jobs import sketch as module
[getattr(ur, name) for name in ur.__all__]
rng = np.random.default_rng(0)
ur.estimate_risk(2 * np.eye(3)[rng.integers(3, size=999)] + rng.normal(size=(3, 999, 3)))
assert state() == before and 5e-324 * 1.0 > 0
assert not {"pandas", "pyarrow", "torch", "sklearn", "matplotlib", "dask"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_a_sliding_sketch_forgets():
    now = [0.0]
    window = ur.SlidingSketch(3, 3600, clock=lambda: now[0])
    window.update({"a": VIEWS[0] + [9, 0, 0], "b": VIEWS[1], "c": VIEWS[2]})
    now[0] = 3000
    window.update({"c": VIEWS[2][:5000], "a": VIEWS[0][:5000], "b": VIEWS[1][:5000]})
    assert window.n_rows == 17_000 and window.estimate().accuracy.value < 0.6
    now[0] = 4300
    assert window.n_rows == 5000 and window.estimate().accuracy.value > 0.9
    now[0] = 9000
    assert window.snapshot().n_rows == 0
