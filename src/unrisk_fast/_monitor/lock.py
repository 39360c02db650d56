"""Runs that share a checkpoint take turns."""

import contextlib
import fcntl
import os
from collections.abc import Callable, Iterator
from pathlib import Path


@contextlib.contextmanager
def taking_turns(checkpoint: str, tell: Callable[[str], None]) -> Iterator[None]:
    """Waits until no other run uses the checkpoint. The system frees the lock of a run that was
    killed, so none is ever stale. The checkpoint itself cannot hold it: each save replaces it."""
    target = Path(os.path.realpath(checkpoint))
    path = target.with_name(f".{target.name[:50]}.lock")
    while True:
        with path.open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                tell(f"waiting for another run that uses {checkpoint}")
                fcntl.flock(file, fcntl.LOCK_EX)
            if not os.fstat(file.fileno()).st_nlink:  # The run before has removed this file.
                continue
            try:
                yield
            finally:
                path.unlink(missing_ok=True)
            return
