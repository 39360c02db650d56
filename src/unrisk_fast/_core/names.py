"""Names of views and classes; and labels of any type, as positions among the classes."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable
from fractions import Fraction
from typing import Any
from unicodedata import normalize

import numpy as np

from .arrays import Array, as_cells
from .errors import NOT_SUPPORTED, InputError, option

Names = tuple[Hashable, ...]
# These stand in place of a position, for no label and for a label that is none of the classes.
MISSING = -1
UNKNOWN = -2
NO_ANSWER = {"na", "n/a", "<na>", "#n/a", "nan", "null", "-", "?"}
TRUTH_WORDS = {"true": 1, "yes": 1, "on": 1, "false": 0, "no": 0, "off": 0}
# The limits on the digits keep a long text from becoming a huge number.
NUMERAL = re.compile(r"[+-]?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})(e[+-]\d\d)?")


class LentNames(tuple[Hashable, ...]):
    """Classes that come from a reference. Unlike those that the user lists, they are no reason to
    leave out the columns or the votes of another class."""


def are_listed(classes: object) -> bool:
    return classes is not None and not isinstance(classes, LentNames)


def plain(name: Any) -> Any:
    """Turns a NumPy scalar into Python's, so that a name prints as the user wrote it."""
    return name.item() if isinstance(name, np.generic) else name


def as_names(names: Iterable[Any], what: str) -> Names:
    if isinstance(names, str | bytes | set) or not isinstance(names, Iterable):
        raise InputError(f"{what} must be a sequence of names, in order; got {names!r}")
    plain_names = tuple(map(plain, names))
    seen = set()
    for name in plain_names:
        if not isinstance(name, Hashable) or name in seen:
            raise InputError(f"{what} must be distinct and hashable, but {name!r} is not")
        seen.add(name)
    return plain_names


def is_positional(names: Names) -> bool:
    return names == tuple(range(len(names)))


def as_labels(values: Any, what: str) -> Array:
    """Returns a 1-D array. Tuples and mixed types stay objects, since NumPy would convert them."""
    if isinstance(values, list | tuple) and not _one_scalar_type(values):
        return np.fromiter(values, object, len(values))
    labels = as_cells(values, what)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise InputError(
            f"{what} must hold one label a row; its shape is {labels.shape}{_advice(what)}"
        )
    return labels


def _advice(what: str) -> str:
    """For labels or predictions with several values a row."""
    return f". {NOT_SUPPORTED}" if what in ("y", "labels", "model") else ""


def _one_scalar_type(values: Iterable[Any]) -> bool:
    types = set(map(type, values))
    return len(types) == 1 and types.pop() in (bool, int, float, str)


def is_missing(label: Any) -> bool:
    if label is None or label is np.ma.masked:
        return True
    if isinstance(label, str):
        return not label
    try:
        return bool(label != label)
    except TypeError:  # pandas.NA has no truth value.
        return True


def factorize(labels: Array, what: str) -> tuple[list[Any], Array]:
    """Returns the distinct labels, and each row's position among them."""
    if labels.ndim != 1 or labels.dtype.names:
        raise InputError(f"{what} must hold one value a row, not a list{_advice(what)}")
    if labels.dtype != object:
        values, codes = np.unique(labels, return_inverse=True)
        return values.tolist(), codes
    cells = labels.tolist()
    try:
        places = {label: place for place, label in enumerate(dict.fromkeys(cells))}
    except TypeError as error:
        raise InputError(
            f"{what} must hold one value a row, not a list: {error}{_advice(what)}"
        ) from None
    codes = np.fromiter(map(places.__getitem__, cells), np.intp, len(cells))
    return list(map(plain, places)), codes


