"""Which of a table's columns are views, where nobody has said."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._core.errors import InputError, option
from .._core.names import Names, brief, spelling_of
from .columns import class_columns, fold, is_no_class, prefixes

EMBEDDING = re.compile(r"(.*_)?(emb|embed|embeddings?|vec|vector|feats?|features|hidden)(_.*|\d*)")


class PossibleViews(NamedTuple):
    """Prefixes that all have the same endings, and so may be views with those classes."""

    views: list[str]
    endings: frozenset[Any]

    @property
    def size(self) -> int:
        return len(self.views) * len(self.endings)

    def rank(self) -> tuple[int, int, list[str]]:
        """More columns rank higher. Of two splits of the same columns, the one with the shorter
        classes does, so that left_eye_cat is the view left_eye and the class cat."""
        return self.size, -min(len(str(ending)) for ending in self.endings), self.views


def has_classes(names: Sequence[str]) -> bool:
    """Whether the names may be ``<view>_<class>``."""
    try:
        return bool(discover_views(names, None, []))
    except InputError:
        return True


def discover_views(names: Sequence[str], classes: Names | None, lists: list[str]) -> list[str]:
    """Returns the largest set of views that all have the same classes, or else ``lists``, which
    are the columns that hold lists. Where there is a second plausible answer, it refuses."""
    candidates = _candidates(names, classes, lists)
    lists_suffice = len(lists) >= 3
    if not candidates or (lists_suffice and len(candidates[-1].views) < 3):
        return _unless_embeddings(lists, classes)

    best = candidates.pop()
    taken = {name for view in best.views for name in class_columns(names, view).values()}
    rivals = [lists] if lists_suffice and best.endings != _spellings(classes) else []
    for other in candidates:
        is_apart = taken.isdisjoint(class_columns(names, other.views[0]).values())
        is_plausible = other.size == best.size or (len(other.views) >= 3 and len(other.endings) > 1)
        if is_apart and is_plausible:
            rivals.append(other.views)
    if rivals:
        raise InputError(
            f"the views could be {brief(best.views)} or {brief(rivals[-1])}; {_name_them()}"
        )
    _check_no_partial_view(names, best, taken)
    if "model" in map(fold, best.views):
        raise InputError("the columns 'model_<class>' may be a view or the model; say which")
    return _unless_embeddings(best.views, classes)


def _candidates(
    names: Sequence[str], classes: Names | None, lists: list[str]
) -> list[PossibleViews]:
    """Returns the candidates with the best last."""
    wanted = _spellings(classes)
    views_by_endings = defaultdict(list)
    for view, by_class in prefixes(tuple(names)).values():
        endings = _spellings([ending for ending in by_class if not is_no_class(ending)])
        if classes and wanted <= _spellings(list(by_class)):
            views_by_endings[wanted].append(view)
        elif endings and (not classes or len(endings) == 1) and view not in lists:
            views_by_endings[endings].append(view)
    candidates = [
        PossibleViews(views, endings)
        for endings, views in views_by_endings.items()
        if len(views) >= 3 or (len(views) == 2 and len(endings) > 1)
    ]
    return sorted(candidates, key=PossibleViews.rank)


def _spellings(names: Sequence[Any] | None) -> frozenset[Any]:
    return frozenset(map(spelling_of, names or ()))


def _check_no_partial_view(names: Sequence[str], best: PossibleViews, taken: set[str]) -> None:
    """A view that lacks a column must not be dropped in silence: the model's sum would change."""
    for view, by_class in prefixes(tuple(names)).values():
        endings = _spellings(list(by_class))
        has_most = len(endings & best.endings) >= max(2, len(best.endings) / 2)
        if has_most and taken.isdisjoint(by_class.values()):
            differing = sorted(map(str, endings ^ best.endings))
            raise InputError(
                f"view {view!r} and view {best.views[0]!r} differ in the classes "
                f"{brief(differing)}; correct the columns, or {_name_them()}"
            )


def _name_them() -> str:
    return f"name the views with {option('views', '{name: scores}')}"


def _unless_embeddings(views: list[str], classes: Names | None) -> list[str]:
    embeddings = [view for view in views if EMBEDDING.fullmatch(fold(view))]
    if embeddings and not classes:
        raise InputError(f"{brief(embeddings)} may be embeddings, not scores; {_name_them()}")
    return views
