"""Where a command writes."""

import contextlib
import os
import re
import sys
import tempfile
from argparse import Namespace
from typing import TextIO

from .._core.errors import OF_THE_SYSTEM, InputError

OUTPUT_FLAGS = ("output", "html", "csv", "checkpoint", "page")
CONTROL_CHARACTER = re.compile(r"[\0-\t\v-\x1f\x7f-\x9f]")


def outputs_of(flags: Namespace) -> list[str]:
    return [path for name in OUTPUT_FLAGS if (path := getattr(flags, name, None))]


def check_outputs(flags: Namespace) -> None:
    """This comes before the work, so that a long run does not end at a path it cannot write."""
    seen = set()
    for path in outputs_of(flags):
        _check_writable(path)
        real_path = os.path.realpath(path)
        if real_path in seen and real_path != os.path.realpath(os.devnull):
            raise InputError(f"{path}: is named for two outputs")
        seen.add(real_path)


def _check_writable(path: str) -> None:
    folder = os.path.dirname(os.path.realpath(path)) or os.curdir
    is_folder = os.path.isdir(path) or path.endswith(os.sep)
    is_device = os.path.exists(path) and not os.path.isfile(path)
    if is_folder or not (is_device or os.path.isdir(folder)):
        raise InputError(f"{path}: cannot be written: it is a folder, or its folder is missing")
    if is_device:
        return
    with contextlib.suppress(FileNotFoundError):
        os.stat(path)  # This fails for a name that is too long.
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        if error.errno in OF_THE_SYSTEM:
            raise
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None


def status_stream(flags: Namespace) -> TextIO | None:
    """Returns where to print the result: to standard error if an output is standard output."""
    for path in outputs_of(flags):
        with contextlib.suppress(OSError, AttributeError, ValueError):
            if os.path.samestat(os.stat(path), os.fstat(sys.stdout.fileno())):
                return sys.stderr
    return sys.stdout


def write(text: str, stream: TextIO | None) -> None:
    """Prints the text with its control characters escaped, because they would drive the terminal.
    It is no error if the stream is closed, or if its reader has gone, as ``head`` does."""
    if stream is None:
        return
    text = CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], text)
    encoding = stream.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except OSError as error:
        # Without this, Python would flush the stream again as it exits, and fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not isinstance(error, BrokenPipeError):
            raise


def say(message: str) -> None:
    with contextlib.suppress(OSError):
        write(f"unrisk: {message}", sys.stderr)
