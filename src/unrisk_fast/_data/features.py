"""A model's inputs as one float for each cell. No other module knows how the cells are coded.

A number is itself, a text is a checksum that lies above every number, and a gap lies above them
all. So a column needs no declared type and may hold some of each, every shard codes it alike
without a shared dictionary, and a stored table spells out only its common texts.

Fractions are rounded to float32, so that a value is the same in whichever format it was saved.
Whole numbers and texts keep their identity, because they are often codes: a table is float64 if
it holds any that float32 would merge.

A typed table can hold the text "1" apart from the number, and "NA" apart from a gap, and a model
takes them for different values. A CSV file cannot. Such a `Lookalike` has a code from which its
plain reading can be had, for a comparison with a table that has no types.
"""

import hashlib
import json
import math
import struct
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._core.arrays import Array, as_float
from .._core.numerics import thinned

_LARGEST_NUMBER = np.float32(1e30)
_GAP = np.finfo(np.float32).max
# A text's code starts with the bits of a float32 between 2^101 and 2^125.
_FIRST_TEXT_BITS = 0x72000000
_TEXT_CODES = 0x0C000000
# A float64 has 29 bits more than a float32. A checksum of 28 bits fits in them without changing
# the float32 to which the value rounds. This prime is the largest that has 28 bits.
_SPARE_CODES = 268_435_399
_FLOAT32_WHOLE = 2**24  # Up to here, float32 holds every whole number.
_FLOAT64_WHOLE = 2**53
# Below this size a number is exact in float64, and its code stays the same if it is coded again.
PLAIN_NUMBER = 2.0**52
# The lookalikes' codes start here, between the numbers and the other texts.
_FIRST_LOOKALIKE_BITS = 0x71500000
_TEXT_STEP = np.float32(1e31)  # `in_one_order` puts the texts this far apart, past all numbers.

# A text or a long code may name a person, so it is stored or shown as it was written only if at
# least this share of a column's rows have it, and at least this many.
COMMON_SHARE = 0.01
COMMON_ROWS = 10
LONGEST_TEXT = 60  # A report has no room for more characters.
MOST_TEXTS = 20_000  # A stream of ids would otherwise add spellings for ever.

# These texts stand for a gap, as pandas, spreadsheets and databases write them. A stored code
# depends on their order.
GAP_WORDS = ("na", "n/a", "#n/a", "<na>", "nan", "null", "#div/0!", "#value!", "#num!", "\\n")
LOOKALIKE_NUMBERS = 10**7  # Whole numbers from 0 up to here have room for a lookalike.
MOST_CODES = 16  # A column with more distinct numbers holds a quantity, however they are typed.
TELLING_ROWS = 2000  # So many rows show which it is.

# These bits say what a column's source could not tell apart.
LONG_CODES = 1
TYPES = 2


class Lookalike(str):
    """A typed table's text that spells a small whole number, or is one of the `GAP_WORDS`."""

    @property
    def code(self) -> float:
        word = self.strip().lower()
        place = LOOKALIKE_NUMBERS + GAP_WORDS.index(word) if word in GAP_WORDS else int(word)
        return float(np.uint32(_FIRST_LOOKALIKE_BITS + place).view(np.float32))


def are_numbers(cells: Array) -> Array:
    return cells <= _LARGEST_NUMBER


def are_texts(cells: Array) -> Array:
    return (cells > _LARGEST_NUMBER) & (cells < _GAP)


def are_gaps(cells: Array) -> Array:
    return cells == _GAP


def kind_edges() -> tuple[float, float]:
    """Returns the least cell that is a text, and the least that is a gap."""
    return float(np.nextafter(float(_LARGEST_NUMBER), np.inf)), float(_GAP)


def in_one_order(cells: Array, texts: Array) -> Array:
    """Returns values that sort the cells as numbers, then each of ``texts`` in the given order,
    then all other texts as one value, and then gaps."""
    is_text = are_texts(cells)
    if not is_text.any():
        return cells
    ordered = cells.copy()
    ordered[is_text] = _TEXT_STEP * (1 + text_ranks(cells[is_text], texts)).astype(np.float32)
    return ordered


