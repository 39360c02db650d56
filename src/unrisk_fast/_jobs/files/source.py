"""Logs on disk, as the source of a job's rows."""

import contextvars
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from ..._check.batches import Batch, Reader
from ..._check.feature_types import FeatureType, types_of
from ..._check.roles import AUTO, Spec, source_columns
from ..._check.scores import Scores, concatenated
from ..._core.errors import InputError
from ..._core.names import Names, brief, plain
from ..._core.progress import progress_bar
from ..._data.rows import Labels
from ..._data.schema import Schema
from ..._monitor.checkpoint import Checkpoint
from ..._monitor.ledger import Log
from ..._monitor.split import UNSPLIT
from ..._monitor.windows import Windows
from ..._read.cells import as_keys
from ..._read.columns import find_column
from ..._read.inputs import Dialect, Input, find_inputs, sources_of
from ..._summarise.moments import Squashing
from ..._summarise.stored import SketchOptions
from ..._summarise.summary import Summary
from ..reference import Reference
from ..sketch import RiskSketch
from ..sources import Arrays, Sampled, check_labels_weigh
from .labels import LabelFile, LabelTable

CHEAP_TEXT_SCORES = 50_000_000  # So many scores take a few seconds to parse.
# A second pass holds logs of up to so many scores and features in memory, and then treats them as
# arrays. They take 128 MB as float64, and twice that while their batches are joined.
VALUES_IN_MEMORY = 1 << 24
REMEDIES = ("reference", "features", "sample_size", "labels")


