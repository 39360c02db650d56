"""The limits that Linux puts on this process."""

import contextlib
from collections.abc import Iterator
from pathlib import Path


def limits(controller: str, *files: str, root: Path = Path("/")) -> Iterator[list[int]]:
    """The numbers in the files, for our group and each one above it, as any of them may bind.
    ``controller`` is the folder of version 1, or empty for version 2."""
    groups = [Path()]
    with contextlib.suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if controller in controllers.split(","):
                groups = list(Path(name.lstrip("/"), "file").parents)
    for folder in (root / "sys/fs/cgroup" / controller / group for group in groups):
        with contextlib.suppress(OSError, ValueError):  # "max" means that there is no limit
            yield [int(word) for name in files for word in (folder / name).read_text().split()]
