"""Which kernels run, and on how many threads."""

import contextlib
import contextvars
import functools
import math
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from .._core.cgroups import limits
from .._core.errors import BackendWarning, check_choice, check_count
from . import _numpy

if TYPE_CHECKING:
    from . import _native

Backend: TypeAlias = "_native.Backend | _numpy.Backend"
MOST_THREADS = 1024

_CHOSEN: contextvars.ContextVar[tuple[Backend, int] | None] = contextvars.ContextVar(
    "backend and threads", default=None
)


@functools.cache
def available() -> dict[str, Backend]:
    """Returns the back ends that this machine can run, fastest first."""
    try:
        from ._native import backends
    except ImportError:
        return {"numpy": _numpy.Backend()}
    return {native.name: native for native in backends()} | {"numpy": _numpy.Backend()}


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


def active() -> Backend:
    return available()[backend()]


@contextlib.contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    """Sets the number of threads for every kernel that is not given one. It fixes the back end too,
    because looking either up takes as long as a small sweep."""
    token = _CHOSEN.set((active(), thread_count(threads)))
    try:
        yield
    finally:
        _CHOSEN.reset(token)


def chosen() -> tuple[Backend, int]:
    """Returns the back end and the number of threads for a sweep."""
    return _CHOSEN.get() or (active(), thread_count(None))


def thread_count(threads: int | None) -> int:
    """The default is the least of the CPU affinity, the cgroup quota and ``OMP_NUM_THREADS``."""
    if threads is not None:
        check_count("threads", threads)
        return min(int(threads), MOST_THREADS)
    if fixed := _CHOSEN.get():
        return fixed[1]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # OpenMP allows a list, with one number for each level of nesting.
    setting = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    asked = int(setting) if setting.isdecimal() else None
    return min(filter(None, [cores, cgroup_quota(), asked]), default=1)


@functools.cache
def cgroup_quota(root: Path = Path("/")) -> int | None:
    """Returns how many cores' worth of time the control groups allow, if they limit it."""
    of_v2 = limits("", "cpu.max", root=root)
    of_v1 = limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us", root=root)
    pairs = [numbers for numbers in [*of_v2, *of_v1] if len(numbers) == 2 and min(numbers) > 0]
    return min((math.ceil(quota / period) for quota, period in pairs), default=None)


# The extension is loaded on import, because a daemon thread that loaded it while the interpreter
# exits would abort the process.
available()
