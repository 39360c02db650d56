import functools
import gc
import hashlib
import importlib.util
import json
import os
import pickle
import signal

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Small matrices gain nothing from threads.

import pytest
from hypothesis import HealthCheck, settings

from unrisk_fast._cli import main as command
from unrisk_fast._cli.main import main
from unrisk_fast.kernels._backend import available
from unrisk_fast.kernels._trees import Trees

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
gc.set_threshold(command.NEW_OBJECTS_PER_COLLECTION)
# Many tests run the command, and its parser never changes, so it is built once.
command.build_parser = functools.cache(command.build_parser)


@pytest.fixture(scope="session", autouse=True)
def one_openmp_thread():
    """scikit-learn's threads spin while they wait, which is very slow beside pytest's other
    workers. OMP_NUM_THREADS would stop that, but would take our kernels' threads away too."""
    if importlib.util.find_spec("sklearn"):
        importlib.import_module("sklearn")  # This loads OpenMP, which can only then be limited.
        importlib.import_module("threadpoolctl").threadpool_limits(1, "openmp")


@pytest.fixture(scope="session", autouse=True)
def trees_grown_once():
    """Many tests load one reference again and again, and the same inputs grow the same trees."""
    grown = {}
    grow = Trees.fitted

    @functools.wraps(grow)
    def fitted(*arrays, **options):
        key = hashlib.sha1(pickle.dumps((arrays, options))).digest()
        if key not in grown:
            grown[key] = grow(*arrays, **options)
        return grown[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trees, "fitted", fitted)
        yield


@pytest.fixture(params=list(available()))
def backend(request, monkeypatch):
    monkeypatch.setenv("UNRISK_BACKEND", request.param)
    return request.param


@pytest.fixture
def interruptible():
    """A shell's background jobs ignore Ctrl-C."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture
def unrisk(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty folder; gives its JSON, or else its text."""
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        exit_code = main(line.split())
        out, err = capsys.readouterr()
        assert exit_code == code, err
        if "--json" in line and out:
            return json.loads(out, parse_constant=pytest.fail)
        return out + err

    return run


@pytest.fixture
def job(capsys, monkeypatch, tmp_path):
    """A scheduled monitor, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return importlib.import_module("days").Job(capsys, monkeypatch)
