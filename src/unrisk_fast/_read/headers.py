"""Matching the columns of several tables, one for each view, to one order of classes."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from .._core.errors import InputError, option
from .._core.names import Names, as_names, brief, spelling_of
from .columns import check_class_names, check_left_out, fold, is_no_class

# These words of a column's name say that it holds scores, but not of which class.
OF_ANY_SCORE = re.compile(r"p|pr|prob|proba|probability|score|class|logit|pred|predicted|hat")


class Keys(NamedTuple):
    """Three ways to take a header's names for classes. Each has one key for each name."""

    whole: list[Any]
    without_prefix: list[Any]
    """Without the words that all the names start with, such as ``audio_``."""
    bare: list[Any]
    """Also without the words that they all end with."""


def class_orders(
    headers: Mapping[str, list[Any]],
    classes: Names | None,
    settled: bool = True,
    earlier: Names | None = None,
) -> tuple[dict[str, list[Any]], Names | None, Names]:
    """Returns each header's names in the order of the classes; the classes, which the headers may
    name; and the first header that has names, in that order.

    Names are matched to the classes by any of their `Keys`. A header that only numbers its columns
    stays as it is. So does the first header if the classes rename all its columns, and the other
    headers are then matched to it.

    If these rows must be like earlier ones, ``earlier`` is the last result for those. It is empty
    if their columns had no names, or if the names were not stored.
    """
    if not headers:
        return {}, classes, ()
    named = [title for title, names in headers.items() if not _is_numbered(names)]
    leader = named[0] if named else next(iter(headers))
    leading_names = headers[leader]
    if earlier and named:
        leader = "the earlier table"
        leading_names = list(earlier)
    if classes is None:
        classes = _classes_named_by(headers, leading_names, leader)

    orders = {}
    for title, names in headers.items():
        is_named = title in named
        if _names_a_class(names, classes):
            order = _in_class_order(names, classes or ())
            expected = f"the classes are {brief(classes or ())}"
        elif classes and is_named and earlier == ():
            raise _unknown_order(title, names, classes)
        else:
            order = _in_order_of(names, leading_names)
            expected = f"{leader} has {brief(leading_names)}"
        if is_named and not order:
            raise InputError(f"{title} has the columns {brief(names)}, but {expected}; rename them")
        orders[title] = order or names

        taken = set(orders[title])
        left_out = [name for name in names if name not in taken and not is_no_class(name)]
        check_left_out(left_out, classes or (), settled and is_named)
    return orders, classes, tuple(orders[named[0]]) if named else ()


def _classes_named_by(
    headers: Mapping[str, list[Any]], leading_names: list[Any], leader: str
) -> Names | None:
    """The headers name the classes if they all have the same names."""
    check_class_names(_keys(leading_names, str).without_prefix, leader)
    spellings = set(map(spelling_of, leading_names))
    if all(set(map(spelling_of, names)) == spellings for names in headers.values()):
        return as_names(leading_names, "column names")
    return None


def _unknown_order(title: str, names: list[Any], classes: Names) -> InputError:
    return InputError(
        f"{title} has the columns {brief(names)}, which do not name the classes {brief(classes)}. "
        "The earlier rows came without column names, or were saved without them, so nothing shows "
        "which column is which class; rename the columns to the classes, or pass an array in the "
        "classes' order"
    )


def _names_a_class(names: list[Any], classes: Names | None) -> bool:
    wanted = set(map(spelling_of, classes or ()))
    return any(not wanted.isdisjoint(keys) for keys in _keys(names))


def _in_class_order(names: list[Any], classes: Names) -> list[Any]:
    if set(classes) <= set(names):
        return list(classes)
    return _picked(names, [list(map(spelling_of, classes))])


def _in_order_of(names: list[Any], other: list[Any]) -> list[Any]:
    return _picked(names, _keys(other)) if len(names) == len(other) else []


def check_listed(lists: Sequence[list[str]], classes: Names | None) -> None:
    """Columns that are listed in the classes' order must not be named for another order."""
    for names in lists:
        class_keys = list(map(spelling_of, classes or range(len(names))))
        order = _picked(names, [class_keys, *_keys(lists[0])])
        if len(order) == len(names) and order != names:
            raise InputError(
                f"the columns {brief(names)} are named for another order of classes; list them as "
                f"{brief(order)}, or give their order with {option('classes')}"
            )


def check_second_class(names: list[Any], classes: Names | None) -> None:
    """A lone column of scores is the second class's, so its name must not say the first's."""
    classes = classes or (0, 1)
    # The numbers in p0, p1 and p2 count the views, and name no class.
    if len(classes) != 2 or (len(names) > 2 and _is_numbered(names)):
        return
    for name in names:
        is_first_by_place = name == 0 and classes[1] != 0
        if is_first_by_place or _is_named_for(name, classes[0], classes[1]):
            raise InputError(
                f"a lone column must be the second class's, but {name!r} is named for the first; "
                f"give the other's, or reverse {option('classes')}"
            )


def _is_named_for(name: str, first: Any, second: Any) -> bool:
    """Whether the name says the class ``first``. The name p_not_spam ends in the class spam, but
    also in the class not_spam, which is why ``second`` is needed."""
    words = [word for word in _words(name) if not OF_ANY_SCORE.fullmatch(word)]
    if not isinstance(spelling_of(first), str):
        return bool(spelling_of(first) == spelling_of(" ".join(words)))
    endings = [words[i:] for i in range(len(words))]
    says_second = isinstance(spelling_of(second), str) and _words(second) in endings
    return _words(first) in endings and not says_second


def _words(name: Any) -> list[str]:
    """Splits probCat, prob.cat and P(cat) into words, and keeps a number such as 0.5 whole."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[^\W\d])\.", " ", str(name))
    return re.findall(r"[^\W\d_]+|[-+]?[\d.]+", fold(spaced)) or [str(name)]


def _picked(names: list[Any], wishes: Sequence[list[Any]]) -> list[Any]:
    """Returns a name for each key of the first wish that the names can meet, or an empty list."""
    all_keys = _keys(names)
    for wanted in wishes:
        for keys in all_keys:
            by_key = dict(zip(keys, names))
            if len(by_key) == len(names) and len(by_key.keys() & wanted) == len(wanted):
                return [by_key[key] for key in wanted]
    return []


def _keys(names: list[Any], key_of: Callable[[Any], Any] = spelling_of) -> Keys:
    phrases = list(map(_words, names))
    while _share_word(phrases, 0):
        phrases = [words[1:] for words in phrases]
    without_prefix = [key_of(" ".join(words)) for words in phrases]
    while _share_word(phrases, -1):
        phrases = [words[:-1] for words in phrases]
    bare = [key_of(" ".join(words)) for words in phrases]
    return Keys(list(map(key_of, names)), without_prefix, bare)


def _share_word(phrases: list[list[str]], place: int) -> bool:
    return all(len(words) > 1 and words[place] == phrases[0][place] for words in phrases)


def _is_numbered(names: list[Any]) -> bool:
    return _keys(names).bare in (list(range(len(names))), list(range(1, len(names) + 1)))
