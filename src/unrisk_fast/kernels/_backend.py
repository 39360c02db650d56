"""Which kernels run, and on how many threads."""

import contextlib
import contextvars
import functools
import math
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from .._core.cgroups import limits
from .._core.errors import BackendWarning, check_choice, check_count
from . import _numpy

if TYPE_CHECKING:
    from . import _native

_CHOSEN: "contextvars.ContextVar[tuple[_native.Backend | _numpy.Backend, int] | None]"
_CHOSEN = contextvars.ContextVar("backend and threads", default=None)


@functools.cache
def available() -> "dict[str, _native.Backend | _numpy.Backend]":
    """The back ends that this machine can run, fastest first."""
    try:
        from ._native import backends
    except ImportError:
        return {"numpy": _numpy.Backend()}
    return {**{each.name: each for each in backends()}, "numpy": _numpy.Backend()}


@functools.cache
def _fastest() -> str:
    name = next(iter(available()))
    if name == "numpy":
        warnings.warn(
            "unrisk_fast was installed without its C++ kernels and uses the slower NumPy ones. "
            "Reinstall it with a C++17 compiler, or set UNRISK_BACKEND=numpy to silence this.",
            BackendWarning,
            stacklevel=2,
        )
    return name


def backend() -> str:
    """The kernels in use: the fastest that the machine can run, unless the variable
    ``UNRISK_BACKEND`` names others.

    Returns
    -------
    str
        ``"avx512"``, ``"avx2"``, ``"baseline"`` or ``"numpy"``.

    Examples
    --------
    >>> ur.backend() in ("avx512", "avx2", "baseline", "numpy")
    True
    """
    name = os.environ.get("UNRISK_BACKEND") or _fastest()
    check_choice("UNRISK_BACKEND", name, available())
    return name


def active() -> "_native.Backend | _numpy.Backend":
    return available()[backend()]


@contextlib.contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    """Sets the number of threads for every kernel that is not given one. It fixes the back end too,
    as looking either up takes as long as a small sweep."""
    token = _CHOSEN.set((active(), thread_count(threads)))
    try:
        yield
    finally:
        _CHOSEN.reset(token)


def chosen() -> "tuple[_native.Backend | _numpy.Backend, int]":
    return _CHOSEN.get() or (active(), thread_count(None))


def thread_count(threads: int | None) -> int:
    """By default, the least of the CPU affinity, the cgroup quota and ``OMP_NUM_THREADS``."""
    if threads is not None:
        check_count("threads", threads)
        return min(int(threads), 1024)
    if fixed := _CHOSEN.get():
        return fixed[1]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    bounds = cores, cgroup_quota(), int(asked) if asked.isdecimal() else None
    return min(filter(None, bounds), default=1)


@functools.cache
def cgroup_quota(root: Path = Path("/")) -> int | None:
    found = [*limits("", "cpu.max", root=root)]
    found += limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us", root=root)
    return min((math.ceil(x[0] / x[1]) for x in found if len(x) == 2 and min(x) > 0), default=None)
