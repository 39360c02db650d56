"""Who may read a file that holds rows of other files."""

import os
import stat
from collections.abc import Iterable
from pathlib import Path

OWNER = stat.S_IRWXU
EVERYONE = stat.S_IRWXU | stat.S_IRWXG | stat.S_IRWXO


def widest_mode(target: Path, sources: Iterable[Path]) -> int:
    """Returns the permissions that ``target`` may have, if nobody is to read in it what they cannot
    read in its sources. A folder that holds both keeps people from both alike."""
    folder = target.parent.stat()
    group = folder.st_gid if folder.st_mode & stat.S_ISGID else os.getegid()
    mode = EVERYONE
    for source in sources:
        source = Path(os.path.realpath(source))
        if not source.is_file():  # Nothing is known of where a pipe's rows came from.
            return OWNER
        mode &= _open_to(source, stat.S_IRGRP, stat.S_IROTH, group)
        for above in source.parents:
            if above not in target.parents:
                mode &= _open_to(above, stat.S_IXGRP, stat.S_IXOTH, group)
    return mode


def _open_to(path: Path, for_group: int, for_others: int, group: int) -> int:
    status = path.stat()
    if not status.st_mode & for_group:
        return OWNER
    if status.st_mode & for_others:
        return EVERYONE
    return OWNER | stat.S_IRWXG if status.st_gid == group else OWNER
