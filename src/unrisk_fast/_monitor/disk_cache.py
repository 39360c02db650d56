"""Samplers that wait on disk, so that a long history takes no more memory than a short one."""

import pickle
import tempfile
import weakref
from collections.abc import Hashable, Iterator, Mapping
from typing import IO, NamedTuple, cast

from .samplers import Sampler

MEMORY_BYTES = 1 << 26


class _Slot(NamedTuple):
    start: int
    n_bytes: int


class DiskCache(Mapping[Hashable, Sampler]):
    """The most recently written samplers stay in memory. The others are pickled in a temporary
    file that has no name, so that nobody else can open it and no end of the process leaves it."""

    def __init__(self) -> None:
        self._slots: dict[Hashable, _Slot] = {}
        self._in_memory: dict[Hashable, Sampler] = {}
        self._n_bytes = 0
        self._file: IO[bytes] | None = None
        self._end = 0

    def __getitem__(self, key: Hashable) -> Sampler:
        if key in self._in_memory:
            return self._in_memory[key]
        return cast(Sampler, pickle.load(self._at(self._slots[key])))

    def __setitem__(self, key: Hashable, sampler: Sampler) -> None:
        self._slots.setdefault(key, _Slot(0, 0))
        if key in self._in_memory:
            self._n_bytes -= self._in_memory.pop(key).n_bytes
        self._in_memory[key] = sampler
        self._n_bytes += sampler.n_bytes
        while self._n_bytes > MEMORY_BYTES and len(self._in_memory) > 1:
            self._move_to_disk(next(iter(self._in_memory)))

    def __contains__(self, key: object) -> bool:
        return key in self._slots

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._slots)

    def __len__(self) -> int:
        return len(self._slots)

    def _move_to_disk(self, key: Hashable) -> None:
        sampler = self._in_memory.pop(key)
        self._n_bytes -= sampler.n_bytes
        data = pickle.dumps(sampler, pickle.HIGHEST_PROTOCOL)
        slot = self._slots[key]
        if len(data) > slot.n_bytes:
            # Slots at least double, so the abandoned ones take less room than those in use.
            slot = self._slots[key] = _Slot(self._end, max(len(data), 2 * slot.n_bytes))
            self._end += slot.n_bytes
        self._at(slot).write(data)

    def _at(self, slot: _Slot) -> IO[bytes]:
        if self._file is None:
            self._file = tempfile.TemporaryFile(prefix="unrisk-")  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._file.seek(slot.start)
        return self._file
