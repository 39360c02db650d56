"""Each view's columns, which are named ``<view>_<class>``."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

from .._core.errors import InputError, option
from .._core.names import Names, brief, spelling_of

Layout = dict[str, list[str]]
"""Each view's columns: one for each class in the classes' order, or one in all."""

# These endings name what is logged beside a view's scores, and are seldom classes.
NOT_CLASSES = re.compile(
    r"(.*_)?(id|at|name|date|time|version|latency|ms)"
    r"|(.*_)?(pred|predicted|prediction|argmax|confidence|conf|entropy|margin)"
    r"|label|class|decision|vote|guess|top|top1|max|correct|weight"
)
BETWEEN_WORDS = re.compile(r"(?<=[^\s_])[\s_]+(?=[^\s_])")
FOLDED_NAMES = 1 << 14  # Every batch folds its names again, and the widest table has fewer.
MAX_VIEW_WORDS = 20  # This bounds the work on a name that is a whole paragraph.


def fold(name: object) -> str:
    """Returns a name without what people vary: case, and spaces for underscores or around them."""
    return _folded(str(name))


@lru_cache(FOLDED_NAMES)
def _folded(name: str) -> str:
    return re.sub(r"[\s_]+", "_", name.strip()).casefold()


def is_no_class(ending: object) -> bool:
    return bool(NOT_CLASSES.fullmatch(fold(ending)))


def find_column(names: Iterable[str], wanted: str) -> str | None:
    """Returns the exact name if it is there, or else the one that folds to the same."""
    alike = _by_fold(tuple(names)).get(fold(wanted), [])
    matches = [name for name in alike if name == wanted] or alike
    if len(matches) > 1:
        raise InputError(f"{len(matches)} columns are named {wanted!r}; rename all but one")
    return matches[0] if matches else None


@lru_cache(8)
def _by_fold(names: tuple[str, ...]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[fold(name)].append(name)
    return groups


def class_columns(names: Sequence[str], prefix: str) -> dict[str, str]:
    """Returns the columns ``<prefix>_<class>``, by class."""
    _, by_class = prefixes(tuple(names)).get(fold(prefix), ("", {}))
    return by_class


@lru_cache(8)
def prefixes(names: tuple[str, ...]) -> dict[str, tuple[str, dict[str, str]]]:
    """Splits each name into a view and a class, in every possible way.

    Each key is a folded view. Its value is the view as it was written, and its columns by class.
    """
    views: dict[str, tuple[str, dict[str, str]]] = {}
    for name in names:
        text = name.strip()
        for gap in islice(BETWEEN_WORDS.finditer(text), MAX_VIEW_WORDS):
            view = text[: gap.start()]
            _, by_class = views.setdefault(fold(view), (view, {}))
            by_class[text[gap.end() :]] = name
    return views


def lay_out(
    names: Sequence[str], views: Sequence[str], classes: Names | None, settled: bool = True
) -> tuple[Layout, Names | None]:
    """Returns each view's columns, matched by class name, and the classes if the columns name them.

    If the user has ``settled`` the classes, a view's other columns are left out. Otherwise such
    columns are refused.
    """
    settled = settled and bool(classes)
    layout = {}
    for view in views:
        by_class = class_columns(names, view)
        whole = find_column(names, view)
        scored = {ending: name for ending, name in by_class.items() if not is_no_class(ending)}
        if classes and set(map(spelling_of, classes)) <= set(map(spelling_of, by_class)):
            layout[view] = _in_class_order(names, view, by_class, classes)
            check_left_out(sorted(set(scored.values()) - set(layout[view])), classes, settled)
        elif whole is not None and len(scored) < 2:
            layout[view] = [whole]
        elif not by_class:
            raise InputError(f"no column is named {view!r} or '{view}_<class>' in {brief(names)}")
        elif len(by_class) == 1 or (classes and len(scored) == 1):
            layout[view] = [_lone_column(names, view, scored or by_class, classes)]
        else:
            if classes is None:
                check_class_names(by_class, view)
            classes = classes or as_classes(list(by_class))
            layout[view] = _in_class_order(names, view, by_class, classes)
    return layout, classes


def _lone_column(
    names: Sequence[str], view: str, by_class: dict[str, str], classes: Names | None
) -> str:
    [(ending, name)] = by_class.items()
    column = _only_column(names, name)
    if spelling_of(ending) == spelling_of(classes[0] if classes else 0):
        raise InputError(f"view {view!r} has one column, which must be the second class's")
    return column


def _only_column(names: Sequence[str], name: str) -> str:
    """Returns a name that is known to be there, and refuses it if it is there twice."""
    return find_column(names, name) or name


def _in_class_order(
    names: Sequence[str], view: str, by_class: dict[str, str], classes: Names
) -> list[str]:
    by_spelling = defaultdict(list)
    for ending, name in by_class.items():
        by_spelling[spelling_of(ending)].append(name)
    ordered = []
    for ending in map(str, classes):
        matches = [by_class[ending]] if ending in by_class else by_spelling[spelling_of(ending)]
        if len(matches) != 1:
            raise InputError(
                f"view {view!r} has columns for the classes {brief(by_class)}, "
                f"but needs {brief(classes)}"
            )
        ordered += matches
    return [_only_column(names, name) for name in ordered]


def check_left_out(columns: list[Any], classes: Names, settled: bool) -> None:
    """Leaving columns out is what ``classes=`` asks for, so then it only gets a warning."""
    if not columns:
        return
    fault = f"the columns {brief(columns)} are not of the classes {brief(classes)}"
    if not settled:
        raise InputError(f"{fault}; to leave them out, list the classes with {option('classes')}")
    warnings.warn(f"{fault}, and are left out", stacklevel=1)


def check_class_names(endings: Iterable[Any], view: object) -> None:
    if doubtful := list(filter(is_no_class, endings)):
        raise InputError(
            f"{brief(doubtful)} may be a class of {view!r}, or something that is logged beside its "
            f"scores; list the classes with {option('classes')}"
        )


def as_classes(texts: Sequence[str]) -> Names:
    """Returns whole numbers if that is what all the texts spell, and otherwise the texts."""
    are_whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,40}", text) for text in texts)
    return tuple(map(int, texts) if are_whole else texts)
