"""Tables of labels that came apart from the logs: a plan's, or any with an id and a label."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from ..._check.batches import Batch
from ..._check.faults import Faults, FileColumn
from ..._check.roles import require_column
from ..._core.errors import InputError
from ..._core.names import brief
from ..._data.rows import Labels, Rows
from ..._data.target import Target
from ..._fit.labels.design import Design
from ..._read.cells import Chunk, OpenFile, as_keys
from ..._read.columns import find_column
from ..._read.inputs import Dialect, find_inputs
from ..sources import Planned
from .joining import IdJoin
from .spreadsheet import unprotected
from .tickets import Ticket, fingerprint_of


@dataclass(frozen=True)
class LabelFile:
    """What the user said about the table."""

    path: str
    on: str | None = None
    """The column of ids. A plan's table needs none."""
    label: str | None = None
    """The column of labels, if it is not called ``label``."""
    label_may_be_absent: bool = False
    """Whether ``label`` names the reference's column, and so need not be this table's too."""


class LabelTable:
    """Each key's label, or None where it has none yet. A key is an id or, in a plan's table, a
    ticket."""

    def __init__(
        self, file: LabelFile, target: Target, dialect: Dialect, skip_bad_rows: bool
    ) -> None:
        self.file = file
        self.is_plan = False
        self.skipped: list[Any] = []
        """The cell of labels in each bad row that was skipped."""
        self._target = target
        self._skip_bad_rows = skip_bad_rows
        self._key_column = ""
        self._labels: dict[Any, Any] = {}
        self._disputed: set[Any] = set()
        for part in find_inputs([file.path]):
            with part.open(dialect) as source:
                if source.names:
                    self._read(source)
        self._labels |= dict.fromkeys(self._disputed)
        if self.is_plan and self.is_empty:
            raise InputError(f"{file.path}: no row has a label")

    @property
    def is_empty(self) -> bool:
        return all(label is None for label in self._labels.values())

    @property
    def id_columns(self) -> list[str]:
        """The columns of the logs that `labelled` needs its batches to carry."""
        return [] if self.is_plan else [str(self.file.on)]

    def _read(self, source: OpenFile) -> None:
        on = self.file.on
        ticket_column = find_column(source.names, "ticket")
        row_column = find_column(source.names, "row")
        self.is_plan = bool(ticket_column and (on is None or row_column))
        if ticket_column and self.is_plan:
            self._key_column = ticket_column
        elif on:
            self._key_column = require_column(source.names, on)
            row_column = None
        else:
            raise InputError(
                "say which column joins these labels to the logs, such as --on id. Only a plan's "
                "table needs none, and this has no column 'ticket'"
            )
        label_column = self._label_column(source.names)

        # True values are asked for as numbers, so that their decimal mark is never just assumed.
        numeric = [] if self._target.has_classes else [label_column]
        columns = [self._key_column, label_column, row_column]
        other = [name for name in columns if name and name not in numeric]
        n_before = 0
        for chunk in source.chunks(numeric, other):
            self._add(chunk, n_before, label_column, row_column)
            n_before += len(chunk)

    def _label_column(self, names: list[str]) -> str:
        wanted = self.file.label or "label"
        if self.is_plan and self.file.label_may_be_absent:
            return find_column(names, wanted) or require_column(names, "label")
        return require_column(names, wanted)

    def _add(self, chunk: Chunk, n_before: int, label_column: str, row_column: str | None) -> None:
        faults = Faults(chunk, n_before)
        cells = as_keys(chunk.columns[self._key_column]).tolist()
        keys: list[Any] = list(map(Ticket.parsed if self.is_plan else unprotected, cells))
        column = FileColumn(faults, [label_column], may_be_absent=True)
        y, known = self._target.read_labels(column, faults)
        if row_column:
            rows = as_keys(chunk.columns[row_column]).tolist()
            differs = [bool(key and row) and row != key.place + 1 for key, row in zip(keys, rows)]
            faults.add(
                np.array(differs, bool),
                row_column,
                "does not match its ticket; sort whole rows, and not single columns",
            )
        has_no_key = np.array([key is None for key in keys], bool)
        complaint = "is not a row of the plan" if self.is_plan else "is no id"
        faults.add(has_no_key & known, self._key_column, complaint)
        if not self._skip_bad_rows:
            faults.raise_first()
        is_bad = faults.bad
        self.skipped += [column.cell(row) for row in np.flatnonzero(is_bad).tolist()]

        labels = np.where(known & ~is_bad, y.astype(object), np.array(None)).tolist()
        for row, (key, label) in enumerate(zip(keys, labels)):
            earlier = self._labels.get(key)
            if key is not None and earlier is None:
                self._labels[key] = label
            elif label in (None, earlier):
                continue
            elif self._skip_bad_rows:
                self._disputed.add(key)
                self.skipped.append(column.cell(row))
            else:
                raise InputError(
                    f"{column.place(row)}: {self._title(key)} has two different labels"
                    + faults.how_to_skip()
                )

    def _title(self, key: Any) -> str:
        if self.is_plan:
            return f"the logs' row {key.place + 1}"
        return f"the {self._key_column} {key!r}"

    def labelled(
        self,
        batches: Iterable[tuple[Batch, int]],
        logged_ids: Iterable[list[Any]],
        may_be_absent: bool = False,
    ) -> Iterator[tuple[Batch, int]]:
        """Yields the batches with their labels, each with the number of rows before it.
        ``logged_ids`` is as for `IdJoin`. In a daily job a labelled row ``may_be_absent``, because
        its log has gone or has yet to come."""
        labels = {key: label for key, label in self._labels.items() if label is not None}
        if self.is_plan:
            for batch, n_before in batches:
                by_row = {ticket.place - n_before: label for ticket, label in labels.items()}
                yield _with_labels(batch, by_row, labels), n_before
            return

        join = IdJoin(labels, self._key_column, logged_ids)
        for batch, n_before in batches:
            yield _with_labels(batch, join.labels_of(batch, n_before), labels), n_before
        try:
            unmatched = join.unmatched()
        except InputError as error:
            if not may_be_absent:
                raise InputError(f"{self.file.path}: {error}") from None
            warnings.warn(f"{self.file.path}: {error}", stacklevel=1)
            return
        if not unmatched:
            return
        if may_be_absent:
            warnings.warn(
                f"{self.file.path}: {len(unmatched):,} labels are of rows that are no longer in "
                "the logs, or not yet",
                stacklevel=1,
            )
            return
        fault = (
            f"{self.file.path}: some values of {self._key_column!r} are not in the logs: "
            f"{brief(unmatched, 5)}"
        )
        if not self._skip_bad_rows:
            raise InputError(f"{fault} (--skip-bad-rows skips them)")
        warnings.warn(fault, stacklevel=1)

    def planned(self, labelled: Rows | None, n_rows: int) -> Planned:
        """Returns how a plan's ``labelled`` rows were drawn, in the order of the logs."""
        path = self.file.path
        tickets: list[Ticket] = sorted(self._labels)
        first = tickets[0]
        plans = {(ticket.n_rows, ticket.n_planned, ticket.group is None) for ticket in tickets}
        if len(plans) > 1 or len(tickets) > first.n_planned:
            raise InputError(f"{path} mixes the rows of several plans")
        if first.n_rows != n_rows or labelled is None:
            raise InputError(
                f"{path} was planned on {first.n_rows:,} rows, but the logs have {n_rows:,}"
            )
        known = np.array([self._labels[ticket] is not None for ticket in tickets])
        for ticket, scores in zip(compress(tickets, known), labelled.scores):
            if ticket.fingerprint != fingerprint_of(scores):
                raise InputError(
                    f"{path}: {self._title(ticket)} has other scores than when it was "
                    "planned; name the same files and columns, in the same order"
                )

        # Rows that were cut from the table count as unlabelled ones of unknown difficulty.
        share_kept = len(tickets) / first.n_planned
        design = Design(
            shares=np.array([ticket.share for ticket in tickets]),
            chances=share_kept * np.array([ticket.chance for ticket in tickets]),
            rounds=np.zeros(len(tickets), int),
            is_census=first.is_census,
            groups=None if first.group is None else np.array([ticket.group for ticket in tickets]),
        )
        return Planned(design.weights(known), first.n_planned - len(labelled))


def _with_labels(batch: Batch, by_row: dict[int, Any], labels: dict[Any, Any]) -> Batch:
    """``by_row`` may have rows outside the batch. All the ``labels`` are of one type."""
    n_rows = len(batch.scores)
    spread = Labels(np.zeros(n_rows, type(next(iter(labels.values())))), np.zeros(n_rows, bool))
    for row, label in by_row.items():
        if 0 <= row < n_rows:
            spread.y[row] = label
            spread.known[row] = True
    return replace(batch, labels=spread)
