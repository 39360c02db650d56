"""Tables of labels that came apart from the logs: a plan's, or any with an id and a label."""

import warnings
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from ..._check.batches import Batch
from ..._check.faults import Faults
from ..._check.roles import require_column
from ..._core.errors import InputError
from ..._core.names import MISSING, Names, brief
from ..._data.rows import Labels, Rows
from ..._fit.labels.design import Design
from ..._read.cells import Chunk, Source, as_keys, to_names
from ..._read.columns import find_column
from ..._read.inputs import Dialect, find_inputs
from ..sources import Planned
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
    """Each key's class. A key is an id or, in a plan's table, a ticket."""

    def __init__(self, file: LabelFile, classes: Names, dialect: Dialect) -> None:
        self.file = file
        self.is_plan = False
        self._classes = classes
        self._key_column = ""
        self._codes: dict[Any, int] = {}
        self._places: dict[Any, int] = {}
        """Where in the logs each labelled id has been seen."""
        for part in find_inputs([file.path]):
            with part.open(dialect) as source:
                self._read(source)
        if all(code == MISSING for code in self._codes.values()):
            raise InputError(f"{file.path}: no row has a label")

    @property
    def id_columns(self) -> list[str]:
        """The columns of the logs that `of_batch` needs its batches to carry."""
        return [] if self.is_plan else [str(self.file.on)]

    def _read(self, source: Source) -> None:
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
            raise InputError("it has no column 'ticket' from unrisk plan; name its ids with --on")
        label_column = self._label_column(source.names)

        columns = [self._key_column, label_column] + ([row_column] if row_column else [])
        n_before = 0
        for chunk in source.chunks([], columns):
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
        labels = to_names(chunk.columns[label_column])
        codes = faults.in_labels(labels, label_column, self._classes, needed=False)
        if row_column:
            rows = as_keys(chunk.columns[row_column]).tolist()
            differs = [bool(key and row) and row != key.place + 1 for key, row in zip(keys, rows)]
            faults.add(np.array(differs, bool), row_column, "is not its ticket's; sort whole rows")
        has_no_key = np.array([key is None for key in keys], bool)
        faults.add(has_no_key & (codes != MISSING), self._key_column, "is not a row of the plan")
        faults.raise_first(skippable=False)

        for row, (key, code) in enumerate(zip(keys, codes.tolist()), n_before + 1):
            earlier = self._codes.get(key, MISSING)
            if MISSING not in (earlier, code) and earlier != code:
                raise InputError(
                    f"row {row}: {self._title(key)} has two different labels, "
                    f"{self._classes[earlier]!r} and {self._classes[code]!r}"
                )
            if key is not None and earlier == MISSING:
                self._codes[key] = code

    def _title(self, key: Any) -> str:
        if self.is_plan:
            return f"the logs' row {key.place + 1}"
        return f"the {self._key_column} {key!r}"

    def of_batch(self, batch: Batch, n_before: int) -> Labels:
        """Returns the labels of a batch that follows ``n_before`` other rows."""
        if self.is_plan:
            y = np.full(len(batch.scores), MISSING)
            for ticket, code in self._codes.items():
                if 0 <= ticket.place - n_before < len(y):
                    y[ticket.place - n_before] = code
            return Labels(y, y != MISSING)

        ids = batch.carried[0].tolist()
        y = np.array([self._codes.get(key, MISSING) for key in ids], np.intp)
        for row in np.flatnonzero(y != MISSING).tolist():
            if self._places.setdefault(ids[row], n_before + row) != n_before + row:
                raise InputError(
                    f"{self._title(ids[row])} has a label, but is on two rows of the logs"
                )
        return Labels(y, y != MISSING)

    def check_all_joined(self, skip_bad_rows: bool) -> None:
        """Names the labelled ids that `of_batch` has not met in the logs."""
        labelled = (key for key, code in self._codes.items() if code != MISSING)
        unmatched = [key for key in labelled if key not in self._places]
        if self.is_plan or not unmatched:
            return
        fault = (
            f"{self.file.path}: these of its {self._key_column} are not in the logs: "
            f"{brief(unmatched, 5)}"
        )
        if not skip_bad_rows:
            raise InputError(f"{fault} (--skip-bad-rows skips them)")
        warnings.warn(fault, stacklevel=1)

    def planned(self, labelled: Rows | None, n_rows: int) -> Planned:
        """Returns how a plan's ``labelled`` rows were drawn, in the order of the logs."""
        path = self.file.path
        tickets: list[Ticket] = sorted(self._codes)
        first = tickets[0]
        plans = {(ticket.n_rows, ticket.n_planned, ticket.group is None) for ticket in tickets}
        if len(plans) > 1 or len(tickets) > first.n_planned:
            raise InputError(f"{path} mixes the rows of several plans")
        if first.n_rows != n_rows or labelled is None:
            raise InputError(
                f"{path} was planned on {first.n_rows:,} rows, but the logs have {n_rows:,}"
            )
        known = np.array([self._codes[ticket] != MISSING for ticket in tickets])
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
