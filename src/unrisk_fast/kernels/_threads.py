"""Work on several chunks of rows at once.

A kernel shares its own rows among threads, but the NumPy between two kernels runs on one. Both
release the GIL, so a whole chunk's work on each thread keeps the cores busier.
"""

import contextvars
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from itertools import islice
from typing import TypeVar

from ._backend import thread_count, using_threads

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each holds a chunk in memory, and needs the GIL now and then. Any more threads go to the kernels.
MOST_AT_ONCE = 8


def mapped(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Is `map`, on as many threads as are allowed. Results and errors come in the items' order."""
    threads = thread_count(None)
    items = iter(items)
    while wave := list(islice(items, min(threads, MOST_AT_ONCE))):
        if len(wave) == 1:
            yield work(wave[0])
        else:
            yield from (future.result() for future in _at_once(work, wave, threads // len(wave)))


def _at_once(work: Callable[[Item], Result], wave: list[Item], each: int) -> list[Future[Result]]:
    """Gives ``each`` item so many threads. A `ThreadPoolExecutor` would refuse the work of a user's
    thread that outlives the main one."""
    futures: list[Future[Result]] = [Future() for _ in wave]

    def run(position: int) -> None:
        try:
            with using_threads(each):
                futures[position].set_result(work(wave[position]))
        except Exception as error:
            futures[position].set_exception(error)

    helpers = []
    own = [0]
    for position in range(1, len(wave)):
        helper = threading.Thread(target=contextvars.copy_context().run, args=(run, position))
        try:
            helper.start()
            helpers.append(helper)
        except RuntimeError:  # The system has no more threads to give.
            own.append(position)
    try:
        for position in own:
            run(position)
    finally:
        for helper in helpers:
            helper.join()
    return futures
