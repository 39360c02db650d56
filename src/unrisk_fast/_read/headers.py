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
    whose, first = next(
        ((t, x) for t, x in headers.items() if not _is_numbered(x)), next(iter(headers.items()))
    )
    if classes is None:
        check_class_names(_readings(first, str)[1], whose)
        if all({*_readings(x)[0]} == {*_readings(first)[0]} for x in headers.values()):
            classes = as_names(first, "column names")
    wanted, orders = [spelling_of(x) for x in classes or ()], {}
    for title, names in headers.items():
        readings = _readings(names)
        renamed = not any({*keys} & {*wanted} for keys in readings)
        rivals = [wanted, *(_readings(first) if renamed else ())]
        if classes and {*classes} <= {*names}:
            orders[title] = list(classes)
        elif found := [
            (keys, order)
            for keys in readings
            for order in rivals
            if order
            and len({*keys}) == len(keys)
            and ({*order} == {*keys} or (order is wanted and {*order} < {*keys}))
        ]:
            places = dict(zip(found[0][0], names))
            orders[title] = [places[key] for key in found[0][1]]
        elif _is_numbered(names):
            orders[title] = names
        else:
            expected = (
                f"{whose} has {brief(first)}"
                if renamed
                else f"the classes are {brief(classes or ())}"
            )
            raise InputError(f"{title} has the columns {brief(names)}, but {expected}; rename them")
        left = (
            [x for x in names if x not in {*orders[title]} and not NOT_CLASSES.fullmatch(fold(x))]
            if len(names) > len(orders[title])
            else []
        )
        check_left_out(left, classes or (), settled and not _is_numbered(names))
    return orders, classes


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
