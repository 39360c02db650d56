"""The ids of rows that belong together, as 64-bit codes.

An id has the same code in every shard and format, so samples that were drawn apart can be joined.
A whole number is its own code, whether it is written 7, 7.0 or "7". Any other id is hashed.
"""

import hashlib
from collections.abc import Hashable

import numpy as np

from .._core.arrays import Array
from .._core.names import factorize
from .._data.column import Column, FaultLog
from .._read.cells import as_keys

CODE_BYTES = 8
LARGEST_CODE = np.iinfo(np.int64).max
NOT_A_GROUP = "names no group; give a row that stands alone an id of its own"


def group_codes(column: Column, faults: FaultLog) -> Array:
    cells = column.written[0]
    if cells.ndim == 1 and cells.dtype.kind == "i":
        return cells.astype(np.int64, copy=False)
    ids, positions = factorize(as_keys(cells, column.title), column.title)
    is_missing = np.array([each is None for each in ids], bool)
    faults.note_cells(column, is_missing[positions], NOT_A_GROUP)
    return np.fromiter(map(_code, ids), np.int64, len(ids))[positions]


def _code(key: Hashable) -> int:
    if isinstance(key, int) and abs(key) <= LARGEST_CODE:
        return key
    digest = hashlib.blake2b(ascii(key).encode(), digest_size=CODE_BYTES).digest()
    return int.from_bytes(digest, "little", signed=True)
