"""The package's error and warnings, and the checks on plain arguments that raise the error."""

import contextlib
import errno
import importlib
import math
import warnings
from collections.abc import Collection, Iterator, Mapping
from contextvars import ContextVar
from numbers import Integral, Real
from types import ModuleType

OF_THE_SYSTEM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
"""A full disk, a spent quota and a limit on file size are never the input's fault."""

NOT_SUPPORTED = (
    "Multi-label and multi-output models, rankings and detection are not supported. Judge each "
    "label or output as a model of its own. For a ranking or a detector, label a random sample and "
    "compute your own metric on it"
)


class InputError(ValueError):
    """Input that cannot be used. The message names the view, row or column at fault.

    Examples
    --------
    >>> try:
    ...     ur.estimate_risk(views[:2])
    ... except ur.InputError as error:
    ...     print(error)
    need at least three views and at most 64; got 2: 0, 1
    """


class ReliabilityWarning(UserWarning):
    """A result whose verdict is not ``"reliable"``. The message holds its reasons.

    Examples
    --------
    >>> import warnings
    >>> warnings.simplefilter("ignore", ur.ReliabilityWarning)
    """


class BackendWarning(UserWarning):
    """The C++ kernels are not installed, so the slower NumPy ones are in use.

    Examples
    --------
    >>> import warnings
    >>> warnings.simplefilter("ignore", ur.BackendWarning)
    """


class MissingExtraError(ImportError):
    """An optional package is needed. The message says how to install it."""


_SPELLING: ContextVar[Mapping[str, str]] = ContextVar("spelling")


def option(name: str, value: str = "") -> str:
    """Returns how the user would type this argument at the front end that is running."""
    spellings = _SPELLING.get({})
    return spellings.get(f"{name}={value}") or spellings.get(name, f"{name}={value}")


def noun(word: str) -> str:
    """Returns the running job's word for it. For example, a comparison calls its views models."""
    return _SPELLING.get({}).get(word, word)


@contextlib.contextmanager
def spelling(options: Mapping[str, str]) -> Iterator[None]:
    """Sets what `option` and `noun` return, within the block."""
    token = _SPELLING.set({**_SPELLING.get({}), **options})
    try:
        yield
    finally:
        _SPELLING.reset(token)


def warn_unless_reliable(verdict: str, reasons: tuple[str, ...], stacklevel: int = 3) -> None:
    if verdict != "reliable":
        warnings.warn(f"{verdict}: {' '.join(reasons)}", ReliabilityWarning, stacklevel=stacklevel)


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")


def check_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}; got {value!r}")


def check_between(name: str, value: object, low: float = 0, high: float = math.inf) -> None:
    """Both ends are excluded."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
        wanted = f"above {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
        raise InputError(f"{name} must be a finite number {wanted}; got {value!r}")


def import_extra(module: str, extra: str) -> ModuleType:
    """Imports an optional package, or says which of our extras installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"this needs {module}, from the {extra!r} extra: "
            f'run pip install ".[{extra}]" in the unrisk_fast source folder'
        ) from error
