"""Where a command writes."""

import contextlib
import os
import re
import sys
import tempfile
from argparse import Namespace
from typing import TextIO

from .._core.errors import OF_THE_SYSTEM, InputError

OUTPUTS = ("output", "html", "csv", "checkpoint", "page")


def outputs_of(flags: Namespace) -> list[str]:
    return list(filter(None, map(vars(flags).get, OUTPUTS)))


def check_outputs(flags: Namespace) -> None:
    """Before the work, so that a long run does not end in a path that cannot be written."""
    seen = set()
    for path in outputs_of(flags):
        folder = os.path.dirname(real := os.path.realpath(path)) or os.curdir
        is_device = os.path.exists(path) and not os.path.isfile(path)
        if os.path.isdir(path) or path.endswith(os.sep) or not (is_device or os.path.isdir(folder)):
            raise InputError(f"{path}: cannot be written: it is a folder, or its folder is missing")
        if real in seen and real != os.path.realpath(os.devnull):
            raise InputError(f"{path}: is named for two outputs")
        if not is_device:
            with contextlib.suppress(FileNotFoundError):
                os.stat(path)  # fails for a name that is too long
            try:
                tempfile.TemporaryFile(dir=folder).close()
            except OSError as error:
                if error.errno in OF_THE_SYSTEM:
                    raise
                raise InputError(f"{path}: cannot be written: {error.strerror}") from None
        seen.add(real)


def status_stream(flags: Namespace) -> TextIO | None:
    """Standard error, if one of the outputs is standard output."""
    for path in outputs_of(flags):
        with contextlib.suppress(OSError, AttributeError, ValueError):
            if os.path.samestat(os.stat(path), os.fstat(sys.stdout.fileno())):
                return sys.stderr
    return sys.stdout


def write(text: str, stream: TextIO | None) -> None:
    """Control characters would drive the terminal. A reader that has gone, as head does, or was
    never there, has all that it wants."""
    if stream is None:
        return
    text = re.sub(r"[\0-\t\v-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)
    encoding = stream.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # or exit would try again
        if not isinstance(error, BrokenPipeError):
            raise


def say(message: str) -> None:
    with contextlib.suppress(OSError):
        write(f"unrisk: {message}", sys.stderr)
