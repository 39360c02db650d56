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
from itertools import chain
from pathlib import Path
from typing import IO, Any, TypeAlias, TypeVar

import numpy as np

from .._core.arrays import Array
from .._core.errors import InputError
from .upgrade import Named, upgrade

MAGIC = b"\x89UNRISK\n"
VERSION = 3
PREFIX = struct.Struct("<8sII")
DTYPES = ("<f4", "<f8", "<i8")
PIECE_BYTES = 1 << 22
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)

FilePath: TypeAlias = "str | os.PathLike[str]"
T = TypeVar("T")
Builder: TypeAlias = Callable[[dict[str, Any], dict[str, Array]], T]


def pieces(content: str, meta: dict[str, Any], arrays: Callable[[], Named]) -> Iterator[Any]:
    """The file's bytes, one array at a time, for which it goes through ``arrays()`` twice."""
    listing = [(name, x.dtype.newbyteorder("<").str, x.shape) for name, x in arrays()]
    header = json.dumps({"content": content, "meta": meta, "arrays": listing}).encode()
    stored, checksum = (np.asarray(x, x.dtype.newbyteorder("<"), "C") for _, x in arrays()), 0
    for piece in chain[Any]([PREFIX.pack(MAGIC, VERSION, len(header)), header], stored):
        checksum = zlib.crc32(piece, checksum)
        yield piece
    yield checksum.to_bytes(4, "little")


def pack(content: str, meta: dict[str, Any], arrays: dict[str, Array]) -> bytes:
    return b"".join(pieces(content, meta, arrays.items))


def unpack(data: bytes, content: str, build: Builder[T]) -> T:
    file = io.BytesIO(data if isinstance(data, bytes | bytearray | memoryview) else b"")
    return read(file, content, lambda meta, arrays: build(meta, dict(arrays)), "the data")


def load(path: FilePath, content: str, build: Builder[T]) -> T:
    with open(path, "rb") as file:
        return read(file, content, lambda meta, arrays: build(meta, dict(arrays)), os.fspath(path))


def read(
    file: IO[bytes], content: str, build: Callable[[dict[str, Any], Named], T], source: str
) -> T:
    """Checks the container, then calls ``build(meta, arrays)``, whose complaints mean damage."""
    if not (prefix := file.read(PREFIX.size)).startswith(MAGIC):
        raise InputError(f"{source} is not an unrisk_fast {content}")
    file = file if file.seekable() else io.BytesIO(prefix + file.read())
    if (end := file.seek(0, os.SEEK_END) - 4) < PREFIX.size:
        raise InputError(f"{source} is damaged: it is cut short")
    _, version, length = PREFIX.unpack(prefix)
    if version > VERSION:
        raise InputError(
            f"{source} has format version {version}, newer than this release's {VERSION}; "
            "upgrade unrisk_fast"
        )
    checksum = file.seek(0)
    for at in range(0, end, PIECE_BYTES):
        checksum = zlib.crc32(file.read(min(PIECE_BYTES, end - at)), checksum)
    if checksum != int.from_bytes(file.read(4), "little"):
        raise InputError(f"{source} is damaged: its checksum does not match")
    try:
        file.seek(PREFIX.size)
        header = json.loads(file.read(min(length, end)))
        if (found := header["content"]) == content:
            arrays = (_array(file, end, *each) for each in header["arrays"])
            return build(*upgrade(version, content, header["meta"], arrays))
    except MALFORMED as error:
        raise InputError(f"{source} is damaged: {error}") from None
    raise InputError(f"{source} holds a {found}, not a {content}")


def _array(file: IO[bytes], end: int, name: str, dtype: str, shape: list[int]) -> tuple[str, Array]:
    size = math.prod(shape) * int(dtype[2])
    if dtype not in DTYPES or min(shape, default=0) < 0 or size > end - file.tell():
        raise ValueError(f"the array {name!r} is malformed")
    array = np.frombuffer(file.read(size), dtype).reshape(shape).astype(dtype[1:])
    if not np.isfinite(array).all():
        raise ValueError(f"the array {name!r} is not finite")
    return name, array


def is_stored(path: FilePath) -> bool:
    with open(path, "rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def content_of(path: FilePath) -> str | None:
    """Returns what a stored file holds, such as ``"sketch"``, or None for any other file."""
    with open(path, "rb") as file, contextlib.suppress(struct.error, *MALFORMED):
        magic, _, length = PREFIX.unpack(file.read(PREFIX.size))
        if magic == MAGIC:
            return str(json.loads(file.read(length))["content"])
    return None


def write_atomically(path: FilePath, data: bytes | Iterable[bytes]) -> None:
    """After a crash, Ctrl-C or a full disk, ``path`` holds what it held before, or all of this."""
    target, data = Path(os.path.realpath(path)), [data] if isinstance(data, bytes) else data
    temporary = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.tmp")
    in_place = os.path.exists(path) and not os.path.isfile(path)  # a pipe or a device
    try:
        with open(path, "wb") if in_place else open(temporary, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                os.chmod(temporary, target.stat().st_mode)
            file.writelines(data)
            if in_place:
                return
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def remove_leftovers(path: FilePath) -> None:
    """The temporary files of a run that was killed as it wrote to ``path``."""
    target = Path(os.path.realpath(path))
    for each in target.parent.glob(f".{glob.escape(target.name[:50])}.{'[0-9a-f]' * 8}.tmp"):
        with contextlib.suppress(OSError):
            each.unlink()
