"""From a file's chunks to valid scores, with every bad cell named or, on request, skipped."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.errors import InputError
from .._core.names import UNKNOWN
from .._data.rows import Labels
from .._data.schema import MAX_SCORE, Schema
from .._read.cells import Chunk, are_missing, as_keys, to_names, to_numbers
from .._read.columns import fold
from .._read.inputs import Dialect, Input
from .._read.times import NOT_A_TIME, TimeReader
from .faults import Faults, are_absent
from .features import FeatureColumns, read_feature_table
from .gate import check_kind, read_scores
from .inputs_among import why_no_input
from .kinds import check_only_scores, invalid_rows, is_absent, missing_remedy
from .roles import AUTO, Roles, Spec, find_roles
from .scores import Scores
from .weights import WEIGHT_FAULT, invalid_weights


class By(NamedTuple):
    """For each row."""

    times: Array | None = None
    segments: Array | None = None

    def at(self, rows: Array | slice) -> "By":
        return By(*(None if x is None else x[rows] for x in self))


@dataclass(frozen=True)
class Batch:
    scores: Scores
    labels: Labels | None
    by: By
    rows_read: int
    """Of this file so far, with the skipped ones."""
    skipped: int
    carried: list[Array]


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
            roles, done = find_roles(spec, self.schema, source, list(folders)), 0
            numeric = [name for columns in roles.sources for name in columns]
            numeric += filter(None, [roles.offset, roles.weight])
            shared = [
                roles.time,
                roles.segment,
                *roles.features,
                *roles.carried,
            ]  # as an input may be
            other = [name for name in dict.fromkeys([roles.label, *shared]) if name]
            if len(set(numeric + other)) < len(numeric + other) or roles.label in roles.features:
                raise InputError("a column may serve only one purpose, but one is named twice")
            if not self.schema:
                used = {"", *numeric, *other}
                self.scores, self.unused = numeric, [x for x in source.names if x not in used]
            for chunk in source.chunks(numeric, [x for x in other if x not in folders]):
                chunk.columns |= {x: np.full(len(chunk), folders[x]) for x in other if x in folders}
                if len(chunk) and done + len(chunk) > resume_at:
                    yield self._batch(chunk, roles, done, max(0, resume_at - done))
                done += len(chunk)

    def _features(self, chunk: Chunk, roles: Roles) -> FeatureColumns | None:
        columns = {name: chunk.columns[name] for name in roles.features}
        columns |= {x: to_numbers(columns[x], chunk.decimal) for x in roles.lists if x in columns}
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

    def _settle(self, roles: Roles, arrays: list[Array], faults: Faults) -> Schema:
        """Each source shows its kind and classes on those rows that it has."""
        filled = [x[~(are_missing(x) if x.ndim == 1 else np.isnan(x).any(1))] for x in arrays]
        stand_in = next((x for x in filled[: len(roles.views)] if len(x)), None)
        for v, (columns, array) in enumerate(zip(roles.sources, arrays)):
            if (
                not len(filled[v])
                and self.spec.allow_missing
                and stand_in is not None
                and v < len(roles.views)
            ):
                filled[v] = stand_in
            elif not len(filled[v]):
                faults.in_scores(np.ones(len(array), bool), array, columns, "logits")
                faults.raise_first(skippable=False)
        n = max(map(len, filled))
        arrays = [_whole_numbers(np.resize(x, (n, *x.shape[1:]))) for x in filled]
        if self.spec.classes is None and roles.classes:
            for array, columns in zip(arrays, roles.sources):
                check_only_scores(array, "the scores", tuple(columns))
        views, model = dict(zip(roles.views, arrays)), arrays[-1] if roles.model else None
        given: dict[str, Any] = {"kind": self.spec.kind, "loss": self.spec.loss, "model": model}
        offset = 0.0 if roles.offset else None
        given["allow_missing"] = True  # each batch reports its own gaps
        given["fewest_views"] = 2 if self.spec.are_models else 3
        return read_scores(views or None, classes=roles.classes, offset=offset, **given).schema

    def _batch(self, chunk: Chunk, roles: Roles, done: int, first: int) -> Batch:
        spec, faults = self.spec, Faults(chunk, done, first)
        kinds = [kind for _, kind in self.schema.sources] if self.schema else None
        kinds = kinds or [spec.kind] * len(roles.views) + ["auto" if roles.views else spec.kind]
        arrays = [self._values(chunk, columns, kind) for columns, kind in zip(roles.sources, kinds)]
        features = self._features(chunk, roles)
        names = features.names if features else ()
        schema = self.schema = self.schema or replace(
            self._settle(roles, arrays, faults), features=names
        )
        for v, (columns, (title, kind)) in enumerate(zip(roles.sources, schema.sources)):
            is_view = v < len(roles.views)
            if spec.allow_missing and is_view and is_absent(arrays[v]):
                arrays[v] = np.full((len(chunk), schema.target.width), np.nan)
            width = 2 if arrays[v].ndim == 1 else arrays[v].shape[1]
            if kind == "votes" and arrays[v].ndim == 1:
                needed = not (spec.allow_missing and is_view)
                remedy = missing_remedy() * is_view
                arrays[v] = faults.in_labels(
                    arrays[v], columns[0], schema.target.names, needed, remedy, votes=True
                )
                if spec.classes is None and (arrays[v] == UNKNOWN).any():
                    faults.raise_first(skippable=False)  # skipping them would drop a whole class
            elif width != schema.target.width:
                raise InputError(f"{title} scores {width} classes, not {schema.target.width}")
            elif (
                kind != "logits"
                or not -MAX_SCORE <= float(arrays[v].min()) <= float(arrays[v].max()) <= MAX_SCORE
            ):
                scores = Scores(schema, arrays, allow_missing=spec.allow_missing)
                matrix, gaps = scores.matrix_and_gaps(v, slice(None))
                bad = invalid_rows(matrix, kind) & ~gaps | faults.unreadable(gaps, columns)
                matrix = Scores(schema, arrays).matrix(v, slice(None))
                faults.in_scores(bad, matrix, columns, kind, missing_remedy() * is_view)
        labels = times = offset = weights = None
        if roles.label:
            cells = to_names(chunk.columns[roles.label])
            y = faults.in_labels(cells, roles.label, schema.target.names, spec.need_labels)
            labels = Labels(y, y >= 0)
        if roles.offset:
            offset = to_numbers(chunk.columns[roles.offset], chunk.decimal)
            if offset.ndim > 1:
                raise InputError(f"column {roles.offset!r} holds lists, not one number a row")
            faults.add(~np.isfinite(offset), roles.offset, "is not a number")
        if roles.weight:
            weights = to_numbers(chunk.columns[roles.weight], chunk.decimal)
            if weights.ndim > 1:
                raise InputError(f"column {roles.weight!r} holds lists, not one weight a row")
            faults.add(invalid_weights(weights.astype(np.float64)), roles.weight, WEIGHT_FAULT)
        if roles.time:
            times = self._times(chunk.columns[roles.time], f"column {roles.time!r}")
            faults.add(np.isnat(times), roles.time, NOT_A_TIME)
        by = By(times, as_keys(chunk.columns[roles.segment]) if roles.segment else None)
        if not spec.skip_bad_rows:
            faults.raise_first()
        skipped = int(faults.bad.sum())
        keep = np.flatnonzero(~faults.bad[first:]) + first if skipped else slice(first, None)
        scores = Scores(schema, arrays, offset, weights, spec.allow_missing, features).subset(keep)
        if spec.kind == "auto":
            check_kind(scores)
        carried = [as_keys(chunk.columns[name][keep]) for name in roles.carried]
        return Batch(
            scores, labels and labels.take(keep), by.at(keep), done + len(chunk), skipped, carried
        )


def _whole_numbers(array: Array) -> Array:
    """So that votes which a text file spells 1 name the class 1, not 1.0."""
    whole = array.ndim == 1 and array.dtype.kind == "f" and (np.abs(array) < 2**53).all()
    return array.astype(np.int64) if whole and (array == np.round(array)).all() else array
