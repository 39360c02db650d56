"""The memory that samples and their fit will take, checked before they take it."""

import contextlib
import functools
import math
import os

from .._core.cgroups import limits
from .._core.errors import InputError, option
from .._data.schema import Schema

WORKING_COPIES = 3  # of one sample: while it is merged, or beside the fit's statistics
CLASS_MATRICES = 12  # of classes x classes doubles for each view, in the tables and the solver


@functools.cache
def _machine_bytes() -> float:
    found = [math.inf]
    with contextlib.suppress(AttributeError, ValueError, OSError):
        found.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for each in *limits("", "memory.max"), *limits("memory", "memory.limit_in_bytes"):
        found += each
    return min(found)


def memory_limit() -> float:
    """In bytes: ``UNRISK_MEMORY_GB``, or else what the machine or its container has."""
    if not (text := os.environ.get("UNRISK_MEMORY_GB")):
        return _machine_bytes()
    with contextlib.suppress(ValueError):
        if float(text) > 0:
            return float(text) * 1e9
    raise InputError(f"UNRISK_MEMORY_GB must be a number above 0; got {text!r}")


def check_memory(schema: Schema, sample_size: int) -> None:
    width, k = len(schema.sources), schema.target.width
    values = width * k + len(schema.features)
    needed = (
        WORKING_COPIES * sample_size * (4 * values + 8 * (width + 3))
        + 8 * CLASS_MATRICES * width * k * k
    )
    if needed > (limit := memory_limit()):
        raise InputError(
            f"a sample of {sample_size:,} rows of {values:,} values needs about {needed / 1e9:.3g} "
            f"GB, and the limit is {limit / 1e9:.3g} GB (UNRISK_MEMORY_GB, or this machine's "
            f"memory); lower {option('sample_size')}"
        )
