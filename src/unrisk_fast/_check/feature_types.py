"""A file's features, read as the types that the reference's have.

Each exporter has its own spelling of a null, a truth value, a time and a duration, and a text file
does not say which it used. The reference says what a column holds, and so what its text must mean.
"""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any
from unicodedata import normalize

import numpy as np

from .._core.arrays import Array
from .._core.errors import import_extra
from .._core.names import factorize, truth_of
from .._data.column import is_absent
from .._data.features import TYPES, FeatureTable, are_gaps, are_numbers, are_texts
from .._data.rows import Rows
from .._read.columns import fold
from .._read.times import TimeReader
from .features import meaning_of, plain_numbers

# pandas would also take 5m for five minutes, so it gets only a clock, days, or ISO 8601.
DURATION = re.compile(
    r"-?(\d+ days?,? ?)?([+-]?\d+:\d\d(:\d\d(\.\d+)?)?)?(?<=[\ds])|-?P[\dT][\w.]+"
)
# This is a number, with any sign or unit that stands beside it.
QUANTITY = re.compile(r"(\D{1,4}\s)?[-+]?\d+([,.'\s]\d{3})*(?P<fraction>[.,]\d+)?(?P<unit>\D{0,8})")
MOST_WORDS = 2  # A column of numbers may have so many texts, such as "unknown", that stand in.
MOST_NAMES = 50  # A column with no more distinct texts can be compared as names.
LEAST_SECONDS = 1e7  # Nearly all times lie further than this from 1970.
MOSTLY = 0.9
TELLING_VALUES = 2000
PADDING = " \0"  # Databases fill a column of fixed width with these.


@dataclass(frozen=True)
class FeatureType:
    kind: str
    """``"number"``, ``"truth value"``, ``"time"`` or ``"text"``. A duration is a number."""
    has_gaps: bool = False
    texts: Array | None = None
    """The codes of the reference's texts. Without a reference, any word may stand in a column."""
    truths: Mapping[Any, str] = field(default_factory=dict)
    """How a column of text spells 0 and 1, if it holds only such words as "no" and "yes"."""
    spellings: Mapping[str, str] = field(default_factory=dict)
    """The reference's common texts, by their `_bare` forms."""


def types_of(reference: Rows) -> dict[str, FeatureType]:
    """Returns each feature's type, by its folded name."""
    table = reference.features.rounded_in(reference.features.rounded | TYPES)
    columns = zip(reference.schema.features, table.cells.T)
    return {fold(name): _type_of(cells, table.spellings) for name, cells in columns}


def _type_of(cells: Array, spellings: Mapping[float, str]) -> FeatureType:
    numbers = cells[are_numbers(cells)]
    is_text = are_texts(cells)
    texts = np.unique(cells[is_text])
    truths = {}
    if len(texts) > MOST_WORDS or len(numbers) <= is_text.sum():
        kind = "text"
        words = [spellings.get(code, "") for code in texts[:3].tolist()]
        if len(texts) == 2 and not len(numbers) and set(map(truth_of, words)) == {0, 1}:
            truths = {truth_of(word): word for word in words}
    elif np.isin(numbers, (0, 1)).all():
        kind = "truth value"
    else:
        kind = "time" if np.mean(np.abs(numbers) > LEAST_SECONDS) > MOSTLY else "number"
    common = {_bare(text): text for text in filter(None, map(spellings.get, texts.tolist()))}
    return FeatureType(kind, bool(are_gaps(cells).any()), texts.astype(np.float32), truths, common)


def _bare(text: str) -> str:
    """Systems differ in whether they pad a text, and in how they compose an accent."""
    return normalize("NFC", text.strip(PADDING))


def type_shown_by(cells: Array, decimal: str) -> FeatureType | None:
    """For a column that no reference describes: returns a type of numbers if its text is that of
    quantities, which would otherwise pass for ids, or for names with no order."""
    if not _is_text(cells) or plain_numbers(cells, decimal) is not None:
        return None
    # The first distinct values show the type, and free text may have very many.
    values = factorize(cells, "a feature")[0]
    meanings = [meaning_of(value, decimal) for value in values[:TELLING_VALUES]]
    texts = [text.strip() for text in meanings if isinstance(text, str)]
    with_digits = [text for text in texts if _has_digit(text)]
    n_words = len(texts) - len(with_digits)
    if len(meanings) <= MOST_NAMES or n_words > MOST_WORDS:
        return None
    if all(map(DURATION.fullmatch, with_digits)):
        return FeatureType("number")
    matches = list(map(QUANTITY.fullmatch, with_digits))
    units = {match["unit"] for match in matches if match}
    has_fractions = any(match and match["fraction"] for match in matches)
    # Codes such as the seat 12A end in many letters, and ids such as INV 17 never repeat.
    are_codes = len(units) > MOST_WORDS or (len(values) == len(cells) and not has_fractions)
    return FeatureType("number") if all(matches) and not are_codes else None


