"""Which columns could be a model's inputs, and which only name or date its rows."""

import re

import numpy as np

from .._core.arrays import Array
from .._data.features import are_numbers, are_texts
from .._read.cells import are_missing
from .._read.columns import fold
from .._read.times import TimeReader
from .feature_types import type_shown_by
from .features import FeatureColumns

ID_NAME = re.compile(r"(.*_)?(id|uuid|guid)|index|row|unnamed:_\d+|_*index_level_\d+_*|")
TIME_NAME = re.compile(r"(.*_)?(ts|time|timestamp|date|datetime|at)")
DATE = re.compile(r"\s*\d{1,4}[./-]\d{1,2}[./-]\d{2,4}\b.*")
DATE_DIGITS = re.compile(r"\d\d")  # Every written time has a year of two digits or more.
CLOCK = re.compile(r"([01]?\d|2[0-3]):\d\d(:\d\d(\.\d+)?)?")
LEAST_HOUR = 4  # Clock times that are mostly earlier than this are taken for durations.
LEAST_EPOCH = 1e7  # A date written as 20240131 is the smallest kind of number that spells a time.
TELLING_ROWS = 50  # Fewer values may all differ, or all rise, by chance.
WRITTEN_ROWS = 100  # So many of the first cells are tried as written times.
# In ids and free text, more than this share of the rows have a value to themselves.
FREE_TEXT = 0.5


def why_no_input(name: str, cells: Array, decimal: str) -> str | None:
    """Returns what a column is instead of an input, to judge by a file's first rows. An id that
    this misses is set aside later, when rows are compared."""
    if cells.ndim > 1:
        return None
    if cells.dtype == object and any(isinstance(cell, list) for cell in cells[:WRITTEN_ROWS]):
        return "lists of many lengths"
    values = FeatureColumns((name,), [cells], decimal=decimal).coded().cells[:, 0]
    numbers = values[are_numbers(values)]
    texts = values[are_texts(values)]

    is_epoch = TIME_NAME.fullmatch(fold(name)) and len(numbers) and numbers.min() > LEAST_EPOCH
    if cells.dtype.kind == "M" or is_epoch or _are_written_times(cells, len(texts) > 0):
        return "a time"
    is_rising = len(numbers) >= TELLING_ROWS and _are_whole(numbers) and all(np.diff(numbers) > 0)
    is_named_id = ID_NAME.fullmatch(fold(name)) and len(np.unique(values)) > FREE_TEXT * len(values)
    if is_rising or is_named_id:
        return "an id"
    counts = np.unique(texts, return_counts=True)[1]
    if len(texts) >= TELLING_ROWS and np.sum(counts == 1) > FREE_TEXT * len(texts):
        return None if type_shown_by(cells, decimal) else "an id or free text"
    return None


def _are_written_times(cells: Array, has_texts: bool) -> bool:
    if cells.dtype.kind not in "OU":
        return False
    first = cells[:WRITTEN_ROWS]
    first = first[~are_missing(first)].astype(object)
    if not len(first):
        return False
    if all(DATE.fullmatch(str(cell)) for cell in first):
        return True
    clocks = [CLOCK.fullmatch(str(cell)) for cell in first]
    if all(clocks) and np.median([int(clock[1]) for clock in clocks if clock]) >= LEAST_HOUR:
        return True
    if not (has_texts and all(DATE_DIGITS.search(str(cell)) for cell in first)):
        return False
    # Any order of day and month shows that they are times.
    return not np.isnat(TimeReader("dmy")(first)).any()


def _are_whole(numbers: Array) -> bool:
    return bool((numbers % 1 == 0).all())
