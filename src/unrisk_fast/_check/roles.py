"""Which of a file's columns plays which part."""

from collections.abc import Container, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from .._core.errors import InputError, option
from .._core.names import Names, are_listed, brief
from .._data.schema import VALUES, Schema
from .._read.cells import OpenFile
from .._read.columns import Layout, class_columns, find_column, fold, lay_out
from .._read.discovery import discover_views
from .._read.headers import check_listed, check_second_class
from .outputs_among import column_of

AUTO = "auto"


@dataclass(frozen=True)
class Spec:
    """What the user said about the columns. A checkpoint stores these fields by name."""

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
    """The columns of one model's inputs, which may be none; or `AUTO`."""
    are_models: bool = False
    """Whether the views are models to compare, of which two are enough."""
    carried: Sequence[str] = ()
    """Columns to pass on as they are, such as an id."""
    no_quoting: bool = False
    group: str | None = None
    version: str | None = None
    may_lack: Sequence[str] = ()
    """The features that a file need not have, because only some versions of the model read them."""


@dataclass(frozen=True)
class Roles:
    """One file's columns, by the part that each plays and as that file spells them."""

    views: Layout
    model: list[str]
    classes: Names | None
    label: str | None
    time: str | None
    segment: str | None
    offset: str | None
    weight: str | None
    group: str | None
    features: list[str]
    lists: list[str]
    """The columns that hold a list in each row."""
    partitions: list[str]
    carried: list[str]
    version: str | None

    @cached_property
    def numeric(self) -> list[str]:
        """The columns that should hold numbers."""
        of_views = [name for columns in self.views.values() for name in columns]
        return [*of_views, *self.model, *filter(None, [self.offset, self.weight])]

    @cached_property
    def other(self) -> list[str]:
        """The rest of those that are read. One may play several parts, as a segment is an input."""
        names = [self.label, self.time, self.segment, self.group, *self.features, *self.carried]
        names.append(self.version)
        return [name for name in dict.fromkeys(names) if name]


class _ScoreColumns(NamedTuple):
    views: Layout
    model: list[str]
    classes: Names | None


def require_column(names: list[str], wanted: str) -> str:
    name = find_column(names, wanted)
    if name is None:
        raise InputError(f"there is no column {wanted!r} among {brief(names, 40)}")
    return name


def _if_named(names: list[str], wanted: str | None) -> str | None:
    return require_column(names, wanted) if wanted else None


def source_columns(features: Names) -> list[str]:
    """Returns the columns that the features came from. A column of lists gives several."""
    return list(dict.fromkeys(map(column_of, features)))


def find_roles(
    spec: Spec,
    schema: Schema | None,
    source: OpenFile,
    partitions: list[str],
    varying: Container[str] = (),
) -> Roles:
    """``schema`` is that of the earlier files, and ``partitions`` are the columns that the names of
    the file's folders hold. Those that are ``varying`` among the files may be inputs."""
    names = source.names
    all_names = names + partitions
    time = _if_named(all_names, spec.time)
    segment = _if_named(all_names, spec.segment)
    offset = _if_named(names, spec.offset)
    weight = _if_named(names, spec.weight)
    group = _if_named(all_names, spec.group)
    version = _if_named(all_names, spec.version)
    label = _find_label(spec, source, all_names)
    taken = {label, time, segment, offset, weight, group, version, *_model_columns(spec, names)}
    free = [name for name in names if name not in taken]

    candidates = all_names
    if spec.features == AUTO and not schema:
        in_folders = [name for name in partitions if name in varying and name not in taken]
        candidates = list(filter(None, free)) + in_folders
    features = _find_features(spec, schema, candidates)
    views, model, classes = _find_scores(spec, schema, source, free)
    roles = Roles(
        views,
        model,
        classes,
        label,
        time,
        segment,
        offset,
        weight,
        group,
        features,
        lists=source.whole_views,
        partitions=partitions,
        carried=[require_column(all_names, name) for name in spec.carried],
        version=version,
    )
    used = roles.numeric + roles.other
    if len(set(used)) < len(used) or label in features:
        raise InputError("a column is named by two flags, but it may serve only one purpose")
    return roles


def _find_label(spec: Spec, source: OpenFile, names: list[str]) -> str | None:
    if not spec.label:
        return None
    if spec.need_labels:
        return require_column(names, spec.label)
    label = find_column(names, spec.label)
    # In JSON lines, the first label may come long after the first row.
    return spec.label if label is None and not source.has_all_names else label


