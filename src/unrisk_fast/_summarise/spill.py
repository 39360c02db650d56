"""Summaries that wait on disk, so that a long history takes no more memory than a short one."""

import tempfile
from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path

from .._data import storage
from .stored import SketchOptions, from_parts, to_parts
from .summary import Summary

HELD_BYTES = 1 << 26


class Spilled(Mapping[Hashable, Summary]):
    """The latest written stay in memory, and the others in a private temporary folder."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._held: dict[Hashable, Summary] = {}
        self._bytes = 0
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    def _path(self, key: Hashable) -> Path:
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="unrisk-")
        return Path(self._folder.name, str(self._numbers[key]))

    def __getitem__(self, key: Hashable) -> Summary:
        if key not in self._numbers:
            raise KeyError(key)
        found = self._held.get(key) or storage.load(self._path(key), "sketch", from_parts)[2]
        assert found
        return found

    def __setitem__(self, key: Hashable, summary: Summary) -> None:
        self._numbers.setdefault(key, len(self._numbers))
        self._bytes += _size(summary) - _size(self._held.pop(key, None))
        self._held[key] = summary
        while self._bytes > HELD_BYTES and len(self._held) > 1:
            oldest = self._held.pop(name := next(iter(self._held)))
            parts = to_parts(SketchOptions.of(oldest, False), oldest.squashing, oldest)
            self._path(name).write_bytes(storage.pack("sketch", *parts))
            self._bytes -= _size(oldest)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)


def _size(summary: Summary | None) -> int:
    if summary is None:
        return 0
    sums = summary.moments.tensor.nbytes if summary.moments else 0
    return sums + summary.sample.n_bytes
