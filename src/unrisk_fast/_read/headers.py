"""Matching the columns of several tables, one a view, to one order of classes."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from .._core.errors import InputError
from .._core.names import Names, as_names, brief, spelling_of
from .columns import NOT_CLASSES, check_class_names, check_left_out, fold


def class_orders(
    headers: Mapping[str, list[Any]], classes: Names | None, settled: bool = True
) -> tuple[dict[str, list[Any]], Names | None]:
    """Each header's names in the order of the classes, and the classes if the headers name them.

    Names match whole, or without what all in a header start or end with. A header that only numbers
    its columns stays as it is; and so do headers that agree, where the classes rename them all.
    """
    if not headers:
        return {}, classes
    named = [title for title, names in headers.items() if not _is_numbered(names)]
    first = headers[whose := (named or list(headers))[0]]
    if classes is None:
        check_class_names(_readings(first, str)[1], whose)
        if all({*_readings(x)[0]} == {*_readings(first)[0]} for x in headers.values()):
            classes = as_names(first, "column names")
    wanted, orders = [spelling_of(x) for x in classes or ()], {}
    for title, names in headers.items():
        is_renamed = not any({*keys} & {*wanted} for keys in _readings(names))
        order = list(classes) if classes and {*classes} <= {*names} else _picked(names, wanted)
        for keys in _readings(first) if is_renamed and len(names) == len(first) else ():
            order = order or _picked(names, keys)
        if not order and title in named:
            others = f"{whose} has" if is_renamed else "the classes are"
            raise InputError(
                f"{title} has the columns {brief(names)}, but {others} "
                f"{brief(first if is_renamed else classes or ())}; rename them"
            )
        orders[title] = order or names
        taken = {*orders[title]}
        left = [x for x in names if x not in taken and not NOT_CLASSES.fullmatch(fold(x))]
        check_left_out(left, classes or (), settled and title in named)
    return orders, classes


def _picked(names: list[Any], wanted: list[Any]) -> list[Any]:
    """The name for each that is wanted, by the first reading that has them all; or none."""
    for keys in _readings(names):
        if len(places := dict(zip(keys, names))) == len(names) and len({*wanted} & {*keys}) == len(
            wanted
        ):
            return [places[key] for key in wanted]
    return []


def _readings(names: list[Any], spelt: Callable[[Any], Any] = spelling_of) -> list[list[Any]]:
    """Whole; without the words that all start with, such as ``audio_``; and without any that all
    end with too."""
    words = [re.findall(r"[^\W\d_]+|[-+]?[\d.]+", fold(name)) or [str(name)] for name in names]
    found = [list(map(spelt, names))]
    for end in 0, -1:
        while all(len(each) > 1 and each[end] == words[0][end] for each in words):
            words = [each[:-1] if end else each[1:] for each in words]
        found.append([spelt(" ".join(each)) for each in words])
    return found


def _is_numbered(names: list[Any]) -> bool:
    return _readings(names)[2] in (list(range(len(names))), list(range(1, len(names) + 1)))
