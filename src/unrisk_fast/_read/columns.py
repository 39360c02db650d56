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
"""Each view's columns: one per class in the classes' order, or one in all."""
# Endings of what is logged beside a view's scores.
NOT_CLASSES = re.compile(
    r"(.*_)?(id|at|name|date|time|version|latency|ms)"
    r"|(.*_)?(pred|predicted|prediction|argmax|confidence|conf|entropy|margin)"
    r"|label|class|decision|vote|guess|top|top1|max|correct|weight"
)


def fold(name: object) -> str:
    """A name without what people vary: case, and spaces for underscores or around them."""
    return re.sub(r"[\s_]+", "_", str(name).strip()).casefold()


def find_column(names: Iterable[str], wanted: str) -> str | None:
    """The exact name if it is there, else the one that folds to the same."""
    close = _by_fold(tuple(names)).get(fold(wanted), [])
    found = [name for name in close if name == wanted] or close
    if len(found) > 1:
        raise InputError(f"{len(found)} columns are named {wanted!r}; rename all but one")
    return found[0] if found else None


@lru_cache(8)
def _by_fold(names: tuple[str, ...]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for name in names:
        found[fold(name)].append(name)
    return found


def class_columns(names: Sequence[str], prefix: str) -> dict[str, str]:
    """The columns ``<prefix>_<class>``, by class."""
    return prefixes(tuple(names)).get(fold(prefix), ("", {}))[1]


@lru_cache(8)
def prefixes(names: tuple[str, ...]) -> dict[str, tuple[str, dict[str, str]]]:
    """Every way to read a name as view and class: by folded view, its spelling and columns."""
    found: dict[str, tuple[str, dict[str, str]]] = {}
    for name in names:
        text = name.strip()
        for gap in islice(re.finditer(r"(?<=[^\s_])[\s_]+(?=[^\s_])", text), 20):
            view = text[: gap.start()]
            found.setdefault(fold(view), (view, {}))[1][text[gap.end() :]] = name
    return found


def lay_out(
    names: Sequence[str], views: Sequence[str], classes: Names | None, settled: bool = True
) -> tuple[Layout, Names | None]:
    """Each view's columns, matched by class name, and the classes if the columns name them.
    Classes that the user ``settled`` leave a view's other columns out."""
    layout, settled = {}, settled and bool(classes)
    for view in views:
        by_class, whole = class_columns(names, view), find_column(names, view)
        others = [x for x in by_class if NOT_CLASSES.fullmatch(fold(x))]
        scored = [name for x, name in by_class.items() if x not in others]
        if classes and set(map(spelling_of, classes)) <= set(map(spelling_of, by_class)):
            layout[view] = _match(names, view, by_class, classes)
            check_left_out(sorted({*scored} - {*layout[view]}), classes, settled)
        elif whole is not None and len(scored) < 2:
            layout[view] = [whole]
        elif not by_class:
            raise InputError(f"no column is named {view!r} or '{view}_<class>' in {brief(names)}")
        elif len(by_class) == 1 or (classes and len(scored) == 1):
            ending = next(x for x in by_class if x not in others or not scored)
            layout[view] = [str(find_column(names, by_class[ending]))]
            if spelling_of(ending) == spelling_of(classes[0] if classes else 0):
                raise InputError(f"view {view!r} has one column, which must be the second class's")
        else:
            check_class_names(others if classes is None else [], view)
            classes = classes or as_classes(list(by_class))
            layout[view] = _match(names, view, by_class, classes)
    return layout, classes


def check_left_out(columns: list[Any], classes: Names, settled: bool) -> None:
    fault = f"the columns {brief(columns)} are not of the classes {brief(classes)}"
    if columns and not settled:
        raise InputError(fault)
    if columns:
        warnings.warn(f"{fault}, and are left out", stacklevel=1)


def check_class_names(endings: Iterable[Any], view: object) -> None:
    if odd := [x for x in endings if NOT_CLASSES.fullmatch(fold(x))]:
        raise InputError(
            f"{brief(odd)} may be a class of {view!r}, or something that is logged beside its "
            f"scores; list the classes with {option('classes')}"
        )


def _match(names: Sequence[str], view: str, by_class: dict[str, str], classes: Names) -> list[str]:
    spelt = defaultdict(list)
    for ending, name in by_class.items():
        spelt[spelling_of(ending)].append(name)
    found = [[by_class[x]] if x in by_class else spelt[spelling_of(x)] for x in map(str, classes)]
    if any(len(each) != 1 for each in found):
        raise InputError(
            f"view {view!r} has columns for the classes {brief(by_class)}, "
            f"but needs {brief(classes)}"
        )
    return [str(find_column(names, name)) for (name,) in found]


def as_classes(texts: Sequence[str]) -> Names:
    """Whole numbers if that is what all of them spell."""
    whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,40}", text) for text in texts)
    return tuple(map(int, texts) if whole else texts)
