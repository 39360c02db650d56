"""Finding the views among a table's columns, which are named ``<view>_<class>``."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from .._core.errors import InputError
from .._core.names import Names, brief

Layout = dict[str, list[str]]
"""Each view's columns: one per class in the classes' order, or one in all."""
NOT_SCORES = [{"id"}, {"at"}, {"name"}, {"date"}, {"time"}]  # endings that many columns share


def fold(name: object) -> str:
    """A name without what people vary: case, and spaces for underscores or around them."""
    return re.sub(r"[\s_]+", "_", str(name).strip()).casefold()


def find_column(names: Iterable[str], wanted: str) -> str | None:
    """The exact name if it is there, else the one that folds to the same."""
    close = [name for name in names if fold(name) == fold(wanted)]
    found = [name for name in close if name == wanted] or close
    if len(found) > 1:
        raise InputError(f"{len(found)} columns are named {wanted!r}; rename all but one")
    return found[0] if found else None


def class_columns(names: Sequence[str], prefix: str) -> dict[str, str]:
    """The columns ``<prefix>_<class>``, by class."""
    return _splits(names).get(fold(prefix), ("", {}))[1]


def _splits(names: Sequence[str]) -> dict[str, tuple[str, dict[str, str]]]:
    """Every way to read a name as view and class: by folded view, its spelling and columns."""
    found: dict[str, tuple[str, dict[str, str]]] = {}
    for name in names:
        text = name.strip()
        for gap in re.finditer(r"(?<=[^\s_])[\s_]+(?=[^\s_])", text):
            view = text[: gap.start()]
            found.setdefault(fold(view), (view, {}))[1][text[gap.end() :]] = name
    return found


def discover_views(names: Sequence[str], classes: Names | None, lists: list[str]) -> list[str]:
    """The columns that hold ``lists`` if there are three; else the largest set of views that all
    have the same classes."""
    if len(lists) >= 3:
        return lists
    splits = _splits(names)
    sharing = defaultdict(list)
    for view, columns in splits.values():
        sharing[frozenset(map(fold, columns))].append(view)
    possible = {
        suffixes: views
        for suffixes, views in sharing.items()
        if suffixes not in NOT_SCORES
        and (classes is None or len(suffixes) == 1 or suffixes == frozenset(map(fold, classes)))
    }
    ranked = sorted(
        (len(views) * len(suffixes), -len(min(suffixes)), views, suffixes)
        for suffixes, views in possible.items()
        if len(views) >= 3 or (len(views) == 2 and len(suffixes) > 1)
    )
    if not ranked:
        return lists
    size, _, views, suffixes = ranked[-1]
    # Of two readings of the same columns, as left/eye_cat and left_eye/cat, take the longer views.
    rivals = [other for count, _, other, _ in ranked[:-1] if count == size]
    if any(not fold(views[0]).startswith(tuple(map(fold, other))) for other in rivals):
        raise InputError(f"the views could be {brief(views)} or {brief(rivals[-1])}; name them")
    # A view that lacks a column must not be dropped in silence: the model's sum would change.
    taken = {column for view in views for column in splits[fold(view)][1].values()}
    for view, columns in splits.values():
        theirs = set(map(fold, columns))
        if len(theirs & suffixes) >= max(2, len(suffixes) / 2) and not taken & {*columns.values()}:
            raise InputError(
                f"view {view!r} and view {views[0]!r} differ in the classes "
                f"{brief(sorted(theirs ^ suffixes))}; mend the columns, or name the views yourself"
            )
    if "model" in map(fold, views):
        raise InputError("the columns 'model_<class>' may be a view or the model; say which")
    return views


def lay_out(
    names: Sequence[str], views: Sequence[str], classes: Names | None
) -> tuple[Layout, Names | None]:
    """Each view's columns, matched by class name, and the classes if the columns name them."""
    layout = {}
    for view in views:
        by_class = class_columns(names, view)
        whole = find_column(names, view)
        if whole is not None and len(by_class) < 2:
            layout[view] = [whole]
        elif not by_class:
            raise InputError(f"no column is named {view!r} or '{view}_<class>' in {brief(names)}")
        elif len(by_class) == 1:
            layout[view] = list(by_class.values())
            if fold(*by_class) == fold((classes or (0, 1))[0]):
                raise InputError(f"view {view!r} has one column, which must be the second class's")
        else:
            classes = classes or as_classes(list(by_class))
            layout[view] = _match(names, view, by_class, classes)
    return layout, classes


def _match(names: Sequence[str], view: str, by_class: dict[str, str], classes: Names) -> list[str]:
    spellings = [find_column(by_class, str(name)) for name in classes]
    if None in spellings or len(set(spellings)) != len(by_class):
        raise InputError(
            f"view {view!r} has columns for the classes {brief(by_class)}, "
            f"but needs {brief(classes)}"
        )
    return [str(find_column(names, by_class[str(spelling)])) for spelling in spellings]


def as_classes(texts: Sequence[str]) -> Names:
    """Whole numbers if that is what all of them spell."""
    whole = all(re.fullmatch(r"0|-?[1-9][0-9]*", text) for text in texts)
    return tuple(map(int, texts) if whole else texts)
