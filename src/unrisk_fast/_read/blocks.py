"""Text in blocks of whole rows, which are parsed on several threads.

PyArrow parses a block first. It takes all of a block or none, so one that it refuses is parsed
again in Python, which keeps the good rows and can say which cell is at fault.
"""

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
MAX_QUOTED_LINES = 1000  # A quote that stays open for more lines is taken for a stray one.
MAX_WORKERS = 8  # Each worker holds a block in memory.


def whole_rows(pieces: Iterator[bytes], quoted: bool) -> Iterator[bytes]:
    """Cuts the text anew, so that each block ends with a row."""
    rest = b""
    for piece in pieces:
        text = rest + piece
        end = _end_of_last_row(text, quoted)
        if end:
            yield text[:end]
        rest = text[end:]
        if len(rest) > MAX_ROW_BYTES:
            raise InputError(f"a row is longer than {MAX_ROW_BYTES >> 20} MB")
    if rest:
        yield rest


def _end_of_last_row(text: bytes, quoted: bool) -> int:
    """Returns the last line's end that is outside quotes or, failing that, the last of all."""
    newline = b"\n" if b"\n" in text else b"\r"
    last_end = text.rfind(newline) + 1
    if not quoted or b'"' not in text:
        return last_end
    end = last_end
    n_quotes = text.count(b'"', 0, end)
    for _ in range(MAX_QUOTED_LINES):
        if n_quotes % 2 == 0:
            break
        start = text.rfind(newline, 0, end - 1) + 1
        n_quotes -= text.count(b'"', start, end)
        end = start
    return end if end and n_quotes % 2 == 0 else last_end


def parsed(
    blocks: Iterator[bytes], line: int, parse: Callable[[bytes, int], Chunk]
) -> Iterator[Chunk]:
    """Yields ``parse(block, the number of its first line)`` in order, and works a few ahead."""
    workers = min(thread_count(None), MAX_WORKERS)
    pending: deque[Future[Chunk]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for block in blocks:
            pending.append(pool.submit(parse, block, line))
            line += count_lines(block)
            if len(pending) > workers:
                yield pending.popleft().result()
        for future in pending:
            yield future.result()


def count_lines(block: bytes) -> int:
    n_feeds = int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
    n_ends = n_feeds or block.count(b"\r")
    return n_ends if block[-1:] in b"\r\n" else n_ends + 1


def as_objects(cells: list[Any]) -> Array:
    """Returns a column in which blank text is None."""
    filled = (None if isinstance(cell, str) and not cell.strip() else cell for cell in cells)
    return np.fromiter(filled, object)
