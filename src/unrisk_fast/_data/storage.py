"""The container of every stored file, as docs/formats.md lays it out."""

import contextlib
import glob
import io
import json
import math
import os
import secrets
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any, TypeAlias, TypeVar

import numpy as np

from .._core.arrays import Array
from .._core.errors import InputError
from .permissions import widest_mode
from .upgrade import Named, upgrade

MAGIC = b"\x89UNRISK\n"
VERSION = 3
PREFIX = struct.Struct("<8sII")  # The fields are the magic, the version and the header's length.
CHECKSUM = struct.Struct("<I")
DTYPES = ("<f4", "<f8", "<i8")
PIECE_BYTES = 1 << 22  # A checksum is verified in pieces, because a checkpoint may be huge.
# Code that builds an object from malformed contents fails with one of these.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)

FilePath: TypeAlias = "str | os.PathLike[str]"
Parts: TypeAlias = tuple[dict[str, Any], dict[str, Array]]
"""What a file holds: its ``meta``, in JSON's types, and its arrays by name."""
T = TypeVar("T")
Builder: TypeAlias = Callable[[dict[str, Any], dict[str, Array]], T]


def pieces(content: str, meta: dict[str, Any], arrays: Callable[[], Named]) -> Iterator[Any]:
    """Yields the file's bytes, one array at a time. It goes through ``arrays()`` twice."""
    listing = [(name, array.dtype.newbyteorder("<").str, array.shape) for name, array in arrays()]
    header = json.dumps({"content": content, "meta": meta, "arrays": listing}).encode()
    prefix = PREFIX.pack(MAGIC, VERSION, len(header))
    body = (np.asarray(array, array.dtype.newbyteorder("<"), "C") for _, array in arrays())
    checksum = 0
    for piece in chain[Any]([prefix, header], body):
        checksum = zlib.crc32(piece, checksum)
        yield piece
    yield CHECKSUM.pack(checksum)


def deflated(data: bytes) -> Array:
    """Returns any bytes as an array that a file can hold."""
    data = zlib.compress(data)
    return np.frombuffer(data + bytes(-len(data) % 8), "<i8")


def inflated(array: Array) -> bytes:
    try:
        return zlib.decompress(array.astype("<i8").tobytes())
    except zlib.error as error:
        raise ValueError(error) from None


def pack(content: str, meta: dict[str, Any], arrays: dict[str, Array]) -> bytes:
    return b"".join(pieces(content, meta, arrays.items))


def unpack(data: bytes, content: str, build: Builder[T], source: str = "the data") -> T:
    file = io.BytesIO(data if isinstance(data, bytes | bytearray | memoryview) else b"")
    return read(file, content, lambda meta, arrays: build(meta, dict(arrays)), source)


def load(path: FilePath, content: str, build: Builder[T]) -> T:
    with open(path, "rb") as file:
        return read(file, content, lambda meta, arrays: build(meta, dict(arrays)), os.fspath(path))


def read(
    file: IO[bytes], content: str, build: Callable[[dict[str, Any], Named], T], source: str
) -> T:
    """Checks the container, and returns ``build(meta, arrays)`` of its contents in the current
    version. An error in ``build`` is reported as damage to ``source``."""
    prefix = file.read(PREFIX.size)
    if not prefix.startswith(MAGIC):
        raise InputError(f"{source} is not an unrisk_fast {content}")
    if not file.seekable():
        file = io.BytesIO(prefix + file.read())
    end = file.seek(0, os.SEEK_END) - CHECKSUM.size
    if end < PREFIX.size:
        raise InputError(f"{source} is damaged: it is cut short")
    _, version, header_length = PREFIX.unpack(prefix)
    if version > VERSION:
        raise InputError(
            f"{source} has format version {version}, newer than this release's {VERSION}; "
            "upgrade unrisk_fast"
        )
    if not _checksum_matches(file, end):
        raise InputError(f"{source} is damaged: its checksum does not match")
    try:
        file.seek(PREFIX.size)
        header = json.loads(file.read(min(header_length, end)))
        if header["content"] == content:
            arrays = (_read_array(file, end, *entry) for entry in header["arrays"])
            return build(*upgrade(version, content, header["meta"], arrays))
    except MALFORMED as error:
        raise InputError(f"{source} is damaged: {error}") from None
    raise InputError(f"{source} holds a {header['content']}, not a {content}")


def _checksum_matches(file: IO[bytes], end: int) -> bool:
    file.seek(0)
    checksum = 0
    for start in range(0, end, PIECE_BYTES):
        checksum = zlib.crc32(file.read(min(PIECE_BYTES, end - start)), checksum)
    return file.read(CHECKSUM.size) == CHECKSUM.pack(checksum)


def _read_array(
    file: IO[bytes], end: int, name: str, dtype: str, shape: list[int]
) -> tuple[str, Array]:
    size = math.prod(shape) * int(dtype[2])
    if dtype not in DTYPES or min(shape, default=0) < 0 or size > end - file.tell():
        raise ValueError(f"the array {name!r} is malformed")
    in_native_order = dtype.removeprefix("<")
    array = np.frombuffer(file.read(size), dtype).reshape(shape).astype(in_native_order)
    if not np.isfinite(array).all():
        raise ValueError(f"the array {name!r} is not finite")
    return name, array


def is_stored(path: FilePath) -> bool:
    with open(path, "rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def content_of(path: FilePath) -> str | None:
    """Returns what a stored file holds, such as ``"sketch"``, or None for any other file."""
    with open(path, "rb") as file, contextlib.suppress(struct.error, *MALFORMED):
        magic, _, header_length = PREFIX.unpack(file.read(PREFIX.size))
        if magic == MAGIC:
            return str(json.loads(file.read(header_length))["content"])
    return None


def write_atomically(
    path: FilePath, data: bytes | Iterable[bytes], sources: Iterable[Path] = ()
) -> None:
    """After a crash, Ctrl-C or a full disk, ``path`` holds either what it held before or all of
    the data. A pipe or a device cannot be replaced, so it is written to directly. If the data
    holds rows of ``sources``, the file is no more readable than they are."""
    chunks = [data] if isinstance(data, bytes) else data
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as file:
                file.writelines(chunks)
        else:
            _replace(Path(os.path.realpath(path)), chunks, sources)
    except OSError as error:
        # The message must name the user's path, and not the temporary file.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def _replace(target: Path, chunks: Iterable[bytes], sources: Iterable[Path]) -> None:
    mode = widest_mode(target, sources)
    temporary = target.with_name(f"{_temporary_prefix(target)}{secrets.token_hex(4)}.tmp")
    try:
        with open(temporary, "xb", opener=partial(os.open, mode=0o666 & mode)) as file:
            with contextlib.suppress(FileNotFoundError):
                os.chmod(temporary, target.stat().st_mode & mode)
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def _temporary_prefix(target: Path) -> str:
    """The name is cut so that the temporary file's name stays within the file system's limit."""
    return f".{target.name[:50]}."


def remove_leftovers(path: FilePath) -> None:
    """Removes the temporary files of any run that was killed as it wrote to ``path``."""
    target = Path(os.path.realpath(path))
    pattern = f"{glob.escape(_temporary_prefix(target))}{'[0-9a-f]' * 8}.tmp"
    for leftover in target.parent.glob(pattern):
        with contextlib.suppress(OSError):
            leftover.unlink()
