"""The kernels beside their peers: ``pytest bench``."""

import importlib
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import lap
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from tensorly.decomposition import symmetric_parafac_power_iteration

import unrisk_fast as ur
from unrisk_fast._cli.bench import blocked_moment
from unrisk_fast.kernels._backend import available


@pytest.fixture(scope="session")
def cython_loop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pyx")
    shutil.copy(Path(__file__).with_name("plain_loop.pyx"), folder)
    command = [sys.executable, "-m", "Cython.Build.Cythonize", "-i", "plain_loop.pyx"]
    subprocess.run(command, cwd=folder, check=True)
    sys.path.append(str(folder))
    return importlib.import_module("plain_loop")


@pytest.mark.parametrize(
    "peer", ["unrisk", "unrisk, 2 threads", "NumPy 256", "NumPy 1024", "NumPy 4096", "Cython loop"]
)
@pytest.mark.parametrize(("k", "n"), [(2, 4_000_000), (10, 1_000_000), (32, 60_000)])
def test_third_moment(timed, cython_loop, peer, k, n):
    views = np.random.default_rng(0).normal(size=(3, n, k))
    if peer.startswith("NumPy"):
        call = partial(blocked_moment, *views, int(peer.split()[1]))
    elif peer == "Cython loop":
        call = partial(cython_loop.third_moment, *views)
    else:
        call = partial(ur.kernels.third_moment, *views, threads=1 if peer == "unrisk" else 2)
    tensor = timed(f"moment, k = {k}", peer, call, 2 * n * k**3)
    assert tensor[0, 1, 1] == pytest.approx(
        np.mean(views[0, :, 0] * views[1, :, 1] * views[2, :, 1])
    )


@pytest.mark.parametrize("peer", ["unrisk", "NumPy float64 moment"])
def test_float32_sketch(timed, peer):
    rng = np.random.default_rng(0)
    views = rng.normal(size=(3, 4_000_000, 10)) + 1.6 * np.eye(10)[rng.integers(10, size=4_000_000)]
    single = views.astype(np.float32)

    def update():
        sketch = ur.RiskSketch(10)
        sketch.update(single, threads=1)
        return sketch.to_bytes()

    assert len(
        timed(
            "whole sketch update",
            peer,
            update if peer == "unrisk" else partial(blocked_moment, *views),
        )
    )


@pytest.mark.parametrize("peer", ["unrisk", "TensorLy"])
def test_tensor_power(timed, peer):
    vectors = np.linalg.qr(np.random.default_rng(0).normal(size=(20, 20)))[0]
    weights = np.arange(1, 21)
    tensor = np.einsum("c,ic,jc,lc->ijl", weights, vectors, vectors, vectors)
    calls = {
        "unrisk": lambda: (
            ur.kernels.tensor_power(tensor, 20, restarts=10, max_iterations=10).weights
        ),
        "TensorLy": lambda: symmetric_parafac_power_iteration(tensor, 20, 10, 10)[0],
    }
    np.testing.assert_allclose(
        np.sort(timed("tensor power, k = 20", peer, calls[peer])), weights, rtol=1e-3
    )


@pytest.mark.parametrize("peer", ["unrisk", "SciPy", "lap"])
def test_match(timed, peer):
    weights = np.random.default_rng(0).random((1000, 1000))
    calls = {
        "unrisk": lambda: ur.kernels.match(weights),
        "SciPy": lambda: linear_sum_assignment(weights, maximize=True)[1],
        "lap": lambda: lap.lapjv(1 - weights)[1],
    }
    np.testing.assert_array_equal(timed("matching, n = 1000", peer, calls[peer]), calls["SciPy"]())


def test_align(timed):
    joint = np.random.default_rng(0).normal(size=(5000, 1000))
    assert timed("align, K = 1000", "unrisk", lambda: ur.align(joint, np.arange(5000) % 1000)).valid


class Clocked:
    """A back end that adds up the time spent inside it."""

    def __init__(self, backend):
        self.backend = backend
        self.seconds = 0.0

    def __getattr__(self, name):
        def call(*args):
            start = time.perf_counter()
            result = getattr(self.backend, name)(*args)
            self.seconds += time.perf_counter() - start
            return result

        return call


@pytest.mark.filterwarnings("ignore::unrisk_fast.ReliabilityWarning")
@pytest.mark.parametrize("peer", ["unrisk", "unrisk, 2 threads", "NumPy back end"])
@pytest.mark.parametrize(
    ("k", "n"), [(2, 10**4), (10, 10**4), (10, 10**6), (30, 10**5), (100, 10**5)]
)
def test_whole_estimate(timed, monkeypatch, peer, k, n):
    rng = np.random.default_rng(0)
    y = rng.integers(k, size=n)
    views = rng.standard_normal((3, n, k), np.float32)
    views[:, np.arange(n), y] += 0.7 + 0.4 * np.log(k)
    name = "numpy" if peer.startswith("NumPy") else ur.backend()
    monkeypatch.setenv("UNRISK_BACKEND", name)
    monkeypatch.setitem(available(), name, clocked := Clocked(available()[name]))
    call = partial(ur.estimate_risk, views, threads=2 if "2" in peer else 1)
    compiled = None if name == "numpy" else lambda: clocked.seconds
    report = timed(
        f"estimate, {k} x {n:.0e}", peer, call, compiled=compiled, rounds=3 if n > 10**4 else 15
    )
    assert report.accuracy.value == pytest.approx(np.mean(views.sum(0).argmax(1) == y), abs=0.02)
