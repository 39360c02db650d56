"""Work on several chunks of rows at once.

A kernel shares its own rows among threads, but the NumPy between two kernels runs on one thread.
Kernels and NumPy both release the GIL, so giving each thread a whole chunk keeps the cores busier.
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

# At most so many chunks are worked on at once, because each takes memory and needs the GIL now and
# then. Any further threads go to the kernels that those chunks call.
MOST_AT_ONCE = 8


def mapped(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yields ``work(item)`` for each item, and uses as many threads as are allowed. Results and
    errors come in the items' order.

    The work must not read a `cached_property` that its caller is computing, even on another object.
    On Python 3.11 all objects share that property's lock, so the work would wait for ever.
    """
    threads = thread_count(None)
    items = iter(items)
    while wave := list(islice(items, min(threads, MOST_AT_ONCE))):
        if len(wave) == 1:
            yield work(wave[0])
        else:
            yield from (future.result() for future in _at_once(work, wave, threads // len(wave)))
        wave.clear()  # This frees the chunks before the next are read.


def _at_once(
    work: Callable[[Item], Result], wave: list[Item], threads_each: int
) -> list[Future[Result]]:
    """Runs every item on a thread of its own. It uses no `ThreadPoolExecutor`, because that refuses
    the work of a user's thread that outlives the main one."""
    futures: list[Future[Result]] = [Future() for _ in wave]

    def run(position: int) -> None:
        try:
            with using_threads(threads_each):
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
