"""Which of a file's columns plays which part."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from .._core.errors import InputError, option
from .._core.names import Names, brief
from .._data.schema import Schema
from .._read.cells import Source
from .._read.columns import Layout, class_columns, find_column, fold, lay_out
from .._read.discovery import discover_views
from .._read.headers import check_listed, check_second_class

AUTO = "auto"


@dataclass(frozen=True)
class Spec:
    """What the user said about the columns."""

    views: list[str] | None = None
    view_columns: Layout = field(default_factory=dict)
    classes: Names | None = None
    kind: str = "auto"
    loss: str = "log"
    model: list[str] | None = None
    offset: str | None = None
    label: str | None = None
    need_labels: bool = False
    """Whether every row needs one. If not, the column may be empty or absent."""
    time: str | None = None
    segment: str | None = None
    date_order: str | None = None
    encoding: str | None = None
    skip_bad_rows: bool = False
    weight: str | None = None
    allow_missing: bool = False
    features: Sequence[str] | None = None
    """For one model: its inputs' columns, which may be none; or `AUTO`."""
    are_models: bool = False
    """Whether the views are models to compare, of which two are enough."""
    carried: Sequence[str] = ()
    """Columns to pass on as they are, such as an id."""
    no_quoting: bool = False


@dataclass(frozen=True)
class Roles:
    """One file's columns."""

    views: Layout
    model: list[str]
    classes: Names | None
    label: str | None
    time: str | None
    segment: str | None
    offset: str | None
    weight: str | None
    features: list[str]
    lists: list[str]
    carried: list[str]

    @property
    def sources(self) -> list[list[str]]:
        return [*self.views.values(), self.model] if self.model else [*self.views.values()]


def require_column(names: list[str], wanted: str) -> str:
    if (found := find_column(names, wanted)) is None:
        raise InputError(f"there is no column {wanted!r} among {brief(names, 40)}")
    return found


def source_columns(features: Names) -> list[str]:
    """A column of lists gives several features."""
    return list(dict.fromkeys(re.sub(r"\[\d+\]$", "", str(name)) for name in features))


def find_roles(spec: Spec, schema: Schema | None, source: Source, folders: list[str]) -> Roles:
    """``schema`` is that of the earlier files, and ``folders`` are the columns that its path
    holds."""
    names = source.names
    time, segment = (x and require_column(names + folders, x) for x in (spec.time, spec.segment))
    offset, weight = (x and require_column(names, x) for x in (spec.offset, spec.weight))
    find = require_column if spec.need_labels else find_column
    label = spec.label and find(names + folders, spec.label)
    label = label or (None if source.has_all_names else spec.label)
    own = None if source.class_names is None else tuple(source.class_names)
    classes = schema.target.names if schema else spec.classes or own
    if own and list(map(str, own)) != list(map(str, classes or ())):
        raise InputError(f"its classes are {brief(own)}, not {brief(classes or ())}")
    listed = {
        view: [require_column(names, name) for name in columns]
        for view, columns in spec.view_columns.items()
    }
    several = len(spec.model or ()) > 1
    model = [require_column(names, x) for x in spec.model or ()] if several else []
    prefix = spec.model[0] if spec.model and not model else None
    taken = {label, time, segment, offset, weight, *model}
    if prefix:
        taken |= {*class_columns(names, prefix).values(), find_column(names, prefix)}
    free = [name for name in names if name not in taken]
    features = _find_features(
        spec, schema, [x for x in free if x] if spec.features == AUTO else names + folders
    )
    alone = spec.features is not None or (schema and not schema.views)
    wanted = spec.views or (
        [] if listed or alone else _find_views(spec, schema, source, free, classes)
    )
    wanted, free = ([*wanted, prefix], names) if prefix else (wanted, free)
    views, named = lay_out(free, wanted, classes, spec.classes is not None)
    if classes is None and named:
        classes = tuple(sorted(named, key=lambda x: x if isinstance(x, int) else fold(x)))
        if classes != named and (listed or model or any(len(x) == 1 for x in views.values())):
            raise InputError("some scores have no class names; give their order with --classes")
        views, _ = lay_out(free, wanted, classes)
    lone = [x[0] for x in (views | listed).values() if len(x) == 1 and spec.kind != "votes"]
    check_second_class([name for name in lone if name not in source.whole_views], classes)
    check_listed([x for x in (*listed.values(), model) if len(x) > 1], classes)
    model = views.pop(prefix) if prefix else model
    carried = [require_column(names + folders, name) for name in spec.carried]
    roles = time, segment, offset, weight
    return Roles(
        views | listed, model, classes, label, *roles, features, source.whole_views, carried
    )


def _find_features(spec: Spec, schema: Schema | None, names: list[str]) -> list[str]:
    wanted = spec.features
    if wanted is not None and (spec.views or spec.view_columns or not spec.model):
        raise InputError(f"name the model's scores with {option('model')}, and no views")
    if wanted == AUTO:
        wanted = source_columns(schema.features) if schema else names
    return [require_column(names, name) for name in wanted or ()]


def _find_views(
    spec: Spec, schema: Schema | None, source: Source, free: list[str], classes: Names | None
) -> list[str]:
    whole = [name for name in source.whole_views if name in free]
    # Sorted, so that shards whose columns come in another order merge.
    found = sorted(discover_views(free, classes, whole), key=fold)
    if schema:
        known = list(map(str, schema.views))
        theirs, ours = set(map(fold, found)), set(map(fold, known))
        if found and theirs != ours and not (spec.allow_missing and theirs < ours):
            raise InputError(f"its views are {brief(found)}, not the others' {brief(known)}")
        return known
    if not found and not spec.model:
        raise InputError(
            f"found no views among the columns {brief(source.names, 40)}. Name the columns "
            "<view>_<class>, or say which they are with --views or --view; for one model, "
            "use --model"
        )
    return found
