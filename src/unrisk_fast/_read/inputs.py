"""Finding files, and opening each by what it holds rather than by its name."""

import contextlib
import csv
import glob
import gzip
import os
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._core import storage
from .._core.errors import InputError
from .cells import Source
from .numpy_files import NumpySource, StoredArray, holds_one_view, npz_source

SUFFIXES = {"parquet", "pq", "arrow", "arrows", "feather", "ipc", "npy", "npz"}
SUFFIXES |= {"csv", "tsv", "jsonl", "ndjson"}
BINARY = {b"PAR1": "parquet", b"ARROW1": "file", b"\x93NUMPY": "npy", b"PK": "npz"}
ARROW_STREAM = b"\xff\xff\xff\xff"
DAMAGE = (ValueError, EOFError, OSError, NotImplementedError)
DAMAGE_IN_FORMATS = (zipfile.BadZipFile, zlib.error, csv.Error)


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
            return stream.read(8).startswith((*BINARY, ARROW_STREAM))

    @property
    def is_stored(self) -> bool:
        """Whether it is a sketch or a reference. A pipe is not looked at, which would drain it."""
        return len(self.paths) == 1 and self.paths[0].is_file() and storage.is_stored(self.paths[0])

    @contextlib.contextmanager
    def open(self, encoding: str | None, gaps: bool = False) -> Iterator[Source]:
        """Whatever goes wrong while it is open is reported with the file's name."""
        try:
            with contextlib.ExitStack() as stack:
                streams = [stack.enter_context(open(path, "rb")) for path in self.paths]
                if len(streams) > 1:
                    pairs = zip(self.paths, streams)
                    yield NumpySource({path.stem: StoredArray(x, path.name) for path, x in pairs})
                else:
                    yield _source(
                        streams[0] if streams else sys.stdin.buffer, encoding, gaps, stack
                    )
        except InputError as error:
            raise InputError(f"{self}: {error}") from None
        except (*DAMAGE, *DAMAGE_IN_FORMATS) as error:
            raise InputError(f"{self}: cannot be read: {error}") from None


def _source(stream: Any, encoding: str | None, gaps: bool, stack: contextlib.ExitStack) -> Source:
    if zipped := stream.peek(8).startswith(b"\x1f\x8b"):
        stream = gzip.GzipFile(fileobj=stream)
    start = stream.peek(8)[:8]
    if start == storage.MAGIC:
        raise InputError("this is a saved sketch or reference, not a file of scores")
    layout = next((name for magic, name in BINARY.items() if start.startswith(magic)), None)
    if layout and (zipped or not isinstance(stream.name, str) or not os.path.isfile(stream.name)):
        # These formats need to seek.
        spool = stack.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(stream, spool)
        spool.seek(0)
        stream = spool
    if layout == "npy":
        return NumpySource({"view": StoredArray(stream, "the array")})
    if layout == "npz":
        return npz_source(stream)
    if layout or start.startswith(ARROW_STREAM):
        from .arrow_files import ArrowSource

        return ArrowSource(stream, layout or "stream")
    from .text_files import text_source

    return text_source(stream, start, encoding, gaps)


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
        paths = [each for match in map(Path, matches) for each in _files_in(match, stored)]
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


def _files_in(path: Path, stored: bool) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = (each for each in sorted(path.rglob("*")) if each.is_file())
    visible = [x for x in found if not any(part[0] in "._" for part in x.relative_to(path).parts)]
    if stored:
        return [each for each in visible if storage.is_stored(each)]
    return [x for x in visible if x.name.lower().removesuffix(".gz").rpartition(".")[2] in SUFFIXES]
