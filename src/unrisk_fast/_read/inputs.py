"""The files that a command was given, and how each is opened."""

import contextlib
import os
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from .._core.errors import OF_THE_SYSTEM, InputError
from .._data import storage
from .cells import Dialect as Dialect
from .cells import OpenFile
from .folders import READ as READ
from .folders import SearchOptions, find_files, is_partition
from .formats import DAMAGE, binary_layout, open_source
from .numpy_files import NumpySource, StoredArray, holds_one_view
from .shards import check_are_views

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
STANDARD_INPUT = Path("/dev/stdin")


@dataclass(frozen=True)
class Input:
    paths: tuple[Path, ...]
    """One file, or one .npy file for each view. Standard input has none."""
    varying: frozenset[str] = frozenset()
    """The partitions whose values differ among the files that were found with this one."""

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
        for folder in filter(is_partition, Path(os.path.abspath(self.paths[0])).parent.parts):
            name, value = map(unquote, folder.split("=", 1))
            columns[name] = None if value == NULL_PARTITION else value
        return columns

    @contextlib.contextmanager
    def open(self, dialect: Dialect) -> Iterator[OpenFile]:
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

    def _source(self, dialect: Dialect, stack: contextlib.ExitStack) -> OpenFile:
        if not self.paths:
            return open_source(standard_input(), dialect, stack)
        streams = {path: stack.enter_context(path.open("rb")) for path in self.paths}
        if len(streams) == 1:
            return open_source(streams[self.paths[0]], dialect, stack)
        views = {path.stem: StoredArray(stream, path.name) for path, stream in streams.items()}
        return NumpySource(views)


def sources_of(inputs: list[Input]) -> list[Path]:
    """Returns the files whose permissions say who may read these inputs' rows."""
    return [path for file in inputs for path in file.paths or [STANDARD_INPUT]]


def standard_input() -> Any:
    if sys.stdin is None:
        raise InputError("it is closed")
    return sys.stdin.buffer


def find_inputs(
    patterns: Sequence[str],
    stored: bool = False,
    aside: Collection[str] = (),
    rotated: bool = False,
) -> list[Input]:
    """Finds files, globs, folders and ``-``. A file that is named twice is read once.

    A folder gives its files of scores or, if ``stored``, its sketches. Neither a folder nor a glob
    gives a file whose real path is in ``aside``. A folder gives a ``rotated`` log, such as
    ``a.csv.1``, only to a job that would notice if it were a copy.
    """
    names = [pattern for pattern in patterns if pattern != "-"]
    paths = find_files(names, SearchOptions(stored, aside, rotated))
    if len(paths) > 1 and all(map(holds_one_view, paths)):
        check_are_views(paths)
        return [Input(tuple(paths))]
    pairs = {pair for path in paths for pair in Input((path,)).partitions.items()}
    n_values = Counter(name for name, _ in pairs)
    varying = frozenset(name for name, count in n_values.items() if count > 1)
    inputs = [Input((path,), varying) for path in paths]
    if "-" in patterns:
        inputs.append(Input(()))
    return inputs