def _model_prefix(spec: Spec) -> str | None:
    """One name stands for a column, or for the columns ``<name>_<class>``."""
    return spec.model[0] if spec.model and len(spec.model) == 1 else None


def _model_columns(spec: Spec, names: list[str]) -> list[str]:
    """Returns those that the user listed, or all that the model's one name could stand for."""
    prefix = _model_prefix(spec)
    if not prefix or spec.kind == VALUES:
        return [require_column(names, name) for name in spec.model or ()]
    return [*class_columns(names, prefix).values(), *filter(None, [find_column(names, prefix)])]


def _find_features(spec: Spec, schema: Schema | None, names: list[str]) -> list[str]:
    wanted = spec.features
    if wanted is not None and (spec.views or spec.view_columns or not spec.model):
        raise InputError(f"name the model's scores with {option('model')}, and no views")
    if wanted == AUTO:
        wanted = source_columns(schema.features) if schema else names
    return [require_column(names, name) for name in wanted or ()]


def _find_scores(
    spec: Spec, schema: Schema | None, source: OpenFile, free: list[str]
) -> _ScoreColumns:
    if (schema.kind if schema else spec.kind) == VALUES and not spec.view_columns:
        return _value_columns(spec, source.names)
    classes = _known_classes(spec, schema, source)
    listed = {
        view: [require_column(source.names, name) for name in columns]
        for view, columns in spec.view_columns.items()
    }
    prefix = _model_prefix(spec)
    model = [] if prefix else _model_columns(spec, source.names)
    is_one_model = spec.features is not None or (schema is not None and not schema.views)
    wanted = spec.views or []
    if not (wanted or listed or is_one_model):
        wanted = _find_views(spec, schema, source, free, classes)
    if prefix:
        # The model is laid out like one more view.
        wanted = [*wanted, prefix]
        free = source.names

    views, in_header = lay_out(free, wanted, classes, are_listed(spec.classes))
    if classes is None and in_header:
        # The classes are sorted, so that shards whose columns come in another order merge.
        classes = tuple(sorted(in_header, key=_sort_key))
        has_unnamed = listed or model or any(len(columns) == 1 for columns in views.values())
        if classes != in_header and has_unnamed:
            raise InputError("some scores have no class names; give their order with --classes")
        views, _ = lay_out(free, wanted, classes)

    if spec.kind != "votes":
        lone = [columns[0] for columns in (views | listed).values() if len(columns) == 1]
        check_second_class([name for name in lone if name not in source.whole_views], classes)
    check_listed([columns for columns in (*listed.values(), model) if len(columns) > 1], classes)
    if prefix:
        model = views.pop(prefix)
    return _ScoreColumns(views | listed, model, classes)


def _value_columns(spec: Spec, names: list[str]) -> _ScoreColumns:
    """Each name is that of a whole column, because values have no classes to be laid out by."""
    if not (spec.model or spec.views):
        raise InputError(f"name the column of predicted values with {option('model')}")
    views = {view: [require_column(names, view)] for view in spec.views or ()}
    model = [require_column(names, name) for name in spec.model or ()]
    return _ScoreColumns(views, model, spec.classes)


def _sort_key(name: Hashable) -> int | str:
    return name if isinstance(name, int) else fold(name)


def _known_classes(spec: Spec, schema: Schema | None, source: OpenFile) -> Names | None:
    """Returns those that the earlier files, the user or the file itself lists."""
    in_file = None if source.class_names is None else tuple(source.class_names)
    classes = schema.target.names if schema else spec.classes or in_file
    if in_file and list(map(str, in_file)) != list(map(str, classes or ())):
        raise InputError(f"its classes are {brief(in_file)}, not {brief(classes or ())}")
    return classes


def _find_views(
    spec: Spec, schema: Schema | None, source: OpenFile, free: list[str], classes: Names | None
) -> list[str]:
    lists = [name for name in source.whole_views if name in free]
    # The views are sorted, for the same reason as the classes.
    views = sorted(discover_views(free, classes, lists), key=fold)
    if schema:
        earlier = list(map(str, schema.views))
        here = set(map(fold, views))
        before = set(map(fold, earlier))
        if views and here != before and not (spec.allow_missing and here < before):
            raise InputError(f"its views are {brief(views)}, not the others' {brief(earlier)}")
        return earlier
    if not views and not spec.model:
        raise InputError(
            f"say which of the columns {brief(source.names, 40)} holds the model's scores: give "
            "a saved --reference, or --model COLUMN. It also found no views, which are named "
            "<view>_<class> or listed with --views"
        )
    return views
