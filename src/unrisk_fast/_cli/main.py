"""Runs a command, and turns failures into messages and exit codes."""

import os
import re
import sys
import warnings
from collections.abc import Sequence

from .._errors import InputError, MissingExtraError, ReliabilityWarning
from .parser import build_parser

FLAGS = {
    "classes": "--classes",
    "kind": "--kind",
    "reference": "--reference",
    "labels": "--label",
    "offset": "--offset",
    "model": "--model",
}


def in_flags(text: str) -> str:
    """Remedies name Python's arguments; here they are flags."""
    return re.sub(rf"\b({'|'.join(FLAGS)})=(?=[\s,.;]|$)", lambda found: FLAGS[found[1]], text)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    try:
        from .commands import run

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ReliabilityWarning)  # the output has the verdict
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            text, code = run(arguments)
        encoding = sys.stdout.encoding or "utf-8"
        text = text if arguments.json else in_flags(text)
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
        return code
    except KeyboardInterrupt:
        _say("interrupted")
        return 130
    except BrokenPipeError:  # the reader, such as head, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return code
    except (InputError, MissingExtraError) as error:
        _say(f"error: {in_flags(str(error))}")
        return 2
    except (OSError, MemoryError) as error:
        _say(f"error: {error or 'out of memory'}")
        mistakes = FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError
        return 2 if isinstance(error, mistakes) else 5


def _say(message: str) -> None:
    print(f"unrisk: {message}", file=sys.stderr)
