"""Which kind of text a file holds."""

import codecs
import re
from functools import partial
from itertools import chain
from typing import IO

from .._core.errors import InputError
from .arrow_files import pa
from .blocks import whole_rows
from .cells import Dialect, OpenFile
from .csv_files import CsvSource
from .json_files import array_source, lines_source

BLOCK_BYTES = 1 << 22
# The mark of UTF-32 comes first, because it starts with that of UTF-16.
BOMS = {codecs.BOM_UTF32_LE: "utf-32", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
JSON_ARRAY = re.compile(rb"\s*\[\s*[{\]]")
# The first object may come after up to three lines of comment.
JSON_OBJECT = re.compile(rb'\s*\{|(.*\n){1,3}\{\s*"[^"]+"\s*:')


def text_source(stream: IO[bytes], start: bytes, dialect: Dialect) -> OpenFile:
    """``start`` is the stream's first bytes. A byte order mark there overrules the dialect's."""
    encoding = next((name for bom, name in BOMS.items() if start.startswith(bom)), None)
    encoding = encoding or dialect.encoding
    if encoding:
        stream = pa.transcoding_input_stream(pa.PythonFile(stream, "r"), encoding, "utf-8")
    first = stream.read(BLOCK_BYTES).removeprefix(codecs.BOM_UTF8)
    # A cell may be padded with NULs, but a header has them only in UTF-16, or if it is no text.
    if b"\0" in first[:1000].partition(b"\n")[0]:
        raise InputError(
            "it starts with NUL bytes, and is no format that unrisk reads; if it is text, give its "
            "--encoding"
        )
    pieces = chain([first], iter(partial(stream.read, BLOCK_BYTES), b""))
    if JSON_ARRAY.match(first):
        return array_source(b"".join(pieces))
    is_json = bool(JSON_OBJECT.match(first))
    blocks = whole_rows(pieces, dialect.quoted and not is_json)
    if dialect.only_whole_lines:
        blocks = (block for block in blocks if block.endswith((b"\n", b"\r")))
    if is_json:
        return lines_source(blocks)
    return CsvSource(blocks, dialect.gaps, dialect.quoted, dialect.numbers)
