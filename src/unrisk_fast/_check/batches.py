"""From a file's chunks to valid scores, with every bad cell named or, on request, skipped."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.errors import InputError, option
from .._core.names import UNKNOWN, Names, brief
from .._core.schema import MAX_SCORE, Schema
from .._read.cells import Chunk, Source, are_missing, as_keys, to_names, to_numbers
from .._read.columns import (
    Layout,
    check_second_class,
    class_columns,
    discover_views,
    find_column,
    fold,
    lay_out,
)
from .._read.inputs import Dialect, Input
from .._read.times import NOT_A_TIME, TimeReader
from .faults import Faults, are_absent
from .features import FeatureTable, read_feature_table
from .gate import check_kind, read_scores
from .inputs_among import why_no_input
from .kinds import check_only_scores, invalid_rows, is_absent, missing_remedy
from .scores import Scores
from .weights import WEIGHT_FAULT, invalid_weights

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


class By(NamedTuple):
    """For each row."""

    times: Array | None = None
    segments: Array | None = None

    def at(self, rows: Array | slice) -> "By":
        return By(*(None if x is None else x[rows] for x in self))


@dataclass(frozen=True)
class Batch:
    scores: Scores
    y: Array | None
    """Class positions, or MISSING."""
    by: By
    rows_read: int
    """Of this file so far, with the skipped ones."""
    skipped: int
    carried: list[Array]


@dataclass(frozen=True)
class _Plan:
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


class Reader:
    """The first rows fix the schema, and later files are matched to it by name."""

    def __init__(self, spec: Spec, schema: Schema | None = None) -> None:
        self.spec, self.schema = spec, schema
        self.left_out: dict[str, str] = {}
        """The columns that `AUTO` did not take for features, and why."""
        self.scores: list[str] = []
        """The columns that were taken for them."""
        self.unused: list[str] = []
        self._times = TimeReader(spec.date_order)

    def batches(self, file: Input, resume_at: int = 0) -> Iterator[Batch]:
        spec = self.spec
        with file.open(Dialect(spec.encoding, spec.allow_missing, not spec.no_quoting)) as source:
            if not source.names:
                return
            own = set(map(fold, source.names))
            folders = {name: x for name, x in file.partitions.items() if fold(name) not in own}
            plan, done = self._plan(source, list(folders)), 0
            numeric = [name for columns in plan.sources for name in columns]
            numeric += filter(None, [plan.offset, plan.weight])
            shared = [plan.time, plan.segment, *plan.features, *plan.carried]  # as an input may be
            other = [name for name in dict.fromkeys([plan.label, *shared]) if name]
            if len(set(numeric + other)) < len(numeric + other) or plan.label in plan.features:
                raise InputError("a column may serve only one purpose, but one is named twice")
            if not self.schema:
                used = {"", *numeric, *other}
                self.scores, self.unused = numeric, [x for x in source.names if x not in used]
            for chunk in source.chunks(numeric, [x for x in other if x not in folders]):
                chunk.columns |= {x: np.full(len(chunk), folders[x]) for x in other if x in folders}
                if len(chunk) and done + len(chunk) > resume_at:
                    yield self._batch(chunk, plan, done, max(0, resume_at - done))
                done += len(chunk)

    def _plan(self, source: Source, folders: list[str]) -> _Plan:
        spec, names = self.spec, source.names
        time, segment = (
            x and require_column(names + folders, x) for x in (spec.time, spec.segment)
        )
        offset, weight = (x and require_column(names, x) for x in (spec.offset, spec.weight))
        find = require_column if spec.need_labels else find_column
        label = spec.label and find(names + folders, spec.label)
        label = label or (None if source.has_all_names else spec.label)
        own = None if source.class_names is None else tuple(source.class_names)
        classes = self.schema.classes if self.schema else spec.classes or own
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
        features = self._find_features(
            [x for x in free if x] if spec.features == AUTO else names + folders
        )
        alone = spec.features is not None or (self.schema and not self.schema.views)
        wanted = spec.views or ([] if listed or alone else self._find_views(source, free, classes))
        wanted, free = ([*wanted, prefix], names) if prefix else (wanted, free)
        views, named = lay_out(free, wanted, classes, spec.classes is not None)
        if classes is None and named:
            classes = tuple(sorted(named, key=lambda x: x if isinstance(x, int) else fold(x)))
            if classes != named and (listed or model or any(len(x) == 1 for x in views.values())):
                raise InputError("some scores have no class names; give their order with --classes")
            views, _ = lay_out(free, wanted, classes)
        for columns in [*views.values(), *listed.values()]:
            if len(columns) == 1 and spec.kind != "votes" and columns[0] not in source.whole_views:
                check_second_class(columns[0], classes)
        model = views.pop(prefix) if prefix else model
        carried = [require_column(names + folders, name) for name in spec.carried]
        roles = time, segment, offset, weight
        return _Plan(
            views | listed, model, classes, label, *roles, features, source.whole_views, carried
        )

    def _find_features(self, names: list[str]) -> list[str]:
        wanted = self.spec.features
        if wanted is not None and (
            self.spec.views or self.spec.view_columns or not self.spec.model
        ):
            raise InputError(f"name the model's scores with {option('model')}, and no views")
        if wanted == AUTO:
            wanted = source_columns(self.schema.features) if self.schema else names
        return [require_column(names, name) for name in wanted or ()]

    def _features(self, chunk: Chunk, plan: _Plan) -> FeatureTable | None:
        columns = {name: chunk.columns[name] for name in plan.features}
        columns |= {x: to_numbers(columns[x], chunk.decimal) for x in plan.lists if x in columns}
        if self.spec.features == AUTO and not self.schema:
            self.left_out = {
                name: why
                for name, x in columns.items()
                if (why := why_no_input(name, x, chunk.decimal))
            }
            if len(self.left_out) == len(columns):
                raise InputError("no column could be an input; list them, or leave out --features")
        columns = {name: x for name, x in columns.items() if name not in self.left_out}
        if not columns:
            return None
        table = replace(read_feature_table(columns, len(chunk)), decimal=chunk.decimal)
        if self.schema and len(table.names) != len(self.schema.features):
            raise InputError(f"it has {len(table.names)} features, not {len(self.schema.features)}")
        return replace(table, names=self.schema.features) if self.schema else table

    def _find_views(self, source: Source, free: list[str], classes: Names | None) -> list[str]:
        whole = [name for name in source.whole_views if name in free]
        # Sorted, so that shards whose columns come in another order merge.
        found = sorted(discover_views(free, classes, whole), key=fold)
        if self.schema:
            known = list(map(str, self.schema.views))
            theirs, ours = set(map(fold, found)), set(map(fold, known))
            if found and theirs != ours and not (self.spec.allow_missing and theirs < ours):
                raise InputError(f"its views are {brief(found)}, not the others' {brief(known)}")
            return known
        if not found and not self.spec.model:
            raise InputError(
                f"found no views among the columns {brief(source.names, 40)}. Name the columns "
                "<view>_<class>, or say which they are with --views or --view; for one model, "
                "use --model"
            )
        return found

    def _values(self, chunk: Chunk, columns: list[str], kind: str) -> Array:
        cells = [chunk.columns[name] for name in columns]
        if len(cells) > 1:
            parts = [to_numbers(column, chunk.decimal) for column in cells]
            if lists := [name for name, part in zip(columns, parts) if part.ndim > 1]:
                raise InputError(f"column {lists[0]!r} holds lists, not one class's scores")
            return np.stack(parts).T
        numbers = to_numbers(cells[0], chunk.decimal)
        if numbers.ndim > 2:
            raise InputError(f"{columns[0]!r} must be (rows, classes), not {numbers.shape}")
        numbers = numbers[:, 0] if numbers.shape[1:] == (1,) else numbers
        text = numbers.ndim == 1 and kind in ("auto", "votes") and np.isnan(numbers).mean() > 0.5
        if text and self.spec.allow_missing:  # the empty cells say nothing of the others' kind
            filled = ~are_absent(cells[0])
            text = filled.any() and np.isnan(numbers[filled]).mean() > 0.5
        return to_names(cells[0]) if text else numbers

    def _settle(self, plan: _Plan, arrays: list[Array], faults: Faults) -> Schema:
        """Each source shows its kind and classes on those rows that it has."""
        filled = [x[~(are_missing(x) if x.ndim == 1 else np.isnan(x).any(1))] for x in arrays]
        stand_in = next((x for x in filled[: len(plan.views)] if len(x)), None)
        for v, (columns, array) in enumerate(zip(plan.sources, arrays)):
            if (
                not len(filled[v])
                and self.spec.allow_missing
                and stand_in is not None
                and v < len(plan.views)
            ):
                filled[v] = stand_in
            elif not len(filled[v]):
                faults.in_scores(np.ones(len(array), bool), array, columns, "logits")
                faults.raise_first(skippable=False)
        n = max(map(len, filled))
        arrays = [_whole_numbers(np.resize(x, (n, *x.shape[1:]))) for x in filled]
        if self.spec.classes is None and plan.classes:
            for array, columns in zip(arrays, plan.sources):
                check_only_scores(array, "the scores", tuple(columns))
        views, model = dict(zip(plan.views, arrays)), arrays[-1] if plan.model else None
        given: dict[str, Any] = {"kind": self.spec.kind, "loss": self.spec.loss, "model": model}
        offset = 0.0 if plan.offset else None
        given["allow_missing"] = True  # each batch reports its own gaps
        given["fewest_views"] = 2 if self.spec.are_models else 3
        return read_scores(views or None, classes=plan.classes, offset=offset, **given).schema

    def _batch(self, chunk: Chunk, plan: _Plan, done: int, first: int) -> Batch:
        spec, faults = self.spec, Faults(chunk, done, first)
        kinds = [kind for _, kind in self.schema.sources] if self.schema else None
        kinds = kinds or [spec.kind] * len(plan.views) + ["auto" if plan.views else spec.kind]
        arrays = [self._values(chunk, columns, kind) for columns, kind in zip(plan.sources, kinds)]
        features = self._features(chunk, plan)
        names = features.names if features else ()
        schema = self.schema = self.schema or replace(
            self._settle(plan, arrays, faults), features=names
        )
        for v, (columns, (title, kind)) in enumerate(zip(plan.sources, schema.sources)):
            is_view = v < len(plan.views)
            if spec.allow_missing and is_view and is_absent(arrays[v]):
                arrays[v] = np.full((len(chunk), len(schema.classes)), np.nan)
            width = 2 if arrays[v].ndim == 1 else arrays[v].shape[1]
            if kind == "votes" and arrays[v].ndim == 1:
                needed = not (spec.allow_missing and is_view)
                remedy = missing_remedy() * is_view
                arrays[v] = faults.in_labels(
                    arrays[v], columns[0], schema.classes, needed, remedy, votes=True
                )
                if spec.classes is None and (arrays[v] == UNKNOWN).any():
                    faults.raise_first(skippable=False)  # skipping them would drop a whole class
            elif width != len(schema.classes):
                raise InputError(f"{title} scores {width} classes, not {len(schema.classes)}")
            elif (
                kind != "logits"
                or not -MAX_SCORE <= float(arrays[v].min()) <= float(arrays[v].max()) <= MAX_SCORE
            ):
                scores = Scores(schema, arrays, allow_missing=spec.allow_missing)
                matrix, gaps = scores.matrix_and_gaps(v, slice(None))
                bad = invalid_rows(matrix, kind) & ~gaps | faults.unreadable(gaps, columns)
                matrix = Scores(schema, arrays).matrix(v, slice(None))
                faults.in_scores(bad, matrix, columns, kind, missing_remedy() * is_view)
        y = times = offset = weights = None
        if plan.label:
            labels = to_names(chunk.columns[plan.label])
            y = faults.in_labels(labels, plan.label, schema.classes, spec.need_labels)
        if plan.offset:
            offset = to_numbers(chunk.columns[plan.offset], chunk.decimal)
            if offset.ndim > 1:
                raise InputError(f"column {plan.offset!r} holds lists, not one number a row")
            faults.add(~np.isfinite(offset), plan.offset, "is not a number")
        if plan.weight:
            weights = to_numbers(chunk.columns[plan.weight], chunk.decimal)
            if weights.ndim > 1:
                raise InputError(f"column {plan.weight!r} holds lists, not one weight a row")
            faults.add(invalid_weights(weights.astype(np.float64)), plan.weight, WEIGHT_FAULT)
        if plan.time:
            times = self._times(chunk.columns[plan.time], f"column {plan.time!r}")
            faults.add(np.isnat(times), plan.time, NOT_A_TIME)
        by = By(times, as_keys(chunk.columns[plan.segment]) if plan.segment else None)
        if not spec.skip_bad_rows:
            faults.raise_first()
        skipped = int(faults.bad.sum())
        keep = np.flatnonzero(~faults.bad[first:]) + first if skipped else slice(first, None)
        scores = Scores(schema, arrays, offset, weights, spec.allow_missing, features).subset(keep)
        if spec.kind == "auto":
            check_kind(scores)
        carried = [as_keys(chunk.columns[name][keep]) for name in plan.carried]
        return Batch(
            scores, None if y is None else y[keep], by.at(keep), done + len(chunk), skipped, carried
        )


def source_columns(features: Names) -> list[str]:
    """A column of lists gives several features."""
    return list(dict.fromkeys(re.sub(r"\[\d+\]$", "", str(name)) for name in features))


def _whole_numbers(array: Array) -> Array:
    """So that votes which a text file spells 1 name the class 1, not 1.0."""
    whole = array.ndim == 1 and array.dtype.kind == "f" and (np.abs(array) < 2**53).all()
    return array.astype(np.int64) if whole and (array == np.round(array)).all() else array
