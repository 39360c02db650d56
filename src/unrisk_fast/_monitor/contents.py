"""What a log is known by, whatever it is called and whether or not it is compressed."""

import contextlib
import gzip
import hashlib
import json
import os
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from .._core.errors import InputError
from .._read.folders import SUFFIX
from .._read.formats import DAMAGE, GZIP
from .._read.inputs import Input

PIECE_BYTES = 1 << 20
DIGEST_DIGITS = 24  # Even a billion logs hardly ever share so many.
FORMAT_SUFFIX = re.compile(rf"({SUFFIX})?(\.gz)?$")


class Content(NamedTuple):
    n_bytes: int
    digest: str
    ends_a_line: bool
    """Only then can more bytes leave all its rows as they were."""


def name_of(file: Input) -> str:
    return ", ".join(map(os.path.realpath, file.paths))


def stem_of(name: str) -> str:
    """A log that is converted or compressed keeps this part of its name."""
    return FORMAT_SUFFIX.sub("", name)


def stamp_of(file: Input) -> list[int]:
    """Returns its size and its time of modification. While they stand, it is not read again."""
    if not file.can_be_read_again:
        raise InputError(f"{file} cannot be read again, so it cannot have a checkpoint")
    stats = [path.stat() for path in file.paths]
    return [number for stat in stats for number in (stat.st_size, stat.st_mtime_ns)]


def contents_of(file: Input, lengths: Collection[int] = ()) -> list[Content]:
    """Returns the file's content, and then that of its beginnings of those lengths, the longest
    first. The columns that its folders hold are part of each."""
    digest = hashlib.sha256(json.dumps(file.partitions).encode())
    cuts = sorted(lengths, reverse=True)
    beginnings = []
    n_bytes = 0
    last_byte = b""
    for piece in _pieces(file):
        start = 0
        while cuts and cuts[-1] <= n_bytes + len(piece):
            end = cuts[-1] - n_bytes
            digest.update(piece[start:end])
            beginnings.append(Content(cuts.pop(), digest.hexdigest()[:DIGEST_DIGITS], True))
            start = end
        digest.update(piece[start:])
        n_bytes += len(piece)
        last_byte = piece[-1:]
    whole = Content(n_bytes, digest.hexdigest()[:DIGEST_DIGITS], last_byte == b"\n")
    return [whole, *reversed(beginnings)]


def _pieces(file: Input) -> Iterator[bytes]:
    """Damage ends the pieces, and is reported when the rows are read."""
    for path in file.paths:
        with path.open("rb") as plain, contextlib.suppress(*DAMAGE):
            stream = gzip.GzipFile(fileobj=plain) if plain.peek().startswith(GZIP) else plain
            while piece := stream.read(PIECE_BYTES):
                yield piece
