"""A sketch of the recent past."""

import time
from collections.abc import Callable
from typing import Any

from .._core.errors import check_between, check_count
from .._report.report import Report
from .sketch import RiskSketch


class SlidingSketch:
    """A sketch of the latest rows, such as those of the last hour. Many threads may use one.

    Parameters
    ----------
    n_classes, options
        The arguments of each bucket's `RiskSketch`.
    seconds
        The length of the window.
    buckets
        Rows expire a bucket at a time, so the window is up to ``seconds / buckets`` longer.
    clock
        A function that gives the time in seconds.

    Examples
    --------
    >>> last_hour = ur.SlidingSketch(3, seconds=3600)
    >>> last_hour.update(views)
    >>> last_hour.estimate().n_rows
    3000
    """

    def __init__(
        self,
        n_classes: int | None = None,
        seconds: float | None = None,
        *,
        buckets: int = 6,
        clock: Callable[[], float] = time.time,
        **options: Any,
    ) -> None:
        check_between("seconds", seconds)
        assert seconds
        check_count("buckets", buckets)
        self._blank = RiskSketch(n_classes, **options)
        self._bucket_seconds = seconds / buckets
        self._n_buckets = buckets
        self._clock = clock
        self._buckets: dict[int, RiskSketch] = {}

    def _current_index(self) -> int:
        return int(self._clock() // self._bucket_seconds)

    def _live_buckets(self) -> list[RiskSketch]:
        """Drops the buckets that have expired, and returns the others, oldest first."""
        oldest = self._current_index() - self._n_buckets
        live = []
        # Other threads may add or drop a bucket meanwhile, so this goes through a copy.
        for index, bucket in sorted(self._buckets.copy().items()):
            if index >= oldest:
                live.append(bucket)
            else:
                self._buckets.pop(index, None)
        return live

    def update(self, views: Any = None, **options: Any) -> None:
        """Calls `RiskSketch.update` with ``views`` and ``options``, at the clock's time."""
        index = self._current_index()
        bucket = self._buckets.get(index)
        if bucket is None:
            bucket = self._buckets.setdefault(index, self._new_bucket())
        bucket.update(views, **options)

    def _new_bucket(self) -> RiskSketch:
        """Returns an empty sketch with the live buckets' schema, so that all of them merge."""
        for bucket in self._live_buckets():
            if bucket._schema:
                return self._blank._holding(self._blank._empty_summary(bucket._schema))
        return self._blank._holding(None)

    @property
    def n_rows(self) -> int:
        """The number of rows that are in the window now."""
        return sum(bucket.n_rows for bucket in self._live_buckets())

    def snapshot(self) -> RiskSketch:
        """Returns the window's rows as an ordinary sketch, to save or to merge with others."""
        return sum(self._live_buckets(), self._blank._holding(None))

    def estimate(self, *args: Any, **options: Any) -> Report:
        """Calls `RiskSketch.estimate` on a snapshot, with these ``args`` and ``options``."""
        return self.snapshot().estimate(*args, **options)
