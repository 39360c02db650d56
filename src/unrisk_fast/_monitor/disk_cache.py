"""Samplers that wait on disk, so that a long history takes no more memory than a short one."""

import pickle
import tempfile
from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path
from typing import cast

from .samplers import Sampler

MEMORY_BYTES = 1 << 26


class DiskCache(Mapping[Hashable, Sampler]):
    """The most recently written samplers stay in memory. The others are pickled in a temporary
    folder that only this user can open, and that goes with the cache."""

    def __init__(self) -> None:
        self._file_numbers: dict[Hashable, int] = {}
        self._in_memory: dict[Hashable, Sampler] = {}
        self._n_bytes = 0
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    def __getitem__(self, key: Hashable) -> Sampler:
        if key in self._in_memory:
            return self._in_memory[key]
        if key not in self._file_numbers:
            raise KeyError(key)
        with self._path(key).open("rb") as file:
            return cast(Sampler, pickle.load(file))

    def __setitem__(self, key: Hashable, sampler: Sampler) -> None:
        self._file_numbers.setdefault(key, len(self._file_numbers))
        if key in self._in_memory:
            self._n_bytes -= self._in_memory.pop(key).n_bytes
        self._in_memory[key] = sampler
        self._n_bytes += sampler.n_bytes
        while self._n_bytes > MEMORY_BYTES and len(self._in_memory) > 1:
            self._move_to_disk(next(iter(self._in_memory)))

    def __contains__(self, key: object) -> bool:
        return key in self._file_numbers

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._file_numbers)

    def __len__(self) -> int:
        return len(self._file_numbers)

    def _move_to_disk(self, key: Hashable) -> None:
        sampler = self._in_memory.pop(key)
        self._n_bytes -= sampler.n_bytes
        with self._path(key).open("wb") as file:
            pickle.dump(sampler, file, pickle.HIGHEST_PROTOCOL)

    def _path(self, key: Hashable) -> Path:
        if self._folder is None:
            self._folder = tempfile.TemporaryDirectory(prefix="unrisk-")
        return Path(self._folder.name, str(self._file_numbers[key]))
