"""Which columns could be a model's inputs, and which only name or date its rows."""

import re

import numpy as np

from .._core.arrays import Array
from .._data.features import FeatureTable, are_numbers, are_texts
from .._read.cells import are_missing
from .._read.columns import fold
from .._read.times import from_iso
from .features import FeatureColumns

ID_NAME = re.compile(r"(.*_)?(id|uuid|guid)|index|row|unnamed:_\d+|_*index_level_\d+_*|")
TIME_NAME = re.compile(r"(.*_)?(ts|time|timestamp|date|datetime|at)")
PREDICTION_NAME = re.compile(
    r"(y_|model_)?(pred|predicted|prediction)(_class|_label)?|(is_)?correct"
)
PERIOD_NAME = re.compile(r"(.*_)?(hour|day|weekday|week|month|quarter|year|batch|shard|version)")
DATE = re.compile(r"\s*\d{1,4}[./-]\d{1,2}[./-]\d{2,4}\b.*")
LEAST_EPOCH = 1e7  # a date written as 20240131 is the least number that spells a time
TELLING_ROWS = 50  # fewer may all differ by chance
FREE_TEXT = 0.5  # of the rows have a text that no other has


def why_no_input(name: str, cells: Array, decimal: str) -> str | None:
    """From a file's first rows. An id that this misses is set aside when rows are compared."""
    if cells.ndim > 1:
        return None
    if PREDICTION_NAME.fullmatch(fold(name)):
        return "a prediction"
    values = FeatureColumns((name,), [cells], decimal=decimal).coded().cells[:, 0]
    numbers, texts = values[are_numbers(values)], values[are_texts(values)]
    first = cells[:100][~are_missing(cells[:100])] if cells.dtype.kind in "OU" else cells[:0]
    written = len(first) and (
        all(DATE.fullmatch(str(x)) for x in first)
        or (len(texts) and not np.isnat(from_iso(first.astype(object))).any())
    )
    epoch = TIME_NAME.fullmatch(fold(name)) and len(numbers) and numbers.min() > LEAST_EPOCH
    if cells.dtype.kind == "M" or written or epoch:
        return "a time"
    counts = np.unique(texts, return_counts=True)[1]
    counting = (
        len(numbers) >= TELLING_ROWS and (numbers % 1 == 0).all() and (np.diff(numbers) > 0).all()
    )
    if counting or (
        ID_NAME.fullmatch(fold(name)) and len(np.unique(values)) > FREE_TEXT * len(values)
    ):
        return "an id"
    if len(texts) >= TELLING_ROWS and np.sum(counts == 1) > FREE_TEXT * len(texts):
        return "an id or free text"
    return None


def counts_rows(before: Array, now: Array, features: FeatureTable) -> bool:
    """Whether a coded column looks like an id or a time, in the reference and in later rows."""
    numbers, later, texts = before[are_numbers(before)], now[are_numbers(now)], now[are_texts(now)]
    if are_texts(before).mean() > 0.5:
        names, counts = np.unique(before[are_texts(before)], return_counts=True)
        are_new = len(names) > TELLING_ROWS and np.isin(texts, names).sum() < 0.1 * len(texts)
        return bool(
            are_new or DATE.fullmatch(features.spellings.get(float(names[counts.argmax()]), ""))
        )
    if not len(numbers):
        return False
    if numbers.min() > LEAST_EPOCH or not len(later):
        return bool(numbers.min() > LEAST_EPOCH)
    steps, distinct = np.diff(numbers), len(np.unique(numbers))
    in_order = distinct > 2 and ((steps >= 0).all() or (steps <= 0).all())
    goes_on = distinct > 1 and later.min() == numbers.max() < later.max()
    counting = distinct > 0.9 * len(numbers) or later.min() > numbers.max() or goes_on
    return bool(in_order or (counting and (numbers % 1 == 0).all()))