@dataclass
class Files:
    """Logs that are read one batch at a time. One job may use them."""

    inputs: list[Input]
    spec: Spec
    tell: Callable[[str], None]
    """It is given each remark on what was read, such as which columns were left out."""
    shows_progress: bool = False
    is_reference: bool = False
    label_file: LabelFile | None = None
    needs_some_label: bool = False
    """Whether it is an error if the column of labels has none."""
    second_pass: bool | None = None
    """Whether to read the rows again if they outnumber the sample. None does if that is cheap."""
    checkpoint_path: str | None = None
    checkpoint_seconds: float = 0
    references: Sequence[Reference] = ()
    """Those that the logs are judged by, which fix the types of their features."""

    checkpoint: Checkpoint | None = field(default=None, init=False)
    n_rows: int = field(default=0, init=False)
    left_out: dict[str, str] = field(default_factory=dict, init=False)
    """The columns that `AUTO` did not take for features, and why."""
    n_skipped: int = field(default=0, init=False)
    _keeps_history: bool = field(default=False, init=False)
    """Whether the windows may hold rows of logs that have gone."""
    _schema: Schema | None = field(default=None, init=False)
    _label_table: LabelTable | None = field(default=None, init=False)

    @property
    def allow_missing(self) -> bool:
        return self.spec.allow_missing

    @property
    def passes_over_strays(self) -> bool:
        """A scheduled job must not stop for one row, in a log that nobody may be able to fix."""
        return self.spec.skip_bad_rows or bool(self.checkpoint_path)

    @property
    def remedies(self) -> tuple[str, ...]:
        return REMEDIES if self._read_once else (*REMEDIES, "second_pass")

    @property
    def dialect(self) -> Dialect:
        return Dialect(self.spec.encoding, quoted=not self.spec.no_quoting)

    @cached_property
    def _feature_types(self) -> dict[str, FeatureType]:
        types: dict[str, FeatureType] = {}
        for reference in self.references:
            types |= types_of(reference._fit.rows)
        return types

    @property
    def _read_once(self) -> Input | None:
        """The first file that cannot be read again, such as a pipe."""
        return next((file for file in self.inputs if not file.can_be_read_again), None)

    def check_can_be_read_again(self, need: str) -> None:
        if file := self._read_once:
            raise InputError(f"{file} cannot be read again, {need}")

    def first_header(self) -> list[str]:
        """Returns the first file's column names, unless looking at them would drain a pipe."""
        if not self.inputs[0].can_be_read_again:
            return []
        with self.inputs[0].open(self.dialect) as source:
            return source.names

    def first_has_column(self, name: str) -> bool:
        return find_column(self.first_header(), name) is not None

    def fill(self, windows: Windows) -> Schema:
        schema = self._first_pass(windows, takes_plan=False)
        self._join_labels(windows)
        return schema

    def sampled(
        self, size: int, rng: np.random.Generator, moments: bool = False, with_places: bool = False
    ) -> Sampled:
        """Gives what `Arrays.sampled` would if the sample holds every row, or if a second pass can
        hold them in memory. Otherwise the sample is the one that a sketch would draw."""
        if self.second_pass:
            self.check_can_be_read_again("so leave out --second-pass")
        windows = Windows(None, size)
        schema = self._first_pass(windows, takes_plan=True, with_places=with_places)
        summary = windows.summary(UNSPLIT)
        holds_every_row = len(summary.sample) == self.n_rows
        reads_again = not holds_every_row and self._takes_second_pass(schema)
        n_values = self.n_rows * (_n_scores(schema) + len(schema.features))

        if reads_again and n_values <= VALUES_IN_MEMORY:
            summary, labelled, _ = self._in_memory(with_places).sampled(size, rng, moments)
        else:
            self._join_labels(windows)
            labelled = windows.labels(UNSPLIT)
            if holds_every_row:
                summary = _as_if_in_memory(summary, rng, moments)
            elif reads_again:
                summary = replace(summary, replay=self._replay)

        if self._label_table and self._label_table.is_plan:
            return Sampled(summary, labelled, self._label_table.planned(labelled, self.n_rows))
        if labelled:
            check_labels_weigh(labelled)
        elif self.label_file:
            raise InputError(f"{self.inputs[0]}: no row has a label")
        return Sampled(summary, labelled)

    def sketch(self, sample_size: int) -> RiskSketch:
        windows = Windows(None, sample_size)
        self._first_pass(windows, takes_plan=False)
        summary = windows.rows[UNSPLIT].finished()
        options = replace(SketchOptions.of(summary, self.allow_missing), classes=self.spec.classes)
        return RiskSketch._of(options, summary.squashing, summary)

    def _first_pass(self, windows: Windows, takes_plan: bool, with_places: bool = False) -> Schema:
        """Adds to the windows every row that a checkpoint has not counted."""
        if self.label_file:
            self.check_can_be_read_again("as --labels needs; save it to a file")
        if self.checkpoint_path:
            seconds = self.checkpoint_seconds
            self.checkpoint = Checkpoint(
                self.checkpoint_path, seconds, self.spec, windows, self._read
            )
            self._keeps_history = windows.split.ordered
            labels = find_inputs([self.label_file.path]) if self.label_file else []
            width = self.references[0]._schema.target.width if self.references else None
            self.checkpoint.resume(self.inputs, sources_of(self.inputs + labels), width)
        if self.needs_some_label and not windows.labelled.counts:
            self._check_some_file_has_labels()

        reader = Reader(self.spec, windows.schema, self._feature_types)
        for file, batch in self._new_batches(reader):
            scores = _with_places(batch.scores, windows.n_rows) if with_places else batch.scores
            # A fault in the table of labels shows now, rather than after an hour of reading.
            self._read_label_table(scores.schema, takes_plan)
            windows.add(scores, batch.by, batch.labels, str(file))
            windows.take_in()

        if self.checkpoint:
            self.checkpoint.settle()
            self.n_skipped = self.checkpoint.ledger.n_skipped
        self.n_rows = windows.n_rows
        self._schema = reader.schema or self._schema_of_counted_logs()
        if not (self.n_rows and self._schema):
            skipped = f", after skipping {self.n_skipped:,} bad ones" if self.n_skipped else ""
            raise InputError(f"{self.inputs[0]}: there are no rows{skipped}")
        # A monitor saves once it has judged the windows, and can drop the rows of the old ones.
        if self.checkpoint and not self._keeps_history:
            self.checkpoint.save()
        has_closed = len(windows.rows.counts) < len(windows.counts)
        if self.needs_some_label and not (windows.labelled.counts or has_closed):
            raise self._no_label()
        self._read_label_table(self._schema, takes_plan)
        self._tell_what_was_read(reader)
        return self._schema

    def _new_batches(self, reader: Reader) -> Iterator[tuple[Input, Batch]]:
        with progress_bar(self.shows_progress) as advance:
            for position, file in enumerate(self.inputs):
                if self.checkpoint:
                    batches = self._uncounted(self.checkpoint, position, reader)
                else:
                    batches = _read_ahead(reader.batches(file))
                for batch in batches:
                    yield file, batch
                    self.n_skipped += batch.skipped
                    advance(len(batch.scores) + batch.skipped)

    def _uncounted(self, checkpoint: Checkpoint, position: int, reader: Reader) -> Iterator[Batch]:
        """A batch is counted, and may reach the checkpoint, once the caller asks for more."""
        ledger = checkpoint.ledger
        log = ledger.present[position]
        if log.done:
            return
        for batch in self._rest_of(log, reader):
            if not log.has_versions:
                batch = replace(batch, by=batch.by._replace(versions=None))
            batch = ledger.placed(log, batch)
            yield batch
            ledger.count(log, batch)
            checkpoint.save_if_due()
        ledger.finish(log)

    def _rest_of(self, log: Log, reader: Reader) -> Iterator[Batch]:
        """A scheduled job may find a log in the middle of a line, which its next run will read."""
        assert log.file
        try:
            yield from _read_ahead(reader.batches(log.file, log.rows_read))
        except InputError:
            if not self._keeps_history:
                raise
            yield from reader.batches(log.file, log.rows_read, only_whole_lines=True)
            self.tell(f"{log.file}: its last line is unfinished, and waits for a later run")

    def _check_some_file_has_labels(self) -> None:
        """Looks at the headers, so that a misspelt column is refused before the rows are read."""
        for file in self.inputs:
            if not file.can_be_read_again:
                return
            with file.open(self.dialect) as source:
                names = [*source.names, *file.partitions]
                if find_column(names, str(self.spec.label)) or not source.has_all_names:
                    return
        raise self._no_label()

    def _no_label(self) -> InputError:
        return InputError(f"{self.inputs[0]}: no row has a label in a column {self.spec.label!r}")

    def _read_label_table(self, schema: Schema, takes_plan: bool) -> None:
        if self._label_table or not self.label_file:
            return
        path = self.label_file.path
        dialect = Dialect(self.spec.encoding)
        table = LabelTable(self.label_file, schema.target, dialect, self.spec.skip_bad_rows)
        if table.is_plan and not takes_plan:
            raise InputError(f"{path} is a plan for all the rows, so give it to unrisk estimate")
        if table.skipped:
            labels = brief(dict.fromkeys(map(plain, table.skipped)), 5)
            self.tell(f"{path}: skipped {len(table.skipped):,} of its rows, labelled {labels}")
        if table.is_empty:
            self.tell(f"{path}: no row has a label yet")
            self.label_file = None
        else:
            self._label_table = table

    def _tell_what_was_read(self, reader: Reader) -> None:
        """Tells of skipped rows, and of the columns that were chosen without being named."""
        spec = self.spec
        if self.n_skipped:
            rows = "rows" if self.n_skipped > 1 else "row"
            kind = "bad reference" if self.is_reference else "bad"
            self.tell(f"skipped {self.n_skipped:,} {kind} {rows}")
        if reader.unused and not (spec.views or spec.view_columns or spec.model):
            self.tell(f"scores: {brief(reader.scores)}; left out: {brief(reader.unused)}")
        self.left_out = reader.left_out
        # A reference's rows and labels may yet show that more columns are no inputs.
        if spec.features == AUTO and reader.schema and not self.is_reference:
            self.tell_features(reader.schema.features)

    def tell_features(self, features: Names) -> None:
        remark = f"features: {brief(source_columns(features), 40) or 'none'}"
        if self.left_out:
            reasons = (f"{name!r} ({why})" for name, why in self.left_out.items())
            remark += f"; left out: {', '.join(reasons)}"
        self.tell(remark)

    def _takes_second_pass(self, schema: Schema) -> bool:
        """By default there is none with a checkpoint, whose purpose is to read no row twice."""
        if self.second_pass is not None:
            return self.second_pass
        if self.checkpoint or self._read_once:
            return False
        is_small = self.n_rows * _n_scores(schema) <= CHEAP_TEXT_SCORES
        return is_small or all(file.is_binary for file in self.inputs)

    def batches_again(self, carried: Sequence[str] = ()) -> Iterator[tuple[Batch, int]]:
        """Yields each batch once more, with the number of rows before it."""
        reader = Reader(replace(self.spec, carried=carried), self._schema, self._feature_types)
        n_before = 0
        with progress_bar(self.shows_progress) as advance:
            for file in self.inputs:
                for batch in _read_ahead(reader.batches(file)):
                    yield batch, n_before
                    n_before += len(batch.scores)
                    advance(len(batch.scores))
        if n_before != self.n_rows:
            raise InputError(
                f"the files changed while they were read: they had {self.n_rows:,} rows, "
                f"and now have {n_before:,}. For files that grow, use --no-second-pass"
            )

    def placed_again(self) -> Iterator[Scores]:
        """Yields the rows once more, with their places."""
        for batch, n_before in self.batches_again():
            yield _with_places(batch.scores, n_before)

    def _labelled_batches_again(self) -> Iterator[tuple[Batch, int]]:
        """Yields the same with the labels of any table in them."""
        table = self._label_table
        if table is None:
            return self.batches_again()
        ids = self._ids(table.id_columns)
        if self._keeps_history:
            return table.labelled(self._counted_again(table.id_columns), ids, may_be_absent=True)
        return table.labelled(self.batches_again(table.id_columns), ids)

    def _counted_again(self, carried: Sequence[str]) -> Iterator[tuple[Batch, int]]:
        """Yields the rows that the checkpoint counts, of the logs that are still there."""
        assert self.checkpoint
        n_before = 0
        for log in self.checkpoint.ledger.readable:
            for batch in log.counted(self._read(log, carried)):
                yield batch, n_before
                n_before += len(batch.scores)

    def _read(self, log: Log, carried: Sequence[str] = ()) -> Iterator[Batch]:
        """Reads a log that was counted, perhaps before the model had its present inputs."""
        assert log.file
        spec = replace(self.spec, carried=carried)
        if spec.features and spec.features != AUTO:
            spec = replace(spec, may_lack=spec.features)
        if not log.has_versions:
            spec = replace(spec, version=None)
        return Reader(spec, self._schema, self._feature_types).batches(log.file)

    def _schema_of_counted_logs(self) -> Schema | None:
        """The checkpoint has none if its samples were made with other settings."""
        logs = reversed(self.checkpoint.ledger.readable) if self.checkpoint else iter(())
        return next((batch.scores.schema for log in logs for batch in self._read(log)), None)

    def _ids(self, columns: list[str]) -> Iterator[list[Any]]:
        """Yields those columns alone, which is far quicker than reading whole rows."""
        for file, column in product(self.inputs, columns):
            with file.open(self.dialect) as source:
                if name := find_column(source.names, column):
                    for chunk in source.chunks([], [name]):
                        yield as_keys(chunk.columns[name]).tolist()

    def _join_labels(self, windows: Windows) -> None:
        if self._label_table is None:
            return
        for batch, n_before in self._labelled_batches_again():
            assert batch.labels
            windows.add_late_labels(batch.scores, batch.by, batch.labels, n_before)
            windows.take_in()

    def _in_memory(self, with_places: bool) -> Arrays:
        parts = []
        y = np.zeros(self.n_rows, np.intp)
        known = np.zeros(self.n_rows, bool)
        for batch, n_before in self._labelled_batches_again():
            rows = slice(n_before, n_before + len(batch.scores))
            if not len(batch.scores) or rows.stop > self.n_rows:  # Grown files are refused later.
                continue
            timed = batch.scores.at_times(batch.by.times)
            parts.append(concatenated([timed]))  # This codes its texts, which saves memory.
            if batch.labels:
                y = y.astype(np.result_type(y, batch.labels.y), copy=False)
                y[rows], known[rows] = batch.labels
        scores = concatenated(parts)
        return Arrays(_with_places(scores, 0) if with_places else scores, Labels(y, known))

    def _replay(self) -> Iterator[Scores]:
        for batch, _ in self.batches_again():
            yield batch.scores.without_features()


def _n_scores(schema: Schema) -> int:
    return len(schema.sources) * schema.target.width


def _with_places(scores: Scores, n_before: int) -> Scores:
    return replace(scores, places=n_before + np.arange(len(scores)))


def _as_if_in_memory(summary: Summary, rng: np.random.Generator, moments: bool) -> Summary:
    """Returns what `summarise` makes of rows that all fit in the sample. It also makes the draw
    that `summarise` does, so that the fit goes on from the same state of the generator."""
    rng.choice(summary.n_rows, summary.n_rows, replace=False)
    summary = replace(summary, moments=None)
    if moments and summary.schema.views:
        return replace(summary, fitted_squashing=Squashing.fitted(summary.sample)).with_moments()
    return summary


def _read_ahead(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Reads the next batch on another thread while this one is used."""
    pool = ThreadPoolExecutor(1)
    context = contextvars.copy_context()

    def read_next() -> Batch | None:
        return context.run(next, batches, None)

    try:
        coming = pool.submit(read_next)
        while (batch := coming.result()) is not None:
            coming = pool.submit(read_next)
            yield batch
    finally:
        pool.shutdown(wait=False)
