"""The files' front end of the gate: each chunk's columns go in, and a batch of rows comes out."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.errors import InputError
from .._core.names import are_listed, as_names
from .._data.rows import Labels
from .._data.schema import Schema, view_title
from .._data.target import Declared
from .._read.cells import as_keys, to_matrix
from .._read.columns import fold
from .._read.inputs import Dialect, Input
from .._read.times import TimeReader
from .columns import Columns, check_view_count
from .faults import Faults, FileColumn, FileSource
from .feature_types import FeatureType, parsed_as, type_shown_by
from .features import FeatureColumns, read_feature_table
from .gate import admit, admit_times, check_kind, settle
from .inputs_among import why_no_input
from .roles import AUTO, Roles, Spec, find_roles
from .scores import Scores

NO_INPUTS = "no column could be an input; list them, or leave out --features"


class By(NamedTuple):
    """What each row's window is chosen by."""

    times: Array | None = None
    segments: Array | None = None
    versions: Array | None = None
    places: Array | None = None
    """Each row's position among all the rows, unless they simply follow the earlier ones."""

    def at(self, rows: Array | slice) -> "By":
        return By(*(None if values is None else values[rows] for values in self))


@dataclass(frozen=True)
class Batch:
    scores: Scores
    labels: Labels | None
    by: By
    rows_read: int
    """How many of its file's rows have been read so far, with the skipped ones."""
    skipped: int
    carried: list[Array]
    """The columns that `Spec.carried` names."""

    def head(self, n_rows: int) -> "Batch":
        if n_rows >= len(self.scores):
            return self
        rows = slice(n_rows)
        return replace(
            self,
            scores=self.scores.subset(rows),
            labels=self.labels.take(rows) if self.labels else None,
            by=self.by.at(rows),
            carried=[column[rows] for column in self.carried],
        )

    def at_places(self, places: Array | None) -> "Batch":
        return replace(self, by=self.by._replace(places=places))


