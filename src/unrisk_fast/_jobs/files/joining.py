"""Joining labels to the logs' rows by id."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..._check.batches import Batch
from ..._core.errors import InputError
from ..._core.names import brief
from ..._read.keys import typed_key


class _Row(NamedTuple):
    place: int
    """Its position in the logs, from 0."""
    scores: bytes


class IdJoin:
    """An id that the logs spell just as the labels do is matched as it stands, so that 007 and 7
    stay apart where the logs have both. Any other id is matched by its `typed_key`."""

    def __init__(
        self, labels: Mapping[Hashable, Any], column: str, logged_ids: Iterable[list[Any]]
    ) -> None:
        """``logged_ids`` gives the logs' ids, a part at a time."""
        self._labels = labels
        self._column = column
        self._joined: dict[Hashable, _Row] = {}
        self._an_id_of_the_logs: Any = None
        respelt = dict.fromkeys(labels)
        for ids in logged_ids:
            for key in respelt.keys() & ids:
                del respelt[key]
            if not respelt:
                break

        self._by_typed_key: dict[Hashable, Hashable] = {}
        for key in respelt:
            first = self._by_typed_key.setdefault(typed_key(key), key)
            if labels[first] != labels[key]:
                raise InputError(f"the {column} {first!r}, or {key!r}, has two different labels")

    def labels_of(self, batch: Batch, n_before: int) -> dict[int, Any]:
        """Returns the labels by row, for a batch that follows ``n_before`` other rows. A row that
        was logged twice is labelled only the first time, so that its label counts once."""
        ids = batch.carried[0].tolist()
        if self._an_id_of_the_logs is None:
            self._an_id_of_the_logs = next((key for key in ids if key is not None), None)
        keys = {row: key for row, key in enumerate(map(self._labelled_id, ids)) if key is not None}
        rows = np.fromiter(keys, np.intp)
        sources = range(len(batch.scores.arrays))
        scores = np.hstack([batch.scores.matrix(j, rows) for j in sources]).astype(np.float32)

        labels = {}
        for (row, key), of_row in zip(keys.items(), scores):
            here = _Row(n_before + row, of_row.tobytes())
            first = self._joined.setdefault(key, here)
            if first == here:
                labels[row] = self._labels[key]
            elif first.scores != here.scores:
                raise InputError(
                    f"the {self._column} {key!r} has a label, but is on two rows of the logs with "
                    f"different scores: rows {first.place + 1:,} and {here.place + 1:,}"
                )
        return labels

    def _labelled_id(self, logged: Hashable) -> Hashable:
        if logged in self._labels:
            return logged
        return self._by_typed_key.get(typed_key(logged)) if self._by_typed_key else None

    def unmatched(self) -> list[Hashable]:
        """Returns the labelled ids that `labels_of` has not met. If it met none, the two columns
        must hold different things, so that is an error."""
        if not self._joined:
            raise InputError(
                f"no {self._column} in it is in the logs: it has {brief(list(self._labels)[:1])}, "
                f"and they have {brief([self._an_id_of_the_logs])}"
            )
        met = set(map(typed_key, self._joined)) if self._by_typed_key else set()
        rest = (key for key in self._labels if key not in self._joined)
        return [key for key in rest if typed_key(key) not in met]
