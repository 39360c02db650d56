"""The ticket on each row of a plan's table, which holds all that the estimate needs of its draw.

A spreadsheet does not touch such a text, so the table may be sorted, cut, renamed and saved by one.
docs/formats.md has the layout.
"""

import re
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._fit.labels.design import Design

TICKET = re.compile(
    r"(?P<draw>t_(?P<row>\d+)_(?P<n_rows>\d+)_(?P<n_planned>\d+)_(?P<kind>[cs])"
    r"_(?P<share>[0-9.e+-]+)_(?P<chance>[0-9.e+-]+)(_g(?P<group>\d{1,9}))?)"
    r"_(?P<checksum>[0-9a-f]{8})_(?P<fingerprint>[0-9a-f]{8})"
)


class Ticket(NamedTuple):
    place: int
    """The row's position in the logs, from 0."""
    n_rows: int
    n_planned: int
    is_census: bool
    share: float
    chance: float
    fingerprint: str
    group: int | None = None
    """Its group's number within the plan, if whole groups were drawn."""

    @classmethod
    def parsed(cls, text: Any) -> "Ticket | None":
        match = TICKET.fullmatch(str(text))
        if not match or _checksum(match["draw"].encode()) != match["checksum"]:
            return None
        return cls(
            place=int(match["row"]) - 1,
            n_rows=int(match["n_rows"]),
            n_planned=int(match["n_planned"]),
            is_census=match["kind"] == "c",
            share=float(match["share"]),
            chance=float(match["chance"]),
            fingerprint=match["fingerprint"],
            group=int(match["group"]) if match["group"] else None,
        )

    def __str__(self) -> str:
        kind = "c" if self.is_census else "s"
        counts = f"{self.place + 1}_{self.n_rows}_{self.n_planned}"
        draw = f"t_{counts}_{kind}_{self.share:.7g}_{self.chance:.7g}"
        if self.group is not None:
            draw += f"_g{self.group}"
        return f"{draw}_{_checksum(draw.encode())}_{self.fingerprint}"


def tickets_of(places: Array, n_rows: int, design: Design, scores: Array) -> Iterator[Ticket]:
    units = design.units
    for i, place in enumerate(places.tolist()):
        yield Ticket(
            place,
            n_rows,
            len(places),
            design.is_census,
            design.shares[i],
            design.chances[i],
            fingerprint_of(scores[i]),
            None if design.groups is None else int(units[i]),
        )


def fingerprint_of(scores: Array) -> str:
    """Returns a checksum of one row's scores in tenths, which shows that it is the same row."""
    return _checksum(np.round(10 * scores.astype(float)).astype("<i8").tobytes())


def _checksum(data: bytes) -> str:
    return f"{zlib.crc32(data):08x}"