class Reader:
    """The first rows fix the schema, and later files are matched to it by name."""

    def __init__(
        self,
        spec: Spec,
        schema: Schema | None = None,
        types: Mapping[str, FeatureType] | None = None,
    ) -> None:
        """``types`` are those of a reference's features, by their folded names."""
        self.spec = spec
        self._types: dict[str, FeatureType | None] = dict(types or {})
        self.schema = schema
        self.left_out: dict[str, str] = {}
        """The columns that `AUTO` did not take for features, and why."""
        self.scores: list[str] = []
        """The first file's columns that were read as numbers."""
        self.unused: list[str] = []
        """Its columns that play no part."""
        self._times = TimeReader(spec.date_order)
        self._feature_times: dict[str, TimeReader] = defaultdict(
            lambda: TimeReader(spec.date_order)
        )

    def batches(
        self, file: Input, resume_at: int = 0, only_whole_lines: bool = False
    ) -> Iterator[Batch]:
        """Yields the file's rows, without the first ``resume_at``."""
        spec = self.spec
        with file.open(self._dialect()._replace(only_whole_lines=only_whole_lines)) as source:
            if not source.names:
                return
            in_file = set(map(fold, source.names))
            # A column that may be absent is then one whose every cell is a gap.
            constants = dict.fromkeys(spec.may_lack) | file.partitions
            partitions = {
                name: value for name, value in constants.items() if fold(name) not in in_file
            }
            roles = find_roles(spec, self.schema, source, list(partitions), file.varying)
            if not self.schema:
                used = {"", *roles.numeric, *roles.other}
                self.scores = roles.numeric
                self.unused = [name for name in source.names if name not in used]

            stored = [name for name in roles.other if name not in partitions]
            n_read = 0
            for chunk in source.chunks(roles.numeric, stored):
                for name in partitions.keys() & roles.other:
                    chunk.columns[name] = np.full(len(chunk), partitions[name])
                if len(chunk) and n_read + len(chunk) > resume_at:
                    yield self._batch(Faults(chunk, n_read, max(0, resume_at - n_read)), roles)
                n_read += len(chunk)

    def _dialect(self) -> Dialect:
        spec = self.spec
        numbers = {name for name, wanted in self._types.items() if wanted and wanted.kind != "text"}
        # A feature that plays another part too is needed as it was written.
        numbers -= set(map(fold, [spec.time, spec.segment, spec.group, *spec.carried]))
        return Dialect(spec.encoding, spec.allow_missing, not spec.no_quoting, frozenset(numbers))

    def _batch(self, faults: Faults, roles: Roles) -> Batch:
        chunk = faults.chunk
        columns = self._columns(faults, roles)
        schema = self.schema = self.schema or self._settle(columns, roles, faults)
        scores = admit(columns, schema, faults)
        labels = None
        if roles.label:
            column = FileColumn(faults, [roles.label], may_be_absent=not self.spec.need_labels)
            labels = schema.target.read_labels(column, faults)
        times = None
        if roles.time:
            times = admit_times(FileColumn(faults, [roles.time]), self._times, faults)
        segments = as_keys(chunk.columns[roles.segment]) if roles.segment else None
        versions = as_keys(chunk.columns[roles.version], "versions") if roles.version else None

        self._raise_unless_skipping(faults)
        is_bad = faults.bad
        kept: Array | slice = slice(faults.first, None)
        if is_bad.any():
            kept = faults.first + np.flatnonzero(~is_bad[kept])
        scores = scores.subset(kept)
        if self.spec.kind == "auto":
            check_kind(scores)
        return Batch(
            scores,
            labels.take(kept) if labels else None,
            By(times, segments, versions).at(kept),
            rows_read=faults.rows_before + len(chunk),
            skipped=int(is_bad.sum()),
            carried=[as_keys(chunk.columns[name][kept]) for name in roles.carried],
        )

    def _columns(self, faults: Faults, roles: Roles) -> Columns:
        allow_missing = self.spec.allow_missing
        columns = Columns({}, None, allow_missing=allow_missing)
        for view, names in roles.views.items():
            columns.views[view] = FileSource(
                faults, names, view_title(view), is_view=True, may_be_absent=allow_missing
            )
        if roles.model:
            columns.model = FileSource(
                faults, roles.model, "model", is_view=False, may_be_absent=False
            )
        if roles.offset:
            columns.offset = FileColumn(faults, [roles.offset])
        if roles.weight:
            columns.weights = FileColumn(faults, [roles.weight])
        if roles.group:
            columns.groups = FileColumn(faults, [roles.group])
        columns.features = self._features(faults, roles)
        return columns

    def _settle(self, columns: Columns, roles: Roles, faults: Faults) -> Schema:
        spec = self.spec
        if columns.views:
            check_view_count(tuple(columns.views), 2 if spec.are_models else 3)
        names = None if roles.classes is None else as_names(roles.classes, "classes")
        declared = Declared(
            spec.kind, spec.loss, names, spec.classes is None, None, spec.are_models
        )
        if roles.label and spec.kind == "auto":
            declared = declared._replace(labels=FileColumn(faults, [roles.label]).numbers)
        return settle(columns, declared, faults)

    def _raise_unless_skipping(self, faults: Faults) -> None:
        if not are_listed(self.spec.classes):
            # The first rows may have lacked a class, and skipping would drop all of its rows.
            for fault in faults.faults:
                if fault.is_new_name:
                    raise InputError(fault.message)
        if not self.spec.skip_bad_rows:
            faults.raise_first()

    def _features(self, faults: Faults, roles: Roles) -> FeatureColumns | None:
        chunk = faults.chunk
        columns = {name: chunk.columns[name] for name in roles.features}
        for name in columns.keys() & roles.lists:
            columns[name] = to_matrix(columns[name])
        if self.spec.features == AUTO and not self.schema:
            self._leave_out_non_inputs(columns, chunk.decimal)
        kept = [name for name in columns if name not in self.left_out]
        columns = {name: self._as_its_type(name, columns[name], faults) for name in kept}
        if not columns:
            return None
        untyped = roles.partitions if chunk.has_types else columns
        table = replace(read_feature_table(columns, len(chunk), untyped), decimal=chunk.decimal)
        if not self.schema:
            return table
        if len(table.names) != len(self.schema.features):
            raise InputError(f"it has {len(table.names)} features, not {len(self.schema.features)}")
        return replace(table, names=self.schema.features)

    def _as_its_type(self, name: str, cells: Array, faults: Faults) -> Array:
        chunk = faults.chunk
        if fold(name) not in self._types:
            self._types[fold(name)] = type_shown_by(cells, chunk.decimal)
        wanted = self._types[fold(name)]
        if wanted is None:
            return cells
        times = self._feature_times[name]
        cells, is_bad = parsed_as(wanted, cells, chunk.decimal, chunk.has_types, times)
        if wanted.texts is None:
            faults.add(is_bad, name, "is not a number; save it without any unit, its sign in front")
        else:
            faults.add(is_bad, name, f"is not a {wanted.kind}, which the reference has there")
        return cells

    def _leave_out_non_inputs(self, columns: dict[str, Array], decimal: str) -> None:
        reasons = {name: why_no_input(name, cells, decimal) for name, cells in columns.items()}
        self.left_out = {name: why for name, why in reasons.items() if why}
        if len(self.left_out) == len(columns):
            raise InputError(NO_INPUTS)
