"""Which existing files an output may replace.

In ``unrisk monitor --csv logs/*.csv``, the shell hands the first log to the flag. So an output may
replace only an empty file, or an earlier output of the kind that its flag writes.
"""

import os
import re
from argparse import Namespace

from .._core.errors import InputError
from .._data.storage import content_of

PAGE = "page"
WINDOWS = "table of windows"
PLAN = "table of rows to label"
KIND_OF_FLAG = {"html": PAGE, "page": PAGE, "csv": WINDOWS, "checkpoint": "checkpoint"}
KIND_OF_COMMAND = {"sketch": "sketch", "merge": "sketch", "reference": "reference", "plan": PLAN}
# A text file is recognised by how it starts. Every other kind names itself in its header.
FIRST_BYTES = {
    PAGE: rb'<!doctype html>\s*<html lang="en">\s*<meta charset="utf-8">\s*<title>unrisk ',
    WINDOWS: rb"window,rows,[^\r\n]*,verdict,alerts,reasons\b",
    PLAN: rb"(\xef\xbb\xbf)?row,([^\r\n]*,)?label,ticket\r?\n",
}
LONGEST_FIRST_LINE = 1 << 16


def check_overwriting(flags: Namespace) -> None:
    """Refuses any output that would replace a file of another kind."""
    kinds = dict(KIND_OF_FLAG)
    # An upgrade learns its kind only from its input, so that job applies the rule itself.
    if flags.command in KIND_OF_COMMAND:
        kinds["output"] = KIND_OF_COMMAND[flags.command]
    for flag, kind in kinds.items():
        path = getattr(flags, flag, None)
        if path and os.path.isfile(path) and os.path.getsize(path) and not _is_of_kind(path, kind):
            raise InputError(
                f"{path}: would be overwritten, and it is not a {kind} as unrisk writes one; "
                "choose another name, or remove the file first"
            )


def _is_of_kind(path: str, kind: str) -> bool:
    if kind not in FIRST_BYTES:
        return content_of(path) == kind
    with open(path, "rb") as file:
        return bool(re.match(FIRST_BYTES[kind], file.read(LONGEST_FIRST_LINE)))
