"""What a checkpoint keeps of the judged windows: their reports, and some of their histories."""

import hashlib
import io
import json
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Array
from .._data import storage
from .._data.schema import Schema
from .._report.alerts import ALERT, CANNOT_TELL
from .._report.remembered import decoded, encoded
from .._report.timeline import Window
from .._shift.history import History
from .contents import DIGEST_DIGITS
from .split import Key


class Standard(NamedTuple):
    """Digests of what a window was judged by."""

    reference: str
    settings: str


@dataclass
class Record:
    window: Window
    standard: Standard
    rows: int
    """A checksum of the rows that were judged."""
    labels: int
    """And of the labelled ones, or 0 without any."""
    told: str | None
    """Its state when it was last news, or None if its rows have changed since."""


class Snapshot(NamedTuple):
    """The history that a window handed on, in its stored form."""

    standard: Standard
    meta: dict[str, Any]
    digests: dict[str, str]
    """For each of its arrays: the name under which the archive holds it."""


@dataclass
class Archive:
    records: dict[Key, Record] = field(default_factory=dict)
    snapshots: dict[Key, Snapshot] = field(default_factory=dict)
    relabelled: dict[Hashable, Key] = field(default_factory=dict)
    """For each series: the window after which labels last came. The next tend to come nearby."""
    _arrays: dict[str, Array] = field(default_factory=dict)
    """Successive histories share most of their arrays, so each is held once, by its digest."""

    def news(self, windows: Mapping[Key, Window]) -> list[Window]:
        """Takes a timeline's windows, and returns those that are news. They are so only once.

        A window with new rows always is. Labels and settings make one news again only by turning it
        into an alert. A doubt counts in the latest period alone, as nobody can act on an old one.
        """
        latest = max(key.period for key, window in windows.items() if window.report)
        news = []
        for key, record in self.records.items():
            if not (window := windows.get(key)):
                continue
            record.window = window
            is_present_doubt = window.state == CANNOT_TELL and key.period == latest
            is_grave = window.state == ALERT or is_present_doubt
            if record.told is None or (is_grave and record.told not in (ALERT, window.state)):
                news.append(window)
                record.told = window.state
        return news

    def keep(self, key: Key, standard: Standard, history: History) -> None:
        meta, arrays = history.to_stored()
        digests = {}
        for name, array in arrays.items():
            # NumPy's own format keeps a NaN, and the layout by which BLAS rounds.
            data = io.BytesIO()
            np.save(data, array, allow_pickle=False)
            digest = digests[name] = digest_of(data.getvalue())
            if digest not in self._arrays:
                self._arrays[digest] = storage.deflated(data.getvalue())
        self.snapshots[key] = Snapshot(standard, meta, digests)

    def history(self, key: Key, schema: Schema) -> History:
        snapshot = self.snapshots[key]
        arrays = {
            name: np.load(io.BytesIO(storage.inflated(self._arrays[digest])), allow_pickle=False)
            for name, digest in snapshot.digests.items()
        }
        return History.from_stored(schema, snapshot.meta, arrays)

    def arrays(self) -> Iterator[tuple[str, Array]]:
        """Returns the stored form, which is only arrays."""
        records = [
            [key, encoded(each.window), each.standard, each.rows, each.labels, each.told]
            for key, each in self.records.items()
        ]
        index = {
            "records": records,
            "snapshots": [[key, *snapshot] for key, snapshot in self.snapshots.items()],
            "relabelled": list(self.relabelled.values()),
        }
        yield "index", storage.deflated(json.dumps(index).encode())
        used = {digest for each in self.snapshots.values() for digest in each.digests.values()}
        for digest in sorted(used):
            yield digest, self._arrays[digest]

    @classmethod
    def from_stored(cls, arrays: Mapping[str, Array]) -> "Archive":
        index = json.loads(storage.inflated(arrays["index"]))
        archive = cls()
        for key, window, standard, *rest in index["records"]:
            record = Record(decoded(window), Standard(*standard), *rest)
            archive.records[Key.from_stored(key)] = record
        for key, standard, meta, digests in index["snapshots"]:
            archive.snapshots[Key.from_stored(key)] = Snapshot(Standard(*standard), meta, digests)
            archive._arrays |= {digest: arrays[digest] for digest in digests.values()}
        for key in map(Key.from_stored, index["relabelled"]):
            archive.relabelled[key.series] = key
        return archive


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:DIGEST_DIGITS]
