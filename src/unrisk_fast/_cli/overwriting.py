"""Which names an output may have, and which existing files it may replace.

In ``unrisk monitor --csv logs/*.csv``, the shell hands the first log to the flag. So an output may
replace only an empty file, or an earlier output of the kind that its flag writes.
"""

import os
import re
from argparse import Namespace

from .._core.errors import InputError
from .._data.storage import content_of
from .._jobs.files import header_of

PAGE = "page"
WINDOWS = "table of windows"
PLAN = "table of rows to label"
KIND_OF_FLAG = {"html": PAGE, "page": PAGE, "csv": WINDOWS, "checkpoint": "checkpoint"}
KIND_OF_COMMAND = {"sketch": "sketch", "merge": "sketch", "reference": "reference", "plan": PLAN}
# A page is recognised by how it starts, and a table by its header. Every other kind names itself.
PAGE_START = rb'<!doctype html>\s*<html lang="en">\s*<meta charset="utf-8">\s*<title>unrisk '
PAGE_START_BYTES = 1 << 10
HEADERS = {WINDOWS: r"window,rows,.*,verdict,alerts,reasons\b.*", PLAN: r"row,(.*,)?label,ticket"}
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
SUFFIXES = {PAGE: (".html", ".htm"), WINDOWS: TABLE_SUFFIXES, PLAN: TABLE_SUFFIXES}
# Programs choose how to open a file by these suffixes. Any other, such as .ref, promises nothing.
KNOWN_SUFFIX = re.compile(
    r"\.([ct]sv|txt|xls[xmb]?|ods|html?|xml|md|pdf|png|svg|(nd)?jsonl?|ya?ml|parquet|pq|arrows?"
    r"|feather|ipc|orc|avro|np[yz]|h5|pkl|pickle|joblib|sqlite|db|gz|bz2|xz|zst|zip|tar)"
)


def check_overwriting(flags: Namespace) -> None:
    """Refuses any output that is named for another format, or would replace another kind."""
    kinds = dict(KIND_OF_FLAG)
    # An upgrade learns its kind only from its input, so that job applies the rule itself.
    if flags.command in KIND_OF_COMMAND:
        kinds["output"] = KIND_OF_COMMAND[flags.command]
    elif flags.command == "upgrade":
        _check_name(flags.output, "stored file")
    for flag, kind in kinds.items():
        path = getattr(flags, flag, None)
        if not path:
            continue
        if os.path.isfile(path) and os.path.getsize(path) and not _is_of_kind(path, kind):
            raise InputError(
                f"{path}: would be overwritten, and it is not a {kind} as unrisk writes one; "
                "choose another name, or remove the file first"
            )
        _check_name(path, kind)


def _check_name(path: str, kind: str) -> None:
    suffix = os.path.splitext(path)[1].lower()
    allowed = SUFFIXES.get(kind, ())
    if KNOWN_SUFFIX.fullmatch(suffix) and suffix not in allowed:
        remedy = f"end it in {' or '.join(allowed)}" if allowed else "give it a suffix of its own"
        raise InputError(f"{path}: a {kind} is not written as {suffix}; {remedy}")


def _is_of_kind(path: str, kind: str) -> bool:
    if kind in HEADERS:
        return bool(re.fullmatch(HEADERS[kind], ",".join(header_of(path))))
    if kind != PAGE:
        return content_of(path) == kind
    with open(path, "rb") as file:
        return bool(re.match(PAGE_START, file.read(PAGE_START_BYTES)))
