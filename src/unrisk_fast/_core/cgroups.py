"""The limits that Linux puts on this process."""

import contextlib
from collections.abc import Iterator
from pathlib import Path


def limits(controller: str, *files: str, root: Path = Path("/")) -> Iterator[list[int]]:
    """Yields the numbers in the files, for our control group and for each one above it, because
    any of them may bind. ``controller`` names the folder in cgroups v1, and is empty for v2."""
    for group in _groups(controller, root):
        folder = root / "sys/fs/cgroup" / controller / group
        # A group without a limit lacks the file, or has the word "max" in it.
        with contextlib.suppress(OSError, ValueError):
            yield [int(word) for name in files for word in (folder / name).read_text().split()]


def _groups(controller: str, root: Path) -> list[Path]:
    """Returns our group and its ancestors, or only the top one if ours is unknown."""
    groups = [Path()]
    with contextlib.suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if controller in controllers.split(","):
                group = Path(name.lstrip("/"))
                groups = [group, *group.parents]
    return groups