def parsed_as(
    wanted: FeatureType, cells: Array, decimal: str, has_types: bool, times: TimeReader
) -> tuple[Array, Array]:
    """Returns the cells in the reference's own terms, and which of them cannot be of its type.

    If the file ``has_types``, its text is what the model was given, so a change in that is left for
    the report to name. Only times and durations are then parsed.
    """
    none_bad = np.zeros(len(cells), bool)
    is_exact = has_types and wanted.texts is not None
    if is_exact and wanted.kind == "text" and not wanted.truths:
        return cells, none_bad
    if wanted.truths and cells.ndim == 1 and cells.dtype == bool:
        cells = cells.astype(object)
    if not _is_text(cells):
        return cells, none_bad
    if wanted.kind != "text" and (numbers := plain_numbers(cells, decimal)) is not None:
        return (cells if has_types else numbers), none_bad

    values, codes = factorize(cells, "a feature")
    meanings = [meaning_of(value, decimal) for value in values]
    unknown = _unknown_texts(meanings, wanted)
    read: dict[int, Any] = {} if is_exact else _respelt(unknown, wanted)
    read |= {i: wanted.truths[x] for i, x in enumerate(meanings) if x in wanted.truths}
    is_bad = np.zeros(len(values), bool)
    if wanted.kind != "text":
        read |= _as_seconds({i: x for i, x in unknown.items() if i not in read}, wanted, times)
        for i, text in unknown.items():
            is_word = wanted.texts is None and not _has_digit(text)
            is_bad[i] = not (i in read or is_word or is_exact)
    if read:
        cells = np.fromiter((read.get(i, value) for i, value in enumerate(values)), object)[codes]
    return cells, is_bad[codes]


def _is_text(cells: Array) -> bool:
    """Lists and mappings are objects too, but have no type to be read as."""
    if cells.ndim > 1 or cells.dtype.kind not in "OU":
        return False
    return all(issubclass(kind, Hashable) for kind in set(map(type, cells)))


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def _unknown_texts(meanings: list[Any], wanted: FeatureType) -> dict[int, str]:
    """Returns the texts that the reference lacks, by their positions."""
    texts = {i: text for i, text in enumerate(meanings) if isinstance(text, str)}
    if wanted.texts is None or not len(wanted.texts) or not texts:
        return texts
    codes = FeatureTable.of_values(list(texts.values()), np.arange(len(texts))).cells[:, 0]
    are_known = np.isin(codes.astype(np.float32), wanted.texts)
    return {i: text for (i, text), is_known in zip(texts.items(), are_known) if not is_known}


def _respelt(unknown: dict[int, str], wanted: FeatureType) -> dict[int, Any]:
    """Returns what those texts stand for that are a null, a truth value, or a known text."""
    bare = {i: _bare(text) for i, text in unknown.items()}
    is_text = wanted.kind == "text"
    read: dict[int, Any] = {}
    if wanted.has_gaps or not is_text:
        read |= {i: None for i, text in bare.items() if is_absent(text)}
    if wanted.kind == "truth value":
        read |= {i: truth_of(text) for i, text in bare.items() if truth_of(text) is not None}
    read |= {i: wanted.spellings[text] for i, text in bare.items() if text in wanted.spellings}

    # Among numbers that have gaps, a lone word can only be this exporter's null.
    words = [i for i, text in bare.items() if i not in read and not _has_digit(text)]
    if wanted.kind in ("number", "time") and wanted.has_gaps and len(words) == 1:
        read[words[0]] = None
    return read


def _as_seconds(texts: dict[int, str], wanted: FeatureType, times: TimeReader) -> dict[int, float]:
    """Returns those of the texts that are durations or, in a column of times, times."""
    seconds: dict[int, float] = {}
    durations = {i: text.strip() for i, text in texts.items() if DURATION.fullmatch(text.strip())}
    if durations:
        pandas = import_extra("pandas", "frames")
        parsed = pandas.to_timedelta(list(durations.values()), errors="coerce")
        seconds |= dict(zip(durations, parsed.total_seconds().tolist()))
    if wanted.kind == "time" and (rest := [i for i in texts if i not in durations]):
        moments = times(np.fromiter((texts[i] for i in rest), object))
        seconds |= dict(zip(rest, (moments - np.datetime64(0, "s")) / np.timedelta64(1, "s")))
    return {i: value for i, value in seconds.items() if not np.isnan(value)}
