"""Runs a command, and turns failures into messages and exit codes."""

import atexit
import contextlib
import errno
import gc
import signal
import threading
import warnings
from collections.abc import Iterator, Sequence

from .._core.errors import InputError, MissingExtraError, ReliabilityWarning, spelling
from .outputs import check_outputs, say, status_stream, write
from .parser import build_parser

# A message names an option by its Python argument. These are the flags that stand for them.
FLAGS = {
    "allow_missing": "--allow-missing",
    "classes": "--classes",
    "costs": "--cost",
    "date_order": "--date-order",
    "features": "--features",
    "kind": "--kind",
    "kind='values'": "--kind values",
    "kind='votes'": "--kind votes",
    "loss": "--loss",
    "labels": "--labels",
    "max_age": "--max-age",
    "model": "--model",
    "offset": "--offset",
    "positive": "--positive",
    "reference": "--reference",
    "sample_size": "--sample-size",
    "second_pass": "--second-pass",
    "threshold": "--threshold",
    "views": "--views",
    "weights": "--weight",
}
EXIT_BAD_INPUT = 2
EXIT_SYSTEM_FAILED = 5
EXIT_INTERRUPTED = 130
EXIT_TERMINATED = 143
NEW_OBJECTS_PER_COLLECTION = 50_000
BAD_PATHS = (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError)


@contextlib.contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """A scheduler ends a job with SIGTERM, which would otherwise leave a half-written file."""

    def unwind(*_: object) -> None:
        raise SystemExit(EXIT_TERMINATED)

    with contextlib.ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            undo.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, unwind))
        yield


def main(argv: Sequence[str] | None = None) -> int:
    flags = build_parser().parse_args(argv)
    if argv is None:
        # Python would search the libraries' objects for cycles again and again while they load, and
        # once more at exit. Both searches delay every command, and find next to nothing.
        gc.set_threshold(NEW_OBJECTS_PER_COLLECTION)
        atexit.register(gc.freeze)
    try:
        check_outputs(flags)
        stream = status_stream(flags)
        from .commands import run  # This loads NumPy, which --help should not wait for.

        with warnings.catch_warnings(), spelling(FLAGS), _unwinding_on_sigterm():
            warnings.simplefilter("ignore", ReliabilityWarning)  # The output has the verdict.
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            text, code = run(flags)
        write(text, stream)
        return code
    except KeyboardInterrupt:
        say("interrupted")
        return EXIT_INTERRUPTED
    except (InputError, MissingExtraError) as error:
        say(f"error: {error}")
        return EXIT_BAD_INPUT
    except MemoryError as error:
        say(f"error: out of memory. {error}".strip())
        return EXIT_SYSTEM_FAILED
    except OSError as error:
        say(f"error: {error}")
        is_bad_path = isinstance(error, BAD_PATHS) or error.errno == errno.ENAMETOOLONG
        return EXIT_BAD_INPUT if is_bad_path else EXIT_SYSTEM_FAILED
