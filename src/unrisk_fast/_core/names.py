"""Names of views and classes; and labels of any type, as positions among the classes."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable
from fractions import Fraction
from typing import Any
from unicodedata import normalize

import numpy as np

from .arrays import Array, as_cells
from .errors import InputError, option

Names = tuple[Hashable, ...]
MISSING, UNKNOWN = -1, -2
NO_ANSWER = {"na", "n/a", "<na>", "#n/a", "nan", "null", "-", "?"}


def plain(name: Any) -> Any:
    """NumPy's scalars as Python's, so that names print and serialise as users wrote them."""
    return name.item() if isinstance(name, np.generic) else name


def as_names(names: Iterable[Any], what: str) -> Names:
    if isinstance(names, str | bytes | set) or not isinstance(names, Iterable):
        raise InputError(f"{what} must be a sequence of names, in order; got {names!r}")
    found = tuple(map(plain, names))
    seen = set()
    for name in found:
        if not isinstance(name, Hashable) or name in seen:
            raise InputError(f"{what} must be distinct and hashable, but {name!r} is not")
        seen.add(name)
    return found


def is_positional(names: Names) -> bool:
    return names == tuple(range(len(names)))


def as_labels(values: Any, what: str) -> Array:
    """A 1-D array. Lists of tuples or of mixed types stay objects, which NumPy would mangle."""
    if isinstance(values, list | tuple) and not _one_scalar_type(values):
        return np.fromiter(values, object, len(values))
    labels = as_cells(values, what)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise InputError(f"{what} must hold one label a row; its shape is {labels.shape}")
    return labels


def _one_scalar_type(values: Iterable[Any]) -> bool:
    types = set(map(type, values))
    return len(types) == 1 and types.pop() in (bool, int, float, str)


def is_missing(label: Any) -> bool:
    try:
        return (
            label is None
            or label is np.ma.masked
            or bool(label != label)
            or (isinstance(label, str) and not label)
        )
    except TypeError:  # pandas.NA has no truth value
        return True


def factorize(labels: Array, what: str) -> tuple[list[Any], Array]:
    """The distinct labels, and each row's position among them."""
    if labels.ndim != 1 or labels.dtype.names:
        raise InputError(f"{what} must hold one value a row, not a list")
    if labels.dtype != object:
        values, codes = np.unique(labels, return_inverse=True)
        return values.tolist(), codes
    seen: dict[Any, int] = {}
    try:
        codes = np.fromiter((seen.setdefault(x, len(seen)) for x in labels), np.intp, len(labels))
    except TypeError as error:
        raise InputError(f"{what} must hold one value a row, not a list: {error}") from None
    return list(map(plain, seen)), codes


def classes_in(label_arrays: Iterable[Array], what: str) -> Names:
    """The labels that occur, sorted."""
    found: list[Any] = []
    for labels in label_arrays:
        values = [x for x in factorize(labels, what)[0] if not is_missing(x)]
        exact, known, own = (
            set(found),
            set(map(spelling_of, found)),
            Counter(map(spelling_of, values)),
        )
        # Another array's "CAT" is this one's "cat", unless one array tells the two apart.
        new = [x for x in values if x not in exact]
        found += [x for x in new if spelling_of(x) not in known or own[spelling_of(x)] > 1]
    try:
        return tuple(sorted(found))
    except TypeError:
        return tuple(sorted(found, key=repr))


def positions(labels: Array, classes: Names, what: str) -> Array:
    """Each label's position in ``classes``, or MISSING, or UNKNOWN."""
    values, codes = factorize(labels, what)
    exact = {name: j for j, name in enumerate(classes)}
    spellings = Counter(map(spelling_of, classes))
    loose = {spelling_of(name): j for name, j in exact.items() if spellings[spelling_of(name)] == 1}
    table = [
        MISSING if is_missing(value) else exact.get(value, loose.get(spelling_of(value), UNKNOWN))
        for value in values
    ]
    return np.array(table, np.intp)[codes]


def spelling_of(name: Any) -> Any:
    """Text files spell the class 1 as "1", "+1" or "1.0", and either side may come from one."""
    if isinstance(name, int):
        return name
    text = " ".join(normalize("NFC", str(name)).replace("_", " ").split()).casefold()
    if re.fullmatch(r"[+-]?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})(e[+-]\d\d)?", text):
        return Fraction(text)
    return {"false": 0, "true": 1}.get(text, text)


def are_marks(labels: Array, what: str) -> Array:
    """Which are among the ways in which people write "no answer", and may yet be classes."""
    values, codes = factorize(labels, what)
    spelt = ("" if str(x) == "None" else spelling_of(x) for x in values)
    marks = [not x or x in NO_ANSWER if isinstance(x, str) else x < 0 for x in spelt]
    return np.array(marks, bool)[codes]


def encode(labels: Array, classes: Names, what: str, missing_ok: bool = False) -> Array:
    found = positions(labels, classes, what)
    if (bad := found < (MISSING if missing_ok else 0)).any():
        row = int(bad.argmax())
        raise InputError(f"{what}, row {row}: {label_fault(plain(labels[row]), classes)}")
    return found


def read_labels(y: Any, classes: Names, n_rows: int, what: str) -> Array:
    labels = as_labels(y, what)
    if len(labels) != n_rows:
        raise InputError(f"{what} has {len(labels)} labels for {n_rows} rows")
    return encode(labels, classes, what)


def label_fault(label: Any, classes: Names) -> str:
    if is_missing(label):
        return "the label is missing"
    if spelling_of(label) in NO_ANSWER:
        return f"{label!r} is not one of the classes {brief(classes)}; a gap is None, or empty"
    return (
        f"{brief([label])} is not one of the classes {brief(classes)}; "
        f"name the classes with {option('classes')}, in the order of the score columns"
    )


def brief(names: Iterable[Any], most: int = 12) -> str:
    shown = [repr(name)[:200] for name in names]
    more = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more
