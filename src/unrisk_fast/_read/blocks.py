"""Text in blocks of whole rows that are parsed on several threads. PyArrow parses a block first;
one that it refuses is parsed again in Python, which can say which cell is at fault."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.errors import InputError
from ..kernels._backend import thread_count
from .cells import Chunk

MAX_ROW_BYTES = 1 << 26


def whole_rows(pieces: Iterator[bytes], quoted: bool) -> Iterator[bytes]:
    """Cut at a line's end that is not inside quotes."""
    rest = b""
    for piece in pieces:
        data = rest + piece
        newline = b"\n" if b"\n" in data else b"\r"
        cut = last = data.rfind(newline) + 1
        quotes = data.count(b'"', 0, cut) if quoted and b'"' in data else 0
        for _ in range(1000):
            if quotes % 2 == 0 or not cut:
                break
            earlier = data.rfind(newline, 0, cut - 1) + 1
            quotes, cut = quotes - data.count(b'"', earlier, cut), earlier
        cut = cut if cut and quotes % 2 == 0 else last  # a stray quote opens nothing
        if cut:
            yield data[:cut]
        if len(rest := data[cut:]) > MAX_ROW_BYTES:
            raise InputError(f"a row is longer than {MAX_ROW_BYTES >> 20} MB")
    if rest:
        yield rest


def parsed(
    blocks: Iterator[bytes], line: int, parse: Callable[[bytes, int], Chunk]
) -> Iterator[Chunk]:
    """``parse(block, its first line's number)`` in order, a few blocks ahead."""
    workers = min(thread_count(None), 8)
    pending: deque[Future[Chunk]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for block in blocks:
            pending.append(pool.submit(parse, block, line))
            line += count_lines(block)
            if len(pending) > workers:
                yield pending.popleft().result()
        yield from (each.result() for each in pending)


def count_lines(block: bytes) -> int:
    ends = int(np.count_nonzero(np.frombuffer(block, np.uint8) == 10)) or block.count(b"\r")
    return ends + (block[-1:] not in b"\r\n")


def as_objects(cells: list[Any]) -> Array:
    return np.fromiter((None if isinstance(x, str) and not x.strip() else x for x in cells), object)
