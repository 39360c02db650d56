"""A sketch of the recent past."""

import time
from collections.abc import Callable
from typing import Any

from .._core.errors import check_between, check_count
from .._report.report import Report
from .sketch import RiskSketch


class SlidingSketch:
    """The latest rows, such as those of the last hour. Many threads may use one.

    Parameters
    ----------
    n_classes, options
        Of each bucket's `RiskSketch`.
    seconds
        The length of the window.
    buckets
        Rows expire a bucket at a time, so the window is up to ``seconds / buckets`` longer.
    clock
        Gives the time in seconds.

    Examples
    --------
    >>> last_hour = ur.SlidingSketch(3, seconds=3600)
    >>> last_hour.update(views)
    >>> last_hour.estimate().n_rows
    3000
    """

    def __init__(
        self,
        n_classes: int,
        seconds: float,
        *,
        buckets: int = 6,
        clock: Callable[[], float] = time.time,
        **options: Any,
    ) -> None:
        check_between("seconds", seconds)
        check_count("buckets", buckets)
        self._blank = RiskSketch(n_classes, **options)
        self._width, self._count, self._clock = seconds / buckets, buckets, clock
        self._buckets: dict[int, RiskSketch] = {}

    def _now(self) -> int:
        return int(self._clock() // self._width)

    def _live(self) -> list[RiskSketch]:
        oldest, buckets = self._now() - self._count, self._buckets.copy()
        for index in buckets:
            if index < oldest:
                self._buckets.pop(index, None)
        return [bucket for index, bucket in sorted(buckets.items()) if index >= oldest]

    def update(self, views: Any = None, **options: Any) -> None:
        """`RiskSketch.update` of ``views`` and ``options``, at the clock's time."""
        index = self._now()
        bucket = self._buckets.get(index) or self._buckets.setdefault(index, self._fresh())
        bucket.update(views, **options)

    def _fresh(self) -> RiskSketch:
        """Empty, but of the live buckets' schema, so that all of them merge."""
        blank, schema = self._blank, next(filter(None, (x._schema for x in self._live())), None)
        return blank._of(blank._options, blank._squashing, blank._empty(schema) if schema else None)

    @property
    def n_rows(self) -> int:
        """In the window now."""
        return sum(bucket.n_rows for bucket in self._live())

    def snapshot(self) -> RiskSketch:
        """The window's rows as an ordinary sketch, to save or to merge with other processes'."""
        return sum(self._live(), self._blank + self._blank)

    def estimate(self, *args: Any, **options: Any) -> Report:
        """`RiskSketch.estimate` on a snapshot, with these ``args`` and ``options``."""
        return self.snapshot().estimate(*args, **options)
