"""The container of sketches, references and checkpoints, which docs/formats.md lays out."""

import contextlib
import json
import math
import os
import secrets
import struct
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np

from .arrays import Array
from .errors import InputError

MAGIC = b"\x89UNRISK\n"
VERSION = 2
"""The newest. A file takes the oldest version whose readers would not misread it."""
SINCE_VERSION_2 = ("weights", "stands_for")
PREFIX = struct.Struct("<8sII")
DTYPES = ("<f4", "<f8", "<i8")

FilePath: TypeAlias = "str | os.PathLike[str]"
T = TypeVar("T")
Builder: TypeAlias = Callable[[dict[str, Any], dict[str, Array]], T]


def pack(
    content: str, meta: dict[str, Any], arrays: dict[str, Array], is_new: bool = False
) -> bytes:
    """``is_new`` says that the header holds something which version 1 lacks."""
    version = 2 if is_new or any(name.endswith(SINCE_VERSION_2) for name in arrays) else 1
    stored = {name: np.asarray(x, x.dtype.newbyteorder("<"), "C") for name, x in arrays.items()}
    listing = [[name, x.dtype.str, x.shape] for name, x in stored.items()]
    header = json.dumps({"content": content, "meta": meta, "arrays": listing}).encode()
    parts: list[Any] = [PREFIX.pack(MAGIC, version, len(header)), header, *stored.values()]
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return b"".join([*parts, checksum.to_bytes(4, "little")])


def unpack(data: bytes, content: str, build: Builder[T], source: str = "the data") -> T:
    """Checks the container, then calls ``build(meta, arrays)``, whose complaints mean damage."""
    if not isinstance(data, bytes | bytearray | memoryview) or bytes(data[:8]) != MAGIC:
        raise InputError(f"{source} is not an unrisk_fast {content}")
    if len(data) < PREFIX.size + 4:
        raise InputError(f"{source} is damaged: it is cut short")
    _, version, length = PREFIX.unpack_from(data)
    if version > VERSION:
        raise InputError(
            f"{source} has format version {version}, newer than this release's {VERSION}; "
            "upgrade unrisk_fast"
        )
    body = memoryview(data)[:-4]
    if zlib.crc32(body) != int.from_bytes(data[-4:], "little"):
        raise InputError(f"{source} is damaged: its checksum does not match")
    try:
        at, arrays = PREFIX.size + length, {}
        header = json.loads(bytes(body[PREFIX.size : at]))
        for name, dtype, shape in header["arrays"]:
            if dtype not in DTYPES or min(shape, default=0) < 0:
                raise ValueError(f"the array {name!r} is malformed")
            array = np.frombuffer(body, dtype, math.prod(shape), at).reshape(shape)
            arrays[name], at = array.astype(array.dtype.newbyteorder("=")), at + array.nbytes
            if not np.isfinite(arrays[name]).all():
                raise ValueError(f"the array {name!r} is not finite")
        if (found := header["content"]) == content:
            return build(header["meta"], arrays)
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise InputError(f"{source} is damaged: {error}") from None
    raise InputError(f"{source} holds a {found}, not a {content}")


def is_stored(path: FilePath) -> bool:
    with open(path, "rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def load(path: FilePath, content: str, build: Builder[T]) -> T:
    data = Path(path).read_bytes() if is_stored(path) else b""
    return unpack(data, content, build, os.fspath(path))


def write_atomically(path: FilePath, data: bytes) -> None:
    """After a crash, Ctrl-C or a full disk, ``path`` holds what it held before, or all of this."""
    target = Path(os.path.realpath(path))
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or device cannot be replaced
        Path(path).write_bytes(data)
        return
    temporary = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        with open(temporary, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                os.chmod(temporary, target.stat().st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()
