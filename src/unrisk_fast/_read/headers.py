"""Matching the columns of several tables, one a view, to one order of classes."""

import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._core.errors import InputError, option
from .._core.names import Names, as_names, brief, spelling_of
from .columns import NOT_CLASSES, check_class_names, check_left_out, fold

OF_ANY_SCORE = re.compile(r"p|pr|prob|proba|probability|score|class|logit|pred|predicted|hat")


def class_orders(
    headers: Mapping[str, list[Any]],
    classes: Names | None,
    settled: bool = True,
    earlier: Names | None = None,
) -> tuple[dict[str, list[Any]], Names | None, Names]:
    """Each header's names in the order of the classes; the classes, if the headers name them; and
    the first header that has names, in that order.

    Names match whole, or without what all in a header start or end with. A header that only numbers
    its columns stays as it is; and so do headers that agree, where the classes rename them all.
    ``earlier`` is the last result for the rows that these must be like: empty if it is not known.
    """
    if not headers:
        return {}, classes, ()
    named = [title for title, names in headers.items() if not _is_numbered(names)]
    first = headers[whose := (named or list(headers))[0]]
    if earlier and named:
        first, whose = list(earlier), "the earlier table"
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
        if is_renamed and classes and earlier == () and title in named[:1]:
            warnings.warn(
                f"the columns {brief(names)} are taken for the classes {brief(classes)}, in order",
                stacklevel=1,
            )
        orders[title] = order or names
        taken = {*orders[title]}
        left = [x for x in names if x not in taken and not NOT_CLASSES.fullmatch(fold(x))]
        check_left_out(left, classes or (), settled and title in named)
    return orders, classes, tuple(orders[named[0]]) if named else ()


def check_listed(lists: Sequence[list[str]], classes: Names | None) -> None:
    """Columns that are listed in the classes' order must not be named for another."""
    for names in lists:
        own = list(map(spelling_of, classes or range(len(names))))
        orders = (_picked(names, keys) for keys in (own, *_readings(lists[0])))
        if len(order := next(filter(None, orders), names)) == len(names) and order != names:
            raise InputError(
                f"the columns {brief(names)} are named for another order of classes; list them as "
                f"{brief(order)}, or give their order with {option('classes')}"
            )


def check_second_class(names: list[str], classes: Names | None) -> None:
    """A lone column of scores is the second class's, so its name must not say the first's."""
    if len(classes := classes or (0, 1)) != 2 or (len(names) > 2 and _is_numbered(names)):
        return
    first, second = (_words(x) if isinstance(spelling_of(x), str) else x for x in classes)
    for name in names:
        words = [x for x in _words(name) if not OF_ANY_SCORE.fullmatch(x)]
        ends = [words[i:] for i in range(len(words))]
        is_first = (
            first in ends and second not in ends
            if isinstance(first, list)
            else spelling_of(first) == spelling_of(" ".join(words))
        )
        if is_first:
            raise InputError(
                f"a lone column must be the second class's, but {name!r} is named for the first; "
                f"give the other's, or reverse {option('classes')}"
            )


def _words(name: Any) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[^\W\d])\.", " ", str(name))
    return re.findall(r"[^\W\d_]+|[-+]?[\d.]+", fold(spaced)) or [str(name)]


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
    words = list(map(_words, names))
    found = [list(map(spelt, names))]
    for end in 0, -1:
        while all(len(each) > 1 and each[end] == words[0][end] for each in words):
            words = [each[:-1] if end else each[1:] for each in words]
        found.append([spelt(" ".join(each)) for each in words])
    return found


def _is_numbered(names: list[Any]) -> bool:
    return _readings(names)[2] in (list(range(len(names))), list(range(1, len(names) + 1)))
