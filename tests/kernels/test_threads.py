import subprocess
import sys
import threading

import pytest

from unrisk_fast.kernels._backend import thread_count, using_threads
from unrisk_fast.kernels._threads import mapped


@pytest.mark.parametrize("threads", [1, 2, 3, 20])
def test_results_come_in_order(threads):
    with using_threads(threads):
        assert list(mapped(lambda x: x * x, range(25))) == [x * x for x in range(25)]


def test_items_run_at_once_and_share_the_threads():
    both = threading.Barrier(2, timeout=30)

    def work(_):
        both.wait()
        return thread_count(None)

    with using_threads(6):
        assert list(mapped(work, "ab")) == [3, 3]
        assert list(mapped(lambda _: thread_count(None), "a")) == [6]


def test_the_first_error_is_raised_after_the_results_before_it():
    results = []
    with using_threads(4), pytest.raises(KeyError, match="b"):
        results.extend(mapped({"a": 1}.__getitem__, "abc"))
    assert results == [1]


def test_the_work_is_done_when_the_system_has_no_more_threads(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    with using_threads(3):
        assert list(mapped(abs, [-1, -2, -3])) == [1, 2, 3]


def test_a_thread_that_outlives_the_main_one_can_use_it():
    program = """
import threading
from unrisk_fast.kernels._backend import using_threads
from unrisk_fast.kernels._threads import mapped
def job():
    threading.main_thread().join()
    with using_threads(2):
        print(list(mapped(abs, [-1, -2])))
threading.Thread(target=job).start()
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[1, 2]\n"