def classes_in(label_arrays: Iterable[Array], what: str) -> Names:
    """Returns the labels that occur, sorted.

    One array's "CAT" is an earlier array's "cat", unless that one array has both spellings.
    """
    classes: list[Any] = []
    for labels in label_arrays:
        values = [value for value in factorize(labels, what)[0] if not is_missing(value)]
        n_spellings = Counter(map(spelling_of, values))
        known = set(classes)
        known_spellings = set(map(spelling_of, classes))
        for value in values:
            spelling = spelling_of(value)
            is_respelt = spelling in known_spellings and n_spellings[spelling] == 1
            if value not in known and not is_respelt:
                classes.append(value)
    try:
        return tuple(sorted(classes))
    except TypeError:
        return tuple(sorted(classes, key=repr))


def positions(labels: Array, classes: Names, what: str) -> Array:
    """Returns each label's position in ``classes``, or MISSING, or UNKNOWN. A label may be spelt
    otherwise than its class, unless two classes share that spelling."""
    by_name = {name: j for j, name in enumerate(classes)}
    counts = Counter(map(spelling_of, classes))
    by_spelling = {spelling_of(name): j for name, j in by_name.items()}

    def position(label: Any) -> int:
        if is_missing(label):
            return MISSING
        if label in by_name:
            return by_name[label]
        spelling = spelling_of(label)
        return by_spelling[spelling] if counts[spelling] == 1 else UNKNOWN

    values, codes = factorize(labels, what)
    return np.array(list(map(position, values)), np.intp)[codes]


def spelling_of(name: Any) -> Any:
    """Returns a key that is equal for all the ways to write one name.

    A text file may spell the class 1 as "1", "+1", "1.0" or "true". Letter case, spaces and
    underscores do not count either.
    """
    if isinstance(name, int):
        return name
    text = " ".join(normalize("NFC", str(name)).replace("_", " ").split()).casefold()
    if NUMERAL.fullmatch(text):
        return Fraction(text)
    return {"false": 0, "true": 1}.get(text, text)


def truth_of(text: str) -> int | None:
    """Reads a truth value as PostgreSQL does: any start of such a word that no opposite shares."""
    truths = {truth for word, truth in TRUTH_WORDS.items() if word.startswith(text.lower())}
    return truths.pop() if len(truths) == 1 else None


def are_marks(labels: Array, what: str) -> Array:
    """Returns which labels are a usual mark for "no answer", such as NA or -1. Any of those may
    also be a class, so the caller decides."""
    values, codes = factorize(labels, what)
    return np.array(list(map(_is_mark, values)), bool)[codes]


def _is_mark(label: Any) -> bool:
    if str(label) == "None":
        return True
    spelling = spelling_of(label)
    if isinstance(spelling, str):
        return not spelling or spelling in NO_ANSWER
    return bool(spelling < 0)


def encode(labels: Array, classes: Names, what: str, missing_ok: bool = False) -> Array:
    """Returns the `positions`, and refuses a label that has none."""
    codes = positions(labels, classes, what)
    is_bad = codes == UNKNOWN if missing_ok else codes < 0
    if is_bad.any():
        row = int(is_bad.argmax())
        raise InputError(f"{what}, row {row}: {label_fault(plain(labels[row]), classes)}")
    return codes


def read_labels(y: Any, classes: Names, n_rows: int, what: str) -> Array:
    labels = as_labels(y, what)
    if len(labels) != n_rows:
        raise InputError(f"{what} has {len(labels)} labels for {n_rows} rows")
    return encode(labels, classes, what)


def label_fault(label: Any, classes: Names) -> str:
    if is_missing(label):
        return "the label is missing"
    if spelling_of(label) in NO_ANSWER:
        return f"{label!r} is not one of the classes {brief(classes)}; use None for no label"
    or_values = ""
    # A text file cannot say whether it holds a number or that number's text.
    if isinstance(spelling_of(label), int | Fraction):
        or_values = f"; or if the model predicts amounts, say {option('kind', repr('values'))}"
    return (
        f"{brief([label])} is not one of the classes {brief(classes)}; "
        f"name the classes with {option('classes')}, in the order of the score columns{or_values}"
    )


def brief(names: Iterable[Any], most: int = 12) -> str:
    """Returns the first names as a message shows them."""
    shown = [repr(name)[:200] for name in names]
    more = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more
