"""Runs a command, and turns failures into messages and exit codes."""

import os
import sys
import warnings
from collections.abc import Sequence

from .._core.errors import InputError, MissingExtraError, ReliabilityWarning, spelling
from .parser import build_parser

SAME_NAMES = (
    "classes kind reference offset model features threshold positive allow_missing sample_size "
    "second_pass"
)
FLAGS = {name: f"--{name.replace('_', '-')}" for name in SAME_NAMES.split()}
FLAGS |= {"labels": "--labels", "costs": "--cost", "weights": "--weight"}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    try:
        from .commands import run

        with warnings.catch_warnings(), spelling(FLAGS):
            warnings.simplefilter("ignore", ReliabilityWarning)  # the output has the verdict
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            text, code = run(arguments)
        encoding = sys.stdout.encoding or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
        return code
    except KeyboardInterrupt:
        _say("interrupted")
        return 130
    except BrokenPipeError:  # the reader, such as head, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return code
    except (InputError, MissingExtraError) as error:
        _say(f"error: {error}")
        return 2
    except (OSError, MemoryError) as error:
        _say(f"error: {error or 'out of memory'}")
        mistakes = FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError
        return 2 if isinstance(error, mistakes) else 5


def _say(message: str) -> None:
    print(f"unrisk: {message}", file=sys.stderr)
