"""Tables of labels: the one that ``unrisk plan`` writes, and any with an id and a label.

A plan's row carries a ticket, which holds all that the estimate needs of its draw. So the table may
be sorted, cut, renamed and saved by a spreadsheet, which does not touch such a text.
"""

import contextlib
import csv
import io
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._check.batches import Batch
from .._check.faults import Faults
from .._check.roles import require_column
from .._core.arrays import Array
from .._core.errors import InputError
from .._core.names import MISSING, Names
from .._data.rows import Labels, Rows
from .._fit.labels.design import Design
from .._fit.labels.estimator import LabelWeights
from .._read.cells import Source, are_missing, as_keys, to_names
from .._read.columns import find_column
from .._read.inputs import Dialect, Input, find_inputs

TICKET = re.compile(
    r"(t_(\d+)_(\d+)_(\d+)_([cs])_([0-9.e+-]+)_([0-9.e+-]+))_([0-9a-f]{8})_([0-9a-f]{8})"
)
ALTERED_NUMBER = re.compile(r"0\d+|\d{12,}|\d+[eE]\d+")  # a spreadsheet would not give these back


def as_text(cell: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula."""
    return (
        f"'{cell}" if isinstance(cell, str) and cell.lstrip()[:1] in ("=", "+", "-", "@") else cell
    )


def as_csv(table: Iterable[Sequence[Any]]) -> bytes:
    out = io.StringIO()
    csv.writer(out).writerows([as_text(cell) for cell in row] for row in table)
    return out.getvalue().encode(errors="replace")


def as_kept(cell: Any) -> str:
    text = "" if cell is None else str(cell)
    return f"'{text}" if ALTERED_NUMBER.fullmatch(text) else text


def _as_given(key: Any) -> Any:
    """An id from a plan's table, without the mark that kept it as text."""
    if isinstance(key, str) and key == as_text(as_kept(key[1:])):
        return as_keys(np.array([key[1:]], object))[0]
    return key


def _fingerprint(scores: Array) -> str:
    return f"{zlib.crc32(np.round(10 * scores.astype(float)).astype('<i8').tobytes()):08x}"


def tickets(places: Array, n_rows: int, design: Design, scores: Array) -> Iterator[str]:
    for place, share, chance, own in zip(places, design.shares, design.chances, scores):
        kind = "c" if design.is_census else "s"
        text = f"t_{place + 1}_{n_rows}_{len(places)}_{kind}_{share:.7g}_{chance:.7g}"
        yield f"{text}_{zlib.crc32(text.encode()):08x}_{_fingerprint(own)}"


def holds_labels(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with contextlib.suppress(InputError), Input((Path(path),)).open(Dialect("latin-1")) as source:
        name = require_column(source.names, "label")
        return any(not are_missing(x.columns[name]).all() for x in source.chunks([], [name]))
    return False


class Ticket(NamedTuple):
    place: int
    n_rows: int
    planned: int
    is_census: bool
    share: float
    chance: float
    fingerprint: str

    @classmethod
    def parsed(cls, text: Any) -> "Ticket | None":
        found = TICKET.fullmatch(str(text))
        if not found or f"{zlib.crc32(found[1].encode()):08x}" != found[8]:
            return None
        return cls(
            int(found[2]) - 1,
            int(found[3]),
            int(found[4]),
            found[5] == "c",
            float(found[6]),
            float(found[7]),
            found[9],
        )


class Sheet:
    """Each key's class. A key is an id or, in a plan's table, a ticket."""

    def __init__(
        self, path: str, on: str | None, label: str | None, classes: Names, dialect: Dialect
    ) -> None:
        self.path, self.labels, self.is_plan = path, dict[Any, int](), False
        for file in find_inputs([path]):
            with file.open(dialect) as source:
                self._read(source, on, label, classes)
        if all(code == MISSING for code in self.labels.values()):
            raise InputError(f"{path}: no row has a label")
        self._found: dict[Any, int] = {}

    def _read(self, source: Source, on: str | None, label: str | None, classes: Names) -> None:
        ticket, done = find_column(source.names, "ticket"), 0
        self.is_plan = ticket is not None and (
            on is None or find_column(source.names, "row") is not None
        )
        if not (self.is_plan or on):
            raise InputError("it has no column 'ticket' from unrisk plan; name its ids with --on")
        self.key = ticket if self.is_plan and ticket else require_column(source.names, str(on))
        name = label and find_column(source.names, label)
        name = name or require_column(source.names, "label" if self.is_plan else label or "label")
        place = find_column(source.names, "row") if self.is_plan else None
        self.column = name
        for chunk in source.chunks([], [self.key, name, *filter(None, [place])]):
            faults, keys = Faults(chunk, done), as_keys(chunk.columns[self.key]).tolist()
            codes = faults.in_labels(to_names(chunk.columns[name]), name, classes, needed=False)
            keys = list(map(Ticket.parsed if self.is_plan else _as_given, keys))
            if place:
                rows = as_keys(chunk.columns[place]).tolist()
                apart = [bool(x and row) and row != x.place + 1 for x, row in zip(keys, rows)]
                faults.add(np.array(apart, bool), place, "is not its ticket's; sort whole rows")
            unknown = np.array([key is None for key in keys], bool) & (codes != MISSING)
            faults.add(unknown, self.key, "is not a row of the plan")
            faults.raise_first(skippable=False)
            for row, (key, code) in enumerate(zip(keys, codes.tolist()), done + 1):
                if MISSING != (earlier := self.labels.get(key, MISSING)) != code != MISSING:
                    raise InputError(
                        f"row {row}: {self._title(key)} has two different labels, "
                        f"{classes[earlier]!r} and {classes[code]!r}"
                    )
                if key is not None:
                    self.labels[key] = max(earlier, code)
            done += len(chunk)

    def _title(self, key: Any) -> str:
        return f"the logs' row {key.place + 1}" if self.is_plan else f"the {self.key} {key!r}"

    def of_batch(self, batch: Batch, first: int) -> Labels:
        """The labels of a batch's rows. ``first`` is its first one's place."""
        if self.is_plan:
            found = np.full(len(batch.scores), MISSING)
            for ticket, code in self.labels.items():
                if 0 <= ticket.place - first < len(found):
                    found[ticket.place - first] = code
            return Labels(found, found != MISSING)
        keys = batch.carried[0].tolist()
        found = np.array([self.labels.get(key, MISSING) for key in keys], np.intp)
        for row in np.flatnonzero(found != MISSING).tolist():
            if self._found.setdefault(keys[row], first + row) != first + row:
                raise InputError(
                    f"{self._title(keys[row])} has a label, but is on two rows of the logs"
                )
        return Labels(found, found != MISSING)

    def unmatched(self) -> list[Any]:
        return [x for x, code in self.labels.items() if code != MISSING and x not in self._found]

    def weights(self, labelled: Rows | None, n_rows: int) -> tuple[LabelWeights, int]:
        """For a plan's rows, in the order of the logs; and how many of them have no label."""
        every = sorted(self.labels)
        if len({(x.n_rows, x.planned) for x in every}) > 1 or len(every) > every[0].planned:
            raise InputError(f"{self.path} mixes the rows of several plans")
        if every[0].n_rows != n_rows or labelled is None:
            raise InputError(
                f"{self.path} was planned on {every[0].n_rows:,} rows, but the logs have {n_rows:,}"
            )
        known = np.array([self.labels[x] != MISSING for x in every])
        for ticket, scores in zip(compress(every, known), labelled.scores):
            if ticket.fingerprint != _fingerprint(scores):
                raise InputError(
                    f"{self.path}: {self._title(ticket)} has other scores than when it was "
                    "planned; name the same files and columns, in the same order"
                )
        shares, chances = np.array([(x.share, x.chance) for x in every]).T
        # Rows that were cut from the table count as unlabelled ones of unknown difficulty.
        design = Design(
            shares,
            chances * len(every) / every[0].planned,
            np.zeros(len(every), int),
            every[0].is_census,
        )
        return design.weights(known), every[0].planned - len(labelled)
