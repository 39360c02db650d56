"""Recognising a file by its first bytes, whatever its name, and opening it."""

import contextlib
import csv
import gzip
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import Any

from .._core.errors import InputError
from .._data import storage
from .cells import Dialect, OpenFile
from .numpy_files import NumpySource, StoredArray, npz_source

MAGIC_BYTES = 8
GZIP = b"\x1f\x8b"
BINARY = {
    rb"PAR1[^ -~]": "parquet",
    rb"ARROW1\0": "file",
    rb"\x93NUMPY": "npy",
    rb"PK[\3\5]": "npz",
    rb"\xff{4}": "stream",
}
WORKBOOK_PART = "xl/workbook.xml"  # This tells a workbook from other zip archives.
REFUSED = {
    rb"\xd0\xcf\x11\xe0": "an .xls workbook, or one with a password; save it as plain .xlsx",
    re.escape(storage.MAGIC): "a saved sketch or reference, not a file of scores",
    rb"PARE[^A-Za-z_ ]": "encrypted Parquet; decrypt it first",
    rb"\x28\xb5\x2f\xfd|\xfd7zXZ|BZh\d1AY": "compressed, and not by gzip; pipe it through its tool",
    rb"\x80[\2-\5]": "a pickle, which is never opened; save it as Parquet",
}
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


def binary_layout(path: Path) -> str | None:
    """Returns the file's entry in `BINARY`, if it has one."""
    with open(path, "rb") as stream:
        return _matching(BINARY, stream.read(MAGIC_BYTES))


def open_source(stream: Any, dialect: Dialect, stack: contextlib.ExitStack) -> OpenFile:
    """``stream`` is buffered, and may be a pipe. Any temporary file is closed with ``stack``."""
    is_zipped = stream.peek(MAGIC_BYTES).startswith(GZIP)
    if is_zipped:
        stream = gzip.GzipFile(fileobj=stream)
    start = stream.peek(MAGIC_BYTES)[:MAGIC_BYTES]
    if refusal := _matching(REFUSED, start):
        raise InputError(f"this is {refusal}")

    # The readers that need PyArrow are imported late, so that NumPy's files can do without it.
    layout = _matching(BINARY, start)
    if layout is None:
        from .text_files import text_source

        return text_source(stream, start, dialect)

    is_file = not is_zipped and isinstance(stream.name, str) and os.path.isfile(stream.name)
    if layout != "stream" and not is_file:  # The other layouts need to seek.
        copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(stream, copy)
        copy.seek(0)
        stream = copy
    if layout == "npy":
        return NumpySource({"view": StoredArray(stream, "the array")})
    if layout == "npz" and WORKBOOK_PART in zipfile.ZipFile(stream).namelist():
        from .workbooks import workbook_source

        return workbook_source(stream, dialect.gaps)
    if layout == "npz":
        return npz_source(stream)
    from .arrow_files import ArrowSource

    return ArrowSource(stream.name if is_file else stream, layout)


def _matching(patterns: dict[bytes, str], start: bytes) -> str | None:
    return next((name for magic, name in patterns.items() if re.match(magic, start)), None)
