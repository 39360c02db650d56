"""Every instruction set releases the GIL through the same code, so one back end is enough."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize("rows", [200, 5000, 1_000_000])
def test_a_daemon_thread_in_a_kernel_lets_the_interpreter_exit(rows):
    program = f"""
import threading, time, numpy, unrisk_fast
a, kernel = numpy.ones(({rows}, 16)), unrisk_fast.kernels.third_moment
def work():
    while True: kernel(a, a, a)
for _ in range(3): threading.Thread(target=work, daemon=True).start()
time.sleep(0.1)
"""
    assert [subprocess.run([sys.executable, "-c", program]).returncode for _ in range(3)] == [0] * 3


def test_so_does_a_daemon_thread_in_its_very_first_call():
    # The main thread exits when the other first lets go of the GIL, and hands it back too late.
    program = """
import _thread, os, sys, time, numpy, unrisk_fast.kernels._backend as kernels
if sys.platform == "linux": os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
class Slow:
    def __del__(self, sleep=time.sleep): sleep(0.2)
a, third_sum, calls = numpy.ones((50, 4)), kernels.active().third_sum, _thread.allocate_lock()
def work():
    calls.release()
    sum(range(2_000_000))
    third_sum([a, a, a], 1)
sys.slow = Slow()
sys.setswitchinterval(100)
calls.acquire()
_thread.start_new_thread(work, ())
calls.acquire()
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
