"""Which of a table's columns are views, where nobody has said."""

import re
from collections import defaultdict
from collections.abc import Sequence

from .._core.errors import InputError, option
from .._core.names import Names, brief, spelling_of
from .columns import NOT_CLASSES, fold, prefixes

EMBEDDING = re.compile(r"(.*_)?(emb|embed|embeddings?|vec|vector|feats?|features|hidden)(_.*|\d*)")


def has_classes(names: Sequence[str]) -> bool:
    """Whether the names may be ``<view>_<class>``."""
    try:
        return bool(discover_views(names, None, []))
    except InputError:
        return True


def discover_views(names: Sequence[str], classes: Names | None, lists: list[str]) -> list[str]:
    """The largest set of views that all have the same classes, or the columns that hold lists."""
    splits, sharing = prefixes(tuple(names)), defaultdict(list)
    wanted = frozenset(map(spelling_of, classes or ()))
    for view, columns in splits.values():
        own = frozenset(spelling_of(x) for x in columns if not NOT_CLASSES.fullmatch(fold(x)))
        if classes and wanted <= set(map(spelling_of, columns)):
            sharing[wanted].append(view)
        elif own and (not classes or len(own) == 1) and view not in lists:
            sharing[own].append(view)
    ranked = sorted(
        (len(views) * len(suffixes), -min(len(str(x)) for x in suffixes), views, suffixes)
        for suffixes, views in sharing.items()
        if len(views) >= 3 or (len(views) == 2 and len(suffixes) > 1)
    )
    if not ranked or (len(lists) >= 3 and len(ranked[-1][2]) < 3):
        return _unless_embeddings(lists, classes)
    size, _, views, suffixes = ranked[-1]
    taken = {column for view in views for column in splits[fold(view)][1].values()}
    rivals = [lists] if len(lists) >= 3 and suffixes != wanted else []
    for count, _, other, theirs in ranked[:-1]:
        # Of two readings of the same columns, as left/eye_cat and left_eye/cat, take the longer.
        is_apart = not taken & {*splits[fold(other[0])][1].values()}
        if is_apart and (count == size or (len(other) >= 3 and len(theirs) > 1)):
            rivals.append(other)
    if rivals:
        raise InputError(
            f"the views could be {brief(views)} or {brief(rivals[-1])}; {_name_them()}"
        )
    # A view that lacks a column must not be dropped in silence: the model's sum would change.
    for view, columns in splits.values():
        theirs = frozenset(map(spelling_of, columns))
        if len(theirs & suffixes) >= max(2, len(suffixes) / 2) and not taken & {*columns.values()}:
            raise InputError(
                f"view {view!r} and view {views[0]!r} differ in the classes "
                f"{brief(sorted(map(str, theirs ^ suffixes)))}; mend the columns, or {_name_them()}"
            )
    if "model" in map(fold, views):
        raise InputError("the columns 'model_<class>' may be a view or the model; say which")
    return _unless_embeddings(views, classes)


def _name_them() -> str:
    return f"name the views with {option('views', '{name: scores}')}"


def _unless_embeddings(views: list[str], classes: Names | None) -> list[str]:
    if not classes and (odd := [view for view in views if EMBEDDING.fullmatch(fold(view))]):
        raise InputError(f"{brief(odd)} may be embeddings, not scores; {_name_them()}")
    return views
