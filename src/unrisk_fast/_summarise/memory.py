"""Checks that a sample and its fit will have enough memory, before they take any."""

import contextlib
import functools
import math
import os

from .._core.cgroups import limits
from .._core.errors import InputError, option
from .._data.schema import Schema

# So many copies of a sample exist while it is merged, or beside the fit's statistics.
WORKING_COPIES = 3
# The report's tables and the solver hold so many (width, width) matrices for each source.
SQUARE_MATRICES = 12


@functools.cache
def _machine_bytes() -> float:
    sizes = [math.inf]
    with contextlib.suppress(AttributeError, ValueError, OSError):
        sizes.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for of_group in *limits("", "memory.max"), *limits("memory", "memory.limit_in_bytes"):
        sizes += of_group
    return min(sizes)


def memory_limit() -> float:
    """Returns the bytes of ``UNRISK_MEMORY_GB``, or else those of the machine or its container."""
    setting = os.environ.get("UNRISK_MEMORY_GB")
    if not setting:
        return _machine_bytes()
    with contextlib.suppress(ValueError):
        if float(setting) > 0:
            return float(setting) * 1e9
    raise InputError(f"UNRISK_MEMORY_GB must be a number above 0; got {setting!r}")


def check_memory(schema: Schema, sample_size: int) -> None:
    n_sources = len(schema.sources)
    width = schema.target.width
    n_values = schema.n_cells
    # The scores and features are float32. A row's constants and weights are float64.
    row_bytes = 4 * n_values + 8 * (n_sources + 3)
    matrix_bytes = 8 * width * width
    needed = WORKING_COPIES * sample_size * row_bytes + SQUARE_MATRICES * n_sources * matrix_bytes
    limit = memory_limit()
    if needed > limit:
        raise InputError(
            f"a sample of {sample_size:,} rows of {n_values:,} values needs about "
            f"{needed / 1e9:.3g} GB, and the limit is {limit / 1e9:.3g} GB (UNRISK_MEMORY_GB, or "
            f"this machine's memory); lower {option('sample_size')}"
        )
