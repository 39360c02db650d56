"""Finding files, and opening each by what it holds rather than by its name."""

import contextlib
import csv
import glob
import gzip
import os
import re
import shutil
import sys
import tempfile
import warnings
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from .._core.errors import OF_THE_SYSTEM, InputError
from .._core.names import brief
from .._data import storage
from .cells import Source
from .numpy_files import NumpySource, StoredArray, holds_one_view, npz_source

READ = re.compile(
    r"[^_].*\.(parquet|pq|arrows?|feather|ipc|np[yz]|[ct]sv|jsonl|ndjson)|part-.*\.json"
)
MARKER = re.compile(r"_(SUCCESS|(common_)?metadata|(started|committed)_\d+)")
BINARY = {
    rb"PAR1[^ -~]": "parquet",
    rb"ARROW1\0": "file",
    rb"\x93NUMPY": "npy",
    rb"PK[\3\5]": "npz",
    rb"\xff{4}": "stream",
}
REFUSED = {
    re.escape(storage.MAGIC): "a saved sketch or reference, not a file of scores",
    rb"PARE[^A-Za-z_ ]": "encrypted Parquet; decrypt it first",
    rb"\x28\xb5\x2f\xfd|\xfd7zXZ|BZh\d1AY": "compressed, and not by gzip; pipe it through its tool",
    rb"\x80[\2-\5]": "a pickle, which is never opened; save it as Parquet",
}
DAMAGE = (
    ValueError,
    EOFError,
    OSError,
    NotImplementedError,
    zipfile.BadZipFile,
    zlib.error,
    csv.Error,
)


class Dialect(NamedTuple):
    """What the user said about text."""

    encoding: str | None = None
    gaps: bool = False
    """Whether a row of empty cells is one on which every view is absent."""
    quoted: bool = True


@dataclass(frozen=True)
class Input:
    paths: tuple[Path, ...]
    """One file, or one .npy file for each view; none for standard input."""

    def __str__(self) -> str:
        return ", ".join(map(str, self.paths)) or "standard input"

    @property
    def can_be_read_again(self) -> bool:
        return bool(self.paths) and all(path.is_file() for path in self.paths)

    @property
    def is_binary(self) -> bool:
        """For one that can be read again."""
        with open(self.paths[0], "rb") as stream:
            return bool(_matching(BINARY, stream.read(8)))

    @property
    def is_stored(self) -> bool:
        """Whether it is a sketch or a reference. A pipe is not looked at, which would drain it."""
        return len(self.paths) == 1 and self.paths[0].is_file() and storage.is_stored(self.paths[0])

    @property
    def partitions(self) -> dict[str, str | None]:
        """The columns that folders such as ``day=2025-03-29`` hold."""
        folders = Path(os.path.abspath(self.paths[0])).parent.parts if self.paths else ()
        pairs = (map(unquote, name.split("=", 1)) for name in folders if "=" in name[1:])
        return {key: None if x == "__HIVE_DEFAULT_PARTITION__" else x for key, x in pairs}

    @contextlib.contextmanager
    def open(self, dialect: Dialect) -> Iterator[Source]:
        """Whatever goes wrong while it is open is reported with the file's name."""
        try:
            with contextlib.ExitStack() as stack:
                streams = [stack.enter_context(open(path, "rb")) for path in self.paths]
                if len(streams) > 1:
                    pairs = zip(self.paths, streams)
                    yield NumpySource({x.stem: StoredArray(own, x.name) for x, own in pairs})
                else:
                    yield _source(streams[0] if streams else standard_input(), dialect, stack)
        except InputError as error:
            raise InputError(f"{self}: {error}") from None
        except DAMAGE as error:
            if getattr(error, "errno", None) in OF_THE_SYSTEM:
                raise
            raise InputError(f"{self}: cannot be read: {error}") from None


def standard_input() -> Any:
    if sys.stdin is None:
        raise InputError("it is closed")
    return sys.stdin.buffer


def _matching(patterns: dict[bytes, str], start: bytes) -> str | None:
    return next((name for magic, name in patterns.items() if re.match(magic, start)), None)


def _source(stream: Any, dialect: Dialect, stack: contextlib.ExitStack) -> Source:
    if zipped := stream.peek(8).startswith(b"\x1f\x8b"):
        stream = gzip.GzipFile(fileobj=stream)
    if refusal := _matching(REFUSED, start := stream.peek(8)[:8]):
        raise InputError(f"this is {refusal}")
    if not (layout := _matching(BINARY, start)):
        from .text_files import text_source

        return text_source(stream, start, *dialect)
    is_file = not zipped and isinstance(stream.name, str) and os.path.isfile(stream.name)
    if layout != "stream" and not is_file:  # these formats need to seek
        spool = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(stream, spool)
        (stream := spool).seek(0)
    if layout == "npy":
        return NumpySource({"view": StoredArray(stream, "the array")})
    if layout == "npz":
        return npz_source(stream)
    from .arrow_files import ArrowSource

    return ArrowSource(stream.name if is_file else stream, layout)


def find_inputs(
    patterns: Sequence[str], stored: bool = False, aside: Collection[str] = ()
) -> list[Input]:
    """Files, globs, folders and ``-``. A file that is named twice is read once.

    A folder gives its files of scores or, if ``stored``, its sketches; but not those ``aside``.
    """
    found: dict[str, Path] = {}
    for pattern in patterns:
        if pattern == "-":
            continue
        exact = os.path.exists(pattern)
        matches = [pattern] if exact else sorted(glob.glob(pattern, recursive=True))
        paths = [x for match in map(Path, matches) for x in _files_in(match, stored, aside)]
        paths = [x for x in paths if x == Path(pattern) or os.path.realpath(x) not in aside]
        if not paths:
            fault = "holds no file to read" if matches else "no such file"
            raise InputError(f"{pattern}: {fault}")
        for path in paths:
            found.setdefault(os.path.realpath(path), path)
    paths = list(found.values())
    if len(paths) > 1 and all(map(holds_one_view, paths)):
        if len({path.stem for path in paths}) < len(paths):
            raise InputError("each .npy file is one view, named by its file, but two share a name")
        return [Input(tuple(paths))]
    return [Input((path,)) for path in paths] + [Input(())] * ("-" in patterns)


def _files_in(path: Path, stored: bool, aside: Collection[str]) -> list[Path]:
    if not path.is_dir():
        return [path]
    found, passed = [], list[Path]()
    for folder, folders, names in os.walk(path, onerror=_fail, followlinks=True):
        if {"_delta_log", ".hoodie"} & {*folders}:
            warnings.warn(
                f"{folder} is a Delta or Hudi table, whose removed files are read too; export it",
                stacklevel=1,
            )
        passed += [Path(folder, x) for x in folders if x[0] == "_" and x != "_delta_log"]
        folders[:] = [name for name in folders if name[0] not in "._"]
        found += [Path(folder, name) for name in names if name[0] != "."]
    found = sorted(x for x in found if x.is_file() and os.path.realpath(x) not in aside)
    if stored:
        return [each for each in found if each.name[0] != "_" and storage.is_stored(each)]
    taken = {x: None for x in found if READ.fullmatch(x.name.lower().removesuffix(".gz"))}
    passed += [x for x in found if x not in taken and not MARKER.fullmatch(x.name)]
    if left := [str(x.relative_to(path)) for x in passed]:
        warnings.warn(
            f"{path}: left out {brief(left, 5)}; name a file to have it read", stacklevel=1
        )
    return list(taken)


def _fail(error: OSError) -> None:
    raise error