def text_ranks(cells: Array, texts: Array) -> Array:
    """Returns each cell's position in ``texts``, or ``len(texts)`` if it is not among them."""
    order = np.argsort(texts)
    nearest = np.searchsorted(texts[order], cells)
    is_known = np.append(texts[order], np.nan)[nearest] == cells
    return np.where(is_known, np.append(order, 0)[nearest], len(texts))


@dataclass(frozen=True, eq=False)
class FeatureTable:
    cells: Array
    """(rows, columns). Use this module's functions to tell numbers, texts and gaps apart."""
    spellings: Mapping[float, str]
    """The texts that were common in some batch, by their codes. A batch may be one row, so only
    `spelt` and `common_spellings` give what may be shown."""
    rounded: Array
    """For each column, what its source could not tell apart: `LONG_CODES` if it held only float32,
    and `TYPES` if it held only text.
    Two tables are compared or joined at the coarser of their precisions."""
    common_elsewhere: frozenset[float] = frozenset()
    """The codes that are common in a table that this one is compared with."""

    @classmethod
    def blank(cls, n_rows: int, n_columns: int) -> "FeatureTable":
        return cls(np.empty((n_rows, n_columns), np.float32), {}, np.zeros(n_columns, np.int8))

    @classmethod
    def of_numbers(cls, numbers: Array) -> "FeatureTable":
        """Codes a column or a matrix of any real type. NaN is a gap."""
        numbers = numbers[:, None] if numbers.ndim == 1 else numbers
        is_rounded = numbers.dtype.kind == "f" and numbers.dtype.itemsize <= 4
        with np.errstate(over="ignore"):
            cells = numbers.astype(np.float32, order="C")
        # Most tables have no gap and no long number, which their extremes show at less cost.
        if cells.size and cells.min() > -_FLOAT32_WHOLE and cells.max() < _FLOAT32_WHOLE:
            return cls(cells, {}, np.full(cells.shape[1], is_rounded))
        np.clip(cells, -_LARGEST_NUMBER, _LARGEST_NUMBER, out=cells)
        if not is_rounded and (is_long := np.abs(cells) >= _FLOAT32_WHOLE).any():
            cells = cells.astype(np.float64)
            cells[is_long] = _long_numbers(numbers[is_long], cells[is_long])
        np.fmin(cells, _GAP, out=cells)
        return cls(cells, {}, np.full(cells.shape[1], LONG_CODES * is_rounded, np.int8))

    @classmethod
    def of_values(cls, values: Sequence[int | float | str], rows: Array) -> "FeatureTable":
        """Codes one column from its distinct values, and each row's position among them."""
        numbers = [0.0 if isinstance(value, str) else as_float(value) for value in values]
        codes = cls.of_numbers(np.array(numbers, np.float64)).cells[:, 0].astype(np.float64)
        texts = []
        for i, value in enumerate(values):
            if isinstance(value, str):
                texts.append(i)
                codes[i] = text_code(value)
            elif isinstance(value, int) and _FLOAT64_WHOLE <= abs(value) < float(_LARGEST_NUMBER):
                codes[i] = _with_checksum(np.float32(float(value)), value)

        is_spelt = np.bincount(rows, minlength=len(values)) >= COMMON_SHARE * len(rows)
        spellings = {float(codes[i]): str(values[i])[:LONGEST_TEXT] for i in texts if is_spelt[i]}
        return cls(_narrowest(codes)[rows, None], spellings, np.zeros(1, np.int8))

    @classmethod
    def of_held(cls, cells: Array, spellings: Mapping[float, str]) -> "FeatureTable":
        """Codes a float64 matrix in which each cell is coded already, or is NaN, or is a number
        below `PLAIN_NUMBER` in size."""
        codes = np.where(np.abs(cells) >= PLAIN_NUMBER, cells, cls.of_numbers(cells).cells)
        return cls(_narrowest(codes), spellings, np.zeros(cells.shape[1], np.int8))

    @classmethod
    def side_by_side(cls, parts: Sequence["FeatureTable"]) -> "FeatureTable":
        if len(parts) == 1:
            return parts[0]
        cells = np.hstack([part.cells for part in parts])
        return cls(cells, _spellings_of(parts), np.concatenate([part.rounded for part in parts]))

    @classmethod
    def joined(cls, parts: Sequence["FeatureTable"]) -> "FeatureTable":
        """Returns the rows of all the parts, in order."""
        rounded = np.bitwise_or.reduce([part.rounded for part in parts])
        parts = [part.rounded_in(rounded) for part in parts]
        cells = np.concatenate([part.cells for part in parts])
        return cls(cells, _spellings_of(parts), rounded)._with_fewer_spellings()

    def take(self, rows: Array | slice) -> "FeatureTable":
        return replace(self, cells=self.cells[rows])

    def columns(self, order: Array) -> "FeatureTable":
        """Returns those columns, laid out row by row, because BLAS rounds by the layout."""
        return replace(self, cells=self.cells.take(order, 1), rounded=self.rounded[order])

    def replaced(self, rows: Array, entering: "FeatureTable") -> "FeatureTable":
        """Returns a copy in which the ``entering`` rows stand at those positions."""
        rounded = self.rounded | entering.rounded
        old = self.rounded_in(rounded)
        new = entering.rounded_in(rounded)
        cells = old.cells.astype(np.result_type(old.cells, new.cells))
        cells[rows] = new.cells
        return FeatureTable(cells, _spellings_of([old, new]), rounded)._with_fewer_spellings()

    def rounded_in(self, columns: Array) -> "FeatureTable":
        """Returns the table as sources with those ``rounded`` bits would have given it. The cells
        are the same array if that changes none of them."""
        newly = columns & ~self.rounded
        if not newly.any():
            return self
        table = replace(self, rounded=self.rounded | columns)
        cells = _coarsened(self.cells, newly)
        if cells is self.cells:
            return table
        spellings = {float(np.float32(code)): text for code, text in self.spellings.items()}
        return replace(table, cells=cells, spellings=spellings | dict(self.spellings))

    def as_reference(self) -> "FeatureTable":
        """A model reads a quantity as a number even if it is logged as text, so only columns of
        codes are held to their types."""
        telling = self.cells[thinned(len(self.cells), TELLING_ROWS)]
        plain = _coarsened(telling, np.full_like(self.rounded, TYPES))
        counts = np.array([len(np.unique(cells[are_numbers(cells)])) for cells in plain.T])
        return self.rounded_in(np.where(counts > MOST_CODES, TYPES, 0).astype(np.int8))

    def spelt(self, cell: float) -> str:
        """Returns a cell's value as a sentence should show it."""
        if cell == _GAP:
            return "missing"
        if _FLOAT32_WHOLE <= abs(cell) < _FLOAT64_WHOLE:
            return f"{cell:.0f}" if cell in self._common_codes else f"{cell:.3g}"
        if cell <= _LARGEST_NUMBER:
            return f"{cell:.6g}"
        text = self.common_spellings.get(float(cell))
        return "some text" if text is None else repr(text)

    def knowing(self, other: "FeatureTable") -> "FeatureTable":
        """Returns this table with the other's spellings too."""
        spellings = _spellings_of([other, self])
        return replace(self, spellings=spellings, common_elsewhere=other._common_codes)

    @cached_property
    def _common_codes(self) -> frozenset[float]:
        """The texts and long numbers that so many rows share that they name nobody."""
        fewest = max(COMMON_ROWS, COMMON_SHARE * len(self.cells))
        is_code = (np.abs(self.cells) >= _FLOAT32_WHOLE) & ~are_gaps(self.cells)
        common = set(self.common_elsewhere)
        for j in np.flatnonzero(is_code.any(0)):
            codes, counts = np.unique(self.cells[is_code[:, j], j], return_counts=True)
            common.update(codes[counts >= fewest].tolist())
        return frozenset(common)

    @property
    def common_spellings(self) -> dict[float, str]:
        return {code: text for code, text in self.spellings.items() if code in self._common_codes}

    def __getstate__(self) -> dict[str, Any]:
        """A pickle, such as a report's, spells out no more than a stored file does."""
        spellings = self.common_spellings
        return vars(replace(self, spellings=spellings))

    def _with_fewer_spellings(self) -> "FeatureTable":
        if len(self.spellings) <= MOST_TEXTS:
            return self
        codes, counts = np.unique(self.cells[are_texts(self.cells)], return_counts=True)
        commonest = codes[np.argsort(-counts)[: MOST_TEXTS // 2]].tolist()
        kept = {code: self.spellings[code] for code in commonest if code in self.spellings}
        return replace(self, spellings=kept)

    def to_stored(self) -> dict[str, Array]:
        """The spellings are stored as bytes, so that the arrays are whole without a header."""
        arrays = {"features": self.cells, "rounded": self.rounded.astype(np.int64)}
        if spellings := self.common_spellings:
            text = json.dumps(list(spellings.items())).encode()
            arrays["words"] = np.frombuffer(text + b" " * (-len(text) % 8), "<i8")
        return arrays

    @classmethod
    def from_stored(cls, arrays: Mapping[str, Array], shape: tuple[int, int]) -> "FeatureTable":
        pairs = json.loads(arrays["words"].astype("<i8").tobytes()) if "words" in arrays else ()
        spellings = {float(code): str(text) for code, text in pairs}
        cells = _narrowest(arrays["features"].astype(np.float64)).reshape(shape)
        return cls(cells, spellings, arrays["rounded"].astype(np.int8).reshape(shape[1]))


def _spellings_of(parts: Sequence[FeatureTable]) -> dict[float, str]:
    return {code: text for part in parts for code, text in part.spellings.items()}


def _coarsened(cells: Array, rounded: Array) -> Array:
    """Returns the cells without what those bits rule out, uncopied if they have none of it."""
    if cells.dtype == np.float64 and (rounded & LONG_CODES).any():
        coarse = np.where(rounded & LONG_CODES, cells.astype(np.float32), cells)
        cells = cells if np.array_equal(coarse, cells) else coarse
    if not (rounded & TYPES).any():
        return cells
    first, end = np.array([_FIRST_LOOKALIKE_BITS, _FIRST_TEXT_BITS], np.uint32).view(np.float32)
    if cells.max(initial=0) < first:
        return cells
    is_lookalike = (cells >= first) & (cells < end) & (rounded & TYPES > 0)
    if is_lookalike.any():
        places = cells[is_lookalike].astype(np.float32).view(np.uint32) - _FIRST_LOOKALIKE_BITS
        cells = cells.copy()
        cells[is_lookalike] = np.where(places < LOOKALIKE_NUMBERS, places, _GAP)
    return cells


def _narrowest(codes: Array) -> Array:
    narrow = codes.astype(np.float32)
    return narrow if np.array_equal(narrow, codes) else codes


def _long_numbers(numbers: Array, in_float32: Array) -> Array:
    """Codes numbers that are too large for float32 to hold their units digit."""
    fits = np.abs(in_float32) < _FLOAT64_WHOLE
    codes = np.where(fits, np.round(numbers.astype(np.float64)), in_float32)
    if numbers.dtype.kind in "iu":
        too_long = np.abs(numbers.astype(np.float64)) >= _FLOAT64_WHOLE
        codes[~too_long] = numbers[~too_long]
        leading = numbers[too_long].astype(np.float64).astype(np.float32)
        codes[too_long] = _with_checksum(leading, numbers[too_long])
    return codes


def _with_checksum(leading: Array | np.float32, number: Array | int) -> Array:
    """Returns a float64 that rounds to ``leading``, and has a remainder of ``number`` in its last
    bits. Long whole numbers so keep their size to seven digits, and neighbours still differ."""
    bits = np.asarray(leading, np.float64).view(np.uint64)
    return (bits | np.asarray(number % _SPARE_CODES, np.uint64)).view(np.float64)


def text_code(text: str) -> float:
    """Returns a code with 55 bits of checksum: even a million texts hardly ever share one."""
    if isinstance(text, Lookalike):
        return text.code
    data = text.encode(errors="replace")
    leading_bits = _FIRST_TEXT_BITS + zlib.crc32(data) % _TEXT_CODES
    rest = int.from_bytes(hashlib.blake2s(data, digest_size=8).digest(), "little")
    # This is `_with_checksum` without NumPy, which takes ten times as long for one number.
    [leading] = struct.unpack("f", struct.pack("I", leading_bits))
    return float(leading + math.ulp(leading) * (rest % _SPARE_CODES))
