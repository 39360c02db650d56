"""Runs a command, and turns failures into messages and exit codes."""

import errno
import warnings
from collections.abc import Sequence

from .._core.errors import InputError, MissingExtraError, ReliabilityWarning, spelling
from .outputs import check_outputs, say, status_stream, write
from .parser import build_parser

SAME_NAMES = (
    "views classes kind reference offset model features threshold positive allow_missing "
    "sample_size second_pass date_order"
)
FLAGS = {name: f"--{name.replace('_', '-')}" for name in SAME_NAMES.split()}
FLAGS |= {"labels": "--labels", "costs": "--cost", "weights": "--weight"}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    try:
        check_outputs(arguments)
        stream = status_stream(arguments)
        from .commands import run

        with warnings.catch_warnings(), spelling(FLAGS):
            warnings.simplefilter("ignore", ReliabilityWarning)  # the output has the verdict
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            text, code = run(arguments)
        write(text, stream)
        return code
    except KeyboardInterrupt:
        say("interrupted")
        return 130
    except (InputError, MissingExtraError) as error:
        say(f"error: {error}")
        return 2
    except MemoryError as error:
        say(f"error: out of memory. {error}".strip())
        return 5
    except OSError as error:
        say(f"error: {error}")
        mistakes = FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError
        return 2 if isinstance(error, mistakes) or error.errno == errno.ENAMETOOLONG else 5
