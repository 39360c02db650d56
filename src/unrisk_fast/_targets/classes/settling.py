"""Which kind of scores a classifier's first rows hold, and of which classes."""

from ..._core.errors import InputError
from ..._core.names import Names
from ..._data.column import Column
from ..._data.target import Declared
from .kinds import check_only_scores, kind_of_model, shared_kind
from .labels import as_class, classes_voted
from .predictions import are_names, check_width, n_scored


def settle_kinds(
    views: list[Column], model: Column | None, declared: Declared
) -> tuple[str, str | None]:
    """Returns `Schema.kind` and `Schema.model_kind`."""
    if declared.names and declared.are_names_from_header:
        for column in _with_model(views, model):
            check_only_scores(column, declared.names)
    if declared.loss != "log":
        return "logits", None if model is None else "logits"
    kind = declared.kind
    if kind == "auto":
        kind = shared_kind(views or _with_model([], model))
    if model is None:
        return kind, None
    return kind, kind_of_model(model) if views else kind


def settle_classes(sources: list[tuple[Column, str]], declared: Declared) -> Names:
    """``sources`` are the columns, each with its kind."""
    first = sources[0][0]
    classes = declared.names
    if declared.width is not None:
        # A stream's first votes may not show every class.
        classes = tuple(range(declared.width)) if classes is None else classes
        if len(classes) != declared.width:
            raise InputError(
                f"{first.title} scores {len(classes)} classes, but there are {declared.width}"
            )

    scored = [column for column, kind in sources if not are_names(column, kind)]
    whose = "there are"
    if classes is None and scored:
        classes = tuple(range(n_scored(scored[0])))
        whose = f"{scored[0].title} has"
    elif classes is None:
        voted = classes_voted({column.title: column.values for column, _ in sources})
        classes = tuple(map(as_class, voted))
    for column in scored:
        check_width(column, len(classes), whose)
    return classes


def _with_model(views: list[Column], model: Column | None) -> list[Column]:
    return views if model is None else [*views, model]
