"""Samplers that wait on disk, so that a long history takes no more memory than a short one."""

import pickle
import tempfile
import weakref
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import IO, Any

from .._data.rows import Rows, joined
from .samplers import Sampler

MEMORY_BYTES = 1 << 26


@dataclass
class _Slot:
    """A part of the file, which holds a sampler and then the rows that it has yet to take."""

    start: int
    n_bytes: int
    n_used: int = 0


class DiskCache:
    """The most recently written samplers stay in memory. The others are pickled in a temporary
    file that has no name, so that nobody else can open it and no end of the process leaves it.

    In logs that are out of time order, every batch has rows for every window. Those are appended
    to the window's slot, and the sampler is rewritten only once they have filled it. A slot has
    room for twice its sampler, so each byte of the rows is written only a few times.
    """

    def __init__(self) -> None:
        self._slots: dict[Hashable, _Slot] = {}
        self._in_memory: dict[Hashable, Sampler | Rows] = {}
        """A whole sampler, or the latest rows of one that is on disk."""
        self._n_bytes = 0
        self._file: IO[bytes] | None = None
        self._end = 0

    def __contains__(self, key: Hashable) -> bool:
        return key in self._in_memory or key in self._slots

    def is_on_disk(self, key: Hashable) -> bool:
        return key in self._slots and not isinstance(self._in_memory.get(key), Sampler)

    def __getitem__(self, key: Hashable) -> Sampler:
        held = self._in_memory.get(key)
        return held if isinstance(held, Sampler) else self._loaded(key, held)

    def __setitem__(self, key: Hashable, sampler: Sampler) -> None:
        self._release(key)
        self._hold(key, sampler)

    def append(self, key: Hashable, rows: Rows) -> None:
        """Adds rows to a sampler that is on disk, without loading it."""
        earlier = self._release(key)
        self._hold(key, joined(earlier, rows) if isinstance(earlier, Rows) else rows)

    def drop(self, key: Hashable) -> None:
        self._release(key)
        self._slots.pop(key, None)

    def _release(self, key: Hashable) -> Sampler | Rows | None:
        held = self._in_memory.pop(key, None)
        self._n_bytes -= 0 if held is None else held.n_bytes
        return held

    def _hold(self, key: Hashable, held: Sampler | Rows) -> None:
        self._in_memory[key] = held
        self._n_bytes += held.n_bytes
        while self._n_bytes > MEMORY_BYTES and len(self._in_memory) > 1:
            self._move_to_disk(next(iter(self._in_memory)))

    def _move_to_disk(self, key: Hashable) -> None:
        held = self._release(key)
        data = pickle.dumps(held, pickle.HIGHEST_PROTOCOL)
        slot = self._slots.get(key, _Slot(0, 0))
        if isinstance(held, Rows):
            if slot.n_used + len(data) <= slot.n_bytes:
                self._write(slot, data)
                return
            data = pickle.dumps(self._loaded(key, held), pickle.HIGHEST_PROTOCOL)
        if 2 * len(data) > slot.n_bytes:
            # Slots at least double, so the abandoned ones take less room than those in use.
            slot = self._slots[key] = _Slot(self._end, 2 * max(len(data), slot.n_bytes))
            self._end += slot.n_bytes
        slot.n_used = 0
        self._write(slot, data)

    def _write(self, slot: _Slot, data: bytes) -> None:
        self._at(slot.start + slot.n_used).write(data)
        slot.n_used += len(data)

    def _loaded(self, key: Hashable, latest: Rows | None) -> Sampler:
        sampler: Sampler
        sampler, *later = self._pickles(self._slots[key])
        later += [] if latest is None else [latest]
        return sampler.followed_by(joined(*later)) if later else sampler

    def _pickles(self, slot: _Slot) -> Iterator[Any]:
        file = self._at(slot.start)
        while file.tell() < slot.start + slot.n_used:
            yield pickle.load(file)

    def _at(self, position: int) -> IO[bytes]:
        if self._file is None:
            self._file = tempfile.TemporaryFile(prefix="unrisk-")  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._file.seek(position)
        return self._file
