"""The files that a command was given, by name, by glob or by folder.

`pyarrow.dataset` could walk a folder, but only for files of one format, and never NumPy's.
"""

import contextlib
import csv
import glob
import os
import re
import sys
import warnings
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from .._core.errors import OF_THE_SYSTEM, InputError
from .._core.names import brief
from .._data import storage
from .cells import Source
from .formats import Dialect, binary_layout, open_source
from .numpy_files import NumpySource, StoredArray, holds_one_view

# A folder gives the files with these names, which may also end in .gz.
READ = re.compile(
    r"[^_].*\.(parquet|pq|arrows?|feather|ipc|np[yz]|[ct]sv|jsonl|ndjson)|part-.*\.json"
)
OTHER_COMPRESSIONS = (".zst", ".zstd", ".bz2", ".xz", ".lz4", ".snappy", ".deflate", ".zip")
# Writers such as Spark leave these files beside their output. They hold no rows.
MARKER = re.compile(r"_(SUCCESS|(common_)?metadata|(started|committed)_\d+)")
# These tables keep the files that were removed from them, and only their logs tell which.
TABLE_LOGS = {"Delta": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json"}
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# The libraries raise these for a damaged file.
DAMAGE = (
    ValueError,
    EOFError,
    OSError,
    NotImplementedError,
    zipfile.BadZipFile,
    zlib.error,
    csv.Error,
)


@dataclass(frozen=True)
class Input:
    paths: tuple[Path, ...]
    """One file, or one .npy file for each view. Standard input has none."""

    def __str__(self) -> str:
        return ", ".join(map(str, self.paths)) or "standard input"

    @property
    def can_be_read_again(self) -> bool:
        return bool(self.paths) and all(path.is_file() for path in self.paths)

    @property
    def is_binary(self) -> bool:
        """Ask this only of an input that can be read again."""
        return binary_layout(self.paths[0]) is not None

    @property
    def is_stored(self) -> bool:
        """Whether it is a sketch or a reference. A pipe is not looked at, which would drain it."""
        return len(self.paths) == 1 and self.paths[0].is_file() and storage.is_stored(self.paths[0])

    @property
    def partitions(self) -> dict[str, str | None]:
        """The columns that folders such as ``day=2025-03-29`` hold."""
        if not self.paths:
            return {}
        columns = {}
        for folder in filter(_is_partition, Path(os.path.abspath(self.paths[0])).parent.parts):
            name, value = map(unquote, folder.split("=", 1))
            columns[name] = None if value == NULL_PARTITION else value
        return columns

    @contextlib.contextmanager
    def open(self, dialect: Dialect) -> Iterator[Source]:
        """Whatever goes wrong while it is open is reported with the file's name."""
        try:
            with contextlib.ExitStack() as stack:
                yield self._source(dialect, stack)
        except InputError as error:
            raise InputError(f"{self}: {error}") from None
        except DAMAGE as error:
            if getattr(error, "errno", None) in OF_THE_SYSTEM:
                raise
            raise InputError(f"{self}: cannot be read: {error}") from None

    def _source(self, dialect: Dialect, stack: contextlib.ExitStack) -> Source:
        if not self.paths:
            return open_source(standard_input(), dialect, stack)
        streams = {path: stack.enter_context(path.open("rb")) for path in self.paths}
        if len(streams) == 1:
            return open_source(streams[self.paths[0]], dialect, stack)
        views = {path.stem: StoredArray(stream, path.name) for path, stream in streams.items()}
        return NumpySource(views)


def standard_input() -> Any:
    if sys.stdin is None:
        raise InputError("it is closed")
    return sys.stdin.buffer


def find_inputs(
    patterns: Sequence[str], stored: bool = False, aside: Collection[str] = ()
) -> list[Input]:
    """Finds files, globs, folders and ``-``. A file that is named twice is read once.

    A folder gives its files of scores or, if ``stored``, its sketches. Neither a folder nor a glob
    gives a file whose real path is in ``aside``.
    """
    by_real_path: dict[str, Path] = {}
    for pattern in patterns:
        if pattern != "-":
            for path in _files_matching(pattern, stored, aside):
                by_real_path.setdefault(os.path.realpath(path), path)
    paths = list(by_real_path.values())
    if len(paths) > 1 and all(map(holds_one_view, paths)):
        if len({path.stem for path in paths}) < len(paths):
            raise InputError("each .npy file is one view, named by its file, but two share a name")
        return [Input(tuple(paths))]
    inputs = [Input((path,)) for path in paths]
    if "-" in patterns:
        inputs.append(Input(()))
    return inputs


def _files_matching(pattern: str, stored: bool, aside: Collection[str]) -> list[Path]:
    is_exact = os.path.exists(pattern)
    matches = [pattern] if is_exact else sorted(glob.glob(pattern, recursive=True))
    if not matches:
        raise InputError(f"{pattern}: no such file")
    paths = []
    for match in map(Path, matches):
        if match.is_dir():
            paths += _files_in(match, stored, aside)
        elif is_exact or os.path.realpath(match) not in aside:
            paths.append(match)
    if not paths:
        raise InputError(f"{pattern}: holds no file to read")
    return paths


def _files_in(root: Path, stored: bool, aside: Collection[str]) -> list[Path]:
    files, skipped_folders = _walk(root)
    files = [path for path in files if os.path.realpath(path) not in aside]
    if stored:
        return [path for path in files if not path.name.startswith("_") and storage.is_stored(path)]

    taken = []
    left_out = skipped_folders
    for path in files:
        if READ.fullmatch(path.name.lower().removesuffix(".gz")):
            taken.append(path)
        elif not MARKER.fullmatch(path.name):
            _check_holds_no_rows(path)
            left_out.append(path)
    if left_out:
        names = brief([str(path.relative_to(root)) for path in left_out], 5)
        warnings.warn(f"{root}: left out {names}; name a file to have it read", stacklevel=1)
    return taken


def _walk(root: Path) -> tuple[list[Path], list[Path]]:
    """Returns the files below ``root`` that are not hidden, in order, and the folders that were
    skipped because their names start with an underscore."""
    # A partition, or Iceberg's folder "data", is part of the table that lies above it.
    above = Path(os.path.abspath(root))
    while _is_partition(above.name) or above.name == "data":
        above = above.parent
        _check_is_no_table(above)

    files = []
    skipped = []
    for folder, subfolders, names in os.walk(root, onerror=_fail, followlinks=True):
        _check_is_no_table(Path(folder))
        files += [Path(folder, name) for name in names if not name.startswith(".")]
        skipped += [Path(folder, name) for name in subfolders if name.startswith("_")]
        subfolders[:] = [name for name in subfolders if not name.startswith((".", "_"))]
    return sorted(filter(Path.is_file, files)), skipped


def _is_partition(folder: str) -> bool:
    return "=" in folder[1:]


def _check_is_no_table(folder: Path) -> None:
    for kind, log in TABLE_LOGS.items():
        if glob.glob(log, root_dir=folder):
            raise InputError(
                f"{folder} is a table in the {kind} format, which keeps the files that were "
                "removed from it; export it to Parquet, or name its current files"
            )


def _check_holds_no_rows(path: Path) -> None:
    """A file that plainly holds a table may be part of the logs or a copy of them, so it is
    neither read nor left out. A leading underscore says that it is to be left out."""
    if path.name.startswith("_"):
        return
    if path.suffix.lower() in OTHER_COMPRESSIONS and READ.fullmatch(path.stem.lower()):
        raise InputError(
            f"{path} is compressed, and not by gzip, so its rows would be left out; unpack it, "
            "or name the files to read"
        )
    # Any zip archive starts as an .npz does, so that start shows nothing.
    if os.access(path, os.R_OK) and binary_layout(path) not in (None, "npz"):
        raise InputError(
            f"{path} holds a table but has no known suffix, so its rows would be left out; "
            "rename it, or name the files to read"
        )


def _fail(error: OSError) -> None:
    raise error
