"""Labels and votes of any type, as positions in a list of classes."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._arrays import Array
from .._errors import InputError
from .schema import Names, plain


def as_labels(values: Any, what: str) -> Array:
    """A 1-D array. Lists of tuples or of mixed types stay objects, which NumPy would mangle."""
    if isinstance(values, list | tuple) and not _one_scalar_type(values):
        return np.fromiter(values, object, len(values))
    labels = np.asarray(values)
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
        return label is None or bool(label != label)
    except TypeError:  # pandas.NA has no truth value
        return True


def factorize(labels: Array, what: str) -> tuple[list[Any], Array]:
    """The distinct labels, and each row's position among them."""
    if labels.dtype != object:
        values, codes = np.unique(labels, return_inverse=True)
        return values.tolist(), codes
    seen: dict[Any, int] = {}
    try:
        codes = np.fromiter((seen.setdefault(x, len(seen)) for x in labels), np.intp, len(labels))
    except TypeError as error:
        raise InputError(f"{what} must hold one label a row: {error}") from None
    return list(map(plain, seen)), codes


def classes_in(label_arrays: Iterable[Array], what: str) -> Names:
    """The labels that occur, sorted."""
    found = dict.fromkeys(
        x for labels in label_arrays for x in factorize(labels, what)[0] if not is_missing(x)
    )
    try:
        return tuple(sorted(found))
    except TypeError:
        return tuple(sorted(found, key=repr))


def encode(labels: Array, classes: Names, what: str, missing_ok: bool = False) -> Array:
    """Each label's position in ``classes``; -1 for a missing one, where that is allowed."""
    values, codes = factorize(labels, what)
    # Text files spell the class 1 as "1", and either side may have come from one.
    position = {str(name): j for j, name in enumerate(classes)} | {
        name: j for j, name in enumerate(classes)
    }
    table = np.full(len(values), -1)
    for i, value in enumerate(values):
        if is_missing(value):
            table[i] = -1 if missing_ok else -2
        else:
            whole = int(value) if isinstance(value, float) and value.is_integer() else value
            table[i] = position.get(value, position.get(str(whole), -2))
    found = table[codes]
    if (found == -2).any():
        row = int(np.argmax(found == -2))
        value = values[codes[row]]
        if is_missing(value):
            raise InputError(f"{what}, row {row}: the label is missing")
        raise InputError(
            f"{what}, row {row}: {value!r} is not one of the classes {brief(classes)}; "
            "name the classes with classes=, in the order of the score columns"
        )
    return found


def brief(names: Iterable[Any], most: int = 12) -> str:
    shown = [repr(name) for name in names]
    more = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more
