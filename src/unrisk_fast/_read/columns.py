"""Finding the views among a table's columns, which are named ``<view>_<class>``."""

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
    r"(.*_)?(id|at|name|date|time|version|latency|ms|pred|predicted|prediction|argmax|confidence|conf|entropy|margin)"
    r"|label|class|decision|vote|guess|top|top1|max|correct|weight"
)
EMBEDDING = re.compile(r"(.*_)?(emb|embed|embeddings?|vec|vector|feats?|features|hidden)(_.*|\d*)")
ONE_SCORE = {"p", "prob", "proba", "probability", "score", "class", "logit"}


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
    return _splits(tuple(names)).get(fold(prefix), ("", {}))[1]


@lru_cache(8)
def _splits(names: tuple[str, ...]) -> dict[str, tuple[str, dict[str, str]]]:
    """Every way to read a name as view and class: by folded view, its spelling and columns."""
    found: dict[str, tuple[str, dict[str, str]]] = {}
    for name in names:
        text = name.strip()
        for gap in islice(re.finditer(r"(?<=[^\s_])[\s_]+(?=[^\s_])", text), 20):
            view = text[: gap.start()]
            found.setdefault(fold(view), (view, {}))[1][text[gap.end() :]] = name
    return found


def has_classes(names: Sequence[str]) -> bool:
    """Whether the names may be ``<view>_<class>``."""
    try:
        return bool(discover_views(names, None, []))
    except InputError:
        return True


def discover_views(names: Sequence[str], classes: Names | None, lists: list[str]) -> list[str]:
    """The largest set of views that all have the same classes, or the columns that hold lists."""
    splits, sharing = _splits(tuple(names)), defaultdict(list)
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
            layout[view] = [str(find_column(names, (scored or list(by_class.values()))[0]))]
            if spelling_of(layout[view][0].strip()[len(view) :].lstrip("_ ")) == spelling_of(
                (classes or (0,))[0]
            ):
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


def check_second_class(name: Any, classes: Names | None) -> None:
    """A lone column of scores is the second class's, so its name must not say the first's."""
    if not (isinstance(name, str) and classes and len(classes) == 2):
        return
    words = [x for x in fold(name).split("_") if x not in ONE_SCORE]
    first, second = map(spelling_of, classes)
    named = {
        spelling_of(" ".join(words[i:])) for i in range(len(words) if isinstance(first, str) else 1)
    }
    if first in named and second not in named:
        raise InputError(
            f"a lone column must be the second class's, but {name!r} is named for the first; "
            f"reverse {option('classes')}"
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
